//! Learning where a loop that no fork closes begins, from the marks that recur in one block.

use crate::explore::paths::marks::{MarkId, Marks, Role, Tally};

/// The first visit at which a recurring mark may be a loop's head: fewer rounds are better unrolled.
const FEWEST_ROUNDS: u32 = 4;
/// Rounds at an unchanged distance, after which reads of a constant table do not hide a loop.
const STEADY_ROUNDS: u32 = 4;
/// Rounds after which a loop that only stores constants is rolled up.
const MOST_STORING_ROUNDS: u32 = 64;
/// Rounds after which a loop that leaves nothing is rolled up, for it may never end.
const MOST_IDLE_ROUNDS: u32 = 1 << 18;

/// Rounds after which a loop is rolled up even though that turns its VM registers or buffer into an array. That may
/// cost far more than the rounds do, so the lower count is only tried in a lift of its own.
const LONG_ROUNDS: u32 = 40;
const MOST_BANNED_ROUNDS: u32 = 300;

/// The work that a block has done so far.
#[derive(Clone, Copy)]
pub struct Work {
    pub terms: u64,
    pub effects: u64,
    pub rolls_up_early: bool,
}

/// What a path must do at a mark.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    GoOn,
    Merge,
    /// The mark has just been found to head a loop.
    RollUp,
}

/// Adds a mark to the trace, unless the block must end there.
#[inline]
pub fn visit(marks: &mut Marks, id: MarkId, trace: &mut Vec<MarkId>, work: Work) -> Passing {
    let (role, run) = (marks[id].role, marks.run);
    let mark = &mut marks[id].tally;
    if matches!(role, Role::Join | Role::Loop | Role::LongLoop) {
        return Passing::Merge;
    }
    let position = trace.len() as u32;
    trace.push(id);
    if mark.run != run {
        *mark = Tally { run, ..Tally::default() };
    }
    mark.count += 1;
    let most_rounds = if work.rolls_up_early { LONG_ROUNDS } else { MOST_BANNED_ROUNDS };
    let work = work.terms + if mark.count >= MOST_STORING_ROUNDS { work.effects } else { 0 };
    if mark.count > 1 {
        let distance = position - mark.position;
        mark.busy = if work > mark.work { mark.busy + 1 } else { 0 };
        mark.steady = if distance == mark.distance { mark.steady + 1 } else { 0 };
        mark.distance = distance;
    }
    (mark.position, mark.work) = (position, work);
    let is_busy = mark.busy >= FEWEST_ROUNDS - 2;
    let is_due = mark.count >= FEWEST_ROUNDS && mark.count.is_power_of_two();
    let worth_a_look =
        (is_due && (is_busy || mark.count >= MOST_IDLE_ROUNDS)) || (is_busy && mark.steady == STEADY_ROUNDS);
    let is_long = is_busy && mark.steady == most_rounds;
    let is_unrolled_far = role == Role::Banned && is_busy && mark.steady == LONG_ROUNDS;
    marks.has_long_unrolled |= is_unrolled_far;
    let is_tried = if role == Role::Banned { is_long } else { worth_a_look };
    if is_tried && heads_loop(marks, id, trace) { Passing::RollUp } else { Passing::GoOn }
}

/// Whether the marks since the last visit of `id` are one round of a loop. In a loop, all of them have recurred about
/// as often as `id`. A dispatcher recurs too, but each of its rounds fetches byte code that is new, or much rarer.
#[cold]
fn heads_loop(marks: &mut Marks, id: MarkId, trace: &[MarkId]) -> bool {
    let head = marks[id].clone();
    let start = trace.len() - 1 - head.tally.distance as usize;
    let round = &trace[start..];
    let is_rare = |other: &MarkId| {
        marks[*other].tally.count < FEWEST_ROUNDS - 1 || marks[*other].tally.count * 3 <= head.tally.count
    };
    let may_read_tables = head.tally.steady >= STEADY_ROUNDS;
    let tables = if may_read_tables { (round.len() / 32).max(2) } else { 0 };
    let is_table = |other: &MarkId| marks[*other].tally.count == 1 && marks[*other].fetched.is_some();
    // Every mark of a long round comes here, and the same few rare ones refute them all.
    let known = marks.refuters.iter().filter_map(|&position| trace.get(position).filter(|_| position >= start));
    let refutes = |rare: &[&MarkId]| rare.len() > tables || !rare.iter().all(|other| is_table(other));
    if refutes(&known.filter(|other| is_rare(other)).collect::<Vec<_>>()) {
        return false;
    }
    // Under an interpreter only a fetch names a position, so wait for one if the round has any.
    let recurs_once =
        |&other: &MarkId| marks[other].fetched.is_some() && marks[other].tally.count.abs_diff(head.tally.count) <= 1;
    if head.fetched.is_none() && round.iter().rev().any(recurs_once) {
        return false;
    }
    let mut refuters = Vec::new();
    for position in (start..trace.len()).rev().filter(|&position| is_rare(&trace[position])) {
        let is_enough = !is_table(&trace[position]);
        if is_enough {
            refuters.clear();
        }
        refuters.push(position);
        if is_enough || refuters.len() > tables {
            marks.refuters = refuters;
            return false;
        }
    }
    marks.set_role(id, if head.role == Role::Banned { Role::LongLoop } else { Role::Loop });
    marks.rounds.insert(id, round.to_vec());
    true
}

/// Stops trying the loop that `id` heads, at any of its marks.
pub fn ban(marks: &mut Marks, id: MarkId) {
    for other in marks.rounds.remove(&id).unwrap_or_default() {
        if other == id || marks[other].role == Role::Passed {
            marks.set_role(other, Role::Banned);
        }
    }
}
