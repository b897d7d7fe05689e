//! Finds an input by running the program, and changing the input so that one more of its tests is passed.
//!
//! Each run follows the input with a [`Shadow`], which leaves the conditions that the input met and none of the
//! interpreter. This needs no lift, so it serves whatever the emulator can run: static libraries, signals, exceptions.
//! It sees one path at a time, so it is lost where every bit of the input takes its own branch.

mod run;
mod seeds;

use super::Goal;
use super::trial::{Ran, Trial};
use crate::emulate::shadow::Shadow;
use run::{Key, Run};
use rustc_hash::FxHashSet;
use seeds::{Next, Seed, Seeds};

/// The work of one instruction, of one that is followed, and of a term that the solver is shown.
const PLAIN_STEP: u64 = 1;
const FOLLOWED_STEP: u64 = 8;
const SOLVED_TERM: u64 = 600;
/// The work of copying a page of the process, and of making a term.
const PAGE: u64 = 2_000;
const TERM: u64 = 100;
/// A run is stopped once it is this many times as long as the longest that has ended, and this much more.
const RUN_GROWTH: u64 = 16;
const FEWEST_STEPS: u64 = 2_000_000;
const CONFLICTS: u64 = 30_000;
/// A stretch that has other ways after it ends at the first turn that takes more than this.
const HASTY_CONFLICTS: u64 = 5_000;
/// The turns that a climb tries in a row without a better score, or code that is new to it.
const PATIENCE: usize = 64;
/// Giving up a test that was passed seldom helps, so it counts as this many.
const TURNING_BACK: usize = 4;
/// How many of the best runs are asked for a turn that mends a test, before the best gives up one that it has passed.
const RIVALS: usize = 3;
/// The terms of the runs that are kept to turn back to.
const MOST_KEPT_TERMS: usize = 2_000_000;
const SMALL_NUMBERS: u32 = 256;
/// The work that a better score earns.
const REWARD: u64 = 500_000_000;

pub struct Climb<'a> {
    trial: &'a Trial<'a>,
    goal: &'a Goal,
    seeds: Seeds<'a>,
    work: u64,
    /// Where this stretch ends, where it must, and where all of them do. A better score puts off the first, up to the second.
    pause: u64,
    latest_pause: u64,
    most_work: u64,
    is_hasty: bool,
    longest_run: Option<u64>,
    answer: Option<Vec<u8>>,
}

impl<'a> Climb<'a> {
    /// A unit of work is one plain instruction.
    pub fn new(trial: &'a Trial<'a>, goal: &'a Goal, most_work: u64) -> Climb<'a> {
        let seeds = Seeds::new(goal, trial.is_argument());
        Climb {
            trial,
            goal,
            seeds,
            work: 0,
            pause: 0,
            latest_pause: 0,
            most_work,
            is_hasty: false,
            longest_run: None,
            answer: None,
        }
    }

    /// Goes on with the next seed, until it has done about `work` more, or a few times that if it is getting somewhere.
    pub fn run(&mut self, work: u64) -> Option<Vec<u8>> {
        self.is_hasty = work < self.most_work;
        (self.pause, self.latest_pause) = (self.work.saturating_add(work), self.work.saturating_add(3 * work));
        while !self.is_over() {
            match self.seeds.next() {
                Some(Next::Measure(input)) => {
                    let ran = self.try_input(&input, None)?;
                    // A program that waits for more input may spin at its end.
                    self.seeds.measured(if ran.has_ended { ran.steps } else { 0 }, ran.taken + 1 < input.len());
                }
                Some(Next::Climb(seed)) => self.climb(&seed),
                None => break,
            }
        }
        self.answer.take()
    }

    /// Tries small numbers outright. Code that counts one down leaves no condition to solve.
    pub fn count(&mut self, work: u64) -> Option<Vec<u8>> {
        let (goal, end) = (self.goal, self.work.saturating_add(work));
        for number in
            (0..SMALL_NUMBERS).filter(|_| goal.length.is_none() && goal.prefix.is_empty() && goal.charset.is_none())
        {
            if self.work < end && self.answer.is_none() {
                self.try_input(&self.seeds.line(number.to_string().bytes()), None);
            }
        }
        self.answer.take()
    }

    fn is_over(&self) -> bool {
        self.answer.is_some() || self.work >= self.pause.min(self.latest_pause).min(self.most_work)
    }

    /// Runs the program, and takes the input for the answer if it is one. `None` if the program cannot start.
    fn try_input(&mut self, input: &[u8], shadow: Option<Shadow>) -> Option<Ran> {
        let cost = if shadow.is_some() { FOLLOWED_STEP } else { PLAIN_STEP };
        let steps = (self.most_work / cost / 8)
            .min(self.longest_run.map_or(u64::MAX, |steps| RUN_GROWTH * steps + FEWEST_STEPS));
        let Some(ran) = self.trial.run(input, shadow, steps) else {
            self.work = u64::MAX / 2;
            return None;
        };
        let terms = ran.shadow.as_ref().map_or(0, |shadow| shadow.terms.count()) as u64;
        self.work +=
            PAGE * ran.pages as u64 + PLAIN_STEP * ran.steps + FOLLOWED_STEP * ran.followed_steps + TERM * terms;
        if ran.has_ended {
            self.longest_run = self.longest_run.max(Some(ran.steps));
        }
        if ran.is_accepted {
            self.answer = Some(self.shortened(input));
        }
        Some(ran)
    }

    /// An answer without the ends that make no difference, as a line if that will do.
    fn shortened(&self, input: &[u8]) -> Vec<u8> {
        let short = self.cut(input, |text, length| &text[..length]);
        if self.goal.prefix.is_empty() { self.cut(&short, |text, length| &text[text.len() - length..]) } else { short }
    }

    /// The shortest `part` of an answer that is one too.
    fn cut(&self, input: &[u8], part: fn(&[u8], usize) -> &[u8]) -> Vec<u8> {
        let text = if self.trial.is_argument() { input } else { input.strip_suffix(b"\n").unwrap_or(input) };
        let accepted = |length: usize| {
            let bare = part(text, length).to_vec();
            [self.seeds.line(bare.clone()), bare].into_iter().find(|short| self.trial.accepts(short))
        };
        let (mut shortest, mut answer) =
            (self.goal.length.unwrap_or(self.goal.prefix.len())..text.len(), input.to_vec());
        // Most checks want the length that they have got.
        let mut length = text.len().saturating_sub(1);
        while !shortest.is_empty() {
            match accepted(length) {
                Some(short) => (shortest.end, answer) = (length, short),
                None => shortest.start = length + 1,
            }
            length = shortest.start.midpoint(shortest.end);
        }
        answer
    }

    fn follow(&mut self, input: Vec<u8>, seed: &Seed) -> Option<Run> {
        // A length that was asked for keeps its line break.
        let is_free =
            |index: usize| index >= self.goal.prefix.len() && self.goal.length.is_none_or(|length| index < length);
        let shadow = Shadow::new(&input, &seed.bytes, is_free);
        let shadow = self.try_input(&input, Some(shadow))?.shadow?;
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
        let mut places: FxHashSet<u64> = first.places().collect();
        let (mut runs, mut taken, mut seen) = (vec![first], FxHashSet::<Key>::default(), FxHashSet::default());
        while !runs.is_empty() && patience > 0 && !self.is_over() {
            let rival = (0..runs.len()).rev().take(RIVALS).find(|&index| !runs[index].would_turn_back());
            let index = rival.unwrap_or(runs.len() - 1);
            let run = &mut runs[index];
            let cost = if run.would_turn_back() { TURNING_BACK } else { 1 };
            let Some(turn) = run.turns.pop() else {
                runs.remove(index);
                continue;
            };
            if !taken.insert(turn.key) {
                continue;
            }
            let conflicts = if self.is_hasty { HASTY_CONFLICTS } else { CONFLICTS };
            let (input, work) = run.take(turn, self.goal.charset.as_deref(), conflicts);
            self.work += SOLVED_TERM * work as u64;
            if run.is_too_hard && self.is_hasty {
                self.latest_pause = 0;
            }
            let Some(input) = input.filter(|input| seen.insert(input.clone())) else { continue };
            let Some(next) = self.follow(input, seed) else { return };
            log::trace!("score {} for {}", next.score, next.input.escape_ascii());
            patience = patience.saturating_sub(cost);
            taken.extend(&next.jumps);
            let known = places.len();
            places.extend(next.places());
            if next.score > best.0 || places.len() > known {
                self.pause = self.pause.max(self.work + REWARD);
                patience = PATIENCE + next.turns.len().min(PATIENCE);
            }
            if next.score > best.0 {
                best = (next.score, next.input.clone());
            }
            runs.insert(runs.partition_point(|other| other.score <= next.score), next);
            while runs.len() > 1 && runs.iter().map(Run::size).sum::<usize>() > MOST_KEPT_TERMS {
                runs.remove(0);
            }
        }
        log::debug!("climbed to {} with {}, after {} work", best.0, best.1.escape_ascii(), self.work);
        if self.work >= self.latest_pause {
            return self.seeds.put_first(Seed { input: best.1, bytes: seed.bytes.clone() });
        }
        self.try_other_lengths(seed, &best.1);
    }

    /// A check may look at the length only after all else, and may have started from either end.
    fn try_other_lengths(&mut self, seed: &Seed, best: &[u8]) {
        let changed: Vec<usize> = (0..best.len()).filter(|&at| best[at] != seed.input[at]).collect();
        let (Some(&first), Some(&last), None) = (changed.first(), changed.last(), self.goal.length) else { return };
        let text = if self.trial.is_argument() { best } else { &best[..best.len() - 1] };
        let heads = (last..last + 4).filter_map(|end| text.get(..end));
        let tails = (first.saturating_sub(3)..=first).filter_map(|start| text.get(start..));
        for part in heads.chain(tails.filter(|_| self.goal.prefix.is_empty())) {
            if self.answer.is_none() {
                self.try_input(&self.seeds.line(part.iter().copied()), None);
            }
        }
        // With nearly every byte mended, the check has run out of input.
        if 8 * changed.len() >= 7 * text.len() && self.goal.prefix.is_empty() {
            self.pause = self.pause.max(self.work + REWARD);
            for at_front in [false, true] {
                self.seeds.lengthen(text, at_front, &seed.bytes);
            }
        }
    }
}
