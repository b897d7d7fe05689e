//! One run of the program on one input, with the input followed, and the inputs that decide one thing otherwise.

use crate::emulate::shadow::{Choice, Shadow, Support};
use crate::ir::{Value, mask};
use crate::simplify::{Answer, solve_whole};
use rustc_hash::FxHashSet;

/// A condition that is true on none of this many random inputs is taken for one that a check asks for.
const SAMPLES: usize = 6;
const HELD_WEIGHT: usize = 4;

/// What a condition that holds in the run does on other inputs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Odds {
    /// It hardly ever holds: the run has passed a test.
    Passed,
    /// It nearly always holds: the run has failed one.
    Missed,
    Even,
}

/// What names a decision across runs: its instruction, its bytes of input, its odds, and how many such came before.
pub type Key = u64;

/// A way to decide something otherwise.
#[derive(Clone, Copy)]
pub struct Turn {
    pub key: Key,
    decision: usize,
    /// For a jump on one byte: that byte's new value.
    byte: Option<u8>,
}

pub struct Run {
    pub input: Vec<u8>,
    /// How many different decisions it came to, with more weight for each test that it passed.
    pub score: usize,
    /// The likeliest last.
    pub turns: Vec<Turn>,
    /// The jumps on one byte that it made, as turns.
    pub jumps: Vec<Key>,
    /// The solver has given up on one of its turns.
    pub is_too_hard: bool,
    shadow: Shadow,
    odds: Vec<(Odds, Support)>,
}

impl Run {
    pub fn new(input: Vec<u8>, mut shadow: Shadow) -> Run {
        let conditions: Vec<Value> = shadow.decisions.iter().map(|decision| decision.holds).collect();
        let odds: Vec<_> =
            odds(&shadow).into_iter().zip(conditions).map(|(odds, it)| (odds, shadow.support(it))).collect();
        let (mut turns, mut score, mut counts) = (Vec::new(), 0, rustc_hash::FxHashMap::default());
        let mut jumps = Vec::new();
        for (decision, &(odds, support)) in odds.iter().enumerate() {
            let (address, choice) = (shadow.decisions[decision].address, shadow.decisions[decision].choice);
            let count: &mut usize = counts.entry((address, support)).or_default();
            *count += 1;
            let key = |address, choice: (Odds, usize)| {
                std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (address, support, choice))
            };
            match choice {
                Choice::Pin => continue,
                Choice::Place if odds != Odds::Missed => {}
                Choice::Jump(target) if let Some((_, targets)) = shadow.for_each_byte(target) => {
                    let mut seen = FxHashSet::from_iter([shadow.bits(target)]);
                    let others = (0..=u8::MAX).zip(targets).filter_map(|(byte, to)| Some((byte, to?)));
                    // Where a jump leads matters more than where it was, as in an automaton.
                    let key = |to| key(to, (Odds::Even, *count));
                    let turn = |(byte, to)| Turn { key: key(to), decision, byte: Some(byte) };
                    turns.extend(others.filter(|&(_, to)| seen.insert(to)).map(turn));
                    jumps.push(key(shadow.bits(target)));
                }
                _ => turns.push(Turn { key: key(address, (odds, *count)), decision, byte: None }),
            }
            // A loop that counts down a byte says no more for being long.
            score += usize::from(*count == 1)
                + if odds == Odds::Passed && !matches!(choice, Choice::Jump(_)) { HELD_WEIGHT } else { 0 };
        }
        // Failed tests come first, and the last of those is the likeliest to have ended the run.
        turns.sort_by_key(|turn| match odds[turn.decision].0 {
            Odds::Passed => 0,
            Odds::Even => 1,
            Odds::Missed => 2,
        });
        Run { input, score, turns, jumps, is_too_hard: false, shadow, odds }
    }

    pub fn size(&self) -> usize {
        self.shadow.size()
    }

    /// Whether the likeliest turn that is left would only fail a test that was passed.
    pub fn would_turn_back(&self) -> bool {
        self.turns.last().is_some_and(|turn| turn.byte.is_none() && self.odds[turn.decision].0 == Odds::Passed)
    }

    /// The instructions that decided something, and the jumps.
    pub fn places(&self) -> impl Iterator<Item = u64> {
        self.shadow.decisions.iter().map(|decision| decision.address).chain(self.jumps.iter().copied())
    }

    /// An input that takes the turn. If none decides all else alike, only the tests passed are kept, and then nothing.
    /// Gives the terms that the solver was shown too.
    pub fn take(&mut self, turn: Turn, allowed: Option<&[u8]>, conflicts: u64) -> (Option<Vec<u8>>, usize) {
        let (shadow, odds, mut input, mut work) = (&mut self.shadow, &self.odds, self.input.clone(), 0);
        let own = odds[turn.decision].1;
        if let (Some(byte), Some(index)) = (turn.byte, own.only) {
            input[usize::from(index)] = byte;
            return (Some(input).filter(|_| allowed.is_none_or(|allowed| allowed.contains(&byte))), 1);
        }
        let wanted = shadow.terms.not(shadow.decisions[turn.decision].holds);
        let mut last = usize::MAX;
        for strictness in 0..3 {
            let is_kept = |&index: &usize| match shadow.decisions[index].choice {
                _ if index == turn.decision => false,
                Choice::Pin => index < turn.decision && strictness < 2,
                _ if odds[index].0 == Odds::Passed => strictness < 2 && (index < turn.decision || strictness == 0),
                _ => index < turn.decision && strictness == 0,
            };
            let (kept, bytes) = connected((0..odds.len()).filter(is_kept).collect(), odds, own.bits);
            if std::mem::replace(&mut last, kept.len()) == kept.len() {
                continue;
            }
            let mut conditions: Vec<Value> =
                kept.iter().map(|&index| shadow.decisions[index].holds).chain([wanted]).collect();
            let cone = shadow.terms.cone(conditions.iter().copied());
            let is_free = |&index: &usize| {
                bytes >> (index % 128) & 1 == 1
                    && shadow.input[index].term().is_some_and(|it| cone.binary_search(&it).is_ok())
            };
            let free: Vec<usize> = (0..input.len()).filter(is_free).collect();
            let symbols: Vec<Value> = free.iter().map(|&index| shadow.input[index]).collect();
            for &symbol in symbols.iter().filter(|_| allowed.is_some()) {
                conditions.push(crate::solve::search::any_of(&mut shadow.terms, symbol, allowed.unwrap_or_default()));
            }
            work += cone.len();
            conditions.extend(crate::solve::algebra::consequences(&mut shadow.terms, &conditions));
            match solve_whole(&shadow.terms, &conditions, &symbols, conflicts) {
                Answer::Model(model) => {
                    free.into_iter().zip(model).for_each(|(index, (_, bits))| input[index] = bits as u8);
                    return (Some(input), work);
                }
                Answer::Unknown => {
                    self.is_too_hard = true;
                    return (None, work + conflicts as usize * cone.len().isqrt());
                }
                Answer::Never => {}
            }
        }
        (None, work)
    }
}

/// The decisions that share bytes with `bytes`, directly or through each other, and all their bytes.
fn connected(mut decisions: Vec<usize>, odds: &[(Odds, Support)], mut bytes: u128) -> (Vec<usize>, u128) {
    loop {
        let supports = decisions.iter().rev().map(|&index| odds[index].1.bits);
        let grown = supports.fold(bytes, |all, own| if all & own != 0 { all | own } else { all });
        if std::mem::replace(&mut bytes, grown) == grown {
            decisions.retain(|&index| odds[index].1.bits & bytes != 0);
            return (decisions, bytes);
        }
    }
}

fn odds(shadow: &Shadow) -> Vec<Odds> {
    let (terms, mut random) = (&shadow.terms, fastrand::Rng::with_seed(0));
    let cone = terms.cone(shadow.decisions.iter().map(|decision| decision.holds));
    let mut bits = vec![[0; SAMPLES]; terms.count()];
    let of = |bits: &[[u64; SAMPLES]], value: Value, sample: usize| {
        value.term().map_or(0, |term| bits[term.index()][sample]).wrapping_add(value.offset()) & mask(value.width())
    };
    for term in cone {
        let facts = terms.facts(terms.value(term));
        bits[term.index()] = std::array::from_fn(|sample| match terms.node(term) {
            Some(node) => node.fold(|operand| of(&bits, operand, sample)),
            None => random.u64(facts.min..=facts.max),
        });
    }
    let odds = |holds: Value| match (0..SAMPLES).filter(|&sample| of(&bits, holds, sample) == 1).count() {
        0 => Odds::Passed,
        1 if is_equality(shadow, holds) == Some(true) => Odds::Passed,
        SAMPLES => Odds::Missed,
        count if count == SAMPLES - 1 && is_equality(shadow, holds) == Some(false) => Odds::Missed,
        _ => Odds::Even,
    };
    shadow.decisions.iter().map(|decision| odds(decision.holds)).collect()
}

/// Whether a condition says that two wide values are equal, or else that they differ. A sample may meet it by chance.
fn is_equality(shadow: &Shadow, condition: Value) -> Option<bool> {
    use crate::ir::Op;
    let terms = &shadow.terms;
    let (plain, is_negated) = terms.as_op(condition, Op::Not).map_or((condition, false), |node| (node[0], true));
    let node = terms.as_op(plain, Op::Eq).or(terms.as_op(plain, Op::Ne))?;
    (terms.facts(node[0]).unknown_bits().count_ones() > 4).then_some((node.op == Op::Eq) != is_negated)
}
