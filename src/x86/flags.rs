//! The status flags. An instruction leaves its operands behind, and a flag is built when it is read.

use super::cpu::{Cpu, Slot};
use crate::ir::{Op, Outcomes, Terms, Value};
use iced_x86::ConditionCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flag {
    Carry,
    Parity,
    Adjust,
    Zero,
    Sign,
    Overflow,
}

impl Flag {
    pub const ALL: [Flag; 6] = [Flag::Carry, Flag::Parity, Flag::Adjust, Flag::Zero, Flag::Sign, Flag::Overflow];

    /// The flag's bit in the flags register.
    #[inline(always)]
    pub const fn position(self) -> u8 {
        [0, 2, 4, 6, 7, 11][self as usize]
    }
}

/// What made the flags, from operands `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Add,
    Sub,
    /// For both, the carry that came in is still in CF's slot.
    AddWithCarry,
    SubWithBorrow,
    /// CF, OF and AF are clear.
    Logic,
    /// For all three, the count `b` is not zero.
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Multiply,
    MultiplySigned,
    /// `a` is an image of the flags register.
    Packed,
}

const ALL_UNBUILT: u8 = (1 << Flag::ALL.len()) - 1;

/// What the flags that have not been built yet would be built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LazyFlags {
    a: Value,
    b: Value,
    result: Value,
    source: Source,
    /// One bit for each flag that comes from the operands rather than from its slot.
    unbuilt: u8,
}

impl LazyFlags {
    pub(super) const NONE: LazyFlags =
        LazyFlags { a: Value::FALSE, b: Value::FALSE, result: Value::FALSE, source: Source::Logic, unbuilt: 0 };

    #[inline(always)]
    fn gives(&self, flag: Flag) -> bool {
        self.unbuilt & 1 << flag as u8 != 0
    }

    #[inline(always)]
    pub(super) fn release(&mut self, flag: Flag) {
        self.unbuilt &= !(1 << flag as u8);
    }

    pub(super) fn reads_slot_of(&self, flag: Flag) -> bool {
        !self.gives(flag) || flag == Flag::Carry && matches!(self.source, Source::AddWithCarry | Source::SubWithBorrow)
    }

    pub fn map_values(&mut self, mut replace: impl FnMut(Value) -> Value) {
        if self.unbuilt != 0 {
            [self.a, self.b, self.result] = [replace(self.a), replace(self.b), replace(self.result)];
        }
    }

    /// `None` if every flag is in its slot.
    pub fn operands(&self) -> Option<[Value; 3]> {
        (self.unbuilt != 0).then_some([self.a, self.b, self.result])
    }

    /// The same flags, of constants.
    pub fn with_operands(&self, [a, b, result]: [u64; 3]) -> LazyFlags {
        LazyFlags { a: self.a.like(a), b: self.b.like(b), result: self.result.like(result), ..*self }
    }

    fn build(&self, terms: &mut Terms, flag: Flag, carry_in: Value) -> Value {
        let LazyFlags { a, b, result, source, .. } = *self;
        match (flag, source) {
            (_, Source::Packed) => terms.extract(a, flag.position(), 1),
            (Flag::Carry, _) => self.carry(terms, carry_in),
            (Flag::Overflow, _) => self.overflow(terms),
            (Flag::Sign, _) => is_negative(terms, result),
            (Flag::Zero, Source::Sub) => terms.equal(a, b),
            (Flag::Zero, Source::Multiply | Source::MultiplySigned) => Value::FALSE,
            (Flag::Zero, _) => is_zero(terms, result),
            (Flag::Parity, _) => {
                let low_byte = terms.extract(result, 0, 8);
                let ones = terms.unary(Op::PopCount, low_byte);
                let odd = terms.extract(ones, 0, 1);
                terms.not(odd)
            }
            (Flag::Adjust, Source::Add | Source::Sub | Source::AddWithCarry | Source::SubWithBorrow) => {
                let without_carries = terms.xor(a, b);
                let carries = terms.xor(without_carries, result);
                terms.extract(carries, 4, 1)
            }
            (Flag::Adjust, _) => Value::FALSE,
        }
    }

    fn carry(&self, terms: &mut Terms, carry_in: Value) -> Value {
        let LazyFlags { a, b, result, source, .. } = *self;
        match source {
            Source::Add => terms.ult(result, a),
            Source::Sub => terms.ult(a, b),
            Source::AddWithCarry => is_below_with_carry(terms, result, a, carry_in),
            Source::SubWithBorrow => is_below_with_carry(terms, a, b, carry_in),
            Source::ShiftLeft | Source::ShiftRight | Source::ShiftRightSigned => {
                let one_short = b.plus(u64::MAX);
                let (op, last_out) = match source {
                    Source::ShiftLeft => (Op::Shl, a.width() - 1),
                    Source::ShiftRight => (Op::LShr, 0),
                    _ => (Op::AShr, 0),
                };
                let shifted = terms.binary(op, a, one_short);
                terms.extract(shifted, last_out, 1)
            }
            Source::Multiply | Source::MultiplySigned => self.overflow(terms),
            Source::Logic | Source::Packed => Value::FALSE,
        }
    }

    fn overflow(&self, terms: &mut Terms) -> Value {
        let LazyFlags { a, b, result, source, .. } = *self;
        match source {
            // Written so that SF ^ OF cancels to the comparison itself.
            Source::Sub => {
                let (less, sign) = (terms.slt(a, b), is_negative(terms, result));
                terms.xor(less, sign)
            }
            Source::Add => {
                let (fell, should_fall) = (terms.slt(result, a), is_negative(terms, b));
                terms.xor(fell, should_fall)
            }
            Source::AddWithCarry | Source::SubWithBorrow => {
                let changed = terms.xor(a, result);
                let unexpected = if source == Source::AddWithCarry { terms.xor(b, result) } else { terms.xor(a, b) };
                let both = terms.and(changed, unexpected);
                is_negative(terms, both)
            }
            // The manual defines these for a count of one only. Other counts give the same.
            Source::ShiftLeft => top_bits_differ(terms, a),
            Source::ShiftRight => is_negative(terms, a),
            Source::Multiply => {
                let high = terms.binary(Op::UMulHigh, a, b);
                terms.binary(Op::Ne, high, high.like(0))
            }
            Source::MultiplySigned => {
                let (high, expected) = (terms.binary(Op::SMulHigh, a, b), sign_fill(terms, result));
                terms.binary(Op::Ne, high, expected)
            }
            Source::Logic | Source::ShiftRightSigned | Source::Packed => Value::FALSE,
        }
    }
}

#[inline(always)]
pub(super) fn is_zero(terms: &mut Terms, value: Value) -> Value {
    terms.equal(value, value.like(0))
}

#[inline(always)]
pub(super) fn is_negative(terms: &mut Terms, value: Value) -> Value {
    terms.slt(value, value.like(0))
}

/// The sign bit, copied to every bit.
pub(super) fn sign_fill(terms: &mut Terms, value: Value) -> Value {
    terms.ashr(value, value.like(u64::from(value.width()) - 1))
}

#[inline]
pub(super) fn top_bits_differ(terms: &mut Terms, value: Value) -> Value {
    let (top, second) = (terms.extract(value, value.width() - 1, 1), terms.extract(value, value.width() - 2, 1));
    terms.xor(top, second)
}

/// `a < b + carry`, with no wrapping.
pub(super) fn is_below_with_carry(terms: &mut Terms, a: Value, b: Value, carry: Value) -> Value {
    let (at_most, below) = (terms.binary(Op::Ule, a, b), terms.ult(a, b));
    terms.select(carry, at_most, below)
}

impl Slot {
    /// CF, PF, AF, ZF, SF and OF.
    pub const STATUS_FLAGS: [Slot; 6] = {
        use Flag::*;
        [
            Slot::flag(Carry),
            Slot::flag(Parity),
            Slot::flag(Adjust),
            Slot::flag(Zero),
            Slot::flag(Sign),
            Slot::flag(Overflow),
        ]
    };
}

impl Cpu {
    pub fn lazy_flags(&self) -> LazyFlags {
        self.lazy
    }

    pub fn set_lazy_flags(&mut self, flags: LazyFlags) {
        self.lazy = flags;
    }

    /// False for a flag's slot that is stale.
    pub fn is_slot_in_use(&self, slot: Slot) -> bool {
        Flag::ALL.into_iter().all(|flag| Slot::flag(flag) != slot || self.lazy.reads_slot_of(flag))
    }

    /// Makes all six flags those of one operation.
    #[inline(always)]
    pub(super) fn set_flags(&mut self, source: Source, a: Value, b: Value, result: Value) {
        self.lazy = LazyFlags { a, b, result, source, unbuilt: ALL_UNBUILT };
    }

    /// SF, ZF and PF describe `result`, and the rest are clear.
    #[inline(always)]
    pub(super) fn set_logic_flags(&mut self, result: Value) {
        self.set_flags(Source::Logic, result, result, result);
    }

    #[inline(always)]
    pub(super) fn set_flag(&mut self, flag: Flag, value: Value) {
        self.set(Slot::flag(flag), value);
    }

    /// The flags that are not given are cleared.
    pub(super) fn set_only_flags(&mut self, given: &[(Flag, Value)]) {
        self.set_logic_flags(Value::constant(1, 8));
        given.iter().for_each(|&(flag, value)| self.set_flag(flag, value));
    }

    /// The flags after a floating-point comparison. `is_among` says whether its outcome is one of a set.
    pub(super) fn set_float_flags(&mut self, is_among: &mut dyn FnMut(u8) -> Value) {
        let flags = [(Flag::Carry, Outcomes::LESS), (Flag::Zero, Outcomes::EQUAL), (Flag::Parity, 0)];
        self.set_only_flags(&flags.map(|(flag, outcome)| (flag, is_among(outcome | Outcomes::UNORDERED))));
    }

    #[inline]
    pub(super) fn flag(&self, terms: &mut Terms, flag: Flag) -> Value {
        if self.lazy.gives(flag) {
            self.lazy.build(terms, flag, self.stored(Slot::flag(Flag::Carry)))
        } else {
            self.stored(Slot::flag(flag))
        }
    }

    /// The status flags that lie in the low `width` bits of the flags register, each at its position.
    pub(super) fn packed_flags(&self, terms: &mut Terms, width: u8) -> Value {
        let mut known = 0;
        let mut packed = Value::constant(0, width);
        for flag in Flag::ALL.into_iter().filter(|flag| flag.position() < width) {
            let bit = self.flag(terms, flag);
            if let Some(bit) = bit.as_constant() {
                known |= bit << flag.position();
            } else {
                let widened = terms.resize(bit, width);
                let placed = terms.shl(widened, widened.like(flag.position().into()));
                packed = terms.or(packed, placed);
            }
        }
        terms.or(packed, packed.like(known))
    }

    /// Whether the condition of a `jcc`, `setcc` or `cmovcc` holds.
    #[inline]
    pub(super) fn condition(&self, terms: &mut Terms, code: ConditionCode) -> Value {
        use ConditionCode::*;
        let lazy = &self.lazy;
        // `dec` is a subtraction too, but leaves CF alone.
        let usable = lazy.unbuilt | u8::from(!matches!(code, b | ae | be | a)) == ALL_UNBUILT;
        let (x, y) = match lazy.source {
            Source::Sub if usable => (lazy.a, lazy.b),
            Source::Logic if usable => (lazy.result, lazy.result.like(0)),
            _ => return self.condition_from_flags(terms, code),
        };
        match code {
            e => terms.equal(x, y),
            ne => terms.binary(Op::Ne, x, y),
            b => terms.ult(x, y),
            ae => terms.binary(Op::Ule, y, x),
            be => terms.binary(Op::Ule, x, y),
            a => terms.ult(y, x),
            l => terms.slt(x, y),
            ge => terms.binary(Op::Sle, y, x),
            le => terms.binary(Op::Sle, x, y),
            g => terms.slt(y, x),
            _ => self.condition_from_flags(terms, code),
        }
    }

    fn condition_from_flags(&self, terms: &mut Terms, code: ConditionCode) -> Value {
        use ConditionCode::*;
        let holds = match code {
            o | no => self.flag(terms, Flag::Overflow),
            b | ae => self.flag(terms, Flag::Carry),
            e | ne => self.flag(terms, Flag::Zero),
            s | ns => self.flag(terms, Flag::Sign),
            p | np => self.flag(terms, Flag::Parity),
            l | ge => {
                let (sign, overflow) = (self.flag(terms, Flag::Sign), self.flag(terms, Flag::Overflow));
                terms.xor(sign, overflow)
            }
            be | a | le | g => {
                let less = self.condition_from_flags(terms, if matches!(code, be | a) { b } else { l });
                let equal = self.flag(terms, Flag::Zero);
                terms.or(less, equal)
            }
            None => Value::TRUE,
        };
        if matches!(code, no | ae | ne | ns | np | ge | a | g) { terms.not(holds) } else { holds }
    }
}
