//! Numbers from their bits and back, and the x86's rules for NaNs.
//!
//! Every format is computed in 128 bits, which hold each of them exactly.

use super::{Format, Rounding};
use rustc_apfloat::ieee::Quad;
use rustc_apfloat::{Category, Float};

impl Format {
    /// The bits of the significand, with its leading one.
    fn digits(self) -> i32 {
        match self {
            Format::Single => 24,
            Format::Double => 53,
            Format::Extended => 64,
        }
    }

    /// The position of the exponent. Only the 80-bit format stores the leading one below it.
    fn exponent_position(self) -> i32 {
        self.digits() - i32::from(self != Format::Extended)
    }

    /// The exponent field of infinities and NaNs.
    fn top_exponent(self) -> i32 {
        (1 << (i32::from(self.width()) - 1 - self.exponent_position())) - 1
    }

    fn bias(self) -> i32 {
        self.top_exponent() / 2
    }

    fn leading_one(self) -> u128 {
        1 << (self.digits() - 1)
    }

    fn quiet_bit(self) -> u128 {
        self.leading_one() >> 1
    }

    pub(super) fn sign_bit(self) -> u128 {
        1 << (self.width() - 1)
    }

    fn assemble(self, is_negative: bool, exponent: i32, significand: u128) -> u128 {
        let stored = significand & ((1 << self.exponent_position()) - 1);
        (u128::from(is_negative) * self.sign_bit()) | ((exponent as u128) << self.exponent_position()) | stored
    }

    /// The sign, the exponent field, and the significand with its leading bit.
    fn parts(self, bits: u128) -> (bool, i32, u128) {
        let exponent = (bits >> self.exponent_position()) as i32 & self.top_exponent();
        let implied = if exponent != 0 && self != Format::Extended { self.leading_one() } else { 0 };
        (bits & self.sign_bit() != 0, exponent, bits & ((1 << self.exponent_position()) - 1) | implied)
    }

    /// What an invalid operation gives.
    pub(super) fn default_nan(self) -> u128 {
        self.assemble(true, self.top_exponent(), self.leading_one() | self.quiet_bit())
    }

    /// An 80-bit pattern whose leading one is missing.
    fn is_malformed(self, bits: u128) -> bool {
        let (_, exponent, significand) = self.parts(bits);
        exponent != 0 && significand & self.leading_one() == 0
    }

    pub(super) fn is_nan(self, bits: u128) -> bool {
        let (_, exponent, significand) = self.parts(bits);
        self.is_malformed(bits) || (exponent == self.top_exponent() && significand != self.leading_one())
    }

    /// The NaN that an operation on `inputs` gives in the format `to`, if one of them is a NaN.
    pub(super) fn propagated_nan(self, inputs: &[u128], to: Format) -> Option<u128> {
        let mut nans = inputs.iter().filter(|&&bits| self.is_nan(bits)).map(|&bits| self.parts(bits));
        // SSE takes the first. The x87 takes the larger significand, and of equal ones the positive.
        let (is_negative, _, significand) = match self {
            Format::Extended => nans.max_by_key(|&(is_negative, _, significand)| (significand, !is_negative))?,
            _ => nans.next()?,
        };
        if inputs.iter().any(|&bits| self.is_malformed(bits)) {
            return Some(to.default_nan());
        }
        let payload = significand << (64 - self.digits()) >> (64 - to.digits());
        Some(to.assemble(is_negative, to.top_exponent(), payload | to.quiet_bit()))
    }

    pub(super) fn decode(self, bits: u128) -> Quad {
        let (is_negative, exponent, significand) = self.parts(bits);
        let magnitude = if self.is_nan(bits) {
            Quad::NAN
        } else if exponent == self.top_exponent() {
            Quad::INFINITY
        } else {
            scaled(significand, exponent.max(1) - self.bias() - (self.digits() - 1))
        };
        if is_negative { -magnitude } else { magnitude }
    }

    /// `number`, rounded to a significand as long as that of `precision`.
    pub(super) fn encode(self, number: Quad, precision: Format, rounding: Rounding) -> u128 {
        let is_negative = number.is_negative();
        let infinity = self.assemble(is_negative, self.top_exponent(), self.leading_one());
        match number.category() {
            Category::NaN => return self.default_nan(),
            Category::Infinity => return infinity,
            Category::Zero => return self.assemble(is_negative, 0, 0),
            Category::Normal => {}
        }
        let rounds_outward = rounding == if is_negative { Rounding::Down } else { Rounding::Up };
        let (significand, exponent) = split(number);
        let (digits, padding) = (precision.digits(), self.digits() - precision.digits());
        let mut leading = (exponent + significand.ilog2() as i32).max(1 - self.bias());
        // At least 49 bits go, and past 127 they all lie below the half anyway.
        let dropped = (leading - (digits - 1) - exponent).min(127);
        let (mut kept, rest, half) = (significand >> dropped, significand & ((1 << dropped) - 1), 1 << (dropped - 1));
        kept += u128::from(match rounding {
            Rounding::Nearest => rest > half || (rest == half && kept & 1 == 1),
            _ => rest != 0 && rounds_outward,
        });
        if kept >> digits != 0 {
            kept >>= 1;
            leading += 1;
        }
        let field = if kept >> (digits - 1) == 0 { 0 } else { leading + self.bias() };
        if field < self.top_exponent() {
            self.assemble(is_negative, field, kept << padding)
        } else if rounding == Rounding::Nearest || rounds_outward {
            infinity
        } else {
            self.assemble(is_negative, self.top_exponent() - 1, ((1 << digits) - 1) << padding)
        }
    }
}

/// `significand * 2^exponent`.
pub(super) fn scaled(significand: u128, exponent: i32) -> Quad {
    Quad::from_u128(significand).value.scalbn(exponent)
}

/// The magnitude of a finite number, as the arguments of [`scaled`].
pub(super) fn split(number: Quad) -> (u128, i32) {
    const FRACTION: i32 = Quad::PRECISION as i32 - 1;
    let bits = number.abs().to_bits();
    let field = (bits >> FRACTION) as i32;
    (bits & ((1 << FRACTION) - 1) | u128::from(field != 0) << FRACTION, field.max(1) - Quad::MAX_EXP - FRACTION)
}
