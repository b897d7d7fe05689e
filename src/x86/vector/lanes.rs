//! Arithmetic on the lanes of a 128-bit vector.

use crate::ir::{Op, Terms, Value, mask};
use crate::x86::flags::is_negative;

/// Two halves of 64 bits, the low one first.
pub(super) type Vector = [Value; 2];

pub(super) fn lane(terms: &mut Terms, vector: Vector, width: u8, index: u8) -> Value {
    let position = width * index;
    terms.extract(vector[usize::from(position / 64)], position % 64, width)
}

pub(super) fn assemble(terms: &mut Terms, width: u8, lane_at: &dyn Fn(&mut Terms, u8) -> Value) -> Vector {
    let per_half = 64 / width;
    [0, per_half].map(|first| {
        (first + 1..first + per_half).fold(lane_at(terms, first), |below, index| {
            let next = lane_at(terms, index);
            terms.concat(next, below)
        })
    })
}

pub(super) fn map(terms: &mut Terms, a: Vector, width: u8, compute: impl Fn(&mut Terms, Value) -> Value) -> Vector {
    zip(terms, a, a, width, &|terms, lane, _| compute(terms, lane))
}

pub(super) fn zip(
    terms: &mut Terms,
    a: Vector,
    b: Vector,
    width: u8,
    compute: &dyn Fn(&mut Terms, Value, Value) -> Value,
) -> Vector {
    assemble(terms, width, &|terms, index| {
        let (a, b) = (lane(terms, a, width, index), lane(terms, b, width, index));
        compute(terms, a, b)
    })
}

/// Sixteen bytes of `high:low`, from byte `start` up. Zeros follow the end.
pub(super) fn window(terms: &mut Terms, high: Vector, low: Vector, start: u8) -> Vector {
    let words = [low[0], low[1], high[0], high[1]];
    let word = |index: u8| words.get(usize::from(index)).copied().unwrap_or(Value::constant(0, 64));
    let skipped = start % 8 * 8;
    [start / 8, start / 8 + 1].map(|index| {
        if skipped == 0 {
            return word(index);
        }
        let below = terms.extract(word(index), skipped, 64 - skipped);
        let above = terms.extract(word(index + 1), 0, skipped);
        terms.concat(above, below)
    })
}

/// `pshufb`.
pub(super) fn look_up_bytes(terms: &mut Terms, table: Vector, indexes: Vector) -> Vector {
    map(terms, indexes, 8, |terms, index| {
        let (in_high_half, within) = (terms.extract(index, 3, 1), terms.extract(index, 0, 3));
        let (half, position) = (terms.select(in_high_half, table[1], table[0]), terms.concat(within, within.like(0)));
        let position = terms.resize(position, 64);
        let shifted = terms.lshr(half, position);
        let (cleared, byte) = (is_negative(terms, index), terms.extract(shifted, 0, 8));
        terms.select(cleared, byte.like(0), byte)
    })
}

pub(super) fn and_not(terms: &mut Terms, a: Value, b: Value) -> Value {
    let inverted = terms.not(a);
    terms.and(inverted, b)
}

/// All ones where `b op a` holds.
pub(super) fn comparison(op: Op) -> impl Fn(&mut Terms, Value, Value) -> Value {
    move |terms, a, b| {
        let holds = terms.binary(op, b, a);
        terms.resize_signed(holds, a.width())
    }
}

pub(super) fn least(less: Op) -> impl Fn(&mut Terms, Value, Value) -> Value {
    move |terms, a, b| {
        let is_less = terms.binary(less, a, b);
        terms.select(is_less, a, b)
    }
}

pub(super) fn greatest(less: Op) -> impl Fn(&mut Terms, Value, Value) -> Value {
    move |terms, a, b| {
        let is_less = terms.binary(less, a, b);
        terms.select(is_less, b, a)
    }
}

pub(super) fn absolute(terms: &mut Terms, a: Value) -> Value {
    let (negative, negated) = (is_negative(terms, a), terms.neg(a));
    terms.select(negative, negated, a)
}

fn doubled(terms: &mut Terms, a: Value, is_signed: bool) -> Value {
    terms.apply(if is_signed { Op::SExt } else { Op::ZExt }, 2 * a.width(), &[a])
}

/// The nearest number of half the width to `wide`, which is signed either way.
pub(super) fn saturate(terms: &mut Terms, wide: Value, is_signed: bool) -> Value {
    let width = wide.width() / 2;
    let (lowest, highest) = if is_signed { (!mask(width - 1), mask(width - 1)) } else { (0, mask(width)) };
    let raised = greatest(Op::Slt)(terms, wide, wide.like(lowest));
    let clamped = least(Op::Slt)(terms, raised, wide.like(highest));
    terms.resize(clamped, width)
}

pub(super) fn saturating(op: Op, is_signed: bool) -> impl Fn(&mut Terms, Value, Value) -> Value {
    move |terms, a, b| {
        let (a, b) = (doubled(terms, a, is_signed), doubled(terms, b, is_signed));
        let exact = terms.binary(op, a, b);
        saturate(terms, exact, is_signed)
    }
}

/// Rounds up.
pub(super) fn average(terms: &mut Terms, a: Value, b: Value) -> Value {
    let (wide_a, wide_b) = (doubled(terms, a, false), doubled(terms, b, false));
    let sum = terms.add(wide_a, wide_b).plus(1);
    terms.extract(sum, 1, a.width())
}

/// The full product of the low (0) or high (1) halves of two lanes.
pub(super) fn product_of_halves(terms: &mut Terms, a: Value, b: Value, half: u8, is_signed: bool) -> Value {
    let [a, b] = [a, b].map(|whole| {
        let part = terms.extract(whole, half * whole.width() / 2, whole.width() / 2);
        doubled(terms, part, is_signed)
    });
    terms.mul(a, b)
}

/// `pmaddwd`.
pub(super) fn sum_of_products(terms: &mut Terms, a: Value, b: Value) -> Value {
    let [low, high] = [0, 1].map(|half| product_of_halves(terms, a, b, half, true));
    terms.add(low, high)
}

/// `psadbw`.
pub(super) fn sum_of_differences(terms: &mut Terms, a: Value, b: Value) -> Value {
    let sum = (0..8).fold(Value::constant(0, 16), |sum, index| {
        let [a, b] = [a, b].map(|bytes| {
            let byte = terms.extract(bytes, 8 * index, 8);
            doubled(terms, byte, false)
        });
        let difference = terms.sub(a, b);
        let distance = absolute(terms, difference);
        terms.add(sum, distance)
    });
    terms.resize(sum, 64)
}

/// `pmulhrsw`.
pub(super) fn rounded_product(terms: &mut Terms, a: Value, b: Value) -> Value {
    let (a, b) = (doubled(terms, a, true), doubled(terms, b, true));
    let product = terms.mul(a, b).plus(1 << 14);
    terms.extract(product, 15, 16)
}

/// `pmaddubsw`: the bytes of `a` are unsigned, and those of `b` signed.
pub(super) fn sum_of_mixed_products(terms: &mut Terms, a: Value, b: Value) -> Value {
    let [low, high] = [0, 8].map(|position| {
        let (a, b) = (terms.extract(a, position, 8), terms.extract(b, position, 8));
        let (a, b) = (doubled(terms, a, false), doubled(terms, b, true));
        terms.mul(a, b)
    });
    saturating(Op::Add, true)(terms, low, high)
}

/// `psign`.
pub(super) fn with_sign_of(terms: &mut Terms, a: Value, b: Value) -> Value {
    let (negative, zero, negated) = (is_negative(terms, b), terms.equal(b, b.like(0)), terms.neg(a));
    let kept = terms.select(zero, b, a);
    terms.select(negative, negated, kept)
}

/// Each lane is the lane of `table` whose number its index has from bit `low` up. `width` is 32 or 64.
pub(super) fn look_up(terms: &mut Terms, table: &[Value], indexes: Vector, width: u8, low: u8) -> Vector {
    let entries = table.iter().flat_map(|&word| (0..64 / width).map(move |index| (word, index * width)));
    let entries: Vec<Value> = entries.map(|(word, position)| terms.extract(word, position, width)).collect();
    map(terms, indexes, width, |terms, index| {
        let (mut rest, mut bit) = (entries.clone(), low);
        while rest.len() > 1 {
            let is_odd = terms.extract(index, bit, 1);
            rest = rest.chunks(2).map(|pair| terms.select(is_odd, pair[1], pair[0])).collect();
            bit += 1;
        }
        rest[0]
    })
}
