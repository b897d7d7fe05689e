//! Clean-up of the graph that is always a gain.
//!
//! Afterwards blocks are in reverse post-order, no exit tests a constant, and no block is empty or could be part of
//! its predecessor.

use crate::ir::{Edge, Exit, Flow, Op, Substitution, Terms, Value};
use crate::passes::support::census::{Census, replace_uses};
use crate::passes::support::cfg::{self, Cfg};

/// Whether anything changed.
pub fn run(flow: &mut Flow) -> bool {
    let mut changed = false;
    loop {
        let count = flow.blocks.len();
        let mut again = false;
        for block in &mut flow.blocks {
            flow.terms.origin = block.origin;
            again |= fold_exit(&mut flow.terms, &mut block.exit);
        }
        cfg::order(flow);
        again |= join_runs(flow);
        again |= bypass_empty_blocks(flow);
        changed |= again || flow.blocks.len() != count;
        if !again {
            return changed;
        }
    }
}

/// The edge that an exit takes when its value is `bits`.
pub fn edge_for(exit: &Exit<Value, Edge>, bits: u64) -> Option<&Edge> {
    match exit {
        Exit::Branch { taken, not_taken, .. } => Some(if bits == 0 { not_taken } else { taken }),
        Exit::Switch { cases, default, .. } => {
            cases.iter().find(|(case, _)| *case == bits).map(|(_, edge)| edge).or(default.as_ref())
        }
        _ => None,
    }
}

pub fn fold_exit(terms: &mut Terms, exit: &mut Exit<Value, Edge>) -> bool {
    if let Exit::Switch { value, .. } = *exit
        && let Some(node) = terms.as_op(value, Op::Select)
        && let [Some(taken), Some(not_taken)] = [1, 2].map(|arm| edge_for(exit, node[arm].as_constant()?).cloned())
    {
        *exit = Exit::Branch { condition: node[0], taken, not_taken };
        return true;
    }
    if let Exit::Switch { value, cases, default } = exit {
        let facts = terms.facts(*value);
        cases.retain(|(case, edge)| facts.allows(*case) && default.as_ref() != Some(edge));
        if cases.len() as u64 > facts.max - facts.min || cases.len() as u128 == 1 << facts.unknown_bits().count_ones() {
            *default = None;
        }
        if cases.len() + usize::from(default.is_some()) <= 2 {
            let other = default.take().or_else(|| cases.pop().map(|(_, edge)| edge));
            *exit = match (cases.pop(), other) {
                (Some((case, taken)), Some(not_taken)) => {
                    Exit::Branch { condition: terms.equal(*value, value.like(case)), taken, not_taken }
                }
                (_, other) => other.map_or(Exit::Trap, Exit::Jump),
            };
            return true;
        }
    }
    if let Exit::Branch { condition, taken, not_taken } = exit
        && let Some(node) = terms.as_op(*condition, Op::Not)
    {
        *condition = node[0];
        std::mem::swap(taken, not_taken);
    }
    let edges = exit.edges();
    let only = match exit.value().and_then(|value| value.as_constant()) {
        Some(bits) => edge_for(exit, bits),
        None => edges.first().copied().filter(|&first| edges.len() > 1 && edges.iter().all(|&edge| edge == first)),
    };
    only.cloned().map(|edge| *exit = Exit::Jump(edge)).is_some()
}

/// A block with one predecessor needs no phis, and after a jump it needs no block of its own.
fn join_runs(flow: &mut Flow) -> bool {
    let predecessors = cfg::predecessors(&flow.blocks);
    let (mut substitution, mut has_phis, mut joined) = (Substitution::default(), false, false);
    let mut merged_into: Vec<usize> = (0..flow.blocks.len()).collect();
    for block in 1..flow.blocks.len() {
        let [mut link] = predecessors[block][..] else { continue };
        link.from = merged_into[link.from];
        let inputs = std::mem::take(&mut link.edge_mut(&mut flow.blocks).inputs);
        for (phi, input) in std::mem::take(&mut flow.blocks[block].phis).into_iter().zip(inputs) {
            let input = substitution.apply(&mut flow.terms, input);
            substitution.replace(phi, input);
            has_phis = true;
        }
        let (earlier, rest) = flow.blocks.split_at_mut(block);
        let (source, next) = (&mut earlier[link.from], &mut rest[0]);
        if matches!(source.exit, Exit::Jump(_)) {
            source.effects.append(&mut next.effects);
            (source.exit, source.origin) = (std::mem::replace(&mut next.exit, Exit::Trap), next.origin);
            merged_into[block] = link.from;
            joined = true;
        }
    }
    if joined {
        cfg::order(flow);
    }
    if has_phis {
        flow.blocks.iter_mut().for_each(|block| replace_uses(block, |use_| substitution.apply(&mut flow.terms, use_)));
    }
    joined || has_phis
}

/// Sends the edges into a block that only jumps straight on to its target.
fn bypass_empty_blocks(flow: &mut Flow) -> bool {
    let is_empty = |flow: &Flow, block: usize| {
        let jumps = matches!(&flow.blocks[block].exit, Exit::Jump(edge) if edge.target.0 != block);
        jumps && flow.blocks[block].effects.is_empty()
    };
    let empty: Vec<usize> = (1..flow.blocks.len()).filter(|&block| is_empty(flow, block)).collect();
    let has_phis = empty.iter().any(|&block| !flow.blocks[block].phis.is_empty());
    let analyses = has_phis.then(|| (Cfg::of(flow), Census::of(flow)));
    let predecessors = cfg::predecessors(&flow.blocks);
    let mut changed = false;
    // Later blocks go first, so that a chain is crossed in one step.
    for &block in empty.iter().rev() {
        let Exit::Jump(onward) = flow.blocks[block].exit.clone() else { continue };
        let phis = flow.blocks[block].phis.clone();
        if onward.target.0 == block {
            continue;
        }
        if let Some((cfg, census)) = analyses.as_ref().filter(|_| !phis.is_empty()) {
            // Terms over the phis are the block's contents, and blocks that it dominates may read the phis.
            let computes = |input: &Value| census.get(*input).home == block && !phis.contains(input);
            if cfg.dominates(block, onward.target.0) || onward.inputs.iter().any(computes) {
                continue;
            }
        }
        let sources: Vec<_> = onward.inputs.iter().map(|input| phis.iter().position(|phi| phi == input)).collect();
        for link in &predecessors[block] {
            let edge = link.edge_mut(&mut flow.blocks);
            let inputs = onward.inputs.iter().zip(&sources).map(|(&own, phi)| phi.map_or(own, |phi| edge.inputs[phi]));
            *edge = Edge { target: onward.target, inputs: inputs.collect() };
            changed = true;
        }
    }
    changed
}
