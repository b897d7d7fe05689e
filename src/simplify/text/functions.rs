//! The functions that IDA, Ghidra, Binary Ninja, Miasm and Z3 print, in terms of operators and casts.

use super::build::{Builder, Built, Typed, typed};
use super::kinds::{Kind, suffix_width};
use crate::ir::Op;

/// Z3's names for operators.
#[rustfmt::skip]
const Z3_OPERATORS: [(&str, &str); 15] = [
    ("If", "?"), ("LShR", "u>>"), ("RotateLeft", "rotl"), ("RotateRight", "rotr"), ("ULT", "u<"), ("ULE", "u<="),
    ("UGT", "u>"), ("UGE", "u>="), ("UDiv", "u/"), ("URem", "u%"), ("SRem", "srem"), ("And", "&&"), ("Or", "||"),
    ("Not", "!"), ("Xor", "^"),
];
/// Operators under other names. Where a width is given, the first operand is cast to it.
#[rustfmt::skip]
const ALIASES: [(&str, &str, u8); 22] = [
    ("__ROL1__", "rotl", 8), ("__ROL2__", "rotl", 16), ("__ROL4__", "rotl", 32), ("__ROL8__", "rotl", 64),
    ("__ROR1__", "rotr", 8), ("__ROR2__", "rotr", 16), ("__ROR4__", "rotr", 32), ("__ROR8__", "rotr", 64),
    ("_rotl", "rotl", 32), ("_rotr", "rotr", 32), ("_rotl64", "rotl", 64), ("_rotr64", "rotr", 64),
    ("_byteswap_ushort", "bswap", 16), ("_byteswap_ulong", "bswap", 32), ("_byteswap_uint64", "bswap", 64),
    ("__builtin_bswap16", "bswap", 16), ("__builtin_bswap32", "bswap", 32), ("__builtin_bswap64", "bswap", 64),
    ("rol", "rotl", 0), ("ror", "rotr", 0), ("POPCOUNT", "popcount", 0), ("LZCOUNT", "clz", 0),
];
/// Binary Ninja's, which come with a suffix for the width.
#[rustfmt::skip]
const SUFFIXED: [(&str, &str); 9] = [
    ("low", "+"), ("not", "~"), ("neg", "-"), ("rol", "rotl"), ("ror", "rotr"), ("divu", "u/"), ("divs", "sdiv"),
    ("modu", "u%"), ("mods", "srem"),
];

pub fn is_of_z3(name: &str) -> bool {
    matches!(name, "Extract" | "Concat" | "ZeroExt" | "SignExt") || Z3_OPERATORS.iter().any(|it| it.0 == name)
}

/// The sizes in bits at the end of a name of Ghidra's, such as `CONCAT44`.
fn sizes(name: &str, stem: &str) -> Option<Vec<u8>> {
    name.strip_prefix(stem)?.bytes().map(|digit| matches!(digit, b'1'..=b'9').then(|| 8 * (digit - b'0'))).collect()
}

/// The bits that one of IDA's macros takes, such as `LOBYTE`, `SWORD1` or `HIDWORD`.
fn ida_part(name: &str) -> Option<(u8, Kind)> {
    let (is_signed, name) = name.strip_prefix('S').map_or((false, name), |rest| (true, rest));
    let (unit, width) = [("BYTE", 8), ("DWORD", 32), ("WORD", 16)].into_iter().find(|(unit, _)| name.contains(unit))?;
    let index: u8 = match name.split_once(unit)? {
        ("LO", "") => 0,
        ("HI", "") if width == 32 => 1,
        ("", index) => index.parse().ok()?,
        _ => return None,
    };
    Some((index.checked_mul(width)?, Kind::Integer { width, is_signed }))
}

impl Builder {
    /// `None` if there is no such function with that many operands.
    pub fn function(&mut self, name: &str, operands: &[Typed]) -> Option<Built> {
        let (stem, suffix) = name.split_once('.').map_or((name, None), |(stem, letter)| (stem, suffix_width(letter)));
        if let Some((_, operator)) = Z3_OPERATORS.iter().find(|it| it.0 == name) {
            return self.operator(operator, operands);
        }
        if let Some(&(_, operator, width)) = ALIASES.iter().find(|it| it.0 == name) {
            return self.operator_on(operator, (width > 0).then_some(Kind::unsigned(width)), operands);
        }
        if let (Some((_, operator)), Some(width)) = (SUFFIXED.iter().find(|it| it.0 == stem), suffix) {
            return self.operator_on(operator, Some(Kind::Bits(width)), operands);
        }
        let ending =
            |stem: &str| name.strip_prefix(stem)?.trim_end_matches('_').parse::<u8>().ok().filter(|&it| it > 0);
        let small = |value: &Typed| value.number.and_then(|number| u8::try_from(number).ok());
        Some(match (stem, operands) {
            (_, &[a]) if let Some((low, kind)) = ida_part(name) => self.cast(a, low, kind),
            ("zx" | "sx", &[a]) => self.extend(a, suffix? / 2, stem == "sx", Kind::Bits(suffix?)),
            (_, &[a]) if let Some(to) = ending("zeroExt_") => self.extend(a, to / 2, false, Kind::Bits(to)),
            (_, &[a]) if let Some(to) = ending("signExt_") => self.extend(a, to / 2, true, Kind::Bits(to)),
            (_, &[a]) if let Some(from) = ending("sext") => {
                self.cast(a, 0, Kind::Bits(from)).and_then(|a| self.extend(a, from, true, Kind::Word))
            }
            (_, &[a]) if let Some(&[from, to]) = sizes(name, "ZEXT").or(sizes(name, "SEXT")).as_deref() => self
                .cast(a, 0, Kind::Bits(from))
                .and_then(|a| self.extend(a, from, name.starts_with('S'), Kind::unsigned(to))),
            (_, [a, bytes]) if let Some(&[_, to]) = sizes(name, "SUB").as_deref() => {
                self.cast(*a, small(bytes)?.checked_mul(8)?, Kind::unsigned(to))
            }
            (_, &[a, b]) if let Some(&[high, low]) = sizes(name, "CONCAT").as_deref() => {
                self.join(&[(b, low), (a, high)], Kind::unsigned)
            }
            (_, &[a, b]) if let Some(width) = ending("__PAIR") => {
                self.join(&[(b, width / 2), (a, width / 2)], Kind::unsigned)
            }
            (_, &[a, b]) if let Some(&[width]) = sizes(name, "CARRY").as_deref() => self.carry(a, b, width),
            (_, &[a, b]) if let Some(&[width]) = sizes(name, "SCARRY").as_deref() => self.overflow("+", a, b, width),
            (_, &[a, b]) if let Some(&[width]) = sizes(name, "SBORROW").as_deref() => self.overflow("-", a, b, width),
            ("Extract", [high, low, a]) => {
                self.cast(*a, small(low)?, Kind::Bits(small(high)?.checked_sub(small(low)?)?.checked_add(1)?))
            }
            ("ZeroExt" | "SignExt", [added, a]) => {
                let from = a.kind.stated_width().unwrap_or(self.word.saturating_sub(small(added)?));
                self.extend(*a, from, name == "SignExt", Kind::Bits(from.saturating_add(small(added)?)))
            }
            ("Concat", [first, rest @ ..]) => {
                let Some(mut parts) =
                    rest.iter().rev().map(|&it| Some((it, it.kind.stated_width()?))).collect::<Option<Vec<_>>>()
                else {
                    return Some(Err("the width of a part is not known: wrap it in Extract".into()));
                };
                let below = parts.iter().fold(0u8, |sum, (_, width)| sum.saturating_add(*width));
                parts.push((*first, first.kind.stated_width().unwrap_or(self.word.saturating_sub(below))));
                self.join(&parts, Kind::Bits)
            }
            // Miasm's `{a 0 8, b 8 32}`.
            ("{", _) if let (pieces, []) = operands.as_chunks::<3>() => {
                let (mut parts, mut next) = (Vec::new(), 0);
                for [value, start, end] in pieces {
                    parts.push((*value, small(end)?.checked_sub(small(start).filter(|&start| start == next)?)?));
                    next = small(end)?;
                }
                self.join(&parts, Kind::Bits)
            }
            _ => return None,
        })
    }

    fn operator_on(&mut self, operator: &str, kind: Option<Kind>, operands: &[Typed]) -> Option<Built> {
        match kind.map_or(Ok(operands[0]), |kind| self.cast(operands[0], 0, kind)) {
            Ok(first) => self.operator(operator, &[&[first], &operands[1..]].concat()),
            refusal => Some(refusal),
        }
    }

    /// `assumed` is the operand's width if nothing gives it one.
    fn extend(&mut self, a: Typed, assumed: u8, is_signed: bool, kind: Kind) -> Built {
        self.check_width(self.width(kind).into())?;
        let from = self.check_width(a.kind.stated_width().unwrap_or(assumed).into())?;
        Ok(typed(self.extended(a.id, from, is_signed), kind))
    }

    /// Each part with its width, the lowest first.
    fn join(&mut self, parts: &[(Typed, u8)], kind: fn(u8) -> Kind) -> Built {
        let (mut joined, mut below) = (self.graph.constant(0, self.word), 0);
        for &(part, width) in parts {
            let end = self.check_width(u64::from(below) + u64::from(self.check_width(width.into())?))?;
            let id = self.converted(part, Kind::Bits(width));
            let id = self.extended(id, width, false);
            let placed = self.graph.with_constant(Op::Shl, id, below.into());
            (joined, below) = (self.graph.binary(Op::Or, joined, placed), end);
        }
        Ok(typed(joined, kind(below)))
    }

    fn known(&mut self, operator: &str, operands: &[Typed]) -> Built {
        self.operator(operator, operands).unwrap_or_else(|| Err(format!("unknown operator {operator:?}")))
    }

    fn carry(&mut self, a: Typed, b: Typed, width: u8) -> Built {
        let (a, b) = (self.cast(a, 0, Kind::Bits(width))?, self.cast(b, 0, Kind::Bits(width))?);
        let sum = self.known("+", &[a, b])?;
        self.known("u<", &[sum, a])
    }

    /// A signed sum or difference has overflowed when it lies on the wrong side of `a` for the sign of `b`.
    fn overflow(&mut self, operator: &str, a: Typed, b: Typed, width: u8) -> Built {
        let (a, b) = (self.cast(a, 0, Kind::Bits(width))?, self.cast(b, 0, Kind::Bits(width))?);
        let (result, zero) = (self.known(operator, &[a, b])?, typed(self.graph.constant(0, self.word), Kind::Word));
        let side = self.known(if operator == "+" { "s<" } else { "s>" }, &[result, a])?;
        let is_negative = self.known("s<", &[b, zero])?;
        self.known("^", &[side, is_negative])
    }
}
