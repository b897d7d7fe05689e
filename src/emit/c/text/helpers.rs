//! Small functions for what C has no operator for.

use super::types::Declarer;
use crate::emit::c::floats;
use crate::ir::{Intrinsic, Op};
use crate::types::{Prototype, Type};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Helper {
    pub op: Op,
    pub width: u8,
}

impl Helper {
    /// The stem of its name, its parameters and its value. `$W` is the width, `$M` one less, `$U` the unsigned type
    /// that it is computed in, and `$D` the type twice as wide.
    fn template(self) -> (&'static str, &'static [&'static str], &'static str) {
        const SHIFT: &[&str] = &["x", "n"];
        const DIVISION: &[&str] = &["high", "low", "divisor"];
        match self.op {
            Op::RotL => ("rotl", SHIFT, "(x << (n & $M)) | (x >> (-n & $M))"),
            Op::RotR => ("rotr", SHIFT, "(x >> (n & $M)) | (x << (-n & $M))"),
            Op::Shl => ("shl", SHIFT, "n < $W ? x << n : 0"),
            Op::LShr => ("shr", SHIFT, "n < $W ? x >> n : 0"),
            Op::AShr => ("sar", SHIFT, "x >> (($U)n < $W ? n : $M)"),
            Op::UMulHigh => ("mulhu", &["a", "b"], "($D)a * b >> $W"),
            Op::SMulHigh => ("mulhs", &["a", "b"], "($D)a * b >> $W"),
            Op::UDivWide => ("divu_wide", DIVISION, ""),
            Op::SDivWide => ("divs_wide", DIVISION, ""),
            Op::URemWide => ("remu_wide", DIVISION, ""),
            Op::SRemWide => ("rems_wide", DIVISION, ""),
            Op::LeadingZeros if self.width == 64 => ("clz", &["x"], "x ? __builtin_clzll(x) : 64"),
            Op::LeadingZeros if self.width == 32 => ("clz", &["x"], "x ? __builtin_clz(x) : 32"),
            Op::LeadingZeros => ("clz", &["x"], "x ? __builtin_clz(x) - (32 - $W) : $W"),
            Op::TrailingZeros => ("ctz", &["x"], "x ? __builtin_ctzll(x) : $W"),
            other => unreachable!("C has an operator for {other:?}"),
        }
    }

    pub fn name(self) -> String {
        if self.op.is_opaque() {
            return floats::helper_name(self.op, self.width);
        }
        format!("{}{}", self.template().0, self.width)
    }

    pub fn is_signed(self) -> bool {
        matches!(self.op, Op::AShr | Op::SMulHigh | Op::SDivWide | Op::SRemWide)
    }

    pub fn definition(self, name: &str) -> String {
        if self.op.is_opaque() {
            return floats::helper_definition(self.op, self.width, name);
        }
        let integer = |width: u8, signed: bool| match (width, signed) {
            (128, true) => "__int128".to_owned(),
            (128, false) => "unsigned __int128".to_owned(),
            _ => format!("{}int{width}_t", if signed { "" } else { "u" }),
        };
        let ((_, parameters, value), double) = (self.template(), (2 * self.width).max(32));
        let value = value.replace("$D", &integer(double, self.is_signed()));
        let value = value.replace("$U", &integer(self.width, false)).replace("$W", &self.width.to_string());
        let value = value.replace("$M", &(self.width - 1).to_string());
        let of = integer(self.width, self.is_signed());
        let parameters: Vec<String> = parameters.iter().map(|parameter| format!("{of} {parameter}")).collect();
        if self.op.may_fault() {
            return self.wide_division(&format!("static inline {of} {name}({})", parameters.join(", ")), &of);
        }
        format!("static inline {of} {name}({}) {{\n    return {value};\n}}\n", parameters.join(", "))
    }

    /// The instruction itself, since C's division would not fault on a quotient that is too large.
    fn wide_division(self, head: &str, of: &str) -> String {
        let (name, is_remainder) =
            (if self.is_signed() { "idiv" } else { "div" }, matches!(self.op, Op::URemWide | Op::SRemWide));
        let body = match self.width {
            8 => format!(
                "uint16_t both = (uint8_t)high << 8 | (uint8_t)low;\n    __asm__ volatile(\"{name} %1\" : \"+a\"(both) : \"q\"(divisor));\n    return ({of})(both >> {});",
                8 * u8::from(is_remainder)
            ),
            _ => format!(
                "__asm__ volatile(\"{name} %2\" : \"+a\"(low), \"+d\"(high) : \"r\"(divisor));\n    return {};",
                if is_remainder { "high" } else { "low" }
            ),
        };
        format!("{head} {{\n    {body}\n}}\n")
    }
}

/// A function around the instruction itself.
pub fn intrinsic(
    intrinsic: Intrinsic,
    name: &str,
    prototype: &Prototype,
    pointer_width: u8,
    declarer: &mut Declarer,
) -> String {
    if intrinsic == Intrinsic::Allocate {
        return format!("#define {name} __builtin_alloca\n");
    }
    let result =
        if prototype.result == Type::Void { String::new() } else { declarer.declaration(&prototype.result, "r") };
    if let Some(statements) =
        super::intrinsics::statements(intrinsic, prototype.parameters.len(), &result, pointer_width)
    {
        let parameters =
            prototype.parameters.iter().enumerate().map(|(index, (_, of))| (Some(format!("a{index}")), of.clone()));
        let named = Prototype { parameters: parameters.collect(), ..prototype.clone() };
        let head = declarer.declaration(&Type::Function(named.into()), name);
        return format!("static inline {head} {{\n    {}\n}}\n", statements.join("\n    "));
    }
    let int80 = match pointer_width {
        32 => r#""push %7; xchg %%ebp, (%%esp); int $0x80; pop %%ebp""#,
        _ => r#""xchg %q7, %%rbp; int $0x80; xchg %q7, %%rbp""#,
    };
    let (parameters, setup, instruction, operands): (&[&str], _, _, _) = match intrinsic {
        Intrinsic::Cpuid => (
            &["eax", "ecx"],
            "",
            r#""cpuid""#,
            r#""=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(eax), "c"(ecx)"#,
        ),
        Intrinsic::Rdtsc => (&[], "", r#""rdtsc""#, r#""=a"(r.eax), "=d"(r.edx)"#),
        Intrinsic::Rdtscp => (&[], "", r#""rdtscp""#, r#""=a"(r.eax), "=d"(r.edx), "=c"(r.ecx)"#),
        Intrinsic::Xgetbv => (&["ecx"], "", r#""xgetbv""#, r#""=a"(r.eax), "=d"(r.edx) : "c"(ecx)"#),
        Intrinsic::Syscall => (
            &["rax", "rdi", "rsi", "rdx", "a4", "a5", "a6"],
            "    register uint64_t r10 __asm__(\"r10\") = a4, r8 __asm__(\"r8\") = a5, r9 __asm__(\"r9\") = a6;\n",
            r#""syscall; mov %%r11, %2""#,
            r#""=a"(r.rax), "=&c"(r.rcx), "=r"(r.r11)
        : "a"(rax), "D"(rdi), "S"(rsi), "d"(rdx), "r"(r10), "r"(r8), "r"(r9) : "r11", "memory""#,
        ),
        Intrinsic::Int80 if pointer_width == 32 => (
            &["eax", "ebx", "ecx", "edx", "esi", "edi", "ebp"],
            "",
            int80,
            r#""=a"(r)
        : "a"(eax), "b"(ebx), "c"(ecx), "d"(edx), "S"(esi), "D"(edi), "g"(ebp) : "memory""#,
        ),
        _ => (
            &["eax", "ebx", "ecx", "edx", "esi", "edi", "ebp"],
            "",
            int80,
            r#""=a"(r)
        : "a"(eax), "b"(ebx), "c"(ecx), "d"(edx), "S"(esi), "D"(edi), "r"(ebp) : "r8", "r9", "r10", "r11", "memory""#,
        ),
    };
    let parameters =
        parameters.iter().zip(&prototype.parameters).map(|(&name, (_, of))| (Some(name.to_owned()), of.clone()));
    let named = Prototype { parameters: parameters.collect(), ..prototype.clone() };
    let (head, result) =
        (declarer.declaration(&Type::Function(named.into()), name), declarer.declaration(&prototype.result, "r"));
    format!(
        "static inline {head} {{\n    {result};\n{setup}    __asm__ volatile({instruction} : {operands});\n    return r;\n}}\n"
    )
}
