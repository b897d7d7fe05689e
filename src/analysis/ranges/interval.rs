//! Ranges of whole numbers, and the two ways to read a value as one.

use crate::ir::Facts;

/// An inclusive range of whole numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Interval {
        Interval { low: low.into(), high: high.into() }
    }

    pub fn point(value: impl Into<i128> + Copy) -> Interval {
        Interval::new(value, value)
    }

    /// The values of an integer type.
    pub fn of(width: u8, signed: bool) -> Interval {
        let half = 1i128 << (width - 1);
        if signed { Interval::new(-half, half - 1) } else { Interval::new(0, 2 * half - 1) }
    }

    pub fn within(self, other: Interval) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn hull(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// Ranges that do not meet belong to code that never runs, where either will do.
    pub fn meet(self, other: Interval) -> Interval {
        let both = Interval::new(self.low.max(other.low), self.high.min(other.high));
        if both.low <= both.high { both } else { self }
    }

    pub fn plus(self, other: Interval) -> Interval {
        Interval::new(self.low.saturating_add(other.low), self.high.saturating_add(other.high))
    }

    pub fn negated(self) -> Interval {
        Interval::new(self.high.saturating_neg(), self.low.saturating_neg())
    }

    pub fn times(self, other: Interval) -> Interval {
        let scaled = |factor: i128| {
            Interval::point(self.low.saturating_mul(factor)).hull(Interval::point(self.high.saturating_mul(factor)))
        };
        scaled(other.low).hull(scaled(other.high))
    }
}

/// A value's range when read as unsigned, and when read as signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub unsigned: Interval,
    pub signed: Interval,
    width: u8,
}

impl Bounds {
    pub fn unknown(width: u8) -> Bounds {
        let width = width.max(1);
        Bounds { unsigned: Interval::of(width, false), signed: Interval::of(width, true), width }
    }

    pub(super) fn of(facts: Facts) -> Bounds {
        let (low, high) = facts.signed_range();
        Bounds { unsigned: Interval::new(facts.min, facts.max), signed: Interval::new(low, high), width: facts.width }
    }

    pub(super) fn facts(self) -> Facts {
        Facts::range(self.unsigned.low as u64, self.unsigned.high as u64, self.width)
    }

    pub fn read(self, signed: bool) -> Interval {
        if signed { self.signed } else { self.unsigned }
    }

    /// With one reading known to lie in `range`.
    pub(super) fn limited(mut self, signed: bool, range: Interval) -> Bounds {
        let known = self.read(signed).meet(range);
        let (half, whole) = (1i128 << (self.width - 1), 1i128 << self.width);
        let other = match known {
            Interval { high: ..0, .. } => known.plus(Interval::point(whole)),
            _ if known.low >= half => known.plus(Interval::point(-whole)),
            _ if known.low >= 0 && known.high < half => known,
            _ => self.read(!signed),
        };
        let other = self.read(!signed).meet(other);
        (self.signed, self.unsigned) = if signed { (known, other) } else { (other, known) };
        self
    }

    pub(super) fn meet(self, other: Bounds) -> Bounds {
        self.limited(false, other.unsigned).limited(true, other.signed)
    }

    pub(super) fn hull(self, other: Bounds) -> Bounds {
        Bounds { unsigned: self.unsigned.hull(other.unsigned), signed: self.signed.hull(other.signed), ..self }
    }
}
