//! Runs a process in a world of models: every import and instruction that asks the outside is answered here.

use super::{Halt, Process, fixed_cpu, model};
use crate::ir::Intrinsic;

const EXITS: [&str; 7] = ["exit", "_exit", "_Exit", "abort", "ExitProcess", "TerminateProcess", "__stack_chk_fail"];

/// Where a run came to with nothing wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reached {
    Breakpoint,
    /// The outermost call has returned.
    Exit,
}

impl Process {
    /// Starts again with only a stack, a thread, a heap and buffers outside the image. All of it is zero.
    pub fn restart_empty(&mut self) {
        let (places, image) = (self.places.clone(), self.memory().image().clone());
        self.restart(Box::new(move |page, _| {
            let areas = [&places.stack, &places.thread, &places.heap, &places.buffers];
            areas.iter().any(|area| area.contains(&page)) || image.import_at(page).is_some()
        }));
    }

    /// Tells `on_import` of each import called. An error says why the run cannot go on.
    pub fn run_with_models(&mut self, limit: u64, on_import: &mut dyn FnMut(&str)) -> Result<Reached, String> {
        loop {
            let (halt, at) = (self.run(limit), self.emulator.pc);
            match halt {
                Halt::Breakpoint => return Ok(Reached::Breakpoint),
                Halt::Outside if at == self.places.exit => return Ok(Reached::Exit),
                Halt::Outside => self.call_import(on_import)?,
                Halt::Asked(intrinsic, arguments) => {
                    let unknown = || format!("system call {} at {at:#x} has no model", arguments[0]);
                    let results = self.answer(intrinsic, &arguments).ok_or_else(unknown)?;
                    self.emulator.answer(results);
                }
                Halt::Unmapped(address) => return Err(format!("{at:#x} accessed unmapped memory at {address:#x}")),
                Halt::Fault { .. } => return Err(format!("the instruction at {at:#x} faults")),
                Halt::Unsupported(mnemonic) => return Err(format!("unsupported instruction {mnemonic} at {at:#x}")),
                Halt::OutOfSteps => return Err(format!("it used its budget of {limit} instructions")),
            }
        }
    }

    /// The results of an instruction that asks the outside, if it has a model.
    pub fn answer(&mut self, intrinsic: Intrinsic, arguments: &[u64]) -> Option<Vec<u64>> {
        let clock = self.emulator.steps;
        match intrinsic {
            Intrinsic::Rdtsc | Intrinsic::Rdtscp => Some(vec![clock, clock >> 32, 0]),
            Intrinsic::Cpuid | Intrinsic::Xgetbv => fixed_cpu(intrinsic, arguments),
            Intrinsic::Syscall | Intrinsic::Int80 => self.system_call(intrinsic, arguments),
        }
    }

    fn call_import(&mut self, on_import: &mut dyn FnMut(&str)) -> Result<(), String> {
        let at = self.emulator.pc;
        let import = self.memory().image().import_at(at).cloned();
        let import = import.ok_or_else(|| format!("it jumped to {at:#x}, where there is no code"))?;
        let name = import.name.as_str();
        on_import(name);
        // A chain of returns into imports runs no instruction.
        self.emulator.steps += 1;
        let done = match model(name) {
            Some(model) => self.call_model(&model),
            // The program would not call it if it were absent.
            None if import.is_weak => self.leave(0, 0),
            None if EXITS.contains(&name) => return Err(format!("the program called {name}")),
            None => return Err(format!("the import {name} has no model")),
        };
        done.ok_or_else(|| format!("the model of {name} cannot serve this call"))
    }
}
