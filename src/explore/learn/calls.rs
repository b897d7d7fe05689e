//! Learning which calls stay calls.

use crate::explore::evidence::Evidence;
use crate::explore::paths::state::ActiveCall;
use crate::explore::plan::{Choice, Lesson, Reason};

pub const BUDGET: u32 = 32;
/// A function that is active this often, with forks in between, is recursive; and this often in any case. A call that
/// is kept by mistake is still right.
const RECURSIVE_CALLS: usize = 2;
const DEEPEST_CALLS: usize = 256;

/// Whether a call of `target`, made `depth` forks deep, is a recursion that following would never get out of.
pub fn is_recursive(calls: &[ActiveCall], target: u64, depth: u32) -> bool {
    let active = || calls.iter().filter(|call| call.target == target);
    // Functions that were merged into one call it with a constant that picks the part: that is no recursion.
    active().filter(|call| call.depth < depth).count() >= RECURSIVE_CALLS || active().count() >= DEEPEST_CALLS
}

/// For an attempt that has grown large. Following a statically linked library would spend the whole budget on a
/// partial result.
pub fn stuck_callees(evidence: &Evidence) -> Vec<Choice> {
    let stuck = evidence.graph.blocks().filter_map(|(_, block)| block.body.stuck_in);
    let new =
        stuck.filter(|callee| !evidence.plan.kept_calls.contains(callee) && !evidence.plan.followed.contains(callee));
    new.map(|callee| (Lesson::KeepCall(callee), Reason::StuckInside)).collect()
}

/// The imports that were carried out to no purpose, and the callees that proved recursive.
pub fn review(evidence: &Evidence) -> Vec<Choice> {
    let seen = evidence.seen;
    let unraised = seen.installed_signals.difference(&seen.raised_signals);
    let mut lessons: Vec<Choice> = unraised.map(|&number| (Lesson::RealSignal(number), Reason::NeverRaised)).collect();
    if !seen.carried_out.is_empty() && !evidence.survey.may_be_interpreted() && !evidence.plan.is_whole_program() {
        lessons.push((Lesson::KeepAllocations, Reason::NoInterpreter));
    }
    if seen.fills && !evidence.survey.may_be_interpreted() {
        lessons.push((Lesson::KeepFills, Reason::NoInterpreter));
    }
    lessons.extend(seen.recursive.iter().map(|&callee| (Lesson::KeepCall(callee), Reason::Recursive)));
    lessons
}
