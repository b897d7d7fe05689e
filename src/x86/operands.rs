//! Reading and writing an instruction's operands.

use super::cpu::{Cpu, Slot};
use super::decode::{Address, Instruction, Operand, Place};
use super::flags::Flag;
use super::{Control, Interrupted, Machine};
use crate::ir::{Terms, Value};

pub(super) type Outcome = Result<Control, Interrupted>;
pub(super) const NEXT: Outcome = Ok(Control::Next);

/// One instruction under way. Its handler loads and decides, then stores, and only then changes the CPU.
pub(super) struct Execution<'a, M> {
    pub instruction: &'a Instruction,
    pub cpu: &'a mut Cpu,
    pub machine: &'a mut M,
}

impl<M: Machine> Execution<'_, M> {
    #[inline(always)]
    pub fn terms(&mut self) -> &mut Terms {
        self.machine.terms()
    }

    #[inline(always)]
    pub fn operand(&self, index: usize) -> Operand {
        self.instruction.operands[index]
    }

    #[inline(always)]
    pub fn pointer(&self, address: u64) -> Value {
        Value::constant(address, self.cpu.bits())
    }

    #[inline]
    pub fn register(&mut self, slot: Slot, width: u8) -> Value {
        self.cpu.register(self.machine.terms(), slot, width)
    }

    #[inline]
    pub fn set_register(&mut self, slot: Slot, value: Value) {
        self.cpu.set_register(self.machine.terms(), slot, value);
    }

    pub fn flag(&mut self, flag: Flag) -> Value {
        self.cpu.flag(self.machine.terms(), flag)
    }

    #[inline(always)]
    pub fn condition(&mut self) -> Value {
        self.cpu.condition(self.machine.terms(), self.instruction.condition)
    }

    /// Where the memory operand is.
    #[inline(always)]
    pub fn address(&mut self) -> Value {
        let memory = &self.instruction.memory;
        let index = self.cpu.stored(memory.index);
        if memory.is_flat && index.is_constant() {
            return self
                .cpu
                .stored(memory.base)
                .plus((index.offset() << memory.shift).wrapping_add(memory.displacement));
        }
        let offset = offset_in_segment(self.machine.terms(), self.cpu, memory);
        in_segment(self.machine.terms(), self.cpu, memory.segment, offset)
    }

    /// An operand, for the frequent instructions.
    #[inline(always)]
    pub fn read_inline(&mut self, operand: Operand) -> Result<Value, Interrupted> {
        Ok(match operand.place {
            Place::Register => self.cpu.register(self.machine.terms(), operand.slot, operand.width),
            Place::Memory => {
                let address = self.address();
                self.machine.load(address, operand.width)?
            }
            Place::HighByte => self.machine.terms().extract(self.cpu.stored(operand.slot), 8, 8),
            _ => Value::constant(self.instruction.immediate, operand.width),
        })
    }

    #[inline(always)]
    pub fn write_inline(&mut self, operand: Operand, value: Value) -> Result<(), Interrupted> {
        match operand.place {
            Place::Register => self.cpu.set_register(self.machine.terms(), operand.slot, value),
            Place::Memory => {
                let address = self.address();
                self.machine.store(address, value)?;
            }
            _ => self.cpu.set_field(self.machine.terms(), operand.slot, 8, value),
        }
        Ok(())
    }

    pub fn read(&mut self, index: usize) -> Result<Value, Interrupted> {
        self.read_inline(self.operand(index))
    }

    pub fn write(&mut self, index: usize, value: Value) -> Result<(), Interrupted> {
        self.write_inline(self.operand(index), value)
    }

    /// Writes a register operand only if `condition` holds. Otherwise even its upper half is left alone.
    pub fn write_register_if(&mut self, condition: Value, operand: Operand, value: Value) -> Result<(), Interrupted> {
        let before = self.cpu.stored(operand.slot);
        self.write_inline(operand, value)?;
        let after = self.machine.terms().select(condition, self.cpu.stored(operand.slot), before);
        self.cpu.set(operand.slot, after);
        Ok(())
    }
}

/// What `lea` computes.
pub(super) fn offset_in_segment(terms: &mut Terms, cpu: &Cpu, memory: &Address) -> Value {
    offset_at_width(terms, cpu, memory, memory.width)
}

/// The low `width` bits of an offset, computed at that width so that no wider arithmetic is left behind.
pub(super) fn offset_at_width(terms: &mut Terms, cpu: &Cpu, memory: &Address, width: u8) -> Value {
    let base = cpu.register(terms, memory.base, width);
    // Only `xlat` has an index narrower than its base, and it does not come here.
    let index = cpu.register(terms, memory.index, width);
    let scaled = if memory.shift == 0 { index } else { terms.shl(index, index.like(memory.shift.into())) };
    terms.add(base, scaled).plus(memory.displacement)
}

pub(super) fn in_segment(terms: &mut Terms, cpu: &Cpu, segment: Slot, offset: Value) -> Value {
    let offset = terms.resize(offset, cpu.bits());
    terms.add(cpu.stored(segment), offset)
}
