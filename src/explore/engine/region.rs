//! Where a path leaves a region, and what it has changed by then.

use super::attempt::Engine;
use super::stop::Stop;
use crate::boundary::Leaving;
use crate::explore::paths::state::frame_position;
use crate::explore::paths::symbols::Source;
use crate::ir::{Value, signed};
use crate::types::Place;
use crate::x86::{Control, Cpu, LONGEST_INSTRUCTION, Slot};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use std::ops::Range;

const LONGEST_STUB: usize = 24;

impl Engine<'_> {
    /// Whether the code at `address` soon jumps out of `native`. A protector fills the body that it has emptied with
    /// pieces of its own, and re-enters the VM from there after a call.
    fn goes_back(&self, mut address: u64, native: &Range<u64>) -> bool {
        for _ in 0..LONGEST_STUB {
            let mut bytes = [0; LONGEST_INSTRUCTION];
            let length = self.image.read_into(address, &mut bytes);
            let decoded = Decoder::with_ip(self.bits.into(), &bytes[..length], address, DecoderOptions::NONE).decode();
            address = match decoded.flow_control() {
                FlowControl::Next => decoded.next_ip(),
                FlowControl::UnconditionalBranch | FlowControl::Call => decoded.near_branch_target(),
                _ => return false,
            };
            if !native.contains(&address) {
                return true;
            }
        }
        false
    }

    /// Ends the path if `destination` is outside the region.
    ///
    /// A VM goes back to native code with a `ret` that no call matches. If it has left a return address on the stack, it
    /// is only calling that code.
    #[inline]
    pub(super) fn leave_region(&mut self, cpu: &Cpu, control: Control, destination: u64) -> Result<(), Stop> {
        if self.request.boundary.region.is_some() { self.try_to_leave(cpu, control, destination) } else { Ok(()) }
    }

    #[cold]
    fn try_to_leave(&mut self, cpu: &Cpu, control: Control, destination: u64) -> Result<(), Stop> {
        let Some(region) = &self.request.boundary.region else { return Ok(()) };
        let top = cpu.stored(Slot::SP);
        let cell = |offset: u64| self.path.memory.frame.starting_at(frame_position(offset, self.bits));
        let returns_to_code = cell(top.offset()).as_constant().is_some_and(|address| self.is_code(address));
        let is_exit = match region.until {
            Some(until) => destination == until,
            None => {
                let is_in_call = self.active_calls(cpu).any(|call| region.native.contains(&call.target));
                let is_matched = self.path.calls.iter().any(|call| call.returns_to.as_constant() == Some(destination));
                let is_unmatched_return = matches!(control, Control::Return(_)) && !is_matched;
                is_unmatched_return
                    && region.native.contains(&destination)
                    && !returns_to_code
                    && !is_in_call
                    && !self.goes_back(destination, &region.native)
            }
        };
        if !is_exit {
            return Ok(());
        }
        let (risen, word) = (signed(top.offset(), self.bits), self.word() as i64);
        let mut leaving = Leaving { risen, ..Leaving::default() };
        let is_changed =
            |now: Value, before: Value| now != before && (now == Value::ABSENT || !self.symbols.is_undefined(now));
        // What a callee has left in a register may have been taken as zero since.
        let is_left_over = |number: u8| {
            let start = format!("{} after ", Slot::gpr(number).name(self.bits));
            let is_own = |&symbol: &Value| matches!(self.symbols.source(symbol), Some(Source::Undefined { name }) if name.starts_with(&start));
            cpu.stored(Slot::gpr(number)).as_constant() == Some(0) && self.seen.presumed.keys().any(is_own)
        };
        for (input, &before) in self.request.boundary.inputs.iter().zip(&self.inputs.parameters) {
            match input.place {
                Place::Register(number)
                    if is_changed(cpu.stored(Slot::gpr(number)), before) && !is_left_over(number) =>
                {
                    leaving.registers.insert(number);
                }
                Place::Stack(offset) if offset as i64 >= risen && is_changed(cell(offset), before) => {
                    leaving.words.insert(offset as i64);
                }
                _ => {}
            }
        }
        let lowest = (risen..=0).step_by(word as usize);
        leaving.words.extend(lowest.filter(|&offset| offset < 0 || cell(0) != self.inputs.return_address));
        let known = self.seen.leavings.entry(destination).or_insert_with(|| leaving.clone());
        known.is_uneven |= known.risen != risen;
        known.registers.extend(leaving.registers);
        known.words.extend(leaving.words);
        Err(Stop::Return(None))
    }
}
