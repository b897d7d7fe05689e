//! 80-bit arithmetic, and the floating-point results of 32-bit code.
//!
//! The x87's registers form a stack, which is empty between the IR's instructions. An expression is worked out on it as
//! a whole. Values go to and from it through the bottom of the frame, where a call's arguments would be.

use super::Selector;
use super::build::Source;
use super::floats::no_form;
use crate::codegen::Unsupported;
use crate::codegen::machine::{Address, Argument, Origin};
use crate::codegen::opcodes::{at_width, at_word};
use crate::ir::{FloatKind, FloatOp, Format, Op, Operand, Rounding};
use crate::types::System;
use iced_x86::Code::{self, *};
use iced_x86::Register;

/// Each level of an expression takes one of the eight registers.
const DEEPEST_EXPRESSION: u32 = 6;
const SCRATCH_SIZE: u64 = 16;
const TOP: Argument = Argument::Fixed(Register::ST0);
const SECOND: Argument = Argument::Fixed(Register::ST1);

/// A significand and an exponent word.
type Number = [Operand; 2];

pub fn is_extended(op: FloatOp) -> bool {
    op.format == Format::Extended || op.source() == Some(Format::Extended)
}

impl Selector<'_> {
    fn scratch(&mut self) -> Address {
        self.body.outgoing = self.body.outgoing.max(Some(SCRATCH_SIZE));
        Address::at(Origin::Outgoing, 0)
    }

    fn push_through_memory(&mut self, code: Code, value: Operand) {
        let (parts, scratch) = (self.parts(value), self.scratch());
        self.store_parts(scratch, self.width(value), &parts);
        self.plain(code, &[Argument::Memory(scratch)]);
    }

    /// Gives the bits at `offset` of what the instruction stores.
    fn pop_through_memory(&mut self, code: Code, offset: i64, width: u8) -> Vec<Source> {
        let scratch = self.scratch();
        self.plain(code, &[Argument::Memory(scratch)]);
        self.load_parts(scratch.plus(offset), width)
    }

    /// Of a `float` or a `double`.
    pub fn push_x87(&mut self, value: Operand) {
        self.push_through_memory(at_word(self.width(value), [Fld_m32fp, Fld_m64fp]), value);
    }

    pub fn pop_x87(&mut self, width: u8) -> Vec<Source> {
        self.pop_through_memory(at_word(width, [Fstp_m32fp, Fstp_m64fp]), 0, width)
    }

    fn numbers(&self, op: FloatOp, operands: &[Operand]) -> Result<Vec<Number>, Unsupported> {
        let word = |bits: u64| Operand::Constant { bits: bits & 0xffff, width: 16 };
        match *operands {
            [significand, exponent] => Ok(vec![[significand, exponent]]),
            [a, b, Operand::Constant { bits, .. }] => Ok(vec![[a, word(bits)], [b, word(bits >> 16)]]),
            [a, b, pair] => match self.definition(pair) {
                Some((Op::Float(FloatOp::PAIR), &[first, second])) => Ok(vec![[a, first], [b, second]]),
                _ => no_form(op),
            },
            _ => no_form(op),
        }
    }

    fn push_number(&mut self, [significand, exponent]: Number, depth: u32) -> Result<(), Unsupported> {
        // One use of a number is two instructions, one for each part of its result.
        let is_shared = matches!(significand, Operand::Result(id) if self.use_counts[id.0] > 2);
        if let made @ Some((Op::Float(op), operands)) = self.definition(significand)
            && made == self.definition(exponent)
            && depth < DEEPEST_EXPRESSION
            && (!is_shared || op.source() != Some(Format::Extended))
        {
            return self.push_result(op, operands, depth);
        }
        let (exponent, scratch) = (self.source(exponent), self.scratch());
        self.store_to(scratch.plus(8), 16, exponent);
        self.push_through_memory(Fld_m80fp, significand);
        Ok(())
    }

    /// The control word is taken to be as the system sets it.
    fn push_result(&mut self, op: FloatOp, operands: &[Operand], depth: u32) -> Result<(), Unsupported> {
        let is_usual = op.precision == Format::Extended
            || op.precision == Format::Double && self.platform.abi.system == System::Windows;
        let (code, arguments): (_, &[Argument]) = match op.kind {
            _ if op.rounding != Rounding::Nearest || !is_usual => return no_form(op),
            FloatKind::Convert(_) => {
                self.push_x87(operands[0]);
                return Ok(());
            }
            FloatKind::FromInteger => {
                let code = at_width(self.width(operands[0]), [INVALID, Fild_m16int, Fild_m32int, Fild_m64int]);
                self.push_through_memory(code, operands[0]);
                return Ok(());
            }
            FloatKind::Add => (Faddp_sti_st0, &[SECOND, TOP]),
            FloatKind::Sub => (Fsubp_sti_st0, &[SECOND, TOP]),
            FloatKind::Mul => (Fmulp_sti_st0, &[SECOND, TOP]),
            FloatKind::Div => (Fdivp_sti_st0, &[SECOND, TOP]),
            FloatKind::Sqrt => (Fsqrt, &[]),
            FloatKind::Negate => (Fchs, &[]),
            FloatKind::Absolute => (Fabs, &[]),
            _ => return no_form(op),
        };
        for number in self.numbers(op, operands)? {
            self.push_number(number, depth + 1)?;
        }
        self.plain(code, arguments);
        Ok(())
    }

    pub fn x87_operation(&mut self, op: FloatOp, width: u8, operands: &[Operand]) -> Result<Vec<Source>, Unsupported> {
        if op.result() == Some(Format::Extended) {
            self.push_result(op, operands, 0)?;
            return Ok(self.pop_through_memory(Fstp_m80fp, if width == 16 { 8 } else { 0 }, width));
        }
        let codes = match (op.kind, op.rounding) {
            (FloatKind::Convert(_), Rounding::Nearest) => [INVALID, INVALID, Fstp_m32fp, Fstp_m64fp],
            (FloatKind::ToInteger, Rounding::Nearest) => [INVALID, Fistp_m16int, Fistp_m32int, Fistp_m64int],
            (FloatKind::ToInteger, Rounding::Zero) => [INVALID, Fisttp_m16int, Fisttp_m32int, Fisttp_m64int],
            _ => return no_form(op),
        };
        self.push_number(self.numbers(op, operands)?[0], 0)?;
        Ok(self.pop_through_memory(at_width(width, codes), 0, width))
    }

    pub fn x87_comparison(&mut self, op: FloatOp, operands: &[Operand], is_exchanged: bool) -> Result<(), Unsupported> {
        let numbers = self.numbers(op, operands)?;
        // The top is compared with the one below it.
        for second in [!is_exchanged, is_exchanged] {
            self.push_number(numbers[usize::from(second)], 1)?;
        }
        self.plain(Fucomip_st0_sti, &[TOP, SECOND]);
        self.plain(Fstp_sti, &[TOP]);
        Ok(())
    }
}
