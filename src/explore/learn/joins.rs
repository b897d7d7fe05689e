//! Finding where paths that end alike first came together, so that their shared tail is kept once.

use crate::explore::evidence::Evidence;
use crate::explore::paths::graph::Start;
use crate::explore::paths::marks::{MarkId, Role};
use crate::ir::BlockId;
use std::collections::{BTreeMap, BTreeSet};

/// The marks where shared tails begin, and that are no merge points yet.
pub fn shared_tails(evidence: &Evidence) -> Vec<MarkId> {
    let mut groups: BTreeMap<_, Vec<BlockId>> = BTreeMap::new();
    for (id, block) in evidence.graph.blocks().filter(|(_, block)| !block.body.trace.is_empty()) {
        if !block.body.is_stuck() {
            groups.entry((block.body.origin, destinations(evidence, id))).or_default().push(id);
        }
    }
    groups.retain(|_, members| members.len() > 1);
    if groups.is_empty() {
        return Vec::new();
    }
    let mut visits = vec![0u32; evidence.survey.marks.count()];
    evidence.graph.blocks().flat_map(|(_, block)| &block.body.trace).for_each(|mark| visits[mark.index()] += 1);
    let mut found = BTreeSet::new();
    for members in groups.values() {
        let mut traces: Vec<&[MarkId]> = members.iter().map(|&id| &evidence.graph[id].body.trace[..]).collect();
        traces.sort_by(|a, b| a.iter().rev().cmp(b.iter().rev()));
        found.extend(traces.windows(2).filter_map(|pair| meeting(evidence, pair[0], pair[1], &visits, members.len())));
    }
    let is_free = |mark: &MarkId| matches!(evidence.survey.marks[*mark].role, Role::Passed | Role::Banned);
    found.into_iter().filter(is_free).collect()
}

/// The merge points that a block leads to, through the arms of its fork.
fn destinations(evidence: &Evidence, id: BlockId) -> BTreeSet<BlockId> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![id]);
    while let Some(block) = pending.pop() {
        for next in evidence.graph.successors(block) {
            match evidence.graph[next].start {
                Start::Point(_) => _ = found.insert(next),
                _ => pending.push(next),
            }
        }
    }
    found
}

/// The earliest of the rarest marks in the tail that two traces share. A rare mark names a position in the
/// virtual program, while a common one is only a piece of the interpreter.
fn meeting(evidence: &Evidence, a: &[MarkId], b: &[MarkId], visits: &[u32], members: usize) -> Option<MarkId> {
    let shared = a.iter().rev().zip(b.iter().rev()).take_while(|(x, y)| x == y).count();
    let (marks, code) = (&evidence.survey.marks, &evidence.survey.code);
    // Two runs that end together met where the later one starts.
    let last_run = |trace: &[MarkId]| {
        let before = &trace[..trace.len() - shared];
        before.iter().rev().copied().find(|&mark| marks[mark].fetched.is_none()).or(before.first().copied())
    };
    let inside = last_run(a).zip(last_run(b)).and_then(|(x, y)| {
        let later = if marks[x].address > marks[y].address { x } else { y };
        let meet = x != y
            && code.end_of(marks[x].address)? == code.end_of(marks[y].address)?
            && marks[later].fetched.is_none();
        let through = meet.then(|| code.runs_through(marks[later].address))?;
        Some((later, visits[later.index()] + through.iter().map(|(_, mark)| visits[mark.index()]).sum::<u32>()))
    });
    let tail = &a[a.len() - shared..];
    let candidates = inside.into_iter().chain(tail.iter().map(|&mark| (mark, visits[mark.index()])));
    let (mark, count) = candidates.min_by_key(|&(_, count)| count)?;
    let occurs_once = |trace: &[MarkId]| trace.iter().filter(|&&other| other == mark).count() <= 1;
    (count as usize <= 2 * members && occurs_once(a) && occurs_once(b)).then_some(mark)
}
