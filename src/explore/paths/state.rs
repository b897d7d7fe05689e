//! What is known at one point of one path.

use crate::Image;
pub use crate::analysis::ranges::Guards;
use crate::ir::{Value, signed};
use crate::memory::{Blocks, Cells, Space, Tracker, span};
use crate::x86::{Cpu, Slot};
use std::ops::Range;

#[derive(Clone)]
pub struct State {
    pub cpu: Cpu,
    pub path: Path,
}

/// All of a state but the registers, which an instruction borrows apart.
#[derive(Clone, Default)]
pub struct Path {
    pub memory: Tracker,
    pub heap: Blocks,
    pub guards: Guards,
    pub calls: Vec<ActiveCall>,
    /// Where the latest call with no prototype returned to.
    pub guessed_call: Option<u64>,
    /// The addresses of the last byte code reads that steered dispatch.
    pub dispatched: [u64; 4],
    /// In byte code that recurses, the addresses last read from the image, latest first.
    pub fetches: [u64; 4],
}

/// A followed call that has not returned yet.
#[derive(Clone, Copy)]
pub struct ActiveCall {
    pub target: u64,
    /// The frame position of the return address, and its value.
    pub slot: u64,
    pub returns_to: Value,
    /// How many forks deep the call was made.
    pub depth: u32,
}

impl ActiveCall {
    /// Whether its slot still holds its return address.
    pub fn is_intact(&self, frame: &Cells) -> bool {
        frame.starting_at(self.slot) == self.returns_to
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    Register(Slot),
    Memory { space: Space, offset: u64, width: u8 },
}

impl Location {
    pub fn describe(self, bits: u8) -> String {
        match self {
            Location::Register(slot) => slot.name(bits),
            Location::Memory { space: Space::Frame, offset, .. } => format!("[{}]", describe_position(offset)),
            Location::Memory { offset, .. } => format!("[{offset:#x}]"),
        }
    }
}

/// The position of the stack pointer at entry, so that the frame's positions compare as unsigned numbers.
pub const ENTRY_SP: u64 = 1 << 63;

/// Where in the frame a function's heap blocks go. No stack is that deep.
pub const FRAME_HEAP: Range<u64> = ENTRY_SP - (15 << 20)..ENTRY_SP - (9 << 20);

/// What the image holds where `stored` has no cell, unless that has been lost.
#[inline]
pub fn as_loaded(image: &Image, stored: &Cells, address: u64, width: u8) -> Option<Value> {
    let is_intact = !stored.has_lost(&span(address, width));
    Some(Value::constant(image.read(address, width / 8).filter(|_| is_intact)?, width))
}

/// The position in the frame of the stack pointer at entry plus `offset`.
#[inline(always)]
pub fn frame_position(offset: u64, bits: u8) -> u64 {
    ENTRY_SP.wrapping_add(signed(offset, bits) as u64)
}

/// How far a position is from the stack pointer at entry.
pub fn frame_offset(position: u64) -> i64 {
    position.wrapping_sub(ENTRY_SP) as i64
}

pub fn describe_position(position: u64) -> String {
    let offset = frame_offset(position);
    format!("entry sp{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
}

/// The positions at these distances from the stack pointer at entry.
pub fn local_positions(offsets: Range<i64>) -> Range<u64> {
    ENTRY_SP.wrapping_add_signed(offsets.start)..ENTRY_SP.wrapping_add_signed(offsets.end)
}

/// A range of addresses, or of positions in the frame.
pub fn describe_range(range: &Range<u64>) -> String {
    if range.start.abs_diff(ENTRY_SP) < 1 << 32 {
        format!("{} bytes at {}", range.end - range.start, describe_position(range.start))
    } else {
        format!("{:#x}-{:#x}", range.start, range.end)
    }
}
