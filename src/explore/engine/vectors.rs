//! Arguments and results that fill a vector register, as a `__m128i` or a `__float128` does.
//!
//! Passing the whole register is right for a `double` too. So a mistake in that direction costs only looks.

use super::attempt::Engine;
use crate::explore::paths::symbols::{Conditions, Source};
use crate::explore::plan::{Choice, Lesson, Reason};
use crate::ir::{Op, Value};
use crate::types::{Convention, Place};
use crate::x86::{Cpu, Slot};

pub fn set_whole_vector(cpu: &mut Cpu, number: u8, halves: [Value; 2]) {
    (0..).zip(halves).for_each(|(half, value)| cpu.set(Slot::xmm(number, half), value));
}

impl Engine<'_> {
    /// Whether a call passes all of this vector register.
    pub(super) fn is_whole(&self, cpu: &Cpu, number: u8) -> bool {
        self.plan.whole_vectors && !self.is_junk(cpu.stored(Slot::xmm(number, 1)), Place::Upper(number))
    }

    /// Whether the upper half of `xmm0` is part of the result. Scalar code leaves it zero, or as it was.
    pub(super) fn leaves_whole_vector(&self, cpu: &Cpu) -> bool {
        let [low, high] = [0, 1].map(|half| cpu.stored(Slot::xmm(0, half)));
        if Convention::default_for(self.abi) != Convention::SystemV || low == high {
            return false;
        }
        let is_loaded = |half| matches!(self.symbols.source(half), Some(Source::Memory { .. }));
        let is_junk = |leaf| {
            self.symbols.is_undefined(leaf)
                && !self.upper_arguments.contains(&leaf)
                && !self.upper_results.contains(&leaf)
        };
        let has_junk =
            || self.symbols.leaves(&self.terms, high, Conditions::Follow).found.iter().any(|it| is_junk(it.0));
        let is_packed = match [low, high].map(|half| self.terms.node(half.term()?).map(|node| node.op)) {
            // A sum over the lanes leaves a partial one in the upper half.
            [Some(op), Some(other)] if op == other && !matches!(op, Op::And | Op::Or | Op::Xor | Op::Not) => {
                !high.term().is_some_and(|high| self.terms.cone([low]).contains(&high)) && !has_junk()
            }
            // The sign of a `__float128` is in its upper half.
            [None, Some(_)] => self.inputs.parameters.contains(&low) && !has_junk(),
            [None, None] if high.offset() != 0 && !high.is_constant() => !has_junk(),
            _ => is_loaded(low) && is_loaded(high),
        };
        is_packed || (self.is_whole(cpu, 0) && !self.is_number(low))
    }

    /// Whether the function uses an upper half that was taken to be undefined. A variadic one saves them all.
    pub fn needs_whole_vectors(&self, is_needed: impl Fn(Value) -> bool) -> Vec<Choice> {
        let arguments = self.upper_arguments.iter().filter(|&&half| is_needed(half)).count();
        let is_used = (1..self.upper_arguments.len()).contains(&arguments)
            || self.upper_results.iter().any(|&half| is_needed(half));
        let is_possible = Convention::default_for(self.abi) == Convention::SystemV;
        Vec::from_iter((is_used && is_possible).then_some((Lesson::WholeVectors, Reason::UpperHalf)))
    }
}
