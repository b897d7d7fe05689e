//! Replaces a phi that is a function of its block's other phis by that function.
//!
//! Paths that meet halfway through a computation leave phis for `x`, `y` and `x & y`, which hides it from algebra.

use crate::ir::{Flow, Substitution, Terms, Value};
use crate::passes::support::census::{Census, substitute};
use crate::passes::support::cfg::Cfg;
use rustc_hash::FxHashMap;

/// How many levels of operations the function may have.
const DEPTH: u8 = 3;
/// How many of a block's edges are searched for it.
const EDGES: usize = 3;

/// One step of an expression over phis. Operands come first.
enum Step {
    /// The same on every edge.
    Invariant(Value),
    /// The position of a phi, and an addend.
    Phi(usize, u64),
    /// The operation and addend of this value, on the steps just before.
    Like(Value),
}

struct Search<'a> {
    terms: &'a Terms,
    /// The position and addend of the phi that each term is an input of.
    inputs: &'a FxHashMap<Value, (usize, u64)>,
    is_usable: &'a dyn Fn(usize) -> bool,
    is_invariant: &'a dyn Fn(Value) -> bool,
}

impl Search<'_> {
    /// Recurses no deeper than [`DEPTH`].
    fn express(&self, value: Value, depth: u8) -> Option<Vec<Step>> {
        if let Some(&(position, addend)) = self.inputs.get(&value.base()).filter(|(at, _)| (self.is_usable)(*at)) {
            return Some(vec![Step::Phi(position, value.offset().wrapping_sub(addend))]);
        }
        let opened = || {
            let node = self.terms.node(value.term()?).filter(|node| depth > 0 && !node.op.may_fault())?;
            let operands: Vec<_> =
                node.iter().map(|&operand| self.express(operand, depth - 1)).collect::<Option<_>>()?;
            let steps: Vec<Step> = operands.into_iter().flatten().chain([Step::Like(value)]).collect();
            steps.iter().any(|step| matches!(step, Step::Phi(..))).then_some(steps)
        };
        opened().or_else(|| (self.is_invariant)(value).then(|| vec![Step::Invariant(value)]))
    }
}

fn build(terms: &mut Terms, steps: &[Step], phis: &[Value]) -> Option<Value> {
    let mut stack = Vec::new();
    for step in steps {
        let value = match *step {
            Step::Invariant(value) => value,
            Step::Phi(position, addend) => phis[position].plus(addend),
            Step::Like(model) => {
                let node = *terms.node(model.term()?)?;
                let operands = stack.split_off(stack.len() - node.len());
                terms.origin = terms.origin_of(model);
                terms.apply(node.op, node.width, &operands).plus(model.offset())
            }
        };
        stack.push(value);
    }
    stack.pop()
}

/// Whether there was such a phi.
pub fn run(flow: &mut Flow) -> bool {
    if flow.blocks.iter().all(|block| block.phis.len() < 2) {
        return false;
    }
    let (cfg, census) = (Cfg::of(flow), Census::of(flow));
    let (mut substitution, mut changed, terms) = (Substitution::default(), false, &mut flow.terms);
    for (block, links) in cfg.predecessors.iter().enumerate().filter(|&(block, _)| flow.blocks[block].phis.len() > 1) {
        let phis = &flow.blocks[block].phis;
        let edges: Vec<&[Value]> = links.iter().map(|link| &link.edge(&flow.blocks).inputs[..]).collect();
        let (mut is_replaced, mut is_read) = (vec![false; phis.len()], vec![false; phis.len()]);
        let is_invariant = |value| census.is_available(&cfg, value, block);
        for model in edges.iter().rev().take(EDGES) {
            let variable = model.iter().enumerate().filter(|(_, input)| !input.is_constant());
            let inputs = variable.map(|(position, input)| (input.base(), (position, input.offset()))).collect();
            for own in 0..phis.len() {
                let is_usable = |position: usize| position != own && !is_replaced[position];
                let search = Search { terms, inputs: &inputs, is_usable: &is_usable, is_invariant: &is_invariant };
                let is_free = !is_replaced[own] && !is_read[own];
                let Some(steps) = is_free.then(|| search.express(model[own], DEPTH)).flatten() else { continue };
                let is_operation = |term| terms.node(term).is_some_and(|node| !node.is_cast());
                let cost =
                    steps.iter().filter(|step| matches!(step, Step::Like(v) if v.term().is_some_and(is_operation)));
                let freed = census.exclusive(terms, edges.iter().map(|edge| edge[own]), steps.len());
                if cost.count() <= 1 + freed.len()
                    && edges.iter().all(|edge| build(terms, &steps, edge) == Some(edge[own]))
                    && let Some(value) = build(terms, &steps, phis)
                {
                    let value = substitution.apply(terms, value);
                    substitution.replace(phis[own], value);
                    for step in &steps {
                        if let Step::Phi(position, _) = *step {
                            is_read[position] = true;
                        }
                    }
                    (is_replaced[own], changed) = (true, true);
                }
            }
        }
    }
    if changed {
        substitute(flow, substitution);
    }
    changed
}
