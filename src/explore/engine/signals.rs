//! Signals as control flow: after `signal`, `raise` is a call of the handler.

use super::attempt::Engine;
use super::stop::Stop;
use crate::explore::cause::Cause;
use crate::explore::paths::symbols::Source;
use crate::ir::{Facts, Value};
use crate::types::{Convention, Place};
use crate::x86::{Control, Cpu, Slot};

/// Where each signal's handler is kept in the tracker, so that paths merge it like any other value.
/// No address is this high.
const HANDLERS: u64 = u64::MAX << 16;
const MOST_SIGNALS: u64 = 65;
/// The stack that a handler's call takes, which keeps the alignment.
const HANDLER_FRAME: u64 = 16;
/// The system leaves the red zone alone when it enters a handler.
const FAULT_FRAME: u64 = 256;
/// The return address of a fault's handler. No code is there.
pub const FAULT_RETURN: u64 = 0xffff_fff1;

impl Engine<'_> {
    /// Carries out `signal` or `raise`, if that is what `name` is and the arguments are known.
    pub(super) fn call_signal_function(&mut self, cpu: &mut Cpu, name: &str) -> Result<Option<Control>, Stop> {
        let installs = matches!(name, "signal" | "bsd_signal" | "__sysv_signal");
        if !installs && name != "raise" {
            return Ok(None);
        }
        let convention = Convention::default_for(self.abi);
        let number = self.read_place(cpu, convention.place(0), 32)?;
        self.presume_for_address(number)?;
        let is_ours = |number: &u64| *number < MOST_SIGNALS && !self.plan.real_signals.contains(number);
        let Some(number) = number.as_constant().filter(is_ours) else { return Ok(None) };
        let slot = HANDLERS + number * 8;
        let current = self.path.memory.fixed.known(&mut self.terms, slot, self.bits).unwrap_or(self.pointer(0));
        if installs {
            let handler = self.read_place(cpu, convention.place(1), self.bits)?;
            self.path.memory.fixed.write(&mut self.terms, slot, handler);
            self.seen.installed_signals.insert(number);
            let returns_to = self.return_address(cpu)?;
            self.finish_call(cpu, convention, 0, name);
            cpu.set(Slot::AX, current);
            return Ok(Some(Control::Return(returns_to)));
        }
        if current.as_constant().is_some_and(|handler| handler <= 1 || !self.is_code(handler)) {
            return Ok(None);
        }
        self.seen.raised_signals.insert(number);
        if self.handler_return == Value::ABSENT {
            let source = Source::Token { name: "the return address" };
            self.handler_return = self.symbols.make(&mut self.terms, Facts::unknown(self.bits), source);
        }
        let sp = cpu.stored(Slot::SP).plus(HANDLER_FRAME.wrapping_neg());
        self.store_anywhere(sp, self.handler_return)?;
        if let Place::Stack(offset) = convention.place(0) {
            self.store_anywhere(sp.plus(offset), Value::constant(number, 32))?;
        }
        cpu.set(Slot::SP, sp);
        Ok(Some(Control::Jump(current)))
    }

    /// Enters the handler that `signal` installed for a fault. It may leave by `longjmp` or `exit`, but not return.
    pub(super) fn deliver_fault(&mut self, cpu: &mut Cpu, number: u64) -> Result<Option<Control>, Stop> {
        let handler = self.path.memory.fixed.known(&mut self.terms, HANDLERS + number * 8, self.bits);
        let Some(handler) = handler.filter(|it| it.as_constant().is_none_or(|at| at > 1)) else { return Ok(None) };
        self.seen.raised_signals.insert(number);
        if !handler.as_constant().is_some_and(|at| self.is_code(at)) {
            return Err(Stop::Stuck(Cause::UnfollowedHandler));
        }
        let below = cpu.stored(Slot::SP).plus(FAULT_FRAME.wrapping_neg());
        let sp = self.terms.and(below, below.like(!15)).plus(self.word().wrapping_neg());
        self.store_anywhere(sp, self.pointer(FAULT_RETURN))?;
        match Convention::default_for(self.abi).place(0) {
            Place::Register(register) => cpu.set(Slot::gpr(register), self.pointer(number)),
            _ => self.store_anywhere(sp.plus(self.word()), Value::constant(number, 32))?,
        }
        cpu.set(Slot::SP, sp);
        Ok(Some(Control::Jump(handler)))
    }

    /// Ends the `raise` whose handler has returned, and gives the address that it returns to.
    pub(super) fn return_from_handler(&mut self, cpu: &mut Cpu) -> Result<Value, Stop> {
        cpu.set(Slot::SP, cpu.stored(Slot::SP).plus(HANDLER_FRAME - self.word()));
        let returns_to = self.return_address(cpu)?;
        self.finish_call(cpu, Convention::default_for(self.abi), 0, "raise");
        cpu.set(Slot::AX, self.pointer(0));
        Ok(returns_to)
    }
}
