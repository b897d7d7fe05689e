//! The layout of the stack frame.
//!
//! Locals stay as far from the stack pointer at entry as they were in the original. That keeps their alignment, and
//! lets the self-check compare the pointers that callees are given. From the return address down, a frame holds the
//! pushed registers, the locals, the registers saved by moves, the spilt values, and the arguments of calls.

use super::machine::{Body, FIRST_VECTOR, general, vector};
use super::{Contract, Unsupported, unsupported};
use crate::types::Abi;
use regalloc2::{Allocation, Edit, Output, PRegSet, SpillSlot};

/// The stack pointer is a multiple of this at each call.
const CALL_ALIGNMENT: u64 = 16;
const VECTOR_SIZE: usize = 16;
/// Larger than any system's stack is by default.
const LARGEST_FRAME: u64 = 9 << 20;

#[derive(Debug)]
pub struct Frame {
    /// In the order of pushing.
    pub pushed: Vec<u8>,
    /// Where locals leave no room for pushes: each register, and its place above the stack pointer.
    pub moved: Vec<(u8, u64)>,
    /// The same for vector registers. The convention preserves none of these, so unwinding need not know.
    pub vectors: Vec<(u8, u64)>,
    /// What is taken from the stack pointer after the pushes.
    pub allocated: u64,
    /// From the stack pointer in the body up to the return address.
    pub size: u64,
    pub popped_bytes: u64,
    first_spill: u64,
    word: u64,
}

impl Frame {
    pub fn new(body: &Body, allocated: &Output, contract: &Contract, abi: Abi) -> Result<Frame, Unsupported> {
        let (word, used) = (abi.pointer_size(), used_registers(body, allocated));
        let mut saved = contract.preserved.clone();
        saved.retain(|&number| number < FIRST_VECTOR && used.contains(general(number)));
        let vectors = contract.preserved.iter().filter_map(|number| number.checked_sub(FIRST_VECTOR));
        let vectors = vectors.filter(|&number| used.contains(vector(number)));
        let saved_size = word * saved.len() as u64;
        let below_entry = || body.locals.iter().filter(|local| local.start < 0);
        let locals_size = below_entry().map(|local| local.start.unsigned_abs()).max().unwrap_or(0);
        if locals_size > LARGEST_FRAME {
            return unsupported(format!("its frame takes {locals_size} bytes"));
        }
        let can_push = below_entry().all(|local| local.end <= -(saved_size as i64));
        let upper_size = if can_push { locals_size.max(saved_size) } else { locals_size + saved_size };

        let first_spill = body.outgoing.unwrap_or(0).next_multiple_of(word);
        let first_vector = first_spill + word * allocated.num_spillslots as u64;
        let vectors: Vec<(u8, u64)> = vectors.zip((first_vector..).step_by(VECTOR_SIZE)).collect();
        let first_saved = first_vector + (VECTOR_SIZE * vectors.len()) as u64;
        let alignment = if body.outgoing.is_some() { CALL_ALIGNMENT } else { word };
        let size = (word + upper_size + first_saved).next_multiple_of(alignment) - word;
        let (pushed, moved) = match can_push {
            true => (saved, Vec::new()),
            false => (Vec::new(), saved.into_iter().zip((first_saved..).step_by(word as usize)).collect()),
        };
        let allocated = size - word * pushed.len() as u64;
        Ok(Frame { pushed, moved, vectors, allocated, size, popped_bytes: contract.popped_bytes, first_spill, word })
    }

    /// A spilt value's place above the stack pointer.
    pub fn offset_of(&self, slot: SpillSlot) -> u64 {
        self.first_spill + self.word * slot.index() as u64
    }
}

fn used_registers(body: &Body, allocated: &Output) -> PRegSet {
    let moved_to = allocated.edits.iter().map(|(_, Edit::Move { to, .. })| to);
    let mut used: PRegSet = allocated.allocs.iter().chain(moved_to).copied().filter_map(Allocation::as_reg).collect();
    body.instructions.iter().for_each(|instruction| used.union_from(instruction.clobbers));
    used
}
