//! The pure operations on bit vectors of 1 to 64 bits, and their meaning on constants.

use super::{CryptoOp, FloatOp};

/// All ones at `width` bits.
#[inline(always)]
pub const fn mask(width: u8) -> u64 {
    u64::MAX >> (64 - width as u32)
}

/// What an odd number must be multiplied by to give one. Newton's iteration doubles the right bits each time.
pub fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |inverse, _| inverse.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(inverse))))
}

/// `bits`, read as a two's complement number of `width` bits.
#[inline(always)]
pub const fn signed(bits: u64, width: u8) -> i64 {
    let unused = 64 - width as u32;
    (bits << unused) as i64 >> unused
}

/// A pure operation. Operands have the result's width unless a variant says otherwise.
///
/// Every operation is total. Division by zero folds as in SMT-LIB so that algebra needs no special
/// case, but it faults on a CPU: see [`Op::may_fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Op {
    Add,
    Sub,
    Mul,
    /// The upper half of the double-width product.
    UMulHigh,
    SMulHigh,
    UDiv,
    SDiv,
    URem,
    SRem,
    /// `(high, low, divisor)`: a double-width dividend, with the result truncated.
    UDivWide,
    SDivWide,
    URemWide,
    SRemWide,
    And,
    Or,
    Xor,
    Not,
    Neg,
    /// The count is not masked: the width or more shifts every bit out.
    Shl,
    LShr,
    AShr,
    /// The count is taken modulo the width.
    RotL,
    RotR,
    /// Comparisons take two operands of one width and give one bit.
    Eq,
    Ne,
    Ult,
    Ule,
    Slt,
    Sle,
    /// `(one-bit condition, if set, if clear)`.
    Select,
    ZExt,
    SExt,
    /// The operand's bits from this position up, as many as the result is wide.
    Extract(u8),
    /// `(high, low)`, whose widths add up to the result's.
    Concat,
    PopCount,
    /// Both counts give the width for zero.
    LeadingZeros,
    TrailingZeros,
    ByteSwap,
    /// Each of these says what widths it takes and gives.
    Float(FloatOp),
    Crypto(CryptoOp),
}

impl Op {
    #[inline]
    pub const fn arity(self) -> usize {
        use Op::*;
        match self {
            Not | Neg | ZExt | SExt | Extract(_) | PopCount | LeadingZeros | TrailingZeros | ByteSwap => 1,
            Select | UDivWide | SDivWide | URemWide | SRemWide => 3,
            Float(op) => op.arity(),
            Crypto(op) => op.arity(),
            _ => 2,
        }
    }

    #[inline(always)]
    pub const fn is_comparison(self) -> bool {
        matches!(self, Op::Eq | Op::Ne | Op::Ult | Op::Ule | Op::Slt | Op::Sle)
    }

    /// No algebra and no circuit looks inside such an operation. It only folds.
    #[inline]
    pub const fn is_opaque(self) -> bool {
        matches!(self, Op::Float(_) | Op::Crypto(_))
    }

    pub const fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | UMulHigh | SMulHigh | And | Or | Xor | Eq | Ne)
    }

    /// Such an operation must not run on a path where the original did not run it.
    #[inline]
    pub const fn may_fault(self) -> bool {
        use Op::*;
        matches!(self, UDiv | SDiv | URem | SRem | UDivWide | SDivWide | URemWide | SRemWide)
    }

    /// The result on constants. `first_width` is the first operand's width; unused operands are ignored.
    #[inline(always)]
    pub fn fold(self, width: u8, first_width: u8, [a, b, c]: [u64; 3]) -> u64 {
        use Op::*;
        let sign = |bits| signed(bits, first_width);
        let bits = u64::from(width);
        let result = match self {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            UMulHigh => ((u128::from(a) * u128::from(b)) >> width) as u64,
            SMulHigh => ((i128::from(sign(a)) * i128::from(sign(b))) >> width) as u64,
            UDiv => a.checked_div(b).unwrap_or(u64::MAX),
            URem => a.checked_rem(b).unwrap_or(a),
            SDiv if b == 0 => (if sign(a) < 0 { 1 } else { -1i64 }) as u64,
            SDiv => sign(a).wrapping_div(sign(b)) as u64,
            SRem if b == 0 => a,
            SRem => sign(a).wrapping_rem(sign(b)) as u64,
            UDivWide | SDivWide | URemWide | SRemWide => self.fold_wide(width, a, b, c),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Not => !a,
            Neg => a.wrapping_neg(),
            Shl | LShr if b >= bits => 0,
            Shl => a << b,
            LShr => a >> b,
            AShr => (sign(a) >> b.min(63)) as u64,
            RotL => a << (b % bits) | a >> ((bits - b % bits) % bits),
            RotR => a >> (b % bits) | a << ((bits - b % bits) % bits),
            Eq => u64::from(a == b),
            Ne => u64::from(a != b),
            Ult => u64::from(a < b),
            Ule => u64::from(a <= b),
            Slt => u64::from(sign(a) < sign(b)),
            Sle => u64::from(sign(a) <= sign(b)),
            Select if a != 0 => b,
            Select => c,
            ZExt => a,
            SExt => sign(a) as u64,
            Extract(low) => a >> low,
            Concat => a << (width - first_width) | b,
            PopCount => u64::from(a.count_ones()),
            LeadingZeros => u64::from(a.leading_zeros()) - (64 - bits),
            TrailingZeros => u64::from(a.trailing_zeros()).min(bits),
            ByteSwap => a.swap_bytes() >> (64 - bits),
            Float(op) => op.fold(width, first_width, [a, b, c]),
            Crypto(op) => op.fold(first_width, a, b),
        };
        result & mask(width)
    }

    /// Whether this is a division of a double-width number, and its quotient does not fit.
    pub fn quotient_overflows(self, width: u8, [high, low, divisor]: [u64; 3]) -> bool {
        match self {
            Op::UDivWide | Op::URemWide => high >= divisor,
            Op::SDivWide | Op::SRemWide => {
                let dividend = i128::from(signed(high, width)) << width | i128::from(low);
                let quotient = dividend.checked_div(signed(divisor, width).into());
                quotient.is_none_or(|quotient| quotient != i128::from(signed(quotient as u64, width)))
            }
            _ => false,
        }
    }

    fn fold_wide(self, width: u8, high: u64, low: u64, divisor: u64) -> u64 {
        let dividend = u128::from(high) << width | u128::from(low);
        let signed_dividend = i128::from(signed(high, width)) << width | i128::from(low);
        let signed_divisor = i128::from(signed(divisor, width));
        match self {
            Op::SDivWide if divisor == 0 && signed_dividend < 0 => 1,
            Op::UDivWide | Op::SDivWide if divisor == 0 => u64::MAX,
            _ if divisor == 0 => low,
            Op::UDivWide => (dividend / u128::from(divisor)) as u64,
            Op::URemWide => (dividend % u128::from(divisor)) as u64,
            Op::SDivWide => signed_dividend.wrapping_div(signed_divisor) as u64,
            _ => signed_dividend.wrapping_rem(signed_divisor) as u64,
        }
    }
}
