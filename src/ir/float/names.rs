//! The spelling of floating-point operations in the text form, such as `fadd.f64` or `fcmp.f32.olt`.

use super::{FloatKind, FloatOp, Format, Outcomes, Rounding};
use std::fmt;

const KINDS: [(FloatKind, &str); 31] = {
    use FloatKind::*;
    [
        (Add, "fadd"),
        (Sub, "fsub"),
        (Mul, "fmul"),
        (Div, "fdiv"),
        (Sqrt, "fsqrt"),
        (Round, "fround"),
        (MulAdd, "fmadd"),
        (MulSub, "fmsub"),
        (NegMulAdd, "fnmadd"),
        (NegMulSub, "fnmsub"),
        (Compare(Outcomes(0)), "fcmp"),
        (FromInteger, "itof"),
        (ToInteger, "ftoi"),
        (Convert(Format::Single), "fconvert"),
        (Pair, "fpair"),
        (Negate, "fneg"),
        (Absolute, "fabs"),
        (Remainder, "fmod"),
        (NearestRemainder, "frem"),
        (Quotient, "fmodquo"),
        (NearestQuotient, "fremquo"),
        (Scale, "fscale"),
        (Exponent, "fexponent"),
        (Mantissa, "fmantissa"),
        (Sin, "fsin"),
        (Cos, "fcos"),
        (Tan, "ftan"),
        (Atan2, "fatan2"),
        (Exp2Minus1, "fexp2m1"),
        (MulLog2, "fmullog2"),
        (MulLog2Plus1, "fmullog2p1"),
    ]
};
const FORMATS: [Format; 3] = [Format::Single, Format::Double, Format::Extended];
/// By the set of outcomes. They are LLVM's.
const PREDICATES: [&str; 16] =
    ["false", "olt", "oeq", "ole", "ogt", "one", "oge", "ord", "uno", "ult", "ueq", "ule", "ugt", "une", "uge", "true"];

impl Outcomes {
    pub fn name(self) -> &'static str {
        PREDICATES[usize::from(self.0 & Outcomes::ALL)]
    }
}

impl Format {
    pub fn name(self) -> &'static str {
        ["f32", "f64", "f80"][self as usize]
    }
}

impl Rounding {
    pub fn name(self) -> &'static str {
        ["nearest", "down", "up", "zero"][self as usize]
    }
}

impl FloatKind {
    pub fn name(self) -> &'static str {
        let is_same = |kind: &FloatKind| std::mem::discriminant(kind) == std::mem::discriminant(&self);
        KINDS.iter().find(|(kind, _)| is_same(kind)).map_or("invalid", |&(_, name)| name)
    }
}

impl fmt::Display for FloatOp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.kind.name(), self.format.name())?;
        match self.kind {
            FloatKind::Compare(outcomes) => write!(f, ".{}", outcomes.name())?,
            FloatKind::Convert(source) => write!(f, ".{}", source.name())?,
            _ if self.precision != self.format => write!(f, ".{}", self.precision.name())?,
            _ => {}
        }
        if self.rounding != Rounding::Nearest {
            write!(f, ".{}", self.rounding.name())?;
        }
        Ok(())
    }
}

impl FloatOp {
    pub fn named(word: &str) -> Option<FloatOp> {
        let format = |name: &str| FORMATS.into_iter().find(|format| format.name() == name);
        let mut parts = word.split('.');
        let name = parts.next()?;
        let mut op = FloatOp::new(KINDS.iter().find(|(_, known)| *known == name)?.0, format(parts.next()?)?);
        for part in parts {
            match (Rounding::ALL.into_iter().find(|rounding| rounding.name() == part), &mut op.kind) {
                (Some(rounding), _) => op.rounding = rounding,
                (_, FloatKind::Compare(wanted)) => wanted.0 = PREDICATES.iter().position(|&name| name == part)? as u8,
                (_, FloatKind::Convert(source)) => *source = format(part)?,
                _ => op.precision = format(part)?,
            }
        }
        (op.to_string() == word).then_some(op)
    }
}
