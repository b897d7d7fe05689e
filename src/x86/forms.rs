//! The commonest instructions, with the places and widths of their operands.
//!
//! Each form has its own copy of its handler, in which those are constants. That changes speed and nothing else.

use super::Machine;
use super::decode::{Handler, Operand, Place};
use super::operands::{Execution, Outcome};

macro_rules! forms {
    ($($form:ident: $handler:ident $first:ident $first_width:literal, $second:ident $second_width:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Form {
            $($form,)*
            /// Chosen by mnemonic.
            General,
            Other,
        }

        impl Form {
            pub fn of(handler: Handler, first: Operand, second: Operand) -> Form {
                match (handler, first.place, first.width, second.place, second.width) {
                    $((Handler::$handler, Place::$first, $first_width, Place::$second, $second_width) => Form::$form,)*
                    (Handler::General, ..) => Form::General,
                    _ => Form::Other,
                }
            }
        }

        impl<M: Machine> Execution<'_, M> {
            #[inline(always)]
            pub fn by_form(self) -> Outcome {
                let [first, second, ..] = self.instruction.operands;
                match self.instruction.form {
                    $(Form::$form => self.by_handler(
                        Handler::$handler,
                        Operand { place: Place::$first, width: $first_width, ..first },
                        Operand { place: Place::$second, width: $second_width, ..second },
                    ),)*
                    Form::General => Self::general(self.instruction, self.cpu, self.machine),
                    Form::Other => Self::in_any_form(self.instruction, self.cpu, self.machine),
                }
            }
        }
    };
}

forms! {
    Copy64: Move Register 64, Register 64;
    Copy32: Move Register 32, Register 32;
    Set64: Move Register 64, Immediate 64;
    Set32: Move Register 32, Immediate 32;
    Load64: Move Register 64, Memory 64;
    Load32: Move Register 32, Memory 32;
    Store64: Move Memory 64, Register 64;
    Store32: Move Memory 32, Register 32;
    LoadByte: MoveZeroExtended Register 32, Memory 8;
    ExtendByte: MoveZeroExtended Register 32, Register 8;
    ExtendSign: MoveSignExtended Register 64, Register 32;
    Address64: LoadAddress Register 64, Memory 0;
    Address32: LoadAddress Register 32, Memory 0;
    Add64: Add Register 64, Register 64;
    Add32: Add Register 32, Register 32;
    AddConstant64: Add Register 64, Immediate 64;
    AddConstant32: Add Register 32, Immediate 32;
    Sub64: Sub Register 64, Register 64;
    SubConstant64: Sub Register 64, Immediate 64;
    SubConstant32: Sub Register 32, Immediate 32;
    Compare64: Compare Register 64, Register 64;
    Compare32: Compare Register 32, Register 32;
    CompareConstant64: Compare Register 64, Immediate 64;
    CompareConstant32: Compare Register 32, Immediate 32;
    CompareConstant8: Compare Register 8, Immediate 8;
    AndConstant32: And Register 32, Immediate 32;
    Xor64: Xor Register 64, Register 64;
    Xor32: Xor Register 32, Register 32;
    ShiftConstant64: ShiftLeft Register 64, Immediate 8;
    ShiftConstant32: ShiftLeft Register 32, Immediate 8;
    Push64: Push Register 64, Absent 0;
    Push32: Push Register 32, Absent 0;
    Pop64: Pop Register 64, Absent 0;
    Pop32: Pop Register 32, Absent 0;
    Dispatch64: Jump Register 64, Absent 0;
    Jump64: Jump Immediate 64, Absent 0;
    Jump32: Jump Immediate 32, Absent 0;
    Branch64: ConditionalJump Immediate 64, Absent 0;
    Branch32: ConditionalJump Immediate 32, Absent 0;
}
