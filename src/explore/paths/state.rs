//! What is known at one point of one path.

pub use crate::analysis::ranges::Guards;
use crate::ir::{Value, signed};
use crate::memory::{Cells, Space, Tracker};
use crate::x86::{Cpu, Slot};

#[derive(Clone)]
pub struct State {
    pub cpu: Cpu,
    pub path: Path,
}

/// All of a state but the registers, which an instruction borrows apart.
#[derive(Clone, Default)]
pub struct Path {
    pub memory: Tracker,
    pub guards: Guards,
    pub calls: Vec<ActiveCall>,
    /// The addresses of the last byte code reads that steered dispatch.
    pub dispatched: [u64; 4],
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
