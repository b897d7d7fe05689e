//! Integer constant expressions: array lengths, enumerators, alignments and `#if`.

use super::declare::Reader;
use super::token::Token;
use super::{Abi, Problem, Types};
use crate::ir::{Scalar, mask, signed};
use lang_c::ast::{self, BinaryOperator, Constant, Expression, IntegerBase, IntegerSize, UnaryOperator};
use lang_c::span::Node;

/// A value with its promoted C type, so that `~0u` and `1 << 31` come out as a compiler has them.
#[derive(Clone, Copy)]
struct Number {
    value: i128,
    width: u8,
    signed: bool,
}

impl Number {
    fn new(value: i128, width: u8, is_signed: bool) -> Number {
        let bits = value as u64 & mask(width);
        let value = if is_signed { signed(bits, width).into() } else { bits.into() };
        Number { value, width: width.max(32), signed: is_signed || width < 32 }
    }

    fn truth(value: bool) -> Number {
        Number::new(value.into(), 32, true)
    }

    /// In the first type from `width` up that holds it.
    fn fitting(value: i128, width: u8, may_be_signed: bool, may_be_unsigned: bool) -> Number {
        let types = [(width, true), (width, false), (64, true)].into_iter();
        let allowed = types.filter(|&(_, signed)| if signed { may_be_signed } else { may_be_unsigned });
        let mut numbers = allowed.map(|(width, signed)| Number::new(value, width, signed));
        numbers.find(|number| number.value == value).unwrap_or(Number::new(value, 64, false))
    }
}

/// The condition of an `#if`.
pub fn of_tokens(tokens: &[Token], abi: Abi, line: usize) -> Result<i128, Problem> {
    let types = Types::empty(abi);
    let mut reader = Reader::new(&types, &[]);
    reader.narrowest_literal = 64;
    reader.constant_of_tokens(tokens, line)
}

impl Reader<'_> {
    pub fn constant(&mut self, expression: &Node<Expression>) -> Result<i128, Problem> {
        Ok(self.number(expression)?.value)
    }

    fn number(&mut self, expression: &Node<Expression>) -> Result<Number, Problem> {
        let line = self.line(expression.span);
        let abi = self.outer.abi;
        let not_constant = || Problem { line, cause: "this is not an integer constant".to_owned() };
        match &expression.node {
            Expression::Constant(constant) => match &constant.node {
                Constant::Integer(integer) => self.literal(integer).ok_or_else(not_constant),
                Constant::Character(text) => character(text).ok_or_else(not_constant),
                Constant::Float(_) => Err(not_constant()),
            },
            Expression::Identifier(name) => match self.find(|scope| scope.enumerators.get(&name.node.name)) {
                Some(&value) => Ok(Number::fitting(value, 32, true, true)),
                None if name.node.name == "MAX_PATH" => Ok(Number::new(260, 32, true)),
                None if name.node.name == "ANYSIZE_ARRAY" => Ok(Number::new(1, 32, true)),
                None => Problem::at(line, format!("`{}` is not a known constant", name.node.name)),
            },
            Expression::SizeOfTy(of) => {
                let of = self.type_name(&of.node.0)?;
                Ok(Number::new(self.shape(&of, line)?.size.into(), abi.bits, false))
            }
            Expression::AlignOf(of) => {
                let of = self.type_name(&of.node.0)?;
                Ok(Number::new(self.shape(&of, line)?.align.into(), abi.bits, false))
            }
            Expression::Cast(cast) => match self.type_name(&cast.node.type_name)?.scalar() {
                Some(Scalar::Integer { width, signed }) => {
                    Ok(Number::new(self.constant(&cast.node.expression)?, width, signed))
                }
                _ => Err(not_constant()),
            },
            Expression::UnaryOperator(unary) => {
                let Number { value, width, signed } = self.number(&unary.node.operand)?;
                match unary.node.operator.node {
                    UnaryOperator::Plus => Ok(Number::new(value, width, signed)),
                    UnaryOperator::Minus => Ok(Number::new(-value, width, signed)),
                    UnaryOperator::Complement => Ok(Number::new(!value, width, signed)),
                    UnaryOperator::Negate => Ok(Number::truth(value == 0)),
                    _ => Err(not_constant()),
                }
            }
            Expression::BinaryOperator(binary) => {
                let (operator, left) = (&binary.node.operator.node, self.number(&binary.node.lhs)?);
                match (operator, left.value != 0) {
                    (BinaryOperator::LogicalAnd, false) | (BinaryOperator::LogicalOr, true) => {
                        Ok(Number::truth(left.value != 0))
                    }
                    _ => match (operator, self.number(&binary.node.rhs)?) {
                        (BinaryOperator::Divide | BinaryOperator::Modulo, Number { value: 0, .. }) => {
                            Problem::at(line, "this divides by zero")
                        }
                        (_, right) => apply(operator, left, right).ok_or_else(not_constant),
                    },
                }
            }
            Expression::Conditional(choice) => match self.constant(&choice.node.condition)? {
                0 => self.number(&choice.node.else_expression),
                _ => self.number(&choice.node.then_expression),
            },
            _ => Err(not_constant()),
        }
    }

    fn literal(&self, integer: &ast::Integer) -> Option<Number> {
        let radix = match integer.base {
            IntegerBase::Decimal => 10,
            IntegerBase::Octal => 8,
            IntegerBase::Hexadecimal => 16,
            IntegerBase::Binary => 2,
        };
        let width = match integer.suffix.size {
            IntegerSize::Int => 32,
            IntegerSize::Long => self.outer.abi.long_width(),
            IntegerSize::LongLong => 64,
        };
        let (value, unsigned) = (u64::from_str_radix(&integer.number, radix).ok()?, integer.suffix.unsigned);
        Some(Number::fitting(value.into(), width.max(self.narrowest_literal), !unsigned, unsigned || radix != 10))
    }
}

fn character(text: &str) -> Option<Number> {
    let inside = text.strip_prefix('\'')?.strip_suffix('\'')?;
    let value = match inside.strip_prefix('\\') {
        // Several characters make a tag such as 'RIFF'.
        None if inside.len() > 1 => {
            return Some(Number::new(inside.bytes().fold(0, |all, byte| all << 8 | i128::from(byte)), 32, true));
        }
        None => inside.bytes().next()?,
        Some(quoted @ ("\\" | "'" | "\"" | "?")) => quoted.as_bytes()[0],
        Some(letter) if letter.len() == 1 && "abtnvfr".contains(letter) => 7 + "abtnvfr".find(letter)? as u8,
        Some(digits) => {
            digits.strip_prefix('x').map_or(u8::from_str_radix(digits, 8), |hex| u8::from_str_radix(hex, 16)).ok()?
        }
    };
    Some(Number::new(value.into(), 8, true))
}

fn apply(operator: &BinaryOperator, left: Number, right: Number) -> Option<Number> {
    use BinaryOperator::*;
    let width = left.width.max(right.width);
    let signed = [left, right].iter().all(|number| number.signed || number.width < width);
    let [a, b] = [left, right].map(|number| Number::new(number.value, width, signed).value);
    let count = || u8::try_from(right.value).ok().filter(|&count| count < left.width);
    let value = match operator {
        Multiply => a.wrapping_mul(b),
        Divide => a.checked_div(b)?,
        Modulo => a.checked_rem(b)?,
        Plus => a + b,
        Minus => a - b,
        BitwiseAnd => a & b,
        BitwiseXor => a ^ b,
        BitwiseOr => a | b,
        ShiftLeft => return Some(Number::new(left.value << count()?, left.width, left.signed)),
        ShiftRight => return Some(Number::new(left.value >> count()?, left.width, left.signed)),
        Less => return Some(Number::truth(a < b)),
        Greater => return Some(Number::truth(a > b)),
        LessOrEqual => return Some(Number::truth(a <= b)),
        GreaterOrEqual => return Some(Number::truth(a >= b)),
        Equals => return Some(Number::truth(a == b)),
        NotEquals => return Some(Number::truth(a != b)),
        LogicalAnd | LogicalOr => return Some(Number::truth(b != 0)),
        _ => return None,
    };
    Some(Number::new(value, width, signed))
}
