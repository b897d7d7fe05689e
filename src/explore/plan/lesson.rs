//! One choice of a plan, and why it was made. Links store these by name, so a variant keeps its own.

use super::objects::Class;
use std::ops::Range;

/// An instruction's address, with that of the last byte code fetched.
pub type Place = (u64, Option<u64>);

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Lesson {
    /// The class of a range of addresses.
    Memory(Range<u64>, Class),
    /// These frame positions are real memory.
    Local(Range<u64>),
    /// In a whole program: the store here may write this range.
    Overwrites(Place, Range<u64>),
    /// The address that is used here may be anywhere.
    LostPointer(Place),
    /// A buffer is guessed to end at this address.
    Fence(u64),
    /// The pointer at this address is junk inside a buffer, and does not end it.
    NoFence(u64),
    /// Outside pointers and callees may reach the locals.
    FrameEscapes,
    /// The byte code that starts at these addresses is read as constants, since it did harm as symbols.
    SettleByteCode(Vec<u64>),
    /// No more writable data is presumed.
    StopPresuming,
    KeepCall(u64),
    /// This callee is followed whatever it costs.
    Follow(u64),
    /// Every callee that shows no protection stays a call.
    KeepNativeCalls,
    /// `memset` and its kin stay calls.
    KeepFills,
    /// `rdtsc` reads zero, and leaves nothing in the result.
    IgnoreClock,
    /// `malloc` and its kin stay calls.
    KeepAllocations,
    /// No other pointer reaches what this parameter points to, and that holds an interpreter's state.
    Isolate(usize),
    /// Loops are left as loops, and what they index becomes real memory.
    MergeEarly,
    /// `rand` and `srand` stay calls.
    KeepRandom,
    /// The code is as a compiler wrote it: only tiny callees are followed, and paths are kept apart only for a jump.
    Plain,
    /// A loop of many rounds stays a loop even if it has a constant count.
    RollUpEarly,
    /// The byte code calls itself, so its stack is real memory.
    Recurses,
    /// Data that looks like byte code is frozen unless something is seen to write it.
    Trust,
    /// Start-up has reached the function, so other code is known not to have indexed into its byte code.
    Arrived,
    /// This signal's handler is installed for the outside world, not for `raise`.
    RealSignal(u64),
    /// The function's result is in `xmm0` or `st0`.
    ReturnsFloat,
    /// So is that of the call with no prototype that returns to this address.
    CallReturnsFloat(u64),
    /// The same two for a `long double` in 64-bit code.
    ReturnsLongDouble,
    ReturnsVector,
    /// Arguments and callees' results in vector registers may fill them.
    WholeVectors,
    CallReturnsLongDouble(u64),
    /// The instruction at this address allocates on the stack, though by a constant.
    Allocates(u64),
    /// The loop at this address waits for memory to change.
    Polls(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Reason {
    Asked,
    WholeProgram,
    WrittenByStartup,
    Dispatched,
    BesideByteCode,
    NotDispatched,
    /// Each with the instruction that does it.
    IndexedStore(u64),
    WrittenElsewhere(u64),
    PassedOn(u64),
    GivenToCallee,
    Exported,

    Restored,
    InterpreterState,
    SharedState,
    ReadBeforeWritten,
    ProtectorsSection,
    ProtectorsClock,
    InterpreterRemained,
    Refuted,
    Rewritten,
    RunAsCode,
    NeededForJump,
    HiddenInPhis,
    Indexed,
    Escapes,
    Recursive,
    StuckInside,
    Costly,
    NoInterpreter,
    NeverRaised,
    ResultRegister,
    Endless,
    DrawsVary,
    Catches,
    UpperHalf,
    BudgetSpent,
    Smaller,
    NoProtection,
}

/// A lesson with its reason.
pub type Choice = (Lesson, Reason);
