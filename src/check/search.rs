//! Finds inputs worth running the original on: random ones, then the prover's for what those missed.

use super::broken::{Divergence, Escape};
use super::coverage::Coverage;
use super::hunt::hunt;
use super::input::Input;
use super::recovered::{self, Seen};
use super::setup::Setup;
use super::stage::{self, Junk, Undefined};
use super::trace::{Event, Question, Replay};
use crate::emulate::Process;
use crate::ir::{Node, Op, Stop, Terms, Value, mask};
use crate::simplify::{Answer, solve};
use rustc_hash::FxHashMap;
use std::ops::Range;

const RANDOM_INPUTS: u64 = 48;
/// Random inputs end when they have taken this many instructions of the recovered function.
const RANDOM_WORK: u64 = 200_000;
/// A run may take this many instructions beyond a few times the function's size. An argument is often a trip count.
const LOOP_FUEL: u64 = 4096;
/// While no input ends, the fuel grows by this factor, this often: some loops are long whatever the input.
const FUEL_GROWTH: u64 = 32;
const FUEL_RAISES: u32 = 2;

/// What the prover may still be asked. Sizes are in about the gates of one addition.
pub struct Allowance {
    largest_question: u64,
    /// Conflicts times size, for one question.
    effort: u64,
    /// The sizes of the questions to come. One that finds no answer is charged its `largest_question` on top.
    left: u64,
}

/// The original's budget buys the prover one unit of effort for this many instructions.
const STEPS_PER_EFFORT: u64 = 10_000;
/// An instruction of the result is as slow as this many of the original.
const STEPS_PER_WORK: u64 = 8;
/// So many runs are repeated with other values in the large globals that they read.
const VARIED_RUNS: usize = 2;
const TRIES_PER_GOAL: u32 = 3;
/// Putting a question costs as much as this, however small it is.
const SMALLEST_QUESTION: u64 = 4;

pub struct Rehearsal {
    pub input: Input,
    pub seen: Seen,
    pub fuel: u64,
    /// Where each object was.
    pub objects: Vec<Range<u64>>,
}

pub struct Found {
    /// Those that are likely to show a fault. They are tried whatever they cost.
    pub urgent: Vec<Rehearsal>,
    /// Those that add coverage come first.
    pub rehearsals: Vec<Rehearsal>,
    /// Runs that were cut short after a call.
    pub beginnings: Vec<Rehearsal>,
    /// Why an input was of no use.
    pub obstacle: String,
}

struct Search<'a> {
    setup: &'a Setup<'a>,
    process: &'a mut Process,
    fuel: u64,
    work: u64,
    most_work: u64,
    covered: Coverage,
    urgent: Vec<Rehearsal>,
    /// For each access that left its object, the first run in which it did.
    escapes: Vec<(Escape, Rehearsal)>,
    useful: Vec<Rehearsal>,
    spare: Vec<Rehearsal>,
    /// Runs that were cut short but went somewhere new. The prover may find a way on from them.
    leads: Vec<Rehearsal>,
    reached: Coverage,
    obstacle: String,
    ran_out_of_fuel: bool,
    for_edges: Allowance,
    for_comparisons: Allowance,
    tries: FxHashMap<usize, u32>,
}

pub fn search(setup: &Setup, process: &mut Process, budget: u64) -> Found {
    let mut search = Search {
        setup,
        process,
        fuel: LOOP_FUEL + 4 * setup.subject.function.instructions.len() as u64,
        work: 0,
        most_work: RANDOM_WORK.max(budget / STEPS_PER_WORK),
        covered: Coverage::default(),
        urgent: Vec::new(),
        escapes: Vec::new(),
        useful: Vec::new(),
        spare: Vec::new(),
        leads: Vec::new(),
        reached: Coverage::default(),
        obstacle: String::new(),
        ran_out_of_fuel: false,
        for_edges: Allowance { largest_question: 1000, effort: budget / STEPS_PER_EFFORT, left: 3000 },
        // Obfuscated arithmetic is full of comparisons that go one way only.
        for_comparisons: Allowance { largest_question: 100, effort: budget / STEPS_PER_EFFORT / 2, left: 400 },
        tries: FxHashMap::default(),
    };
    for seed in 0..RANDOM_INPUTS {
        if search.work < RANDOM_WORK.max(8 * search.fuel) {
            search.rehearse(Input::random(setup, seed));
        }
    }
    let first_fuel = search.fuel;
    for _ in 0..FUEL_RAISES {
        if search.useful.is_empty() && search.ran_out_of_fuel {
            search.fuel = (search.fuel * FUEL_GROWTH).min(budget.max(search.fuel));
            search.rehearse(Input::random(setup, 1));
        }
    }
    if search.useful.is_empty() {
        search.fuel = first_fuel;
    }
    let varied = search.useful.iter().filter_map(|run| run.input.with_globals_varied(setup, &run.seen.trace));
    varied.take(VARIED_RUNS).collect::<Vec<_>>().into_iter().for_each(|input| search.rehearse(input));
    search.ask_prover();
    let mut allowance = Allowance { largest_question: 200, effort: budget / STEPS_PER_EFFORT, left: 1000 };
    let ended: Vec<&Rehearsal> = search.useful.iter().chain(&search.spare).collect();
    hunt(setup, &search.escapes, &ended, &mut allowance).into_iter().for_each(|input| search.rehearse(input));
    search.leads.retain(|lead| lead.seen.trace.iter().any(|event| matches!(event, Event::Results(_))));
    let rehearsals = search.useful.into_iter().chain(search.spare).collect();
    Found { urgent: search.urgent, rehearsals, beginnings: search.leads, obstacle: search.obstacle }
}

impl Search<'_> {
    fn rehearse(&mut self, input: Input) {
        if self.work > self.most_work {
            return;
        }
        if stage::stage(self.setup.subject, self.process, &input, &mut Undefined::new(Junk::All, input.seed)).is_none()
        {
            return;
        }
        let objects = recovered::objects(self.setup, self.process);
        let (ending, seen) = recovered::run(self.setup, &input, self.process, None, self.fuel);
        self.work += seen.work;
        let rehearsal = Rehearsal { input, seen, fuel: self.fuel, objects };
        let seen = &rehearsal.seen;
        let hits_constants = ending.is_ok() && self.urgent.is_empty() && !seen.frozen_written.ranges().is_empty();
        let obstacle = match ending {
            Err(Divergence::Differs(_)) => return self.urgent.push(rehearsal),
            Ok(Ok(_)) if hits_constants => return self.urgent.push(rehearsal),
            Err(Divergence::Escapes(escape)) => {
                self.obstacle = "every input led an access out of bounds".to_owned();
                match self.escapes.iter_mut().find(|(earlier, _)| earlier.access == escape.access) {
                    None => return self.escapes.push((escape, rehearsal)),
                    // A run that is in doubt already can show nothing.
                    Some(earlier) if earlier.1.seen.is_doubtful && !seen.is_doubtful => {
                        return *earlier = (escape, rehearsal);
                    }
                    Some(_) => {}
                }
                Some(self.obstacle.clone())
            }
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
        match obstacle {
            Some(why) => {
                self.obstacle = why;
                self.leads.extend((is_lead || self.leads.is_empty()).then_some(rehearsal));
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
        let (mut next_useful, mut next_lead) = (0, 0);
        while self.for_edges.left > 0 && !self.setup.goals.are_all_in(&self.covered) {
            let (list, next) = if next_useful < self.useful.len() {
                (&self.useful, &mut next_useful)
            } else {
                (&self.leads, &mut next_lead)
            };
            let Some(rehearsal) = list.get(*next) else { return };
            *next += 1;
            let replay = Replay::of(self.setup, rehearsal, None);
            self.for_edges.charge_for(&replay);
            replay.questions.iter().for_each(|question| self.pursue(&replay, question));
        }
    }

    /// The path so far often holds for an answer too, and is the larger part of the question. So it is first left out.
    fn pursue(&mut self, replay: &Replay, &Question { goal, condition, guards }: &Question) {
        let tries = self.tries.entry(goal).or_default();
        if *tries == TRIES_PER_GOAL || self.covered.has(goal) {
            return;
        }
        *tries += 1;
        for guards in [0].into_iter().chain((guards > 0).then_some(guards)) {
            let allowance =
                if self.setup.goals.is_edge(goal) { &mut self.for_edges } else { &mut self.for_comparisons };
            if self.covered.has(goal) || allowance.left == 0 {
                return;
            }
            match allowance.ask(&replay.terms, &[&replay.guards[..guards], &[condition]].concat()) {
                Answer::Model(model) => self.rehearse(replay.input_for(&model)),
                Answer::Never => return,
                // Another path would hardly make it easier.
                Answer::Unknown => {
                    self.tries.insert(goal, TRIES_PER_GOAL);
                    return;
                }
            }
        }
    }
}

impl Allowance {
    fn spend(&mut self, size: u64) {
        self.left = self.left.saturating_sub(size);
    }

    pub fn is_spent(&self) -> bool {
        self.left == 0
    }

    pub fn charge_for(&mut self, replay: &Replay) {
        self.spend(SMALLEST_QUESTION + replay.terms.count() as u64 / 64);
    }

    pub fn ask(&mut self, terms: &Terms, conditions: &[Value]) -> Answer {
        let cone = terms.cone(conditions.iter().copied());
        let size: u64 = cone.iter().filter_map(|&term| terms.node(term)).map(size_of).sum();
        self.spend(SMALLEST_QUESTION + cone.len() as u64 / 16);
        // Code that is too tangled for the prover often has its special case at an end of the signed range.
        for extreme in [|symbol: Value| !(mask(symbol.width()) >> 1), |symbol: Value| mask(symbol.width()) >> 1] {
            let bits = |symbol: Value| extreme(symbol) & mask(symbol.width());
            if conditions.iter().rev().all(|&condition| terms.evaluate(condition, bits) == 1) {
                let symbols = cone.iter().filter(|&&term| terms.node(term).is_none()).map(|&term| terms.value(term));
                return Answer::Model(symbols.map(|symbol| (symbol, bits(symbol))).collect());
            }
        }
        if size > self.largest_question {
            return Answer::Unknown;
        }
        let answer = solve(terms, conditions, self.effort / size.max(SMALLEST_QUESTION));
        self.spend(size + if matches!(answer, Answer::Unknown) { self.largest_question } else { 0 });
        answer
    }
}

fn size_of(node: &Node) -> u64 {
    match node.op {
        op if op.may_fault() => 64,
        Op::Mul | Op::UMulHigh | Op::SMulHigh if node[1].is_constant() => node[1].offset().count_ones().into(),
        Op::Mul | Op::UMulHigh | Op::SMulHigh => 32,
        Op::Shl | Op::LShr | Op::AShr | Op::RotL | Op::RotR => {
            if node[1].is_constant() {
                0
            } else {
                4
            }
        }
        Op::Extract(_) | Op::Concat | Op::ZExt | Op::SExt | Op::Not => 0,
        _ => 1,
    }
}
