//! Binary-coded decimal adjustments, which exist in 32-bit mode only.

use super::cpu::Slot;
use super::flags::{Flag, Source};
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Machine};
use crate::ir::{Op, Value};
use iced_x86::Mnemonic;

impl<M: Machine> Execution<'_, M> {
    /// `value > limit`, or `flag` is set.
    fn exceeds_or(&mut self, value: Value, limit: u64, flag: Flag) -> Value {
        let (exceeds, set) = (self.terms().ult(value.like(limit), value), self.flag(flag));
        self.terms().or(exceeds, set)
    }

    fn low_digit_overflowed(&mut self) -> Value {
        let al = self.register(Slot::AX, 8);
        let digit = self.terms().and(al, al.like(0xf));
        self.exceeds_or(digit, 9, Flag::Adjust)
    }

    fn adjusted(&mut self, value: Value, condition: Value, amount: u64) -> Value {
        let op = if matches!(self.instruction.name, Mnemonic::Daa | Mnemonic::Aaa) { Op::Add } else { Op::Sub };
        let amount = self.terms().select(condition, value.like(amount), value.like(0));
        self.terms().binary(op, value, amount)
    }

    fn set_decimal_flags(&mut self, carry: Value, adjust: Value) -> Outcome {
        let al = self.register(Slot::AX, 8);
        self.cpu.set_logic_flags(al);
        self.cpu.set_flag(Flag::Carry, carry);
        self.cpu.set_flag(Flag::Adjust, adjust);
        NEXT
    }

    /// `daa` and `das`.
    pub fn adjust_packed(&mut self) -> Outcome {
        let al = self.register(Slot::AX, 8);
        let (low, high) = (self.low_digit_overflowed(), self.exceeds_or(al, 0x99, Flag::Carry));
        let partial = self.adjusted(al, low, 0x06);
        let result = self.adjusted(partial, high, 0x60);
        let mut carry = high;
        if self.instruction.name == Mnemonic::Das {
            let borrowed = self.terms().ult(al, partial);
            carry = self.terms().or(high, borrowed);
        }
        self.set_register(Slot::AX, result);
        self.set_decimal_flags(carry, low)
    }

    /// `aaa` and `aas`.
    pub fn adjust_unpacked(&mut self) -> Outcome {
        let (ax, overflowed) = (self.register(Slot::AX, 16), self.low_digit_overflowed());
        let adjusted = self.adjusted(ax, overflowed, 0x106);
        let result = self.terms().and(adjusted, ax.like(0xff0f));
        self.set_register(Slot::AX, result);
        self.set_decimal_flags(overflowed, overflowed)
    }

    /// `aam`.
    pub fn split_digits(&mut self) -> Outcome {
        let (al, base) = (self.register(Slot::AX, 8), self.read(0)?);
        if base == base.like(0) {
            return Ok(Control::Fault);
        }
        let terms = self.terms();
        let (high, low) = (terms.binary(Op::UDiv, al, base), terms.binary(Op::URem, al, base));
        let result = terms.concat(high, low);
        self.set_register(Slot::AX, result);
        self.cpu.set_logic_flags(low);
        NEXT
    }

    /// `aad`.
    pub fn join_digits(&mut self) -> Outcome {
        let (ax, base) = (self.register(Slot::AX, 16), self.read(0)?);
        let terms = self.terms();
        let (high, low) = (terms.extract(ax, 8, 8), terms.extract(ax, 0, 8));
        let scaled = terms.mul(high, base);
        let sum = terms.add(low, scaled);
        let result = terms.resize(sum, 16);
        self.set_register(Slot::AX, result);
        self.cpu.set_flags(Source::Add, low, scaled, sum);
        NEXT
    }
}
