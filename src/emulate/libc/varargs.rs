//! Reads arguments one after another by their types, from the call itself or from a `va_list`.

use crate::emulate::Guest;
use crate::ir::mask;
use crate::types::System;
use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

/// System V passes this many integers, and this many floating-point numbers, in registers.
const INTEGER_REGISTERS: u64 = 6;
const VECTOR_REGISTERS: u64 = 8;

#[derive(Clone, Copy)]
pub struct Varargs {
    /// The address of the `va_list`, or on other systems than 64-bit System V its value.
    list: Option<u64>,
    /// How many have been used of the integer registers, the vector registers and the stack's slots. Only 64-bit
    /// System V tells them apart: elsewhere the first counts all words.
    integers: u64,
    vectors: u64,
    slots: u64,
}

fn has_register_classes(guest: &dyn Guest) -> bool {
    guest.abi().bits == 64 && guest.abi().system != System::Windows
}

impl Varargs {
    /// The call's own arguments, after this many words.
    pub fn from(index: usize) -> Varargs {
        Varargs { list: None, integers: index as u64, vectors: 0, slots: 0 }
    }

    /// A `va_list` as it is passed.
    pub fn list(list: u64) -> Varargs {
        Varargs { list: Some(list), ..Varargs::from(0) }
    }

    /// An integer of any width up to 64 bits.
    pub fn integer(&mut self, guest: &mut dyn Guest, width: u8) -> Option<u64> {
        let low = self.word(guest)?;
        Some(if width > guest.abi().bits { self.word(guest)? << 32 | low } else { low & mask(width) })
    }

    pub fn word(&mut self, guest: &mut dyn Guest) -> Option<u64> {
        let index = self.integers;
        self.integers += 1;
        match (self.list, has_register_classes(guest)) {
            (None, false) => guest.word_argument(index as usize),
            (Some(list), false) => guest.field(list, index),
            (None, true) if index < INTEGER_REGISTERS => guest.word_argument(index as usize),
            (None, true) => self.slot(guest),
            (Some(list), true) => match guest.load(list, 4)? + 8 * index {
                offset if offset < 8 * INTEGER_REGISTERS => saved(guest, list, offset),
                _ => self.slot(guest),
            },
        }
    }

    pub fn double(&mut self, guest: &mut dyn Guest) -> Option<f64> {
        if !has_register_classes(guest) {
            return self.integer(guest, 64).map(f64::from_bits);
        }
        let index = self.vectors;
        self.vectors += 1;
        let bits = match self.list {
            None if index < VECTOR_REGISTERS => guest.vector_argument(index as usize),
            None => self.slot(guest),
            Some(list) => match guest.load(list.wrapping_add(4), 4)? + 16 * index {
                offset if offset < 8 * INTEGER_REGISTERS + 16 * VECTOR_REGISTERS => saved(guest, list, offset),
                _ => self.slot(guest),
            },
        };
        bits.map(f64::from_bits)
    }

    /// The nearest `double`, and whether that is exact.
    pub fn long_double(&mut self, guest: &mut dyn Guest) -> Option<(f64, bool)> {
        let (significand, exponent) = if guest.abi().system == System::Windows {
            return Some((self.double(guest)?, true));
        } else if has_register_classes(guest) {
            let first = self.list.map_or(Some(0), |list| guest.field(list, 1))?;
            self.slots += (first / 8 + self.slots) % 2;
            (self.slot(guest)?, self.slot(guest)?)
        } else {
            (self.integer(guest, 64)?, self.word(guest)?)
        };
        let mut is_inexact = false;
        let extended = X87DoubleExtended::from_bits(u128::from(exponent as u16) << 64 | u128::from(significand));
        let double: Double = extended.convert(&mut is_inexact).value;
        Some((f64::from_bits(double.to_bits() as u64), !is_inexact))
    }

    fn slot(&mut self, guest: &mut dyn Guest) -> Option<u64> {
        self.slots += 1;
        let Some(list) = self.list else { return guest.word_argument((INTEGER_REGISTERS + self.slots - 1) as usize) };
        let overflow_area = guest.field(list, 1)?;
        guest.field(overflow_area, self.slots - 1)
    }
}

/// From the area where the caller saved its argument registers.
fn saved(guest: &mut dyn Guest, list: u64, offset: u64) -> Option<u64> {
    let area = guest.field(list, 2)?;
    guest.load_word(area.wrapping_add(offset))
}
