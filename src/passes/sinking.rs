//! Moves an operation that ends every path into a join to after it.

use super::census::{Census, is_cast, substitute, successor};
use super::cfg::{Cfg, Link};
use crate::ir::{Facts, Flow, Node, Substitution, Terms, Value, View};
use rustc_hash::FxHashMap;

/// Replaces a phi of one operation on each edge by that operation on a phi. Whether there was one.
pub fn run(flow: &mut Flow) -> bool {
    let (cfg, census) = (Cfg::of(flow), Census::of(flow));
    let (mut substitution, mut changed) = (Substitution::default(), false);
    for (block, links) in cfg.predecessors.iter().enumerate().filter(|&(block, _)| !cfg.is_header(block)) {
        for position in 0..flow.blocks[block].phis.len() {
            let phi = flow.blocks[block].phis[position];
            let inputs: Vec<Value> = links.iter().map(|link| link.edge(&flow.blocks).inputs[position]).collect();
            let Some((node, varying, operands)) = common_operation(&flow.terms, &census, &inputs) else { continue };
            let narrow = successor(&mut flow.terms, phi, Facts::unknown(operands[0].width()));
            let mut all: Vec<Value> =
                node.iter().map(|&operand| substitution.apply(&mut flow.terms, operand)).collect();
            all[varying] = narrow;
            flow.terms.origin = flow.terms.origin_of(inputs[0]);
            substitution.replace(phi, flow.terms.apply(node.op, node.width, &all));
            flow.blocks[block].phis[position] = narrow;
            let set = |(link, operand): (&Link, Value)| link.edge_mut(&mut flow.blocks).inputs[position] = operand;
            links.iter().zip(operands).for_each(set);
            changed = true;
        }
    }
    if changed {
        substitute(flow, substitution);
    }
    changed
}

/// The first input's node, the one operand in which the others differ from it, and that operand of each.
fn common_operation(terms: &Terms, census: &Census, inputs: &[Value]) -> Option<(Node, usize, Vec<Value>)> {
    let mut counts: FxHashMap<Value, usize> = FxHashMap::default();
    inputs.iter().for_each(|&input| *counts.entry(input).or_default() += 1);
    let node = |&input: &Value| match terms.view(input) {
        View::Node(node) if input.offset() != 0 || census.get(input).uses == counts[&input] => Some(node),
        _ => None,
    };
    let nodes: Vec<Node> = inputs.iter().map(node).collect::<Option<_>>()?;
    let first = *nodes.first().filter(|first| counts.len() > 1 && !first.op.may_fault() && !is_cast(first))?;
    (0..first.len()).find_map(|varying| {
        let operand = |node: &Node| {
            let rest_is_same = (0..first.len()).all(|index| index == varying || node.get(index) == first.get(index));
            let is_crossed = first.op.is_commutative() && node.get(varying) == first.get(1 - varying);
            let index = if rest_is_same { varying } else { is_crossed.then(|| 1 - varying)? };
            node.get(index).copied().filter(|operand| node.op == first.op && operand.width() == first[varying].width())
        };
        Some((first, varying, nodes.iter().map(operand).collect::<Option<_>>()?))
    })
}
