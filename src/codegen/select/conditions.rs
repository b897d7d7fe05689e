//! Sets the flags from a condition. A comparison is made again wherever it is tested, next to the jump or move.

use super::Selector;
use super::build::{Source, ZERO};
use crate::codegen::machine::Argument;
use crate::codegen::opcodes::{self, Binary, Condition, at_width};
use crate::ir::{Op, Operand};

impl Selector<'_> {
    /// Gives the test of the flags that holds when the one-bit value is set.
    pub fn test(&mut self, condition: Operand) -> Condition {
        match self.definition(condition) {
            Some((op, &[a, b])) if op.is_comparison() => self.comparison(op, a, b),
            // One that has no form is refused where it is defined.
            Some((Op::Float(op), operands)) if let Ok(holds) = self.float_comparison(op, operands) => holds,
            Some((Op::Not, &[opposite])) => self.test(opposite).opposite(),
            _ => {
                let value = self.source(condition);
                self.test_bits(32, value, Source::Immediate(1));
                Condition::NotEqual
            }
        }
    }

    pub fn comparison(&mut self, op: Op, a: Operand, b: Operand) -> Condition {
        let condition = match op {
            Op::Eq => Condition::Equal,
            Op::Ne => Condition::NotEqual,
            Op::Ult => Condition::Below,
            Op::Ule => Condition::BelowOrEqual,
            Op::Slt => Condition::Less,
            _ => Condition::LessOrEqual,
        };
        if self.is_wide(a) {
            return self.wide_comparison(condition, a, b);
        }
        let width = self.width(a);
        if width == 1 {
            let [a, b] = [a, b].map(|side| self.extended(side, 32, matches!(op, Op::Slt | Op::Sle)));
            return self.compare(condition, 32, a, b);
        }
        if let (Op::Eq | Op::Ne, Some((Op::And, &[value, bits])), Operand::Constant { bits: 0, .. }) =
            (op, self.definition(a), b)
            && self.is_used_once(a)
        {
            let [value, bits] = [value, bits].map(|side| self.source(side));
            self.test_bits(width, value, bits);
            return condition;
        }
        let [a, b] = [a, b].map(|side| self.source(side));
        self.compare(condition, width, a, b)
    }

    pub fn compare(&mut self, condition: Condition, width: u8, a: Source, b: Source) -> Condition {
        if let (Source::Immediate(_), Source::Register(_)) = (a, b) {
            return self.compare(condition.exchanged(), width, b, a);
        }
        let a = self.in_register(a, width);
        match b.as_immediate() {
            // This sets the flags as a comparison with zero does.
            Some(0) => self.test_bits(width, a.into(), a.into()),
            Some(value) => {
                let arguments = [self.read_anywhere(a, width), Argument::Immediate(value)];
                self.plain(opcodes::compare_immediate(width, value), &arguments);
            }
            None => {
                let b = self.in_register(b, width);
                self.plain(at_width(width, opcodes::COMPARE), &[self.read(a, width), self.read_anywhere(b, width)]);
            }
        }
        condition
    }

    /// Sets the flags from the bits that two values share.
    pub fn test_bits(&mut self, width: u8, value: Source, bits: Source) {
        let value = self.in_register(value, width);
        match bits.as_immediate() {
            Some(bits) => {
                let arguments = [self.read_anywhere(value, width), Argument::Immediate(bits)];
                self.plain(at_width(width, opcodes::TEST_IMMEDIATE), &arguments);
            }
            None => {
                let bits = self.in_register(bits, width);
                self.plain(at_width(width, opcodes::TEST), &[self.read(value, width), self.read(bits, width)]);
            }
        }
    }

    fn wide_comparison(&mut self, condition: Condition, a: Operand, b: Operand) -> Condition {
        // A subtraction in two halves sets the carry, sign and overflow of the whole, but not its zero flag.
        let (condition, a, b) = match condition {
            Condition::BelowOrEqual | Condition::LessOrEqual => (condition.exchanged(), b, a),
            _ => (condition, a, b),
        };
        let ([a_low, a_high], [b_low, b_high]) = (self.halves(a), self.halves(b));
        if matches!(condition, Condition::Equal | Condition::NotEqual) {
            let [low, high] = [(a_low, b_low), (a_high, b_high)].map(|(a, b)| self.folded(Binary::Xor, a, b));
            let differences = self.folded(Binary::Or, low, high);
            return self.compare(condition, 32, differences, ZERO);
        }
        let [a_low, a_high] = [a_low, a_high].map(|half| self.in_register(half, 32).into());
        self.compare(condition, 32, a_low, b_low);
        self.binary(Binary::SubtractBorrow, 32, a_high, b_high);
        condition
    }

    /// One choice for each part of the values.
    pub fn select(&mut self, condition: Operand, if_set: Operand, if_clear: Operand) -> Vec<Source> {
        let width = self.width(if_set).min(self.bits);
        let mut pairs = Vec::new();
        for (a, b) in self.parts(if_set).into_iter().zip(self.parts(if_clear)) {
            pairs.push([a, b].map(|arm| self.in_register(arm, width)));
        }
        let holds = self.test(condition);
        pairs.into_iter().map(|[a, b]| self.choose(holds, width, a, b).into()).collect()
    }
}
