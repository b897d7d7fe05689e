//! Lifting again: without an assumption that the check has broken, and with more of them if the result is poor.
//!
//! The first lift takes nothing on trust that the file gives a reason to doubt. Only if that leaves the result partial,
//! or still an interpreter, is start-up run, and then the doubtful data trusted. The best result is kept, and of two
//! that are as good, the one that assumes less.

use super::once::{Ground, Job};
use super::{Lifted, Phase, protections};
use crate::check::Broken;
use crate::explore::{Class, Lesson, Plan, Reason, local_positions};
use crate::ir::Storage;
use crate::memory::Extents;
use crate::{Advice, Error, Image, Verdict, effort, startup};
use std::ops::Range;

/// Each takes a whole lift. A result that still fails after this many is reported as failed.
const MOST_WITHDRAWALS: usize = 4;
/// A lift that may be the wrong one to make stops at this many blocks. Few protected functions have more.
pub const BRIEF_BLOCKS: usize = 2500;
/// Each virtual instruction of recursive byte code is explored only a few times, so this part of the budget will do.
const RECURSION_DIVISOR: u64 = 10;
/// No more operations than this read as well unrolled.
const SHORT_RESULT: usize = 64;

/// `asked` holds the user's own choices.
pub fn best(job: &mut Job, image: &Image, asked: &Plan) -> Result<Lifted, Error> {
    if job.options.startup {
        let ground = start(job, image);
        return settle(job, &ground, trusting(asked, &ground, &Extents::default()));
    }
    let (mut ground, can_start) = (Ground::of(image), can_start(job, image));
    let (mut best, mut as_plain) = match open(job, &ground, asked)? {
        Opening::Done(lifted) => return Ok(lifted),
        Opening::Doubtful { first, as_plain } => (first, as_plain),
    };
    let mut asked = asked.clone();
    // A reading that is used may only pick which of its own bytes the protector sums. The check tries other readings.
    if protections::uses_clock(&best).is_some_and(|is_used| !is_used || job.may_improve(&best)) {
        let mut plan = asked.clone();
        plan.learn(Lesson::IgnoreClock, Reason::ProtectorsClock);
        let lifted = settle(job, &ground, plan.clone())?;
        if lifted.faults() <= best.faults() && !lifted.failed_check() {
            (asked, best) = (plan, lifted);
        }
    }
    if let Some(parameter) = best.leads.state.filter(|_| job.is_patient()) {
        asked.learn(Lesson::Isolate(parameter), Reason::InterpreterRemained);
        best = better(best, settle(job, &ground, asked.clone())?);
    }
    let (mut has_doubts, mut own_sections) = (has_doubts(&best), best.leads.own_sections.clone());
    let has_calls = !best.function().declarations.callees.is_empty();
    let may_need_startup = best.leads.may_need_startup || (best.report.interpreter.is_some() && has_calls);
    if job.may_improve(&best) && may_need_startup && can_start {
        let started = start(job, image);
        if started.started.as_ref().is_some_and(|written| !written.ranges().is_empty()) {
            let lifted = settle(job, &started, asked.clone())?;
            own_sections.include(&lifted.leads.own_sections);
            (ground, has_doubts, best) = (started, true, better(best, lifted));
        }
    }
    if job.may_improve(&best) && has_doubts {
        best = better(best, settle(job, &ground, trusting(&asked, &ground, &Extents::default()))?);
    }
    if job.may_improve(&best) && !own_sections.ranges().is_empty() {
        let file = Ground::of(image);
        for ground in [&file].into_iter().chain(ground.started.is_some().then_some(&ground)) {
            best = better(best, settle(job, ground, trusting(&asked, ground, &own_sections))?);
            if !job.may_improve(&best) {
                break;
            }
        }
    }
    let has_vm = best.report.interpreter.is_some() || !best.report.vm.program_counters.is_empty();
    if job.may_improve(&best) && has_vm && !best.leads.plan.is_plain {
        let plan = if has_doubts { trusting(&asked, &ground, &Extents::default()) } else { asked.clone() };
        best = recursive(job, &ground, plan)?.unwrap_or(best);
    }
    if as_plain.is_none() {
        as_plain = plain(job, image, &asked, &best)?;
    }
    if let Some(lifted) = as_plain.filter(|lifted| lifted.report.interpreter.is_none()) {
        best = better(best, lifted);
    }
    let is_long = best.leads.has_long_unrolled && best.function().instructions.len() > SHORT_RESULT;
    if is_long
        && job.is_patient()
        && !best.is_poor()
        && !best.leads.plan.recurses
        && best.leads.started == ground.started
    {
        let mut plan = best.leads.plan.clone();
        plan.learn(Lesson::RollUpEarly, Reason::Smaller);
        let rolled = settle_briefly(job, &ground, plan)?;
        if !rolled.is_poor() && 2 * rolled.function().instructions.len() <= best.function().instructions.len() {
            best = rolled;
        }
    }
    if best.is_poor() && may_need_startup && job.options.no_startup {
        best.report.advice.push(Advice::Startup);
    }
    Ok(best)
}

fn can_start(job: &Job, image: &Image) -> bool {
    !job.options.no_startup
        && image.loaded().is_none_or(|loaded| loaded.stop.is_none())
        && !image.listed().is_excerpt
        && !image.listed().is_dump
}

#[expect(clippy::large_enum_variant, reason = "there is one for each lift")]
enum Opening {
    Done(Lifted),
    /// The lift that takes least on trust, and the plain one if that has been tried.
    Doubtful {
        first: Lifted,
        as_plain: Option<Lifted>,
    },
}

/// Makes the first lift briefly, so that a large one is made only once the cheaper ways have failed.
fn open(job: &mut Job, ground: &Ground, asked: &Plan) -> Result<Opening, Error> {
    let (image, can_start) = (&ground.image, can_start(job, &ground.image));
    job.is_tentative = can_start;
    let brief = settle_briefly(job, ground, asked.clone())?;
    job.is_tentative = false;
    let mut as_plain = if brief.leads.is_cut_short { plain(job, image, asked, &brief)? } else { None };
    if let Some(lifted) = as_plain.take_if(|lifted| !lifted.is_poor()) {
        return Ok(Opening::Done(lifted));
    }
    let needs_blocks = brief.leads.needs_blocks && brief.is_poor() && job.limits.blocks > brief.leads.most_blocks;
    if !needs_blocks && !brief.leads.is_postponed {
        return Ok(Opening::Doubtful { first: brief, as_plain });
    }
    let mut plan = asked.clone();
    // An interpreter whose tables start-up has yet to fill would take up all the limits.
    if can_start && brief.leads.may_need_startup {
        let lifted = after_startup(job, image, asked, &brief.leads.plan)?;
        if !lifted.is_poor() && !lifted.report.vm.program_counters.is_empty() {
            return Ok(Opening::Done(lifted));
        }
        keep_plain(&mut plan, &lifted);
    }
    Ok(Opening::Doubtful { first: settle(job, ground, plan)?, as_plain })
}

/// A lift that takes the code for what a compiler wrote, if `earlier` is poor and gives reason to.
fn plain(job: &mut Job, image: &Image, asked: &Plan, earlier: &Lifted) -> Result<Option<Lifted>, Error> {
    let mut plan = asked.clone();
    plan.learn(Lesson::Plain, Reason::NoProtection);
    let is_promising = earlier.is_poor() && earlier.leads.may_be_plain && effort::left() > 0;
    is_promising.then(|| settle(job, &Ground::of(image), plan)).transpose()
}

/// A trusting lift after start-up. A slow VM would run to its end only to learn again which data its jumps need, so
/// that comes from the `earlier` plan.
fn after_startup(job: &mut Job, image: &Image, asked: &Plan, earlier: &Plan) -> Result<Lifted, Error> {
    let started = start(job, image);
    let mut plan = trusting(asked, &started, &Extents::default());
    let needed = earlier.ever(Class::Constant, |reason| reason == Reason::NeededForJump);
    for range in needed.ranges().iter().filter(|range| earlier.memory.covers(range, Class::Constant)) {
        plan.learn(Lesson::Memory(range.clone(), Class::Constant), Reason::NeededForJump);
    }
    settle(job, &started, plan)
}

fn start(job: &mut Job, image: &Image) -> Ground {
    job.tell(Phase::Startup, 0, 0);
    let run = |argv: &[String]| startup::run(image, job.boundary.address, argv, job.options.limits.startup_steps);
    let mut started = run(&job.options.argv);
    // Many programs only print their usage when they have no argument.
    if started.has_ended && job.options.argv.is_empty() && !job.options.startup {
        started = Some(run(&["1".to_owned()])).filter(|again| again.early_stop.is_none()).unwrap_or(started);
    }
    let (assumptions, mut written) = (started.assumptions(), Extents::from_iter(started.written));
    written.insert(started.heap);
    let earlier = Ground::of(image);
    written.include(&earlier.started.unwrap_or_default());
    let assumptions = [earlier.assumptions, assumptions].concat();
    Ground { image: started.image, started: Some(written), assumptions, steps: started.steps }
}

pub fn trusting(asked: &Plan, ground: &Ground, own_sections: &Extents) -> Plan {
    let mut plan = asked.clone();
    plan.learn(Lesson::Trust, Reason::InterpreterRemained);
    let has = |kind| ground.assumptions.iter().any(|assumption| assumption.kind == kind);
    if has("startup") && !has("startup-stopped") {
        plan.learn(Lesson::Arrived, Reason::InterpreterRemained);
    }
    for range in ground.started.iter().flat_map(Extents::ranges) {
        plan.learn(Lesson::Memory(range.clone(), Class::Constant), Reason::WrittenByStartup);
    }
    for range in own_sections.ranges() {
        plan.learn(Lesson::Memory(range.clone(), Class::Private), Reason::ProtectorsSection);
    }
    plan
}

/// Whether data was left a variable that a trusting lift might freeze.
fn has_doubts(lifted: &Lifted) -> bool {
    let is_doubt = |reason: &Reason| {
        matches!(reason, Reason::Exported | Reason::PassedOn(_) | Reason::NotDispatched | Reason::IndexedStore(_))
    };
    lifted.leads.plan.choices().iter().any(|(_, reason)| is_doubt(reason))
}

impl Lifted {
    /// Less is better.
    pub(super) fn faults(&self) -> [bool; 3] {
        [self.failed_check(), !self.is_complete(), self.report.interpreter.is_some()]
    }

    pub(super) fn is_poor(&self) -> bool {
        self.faults().contains(&true)
    }
}

impl Job<'_> {
    fn may_improve(&self, lifted: &Lifted) -> bool {
        lifted.is_poor() && self.is_patient()
    }
}

fn better(earlier: Lifted, later: Lifted) -> Lifted {
    if later.faults() < earlier.faults() { later } else { earlier }
}

/// A good result for byte code that calls itself, if it does. Only the check can tell that its returns were found.
fn recursive(job: &mut Job, ground: &Ground, mut plan: Plan) -> Result<Option<Lifted>, Error> {
    plan.learn(Lesson::Recurses, Reason::InterpreterRemained);
    // Return addresses that other lifts have read through are mere numbers in this one.
    let corrections = std::mem::take(&mut job.corrections);
    let lifted =
        effort::within(job.limits.effort() / RECURSION_DIVISOR, || briefly(job, |job| withdraw(job, ground, plan)))?;
    job.corrections = corrections;
    let has_passed = lifted.report.check.as_ref().is_some_and(|check| check.verdict == Verdict::Passed);
    let has_returns = lifted.report.assumptions.iter().any(|it| it.kind == "returns");
    Ok((has_passed && has_returns && !lifted.is_poor()).then_some(lifted))
}

fn briefly<T>(job: &mut Job, lift: impl FnOnce(&mut Job) -> T) -> T {
    let earlier = job.limits.blocks;
    job.limits.blocks = earlier.min(BRIEF_BLOCKS);
    let lifted = lift(job);
    job.limits.blocks = earlier;
    lifted
}

fn settle_briefly(job: &mut Job, ground: &Ground, plan: Plan) -> Result<Lifted, Error> {
    briefly(job, |job| settle(job, ground, plan))
}

/// Lifts under `plan`, with the stack of calls in memory if the byte code turns out to recurse.
fn settle(job: &mut Job, ground: &Ground, mut plan: Plan) -> Result<Lifted, Error> {
    plan.suspects_recursion = !plan.recurses;
    let lifted = withdraw(job, ground, plan.clone())?;
    if !lifted.leads.may_recurse {
        return Ok(lifted);
    }
    plan.suspects_recursion = false;
    recursive(job, ground, plan.clone())?.map_or_else(|| withdraw(job, ground, plan), Ok)
}

/// Lifts under `plan`, and again without each assumption that turns out false.
fn withdraw(job: &mut Job, ground: &Ground, mut plan: Plan) -> Result<Lifted, Error> {
    let mut best = job.lift(ground, plan.clone())?;
    let is_brief = job.limits != job.options.limits;
    for _ in 0..MOST_WITHDRAWALS {
        if best.leads.may_recurse || (is_brief && best.leads.is_cut_short) || (best.is_poor() && !job.is_patient()) {
            break;
        }
        let mut is_news = job.correct(&best);
        for lesson in withdrawals(&best) {
            is_news |= plan.learn(lesson, Reason::Refuted);
        }
        if !is_news {
            break;
        }
        keep_plain(&mut plan, &best);
        best = job.lift(ground, plan.clone())?;
    }
    Ok(best)
}

/// That code is plain takes long to learn, and holds all the more with less on trust.
fn keep_plain(plan: &mut Plan, earlier: &Lifted) {
    if earlier.leads.plan.is_plain {
        plan.learn(Lesson::Plain, Reason::NoProtection);
    }
}

fn withdrawals(lifted: &Lifted) -> Vec<Lesson> {
    let (plan, check) = (&lifted.leads.plan, lifted.report.check.as_ref());
    let is_users = |range: &Range<u64>| {
        [Class::Private, Class::Constant]
            .iter()
            .any(|&class| plan.ever(class, |why| why == Reason::Asked).overlaps(range))
    };
    let thaw = |ranges: &[Range<u64>]| {
        let class = |range| if plan.memory.covers(range, Class::Scratch) { Class::Mirrored } else { Class::Changing };
        ranges
            .iter()
            .filter(|range| !is_users(range))
            .map(|range| Lesson::Memory(range.clone(), class(range)))
            .collect()
    };
    if lifted.failed_check() && !lifted.leads.entropy.ranges().is_empty() {
        return thaw(lifted.leads.entropy.ranges());
    }
    match check.and_then(|check| check.mismatch.as_ref()?.broken.as_ref()) {
        Some(Broken::Frozen(ranges) | Broken::Private(ranges)) => thaw(ranges),
        Some(Broken::Extent { storage: Storage::Local { offset }, offsets }) => {
            vec![Lesson::Local(local_positions(offset + offsets.start.min(0)..offset + offsets.end.max(1)))]
        }
        Some(_) => Vec::new(),
        // A pointer may reach what was taken for an interpreter's state.
        None if lifted.failed_check() && lifted.report.vm.program_counters.is_empty() => {
            let state = plan.memory.ranges(Class::Scratch).map(|range| Lesson::Memory(range, Class::Changing));
            state.chain::<Vec<_>>(thaw(lifted.leads.left_changed.ranges())).collect()
        }
        // Only the check's second call vouches for data that the first leaves changed.
        None if check.is_some_and(|check| check.verdict == Verdict::Passed && !check.doubts_changes) => Vec::new(),
        None if lifted.image.listed().is_excerpt || plan.is_trusting => Vec::new(),
        None => thaw(lifted.leads.left_changed.ranges()),
    }
}
