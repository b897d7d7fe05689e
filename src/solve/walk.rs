//! Runs recovered code on unknown input, down all paths at once.
//!
//! Blocks run in reverse post-order, so the arms of a branch meet before what follows it, and are merged there. A loop
//! goes round for as long as some input can still take it round.

use super::Goal;
use super::function::{SPARE_BYTES, Slot, number_bytes};
use super::state::State;
use crate::ir::{BlockId, Exit, Function, InstructionId, Kind, Module, Op, Operand, Storage, Terms, Value};
use crate::program::UNKNOWN_ARGUMENT;
use crate::simplify::{Answer, solve_whole};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Where frames and new blocks go, clear of the places that the emulator gives a program.
const STACK: u64 = 0xe000_0000;
const FRAME_SIZE: u64 = 1 << 20;
const HEAP: u64 = 0xe100_0000;
const DEEPEST_CALL: u64 = 48;
const MOST_TERMS: usize = 3_000_000;
/// A loop is asked whether it can go on at this round, and then at each double of it.
const FIRST_DOUBT: u32 = 16;
const DOUBT_CONFLICTS: u64 = 500;
/// A loop that the input may end at any round is cut here.
const MOST_DOUBTED_ROUNDS: u32 = 512;

/// What every walk of one module shares.
pub struct Program<'a> {
    module: &'a Module,
    /// The globals by address, with their sizes and leading bytes.
    objects: BTreeMap<u64, (u64, Vec<u8>)>,
    /// For each block of each function, the results that are live once its phis are set.
    live: Vec<Vec<Vec<InstructionId>>>,
}

impl Program<'_> {
    pub fn of(module: &Module) -> Program<'_> {
        let mut objects = BTreeMap::new();
        for declared in module.functions.iter().map(|function| &function.declarations) {
            for object in &declared.objects {
                let Storage::Global { address, .. } = object.storage else { continue };
                let (mut bytes, word) = (object.bytes.clone(), usize::from(declared.pointer_width / 8));
                for &(position, target, offset) in &object.pointers {
                    let (at, pointer) =
                        (position as usize, place(declared.objects[target.0].storage, 0).wrapping_add(offset));
                    bytes.resize(bytes.len().max(at + word), 0);
                    bytes[at..at + word].copy_from_slice(&pointer.to_le_bytes()[..word]);
                }
                objects.insert(address, (object.size, bytes));
            }
        }
        Program { module, objects, live: module.functions.iter().map(live_results).collect() }
    }

    pub fn initial(&self, address: u64) -> u8 {
        let object = self.objects.range(..=address).next_back();
        object.and_then(|(start, (_, bytes))| bytes.get(usize::try_from(address - start).ok()?).copied()).unwrap_or(0)
    }

    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &(size, _)) = self.objects.range(..=address).next_back()?;
        (address - start < size).then(|| start..start.saturating_add(size))
    }
}

fn place(storage: Storage, depth: u64) -> u64 {
    match storage {
        Storage::Global { address, .. } | Storage::External { address } => address,
        Storage::Local { offset } => (STACK - depth * FRAME_SIZE).wrapping_add_signed(offset),
        Storage::Thread { offset } => (STACK + FRAME_SIZE).wrapping_add_signed(offset),
    }
}

/// Walks up from each use to its definition.
fn live_results(function: &Function) -> Vec<Vec<InstructionId>> {
    let count = function.blocks.len();
    let (mut homes, mut sources) = (vec![0; function.instructions.len()], vec![Vec::new(); count]);
    let (mut live, mut pending) = (vec![BTreeSet::new(); count], Vec::new());
    for (index, block) in function.blocks.iter().enumerate() {
        block.exit.edges().into_iter().for_each(|edge| sources[edge.0].push(index));
        pending.extend(block.exit.value().map(|&operand| (index, operand)));
        for &id in &block.instructions {
            homes[id.0] = index;
            match &function.instructions[id.0].kind {
                Kind::Phi(inputs) => {
                    live[index].insert(id);
                    pending.extend(inputs.iter().map(|&(source, input)| (source.0, input)));
                }
                kind => pending.extend(kind.operands().into_iter().map(|operand| (index, operand))),
            }
        }
    }
    while let Some((block, operand)) = pending.pop() {
        if let Operand::Result(id) = operand
            && homes[id.0] != block
            && live[block].insert(id)
        {
            pending.extend(sources[block].iter().map(|&source| (source, operand)));
        }
    }
    live.into_iter().map(Vec::from_iter).collect()
}

pub struct Walk<'a> {
    pub program: &'a Program<'a>,
    pub goal: &'a Goal,
    pub terms: Terms,
    pub stdin: Vec<Value>,
    /// The condition for reaching the goal.
    pub reached: Value,
    /// Why some paths were not followed to their end, or not exactly.
    pub lost: BTreeSet<String>,
    pub fuel: u64,
    pub has_seen_end: bool,
    /// It is one function, whose whole result counts, and not a program.
    pub is_function: bool,
    /// The guards of a branch's two arms, with the guard before it.
    pub siblings: FxHashMap<(Value, Value), Value>,
    next_block: u64,
    depth: u64,
}

/// The block after which to run, whether that is for another round, the block, and the place in the input.
type Turn = (usize, bool, std::cmp::Reverse<usize>, (usize, bool));

/// One call in progress.
struct Frame<'a> {
    function: &'a Function,
    live: &'a [Vec<InstructionId>],
    parameters: &'a [Value],
    depth: u64,
    results: Vec<Value>,
    waiting: BTreeMap<Turn, State>,
    /// For each loop's head, the last block that jumps back to it.
    loop_ends: FxHashMap<usize, usize>,
    /// For each loop's head: its last guard, and how many times in a row that has changed.
    rounds: FxHashMap<usize, (Value, u32)>,
}

impl Frame<'_> {
    fn get(&self, operand: Operand) -> Value {
        let declared = &self.function.declarations;
        match operand {
            Operand::Constant { bits, width } => Value::constant(bits, width),
            Operand::Parameter(index) => self.parameters[index],
            Operand::Object(id) => {
                Value::constant(place(declared.objects[id.0].storage, self.depth), declared.pointer_width)
            }
            Operand::Result(id) => self.results[id.0],
        }
    }
}

impl<'a> Walk<'a> {
    pub fn new(program: &'a Program<'a>, goal: &'a Goal, terms: Terms, fuel: u64) -> Walk<'a> {
        let (stdin, lost, siblings) = Default::default();
        let reached = Value::FALSE;
        Walk {
            program,
            goal,
            terms,
            stdin,
            reached,
            lost,
            fuel,
            has_seen_end: false,
            is_function: false,
            siblings,
            next_block: HEAP,
            depth: 0,
        }
    }

    pub fn spend(&mut self, work: usize) {
        self.fuel = self.fuel.saturating_sub(work as u64);
    }

    pub fn pointer(&self, bits: u64) -> Value {
        Value::constant(bits, self.program.module.functions[0].declarations.pointer_width)
    }

    /// Zeroed memory.
    pub fn allocate(&mut self, size: u64) -> Value {
        let start = self.next_block;
        self.next_block += size.min(FRAME_SIZE).next_multiple_of(16) + 16;
        self.pointer(start)
    }

    fn first_state(&self) -> State {
        let watched = self.goal.prints.iter().chain(&self.goal.avoids).map(Vec::len).sum();
        State {
            guard: Value::TRUE,
            values: Vec::new(),
            memory: Default::default(),
            position: (0, false),
            matches: vec![Value::FALSE; watched],
            has_printed: Value::constant((self.goal.prints.is_none() && self.goal.enters.is_none()).into(), 1),
        }
    }

    pub fn run_function(&mut self, slots: &[Slot], input: &[Value]) {
        let (mut state, (mut numbers, text)) = (self.first_state(), input.split_at(number_bytes(slots)));
        (self.is_function, self.has_seen_end) = (true, slots.contains(&Slot::Text));
        let mut arguments = Vec::new();
        for &slot in slots {
            arguments.push(match slot {
                Slot::Fixed(bits) => Value::constant(bits, 64),
                Slot::Number(bytes) => {
                    let own = numbers.split_off(..bytes).unwrap_or_default().iter().copied();
                    own.reduce(|low, high| self.terms.concat(high, low)).unwrap_or(Value::FALSE)
                }
                Slot::Text | Slot::Spare => {
                    let buffer = self.allocate((text.len() + SPARE_BYTES) as u64);
                    self.store_all(&mut state, buffer, if slot == Slot::Text { text } else { &[] });
                    buffer
                }
            });
        }
        self.run_to_end(&arguments, state);
    }

    pub fn run_main(&mut self, argv: &[Vec<u8>], input: &[Value]) {
        let mut state = self.first_state();
        let (list, name) = (self.allocate(8 * (argv.len() as u64 + 2)), b"program".to_vec());
        for (index, argument) in (0..).zip([&name].into_iter().chain(argv)) {
            let known = || argument.iter().map(|&byte| Value::constant(byte.into(), 8)).collect();
            let bytes: Vec<Value> = if argument == UNKNOWN_ARGUMENT { input.to_vec() } else { known() };
            let text = self.allocate(bytes.len() as u64 + 1);
            self.store_all(&mut state, text, &bytes);
            self.store(&mut state, list.plus(index * u64::from(list.width() / 8)), text);
        }
        self.has_seen_end = argv.iter().any(|argument| argument == UNKNOWN_ARGUMENT);
        if !self.has_seen_end {
            self.stdin = input.to_vec();
        }
        self.run_to_end(&[Value::constant(argv.len() as u64 + 1, 32), list], state);
    }

    fn run_to_end(&mut self, arguments: &[Value], state: State) {
        for mut state in self.run(0, arguments, state) {
            let status = state.values.first().copied();
            self.finish(&mut state, status);
        }
    }

    /// Gives the states that return.
    fn run(&mut self, index: usize, arguments: &[Value], mut state: State) -> Vec<State> {
        let program = self.program;
        let function = &program.module.functions[index];
        let parameter = |index| {
            let given = arguments.get(index).copied().unwrap_or(Value::FALSE);
            self.terms.resize(given, function.width(Operand::Parameter(index)))
        };
        let parameters: Vec<Value> = (0..function.declarations.parameters.len()).map(parameter).collect();
        let edges = function
            .blocks
            .iter()
            .enumerate()
            .flat_map(|(from, it)| it.exit.edges().into_iter().map(move |to| (to.0, from)));
        state.values.clear();
        self.spend(function.blocks.len());
        let mut frame = Frame {
            function,
            live: &program.live[index],
            parameters: &parameters,
            depth: self.depth,
            results: vec![Value::FALSE; function.instructions.len()],
            waiting: [((0, false, std::cmp::Reverse(0), state.position), state)].into(),
            loop_ends: edges.filter(|(to, from)| to <= from).collect(),
            rounds: FxHashMap::default(),
        };
        let mut returned = Vec::new();
        while let Some(((_, is_round, std::cmp::Reverse(block), _), mut state)) = frame.waiting.pop_first() {
            if self.fuel == 0 || self.terms.count() > MOST_TERMS {
                self.lose(&mut state, "the recovered code runs for too long on unknown input".into());
            } else if self.can_go_round(&mut frame, block, is_round, &mut state) {
                returned.extend(self.run_block(&mut frame, block, state));
            }
        }
        returned
    }

    /// A loop whose guard stays the same has a known count. Any other may have ended without folding showing it.
    fn can_go_round(&mut self, frame: &mut Frame, head: usize, is_round: bool, state: &mut State) -> bool {
        if !frame.loop_ends.contains_key(&head) {
            return true;
        }
        let (guard, rounds) = frame.rounds.entry(head).or_insert((state.guard, 0));
        let has_changed = std::mem::replace(guard, state.guard) != state.guard;
        *rounds = if is_round { *rounds + u32::from(has_changed) } else { 0 };
        if *rounds > MOST_DOUBTED_ROUNDS {
            self.lose(state, format!("a loop may go round more than {MOST_DOUBTED_ROUNDS} times"));
            return false;
        }
        if !has_changed || *rounds < FIRST_DOUBT || !rounds.is_power_of_two() {
            return true;
        }
        self.spend(16 * self.terms.count());
        solve_whole(&self.terms, &[state.guard], &[], DOUBT_CONFLICTS) != Answer::Never
    }

    fn run_block(&mut self, frame: &mut Frame, index: usize, mut state: State) -> Option<State> {
        let function = frame.function;
        let block = &function.blocks[index];
        self.spend(block.instructions.len() + state.values.len() + 8);
        frame.live[index].iter().zip(&state.values).for_each(|(id, &value)| frame.results[id.0] = value);
        if frame.depth == 0 && self.goal.enters == Some(index) && self.goal.prints.is_none() {
            state.has_printed = Value::TRUE;
        }
        for id in &block.instructions {
            let instruction = &function.instructions[id.0];
            let operands: Vec<Value> = match &instruction.kind {
                Kind::Phi(_) => continue,
                kind => kind.operands().into_iter().map(|operand| frame.get(operand)).collect(),
            };
            let width = instruction.width;
            frame.results[id.0] = match instruction.kind {
                Kind::Pure(op, _) => self.terms.apply(op, width, &operands),
                Kind::Load { .. } => self.load(&mut state, operands[0], width),
                Kind::Store { .. } => {
                    self.store(&mut state, operands[0], operands[1]);
                    Value::FALSE
                }
                Kind::Call { callee, .. } => {
                    let callee = &function.declarations.callees[callee.0];
                    let result = match self.program.module.called(&function.declarations, callee) {
                        Some(own) => self.call(own, &operands, &mut state),
                        None => self.import(&mut state, callee, &operands),
                    };
                    if width == 0 { result } else { self.terms.resize_signed(result, width) }
                }
                Kind::Project { index: 0, .. } => self.terms.resize(operands[0], width),
                Kind::Project { .. } | Kind::Phi(_) => self.terms.symbol(crate::ir::Facts::unknown(width)),
            };
            if state.has_printed == Value::TRUE && self.goal.avoids.is_empty() && self.goal.returns.is_none() {
                self.finish(&mut state, None);
            }
            if state.guard == Value::FALSE {
                return None;
            }
        }
        let mut rest = state.guard;
        match &block.exit {
            &Exit::Jump(to) => self.go(frame, index, to, rest, &state),
            &Exit::Branch { condition, taken, not_taken } => {
                let (if_set, if_clear) = self.split(rest, frame.get(condition));
                self.go(frame, index, taken, if_set, &state);
                self.go(frame, index, not_taken, if_clear, &state);
            }
            Exit::Switch { value, cases, default } => {
                for &(case, to) in cases {
                    let (is_case, guard);
                    is_case = self.compare(Op::Eq, frame.get(*value), case);
                    (guard, rest) = self.split(rest, is_case);
                    self.go(frame, index, to, guard, &state);
                }
                default.iter().for_each(|&to| self.go(frame, index, to, rest, &state));
            }
            Exit::Return(value) => {
                return Some(State { values: value.iter().map(|&it| frame.get(it)).collect(), ..state });
            }
            Exit::Trap => self.finish(&mut state, None),
            Exit::Unresolved { address, cause } => {
                self.lose(&mut state, format!("the lift stops at {address:#x}: {cause}"))
            }
        }
        None
    }

    fn go(&mut self, frame: &mut Frame, from: usize, BlockId(to): BlockId, guard: Value, state: &State) {
        if guard == Value::FALSE {
            return;
        }
        let value = |id: &InstructionId| match &frame.function.instructions[id.0].kind {
            Kind::Phi(inputs) if frame.function.blocks[to].instructions.contains(id) => inputs
                .iter()
                .find(|(source, _)| source.0 == from)
                .map_or(frame.results[id.0], |&(_, input)| frame.get(input)),
            _ => frame.results[id.0],
        };
        let state = State { guard, values: frame.live[to].iter().map(value).collect(), ..state.clone() };
        // The next round waits for the whole of this one.
        let after = if to <= from { frame.loop_ends[&to] } else { to };
        let turn = (after, to <= from, std::cmp::Reverse(to), state.position);
        let state = match frame.waiting.remove(&turn) {
            Some(earlier) => self.merged(state, earlier),
            None => state,
        };
        frame.waiting.insert(turn, state);
    }

    fn call(&mut self, index: usize, arguments: &[Value], state: &mut State) -> Value {
        if self.depth == DEEPEST_CALL {
            self.lose(state, format!("calls nest more than {DEEPEST_CALL} deep"));
            return self.pointer(0);
        }
        self.depth += 1;
        let mut returned = self.run(index, arguments, state.clone());
        self.depth -= 1;
        state.guard = Value::FALSE;
        let Some(mut whole) = returned.pop() else { return self.pointer(0) };
        for mut other in returned {
            if other.position == whole.position && other.values.len() == whole.values.len() {
                whole = self.merged(whole, other);
            } else {
                self.lose(&mut other, "a function reads more input on some paths than on others".into());
            }
        }
        *state = whole;
        state.values.first().copied().unwrap_or(self.pointer(0))
    }
}
