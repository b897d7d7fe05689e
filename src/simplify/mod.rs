//! Making pure terms smaller, and proving things about them. Knows nothing of blocks or memory.
//!
//! A round drops the bits that nothing demands, lets each solver add the equalities that it can prove, saturates an
//! e-graph with the rules, and extracts the cheapest result. Every limit counts work, never time.

mod conditions;
mod cost;
mod demand;
mod division;
mod egraph;
mod graph;
mod mba;
mod pieces;
mod prover;
mod remainders;
mod rules;
#[cfg(test)]
mod tests;
mod text;
mod window;

use crate::ir::{Terms, Value};
use graph::{Equalities, Graph};
pub use prover::{Answer, gates_under, solve, solve_whole};
pub use remainders::remainders;
pub use text::{simplify_expression, simplify_lines};

/// How many terms are simplified together.
const WINDOW: usize = 1500;
/// Each sweep has its windows end elsewhere, so that what one cuts in two the next sees whole.
const SWEEPS: usize = 3;

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For a branch, jump or address in the middle of a lift.
    Quick,
    /// For the finished function.
    Full,
}

/// Values equal to `roots`, and together no larger. None uses a symbol or a division that its root did not.
pub fn terms(terms: &mut Terms, roots: &[Value], effort: Effort) -> Vec<Value> {
    let mut best = roots.to_vec();
    for sweep in 0..if effort == Effort::Quick { 1 } else { SWEEPS } {
        let gained = std::cell::Cell::new(false);
        let (simpler, windows) = window::each(terms, &best, WINDOW - sweep * WINDOW / 7, |graph| {
            if crate::effort::left() == 0 {
                return graph;
            }
            let (before, graph) = (graph.cost(), improve(graph, effort));
            gained.set(gained.get() || graph.cost() < before);
            graph
        });
        if gained.get() {
            best = simpler;
        }
        if !gained.get() || windows == 1 {
            break;
        }
    }
    best
}

/// A graph with equal roots that costs no more.
fn improve(graph: Graph, effort: Effort) -> Graph {
    let (rounds, iterations) = if effort == Effort::Quick { (2, 2) } else { (8, 4) };
    let mut best = graph.compacted();
    if best.goal == cost::Goal::Text
        && let Some(collapsed) = mba::collapsed(&best)
    {
        best = cheaper(collapsed, best);
    }
    for round in 0..rounds {
        let before = best.cost();
        best = cheaper(demand::narrowed(&best), best);
        if best.roots.iter().all(|&root| best[root].is_empty()) {
            break;
        }
        let (mut graph, mut equalities) = (best.clone(), Equalities::new());
        mba::solve(&mut graph, effort, &mut equalities);
        pieces::solve(&mut graph, best.len(), &mut equalities);
        division::solve(&mut graph, best.len(), &mut equalities);
        // The first round removes most of an obfuscated input, so the slower steps wait for it.
        let is_rough = round == 0 && !equalities.is_empty();
        if !is_rough && effort == Effort::Full {
            conditions::solve(&mut graph, best.len(), &mut equalities);
        }
        best = cheaper(egraph::optimize(&graph, &equalities, if is_rough { 0 } else { iterations }), best);
        if !is_rough && best.cost() >= before {
            break;
        }
    }
    best
}

fn cheaper(new: Graph, old: Graph) -> Graph {
    if new.cost() < old.cost() { new.compacted() } else { old }
}
