//! Floating-point constants, written so that they compile to the very same bits.

use super::{builtin, joined, type_of};
use crate::emit::c::syntax::{Expression, Head};
use crate::ir::{FloatKind, FloatOp, Format, Op, mask};

/// `exponent` is the word that an 80-bit number has beside its significand.
pub fn literal(format: Format, bits: u64, exponent: u64) -> Expression {
    let hexadecimal = |bits: u64| Expression::atom(format!("{bits:#x}"));
    let number = match format {
        Format::Single => f32::from_bits(bits as u32).into(),
        Format::Double => f64::from_bits(bits),
        Format::Extended => f64::from_bits(converted(format, Format::Double, 64, [bits, exponent])),
    };
    let widened = [64, 16].map(|width| converted(Format::Double, Format::Extended, width, [number.to_bits(), 0]));
    let (size, field) = (number.abs(), exponent & 0x7fff);
    let magnitude = match format {
        Format::Extended if number.is_nan() => return joined([bits, exponent].map(hexadecimal)),
        _ if number.is_nan() => {
            let quiet = 1 << if format == Format::Single { 22 } else { 51 };
            let name = builtin(if bits & quiet == 0 { "nans" } else { "nan" }, format);
            Expression::atom(format!("{name}(\"{:#x}\")", bits & (quiet - 1)))
        }
        Format::Extended if widened != [bits, exponent] => {
            Expression::atom(format!("{bits:#x}p{}L", field.max(1) as i32 - 0x3fff - 63))
        }
        _ if number.is_infinite() => Expression::atom(builtin("inf", format) + "()"),
        Format::Single => Expression::atom(format!("{:?}f", size as f32)),
        Format::Double => Expression::atom(format!("{size:?}")),
        // Digits that are enough for a `double` say another number as a `long double`, unless they are exact.
        _ if size < 1e9 && (size * 64.0).fract() == 0.0 => Expression::atom(format!("{size:?}L")),
        _ => Expression::atom(format!("{:#x}p{}", bits >> 11, field as i32 - 0x3fff - 52)).cast(type_of(format)),
    };
    let sign = if format == Format::Extended { exponent >> 15 } else { bits >> (format.width() - 1) };
    if sign == 1 { magnitude.prefix("-") } else { magnitude }
}

/// A `float` or a `double` in an initializer.
pub fn literal_text(width: u8, bits: u64) -> String {
    let Expression { head: Head::Atom(size), .. } = literal(Format::of_width(width), bits & mask(width - 1), 0) else {
        unreachable!("only a sign or 80 bits make more than a word")
    };
    if bits >> (width - 1) == 1 { format!("-{size}") } else { size }
}

fn converted(from: Format, to: Format, width: u8, [first, second]: [u64; 2]) -> u64 {
    Op::Float(FloatOp::new(FloatKind::Convert(from), to)).fold(width, 64, [first, second, 0])
}
