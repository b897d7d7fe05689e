//! Boolean gates with structural hashing, and their satisfiability.

use crate::effort::{self, Work};
use batsat::{Callbacks, ClauseKind, Lit, Solver, SolverInterface, SolverOpts, lbool};
use rustc_hash::FxHashMap;

/// A gate's output; the low bit says that it is inverted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wire(u32);

impl Wire {
    pub const FALSE: Wire = Wire(0);
    pub const TRUE: Wire = Wire(1);

    pub fn constant(bit: bool) -> Wire {
        Wire(bit.into())
    }

    fn gate(self) -> usize {
        self.0 as usize >> 1
    }

    fn is_inverted(self) -> bool {
        self.0 & 1 == 1
    }

    fn inverted_if(self, invert: bool) -> Wire {
        Wire(self.0 ^ u32::from(invert))
    }
}

impl std::ops::Not for Wire {
    type Output = Wire;

    fn not(self) -> Wire {
        self.inverted_if(true)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Gate {
    Input,
    And([Wire; 2]),
    Xor([Wire; 2]),
    Majority([Wire; 3]),
}

impl Gate {
    fn inputs(&self) -> &[Wire] {
        match self {
            Gate::Input => &[],
            Gate::And(inputs) | Gate::Xor(inputs) => inputs,
            Gate::Majority(inputs) => inputs,
        }
    }
}

/// The outcome of a search for inputs that make some conditions true.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<Model> {
    /// Proved: there are none.
    Never,
    Model(Model),
    /// The budget ran out.
    Unknown,
}

/// The value of each gate.
pub struct Assignment(Vec<bool>);

impl Assignment {
    pub fn number(&self, word: &[Wire]) -> u64 {
        word.iter().rev().fold(0, |bits, wire| bits << 1 | u64::from(self.0[wire.gate()] != wire.is_inverted()))
    }
}

/// Stops the solver after a number of conflicts, each of which learns one clause.
struct Conflicts(u64);

impl Callbacks for Conflicts {
    fn on_new_clause(&mut self, _: &[Lit], _: ClauseKind) {
        self.0 = self.0.saturating_sub(1);
    }

    fn stop(&self) -> bool {
        self.0 == 0
    }
}

pub struct Circuit {
    /// The first is the constant false.
    gates: Vec<Gate>,
    known: FxHashMap<Gate, Wire>,
}

impl Circuit {
    pub fn new() -> Circuit {
        Circuit { gates: vec![Gate::Input], known: FxHashMap::default() }
    }

    pub fn input(&mut self) -> Wire {
        self.gates.push(Gate::Input);
        Wire(2 * (self.gates.len() as u32 - 1))
    }

    fn gate(&mut self, gate: Gate) -> Wire {
        effort::spend(Work::Gate, 1);
        *self.known.entry(gate).or_insert_with(|| {
            self.gates.push(gate);
            Wire(2 * (self.gates.len() as u32 - 1))
        })
    }

    pub fn and(&mut self, a: Wire, b: Wire) -> Wire {
        match (a.min(b), a.max(b)) {
            (a, b) if a == Wire::FALSE || a == !b => Wire::FALSE,
            (a, b) if a == Wire::TRUE || a == b => b,
            (a, b) => self.gate(Gate::And([a, b])),
        }
    }

    pub fn or(&mut self, a: Wire, b: Wire) -> Wire {
        !self.and(!a, !b)
    }

    pub fn xor(&mut self, a: Wire, b: Wire) -> Wire {
        let plain = match (Wire(a.min(b).0 & !1), Wire(a.max(b).0 & !1)) {
            (a, b) if a == b => Wire::FALSE,
            (Wire::FALSE, b) => b,
            (a, b) => self.gate(Gate::Xor([a, b])),
        };
        plain.inverted_if(a.is_inverted() != b.is_inverted())
    }

    pub fn majority(&mut self, mut inputs: [Wire; 3]) -> Wire {
        inputs.sort_unstable();
        let invert = inputs[0].is_inverted();
        let plain = match inputs.map(|wire| wire.inverted_if(invert)) {
            [Wire::FALSE, b, c] => self.and(b, c),
            [a, b, c] if a == b || b == c => b,
            [a, b, c] if a == !b => c,
            [a, b, c] if b == !c => a,
            inputs => self.gate(Gate::Majority(inputs)),
        };
        plain.inverted_if(invert)
    }

    pub fn select(&mut self, condition: Wire, if_set: Wire, if_clear: Wire) -> Wire {
        if if_set == if_clear {
            return if_set;
        }
        let (set, clear) = (self.and(condition, if_set), self.and(!condition, if_clear));
        self.or(set, clear)
    }

    /// Looks for inputs that set all of `goals`. Only the gates under them reach the solver.
    pub fn satisfy(&self, goals: &[Wire], conflicts: u64) -> Outcome<Assignment> {
        if goals.contains(&Wire::FALSE) {
            return Outcome::Never;
        }
        let mut needed = vec![false; self.gates.len()];
        goals.iter().chain([&Wire::FALSE]).for_each(|goal| needed[goal.gate()] = true);
        for (index, gate) in self.gates.iter().enumerate().rev() {
            if needed[index] {
                gate.inputs().iter().for_each(|input| needed[input.gate()] = true);
            }
        }
        let mut solver = Solver::new(SolverOpts::default(), Conflicts(conflicts.saturating_add(1)));
        let literals: Vec<Lit> =
            needed.iter().map(|&is| if is { Lit::new(solver.new_var_default(), true) } else { Lit::UNDEF }).collect();
        let literal = |wire: Wire| if wire.is_inverted() { !literals[wire.gate()] } else { literals[wire.gate()] };
        let mut buffer = Vec::new();
        let mut add = |clauses: &[&[Wire]]| {
            for clause in clauses {
                buffer.clear();
                buffer.extend(clause.iter().map(|&wire| literal(wire)));
                solver.add_clause_reuse(&mut buffer);
            }
        };
        goals.iter().chain([&Wire::TRUE]).for_each(|&goal| add(&[&[goal]]));
        for (index, &gate) in self.gates.iter().enumerate().filter(|&(index, _)| needed[index]) {
            let out = Wire(2 * index as u32);
            match gate {
                Gate::Input => {}
                Gate::And([a, b]) => add(&[&[!out, a], &[!out, b], &[out, !a, !b]]),
                Gate::Xor([a, b]) => add(&[&[!out, a, b], &[!out, !a, !b], &[out, !a, b], &[out, a, !b]]),
                Gate::Majority([a, b, c]) => {
                    for (x, y) in [(a, b), (a, c), (b, c)] {
                        add(&[&[!out, x, y], &[out, !x, !y]]);
                    }
                }
            }
        }
        let verdict = solver.solve_limited(&[]);
        effort::spend(Work::Propagation, solver.num_propagations() as usize);
        if verdict == lbool::TRUE {
            let is_set = |&literal| literal != Lit::UNDEF && solver.value_lit(literal) == lbool::TRUE;
            Outcome::Model(Assignment(literals.iter().map(is_set).collect()))
        } else if verdict == lbool::FALSE {
            Outcome::Never
        } else {
            Outcome::Unknown
        }
    }
}
