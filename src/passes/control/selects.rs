//! Turns a branch that only chooses between a few cheap values into selects.

use crate::ir::{Edge, Exit, Flow, TermId, Terms, Value};
use crate::passes::support::census::{Census, may_fault};
use rustc_hash::FxHashSet;

/// Beyond these, an `if` reads better than what it would become.
const MOST_SELECTS: usize = 2;
const MOST_OPERATIONS: usize = 8;
/// How many terms are searched for divisions.
const SEARCH: usize = 256;

/// Whether anything changed.
pub fn run(flow: &mut Flow) -> bool {
    let (census, mut changed) = (Census::of(flow), false);
    for block in &mut flow.blocks {
        let Exit::Branch { condition, taken, not_taken } = &block.exit else { continue };
        if taken.target != not_taken.target {
            continue;
        }
        let pairs = || taken.inputs.iter().copied().zip(not_taken.inputs.iter().copied());
        let (if_set, if_clear): (Vec<Value>, Vec<Value>) = pairs().filter(|(a, b)| a != b).unzip();
        let own = census.exclusive(&flow.terms, if_set.iter().chain(&if_clear).copied(), SEARCH);
        let operations = own.iter().filter_map(|&term| flow.terms.node(term)).filter(|node| !node.is_cast()).count();
        let is_small = if_set.len() <= MOST_SELECTS && operations <= MOST_OPERATIONS;
        if is_small && runs_the_same_divisions(&flow.terms, &census, *condition, [&if_set, &if_clear]) {
            flow.terms.origin = block.origin;
            let inputs = pairs().map(|(a, b)| flow.terms.select(*condition, a, b)).collect();
            block.exit = Exit::Jump(Edge { target: taken.target, inputs });
            changed = true;
        }
    }
    changed
}

/// A select computes both arms, so neither may hold a division that the other's path does not run.
fn runs_the_same_divisions(terms: &Terms, census: &Census, condition: Value, arms: [&[Value]; 2]) -> bool {
    let divisions = |arm: &[Value]| {
        let (mut pending, mut seen) = ([arm, &[condition]].concat(), FxHashSet::default());
        while let Some(value) = pending.pop() {
            if let Some(term) = value.term().filter(|&term| census.get(value).is_guarded && seen.insert(term)) {
                pending.extend(terms.node(term).filter(|_| seen.len() < SEARCH)?.iter());
            }
        }
        seen.retain(|&term: &TermId| terms.node(term).is_some_and(|node| may_fault(terms, node)));
        Some(seen)
    };
    let is_guarded = arms.concat().into_iter().any(|value| census.get(value).is_guarded);
    !is_guarded || divisions(arms[0]).is_some_and(|first| Some(first) == divisions(arms[1]))
}
