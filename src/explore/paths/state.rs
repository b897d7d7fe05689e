//! What is known at one point of one path.

use crate::ir::{Value, signed};
use crate::memory::{Cells, Space, Tracker};
use crate::x86::{Cpu, Slot};
use std::rc::Rc;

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

struct Guard {
    value: Value,
    bits: u64,
    count: u32,
    rest: Guards,
}

/// The outcomes of the forks that every path to here went through, latest first.
#[derive(Clone, Default)]
pub struct Guards(Option<Rc<Guard>>);

/// Guards further back than this are not consulted, so that long functions stay linear.
const CONSULTED: usize = 48;

impl Guards {
    pub fn count(&self) -> u32 {
        self.0.as_ref().map_or(0, |guard| guard.count)
    }

    pub fn with(&self, value: Value, bits: u64) -> Guards {
        Guards(Some(Rc::new(Guard { value, bits, count: self.count() + 1, rest: self.clone() })))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Value, u64)> {
        let guards = std::iter::successors(self.0.as_deref(), |guard| guard.rest.0.as_deref());
        guards.take(CONSULTED).map(|guard| (guard.value, guard.bits))
    }

    /// The constant that a guard gives `value`.
    pub fn lookup(&self, value: Value) -> Option<u64> {
        let (guarded, bits) = self.iter().find(|(guarded, _)| guarded.base() == value.base())?;
        Some(value.like(bits.wrapping_sub(guarded.offset())).plus(value.offset()).offset())
    }

    pub fn shared_with(&self, other: &Guards) -> Guards {
        let (mut a, mut b) = (self, other);
        while let (Some(first), Some(second)) = (&a.0, &b.0) {
            if Rc::ptr_eq(first, second) {
                return a.clone();
            }
            if first.count >= second.count { a = &first.rest } else { b = &second.rest }
        }
        Guards::default()
    }
}

/// The derived drop would recurse once for each guard.
impl Drop for Guards {
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut guard) = next.and_then(Rc::into_inner) {
            next = guard.rest.0.take();
        }
    }
}
