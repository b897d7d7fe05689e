//! What one x86 instruction means, against a small machine trait. Knows nothing of paths.

mod arithmetic;
mod bits;
mod cpu;
mod decimal;
mod decode;
mod flags;
mod forms;
mod lanes;
mod operands;
mod shifts;
mod stack;
mod step;
mod strings;
mod system;
#[cfg(test)]
mod tests;
mod transfers;
mod vector;

pub use cpu::{Cpu, Slot};
pub use decode::{Instruction, LONGEST_INSTRUCTION, decode};
pub use step::step;

use crate::ir::{Intrinsic, Terms, Value};

/// The machine could not finish an instruction, and itself remembers why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupted;

/// Everything outside the CPU's registers. Addresses are as wide as a pointer.
///
/// An instruction makes its loads and decisions before it changes anything, so after one of them is
/// interrupted the instruction can be run again.
pub trait Machine {
    fn terms(&mut self) -> &mut Terms;
    /// `width` is 8, 16, 32 or 64 bits.
    fn load(&mut self, address: Value, width: u8) -> Result<Value, Interrupted>;
    fn store(&mut self, address: Value, value: Value) -> Result<(), Interrupted>;
    /// Which way a one-bit condition that is not constant goes: for conditional jumps, `loop` and `rep`.
    fn decide(&mut self, condition: Value) -> Result<bool, Interrupted>;
    fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Result<Vec<Value>, Interrupted>;
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    /// Also a taken branch, and a `rep` instruction that goes round again.
    Jump(Value),
    /// The return address has been pushed.
    Call(Value),
    /// The stack has been popped.
    Return(Value),
    /// The CPU raises an exception: `ud2`, `int3`, `hlt`, or a division that is known to fault.
    Fault,
    /// The instruction is not modelled, and nothing has changed.
    Unsupported,
}
