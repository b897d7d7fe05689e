//! Segment registers and far transfers, as far as a flat address space has a use for them.

use super::cpu::Slot;
use super::decode::Place;
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Interrupted, Machine};
use crate::ir::Value;
use iced_x86::Mnemonic;

const UNSUPPORTED: Outcome = Ok(Control::Unsupported);

impl<M: Machine> Execution<'_, M> {
    /// Loading a selector is modelled when the segment's base stays as it is.
    fn can_load(&self, slot: Slot, selector: Value) -> bool {
        let is_flat = [Slot::SS, Slot::CS, Slot::DS].iter().any(|&flat| self.cpu.rare(flat) == selector);
        match slot {
            _ if selector == self.cpu.rare(slot) => true,
            Slot::CS | Slot::SS => false,
            // A thread's selector is loaded after a system call has set its base.
            Slot::FS | Slot::GS => selector.is_constant() && !is_flat,
            _ => is_flat || selector == selector.like(0),
        }
    }

    /// `mov`, `push` and `pop` with a segment register.
    pub fn move_selector(&mut self) -> Outcome {
        let (first, width, top) = (self.operand(0), self.instruction.stack_width, self.cpu.stored(Slot::SP));
        let (selector, popped) = match self.instruction.name {
            Mnemonic::Push => {
                let value = self.machine.terms().resize(self.cpu.rare(first.slot), width);
                self.push(value)?;
                return NEXT;
            }
            Mnemonic::Pop => (self.machine.load(top, 16)?, width / 8),
            _ if first.place == Place::Segment => (self.read(1)?, 0),
            _ => {
                let value = self.machine.terms().resize(self.cpu.rare(self.instruction.operands[1].slot), first.width);
                self.write(0, value)?;
                return NEXT;
            }
        };
        let selector = self.terms().extract(selector, 0, 16);
        if !self.can_load(first.slot, selector) {
            return UNSUPPORTED;
        }
        self.cpu.set_rare(first.slot, selector);
        self.cpu.set(Slot::SP, top.plus(popped.into()));
        NEXT
    }

    /// The offset and the selector that an operand gives.
    fn far_pointer(&mut self, index: usize) -> Result<(Value, Value), Interrupted> {
        let (operand, immediate) = (self.operand(index), self.instruction.immediate);
        if operand.place == Place::Immediate {
            return Ok((Value::constant(immediate, operand.width), Value::constant(immediate >> 32, 16)));
        }
        let (address, width) = (self.address(), operand.width - 16);
        Ok((self.machine.load(address, width)?, self.machine.load(address.plus((width / 8).into()), 16)?))
    }

    /// `lds` and its kin.
    pub fn load_far_pointer(&mut self, slot: Slot) -> Outcome {
        let (offset, selector) = self.far_pointer(1)?;
        if !self.can_load(slot, selector) {
            return UNSUPPORTED;
        }
        self.write(0, offset)?;
        self.cpu.set_rare(slot, selector);
        NEXT
    }

    /// A far `jmp` or `call`. Another code segment would be another mode.
    pub fn transfer_far(&mut self) -> Outcome {
        let (target, selector) = self.far_pointer(0)?;
        if target.width() != self.cpu.bits() || !self.can_load(Slot::CS, selector) {
            return UNSUPPORTED;
        }
        if self.instruction.name == Mnemonic::Call {
            let (top, word) = (self.cpu.stored(Slot::SP), u64::from(target.width() / 8));
            let selector = self.terms().resize(selector, target.width());
            self.machine.store(top.plus(word.wrapping_neg()), selector)?;
            self.machine.store(top.plus((2 * word).wrapping_neg()), target.like(self.instruction.next()))?;
            self.cpu.set(Slot::SP, top.plus((2 * word).wrapping_neg()));
        }
        Ok(Control::Jump(target))
    }

    /// `retf` and `iret`. A 64-bit `iret` pops the stack pointer too.
    pub fn return_far(&mut self) -> Outcome {
        let (top, width) = (self.cpu.stored(Slot::SP), self.instruction.stack_width);
        let item = |index: u64| top.plus(index * u64::from(width / 8));
        let (target, selector) = (self.machine.load(top, width)?, self.machine.load(item(1), 16)?);
        if width == 16 || !self.can_load(Slot::CS, selector) {
            return UNSUPPORTED;
        }
        let mut after = item(2).plus(self.instruction.immediate & 0xffff);
        if self.instruction.name != Mnemonic::Retf {
            let flags = self.machine.load(item(2), width)?;
            after = if self.cpu.bits() == 64 { self.machine.load(item(3), width)? } else { item(3) };
            if !self.set_flags_register(flags) {
                return UNSUPPORTED;
            }
        }
        self.set_register(Slot::SP, after);
        let bits = self.cpu.bits();
        Ok(Control::Jump(self.terms().resize(target, bits)))
    }
}
