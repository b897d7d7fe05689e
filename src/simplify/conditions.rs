//! Turns flag arithmetic back into comparisons, whatever its spelling: samples suggest one, and the prover decides.

use super::graph::{Equalities, Graph, Id, Table, ids};
use super::prover::{self, Outcome};
use crate::ir::{Op, mask};
use rustc_hash::FxHashMap;

/// The most nodes between a condition and the two values that it compares.
const REGION: usize = 48;
const PAIRS: usize = 24;
const CONFLICTS: u64 = 3000;
const GATES: usize = 6000;
/// How many proofs one graph may fail before the rest are skipped.
const FAILURES: usize = 8;

/// An operation, and whether its operands are swapped.
const COMPARISONS: [(Op, bool); 10] = {
    use Op::*;
    [
        (Eq, false),
        (Ne, false),
        (Ult, false),
        (Ult, true),
        (Ule, false),
        (Ule, true),
        (Slt, false),
        (Slt, true),
        (Sle, false),
        (Sle, true),
    ]
};

/// Proposes a comparison for each condition among the first `count` nodes that is one in disguise.
pub fn solve(graph: &mut Graph, count: usize, equalities: &mut Equalities) {
    let (mut failures, mut is_wanted) = (0, Table::filled(false, count));
    graph.roots.iter().for_each(|&root| is_wanted[root] = true);
    for id in ids(count).rev() {
        if !is_wanted[id] {
            continue;
        }
        let node = graph[id];
        let is_plain = node.is(Op::Not) || node.iter().all(|&operand| graph[operand].is_empty());
        let mut found = None;
        if node.width == 1 && !is_plain && failures < FAILURES {
            graph.origin = graph.origins[id];
            found = pairs(graph, id).into_iter().find_map(|pair| comparison(graph, id, pair, &mut failures));
        }
        equalities.extend(found.map(|(simpler, _)| (id, simpler)));
        let below = found.as_ref().map_or(&node[..], |(_, pair)| pair);
        below.iter().filter(|&&operand| usize::from(operand) < count).for_each(|&operand| is_wanted[operand] = true);
    }
}

/// The operand of a step that can be undone.
fn undone(graph: &Graph, id: Id) -> Option<Id> {
    let addend = || graph.by_constant(id, Op::Add).map(|(base, _)| base);
    graph.inner(id, Op::Not).or(graph.inner(id, Op::Neg)).or_else(addend)
}

fn chain(graph: &Graph, id: Id) -> impl Iterator<Item = Id> {
    std::iter::successors(Some(id), |&id| undone(graph, id)).take(3)
}

/// The values near `condition` that it may compare, smallest first.
fn pairs(graph: &mut Graph, condition: Id) -> Vec<[Id; 2]> {
    let (mut near, mut pairs, mut next) = (vec![condition], Vec::new(), 0);
    while let Some(&id) = near.get(next).filter(|_| next < REGION) {
        next += 1;
        let node = graph[id];
        for &operand in node.iter() {
            if !near.contains(&operand) {
                near.push(operand);
            }
        }
        if node.width > 1 && graph.as_constant(id).is_none() {
            pairs.push([id, graph.constant(0, node.width)]);
        }
        if !matches!(node.op(), Some(Op::Add | Op::Sub | Op::Xor | Op::Eq | Op::Ult | Op::Slt))
            || graph.width(node[0]) == 1
        {
            continue;
        }
        let (a, b) = if graph.as_constant(node[0]).is_some() { (node[1], node[0]) } else { (node[0], node[1]) };
        let seconds: Vec<Id> = match graph.as_constant(b) {
            Some(bits) => [bits, !bits, bits.wrapping_neg()].map(|bits| graph.constant(bits, graph.width(b))).into(),
            None => chain(graph, b).collect(),
        };
        pairs.extend(chain(graph, a).flat_map(|a| seconds.iter().map(move |&b| [a, b])));
    }
    let size = |pair: &[Id; 2]| graph.sizes[pair[0]] + graph.sizes[pair[1]];
    pairs.sort_by(|a, b| size(a).total_cmp(&size(b)).then(a.cmp(b)));
    pairs.dedup();
    pairs.retain(|&pair| size(&pair) < graph.sizes[condition] && !pair.iter().all(|id| graph[condition].contains(id)));
    pairs.retain(|&pair| region(graph, condition, &bases(graph, pair)).is_some());
    pairs.truncate(PAIRS);
    pairs
}

fn bases(graph: &Graph, pair: [Id; 2]) -> [Id; 2] {
    pair.map(|id| chain(graph, id).last().unwrap_or(id))
}

/// The nodes above `cut` up to `top`, operands first, if they are few and need nothing else.
pub fn region(graph: &Graph, top: Id, cut: &[Id]) -> Option<Vec<Id>> {
    let (mut found, mut next) = (vec![top], 0);
    while let Some(&id) = found.get(next) {
        next += 1;
        if found.len() > REGION || graph[id].is_empty() && graph.as_constant(id).is_none() {
            return None;
        }
        for operand in graph[id].iter() {
            if !cut.contains(operand) && !found.contains(operand) {
                found.push(*operand);
            }
        }
    }
    found.sort_unstable();
    Some(found)
}

/// The comparison of `pair` that `condition` is proved to be.
fn comparison(graph: &mut Graph, condition: Id, pair: [Id; 2], failures: &mut usize) -> Option<(Id, [Id; 2])> {
    let cut = bases(graph, pair);
    let region = region(graph, condition, &cut).filter(|_| cut[0] != cut[1] && *failures < FAILURES)?;
    if region.iter().map(|&id| prover::gates(graph, id)).sum::<usize>() > GATES {
        return None;
    }
    let (op, is_swapped) = guess(graph, &region, pair)?;
    let simpler = graph.binary(op, pair[usize::from(is_swapped)], pair[usize::from(!is_swapped)]);
    let differs = graph.binary(Op::Xor, condition, simpler);
    let is_proved = matches!(prover::satisfy(graph, &[differs], &cut, CONFLICTS), Outcome::Never);
    *failures += usize::from(!is_proved);
    is_proved.then_some((simpler, pair))
}

/// The comparison that the last node of `region` agrees with, where the two values are close or at an edge.
fn guess(graph: &Graph, region: &[Id], pair: [Id; 2]) -> Option<(Op, bool)> {
    let width = graph.width(pair[0]);
    let (all, sign) = (mask(width), 1 << (width - 1));
    let edges = [0x9e37_79b9_7f4a_7c15 & all, 0, 1, all, sign, sign - 1, 0x3c6e_f372_5e94_782a & all];
    let seconds = graph.as_constant(pair[1]).map_or(edges.to_vec(), |bits| vec![bits]);
    let (mut left, mut bits) = (COMPARISONS.to_vec(), FxHashMap::default());
    for b in seconds {
        for a in [b, b.wrapping_add(1) & all, b.wrapping_sub(1) & all, b ^ sign].into_iter().chain(edges) {
            for (top, mut wanted) in [(pair[0], a), (pair[1], b)] {
                for id in chain(graph, top) {
                    bits.insert(id, wanted);
                    let addend = graph.by_constant(id, Op::Add).map(|(_, addend)| wanted.wrapping_sub(addend));
                    wanted =
                        addend.unwrap_or(if graph[id].is(Op::Not) { !wanted } else { wanted.wrapping_neg() }) & all;
                }
            }
            let mut result = 0;
            for &id in region {
                result = graph.fold(id, |operand| bits[&operand]);
                bits.insert(id, result);
            }
            left.retain(|&(op, is_swapped)| {
                op.fold(1, width, if is_swapped { [b, a, 0] } else { [a, b, 0] }) == result
            });
            left.first()?;
        }
    }
    left.first().copied()
}
