//! Finding where paths that end alike first came together, so that their shared tail is kept once.

use crate::explore::evidence::Evidence;
use crate::explore::paths::graph::{Body, Start};
use crate::explore::paths::marks::{MarkId, Role};
use crate::ir::{Action, BlockId, Value};
use std::collections::{BTreeMap, BTreeSet};

/// The marks where shared tails begin, and that are no merge points yet.
pub fn shared_tails(evidence: &Evidence) -> Vec<MarkId> {
    let mut groups: BTreeMap<_, Vec<BlockId>> = BTreeMap::new();
    for (id, block) in evidence.graph.blocks().filter(|(_, block)| !block.body.trace.is_empty()) {
        // A program's paths differ in their messages, which a join would shred into phis. The passes share equal ends.
        let (is_program, destinations) = (evidence.plan.is_whole_program(), destinations(evidence, id));
        if !block.body.is_stuck() && (!is_program || !destinations.is_empty()) {
            let calls = if is_program { known_arguments(&block.body) } else { Vec::new() };
            groups.entry((block.body.origin, destinations, calls)).or_default().push(id);
        }
    }
    groups.retain(|_, members| members.len() > 1);
    if groups.is_empty() {
        return Vec::new();
    }
    let mut visits = vec![0u32; evidence.survey.marks.count()];
    evidence.graph.blocks().flat_map(|(_, block)| &block.body.trace).for_each(|mark| visits[mark.index()] += 1);
    // An unrolled loop has a group for each round, and they all meet at one mark.
    let mut found: BTreeMap<MarkId, (u32, usize)> = BTreeMap::new();
    for members in groups.values() {
        let mut traces: Vec<&[MarkId]> = members.iter().map(|&id| &evidence.graph[id].body.trace[..]).collect();
        traces.sort_by(|a, b| a.iter().rev().cmp(b.iter().rev()));
        let meetings = traces.windows(2).filter_map(|pair| meeting(evidence, pair[0], pair[1], &visits));
        for (mark, count) in meetings.collect::<BTreeMap<_, _>>() {
            found.entry(mark).or_insert((count, 0)).1 += members.len();
        }
    }
    let is_free = |mark: &MarkId| matches!(evidence.survey.marks[*mark].role, Role::Passed | Role::Banned);
    found.retain(|_, &mut (count, members)| count as usize <= 2 * members);
    found.into_keys().filter(is_free).collect()
}

fn known_arguments(body: &Body) -> Vec<Option<u64>> {
    let calls = body.effects.iter().filter(|effect| matches!(effect.action, Action::Call { .. }));
    calls.flat_map(|call| call.action.operands()).map(Value::as_constant).collect()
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

/// The earliest of the rarest marks in the tail that two traces share, and its visits. A rare mark names a position in the
/// virtual program, while a common one is only a piece of the interpreter.
fn meeting(evidence: &Evidence, a: &[MarkId], b: &[MarkId], visits: &[u32]) -> Option<(MarkId, u32)> {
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
    (occurs_once(a) && occurs_once(b)).then_some((mark, count))
}
