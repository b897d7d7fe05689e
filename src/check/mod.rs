//! Compares a recovered function with the original, by running both on the same inputs.
//!
//! The recovered function is cheap to run and the original is not. So inputs are *rehearsed* on the recovered
//! function alone (`search`), and the original runs only on those that end soon and add something (`compare`).

mod bounds;
mod compare;
mod coverage;
mod input;
mod recovered;
mod run;
mod search;
mod stage;
#[cfg(test)]
mod tests;
mod trace;

pub use run::{Run, Runs, run};

use crate::emulate::Process;
use crate::ir::{Callee, Function, Target};
use crate::memory::Extents;
use crate::types::{Convention, Place, Signature, Types};
use crate::{Check, Image, Mismatch, Report, Verdict};
use compare::Divergence;
use coverage::Coverage;
use recovered::Plan;

/// An input that adds no coverage is tried if, for one of these, the counts of inputs and of the original's
/// instructions are expected to stay within it.
const EFFORTS: [(u32, u64); 2] = [(32, 500_000), (4, 4_000_000)];

/// A recovered function, and what it was recovered from.
pub struct Subject<'a> {
    pub function: &'a Function,
    pub signature: &'a Signature,
    pub fixed_arguments: &'a [Option<u64>],
    pub types: &'a Types,
    pub image: &'a Image,
    pub report: &'a Report,
    /// Stores here are not effects.
    pub private: Extents,
    /// Writable memory whose value lifting relied on.
    pub pinned: &'a Extents,
}

impl Subject<'_> {
    fn assumes(&self, kind: &str) -> bool {
        self.report.assumptions.iter().any(|assumption| assumption.kind == kind)
    }

    /// With none, the callee's arguments were guessed.
    fn prototype(&self, callee: &Callee) -> Option<Signature> {
        match callee.target {
            Target::Indirect | Target::Intrinsic(_) => None,
            Target::Internal { address } if address == self.function.declarations.address => {
                Some(self.signature.clone()).filter(|own| own.is_declared)
            }
            _ => self.types.prototype(&callee.name),
        }
    }

    /// Where each argument of a call goes, with its width. Whole words follow the declared ones without end.
    fn argument_places(&self, prototype: Option<&Signature>) -> impl Iterator<Item = (Place, u8)> + use<> {
        let (abi, mut declared) = (self.types.abi(), Vec::new());
        if let Some(known) = prototype {
            declared
                .extend(known.places().into_iter().zip(known.parameters().iter().map(|p| p.scalar.width(abi.bits))));
        }
        let convention = prototype.map_or(Convention::default_for(abi), |known| known.convention);
        let slots: usize = declared.iter().map(|(_, width)| usize::from(width.div_ceil(abi.bits))).sum();
        declared.into_iter().chain((slots..).map(move |slot| (convention.place(slot), abi.bits)))
    }
}

/// The original runs about `budget` instructions at most.
pub fn check(subject: &Subject, budget: u64) -> Check {
    let [mut original, mut stand_in] = [(); 2].map(|()| Process::new(subject.image));
    let plan = Plan::new(subject, &stand_in.places);
    let found = search::search(&plan, &mut stand_in, budget);
    let (mut covered, mut inputs, mut cause, mut mismatch) = (Coverage::default(), 0, found.obstacle, None);
    let mut work = 0;
    for rehearsal in found.rehearsals.iter().chain(&found.beginnings) {
        let spent = original.emulator.steps;
        let expected = spent.saturating_add(spent.saturating_mul(rehearsal.seen.work) / work.max(1));
        let is_cheap = EFFORTS.iter().any(|&(most_inputs, most_steps)| inputs < most_inputs && expected <= most_steps);
        if spent > 0 && (expected >= budget || !is_cheap && covered.includes(&rehearsal.seen.coverage) && inputs > 0) {
            continue;
        }
        work += rehearsal.seen.work;
        match compare::compare(&plan, rehearsal, &mut original, &mut stand_in, budget) {
            Err(Divergence::CutShort) => {}
            Err(Divergence::Unknown(why)) => cause = why,
            Err(Divergence::Differs(difference)) => {
                mismatch = Some(Mismatch { input: trace::describe(&plan, rehearsal), difference });
                inputs += 1;
                break;
            }
            Ok(()) => {
                covered.add(&rehearsal.seen.coverage);
                inputs += 1;
            }
        }
    }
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
        edges_covered: plan.goals.edges_in(&covered),
        edges: plan.goals.edge_count(),
        steps: original.emulator.steps,
        cause: (verdict == Verdict::Inconclusive).then_some(cause),
        mismatch,
    }
}
