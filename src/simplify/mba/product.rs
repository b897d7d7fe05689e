//! Factors polynomials, and drops those that are zero at every value.

use super::form::{Form, Monomial, ONE, Ring, collected, exact_quotient};
use crate::ir::{mask, signed};
use std::collections::BTreeMap;

/// The most terms that dropping null polynomials may make.
const NULL_TERMS: usize = 1 << 18;

/// `form == scale * factors[0] * factors[1] + rest`.
pub struct Split {
    pub scale: u64,
    pub factors: [Form; 2],
    pub rest: Form,
}

impl Ring {
    /// `x * (x - 1) * ... * (x - k + 1)` is a multiple of `k!`, so a coefficient with enough twos makes it zero.
    /// `None` if more than `most` products stay, or finding out takes too long.
    pub fn without_nulls(&mut self, form: &Form, width: u8, most: usize) -> Option<Form> {
        let mut pending: BTreeMap<_, u64> =
            form.iter().map(|term| ((self.parts(term.0).len(), term.0), term.1)).collect();
        let (mut kept, most_work, mut products) = (Vec::new(), self.work + NULL_TERMS, 0);
        while let Some(((_, monomial), coefficient)) = pending.pop_last() {
            let parts = self.parts(monomial).to_vec();
            let powers = || parts.chunk_by(|a, b| a == b);
            let twos: u32 = powers().map(|power| power.len() as u32 - power.len().count_ones()).sum();
            if coefficient & mask(width) == 0 || coefficient.trailing_zeros() + twos < width.into() {
                kept.push((monomial, coefficient));
                products += usize::from(parts.len() > 1 && coefficient & mask(width) != 0);
                if products > most {
                    return None;
                }
                continue;
            }
            let mut null = vec![(ONE, coefficient)];
            for (below, &part) in powers().flat_map(|power| power.iter().enumerate()) {
                null = self.product(&null, &[(ONE, (below as u64).wrapping_neg()), (part, 1)], width);
                if self.work > most_work {
                    return None;
                }
            }
            // Masked factors come back respelled, so even the term being dropped is subtracted rather than skipped.
            for (lower, amount) in self.sum(&[(monomial, coefficient)], &null, u64::MAX, width) {
                let entry = pending.entry((self.parts(lower).len(), lower)).or_default();
                *entry = entry.wrapping_add(amount);
            }
        }
        Some(collected(kept, width))
    }

    /// Takes a product out of `form`, unless it is linear. No factor has a mask.
    pub fn split(&mut self, form: &Form, width: u8) -> Option<Split> {
        let products = form.iter().map(|term| self.parts(term.0)).filter(|parts| parts.len() > 1);
        let mut parts: Vec<Monomial> =
            products.flat_map(|parts| parts.chunk_by(|a, b| a == b).map(|power| power[0])).collect();
        parts.sort_unstable();
        let common = parts.chunk_by(|a, b| a == b).max_by_key(|run| run.len())?[0];
        let (cofactor, _) = self.divided(form, &vec![(common, 1)], width);
        let (_, primitive) = content(&cofactor, width);
        let (_, homogeneous) = content(&cofactor.iter().copied().filter(|term| term.0 != ONE).collect(), width);
        let splits = [vec![(common, 1)], primitive, homogeneous].map(|divisor| {
            let (quotient, rest) = self.divided(form, &divisor, width);
            let (scale, quotient) = content(&quotient, width);
            Split { scale, factors: [divisor, quotient], rest }
        });
        let weight = |form: &Form| form.iter().map(|term| self.parts(term.0).len().max(1)).sum::<usize>();
        let products = |form: &Form| form.iter().filter(|term| self.parts(term.0).len() > 1).count();
        let useful = splits.into_iter().filter(|split| products(&split.rest) < products(form));
        useful.min_by_key(|split| weight(&split.factors[0]) + weight(&split.factors[1]) + weight(&split.rest))
    }

    /// Long division, as far as coefficients divide exactly: the quotient and the rest.
    fn divided(&mut self, form: &Form, divisor: &Form, width: u8) -> (Form, Form) {
        let leading = |ring: &Ring, form: &Form| {
            form.iter().copied().max_by_key(|term| (ring.parts(term.0).len(), ring.parts(term.0)))
        };
        let (mut quotient, mut rest, mut left) = (Vec::new(), Vec::new(), form.clone());
        let Some((pivot, unit)) = leading(self, divisor) else { return (quotient, left) };
        for _ in 0..2 * form.len() {
            let Some((monomial, coefficient)) = leading(self, &left) else { break };
            let removed =
                if let Some(term) = self.without(monomial, pivot).zip(exact_quotient(coefficient, unit, width)) {
                    quotient.push(term);
                    self.product(divisor, &[term], width)
                } else {
                    rest.push((monomial, coefficient));
                    vec![(monomial, coefficient)]
                };
            left = self.sum(&left, &removed, u64::MAX, width);
        }
        (collected(quotient, width), self.sum(&rest, &left, 1, width))
    }
}

/// The greatest common divisor of the coefficients, negative if they all are, and `form` divided by it.
fn content(form: &Form, width: u8) -> (u64, Form) {
    let gcd = form.iter().map(|term| signed(term.1, width).unsigned_abs()).fold(0, |mut a, mut b| {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    });
    let scale = if form.iter().all(|term| signed(term.1, width) < 0) { gcd.wrapping_neg() & mask(width) } else { gcd };
    let divided = form.iter().map(|term| Some((term.0, exact_quotient(term.1, scale, width)?)));
    divided.collect::<Option<Form>>().map_or((1, form.clone()), |divided| (scale, divided))
}
