//! Floating point in vector registers. A mnemonic ends in `s` or `p` for one lane or all, and `s` or `d` for their width.

use super::lanes::{self, Vector, assemble, lane};
use super::{Packed, ZERO};
use crate::ir::{FloatKind, FloatOp, Format, Op, Outcomes, Rounding, Terms, Value, mask};
use crate::x86::cpu::with_field;
use crate::x86::flags::is_zero;
use crate::x86::mnemonics::spelling;
use iced_x86::Mnemonic;

const DENORMALS_ARE_ZERO: u64 = 1 << 6;
const ROUNDING_POSITION: u8 = 13;
const FLUSH_TO_ZERO: u64 = 1 << 15;
/// The bits of MXCSR that change results.
pub(super) const MODE_BITS: u64 = DENORMALS_ARE_ZERO | 3 << ROUNDING_POSITION | FLUSH_TO_ZERO;

/// The outcomes for which each predicate of `cmpps` holds.
const PREDICATES: [u8; 16] = [2, 1, 3, 8, 13, 14, 12, 7, 10, 9, 11, 0, 5, 6, 4, 15];

/// The [`MODE_BITS`] that an instruction runs under.
#[derive(Clone, Copy)]
struct Mode(u64);

impl Mode {
    fn rounding(self, field: u8) -> Mode {
        Mode(self.0 & !(3 << ROUNDING_POSITION) | u64::from(field & 3) << ROUNDING_POSITION)
    }

    /// `value`, or a zero in place of a denormal if the mode has `bit`.
    fn flushed(self, terms: &mut Terms, bit: u64, value: Value) -> Value {
        if self.0 & bit == 0 {
            return value;
        }
        let (magnitude, fraction) = (mask(value.width() - 1), mask(if value.width() == 32 { 23 } else { 52 }));
        let exponent = terms.and(value, value.like(magnitude & !fraction));
        let (is_tiny, sign) = (is_zero(terms, exponent), terms.and(value, value.like(!magnitude)));
        terms.select(is_tiny, sign, value)
    }

    /// An operation whose result has `width` bits.
    fn apply(self, terms: &mut Terms, kind: FloatKind, width: u8, given: &[Value]) -> Value {
        use FloatKind::*;
        let format = Format::of_width(if matches!(kind, Compare(_) | ToInteger) { given[0].width() } else { width });
        let mut op = FloatOp::new(kind, format);
        if !matches!(kind, Compare(_) | Convert(Format::Single)) {
            op.rounding = Rounding::ALL[(self.0 >> ROUNDING_POSITION & 3) as usize];
        }
        let mut operands = [Value::ABSENT; 3];
        for (operand, &value) in operands.iter_mut().zip(given) {
            *operand = if kind == FromInteger { value } else { self.flushed(terms, DENORMALS_ARE_ZERO, value) };
        }
        let result = terms.apply(Op::Float(op), width, &operands[..given.len()]);
        if op.result().is_some() { self.flushed(terms, FLUSH_TO_ZERO, result) } else { result }
    }

    fn binary(self, kind: FloatKind) -> impl Fn(&mut Terms, Value, Value) -> Value {
        move |terms, a, b| self.apply(terms, kind, a.width(), &[a, b])
    }

    fn unary(self, kind: FloatKind, width: u8) -> impl Fn(&mut Terms, Value) -> Value {
        move |terms, a| self.apply(terms, kind, width, &[a])
    }

    fn compare(self, terms: &mut Terms, wanted: u8, a: Value, b: Value) -> Value {
        self.apply(terms, FloatKind::Compare(Outcomes(wanted)), 1, &[a, b])
    }

    /// `min` and `max` give the second operand unless the first wins outright.
    fn winner(self, wanted: u8) -> impl Fn(&mut Terms, Value, Value) -> Value {
        move |terms, a, b| {
            let wins = self.compare(terms, wanted, a, b);
            let chosen = terms.select(wins, a, b);
            self.flushed(terms, DENORMALS_ARE_ZERO, chosen)
        }
    }
}

impl Packed<'_> {
    pub(super) fn float(&mut self) -> Option<Vector> {
        use FloatKind::{Convert, FromInteger, ToInteger};
        use Mnemonic::*;
        let (mode, control) = (Mode(self.mode), self.control());
        let truncating = mode.rounding(Rounding::Zero as u8);
        Some(match self.instruction.name {
            Addss | Addsd | Addps | Addpd => self.on_floats(&mode.binary(FloatKind::Add)),
            Subss | Subsd | Subps | Subpd => self.on_floats(&mode.binary(FloatKind::Sub)),
            Mulss | Mulsd | Mulps | Mulpd => self.on_floats(&mode.binary(FloatKind::Mul)),
            Divss | Divsd | Divps | Divpd => self.on_floats(&mode.binary(FloatKind::Div)),
            Minss | Minsd | Minps | Minpd => self.on_floats(&mode.winner(Outcomes::LESS)),
            Maxss | Maxsd | Maxps | Maxpd => self.on_floats(&mode.winner(Outcomes::GREATER)),
            Haddps | Haddpd => self.each_pair(self.shape().1, &mode.binary(FloatKind::Add)),
            Hsubps | Hsubpd => self.each_pair(self.shape().1, &mode.binary(FloatKind::Sub)),
            Addsubps | Addsubpd => {
                let (sources, width) = (self.sources(), self.shape().1);
                assemble(self.terms, width, &|terms, index| {
                    let operands = sources.map(|source| lane(terms, source, width, index));
                    mode.apply(terms, if index % 2 == 0 { FloatKind::Sub } else { FloatKind::Add }, width, &operands)
                })
            }
            Cmpss | Cmpsd | Cmpps | Cmppd => {
                let wanted = PREDICATES[usize::from(control & if self.instruction.is_vex { 15 } else { 7 })];
                self.on_floats(&|terms, a, b| {
                    let holds = mode.compare(terms, wanted, a, b);
                    terms.resize_signed(holds, a.width())
                })
            }
            Sqrtss | Sqrtsd | Sqrtps | Sqrtpd => self.on_one_float(mode, FloatKind::Sqrt),
            Roundss | Roundsd | Roundps | Roundpd => {
                self.on_one_float(if control & 4 == 0 { mode.rounding(control) } else { mode }, FloatKind::Round)
            }

            Cvtsi2ss | Cvtsi2sd => self
                .on_first_lane(self.bits_of(self.first_source() + 1) as u8, &mode.unary(FromInteger, self.shape().1)),
            Cvtss2sd => self.on_first_lane(32, &mode.unary(Convert(Format::Single), 64)),
            Cvtsd2ss => self.on_first_lane(64, &mode.unary(Convert(Format::Double), 32)),
            Cvtss2si => self.first_as_integer(32, mode),
            Cvtsd2si => self.first_as_integer(64, mode),
            Cvttss2si => self.first_as_integer(32, truncating),
            Cvttsd2si => self.first_as_integer(64, truncating),
            Cvtdq2ps => self.resize_lanes(32, 32, &mode.unary(FromInteger, 32)),
            Cvtpi2ps => [self.resize_lanes(32, 32, &mode.unary(FromInteger, 32))[0], self.input(0)[1]],
            Cvtdq2pd | Cvtpi2pd => self.resize_lanes(32, 64, &mode.unary(FromInteger, 64)),
            Cvtps2pd => self.resize_lanes(32, 64, &mode.unary(Convert(Format::Single), 64)),
            Cvtpd2ps => self.resize_lanes(64, 32, &mode.unary(Convert(Format::Double), 32)),
            Cvtps2dq | Cvtps2pi => self.resize_lanes(32, 32, &mode.unary(ToInteger, 32)),
            Cvtpd2dq | Cvtpd2pi => self.resize_lanes(64, 32, &mode.unary(ToInteger, 32)),
            Cvttps2dq | Cvttps2pi => self.resize_lanes(32, 32, &truncating.unary(ToInteger, 32)),
            Cvttpd2dq | Cvttpd2pi => self.resize_lanes(64, 32, &truncating.unary(ToInteger, 32)),
            _ if self.instruction.is_vex => return self.fused(),
            _ => return None,
        })
    }

    /// Whether only the first lane is computed, and the width of a lane.
    fn shape(&self) -> (bool, u8) {
        let name = spelling(self.instruction.name).as_bytes();
        (name[name.len() - 2] == b's', if name[name.len() - 1] == b's' { 32 } else { 64 })
    }

    fn on_floats(&mut self, compute: &dyn Fn(&mut Terms, Value, Value) -> Value) -> Vector {
        let ((is_scalar, width), a) = (self.shape(), self.sources()[0]);
        if !is_scalar {
            return self.each(width, compute);
        }
        let first = lane(self.terms, a, width, 0);
        self.on_first_lane(width, &|terms, second| compute(terms, first, second))
    }

    fn on_one_float(&mut self, mode: Mode, kind: FloatKind) -> Vector {
        match self.shape() {
            (true, width) => self.on_first_lane(width, &mode.unary(kind, width)),
            (false, width) => self.resize_lanes(width, width, &mode.unary(kind, width)),
        }
    }

    /// The first source, with its first lane made from the low `width` bits of the second.
    fn on_first_lane(&mut self, width: u8, compute: &dyn Fn(&mut Terms, Value) -> Value) -> Vector {
        let [a, b] = self.sources();
        let source = lane(self.terms, b, width, 0);
        let result = compute(self.terms, source);
        [with_field(self.terms, a[0], 0, result), a[1]]
    }

    fn first_as_integer(&mut self, width: u8, mode: Mode) -> Vector {
        let source = self.wide_lane(1, width, 0);
        let result = mode.apply(self.terms, FloatKind::ToInteger, self.instruction.operands[0].width, &[source]);
        [self.terms.resize(result, 64), ZERO]
    }

    /// `vfmadd132sd` and its kin. The digits say which operands are multiplied, and which is added.
    fn fused(&mut self) -> Option<Vector> {
        use FloatKind::*;
        let name = spelling(self.instruction.name).strip_prefix("vf")?;
        let (stem, ending) = name.split_at(name.find(['1', '2'])?);
        let even_and_odd = match stem {
            "madd" => [MulAdd; 2],
            "msub" => [MulSub; 2],
            "nmadd" => [NegMulAdd; 2],
            "nmsub" => [NegMulSub; 2],
            "maddsub" => [MulSub, MulAdd],
            "msubadd" => [MulAdd, MulSub],
            _ => return None,
        };
        let sources = [0, 1, 2].map(|index| self.input(usize::from(ending.as_bytes()[index] - b'1')));
        let ((is_scalar, width), mode, kept) = (self.shape(), Mode(self.mode), self.input(0));
        Some(lanes::assemble(self.terms, width, &|terms, index| {
            if is_scalar && index > 0 {
                return lane(terms, kept, width, index);
            }
            let operands = sources.map(|source| lane(terms, source, width, index));
            mode.apply(terms, even_and_odd[usize::from(index % 2)], width, &operands)
        }))
    }

    /// `comisd` and its kin.
    pub(super) fn compare_floats(&mut self, width: u8) {
        let (a, b, mode) = (self.wide_lane(0, width, 0), self.wide_lane(1, width, 0), Mode(self.mode));
        self.cpu.set_float_flags(&mut |wanted| mode.compare(self.terms, wanted, a, b));
    }
}
