//! Calls from the program into models, and from models back into the program.
//!
//! A model never runs the program's code itself. It leaves the rest of its work as a continuation, under a made-up
//! return address, so a run can pause, jump out or unwind at any depth, and the host's stack does not grow.

use super::{Halt, Model, Outcome, Process};
use crate::types::Convention;
use crate::x86::{Cpu, Slot};

/// A function that a model calls back is entered this far below the model, as lifting has it for signal handlers.
const CALLBACK_FRAME: u64 = 16;
/// Their return addresses follow [`super::Places::exit`].
const MOST_SUSPENDED: usize = 1 << 16;

/// The rest of a model, given the result of the function that it called. It gives what a model gives.
pub type Continuation = Box<dyn Rest>;

/// A closure that can be copied along with its process.
pub trait Rest: FnOnce(&mut Process, u64) -> Option<u64> {
    fn copied(&self) -> Continuation;
}

impl<F: FnOnce(&mut Process, u64) -> Option<u64> + Clone + 'static> Rest for F {
    fn copied(&self) -> Continuation {
        Box::new(self.clone())
    }
}

impl Clone for Continuation {
    fn clone(&self) -> Continuation {
        (**self).copied()
    }
}

#[derive(Clone)]
struct Suspended {
    /// As it was when the model was entered.
    cpu: Cpu,
    popped_bytes: u64,
    then: Continuation,
}

/// What models have going on.
#[derive(Clone, Default)]
pub struct CallState {
    /// An address that the model now running could not reach.
    pub bad_address: Option<u64>,
    /// Set by [`Process::end`].
    pub(super) outcome: Option<Outcome>,
    /// In 32-bit code, what the model now running takes off the stack.
    pub popped_bytes: u64,
    /// The model now running has itself decided where the program goes on.
    is_diverted: bool,
    suspended: Vec<Option<Suspended>>,
    unused: Vec<usize>,
}

impl Process {
    /// Runs the model of the import that has just been entered, and returns from it. `None` if it cannot go on.
    pub fn call_model(&mut self, model: &Model) -> Option<()> {
        (self.call.popped_bytes, self.call.bad_address) = (model.popped_bytes, None);
        let result = model.apply(self);
        self.finish_model(result)
    }

    fn finish_model(&mut self, result: Option<u64>) -> Option<()> {
        if std::mem::take(&mut self.call.is_diverted) {
            return Some(());
        }
        self.leave(result?, if self.abi.bits == 32 { self.call.popped_bytes } else { 0 })
    }

    pub(super) fn is_diverted(&self) -> bool {
        self.call.is_diverted
    }

    /// Whether the code that has just run has called [`Process::divert`]. Forgets that it has.
    pub(super) fn take_diversion(&mut self) -> bool {
        std::mem::take(&mut self.call.is_diverted)
    }

    /// Ends a model with a jump instead of a return. It gives `None`, so that `?` skips the rest.
    pub fn divert(&mut self, address: u64) -> Option<u64> {
        self.emulator.jump(address);
        self.call.is_diverted = true;
        None
    }

    /// Ends a model by ending or pausing the run. It gives `None`, so that `?` skips the rest.
    pub fn end(&mut self, outcome: Outcome) -> Option<u64> {
        self.call.outcome = Some(outcome);
        None
    }

    /// Ends a model by failing the run, for a reason of unvirt's own.
    pub fn fail(&mut self, cause: impl Into<String>) -> Option<u64> {
        self.end(Outcome::Failed(cause.into()))
    }

    /// Ends a model by calling a function of the program. When that returns, the registers are put back as they are
    /// now and `then` gets its result.
    pub fn call_then(&mut self, function: u64, arguments: &[u64], then: Continuation) -> Option<u64> {
        let (convention, word) = (Convention::default_for(self.abi), self.word());
        let on_stack = arguments.len().saturating_sub(convention.registers().len()) as u64;
        let home_space = if convention == Convention::Windows64 { 4 } else { 0 };
        let room = CALLBACK_FRAME.max(word * (1 + on_stack + home_space));
        let top = self.emulator.get(Slot::SP).wrapping_add(word).wrapping_sub(room);

        let index = self.call.unused.pop().unwrap_or(self.call.suspended.len());
        if index >= MOST_SUSPENDED {
            return self.fail(format!("library functions and the program's own nest more than {MOST_SUSPENDED} deep"));
        }
        self.call.suspended.resize_with(self.call.suspended.len().max(index + 1), || None);
        let (cpu, popped_bytes) = (self.emulator.cpu.clone(), self.call.popped_bytes);
        self.call.suspended[index] = Some(Suspended { cpu, popped_bytes, then });
        self.enter(function, top)?;
        self.store_word(self.emulator.get(Slot::SP), self.places.exit + 1 + index as u64)?;
        for (index, &argument) in arguments.iter().enumerate() {
            self.set_argument(convention.place(index), self.abi.bits, argument)?;
        }
        self.divert(function)
    }

    /// [`Process::call_then`] for each function and its arguments, in order. `then` gets the last result, or zero.
    pub fn call_each(&mut self, calls: Vec<(u64, Vec<u64>)>, then: Continuation) -> Option<u64> {
        self.call_rest(calls.into_iter(), 0, then)
    }

    fn call_rest(
        &mut self,
        mut calls: std::vec::IntoIter<(u64, Vec<u64>)>,
        last: u64,
        then: Continuation,
    ) -> Option<u64> {
        let Some((function, arguments)) = calls.next() else { return then(self, last) };
        self.call_then(function, &arguments, Box::new(move |process, result| process.call_rest(calls, result, then)))
    }

    /// Starts a run with `body` in the place of a model. If that gives a result, the run has returned.
    pub fn begin_with(&mut self, body: impl FnOnce(&mut Process) -> Option<u64>) -> Option<()> {
        self.enter(self.places.exit, self.emulator.get(Slot::SP))?;
        self.call.popped_bytes = 0;
        let result = body(self);
        self.finish_model(result)
    }

    fn suspended_index(&self, address: u64) -> Option<usize> {
        let index = usize::try_from(address.checked_sub(self.places.exit + 1)?).ok()?;
        self.call.suspended.get(index)?.as_ref().map(|_| index)
    }

    /// If `address` is where a function returns to a model: the registers with which that model was entered.
    pub fn suspended_at(&self, address: u64) -> Option<&Cpu> {
        self.call.suspended[self.suspended_index(address)?].as_ref().map(|suspended| &suspended.cpu)
    }

    /// Like [`super::Emulator::run`], but a return into a model goes on with that model.
    pub fn run(&mut self, limit: u64) -> Halt {
        loop {
            let halt = self.emulator.run(limit);
            let Some(index) = self.suspended_index(self.emulator.pc).filter(|_| halt == Halt::Outside) else {
                return halt;
            };
            let Some(Suspended { cpu, popped_bytes, then }) = self.call.suspended[index].take() else { return halt };
            self.call.unused.push(index);
            // Even calls to nowhere must use up the budget.
            self.emulator.steps += 1;
            let result = self.emulator.get(Slot::AX);
            (self.emulator.cpu, self.call.popped_bytes, self.call.bad_address) = (cpu, popped_bytes, None);
            let result = then(self, result);
            if self.finish_model(result).is_none() {
                self.call.outcome.get_or_insert(Outcome::Failed("a model cannot go on after its callback".into()));
                return halt;
            }
        }
    }
}
