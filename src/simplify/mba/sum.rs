//! Adds up multiples of nodes in few operations.

use super::form::positions;
use crate::ir::{Op, mask, signed};
use crate::simplify::cost::{OPERATION, looks_negative};
use crate::simplify::graph::{Graph, Id};

/// In a longer sum, no summand is swapped for its complement to cancel the constant.
const MOST_SWAPPED: usize = 5;

/// `coefficient * value`, which is also `-coefficient * complement - coefficient`.
#[derive(Clone, Copy)]
pub struct Summand {
    pub coefficient: u64,
    pub value: Id,
    pub complement: Id,
}

pub struct Sum {
    pub summands: Vec<Summand>,
    pub constant: u64,
    pub width: u8,
}

impl Sum {
    pub fn build(mut self, graph: &mut Graph) -> Id {
        for at in 0..self.summands.len() {
            if graph.sizes[self.summands[at].complement] < graph.sizes[self.summands[at].value] {
                self.swap(1, at);
            }
        }
        if self.summands.len() <= MOST_SWAPPED {
            let choices = 0..1 << self.summands.len();
            let cost_of = |swapped: u32| {
                self.swap(swapped, 0);
                let cost = self.cost(graph);
                self.swap(swapped, 0);
                (cost, swapped)
            };
            let costs: Vec<_> = choices.map(cost_of).collect();
            self.swap(costs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |best| best.1), 0);
        }
        // Summands of one size share a product, and what is added comes before what is subtracted.
        let width = self.width;
        self.summands.sort_by_key(|summand| (summand.size(width), summand.is_negative(width)));
        let mut groups: Vec<&[Summand]> = self.summands.chunk_by(|a, b| a.size(width) == b.size(width)).collect();
        groups.sort_by_key(|group| {
            (group[0].is_negative(width), group[0].is_negative(width) && group[0].size(width) == 1)
        });
        let leads = groups.first().is_none_or(|group| group[0].is_negative(width)) && self.constant != 0;
        let mut total = leads.then(|| graph.constant(self.constant, width));
        for group in groups {
            let lead = group[0];
            let inner = group[1..].iter().fold(lead.value, |inner, next| {
                graph.binary(if next.coefficient == lead.coefficient { Op::Add } else { Op::Sub }, inner, next.value)
            });
            total = Some(match total {
                None if lead.coefficient == mask(width) => graph.unary(Op::Neg, inner),
                None => graph.with_constant(Op::Mul, inner, lead.coefficient),
                Some(total) if !lead.is_negative(width) => {
                    let product = graph.with_constant(Op::Mul, inner, lead.coefficient);
                    graph.binary(Op::Add, total, product)
                }
                Some(total) => {
                    let product = graph.with_constant(Op::Mul, inner, lead.size(width));
                    graph.binary(Op::Sub, total, product)
                }
            });
        }
        let total = total.unwrap_or_else(|| graph.constant(0, width));
        graph.with_constant(Op::Add, total, if leads { 0 } else { self.constant })
    }

    /// Swaps the summands in the set `which`, counted from `first`, for their complements.
    fn swap(&mut self, which: u32, first: usize) {
        for at in positions(which.into()) {
            let Summand { coefficient, value, complement } = self.summands[first + at];
            self.constant = self.constant.wrapping_sub(coefficient) & mask(self.width);
            self.summands[first + at] = Summand {
                coefficient: coefficient.wrapping_neg() & mask(self.width),
                value: complement,
                complement: value,
            };
        }
    }

    /// The part of the cost that swaps change.
    fn cost(&self, graph: &Graph) -> f64 {
        let needs_sign = self.summands.iter().all(|summand| summand.is_negative(self.width));
        let extra = if self.constant != 0 {
            OPERATION
        } else if needs_sign {
            OPERATION - 2
        } else {
            0
        };
        self.summands.iter().map(|summand| graph.sizes[summand.value]).sum::<f64>() + f64::from(extra)
    }
}

impl Summand {
    fn size(&self, width: u8) -> u64 {
        signed(self.coefficient, width).unsigned_abs()
    }

    fn is_negative(&self, width: u8) -> bool {
        looks_negative(self.coefficient, width)
    }
}
