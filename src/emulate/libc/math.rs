//! Functions that take or give floating-point numbers. A name that ends in `f` is the one for `float`.

use super::numbers::{numeral_at, parse_float};
use super::random::next_48;
use crate::emulate::{Guest, Process, Row};
use crate::ir::{Terms, Value};
use crate::types::System;
use crate::x86::Slot;

/// A row for `double` and one for `float`, from a function of `f64`s.
macro_rules! in_both_widths {
    ($($name:literal => $function:expr,)*) => {
        &[$(
            ($name, 0, |process, _| apply(process, 64, $function)),
            (concat!($name, "f"), 0, |process, _| apply(process, 32, $function)),
        )*]
    };
}

pub const ELEMENTARY: &[Row] = in_both_widths![
    "sqrt" => |[x]| x.sqrt(),
    "cbrt" => |[x]| x.cbrt(),
    "fabs" => |[x]| x.abs(),
    "floor" => |[x]| x.floor(),
    "ceil" => |[x]| x.ceil(),
    "trunc" => |[x]| x.trunc(),
    "round" => |[x]| x.round(),
    "rint" => |[x]| x.round_ties_even(),
    "nearbyint" => |[x]| x.round_ties_even(),
    "sin" => |[x]| x.sin(),
    "cos" => |[x]| x.cos(),
    "tan" => |[x]| x.tan(),
    "asin" => |[x]| x.asin(),
    "acos" => |[x]| x.acos(),
    "atan" => |[x]| x.atan(),
    "sinh" => |[x]| x.sinh(),
    "cosh" => |[x]| x.cosh(),
    "tanh" => |[x]| x.tanh(),
    "asinh" => |[x]| x.asinh(),
    "acosh" => |[x]| x.acosh(),
    "atanh" => |[x]| x.atanh(),
    "exp" => |[x]| x.exp(),
    "exp2" => |[x]| x.exp2(),
    "exp10" => |[x]| 10f64.powf(x),
    "expm1" => |[x]| x.exp_m1(),
    "log" => |[x]| x.ln(),
    "log2" => |[x]| x.log2(),
    "log10" => |[x]| x.log10(),
    "log1p" => |[x]| x.ln_1p(),
    "pow" => |[x, y]| x.powf(y),
    "atan2" => |[y, x]| y.atan2(x),
    "hypot" => |[x, y]| x.hypot(y),
    "fmod" => |[x, y]| x % y,
    "remainder" => |[x, y]| x - y * (x / y).round_ties_even(),
    "fmin" => |[x, y]| x.min(y),
    "fmax" => |[x, y]| x.max(y),
    "fdim" => |[x, y]| if x <= y { 0.0 } else { x - y },
    "copysign" => |[x, y]| x.copysign(y),
    "fma" => |[x, y, z]| x.mul_add(y, z),
];

pub const FUNCTIONS: &[Row] = &[
    ("atof", 1, |process, [text, ..]| read_float(process, text, 0, 64)),
    ("strtod __strtod_internal", 2, |process, [text, end, ..]| read_float(process, text, end, 64)),
    ("strtof __strtof_internal", 2, |process, [text, end, ..]| read_float(process, text, end, 32)),
    ("lround llround", 0, |process, _| Some(process.float_argument(0, 64)?.round() as i64 as u64)),
    ("lroundf llroundf", 0, |process, _| Some(process.float_argument(0, 32)?.round() as i64 as u64)),
    ("lrint llrint", 0, |process, _| Some(process.float_argument(0, 64)?.round_ties_even() as i64 as u64)),
    ("lrintf llrintf", 0, |process, _| Some(process.float_argument(0, 32)?.round_ties_even() as i64 as u64)),
    ("isnan __isnan _isnan", 0, |process, _| Some(process.float_argument(0, 64)?.is_nan().into())),
    ("ldexp scalbn", 0, |process, _| {
        let (value, exponent) = (process.float_argument(0, 64)?, word_after_double(process, 0)? as i32);
        process.float_result(scaled(value, exponent), 64)
    }),
    ("frexp", 0, |process, _| {
        let (value, result) = (process.float_argument(0, 64)?, word_after_double(process, 0)?);
        let mut exponents = -1074..=1024;
        let exponent = exponents.find(|&exponent| value != 0.0 && scaled(value, -exponent).abs() < 1.0).unwrap_or(0);
        process.store(result, 4, exponent as u64)?;
        process.float_result(scaled(value, -exponent), 64)
    }),
    ("modf", 0, |process, _| {
        let (value, result) = (process.float_argument(0, 64)?, word_after_double(process, 0)?);
        process.store(result, 8, value.trunc().to_bits())?;
        process.float_result(if value.is_infinite() { 0.0 } else { value.fract() }.copysign(value), 64)
    }),
    ("sincos", 0, |process, _| {
        let (value, sine, cosine) =
            (process.float_argument(0, 64)?, word_after_double(process, 0)?, word_after_double(process, 1)?);
        process.store(sine, 8, value.sin().to_bits())?;
        process.store(cosine, 8, value.cos().to_bits()).map(|()| 0)
    }),
    ("drand48", 0, |process, _| {
        let value = next_48(process)?;
        process.float_result(scaled(value as f64, -48), 64)
    }),
    ("difftime", 2, |process, [end, start, ..]| process.float_result(end as f64 - start as f64, 64)),
];

/// `value * 2^exponent`, in steps that cannot themselves overflow.
fn scaled(value: f64, exponent: i32) -> f64 {
    let exponent = exponent.clamp(-3000, 3000);
    value * 2f64.powi(exponent / 3) * 2f64.powi(exponent / 3) * 2f64.powi(exponent - exponent / 3 * 2)
}

fn apply<const N: usize>(process: &mut Process, width: u8, function: fn([f64; N]) -> f64) -> Option<u64> {
    let mut arguments = [0.0; N];
    for (index, argument) in arguments.iter_mut().enumerate() {
        *argument = process.float_argument(index, width)?;
    }
    process.float_result(function(arguments), width)
}

/// As `strtod`, or with a width of 32 `strtof`.
pub fn read_float(process: &mut Process, text: u64, end: u64, width: u8) -> Option<u64> {
    let (value, used) = parse_float(&numeral_at(process, text)?);
    process.give(end, process.abi.bits / 8, text + used as u64)?;
    process.float_result(value, width)
}

fn word_after_double(process: &mut Process, index: usize) -> Option<u64> {
    let taken = if process.abi.bits == 32 { 2 } else { usize::from(process.abi.system == System::Windows) };
    process.word_argument(taken + index)
}

impl Process {
    /// Of a function whose arguments up to this one are all as wide.
    pub fn float_argument(&mut self, index: usize, width: u8) -> Option<f64> {
        let bits = match self.abi.bits {
            64 => self.vector_argument(index)?,
            _ => super::Varargs::from(index * usize::from(width / 32)).integer(self, width)?,
        };
        Some(if width == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
    }

    pub fn float_result(&mut self, value: f64, width: u8) -> Option<u64> {
        let bits = if width == 32 { (value as f32).to_bits().into() } else { value.to_bits() };
        match self.abi.bits {
            64 => self.emulator.set(Slot::xmm(0, 0), bits),
            _ => self.emulator.cpu.push_x87(&mut Terms::default(), Value::constant(bits, width)),
        }
        Some(0)
    }
}
