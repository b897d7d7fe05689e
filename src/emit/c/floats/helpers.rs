//! Small functions for the floating-point and cryptographic operations that C has no operator for.

use super::{builtin, name_of, rounder};
use crate::ir::{CryptoOp, FloatKind, FloatOp, Format, Op, Rounding};

/// By format.
pub(super) const TO_BITS: [&str; 3] = ["float_bits", "double_bits", "significand_bits"];
pub(super) const FROM_BITS: [&str; 3] = ["as_float", "as_double", "as_long_double"];
pub(super) const EXPONENT_WORD: &str = "exponent_bits";

pub fn is_bit_cast(name: &str) -> bool {
    TO_BITS.contains(&name) || FROM_BITS.contains(&name) || name == EXPONENT_WORD
}

fn function(head: &str, lines: &[&str]) -> String {
    let body: String = lines.iter().filter(|line| !line.is_empty()).map(|line| format!("    {line}\n")).collect();
    format!("static inline {head} {{\n{body}}}\n")
}

/// The definition of each cast between a number and its bits that `is_used` says the file has.
pub fn bit_casts(is_used: &dyn Fn(&str) -> bool) -> String {
    let mut text = String::new();
    let mut define = |result: &str, name: &str, parameters: &str, members: &str, given: &str, taken: &str| {
        if is_used(name) {
            let line = format!("return (union {{ {members} }}){{{given}}}.{taken};");
            text += &(function(&format!("{result} {name}({parameters})"), &[&line]) + "\n");
        }
    };
    for format in [Format::Single, Format::Double] {
        let (number, bits) = (name_of(format), format!("uint{}_t", format.width()));
        let members = format!("{number} x; {bits} bits;");
        define(&bits, TO_BITS[format as usize], &format!("{number} x"), &members, ".x = x", "bits");
        define(number, FROM_BITS[format as usize], &format!("{bits} bits"), &members, ".bits = bits", "x");
    }
    let members = "long double x; uint64_t bits[2];";
    define("uint64_t", TO_BITS[2], "long double x", members, ".x = x", "bits[0]");
    define("uint16_t", EXPONENT_WORD, "long double x", members, ".x = x", "bits[1]");
    let halves = "uint64_t significand, uint16_t exponent";
    define("long double", FROM_BITS[2], halves, members, ".bits = {significand, exponent}", "x");
    text
}

/// `width` is that of the result, or for a CRC that of its data.
pub fn helper_name(op: Op, width: u8) -> String {
    match op {
        Op::Float(op) if op.kind == FloatKind::ToInteger => {
            format!("{}_to_int{width}", if op.rounding == Rounding::Zero { "trunc" } else { op.rounding.name() })
        }
        Op::Float(op) => op.to_string().replace('.', "_"),
        Op::Crypto(CryptoOp::Crc32) => format!("crc32c_{width}"),
        Op::Crypto(op) => op.name().to_owned(),
        other => unreachable!("{other:?} has a helper of the plain kind"),
    }
}

pub fn helper_definition(op: Op, width: u8, name: &str) -> String {
    match op {
        Op::Float(op) if op.kind == FloatKind::ToInteger => to_integer(op.rounding, width, name),
        Op::Float(op) => under_mode(op, name),
        Op::Crypto(op) => crypto(op, width, name),
        other => unreachable!("{other:?} has a helper of the plain kind"),
    }
}

/// A plain cast is undefined where the CPU gives the lowest integer.
fn to_integer(rounding: Rounding, width: u8, name: &str) -> String {
    let rounded = match rounding {
        Rounding::Zero => String::new(),
        _ => format!("x = {}(x);", builtin(rounder(rounding), Format::Extended)),
    };
    let limit = format!("0x1p{}L", width - 1);
    let result = format!("return x > -{limit} && x < {limit} ? (int{width}_t)x : INT{width}_MIN;");
    function(&format!("int{width}_t {name}(long double x)"), &[&rounded, &result])
}

/// The statement that computes `r` from `a`, `b` and `c`.
fn computation(op: FloatOp) -> String {
    use FloatKind::*;
    let unary = |code: &str| format!(r#"__asm__ volatile("{code}" : "=t"(r) : "0"(a) : "st(7)");"#);
    let binary = |code: &str, [top, next]: [&str; 2]| {
        format!(r#"__asm__ volatile("{code}" : "=t"(r) : "0"({top}), "u"({next}) : "st(1)", "ax", "cc");"#)
    };
    let partial = |name: &str| format!("1: {name}; fnstsw %%ax; testb $4, %%ah; jnz 1b; fstp %%st(1)");
    let quotient = |name: &str| {
        let operands = r#""=a"(r) : "t"(a), "u"(b) : "st", "st(1)", "cc""#;
        format!(r#"__asm__ volatile("{}; fstp %%st" : {operands});"#, partial(name))
    };
    let fused = |a: &str, c: &str| format!("r = {}({a}, b, {c});", builtin("fma", op.format));
    match op.kind {
        Add => "r = a + b;".to_owned(),
        Sub => "r = a - b;".to_owned(),
        Mul => "r = a * b;".to_owned(),
        Div => "r = a / b;".to_owned(),
        Sqrt => format!("r = {}(a);", builtin("sqrt", op.format)),
        MulAdd => fused("a", "c"),
        MulSub => fused("a", "-c"),
        NegMulAdd => fused("-a", "c"),
        NegMulSub => fused("-a", "-c"),
        Remainder => binary(&partial("fprem"), ["a", "b"]),
        NearestRemainder => binary(&partial("fprem1"), ["a", "b"]),
        Quotient => quotient("fprem"),
        NearestQuotient => quotient("fprem1"),
        Scale => binary("fscale; fstp %%st(1)", ["a", "b"]),
        Atan2 => binary("fpatan", ["b", "a"]),
        MulLog2 => binary("fyl2x", ["b", "a"]),
        MulLog2Plus1 => binary("fyl2xp1", ["b", "a"]),
        Exponent => unary("fxtract; fstp %%st"),
        Mantissa => unary("fxtract; fstp %%st(1)"),
        Sin => unary("fsin"),
        Cos => unary("fcos"),
        Tan => {
            unary("fptan; fnstsw %%ax; testb $4, %%ah; jnz 1f; fstp %%st; 1:").replace(r#""st(7)""#, r#""st(7)", "ax""#)
        }
        Exp2Minus1 => unary("f2xm1"),
        // Where this runs would otherwise depend on the compiler's word size.
        FromInteger => "volatile long double exact = a; r = exact;".to_owned(),
        _ => "r = a;".to_owned(),
    }
}

/// Runs an operation with the CPU set to its rounding and precision. `volatile` keeps it between the two settings.
fn under_mode(op: FloatOp, name: &str) -> String {
    let (rounding, precision) = (op.rounding as u32, [0, 2, 3][op.precision as usize]);
    let is_default = op == FloatOp::new(op.kind, op.format);
    let x87 = format!("uint16_t old = 0, mode = {:#x};", 0x7f | precision << 8 | rounding << 10);
    let sse = format!("uint32_t old = 0, mode = {:#x};", 0x1f80 | rounding << 13);
    let is_on_x87 = op.source().is_none() || [op.source(), op.result()].contains(&Some(Format::Extended));
    let (words, save, load) = match is_on_x87 {
        true => (x87, "fnstcw", "fldcw"),
        false => (sse, "stmxcsr", "ldmxcsr"),
    };
    let enter = format!(r#"__asm__ volatile("{save} %0; {load} %1" : "+m"(old) : "m"(mode) : "memory");"#);
    let leave = format!(r#"__asm__ volatile("{load} %0" : : "m"(old) : "memory");"#);
    let [words, enter, leave, qualifier] =
        [&*words, &enter, &leave, "volatile "].map(|text| if is_default { "" } else { text });
    let source = op.source().map_or("int64_t", name_of);
    let parameters: Vec<_> = ["a", "b", "c"][..op.kind.inputs()]
        .iter()
        .map(|x| format!("{source} {}{x}", if is_default { "" } else { "given_" }))
        .collect();
    let copies = ["a = given_a", "b = given_b", "c = given_c"][..op.kind.inputs()].join(", ");
    let copies = if is_default { String::new() } else { format!("volatile {source} {copies};") };
    let (result, returned) = match op.result() {
        Some(format) => (name_of(format), "return r;"),
        // C0, C3 and C1 of the status word.
        None => ("uint16_t", "return (r >> 6 & 4) | (r >> 13 & 2) | (r >> 9 & 1);"),
    };
    let lines = [words, &copies, &format!("{qualifier}{result} r;"), enter, &computation(op), leave, returned];
    function(&format!("{result} {name}({})", parameters.join(", ")), &lines)
}

fn crypto(op: CryptoOp, width: u8, name: &str) -> String {
    let bytewise = |lines: &[&str]| {
        let all = [&["uint64_t r = 0;", "for (int i = 0; i < 64; i += 8) {"], lines, &["}", "return r;"]].concat();
        function(&format!("uint64_t {name}(uint64_t x)"), &all)
    };
    let product = |first: u8, shift: &str| {
        let each = format!("for (int i = {first}; i < 64; i++) r ^= (b >> i & 1) * (a {shift});");
        function(&format!("uint64_t {name}(uint64_t a, uint64_t b)"), &["uint64_t r = 0;", &each, "return r;"])
    };
    let mixed = |row: &str| {
        bytewise(&[
            "    for (int step = 0; step < 4; step++) {",
            "        uint8_t a = x >> ((i & 32) | ((i + 8 * step) & 31));",
            &format!("        for (int b = (int[]){{{row}}}[step]; b; b >>= 1, a = a << 1 ^ (a >> 7) * 0x1b)"),
            "            r ^= (uint64_t)(a * (b & 1)) << i;",
            "    }",
        ])
    };
    match op {
        CryptoOp::Crc32 => {
            let each = format!("for (int i = 0; i < {width}; i++) r = r >> 1 ^ (r & 1) * 0x82f63b78;");
            let head = format!("uint32_t {name}(uint{width}_t data, uint32_t crc)");
            function(&head, &["uint64_t r = (uint64_t)data ^ crc;", &each, "return r;"])
        }
        CryptoOp::CarrylessLow => product(0, "<< i"),
        CryptoOp::CarrylessHigh => product(1, ">> (64 - i)"),
        CryptoOp::MixColumns => mixed("2, 3, 1, 1"),
        CryptoOp::InverseMixColumns => mixed("14, 11, 13, 9"),
        CryptoOp::SubBytes | CryptoOp::InverseSubBytes => {
            let image = |byte| format!("\\x{:02x}", Op::Crypto(op).fold(64, 64, [byte, 0, 0]) & 0xff);
            let rows =
                (0..16).map(|row| format!("        \"{}\"", String::from_iter((16 * row..16 * row + 16).map(image))));
            let table = format!("    static const uint8_t box[] =\n{};", Vec::from_iter(rows).join("\n"));
            bytewise(&[&table, "    r |= (uint64_t)box[x >> i & 0xff] << i;"])
        }
    }
}
