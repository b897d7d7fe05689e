//! The handle that stands for every computed value.

use super::op::mask;

/// A term of one [`super::Terms`]. An operand's id is always lower than its user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermId(pub(super) u32);

impl TermId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A constant, or a term plus a constant.
///
/// Holding the addend inline makes `rsp + 8` as cheap as `1 + 8`, and puts every address in
/// base-plus-offset form for free. [`super::Terms::view`] shows the addend as an ordinary `Add`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value {
    /// The term above the width's eight bits; zero for a constant. A pair of words travels in registers, and three
    /// fields would not.
    head: u64,
    offset: u64,
}

impl Value {
    /// Fills a slot that holds no value. Its width is zero.
    pub const ABSENT: Value = Value { head: 0, offset: 0 };
    pub const FALSE: Value = Value::constant(0, 1);
    pub const TRUE: Value = Value::constant(1, 1);

    /// Truncates `bits` to `width`.
    #[inline(always)]
    pub const fn constant(bits: u64, width: u8) -> Value {
        Value { head: width as u64, offset: bits & mask(width) }
    }

    #[inline(always)]
    pub(super) const fn of(term: TermId, width: u8) -> Value {
        Value { head: (term.0 as u64) << 8 | width as u64, offset: 0 }
    }

    #[inline(always)]
    pub const fn width(self) -> u8 {
        self.head as u8
    }

    #[inline(always)]
    pub const fn is_constant(self) -> bool {
        self.head >> 8 == 0
    }

    #[inline(always)]
    pub const fn as_constant(self) -> Option<u64> {
        if self.is_constant() { Some(self.offset) } else { None }
    }

    #[inline(always)]
    pub const fn term(self) -> Option<TermId> {
        if self.is_constant() { None } else { Some(TermId((self.head >> 8) as u32)) }
    }

    /// The term of a value that is known not to be a constant, such as a phi.
    pub const fn id(self) -> TermId {
        self.term().expect("a symbol is not a constant")
    }

    /// The addend; all of a constant.
    #[inline(always)]
    pub const fn offset(self) -> u64 {
        self.offset
    }

    /// The value less its addend; zero for a constant.
    #[inline(always)]
    pub const fn base(self) -> Value {
        Value { offset: 0, ..self }
    }

    #[inline(always)]
    pub const fn plus(self, addend: u64) -> Value {
        Value { offset: self.offset.wrapping_add(addend) & mask(self.width()), ..self }
    }

    /// A constant of this value's width.
    #[inline(always)]
    pub const fn like(self, bits: u64) -> Value {
        Value::constant(bits, self.width())
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.head >> 8, self.offset) {
            (0, bits) => write!(f, "{bits:#x}:{}", self.width()),
            (term, 0) => write!(f, "t{term}:{}", self.width()),
            (term, offset) => write!(f, "t{term}{:+}:{}", super::signed(offset, self.width()), self.width()),
        }
    }
}
