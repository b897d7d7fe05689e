//! What one x86 instruction means, against a small machine trait. Knows nothing of paths.

mod arithmetic;
mod atomic;
mod bits;
mod cpu;
mod decimal;
mod decode;
mod exception;
mod flags;
mod forms;
mod mnemonics;
mod opaque;
mod operands;
mod plain;
mod rare;
mod segments;
mod shifts;
mod stack;
mod step;
mod strings;
mod system;
#[cfg(test)]
mod tests;
mod transfers;
mod usage;
mod vector;
mod x87;

pub use cpu::{Cpu, Slot};
pub use decode::{Instruction, LONGEST_INSTRUCTION, decode};
pub use exception::Exception;
pub use flags::LazyFlags;
pub use opaque::ordinary_results;
pub use step::{step, step_in_any_form};
pub use usage::{StackUse, Usage};

use crate::ir::{Intrinsic, Opaque, Terms, Value};

/// What [`Machine::untracked`] is asked for when code reads a register that nothing was seen to fill.
pub const EMPTY_X87_REGISTER: &str = "an empty x87 register";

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

    /// The results of an instruction that has no model; `None` if it cannot be run.
    fn opaque(&mut self, opaque: Opaque, bits: u8, arguments: &[Value]) -> Result<Option<Vec<Value>>, Interrupted> {
        let arguments: Option<Vec<u64>> = arguments.iter().map(|argument| argument.as_constant()).collect();
        let results = arguments.and_then(|arguments| ordinary_results(&opaque, bits, &arguments));
        let typed = |(port, result): (crate::ir::Port, u64)| Value::constant(result, port.width(bits));
        Ok(results.map(|results| opaque.writes.iter().zip(results).map(typed).collect()))
    }

    /// Whether another thread may use the memory at `address`. A locked instruction is then an [`Intrinsic::Atomic`].
    fn is_shared(&mut self, _address: Value) -> bool {
        false
    }

    /// The instruction is `pause` or `mfence`.
    fn synchronise(&mut self, _instruction: Intrinsic) {}

    /// Whether the program may go on after this exception, so that it matters when an instruction raises it.
    fn may_handle(&self, _exception: Exception) -> bool {
        false
    }

    /// State that no slot keeps. `usual` is what it holds unless something has happened that was not seen.
    fn untracked(&mut self, _name: &'static str, usual: Value) -> Value {
        usual
    }

    /// On values that are not constant, the instruction is about to act as if this condition held: that a division
    /// does not fault, say. A machine that must be exact builds the condition and tests it.
    fn presume(&mut self, _is_usual: impl FnOnce(&mut Terms) -> Value) -> Result<(), Interrupted> {
        Ok(())
    }

    /// The instruction is setting the trap flag. True if the machine will raise [`Exception::Debug`] after the next.
    fn accept_trap_flag(&mut self) -> bool {
        false
    }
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
    /// [`Instruction::exception`] says which.
    Fault,
    /// The instruction is not modelled, and nothing has changed.
    Unsupported,
}
