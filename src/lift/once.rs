//! One lift under one plan: explore, simplify and check.

use super::callees::Part;
use super::interpreter::Interpreter;
use super::{Lifted, Phase, Progress, callees, infer, interpreter, missing};
use crate::analysis::{Mentions, Spelling};
use crate::boundary::Boundary;
use crate::check::Broken;
use crate::explore::{Class, Explored, Plan, Request, Trail, explore, frame_offset};
use crate::ir::{Exit, Function};
use crate::memory::Extents;
use crate::program::Program;
use crate::types::Types;
use crate::{Assumption, Error, Image, Limits, Options, Report, Unresolved, check, effort, passes};
use std::collections::BTreeSet;

/// Lifts are begun until they have taken what one is worth, and this fraction of the budget.
const RETRYING_DIVISOR: u64 = 5;
/// The passes get this fraction of the budget even if it is spent, and this one for a fragment.
const PASSES_DIVISOR: u64 = 12;
const FRAGMENT_DIVISOR: u64 = 48;
/// A result that was cut short gets this fraction of the check.
const PARTIAL_CHECK_DIVISOR: u64 = 16;

/// What every lift of one request shares.
pub struct Job<'a> {
    pub options: &'a Options,
    /// Those of `options`, unless a lift is only worth a part of them.
    pub limits: Limits,
    /// Whether this is the first lift, which is cut short so that start-up is tried in good time.
    pub is_tentative: bool,
    pub types: Types,
    pub boundary: Boundary,
    pub program: Option<&'a Program>,
    pub progress: &'a mut dyn FnMut(Progress),
    /// The constants that a check has shown to be addresses, or not to be.
    pub corrections: Vec<(u64, Spelling)>,
    /// The effort as the first lift began, and the most that any lift has shown the code to be worth.
    began: u64,
    worth: u64,
}

/// The memory that a lift starts from: the file's, or what start-up left.
pub struct Ground {
    pub image: Image,
    /// What start-up wrote, if it ran.
    pub started: Option<Extents>,
    pub assumptions: Vec<Assumption>,
    pub steps: u64,
}

/// What a lift found that may lead to a better one.
pub struct Leads {
    pub plan: Plan,
    pub started: Option<Extents>,
    #[cfg_attr(not(any(target_arch = "wasm32", test)), expect(dead_code, reason = "only links hold it"))]
    pub corrections: Vec<(u64, Spelling)>,
    pub may_need_startup: bool,
    pub has_long_unrolled: bool,
    pub may_be_plain: bool,
    pub may_merge_early: bool,
    /// Some path ended at a limit.
    pub is_cut_short: bool,
    /// It was cut short before any, and must be made again.
    pub is_postponed: bool,
    pub most_blocks: usize,
    /// The limit that it reached was the one on blocks.
    pub needs_blocks: bool,
    /// It was cut short because its byte code seems to call itself.
    pub may_recurse: bool,
    pub left_changed: Extents,
    pub entropy: Extents,
    pub own_sections: Extents,
    /// The parameter behind which the interpreter that is left keeps its state.
    pub state: Option<usize>,
    pub leavings: std::collections::BTreeMap<u64, crate::boundary::Leaving>,
}

impl Ground {
    pub fn of(image: &Image) -> Ground {
        let Some(loaded) = image.loaded() else {
            return Ground { image: image.clone(), started: None, assumptions: Vec::new(), steps: 0 };
        };
        let started = Some(loaded.written.iter().cloned().chain([loaded.heap.clone()]).collect());
        Ground { image: image.clone(), started, assumptions: crate::unpack::assumptions(loaded), steps: loaded.steps }
    }
}

impl<'a> Job<'a> {
    pub fn new(
        options: &'a Options,
        types: Types,
        boundary: Boundary,
        program: Option<&'a Program>,
        progress: &'a mut dyn FnMut(Progress),
    ) -> Job<'a> {
        let (limits, corrections) = (options.limits.clone(), Vec::new());
        Job {
            options,
            limits,
            is_tentative: false,
            types,
            boundary,
            program,
            progress,
            corrections,
            began: effort::now(),
            worth: 0,
        }
    }

    /// Whether a further lift, which may well gain nothing, is worth beginning.
    pub fn is_patient(&self) -> bool {
        let patience = self.worth.saturating_add(self.limits.effort() / RETRYING_DIVISOR);
        effort::now() - self.began < patience && effort::left() > 0
    }

    pub fn tell(&mut self, phase: Phase, steps: u64, blocks: usize) {
        (self.progress)(Progress { phase, steps, blocks });
    }

    fn mentions(&self, trail: &Trail, image: &Image) -> Mentions {
        let mut mentions = trail.mentions(image);
        self.corrections.iter().for_each(|&(value, spelling)| mentions.correct(value, spelling));
        mentions
    }

    /// Takes in what the check found out about a constant. Whether that is news.
    pub fn correct(&mut self, lifted: &Lifted) -> bool {
        let (value, spelling) = match lifted.report.check.as_ref().and_then(|it| it.mismatch.as_ref()?.broken.as_ref())
        {
            Some(&Broken::Address(value)) => (value, Spelling::Address),
            Some(&Broken::Number(value)) => (value, Spelling::Number),
            _ => return false,
        };
        let is_news = self.corrections.iter().all(|&(earlier, _)| earlier != value);
        self.corrections.extend(is_news.then_some((value, spelling)));
        is_news
    }

    pub fn lift(&mut self, ground: &Ground, plan: Plan) -> Result<Lifted, Error> {
        self.lift_with(ground, plan, BTreeSet::new())
    }

    /// Which functions a result points to shows only when it is finished. It is then lifted again, `with` those.
    fn lift_with(&mut self, ground: &Ground, plan: Plan, with: BTreeSet<u64>) -> Result<Lifted, Error> {
        let (options, limits, image) = (self.options, self.limits.clone(), &ground.image);
        self.tell(Phase::Explore, 0, 0);
        let full_limits = self.is_tentative.then_some(&options.limits);
        let Job { types, boundary, program, progress, .. } = self;
        let request = Request {
            image,
            types,
            boundary,
            program: *program,
            started: ground.started.clone(),
            limits: &limits,
            full_limits,
        };
        let mut explored =
            explore(&request, plan, &mut |steps, blocks| progress(Progress { phase: Phase::Explore, steps, blocks }));

        self.worth = self.worth.max(explored.worth);
        let image = &explored.image.clone();
        self.tell(Phase::Simplify, explored.steps, explored.flow.blocks.len());
        let is_fragment = explored.is_cut_short && !explored.stuck.is_empty();
        let for_passes = || match is_fragment {
            true => limits.effort() / FRAGMENT_DIVISOR,
            false => effort::left().max(limits.effort() / PASSES_DIVISOR),
        };
        let (signature, fixed_arguments) = match self.boundary.declared.clone() {
            Some(signature) => (signature, self.boundary.inputs.iter().map(|input| input.fixed).collect()),
            None => {
                let mentions = || self.mentions(&explored.native, image);
                let draft = effort::granting(for_passes(), || passes::draft(&mut explored.flow, image, &mentions));
                infer::signature(&mut explored, &self.boundary, &draft, self.types.abi())
            }
        };
        let (types, boundary, started) = (&self.types, &self.boundary, ground.started.clone());
        let request =
            Request { image, types, boundary, program: self.program, started, limits: &limits, full_limits: None };
        let (explored, others, signatures) =
            callees::split(callees::add(&request, Part { explored, signature }, &with));
        let Explored { flow, plan, may_need_startup, left_changed, own_sections, steps, .. } = explored;
        let flows = [flow].into_iter().chain(others).collect();
        let (module, assumptions) = effort::granting(for_passes(), || {
            passes::finish_module(flows, image, &|| self.mentions(&explored.native, image))
        });
        let function = &module.functions[0];
        image.check_omitted()?;
        let in_callee =
            |callee| interpreter::find(callee, &explored.returns).map(|found| Interpreter { state: None, ..found });
        let interpreter =
            interpreter::find(function, &explored.returns).or_else(|| module.functions[1..].iter().find_map(in_callee));
        let is_final = interpreter.is_none() && explored.stuck.is_empty() && self.program.is_none();
        if let Some(more) = is_final.then(|| callees::pointed_to(&request, &module, &with)).flatten() {
            return self.lift_with(ground, plan, more);
        }
        // With no signature, the parameters have been renumbered by now.
        let named = |index: usize| &function.declarations.parameters[index].name;
        let input_of = |index| self.boundary.inputs.iter().position(|input| input.parameter.name == *named(index));
        let state = interpreter.and_then(|found| input_of(found.state?));
        let report = Report {
            interpreter: interpreter.map(|found| found.dispatch),
            unresolved: [unresolved(function, &explored.stuck), missing::memory(function, image)].concat(),
            assumptions: [
                ground.assumptions.clone(),
                explored.assumptions,
                assumptions,
                missing::declarations(&self.types),
            ]
            .concat(),
            choices: explored.choices,
            advice: explored.advice,
            vm: explored.vm,
            steps,
            startup_steps: ground.steps,
            check: None,
        };

        let mut private = plan.ever(Class::Private, |_| true);
        private.include(&plan.memory.ranges(Class::Scratch).collect());
        let mut lifted = Lifted {
            module,
            signatures,
            types: self.types.clone(),
            report,
            image: image.clone(),
            private: private.ranges().to_vec(),
            fixed_arguments,
            native: explored.native,
            pinned: explored.pinned,
            links: explored.links.ranges().iter().map(|it| frame_offset(it.start)..frame_offset(it.end)).collect(),
            popped_bytes: explored.popped_bytes,
            changed_registers: explored.changed_registers,
            carried_out: explored.carried_out,
            // One call of a slow VM takes about as long as lifting it did.
            check_steps: options.limits.check_steps.saturating_add(check::STEPS_PER_LIFTED_STEP * steps),
            leads: Leads {
                entropy: explored.entropy,
                plan,
                started: ground.started.clone(),
                corrections: self.corrections.clone(),
                may_need_startup,
                may_be_plain: explored.may_be_plain,
                may_merge_early: explored.may_merge_early,
                is_cut_short: explored.is_cut_short,
                is_postponed: explored.is_postponed,
                most_blocks: explored.most_blocks,
                needs_blocks: explored.needs_blocks,
                may_recurse: explored.may_recurse,
                has_long_unrolled: explored.has_long_unrolled,
                left_changed,
                own_sections,
                state,
                leavings: explored.leavings,
            },
        };
        if !options.no_check && self.program.is_none() {
            self.tell(Phase::Check, steps, lifted.block_count());
            let is_fragment = is_fragment && !lifted.is_complete();
            let budget =
                if is_fragment { options.limits.check_steps / PARTIAL_CHECK_DIVISOR } else { lifted.check_steps };
            lifted.report.check = Some(check::check(&lifted.subject(), budget));
        }
        log::debug!("lifted: {:?} {:?}", lifted.report.unresolved, lifted.report.check);
        Ok(lifted)
    }
}

/// Read off the finished function, since simplifying may show that a stuck path is never taken.
fn unresolved(function: &Function, stuck: &[Unresolved]) -> Vec<Unresolved> {
    let ends = function.blocks.iter().filter_map(|block| match &block.exit {
        Exit::Unresolved { address, cause } => {
            let known = stuck.iter().find(|known| known.address == *address && known.cause == *cause);
            Some(known.cloned().unwrap_or_else(|| Unresolved::new(*address, cause.clone())))
        }
        _ => None,
    });
    ends.collect::<BTreeSet<_>>().into_iter().collect()
}
