//! Runs the original and the recovered function on arguments that the user chose.
//!
//! Unlike in the check, callees do their work here: those in the file are emulated, and imports have their models.

use super::Subject;
use super::stage::{self, Junk, Undefined};
use crate::emulate::Process;
use crate::ir::{Argument, Callee, Environment, Function, Stop, Storage, Target, interpret};
use crate::x86::Slot;
use serde::Serialize;

/// Zeros after each buffer, so that text ends and a small overrun does not reach the next.
const BUFFER_GAP: u64 = 0x1000;
/// The stack above an emulated callee's return address, for its arguments.
const ARGUMENT_ROOM: u64 = 0x100;
/// Calls within the module are interpreted to this depth, and emulated below it, to bound the host's stack.
const DEEPEST_INTERPRETED: usize = 64;
const MOST_CALLS_LISTED: usize = 1000;

/// The original and the recovered function, each run once on the same arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Runs {
    /// The x86 code, emulated.
    pub original: Run,
    /// The recovered function, interpreted.
    pub recovered: Run,
    /// Both returned, with the same result, buffers and globals.
    pub agree: bool,
}

/// What one call of a function did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// What it returned, if anything.
    #[serde(serialize_with = "crate::hex::optional")]
    pub result: Option<u64>,
    /// Why it did not return.
    pub stopped: Option<String>,
    /// Each [`Argument::Buffer`] as it was left.
    pub buffers: Vec<Vec<u8>>,
    /// The name and bytes of each of the result's globals that it left changed.
    pub globals: Vec<(String, Vec<u8>)>,
    /// The first imports that it called, in order.
    pub calls: Vec<String>,
    /// The instructions that it ran: x86 for the original, IR for the recovered function.
    pub steps: u64,
}

/// There is one argument for each parameter. Each side runs about `budget` instructions at most.
pub fn run(subject: &Subject, arguments: &[Argument], budget: u64) -> Runs {
    let original = Side::run(subject, arguments, budget, |side, _| {
        side.emulate()?;
        side.run.steps = side.process.emulator.steps;
        Ok(stage::result(subject, &side.process))
    });
    let recovered = Side::run(subject, arguments, budget, |side, values| {
        let ending = interpret(subject.function, values, side, budget);
        ending.map_err(|stop: Stop| side.run.stopped.take().unwrap_or_else(|| stop.to_string()))
    });
    let returned = original.stopped.is_none() && recovered.stopped.is_none();
    let agree = returned && (original.result, &original.buffers) == (recovered.result, &recovered.buffers);
    let agree = agree && original.globals == recovered.globals;
    Runs { original, recovered, agree }
}

struct Side<'a> {
    subject: &'a Subject<'a>,
    process: Process,
    /// The function of the module that is running, its stack pointer at entry, and how many are waiting for it.
    function: &'a Function,
    entry_sp: u64,
    depth: usize,
    budget: u64,
    run: Run,
}

impl<'a> Side<'a> {
    fn run(
        subject: &'a Subject,
        arguments: &[Argument],
        budget: u64,
        body: impl FnOnce(&mut Side, &[u64]) -> Result<Option<u64>, String>,
    ) -> Run {
        let (process, function) = (Process::new(subject.image), subject.function);
        let mut side = Side { subject, process, function, entry_sp: 0, depth: 0, budget, run: Run::default() };
        let Some(values) = side.enter(arguments) else {
            return Run { stopped: Some("the arguments do not fit in memory".to_owned()), ..side.run };
        };
        let before = side.globals();
        match body(&mut side, &values) {
            Ok(result) => side.run.result = result,
            Err(why) => side.run.stopped = Some(why),
        }
        for (argument, start) in arguments.iter().zip(values) {
            if let Argument::Buffer(bytes) = argument {
                let left = (start..).take(bytes.len()).map_while(|address| side.process.memory().load(address, 1));
                side.run.buffers.push(left.map(|byte| byte as u8).collect());
            }
        }
        side.run.globals =
            side.globals().into_iter().zip(before).filter(|(now, then)| now != then).map(|it| it.0).collect();
        side.run
    }

    /// The name and bytes of each global that the result may write, by address.
    fn globals(&mut self) -> Vec<(String, Vec<u8>)> {
        let mut globals = std::collections::BTreeMap::new();
        for object in self.subject.module.functions.iter().flat_map(|function| &function.declarations.objects) {
            if let Storage::Global { address, writable: true } = object.storage {
                let bytes = (address..address + object.size).map_while(|at| self.process.memory().load(at, 1));
                globals.entry(address).or_insert_with(|| (object.name.clone(), bytes.map(|byte| byte as u8).collect()));
            }
        }
        globals.into_values().collect()
    }

    /// Gives the value of each argument.
    fn enter(&mut self, arguments: &[Argument]) -> Option<Vec<u64>> {
        let (process, mut values) = (&mut self.process, Vec::new());
        process.restart_empty();
        let mut next = process.places.buffers.start;
        for (argument, fixed) in arguments.iter().zip(self.subject.fixed_arguments) {
            next += BUFFER_GAP;
            values.push(fixed.unwrap_or(if let Argument::Integer(bits) = *argument { bits } else { next }));
            if let Argument::Buffer(bytes) = argument {
                process.memory().write(next, bytes)?;
                next = (next + bytes.len() as u64).next_multiple_of(BUFFER_GAP);
            }
        }
        stage::enter(self.subject, process, &values, &mut Undefined::new(Junk::None, 0))?;
        self.entry_sp = process.emulator.get(Slot::SP);
        Some(values)
    }

    /// Runs x86 code until the outermost call returns.
    fn emulate(&mut self) -> Result<(), String> {
        let calls = &mut self.run.calls;
        let mut note = |name: &str| calls.extend((calls.len() < MOST_CALLS_LISTED).then(|| name.to_owned()));
        self.process.run_with_models(self.budget, &mut note).map(drop)
    }

    fn below_locals(&self) -> u64 {
        let objects = self.function.declarations.objects.iter().map(|object| object.storage.address(self));
        let lowest = objects.filter(|start| self.process.places.stack.contains(start)).fold(self.entry_sp, u64::min);
        lowest - ARGUMENT_ROOM
    }

    /// Interprets another function of the module, or the same one again.
    fn call_within(&mut self, function: &'a Function, arguments: &[u64]) -> Result<Vec<u64>, String> {
        let caller = (self.function, self.entry_sp, self.depth);
        let entry_sp = (self.below_locals() & !15) - self.process.word();
        (self.function, self.entry_sp, self.depth) = (function, entry_sp, self.depth + 1);
        let fuel = self.budget.saturating_sub(self.run.steps);
        let ending = interpret(function, arguments, self, fuel);
        (self.function, self.entry_sp, self.depth) = caller;
        let result = ending.map_err(|stop| self.run.stopped.take().unwrap_or_else(|| stop.to_string()))?;
        Ok(vec![result.unwrap_or(0), 0])
    }

    /// Calls x86 code or an import from below every local.
    fn call_out(&mut self, address: u64, callee: &Callee, arguments: &[u64]) -> Result<Vec<u64>, String> {
        let (bits, prototype) = (self.process.abi.bits, self.subject.prototype(callee));
        let places = self.subject.argument_places(callee, prototype.as_ref(), arguments.len());
        let placed = self.process.enter(address, self.below_locals()).and_then(|()| {
            let mut given = places.into_iter().zip(arguments);
            given.try_for_each(|((place, width), &argument)| self.process.set_argument(place, width, argument))
        });
        placed.ok_or("the stack is full")?;
        if callee.variadic && bits == 64 {
            // The most vector registers that it may have been passed.
            self.process.emulator.set(Slot::AX, 8);
        }
        self.emulate()?;
        if callee.results == crate::ir::Scalar::VECTOR {
            return Ok([0, 1].map(|half| self.process.emulator.get(Slot::xmm(0, half))).into());
        }
        if let [crate::ir::Scalar::Float { width }] = callee.results[..] {
            let number = stage::float_result(&self.process, width);
            self.process.emulator.cpu.drop_x87_result();
            return Ok(vec![number]);
        }
        let [low, high] = [Slot::AX, Slot::DX].map(|slot| self.process.emulator.get(slot));
        Ok(vec![if bits == 32 { high << 32 | low } else { low }, high])
    }
}

impl Environment for Side<'_> {
    fn stack_pointer(&self) -> u64 {
        self.entry_sp
    }

    fn thread_pointer(&self) -> u64 {
        self.process.places.thread_pointer()
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        self.process.memory().load(address, bytes)
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.process.memory().store(address, bytes, value)
    }

    fn call(&mut self, callee: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        let module = self.subject.module;
        let within = module.called(&self.function.declarations, callee).filter(|_| self.depth < DEEPEST_INTERPRETED);
        let results = match callee.target {
            _ if let Some(index) = within => self.call_within(&module.functions[index], arguments),
            Target::Intrinsic(intrinsic) => return self.process.answer(intrinsic, arguments),
            Target::Internal { address } => self.call_out(address, callee, arguments),
            Target::Indirect => self.call_out(arguments[0], callee, &arguments[1..]),
            Target::Import => self.call_out(self.subject.image.import_named(&callee.name)?.address, callee, arguments),
        };
        results.map_err(|why| self.run.stopped = Some(why)).ok()
    }

    fn observe(&mut self, _: crate::ir::InstructionId, _: u64) {
        self.run.steps += 1;
    }
}
