//! What a system reads and writes of the CPU when it interrupts a program.

use super::Emulator;
use crate::ir::Terms;
use crate::x86::{self, Instruction, LONGEST_INSTRUCTION, Slot};

/// Where the flags register has CF, PF, AF, ZF, SF and OF.
const STATUS_BITS: [u8; 6] = [0, 2, 4, 6, 7, 11];
const DIRECTION_BIT: u8 = 10;

impl Emulator {
    fn flag_slots() -> impl Iterator<Item = (Slot, u8)> {
        Slot::STATUS_FLAGS.into_iter().zip(STATUS_BITS).chain([(Slot::DF, DIRECTION_BIT)])
    }

    /// The whole flags register.
    pub fn flags(&self) -> u64 {
        let flag = |(slot, bit)| self.cpu.get(&mut Terms::default(), slot).offset() << bit;
        Emulator::flag_slots().map(flag).fold(self.get(Slot::OTHER_FLAGS), |all, flag: u64| all | flag)
    }

    /// Sets the status and direction flags.
    pub fn set_flags(&mut self, flags: u64) {
        Emulator::flag_slots().for_each(|(slot, bit)| self.set(slot, flags >> bit));
    }

    pub fn instruction_at(&mut self, address: u64) -> Instruction {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = self.memory().fetch(address, &mut bytes);
        x86::decode(&bytes[..length], address, self.cpu.bits())
    }
}
