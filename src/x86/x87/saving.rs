//! The control and status words, and the instructions that save and restore floating-point state.

use super::numbers::{self, NORMAL_CLASS, ZERO_CLASS};
use crate::ir::{Op, Value};
use crate::x86::cpu::{Slot, with_field};
use crate::x86::operands::{Execution, NEXT, Outcome};
use crate::x86::rare::{INITIAL_MXCSR, INITIAL_X87_CONTROL};
use crate::x86::{Control, Interrupted, Machine};
use iced_x86::Mnemonic;

/// Where C0 to C3 and the top are in the status word.
const CONDITION_POSITIONS: [u8; 4] = [8, 9, 10, 14];
const TOP_POSITION: u8 = 11;
const EXCEPTION_MASKS: u64 = 0x3f;
/// The size of what `fnstenv` stores. `fnsave` adds ten bytes for each register.
const ENVIRONMENT_BYTES: u64 = 28;

/// The parts of the state, as the bits that `xsave` knows them by.
const X87: u64 = 1;
const SSE: u64 = 2;
const AVX: u64 = 4;
/// Offsets in what `fxsave` and `xsave` store.
const SAVED_MXCSR: u64 = 24;
const SAVED_REGISTERS: u64 = 32;
const SAVED_XMM: u64 = 160;
const SAVED_HEADER: u64 = 512;
const SAVED_YMM: u64 = 576;

/// Slots, each with its offset from the memory operand.
type Layout = Vec<(u64, Slot)>;

fn registers(first: u64, stride: u64) -> impl Iterator<Item = (u64, Slot)> {
    (0..8).flat_map(move |index| {
        [0, 8].map(|part| first + stride * u64::from(index) + part).into_iter().zip(Slot::x87(index))
    })
}

impl<M: Machine> Execution<'_, M> {
    /// Runs an instruction that computes nothing, if this is one.
    pub(super) fn x87_control(&mut self) -> Result<Option<Control>, Interrupted> {
        use Mnemonic::*;
        let name = self.instruction.name;
        let is_short = matches!(self.instruction.memory_bytes, 14 | 94);
        match name {
            Fnstenv | Fnsave | Fldenv | Frstor if is_short => return Ok(Some(Control::Unsupported)),
            Fnclex | Fneni | Fndisi | Fnsetpm => return Ok(Some(Control::Next)),
            Fninit => self.reset_x87()?,
            Fnstcw => self.write(0, self.cpu.rare(Slot::X87_CONTROL))?,
            Fldcw => {
                let word = self.read(0)?;
                self.set_x87_control(word);
            }
            Fnstsw => {
                let word = self.status_word();
                self.write(0, word)?;
            }
            Fnstenv | Fnsave => self.save_environment(name == Fnsave)?,
            Fldenv | Frstor => self.restore_environment(name == Frstor)?,
            Fnop | Ffree | Ffreep | Fincstp | Fdecstp => {
                if matches!(name, Ffree | Ffreep) {
                    self.cpu.free_x87(self.machine.terms(), self.instruction.operands[0].slot.x87_index());
                }
                match name {
                    Ffreep => self.cpu.drop_x87(self.machine.terms()),
                    Fincstp => self.cpu.turn_x87(self.machine.terms(), 1),
                    Fdecstp => self.cpu.turn_x87(self.machine.terms(), 7),
                    _ => {}
                }
                self.cpu.set_rare(Slot::X87_LAST, Value::constant(self.instruction.address(), 64));
            }
            _ => return Ok(None),
        }
        Ok(Some(Control::Next))
    }

    /// `emms`.
    pub(in crate::x86) fn leave_mmx(&mut self) -> Outcome {
        self.move_x87_top(0)?;
        self.cpu.set_rare(Slot::X87_FILLED, Value::constant(0, 8));
        NEXT
    }

    fn reset_x87(&mut self) -> Result<(), Interrupted> {
        self.leave_mmx()?;
        self.set_x87_control(Value::constant(INITIAL_X87_CONTROL, 16));
        self.set_conditions(Value::constant(0, 16));
        self.cpu.set_rare(Slot::X87_LAST, Value::constant(0, 64));
        Ok(())
    }

    /// Its reserved bits cannot be changed.
    fn set_x87_control(&mut self, word: Value) {
        let terms = self.machine.terms();
        let defined = terms.and(word, word.like(0x1f3f));
        self.cpu.set_rare(Slot::X87_CONTROL, terms.or(defined, word.like(0x40)));
    }

    fn exception_flags(&mut self) -> Value {
        self.machine.untracked("the floating-point exception flags", Value::constant(0, 6))
    }

    fn status_word(&mut self) -> Value {
        let (flags, terms) = (self.exception_flags(), self.machine.terms());
        let [c0, c1, c2, c3] = [0, 1, 2, 3].map(|number| self.cpu.rare(Slot::x87_condition(number)));
        let top = terms.extract(self.cpu.rare(Slot::X87_TOP), 0, 3);
        let high = [c1, c2, top, c3, Value::FALSE].into_iter().fold(c0, |below, field| terms.concat(field, below));
        let low = terms.resize(flags, 8);
        terms.concat(high, low)
    }

    fn set_conditions(&mut self, status: Value) {
        for (number, position) in (0..).zip(CONDITION_POSITIONS) {
            self.cpu.set_rare(Slot::x87_condition(number), self.machine.terms().extract(status, position, 1));
        }
    }

    /// `filled` has one bit for each physical register.
    fn restore_words(&mut self, control: Value, status: Value, filled: Value) -> Result<(), Interrupted> {
        let top = self.known(status, 7 << TOP_POSITION)? >> TOP_POSITION;
        self.move_x87_top(top)?;
        self.cpu.set_rare(Slot::X87_FILLED, self.machine.terms().binary(Op::RotR, filled, filled.like(top)));
        self.set_x87_control(control);
        self.set_conditions(status);
        Ok(())
    }

    /// Two bits for each physical register: normal, zero, special or empty.
    fn tag_word(&mut self) -> Value {
        let (terms, mut tags) = (self.machine.terms(), Value::constant(0, 16));
        let [normal, zero, special, empty] = [0, 1, 2, 3].map(|tag| Value::constant(tag, 2));
        for index in 0..8 {
            let (number, is_filled) = self.cpu.x87_register(terms, index);
            let class = numbers::class(terms, number);
            let [is_normal, is_zero] = [NORMAL_CLASS, ZERO_CLASS].map(|wanted| terms.equal(class, class.like(wanted)));
            let unusual = terms.select(is_zero, zero, special);
            let tag = terms.select(is_normal, normal, unusual);
            let tag = terms.select(is_filled, tag, empty);
            tags = with_field(terms, tags, 2 * index, tag);
        }
        let top = terms.resize(self.cpu.rare(Slot::X87_TOP), 16);
        let turn = terms.add(top, top);
        terms.binary(Op::RotL, tags, turn)
    }

    fn load_at(&mut self, offset: u64, width: u8) -> Result<Value, Interrupted> {
        let address = self.address().plus(offset);
        self.machine.load(address, width)
    }

    fn store_at(&mut self, offset: u64, value: Value) -> Result<(), Interrupted> {
        let address = self.address().plus(offset);
        self.machine.store(address, value)
    }

    fn store_slots(&mut self, layout: Layout) -> Result<(), Interrupted> {
        layout.into_iter().try_for_each(|(offset, slot)| self.store_at(offset, self.cpu.stored_or_rare(slot)))
    }

    fn load_slots(&mut self, layout: Layout) -> Result<Vec<(Slot, Value)>, Interrupted> {
        layout.into_iter().map(|(offset, slot)| Ok((slot, self.load_at(offset, slot.width(64))?))).collect()
    }

    fn save_environment(&mut self, has_registers: bool) -> Result<(), Interrupted> {
        let control = self.cpu.rare(Slot::X87_CONTROL);
        for (offset, word) in [(0, control), (4, self.status_word()), (8, self.tag_word())] {
            let padded = self.terms().concat(word.like(u64::MAX), word);
            self.store_at(offset, padded)?;
        }
        let last = self.machine.terms().extract(self.cpu.rare(Slot::X87_LAST), 0, 32);
        for (offset, value) in [(12, last), (16, last.like(0)), (20, last.like(0)), (24, last.like(0xffff_0000))] {
            self.store_at(offset, value)?;
        }
        if has_registers {
            self.store_slots(registers(ENVIRONMENT_BYTES, 10).collect())?;
            return self.reset_x87();
        }
        self.cpu.set_rare(Slot::X87_CONTROL, self.machine.terms().or(control, control.like(EXCEPTION_MASKS)));
        Ok(())
    }

    fn restore_environment(&mut self, has_registers: bool) -> Result<(), Interrupted> {
        let (control, status, tags) = (self.load_at(0, 16)?, self.load_at(4, 16)?, self.load_at(8, 16)?);
        let loaded = self.load_slots(registers(ENVIRONMENT_BYTES, 10).filter(|_| has_registers).collect())?;
        let terms = self.machine.terms();
        let filled = (0..8).fold(Value::constant(0, 8), |filled, index| {
            let tag = terms.extract(tags, 2 * index, 2);
            let is_filled = terms.binary(Op::Ne, tag, tag.like(3));
            with_field(terms, filled, index, is_filled)
        });
        self.restore_words(control, status, filled)?;
        loaded.into_iter().for_each(|(slot, value)| self.cpu.set(slot, value));
        Ok(())
    }

    fn mxcsr(&mut self) -> Value {
        let (flags, terms) = (self.exception_flags(), self.machine.terms());
        let whole = with_field(terms, self.cpu.rare(Slot::MXCSR), 0, flags);
        terms.resize(whole, 32)
    }

    fn set_mxcsr(&mut self, value: Value) {
        let terms = self.machine.terms();
        let control = terms.extract(value, 6, 10);
        self.cpu.set_rare(Slot::MXCSR, terms.concat(control, Value::constant(0, 6)));
    }

    pub(in crate::x86) fn move_mxcsr(&mut self) -> Outcome {
        if self.instruction.name == Mnemonic::Stmxcsr {
            let value = self.mxcsr();
            self.write(0, value)?;
        } else {
            let value = self.read(0)?;
            self.set_mxcsr(value);
        }
        NEXT
    }

    fn layout(&self, parts: u64) -> Layout {
        let vectors = (0..self.cpu.bits() / 4).flat_map(|number| [0, 1].map(|word| (number, word)));
        let offset = |number: u8, word: u8| u64::from(number) * 16 + u64::from(word) * 8;
        let low = vectors.clone().map(|(number, word)| (SAVED_XMM + offset(number, word), Slot::xmm(number, word)));
        let high =
            vectors.map(|(n, word)| (SAVED_YMM + offset(n, word), Slot::xmm(n, 0).above_xmm()[usize::from(word)]));
        let x87 = registers(SAVED_REGISTERS, 16).filter(|_| parts & X87 != 0);
        x87.chain(low.filter(|_| parts & SSE != 0)).chain(high.filter(|_| parts & AVX != 0)).collect()
    }

    /// `xsave` and `xrstor` are told which parts in `eax`.
    fn requested_parts(&mut self, has_header: bool) -> Result<u64, Interrupted> {
        if has_header { self.known(self.cpu.stored(Slot::AX), X87 | SSE | AVX) } else { Ok(X87 | SSE) }
    }

    /// `fxsave`, and with a header `xsave` and its kin.
    pub(in crate::x86) fn save_state(&mut self, has_header: bool) -> Outcome {
        let parts = self.requested_parts(has_header)?;
        if parts & X87 != 0 {
            let [filled, top] = [Slot::X87_FILLED, Slot::X87_TOP].map(|slot| self.cpu.rare(slot));
            let physical = self.terms().binary(Op::RotL, filled, top);
            let (tags, status) = (self.terms().resize(physical, 32), self.status_word());
            self.store_at(2, status)?;
            self.store_at(4, tags)?;
            self.store_at(16, Value::constant(0, 64))?;
            self.store_slots(vec![(0, Slot::X87_CONTROL), (8, Slot::X87_LAST)])?;
        }
        if parts & (SSE | AVX) != 0 {
            let mxcsr = self.mxcsr();
            self.store_at(SAVED_MXCSR, mxcsr)?;
            self.store_at(SAVED_MXCSR + 4, mxcsr.like(0xffff))?;
        }
        self.store_slots(self.layout(parts))?;
        if matches!(self.instruction.name, Mnemonic::Xsavec | Mnemonic::Xsavec64) {
            self.store_at(SAVED_HEADER, Value::constant(parts, 64))?;
            self.store_at(SAVED_HEADER + 8, Value::constant(1 << 63 | parts, 64))?;
        } else if has_header {
            let present = self.load_at(SAVED_HEADER, 8)?;
            let present = self.terms().or(present, present.like(parts));
            self.store_at(SAVED_HEADER, present)?;
        }
        NEXT
    }

    /// A part that the header says is absent goes back to its initial state.
    pub(in crate::x86) fn restore_state(&mut self, has_header: bool) -> Outcome {
        let parts = self.requested_parts(has_header)?;
        let header = if has_header { self.load_at(SAVED_HEADER, 8)? } else { Value::constant(parts, 8) };
        let present = self.known(header, parts)?;
        let mut values = self.load_slots(self.layout(present))?;
        let absent = self.layout(parts & !present).into_iter();
        values.extend(absent.map(|(_, slot)| (slot, Value::constant(0, slot.width(64)))));
        let is_vector_saved = present & (SSE | AVX) != 0;
        let mxcsr = if is_vector_saved { self.load_at(SAVED_MXCSR, 32)? } else { Value::constant(INITIAL_MXCSR, 32) };
        if present & X87 != 0 {
            let (control, status, filled) = (self.load_at(0, 16)?, self.load_at(2, 16)?, self.load_at(4, 8)?);
            self.restore_words(control, status, filled)?;
        } else if parts & X87 != 0 {
            self.reset_x87()?;
        }
        if parts & (SSE | AVX) != 0 {
            self.set_mxcsr(mxcsr);
        }
        values.into_iter().for_each(|(slot, value)| self.cpu.set(slot, value));
        NEXT
    }
}
