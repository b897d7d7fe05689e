//! Mixed Boolean-arithmetic, by algebra. Each node gets a normal form, and so is equal to every node with the same
//! one, to the shortest spelling of it, and to any short combination of nearby nodes that has it too.

mod algebra;
mod boolean;
mod form;
mod linear;
mod nearby;
mod product;
mod spell;
mod sum;

use super::Effort;
use super::graph::{Equalities, Graph, Id, Table, ids};
use crate::ir::Op;
use algebra::Algebra;
use rustc_hash::FxHashMap;

/// The work that spelling may take: a fixed amount, and more for each node passed.
const FIRST_WORK: usize = 20_000;
const WORK_A_NODE: usize = 100;
/// A spelling this many times smaller than the input owes nothing to the input's structure.
const COLLAPSE: f64 = 3.0;

/// The spelling of a lone root, if that is linear and far smaller. It spares such inputs the work on each node.
pub fn collapsed(graph: &Graph) -> Option<Graph> {
    let &[root] = &graph.roots[..] else { return None };
    let mut algebra = Algebra::default();
    let form = Some(algebra.analyse(graph, root)).filter(|&form| algebra.is_plain(form))?;
    let (mut graph, size) = (graph.clone(), graph.sizes[root] / COLLAPSE);
    graph.roots[0] = spell::shortest(&mut graph, &mut algebra, &mut boolean::Formulas::default(), form, size)?;
    Some(graph)
}

/// Adds equalities for the nodes of `graph`, and lowers their sizes to match.
pub fn solve(graph: &mut Graph, effort: Effort, equalities: &mut Equalities) {
    let (count, is_inner) = (graph.len(), inner_summands(graph));
    let (mut algebra, mut formulas) = (Algebra::default(), boolean::Formulas::default());
    let mut search = (effort == Effort::Full).then(|| nearby::Search::new(graph));
    let (mut firsts, mut same) = (FxHashMap::default(), Table(Vec::with_capacity(count)));
    let last_root = graph.roots.iter().copied().max().unwrap_or_default();
    for id in ids(count) {
        let form = algebra.analyse(graph, id);
        let first = *firsts.entry(form).or_insert(id);
        same.0.push(first);
        graph.origin = graph.origins[id];
        graph.sizes[id] = graph.sizes[id].min(graph.size(&graph[id]));
        let mut propose = |graph: &mut Graph, other: Id| {
            let size = graph.sizes[id].min(graph.sizes[other]);
            (graph.sizes[id], graph.sizes[first]) = (size, size.min(graph.sizes[first]));
            equalities.extend((other != id).then_some((id, other)));
        };
        propose(graph, first);
        if graph[id].iter().all(|&operand| graph[operand].is_empty()) {
            continue;
        }
        let can_afford =
            id == last_root || algebra.ring.work + formulas.work() < FIRST_WORK + WORK_A_NODE * usize::from(id);
        if !is_inner[id]
            && can_afford
            && let Some(spelled) = spell::shortest(graph, &mut algebra, &mut formulas, form, graph.sizes[id])
        {
            propose(graph, spelled);
        }
        if let Some(search) = search.as_mut().filter(|_| !is_inner[id] || !algebra.is_plain(form))
            && let Some(combined) = search.combination(graph, &mut algebra, &same, id)
        {
            propose(graph, combined);
        }
    }
}

/// The nodes that are only a part of one larger sum. Spelling the sum spells them.
fn inner_summands(graph: &Graph) -> Table<bool> {
    let (uses, mut is_inner) = (graph.uses(), Table::filled(false, graph.len()));
    for node in ids(graph.len()).map(|id| &graph[id]).filter(|node| node.is(Op::Add) || node.is(Op::Sub)) {
        node.iter().for_each(|&operand| is_inner[operand] = uses[operand] == 1);
    }
    is_inner
}
