//! The x87's ring of eight registers.

use super::numbers::{self, INDEFINITE, Number, ZERO, choose};
use crate::ir::{Rounding, Terms, Value};
use crate::x86::cpu::{Cpu, Slot};
use crate::x86::operands::Execution;
use crate::x86::{Interrupted, Machine};

impl Cpu {
    /// What `st(index)` holds, and whether that counts.
    pub(super) fn x87_register(&self, terms: &mut Terms, index: u8) -> (Number, Value) {
        (Slot::x87(index).map(|slot| self.rare(slot)), terms.extract(self.rare(Slot::X87_FILLED), index, 1))
    }

    pub(super) fn set_x87(&mut self, terms: &mut Terms, index: u8, number: Number) {
        Slot::x87(index).into_iter().zip(number).for_each(|(slot, part)| self.set_rare(slot, part));
        let filled = self.rare(Slot::X87_FILLED);
        self.set_rare(Slot::X87_FILLED, terms.or(filled, filled.like(1 << index)));
    }

    pub(super) fn free_x87(&mut self, terms: &mut Terms, index: u8) {
        let filled = self.rare(Slot::X87_FILLED);
        self.set_rare(Slot::X87_FILLED, terms.and(filled, filled.like(!(1 << index))));
    }

    pub fn push_x87_number(&mut self, terms: &mut Terms, number: Number) {
        self.turn_x87(terms, 7);
        let overflows = self.x87_register(terms, 0).1;
        let pushed = choose(terms, overflows, INDEFINITE, number);
        self.set_x87(terms, 0, pushed);
    }

    /// Pops. The register is cleared, so that paths do not differ in numbers that are gone.
    pub(super) fn drop_x87(&mut self, terms: &mut Terms) {
        self.set_x87(terms, 0, ZERO);
        self.free_x87(terms, 0);
        self.turn_x87(terms, 1);
    }

    /// Pushes a `float` or a `double`, as a 32-bit function does to return one.
    pub fn push_x87(&mut self, terms: &mut Terms, value: Value) {
        let number = numbers::widened(terms, value);
        self.push_x87_number(terms, number);
    }

    /// The significand and the exponent word of `st0`, if it is the only register in use.
    pub fn long_double_result(&self) -> Option<Number> {
        (self.rare(Slot::X87_FILLED).as_constant() == Some(1)).then(|| Slot::x87(0).map(|slot| self.rare(slot)))
    }

    /// `st0` as a `float` or a `double`.
    pub fn top_of_x87(&self, terms: &mut Terms, width: u8) -> Value {
        let number = self.x87_register(terms, 0).0;
        numbers::narrowed(terms, number, width, Rounding::Nearest)
    }

    /// Pops what a 32-bit function has returned, if anything.
    pub fn drop_x87_result(&mut self) {
        if self.has_x87_result() {
            self.drop_x87(&mut Terms::default());
        }
    }

    /// Whether `st0` surely holds a number and `st7` none. After MMX code all eight are in use.
    pub fn has_x87_result(&self) -> bool {
        self.rare(Slot::X87_FILLED).as_constant().is_some_and(|filled| filled & 0x81 == 1)
    }
}

impl<M: Machine> Execution<'_, M> {
    /// An empty register reads as a NaN, unless code that the machine did not see has filled it.
    pub(super) fn read_x87(&mut self, index: u8) -> Number {
        let (held, is_filled) = self.cpu.x87_register(self.machine.terms(), index);
        if is_filled == Value::TRUE {
            return held;
        }
        let empty = INDEFINITE.map(|part| self.machine.untracked(crate::x86::EMPTY_X87_REGISTER, part));
        choose(self.terms(), is_filled, held, empty)
    }

    /// Makes the physical register `top` be `st0`.
    pub(in crate::x86) fn move_x87_top(&mut self, top: u64) -> Result<(), Interrupted> {
        let steps = top.wrapping_sub(self.known(self.cpu.rare(Slot::X87_TOP), 7)?) % 8;
        if steps != 0 {
            self.cpu.turn_x87(self.machine.terms(), steps as u8);
        }
        Ok(())
    }
}
