//! Compares a recovered function with the original, by running both on the same inputs.
//!
//! The recovered function is cheap to run and the original is not. So inputs are *rehearsed* on the recovered
//! function alone (`search`, `hunt`), and only those that end soon and add something get a *trial*, in which both run.
//! Every run also follows what would happen with the objects moved (`moved`, `addresses`). The outcome of all trials is
//! the *verdict*, and a failure names the assumption that it refutes where it can (`Broken`).

mod addresses;
mod again;
mod broken;
mod coverage;
mod hunt;
mod input;
mod moved;
mod original;
pub mod program;
mod recovered;
mod run;
mod search;
mod setup;
mod stage;
#[cfg(test)]
mod tests;
mod trace;
mod trial;

pub use broken::Broken;
pub use run::{Run, Runs, run};

use crate::image::Addressing;
use crate::ir::{Callee, Function, Module, Target};
use crate::memory::Extents;
use crate::types::{Convention, Place, Signature, Types};
use crate::{Check, Image, Mismatch, Report, Verdict};
use again::Changes;
use broken::Divergence;
use coverage::Coverage;
use search::Rehearsal;
use setup::Setup;
use trial::Sides;

/// An input that adds no coverage is tried if, for one of these, the counts of inputs and of the original's
/// instructions are expected to stay within it.
const EFFORTS: [(u32, u64); 2] = [(32, 500_000), (8, 4_000_000)];
/// The emulator runs this many instructions in about the time that exploring one takes.
pub const STEPS_PER_LIFTED_STEP: u64 = 8;
const BRIEF_EFFORTS: [(u32, u64); 1] = [(8, 500_000)];

/// The most trials that are repeated as a second call, and with the image moved.
const SECOND_CALLS: u32 = 2;
const REBASED_TRIALS: u32 = 8;
/// Private memory is tested with a second call if the first took no more instructions than this.
const CHEAP_CALL: u64 = 500_000;

/// A recovered function, and what it was recovered from.
#[derive(Clone)]
pub struct Subject<'a> {
    pub module: &'a Module,
    /// One for each function of the module.
    pub signatures: &'a [Signature],
    /// The function of the module that is run.
    pub function: &'a Function,
    pub signature: &'a Signature,
    pub fixed_arguments: &'a [Option<u64>],
    pub types: &'a Types,
    pub image: &'a Image,
    pub report: &'a Report,
    /// Stores here are not effects.
    pub private: Extents,
    /// Writable memory that lifting took as constant. All other writable data is varied.
    pub pinned: &'a Extents,
    /// Where the original's calls leave links in a local that is not in use, from the stack pointer at entry.
    pub links: &'a [std::ops::Range<i64>],
    /// The imports that lifting may have carried out. Where the result makes no such call, the original runs its model.
    pub carried_out: Vec<String>,
}

impl Subject<'_> {
    fn assumes(&self, kind: &str) -> bool {
        self.report.assumptions.iter().any(|assumption| assumption.kind == kind)
    }

    /// Whether the result names objects for numbers that only look like addresses, and the file can tell which are.
    fn guesses_addresses(&self) -> bool {
        let listed = self.image.listed();
        self.assumes("address-constant")
            && listed.addressing == Addressing::Relative
            && !listed.has_run
            && self.report.startup_steps == 0
    }

    /// With none, the callee's arguments were guessed.
    pub fn prototype(&self, callee: &Callee) -> Option<Signature> {
        match (callee.target, self.module.called(&self.function.declarations, callee)) {
            (Target::Indirect | Target::Intrinsic(_), _) => None,
            (_, Some(index)) => Some(self.signatures[index].clone()).filter(|own| {
                (own.is_declared && own.has_one_result())
                    || own.parameters().iter().map(|parameter| &parameter.scalar).eq(&callee.parameters)
            }),
            _ => self.types.prototype(&callee.name),
        }
    }

    /// Where each of a call's `count` arguments goes, with its width. The address of an indirect call is not one.
    fn argument_places(&self, callee: &Callee, prototype: Option<&Signature>, count: usize) -> Vec<(Place, u8)> {
        let convention = prototype.map_or(Convention::default_for(self.types.abi()), |known| known.convention);
        convention.call_places(
            &callee.passing,
            &callee.parameters[usize::from(callee.target == Target::Indirect)..],
            count,
        )
    }
}

struct Trials<'a> {
    setup: &'a Setup<'a>,
    sides: Sides,
    budget: u64,
    repeated: Repeated,
}

/// What has been spent on repeating trials.
#[derive(Default)]
struct Repeated {
    second_calls: u32,
    has_agreed_twice: bool,
    rebased: u32,
    /// The instructions run in moved images, and the suspects that were judged there.
    steps: u64,
    sites: Coverage,
}

impl Trials<'_> {
    /// One trial, and those that its outcome calls for.
    fn run(&mut self, rehearsal: &Rehearsal) -> Result<(), Divergence> {
        let Trials { setup, sides, budget, repeated } = self;
        let before = sides.original.emulator.steps;
        trial::run(setup, &rehearsal.input, rehearsal.fuel, sides, *budget)?;
        let steps = sides.original.emulator.steps - before;
        if repeated.second_calls < SECOND_CALLS
            && let Some(changes) = Changes::of(setup, &mut sides.original)
            && (!changes.frozen.ranges().is_empty() || (steps <= CHEAP_CALL && repeated.second_calls == 0))
        {
            repeated.second_calls += 1;
            repeated.has_agreed_twice |= again::second_call(setup, rehearsal, changes, sides, steps)?;
        }
        if !repeated.sites.includes(&rehearsal.seen.suspect_sites) {
            repeated.sites.add(&rehearsal.seen.suspect_sites);
            repeated.rebased += 1;
            if repeated.rebased <= REBASED_TRIALS {
                let (difference, spent) = again::rebased(setup, rehearsal, steps);
                repeated.steps += spent;
                difference.map_or(Ok(()), |difference| Err(Divergence::Differs(difference)))?;
            }
        }
        Ok(())
    }
}

/// Checks each function of the module by itself. Their calls of each other are compared like any other call, so what
/// holds for all of them holds for the whole. The original runs about `budget` instructions at most for each.
pub fn check(subject: &Subject, budget: u64) -> Check {
    let [brief, (inputs, steps)] = EFFORTS;
    check_with(subject, budget, &[brief, (inputs, steps.max(STEPS_PER_LIFTED_STEP * subject.report.steps))])
}

/// [`check`] with the same coverage, but few inputs that add none. It is for code that was made from the result.
pub fn check_briefly(subject: &Subject, budget: u64) -> Check {
    check_with(subject, budget, &BRIEF_EFFORTS)
}

fn check_with(subject: &Subject, budget: u64, efforts: &[(u32, u64)]) -> Check {
    let mut whole = check_function(subject, budget, efforts);
    for (function, signature) in subject.module.functions.iter().zip(subject.signatures).skip(1) {
        if whole.verdict == Verdict::Failed {
            break;
        }
        let fixed_arguments = &vec![None; function.declarations.parameters.len()];
        let part =
            check_function(&Subject { function, signature, fixed_arguments, ..subject.clone() }, budget, efforts);
        let name = &function.declarations.name;
        whole.inputs += part.inputs;
        whole.edges += part.edges;
        whole.edges_covered += part.edges_covered;
        whole.steps += part.steps;
        if part.verdict != Verdict::Passed {
            whole.verdict = part.verdict;
            whole.cause = part.cause.map(|cause| format!("for {name}, {cause}"));
            whole.mismatch = part.mismatch.map(|found| Mismatch { input: format!("{name}({})", found.input), ..found });
        }
    }
    whole
}

fn check_function(subject: &Subject, budget: u64, efforts: &[(u32, u64)]) -> Check {
    let sides = Sides::new(subject.image);
    let setup = Setup::new(subject, &sides.original.places);
    let mut trials = Trials { setup: &setup, sides, budget, repeated: Repeated::default() };
    let found = search::search(&setup, &mut trials.sides.stand_in, budget);
    let (mut covered, mut inputs, mut cause, mut mismatch) = (Coverage::default(), 0, found.obstacle, None);
    let (mut work, mut excused) = (0, None);
    for (index, rehearsal) in found.urgent.iter().chain(&found.rehearsals).chain(&found.beginnings).enumerate() {
        let spent = trials.sides.original.emulator.steps;
        let expected = spent.saturating_add(spent.saturating_mul(rehearsal.seen.work) / work.max(1));
        let is_cheap = efforts.iter().any(|&(most_inputs, most_steps)| inputs < most_inputs && expected <= most_steps);
        let adds_nothing = index >= found.urgent.len()
            && inputs > 0
            && covered.includes(&rehearsal.seen.coverage)
            && trials.repeated.sites.includes(&rehearsal.seen.suspect_sites);
        if spent > 0 && (expected >= budget || !is_cheap && adds_nothing) {
            continue;
        }
        work += rehearsal.seen.work;
        match trials.run(rehearsal) {
            Err(Divergence::CutShort | Divergence::Escapes(_)) => {}
            Err(Divergence::Unknown(why)) => cause = why,
            Err(Divergence::Excused(difference)) => excused = Some((rehearsal, difference)),
            Err(Divergence::Differs(difference)) => {
                mismatch = Some((rehearsal, difference));
                inputs += 1;
                break;
            }
            Ok(()) => {
                covered.add(&rehearsal.seen.coverage);
                inputs += 1;
            }
        }
    }
    let mut mismatch = mismatch.or(excused.filter(|_| inputs == 0)).map(|(rehearsal, difference)| Mismatch {
        input: trace::describe(&setup, rehearsal),
        difference: difference.text,
        broken: difference.broken,
    });
    if let Err(omitted) = subject.image.check_omitted() {
        (covered, inputs, cause, mismatch) = (Coverage::default(), 0, omitted.to_string(), None);
    }
    let verdict = match (&mismatch, inputs) {
        (Some(_), _) => Verdict::Failed,
        (None, 0) => Verdict::Inconclusive,
        (None, _) => Verdict::Passed,
    };
    Check {
        verdict,
        inputs,
        edges_covered: setup.goals.edges_in(&covered),
        edges: setup.goals.edge_count(),
        steps: trials.sides.original.emulator.steps + trials.repeated.steps,
        cause: (verdict == Verdict::Inconclusive).then_some(cause),
        mismatch,
        doubts_changes: trials.repeated.second_calls > 0 && !trials.repeated.has_agreed_twice,
    }
}
