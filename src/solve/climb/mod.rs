//! Finds an input by running the program, and changing the input so that one more of its tests is passed.
//!
//! Each run follows the input with a [`Shadow`], which leaves the conditions that the input met and none of the
//! interpreter. This needs no lift, so it serves whatever the emulator can run: static libraries, signals, exceptions.
//! It sees one path at a time, so it is lost where every bit of the input takes its own branch.

mod run;

use super::Goal;
use super::trial::Trial;
use crate::emulate::shadow::Shadow;
use run::{Key, Run};
use rustc_hash::FxHashSet;
use std::ops::RangeInclusive;

/// The work of one instruction, of one that is followed, and of a term that the solver is shown.
const PLAIN_STEP: u64 = 1;
const FOLLOWED_STEP: u64 = 8;
const SOLVED_TERM: u64 = 600;
/// The work of starting a process.
const START: u64 = 100_000;
const CONFLICTS: u64 = 30_000;
/// The turns that a climb tries in a row without a better score.
const PATIENCE: usize = 64;
/// The terms of the runs that are kept to turn back to.
const MOST_KEPT_TERMS: usize = 2_000_000;
/// Numbers for a program that reads several. Each has digits enough for any 32 bits.
const NUMBERS: usize = 24;

/// An input to start from, and what its bytes may become.
#[derive(Clone)]
struct Seed {
    input: Vec<u8>,
    bytes: RangeInclusive<u8>,
}

pub struct Climb<'a> {
    trial: &'a Trial<'a>,
    goal: &'a Goal,
    /// The likeliest last.
    seeds: Option<Vec<Seed>>,
    work: u64,
    most_work: u64,
    answer: Option<Vec<u8>>,
}

impl<'a> Climb<'a> {
    pub fn new(trial: &'a Trial<'a>, goal: &'a Goal) -> Climb<'a> {
        Climb { trial, goal, seeds: None, work: 0, most_work: 0, answer: None }
    }

    /// Goes on where it stopped, until about `most_work` has been done in all. A unit is one plain instruction.
    pub fn run(&mut self, most_work: u64) -> Option<Vec<u8>> {
        self.most_work = most_work;
        if self.seeds.is_none() {
            self.seeds = self.ranked_seeds();
        }
        while let Some(seed) = self.seeds.as_ref().filter(|_| !self.is_over()).and_then(|seeds| seeds.last().cloned()) {
            self.climb(&seed);
            self.seeds.iter_mut().filter(|_| self.work < most_work).for_each(|seeds| _ = seeds.pop());
        }
        self.answer.take()
    }

    fn is_over(&self) -> bool {
        self.answer.is_some() || self.work >= self.most_work
    }

    fn line(&self, text: impl IntoIterator<Item = u8>) -> Vec<u8> {
        text.into_iter().chain((!self.trial.is_argument()).then_some(b'\n')).collect()
    }

    fn text(&self, alphabet: &[u8], length: usize) -> Vec<u8> {
        let alphabet = self.goal.charset.as_deref().unwrap_or(alphabet);
        self.line(self.goal.prefix.iter().chain(alphabet.iter().cycle()).copied().take(length))
    }

    /// A program does other work for the length that it wants than for those beside it.
    fn ranked_seeds(&mut self) -> Option<Vec<Seed>> {
        const LETTERS: &[u8] = b"ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ";
        let goal = self.goal;
        let lengths = goal.length.map_or(goal.prefix.len().max(1)..=goal.longest, |length| length..=length);
        let mut steps: Vec<i64> = Vec::new();
        for length in lengths.clone() {
            let input = self.text(LETTERS, length);
            let (ran, has_read_all) = self.try_plainly(&input)?;
            steps.push(ran as i64);
            if !has_read_all {
                break;
            }
        }
        let bend = |index: usize| match steps.get(index.wrapping_sub(1)..index + 2) {
            Some(&[before, own, after]) => 2 * own - before - after,
            _ => 0,
        };
        let mut bends: Vec<i64> = (0..steps.len()).map(|index| bend(index).abs()).collect();
        bends.sort_unstable();
        let usual = bends.get(bends.len() * 3 / 4).copied().unwrap_or(0);
        let mut odd: Vec<usize> = (0..steps.len()).filter(|&index| bend(index) > usual).collect();
        odd.sort_by_key(|&index| -bend(index));
        let (last, mut seen) = (steps.len().checked_sub(1)?, FxHashSet::default());
        let likely: Vec<usize> = odd.iter().copied().take(3).chain([last]).collect();
        let (text, any) = (b' '..=b'~', u8::from(self.trial.is_argument())..=u8::MAX);
        let given = goal.charset.as_ref().and_then(|set| Some(*set.iter().min()?..=*set.iter().max()?));
        let seed = |alphabet: &[u8], index: usize, bytes: &RangeInclusive<u8>| Seed {
            input: self.text(alphabet, lengths.start() + index),
            bytes: given.clone().unwrap_or(bytes.clone()),
        };
        let mut seeds = Vec::new();
        for (alphabet, bytes) in [(LETTERS, &text), (LETTERS, &any), (b"1234567890", &text)] {
            seeds.extend(likely.iter().map(|&index| seed(alphabet, index, bytes)));
        }
        if goal.length.is_none() && goal.prefix.is_empty() && goal.charset.is_none() {
            let numbers = (0..NUMBERS).flat_map(|index| format!("{:010}\n", 1000 + 7 * index).into_bytes());
            let input = if self.trial.is_argument() { b"0000001000".to_vec() } else { numbers.collect() };
            seeds.push(Seed { input, bytes: text.clone() });
        }
        for bytes in [&text, &any] {
            seeds.extend(odd.iter().copied().chain(0..last).map(|index| seed(LETTERS, index, bytes)));
        }
        seeds.retain(|seed| seen.insert((seed.input.clone(), seed.bytes.clone())));
        seeds.reverse();
        Some(seeds)
    }

    /// Gives the instructions that it took, and whether it came to the input's end. `None` once the search is over.
    fn try_plainly(&mut self, input: &[u8]) -> Option<(u64, bool)> {
        let ran = self.trial.run(input, None, self.most_work.saturating_sub(self.work)).filter(|_| !self.is_over())?;
        self.work += START + PLAIN_STEP * ran.steps;
        if ran.is_accepted {
            self.accept(input, ran.taken);
        }
        Some((ran.steps, self.trial.is_argument() || ran.taken >= input.len())).filter(|_| !self.is_over())
    }

    /// An answer need not go on past what the program reads.
    fn accept(&mut self, input: &[u8], taken: usize) {
        let is_free = !self.trial.is_argument() && self.goal.length.is_none() && taken >= self.goal.prefix.len();
        let short = input.get(..taken).filter(|_| is_free).into_iter();
        let shorter = short.flat_map(|short| [[short, b"\n"].concat(), short.to_vec()]).rev();
        let shorter: Vec<_> = shorter.filter(|short| short.len() < input.len() && !short.ends_with(b"\n\n")).collect();
        self.answer = Some(shorter.into_iter().find(|short| self.trial.accepts(short)).unwrap_or(input.to_vec()));
    }

    fn follow(&mut self, input: Vec<u8>, seed: &Seed) -> Option<Run> {
        // A line break stays one, unless any bytes are wanted.
        let is_free = |index: usize| {
            index >= self.goal.prefix.len() && (self.goal.length.is_none() || seed.input[index] != b'\n')
        };
        let shadow = Shadow::new(&input, &seed.bytes, is_free);
        let steps = self.most_work.saturating_sub(self.work) / FOLLOWED_STEP;
        let ran = self.trial.run(&input, Some(shadow), steps.min(self.most_work / FOLLOWED_STEP / 4).max(1));
        let Some(ran) = ran else {
            self.work = u64::MAX / 2;
            return None;
        };
        let shadow = ran.shadow?;
        self.work +=
            START + PLAIN_STEP * ran.steps + FOLLOWED_STEP * (ran.followed_steps + 8 * shadow.terms.count() as u64);
        if ran.is_accepted {
            self.accept(&input, ran.taken);
        }
        Some(Run::new(input, shadow))
    }

    /// Always turns off from the best run that has a turn left which no other has taken.
    fn climb(&mut self, seed: &Seed) {
        let Some(first) = self.follow(seed.input.clone(), seed) else { return };
        log::debug!(
            "climbing from {:?} within {:?}: score {}",
            seed.input.escape_ascii().to_string(),
            seed.bytes,
            first.score
        );
        let (mut best, mut patience) = ((first.score, first.input.clone()), PATIENCE + first.turns.len().min(PATIENCE));
        let (mut runs, mut taken, mut seen) = (vec![first], FxHashSet::<Key>::default(), FxHashSet::default());
        while let Some(run) = runs.last_mut().filter(|_| patience > 0 && !self.is_over()) {
            let Some(turn) = std::iter::from_fn(|| run.turns.pop()).find(|turn| taken.insert(turn.key)) else {
                runs.pop();
                continue;
            };
            let (input, work) = run.take(turn, self.goal.charset.as_deref(), CONFLICTS);
            self.work += SOLVED_TERM * work as u64;
            let Some(input) = input.filter(|input| seen.insert(input.clone())) else { continue };
            let Some(next) = self.follow(input, seed) else { return };
            log::trace!("score {} for {}", next.score, next.input.escape_ascii());
            patience -= 1;
            if next.score > best.0 {
                (best, patience) = ((next.score, next.input.clone()), PATIENCE + next.turns.len().min(PATIENCE));
            }
            runs.insert(runs.partition_point(|other| other.score <= next.score), next);
            while runs.len() > 1 && runs.iter().map(Run::size).sum::<usize>() > MOST_KEPT_TERMS {
                runs.remove(0);
            }
        }
        log::debug!("climbed to {} with {}, after {} work", best.0, best.1.escape_ascii(), self.work);
        // A check may look at the length only after all else.
        let changed = best.1.iter().zip(&seed.input).rposition(|(new, old)| new != old);
        for length in changed.filter(|_| self.goal.length.is_none()).map_or(0..0, |last| last..last + 4) {
            let input = self.line(best.1.iter().copied().take(length));
            self.try_plainly(&input);
        }
    }
}
