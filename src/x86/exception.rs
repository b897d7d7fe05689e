//! The exceptions that instructions raise in a user program.

use super::decode::Instruction;
use iced_x86::Mnemonic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    /// A division by zero, or one whose quotient does not fit.
    Divide,
    /// `int1`, or a step with the trap flag set.
    Debug,
    Breakpoint,
    /// `into`.
    Overflow,
    /// `bound`.
    BoundRange,
    InvalidOpcode,
    /// An instruction that only a kernel may run.
    Privileged,
    /// `int` with any other vector.
    Interrupt(u8),
}

impl Instruction {
    /// What the instruction raises, once `step` has said that it faults or is unsupported.
    ///
    /// The explorer may be looking at a kernel, or at bytes that are yet to be decrypted. So a privileged instruction,
    /// an unknown interrupt or an invalid encoding is unsupported, and only an emulator should raise its exception.
    pub fn exception(&self) -> Option<Exception> {
        use Mnemonic::*;
        Some(match self.name {
            Div | Idiv | Aam => Exception::Divide,
            Int1 => Exception::Debug,
            Int3 => Exception::Breakpoint,
            Into => Exception::Overflow,
            Bound => Exception::BoundRange,
            Int if self.immediate == 3 => Exception::Breakpoint,
            Int => Exception::Interrupt(self.immediate as u8),
            Ud0 | Ud1 | Ud2 | Vmcall | Vmmcall => Exception::InvalidOpcode,
            // The decoder knows no AVX-512, which starts with this byte.
            INVALID if self.bytes().first() == Some(&0x62) => return None,
            INVALID => Exception::InvalidOpcode,
            _ if self.decoded().is_privileged() => Exception::Privileged,
            _ => return None,
        })
    }
}
