//! Floating-point and cryptographic operations. Values stay integers, and are cast around each operation.

use super::body::Writer;
use crate::ir::{CryptoOp, FloatKind, FloatOp, Format, Op, Operand, Rounding};

type Typed = (String, String);

pub fn type_of(format: Format) -> &'static str {
    ["float", "double", "x86_fp80"][format as usize]
}

/// Whether the CPU must be set to another rounding or precision for it.
pub fn needs_mode(op: FloatOp) -> bool {
    op != FloatOp::new(op.kind, op.format) && !matches!(op.kind, FloatKind::Round | FloatKind::ToInteger)
}

impl Writer<'_> {
    /// The instruction that gives the result of an operation for which [`Op::is_opaque`] holds.
    pub(super) fn opaque_operation(&mut self, op: Op, width: u8, operands: &[Operand]) -> String {
        let integers: Vec<Typed> = operands.iter().map(|&it| (self.kind(it, false), self.value(it, false))).collect();
        match op {
            Op::Float(FloatOp::PAIR) => self.joined(&integers[1], &integers[0], 32),
            Op::Float(op) => self.float_operation(op, width, &integers),
            Op::Crypto(op) => self.crypto(op, &integers),
            other => unreachable!("{other:?} is not opaque"),
        }
    }

    fn joined(&mut self, high: &Typed, low: &Typed, width: u8) -> String {
        let [high, wide] = [high, low].map(|(kind, value)| self.temporary(format!("zext {kind} {value} to i{width}")));
        format!("or i{width} {}, {wide}", self.temporary(format!("shl i{width} {high}, {}", &low.0[1..])))
    }

    fn numbers(&mut self, format: Format, integers: &[Typed]) -> Vec<Typed> {
        let words = match integers {
            _ if format != Format::Extended => Vec::new(),
            [_, word] => vec![word.1.clone()],
            _ => {
                let shifted = self.temporary(format!("lshr i32 {}, 16", integers[2].1));
                [&integers[2].1, &shifted].map(|word| self.temporary(format!("trunc i32 {word} to i16"))).to_vec()
            }
        };
        let mut bits: Vec<String> = integers.iter().map(|(_, value)| value.clone()).collect();
        if format == Format::Extended {
            let whole = words.into_iter().zip(integers).map(|(word, significand)| {
                let joined = self.joined(&("i16".into(), word), significand, 80);
                self.temporary(joined)
            });
            bits = whole.collect();
        }
        let (kind, width) = (type_of(format), format.width());
        bits.iter().map(|bits| (kind.into(), self.temporary(format!("bitcast i{width} {bits} to {kind}")))).collect()
    }

    fn float_operation(&mut self, op: FloatOp, width: u8, integers: &[Typed]) -> String {
        let numbers = op.source().map_or(integers.to_vec(), |format| self.numbers(format, integers));
        let (source, a) = numbers[0].clone();
        let computed = match op.kind {
            FloatKind::Compare(wanted) => return format!("fcmp {} {source} {a}, {}", wanted.name(), numbers[1].1),
            FloatKind::ToInteger => return self.as_integer(op, width, &numbers),
            FloatKind::Quotient | FloatKind::NearestQuotient => return self.quotient(op, &numbers),
            _ if needs_mode(op) => self.under_mode(op, numbers),
            _ => self.plainly(op, &numbers),
        };
        let cast = format!("bitcast {} {} to i{}", type_of(op.format), self.temporary(computed), op.format.width());
        if op.format != Format::Extended {
            return cast;
        }
        let whole = self.temporary(cast);
        let part = if width == 16 { self.temporary(format!("lshr i80 {whole}, 64")) } else { whole };
        format!("trunc i80 {part} to i{width}")
    }

    fn builtin(&mut self, name: &str, format: Format, numbers: &[Typed]) -> String {
        self.call_declared(type_of(format), &format!("@llvm.{name}.{}", format.name()), numbers)
    }

    /// Under whatever rounding and precision the CPU is set to.
    fn plainly(&mut self, op: FloatOp, numbers: &[Typed]) -> String {
        use FloatKind::*;
        let (kind, (source, a), b) = (type_of(op.format), &numbers[0], &numbers[numbers.len() - 1].1);
        let unary =
            |code: &str| format!("call {kind} asm \"{code}\", \"={{st}},0,~{{ax}},~{{flags}},~{{fpsr}}\"({kind} {a})");
        let binary = |code: &str, top: &str, next: &str| {
            let constraints = "={st},0,{st(1)},~{st(1)},~{ax},~{flags},~{fpsr}";
            format!("call {kind} asm \"{code}\", \"{constraints}\"({kind} {top}, {kind} {next})")
        };
        match op.kind {
            Add | Sub | Mul | Div => format!("{} {kind} {a}, {b}", op.kind.name()),
            Negate => format!("fneg {kind} {a}"),
            Absolute => self.builtin("fabs", op.format, numbers),
            Sqrt => self.builtin("sqrt", op.format, numbers),
            Round => self.builtin(["nearbyint", "floor", "ceil", "trunc"][op.rounding as usize], op.format, numbers),
            FromInteger => format!("sitofp {source} {a} to {kind}"),
            Convert(from) => format!("{} {source} {a} to {kind}", if from < op.format { "fpext" } else { "fptrunc" }),
            MulAdd | MulSub | NegMulAdd | NegMulSub => {
                let mut numbers = numbers.to_vec();
                for (index, negating) in [(0, [NegMulAdd, NegMulSub]), (2, [MulSub, NegMulSub])] {
                    if negating.contains(&op.kind) {
                        numbers[index].1 = self.temporary(format!("fneg {kind} {}", numbers[index].1));
                    }
                }
                self.builtin("fma", op.format, &numbers)
            }
            Remainder => binary(&repeated("fprem"), a, b),
            NearestRemainder => binary(&repeated("fprem1"), a, b),
            Scale => binary("fscale; fstp %st(1)", a, b),
            Atan2 => binary("fpatan", b, a),
            MulLog2 => binary("fyl2x", b, a),
            MulLog2Plus1 => binary("fyl2xp1", b, a),
            Exponent => unary("fxtract; fstp %st"),
            Mantissa => unary("fxtract; fstp %st(1)"),
            Sin => unary("fsin"),
            Cos => unary("fcos"),
            Tan => unary("fptan; fnstsw %ax; testb $$4, %ah; jnz 1f; fstp %st; 1:"),
            Exp2Minus1 => unary("f2xm1"),
            Compare(_) | ToInteger | Pair | Quotient | NearestQuotient => unreachable!("these give integers"),
        }
    }

    /// LLVM moves arithmetic freely, so the operands and the result pass through empty assembly that it may not move.
    fn under_mode(&mut self, op: FloatOp, numbers: Vec<Typed>) -> String {
        let rounding = op.rounding as u32;
        let (save, load, mode) = match [op.source(), op.result()].contains(&Some(Format::Extended)) {
            true => ("fnstcw", "fldcw", 0x7f | [0, 2, 3][op.precision as usize] << 8 | rounding << 10),
            false => ("stmxcsr", "ldmxcsr", 0x1f80 | rounding << 13),
        };
        let enter = format!("call i32 asm sideeffect \"{save} $1; xchg $0, $1; {load} $1\", \"=r,*m,0,~{{memory}}\"");
        let word = "ptr elementtype(i32) %mode.word";
        let old = self.temporary(format!("{enter}({word}, i32 {mode})"));
        let pinned = |(kind, value): &Typed| {
            let place = match kind.as_str() {
                "x86_fp80" => "{st}",
                "float" | "double" => "x",
                _ => "r",
            };
            format!("call {kind} asm sideeffect \"\", \"={place},0\"({kind} {value})")
        };
        let numbers: Vec<Typed> =
            numbers.iter().map(|number| (number.0.clone(), self.temporary(pinned(number)))).collect();
        let computed = self.plainly(op, &numbers);
        let result = (type_of(op.format).to_owned(), self.temporary(computed));
        let result = (result.0.clone(), self.temporary(pinned(&result)));
        self.temporary(format!("{enter}({word}, i32 {old})"));
        pinned(&result)
    }

    /// `fptosi` gives poison where the CPU gives the lowest integer.
    fn as_integer(&mut self, op: FloatOp, width: u8, numbers: &[Typed]) -> String {
        let (kind, mut x) = numbers[0].clone();
        if op.rounding != Rounding::Zero {
            let rounded = self.plainly(FloatOp { kind: FloatKind::Round, ..op }, numbers);
            x = self.temporary(rounded);
        }
        let size = self.builtin("fabs", op.format, &[(kind.clone(), x.clone())]);
        let (size, limit) =
            (self.temporary(size), self.temporary(format!("uitofp i64 {} to {kind}", 1u64 << (width - 1))));
        let fits = self.temporary(format!("fcmp olt {kind} {size}, {limit}"));
        let name = format!("@llvm.fptosi.sat.i{width}.{}", op.format.name());
        let converted = self.call_declared(&format!("i{width}"), &name, &[(kind, x)]);
        format!("select i1 {fits}, i{width} {}, i{width} {}", self.temporary(converted), i64::MIN >> (64 - width))
    }

    /// C0, C3 and C1 of the status word are moved to the low three bits.
    fn quotient(&mut self, op: FloatOp, numbers: &[Typed]) -> String {
        let code = repeated(if op.kind == FloatKind::Quotient { "fprem" } else { "fprem1" });
        let gather =
            "xorb %al, %al; btw $$8, %ax; adcb %al, %al; btw $$14, %ax; adcb %al, %al; btw $$9, %ax; adcb %al, %al";
        let constraints = "={ax},{st},{st(1)},~{st},~{st(1)},~{flags},~{fpsr}";
        let operands = format!("x86_fp80 {}, x86_fp80 {}", numbers[0].1, numbers[1].1);
        let word =
            self.temporary(format!("call i16 asm \"{code}; fstp %st; {gather}\", \"{constraints}\"({operands})"));
        format!("trunc i16 {word} to i8")
    }

    fn crypto(&mut self, op: CryptoOp, integers: &[Typed]) -> String {
        use CryptoOp::*;
        let ((kind, a), b) = (&integers[0], &integers[integers.len() - 1].1);
        if op == Crc32 {
            let pieces = if kind == "i64" {
                let high = self.temporary(format!("lshr i64 {a}, 32"));
                [a, &high].map(|half| ("i32", self.temporary(format!("trunc i64 {half} to i32")))).to_vec()
            } else {
                vec![(kind.as_str(), a.clone())]
            };
            let state = pieces.into_iter().fold(b.clone(), |state, (kind, data)| {
                let suffix = ["b", "w", "l"][usize::from(kind != "i8") + usize::from(kind == "i32")];
                self.temporary(format!("call i32 asm \"crc32{suffix} $2, $0\", \"=r,0,q\"(i32 {state}, {kind} {data})"))
            });
            return format!("bitcast i32 {state} to i32");
        }
        // With both halves alike, AES's shift of the rows is undone by a second round or by a byte shuffle.
        let code = match op {
            CarrylessLow | CarrylessHigh => "pclmulqdq $$0, $2, $0",
            SubBytes => "aesenclast $2, $0",
            InverseSubBytes => "aesdeclast $2, $0",
            MixColumns => "aesdeclast $2, $0; aesenc $2, $0",
            _ => "aesimc $0, $0",
        };
        let mut doubled = |value: &str| {
            let low = self.temporary(format!("insertelement <2 x i64> zeroinitializer, i64 {value}, i32 0"));
            self.temporary(format!("insertelement <2 x i64> {low}, i64 {value}, i32 1"))
        };
        let (first, second) = (doubled(a), doubled(if op.arity() == 2 { b } else { "0" }));
        let operands = format!("<2 x i64> {first}, <2 x i64> {second}");
        let mut result = self.temporary(format!("call <2 x i64> asm \"{code}\", \"=&x,0,x\"({operands})"));
        if matches!(op, SubBytes | InverseSubBytes) {
            let bytes = self.temporary(format!("bitcast <2 x i64> {result} to <16 x i8>"));
            let order = super::list((0..16).map(|at| format!("i32 {}", (at + at % 2 * 4) % 8)));
            let moved =
                self.temporary(format!("shufflevector <16 x i8> {bytes}, <16 x i8> {bytes}, <16 x i32> <{order}>"));
            result = self.temporary(format!("bitcast <16 x i8> {moved} to <2 x i64>"));
        }
        format!("extractelement <2 x i64> {result}, i32 {}", u8::from(op == CarrylessHigh))
    }
}

/// Runs a partial remainder until it is complete, and pops the divisor.
fn repeated(name: &str) -> String {
    format!("1: {name}; fnstsw %ax; testb $$4, %ah; jnz 1b; fstp %st(1)")
}
