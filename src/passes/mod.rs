//! From the explorer's floating graph to a small, scheduled function. Knows nothing of x86.
//!
//! Pure terms float until the last step, so no pass moves code: one that changes the graph only has to keep each
//! symbol's definition above its uses. Each pass expects the blocks in reverse post-order, as `tidy` leaves them.

mod cleanup;
mod control;
mod memory;
mod objects;
mod schedule;
mod support;
#[cfg(test)]
pub mod tests;
mod values;

use crate::analysis::Mentions;
use crate::image::Image;
use crate::ir::{Flow, Function, Module, TermId, Value};
use crate::report::Assumption;
use crate::simplify::{self, Effort};
use cleanup::{dead, phis, tidy};
use control::attempts::Attempts;
use control::{arms, selects, switches, tails, threading};
use memory::{accesses, locals};
use schedule::{legal, place};
use support::{census, cfg};
use values::{addends, conditions, counters, divisions, opaque, ranges, siblings, sinking, widths};

/// Passes feed each other, but little is left to find after this many rounds of the cheap ones.
const ROUNDS: usize = 12;
/// And after this many calls of the simplifier.
const SIMPLIFICATIONS: usize = 4;

/// The finished function, and what was taken on trust to make it stand alone.
pub fn finish(flow: Flow, image: &Image, mentions: &dyn Fn() -> Mentions) -> (Function, Vec<Assumption>) {
    let (mut module, assumptions) = finish_module(vec![flow], image, mentions);
    (module.functions.remove(0), assumptions)
}

/// [`finish`] for functions that share their globals. `mentions` is called only if some constant is in doubt.
pub fn finish_module(
    mut flows: Vec<Flow>,
    image: &Image,
    mentions: &dyn Fn() -> Mentions,
) -> (Module, Vec<Assumption>) {
    flows.iter_mut().for_each(optimise);
    let assumptions = objects::run(&mut flows, image, mentions);
    let functions = flows.into_iter().map(|mut flow| {
        dead::run(&mut flow);
        addends::share_bases(&mut flow);
        legal::run(&mut flow);
        place::run(flow)
    });
    (Module { functions: functions.collect() }, assumptions)
}

fn optimise(flow: &mut Flow) {
    tails::unify_returns(flow);
    cfg::order(flow);
    clean(flow);
    addends::share_bases(flow);
    repeat(flow, &mut [&mut widths::join, &mut locals::run, &mut accesses::run, &mut widths::narrow]);
    // These match terms as they are spelt, so they come before the simplifier respells any.
    repeat(flow, &mut [&mut divisions::run, &mut arms::run, &mut siblings::run, &mut sinking::run]);
    let (mut attempts, mut unproved) = (Attempts::new(flow), opaque::Unproved::default());
    let mut simplified = Vec::new();
    for _ in 0..SIMPLIFICATIONS {
        simplify_terms(flow, &mut simplified);
        let is_cleaner = clean(flow);
        let are_values_better = repeat(
            flow,
            &mut [
                &mut conditions::run,
                &mut widths::narrow,
                &mut locals::run,
                &mut accesses::run,
                &mut counters::run,
                &mut arms::run,
                &mut siblings::run,
                &mut |flow| opaque::run(flow, &mut unproved),
            ],
        );
        let is_more_known = repeat_at_most(1, flow, &mut [&mut ranges::run]);
        let is_graph_better = repeat(
            flow,
            &mut [
                &mut switches::run,
                &mut |flow| threading::run(flow, &mut attempts) || tails::run(flow, &mut attempts),
                &mut selects::run,
                &mut sinking::run,
                &mut addends::recentre_phis,
            ],
        );
        if !(is_cleaner || are_values_better || is_more_known || is_graph_better) {
            return;
        }
    }
    simplify_terms(flow, &mut simplified);
    clean(flow);
}

/// A pass says whether it changed anything.
type Pass<'a> = &'a mut dyn FnMut(&mut Flow) -> bool;

fn repeat(flow: &mut Flow, passes: &mut [Pass]) -> bool {
    repeat_at_most(ROUNDS, flow, passes)
}

/// Runs the passes in turn, cleaning up after each, until none finds anything. Whether any did.
fn repeat_at_most(rounds: usize, flow: &mut Flow, passes: &mut [Pass]) -> bool {
    let (mut changed, mut idle) = (false, 0);
    for turn in 0..rounds * passes.len() {
        idle += 1;
        if passes[turn % passes.len()](flow) {
            cfg::order(flow);
            clean(flow);
            (changed, idle) = (true, 0);
        }
        if idle == passes.len() {
            break;
        }
    }
    changed
}

/// The passes that only ever remove things. Whether they did.
fn clean(flow: &mut Flow) -> bool {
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
