//! What makes one spelling of a value better than another.

use super::graph::{Graph, Kind, Node, TRUNC, ids};
use crate::ir::{Op, signed};

/// The cost of a plain operation. Smaller amounts break ties.
pub const OPERATION: u32 = 16;

/// What the result is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// A shared term is paid for once, and casts are nearly free.
    #[default]
    Code,
    /// A shared term is written out at each use, and there is one width besides that of conditions.
    Text,
}

pub fn is_machine_width(width: u8) -> bool {
    matches!(width, 8 | 16 | 32 | 64)
}

/// Whether `bits` read better as a negative number. A hash's multiplier is known by its hexadecimal digits.
pub fn looks_negative(bits: u64, width: u8) -> bool {
    signed(bits, width) < 0 && signed(bits, width).unsigned_abs() < 1 << (width * 3 / 4)
}

impl Goal {
    /// The cost of `node` without its operands.
    pub fn cost(self, node: &Node) -> u32 {
        use Op::*;
        let op = match node.kind {
            Kind::Constant(bits) => return u32::from(self == Goal::Text && looks_negative(bits, node.width)),
            Kind::Symbol(_) => return 0,
            Kind::Op(op) => op,
        };
        match (self, op) {
            // It nearly always folds into a comparison or a branch.
            (_, Not) if node.width == 1 => 3,
            (_, Not | Neg) => OPERATION - 1,
            (Goal::Text, ZExt) => 1,
            (Goal::Text, Add | Sub | Mul | And | Or | Xor) => OPERATION,
            (Goal::Text, Shl | LShr | UDiv | URem | Eq | Ult | TRUNC | SExt) => OPERATION + 2,
            // A function must do the work of several of C's operators.
            (Goal::Text, _) => 3 * OPERATION,
            (Goal::Code, TRUNC) if node.width == 1 => OPERATION + 2,
            (Goal::Code, ZExt) => 3,
            (Goal::Code, SExt | TRUNC) if is_machine_width(node.width) => 4,
            (Goal::Code, SExt | TRUNC) => OPERATION + 2,
            // An odd width needs a mask after each operation.
            (Goal::Code, _) if node.width > 1 && !is_machine_width(node.width) => 2 * OPERATION,
            (Goal::Code, Mul | RotR | UMulHigh | SMulHigh) => OPERATION + 1 + u32::from(node.width == 64),
            (Goal::Code, Shl) => OPERATION,
            (Goal::Code, _) => OPERATION + u32::from(node.width == 64),
        }
    }
}

impl Graph {
    /// The cost of all the roots.
    pub fn cost(&self) -> f64 {
        if self.goal == Goal::Text {
            return self.roots.iter().map(|&root| self.sizes[root]).sum();
        }
        let uses = self.uses();
        ids(self.len()).filter(|&id| uses[id] > 0).map(|id| f64::from(self.goal.cost(&self[id]))).sum()
    }
}
