//! The range of a value, from the guards above it and through the phis of loops.

use super::{Comparison, Guards, Interval};
use crate::effort::{self, Work};
use crate::ir::{Facts, Op, Terms, Value, View, mask};
use rustc_hash::FxHashMap;

/// How many terms are visited when the guards alone are asked, and when phis are too.
const FEW_VISITS: u32 = 48;
const MANY_VISITS: u32 = 20_000;
const MOST_DEPTH: u32 = 96;

/// The input of each phi along each of its edges, with the guards that hold there.
pub type Inputs = FxHashMap<Value, Vec<(Value, Guards)>>;

pub struct Query<'a> {
    terms: &'a Terms,
    inputs: Option<&'a Inputs>,
    /// The phis being solved: the range guessed, if any yet, and whether it was used.
    guesses: FxHashMap<Value, (Option<Facts>, bool)>,
    /// Constants that guards compared with: the likely ends of a loop's range.
    bounds: Vec<u64>,
    visits: u32,
    depth: u32,
}

/// Nothing is known of the value yet, because it comes round a loop that is being solved.
struct NotYet;

impl<'a> Query<'a> {
    /// Give `inputs` only once the graph is complete: a later edge could widen a phi's range.
    pub fn new(terms: &'a Terms, inputs: Option<&'a Inputs>) -> Query<'a> {
        Query { terms, inputs, guesses: FxHashMap::default(), bounds: Vec::new(), visits: 0, depth: 0 }
    }

    pub fn of(&mut self, value: Value, guards: &Guards) -> Facts {
        self.visits = 0;
        let comparisons = self.comparisons(guards);
        self.facts(value, &comparisons).unwrap_or_else(|NotYet| self.terms.facts(value))
    }

    fn comparisons(&self, guards: &Guards) -> Vec<Comparison<Value>> {
        let (mut found, mut pending): (_, Vec<_>) = (Vec::new(), guards.iter().collect());
        while let Some((value, bits)) = pending.pop().filter(|_| found.len() < 256) {
            found.push(Comparison { op: Op::Eq, operands: [value, value.like(bits)] });
            let View::Node(node) = self.terms.view(value) else { continue };
            match node.op {
                Op::Not if node.width == 1 => pending.push((node[0], bits ^ 1)),
                op if op.is_comparison() => found.extend(Comparison::new(op, [node[0], node[1]], bits == 1)),
                Op::Or if bits == 0 => pending.extend([(node[0], 0), (node[1], 0)]),
                Op::And if bits == mask(node.width) => pending.extend([(node[0], bits), (node[1], bits)]),
                _ => {}
            }
        }
        effort::spend(Work::VisitedTerm, found.len());
        found
    }

    fn facts(&mut self, value: Value, known: &[Comparison<Value>]) -> Result<Facts, NotYet> {
        self.visits += 1;
        effort::spend(Work::Range, 1);
        let most_visits = if self.inputs.is_some() { MANY_VISITS } else { FEW_VISITS };
        if value.is_constant() || self.visits > most_visits || self.depth > MOST_DEPTH {
            return Ok(self.terms.facts(value));
        }
        self.depth += 1;
        let base = match self.terms.view(value.base()) {
            View::Node(node) => {
                let operands: Result<Vec<_>, _> = node.iter().map(|&operand| self.facts(operand, known)).collect();
                operands.map(|operands| Facts::of(node.op, node.width, &operands))
            }
            _ => self.phi(value.base()),
        };
        let facts = base.map(|base| self.constrain(value, base, known));
        self.depth -= 1;
        facts
    }

    /// Narrows the facts of `value`'s base by each comparison of that base, whatever its addend.
    fn constrain(&mut self, value: Value, mut base: Facts, known: &[Comparison<Value>]) -> Facts {
        let mut whole = Facts::unknown(value.width());
        for (comparison, side) in known.iter().flat_map(|comparison| [(comparison, 0), (comparison, 1)]) {
            let operand = comparison.operands[side];
            let truncated =
                self.terms.as_op(operand.base(), Op::Extract(0)).is_some_and(|node| node[0] == value.base());
            if operand.base() != value.base() && !(truncated && base.max <= mask(operand.width())) {
                continue;
            }
            let other = comparison.operands[1 - side];
            self.bounds
                .extend(other.as_constant().map(|bound| value.like(bound.wrapping_sub(operand.offset())).offset()));
            let other = self.facts(other, &[]).unwrap_or_else(|NotYet| self.terms.facts(other));
            let narrow = Facts::of(Op::Extract(0), operand.width(), &[base]);
            let Some(clipped) = clip(narrow.plus(operand.offset()), comparison, side, other) else { continue };
            if operand == value {
                whole = whole.intersect(clipped).unwrap_or(whole);
            }
            let back = clipped.plus(operand.like(operand.offset().wrapping_neg()).offset());
            base = base.intersect(Facts::of(Op::ZExt, value.width(), &[back])).unwrap_or(base);
        }
        whole.intersect(base.plus(value.offset())).unwrap_or(whole)
    }

    fn phi(&mut self, symbol: Value) -> Result<Facts, NotYet> {
        if let Some((guess, used)) = self.guesses.get_mut(&symbol) {
            *used = true;
            return guess.ok_or(NotYet);
        }
        let anything = self.terms.facts(symbol);
        let Some(inputs) = self.inputs.and_then(|inputs| inputs.get(&symbol)) else { return Ok(anything) };
        let inputs: Vec<_> = inputs.iter().map(|(input, guards)| (*input, self.comparisons(guards))).collect();
        let facts = self.solve(symbol, &inputs).map(|facts| facts.unwrap_or(anything));
        self.guesses.remove(&symbol);
        facts
    }

    /// The union of the inputs, with the phi itself taken to lie within `guess`.
    fn round(
        &mut self,
        symbol: Value,
        guess: Option<Facts>,
        inputs: &[(Value, Vec<Comparison<Value>>)],
    ) -> Result<Facts, NotYet> {
        self.guesses.insert(symbol, (guess, false));
        inputs.iter().filter_map(|(input, known)| self.facts(*input, known).ok()).reduce(Facts::union).ok_or(NotYet)
    }

    /// Guesses a range from the first round and the guards' constants, and keeps the first that the loop preserves.
    fn solve(&mut self, symbol: Value, inputs: &[(Value, Vec<Comparison<Value>>)]) -> Result<Option<Facts>, NotYet> {
        if inputs.is_empty() {
            return Ok(None);
        }
        let first = self.round(symbol, None, inputs)?;
        if !self.guesses[&symbol].1 {
            return Ok(Some(first));
        }
        let earlier = self.bounds.len();
        let second = self.round(symbol, Some(first), inputs)?;
        if first.union(second) == first {
            return Ok(Some(first));
        }
        let (width, aligned) = (symbol.width(), !(u64::MAX << second.unknown_bits().trailing_zeros().min(63)));
        let stride = Facts::bits(second.zeros & aligned, second.ones & aligned, width);
        let mut ends: Vec<u64> = self.bounds[earlier..]
            .iter()
            .flat_map(|&bound| [bound.wrapping_sub(1), bound, bound.wrapping_add(1)])
            .collect();
        // The last guess lets a guard against a variable of known range do the bounding.
        ends.extend([0, mask(width.min(30))]);
        ends.sort_unstable_by_key(|end| (end.abs_diff(first.min), *end));
        ends.dedup();
        for end in ends.into_iter().filter(|&end| {
            end <= mask(width) && !(second.min..=second.max).contains(&end) || end == second.min || end == second.max
        }) {
            let Some(guess) = Facts::range(end.min(second.min), end.max(second.max), width).intersect(stride) else {
                continue;
            };
            let result = self.round(symbol, Some(guess), inputs)?;
            if guess.union(result) == guess {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}

/// What is left of `facts` once it is operand `side` of `comparison`.
fn clip(facts: Facts, comparison: &Comparison<Value>, side: usize, other: Facts) -> Option<Facts> {
    if comparison.op == Op::Eq {
        return facts.intersect(other);
    }
    let range = |facts: Facts| match facts.signed_range() {
        (low, high) if comparison.is_signed() => Interval::new(low, high),
        _ => Interval::new(facts.min, facts.max),
    };
    let Interval { low, high } = comparison.narrow(side, range(facts), range(other));
    // A range with negative numbers in it says too little about the unsigned one.
    if low < 0 || low > high {
        return None;
    }
    facts.intersect(Facts { min: low as u64, max: high as u64, ..Facts::unknown(facts.width) })
}
