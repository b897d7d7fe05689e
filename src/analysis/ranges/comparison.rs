//! A guard, as a comparison that holds.

use super::Interval;
use crate::ir::Op;

/// `operands[0] op operands[1]` is true.
#[derive(Clone, Copy)]
pub struct Comparison<V> {
    pub op: Op,
    pub operands: [V; 2],
}

impl<V> Comparison<V> {
    /// What is true once `a op b` came out as `outcome`. `None` if `op` is no comparison.
    pub fn new(op: Op, [a, b]: [V; 2], outcome: bool) -> Option<Comparison<V>> {
        let opposite = match op {
            Op::Eq => Op::Ne,
            Op::Ne => Op::Eq,
            Op::Ult => Op::Ule,
            Op::Ule => Op::Ult,
            Op::Slt => Op::Sle,
            Op::Sle => Op::Slt,
            _ => return None,
        };
        Some(if outcome { Comparison { op, operands: [a, b] } } else { Comparison { op: opposite, operands: [b, a] } })
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.op, Op::Slt | Op::Sle)
    }

    pub fn is_strict(&self) -> bool {
        matches!(self.op, Op::Ult | Op::Slt)
    }

    /// What is left of the range of operand `side`, given the other's. Both are read with the comparison's sign.
    /// The ends cross if nothing is left.
    pub fn narrow(&self, side: usize, own: Interval, other: Interval) -> Interval {
        let gap = i128::from(self.is_strict());
        let excludes = |end| i128::from(other == Interval::point(end));
        match self.op {
            Op::Eq => Interval::new(own.low.max(other.low), own.high.min(other.high)),
            Op::Ne => Interval::new(own.low + excludes(own.low), own.high - excludes(own.high)),
            _ if side == 0 => Interval::new(own.low, own.high.min(other.high - gap)),
            _ => Interval::new(own.low.max(other.low + gap), own.high),
        }
    }
}
