//! Finds inputs worth running the original on: random ones, then the prover's for what those missed.

use super::compare::Divergence;
use super::coverage::Coverage;
use super::input::Input;
use super::recovered::{self, Plan, Seen};
use super::stage::{self, Junk, Undefined};
use super::trace::{Question, Replay};
use crate::emulate::Process;
use crate::ir::Stop;
use crate::simplify::{Answer, solve};
use rustc_hash::FxHashMap;

const RANDOM_INPUTS: u64 = 48;
/// Random inputs end when they have taken this many instructions of the recovered function.
const RANDOM_WORK: u64 = 200_000;
/// A run may take this many instructions beyond a few times the function's size. An argument is often a trip count.
const LOOP_FUEL: u64 = 4096;
/// While no input ends, the fuel grows by this factor, this often: some loops are long whatever the input.
const FUEL_GROWTH: u64 = 32;
const FUEL_RAISES: u32 = 2;

/// Bounds on the prover: for one question, for one goal, and for the whole search.
const CONFLICTS: u64 = 2000;
const TRIES_PER_GOAL: u32 = 3;
const MOST_QUESTIONS: u32 = 256;
const MOST_UNANSWERED: u32 = 4;

pub struct Rehearsal {
    pub input: Input,
    pub seen: Seen,
}

pub struct Found {
    /// Those that add coverage come first.
    pub rehearsals: Vec<Rehearsal>,
    /// Why an input was of no use.
    pub obstacle: String,
}

struct Search<'a> {
    plan: &'a Plan<'a>,
    process: &'a mut Process,
    fuel: u64,
    work: u64,
    covered: Coverage,
    useful: Vec<Rehearsal>,
    spare: Vec<Rehearsal>,
    /// Runs that were cut short but went somewhere new. The prover may find a way on from them.
    leads: Vec<Rehearsal>,
    reached: Coverage,
    obstacle: String,
    ran_out_of_fuel: bool,
}

pub fn search(plan: &Plan, process: &mut Process, budget: u64) -> Found {
    let mut search = Search {
        plan,
        process,
        fuel: LOOP_FUEL + 4 * plan.subject.function.instructions.len() as u64,
        work: 0,
        covered: Coverage::default(),
        useful: Vec::new(),
        spare: Vec::new(),
        leads: Vec::new(),
        reached: Coverage::default(),
        obstacle: String::new(),
        ran_out_of_fuel: false,
    };
    for seed in 0..RANDOM_INPUTS {
        if search.work < RANDOM_WORK.max(8 * search.fuel) {
            search.rehearse(Input::random(plan, seed));
        }
    }
    for _ in 0..FUEL_RAISES {
        if search.useful.is_empty() && search.ran_out_of_fuel {
            search.fuel = (search.fuel * FUEL_GROWTH).min(budget);
            (0..2).for_each(|seed| search.rehearse(Input::random(plan, seed)));
        }
    }
    search.ask_prover();
    Found { rehearsals: search.useful.into_iter().chain(search.spare).collect(), obstacle: search.obstacle }
}

impl Search<'_> {
    fn rehearse(&mut self, input: Input) {
        if stage::stage(self.plan.subject, self.process, &input, &mut Undefined::new(Junk::All, input.seed)).is_none() {
            return;
        }
        let (ending, seen) = recovered::run(self.plan, &input, self.process, None, self.fuel);
        self.work += seen.work;
        let obstacle = match ending {
            Err(Divergence::Unknown(why)) => Some(why),
            Ok(Err(Stop::Unresolved(_))) => Some("every input led to an unresolved edge".to_owned()),
            Ok(Err(Stop::OutOfFuel)) => {
                self.ran_out_of_fuel = true;
                Some("the result ran too long on every input".to_owned())
            }
            _ => None,
        };
        let (is_new, is_lead) = (!self.covered.includes(&seen.coverage), !self.reached.includes(&seen.coverage));
        self.reached.add(&seen.coverage);
        let rehearsal = Rehearsal { input, seen };
        match obstacle {
            Some(why) => {
                self.obstacle = why;
                self.leads.extend(is_lead.then_some(rehearsal));
            }
            None if is_new || self.useful.is_empty() => {
                self.covered.add(&rehearsal.seen.coverage);
                self.useful.push(rehearsal);
            }
            None => self.spare.push(rehearsal),
        }
    }

    /// Replays each run that went somewhere new, and turns it aside wherever it passed a goal by.
    fn ask_prover(&mut self) {
        let (mut tries, mut asked, mut unanswered) = (FxHashMap::<usize, u32>::default(), 0, 0);
        let mut next = 0;
        loop {
            let replay = match self.useful.get(next) {
                Some(rehearsal) => {
                    next += 1;
                    Replay::of(self.plan, rehearsal, &self.covered)
                }
                None => match self.leads.pop() {
                    Some(lead) => Replay::of(self.plan, &lead, &self.covered),
                    None => return,
                },
            };
            for &Question { goal, condition, guards } in &replay.questions {
                let tries = tries.entry(goal).or_default();
                if self.covered.has(goal) || *tries == TRIES_PER_GOAL {
                    continue;
                }
                *tries += 1;
                // The path so far often holds for the answer too, and is the larger part of the question.
                for guards in [0].into_iter().chain((guards > 0).then_some(guards)) {
                    if asked == MOST_QUESTIONS || unanswered == MOST_UNANSWERED {
                        return;
                    }
                    asked += 1;
                    let conditions = [&replay.guards[..guards], &[condition]].concat();
                    match solve(&replay.terms, &conditions, CONFLICTS) {
                        Answer::Model(model) => self.rehearse(replay.input_for(&model)),
                        Answer::Never => break,
                        Answer::Unknown => {
                            unanswered += 1;
                            break;
                        }
                    }
                    if self.covered.has(goal) {
                        break;
                    }
                }
            }
        }
    }
}
