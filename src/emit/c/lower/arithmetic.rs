//! The IR's operations as C operators, with no undefined behaviour. `width` is always that of the operands.

use super::typed::{Rank, Style, Typed};
use crate::analysis::ranges::Interval;
use crate::emit::c::syntax::{Expression, Head};
use crate::ir::{Op, smear};
use crate::types::Type;

/// Makes C compute in `rank` or wider, by a suffix if one operand is a literal and else by one cast.
fn raise(a: Typed, b: Typed, rank: Rank) -> (Typed, Typed) {
    if a.rank().common(b.rank()) == rank {
        (a, b)
    } else if b.as_literal().is_some_and(|value| value >= 0 || rank.signed) {
        (a, b.cast_to(rank))
    } else {
        (a.cast_to(rank), b)
    }
}

/// Operands whose sum, difference or product is congruent to the true one, which lies in `exact`.
fn without_overflow(a: Typed, b: Typed, exact: Interval, width: u8) -> (Typed, Typed) {
    let rank = a.rank().common(b.rank());
    if exact.within(rank.range()) || (!rank.signed && rank.bits >= width) {
        return (a, b);
    }
    let wide = Rank::new(width.max(rank.bits), true);
    raise(a, b, Rank { signed: exact.low < 0 && exact.within(wide.range()), ..wide })
}

fn binary(a: Typed, operator: &'static str, b: Typed, exact: Interval) -> Typed {
    let rank = a.rank().common(b.rank());
    // `a ^ (b ^ c)` needs no parentheses the other way round.
    let is_nested = |operand: &Typed| operand.expression.head == Head::Infix(operator);
    let swaps = matches!(operator, "+" | "*" | "&" | "|" | "^")
        && ((is_nested(&b) && !is_nested(&a)) || (a.literal.is_some() && b.literal.is_none()));
    let (a, b) = if swaps { (b, a) } else { (a, b) };
    Typed::computed(a.expression.infix(operator, b.expression), rank, exact)
}

pub fn add(a: Typed, b: Typed, width: u8) -> Typed {
    let (a, b) = if a.literal.is_some() { (b, a.shortest(width)) } else { (a, b.shortest(width)) };
    let negated = b.as_literal().map(|value| (-value).rem_euclid(1 << width));
    if let Some(negated) =
        negated.filter(|&negated| b.range.low < 0 || (width == 64 && (1..1 << 32).contains(&negated)))
    {
        return combine(a, "-", Typed::number(negated, Style::Quantity), width);
    }
    combine(a, "+", b, width)
}

pub fn subtract(a: Typed, b: Typed, width: u8) -> Typed {
    combine(a.shortest(width), "-", b, width)
}

pub fn multiply(a: Typed, b: Typed, width: u8) -> Typed {
    combine(a.shortest(width), "*", b.shortest(width), width)
}

fn combine(a: Typed, operator: &'static str, b: Typed, width: u8) -> Typed {
    let exact = |a: &Typed, b: &Typed| match operator {
        "+" => a.range.plus(b.range),
        "-" => a.range.plus(b.range.negated()),
        _ => a.range.times(b.range),
    };
    let range = exact(&a, &b);
    let (a, b) = without_overflow(a, b, range, width);
    let range = exact(&a, &b);
    binary(a, operator, b, range)
}

pub fn negate(a: Typed, width: u8) -> Typed {
    let range = a.range.negated();
    let (a, _) = without_overflow(a.clone(), Typed { literal: None, ..a }, range, width);
    Typed::computed(a.expression.clone().prefix("-"), a.rank(), a.range.negated())
}

pub fn complement(a: Typed, width: u8) -> Typed {
    let a = if !a.rank().signed && a.rank().bits < width { a.cast(width, false) } else { a };
    let flipped = a.range.negated().plus(Interval::point(if a.rank().signed { -1 } else { a.rank().range().high }));
    Typed::computed(a.expression.clone().prefix("~"), a.rank(), flipped)
}

/// Operands that keep their low `width` bits when C converts them to one type, and their ranges then.
fn balanced(a: Typed, b: Typed, width: u8) -> (Typed, Typed, [Interval; 2]) {
    let rank = a.rank().common(b.rank());
    let survives = rank.bits >= width || a.range.hull(b.range).within(rank.range());
    let (a, b) = match survives {
        true => (a, b),
        false if a.rank().signed => (a, b.cast(width, false)),
        false => (a.cast(width, false), b),
    };
    let all = a.rank().common(b.rank()).range();
    let ranges = [a.range, b.range].map(|range| if range.within(all) { range } else { all });
    (a, b, ranges)
}

pub fn bitwise(op: Op, a: Typed, b: Typed, width: u8) -> Typed {
    let (a, b, [x, y]) = balanced(a.into_mask(width), b.into_mask(width), width);
    let both = x.hull(y);
    let top = i128::from(smear(both.high.max(-1 - both.low) as u64));
    let range = match op {
        Op::And if x.low >= 0 || y.low >= 0 => {
            Interval::new(0, [x, y].iter().filter(|range| range.low >= 0).map(|range| range.high).min().unwrap_or(top))
        }
        _ => Interval::new(if both.low < 0 { -1 - top } else { 0 }, top),
    };
    let operator = match op {
        Op::And => "&",
        Op::Or => "|",
        _ => "^",
    };
    binary(a, operator, b, range)
}

pub fn choose(condition: Expression, a: Typed, b: Typed, width: u8) -> Typed {
    let is_signed =
        a.range.low < 0 || b.range.low < 0 || [&a, &b].iter().all(|arm| arm.literal.is_some() || arm.rank().signed);
    let (a, b) = if is_signed { (a.shortest(width), b.shortest(width)) } else { (a, b) };
    let (a, b, [x, y]) = balanced(a, b, width);
    let rank = a.rank().common(b.rank());
    Typed::computed(Expression::new(Head::Choice, [condition, a.expression, b.expression]), rank, x.hull(y))
}

/// Whether a shift by `count` can be written with C's operator.
pub fn can_shift(count: &Typed, width: u8) -> bool {
    count.range.within(Interval::new(0, width.max(32) - 1))
}

/// `count` must be exact, and pass [`can_shift`].
pub fn shift(op: Op, a: Typed, count: Typed, width: u8) -> Typed {
    let a = if let Some(value) = a.as_literal() { Typed::number(value, Style::Bits) } else { a };
    let is_wide_enough = |a: &Typed| count.range.high < i128::from(a.rank().bits);
    if op == Op::Shl {
        let scaled = |a: &Typed| a.range.times(Interval::new(1i128 << count.range.low, 1i128 << count.range.high));
        let (rank, fits) = (a.rank(), a.range.low >= 0 && scaled(&a).within(a.rank().range()));
        let a = if is_wide_enough(&a) && (fits || (!rank.signed && rank.bits >= width)) {
            a
        } else {
            a.cast(width.max(32), false)
        };
        return Typed::computed(a.expression.clone().infix("<<", count.expression), a.rank(), scaled(&a));
    }
    let a = a.exact(width, op == Op::AShr);
    let a = if is_wide_enough(&a) { a } else { a.cast(width, op == Op::AShr) };
    let by = |count: i128| Interval::new(a.range.low >> count, a.range.high >> count);
    let range = by(count.range.low).hull(by(count.range.high));
    Typed::computed(a.expression.clone().infix(">>", count.expression), a.rank(), range)
}

/// Both operands as exact numbers, in types that keep them so when they meet.
fn exact_pair(a: Typed, b: Typed, width: u8, signed: bool) -> (Typed, Typed) {
    let (a, b) = (a.exact(width, signed), b.exact(width, signed));
    if a.range.hull(b.range).within(a.rank().common(b.rank()).range()) {
        return (a, b);
    }
    let to_signed = |operand: Typed| {
        let bits = if operand.is_exact(32, true) { 32 } else { 64 };
        if operand.rank().signed { operand } else { operand.cast(bits, true) }
    };
    (to_signed(a), to_signed(b))
}

pub fn divide(op: Op, a: Typed, b: Typed, width: u8) -> Typed {
    let (mut a, b) = exact_pair(a, b, width, matches!(op, Op::SDiv | Op::SRem));
    let rank = a.rank().common(b.rank());
    // The lowest `int` over -1 is no fault at 64 bits.
    if rank.signed && rank.bits < width && a.range.low == rank.range().low && Interval::point(-1).within(b.range) {
        a = a.cast(width, true);
    }
    let is_quotient = matches!(op, Op::UDiv | Op::SDiv);
    let range = match is_quotient {
        true if b.range.low > 0 => {
            Interval::new((a.range.low / b.range.low).min(0), (a.range.high / b.range.low).max(0))
        }
        true if b.range.low == 0 => a.range.hull(Interval::point(0)),
        true => a.range.hull(a.range.negated()),
        false => {
            let limit = (b.range.high.max(-b.range.low) - 1).max(0);
            Interval::new(a.range.low.clamp(-limit, 0), a.range.high.clamp(0, limit))
        }
    };
    binary(a, if is_quotient { "/" } else { "%" }, b, range)
}

pub fn compare(op: Op, a: Typed, b: Typed, width: u8) -> Typed {
    let operator = match op {
        Op::Eq => "==",
        Op::Ne => "!=",
        Op::Ult | Op::Slt => "<",
        _ => "<=",
    };
    let casts = |signed| {
        [&a, &b].iter().filter(|operand| operand.literal.is_none() && !operand.is_exact(width, signed)).count()
    };
    let is_equality = matches!(op, Op::Eq | Op::Ne);
    let prefers_signed = [&a, &b].iter().any(|operand| operand.range.low < 0);
    let signed = if is_equality {
        width > 1 && (casts(true), !prefers_signed) < (casts(false), prefers_signed)
    } else {
        matches!(op, Op::Slt | Op::Sle)
    };
    let is_one_width = a.rank().common(b.rank()).bits == width && a.literal.is_none() && b.literal.is_none();
    let converts_itself = is_one_width && (is_equality || (!signed && !a.rank().common(b.rank()).signed));
    let (a, b) = if converts_itself { (a, b) } else { exact_pair(a, b, width, signed) };
    let is_mask = |operand: &Typed| matches!(operand.expression.head, Head::Infix("&" | "|" | "^"));
    let restyle = |literal: Typed, other: &Typed| match literal.as_literal() {
        Some(value @ 0..) if is_mask(other) && literal.rank() == Typed::number(value, Style::Bits).rank() => {
            Typed::number(value, Style::Bits)
        }
        _ => literal.spelled_for(&other.of),
    };
    if a.literal.is_some() && b.literal.is_none() {
        let a = restyle(a, &b);
        return Typed::condition(a.expression.infix(operator, b.expression).mirrored());
    }
    let b = restyle(b, &a);
    Typed::condition(a.expression.infix(operator, b.expression))
}

/// A call of a helper that takes and gives `width` bits.
pub fn call(name: &str, operands: Vec<Typed>, width: u8, signed: bool) -> Typed {
    let of = Type::integer(width, signed);
    let arguments = operands.into_iter().map(|operand| operand.converted(&of, 64));
    Typed::new(Expression::call(Expression::atom(name), arguments), of.clone())
}
