//! `pcmpistri` and its kin, which compare two short strings in one of four ways.

use super::lanes::{self, assemble};
use super::{Packed, ZERO};
use crate::ir::{Op, Terms, Value};
use crate::x86::cpu::Slot;
use crate::x86::flags::{Flag, is_zero};
use crate::x86::mnemonics::spelling;

/// The first is the lowest.
fn joined(terms: &mut Terms, bits: impl IntoIterator<Item = Value>) -> Value {
    bits.into_iter().reduce(|below, bit| terms.concat(bit, below)).unwrap_or(Value::FALSE)
}

impl Packed<'_> {
    pub(super) fn compare_text(&mut self) {
        let (control, name) = (self.control(), spelling(self.instruction.name));
        let (width, at_most) = (8 << (control & 1), if control & 2 == 0 { Op::Ule } else { Op::Sle });
        let count = 128 / width;
        let [pattern, text] =
            [0, 1].map(|operand| Vec::from_iter((0..count).map(|at| self.wide_lane(operand, width, at))));
        let (in_pattern, in_text) = (self.within(&pattern, Slot::AX), self.within(&text, Slot::DX));
        let terms = &mut *self.terms;
        let [pattern_mask, text_mask] = [&in_pattern, &in_text].map(|bits| joined(terms, bits.iter().copied()));
        // One bit for each place in the text.
        let places = |terms: &mut Terms, op: Op, at: usize, is_mirrored: bool| {
            let compare = |&other: &Value| match is_mirrored {
                true => terms.binary(op, other, pattern[at]),
                false => terms.binary(op, pattern[at], other),
            };
            let bits: Vec<Value> = text.iter().map(compare).collect();
            let all = joined(terms, bits);
            terms.and(all, text_mask)
        };
        let none = text_mask.like(0);
        let found = match control >> 2 & 3 {
            // Any of the pattern's characters.
            0 => (0..pattern.len()).fold(none, |found, at| {
                let equal = places(terms, Op::Eq, at, false);
                let counted = terms.select(in_pattern[at], equal, none);
                terms.or(found, counted)
            }),
            // Within any of its ranges.
            1 => (0..pattern.len()).step_by(2).fold(none, |found, at| {
                let (above, below) = (places(terms, at_most, at, false), places(terms, at_most, at + 1, true));
                let inside = terms.and(above, below);
                let counted = terms.select(in_pattern[at + 1], inside, none);
                terms.or(found, counted)
            }),
            // Equal to the character at the same place, or past the end of both.
            2 => {
                let bits: Vec<Value> = pattern.iter().zip(&text).map(|(&a, &b)| terms.equal(a, b)).collect();
                let (equal, both) = (joined(terms, bits), terms.and(pattern_mask, text_mask));
                let (counted, either) = (terms.and(equal, both), terms.or(pattern_mask, text_mask));
                let neither = terms.not(either);
                terms.or(counted, neither)
            }
            // The pattern starts here, as far as the register goes.
            _ => (0..pattern.len()).fold(none.like(u64::MAX), |found, at| {
                let equal = places(terms, Op::Eq, at, false);
                let unequal = terms.not(equal);
                let misses = terms.lshr(unequal, none.like(at as u64));
                let counted = terms.select(in_pattern[at], misses, none);
                lanes::and_not(terms, counted, found)
            }),
        };
        let result = terms.xor(found, [none, none.like(u64::MAX), none, text_mask][usize::from(control >> 4 & 3)]);
        let (is_none, is_reversed) = (is_zero(terms, result), control & 0x40 != 0);
        if name.contains("strm") {
            let spread = |terms: &mut Terms, at| {
                let bit = terms.extract(result, at, 1);
                terms.resize_signed(bit, width)
            };
            let mask = if is_reversed { assemble(terms, width, &spread) } else { [terms.resize(result, 64), ZERO] };
            self.cpu.set_vector(Slot::xmm(0, 0), mask, self.instruction.is_vex);
        } else {
            let (lowest, above) = (terms.unary(Op::TrailingZeros, result), terms.unary(Op::LeadingZeros, result));
            let highest = terms.sub(none.like(u64::from(count) - 1), above);
            let index = if is_reversed { terms.select(is_none, lowest, highest) } else { lowest };
            let index = terms.resize(index, 32);
            self.cpu.set_register(terms, Slot::CX, index);
        }
        let last = usize::from(count) - 1;
        self.cpu.set_only_flags(&[
            (Flag::Carry, terms.not(is_none)),
            (Flag::Zero, terms.not(in_text[last])),
            (Flag::Sign, terms.not(in_pattern[last])),
            (Flag::Overflow, terms.extract(result, 0, 1)),
        ]);
    }

    /// Whether each character comes before the string's end, which a zero marks or the register `length` gives.
    fn within(&mut self, characters: &[Value], length: Slot) -> Vec<Value> {
        let name = spelling(self.instruction.name);
        if name.contains("estr") {
            let length = self.cpu.register(self.terms, length, if name.ends_with("64") { 64 } else { 32 });
            let length = lanes::absolute(self.terms, length);
            return (0..characters.len()).map(|at| self.terms.ult(length.like(at as u64), length)).collect();
        }
        let goes_on = |so_far: &mut Value, &character: &Value| {
            let is_end = is_zero(self.terms, character);
            *so_far = lanes::and_not(self.terms, is_end, *so_far);
            Some(*so_far)
        };
        characters.iter().scan(Value::TRUE, goes_on).collect()
    }
}
