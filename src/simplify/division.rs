//! Turns multiplication by a magic constant back into division.
//!
//! Compilers spell it many ways, so this tracks what each node is as a whole number, and then checks the bound from
//! Granlund and Montgomery's "Division by Invariant Integers using Multiplication" over the dividend's range.

use super::graph::{Equalities, Graph, Id, TRUNC, Table, ids};
use crate::ir::{Op, mask, signed};

/// Keeps every power of two and product within an `i128`.
const LONGEST_SHIFT: u32 = 125;
const LARGEST_MULTIPLIER: i128 = 1 << 66;

/// The low `valid` bits of a node are those of `floor(dividend * multiplier / 2^shift)`.
#[derive(Clone, Copy, PartialEq)]
struct Scaled {
    dividend: Id,
    is_signed: bool,
    multiplier: i128,
    shift: u32,
    valid: u8,
}

/// What is known of each node, reading the dividend as unsigned and as signed.
struct Scales<'a> {
    graph: &'a Graph,
    known: Table<[Option<Scaled>; 2]>,
}

/// A node that is `dividend / divisor * factor`.
#[derive(Clone, Copy)]
pub struct Quotient {
    pub id: Id,
    /// [`Op::UDiv`] or [`Op::SDiv`].
    pub op: Op,
    pub dividend: Id,
    pub divisor: u64,
    pub factor: u64,
}

/// Proposes a division for each of the first `count` nodes that is one.
pub fn solve(graph: &mut Graph, count: usize, equalities: &mut Equalities) {
    for Quotient { id, op, dividend, divisor, factor } in quotients(graph, count) {
        graph.origin = graph.origins[id];
        let quotient = graph.with_constant(op, dividend, divisor);
        let quotient = graph.cast(if op == Op::SDiv { Op::SExt } else { Op::ZExt }, quotient, graph.width(id));
        equalities.push((id, graph.with_constant(Op::Mul, quotient, factor)));
    }
}

/// Those among the first `count` nodes.
pub fn quotients(graph: &Graph, count: usize) -> Vec<Quotient> {
    let mut scales = Scales { graph, known: Table(Vec::with_capacity(count)) };
    let mut found = Vec::new();
    for id in ids(count) {
        let is_in_bounds = |s: &Scaled| s.shift <= LONGEST_SHIFT && s.multiplier.abs() < LARGEST_MULTIPLIER;
        let both = [false, true].map(|is_signed| scales.derive(id, is_signed).filter(is_in_bounds));
        scales.known.0.push(both);
        let whole = both[0].filter(|_| scales.exact(id, false, false).is_some()).or_else(|| scales.rounded_up(id));
        found.extend(whole.map(|scaled| (scaled, 1)).or_else(|| scales.masked(id)).and_then(|(scaled, factor)| {
            let op = if scaled.is_signed { Op::SDiv } else { Op::UDiv };
            Some(Quotient { id, op, dividend: scaled.dividend, divisor: scales.divisor(scaled)?, factor })
        }));
    }
    found
}

impl Scaled {
    fn at(self, x: i128) -> Option<i128> {
        if self.shift < 32 {
            return Some(x.checked_mul(self.multiplier)? >> self.shift);
        }
        Some((x * (self.multiplier >> 32) + ((x * (self.multiplier & 0xffff_ffff)) >> 32)) >> (self.shift - 32))
    }

    /// The same quotient, whatever is known of the bits.
    fn is_like(self, other: Scaled) -> bool {
        Scaled { valid: other.valid, ..self } == other
    }
}

impl Scales<'_> {
    /// Any node is at least itself times one.
    fn of(&self, id: Id, is_signed: bool) -> Scaled {
        self.known[id][usize::from(is_signed)].unwrap_or(self.itself(id, is_signed))
    }

    fn itself(&self, id: Id, is_signed: bool) -> Scaled {
        let dividend = self.graph.inner(id, if is_signed { Op::SExt } else { Op::ZExt }).unwrap_or(id);
        Scaled { dividend, is_signed, multiplier: 1, shift: 0, valid: self.graph.width(id) }
    }

    fn range(&self, scaled: Scaled) -> [i128; 2] {
        let facts = self.graph.facts[scaled.dividend];
        let (min, max) = facts.signed_range();
        if scaled.is_signed { [min.into(), max.into()] } else { [facts.min.into(), facts.max.into()] }
    }

    /// What `id` is, if reading all its bits, `as_signed` or not, gives that very number.
    fn exact(&self, id: Id, is_signed: bool, as_signed: bool) -> Option<Scaled> {
        let (scaled, width) = (self.of(id, is_signed), self.graph.width(id));
        let size = 1i128 << scaled.valid;
        let allowed = if as_signed { -size / 2..size / 2 } else { 0..size };
        let is_whole = scaled.valid == width || !as_signed && self.graph.facts[id].max <= mask(scaled.valid);
        let fits = self.range(scaled).into_iter().all(|x| scaled.at(x).is_some_and(|end| allowed.contains(&end)));
        (is_whole && fits).then_some(scaled)
    }

    fn derive(&self, id: Id, is_signed: bool) -> Option<Scaled> {
        use Op::*;
        let node = &self.graph[id];
        let (op, width) = (node.op()?, node.width);
        let constant = node.get(1).and_then(|&operand| self.graph.as_constant(operand));
        let number = |bits: u64| if is_signed { i128::from(signed(bits, width)) } else { bits.into() };
        let inner = || self.known[node[0]][usize::from(is_signed)];
        Some(match op {
            Mul => Scaled { multiplier: number(constant?), ..self.itself(node[0], is_signed) },
            UMulHigh | SMulHigh if (op == SMulHigh) == is_signed => {
                Scaled { multiplier: number(constant?), shift: width.into(), ..self.itself(node[0], is_signed) }
            }
            TRUNC => Scaled { valid: inner()?.valid.min(width), ..inner()? },
            ZExt | SExt | LShr | AShr => {
                let (inner, count) = (inner()?, if node.len() == 1 { 0 } else { u8::try_from(constant?).ok()? });
                let is_exact = self.exact(node[0], is_signed, matches!(op, SExt | AShr)).is_some();
                let valid = if is_exact { width } else { inner.valid.checked_sub(count).filter(|&valid| valid > 0)? };
                Scaled { shift: inner.shift + u32::from(count), valid, ..inner }
            }
            Add => [(node[0], node[1]), (node[1], node[0])].into_iter().find_map(|(a, b)| self.sum(a, b, is_signed))?,
            _ => return None,
        })
    }

    /// A multiplier too wide for its register is made up by adding the dividend, or by averaging with it.
    fn sum(&self, product: Id, other: Id, is_signed: bool) -> Option<Scaled> {
        let scaled = self.known[product][usize::from(is_signed)]?;
        let wider = Scaled { multiplier: scaled.multiplier + (1 << scaled.shift), ..scaled };
        let is_dividend = |id| self.itself(id, is_signed).dividend == scaled.dividend;
        if is_dividend(other) {
            return Some(wider);
        }
        let (difference, 1) = self.graph.by_constant(other, Op::LShr)? else { return None };
        // The builder moves a dividend's addend out of the difference.
        let (difference, addend) = self.graph.by_constant(difference, Op::Add).unwrap_or((difference, 0));
        let minuend = self.graph.inner(difference, Op::Sub)?;
        let is_dividend = |id| match addend {
            0 => is_dividend(id),
            _ => self.graph.by_constant(scaled.dividend, Op::Add) == Some((id, addend)),
        };
        let is_fraction = !is_signed && scaled.multiplier < 1 << scaled.shift;
        let is_same = |id| self.exact(id, false, false).is_some_and(|exact| exact.is_like(scaled));
        (is_fraction && is_dividend(minuend) && is_same(product) && is_same(self.graph[difference][1]))
            .then_some(Scaled { shift: scaled.shift + 1, valid: self.graph.width(product), ..wider })
    }

    /// GCC doubles a quotient by clearing the bits that it would have shifted out. Gives that factor too.
    fn masked(&self, id: Id) -> Option<(Scaled, u64)> {
        let (product, kept) = self.graph.by_constant(id, Op::And)?;
        let (scaled, count) = (self.exact(product, false, false)?, kept.trailing_zeros());
        let cleared = !kept & !self.graph.facts[product].zeros & mask(self.graph.width(id));
        let shift = scaled.shift + count;
        (cleared.checked_shr(count)? == 0 && shift <= LONGEST_SHIFT).then_some((Scaled { shift, ..scaled }, 1 << count))
    }

    /// The signed quotient, if `id` adds one to it when the dividend is negative.
    fn rounded_up(&self, id: Id) -> Option<Scaled> {
        let node = &self.graph[id];
        let orders: &[usize] = if node.is(Op::Add) { &[0, 1] } else { node.is(Op::Sub).then_some(&[0])? };
        orders.iter().find_map(|&first| {
            let scaled = self.known[node[first]][1].filter(|scaled| scaled.valid == node.width)?;
            let tested = self.sign_source(node[1 - first], node.is(Op::Sub))?;
            let same_sign = |other: Scaled| other.dividend == scaled.dividend && other.multiplier > 0;
            (same_sign(self.itself(tested, true)) || self.exact(tested, true, true).is_some_and(same_sign))
                .then_some(scaled)
        })
    }

    /// The value whose sign `id` is: as 0 or -1 if `is_filled`, or else as 0 or 1.
    fn sign_source(&self, id: Id, is_filled: bool) -> Option<Id> {
        let (extension, shift) = if is_filled { (Op::SExt, Op::AShr) } else { (Op::ZExt, Op::LShr) };
        let uncast = self.graph.inner(id, TRUNC).or(self.graph.inner(id, extension)).unwrap_or(id);
        if let Some((tested, 0)) = self.graph.by_constant(uncast, Op::Slt) {
            return Some(tested);
        }
        let (tested, count) = self.graph.by_constant(uncast, shift)?;
        (count == u64::from(self.graph.width(tested)) - 1).then_some(tested)
    }

    fn divisor(&self, scaled: Scaled) -> Option<u64> {
        let ([min, max], power) = (self.range(scaled), 1i128 << scaled.shift);
        let multiplier = Some(scaled.multiplier).filter(|&multiplier| multiplier > 0)?;
        let divisor = (power + multiplier - 1) / multiplier;
        let excess = multiplier * divisor - power;
        // The error is worst just below the last multiple of the divisor.
        let error = |largest: i128| excess.checked_mul(largest.max(divisor) - (largest.max(divisor) + 1) % divisor);
        ((2..=max).contains(&divisor) && excess > 0 && error(max)? < power && error(-min)? <= power)
            .then_some(divisor as u64)
    }
}
