//! The normal form of an address: a constant plus a sum of strides times indexes.

use crate::effort::{self, Work};
use crate::ir::{Node, Op, Terms, Value, View, mask, signed};

/// How many nodes of one address are opened. What lies deeper is an index like any other.
const MOST_NODES: usize = 48;

/// What `x op constant` multiplies `x` by, if it is a multiple.
pub fn factor_of(op: Op, constant: u64, width: u8) -> Option<i64> {
    matches!(op, Op::Mul | Op::Shl).then(|| signed(op.fold(width, width, [1, constant, 0]), width))
}

/// An operation as a sum: a constant, and the factor of each operand that takes part. `second` is the second operand,
/// if that is a constant.
pub fn summands(op: Op, second: Option<u64>, width: u8) -> Option<(i64, [Option<i64>; 2])> {
    Some(match op {
        Op::Add => (0, [Some(1), Some(1)]),
        Op::Sub => (0, [Some(1), Some(-1)]),
        Op::Neg => (0, [Some(-1), None]),
        Op::Not => (-1, [Some(-1), None]),
        _ => (0, [Some(factor_of(op, second?, width)?), None]),
    })
}

/// `(p + 8) + i*4 - 4` and `p + (i + 1)*4` have the same form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Linear {
    pub constant: u64,
    /// `(index, stride)`, sorted by index. No index has an addend, and no stride is zero.
    pub parts: Vec<(Value, u64)>,
    width: u8,
}

impl Linear {
    pub fn of(terms: &Terms, address: Value) -> Linear {
        Linear::within(terms, address, MOST_NODES)
    }

    /// Opens no more than `most` nodes.
    pub fn within(terms: &Terms, address: Value, most: usize) -> Linear {
        let width = address.width();
        let mut form = Linear { constant: 0, parts: Vec::new(), width };
        let (mut pending, mut opened) = (vec![(address, 1u64)], 0);
        while let Some((value, stride)) = pending.pop() {
            form.constant = form.constant.wrapping_add(value.offset().wrapping_mul(stride)) & mask(width);
            opened += 1;
            effort::spend(Work::Summand, 1);
            let node = match terms.view(value.base()) {
                View::Constant(_) => continue,
                View::Node(node) if opened < most => Some(node),
                _ => None,
            };
            let constant = |node: &Node| node.get(1).and_then(|second| second.as_constant());
            if let Some(node) = node
                && let Some((addend, factors)) = summands(node.op, constant(&node), width)
            {
                form.constant = form.constant.wrapping_add(stride.wrapping_mul(addend as u64)) & mask(width);
                let scaled = factors.into_iter().flatten().map(|factor| stride.wrapping_mul(factor as u64));
                pending.extend(node.iter().copied().zip(scaled));
            } else if let Some((_, total)) = form.parts.iter_mut().find(|(index, _)| *index == value.base()) {
                *total = total.wrapping_add(stride) & mask(width);
            } else {
                form.parts.push((value.base(), stride & mask(width)));
            }
        }
        form.parts.retain(|&(_, stride)| stride != 0);
        form.parts.sort_unstable();
        form
    }

    /// Adds a multiple of `other`.
    pub fn add(&mut self, other: &Linear, factor: u64) {
        let all = mask(self.width);
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor)) & all;
        self.parts.extend(other.parts.iter().map(|&(index, stride)| (index, stride.wrapping_mul(factor) & all)));
        self.parts.sort_by_key(|part| part.0);
        self.parts.dedup_by(|later, first| {
            first.1 = first.1.wrapping_add(if later.0 == first.0 { later.1 } else { 0 }) & all;
            later.0 == first.0
        });
        self.parts.retain(|&(_, stride)| stride != 0);
    }

    /// Whether this is `base` plus something.
    pub fn has_base(&self, base: Value) -> bool {
        self.parts.contains(&(base, 1))
    }

    pub fn without(mut self, base: Value) -> Linear {
        self.parts.retain(|&(index, _)| index != base);
        self
    }

    /// The one value that every spelling of this address maps to.
    pub fn build(&self, terms: &mut Terms) -> Value {
        let sum = self.parts.iter().fold(Value::constant(0, self.width), |sum, &(index, stride)| {
            let scaled = terms.mul(index, index.like(stride));
            terms.add(sum, scaled)
        });
        sum.plus(self.constant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Facts;

    #[test]
    fn two_spellings_of_an_address_are_one_value() {
        let mut terms = Terms::default();
        let [p, i] = [(); 2].map(|()| terms.symbol(Facts::unknown(32)));
        let (times, shifted) = (terms.mul(i, i.like(4)), terms.shl(i.plus(1), i.like(2)));
        let (first, second) = (terms.add(p.plus(8), times).plus(4u64.wrapping_neg()), terms.add(shifted, p));
        let (first, second) = (Linear::of(&terms, first), Linear::of(&terms, second));
        assert_eq!((first.constant, &first.parts[..]), (4, &[(p, 1), (i, 4)][..]));
        assert_eq!(first.build(&mut terms), second.build(&mut terms));
    }
}
