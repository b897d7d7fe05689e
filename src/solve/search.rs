//! Tries inputs of each shape in turn: short before long, and text before any bytes.
//!
//! With the length fixed, the end of the line is a constant, and so are most loops' counts and most addresses. Nearly
//! every wrong length is refuted as the walk folds constants, with no work for the solver.

use super::function::{Slot, number_bytes};
use super::walk::{Program, Walk};
use super::{Goal, Solved};
use crate::ir::{Facts, Module, Op, Terms, Value};
use crate::program::UNKNOWN_ARGUMENT;
use crate::simplify::{Answer, solve_whole};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

pub const LONGEST_INPUT: usize = 4096;
/// Each shape gets this many conflicts first, so that a hard wrong length does not hold up an easy right one.
const FIRST_CONFLICTS: u64 = 2_000;
const GROWTH: u64 = 10;
/// The IR instructions of all walks together.
const FUEL: u64 = 60_000_000;
/// After this many inputs of one shape that the original refuses, the walk is taken to be wrong about that shape.
const MOST_REFUSED: usize = 2;

#[derive(Clone)]
struct Shape {
    length: usize,
    bytes: RangeInclusive<u8>,
    /// A line break follows.
    is_line: bool,
}

/// What is given the input.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// With these arguments.
    Program(&'a [Vec<u8>]),
    Function(&'a [Slot]),
}

struct Search<'a> {
    program: Program<'a>,
    subject: Subject<'a>,
    goal: &'a Goal,
    is_accepted: &'a mut dyn FnMut(&[u8]) -> bool,
    answers: Vec<Vec<u8>>,
    causes: BTreeSet<String>,
    fuel: u64,
    conflicts: u64,
}

/// What came of one shape.
struct Tried {
    is_undecided: bool,
    /// The program never reached the end of the input, so a longer one does the same.
    is_long_enough: bool,
}

pub fn run(module: &Module, subject: Subject, goal: &Goal, is_accepted: &mut dyn FnMut(&[u8]) -> bool) -> Solved {
    let (answers, causes, program) = (Vec::new(), BTreeSet::new(), Program::of(module));
    let mut search =
        Search { program, subject, goal, is_accepted, answers, causes, fuel: FUEL, conflicts: goal.conflicts };
    let (is_line, has_zeros) = match subject {
        Subject::Program(argv) if argv.iter().any(|argument| argument == UNKNOWN_ARGUMENT) => (false, false),
        Subject::Program(_) => (true, true),
        Subject::Function(_) => (false, true),
    };
    let lengths = goal.length.map_or(goal.prefix.len()..=goal.longest, |length| length..=length);
    let given = goal.charset.as_ref().and_then(|set| Some(*set.iter().min()?..=*set.iter().max()?));
    let kinds = match given {
        Some(bytes) => [(bytes.clone(), is_line), (bytes, false)],
        None => [(b' '..=b'~', is_line), (u8::from(!has_zeros)..=u8::MAX, false)],
    };
    let mut undecided = Vec::new();
    for (bytes, is_line) in kinds {
        // Each kind gets its share, so that the first cannot starve the second.
        search.fuel = FUEL / 2;
        for length in lengths.clone() {
            let shape = Shape { length, bytes: bytes.clone(), is_line };
            let Some(tried) = search.try_shape(&shape, FIRST_CONFLICTS) else { break };
            // Arithmetic on digits is far easier to solve, and if the answer has others, that is soon proved.
            let digits = Shape { bytes: b'0'..=b'9', ..shape.clone() };
            undecided.extend((tried.is_undecided && is_line && goal.charset.is_none()).then_some(digits));
            undecided.extend(tried.is_undecided.then_some(shape));
            if tried.is_long_enough {
                break;
            }
        }
    }
    let mut conflicts = FIRST_CONFLICTS;
    search.fuel = FUEL / 2;
    while !undecided.is_empty() && search.has_work() {
        conflicts = conflicts.saturating_mul(GROWTH);
        undecided.retain(|shape| search.try_shape(shape, conflicts).is_none_or(|tried| tried.is_undecided));
    }
    let mut causes = Vec::new();
    if search.answers.len() < goal.count {
        causes.push(format!("tried inputs of {} to {} bytes", lengths.start(), lengths.end()));
        let first = undecided.first().map(|shape| shape.length);
        causes.extend(first.map(|length| format!("the solver ran out at length {length} (raise --max-conflicts)")));
        causes.extend(search.causes);
    }
    Solved { answers: search.answers, causes, texts: Vec::new() }
}

impl Search<'_> {
    fn has_work(&self) -> bool {
        self.answers.len() < self.goal.count && self.fuel > 0 && self.conflicts > 0
    }

    /// `None` when the search is over.
    fn try_shape(&mut self, shape: &Shape, conflicts: u64) -> Option<Tried> {
        if !self.has_work() {
            return None;
        }
        let mut terms = Terms::default();
        let facts = Facts::range((*shape.bytes.start()).into(), (*shape.bytes.end()).into(), 8);
        let known = |index: usize| self.goal.prefix.get(index).map(|&byte| Value::constant(byte.into(), 8));
        let mut input: Vec<Value> =
            (0..shape.length).map(|at| known(at).unwrap_or_else(|| terms.symbol(facts))).collect();
        input.extend(shape.is_line.then_some(Value::constant(b'\n'.into(), 8)));
        let numbers = if let Subject::Function(slots) = self.subject { number_bytes(slots) } else { 0 };
        input.splice(..0, (0..numbers).map(|_| terms.symbol(Facts::unknown(8))));
        let mut walk = Walk::new(&self.program, self.goal, terms, self.fuel);
        match self.subject {
            Subject::Program(argv) => walk.run_main(argv, &input),
            Subject::Function(slots) => walk.run_function(slots, &input),
        }
        let Walk { mut terms, reached, lost, fuel, has_seen_end, .. } = walk;
        self.fuel = fuel;
        self.causes.extend(lost);
        let mut conditions = super::algebra::consequences(&mut terms, &[reached]);
        conditions.push(reached);
        if let Some(set) = &self.goal.charset {
            let free = input[numbers..].iter().filter(|byte| !byte.is_constant());
            conditions.extend(free.map(|&byte| any_of(&mut terms, byte, set)));
        }
        let mut tried = Tried { is_undecided: false, is_long_enough: !has_seen_end };
        let (mut seen, mut refused) = (self.answers.clone(), 0);
        while reached != Value::FALSE && self.answers.len() < self.goal.count && refused < MOST_REFUSED {
            for other in seen.drain(..).filter(|other| other.len() == input.len()) {
                conditions.push(any_pair(&mut terms, Op::Ne, input.iter().copied().zip(other)));
            }
            let allowed = conflicts.min(self.conflicts);
            let bytes: Vec<u8> = match solve_whole(&terms, &conditions, &input, allowed) {
                Answer::Model(model) => model.into_iter().map(|(_, bits)| bits as u8).collect(),
                Answer::Never => break,
                Answer::Unknown => {
                    self.conflicts -= allowed;
                    tried.is_undecided = true;
                    break;
                }
            };
            if (self.is_accepted)(&bytes) {
                self.answers.push(bytes.clone());
            } else {
                refused += 1;
                self.conflicts = self.conflicts.saturating_sub(self.goal.conflicts / 50);
                self.causes.insert("the original refused an input that the recovered code accepts".into());
            }
            seen.push(bytes);
        }
        Some(tried)
    }
}

pub fn any_of(terms: &mut Terms, byte: Value, allowed: &[u8]) -> Value {
    any_pair(terms, Op::Eq, allowed.iter().map(|&allowed| (byte, allowed)))
}

fn any_pair(terms: &mut Terms, op: Op, pairs: impl Iterator<Item = (Value, u8)>) -> Value {
    pairs.fold(Value::FALSE, |any, (value, byte)| {
        let holds = terms.binary(op, value, value.like(byte.into()));
        terms.or(any, holds)
    })
}
