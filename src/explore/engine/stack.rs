//! Frames of variable size: `alloca` and variable-length arrays.
//!
//! The block that an instruction allocates is real memory, behind a pointer like one from `malloc`. But the stack
//! pointer must stay a known place in the frame, for pushes and calls to be tracked. So each such instruction has a
//! *gap* far down in the frame, and leaves the stack pointer at the gap's start. Below the start, the frame goes on as
//! usual. An address in the gap stands for that offset into the block.

use super::attempt::Engine;
use super::stop::Stop;
use crate::explore::learn::Learner;
use crate::explore::plan::{Lesson, Reason};
use crate::ir::{Action, Facts, Intrinsic, Scalar, Value, mask, signed};
use crate::memory::Linear;
use crate::x86::{Cpu, Instruction, Slot, StackUse};
use rustc_hash::FxHashMap;

/// From one gap to the next. The first half of that is the gap, and the rest is frame for the gap above.
const SPACING: u64 = 1 << 21;
const MOST_GAPS: usize = 6;
/// How far below the stack pointer an operand with an index may start, as `[rsp + 4 * n - 4]` does.
const INDEX_SLACK: u64 = 64;
/// Compilers keep room for outgoing arguments below a block, so it may start this far above the stack pointer.
const ARGUMENT_ROOM: u64 = 256;
const ALIGNMENT: u64 = 16;
/// An instruction that lowers the stack pointer by the same step this often, with forks in between, is in a loop.
const DESCENTS: u32 = 8;

#[derive(Default)]
pub struct Allocations {
    /// Instructions that use the stack pointer in at least this way need a look.
    pub watched: StackUse,
    /// The instruction that each gap belongs to.
    sites: Vec<u64>,
    descents: FxHashMap<u64, Descent>,
}

#[derive(Default)]
struct Descent {
    offset: u64,
    step: u64,
    depth: u32,
    count: u32,
}

impl Allocations {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }
}

impl Engine<'_> {
    /// The offset from the stack pointer at entry where a gap starts.
    fn gap_start(&self, gap: usize) -> u64 {
        // The stack pointer at entry is one word below a multiple of the alignment.
        self.word().wrapping_sub(SPACING * (gap as u64 + 1))
    }

    /// The gap that a frame offset lies in, and how far in.
    fn gap_at(&self, offset: u64) -> Option<(usize, u64)> {
        let into = |gap| signed(offset.wrapping_sub(self.gap_start(gap)), self.bits) as u64;
        (0..self.allocations.sites.len()).map(|gap| (gap, into(gap))).find(|&(_, into)| into < SPACING / 2)
    }

    /// A gap's block, and its distance from the stack pointer at entry. They are kept in the tracker, inside the gap
    /// where nothing else is, so that paths merge them.
    fn gap_cells(&self, gap: usize) -> [u64; 2] {
        let last = self.gap_start(gap).wrapping_add(SPACING / 2);
        [8, 16].map(|back| crate::explore::paths::state::frame_position(last.wrapping_sub(back), self.bits))
    }

    fn block_of(&mut self, gap: usize) -> Option<[Value; 2]> {
        let [block, distance] =
            self.gap_cells(gap).map(|at| self.path.memory.frame.known(&mut self.terms, at, self.bits));
        Some([block?, distance?])
    }

    /// What an access at `address` reaches.
    #[inline]
    pub(super) fn real_address(&mut self, address: Value) -> Result<Value, Stop> {
        match address.as_constant() {
            Some(at @ ..super::exceptions::NULL_PAGE) => self.require_unguarded(at).map(|()| address),
            _ if self.allocations.is_empty() => Ok(address),
            _ => Ok(self.in_block(address).or_else(|| self.below_by_size(address)).unwrap_or(address)),
        }
    }

    /// The real address that a settled frame address stands for, if it lies in a gap.
    #[cold]
    pub(super) fn in_block(&mut self, address: Value) -> Option<Value> {
        let (gap, into) = self.gap_at(address.offset()).filter(|_| address.base() == self.inputs.sp)?;
        Some(self.block_of(gap)?[0].plus(into))
    }

    /// The same for an address that is spelt as the old stack pointer less a block's size.
    fn below_by_size(&mut self, address: Value) -> Option<Value> {
        let sp = self.inputs.sp;
        let form = Some(Linear::of(&self.terms, address)).filter(|form| form.has_base(sp))?.without(sp);
        (0..self.allocations.sites.len()).rev().find_map(|gap| {
            let [block, distance] = self.block_of(gap)?;
            let (mut rest, distance) = (form.clone(), Linear::of(&self.terms, distance));
            let is_in = !distance.parts.is_empty() && distance.parts.iter().all(|part| form.parts.contains(part));
            rest.add(&distance, u64::MAX);
            let offset = is_in.then(|| rest.build(&mut self.terms))?;
            Some(self.terms.add(block, offset))
        })
    }

    /// Lets an instruction see the block in place of the gap. Gives the stack pointer as it was, and as it is seen.
    #[inline(never)]
    pub(super) fn show_stack(&mut self, cpu: &mut Cpu, instruction: &Instruction) -> [Value; 2] {
        let top = cpu.stored(Slot::SP);
        if self.allocations.is_empty() {
            return [top; 2];
        }
        let reach = signed(instruction.stack_displacement(), self.bits);
        let reach = if reach.unsigned_abs() <= INDEX_SLACK { reach.max(0) } else { reach } as u64;
        let shown = self.in_block(top.plus(reach)).map_or(top, |real| real.plus(reach.wrapping_neg()));
        cpu.set(Slot::SP, shown);
        [top, shown]
    }

    /// Takes the stack pointer back into the frame, after the instruction has run or been interrupted.
    #[inline(never)]
    pub(super) fn settle_stack(&mut self, cpu: &mut Cpu, instruction: &Instruction, [top, shown]: [Value; 2]) {
        let (new, site) = (cpu.stored(Slot::SP), instruction.address());
        if new == shown {
            return cpu.set(Slot::SP, top);
        }
        let is_fixed_step = new.base() == shown.base();
        if is_fixed_step && self.plan.allocations.contains(&site) {
            return self.allocate(cpu, site, top, shown);
        }
        for gap in 0..self.allocations.sites.len() {
            if let Some([block, _]) = self.block_of(gap).filter(|[block, _]| block.base() == new.base()) {
                let offset = self.gap_start(gap).wrapping_add(new.offset()).wrapping_sub(block.offset());
                cpu.set(Slot::SP, self.inputs.sp.plus(offset));
            }
        }
        let settled = cpu.stored(Slot::SP);
        if self.is_settled(settled) {
            self.note_descent(site, top, settled);
        } else if self.is_below(new, shown) && !self.evidence().is_control_like(new) {
            self.allocate(cpu, site, top, shown);
        }
    }

    /// Whether `new` is computed from `old`, perhaps with its low bits cleared.
    fn is_below(&self, new: Value, old: Value) -> bool {
        let unaligned =
            self.terms.as_op(new, crate::ir::Op::And).filter(|it| it[1].is_constant()).map_or(new, |it| it[0]);
        !old.is_constant() && Linear::of(&self.terms, unaligned).has_base(old.base())
    }

    fn note_descent(&mut self, site: u64, old: Value, new: Value) {
        let is_lower = new.base() == old.base() && signed(new.offset().wrapping_sub(old.offset()), self.bits) < 0;
        if !is_lower || self.survey.is_interpreted() || self.path.calls.len() > 1 {
            return;
        }
        let (depth, last) = (self.graph[self.block].depth, self.allocations.descents.entry(site).or_default());
        let step = last.offset.wrapping_sub(new.offset()) & mask(self.bits);
        let goes_on = step == last.step && signed(step, self.bits) > 0 && depth > last.depth;
        *last = Descent { offset: new.offset(), step, depth, count: if goes_on { last.count + 1 } else { 0 } };
        if last.count >= DESCENTS && !self.plan.allocations.contains(&site) {
            self.restart.get_or_insert((Learner::Extents, vec![(Lesson::Allocates(site), Reason::Endless)]));
        }
    }

    /// The stack pointer was `top`, which the instruction saw as `shown`, and it has just been lowered.
    fn allocate(&mut self, cpu: &mut Cpu, site: u64, top: Value, shown: Value) {
        let (new, sites) = (cpu.stored(Slot::SP), &mut self.allocations.sites);
        let gap = sites.iter().position(|&known| known == site).unwrap_or(sites.len());
        if gap == MOST_GAPS {
            return;
        }
        sites.extend((gap == sites.len()).then_some(site));
        self.allocations.watched = StackUse::Reads;
        let above = self.gap_at(top.offset().wrapping_add(SPACING / 4)).map(|(gap, _)| gap);
        let old_distance = match above.and_then(|above| Some((above, self.block_of(above)?))) {
            Some((above, [_, distance])) => distance.plus(top.offset().wrapping_sub(self.gap_start(above))),
            None => top.like(top.offset()),
        };
        let difference = self.terms.sub(shown, new);
        let size = Linear::of(&self.terms, difference).build(&mut self.terms);
        let distance = self.terms.sub(old_distance, size);

        // C gives an aligned block, so the original's place within its sixteen bytes is added to that.
        let facts = self.terms.facts(new);
        let is_placed = facts.unknown_bits().is_multiple_of(ALIGNMENT);
        let place = if is_placed { facts.ones % ALIGNMENT } else { 0 };
        let low = if is_placed { ALIGNMENT - 1 } else { 0 };
        let range = Facts::range(ALIGNMENT, mask(self.bits - 1), self.bits);
        let start = self.terms.symbol(range.intersect(Facts::bits(low, 0, self.bits)).unwrap_or(range));
        let word = Scalar::Integer { width: self.bits, signed: false };
        let name = Intrinsic::Allocate.to_string();
        let callee = self.declare_intrinsic(Intrinsic::Allocate, name, vec![word; 2], vec![Scalar::Pointer]);
        let room = if self.abi.has_argument_area() { ARGUMENT_ROOM } else { 0 };
        let arguments = vec![size.plus(place + room), distance.plus(place.wrapping_neg())];
        self.emit(Action::Call { callee, arguments, results: vec![start] });

        let block = start.plus(place);
        for (at, value) in self.gap_cells(gap).into_iter().zip([block, distance]) {
            self.path.memory.frame.write(&mut self.terms, at, value);
        }
        // The new stack pointer may have been computed in another register first, and stored.
        let moved = |held: Value| {
            let is_new = held == new || (held.base() == new.base() && new.base() != shown.base());
            if is_new { block.plus(held.offset().wrapping_sub(new.offset())) } else { held }
        };
        (0..self.bits / 4).map(Slot::gpr).for_each(|slot| cpu.set(slot, moved(cpu.stored(slot))));
        self.path.memory.frame.map_values(moved);
        cpu.set(Slot::SP, self.inputs.sp.plus(self.gap_start(gap)));
    }
}
