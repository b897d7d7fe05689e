//! Loads and stores of chosen lanes. The other lanes may lie in memory that is not there, so each choice is decided.

use super::{Wide, ZERO};
use crate::ir::{Terms, Value};
use crate::x86::cpu::with_field;
use crate::x86::decode::Place;
use crate::x86::mnemonics::spelling;
use crate::x86::operands::{Execution, NEXT, Outcome, in_segment};
use crate::x86::{Interrupted, Machine};
use iced_x86::Mnemonic;

fn lane(terms: &mut Terms, words: Wide, width: u8, index: u8) -> Value {
    terms.extract(words[usize::from(width * index / 64)], width * index % 64, width)
}

fn set_lane(terms: &mut Terms, words: &mut Wide, index: u8, value: Value) {
    let position = value.width() * index;
    let word = &mut words[usize::from(position / 64)];
    *word = with_field(terms, *word, position % 64, value);
}

impl<M: Machine> Execution<'_, M> {
    fn lane_width(&self) -> u8 {
        let name = spelling(self.instruction.name);
        if name.ends_with('q') || name.ends_with("pd") { 64 } else { 32 }
    }

    /// The lanes, of the first `count`, whose sign is set in the operand.
    fn chosen_lanes(&mut self, operand: usize, width: u8, count: u8) -> Result<Vec<u8>, Interrupted> {
        let (choices, mut chosen) = (self.read_wide(operand)?, Vec::new());
        for index in 0..count {
            let sign = lane(self.terms(), choices, 1, index * width + (width - 1));
            chosen.extend(self.decide(sign)?.then_some(index));
        }
        Ok(chosen)
    }

    pub(super) fn move_masked(&mut self) -> Outcome {
        self.enter_mmx()?;
        let is_bytes = matches!(self.instruction.name, Mnemonic::Maskmovq | Mnemonic::Maskmovdqu);
        let (width, choices, source) = if is_bytes { (8, 2, 1) } else { (self.lane_width(), 1, 2) };
        let chosen = self.chosen_lanes(choices, width, self.instruction.memory_bytes as u8 / (width / 8))?;
        let first = self.address();
        let address = |index: u8| first.plus(u64::from(width / 8 * index));
        if self.operand(0).place == Place::Memory {
            let words = self.read_wide(source)?;
            for index in chosen {
                let value = lane(self.terms(), words, width, index);
                self.machine.store(address(index), value)?;
            }
            self.fill_mmx();
            return NEXT;
        }
        let mut words = [ZERO; 4];
        for index in chosen {
            let value = self.machine.load(address(index), width)?;
            set_lane(self.terms(), &mut words, index, value);
        }
        self.write_wide(0, words)
    }

    pub(super) fn gather(&mut self, index_width: u8) -> Outcome {
        let (memory, width) = (self.instruction.memory, self.lane_width());
        let ([low, high], slot) = (memory.index.above_xmm().map(|slot| self.cpu.rare(slot)), memory.index);
        let indexes = [self.cpu.stored(slot), self.cpu.stored(slot.upper_half()), low, high];
        let count = (128 / width.max(index_width)) << u8::from(self.instruction.is_256_bits());
        let (before, mut words) = (self.read_wide(0)?, [ZERO; 4]);
        let used = usize::from(count * (width / 32) / 2);
        words[..used].copy_from_slice(&before[..used]);
        for index in self.chosen_lanes(2, width, count)? {
            let (base, terms) = (self.register(memory.base, memory.width), self.machine.terms());
            let entry = lane(terms, indexes, index_width, index);
            let entry = terms.resize_signed(entry, memory.width);
            let scaled = terms.shl(entry, entry.like(memory.shift.into()));
            let offset = terms.add(base, scaled).plus(memory.displacement);
            let address = in_segment(terms, self.cpu, memory.segment, offset);
            let value = self.machine.load(address, width)?;
            set_lane(self.terms(), &mut words, index, value);
        }
        let choices = self.operand(2).slot;
        self.cpu.set_wide_vector(choices, [ZERO; 4]);
        self.write_wide(0, words)
    }
}
