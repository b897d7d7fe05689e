//! Turns a test for less and a test for greater into one for equality, if both lead to the same place. A three-way
//! comparison leaves such pairs.

use crate::analysis::ranges::{Comparison, Interval};
use crate::ir::{Edge, Exit, Flow, Op, Terms, Value, signed};
use crate::passes::support::cfg::Cfg;

/// Whether anything changed.
pub fn run(flow: &mut Flow) -> bool {
    let (cfg, mut changed) = (Cfg::of(flow), false);
    for second in 0..flow.blocks.len() {
        let ([link], block) = (&cfg.predecessors[second][..], &flow.blocks[second]) else { continue };
        if !block.effects.is_empty() || !block.phis.is_empty() {
            continue;
        }
        let (Some((earlier, [first_on, first_off])), Some((later, edges))) =
            (sides(&flow.blocks[link.from].exit, link.index), sides(&block.exit, 0))
        else {
            continue;
        };
        let Some(off) = edges.iter().position(|edge| *edge == first_off) else { continue };
        let tests = comparison(&flow.terms, earlier, link.index == 0).zip(comparison(&flow.terms, later, off == 1));
        let Some([left, right]) = tests.and_then(|(first, second)| equation(first, second)) else { continue };
        flow.terms.origin = flow.blocks[link.from].origin;
        let condition = flow.terms.equal(left, right);
        flow.blocks[link.from].exit = Exit::Branch { condition, taken: first_on, not_taken: first_off };
        flow.blocks[second].exit = Exit::Jump(edges[1 - off].clone());
        changed = true;
    }
    changed
}

/// A branch's condition and its edges, with the one at `first` first.
fn sides(exit: &Exit<Value, Edge>, first: usize) -> Option<(Value, [Edge; 2])> {
    let Exit::Branch { condition, taken, not_taken } = exit else { return None };
    Some((*condition, [first, 1 - first].map(|index| [taken, not_taken][index].clone())))
}

fn comparison(terms: &Terms, condition: Value, outcome: bool) -> Option<Comparison<Value>> {
    if let Some(inner) = terms.as_op(condition, Op::Not) {
        return comparison(terms, inner[0], !outcome);
    }
    let node = terms.node(condition.term().filter(|_| condition.offset() == 0)?)?;
    Comparison::new(node.op, [node[0], *node.get(1)?], outcome).filter(|it| !matches!(it.op, Op::Eq | Op::Ne))
}

/// The two values that are equal exactly when both comparisons hold.
fn equation(first: Comparison<Value>, second: Comparison<Value>) -> Option<[Value; 2]> {
    let side =
        (0..2).find(|&side| !first.operands[side].is_constant() && first.operands[side] == second.operands[1 - side]);
    let side = side.filter(|_| first.is_signed() == second.is_signed())?;
    let (value, bounds) = (first.operands[side], [first.operands[1 - side], second.operands[side]]);
    if bounds[0] == bounds[1] && !first.is_strict() && !second.is_strict() {
        return Some([value, bounds[0]]);
    }
    let point = |bound: Value| {
        let bits = bound.as_constant()?;
        Some(if first.is_signed() { Interval::point(signed(bits, bound.width())) } else { Interval::point(bits) })
    };
    let left = first.narrow(side, Interval::of(value.width(), first.is_signed()), point(bounds[0])?);
    let left = second.narrow(1 - side, left, point(bounds[1])?);
    (left.low == left.high).then(|| [value, value.like(left.low as u64)])
}
