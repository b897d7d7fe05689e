//! What each floating-point operation gives on constants. It is the same on every host.

use super::encoding::{scaled, split};
use super::{FloatKind, FloatOp, Format, Outcomes, Rounding, elementary};
use crate::ir::signed;
use rustc_apfloat::ieee::Quad;
use rustc_apfloat::{Float, Round, Status, StatusAnd};
use std::cmp::Ordering;

/// Scaling by more than this takes every number out of range.
const LARGEST_SCALE: i128 = 1 << 17;

pub(super) fn evaluate(op: FloatOp, width: u8, first_width: u8, inputs: [u128; 3]) -> u128 {
    use FloatKind::*;
    let [first, second, _] = inputs;
    let source = op.source().unwrap_or(op.format);
    let encode = |number| op.format.encode(number, op.precision, op.rounding);
    match op.kind {
        Pair => return second << 16 | first,
        Negate => return first ^ source.sign_bit(),
        Absolute => return first & !source.sign_bit(),
        FromInteger => return encode(Quad::from_i128(signed(first as u64, first_width).into()).value),
        _ => {}
    }
    if let Some(result) = on_host(op, first as u64, second as u64) {
        return result.into();
    }
    if let Some(nan) = op.result().and_then(|to| source.propagated_nan(&inputs[..op.kind.inputs()], to)) {
        return nan;
    }
    let [a, b, c] = inputs.map(|bits| source.decode(bits));
    let round = direction(op.rounding);
    encode(match op.kind {
        Compare(Outcomes(wanted)) => return u128::from(wanted & outcome(a.partial_cmp(&b)) != 0),
        ToInteger => {
            let converted = a.to_i128_r(width.into(), round, &mut false);
            return if converted.status.contains(Status::INVALID_OP) {
                1 << (width - 1)
            } else {
                converted.value as u128
            };
        }
        Quotient => return low_quotient(a, b, false),
        NearestQuotient => return low_quotient(a, b, true),
        Add => to_odd(round, &|round| a.add_r(b, round)),
        Sub => to_odd(round, &|round| a.sub_r(b, round)),
        Mul => to_odd(round, &|round| a.mul_r(b, round)),
        Div => to_odd(round, &|round| a.div_r(b, round)),
        MulAdd => to_odd(round, &|round| a.mul_add_r(b, c, round)),
        MulSub => to_odd(round, &|round| a.mul_add_r(b, -c, round)),
        NegMulAdd => to_odd(round, &|round| (-a).mul_add_r(b, c, round)),
        NegMulSub => to_odd(round, &|round| (-a).mul_add_r(b, -c, round)),
        Sqrt => square_root(a),
        Round => a.round_to_integral(round).value,
        Remainder => a.c_fmod(b).value,
        NearestRemainder => remainder(a, b, true).0,
        Scale => scale(a, b),
        Exponent if a.is_zero() => -Quad::INFINITY,
        Exponent if a.is_infinite() => Quad::INFINITY,
        Exponent => Quad::from_i128(a.ilogb().into()).value,
        Mantissa if a.is_finite_non_zero() => a.scalbn(-a.ilogb()),
        Sin | Cos | Tan => elementary::circular(op.kind, a),
        Atan2 => elementary::angle(a, b),
        Exp2Minus1 => elementary::exp2_minus_1(a),
        MulLog2 => (a * elementary::log2(b)).value,
        MulLog2Plus1 => (a * elementary::log2_plus_1(b)).value,
        Convert(_) | Mantissa | Pair | Negate | Absolute | FromInteger => a,
    })
}

/// The commonest operations, which every host and WebAssembly must get exactly right unless they give a NaN.
fn on_host(op: FloatOp, a: u64, b: u64) -> Option<u64> {
    let (x, y) = match (op.format, op.rounding) {
        // A double is so much longer that rounding twice changes nothing.
        (Format::Single, Rounding::Nearest) => (f32::from_bits(a as u32).into(), f32::from_bits(b as u32).into()),
        (Format::Double, Rounding::Nearest) => (f64::from_bits(a), f64::from_bits(b)),
        _ => return None,
    };
    let result = match op.kind {
        FloatKind::Add => x + y,
        FloatKind::Sub => x - y,
        FloatKind::Mul => x * y,
        FloatKind::Div => x / y,
        FloatKind::Compare(Outcomes(wanted)) => return Some((wanted & outcome(x.partial_cmp(&y)) != 0).into()),
        _ => return None,
    };
    let bits = if op.format == Format::Single { (result as f32).to_bits().into() } else { result.to_bits() };
    (!result.is_nan()).then_some(bits)
}

fn direction(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
        Rounding::Zero => Round::TowardZero,
    }
}

fn outcome(order: Option<Ordering>) -> u8 {
    match order {
        Some(Ordering::Less) => Outcomes::LESS,
        Some(Ordering::Equal) => Outcomes::EQUAL,
        Some(Ordering::Greater) => Outcomes::GREATER,
        None => Outcomes::UNORDERED,
    }
}

/// Truncates, and sets the last bit if something was lost. Rounding that to a shorter format is then like rounding
/// the exact result.
fn to_odd(wanted: Round, compute: &dyn Fn(Round) -> StatusAnd<Quad>) -> Quad {
    let truncated = compute(Round::TowardZero);
    if truncated.status.contains(Status::INEXACT) {
        Quad::from_bits(truncated.value.to_bits() | 1)
    } else if truncated.value.is_zero() {
        // The sign of an exact zero depends on the direction.
        compute(wanted).value
    } else {
        truncated.value
    }
}

fn square_root(a: Quad) -> Quad {
    if a.is_zero() || a.is_pos_infinity() {
        return a;
    }
    if a.is_negative() {
        return Quad::NAN;
    }
    let (significand, exponent) = split(a);
    let room = significand.leading_zeros() as i32;
    let shift = room - ((exponent - room) & 1);
    let root = (significand << shift).isqrt();
    let rest = (significand << shift) - root * root;
    // Two more bits: whether the root is past the half, and whether it is inexact.
    scaled(root << 2 | u128::from(rest > root) << 1 | u128::from(rest != 0), (exponent - shift) / 2 - 2)
}

/// The remainder, and the low bits of the quotient's magnitude.
pub(super) fn remainder(a: Quad, b: Quad, is_nearest: bool) -> (Quad, u128) {
    if !a.is_finite() || !b.is_finite_non_zero() {
        return (a.c_fmod(b).value, 0);
    }
    let (divisor, mut quotient) = (b.abs(), 0);
    let mut rest = a.abs().c_fmod(divisor.scalbn(3)).value;
    for bit in (0..3).rev() {
        if rest >= divisor.scalbn(bit) {
            rest = (rest - divisor.scalbn(bit)).value;
            quotient |= 1 << bit;
        }
    }
    let twice = rest.scalbn(1);
    if is_nearest && (twice > divisor || (twice == divisor && quotient & 1 == 1)) {
        rest = (rest - divisor).value;
        quotient += 1;
    }
    (if a.is_negative() { -rest } else { rest }, quotient % 8)
}

fn low_quotient(a: Quad, b: Quad, is_nearest: bool) -> u128 {
    remainder(a, b, is_nearest).1
}

fn scale(a: Quad, by: Quad) -> Quad {
    if by.is_infinite() {
        return (a * if by.is_negative() { Quad::ZERO } else { Quad::INFINITY }).value;
    }
    let count = by.to_i128_r(64, Round::TowardZero, &mut false).value.clamp(-LARGEST_SCALE, LARGEST_SCALE) as i32;
    let truncated = a.scalbn_r(count, Round::TowardZero);
    if truncated.scalbn(-count) == a { truncated } else { Quad::from_bits(truncated.to_bits() | 1) }
}
