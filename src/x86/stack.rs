//! Instructions that push and pop.

use super::cpu::{FLAGS_ALWAYS_SET, Slot};
use super::decode::{Operand, Place};
use super::flags::Source;
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Interrupted, Machine};
use crate::ir::Value;

const TRAP_FLAG: u64 = 1 << 8;
const DIRECTION_POSITION: u8 = 10;
/// NT, AC and ID: what user code can change besides the status flags, DF and TF.
const WRITABLE_OTHER_FLAGS: u64 = 1 << 14 | 1 << 18 | 1 << 21;

fn bytes(width: u8) -> u64 {
    u64::from(width / 8)
}

impl<M: Machine> Execution<'_, M> {
    /// Stores `value` just below `top`, and gives the new top.
    #[inline(always)]
    fn store_below(&mut self, top: Value, value: Value) -> Result<Value, Interrupted> {
        let top = top.plus(bytes(value.width()).wrapping_neg());
        self.machine.store(top, value)?;
        Ok(top)
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value) -> Result<(), Interrupted> {
        let top = self.store_below(self.cpu.stored(Slot::SP), value)?;
        self.cpu.set(Slot::SP, top);
        Ok(())
    }

    /// A memory operand's address uses the stack pointer as it is after the pop.
    #[inline(always)]
    pub fn pop(&mut self, target: Operand) -> Outcome {
        let top = self.cpu.stored(Slot::SP);
        let value = self.machine.load(top, target.width)?;
        self.cpu.set(Slot::SP, top.plus(bytes(target.width)));
        if target.place == Place::Register {
            self.cpu.set_register(self.machine.terms(), target.slot, value);
        } else {
            self.write_inline(target, value).inspect_err(|_| self.cpu.set(Slot::SP, top))?;
        }
        NEXT
    }

    pub fn push_flags(&mut self) -> Outcome {
        let (terms, width) = (self.machine.terms(), self.instruction.stack_width);
        let direction = terms.resize(self.cpu.stored(Slot::DF), width);
        let direction = terms.shl(direction, direction.like(DIRECTION_POSITION.into()));
        let other = terms.resize(self.cpu.stored(Slot::OTHER_FLAGS), width);
        let (control, status) = (terms.or(other, direction), self.cpu.packed_flags(terms, width));
        let flags = terms.or(status, control);
        self.push(flags)?;
        NEXT
    }

    pub fn pop_flags(&mut self) -> Outcome {
        let (top, width) = (self.cpu.stored(Slot::SP), self.instruction.stack_width);
        let flags = self.machine.load(top, width)?;
        self.machine.presume(|terms| {
            let trap = terms.and(flags, flags.like(TRAP_FLAG));
            super::flags::is_zero(terms, trap)
        })?;
        if !self.set_flags_register(flags) {
            return Ok(Control::Unsupported);
        }
        self.cpu.set(Slot::SP, top.plus(bytes(width)));
        NEXT
    }

    /// False, with nothing changed, if that would start single-stepping and the machine cannot follow.
    pub fn set_flags_register(&mut self, flags: Value) -> bool {
        let trap = self.terms().facts(flags).ones & TRAP_FLAG;
        if trap != 0 && !self.machine.accept_trap_flag() {
            return false;
        }
        let terms = self.machine.terms();
        let writable = terms.and(flags, flags.like(WRITABLE_OTHER_FLAGS | trap));
        let other = terms.or(writable, flags.like(FLAGS_ALWAYS_SET));
        self.cpu.set_register(terms, Slot::OTHER_FLAGS, other);
        self.cpu.set(Slot::DF, terms.extract(flags, DIRECTION_POSITION, 1));
        self.cpu.set_flags(Source::Packed, flags, flags, flags);
        true
    }

    pub fn push_all(&mut self) -> Outcome {
        let mut top = self.cpu.stored(Slot::SP);
        for number in 0..8 {
            let value = self.register(Slot::gpr(number), self.instruction.stack_width);
            top = self.store_below(top, value)?;
        }
        self.cpu.set(Slot::SP, top);
        NEXT
    }

    pub fn pop_all(&mut self) -> Outcome {
        let (mut top, width) = (self.cpu.stored(Slot::SP), self.instruction.stack_width);
        let mut values = [Value::ABSENT; 8];
        for value in values.iter_mut().rev() {
            *value = self.machine.load(top, width)?;
            top = top.plus(bytes(width));
        }
        for (number, value) in (0..).zip(values) {
            self.set_register(Slot::gpr(number), value);
        }
        self.cpu.set(Slot::SP, top);
        NEXT
    }

    pub fn enter(&mut self) -> Outcome {
        let width = self.instruction.stack_width;
        let (size, depth) = (self.instruction.immediate & 0xffff, (self.instruction.immediate >> 16) % 32);
        let (outer_frame, saved) = (self.cpu.stored(Slot::BP), self.register(Slot::BP, width));
        let mut top = self.store_below(self.cpu.stored(Slot::SP), saved)?;
        let frame = self.terms().resize(top, width);
        for level in 1..depth {
            let link = self.machine.load(outer_frame.plus((level * bytes(width)).wrapping_neg()), width)?;
            top = self.store_below(top, link)?;
        }
        if depth > 0 {
            top = self.store_below(top, frame)?;
        }
        self.set_register(Slot::BP, frame);
        self.cpu.set(Slot::SP, top.plus(size.wrapping_neg()));
        NEXT
    }

    pub fn leave(&mut self) -> Outcome {
        let (frame, width) = (self.cpu.stored(Slot::BP), self.instruction.stack_width);
        let outer_frame = self.machine.load(frame, width)?;
        self.set_register(Slot::BP, outer_frame);
        self.cpu.set(Slot::SP, frame.plus(bytes(width)));
        NEXT
    }
}
