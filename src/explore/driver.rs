//! Makes attempts, and adds their lessons to the plan, until one teaches nothing new.

use super::cause::Cause;
use super::engine::{Allowance, Engine, FILLS, worth};
use super::evidence::Evidence;
use super::evidence::seen::Read;
use super::evidence::survey::Survey;
use super::learn::{Learner, calls, changes, constants, control, extents, pointees, returns, scratch};
use super::paths::code::Trail;
use super::plan::{Choice, Class, Lesson, Plan, Reason};
use super::request::Request;
use super::{explain, findings};
use crate::ir::Flow;
use crate::memory::Extents;
use crate::{Advice, Assumption, Image, Unresolved, VirtualMachine, effort};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

const THAWED_DIVISOR: u64 = 32;
/// The part of the budget that unrolling a whole program may take, before it is tried with its loops rolled up.
const UNROLLING_DIVISOR: u64 = 3;
/// A whole program that unrolls to more than this takes long to simplify, and cannot be read.
const MOST_UNROLLED_TERMS: usize = 30_000;

pub struct Explored {
    pub flow: Flow,
    /// The memory that the flow refers to.
    pub image: Image,
    /// How many bytes of arguments the function removes from the stack.
    pub popped_bytes: u64,
    /// A bit for each register that it may leave changed: the general ones, and from 16 the vectors.
    pub changed_registers: u32,
    /// The positions in locals where the original keeps a return address or a saved register for a while, and those
    /// between two locals, which the result may join.
    pub links: Extents,
    /// Whether any path leaves something of its own in the result register.
    pub returns_value: bool,
    pub assumptions: Vec<Assumption>,
    /// Writable memory whose value the result relies on, as data or as code.
    pub pinned: Extents,
    pub may_need_startup: bool,
    pub has_long_unrolled: bool,
    /// It got stuck inside a callee that might as well stay a call, or ran into a limit in what looks like plain code.
    pub may_be_plain: bool,
    /// It is a whole program with loops that were unrolled, and might be rolled up.
    pub may_merge_early: bool,
    pub is_cut_short: bool,
    pub is_postponed: bool,
    pub needs_blocks: bool,
    /// The limit on blocks that the last attempt had.
    pub most_blocks: usize,
    pub may_recurse: bool,
    pub advice: Vec<Advice>,
    pub vm: VirtualMachine,
    pub choices: Vec<crate::Choice>,
    pub stuck: Vec<Unresolved>,
    pub plan: Plan,
    /// Frozen data that a call leaves changed, so that the result may be right only for the first call.
    pub left_changed: Extents,
    pub entropy: Extents,
    /// The imports that were carried out.
    pub carried_out: Vec<String>,
    /// The writable sections in which both code and stores were seen.
    pub own_sections: Extents,
    pub leavings: BTreeMap<u64, crate::boundary::Leaving>,
    pub native: Trail,
    /// The instructions at which byte code returns.
    pub returns: BTreeSet<u64>,
    pub steps: u64,
    /// The effort that code of this size is worth.
    pub worth: u64,
    live_terms: usize,
}

/// The plan for the next attempt, while this one still runs under the old.
struct Revision {
    plan: Plan,
    /// Those whose lessons make this attempt void.
    objecting: BTreeSet<Learner>,
}

impl Revision {
    fn add(&mut self, learner: Learner, lessons: Vec<Choice>) {
        for (lesson, reason) in lessons {
            // The attempt has presumed byte code already, so confirming it changes nothing there.
            let confirms = matches!(lesson, Lesson::Memory(_, Class::ByteCode));
            if self.plan.learn(lesson, reason) && !confirms {
                log::debug!("learnt {:x?}", self.plan.choices().last());
                self.objecting.insert(learner);
            }
        }
    }

    /// Whether the attempt is void, counting what the engine learnt while it ran.
    fn voids(&mut self, engine: &mut Engine) -> bool {
        if let Some((learner, lessons)) = engine.restart.take() {
            self.add(learner, lessons);
            self.objecting.insert(learner);
        }
        !self.objecting.is_empty()
    }
}

/// `progress` is told the instructions run and the blocks alive.
pub fn explore(request: &Request, mut plan: Plan, progress: &mut dyn FnMut(u64, usize)) -> Explored {
    let first_plan = plan.clone();
    let (mut survey, mut spent) = (Survey::default(), BTreeMap::<Learner, u32>::new());
    let (mut settled, mut given_up) = (FxHashMap::<u64, Read>::default(), None);
    let mut allowance = Allowance::of(request);
    let is_unrolled = request.program.is_some() && !plan.merges_early;
    if is_unrolled {
        allowance.shorten(effort::left() / UNROLLING_DIVISOR);
    }
    // Plain code needs no start-up, so nothing is gained by cutting its lift short.
    let unhurried = request.full_limits.map(|limits| Request { limits, full_limits: None, ..request.clone() });
    loop {
        let request = unhurried.as_ref().filter(|_| plan.is_plain).unwrap_or(request);
        allowance.renew(request, &survey, plan.is_plain);
        let mut engine = Engine::new(request, &plan, survey, progress);
        engine.allowance = allowance;
        engine.seen.reads.clone_from(&settled);
        engine.given_up.clone_from(&given_up);
        let mut revision = Revision { plan: plan.clone(), objecting: BTreeSet::new() };
        engine.follow_paths();
        // Unrolling a whole program gives the plainest result or a hopeless one.
        if is_unrolled && engine.exhausted().is_some() {
            log::debug!("unrolling gives up: {:?}", engine.exhausted());
            let mut plan = first_plan;
            plan.learn(Lesson::MergeEarly, Reason::BudgetSpent);
            return explore(request, plan, progress);
        }
        if let Some(explored) = review(request, &mut engine, &mut revision) {
            if !explored.may_merge_early || explored.live_terms <= MOST_UNROLLED_TERMS {
                return explored;
            }
            let mut plan = first_plan;
            plan.learn(Lesson::MergeEarly, Reason::Smaller);
            let rolled = explore(request, plan, progress);
            return if rolled.stuck.is_empty() && rolled.live_terms < explored.live_terms { rolled } else { explored };
        }
        log::debug!("attempt void after {} instructions: {:?}", engine.survey.steps, revision.objecting);
        let (mut reads, is_more_settled) = (engine.seen.reads, revision.plan.settled != plan.settled);
        survey = engine.survey;
        if revision.plan.memory.ranges(Class::Changing).ne(plan.memory.ranges(Class::Changing)) {
            // With its byte code thawed the code is lifted as the interpreter that it is, which is soon done or never.
            let thawed = revision.plan.memory.ranges(Class::Changing).collect::<Vec<_>>();
            if survey.is_interpreted() && thawed.iter().any(|range| revision.plan.is_walked(range)) {
                allowance.shorten(request.limits.effort() / THAWED_DIVISOR);
            }
            survey.forget_control();
        }
        if revision.plan.is_plain && !plan.is_plain {
            survey.forget_control();
        }
        plan = revision.plan;
        if is_more_settled {
            reads.retain(|at, _| plan.settled.contains(at));
            reads.values_mut().for_each(|read| read.is_settled = true);
            settled = reads;
        }
        for learner in revision.objecting {
            let attempts = spent.entry(learner).or_default();
            *attempts += 1;
            if *attempts >= learner.budget() {
                given_up = Some(Cause::Unsettled { subject: learner.subject(), attempts: *attempts });
            }
            match learner {
                // A loop that was unrolled to keep memory tracked may stay a loop now.
                Learner::Extents | Learner::Scratch => survey.marks.forget_roles(),
                Learner::Constants if *attempts >= constants::PRESUMING_ATTEMPTS => {
                    plan.learn(Lesson::StopPresuming, Reason::BudgetSpent);
                }
                _ => {}
            }
        }
    }
}

/// The result of the paths that were followed, unless a learner objects. The cheap reviews come first, since an objection saves the rest.
fn review(request: &Request, engine: &mut Engine, revision: &mut Revision) -> Option<Explored> {
    if revision.voids(engine) {
        return None;
    }
    revision.add(Learner::Scratch, scratch::review(&engine.evidence()));
    if revision.voids(engine) {
        return None;
    }
    revision.add(Learner::Constants, constants::review(&engine.evidence(), &revision.plan));
    revision.add(Learner::Calls, calls::review(&engine.evidence()));
    revision.add(Learner::Calls, super::learn::results::review(&engine.evidence()));
    revision.add(Learner::Calls, super::learn::polling::review(&engine.evidence()));
    revision.objecting.extend(returns::has_missed_a_site(&engine.evidence()).then_some(Learner::Returns));
    if revision.voids(engine) {
        return None;
    }
    engine.join_tails();
    if revision.voids(engine) {
        return None;
    }
    revision.add(Learner::Constants, constants::review(&engine.evidence(), &revision.plan));
    let live = engine.liveness(&revision.plan);
    let mut changes = changes::review(&engine.evidence(), &revision.plan, &live, request.started.as_ref());
    revision.add(Learner::Constants, std::mem::take(&mut changes.lessons));
    revision.add(Learner::Constants, changes::decrypted(&engine.evidence(), &live));
    revision.add(Learner::Calls, engine.calls_with_float_results(&live));
    revision.add(Learner::Calls, engine.needs_whole_vectors(|half| live.has(half)));
    revision.add(Learner::Constants, constants::hidden_operands(&engine.evidence(), &revision.plan, &live));
    if revision.voids(engine) {
        return None;
    }
    let mut reached = match request.program {
        Some(program) => pointees::review(&engine.evidence(), program, &live),
        None => extents::review(&engine.evidence(), &live),
    };
    revision.add(Learner::Extents, std::mem::take(&mut reached.lessons));
    if revision.voids(engine) {
        return None;
    }

    revision.add(Learner::Constants, changes::restored(&engine.evidence()));
    if revision.voids(engine) {
        return None;
    }

    let evidence = Evidence { plan: &revision.plan, ..engine.evidence() };
    let assumptions = findings::assumptions(&evidence, &live, &reached.guessed, &changes);
    let (may_need_startup, advice) = (evidence.may_need_startup(), findings::shared_state(&evidence));
    let (vm, pinned) = (findings::virtual_machine(&evidence), findings::pinned(&evidence, &changes.entropy));
    let (choices, stuck) = (explain::choices(&evidence), explain::stuck(&evidence));
    let own_sections = findings::own_sections(&evidence);
    let fills = FILLS.iter().filter(|_| engine.seen.fills).map(|&name| name.to_owned());
    let carried_out = fills.chain(engine.seen.carried_out.iter().cloned()).collect();
    let (plan, left_changed) = (revision.plan.clone(), engine.seen.left_changed.clone());
    let (mut links, locals) = (engine.seen.links.clone(), plan.frame.ranges(Class::Real).collect::<Vec<_>>());
    locals.windows(2).for_each(|pair| _ = links.insert(pair[0].end..pair[1].start));
    let changed_registers = engine.seen.changed_registers;
    let (popped_bytes, returns_value) = (engine.seen.popped_bytes, engine.seen.returns_value);
    let labels = engine.seen.returns.iter().flat_map(|it| it.sites.iter().map(|site| site.offset())).collect();
    let (native, steps) = (engine.survey.code.trail(request.boundary.address, labels), engine.survey.steps);
    let returns = engine.survey.returns.fetchers.clone();
    let has_long_unrolled = engine.survey.marks.has_long_unrolled;
    let (runs, marks, effort) = (engine.survey.runs, engine.survey.marks.count(), engine.allowance.used());
    log::debug!(
        "explored {steps} instructions, {runs} blocks, {marks} marks, effort {effort}: {:?}",
        engine.exhausted()
    );
    let is_postponed = engine.exhausted() == Some(Cause::Postponed);
    let is_cut_short = is_postponed || matches!(engine.exhausted(), Some(Cause::Limit { .. }));
    let needs_blocks = matches!(engine.exhausted(), Some(Cause::Limit { what: "blocks", .. }));
    let may_merge_early = request.program.is_some() && !plan.merges_early && control::has_crowds(&engine.evidence());
    let may_recurse = returns::is_suspected(&revision.plan, &engine.survey);
    let is_stuck_in_callee = engine.evidence().graph.blocks().any(|(_, block)| block.body.stuck_in.is_some());
    let may_be_plain =
        (is_stuck_in_callee && engine.shows_no_protection()) || (is_cut_short && engine.looks_unprotected());
    let flow = engine.resolve(&revision.plan, &live, reached.anchors);
    let mut image = request.image.clone();
    if let Some(program) = request.program {
        image.patch(program.areas.literals.start, &engine.seen.literals.bytes);
        engine
            .seen
            .literals
            .binary_ranges(program.areas.literals.start)
            .for_each(|range| _ = reached.objects.insert(range));
        // What happens to lie in the slack means nothing to the result.
        let spare = reached.slack.ranges().iter().flat_map(Clone::clone).filter(|&at| !reached.objects.contains(at));
        spare.for_each(|at| _ = image.patch(at, &[0]));
        reached.objects.include(&reached.slack);
        image.bound_variables(reached.objects.ranges());
    }
    Some(Explored {
        flow,
        entropy: changes.entropy,
        has_long_unrolled,
        may_be_plain,
        may_merge_early,
        is_cut_short,
        needs_blocks,
        most_blocks: request.limits.blocks,
        is_postponed,
        may_recurse,
        image,
        choices,
        stuck,
        plan,
        left_changed,
        carried_out,
        own_sections,
        pinned,
        popped_bytes,
        changed_registers,
        links,
        returns_value,
        assumptions,
        may_need_startup,
        advice,
        vm,
        leavings: engine.seen.leavings.clone(),
        native,
        returns,
        steps,
        worth: worth(request, &engine.survey),
        live_terms: live.terms.len(),
    })
}
