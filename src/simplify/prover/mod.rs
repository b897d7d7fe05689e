//! The prover: bit-blasting onto a SAT solver, bounded by gates and conflicts.

mod circuit;
mod whole;
mod words;

use super::graph::{Graph, Id, Kind, allowed};
use super::window::Window;
use crate::ir::{Op, Terms, Value};
pub use circuit::Outcome;
use circuit::{Circuit, Wire};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
pub use whole::{gates_under, solve_whole};

/// A model gives bits to each symbol of the conditions.
pub type Answer = Outcome<Vec<(Value, u64)>>;

/// Terms further from the conditions than this many gates are taken to be anything that their facts allow.
const GATES: usize = 300_000;
/// Most satisfiable questions fall to one of this many guesses, with no circuit built.
const GUESSES: u64 = 6;

/// Looks for values of the symbols, within their facts, that make all the one-bit `conditions` true.
pub fn solve(terms: &Terms, conditions: &[Value], conflicts: u64) -> Answer {
    let Window { graph, inputs, .. } = Window::whole(terms, conditions);
    let check = |guess: &mut dyn FnMut(Id) -> u64| {
        let mut model = Vec::new();
        let bits = graph.evaluate(|id| {
            let bits = guess(id);
            if let Kind::Symbol(number) = graph[id].kind {
                model.push((inputs[number as usize], bits));
            }
            bits
        });
        let is_allowed = model.iter().all(|&(symbol, bits)| terms.facts(symbol).allows(bits));
        (is_allowed && graph.roots.iter().all(|&root| bits[root] == 1)).then_some(Outcome::Model(model))
    };
    let mut random = fastrand::Rng::with_seed(0);
    let guessed = (0..GUESSES).find_map(|round| {
        check(&mut |id| allowed(graph.facts[id], if round < 2 { round } else { random.u64(..) >> random.u32(..64) }))
    });
    guessed.unwrap_or_else(|| match satisfy(&graph, &graph.roots, &[], conflicts) {
        Outcome::Never => Outcome::Never,
        Outcome::Unknown => Outcome::Unknown,
        // A model may rest on a term that was cut off, so it counts only if it really works.
        Outcome::Model(model) => {
            check(&mut |id| model.get(&id).copied().unwrap_or(allowed(graph.facts[id], 0))).unwrap_or(Outcome::Unknown)
        }
    })
}

/// Roughly how many gates the node `id` takes.
pub fn gates(graph: &Graph, id: Id) -> usize {
    graph[id].op().map_or(0, |op| words::gates(op, graph.width(graph[id][graph[id].len() - 1])))
}

/// Looks for values of `cut`, and of any symbols beside it, that make all of `goals` true.
pub fn satisfy(graph: &Graph, goals: &[Id], cut: &[Id], conflicts: u64) -> Outcome<FxHashMap<Id, u64>> {
    let (mut pending, mut order, mut spent) = (BTreeSet::from_iter(goals.iter().copied()), Vec::new(), 0);
    while let Some(id) = pending.pop_last() {
        spent += gates(graph, id);
        let is_open = spent <= GATES && !cut.contains(&id) && !graph[id].op().is_some_and(Op::is_opaque);
        pending.extend(graph[id].iter().filter(|_| is_open));
        order.push((id, graph[id].op().filter(|_| is_open)));
    }
    let (mut circuit, mut wanted) = (Circuit::new(), Vec::new());
    let mut words: FxHashMap<Id, words::Word> = FxHashMap::default();
    for &(id, op) in order.iter().rev() {
        let word = if let Some(op) = op {
            let operands: Vec<&[Wire]> = graph[id].iter().map(|operand| &words[operand][..]).collect();
            circuit.operation(op, graph.width(id), &operands)
        } else {
            let (word, bounds) = circuit.unknown(graph.facts[id]);
            wanted.extend(bounds);
            word
        };
        words.insert(id, word);
    }
    wanted.extend(goals.iter().map(|goal| words[goal][0]));
    match circuit.satisfy(&wanted, conflicts) {
        Outcome::Never => Outcome::Never,
        Outcome::Unknown => Outcome::Unknown,
        Outcome::Model(assignment) => {
            let free = order.iter().filter(|(_, op)| op.is_none());
            Outcome::Model(free.map(|&(id, _)| (id, assignment.number(&words[&id]))).collect())
        }
    }
}
