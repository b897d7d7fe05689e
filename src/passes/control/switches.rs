//! Turns a chain or tree of comparisons of one value into a switch on that value.

use crate::ir::{Edge, Exit, Flow, Op, Terms, Value, mask};
use crate::passes::cleanup::tidy::edge_for;
use crate::passes::support::cfg;
use rustc_hash::FxHashMap;

/// A longer chain becomes several switches, and then one in the next round.
const MOST_TESTS: usize = 256;
/// Fewer cases read better as branches.
const FEWEST_CASES: usize = 3;

/// Whether anything changed. Blocks must be in reverse post-order.
pub fn run(flow: &mut Flow) -> bool {
    let mut changed = false;
    for block in &mut flow.blocks {
        changed |= unwrap_value(&flow.terms, &mut block.exit);
    }
    let predecessors = cfg::predecessors(&flow.blocks);
    let subjects: Vec<Option<Value>> = flow.blocks.iter().map(|block| subject(&flow.terms, &block.exit)).collect();
    let mut is_taken = vec![false; flow.blocks.len()];
    for root in 0..flow.blocks.len() {
        let Some(value) = subjects[root].filter(|_| !is_taken[root]) else { continue };
        let belongs = |&block: &usize| {
            let contents = &flow.blocks[block];
            let is_bare = contents.effects.is_empty() && contents.phis.is_empty();
            is_bare && predecessors[block].len() == 1 && subjects[block] == Some(value)
        };
        let (mut tree, mut next) = (vec![root], 0);
        while let Some(&block) = tree.get(next).filter(|_| tree.len() < MOST_TESTS) {
            tree.extend(cfg::targets(&flow.blocks[block]).into_iter().filter(belongs));
            next += 1;
        }
        tree.sort_unstable();
        if let Some(exit) = (tree.len() > 1).then(|| combined(flow, &tree, value)).flatten() {
            tree.iter().for_each(|&block| is_taken[block] = true);
            (flow.blocks[root].exit, changed) = (exit, true);
        }
    }
    changed
}

/// A jump table is indexed by `(x - first) * size`; the cases are those of `x`.
fn unwrap_value(terms: &Terms, exit: &mut Exit<Value, Edge>) -> bool {
    let Exit::Switch { value, cases, .. } = exit else { return false };
    let original = *value;
    while let Some(term) = value.term() {
        cases.iter_mut().for_each(|(case, _)| *case = value.like(case.wrapping_sub(value.offset())).offset());
        *value = value.base();
        let Some(node) = terms.node(term) else { break };
        let (operand, constant) = (node[0], node.get(1).and_then(|second| second.as_constant()));
        let fits =
            |factor: u64| terms.facts(operand).max.checked_mul(factor).is_some_and(|most| most <= mask(node.width));
        let inverse: &dyn Fn(u64) -> u64 = match (node.op, constant) {
            (Op::ZExt | Op::SExt, _) => &|case| case,
            (Op::Xor, Some(key)) => &move |case| case ^ key,
            (Op::Mul, Some(factor @ 1..)) if fits(factor) => &move |case| case / factor,
            (Op::Shl, Some(count @ ..64)) if fits(1 << count) => &move |case| case >> count,
            _ => break,
        };
        cases.retain_mut(|(case, _)| {
            let source = inverse(*case) & mask(operand.width());
            let result = node.op.fold(node.width, operand.width(), [source, constant.unwrap_or(0), 0]);
            std::mem::replace(case, source) == result
        });
        *value = operand;
    }
    *value != original
}

/// The term that an exit compares with constants.
fn subject(terms: &Terms, exit: &Exit<Value, Edge>) -> Option<Value> {
    match exit {
        Exit::Switch { value, .. } => Some(*value),
        Exit::Branch { condition, .. } => {
            let node =
                terms.node(condition.term()?).filter(|node| node.op.is_comparison() && condition.offset() == 0)?;
            (node[0].is_constant() != node[1].is_constant()).then(|| node[0].max(node[1]).base())
        }
        _ => None,
    }
}

/// One switch for the tests in `tree`, if it has no more cases than they take operations.
fn combined(flow: &Flow, tree: &[usize], value: Value) -> Option<Exit<Value, Edge>> {
    let (terms, facts) = (&flow.terms, flow.terms.facts(value));
    let comparison = |condition: &Value| condition.term().and_then(|term| terms.node(term));
    // Between two of these, every test gives one answer.
    let (mut starts, mut operations) = (vec![facts.min], 0);
    let mut tables: FxHashMap<(usize, u64), &Edge> = FxHashMap::default();
    for &block in tree {
        match &flow.blocks[block].exit {
            Exit::Switch { cases, .. } => {
                starts.extend(cases.iter().flat_map(|&(case, _)| [case, case.wrapping_add(1)]));
                tables.extend(cases.iter().map(|(case, edge)| ((block, *case), edge)));
                operations += cases.len();
            }
            exit => {
                let node = comparison(exit.value()?)?;
                let (addend, bound) = (node[0].max(node[1]).offset(), node[0].min(node[1]).offset());
                let turns = [bound, bound.wrapping_add(1), 0, 1 << (value.width() - 1)];
                starts.extend(turns.map(|turn| value.like(turn.wrapping_sub(addend)).offset()));
                operations += 2;
            }
        }
    }
    starts.retain(|start| (facts.min..=facts.max).contains(start));
    starts.sort_unstable();
    starts.dedup();
    let leave = |bits: u64| {
        let mut block = tree[0];
        loop {
            let edge = match &flow.blocks[block].exit {
                Exit::Switch { default, .. } => tables.get(&(block, bits)).copied().or(default.as_ref())?,
                exit => {
                    let operand = |operand: Value| operand.plus(if operand.is_constant() { 0 } else { bits }).offset();
                    edge_for(exit, comparison(exit.value()?)?.fold(operand))?
                }
            };
            match tree[1..].binary_search(&edge.target.0) {
                Ok(_) => block = edge.target.0,
                Err(_) => return Some(edge),
            }
        }
    };
    let ends = starts.iter().skip(1).map(|next| next - 1).chain([facts.max]);
    let spans: Vec<(u64, u64, &Edge)> =
        starts.iter().zip(ends).filter_map(|(&start, end)| Some((start, end, leave(start)?))).collect();
    let default = spans.iter().max_by_key(|(start, end, _)| end - start)?.2;
    let others = spans.iter().filter(|(_, _, edge)| *edge != default);
    let cases = others.flat_map(|&(start, end, edge)| (start..=end).map(move |case| (case, edge.clone())));
    let cases: Vec<(u64, Edge)> = cases.take(operations + 1).collect();
    (FEWEST_CASES..=operations).contains(&cases.len()).then(|| Exit::Switch {
        value,
        cases,
        default: Some(default.clone()),
    })
}
