//! Runs a verified function on concrete values.

use super::{
    BlockId, Callee, Exit, Function, Instruction, InstructionId, Intrinsic, Kind, Op, Operand, Storage, Target, mask,
};
use rustc_hash::FxHashMap;

/// The world outside a function. Objects sit where they were in the original, and the environment holds their bytes.
pub trait Environment {
    /// The stack pointer at entry, from which locals are placed.
    fn stack_pointer(&self) -> u64;
    fn thread_pointer(&self) -> u64;
    /// `None` faults.
    fn load(&mut self, address: u64, bytes: u8) -> Option<u64>;
    /// `None` faults.
    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()>;
    /// One value for each of the callee's results. `None` stops the run.
    fn call(&mut self, callee: &Callee, arguments: &[u64]) -> Option<Vec<u64>>;
    /// Control leaves `from` by this entry of [`Exit::edges`].
    fn take_edge(&mut self, _from: BlockId, _edge: usize) {}
    /// An instruction other than a phi has run, with this result.
    fn observe(&mut self, _instruction: InstructionId, _bits: u64) {}
}

/// Why a run did not return. Each address is of the x86 instruction concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stop {
    /// The function stops here, as the original does.
    #[error("trapped at {0:#x}")]
    Trap(u64),
    /// The path was not lifted beyond here.
    #[error("reached the unresolved edge at {0:#x}")]
    Unresolved(u64),
    /// A load or store missed every piece of memory.
    #[error("accessed unmapped memory at {0:#x}")]
    Memory(u64),
    /// A division by zero, or one whose quotient does not fit.
    #[error("a division faults at {0:#x}")]
    Division(u64),
    /// A callee has no model.
    #[error("cannot make the call at {0:#x}")]
    Call(u64),
    /// A switch with no default met a value that is not a case.
    #[error("no case matches at {0:#x}")]
    NoCase(u64),
    /// The budget of instructions is spent.
    #[error("ran out of fuel")]
    OutOfFuel,
}

impl Storage {
    pub fn address(self, environment: &impl Environment) -> u64 {
        match self {
            Storage::Global { address, .. } | Storage::External { address } => address,
            Storage::Local { offset } => environment.stack_pointer().wrapping_add_signed(offset),
            Storage::Thread { offset } => environment.thread_pointer().wrapping_add_signed(offset),
        }
    }
}

/// Gives the function's result. Each instruction and exit takes one unit of `fuel`; missing arguments are zero.
pub fn interpret(
    function: &Function,
    arguments: &[u64],
    environment: &mut impl Environment,
    mut fuel: u64,
) -> Result<Option<u64>, Stop> {
    let declared = &function.declarations;
    let parameter = |index| arguments.get(index).unwrap_or(&0) & mask(function.width(Operand::Parameter(index)));
    let mut frame = Frame {
        function,
        parameters: (0..declared.parameters.len()).map(parameter).collect(),
        objects: declared
            .objects
            .iter()
            .map(|o| o.storage.address(environment) & mask(declared.pointer_width))
            .collect(),
        results: vec![0; function.instructions.len()],
        aggregates: FxHashMap::default(),
    };
    let (mut from, mut at, mut phis) = (BlockId(0), BlockId(0), Vec::new());
    loop {
        let block = &function.blocks[at.0];
        fuel = fuel.checked_sub(block.instructions.len() as u64 + 1).ok_or(Stop::OutOfFuel)?;
        // Phis read all their inputs before any of them changes.
        phis.clear();
        phis.extend(block.instructions.iter().map_while(|id| match &function.instructions[id.0].kind {
            Kind::Phi(inputs) => inputs.iter().find(|(source, _)| *source == from).map(|&(_, input)| frame.get(input)),
            _ => None,
        }));
        block.instructions.iter().zip(&phis).for_each(|(id, &bits)| frame.results[id.0] = bits);
        for id in &block.instructions[phis.len()..] {
            frame.results[id.0] = frame.execute(id.0, environment)?;
            environment.observe(*id, frame.results[id.0]);
        }
        let (edge, target) = match block.exit {
            Exit::Jump(target) => (0, target),
            Exit::Branch { condition, taken, .. } if frame.get(condition) != 0 => (0, taken),
            Exit::Branch { not_taken, .. } => (1, not_taken),
            Exit::Switch { value, ref cases, default } => {
                let edge = cases.iter().position(|&(case, _)| case == frame.get(value)).unwrap_or(cases.len());
                (edge, cases.get(edge).map(|&(_, target)| target).or(default).ok_or(Stop::NoCase(block.origin))?)
            }
            Exit::Return(value) => return Ok(value.map(|value| frame.get(value))),
            Exit::Trap => return Err(Stop::Trap(block.origin)),
            Exit::Unresolved { address, .. } => return Err(Stop::Unresolved(address)),
        };
        environment.take_edge(at, edge);
        (from, at) = (at, target);
    }
}

struct Frame<'a> {
    function: &'a Function,
    parameters: Vec<u64>,
    objects: Vec<u64>,
    results: Vec<u64>,
    /// The latest results of each call.
    aggregates: FxHashMap<usize, Vec<u64>>,
}

impl Frame<'_> {
    #[inline]
    fn get(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Constant { bits, .. } => bits,
            Operand::Parameter(index) => self.parameters[index],
            Operand::Object(id) => self.objects[id.0],
            Operand::Result(id) => self.results[id.0],
        }
    }

    fn execute(&mut self, index: usize, environment: &mut impl Environment) -> Result<u64, Stop> {
        let Instruction { ref kind, width, origin } = self.function.instructions[index];
        let bits = match *kind {
            Kind::Pure(op, ref operands) => {
                let get = |position: usize| operands.get(position).map_or(0, |&operand| self.get(operand));
                let bits = [get(0), get(1), get(2)];
                let overflows = matches!(op, Op::SDiv | Op::SRem) && bits[..2] == [1 << (width - 1), mask(width)];
                let overflows = overflows || op.quotient_overflows(width, bits);
                if op.may_fault() && (overflows || bits[operands.len() - 1] == 0) {
                    return Err(Stop::Division(origin));
                }
                op.fold(width, self.function.width(operands[0]), bits)
            }
            Kind::Load { address } => environment.load(self.get(address), width / 8).ok_or(Stop::Memory(origin))?,
            Kind::Store { address, value } => {
                let stored = environment.store(self.get(address), self.function.width(value) / 8, self.get(value));
                stored.map(|()| 0).ok_or(Stop::Memory(origin))?
            }
            Kind::Call { callee, ref arguments } => {
                let callee = &self.function.declarations.callees[callee.0];
                let arguments: Vec<u64> = arguments.iter().map(|&argument| self.get(argument)).collect();
                match callee.target {
                    Target::Intrinsic(Intrinsic::Atomic(update)) => {
                        let old = environment.load(arguments[0], width / 8).ok_or(Stop::Memory(origin))?;
                        let new = update.apply(old, arguments[1], arguments[arguments.len() - 1]) & mask(width);
                        return environment
                            .store(arguments[0], width / 8, new)
                            .map(|()| old)
                            .ok_or(Stop::Memory(origin));
                    }
                    Target::Intrinsic(Intrinsic::Allocate) => {
                        return Ok(environment.stack_pointer().wrapping_add(arguments[1]) & mask(width));
                    }
                    Target::Intrinsic(intrinsic) if intrinsic.is_interpreted() => return Ok(0),
                    _ => {}
                }
                let results = environment.call(callee, &arguments).filter(|given| given.len() >= callee.results.len());
                let results = self.aggregates.entry(index).insert_entry(results.ok_or(Stop::Call(origin))?);
                results.get().first().copied().unwrap_or(0)
            }
            Kind::Project { call, index } => self.aggregates[&call.0][index],
            Kind::Phi(_) => unreachable!("phis come first in their block"),
        };
        Ok(bits & mask(width.max(1)))
    }
}
