//! One choice of a plan, and why it was made.

use super::objects::Class;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lesson {
    /// The class of a range of addresses.
    Memory(Range<u64>, Class),
    /// These frame positions are real memory.
    Local(Range<u64>),
    /// Outside pointers and callees may reach the locals.
    FrameEscapes,
    /// The byte code that starts at these addresses is read as constants, since it did harm as symbols.
    SettleByteCode(Vec<u64>),
    /// No more writable data is presumed.
    StopPresuming,
    KeepCall(u64),
    /// `memset` and its kin stay calls.
    KeepFills,
    /// This signal's handler is installed for the outside world, not for `raise`.
    RealSignal(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Asked,
    WrittenByStartup,
    Dispatched,
    NotDispatched,
    Rewritten,
    RunAsCode,
    NeededForJump,
    HiddenInPhis,
    Indexed,
    Escapes,
    Recursive,
    StuckInside,
    NoInterpreter,
    NeverRaised,
    BudgetSpent,
}

/// A lesson with its reason.
pub type Choice = (Lesson, Reason);
