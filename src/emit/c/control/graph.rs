//! Rewrites on the graph of statements that make it nest better.

use super::{End, Node};
use crate::analysis::reverse_post_order;
use crate::emit::c::syntax::{Expression, Form, Head};
use std::collections::BTreeSet;

/// Nodes in a joined condition: a few lines of text.
const MAX_CONDITION: usize = 96;

/// Without empty nodes, with chains and conditions joined, and numbered in reverse post-order.
pub fn simplified(mut nodes: Vec<Node>) -> Vec<Node> {
    loop {
        skip_empty(&mut nodes);
        nodes = renumbered(nodes);
        if !join(&mut nodes) {
            return nodes;
        }
    }
}

fn skip_empty(nodes: &mut [Node]) {
    let mut final_target: Vec<usize> = (0..nodes.len()).collect();
    for index in (0..nodes.len()).rev() {
        if let End::Jump(to) = nodes[index].end
            && nodes[index].statements.is_empty()
        {
            final_target[index] = final_target[to];
        }
    }
    nodes.iter_mut().for_each(|node| node.retarget(|to| final_target[to]));
}

/// Drops what cannot be reached. Of two targets, the one that came first still does.
fn renumbered(nodes: Vec<Node>) -> Vec<Node> {
    let order = reverse_post_order(nodes.len(), |index| {
        let mut targets = nodes[index].targets();
        targets.sort_unstable();
        targets
    });
    let (mut numbers, mut is_seen) = (vec![0; nodes.len()], vec![false; nodes.len()]);
    for (number, &index) in order.iter().enumerate() {
        numbers[index] = number;
        is_seen[index] = true;
    }
    let mut reached: Vec<(usize, Node)> = nodes.into_iter().enumerate().filter(|&(index, _)| is_seen[index]).collect();
    reached.sort_by_key(|&(index, _)| numbers[index]);
    reached.iter_mut().for_each(|(_, node)| node.retarget(|to| numbers[to]));
    reached.into_iter().map(|(_, node)| node).collect()
}

/// Gives whether anything changed. The counts of edges may be too high meanwhile, which only delays a join.
fn join(nodes: &mut [Node]) -> bool {
    let mut entries = vec![0; nodes.len()];
    nodes.iter().flat_map(Node::targets).for_each(|to| entries[to] += 1);
    let mut has_changed = false;
    for index in (0..nodes.len()).rev() {
        while join_condition(nodes, index, &mut entries) || drop_test(nodes, index) {
            has_changed = true;
        }
    }
    for index in 0..nodes.len() {
        while let End::Jump(to) = nodes[index].end
            && to > index
            && entries[to] == 1
        {
            let statements = std::mem::take(&mut nodes[to].statements);
            nodes[index].statements.extend(statements);
            (nodes[index].end, nodes[index].block) =
                (std::mem::replace(&mut nodes[to].end, End::Stop), nodes[to].block);
            has_changed = true;
        }
    }
    has_changed
}

/// Whether going to either node has the same effect.
fn are_alike(nodes: &[Node], a: usize, b: usize) -> bool {
    let (x, y) = (&nodes[a], &nodes[b]);
    a == b || (matches!(x.end, End::Jump(_) | End::Stop) && x.end == y.end && x.statements == y.statements)
}

fn drop_test(nodes: &mut [Node], index: usize) -> bool {
    let targets = nodes[index].targets();
    let (End::Branch(tested, ..) | End::Switch(tested, _)) = &nodes[index].end else { return false };
    if !targets.iter().all(|&to| are_alike(nodes, to, targets[0])) {
        return false;
    }
    if tested.any(&mut |part| part.head == Head::Call) {
        let kept = Form::Evaluate(tested.clone().cast(crate::types::Type::Void)).at(nodes[index].block);
        nodes[index].statements.push(kept);
    }
    nodes[index].end = End::Jump(targets[0]);
    true
}

/// Takes in a following node that only tests, and shares a target with this one.
fn join_condition(nodes: &mut [Node], index: usize, entries: &mut [usize]) -> bool {
    let End::Branch(first, taken, not_taken) = &nodes[index].end else { return false };
    for (inner, shared, is_inner_taken) in [(*taken, *not_taken, true), (*not_taken, *taken, false)] {
        let End::Branch(second, yes, no) = &nodes[inner].end else { continue };
        if inner <= index
            || entries[inner] != 1
            || !nodes[inner].statements.is_empty()
            || first.size() + second.size() > MAX_CONDITION
        {
            continue;
        }
        let holding =
            |condition: &Expression, holds: bool| if holds { condition.clone() } else { condition.clone().negated() };
        let Some((other, twin, holds)) =
            [(*yes, *no, true), (*no, *yes, false)].into_iter().find(|&(_, twin, _)| are_alike(nodes, twin, shared))
        else {
            continue;
        };
        let both = holding(first, is_inner_taken).joined("&&", holding(second, holds));
        entries[twin] -= 1;
        if entries[twin] == 0 {
            nodes[twin].targets().into_iter().for_each(|to| entries[to] -= 1);
            nodes[twin].end = End::Stop;
        }
        nodes[inner].end = End::Stop;
        nodes[index].end = End::Branch(both, other, shared);
        return true;
    }
    false
}

/// Gives each way into one of `copied` its own copy of that node.
pub fn with_copies(nodes: &[Node], copied: &BTreeSet<usize>) -> Vec<Node> {
    let mut all = nodes.to_vec();
    for from in (0..nodes.len()).rev() {
        let mut targets = all[from].targets();
        targets.sort_unstable();
        targets.dedup();
        for to in targets.into_iter().filter(|to| copied.contains(to)) {
            let copy = all.len();
            all.push(nodes[to].clone());
            all[from].retarget(|own| if own == to { copy } else { own });
        }
    }
    all
}
