//! Turns any logic on comparisons of the same two numbers into one comparison.
//!
//! The CPU spreads a comparison over three flags, and x87 code then tests them as bits of a status word. Two numbers
//! compare in one of four ways, so whatever depends on that alone is tabulated like a symbol with few values.

use super::{FloatKind, FloatOp, Outcomes};
use crate::ir::{Node, Op, TermId, Terms, Value};

fn comparison(node: &Node) -> Option<(FloatOp, u8)> {
    match node.op {
        Op::Float(op @ FloatOp { kind: FloatKind::Compare(Outcomes(wanted)), .. }) => Some((op, wanted)),
        _ => None,
    }
}

fn asking(op: FloatOp, wanted: u8, operands: &[Value]) -> Node {
    Node::new(Op::Float(FloatOp { kind: FloatKind::Compare(Outcomes(wanted)), ..op }), 1, operands)
}

impl Terms {
    /// The value of `node`, if that is a floating-point comparison.
    pub(in crate::ir) fn float_comparison(&mut self, node: Node) -> Option<Value> {
        let (op, wanted) = comparison(&node)?;
        if wanted == 0 || wanted == Outcomes::ALL {
            return Some(Value::constant(wanted.into(), 1));
        }
        // One comparison of these operands stands for their outcome.
        let root = self.verbatim(asking(op, Outcomes::UNORDERED, &node)).term()?;
        let value = self.verbatim(node);
        self.few.insert(value.term()?, (root, (0..4).map(|outcome| u64::from(wanted >> outcome & 1)).collect()));
        Some(value)
    }

    /// The comparison that has `results` for the four outcomes, if `root` stands for an outcome.
    pub(in crate::ir) fn comparison_with(&mut self, root: TermId, results: &[u64]) -> Option<Value> {
        let node = *self.node(root)?;
        let wanted = results.iter().rfold(0, |wanted, &bit| wanted << 1 | bit as u8);
        self.float_comparison(asking(comparison(&node)?.0, wanted, &node))
    }
}
