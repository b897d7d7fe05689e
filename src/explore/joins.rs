//! Finding where paths that end alike first came together, so that their shared tail is kept once.

use super::Explorer;
use super::graph::Start;
use super::marks::{MarkId, Role};
use crate::ir::{BlockId, Exit};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};

impl Explorer<'_> {
    /// Makes merge points of the marks where shared tails begin. Returns whether there were any.
    pub(super) fn join_tails(&mut self) -> bool {
        let mut groups: BTreeMap<_, Vec<BlockId>> = BTreeMap::new();
        for (id, block) in self.graph.blocks().filter(|(_, block)| !block.body.trace.is_empty()) {
            if !matches!(block.body.exit, Some(Exit::Unresolved { .. })) {
                groups.entry((block.body.origin, self.destinations(id))).or_default().push(id);
            }
        }
        groups.retain(|_, members| members.len() > 1);
        if groups.is_empty() {
            return false;
        }
        let mut passes = vec![0u32; self.lessons.marks.count()];
        self.graph.blocks().flat_map(|(_, block)| &block.body.trace).for_each(|mark| passes[mark.index()] += 1);
        let mut found = BTreeSet::new();
        for members in groups.values() {
            let mut traces: Vec<&[MarkId]> = members.iter().map(|&id| &self.graph[id].body.trace[..]).collect();
            traces.sort_by(|a, b| a.iter().rev().cmp(b.iter().rev()));
            found.extend(traces.windows(2).filter_map(|pair| self.meeting(pair[0], pair[1], &passes, members.len())));
        }
        let is_free = |mark: &MarkId| matches!(self.lessons.marks[*mark].role, Role::Passed | Role::Banned);
        let new: Vec<MarkId> =
            found.into_iter().filter(is_free).filter(|&mark| self.tried_joins.insert(mark)).collect();
        new.iter().for_each(|&mark| self.lessons.marks.set_role(mark, Role::Join));
        self.stop_at(&new);
        !new.is_empty()
    }

    /// The merge points that a block leads to, through the arms of its fork.
    fn destinations(&self, id: BlockId) -> BTreeSet<BlockId> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![id]);
        while let Some(block) = pending.pop() {
            for next in self.graph.successors(block) {
                match self.graph[next].start {
                    Start::Point(_) => _ = found.insert(next),
                    _ => pending.push(next),
                }
            }
        }
        found
    }

    /// The earliest of the rarest marks in the tail that two traces share. A rare mark names a position in the
    /// virtual program, while a common one is only a piece of the interpreter.
    fn meeting(&self, a: &[MarkId], b: &[MarkId], passes: &[u32], members: usize) -> Option<MarkId> {
        let shared = a.iter().rev().zip(b.iter().rev()).take_while(|(x, y)| x == y).count();
        let (marks, code) = (&self.lessons.marks, &self.lessons.code);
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
            Some((later, passes[later.index()] + through.iter().map(|(_, mark)| passes[mark.index()]).sum::<u32>()))
        });
        let tail = &a[a.len() - shared..];
        let candidates = inside.into_iter().chain(tail.iter().map(|&mark| (mark, passes[mark.index()])));
        let (mark, count) = candidates.min_by_key(|&(_, count)| count)?;
        let occurs_once = |trace: &[MarkId]| trace.iter().filter(|&&other| other == mark).count() <= 1;
        (count as usize <= 2 * members && occurs_once(a) && occurs_once(b)).then_some(mark)
    }

    /// Runs again every block that went through one of `marks`, which have just become merge points.
    pub(super) fn stop_at(&mut self, marks: &[MarkId]) {
        let mut stale: FxHashSet<MarkId> = marks.iter().copied().collect();
        for &mark in marks.iter().filter(|&&mark| self.lessons.marks[mark].fetched.is_none()) {
            stale.extend(self.lessons.code.split_at(self.lessons.marks[mark].address));
        }
        let passed = self.graph.blocks().filter(|(_, block)| block.body.trace.iter().any(|mark| stale.contains(mark)));
        for block in passed.map(|(id, _)| id).collect::<Vec<_>>() {
            if self.graph.block(block).is_some() {
                self.graph.reopen(block);
            }
        }
    }
}
