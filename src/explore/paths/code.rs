//! Decoded code, in straight runs, and the jumps seen between them.

use super::marks::{MarkId, Marks};
use crate::effort::{self, Work};
use crate::x86::{Instruction, LONGEST_INSTRUCTION, decode};
use crate::{Image, NativeBlock};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

const LONGEST_RUN: usize = 512;
/// More than a branch has. This only tilts choices between right results.
const FEWEST_HANDLERS: usize = 3;

/// Instructions that follow each other, of which only the last may jump.
pub struct Run {
    pub instructions: Vec<Instruction>,
    pub bytes: Range<u64>,
    pub mark: MarkId,
    /// Where control last went from here, to keep the set of jumps off the hot path.
    last_target: Cell<u64>,
}

#[derive(Default)]
pub struct Code {
    runs: FxHashMap<u64, Rc<Run>>,
    /// Addresses where a run must begin, because paths meet there.
    leaders: FxHashSet<u64>,
    /// From the last instruction of a run to the first of another.
    jumps: FxHashSet<(u64, u64)>,
    /// For each jump whose target was known, the first few that it has had.
    targets: FxHashMap<u64, Vec<u64>>,
}

impl Run {
    pub fn new(instructions: Vec<Instruction>, address: u64, marks: &mut Marks) -> Rc<Run> {
        let bytes = address..instructions.last().map_or(address, Instruction::next);
        Rc::new(Run { instructions, bytes, mark: marks.id(address, None), last_target: Cell::new(u64::MAX) })
    }
}

impl Code {
    /// The run at `address`, which is empty if nothing is mapped there.
    #[inline]
    pub fn run_at(&mut self, address: u64, image: &Image, marks: &mut Marks) -> Rc<Run> {
        let leaders = &self.leaders;
        self.runs.entry(address).or_insert_with(|| decode_run(address, image, leaders, marks)).clone()
    }

    #[inline]
    pub fn note_jump(&mut self, from: &Run, to: u64, is_return: bool) {
        if from.last_target.replace(to) != to
            && let Some(last) = from.instructions.last()
            && self.jumps.insert((last.address(), to))
            && !is_return
        {
            let targets = self.targets.entry(last.address()).or_default();
            targets.extend((targets.len() < FEWEST_HANDLERS).then_some(to));
        }
    }

    /// Whether one jump has gone to several handlers, each time for certain.
    pub fn has_dispatch(&self) -> bool {
        self.targets.values().any(|targets| targets.len() == FEWEST_HANDLERS)
    }

    /// Notes one of the ways of a jump that forked.
    pub fn note_arm(&mut self, jump: u64, to: u64) {
        self.jumps.insert((jump, to));
    }

    /// Where the run that starts at `address` ends.
    pub fn end_of(&self, address: u64) -> Option<u64> {
        self.runs.get(&address).map(|run| run.bytes.end)
    }

    /// The marks of the runs that go through `address` without starting there.
    pub fn runs_through(&self, address: u64) -> Vec<(u64, MarkId)> {
        let passes = |run: &Run| {
            run.bytes.contains(&address) && run.instructions[1..].iter().any(|later| later.address() == address)
        };
        self.runs.iter().filter(|(_, run)| passes(run)).map(|(&start, run)| (start, run.mark)).collect()
    }

    /// Makes every run stop before `address`, and returns the marks of those that did not.
    pub fn split_at(&mut self, address: u64) -> Vec<MarkId> {
        self.leaders.insert(address);
        self.runs_through(address).into_iter().filter_map(|(start, _)| Some(self.runs.remove(&start)?.mark)).collect()
    }

    /// The bytes of each run.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.runs.values().map(|run| run.bytes.clone())
    }

    /// In no order, and some of them twice.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.runs.values().flat_map(|run| &run.instructions)
    }

    pub fn jumps(&self) -> &FxHashSet<(u64, u64)> {
        &self.jumps
    }

    pub fn trail(&self, entry: u64, labels: Vec<u64>) -> Trail {
        let instructions = self.runs.values().flat_map(|run| &run.instructions).copied().collect();
        Trail { entry, instructions, jumps: self.jumps.iter().copied().collect(), labels }
    }
}

/// Everything that ran. Few callers want it as text, which takes longer than a small lift.
pub struct Trail {
    entry: u64,
    pub(super) instructions: Vec<Instruction>,
    jumps: Vec<(u64, u64)>,
    /// The return addresses of byte code. The result only compares them, so they need not be addresses in it.
    pub(super) labels: Vec<u64>,
}

impl Trail {
    /// Adds the code of a callee that was lifted by itself.
    pub fn include(&mut self, other: Trail) {
        self.instructions.extend(other.instructions);
        self.jumps.extend(other.jumps);
        self.labels.extend(other.labels);
    }

    /// Its basic blocks, the entry's first.
    pub fn blocks(&self) -> Vec<NativeBlock> {
        let instructions: BTreeMap<u64, &Instruction> =
            self.instructions.iter().map(|one| (one.address(), one)).collect();
        let entry = self.entry;
        let mut successors: BTreeMap<u64, BTreeSet<u64>> = BTreeMap::new();
        let is_jump = |from: &u64| instructions.get(from).is_some_and(|last| last.ends_run());
        for &(from, to) in self.jumps.iter().filter(|(from, to)| is_jump(from) && instructions.contains_key(to)) {
            successors.entry(from).or_default().insert(to);
        }
        let mut leaders: BTreeSet<u64> = successors.values().flatten().copied().collect();
        leaders.remove(&entry);
        let block_at = |start: u64| {
            let mut block = NativeBlock { instructions: Vec::new(), successors: Vec::new() };
            let mut next = instructions.get(&start);
            while let Some(instruction) = next.take() {
                block.instructions.push((instruction.address(), instruction.text()));
                if instruction.ends_run() {
                    block.successors.extend(successors.get(&instruction.address()).into_iter().flatten());
                } else if leaders.contains(&instruction.next()) || instruction.next() == entry {
                    block.successors.push(instruction.next());
                } else {
                    next = instructions.get(&instruction.next());
                }
            }
            block
        };
        [entry]
            .into_iter()
            .chain(leaders.iter().copied())
            .map(block_at)
            .filter(|b| !b.instructions.is_empty())
            .collect()
    }
}

#[cold]
fn decode_run(start: u64, image: &Image, leaders: &FxHashSet<u64>, marks: &mut Marks) -> Rc<Run> {
    let (mut instructions, mut address) = (Vec::new(), start);
    loop {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = image.peek_into(address, &mut bytes);
        if length == 0 {
            break;
        }
        let instruction = decode(&bytes[..length], address, image.bits());
        image.record(address, instruction.bytes().len() as u64);
        instructions.push(instruction);
        address = instruction.next();
        if instruction.ends_run() || address <= start || leaders.contains(&address) || instructions.len() == LONGEST_RUN
        {
            break;
        }
    }
    effort::spend(Work::DecodedInstruction, instructions.len());
    Run::new(instructions, start, marks)
}
