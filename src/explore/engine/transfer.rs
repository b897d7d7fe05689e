//! Transfers of control: following jumps, calls and returns, and telling which calls stay calls.
//!
//! A call is recognised by where control arrives, never by the instruction: `push; ret` and a VM's exit
//! reach an import just as `call` does.

use super::attempt::Engine;
use super::stop::Stop;
use crate::Format;
use crate::explore::cause::Cause;
use crate::explore::learn::calls;
use crate::explore::paths::graph::Position;
use crate::explore::paths::state::{ActiveCall, frame_position};
use crate::explore::paths::symbols::Source;
use crate::ir::{Action, Intrinsic, Scalar, Target, Value, View};
use crate::types::Convention;
use crate::x86::{Control, Cpu, LONGEST_INSTRUCTION, Slot};
use crate::xref::Xref;

impl Engine<'_> {
    /// Where control goes after the instruction at `address`.
    #[inline]
    pub(super) fn transfer(
        &mut self,
        cpu: &mut Cpu,
        control: Control,
        address: u64,
        next: u64,
    ) -> Result<Position, Stop> {
        let (Control::Jump(target) | Control::Call(target) | Control::Return(target)) = control else {
            return Ok(Position::Instruction { address: next });
        };
        if !self.is_settled(cpu.stored(Slot::SP)) {
            self.presume_for_address(cpu.stored(Slot::SP))?;
            self.blame_jump(cpu.stored(Slot::SP))?;
            self.simplify_in_place(cpu.stored(Slot::SP))?;
            return Err(Stop::Stuck(Cause::UnknownStackPointer));
        }
        let resume = |target| Position::Transfer { control: Control::Return(target), address, next };
        let destination = match target.as_constant() {
            Some(super::signals::FAULT_RETURN) => return Err(Stop::Stuck(Cause::UnfollowedHandler)),
            Some(destination) => destination,
            None if target == self.inputs.return_address => return Err(self.leave(cpu)),
            None if target == self.handler_return => return self.return_from_handler(cpu).map(resume),
            None => match self.jump_target(target, matches!(control, Control::Call(_)))? {
                Some(destination) => destination,
                None => return self.call_unknown(cpu, control, target).map(resume),
            },
        };
        if let Some(control) = self.end_program(cpu, destination)? {
            return Ok(Position::Transfer { control, address, next });
        }
        if let Some(import) = self.image.import_at(destination)
            && self.survey.code.end_of(destination).is_none()
        {
            let carried_out = self.call_signal_function(cpu, &import.name)?;
            let carried_out = carried_out.or(self.call_exception_function(cpu, &import.name)?);
            let carried_out = if carried_out.is_some() { carried_out } else { self.carry_out(cpu, &import.name)? };
            return match carried_out {
                Some(control) => Ok(Position::Transfer { control, address, next }),
                None => self.call_named(cpu, &import.name, Target::Import).map(resume),
            };
        }
        self.leave_region(cpu, control, destination)?;
        // Position-independent code calls the next instruction to find its own address.
        let is_call = matches!(control, Control::Call(_)) && destination != next;
        // A whole program's callees share its tracked memory, so none can stay a call.
        if destination != next
            && self.request.program.is_none()
            && (self.stays_a_call(control, address, destination) || (is_call && !self.enter(cpu, destination, next)))
        {
            let name = self.function_name(destination);
            return self.call_named(cpu, &name, Target::Internal { address: destination }).map(resume);
        }
        if matches!(control, Control::Return(_)) {
            self.end_calls_below(cpu.stored(Slot::SP));
        }
        Ok(Position::Instruction { address: destination })
    }

    fn function_name(&self, address: u64) -> String {
        let named = |at: u64| self.image.symbol_at(at).filter(|symbol| symbol.address == at);
        // A library calls its own exports through stubs, and only the name says that `__cxa_throw` never returns.
        let behind_stub = || {
            let function = named(Xref::of_what_is_there(self.image).code().behind_stub(address)?)?;
            self.image.record(address, LONGEST_INSTRUCTION as u64);
            Some(function).filter(|function| function.is_function && self.image.format() == Format::Elf)
        };
        match named(address).or_else(behind_stub) {
            _ if address == self.request.boundary.address => self.request.boundary.name.clone(),
            Some(symbol) => symbol.name.clone(),
            None => format!("sub_{address:x}"),
        }
    }

    /// Notes a followed call, unless it is recursive. The attempt goes on even then, to find every such callee.
    fn enter(&mut self, cpu: &Cpu, target: u64, next: u64) -> bool {
        let (slot, depth) = (frame_position(cpu.stored(Slot::SP).offset(), self.bits), self.graph[self.block].depth);
        let (calls, frame) = (&mut self.path.calls, &self.path.memory.frame);
        while calls.pop_if(|call| call.slot <= slot || !call.is_intact(frame)).is_some() {}
        if calls::is_recursive(calls, target, depth) {
            self.seen.recursive.insert(target);
            return false;
        }
        calls.push(ActiveCall { target, slot, returns_to: Value::constant(next, self.bits), depth });
        true
    }

    /// The followed calls that have not returned, outermost first.
    pub(super) fn active_calls(&self, cpu: &Cpu) -> impl Iterator<Item = &ActiveCall> {
        let (top, frame) = (frame_position(cpu.stored(Slot::SP).offset(), self.bits), &self.path.memory.frame);
        self.path.calls.iter().filter(move |call| call.slot >= top && call.is_intact(frame))
    }

    pub(super) fn outermost_call(&self, cpu: &Cpu) -> Option<u64> {
        self.active_calls(cpu).next().map(|call| call.target)
    }

    fn leave(&mut self, cpu: &Cpu) -> Stop {
        for &(bit, slot, entry) in &self.seen.entry_registers {
            self.seen.changed_registers |= u32::from(cpu.stored(slot) != entry) << bit;
        }
        self.seen.popped_bytes = cpu.stored(Slot::SP).offset().saturating_sub(self.word());
        self.seen.returns_value |= !self.symbols.is_undefined(cpu.stored(Slot::AX));
        if let Err(stop) = self.give_second_result(cpu) {
            return stop;
        }
        match self.float_result(cpu) {
            Ok(None) => {}
            Ok(number) => return Stop::Return(number),
            Err(stop) => return stop,
        }
        let Some(width) = self.request.boundary.result.map(|scalar| scalar.width(self.bits)) else {
            return Stop::Return(None);
        };
        let result = if width > self.bits {
            self.terms.concat(cpu.stored(Slot::DX), cpu.stored(Slot::AX))
        } else {
            self.terms.extract(cpu.stored(Slot::AX), 0, width)
        };
        Stop::Return(Some(result))
    }

    fn give_second_result(&mut self, cpu: &Cpu) -> Result<(), Stop> {
        let boundary = self.request.boundary;
        let Some(pair @ [_, second]) = boundary
            .pair
            .filter(|_| !self.plan.returns_float && !self.returns_long_double())
            .filter(|&pair| pair != Scalar::VECTOR)
        else {
            return Ok(());
        };
        let value = self.read_place(cpu, Convention::second_result_place(pair), second.width(self.bits))?;
        self.emit_second_result(value, second);
        Ok(())
    }

    pub(super) fn emit_second_result(&mut self, value: Value, scalar: Scalar) {
        let callee =
            self.declare_intrinsic(Intrinsic::SecondResult, "second_result".to_owned(), vec![scalar], Vec::new());
        self.emit(Action::Call { callee, arguments: vec![value], results: Vec::new() });
        self.seen.returns_value = true;
    }

    /// A transfer to a pointer that comes from outside is a call, if there is somewhere to return to.
    fn call_unknown(&mut self, cpu: &mut Cpu, control: Control, target: Value) -> Result<Value, Stop> {
        let top = self.return_address(cpu)?;
        // Calls of one function from two places may have been merged before this jump.
        if !top.is_constant() && top != self.inputs.return_address {
            self.blame_jump(top)?;
        }
        let can_return = top == self.inputs.return_address || top.as_constant().is_some_and(|to| self.is_code(to));
        let is_pointer = self.terms.view(target) == View::Symbol
            && match self.symbols.source(target) {
                Some(Source::Table { address, .. }) => !self.is_tracked(self.evidence().typical(*address, 0)),
                Some(Source::Phi(_)) => !self.evidence().is_control_like(target),
                _ => true,
            };
        if !(matches!(control, Control::Call(_)) || (can_return && is_pointer)) {
            return Err(Stop::Stuck(Cause::UnboundedJump));
        }
        self.call_guessing(cpu, "indirect", Target::Indirect, vec![target])
    }
}
