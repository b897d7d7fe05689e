//! Learning whether a function with no signature returns its result in `xmm0` rather than `rax`.
//!
//! Compilers leave no dead code. So a write to one of the two that reaches a return, and that nothing else reads, was
//! made for the caller. That is ordinary liveness, over the instructions that ran.

use crate::explore::evidence::Evidence;
use crate::explore::plan::{Choice, Lesson, Reason};
use crate::x86::{Instruction, Usage};
use iced_x86::FlowControl;
use rustc_hash::{FxHashMap, FxHashSet};

/// How a register's value goes on to the caller. A callee's result may merely be left lying there.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Returned {
    #[default]
    Never,
    FromCallee,
    Directly,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Fate {
    is_read: bool,
    returned: Returned,
}

struct Step {
    usage: [Usage; 2],
    flow: FlowControl,
    successors: Vec<usize>,
    /// It goes to code that was not followed, which may read and write both registers.
    calls_out: bool,
    /// The next instruction reads the flags, so this one is needed whatever becomes of its register.
    is_tested: bool,
}

pub fn review(evidence: &Evidence) -> Vec<Choice> {
    let (seen, code) = (evidence.seen, &evidence.survey.code);
    let may_be_float = seen.is_result_open
        && !evidence.plan.returns_float
        && !evidence.plan.returns_long_double
        && evidence.bits() == 64;
    if !may_be_float || !(seen.leaves_only_float || code.instructions().any(Instruction::sets_first_vector)) {
        return Vec::new();
    }
    let steps = steps(code.instructions().collect(), code.jumps());
    let [integer, float] = [0, 1].map(|register| best_witness(&steps, register));
    // An interpreter's handlers write every register for no reason that shows here.
    let is_shown =
        float > integer && (float == Returned::Directly || !seen.returns_value) && !evidence.survey.is_interpreted();
    let is_left = seen.leaves_only_float && integer != Returned::Directly;
    Vec::from_iter((is_shown || is_left).then_some((Lesson::ReturnsFloat, Reason::ResultRegister)))
}

fn steps(mut instructions: Vec<&Instruction>, jumps: &FxHashSet<(u64, u64)>) -> Vec<Step> {
    instructions.sort_unstable_by_key(|it| it.address());
    instructions.dedup_by_key(|it| it.address());
    let index_of = |address| instructions.binary_search_by_key(&address, |it| it.address()).ok();
    let mut targets: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    jumps.iter().for_each(|&(from, to)| targets.entry(from).or_default().extend(index_of(to)));
    let is_call = |it: &&&Instruction| matches!(it.flow(), FlowControl::Call | FlowControl::IndirectCall);
    let return_sites: FxHashSet<usize> =
        instructions.iter().filter(is_call).filter_map(|it| index_of(it.next())).collect();
    let step = |it: &&Instruction| {
        let (flow, next) = (it.flow(), index_of(it.next()));
        let successors =
            if it.ends_run() { targets.remove(&it.address()).unwrap_or_default() } else { Vec::from_iter(next) };
        let leaves = !matches!(flow, FlowControl::Next | FlowControl::Return | FlowControl::ConditionalBranch);
        let calls_out = leaves && successors.iter().all(|to| return_sites.contains(to));
        let is_tested = next.is_some_and(|next| instructions[next].reads_flags());
        Step { usage: it.use_of_result_registers(), flow, successors, calls_out, is_tested }
    };
    instructions.iter().map(step).collect()
}

/// The best way in which an otherwise useless write to `rax` (0) or `xmm0` (1) reaches the caller.
fn best_witness(steps: &[Step], register: usize) -> Returned {
    let after = |fates: &[Fate], step: &Step| {
        let joined = step.successors.iter().fold(Fate::default(), |all, &next| Fate {
            is_read: all.is_read || fates[next].is_read,
            returned: all.returned.max(fates[next].returned),
        });
        match step.flow {
            FlowControl::Return if step.successors.is_empty() => Fate { is_read: false, returned: Returned::Directly },
            FlowControl::Return => Fate { returned: joined.returned.min(Returned::FromCallee), ..joined },
            _ => joined,
        }
    };
    let is_update = |step: &Step| step.usage[register].is_destination && (register == 1 || !step.is_tested);
    let mut predecessors = vec![Vec::new(); steps.len()];
    steps
        .iter()
        .enumerate()
        .for_each(|(from, step)| step.successors.iter().for_each(|&to| predecessors[to].push(from)));
    let (mut fates, mut pending) = (vec![Fate::default(); steps.len()], Vec::from_iter(0..steps.len()));
    while let Some(index) = pending.pop() {
        let (step, later) = (&steps[index], after(&fates, &steps[index]));
        let Usage { reads, writes, .. } = step.usage[register];
        let fate = match (reads, writes) {
            _ if step.calls_out => Fate { is_read: true, returned: Returned::Never },
            (true, _) if is_update(step) => later,
            (true, false) => Fate { is_read: true, ..later },
            (_, true) => Fate { is_read: reads, returned: Returned::Never },
            (false, false) => later,
        };
        if std::mem::replace(&mut fates[index], fate) != fate {
            pending.extend(&predecessors[index]);
        }
    }
    let written = steps.iter().filter(|step| is_update(step)).map(|step| after(&fates, step));
    written.filter(|fate| !fate.is_read).map(|fate| fate.returned).max().unwrap_or_default()
}
