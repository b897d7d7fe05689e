//! The x87's sines, logarithms and the like, from their series. Processors themselves differ in the last bit of these.

use super::FloatKind;
use super::arithmetic::remainder;
use super::encoding::scaled;
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;

/// The first 112 bits of each.
const PI: u128 = 0xc90f_daa2_2168_c234_c4c6_628b_80dc;
const LN_2: u128 = 0xb172_17f7_d1cf_79ab_c9e3_b398_03f2;
/// The CPU reduces an angle by this many bits of pi.
const REDUCTION_BITS: i32 = 66;
/// Enough for the slowest series, which gains one bit a term.
const MOST_TERMS: i32 = 120;

fn whole(number: i32) -> Quad {
    Quad::from_i128(number.into()).value
}

fn ratio(a: Quad, b: Quad) -> Quad {
    (a / b).value
}

fn pi() -> Quad {
    scaled(PI, -110)
}

fn ln_2() -> Quad {
    scaled(LN_2, -112)
}

/// A sum whose term `n` is the one before it times `step` and the fraction that `factor` gives.
fn series(first: Quad, step: Quad, factor: fn(i32) -> (i32, i32)) -> Quad {
    let (mut sum, mut term) = (first, first);
    for index in 1..MOST_TERMS {
        let (above, below) = factor(index);
        term = ratio(((term * step).value * whole(above)).value, whole(below));
        let next = (sum + term).value;
        if next == sum {
            break;
        }
        sum = next;
    }
    sum
}

/// The sine, cosine or tangent.
pub(super) fn circular(kind: FloatKind, angle: Quad) -> Quad {
    let quarter_turn = scaled(PI >> (112 - REDUCTION_BITS), 1 - REDUCTION_BITS);
    let (rest, quadrant) = remainder(angle.abs(), quarter_turn, true);
    let step = -(rest * rest).value;
    let sine = series(rest, step, |n| (1, 2 * n * (2 * n + 1)));
    let cosine = series(whole(1), step, |n| (1, 2 * n * (2 * n - 1)));
    let (sine, cosine) = [(sine, cosine), (cosine, -sine), (-sine, -cosine), (-cosine, sine)][quadrant as usize % 4];
    let sine = if angle.is_negative() { -sine } else { sine };
    match kind {
        FloatKind::Sin => sine,
        FloatKind::Cos => cosine,
        _ => ratio(sine, cosine),
    }
}

pub(super) fn angle(y: Quad, x: Quad) -> Quad {
    let is_steep = y.abs() > x.abs();
    let slope = match (y.is_zero(), y.is_infinite() && x.is_infinite()) {
        (true, _) => Quad::ZERO,
        (_, true) => whole(1),
        _ if is_steep => ratio(x, y).abs(),
        _ => ratio(y, x).abs(),
    };
    // Euler's series, which converges for every slope.
    let square = (slope * slope).value;
    let hypotenuse = (square + whole(1)).value;
    let shallow = series(ratio(slope, hypotenuse), ratio(square, hypotenuse), |n| (2 * n, 2 * n + 1));
    let acute = if is_steep { (pi().scalbn(-1) - shallow).value } else { shallow };
    if x.is_negative() { (pi() - acute).value.copy_sign(y) } else { acute.copy_sign(y) }
}

/// The CPU defines this from -1 to 1, and for the infinities.
pub(super) fn exp2_minus_1(a: Quad) -> Quad {
    if a.is_neg_infinity() {
        return whole(-1);
    }
    if a.abs() > whole(1) {
        return a;
    }
    let power = (a * ln_2()).value;
    series(power, power, |n| (1, n + 1))
}

pub(super) fn log2(a: Quad) -> Quad {
    if a.is_zero() {
        return -Quad::INFINITY;
    }
    if a.is_negative() {
        return Quad::NAN;
    }
    if a.is_infinite() {
        return a;
    }
    let exponent = a.ilogb() + i32::from(a.scalbn(-a.ilogb()) >= scaled(3, -1));
    (whole(exponent) + log2_plus_1((a.scalbn(-exponent) - whole(1)).value)).value
}

pub(super) fn log2_plus_1(a: Quad) -> Quad {
    if a.abs() > scaled(1, -1) {
        return log2((a + whole(1)).value);
    }
    let tangent = ratio(a, (a + whole(2)).value);
    ratio(series(tangent, (tangent * tangent).value, |n| (2 * n - 1, 2 * n + 1)).scalbn(1), ln_2())
}
