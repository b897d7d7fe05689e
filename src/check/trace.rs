//! Replays a run with symbols for its input, to learn what would have sent it another way.
//!
//! Addresses stay as they were in the run. So an answer is only a proposal, and is rehearsed like any other input.

use super::coverage::Coverage;
use super::input::Input;
use super::search::Rehearsal;
use super::setup::Setup;
use crate::ir::{BlockId, Exit, Facts, InstructionId, Kind, ObjectId, Op, Operand, Scalar, Terms, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many loads and call results describe an input.
const MOST_DESCRIBED: usize = 8;

pub enum Event {
    /// `object` is the one that the address is computed from.
    Load {
        address: u64,
        object: Option<ObjectId>,
        bits: u64,
    },
    Store {
        address: u64,
        object: Option<ObjectId>,
    },
    Results(Vec<u64>),
    Edge(usize),
}

/// The part of an input that a symbol stands for.
enum Unknown {
    Argument(usize),
    Memory(u64),
    Result { call: usize, index: usize },
}

/// The run reaches `goal` if `condition` holds, along with this many of its first guards.
pub struct Question {
    pub goal: usize,
    pub condition: Value,
    pub guards: usize,
}

/// A load or store at a place that the input chooses, after this many guards.
pub struct Reach {
    pub access: InstructionId,
    pub object: ObjectId,
    pub address: Value,
    pub bytes: u64,
    pub is_store: bool,
    pub guards: usize,
}

pub struct Replay {
    pub terms: Terms,
    /// The conditions of the edges taken.
    pub guards: Vec<Value>,
    /// Those about edges come first.
    pub questions: Vec<Question>,
    pub reaches: Vec<Reach>,
    /// The accesses that have been replayed.
    accesses: Coverage,
    objects: Vec<u64>,
    input: Input,
    unknowns: FxHashMap<Value, Unknown>,
    parameters: Vec<Value>,
    results: Vec<Value>,
    aggregates: FxHashMap<InstructionId, Vec<Value>>,
    bytes: FxHashMap<u64, Value>,
    calls: usize,
}

impl Replay {
    /// Replays the whole trace, or until each of the `wanted` accesses has run.
    pub fn of(setup: &Setup, rehearsal: &Rehearsal, wanted: Option<&Coverage>) -> Replay {
        let (function, input) = (setup.subject.function, &rehearsal.input);
        let mut replay = Replay {
            terms: Terms::default(),
            guards: Vec::new(),
            questions: Vec::new(),
            reaches: Vec::new(),
            accesses: Coverage::default(),
            objects: rehearsal.objects.iter().map(|object| object.start).collect(),
            input: input.clone(),
            unknowns: FxHashMap::default(),
            parameters: Vec::new(),
            results: vec![Value::ABSENT; function.instructions.len()],
            aggregates: FxHashMap::default(),
            bytes: FxHashMap::default(),
            calls: 0,
        };
        for (index, parameter) in function.declarations.parameters.iter().enumerate() {
            let value = match (parameter.scalar, setup.subject.fixed_arguments[index]) {
                (Scalar::Integer { width, .. } | Scalar::Float { width }, None) => {
                    replay.unknown(Unknown::Argument(index), width)
                }
                _ => Value::constant(input.arguments[index], function.width(Operand::Parameter(index))),
            };
            replay.parameters.push(value);
        }
        let (mut events, mut path) = (rehearsal.seen.trace.iter(), Some((BlockId(0), BlockId(0))));
        while let Some((from, at)) = path.filter(|_| !wanted.is_some_and(|wanted| replay.accesses.includes(wanted))) {
            path = replay.block(setup, from, at, &mut events).map(|next| (at, next));
        }
        replay.questions.sort_by_key(|question| !setup.goals.is_edge(question.goal));
        replay
    }

    pub fn input_for(&self, model: &[(Value, u64)]) -> Input {
        let mut input = self.input.clone();
        for &(symbol, bits) in model {
            match self.unknowns.get(&symbol) {
                Some(&Unknown::Argument(index)) => input.arguments[index] = bits,
                Some(&Unknown::Memory(address)) => input.set_memory(address, symbol.width() / 8, bits),
                Some(&Unknown::Result { call, index }) => _ = input.results.insert((call, index), bits),
                None => {}
            }
        }
        input
    }

    fn unknown(&mut self, meaning: Unknown, width: u8) -> Value {
        let symbol = self.terms.symbol(Facts::unknown(width));
        self.unknowns.insert(symbol, meaning);
        symbol
    }

    fn get(&self, setup: &Setup, operand: Operand) -> Value {
        match operand {
            Operand::Constant { bits, width } => Value::constant(bits, width),
            Operand::Parameter(index) => self.parameters[index],
            Operand::Result(id) => self.results[id.0],
            Operand::Object(id) => Value::constant(self.objects[id.0], setup.subject.function.width(operand)),
        }
    }

    fn ask(&mut self, goal: Option<usize>, condition: Value) {
        let goal = goal.filter(|_| !condition.is_constant());
        self.questions.extend(goal.map(|goal| Question { goal, condition, guards: self.guards.len() }));
    }

    /// Gives the next block, unless the trace ends here.
    fn block<'a>(
        &mut self,
        setup: &Setup,
        from: BlockId,
        at: BlockId,
        events: &mut impl Iterator<Item = &'a Event>,
    ) -> Option<BlockId> {
        let (function, block) = (setup.subject.function, &setup.subject.function.blocks[at.0]);
        let phis = block.instructions.iter().map_while(|id| match &function.instructions[id.0].kind {
            Kind::Phi(inputs) => Some(self.get(setup, inputs.iter().find(|(source, _)| *source == from)?.1)),
            _ => None,
        });
        let phis: Vec<Value> = phis.collect();
        block.instructions.iter().zip(&phis).for_each(|(id, &value)| self.results[id.0] = value);
        for &id in &block.instructions[phis.len()..] {
            self.results[id.0] = self.instruction(setup, id, events)?;
        }
        let conditions = match block.exit {
            Exit::Branch { condition, .. } => {
                let condition = self.get(setup, condition);
                vec![condition, self.terms.not(condition)]
            }
            Exit::Switch { value, ref cases, default } => {
                let value = self.get(setup, value);
                let mut matches: Vec<_> =
                    cases.iter().map(|&(case, _)| self.terms.binary(Op::Eq, value, value.like(case))).collect();
                let any = matches.iter().fold(Value::FALSE, |any, &case| self.terms.binary(Op::Or, any, case));
                matches.extend(default.map(|_| self.terms.not(any)));
                matches
            }
            _ => vec![Value::TRUE],
        };
        conditions.iter().enumerate().for_each(|(edge, &condition)| self.ask(setup.goals.edge(at, edge), condition));
        let &Event::Edge(edge) = events.next()? else { return None };
        self.guards.extend(Some(conditions[edge]).filter(|taken| !taken.is_constant()));
        Some(*block.exit.edges()[edge])
    }

    fn instruction<'a>(
        &mut self,
        setup: &Setup,
        id: InstructionId,
        events: &mut impl Iterator<Item = &'a Event>,
    ) -> Option<Value> {
        let (function, instruction) = (setup.subject.function, &setup.subject.function.instructions[id.0]);
        match instruction.kind {
            Kind::Pure(op, ref operands) => {
                let operands: Vec<Value> = operands.iter().map(|&operand| self.get(setup, operand)).collect();
                let value = self.terms.apply(op, instruction.width, &operands);
                if op.is_comparison() {
                    let opposite = self.terms.not(value);
                    self.ask(setup.goals.outcome(id, 0), opposite);
                    self.ask(setup.goals.outcome(id, 1), value);
                }
                return Some(value);
            }
            // These leave no event. The replay only suggests inputs, so any value will do.
            Kind::Call { callee, .. } if matches!(function.declarations.callees[callee.0].target, crate::ir::Target::Intrinsic(it) if it.is_interpreted()) =>
            {
                return Some(Value::constant(0, instruction.width.max(1)));
            }
            Kind::Project { call, index } => return Some(self.aggregates[&call][index]),
            _ => {}
        }
        Some(match (&instruction.kind, events.next()?) {
            (&Kind::Load { address: place }, &Event::Load { address, object, bits }) => {
                self.reach(id, object, self.get(setup, place), instruction.width, false);
                self.load(setup, address, Value::constant(bits, instruction.width))
            }
            (&Kind::Store { address: place, value }, &Event::Store { address, object }) => {
                self.reach(id, object, self.get(setup, place), function.width(value), true);
                self.store(address, self.get(setup, value))
            }
            (Kind::Call { callee, .. }, Event::Results(results)) => {
                self.calls += 1;
                let scalars = function.declarations.callees[callee.0].results.iter().zip(results).enumerate();
                let values = scalars.map(|(index, (scalar, &bits))| match *scalar {
                    Scalar::Integer { width, .. } | Scalar::Float { width } => {
                        self.unknown(Unknown::Result { call: self.calls, index }, width)
                    }
                    Scalar::Pointer => Value::constant(bits, function.declarations.pointer_width),
                    Scalar::Half { .. } => Value::constant(bits, 64),
                });
                let values: Vec<Value> = values.collect();
                self.aggregates.entry(id).insert_entry(values).get().first().copied().unwrap_or(Value::ABSENT)
            }
            _ => return None,
        })
    }

    fn reach(&mut self, access: InstructionId, object: Option<ObjectId>, address: Value, width: u8, is_store: bool) {
        if let Some(object) = object.filter(|_| !address.is_constant()) {
            self.accesses.insert(access.0);
            let (bytes, guards) = ((width / 8).into(), self.guards.len());
            self.reaches.push(Reach { access, object, address, bytes, is_store, guards });
        }
    }

    fn load(&mut self, setup: &Setup, address: u64, actual: Value) -> Value {
        let addresses = (0..actual.width() / 8).map(|offset| address.wrapping_add(offset.into()));
        if addresses.clone().all(|address| is_input(setup, address) && !self.bytes.contains_key(&address)) {
            let symbol = self.unknown(Unknown::Memory(address), actual.width());
            return self.store(address, symbol);
        }
        let known = addresses.zip(actual.offset().to_le_bytes());
        let bytes = known.map(|(at, byte)| self.bytes.get(&at).copied().unwrap_or(Value::constant(byte.into(), 8)));
        bytes.reduce(|low, high| self.terms.concat(high, low)).unwrap_or(actual)
    }

    fn store(&mut self, address: u64, value: Value) -> Value {
        for offset in 0..value.width() / 8 {
            self.bytes.insert(address.wrapping_add(offset.into()), self.terms.extract(value, 8 * offset, 8));
        }
        value
    }
}

fn is_input(setup: &Setup, address: u64) -> bool {
    !setup.is_inside(address) || setup.variables.contains(address)
}

/// The arguments, and the first things that the run learnt from memory and from calls.
pub fn describe(setup: &Setup, rehearsal: &Rehearsal) -> String {
    let named = setup.subject.function.declarations.parameters.iter().zip(&rehearsal.input.arguments);
    let (mut touched, mut calls) = (FxHashSet::default(), 0);
    let learnt = rehearsal.seen.trace.iter().filter_map(|event| match *event {
        Event::Load { address, bits, .. } => {
            (is_input(setup, address) && touched.insert(address)).then(|| format!("[{address:#x}]={bits:#x}"))
        }
        Event::Store { address, .. } => {
            touched.insert(address);
            None
        }
        Event::Results(ref results) => {
            calls += 1;
            results.first().map(|result| format!("call {calls} returns {result:#x}"))
        }
        Event::Edge(_) => None,
    });
    let arguments = named.map(|(parameter, bits)| format!("{}={bits:#x}", parameter.name));
    let parts: Vec<String> = arguments.chain(learnt.take(MOST_DESCRIBED)).collect();
    if parts.is_empty() { "no arguments".to_owned() } else { parts.join(", ") }
}
