//! Running blocks until the graph is complete.

use super::attempt::Engine;
use crate::explore::cause::Cause;
use crate::explore::learn::{Learner, callees, calls, joins};
use crate::explore::paths::graph::Start;
use crate::explore::paths::marks::Role;
use crate::explore::plan::{Lesson, Reason};

/// Blocks run between two reports of progress.
const BLOCKS_PER_REPORT: u32 = 64;
/// Blocks run between two looks for callees that are not worth following.
const BLOCKS_PER_REVIEW: u32 = 4096;
/// Blocks run, over all attempts, between two looks at whether the code is plain.
const PLAIN_RUNS: usize = 1024;
/// What may be a VM that has yet to show gets this many first.
const PATIENT_RUNS: usize = 4 * PLAIN_RUNS;
/// A lift that has taken less than this fraction of the budget may as well finish before start-up is tried.
const HASTY_DIVISOR: u64 = 120;
/// A block that takes so many analyses counts twice.
const ANALYSES_PER_RUN: u64 = 8;
/// The fraction of the budget that joins get in a whole program, and how many times its blocks they may run.
const JOINING_DIVISOR: u64 = 16;
const MOST_JOINED_RUNS: usize = 4;
const MOST_PARTIAL_BLOCKS: usize = 1000;
const MOST_PARTIAL_EFFECTS: usize = 4000;

impl Engine<'_> {
    /// Follows every path from the entry.
    pub fn follow_paths(&mut self) {
        let entry = self.entry_state();
        self.graph.add_block(Start::Entry, None, entry, None);
        self.run_waiting();
        self.keep_beginning();
    }

    /// A graph that has run into a limit is of use only near its entry, and all of it would take long to simplify.
    fn keep_beginning(&mut self) {
        let Some(cause) = self.exhausted().filter(|_| self.restart.is_none()) else { return };
        let mut blocks: Vec<_> = self.graph.blocks().map(|(id, block)| (block.depth, id)).collect();
        blocks.sort_unstable();
        self.given_up = Some(cause);
        let mut effects = 0;
        for (count, &(_, id)) in blocks.iter().enumerate() {
            let Some(block) = self.graph.block(id) else { continue };
            let room = MOST_PARTIAL_EFFECTS.saturating_sub(effects);
            if block.body.is_stuck() {
                self.graph[id].body.effects.truncate(room);
            } else if count >= MOST_PARTIAL_BLOCKS || block.body.effects.len() > room {
                self.graph.reopen(id);
            }
            effects += self.graph[id].body.effects.len();
        }
        self.run_waiting();
    }

    /// Makes paths that end alike meet, so that their shared tail is kept once.
    pub fn join_tails(&mut self) {
        let budget = self.request.limits.effort() / JOINING_DIVISOR;
        if self.request.program.is_none() {
            return self.join_shared_tails();
        } else if self.survey.has_joined_in_vain || self.exhausted().is_some() || self.allowance.used() > budget {
            return;
        }
        // A join in a whole program may lose what an index needs, and all memory with it. Then it is undone.
        let earlier = self.allowance;
        self.allowance.shorten(budget);
        self.allowance.runs = earlier.runs.min(MOST_JOINED_RUNS * self.survey.runs);
        self.join_shared_tails();
        if self.exhausted().is_some() {
            self.survey.has_joined_in_vain = true;
            self.survey.marks.forget_roles();
            self.restart = Some((Learner::Joins, Vec::new()));
        }
        self.allowance = earlier;
    }

    fn join_shared_tails(&mut self) {
        while self.restart.is_none() && self.exhausted().is_none() {
            let mut marks = joins::shared_tails(&self.evidence());
            let follows_check = |address| self.survey.range_checked.iter().any(|point| point.address == address);
            marks.retain(|&mark| !follows_check(self.survey.marks[mark].address) && self.tried_joins.insert(mark));
            if marks.is_empty() {
                return;
            }
            marks.iter().for_each(|&mark| self.survey.marks.set_role(mark, Role::Join));
            self.stop_at(&marks);
            self.run_waiting();
        }
    }

    fn effort(&self) -> usize {
        self.survey.runs + (self.survey.analyses / ANALYSES_PER_RUN) as usize
    }

    /// Asks of a lift that has grown whether it is the right one to make.
    fn reconsider(&mut self) {
        let is_stuck = || self.graph.blocks().any(|(_, block)| block.body.is_stuck());
        let is_costly = self.allowance.used() > self.request.limits.effort() / HASTY_DIVISOR;
        if self.request.full_limits.is_some() && is_costly && self.evidence().may_need_startup() && is_stuck() {
            // It will be made again, with start-up or else with no haste.
            self.given_up = Some(Cause::Postponed);
        } else if self.shows_no_protection() && self.has_waited_for_a_vm() {
            self.restart.get_or_insert((Learner::Calls, vec![(Lesson::Plain, Reason::NoProtection)]));
        }
    }

    /// A trusting lift is the last chance for one to show.
    fn has_waited_for_a_vm(&mut self) -> bool {
        let (is_late, is_unlikely) = (self.effort() >= PATIENT_RUNS, !self.may_hide_a_vm());
        if self.plan.is_trusting { is_late && is_unlikely } else { is_late || is_unlikely }
    }

    fn run_waiting(&mut self) {
        let mut count = 0u32;
        while let Some(block) = self.graph.next_waiting().filter(|_| self.restart.is_none()) {
            let before = self.effort();
            self.run_block(block);
            count += 1;
            self.survey.runs += 1;
            let is_early = count >= callees::LIBRARY_BLOCKS as u32 && count.is_power_of_two();
            if self.effort() / PLAIN_RUNS > before / PLAIN_RUNS && self.exhausted().is_none() {
                self.reconsider();
            }
            if (is_early || count.is_multiple_of(BLOCKS_PER_REVIEW))
                && self.exhausted().is_none()
                && self.request.program.is_none()
                && !self.plan.is_plain
            {
                let mut lessons = self.costly_callees();
                if count >= BLOCKS_PER_REVIEW {
                    lessons.extend(calls::stuck_callees(&self.evidence()));
                }
                if !lessons.is_empty() {
                    self.restart.get_or_insert((Learner::Calls, lessons));
                }
            }
            if count.is_multiple_of(BLOCKS_PER_REPORT) {
                self.report_progress();
            }
        }
    }
}
