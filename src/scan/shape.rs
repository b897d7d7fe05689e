//! Counts of what one function's code does, from a single sweep over it.

use crate::xref::Xref;
use crate::xref::code::{
    Code, address_taken, is_computed_jump, is_through_slot, never_falls_through, target, wide_immediate,
};
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

const LONGEST_TABLE: u32 = 256;
/// Data does not hold this many addresses of code in a row by chance.
const LONG_TABLE: u32 = 16;
/// How many instructions apart two steps of one expression may be.
const NEARBY: u32 = 4;
/// Protectors put some junk between blocks. Much more than this is data.
const INSTRUCTIONS_A_JUNK: u32 = 32;
/// In bytes: more than a handler pushes in passing.
const SMALLEST_FRAME: i64 = 32;
/// The bytes of padding that may come before a jump that only passes control on.
const SHORT_RUN: u64 = 4;
/// The jumps to a jump that are followed to find where paths meet.
const LONGEST_CHAIN: usize = 4;

#[derive(Default)]
pub struct Shape {
    pub instructions: u32,
    pub calls: u32,
    /// Jumps to a computed address.
    pub computed_jumps: u32,
    /// The rotates, exclusive-ors and the like on the way from the entry straight to a computed jump.
    pub decoding_steps: u32,
    /// Calls of a computed address that sit in a loop.
    pub looped_computed_calls: u32,
    /// The length of the longest table of code addresses used, or how many it takes one by one.
    pub code_addresses: u32,
    /// The most jumps that lead back to one place.
    pub paths_to_hub: u32,
    /// The most jumps that lead back to one computed jump.
    pub paths_to_computed_jump: u32,
    /// The most jumps, in either direction, that meet at one place.
    pub paths_that_meet: u32,
    /// A computed jump sits in a loop.
    pub has_looped_computed_jump: bool,
    /// The direct calls that sit in a loop, by their targets.
    pub looped_callees: Vec<u64>,
    callees: FxHashSet<u64>,
    /// The functions that only this one calls.
    pub own_callees: u32,
    /// The distinct single bits that are tested for a branch, and whether all the tests sit in a loop.
    pub bits_tested: u32,
    pub has_looped_bit_test: bool,
    /// Comparisons with distinct constants.
    pub compared: u32,
    /// Large constants that are both assigned and compared with.
    pub states: u32,
    /// Products of which only the lowest bit is kept.
    pub parity_tests: u32,
    pub bitwise: u32,
    pub arithmetic: u32,
    /// Targets outside the function of its jumps, and of calls that follow the push of a constant.
    pub departures: Vec<u64>,
    pub saves_flags: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Jump(u64),
    Computed,
    Other,
}

#[derive(Default)]
struct Sweep {
    shape: Shape,
    /// Each direct jump inside the function: its address and target.
    jumps: Vec<(u64, u64)>,
    /// Where each straight run of code ends, by address.
    ends: Vec<(u64, End)>,
    computed_calls: Vec<u64>,
    /// Each direct call: its address and target.
    calls: Vec<(u64, u64)>,
    bit_tests: Vec<(u64, u64)>,
    /// The last mask of one bit, and the count of instructions there.
    last_bit: Option<(u64, u32)>,
    addresses: FxHashSet<u64>,
    assigned: FxHashSet<u32>,
    compared: FxHashSet<u32>,
    last_product: Option<u32>,
    scrambles: u32,
    stack_taken: i64,
}

impl Shape {
    pub fn of(code: &Code, extent: &Range<u64>) -> Shape {
        let (mut sweep, mut previous, mut furthest) = (Sweep::default(), Instruction::default(), extent.start);
        let (mut junk, mut has_table) = (0, false);
        for instruction in code.sweep(extent) {
            junk += u32::from(is_junk(&instruction));
            // What a table leads into is code, however much junk lies between its cases.
            if junk > sweep.shape.instructions / INSTRUCTIONS_A_JUNK && !has_table {
                let is_table = |&address: &u64| code.table_length(address, LONG_TABLE) == LONG_TABLE;
                has_table = sweep.shape.computed_jumps > 0 && sweep.addresses.iter().any(is_table);
                if !has_table {
                    break;
                }
            }
            sweep.note_control(&instruction, &previous, extent);
            sweep.note_data(&instruction);
            furthest = furthest.max(target(&instruction).filter(|to| extent.contains(to)).unwrap_or(0));
            if never_falls_through(&instruction) && instruction.ip() >= furthest && sweep.shape.computed_jumps == 0 {
                break;
            }
            previous = instruction;
        }
        sweep.shape.callees = sweep.calls.iter().map(|&(_, callee)| callee).collect();
        sweep.finish(code)
    }

    /// Apart from the rest, because it needs the calls of the whole file.
    pub fn count_own_callees(&mut self, xref: &Xref, extent: &Range<u64>) {
        let is_own = |callee: &&u64| {
            let (code, callers) = (xref.code(), xref.calls_to(**callee));
            let is_called_only_here =
                [callers.first(), callers.last()].iter().flatten().all(|it| extent.contains(&it.at));
            is_called_only_here && code.section_of(**callee) == code.section_of(extent.start)
        };
        self.own_callees = self.callees.iter().filter(is_own).count() as u32;
    }
}

impl Sweep {
    fn note_control(&mut self, instruction: &Instruction, previous: &Instruction, extent: &Range<u64>) {
        let (shape, at) = (&mut self.shape, instruction.ip());
        match (instruction.flow_control(), target(instruction)) {
            (FlowControl::Call | FlowControl::IndirectCall, to) => {
                shape.calls += 1;
                self.calls.extend(to.map(|to| (at, to)));
                self.ends.push((at, End::Other));
                let pushed_constant = previous.mnemonic() == Mnemonic::Push && wide_immediate(previous).is_some();
                shape.departures.extend(to.filter(|_| pushed_constant));
                self.computed_calls
                    .extend((instruction.is_call_near_indirect() && !is_through_slot(instruction)).then_some(at));
            }
            _ if is_computed_jump(instruction, previous) => {
                // Unlike the handlers that it leads to, an entry makes room for the machine.
                if self.ends.is_empty() && self.jumps.is_empty() && self.stack_taken >= SMALLEST_FRAME {
                    shape.decoding_steps = self.scrambles;
                }
                shape.computed_jumps += 1;
                self.ends.push((at, End::Computed));
            }
            (FlowControl::Return, _) => self.ends.push((at, End::Other)),
            (flow, Some(to)) if extent.contains(&to) => {
                self.jumps.push((at, to));
                let tested = self.last_bit.take().filter(|&(_, count)| shape.instructions - count <= NEARBY);
                self.bit_tests
                    .extend(tested.filter(|_| flow == FlowControl::ConditionalBranch).map(|(bit, _)| (at, bit)));
                self.ends.extend((flow == FlowControl::UnconditionalBranch).then_some((at, End::Jump(to))));
            }
            (FlowControl::UnconditionalBranch, to) => shape.departures.extend(to),
            _ => {}
        }
    }

    fn note_data(&mut self, instruction: &Instruction) {
        use Mnemonic::*;
        let shape = &mut self.shape;
        shape.instructions += 1;
        self.addresses.extend(address_taken(instruction));
        let constant = instruction.try_immediate(1).ok();
        let is_between_values = constant.is_none()
            && (instruction.op0_kind() == OpKind::Memory || instruction.op0_register() != instruction.op1_register());
        let is_on_stack = instruction.op0_register().full_register() == Register::RSP;
        let reserved = constant.filter(|_| is_on_stack && instruction.mnemonic() == Sub).unwrap_or(0) as i32;
        self.stack_taken += i64::from(reserved) - i64::from(instruction.stack_pointer_increment());
        let is_scramble = matches!(instruction.mnemonic(), Xor | Rol | Ror | Bswap | Not | Neg);
        self.scrambles += u32::from(is_scramble && (is_between_values || constant.is_some()));
        if let (And | Test, Some(bit)) = (instruction.mnemonic(), constant.filter(|bits| bits.is_power_of_two())) {
            self.last_bit = Some((bit, shape.instructions));
        }
        match instruction.mnemonic() {
            Mov => self.assigned.extend(wide_immediate(instruction).map(|value| value as u32)),
            Cmp | Sub if !is_on_stack => {
                self.compared.extend(constant.map(|value| value as u32));
                shape.arithmetic += u32::from(instruction.mnemonic() == Sub && is_between_values);
            }
            Imul if instruction.op_count() == 2 => {
                self.last_product = Some(shape.instructions);
                shape.arithmetic += 1;
            }
            And | Test if constant == Some(1) => {
                shape.parity_tests +=
                    u32::from(self.last_product.take().is_some_and(|at| shape.instructions - at <= NEARBY));
            }
            And | Or | Xor | Not | Andn => shape.bitwise += u32::from(is_between_values),
            Add | Neg => shape.arithmetic += u32::from(is_between_values),
            Pushfd | Pushfq => shape.saves_flags = true,
            _ => {}
        }
    }

    fn finish(mut self, code: &Code) -> Shape {
        let straight_to = |to| self.end_after(to).filter(|&(at, _)| at - to <= SHORT_RUN);
        self.shape.paths_to_hub = self.most_paths_back(|to| self.follow(to, straight_to).last());
        self.shape.paths_to_computed_jump = self.most_paths_back(|to| {
            let ends = self.follow(to, |to| self.end_after(to)).filter_map(|start| self.end_after(start));
            ends.last().filter(|&(_, end)| end == End::Computed).map(|(at, _)| at)
        });
        let mut meetings: FxHashMap<u64, u32> = FxHashMap::default();
        for (_, end) in &self.ends {
            if let End::Jump(to) = end {
                *meetings.entry(*to).or_default() += 1;
            }
        }
        // For each jump, the lowest place that it or a later one leads to. Code is in a loop if that is not past it.
        let mut lowest: Vec<u64> = self.jumps.iter().map(|&(_, to)| to).collect();
        (1..lowest.len()).rev().for_each(|index| lowest[index - 1] = lowest[index - 1].min(lowest[index]));
        let is_looped =
            |at: u64| lowest.get(self.jumps.partition_point(|&(from, _)| from <= at)).is_some_and(|&to| to <= at);
        let mut shape = self.shape;
        shape.paths_that_meet = meetings.into_values().max().unwrap_or(0);
        shape.looped_computed_calls = self.computed_calls.iter().filter(|&&at| is_looped(at)).count() as u32;
        shape.has_looped_computed_jump = self.ends.iter().any(|&(at, end)| end == End::Computed && is_looped(at));
        shape.looped_callees = self.calls.iter().filter(|&&(at, _)| is_looped(at)).map(|&(_, to)| to).collect();
        shape.bits_tested = self.bit_tests.iter().map(|&(_, bit)| bit).collect::<FxHashSet<_>>().len() as u32;
        shape.has_looped_bit_test = self.bit_tests.iter().all(|&(at, _)| is_looped(at));
        // Start-up code walks the table of initialisers.
        let is_initialiser =
            |address| code.image.read(address, code.word()).is_some_and(|it| code.image.initialisers().contains(&it));
        if shape.looped_computed_calls > 0 && self.addresses.iter().any(|&address| is_initialiser(address)) {
            shape.looped_computed_calls = 0;
        }
        if shape.looped_computed_calls + shape.computed_jumps > 0 {
            let longest = self.addresses.iter().map(|&address| code.table_length(address, LONGEST_TABLE)).max();
            let taken = self.addresses.iter().filter(|&&address| code.contains(address)).count() as u32;
            shape.code_addresses = taken.max(longest.unwrap_or(0));
        }
        // Small numbers, and small negative ones, are assigned and compared in any code.
        let is_large = |value: u32| (value as i32).unsigned_abs() > u16::MAX.into();
        shape.states = self.assigned.intersection(&self.compared).filter(|&&value| is_large(value)).count() as u32;
        shape.compared = self.compared.len() as u32;
        shape
    }

    fn end_after(&self, address: u64) -> Option<(u64, End)> {
        self.ends.get(self.ends.partition_point(|&(at, _)| at < address)).copied()
    }

    /// `start`, and each place that the run from the last one jumps to.
    fn follow(&self, start: u64, end_of: impl Fn(u64) -> Option<(u64, End)>) -> impl Iterator<Item = u64> {
        let next = move |&from: &u64| if let (_, End::Jump(to)) = end_of(from)? { Some(to) } else { None };
        std::iter::successors(Some(start), next).take(LONGEST_CHAIN)
    }

    /// The most jumps that have the same destination behind them.
    fn most_paths_back(&self, destination: impl Fn(u64) -> Option<u64>) -> u32 {
        let mut paths: FxHashMap<u64, u32> = FxHashMap::default();
        let destinations = self.jumps.iter().filter_map(|&(at, to)| destination(to).filter(|&end| end <= at));
        destinations.for_each(|end| *paths.entry(end).or_default() += 1);
        paths.into_values().max().unwrap_or(0)
    }
}

/// What compilers do not emit, but data decodes to. Zeros read as `add [rax], al`.
fn is_junk(instruction: &Instruction) -> bool {
    let is_zeros = instruction.code() == iced_x86::Code::Add_rm8_r8 && instruction.op1_register() == Register::AL;
    instruction.is_invalid() || instruction.is_privileged() || is_zeros
}
