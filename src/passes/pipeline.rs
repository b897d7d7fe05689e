//! The passes by name, and the order that they run in.

use super::cleanup::{dead, phis, tidy};
use super::control::attempts::Attempts;
use super::control::{arms, equations, selects, switches, tails, threading};
use super::memory::{accesses, locals};
use super::support::verify::verify;
use super::support::{census, cfg};
use super::values::{addends, bits, conditions, counters, divisions, opaque, ranges, siblings, sinking, widths};
use crate::effort::{self, Work};
use crate::ir::{Flow, TermId, Value};
use crate::simplify::{self, Effort};
use rustc_hash::FxHashSet;

/// Passes feed each other, but little is left to find after this many rounds of the cheap ones.
const ROUNDS: usize = 12;
/// And after this many calls of the simplifier.
const SIMPLIFICATIONS: usize = 4;

/// What passes remember from one of their runs to the next.
#[derive(Default)]
pub struct Memory {
    pub attempts: Attempts,
    unproved: opaque::Unproved,
    asked_bits: FxHashSet<TermId>,
}

/// A transformation that keeps the function's meaning. It takes the blocks in reverse post-order, and says whether it
/// changed anything.
#[derive(Clone, Copy)]
pub struct Pass {
    pub name: &'static str,
    run: fn(&mut Flow, &mut Memory) -> bool,
}

macro_rules! passes {
    ($($constant:ident $name:literal $run:expr;)*) => {
        $(const $constant: Pass = Pass { name: $name, run: $run };)*
        #[cfg(test)]
        pub const ALL: &[Pass] = &[$($constant),*];
    };
}

passes! {
    ACCESSES "accesses" |flow, _| accesses::run(flow);
    ARMS "arms" |flow, _| arms::run(flow);
    BITS "bits" |flow, memory| bits::run(flow, &mut memory.asked_bits);
    CONDITIONS "conditions" |flow, _| conditions::run(flow);
    COUNTERS "counters" |flow, _| counters::run(flow);
    DIVISIONS "divisions" |flow, _| divisions::run(flow);
    EQUATIONS "equations" |flow, _| equations::run(flow);
    JOIN "join" |flow, _| widths::join(flow);
    LOCALS "locals" |flow, _| locals::run(flow);
    NARROW "narrow" |flow, _| widths::narrow(flow);
    OPAQUE "opaque" |flow, memory| opaque::run(flow, &mut memory.unproved);
    RANGES "ranges" |flow, _| ranges::run(flow);
    RECENTRE "recentre" |flow, _| addends::recentre_phis(flow);
    REMAINDERS "remainders" |flow, _| divisions::find_remainders(flow);
    SELECTS "selects" |flow, _| selects::run(flow);
    SIBLINGS "siblings" |flow, _| siblings::run(flow);
    SINKING "sinking" |flow, _| sinking::run(flow);
    SWITCHES "switches" |flow, _| switches::run(flow);
    // Both spend one budget, and threading has the first call on it.
    PATHS "paths" |flow, memory| threading::run(flow, &mut memory.attempts) || tails::run(flow, &mut memory.attempts);
}

pub fn optimise(flow: &mut Flow) {
    let memory = &mut Memory::default();
    tails::unify_returns(flow);
    settle(flow, "exploring");
    REMAINDERS.apply(flow, memory);
    addends::share_bases(flow);
    repeat(ROUNDS, flow, memory, &[JOIN, LOCALS, ACCESSES, NARROW]);
    // These match terms as they are spelt, so they come before the simplifier respells any.
    repeat(ROUNDS, flow, memory, &[DIVISIONS, ARMS, SIBLINGS, SINKING]);
    memory.attempts = Attempts::new(flow);
    let mut simplified = Vec::new();
    for _ in 0..SIMPLIFICATIONS {
        simplify_terms(flow, &mut simplified);
        let is_cleaner = settle(flow, "simplifying");
        let on_values = [REMAINDERS, CONDITIONS, NARROW, LOCALS, ACCESSES, COUNTERS, ARMS, SIBLINGS, OPAQUE];
        let are_values_better = repeat(ROUNDS, flow, memory, &on_values);
        let is_more_known = repeat(1, flow, memory, &[RANGES, BITS]);
        let is_graph_better = repeat(ROUNDS, flow, memory, &[EQUATIONS, SWITCHES, PATHS, SELECTS, SINKING, RECENTRE]);
        if !(is_cleaner || are_values_better || is_more_known || is_graph_better) {
            return;
        }
    }
    simplify_terms(flow, &mut simplified);
    settle(flow, "simplifying");
}

impl Pass {
    /// Runs the pass and cleans up after it. Whether it changed anything.
    pub fn apply(self, flow: &mut Flow, memory: &mut Memory) -> bool {
        effort::spend(
            Work::PassOverEffect,
            flow.blocks.iter().map(|b| 4 + b.effects.len() + b.phis.len()).sum::<usize>(),
        );
        let changed = (self.run)(flow, memory);
        if changed {
            settle(flow, self.name);
        }
        changed
    }
}

/// Runs the passes in turn, until none finds anything. Whether any did.
fn repeat(rounds: usize, flow: &mut Flow, memory: &mut Memory, passes: &[Pass]) -> bool {
    let (mut changed, mut idle) = (false, 0);
    for pass in passes.iter().cycle().take(rounds * passes.len()) {
        idle += 1;
        if pass.apply(flow, memory) {
            (changed, idle) = (true, 0);
        }
        if idle == passes.len() || effort::left() == 0 {
            break;
        }
    }
    changed
}

/// Orders and cleans the function after a change. Whether cleaning found anything.
pub fn settle(flow: &mut Flow, step: &str) -> bool {
    cfg::order(flow);
    let is_cleaner = clean(flow);
    inspect(flow, step);
    is_cleaner
}

/// Traces the function, and in a debug build verifies it.
pub fn inspect(flow: &Flow, step: &str) {
    log::debug!("after {step}: {} blocks, {} operations", flow.blocks.len(), census::size(flow));
    log::trace!("{flow}");
    if cfg!(debug_assertions)
        && let Err(fault) = verify(flow)
    {
        panic!("after {step}: {fault}\n{flow}");
    }
}

/// The passes that only ever remove things. Whether they did.
pub fn clean(flow: &mut Flow) -> bool {
    let changes = (0..ROUNDS).take_while(|_| dead::run(flow) | phis::run(flow) | tidy::run(flow));
    changes.count() > 0
}

/// `simplified` holds the terms that the last call left. With no others, there is nothing to do.
fn simplify_terms(flow: &mut Flow, simplified: &mut Vec<TermId>) {
    if census::live_terms(flow).iter().all(|term| simplified.binary_search(term).is_ok()) {
        return;
    }
    let roots: Vec<Value> = flow.blocks.iter().flat_map(census::uses).collect();
    let mut simpler = simplify::terms(&mut flow.terms, &roots, Effort::Full).into_iter();
    flow.replace_uses(|_, value| simpler.next().unwrap_or(value));
    *simplified = census::live_terms(flow);
}
