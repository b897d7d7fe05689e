//! The pure operations whose result fits one register.

use super::Selector;
use super::build::{Source, ZERO, word_for};
use crate::codegen::machine::{AX, Argument, DX, Step, general};
use crate::codegen::opcodes::{self, Binary, Condition, Shift, at_width, at_word};
use crate::codegen::{Unsupported, unsupported};
use crate::ir::{Op, Operand};
use iced_x86::Code;
use regalloc2::{Operand as Use, VReg};

impl Selector<'_> {
    pub fn operation(&mut self, value: Operand, op: Op, operands: &[Operand]) -> Result<Source, Unsupported> {
        use Op::*;
        let (width, a) = (self.width(value), operands[0]);
        let b = operands.get(1).copied().unwrap_or(a);
        let result = match op {
            Add if self.suits_lea(value) => self.address_value(value),
            Add => self.commutative(Binary::Add, a, b),
            Mul => self.commutative(Binary::Multiply, a, b),
            And => self.commutative(Binary::And, a, b),
            Or => self.commutative(Binary::Or, a, b),
            Xor => self.commutative(Binary::Xor, a, b),
            Sub => {
                let [a, b] = [a, b].map(|side| self.source(side));
                self.binary(Binary::Subtract, width, a, b)
            }
            Not | Neg => {
                let a = self.source(a);
                self.unary(if op == Not { opcodes::NOT } else { opcodes::NEGATE }, width, a)
            }
            UMulHigh | SMulHigh => self.high_product(op == SMulHigh, a, b),
            UDiv | SDiv | URem | SRem | UDivWide | SDivWide | URemWide | SRemWide => self.division(op, operands)?,
            Shl => self.bounded_shift(Shift::Left, a, b),
            LShr => self.bounded_shift(Shift::Right, a, b),
            AShr => self.bounded_shift(Shift::SignedRight, a, b),
            RotL | RotR if width == 1 => return Ok(self.source(a)),
            RotL | RotR => {
                let [a, count] = [a, self.unmasked(b, width.ilog2() as u8)].map(|side| self.source(side));
                self.shift(if op == RotL { Shift::RotateLeft } else { Shift::RotateRight }, width, a, count)
            }
            Eq | Ne | Ult | Ule | Slt | Sle => {
                let holds = self.comparison(op, a, b);
                self.set_if(holds)
            }
            Select => return Ok(self.select(a, b, operands[2])[0]),
            ZExt | SExt => {
                let extended = self.extended(a, word_for(width), op == SExt);
                self.in_register(extended, word_for(width))
            }
            Extract(0) => return Ok(self.parts(a)[0]),
            PopCount | LeadingZeros | TrailingZeros => {
                let a = self.extended(a, word_for(width), false);
                self.count_bits(op, width, a)
            }
            ByteSwap => {
                let a = self.source(a);
                self.swap_bytes(width, a)
            }
            _ => return unsupported(format!("the code generator has no form of the operation {op:?}")),
        };
        Ok(result.into())
    }

    /// The first operand is overwritten, so it had better be one that nothing else needs.
    fn commutative(&mut self, op: Binary, a: Operand, b: Operand) -> VReg {
        let is_constant = |operand| matches!(operand, Operand::Constant { .. });
        let is_exchanged = is_constant(a) || self.is_used_once(b) && !self.is_used_once(a);
        let [first, second] = if is_exchanged { [b, a] } else { [a, b] }.map(|side| self.source(side));
        self.binary(op, self.width(a), first, second)
    }

    /// Gives the lower and the upper half.
    pub fn full_product(&mut self, is_signed: bool, width: u8, a: Source, b: Source) -> [VReg; 2] {
        let codes = if is_signed { [Code::Imul_rm32, Code::Imul_rm64] } else { [Code::Mul_rm32, Code::Mul_rm64] };
        let [a, b] = [a, b].map(|side| self.in_register(side, width));
        self.giving_ax_dx(at_word(width, codes), &[(a, AX)], self.read_anywhere(b, width))
    }

    /// An instruction that leaves its results in `ax` and `dx`.
    fn giving_ax_dx(&mut self, code: Code, inputs: &[(VReg, u8)], argument: Argument) -> [VReg; 2] {
        let results = [self.fresh(), self.fresh()];
        let mut implicit: Vec<Use> = inputs.iter().map(|&(input, at)| Use::reg_fixed_use(input, general(at))).collect();
        implicit.extend([Use::reg_fixed_def(results[0], general(AX)), Use::reg_fixed_def(results[1], general(DX))]);
        self.group(&implicit, vec![Step::Plain(code, vec![argument])]);
        results
    }

    fn high_product(&mut self, is_signed: bool, a: Operand, b: Operand) -> VReg {
        let width = self.width(a);
        let [a, b] = [a, b].map(|side| self.extended(side, word_for(width), is_signed));
        if width >= 32 {
            return self.full_product(is_signed, width, a, b)[1];
        }
        let product = self.binary(Binary::Multiply, 32, a, b);
        self.shift_by(Shift::Right, 32, product.into(), width)
    }

    /// Each width has its own instruction, so that the division faults exactly when the original's did.
    fn division(&mut self, op: Op, operands: &[Operand]) -> Result<VReg, Unsupported> {
        use {Code::*, Op::*};
        let (width, is_signed) = (self.width(operands[0]), matches!(op, SDiv | SRem | SDivWide | SRemWide));
        let (high, low, divisor) = match *operands {
            _ if width == 1 => return unsupported("it divides single bits"),
            [high, low, divisor] => (Some(high), low, divisor),
            _ => (None, operands[0], operands[1]),
        };
        let dividend = match high {
            // A dividend of two bytes is all in `ax`.
            None if width == 8 => vec![(self.extended(low, 32, is_signed), AX)],
            Some(high) if width == 8 => {
                let (high, low) = (self.source(high), self.extended(low, 32, false));
                let raised = self.shift_by(Shift::Left, 32, high, 8);
                vec![(self.binary(Binary::Or, 32, raised.into(), low).into(), AX)]
            }
            Some(high) => vec![(self.source(low), AX), (self.source(high), DX)],
            None if is_signed => {
                let (low, sign) = (self.register(low), self.fresh());
                let implicit = [Use::reg_fixed_use(low, general(AX)), Use::reg_fixed_def(sign, general(DX))];
                self.group(&implicit, vec![Step::Plain(at_width(width, [INVALID, Cwd, Cdq, Cqo]), Vec::new())]);
                vec![(low.into(), AX), (sign.into(), DX)]
            }
            None => vec![(self.source(low), AX), (ZERO, DX)],
        };
        let dividend: Vec<_> = dividend.into_iter().map(|(part, at)| (self.in_register(part, width), at)).collect();
        let divisor = self.register(divisor);
        let codes = match is_signed {
            true => [Idiv_rm8, Idiv_rm16, Idiv_rm32, Idiv_rm64],
            false => [Div_rm8, Div_rm16, Div_rm32, Div_rm64],
        };
        let [quotient, remainder] = self.giving_ax_dx(at_width(width, codes), &dividend, self.read(divisor, width));
        Ok(match op {
            UDiv | SDiv | UDivWide | SDivWide => quotient,
            _ if width == 8 => self.shift_by(Shift::Right, 32, quotient.into(), 8),
            _ => remainder,
        })
    }

    /// In the IR a large count shifts every bit out, where the processor would take it modulo the width.
    fn bounded_shift(&mut self, kind: Shift, value: Operand, count: Operand) -> VReg {
        let (width, word) = (self.width(value), word_for(self.width(value)));
        let value = match kind {
            Shift::Left => self.source(value),
            _ => self.extended(value, word, kind == Shift::SignedRight),
        };
        let is_bounded = self.facts_of(count).max < word.into();
        let amount = match width {
            1 => self.extended(count, 32, false),
            _ => self.source(self.unmasked(count, word.ilog2() as u8)),
        };
        let shifted = self.shift(kind, word, value, amount);
        if is_bounded {
            return shifted;
        }
        let emptied = match kind {
            Shift::SignedRight => self.shift_by(kind, word, value, word - 1),
            _ => self.in_register(ZERO, word),
        };
        let count = self.source(count);
        let is_small = self.compare(Condition::Below, width, count, Source::Immediate(width.into()));
        self.choose(is_small, word, shifted, emptied)
    }

    /// `value` is extended with zeros. Older processors would take `lzcnt` for `bsr`, and give another result.
    pub fn count_bits(&mut self, op: Op, width: u8, value: Source) -> VReg {
        use Code::*;
        let (word, value) = (word_for(width), self.in_register(value, word_for(width)));
        let (codes, for_zero) = match op {
            Op::PopCount => ([Popcnt_r32_rm32, Popcnt_r64_rm64], None),
            Op::LeadingZeros => ([Bsr_r32_rm32, Bsr_r64_rm64], Some(2 * width - 1)),
            _ => ([Bsf_r32_rm32, Bsf_r64_rm64], Some(width)),
        };
        let for_zero = for_zero.map(|count| self.in_register(Source::Immediate(count.into()), word));
        let found = self.define(at_word(word, codes), word, &[self.read_anywhere(value, word)]);
        let Some(for_zero) = for_zero else { return found };
        let position = self.choose(Condition::Equal, word, for_zero, found);
        if op == Op::TrailingZeros {
            return position;
        }
        self.binary(Binary::Xor, word, position.into(), Source::Immediate((width - 1).into()))
    }

    pub fn swap_bytes(&mut self, width: u8, value: Source) -> VReg {
        match width {
            8 => self.in_register(value, width),
            16 => self.shift_by(Shift::RotateLeft, 16, value, 8),
            _ => self.unary([Code::Bswap_r32, Code::Bswap_r64], width, value),
        }
    }
}
