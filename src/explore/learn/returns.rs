//! Learning where recursive byte code returns: at a fetch through a value that was popped from real memory.
//!
//! A wrong answer ends a path at a trap that the original does not have, which fails the check.

use super::control::{FEWEST_COMPARISONS, compared_operand};
use crate::analysis::ranges::Guards;
use crate::explore::evidence::Evidence;
use crate::explore::evidence::survey::Survey;
use crate::explore::paths::symbols::{Conditions, Leaves, Source};
use crate::explore::plan::Plan;
use crate::ir::Value;

pub const BUDGET: u32 = 32;
/// Each level of calls adds a place in memory to the control state. So many places raise a suspicion, or a few with
/// so much work. A wrong one costs only time: that work again, and one brief lift.
const MANY_SLOTS: usize = 12;
const FEW_SLOTS: usize = 3;
const MANY_STEPS: u64 = 1 << 20;
const MANY_RUNS: usize = 512;
/// How many phis deep a popped value is looked for.
const PHI_DEPTH: u32 = 3;

/// Whether the explorer seems to be running a tree of calls, level by level. That takes exponential time.
pub fn is_suspected(plan: &Plan, survey: &Survey) -> bool {
    let is_costly = survey.steps > MANY_STEPS && survey.runs > MANY_RUNS;
    plan.suspects_recursion
        && !survey.keys.program_counters.is_empty()
        && survey.keys.most_slots >= if is_costly { FEW_SLOTS } else { MANY_SLOTS }
}

/// The popped value that alone decides `address`.
pub fn popped_under(evidence: &Evidence, address: Value) -> Option<Value> {
    let mut direct = evidence.leaves(address, Conditions::Follow).found.into_iter().filter(|&(_, fetched)| !fetched);
    let (only, _) = direct.next().filter(|_| direct.next().is_none())?;
    is_popped(evidence, only, 0).then_some(only)
}

pub fn is_under_popped(evidence: &Evidence, address: Value) -> bool {
    has_popped_leaf(evidence, address, 0)
}

fn has_popped_leaf(evidence: &Evidence, value: Value, depth: u32) -> bool {
    let leaves = evidence.leaves(value, Conditions::Skip).found;
    leaves.into_iter().any(|(leaf, fetched)| !fetched && is_popped(evidence, leaf, depth))
}

fn is_popped(evidence: &Evidence, symbol: Value, depth: u32) -> bool {
    match evidence.symbols.source(symbol) {
        Some(Source::Memory { .. }) => !is_fetch(evidence, symbol),
        Some(&Source::Table { address, .. }) => {
            evidence.image.is_writable(evidence.typical(address, 0)) && !is_fetch(evidence, symbol)
        }
        Some(Source::Phi(phi)) if depth < PHI_DEPTH => {
            phi.samples.iter().any(|&sample| has_popped_leaf(evidence, sample, depth + 1))
        }
        _ => false,
    }
}

/// The instruction that fetched, through a popped value, the opcode that a dispatch with these leaves is on.
pub fn fetcher(evidence: &Evidence, leaves: &Leaves) -> Option<u64> {
    // The opcode lies deeper than the entries of the tables that it indexes.
    leaves.found.iter().rev().find_map(|&(leaf, _)| {
        let (Source::Memory { address } | Source::Table { address, .. }) = evidence.symbols.source(leaf)? else {
            return None;
        };
        popped_under(evidence, *address)?;
        is_fetch(evidence, leaf).then(|| evidence.terms.origin_of(leaf))
    })
}

/// Whether the instruction that made a load has read byte code elsewhere.
fn is_fetch(evidence: &Evidence, loaded: Value) -> bool {
    let instruction = evidence.terms.origin_of(loaded);
    evidence.survey.marks.all().iter().any(|mark| mark.address == instruction && mark.fetched.is_some())
}

/// Whether `comparison` is one of a chain that chooses among handlers.
pub fn is_in_chain(evidence: &Evidence, guards: &Guards, comparison: Value) -> bool {
    compared_operand(evidence.terms, comparison).is_some_and(|operand| {
        let earlier = guards.iter().filter(|guard| compared_operand(evidence.terms, guard.0) == Some(operand));
        earlier.count() + 1 >= FEWEST_COMPARISONS
    })
}

/// Whether a call was found after a return that may go back to it.
pub fn has_missed_a_site(evidence: &Evidence) -> bool {
    let known = &evidence.survey.returns;
    evidence.seen.returns.iter().any(|it| known.sites(evidence.terms, it.address, it.popped).len() > it.sites.len())
}
