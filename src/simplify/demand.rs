//! Demanded bits: drops work on bits that no root depends on, and does the rest at the narrowest machine width.

use super::cost::Goal;
use super::graph::{Graph, Id, Node, Table, ids};
use crate::ir::{Facts, Op, demanded_bits, mask, smear};

/// A graph with equal roots. Other nodes keep only their demanded bits.
pub fn narrowed(graph: &Graph) -> Graph {
    let demanded = demands(graph);
    graph.rebuilt(|new, id, node| {
        let (facts, wanted) = (graph.facts[id], demanded[id]);
        match node.op() {
            _ if wanted & facts.unknown_bits() == 0 => new.constant(facts.ones, node.width),
            Some(op) if wanted != mask(node.width) => partial(new, op, node, wanted),
            _ => new.copy(node, facts),
        }
    })
}

fn demands(graph: &Graph) -> Table<u64> {
    let mut demanded = Table::filled(0, graph.len());
    graph.roots.iter().for_each(|&root| demanded[root] = mask(graph.width(root)));
    for id in ids(graph.len()).rev() {
        let node = &graph[id];
        let Some(op) = node.op() else { continue };
        // Only a constant is sure to keep the bits that are not demanded of it.
        let mut facts = [Facts::unknown(1); 3];
        for (slot, &operand) in facts.iter_mut().zip(node.iter()) {
            let is_constant = graph.as_constant(operand).is_some();
            *slot = if is_constant { graph.facts[operand] } else { Facts::unknown(graph.width(operand)) };
        }
        for (index, &operand) in node.iter().enumerate() {
            let bits = demanded_bits(op, node.width, demanded[id], &facts[..node.len()], index);
            demanded[operand] |= if facts[index].as_constant().is_some() { mask(facts[index].width) } else { bits };
        }
    }
    demanded
}

/// A node that agrees with `node` on the `wanted` bits.
fn partial(graph: &mut Graph, op: Op, node: Node, wanted: u64) -> Id {
    use Op::*;
    let width = node.width;
    for (kept, other) in [(0, 1), (1, 0)].into_iter().filter(|_| node.len() == 2) {
        let (own, facts) = (graph.facts[node[kept]], graph.facts[node[other]]);
        let changed = match op {
            And => wanted & !facts.ones & !own.zeros,
            Or => wanted & !facts.zeros & !own.ones,
            Xor if wanted & !facts.ones == 0 => return graph.unary(Not, node[kept]),
            Xor => wanted & !facts.zeros,
            Add => smear(wanted) & !facts.zeros,
            Sub if kept == 0 => smear(wanted) & !facts.zeros,
            _ => break,
        };
        if changed == 0 {
            return node[kept];
        }
    }
    let count = node.get(1).and_then(|&count| graph.as_constant(count));
    let narrow = (64 - wanted.leading_zeros() as u8).next_power_of_two().max(8);
    let can_narrow = graph.goal == Goal::Code && narrow < width;
    match op {
        SExt if wanted <= mask(graph.width(node[0])) => graph.resize(node[0], width),
        AShr if count.is_some_and(|count| count <= u64::from(wanted.leading_zeros()) - u64::from(64 - width)) => {
            graph.apply(LShr, width, &node)
        }
        Add | Sub | Mul | Neg | Not | And | Or | Xor | Select | Shl
            if can_narrow && (op != Shl || count.is_some_and(|count| count < narrow.into())) =>
        {
            let narrowed = node.map(|operand| graph.resize(operand, narrow.min(graph.width(operand))));
            let result = graph.apply(op, narrow, &narrowed);
            graph.resize(result, width)
        }
        _ => graph.apply(op, width, &node),
    }
}
