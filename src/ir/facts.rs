//! What is known of a value without running anything: some of its bits, and an unsigned range.

use super::op::{Op, mask, signed};

/// Known bits and an inclusive unsigned range, each tightened by the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Facts {
    pub zeros: u64,
    pub ones: u64,
    pub min: u64,
    pub max: u64,
    pub width: u8,
}

/// Ones from the highest set bit of `bits` down.
pub fn smear(bits: u64) -> u64 {
    u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0)
}

fn low_ones(count: u32) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

impl Facts {
    pub fn unknown(width: u8) -> Facts {
        Facts { zeros: 0, ones: 0, min: 0, max: mask(width), width }
    }

    pub fn constant(bits: u64, width: u8) -> Facts {
        Facts { zeros: !bits & mask(width), ones: bits, min: bits, max: bits, width }
    }

    pub fn bits(zeros: u64, ones: u64, width: u8) -> Facts {
        let all = mask(width);
        Facts { zeros: zeros & all, ones: ones & all, min: ones & all, max: !zeros & all, width }
    }

    pub fn range(min: u64, max: u64, width: u8) -> Facts {
        let shared = !smear(min ^ max) & mask(width);
        Facts { zeros: !min & shared, ones: min & shared, min, max, width }
    }

    pub fn as_constant(self) -> Option<u64> {
        (self.min == self.max).then_some(self.min)
    }

    pub fn unknown_bits(self) -> u64 {
        !(self.zeros | self.ones) & mask(self.width)
    }

    pub fn allows(self, bits: u64) -> bool {
        bits & self.zeros == 0 && !bits & self.ones == 0 && (self.min..=self.max).contains(&bits)
    }

    /// The inclusive range as signed numbers.
    pub fn signed_range(self) -> (i64, i64) {
        let (min, max) = (signed(self.min, self.width), signed(self.max, self.width));
        let sign = 1 << (self.width - 1);
        if min <= max && (self.min ^ self.max) & sign == 0 {
            (min, max)
        } else {
            (signed(self.ones | sign, self.width), (!self.zeros & (sign - 1)) as i64)
        }
    }

    /// What holds of a value that is one or the other.
    pub fn union(self, other: Facts) -> Facts {
        let (zeros, ones) = (self.zeros & other.zeros, self.ones & other.ones);
        Facts { zeros, ones, min: self.min.min(other.min), max: self.max.max(other.max), width: self.width }
    }

    /// What holds when both do; `None` if they contradict each other.
    pub fn intersect(self, other: Facts) -> Option<Facts> {
        let (zeros, ones) = (self.zeros | other.zeros, self.ones | other.ones);
        let min = self.min.max(other.min).max(ones);
        let max = self.max.min(other.max).min(!zeros & mask(self.width));
        // Step both ends inward to the nearest number with the known low bits.
        let low = low_ones((zeros | ones).trailing_ones());
        let min = min.checked_add(ones.wrapping_sub(min) & low)?;
        let max = max.checked_sub(max.wrapping_sub(ones) & low)?;
        let range = Facts::range(min, max, self.width);
        let (zeros, ones) = (zeros | range.zeros, ones | range.ones);
        (min <= max && zeros & ones == 0).then_some(Facts { zeros, ones, min, max, width: self.width })
    }

    /// The facts of this value plus a constant.
    #[inline]
    pub fn plus(self, addend: u64) -> Facts {
        if addend == 0 { self } else { self.add(Facts::constant(addend, self.width), 0) }
    }

    fn within(self, min: u64, max: u64) -> Facts {
        self.intersect(Facts { min, max, ..Facts::unknown(self.width) }).unwrap_or(self)
    }

    fn not(self) -> Facts {
        let all = mask(self.width);
        Facts { zeros: self.ones, ones: self.zeros, min: all - self.max, max: all - self.min, width: self.width }
    }

    fn add(self, other: Facts, carry: u64) -> Facts {
        let all = mask(self.width);
        let most = (!self.zeros).wrapping_add(!other.zeros).wrapping_add(carry);
        let least = self.ones.wrapping_add(other.ones).wrapping_add(carry);
        let carry_known = !(most ^ self.zeros ^ other.zeros) | (least ^ self.ones ^ other.ones);
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & carry_known;
        let bits = Facts::bits(!least & known, least & known, self.width);
        let sum = |a, b| u128::from(a) + u128::from(b) + u128::from(carry);
        let (min, max) = (sum(self.min, other.min), sum(self.max, other.max));
        if min >> self.width == max >> self.width { bits.within(min as u64 & all, max as u64 & all) } else { bits }
    }

    fn multiply(self, other: Facts) -> Facts {
        let known_low = (self.zeros | self.ones).trailing_ones().min((other.zeros | other.ones).trailing_ones());
        let (low, product) = (low_ones(known_low), self.ones.wrapping_mul(other.ones));
        let even = low_ones(self.zeros.trailing_ones() + other.zeros.trailing_ones());
        let bits = Facts::bits(!product & low | even, product & low, self.width);
        match self.max.checked_mul(other.max) {
            Some(max) if max <= mask(self.width) => bits.within(self.min * other.min, max),
            _ => bits,
        }
    }

    fn shift(self, op: Op, count: Facts) -> Facts {
        let width = self.width;
        let by = |op: Op, bits, count| op.fold(width, width, [bits, count, 0]);
        let Some(n) = count.as_constant() else {
            return match op {
                Op::Shl => Facts::bits(low_ones(self.zeros.trailing_ones() + count.min.min(64) as u32), 0, width),
                Op::LShr => Facts::range(by(op, self.min, count.max), by(op, self.max, count.min), width),
                Op::AShr if self.signed_range().0 >= 0 => self.shift(Op::LShr, count),
                _ => Facts::unknown(width),
            };
        };
        let bits = Facts::bits(!by(op, !self.zeros & mask(width), n), by(op, self.ones, n), width);
        match op {
            Op::LShr | Op::AShr => bits.within(by(op, self.min, n), by(op, self.max, n)),
            Op::Shl if by(Op::LShr, by(op, self.max, n), n) == self.max => {
                bits.within(by(op, self.min, n), by(op, self.max, n))
            }
            _ => bits,
        }
    }

    /// The facts of `op`'s result, given those of its operands.
    pub fn of(op: Op, width: u8, operands: &[Facts]) -> Facts {
        use Op::*;
        let operand = |index: usize| operands[index.min(operands.len() - 1)];
        let (a, b, c) = (operand(0), operand(1), operand(2));
        if operands.iter().all(|facts| facts.min == facts.max) {
            return Facts::constant(op.fold(width, a.width, [a.min, b.min, c.min]), width);
        }
        let verdict = |always: bool, never: bool| Facts::range(u64::from(always), u64::from(!never), 1);
        let fold = |first, second| op.fold(width, a.width, [first, second, 0]);
        let moved =
            || Facts::bits(!fold(!a.zeros & mask(a.width), !b.zeros & mask(b.width)), fold(a.ones, b.ones), width);
        let non_negative = || a.signed_range().0 >= 0 && b.signed_range().0 >= 0;
        match op {
            Add => a.add(b, 0),
            Sub => a.add(b.not(), 1),
            Neg => a.not().add(Facts::constant(0, width), 1),
            Mul => a.multiply(b),
            UMulHigh => Facts::range(fold(a.min, b.min), fold(a.max, b.max), width),
            UDiv if b.min > 0 => Facts::range(a.min / b.max, a.max / b.min, width),
            URem => Facts::range(0, if b.min > 0 { a.max.min(b.max - 1) } else { a.max }, width),
            SMulHigh if non_negative() => Facts::of(UMulHigh, width, operands),
            SDiv if non_negative() => Facts::of(UDiv, width, operands),
            SRem if non_negative() => Facts::of(URem, width, operands),
            URemWide if c.min > 0 => Facts::range(0, c.max - 1, width),
            And => Facts::bits(a.zeros | b.zeros, a.ones & b.ones, width).within(0, a.max.min(b.max)),
            Or => Facts::bits(a.zeros & b.zeros, a.ones | b.ones, width).within(a.min.max(b.min), mask(width)),
            Xor => Facts::bits(a.zeros & b.zeros | a.ones & b.ones, a.zeros & b.ones | a.ones & b.zeros, width),
            Not => a.not(),
            Shl | LShr | AShr | RotL | RotR => a.shift(op, b),
            Eq => verdict(false, a.intersect(b).is_none()),
            Ult => verdict(a.max < b.min, a.min >= b.max),
            Slt => {
                let (a, b) = (a.signed_range(), b.signed_range());
                verdict(a.1 < b.0, a.0 >= b.1)
            }
            Ne => Facts::of(Eq, 1, operands).not(),
            Ule => Facts::of(Ult, 1, &[b, a]).not(),
            Sle => Facts::of(Slt, 1, &[b, a]).not(),
            Select => a.as_constant().map_or(b.union(c), |condition| if condition == 1 { b } else { c }),
            ZExt | SExt | Concat => moved().within(fold(a.min, b.min), fold(a.max, b.max)),
            Extract(low) if (a.min ^ a.max) >> low <= mask(width) => moved().within(fold(a.min, 0), fold(a.max, 0)),
            Extract(_) | ByteSwap => moved(),
            PopCount => Facts::range(a.ones.count_ones().into(), (!a.zeros & mask(width)).count_ones().into(), width),
            LeadingZeros => Facts::range(fold(a.max, 0), fold(a.min, 0), width),
            TrailingZeros => Facts::range(fold(!a.zeros & mask(width), 0), fold(a.ones, 0), width),
            SMulHigh | UDiv | SDiv | SRem | UDivWide | SDivWide | URemWide | SRemWide => Facts::unknown(width),
            Float(_) | Crypto(_) => Facts::unknown(width),
        }
    }
}

/// The bits of operand `index` that can change the `wanted` bits of `op`'s result.
///
/// The answer relies on the other operands' known bits, so those must stay as they are.
pub fn demanded_bits(op: Op, width: u8, wanted: u64, operands: &[Facts], index: usize) -> u64 {
    use Op::*;
    let own = operands[index];
    let count = operands.get(1).and_then(|count| count.as_constant());
    let back = |op: Op, count| op.fold(width, width, [wanted, count, 0]);
    let bits = match (op, index, count) {
        _ if wanted == 0 => 0,
        (Add | Sub | Mul | Neg, ..) | (Shl, 0, None) => smear(wanted),
        (And, ..) => wanted & !operands[1 - index].zeros,
        (Or, ..) => wanted & !operands[1 - index].ones,
        (Xor | Not | ZExt, ..) | (Select, 1.., _) | (Concat, 1, _) => wanted,
        (Shl, 0, Some(count)) => back(LShr, count),
        (LShr, 0, Some(count)) => back(Shl, count),
        (AShr, 0, Some(count)) => {
            let from_sign = back(Shl, count).count_ones() != wanted.count_ones();
            back(Shl, count) | u64::from(from_sign) << (width - 1)
        }
        (RotL, 0, Some(count)) => back(RotR, count),
        (RotR, 0, Some(count)) => back(RotL, count),
        (RotL | RotR, 1, _) if width.is_power_of_two() => u64::from(width) - 1,
        (SExt, ..) => wanted | u64::from(wanted > mask(own.width)) << (own.width - 1),
        (Extract(low), ..) => wanted << low,
        (Concat, 0, _) => wanted >> (width - own.width),
        (ByteSwap, ..) => back(ByteSwap, 0),
        (Slt, 0, Some(0)) => 1 << (own.width - 1),
        _ => u64::MAX,
    };
    bits & mask(own.width)
}
