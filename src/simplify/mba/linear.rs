//! Writes a linear combination of conjunctions with few, short bitwise functions.
//!
//! Its signature is its value at each corner, as in Reichenwallner and Meerwald-Stadler's SiMBA. Every function here
//! is clear where all variables are, and the sum may later swap one for its complement.

use super::boolean::{Formulas, Truth, VARIABLES, small_cost, widened};
use super::form::{exact_quotient, positions, transform};
use crate::ir::mask;
use std::sync::LazyLock;

/// Functions, each with its coefficient.
pub type Combination = Vec<(Truth, u64)>;

/// A function of three variables, and its coefficient for each conjunction.
struct Small {
    table: u8,
    cost: u32,
    conjunctions: [u64; 8],
}

/// Cheapest first.
static SMALL: LazyLock<Vec<Small>> = LazyLock::new(|| {
    let small = |table: u8| {
        let mut conjunctions = std::array::from_fn(|corner| u64::from(table >> corner & 1));
        transform(&mut conjunctions, -1);
        Small { table, cost: small_cost(table), conjunctions }
    };
    let mut all: Vec<Small> = (2..=u8::MAX).step_by(2).map(small).collect();
    all.sort_by_key(|small| small.cost);
    all
});

struct Solver<'a> {
    formulas: &'a mut Formulas,
    width: u8,
    corners: usize,
}

/// A short combination equal to the one with these coefficients for each conjunction.
pub fn shortest(formulas: &mut Formulas, mut conjunctions: Vec<u64>, width: u8) -> Combination {
    let mut solver = Solver { formulas, width, corners: conjunctions.len() };
    let mut found = Vec::new();
    let mut peeled = Combination::new();
    // Peel off one function at a time, and each time see if two or three more would do for the rest.
    while let Some(top) = (1..solver.corners).filter(|&at| conjunctions[at] != 0).max_by_key(|at| at.count_ones()) {
        let mut signature = conjunctions.clone();
        transform(&mut signature, 1);
        signature.iter_mut().for_each(|value| *value &= mask(width));
        if let Some(rest) = solver.of_two(&signature) {
            found.push([&peeled[..], &rest].concat());
            if solver.cost(&rest) <= 2 * conjunctions.len().ilog2() {
                return solver.cheapest(found);
            }
        }
        if peeled.is_empty() && conjunctions.len() <= 16 {
            found.extend(solver.of_three(&signature, &conjunctions));
        }
        peeled.push(solver.peel(&mut conjunctions, top));
    }
    found.push(peeled);
    solver.cheapest(found)
}

/// The values other than zero, each with the corners that have it. `None` if there are more than `most`.
fn levels(signature: impl Iterator<Item = u64>, most: usize) -> Option<Combination> {
    let mut levels = Combination::new();
    for (corner, value) in signature.enumerate().filter(|&(_, value)| value != 0) {
        match levels.iter().position(|level| level.1 == value) {
            Some(at) => levels[at].0 |= 1 << corner,
            None if levels.len() == most => return None,
            None => levels.push((1 << corner, value)),
        }
    }
    Some(levels)
}

impl Solver<'_> {
    /// A term costs an addition, and a product unless its coefficient is 1 or -1.
    fn overhead(&self, coefficient: u64) -> u32 {
        1 + u32::from(coefficient != 1 && coefficient != mask(self.width))
    }

    fn cost(&mut self, combination: &[(Truth, u64)]) -> u32 {
        combination.iter().map(|&(truth, coefficient)| self.formulas.cost(truth) + self.overhead(coefficient)).sum()
    }

    fn cheapest(&mut self, found: Vec<Combination>) -> Combination {
        found.into_iter().min_by_key(|combination| self.cost(combination)).unwrap_or_default()
    }

    /// Repeats a table of our corners, so that it ignores the other variables.
    fn repeated(&self, table: Truth) -> Truth {
        table.wrapping_mul(u64::MAX / mask(self.corners as u8))
    }

    /// The small functions of each three of the variables.
    fn small_functions(&self, highest_cost: u32) -> impl Iterator<Item = Truth> + use<> {
        let size = self.corners.ilog2().min(3);
        let supports = (1..self.corners as u64).filter(move |support| support.count_ones() == size);
        let fits = move |small: &&Small| small.conjunctions[1 << size..].iter().all(|&coefficient| coefficient == 0);
        supports.flat_map(move |support| {
            SMALL
                .iter()
                .take_while(move |small| small.cost <= highest_cost)
                .filter(fits)
                .map(move |small| widened(small.table, support))
        })
    }

    /// The cheapest way with one function or two.
    fn of_two(&mut self, signature: &[u64]) -> Option<Combination> {
        let mut levels = levels(signature.iter().copied(), 3)?;
        levels.iter_mut().for_each(|level| level.0 = self.repeated(level.0));
        let mut found = Vec::from_iter((levels.len() <= 2).then(|| levels.clone()));
        if levels.len() < 2 && self.cost(&levels) <= 5 {
            return Some(levels);
        }
        let mut firsts: Vec<Truth> = levels.iter().flat_map(|a| levels.iter().map(|b| a.0 | b.0)).collect();
        // With equal or opposite coefficients, a level may belong partly to each function.
        let is_pair = |a: u64, b: u64| {
            [a.wrapping_add(b), a.wrapping_add(a).wrapping_sub(b)].iter().any(|sum| sum & mask(self.width) == 0)
        };
        if levels.len() == 1
            || levels.len() == 2 && (is_pair(levels[0].1, levels[1].1) || is_pair(levels[1].1, levels[0].1))
        {
            firsts.extend(self.small_functions(if self.corners <= 16 { 3 } else { 1 }));
        }
        let zero = (!levels.iter().fold(0, |all, level| all | level.0), 0);
        for first in firsts {
            let mut outside = levels.iter().filter(|level| level.0 & !first != 0);
            let (Some(&(_, other)), None) = (outside.next(), outside.next()) else { continue };
            let inside = || levels.iter().chain([&zero]).filter(|level| level.0 & first != 0);
            for own in inside().flat_map(|level| [level.1, level.1.wrapping_sub(other) & mask(self.width)]).take(2) {
                let both = own.wrapping_add(other) & mask(self.width);
                if own != 0 && inside().all(|level| level.1 == own || level.1 == both) {
                    let overlap = inside().filter(|level| level.1 == both).fold(0, |all, level| all | level.0);
                    found.push(vec![(first, own), (overlap & first | !first & !zero.0, other)]);
                }
            }
        }
        (!found.is_empty()).then(|| self.cheapest(found))
    }

    /// Ways with one function of at most one operation, and two more.
    fn of_three(&mut self, signature: &[u64], conjunctions: &[u64]) -> Vec<Combination> {
        let (all, mut found) = (mask(self.width), Vec::new());
        let Some(levels) = levels(signature.iter().copied(), 7) else { return found };
        let mut amounts: Vec<u64> = levels.iter().map(|level| level.1).chain(conjunctions.iter().copied()).collect();
        amounts.retain(|&amount| amount != 0);
        amounts.sort_unstable();
        amounts.dedup();
        let mut rest = signature.to_vec();
        for first in self.small_functions(1) {
            for &amount in &amounts {
                for (corner, value) in rest.iter_mut().enumerate() {
                    *value = signature[corner].wrapping_sub(amount * (first >> corner & 1)) & all;
                }
                found.extend(self.of_two(&rest).map(|rest| [&[(first, amount)], &rest[..]].concat()));
            }
        }
        found
    }

    /// Removes the conjunction `top` with the function of its variables that leaves the least behind.
    fn peel(&mut self, conjunctions: &mut [u64], top: usize) -> (Truth, u64) {
        let (size, all) = (top.count_ones(), mask(self.width));
        if size > 3 {
            return self.peel_wide(conjunctions, top);
        }
        let subsets: Vec<usize> = (0..=top).filter(|subset| subset & !top == 0).collect();
        let left = |small: &Small, amount: u64, at: usize| {
            conjunctions[subsets[at]].wrapping_sub(small.conjunctions[at].wrapping_mul(amount)) & all
        };
        let fitting =
            SMALL.iter().filter(|small| small.conjunctions[1 << size..].iter().all(|&coefficient| coefficient == 0));
        let choices = fitting.filter_map(|small| {
            Some((small, exact_quotient(conjunctions[top], small.conjunctions[subsets.len() - 1] & all, self.width)?))
        });
        let cost = |&(small, amount): &(&Small, u64)| {
            let rest = (1..subsets.len()).map(|at| (at, left(small, amount, at))).filter(|term| term.1 != 0);
            small.cost
                + self.overhead(amount)
                + rest.map(|(at, left)| at.count_ones() - 1 + self.overhead(left)).sum::<u32>()
        };
        let (small, amount) = choices.min_by_key(cost).expect("the conjunction itself is a choice");
        let rest: Vec<u64> = (0..subsets.len()).map(|at| left(small, amount, at)).collect();
        subsets.iter().zip(rest).for_each(|(&subset, left)| conjunctions[subset] = left);
        (widened(small.table, top as u64), amount)
    }

    /// For more than three variables, the choices are their and, or and xor.
    fn peel_wide(&mut self, conjunctions: &mut [u64], top: usize) -> (Truth, u64) {
        let variables = || positions(top as u64).map(|at| VARIABLES[at]);
        let joins: [fn(u64, u64) -> u64; 3] = [|a, b| a & b, |a, b| a | b, |a, b| a ^ b];
        let choices = joins.into_iter().filter_map(|join| {
            let truth = variables().reduce(join)?;
            let mut own: Vec<u64> = (0..self.corners).map(|corner| truth >> corner & 1).collect();
            transform(&mut own, -1);
            let amount = exact_quotient(conjunctions[top], own[top] & mask(self.width), self.width)?;
            let rest = conjunctions
                .iter()
                .zip(own)
                .map(|(had, own)| had.wrapping_sub(own.wrapping_mul(amount)) & mask(self.width));
            Some((truth, amount, rest.collect::<Vec<u64>>()))
        });
        let best = choices.min_by_key(|choice| choice.2.iter().filter(|&&left| left != 0).count());
        let (truth, amount, rest) = best.expect("the conjunction itself is a choice");
        conjunctions.copy_from_slice(&rest);
        (truth, amount)
    }
}
