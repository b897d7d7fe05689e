//! The numbers and variables of an expression, as tools spell them.

use super::kinds::{Kind, suffix_width};
use super::syntax::{Fault, fault, is_blank};

pub fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub fn word(text: &str) -> &str {
    &text[..text.find(|character| !is_in_word(character)).unwrap_or(text.len())]
}

pub fn number(word: &str, at: usize) -> Result<u64, Fault> {
    let sized = ["i64", "i32", "i16", "i8"].iter().find_map(|suffix| word.strip_suffix(suffix));
    let digits = sized.unwrap_or(word).trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [.., b'h' | b'H'] => (&digits[..digits.len() - 1], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', b'0'..=b'9', ..] => return fault(at, "a leading 0 could mean octal or decimal: remove it, or use 0x"),
        _ => (digits, 10),
    };
    u64::from_str_radix(digits, radix).or_else(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => fault(at, "this number does not fit in 64 bits"),
        _ => fault(at, "not a decimal, 0x or 0b number"),
    })
}

/// The value and length of the ASCII character constant that `text` starts with.
pub fn character(text: &str) -> Option<(u64, usize)> {
    let (value, length) = match *text.as_bytes() {
        [b'\'', b'\\', b'x', _, _, b'\'', ..] => (u8::from_str_radix(text.get(3..5)?, 16).ok()?, 6),
        [b'\'', b'\\', letter, b'\'', ..] => {
            (b"\0\x07\x08\t\n\x0b\x0c\r\\'\""[b"0abtnvfr\\'\"".iter().position(|&it| it == letter)?], 4)
        }
        [b'\'', plain, b'\'', ..] if plain != b'\\' => (plain, 3),
        _ => return None,
    };
    // Past ASCII, the value depends on whether `char` is signed.
    value.is_ascii().then_some((value.into(), length))
}

/// The length of the bracket that `text` opens with, up to its end.
pub fn group(text: &str) -> Option<usize> {
    let mut depth = 0;
    let mut closes = |byte: u8| {
        depth += i32::from(matches!(byte, b'(' | b'[')) - i32::from(matches!(byte, b')' | b']'));
        depth == 0
    };
    text.starts_with(['(', '[']).then(|| text.bytes().position(&mut closes))?.map(|end| end + 1)
}

/// The words of the cast that `text` may start with, and its length.
pub fn cast(text: &str) -> Option<(&str, usize)> {
    let inside = text.strip_prefix('(')?;
    let length = inside.find(|it| !is_in_word(it) && !is_blank(it) && it != '*')?;
    inside[length..].starts_with(')').then_some((inside[..length].trim(), length + 2))
}

/// Some bits of a value.
pub struct Part {
    pub low: u8,
    pub kind: Kind,
    /// Of its spelling.
    pub length: usize,
}

/// Reads Miasm's `[8:16]` or Ghidra's `._1_1_`, and with `has_suffixes` Binary Ninja's `.b` or `:1.b`.
pub fn part(text: &str, has_suffixes: bool) -> Option<Part> {
    let small = |digits: &str| digits.trim().parse::<u8>().ok();
    if let Some(inside) = text.strip_prefix('[') {
        let bounds = &inside[..inside.find(|it: char| !it.is_ascii_digit() && !matches!(it, ':' | ' '))?];
        let (low, end) = bounds.split_once(':').filter(|_| inside[bounds.len()..].starts_with(']'))?;
        let (low, end) = (small(low)?, small(end)?);
        return (low < end).then(|| Part { low, kind: Kind::Bits(end - low), length: bounds.len() + 2 });
    }
    let offset = text.strip_prefix(':').map_or("", word);
    let after = text.get(if offset.is_empty() { 0 } else { offset.len() + 1 }..)?.strip_prefix('.')?;
    let (name, in_bits) = (word(after), |bytes| small(bytes)?.checked_mul(8));
    let length = text.len() - after.len() + name.len();
    if let Some(width) = suffix_width(name).filter(|_| has_suffixes || !offset.is_empty()) {
        return Some(Part {
            low: if offset.is_empty() { 0 } else { in_bits(offset)? },
            kind: Kind::Bits(width),
            length,
        });
    }
    let (low, size) = name.strip_prefix('_')?.strip_suffix('_')?.split_once('_').filter(|_| offset.is_empty())?;
    Some(Part { low: in_bits(low)?, kind: Kind::unsigned(in_bits(size).filter(|&width| width > 0)?), length })
}

/// The length of the variable that `text` starts with. Whatever reads memory is one variable, such as `a[i + 1]`,
/// `s->field`, `*(int *)(p + 8)` or `@32[ESP]`, and so is an address or a numbered version, as in `&x`, `rax#2` and Z3's `k!0`.
pub fn variable(text: &str, has_suffixes: bool) -> Option<usize> {
    let mut rest = text.trim_start_matches(['*', '&']);
    let is_indirect = rest.len() < text.len();
    while let Some((words, length)) = cast(rest).filter(|_| is_indirect)
        && (words.ends_with('*') || Kind::named(words).is_some())
    {
        rest = rest[length..].trim_start_matches(['*', '&', ' ']);
    }
    let name = word(rest.strip_prefix('@').unwrap_or(rest));
    rest = match name {
        "" => &rest[group(rest).filter(|_| is_indirect || rest.starts_with('['))?..],
        _ => &rest[name.len() + usize::from(rest.starts_with('@'))..],
    };
    if Kind::of_top_part(name).is_some() {
        rest = &rest[group(rest).unwrap_or(0)..];
    }
    while part(rest, has_suffixes).is_none() {
        let member = ["->", ".", "::"].into_iter().find_map(|opening| rest.strip_prefix(opening));
        let version = rest.strip_prefix(['#', '!']).filter(|after| after.starts_with(|it: char| it.is_ascii_digit()));
        rest = match member.or(version) {
            Some(after) if !word(after).is_empty() => &after[word(after).len()..],
            None if rest.starts_with('[') => &rest[group(rest)?..],
            _ => break,
        };
    }
    Some(text.len() - rest.len())
}
