//! Floating-point and cryptographic operations as expressions.

use super::Lowering;
use super::typed::Typed;
use crate::emit::c::code::Id;
use crate::emit::c::floats::{self, call};
use crate::emit::c::syntax::{Expression, Head};
use crate::emit::c::text::Helper;
use crate::ir::{CryptoOp, FloatKind, FloatOp, Format, Op, Outcomes, Rounding};
use crate::types::Type;

impl Typed {
    /// The bits of a floating-point expression. Any other is left as it is.
    pub fn into_bits(self) -> Typed {
        match floats::format_of(&self.of) {
            Some(format) => Typed::bits_of(format, self.expression),
            None => self,
        }
    }

    fn bits_of(format: Format, number: Expression) -> Typed {
        Typed::new(floats::to_bits(format, number), Type::integer(format.width().min(64), false))
    }

    /// The floating-point number with these bits.
    pub fn into_float(self, format: Format, pointer_width: u8) -> Expression {
        let bits = self.into_number(pointer_width).exact(format.width().min(64), false);
        match bits.as_literal() {
            Some(bits) => floats::literal(format, bits as u64, 0),
            None => floats::from_bits(format, bits.expression),
        }
    }
}

impl Lowering<'_> {
    pub fn float(&mut self, id: Id, format: Format, block: usize) -> Expression {
        self.value(id, block).into_float(format, self.code.pointer_width())
    }

    pub fn is_long_double(&self, id: Id) -> bool {
        self.typing.types[id].as_ref().and_then(floats::format_of) == Some(Format::Extended)
    }

    /// The computation of `id`, unless it is one on integers.
    pub fn float_operation(&mut self, id: Id, op: Op, operands: &[Id]) -> Option<Typed> {
        let (block, held) = (self.code.values[id].block, self.typing.types[id].as_ref().and_then(floats::format_of));
        Some(match (op, held) {
            (Op::Float(FloatOp::PAIR), _) => self.pair(id, operands),
            (Op::Float(op), _) => self.arithmetic(id, op, operands),
            (Op::Crypto(op), _) => self.crypto(id, op, operands),
            (Op::Select, Some(format)) => {
                let [if_set, if_clear] = [operands[1], operands[2]].map(|arm| self.float(arm, format, block));
                let choice = [self.condition(operands[0], block), if_set, if_clear];
                Typed::bits_of(format, Expression::new(Head::Choice, choice))
            }
            (_, held) => {
                let (format, (kind, x)) = held.zip(floats::sign_change(self.code, id))?;
                Typed::bits_of(format, floats::plainly(FloatOp::new(kind, format), &[self.float(x, format, block)])?)
            }
        })
    }

    fn pair(&mut self, id: Id, operands: &[Id]) -> Typed {
        let (code, block) = (self.code, self.code.values[id].block);
        let Some([low, high]) = floats::parts(code, id) else {
            let number = self.float(operands[0], Format::Extended, block);
            return Typed::new(floats::exponent_word(number), Type::integer(16, false));
        };
        let number = match code.as_constant(low).zip(code.as_constant(high)) {
            Some((significand, exponent)) => floats::literal(Format::Extended, significand, exponent),
            None => floats::joined([low, high].map(|part| self.unsigned(part, block))),
        };
        Typed::bits_of(Format::Extended, number)
    }

    fn unsigned(&mut self, id: Id, block: usize) -> Expression {
        self.number(id, block).exact(self.code.values[id].width, false).expression
    }

    fn helper_call(&mut self, helper: Helper, arguments: Vec<Expression>) -> Expression {
        call(self.uses.helpers.entry(helper).or_insert_with(|| self.names.claim(&helper.name())), arguments)
    }

    fn arithmetic(&mut self, id: Id, op: FloatOp, operands: &[Id]) -> Typed {
        use FloatKind::*;
        let (code, block, width) = (self.code, self.code.values[id].block, self.code.values[id].width);
        let number = |&operand: &Id| match op.source() {
            Some(format) => self.float(operand, format, block),
            None => self.number(operand, block).exact(code.values[operand].width, true).expression,
        };
        let mut numbers: Vec<Expression> = operands.iter().map(number).collect();
        let is_plain = op == FloatOp::new(op.kind, op.format) || op.kind == Round;
        if is_plain && matches!(op.kind, Add | Sub | Mul | Div | Compare(_)) {
            // C converts the other operand by itself.
            if let Some(side) = [1, 0].into_iter().find(|&side| self.is_widened(operands[side], &numbers[side])) {
                numbers[side] = numbers[side].operands.remove(0);
            }
        }
        match (op.kind, op.result()) {
            (Compare(Outcomes(wanted)), _) => Typed::condition(comparison(wanted, numbers)),
            (ToInteger, _) => {
                let helper = Helper {
                    op: Op::Float(FloatOp { format: Format::Double, precision: Format::Double, ..op }),
                    width,
                };
                Typed::new(self.helper_call(helper, numbers), Type::integer(width, true))
            }
            (_, None) => {
                Typed::new(self.helper_call(Helper { op: Op::Float(op), width }, numbers), Type::integer(16, false))
            }
            (_, Some(format)) => {
                let plain = floats::plainly(op, &numbers).filter(|_| is_plain);
                let helper = Helper { op: Op::Float(op), width };
                Typed::bits_of(format, plain.unwrap_or_else(|| self.helper_call(helper, numbers)))
            }
        }
    }

    /// Whether `number` is written as a cast that the usual arithmetic conversions would make too.
    fn is_widened(&self, id: Id, number: &Expression) -> bool {
        let Some((Op::Float(op), _)) = self.code.as_pure(id) else { return false };
        let widens = op.kind != FloatKind::Pair && op.source() < op.result() && op.rounding == Rounding::Nearest;
        widens && matches!(number.head, Head::Cast(_))
    }

    fn crypto(&mut self, id: Id, op: CryptoOp, operands: &[Id]) -> Typed {
        let (block, width) = (self.code.values[id].block, self.code.values[operands[0]].width);
        let arguments = operands.iter().map(|&operand| self.unsigned(operand, block)).collect();
        let call = self.helper_call(Helper { op: Op::Crypto(op), width }, arguments);
        Typed::new(call, Type::integer(self.code.values[id].width, false))
    }
}

/// C's comparisons are false of a NaN, so a set with the unordered outcome is the negation of one.
fn comparison(wanted: u8, numbers: Vec<Expression>) -> Expression {
    let is_negated = wanted & Outcomes::UNORDERED != 0;
    let ordered = if is_negated { !wanted & Outcomes::ALL } else { wanted };
    let holds = match ordered {
        Outcomes::EQUAL => Expression::new(Head::Infix("=="), numbers),
        1 | 3 | 4 | 6 => {
            Expression::new(Head::Order(["", "<", "", "<=", ">", "", ">="][usize::from(ordered)]), numbers)
        }
        5 => call("__builtin_islessgreater", numbers),
        7 if numbers[0] == numbers[1] => {
            call("__builtin_isnan", [numbers[0].clone()]).infix("==", Expression::atom("0"))
        }
        7 => call("__builtin_isunordered", numbers).prefix("!"),
        _ => Expression::atom("0"),
    };
    if is_negated { holds.negated() } else { holds }
}
