//! Runs a process in a world of models: every import, fault and instruction that asks the outside is answered here.

use super::{Guest, Halt, Model, Process, fixed_cpu, linux, windows};
use crate::ir::Intrinsic;
use crate::types::System;
use crate::x86::Slot;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// From [`super::Places::exit`] to the functions that no import names.
const MADE_UP_OFFSET: u64 = 0x40_0000;
const MADE_UP_SPACING: u64 = 16;
const MOST_MADE_UP: usize = 1 << 16;
const LONGEST_TRACED_TEXT: usize = 60;

/// Where a run came to. It can go on after the first three.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Breakpoint,
    /// The import just entered, or the system call at the program counter, needs more of standard input.
    WantsInput,
    OutOfSteps,
    /// The outermost call has returned.
    Returned,
    Exited(u32),
    /// The system would end it, with this signal.
    Killed {
        signal: u8,
        cause: String,
    },
    /// unvirt cannot go on.
    Failed(String),
}

/// One import or system call.
#[derive(Clone)]
pub struct Traced {
    /// With its arguments and its result.
    pub line: String,
    /// Where the program goes on after it.
    pub returns_to: u64,
}

#[derive(Clone)]
struct Bound {
    name: Rc<str>,
    model: Option<Model>,
    is_weak: bool,
}

/// The library functions that have addresses.
#[derive(Clone, Default)]
pub struct Imports {
    by_address: FxHashMap<u64, Bound>,
    made_up: FxHashMap<String, u64>,
}

impl Process {
    /// Makes a jump to `address`, where there is no code, a call of the library function `name`.
    pub fn bind(&mut self, address: u64, name: &str) {
        self.imports
            .by_address
            .insert(address, Bound { name: name.into(), model: Model::of(self.abi.system, name), is_weak: false });
    }

    /// An address at which the program can call the library function `name`, even if it does not import it.
    pub fn function_address(&mut self, name: &str) -> Option<u64> {
        let imported = self.memory().image().import_named(name).map(|import| import.address);
        if let Some(address) = imported.or(self.imports.made_up.get(name).copied()) {
            return Some(address);
        }
        let count = Some(self.imports.made_up.len()).filter(|&count| count < MOST_MADE_UP)?;
        let address = self.places.exit + MADE_UP_OFFSET + MADE_UP_SPACING * count as u64;
        self.imports.made_up.insert(name.to_owned(), address);
        self.bind(address, name);
        Some(address)
    }

    fn bound_at(&mut self, address: u64) -> Option<Bound> {
        if !self.imports.by_address.contains_key(&address) {
            let import = self.memory().image().import_at(address)?.clone();
            let bound = Bound {
                model: Model::of(self.abi.system, &import.name),
                name: import.name.into(),
                is_weak: import.is_weak,
            };
            self.imports.by_address.insert(address, bound);
        }
        self.imports.by_address.get(&address).cloned()
    }

    /// The library functions that have addresses which the file does not list.
    pub fn bound_functions(&self) -> impl Iterator<Item = (u64, Rc<str>)> {
        self.imports.by_address.iter().map(|(&address, bound)| (address, bound.name.clone()))
    }

    /// The name of the library function at `address`.
    pub fn function_at(&mut self, address: u64) -> Option<Rc<str>> {
        self.bound_at(address).map(|bound| bound.name)
    }

    /// Runs on, until about `limit` instructions have run in all.
    pub fn resume(&mut self, limit: u64) -> Outcome {
        self.resume_observed(limit, &mut |_| {})
    }

    /// Runs to a breakpoint or the outermost return, telling `on_import` of each import. An error says why not.
    pub fn run_with_models(&mut self, limit: u64, on_import: &mut dyn FnMut(&str)) -> Result<Outcome, String> {
        match self.resume_observed(limit, on_import) {
            Outcome::OutOfSteps => Err(format!("it used its budget of {limit} instructions")),
            Outcome::Exited(status) => Err(format!("the program exited with status {status}")),
            Outcome::Killed { cause, .. } | Outcome::Failed(cause) => Err(cause),
            outcome => Ok(outcome),
        }
    }

    fn resume_observed(&mut self, limit: u64, on_import: &mut dyn FnMut(&str)) -> Outcome {
        loop {
            let (halt, at) = (self.run(limit), self.emulator.pc);
            let stopped = match halt {
                _ if self.call.outcome.is_some() => None,
                Halt::Breakpoint => return Outcome::Breakpoint,
                Halt::OutOfSteps => return Outcome::OutOfSteps,
                Halt::Outside if at == self.places.exit => return Outcome::Returned,
                Halt::Outside if let Some(bound) = self.bound_at(at) => {
                    on_import(&bound.name);
                    self.begin_shadowed_call(Some(&bound.name));
                    let stopped = self.call_import(&bound);
                    self.end_shadowed_call(true);
                    stopped
                }
                Halt::Asked(intrinsic, arguments) => {
                    self.begin_shadowed_call(None);
                    let stopped = self.serve(intrinsic, &arguments);
                    self.end_shadowed_call(false);
                    stopped
                }
                fault => self.deliver(&fault),
            };
            if let Some(outcome) = self.call.outcome.take().or(stopped) {
                return outcome;
            }
            while self.linux.signals.is_due() && self.call.outcome.is_none() {
                linux::signals::deliver_due(self);
            }
            if let Some(outcome) = self.call.outcome.take() {
                return outcome;
            }
        }
    }

    fn serve(&mut self, intrinsic: Intrinsic, arguments: &[u64]) -> Option<Outcome> {
        let at = self.emulator.pc;
        match self.answer(intrinsic, arguments) {
            _ if self.take_diversion() => {}
            Some(results) => self.emulator.answer(results),
            None => return Some(Outcome::Failed(format!("system call {} at {at:#x} has no model", arguments[0]))),
        }
        None
    }

    /// The results of an instruction that asks the outside, if it has a model.
    pub fn answer(&mut self, intrinsic: Intrinsic, arguments: &[u64]) -> Option<Vec<u64>> {
        let clock = self.emulator.steps;
        match intrinsic {
            Intrinsic::Rdtsc | Intrinsic::Rdtscp => Some(vec![clock, clock >> 32, 0]),
            Intrinsic::Opaque(opaque) => crate::x86::ordinary_results(&opaque, self.abi.bits, arguments),
            Intrinsic::Syscall | Intrinsic::Int80 => {
                let result = match self.abi.system {
                    System::Linux => linux::system_call(self, intrinsic, arguments)?,
                    System::Windows => windows::system_call(self, arguments)?,
                    _ => return None,
                };
                // `syscall` also leaves the return address in rcx and the flags in r11.
                Some(vec![result, self.emulator.pc + 2, self.emulator.get(Slot::OTHER_FLAGS)])
            }
            _ => fixed_cpu(intrinsic, arguments),
        }
    }

    /// Hands a fault to the program's handler, or else says how the run ends.
    fn deliver(&mut self, fault: &Halt) -> Option<Outcome> {
        let at = self.emulator.pc;
        self.emulator.steps += 1;
        if self.memory().is_full() {
            return Some(Outcome::Failed("the program uses more memory than the emulator allows".to_owned()));
        }
        let deliver = if self.abi.system == System::Windows { windows::deliver } else { linux::deliver };
        if deliver(self, fault).is_some() | self.take_diversion() {
            return None;
        }
        let Some(signal) = linux::signal_of(self, fault) else {
            let text = self.emulator.instruction_at(at).text();
            return Some(Outcome::Failed(format!("unsupported instruction {text} at {at:#x}")));
        };
        let cause = match *fault {
            Halt::Outside => format!("it jumped to {at:#x}, where there is no code"),
            Halt::Unmapped(address) => format!("{at:#x} {}", self.describe_access(address)),
            _ => format!("the instruction at {at:#x} faults"),
        };
        Some(Outcome::Killed { signal, cause })
    }

    fn describe_access(&mut self, address: u64) -> String {
        let kind = if self.memory().access_at(address).is_some() { "protected" } else { "unmapped" };
        format!("accessed {kind} memory at {address:#x}")
    }

    fn call_import(&mut self, Bound { name, model, is_weak }: &Bound) -> Option<Outcome> {
        // A chain of returns into imports runs no instruction.
        self.emulator.steps += 1;
        let line = self.trace.is_some().then(|| {
            let arity = model.map_or(0, |model| model.arity);
            let arguments: Vec<u64> = (0..arity).map_while(|index| self.word_argument(index)).collect();
            self.describe_call(name, &arguments)
        });
        let return_address = line.as_ref().and_then(|_| self.load_word(self.emulator.get(Slot::SP)));
        let done = match model {
            Some(model) => self.call_model(model),
            // The program would not call it if it were absent.
            None if *is_weak => self.leave(0, 0),
            None => return Some(Outcome::Failed(format!("the import {name} has no model"))),
        };
        if let Some(line) = line {
            let has_returned = done.is_some() && return_address == Some(self.emulator.pc);
            self.note_call(line, return_address.unwrap_or(0), has_returned.then(|| self.emulator.get(Slot::AX)));
        }
        match self.call.bad_address {
            _ if done.is_some() || self.call.outcome.is_some() => None,
            Some(address) => self.deliver(&Halt::Unmapped(address)).map(|outcome| match outcome {
                Outcome::Killed { signal, .. } => {
                    Outcome::Killed { signal, cause: format!("{name} {}", self.describe_access(address)) }
                }
                other => other,
            }),
            None => Some(Outcome::Failed(format!("the model of {name} cannot serve this call"))),
        }
    }

    /// A call as the trace shows it. An argument that points to text appears as that text.
    pub(super) fn describe_call(&mut self, name: &str, arguments: &[u64]) -> String {
        let describe = |&argument: &u64| {
            let bytes =
                (0..=LONGEST_TRACED_TEXT as u64).map_while(|at| self.memory().load(argument.wrapping_add(at), 1));
            let text: Vec<u8> = bytes.map(|byte| byte as u8).take_while(|&byte| byte != 0).collect();
            let is_text = text.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
            match text.len() {
                _ if argument < super::PAGE_SIZE as u64 => argument.to_string(),
                length if length == 0 || !is_text => format!("{argument:#x}"),
                ..=LONGEST_TRACED_TEXT => format!("\"{}\"", text.escape_ascii()),
                _ => format!("\"{}\"...", text[..LONGEST_TRACED_TEXT].escape_ascii()),
            }
        };
        format!("{name}({})", arguments.iter().map(describe).collect::<Vec<_>>().join(", "))
    }

    /// Adds a line to the trace, unless the call is to be made again.
    pub(super) fn note_call(&mut self, call: String, returns_to: u64, result: Option<u64>) {
        let Some(trace) = self.trace.as_mut().filter(|_| self.call.outcome != Some(Outcome::WantsInput)) else {
            return;
        };
        let line = match result.map(|result| crate::ir::signed(result, self.abi.bits)) {
            Some(small @ -4095..4096) => format!("{call} = {small}"),
            Some(large) => format!("{call} = {:#x}", large as u64 & crate::ir::mask(self.abi.bits)),
            None => call,
        };
        trace.push(Traced { line, returns_to });
    }
}
