//! Shifts and rotations. A count of zero leaves every flag alone, but still writes the destination.

use super::Machine;
use super::cpu::Cpu;
use super::decode::Operand;
use super::flags::{Flag, Source, is_zero, top_bits_differ};
use super::operands::{Execution, NEXT, Outcome};
use crate::ir::{Op, Terms, Value};

/// The count as the CPU masks it, as wide as the operand.
#[inline(always)]
fn masked_count(terms: &mut Terms, count: Value, width: u8) -> Value {
    let count = terms.resize(count, width);
    terms.and(count, count.like(if width == 64 { 63 } else { 31 }))
}

/// `a << count | b >> (width - count)`, or its mirror image.
fn funnel(terms: &mut Terms, left: bool, a: Value, b: Value, count: Value) -> Value {
    let (forward, backward) = if left { (Op::Shl, Op::LShr) } else { (Op::LShr, Op::Shl) };
    let rest = terms.sub(count.like(a.width().into()), count);
    let (kept, brought) = (terms.binary(forward, a, count), terms.binary(backward, b, rest));
    terms.or(kept, brought)
}

/// The sign bit differs from `incoming`, which one step to the right would put in its place.
fn sign_would_change(terms: &mut Terms, a: Value, incoming: Value) -> Value {
    let sign = terms.extract(a, a.width() - 1, 1);
    terms.xor(sign, incoming)
}

impl<M: Machine> Execution<'_, M> {
    #[inline(always)]
    fn update_flags_unless_zero(&mut self, count: Value, changed: &[Flag], update: impl FnOnce(&mut Cpu, &mut Terms)) {
        let terms = self.machine.terms();
        let unchanged = is_zero(terms, count);
        match unchanged.as_constant() {
            Some(0) => update(self.cpu, terms),
            Some(_) => {}
            None => {
                let before = self.cpu.clone();
                update(self.cpu, terms);
                for &flag in changed {
                    let (old, new) = (before.flag(terms, flag), self.cpu.flag(terms, flag));
                    self.cpu.set_flag(flag, terms.select(unchanged, old, new));
                }
            }
        }
    }

    #[inline(always)]
    pub fn shift(&mut self, [target, count]: [Operand; 2], op: Op, source: Source) -> Outcome {
        let (a, count) = (self.read_inline(target)?, self.read_inline(count)?);
        let count = masked_count(self.terms(), count, a.width());
        let result = self.terms().binary(op, a, count);
        self.write_inline(target, result)?;
        self.update_flags_unless_zero(count, &Flag::ALL, |cpu, _| cpu.set_flags(source, a, count, result));
        NEXT
    }

    /// `shlx`, `shrx`, `sarx` and `rorx`.
    pub fn shift_without_flags(&mut self, op: Op) -> Outcome {
        let (a, count) = (self.read(1)?, self.read(2)?);
        let count = masked_count(self.terms(), count, a.width());
        let result = self.terms().binary(op, a, count);
        self.write(0, result)?;
        NEXT
    }

    #[inline(always)]
    pub fn rotate(&mut self, op: Op) -> Outcome {
        let (a, count) = (self.read(0)?, self.read(1)?);
        let count = masked_count(self.terms(), count, a.width());
        let result = self.terms().binary(op, a, count);
        self.write(0, result)?;
        self.update_flags_unless_zero(count, &[Flag::Carry, Flag::Overflow], |cpu, terms| {
            let (last_round, overflow) = if op == Op::RotL {
                (0, top_bits_differ(terms, a))
            } else {
                let lowest = terms.extract(a, 0, 1);
                (a.width() - 1, sign_would_change(terms, a, lowest))
            };
            cpu.set_flag(Flag::Carry, terms.extract(result, last_round, 1));
            cpu.set_flag(Flag::Overflow, overflow);
        });
        NEXT
    }

    /// `rcl` and `rcr` rotate a ring that is one bit wider than the operand.
    pub fn rotate_through_carry(&mut self, left: bool) -> Outcome {
        let (a, count, carry) = (self.read(0)?, self.read(1)?, self.flag(Flag::Carry));
        let (terms, width) = (self.terms(), a.width());
        let count = masked_count(terms, count, width);
        let turns = if width < 32 { terms.binary(Op::URem, count, count.like(u64::from(width) + 1)) } else { count };
        let (forward, backward, edge) = if left { (Op::Shl, Op::LShr, width - 1) } else { (Op::LShr, Op::Shl, 0) };

        // What follows the operand round the ring: the carry, then the operand again.
        let widened = terms.resize(carry, width);
        let leading = terms.shl(widened, a.like(edge.into()));
        let trailing = terms.binary(backward, a, a.like(1));
        let following = terms.or(leading, trailing);
        let result = funnel(terms, left, a, following, turns);

        let one_short = terms.binary(forward, a, turns.plus(u64::MAX));
        let (stays, last_out) = (is_zero(terms, turns), terms.extract(one_short, edge, 1));
        let carry_out = terms.select(stays, carry, last_out);
        let overflow = if left { top_bits_differ(terms, a) } else { sign_would_change(terms, a, carry) };
        self.write(0, result)?;
        self.cpu.set_flag(Flag::Carry, carry_out);
        self.update_flags_unless_zero(count, &[Flag::Overflow], |cpu, _| cpu.set_flag(Flag::Overflow, overflow));
        NEXT
    }

    /// `shld` and `shrd`.
    pub fn shift_double(&mut self, left: bool) -> Outcome {
        let (a, b, count) = (self.read(0)?, self.read(1)?, self.read(2)?);
        let (terms, width) = (self.terms(), a.width());
        let count = masked_count(terms, count, width);
        let shifted_by = |terms: &mut Terms, count: Value| {
            if width > 16 {
                return funnel(terms, left, a, b, count);
            }
            // A count past 16 is undefined. Here the destination comes round again after the source.
            let (ring, count) = (terms.concat(b, a), terms.resize(count, 32));
            let turned = terms.binary(if left { Op::RotL } else { Op::RotR }, ring, count);
            terms.extract(turned, 0, 16)
        };
        let result = shifted_by(terms, count);
        self.write(0, result)?;
        self.update_flags_unless_zero(count, &Flag::ALL, |cpu, terms| {
            let one_short = shifted_by(terms, count.plus(u64::MAX));
            let lowest = terms.extract(b, 0, 1);
            let overflow = if left { top_bits_differ(terms, a) } else { sign_would_change(terms, a, lowest) };
            cpu.set_logic_flags(result);
            cpu.set_flag(Flag::Carry, terms.extract(one_short, if left { width - 1 } else { 0 }, 1));
            cpu.set_flag(Flag::Overflow, overflow);
        });
        NEXT
    }
}
