//! An access that may reach tracked memory at a place that the engine does not know.

use super::marks::MarkId;
use super::state::Guards;
use crate::ir::Value;
use crate::memory::{Blocks, Cells};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// With its result: a load that nothing uses exposes nothing.
    Load(Value),
    Store,
    /// By a callee that keeps no pointer.
    CalleeRead,
    CalleeWrite,
    /// The address leaves, and anything may be done with it.
    Escape,
}

/// An instruction, with the last fetch before it: under an interpreter, that names the virtual instruction.
pub type Site = (u64, Option<MarkId>);

/// An address that is not settled, or that a callee gets.
#[derive(Clone)]
pub struct Exposure {
    pub address: Value,
    pub touch: Touch,
    /// In bytes, if it is known.
    pub size: Option<u64>,
    pub is_frame: bool,
    pub site: Site,
    pub guards: Guards,
    /// What the frame, or else the image, held then.
    pub cells: Cells,
    pub heap: Blocks,
    /// In a function, the heap block that the address typically lies in.
    pub block: Option<Range<u64>>,
    /// The frame positions of the return addresses of followed calls, and the stack pointer as the run began.
    pub return_slots: Vec<u64>,
    pub stack_pointer: Value,
}

impl Touch {
    pub fn writes(self) -> bool {
        !matches!(self, Touch::Load(_) | Touch::CalleeRead)
    }

    pub fn is_by_callee(self) -> bool {
        !matches!(self, Touch::Load(_) | Touch::Store)
    }
}
