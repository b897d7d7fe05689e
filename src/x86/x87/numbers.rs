//! 80-bit numbers: their constants, their classes, and their conversions.

use crate::ir::{FloatKind, FloatOp, Format, Op, Outcomes, Rounding, Terms, Value};
use crate::x86::flags::{is_negative, is_zero};
use iced_x86::Mnemonic;

/// The significand, and the word with the sign and exponent.
pub(super) type Number = [Value; 2];

const fn number(significand: u64, exponent: u64) -> Number {
    [Value::constant(significand, 64), Value::constant(exponent, 16)]
}

pub(super) const ZERO: Number = number(0, 0);
pub(super) const ONE: Number = number(1 << 63, 0x3fff);
/// The NaN that an invalid operation gives. It stands for an invalid decimal number too.
pub(super) const INDEFINITE: Number = number(3 << 62, 0xffff);
const DECIMAL_DIGITS: u8 = 18;

/// What `fldpi` and its kin push.
pub(super) fn constant(name: Mnemonic, rounding: Rounding) -> Number {
    let (truncated, exponent, is_past_half) = match name {
        Mnemonic::Fldpi => (0xc90f_daa2_2168_c234, 0x4000, true),
        Mnemonic::Fldl2e => (0xb8aa_3b29_5c17_f0bb, 0x3fff, true),
        Mnemonic::Fldl2t => (0xd49a_784b_cd1b_8afe, 0x4000, false),
        Mnemonic::Fldlg2 => (0x9a20_9a84_fbcf_f798, 0x3ffd, true),
        _ => (0xb172_17f7_d1cf_79ab, 0x3ffe, true),
    };
    number(truncated + u64::from(rounding == Rounding::Up || (rounding == Rounding::Nearest && is_past_half)), exponent)
}

pub(super) fn choose(terms: &mut Terms, condition: Value, if_set: Number, if_clear: Number) -> Number {
    [0, 1].map(|part| terms.select(condition, if_set[part], if_clear[part]))
}

pub(super) fn compare(terms: &mut Terms, wanted: u8, a: Number, b: Number) -> Value {
    let operands = terms.extended_operands(a, b);
    terms.apply(Op::Float(FloatOp::new(FloatKind::Compare(Outcomes(wanted)), Format::Extended)), 1, &operands)
}

/// From a `float` or a `double`.
pub(super) fn widened(terms: &mut Terms, value: Value) -> Number {
    terms.extended(FloatOp::new(FloatKind::Convert(Format::of_width(value.width())), Format::Extended), &[value])
}

pub(super) fn narrowed(terms: &mut Terms, number: Number, width: u8, rounding: Rounding) -> Value {
    let op = FloatOp { rounding, ..FloatOp::new(FloatKind::Convert(Format::Extended), Format::of_width(width)) };
    terms.apply(Op::Float(op), width, &number)
}

pub(super) fn from_integer(terms: &mut Terms, value: Value) -> Number {
    terms.extended(FloatOp::new(FloatKind::FromInteger, Format::Extended), &[value])
}

pub(super) fn to_integer(terms: &mut Terms, number: Number, width: u8, rounding: Rounding) -> Value {
    terms.apply(Op::Float(FloatOp { rounding, ..FloatOp::new(FloatKind::ToInteger, Format::Extended) }), width, &number)
}

/// From eighteen decimal digits of four bits each, and a sign.
pub(super) fn from_decimal(terms: &mut Terms, packed: Number) -> Number {
    let magnitude = (0..DECIMAL_DIGITS).rfold(ZERO[0], |above, place| {
        let digit = terms.extract(packed[usize::from(place / 16)], place % 16 * 4, 4);
        let (tens, digit) = (terms.mul(above, above.like(10)), terms.resize(digit, 64));
        terms.add(tens, digit)
    });
    let ([significand, exponent], sign) =
        (from_integer(terms, magnitude), terms.and(packed[1], packed[1].like(1 << 15)));
    [significand, terms.or(exponent, sign)]
}

pub(super) fn to_decimal(terms: &mut Terms, number: Number, rounding: Rounding) -> Number {
    let whole = to_integer(terms, number, 64, rounding);
    let (is_below_zero, negated) = (is_negative(terms, whole), terms.neg(whole));
    let mut rest = terms.select(is_below_zero, negated, whole);
    let mut packed = [ZERO[0], terms.and(number[1], number[1].like(1 << 15))];
    for place in 0..DECIMAL_DIGITS {
        let (digit, part) = (terms.binary(Op::URem, rest, rest.like(10)), &mut packed[usize::from(place / 16)]);
        let digit = terms.extract(digit, 0, 4);
        *part = crate::x86::cpu::with_field(terms, *part, place % 16 * 4, digit);
        rest = terms.binary(Op::UDiv, rest, rest.like(10));
    }
    let fits = is_zero(terms, rest);
    choose(terms, fits, packed, INDEFINITE)
}

/// The classes of `fxam`, as C3, C2 and C0.
pub(super) const NORMAL_CLASS: u64 = 0b010;
pub(super) const ZERO_CLASS: u64 = 0b100;

pub(super) fn class(terms: &mut Terms, [significand, word]: Number) -> Value {
    let [malformed, nan, normal, infinite, zero, denormal] =
        [0b000, 0b001, NORMAL_CLASS, 0b011, ZERO_CLASS, 0b110].map(|class| Value::constant(class, 8));
    let field = terms.and(word, word.like(0x7fff));
    let (is_lowest, is_highest) = (is_zero(terms, field), terms.equal(field, field.like(0x7fff)));
    let (is_empty, is_bare) = (is_zero(terms, significand), terms.equal(significand, ONE[0]));
    let (lowest, highest) = (terms.select(is_empty, zero, denormal), terms.select(is_bare, infinite, nan));
    let (has_leading_one, formed) = (is_negative(terms, significand), terms.select(is_highest, highest, normal));
    let higher = terms.select(has_leading_one, formed, malformed);
    terms.select(is_lowest, lowest, higher)
}

/// C0 to C3 after `fxam`.
pub(super) fn examine(terms: &mut Terms, number: Number, is_filled: Value) -> [Value; 4] {
    let class = class(terms, number);
    let class = terms.select(is_filled, class, class.like(0b101));
    let [c0, c2, c3] = [0, 1, 2].map(|position| terms.extract(class, position, 1));
    [c0, is_negative(terms, number[1]), c2, c3]
}
