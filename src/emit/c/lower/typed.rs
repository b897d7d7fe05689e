//! A C expression with its type and range, and C's conversions.
//!
//! An expression stands for a value of `w` bits when the two are congruent modulo `2^w`. Its own type may be wider or
//! narrower. So truncation prints as nothing, and a cast appears only where the range shows that one is needed.

use crate::analysis::ranges::{Bounds, Interval};
use crate::emit::c::syntax::{Expression, Head};
use crate::ir::{Scalar, signed};
use crate::types::Type;

/// What the usual arithmetic conversions care about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    pub bits: u8,
    pub signed: bool,
}

impl Rank {
    pub const INT: Rank = Rank { bits: 32, signed: true };

    /// The promoted type of that width.
    pub fn new(bits: u8, signed: bool) -> Rank {
        Rank { bits: bits.max(32), signed }
    }

    pub fn common(self, other: Rank) -> Rank {
        match self.bits.cmp(&other.bits) {
            std::cmp::Ordering::Equal => Rank { signed: self.signed && other.signed, ..self },
            std::cmp::Ordering::Less => other,
            std::cmp::Ordering::Greater => self,
        }
    }

    pub fn range(self) -> Interval {
        Interval::of(self.bits, self.signed)
    }
}

/// How a number is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// In decimal, unless it looks like a pattern of bits.
    Quantity,
    Bits,
}

#[derive(Clone, Debug)]
pub struct Typed {
    pub expression: Expression,
    pub of: Type,
    /// Of the number that C computes. It means nothing for a pointer.
    pub range: Interval,
    /// For a literal, which can be written again in another type in place of a cast.
    pub literal: Option<Style>,
}

/// The width and sign that a Linux compiler gives an integer type.
pub fn integer(of: &Type) -> Option<(u8, bool)> {
    match (of.plain(), of.scalar()?) {
        (Type::Enumeration(enumeration), Scalar::Integer { width, .. }) => {
            Some((width, enumeration.members.iter().any(|&(_, value)| value < 0)))
        }
        (_, Scalar::Integer { width, signed }) => Some((width, signed)),
        (_, Scalar::Pointer | Scalar::Float { .. } | Scalar::Half { .. }) => None,
    }
}

fn range_of(of: &Type) -> Interval {
    match integer(of) {
        _ if *of.plain() == Type::BOOL => Interval::new(0, 1),
        Some((width, signed)) => Interval::of(width, signed),
        None => Interval::of(64, false),
    }
}

fn reads_as_decimal(magnitude: u128, style: Style) -> bool {
    let is_pattern =
        [magnitude, magnitude + 1].iter().any(|number| number.is_power_of_two()) || magnitude.is_multiple_of(256);
    match style {
        Style::Bits => magnitude < 10,
        Style::Quantity if magnitude <= 1024 => true,
        Style::Quantity if magnitude > i32::MAX as u128 => false,
        Style::Quantity => {
            [magnitude, magnitude + 1].iter().any(|number| number.is_multiple_of(100))
                || (magnitude < 10_000 && !is_pattern)
        }
    }
}

impl Typed {
    pub fn new(expression: Expression, of: Type) -> Typed {
        Typed { expression, range: range_of(&of), of, literal: None }
    }

    /// `range` is the result's if nothing wraps.
    pub fn computed(expression: Expression, rank: Rank, range: Interval) -> Typed {
        let range = if range.within(rank.range()) { range } else { rank.range() };
        Typed { expression, of: Type::integer(rank.bits, rank.signed), range, literal: None }
    }

    pub fn condition(expression: Expression) -> Typed {
        Typed::computed(expression, Rank::INT, Interval::new(0, 1))
    }

    /// `value` must fit 64 bits, signed or not.
    pub fn number(value: impl Into<i128>, style: Style) -> Typed {
        Typed::suffixed(value.into(), style, None)
    }

    /// A literal of type `wanted`, which must hold it, or else of the type that needs no suffix.
    fn suffixed(value: i128, style: Style, wanted: Option<Rank>) -> Typed {
        let magnitude = value.unsigned_abs();
        let ranks = [(32, true), (32, false), (64, true), (64, false)].map(|(bits, signed)| Rank { bits, signed });
        let holding = |number: i128| {
            ranks.into_iter().find(|rank| Interval::point(number).within(rank.range())).unwrap_or(ranks[3])
        };
        let (natural, rank) = (holding(magnitude as i128), wanted.unwrap_or(holding(value)));
        let suffix = match (rank.bits, rank.signed) {
            _ if rank == natural => "",
            (32, _) => "u",
            (_, true) => "ll",
            (_, false) => "ull",
        };
        let digits = if reads_as_decimal(magnitude, style) {
            format!("{magnitude}{suffix}")
        } else {
            format!("{magnitude:#x}{suffix}")
        };
        let expression = match value {
            0.. => Expression::atom(digits),
            _ if value == rank.range().low => Expression::atom(format!("INT{}_MIN", rank.bits)),
            _ => Expression::atom(digits).prefix("-"),
        };
        Typed { literal: Some(style), ..Typed::computed(expression, rank, Interval::point(value)) }
    }

    pub fn as_literal(&self) -> Option<i128> {
        self.literal.map(|_| self.range.low)
    }

    /// A literal as the negative number that it is congruent to, if that is the shorter way to say it.
    pub fn shortest(self, width: u8) -> Typed {
        match (self.literal, signed(self.range.low as u64, width)) {
            (Some(style), negative @ -0xffff..0) if width >= 32 || (width > 1 && negative >= -64) => {
                Typed::number(negative, style)
            }
            _ => self,
        }
    }

    /// A literal in hexadecimal; with nearly all its bits set, as a complement.
    pub fn into_mask(self, width: u8) -> Typed {
        match (self.literal, signed(self.range.low as u64, width)) {
            (Some(_), negative @ -0x10000..0) if width == 64 || (width == 32 && negative >= -256) => {
                let expression = Typed::number(!negative, Style::Bits).expression.prefix("~");
                Typed { expression, ..Typed::number(negative, Style::Bits) }
            }
            (Some(_), _) => Typed::number(self.range.low, Style::Bits),
            _ => self,
        }
    }

    /// A literal as the character or enumerator that it is among values of type `of`.
    pub fn spelled_for(self, of: &Type) -> Typed {
        let Some(value) = self.as_literal() else { return self };
        let expression = match (of.plain(), value) {
            (Type::Enumeration(enumeration), _) if Interval::point(value).within(Rank::INT.range()) => {
                let member = enumeration.members.iter().find(|(_, own)| *own == value);
                member.map(|(name, _)| Expression::new(Head::Enumerator(name.clone(), of.unqualified()), []))
            }
            (plain, 9 | 10 | 13 | 32..=126) if *plain == Type::CHAR => {
                Some(Expression::atom(crate::emit::c::text::character(value as u8)))
            }
            (plain, 0 | 1) if *plain == Type::BOOL => Some(Expression::atom(if value == 1 { "true" } else { "false" })),
            _ => None,
        };
        match expression {
            Some(expression) => Typed::computed(expression, Rank::INT, self.range),
            None => self,
        }
    }

    pub fn is_pointer(&self) -> bool {
        self.of.pointee().is_some()
    }

    /// After the integer promotions.
    pub fn rank(&self) -> Rank {
        match integer(&self.of) {
            Some((bits @ 32.., signed)) => Rank { bits, signed },
            _ => Rank::INT,
        }
    }

    /// Converted to an integer type of 8 bits or more.
    pub fn cast(mut self, bits: u8, is_signed: bool) -> Typed {
        let all = Interval::of(bits, is_signed);
        if let Some(style) = self.literal {
            let value = (self.range.low - all.low).rem_euclid(1 << bits) + all.low;
            return Typed::suffixed(value, style, (bits >= 32).then_some(Rank { bits, signed: is_signed }));
        }
        // The inner of two casts does nothing if it keeps the bits that the outer does.
        if let Head::Cast(inner) = &self.expression.head
            && matches!(inner, Type::Integer { name, width, .. } if *width >= bits && *name != "uintptr_t")
        {
            self.expression = self.expression.operands.remove(0);
        }
        let of = Type::integer(bits, is_signed);
        Typed {
            expression: self.expression.cast(of.clone()),
            range: if self.range.within(all) { self.range } else { all },
            of,
            literal: None,
        }
    }

    pub fn cast_to(self, rank: Rank) -> Typed {
        if self.rank() == rank { self } else { self.cast(rank.bits, rank.signed) }
    }

    pub fn is_exact(&self, width: u8, signed: bool) -> bool {
        self.range.within(Interval::of(width, signed))
    }

    /// The very number that the value's `width` bits are, read as signed or not.
    pub fn exact(self, width: u8, is_signed: bool) -> Typed {
        let all = Interval::of(width, is_signed);
        match self.literal {
            _ if self.range.within(all) => self,
            Some(style) => Typed::number((self.range.low - all.low).rem_euclid(1 << width) + all.low, style),
            None if width > 1 => self.cast(width, is_signed),
            None if is_signed => {
                let bit = self.exact(1, false);
                let bit = if bit.rank().signed { bit } else { bit.cast_to(Rank::INT) };
                Typed::computed(bit.expression.clone().prefix("-"), bit.rank(), all)
            }
            None => Typed::computed(self.expression.clone().infix("&", Expression::atom("1")), self.rank(), all),
        }
    }

    /// Narrows the range by what is known of the value that it stands for.
    pub fn within(mut self, width: u8, bounds: Bounds) -> Typed {
        for signed in [false, true] {
            if self.is_exact(width, signed) && !self.is_pointer() {
                self.range = self.range.meet(bounds.read(signed));
            }
        }
        self
    }

    /// A pointer as an integer.
    pub fn into_number(self, pointer_width: u8) -> Typed {
        if !self.is_pointer() {
            return self;
        }
        let of = Type::Integer { name: "uintptr_t", width: pointer_width, signed: false };
        Typed::new(self.expression.cast(of.clone()), of)
    }

    /// An integer or a pointer, cast to the pointer type `to`.
    pub fn into_pointer(mut self, to: Type, pointer_width: u8) -> Typed {
        if self.as_literal() == Some(0) {
            return Typed::new(Expression::atom("NULL"), to);
        }
        if !self.is_pointer()
            && self.literal.is_none()
            && integer(&self.of).map(|(width, _)| width) != Some(pointer_width)
        {
            let of = Type::Integer { name: "uintptr_t", width: pointer_width, signed: false };
            self.expression = self.expression.cast(of);
        } else if matches!(&self.expression.head, Head::Cast(inner) if inner.pointee().is_some()) {
            self.expression = self.expression.operands.remove(0);
        }
        Typed::new(self.expression.cast(to.clone()), to)
    }

    /// What to assign, pass or return as a `to`, given that C converts it.
    pub fn converted(self, to: &Type, pointer_width: u8) -> Expression {
        if let Some(format) = crate::emit::c::floats::format_of(to) {
            return self.into_float(format, pointer_width);
        }
        let Some(target) = to.pointee() else {
            let number = self.into_number(pointer_width);
            return match integer(to) {
                _ if *to.plain() == Type::BOOL => number.exact(8, false).spelled_for(to),
                Some((width, true)) if number.literal.is_some() => number.exact(width, true).spelled_for(to),
                Some((width, false)) if number.literal.is_some() => number.exact(width, false).spelled_for(to),
                Some((width, _)) => number.without_cast_to(width),
                None => number,
            }
            .expression;
        };
        let is_data = |of: &Type| !matches!(of.plain(), Type::Function(_));
        let converts = self.of.pointee().is_some_and(|own| {
            let is_generic =
                (*own.plain() == Type::Void && is_data(target)) || (*target.plain() == Type::Void && is_data(own));
            (target.is_const() || !own.is_const()) && (is_generic || own.is_compatible(target))
        });
        if converts { self.expression } else { self.into_pointer(to.unqualified(), pointer_width).expression }
    }

    /// Drops a cast that a conversion to `width` bits would repeat.
    fn without_cast_to(mut self, width: u8) -> Typed {
        if matches!(&self.expression.head, Head::Cast(Type::Integer { name, width: own, .. }) if *own >= width && *name != "uintptr_t")
        {
            self.expression = self.expression.operands.remove(0);
        }
        self
    }
}
