//! The inputs that climbs start from, the likeliest first.
//!
//! A program does more work for the length that it wants than for those beside it, so each length is run once first.

use crate::solve::Goal;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// No hexadecimal digit is among these, so that a model's number is never taken for them.
const LETTERS: &[u8] = b"ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ";
const DIGITS: &[u8] = b"1234567890";
/// How many lengths are measured before the likeliest of them are climbed from.
const BATCH: usize = 48;
const LIKELIEST: usize = 3;
/// Numbers for a program that reads several. Each has digits enough for any 32 bits.
const NUMBERS: usize = 24;

/// An input, and what its bytes may become.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Seed {
    pub input: Vec<u8>,
    pub bytes: RangeInclusive<u8>,
}

pub enum Next {
    /// Run this, and tell [`Seeds::measured`].
    Measure(Vec<u8>),
    Climb(Seed),
}

pub struct Seeds<'a> {
    goal: &'a Goal,
    is_argument: bool,
    lengths: RangeInclusive<usize>,
    /// The instructions run for each length so far.
    steps: Vec<i64>,
    waiting: VecDeque<Seed>,
    given: FxHashSet<Seed>,
}

impl<'a> Seeds<'a> {
    pub fn new(goal: &'a Goal, is_argument: bool) -> Seeds<'a> {
        let lengths = goal.length.map_or(goal.prefix.len().max(1)..=goal.longest, |length| length..=length);
        Seeds { goal, is_argument, lengths, steps: Vec::new(), waiting: VecDeque::new(), given: FxHashSet::default() }
    }

    pub fn line(&self, text: impl IntoIterator<Item = u8>) -> Vec<u8> {
        text.into_iter().chain((!self.is_argument).then_some(b'\n')).collect()
    }

    fn text(&self, alphabet: &[u8], index: usize) -> Vec<u8> {
        let alphabet = self.goal.charset.as_deref().unwrap_or(alphabet);
        self.line(self.goal.prefix.iter().chain(alphabet.iter().cycle()).copied().take(self.lengths.start() + index))
    }

    pub fn next(&mut self) -> Option<Next> {
        let measure = (self.steps.len() < self.lengths.clone().count()).then(|| self.text(LETTERS, self.steps.len()));
        self.waiting.pop_front().map(Next::Climb).or(measure.map(Next::Measure))
    }

    /// With `is_unread`, the program stopped before the end of the input, as it then does for any that is longer.
    pub fn measured(&mut self, steps: u64, is_unread: bool) {
        let (count, end) = (self.lengths.clone().count(), (self.steps.len() + 1).next_multiple_of(BATCH));
        self.steps
            .resize(if is_unread && !self.is_argument { end.min(count) } else { self.steps.len() + 1 }, steps as i64);
        let is_last = self.steps.len() == count;
        if !is_last && self.steps.len() < end {
            return;
        }
        log::debug!("instructions by length: {:?}", self.steps);
        let (odd, last) = (self.odd_lengths(), self.steps.len() - 1);
        let likely: Vec<usize> = odd.iter().copied().take(LIKELIEST).chain([last]).collect();
        let (text, any) = (b' '..=b'~', u8::from(self.is_argument)..=u8::MAX);
        for (alphabet, bytes) in [(LETTERS, &text), (LETTERS, &any), (DIGITS, &text)] {
            likely.iter().for_each(|&index| self.add(self.text(alphabet, index), bytes));
        }
        if self.goal.length.is_none() && self.goal.prefix.is_empty() && self.goal.charset.is_none() {
            let numbers = (0..NUMBERS).flat_map(|index| format!("{:010}\n", 1000 + 7 * index).into_bytes());
            self.add(if self.is_argument { b"0000001000".to_vec() } else { numbers.collect() }, &text);
        }
        for bytes in [&text, &any].into_iter().filter(|_| is_last) {
            odd.iter().copied().chain(0..last).for_each(|index| self.add(self.text(LETTERS, index), bytes));
        }
    }

    /// Makes `seed` the next to be climbed from.
    pub fn put_first(&mut self, seed: Seed) {
        self.waiting.push_front(seed);
    }

    /// Goes on from `text`, twice as long: with more before it, or else after it.
    pub fn lengthen(&mut self, text: &[u8], at_front: bool, bytes: &RangeInclusive<u8>) {
        let alphabet = self.goal.charset.as_deref().unwrap_or(LETTERS);
        let count = text.len().min(self.lengths.end().saturating_sub(text.len()));
        let more: Vec<u8> = alphabet.iter().cycle().take(count).copied().collect();
        let input = self.line(if at_front { [&more, text] } else { [text, &more] }.concat());
        if count > 0 {
            self.put_first(Seed { input, bytes: bytes.clone() });
        }
    }

    fn add(&mut self, input: Vec<u8>, bytes: &RangeInclusive<u8>) {
        let asked = self.goal.charset.as_ref().and_then(|set| Some(*set.iter().min()?..=*set.iter().max()?));
        let seed = Seed { input, bytes: asked.unwrap_or(bytes.clone()) };
        self.waiting.extend(self.given.insert(seed.clone()).then_some(seed));
    }

    /// The indexes of the lengths that stand out above the line through their neighbours, the highest first.
    fn odd_lengths(&self) -> Vec<usize> {
        let bend = |index: usize| match self.steps.get(index.wrapping_sub(1)..index + 2) {
            Some(&[before, own, after]) => 2 * own - before - after,
            _ => 0,
        };
        let mut bends: Vec<i64> = (0..self.steps.len()).map(|index| bend(index).abs()).collect();
        bends.sort_unstable();
        let usual = bends[bends.len() * 3 / 4];
        let mut odd: Vec<usize> = (0..self.steps.len()).filter(|&index| bend(index) > usual).collect();
        odd.sort_by_key(|&index| -bend(index));
        odd
    }
}
