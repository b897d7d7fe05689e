//! How far an exploration may go before its paths end at a limit.

use crate::effort::{self, Work};
use crate::explore::evidence::survey::Survey;
use crate::explore::request::Request;

/// How often a block may run, on average over the limit on blocks.
const RUNS_PER_BLOCK: usize = 10;
const RUNS_PER_PROGRAM_BLOCK: usize = 4;
/// Each attempt after a limit has been passed gets this fraction of what the one before it had.
const RESERVE_DIVISOR: u64 = 8;
/// The part of the budget that any code is worth.
const LEAST_SHARE: u64 = 12;
/// So many marks are worth all of it: for running instructions, and for everything else.
const MARKS_FOR_RUNNING: u64 = 1_800;
const MARKS_FOR_ANALYSING: u64 = 18_000;
/// Plain code has few marks for its work, and seldom goes in circles.
const PLAIN_FACTOR: u64 = 3;
/// An instruction with its share of the marks.
const EFFORT_PER_STEP: u64 = 2 * Work::ExploredInstruction as u64;

/// Work that finds no new code or byte code is going in circles. So the effort that it is worth grows with the marks.
fn share(request: &Request, survey: &Survey, marks_for_all: u64) -> u64 {
    let budget = request.limits.effort();
    (budget / LEAST_SHARE).saturating_add((budget / marks_for_all).saturating_mul(survey.marks.count() as u64))
}

fn runs_in_circles(request: &Request, survey: &Survey) -> bool {
    survey.steps * EFFORT_PER_STEP > share(request, survey, MARKS_FOR_RUNNING)
}

fn most_runs(request: &Request) -> usize {
    let runs = if request.program.is_some() { RUNS_PER_PROGRAM_BLOCK } else { RUNS_PER_BLOCK };
    request.limits.blocks.saturating_mul(runs)
}

/// The effort that one lift of the code is worth, by what `survey` has seen of it.
pub fn worth(request: &Request, survey: &Survey) -> u64 {
    let running = if runs_in_circles(request, survey) { 0 } else { survey.steps * EFFORT_PER_STEP };
    share(request, survey, MARKS_FOR_ANALYSING).saturating_add(running)
}

/// The counts of instructions and of blocks run, over all attempts, and the effort, at which paths end.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub steps: u64,
    pub runs: usize,
    began: u64,
    is_plain: bool,
    effort: u64,
    /// What a further attempt may take of each, once these are spent.
    reserve: Option<(u64, usize, u64)>,
}

impl Allowance {
    pub fn of(request: &Request) -> Allowance {
        let (steps, runs) = (request.limits.steps, most_runs(request));
        Allowance { steps, runs, began: effort::now(), is_plain: false, effort: effort::left(), reserve: None }
    }

    pub fn used(&self) -> u64 {
        effort::now() - self.began
    }

    pub fn is_out_of_steps(&self, request: &Request, survey: &Survey) -> bool {
        let worth = || worth(request, survey).saturating_mul(if self.is_plain { PLAIN_FACTOR } else { 1 });
        // A program's input is unknown, so that its few instructions may have much to do.
        let goes_in_circles = || self.reserve.is_none() && request.program.is_none() && self.used() > worth();
        survey.steps >= self.steps || self.used() > self.effort || goes_in_circles()
    }

    /// What a void attempt found is not right, so a shorter one gets what it can under the new plan.
    pub fn renew(&mut self, request: &Request, survey: &Survey, is_plain: bool) {
        self.is_plain = is_plain;
        if self.reserve.is_none() {
            self.runs = most_runs(request);
        }
        if self.is_out_of_steps(request, survey) || survey.runs > self.runs {
            let (steps, runs, effort) = self.reserve.unwrap_or((self.steps, self.runs, self.used()));
            let (steps, runs, effort) =
                (steps / RESERVE_DIVISOR, runs / RESERVE_DIVISOR as usize, effort / RESERVE_DIVISOR);
            (self.steps, self.runs) = (survey.steps + steps, survey.runs + runs);
            (self.effort, self.reserve) = (self.used() + effort, Some((steps, runs, effort)));
        }
    }

    /// Allows as much again as has been used, and `more`.
    pub fn shorten(&mut self, more: u64) {
        self.effort = self.effort.min(2 * self.used() + more);
    }
}
