//! Uses what the branches above a place have decided: in later branches, in selects, and in the inputs of phis.

use crate::analysis::ranges::{Known, Place};
use crate::ir::{Exit, Flow, Op, Terms, Value};
use crate::passes::support::census::Census;
use crate::passes::support::cfg::Cfg;
use rustc_hash::FxHashMap;

/// How many of a phi's distinct inputs are tried as the value of them all.
const CANDIDATES: usize = 3;
/// How many of the nearest guards are searched for an equation.
const EQUATIONS: usize = 4;

/// Whether anything changed.
pub fn run(flow: &mut Flow) -> bool {
    let (cfg, census) = (Cfg::of(flow), Census::of(flow));
    let mut candidates = candidates(flow, &cfg, &census);
    let mut changed = false;
    Known::default().walk(flow, &cfg, |known, flow, place| {
        let terms = &flow.terms;
        let mut update = |value: &mut Value, new: Value| changed |= std::mem::replace(value, new) != new;
        match place {
            Place::Block(block) => {
                let block = &mut flow.blocks[block];
                let operands = block.effects.iter_mut().flat_map(|effect| effect.action.operands_mut());
                operands.chain(block.exit.value_mut()).for_each(|value| update(value, chosen(known, terms, *value)));
                match &mut block.exit {
                    Exit::Branch { condition, .. } => {
                        update(
                            condition,
                            known.facts(terms, *condition).as_constant().map_or(*condition, |bit| condition.like(bit)),
                        );
                    }
                    Exit::Switch { value, .. } if let Some(bits) = known.facts(terms, *value).as_constant() => {
                        update(value, value.like(bits));
                    }
                    _ => {}
                }
            }
            Place::Edge(link) => {
                let edge = link.edge_mut(&mut flow.blocks);
                for (position, input) in edge.inputs.iter_mut().enumerate() {
                    if let Some(values) = candidates.get_mut(&(edge.target.0, position)) {
                        values.retain(|&value| are_equal(known, terms, value, *input));
                    }
                    update(input, chosen(known, terms, *input));
                }
            }
        }
    });
    for (&(block, position), values) in &candidates {
        for (link, &value) in
            values.first().into_iter().flat_map(|value| cfg.predecessors[block].iter().zip(std::iter::repeat(value)))
        {
            link.edge_mut(&mut flow.blocks).inputs[position] = value;
            changed = true;
        }
    }
    changed
}

/// For each phi, the inputs that are available on all its edges. The explorer writes `0` for `x` after `x == 0`.
fn candidates(flow: &Flow, cfg: &Cfg, census: &Census) -> FxHashMap<(usize, usize), Vec<Value>> {
    let mut found = FxHashMap::default();
    for (block, links) in cfg.predecessors.iter().enumerate() {
        for position in 0..flow.blocks[block].phis.len() {
            let inputs = || links.iter().map(|link| link.edge(&flow.blocks).inputs[position]);
            let mut values: Vec<Value> = inputs().filter(|&input| census.is_available(cfg, input, block)).collect();
            values.sort_unstable();
            values.dedup();
            values.truncate(CANDIDATES);
            values.retain(|&value| inputs().any(|input| input != value));
            found.extend((!values.is_empty()).then_some(((block, position), values)));
        }
    }
    found
}

fn are_equal(known: &Known, terms: &Terms, a: Value, b: Value) -> bool {
    let is_equation = |&(guard, bits): &(Value, u64)| {
        bits == 1 && terms.as_op(guard, Op::Eq).is_some_and(|node| node[..] == [a, b] || node[..] == [b, a])
    };
    let bits = |value| known.facts(terms, value).as_constant();
    a == b
        || bits(a).is_some_and(|own| bits(b) == Some(own))
        || known.guards.iter().rev().take(EQUATIONS).any(is_equation)
}

/// The arm of a select whose condition is decided.
fn chosen(known: &Known, terms: &Terms, value: Value) -> Value {
    if value.is_constant() || known.guards.is_empty() {
        return value;
    }
    let select = terms.node(value.id()).filter(|node| node.op == Op::Select);
    let arm = select.and_then(|node| Some(node[2 - known.facts(terms, node[0]).as_constant()? as usize]));
    arm.map_or(value, |arm| arm.plus(value.offset()))
}
