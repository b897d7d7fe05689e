//! Jump threading: an edge that decides the exit of the block that it enters goes straight on.

use super::attempts::Attempts;
use crate::analysis::ranges::{Known, Place};
use crate::ir::{Exit, Facts, Flow, Op, Substitution, Value};
use crate::passes::cleanup::tidy::edge_for;
use crate::passes::support::census::{Census, entering, replace_uses, successor};
use crate::passes::support::cfg::{self, Cfg, Link};
use crate::passes::support::variables;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A test made of more of its block's own terms than this is not tried on each edge.
const MOST_TERMS: usize = 16;

/// A block, and the edges into it that decide its exit. `None` where the edge leaves a choice of two cases.
type Candidate = (usize, Vec<(Link, Option<u64>)>);

/// Whether anything changed.
pub fn run(flow: &mut Flow, attempts: &mut Attempts) -> bool {
    let found = candidates(flow);
    if found.is_empty() {
        return false;
    }
    if retarget_edges(flow, &found) {
        cfg::order(flow);
        return true;
    }
    let first = std::cell::Cell::new(Some(found));
    attempts.run(flow, |flow| first.take().unwrap_or_else(|| candidates(flow)), copy_block)
}

fn candidates(flow: &mut Flow) -> Vec<Candidate> {
    let (cfg, census) = (Cfg::of(flow), Census::of(flow));
    let is_testing = |block: usize| {
        let contents = &flow.blocks[block];
        let is_bare = contents.effects.is_empty() && cfg.predecessors[block].len() > 1;
        let (mut pending, mut count) = (vec![*contents.exit.value().filter(|_| is_bare)?], 0);
        while let Some(value) = pending.pop().filter(|_| count <= MOST_TERMS) {
            let node = value.term().filter(|_| census.get(value).home == block).and_then(|term| flow.terms.node(term));
            pending.extend(node.into_iter().inspect(|_| count += 1).flat_map(|node| node.iter()));
        }
        contents.exit.value().copied().filter(|_| count <= MOST_TERMS && !matches!(contents.exit, Exit::Return(_)))
    };
    let tests: Vec<Option<Value>> = (0..flow.blocks.len()).map(is_testing).collect();
    if tests.iter().all(Option::is_none) {
        return Vec::new();
    }
    let mut found: BTreeMap<usize, Vec<_>> = BTreeMap::new();
    Known::default().walk(flow, &cfg, |known, flow, place| {
        let Place::Edge(link) = place else { return };
        let block = link.edge(&flow.blocks).target.0;
        let Some(mut test) = tests[block] else { return };
        if census.get(test).home == block {
            test = entering(flow, link).apply(&mut flow.terms, test);
        }
        let bits = known.facts(&flow.terms, test).as_constant();
        let is_choice = matches!(flow.blocks[block].exit, Exit::Switch { .. })
            && flow.terms.as_op(test, Op::Select).is_some_and(|node| node[1].is_constant() && node[2].is_constant());
        if bits.is_some() || is_choice {
            found.entry(block).or_default().push((link, bits));
        }
    });
    found.into_iter().collect()
}

/// The cases that copy nothing: no later block reads the phis, and the edge onward computes nothing from them.
fn retarget_edges(flow: &mut Flow, candidates: &[Candidate]) -> bool {
    let (cfg, census, mut changed) = (Cfg::of(flow), Census::of(flow), false);
    for &(block, ref links) in candidates {
        let phis = flow.blocks[block].phis.clone();
        if cfg.has_back_edge(block) || !cfg.is_reducible || phis.iter().any(|&phi| census.get(phi).last_use > block) {
            continue;
        }
        for &(link, bits) in links {
            let Some(mut onward) = bits.and_then(|bits| edge_for(&flow.blocks[block].exit, bits)).cloned() else {
                continue;
            };
            let (mut substitution, mut is_free) = (entering(flow, link), true);
            for input in onward.inputs.iter_mut().filter(|input| census.get(**input).home == block) {
                let new = substitution.apply(&mut flow.terms, *input);
                is_free &= new.is_constant() || phis.contains(input);
                *input = new;
            }
            if is_free {
                (*link.edge_mut(&mut flow.blocks), changed) = (onward, true);
            }
        }
    }
    changed
}

/// Gives each deciding edge its own copy of the block. Later blocks then get phis for the block's own.
fn copy_block(flow: &mut Flow, (block, links): &Candidate) -> Option<usize> {
    let (cfg, original) = (Cfg::of(flow), flow.blocks[*block].clone());
    let mut assigned = vec![(*block, original.phis.clone())];
    // A choice that the block makes for itself needs a block of its own, where the copies can meet before it.
    let (mut links, mut choosers) = (links.clone(), Vec::new());
    for (link, _) in links.iter_mut().filter(|(link, bits)| link.from == *block && bits.is_none()) {
        *link = Link { from: cfg::split(flow, *link).0, index: 0 };
        choosers.push(link.from);
    }
    // The block may be its own predecessor, so every edge turns to its copy before any exit is copied.
    let first = flow.blocks.len();
    links.iter().zip(first..).for_each(|((link, _), copy)| link.edge_mut(&mut flow.blocks).target.0 = copy);
    for &(_, bits) in &links {
        let mut substitution = Substitution::default();
        let phis: Vec<Value> =
            original.phis.iter().map(|&phi| successor(&mut flow.terms, phi, Facts::unknown(phi.width()))).collect();
        original.phis.iter().zip(&phis).for_each(|(&old, &new)| substitution.replace(old, new));
        let exit = match bits {
            Some(bits) => edge_for(&flow.blocks[*block].exit, bits).cloned().map_or(Exit::Trap, Exit::Jump),
            None => flow.blocks[*block].exit.clone(),
        };
        let target = cfg::add_block(flow, phis.clone(), exit, original.origin);
        replace_uses(&mut flow.blocks[target.0], |value| substitution.apply(&mut flow.terms, value));
        assigned.push((target.0, phis));
    }
    let (count, numbers) = (cfg.predecessors.len(), cfg::order(flow));
    let assigned: FxHashMap<usize, Vec<Value>> =
        assigned.into_iter().filter_map(|(old, phis)| Some((numbers[old]?, phis))).collect();
    // The new phis' inputs are right as they are, so uses are counted before those are added.
    let lengths: Vec<usize> = flow.blocks.iter().map(|block| block.phis.len()).collect();
    let entries = variables::construct(flow, &cfg::predecessors(&flow.blocks), &assigned);
    let mut substitutions: FxHashMap<&[Value], Substitution> = FxHashMap::default();
    let dominated = (0..count).filter(|&old| old != *block && cfg.dominates(*block, old));
    for reader in dominated.chain(choosers).filter_map(|old| numbers[old]) {
        let substitution = substitutions.entry(&entries[reader]).or_insert_with(|| {
            let mut substitution = Substitution::default();
            original.phis.iter().zip(&entries[reader]).for_each(|(&old, &new)| substitution.replace(old, new));
            substitution
        });
        let added: Vec<Vec<Value>> = flow.blocks[reader]
            .exit
            .edges_mut()
            .into_iter()
            .map(|edge| edge.inputs.split_off(lengths[edge.target.0]))
            .collect();
        replace_uses(&mut flow.blocks[reader], |value| substitution.apply(&mut flow.terms, value));
        flow.blocks[reader].exit.edges_mut().into_iter().zip(added).for_each(|(edge, added)| edge.inputs.extend(added));
    }
    // A dispatcher that is gone stood for all the loops that it hid.
    let was_dispatcher = numbers[*block].is_none() && matches!(original.exit, Exit::Switch { .. });
    Some(if was_dispatcher { links.len() } else { 0 })
}
