//! Keeps each root computable where it was.
//!
//! Equal terms from different blocks share a class, but one may read a symbol that is not yet defined in the other's
//! block, or divide where the other's block may not.

use super::extract::{Choices, chosen};
use crate::ir::{Op, mask};
use crate::simplify::graph::{Graph, Id, Kind, Node, Table, ids};
use rustc_hash::FxHashMap;

/// The indexes of the roots whose `choices` need a symbol or a division that they did not. `order` lists the classes
/// in use, operands first.
pub fn strays(original: &Graph, classes: &Table<Id>, choices: &Choices, order: &[Id]) -> Vec<usize> {
    if original.roots.len() < 2 {
        return Vec::new();
    }
    let mut numbers = FxHashMap::default();
    let mut number = |node: Node| {
        let next = numbers.len();
        Some(*numbers.entry(need(node, choices)?).or_insert(next))
    };
    let uses = original.uses();
    let old = ids(original.len()).filter(|&id| uses[id] > 0);
    let old: Vec<_> = old.map(|id| (id, number(original[id].map(|operand| classes[operand])))).collect();
    let new: Vec<_> = order.iter().map(|&class| (class, number(chosen(choices, class)))).collect();
    let mut is_stray = vec![false; original.roots.len()];
    let (mut had, mut has) = (Table::filled(0, original.len()), Table::filled(0, choices.0.len()));
    for word in 0..numbers.len().div_ceil(128) {
        let bit =
            |number: Option<usize>| number.filter(|number| number / 128 == word).map_or(0, |n| 1u128 << (n % 128));
        for &(id, number) in &old {
            had[id] = original[id].iter().fold(bit(number), |bits, &operand| bits | had[operand]);
        }
        for &(class, number) in &new {
            has[class] = chosen(choices, class).iter().fold(bit(number), |bits, &operand| bits | has[operand]);
        }
        for (is_stray, &root) in is_stray.iter_mut().zip(&original.roots) {
            *is_stray |= has[classes[root]] & !had[root] != 0;
        }
    }
    (0..is_stray.len()).filter(|&index| is_stray[index]).collect()
}

/// What must be available for `node` to run. A remainder faults exactly when its quotient does.
fn need(mut node: Node, choices: &Choices) -> Option<Node> {
    let Some(op) = node.op() else { return matches!(node.kind, Kind::Symbol(_)).then_some(node) };
    let is_safe = |divisor| matches!(chosen(choices, divisor).kind, Kind::Constant(bits) if bits != 0 && bits != mask(node.width));
    node.kind = Kind::Op(match op {
        Op::UDiv | Op::URem | Op::SDiv | Op::SRem if is_safe(node[1]) => return None,
        Op::URem => Op::UDiv,
        Op::SRem => Op::SDiv,
        _ => op.may_fault().then_some(op)?,
    });
    Some(node)
}
