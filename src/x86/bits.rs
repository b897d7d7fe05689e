//! Testing, scanning and counting bits, and the BMI instructions.

use super::Machine;
use super::decode::Place;
use super::flags::{Flag, is_zero};
use super::operands::{Execution, NEXT, Outcome, in_segment, offset_in_segment};
use crate::ir::{Op, Terms, Value};
use iced_x86::Mnemonic;

/// `value` with its bits from `count` up cleared.
fn low_bits(terms: &mut Terms, value: Value, count: Value) -> Value {
    let high = terms.shl(value.like(u64::MAX), count);
    let low = terms.not(high);
    terms.and(value, low)
}

fn byte_of(terms: &mut Terms, value: Value, index: u8) -> Value {
    let byte = terms.extract(value, 8 * index, 8);
    terms.resize(byte, value.width())
}

impl<M: Machine> Execution<'_, M> {
    /// `bt`, `bts`, `btr` and `btc`. Only CF changes.
    pub fn bit_test(&mut self) -> Outcome {
        let (target, position) = (self.operand(0), self.read(1)?);
        let width = target.width;
        // A position in a register is signed, and reaches beyond the memory operand.
        let address = (target.place == Place::Memory && self.operand(1).place == Place::Register).then(|| {
            let (terms, memory) = (self.machine.terms(), &self.instruction.memory);
            let position = terms.resize_signed(position, memory.width.max(width));
            let words = terms.ashr(position, position.like(width.ilog2().into()));
            let bytes = terms.shl(words, words.like((width / 8).ilog2().into()));
            let (start, bytes) = (offset_in_segment(terms, self.cpu, memory), terms.resize(bytes, memory.width));
            let offset = terms.add(start, bytes);
            in_segment(terms, self.cpu, memory.segment, offset)
        });
        let word = match address {
            Some(address) => self.machine.load(address, width)?,
            None => self.read(0)?,
        };
        let terms = self.machine.terms();
        let position = terms.resize(position, width);
        let position = terms.and(position, word.like(u64::from(width) - 1));
        let shifted = terms.lshr(word, position);
        let carry = terms.extract(shifted, 0, 1);
        if self.instruction.name != Mnemonic::Bt {
            let bit = terms.shl(word.like(1), position);
            let result = match self.instruction.name {
                Mnemonic::Bts => terms.or(word, bit),
                Mnemonic::Btc => terms.xor(word, bit),
                _ => {
                    let others = terms.not(bit);
                    terms.and(word, others)
                }
            };
            match address {
                Some(address) => self.machine.store(address, result)?,
                None => self.write(0, result)?,
            }
        }
        self.cpu.set_flag(Flag::Carry, carry);
        NEXT
    }

    /// `bsf` and `bsr`. With no bit set, the destination is left alone.
    pub fn bit_scan(&mut self) -> Outcome {
        let source = self.read(1)?;
        let terms = self.machine.terms();
        let position = if self.instruction.name == Mnemonic::Bsf {
            terms.unary(Op::TrailingZeros, source)
        } else {
            let zeros = terms.unary(Op::LeadingZeros, source);
            terms.xor(zeros, zeros.like(u64::from(source.width()) - 1))
        };
        let none = is_zero(terms, source);
        let found = terms.not(none);
        self.write_register_if(found, self.operand(0), position)?;
        self.set_only_zero_flag(none);
        NEXT
    }

    /// `popcnt`, `lzcnt` and `tzcnt`.
    pub fn count_bits(&mut self, op: Op) -> Outcome {
        let source = self.read(1)?;
        let (count, none) = (self.terms().unary(op, source), is_zero(self.terms(), source));
        self.write(0, count)?;
        if op == Op::PopCount {
            self.set_only_zero_flag(none);
        } else {
            let zero = is_zero(self.terms(), count);
            self.set_only_zero_flag(zero);
            self.cpu.set_flag(Flag::Carry, none);
        }
        NEXT
    }

    /// Clears the other five.
    pub fn set_only_zero_flag(&mut self, zero: Value) {
        self.cpu.set_only_flags(&[(Flag::Zero, zero)]);
    }

    /// `crc32`.
    pub fn add_to_checksum(&mut self) -> Outcome {
        let (data, slot) = (self.read(1)?, self.operand(0).slot);
        let state = self.register(slot, 32);
        let next = self.terms().apply(Op::Crypto(crate::ir::CryptoOp::Crc32), 32, &[data, state]);
        self.set_register(slot, next);
        NEXT
    }

    fn finish_logic(&mut self, result: Value, carry: Value) -> Outcome {
        self.write(0, result)?;
        self.cpu.set_logic_flags(result);
        if carry != Value::FALSE {
            self.cpu.set_flag(Flag::Carry, carry);
        }
        NEXT
    }

    pub fn and_not(&mut self) -> Outcome {
        let (a, b) = (self.read(1)?, self.read(2)?);
        let inverted = self.terms().not(a);
        let result = self.terms().and(inverted, b);
        self.finish_logic(result, Value::FALSE)
    }

    /// `blsi`, `blsr` and `blsmsk`.
    pub fn lowest_set_bit(&mut self) -> Outcome {
        let source = self.read(1)?;
        let terms = self.machine.terms();
        let none = is_zero(terms, source);
        let (result, carry) = match self.instruction.name {
            Mnemonic::Blsr => (terms.and(source, source.plus(u64::MAX)), none),
            Mnemonic::Blsmsk => (terms.xor(source, source.plus(u64::MAX)), none),
            _ => {
                let negated = terms.neg(source);
                (terms.and(source, negated), terms.not(none))
            }
        };
        self.finish_logic(result, carry)
    }

    /// `bextr`.
    pub fn extract_field(&mut self) -> Outcome {
        let (source, control) = (self.read(1)?, self.read(2)?);
        let terms = self.terms();
        let (start, length) = (byte_of(terms, control, 0), byte_of(terms, control, 1));
        let shifted = terms.lshr(source, start);
        let result = low_bits(terms, shifted, length);
        self.finish_logic(result, Value::FALSE)
    }

    /// `bzhi`.
    pub fn zero_high_bits(&mut self) -> Outcome {
        let (source, control) = (self.read(1)?, self.read(2)?);
        let terms = self.terms();
        let count = byte_of(terms, control, 0);
        let result = low_bits(terms, source, count);
        let beyond = terms.binary(Op::Ule, count.like(source.width().into()), count);
        self.finish_logic(result, beyond)
    }

    /// `pdep` and `pext`, one bit of the selector at a time, or one run of bits when it is constant.
    pub fn deposit_or_gather(&mut self) -> Outcome {
        let (source, selector) = (self.read(1)?, self.read(2)?);
        let terms = self.machine.terms();
        let (mut result, mut packed_position) = (source.like(0), source.like(0));
        let mut position = 0;
        while position < source.width() {
            let length = selector.as_constant().map_or(1, |bits| (bits >> position).trailing_ones().max(1) as u8);
            let spread_position = source.like(position.into());
            let shifted = terms.lshr(selector, spread_position);
            let chosen = terms.and(shifted, source.like(crate::ir::mask(length)));
            let (from, to) = match self.instruction.name {
                Mnemonic::Pdep => (packed_position, spread_position),
                _ => (spread_position, packed_position),
            };
            let lowered = terms.lshr(source, from);
            let field = terms.and(lowered, chosen);
            let placed = terms.shl(field, to);
            result = terms.or(result, placed);
            packed_position = terms.add(packed_position, if length > 1 { source.like(length.into()) } else { chosen });
            position += length;
        }
        self.write(0, result)?;
        NEXT
    }
}
