//! Floating-point operations. They work on bit vectors, as every operation does, and give what an x86 gives.
//!
//! A value has at most 64 bits, so an 80-bit number is two values: its 64-bit significand, and a 16-bit word with its
//! sign and exponent. An operation that gives such a number is made twice, once at each of those widths. One that
//! takes one such number has the operands `(significand, exponent)`. One that takes two has
//! `(first significand, second significand, exponents)`, where the last is a [`FloatKind::Pair`].

mod arithmetic;
mod elementary;
mod encoding;
mod names;
mod outcomes;
#[cfg(test)]
mod tests;

use super::{Op, Terms, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Format {
    Single,
    Double,
    /// The x87's 80 bits.
    Extended,
}

/// In the order of the CPU's two-bit field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    Zero,
}

/// A set of the four ways in which two numbers can compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Outcomes(pub u8);

impl Outcomes {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    /// One of them is a NaN.
    pub const UNORDERED: u8 = 8;
    pub const ALL: u8 = 15;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FloatKind {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    /// To a whole number.
    Round,
    /// `a * b + c`, rounded once. Never on 80 bits, like the next three.
    MulAdd,
    /// `a * b - c`.
    MulSub,
    /// `-(a * b) + c`.
    NegMulAdd,
    /// `-(a * b) - c`.
    NegMulSub,
    /// One bit: whether the outcome is one of these.
    Compare(Outcomes),
    /// From a signed integer of any width.
    FromInteger,
    /// To a signed integer as wide as the result. What does not fit gives the lowest one.
    ToInteger,
    /// From a number in this other format.
    Convert(Format),
    /// Two exponent words as 32 bits, the first one low. Unlike a `Concat`, no rewrite takes it apart.
    Pair,
    // The rest are on 80 bits only. Shorter numbers change their signs with `Xor` and `And`.
    Negate,
    Absolute,
    /// C's `fmodl`.
    Remainder,
    /// C's `remainderl`.
    NearestRemainder,
    /// The low three bits of the magnitude of the quotient that goes with each remainder, as a byte.
    Quotient,
    NearestQuotient,
    /// `a` times two to the power of the whole part of `b`.
    Scale,
    /// The two parts of `fxtract`.
    Exponent,
    Mantissa,
    Sin,
    Cos,
    Tan,
    /// The angle of the point with `y = a` and `x = b`.
    Atan2,
    /// `2^a - 1`.
    Exp2Minus1,
    /// `a * log2(b)`.
    MulLog2,
    /// `a * log2(b + 1)`.
    MulLog2Plus1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FloatOp {
    pub kind: FloatKind,
    /// That of the result, or of the operands if the result is no floating-point number.
    pub format: Format,
    pub rounding: Rounding,
    /// The result has the significand of this format. Only the x87's precision control makes it a shorter one.
    pub precision: Format,
}

/// The widths of the two values that make an 80-bit number.
pub const EXTENDED_PARTS: [u8; 2] = [64, 16];

impl Format {
    /// The format of a 32- or 64-bit value.
    pub const fn of_width(width: u8) -> Format {
        if width == 32 { Format::Single } else { Format::Double }
    }

    pub const fn width(self) -> u8 {
        match self {
            Format::Single => 32,
            Format::Double => 64,
            Format::Extended => 80,
        }
    }
}

impl Rounding {
    pub const ALL: [Rounding; 4] = [Rounding::Nearest, Rounding::Down, Rounding::Up, Rounding::Zero];
}

impl FloatKind {
    /// How many numbers it takes.
    pub const fn inputs(self) -> usize {
        use FloatKind::*;
        match self {
            Sqrt | Round | FromInteger | ToInteger | Convert(_) | Negate | Absolute | Exponent | Mantissa | Sin
            | Cos | Tan | Exp2Minus1 => 1,
            MulAdd | MulSub | NegMulAdd | NegMulSub => 3,
            _ => 2,
        }
    }
}

impl FloatOp {
    pub const PAIR: FloatOp = FloatOp::new(FloatKind::Pair, Format::Extended);

    /// Rounds to the nearest number of the format.
    pub const fn new(kind: FloatKind, format: Format) -> FloatOp {
        FloatOp { kind, format, rounding: Rounding::Nearest, precision: format }
    }

    /// The format of its operands; `None` if they are integers.
    pub const fn source(self) -> Option<Format> {
        match self.kind {
            FloatKind::FromInteger | FloatKind::Pair => None,
            FloatKind::Convert(source) => Some(source),
            _ => Some(self.format),
        }
    }

    /// The format of its result; `None` if that is an integer.
    pub const fn result(self) -> Option<Format> {
        use FloatKind::*;
        match self.kind {
            Compare(_) | ToInteger | Pair | Quotient | NearestQuotient => None,
            _ => Some(self.format),
        }
    }

    pub const fn arity(self) -> usize {
        self.kind.inputs() + matches!(self.source(), Some(Format::Extended)) as usize
    }

    /// Whether the operation exists, with a result and operands of these widths.
    pub fn fits(self, width: u8, operands: &[u8]) -> bool {
        let is_integer = |width: u8| matches!(width, 16 | 32 | 64);
        let takes = match (self.source(), self.kind) {
            (None, FloatKind::Pair) => operands == [16, 16],
            (None, _) => operands.iter().copied().all(is_integer),
            (Some(Format::Extended), _) => operands == EXTENDED_PARTS || operands == [64, 64, 32],
            (Some(format), _) => operands.iter().all(|&operand| operand == format.width()),
        };
        let gives = match (self.result(), self.kind) {
            (Some(Format::Extended), _) => EXTENDED_PARTS.contains(&width),
            (Some(format), _) => width == format.width(),
            (None, FloatKind::Compare(_)) => width == 1,
            (None, FloatKind::Pair) => width == 32,
            (None, FloatKind::ToInteger) => is_integer(width),
            (None, _) => width == 8,
        };
        let exists = self.format == Format::Extended || (self.kind < FloatKind::Pair && self.precision == self.format);
        takes && gives && exists && operands.len() == self.arity() && self.source() != self.converts_to()
    }

    fn converts_to(self) -> Option<Format> {
        match self.kind {
            FloatKind::Convert(_) | FloatKind::FromInteger | FloatKind::Pair => Some(self.format),
            _ => None,
        }
    }

    /// The whole result on constants: 80 bits, if it has so many.
    fn evaluate(self, width: u8, first_width: u8, [a, b, c]: [u64; 3]) -> u128 {
        let joined = |significand: u64, exponent: u64| u128::from(exponent & 0xffff) << 64 | u128::from(significand);
        let inputs = match (self.source(), self.kind.inputs()) {
            (Some(Format::Extended), 1) => [joined(a, b), 0, 0],
            (Some(Format::Extended), _) => [joined(a, c), joined(b, c >> 16), 0],
            _ => [a, b, c].map(u128::from),
        };
        arithmetic::evaluate(self, width, first_width, inputs)
    }

    #[inline(never)]
    pub(super) fn fold(self, width: u8, first_width: u8, operands: [u64; 3]) -> u64 {
        let result = self.evaluate(width, first_width, operands);
        let is_exponent = self.result() == Some(Format::Extended) && width == 16;
        if is_exponent { (result >> 64) as u64 } else { result as u64 }
    }
}

impl Terms {
    /// The significand and the exponent word of an 80-bit result.
    pub fn extended(&mut self, op: FloatOp, operands: &[Value]) -> [Value; 2] {
        if !operands.iter().all(|operand| operand.is_constant()) {
            return EXTENDED_PARTS.map(|width| self.apply(Op::Float(op), width, operands));
        }
        let bits = std::array::from_fn(|index| operands.get(index).map_or(0, |operand| operand.offset()));
        let result = op.evaluate(64, operands[0].width(), bits);
        [Value::constant(result as u64, 64), Value::constant((result >> 64) as u64, 16)]
    }

    /// Two 80-bit numbers as the operands of one operation.
    pub fn extended_operands(&mut self, a: [Value; 2], b: [Value; 2]) -> [Value; 3] {
        [a[0], b[0], self.apply(Op::Float(FloatOp::PAIR), 32, &[a[1], b[1]])]
    }
}
