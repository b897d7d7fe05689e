//! Reading numerals, and the arithmetic of `<stdlib.h>`.

use super::ctype::is_space;
use super::varargs::Varargs;
use crate::emulate::files::Errno;
use crate::emulate::{Guest, MemoryRow};
use crate::ir::{mask, signed};

pub const FUNCTIONS: &[MemoryRow] = &[
    ("atoi atol", 1, |guest, [text, ..]| convert(guest, [text, 0, 10], None, true)),
    ("atoll _atoi64", 1, |guest, [text, ..]| convert(guest, [text, 0, 10], Some(64), true)),
    ("strtol __strtol_internal", 3, |guest, [a, b, c, ..]| convert(guest, [a, b, c], None, true)),
    ("strtoul __strtoul_internal", 3, |guest, [a, b, c, ..]| convert(guest, [a, b, c], None, false)),
    ("strtoll strtoq strtoimax __strtoll_internal _strtoi64", 3, |guest, [a, b, c, ..]| {
        convert(guest, [a, b, c], Some(64), true)
    }),
    ("strtoull strtouq strtoumax __strtoull_internal _strtoui64", 3, |guest, [a, b, c, ..]| {
        convert(guest, [a, b, c], Some(64), false)
    }),
    ("abs", 1, |_, [value, ..]| Some((value as i32).unsigned_abs().into())),
    ("labs", 1, |guest, [value, ..]| Some(signed(value & mask(guest.long_width()), guest.long_width()).unsigned_abs())),
    ("llabs imaxabs _abs64", 0, |guest, _| Some((Varargs::from(0).integer(guest, 64)? as i64).unsigned_abs())),
    ("ffs", 1, |_, [value, ..]| Some(((value as u32).trailing_zeros() as u64 + 1) % 33)),
    ("htons ntohs", 1, |_, [value, ..]| Some((value as u16).swap_bytes().into())),
    ("htonl ntohl", 1, |_, [value, ..]| Some((value as u32).swap_bytes().into())),
    ("__popcountsi2", 1, |_, [value, ..]| Some((value as u32).count_ones().into())),
    ("__popcountdi2", 0, |guest, _| Some(Varargs::from(0).integer(guest, 64)?.count_ones().into())),
    ("__udivdi3", 0, |guest, _| wide_pair(guest, u64::checked_div)),
    ("__umoddi3", 0, |guest, _| wide_pair(guest, u64::checked_rem)),
    ("__divdi3", 0, |guest, _| wide_pair(guest, |a, b| Some((a as i64).checked_div(b as i64)? as u64))),
    ("__moddi3", 0, |guest, _| wide_pair(guest, |a, b| Some((a as i64).checked_rem(b as i64)? as u64))),
    ("_itoa itoa _ltoa ltoa", 3, |guest, [value, to, base, ..]| {
        let is_negative = base as u32 == 10 && (value as i32) < 0;
        let magnitude = if is_negative { (value as i32).unsigned_abs() } else { value as u32 };
        let sign = if is_negative { "-" } else { "" };
        guest.put_string(to, (sign.to_owned() + &digits(magnitude.into(), base as u32)?).as_bytes())
    }),
];

#[derive(Default)]
pub struct Parsed {
    pub value: u64,
    /// The bytes that make up the numeral; zero if there is none.
    pub used: usize,
    pub overflows: bool,
}

/// In lower case.
pub fn digits(value: u64, base: u32) -> Option<String> {
    let base = u64::from(Some(base).filter(|base| (2..=36).contains(base))?);
    let rests = std::iter::successors(Some(value), |rest| Some(rest / base).filter(|&rest| rest > 0));
    let backwards: Vec<char> = rests.filter_map(|rest| char::from_digit((rest % base) as u32, 36)).collect();
    Some(backwards.into_iter().rev().collect())
}

fn wide_pair(guest: &mut dyn Guest, combine: fn(u64, u64) -> Option<u64>) -> Option<u64> {
    let mut arguments = Varargs::from(0);
    combine(arguments.integer(guest, 64)?, arguments.integer(guest, 64)?)
}

/// As much of a string as could belong to a numeral.
pub fn numeral_at(guest: &mut dyn Guest, address: u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    loop {
        let byte = guest.load(address.wrapping_add(text.len() as u64), 1)? as u8;
        let is_leading_space = is_space(byte) && text.last().is_none_or(|&last| is_space(last));
        if !(is_leading_space || byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)) {
            return Some(text);
        }
        text.push(byte);
    }
}

/// With no `width`, that of `long`.
fn convert(guest: &mut dyn Guest, [text, end, base]: [u64; 3], width: Option<u8>, is_signed: bool) -> Option<u64> {
    let parsed = parse_integer(&numeral_at(guest, text)?, base as u32, width.unwrap_or(guest.long_width()), is_signed);
    if end != 0 {
        guest.store_word(end, text + parsed.used as u64)?;
    }
    if parsed.overflows {
        guest.set_error_number(Errno::RANGE.0)?;
    }
    Some(parsed.value)
}

/// What `strtol` and its kin make of `text`.
pub fn parse_integer(text: &[u8], base: u32, width: u8, is_signed: bool) -> Parsed {
    let mut start = text.iter().take_while(|byte| is_space(**byte)).count();
    let is_negative = text.get(start) == Some(&b'-');
    start += usize::from(matches!(text.get(start), Some(b'+' | b'-')));
    let base = match (base, &text[start..]) {
        (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => {
            start += 2;
            16
        }
        (0, [b'0', ..]) => 8,
        (0, _) => 10,
        (2..=36, _) => base,
        _ => return Parsed::default(),
    };
    let digits: Vec<u32> = text[start..].iter().map_while(|&byte| char::from(byte).to_digit(base)).collect();
    let magnitude =
        digits.iter().fold(0u128, |sum, &digit| sum.saturating_mul(base.into()).saturating_add(digit.into()));
    let largest = if is_signed { mask(width - 1) + u64::from(is_negative) } else { mask(width) };
    let value = match u64::try_from(magnitude).ok().filter(|&magnitude| magnitude <= largest) {
        Some(magnitude) if is_negative => magnitude.wrapping_neg(),
        Some(magnitude) => magnitude,
        None => largest,
    };
    let used = if digits.is_empty() { 0 } else { start + digits.len() };
    Parsed { value: value & mask(width), used, overflows: magnitude > largest.into() }
}

/// What `strtod` makes of `text`, and how many bytes of it it uses.
pub fn parse_float(text: &[u8]) -> (f64, usize) {
    let spaces = text.iter().take_while(|&&byte| is_space(byte)).count();
    let start = spaces + usize::from(matches!(text.get(spaces), Some(b'+' | b'-')));
    let sign = if text.get(spaces) == Some(&b'-') { -1.0 } else { 1.0 };
    let rest = &text[start..];
    for (name, value) in [("infinity", f64::INFINITY), ("inf", f64::INFINITY), ("nan", f64::NAN)] {
        if rest.get(..name.len()).is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes())) {
            return (value.copysign(sign), start + name.len());
        }
    }
    let is_hexadecimal = matches!(rest, [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit());
    let (first, base, mark) = if is_hexadecimal { (2, 16, b'p') } else { (0, 10, b'e') };
    let past_digits =
        |from: usize, base| from + rest[from..].iter().take_while(|&&byte| char::from(byte).is_digit(base)).count();
    let point = past_digits(first, base);
    let fraction_end = if rest.get(point) == Some(&b'.') { past_digits(point + 1, base) } else { point };
    let mut end = fraction_end;
    if rest.get(end).is_some_and(|byte| byte.eq_ignore_ascii_case(&mark)) {
        let from = end + 1 + usize::from(matches!(rest.get(end + 1), Some(b'+' | b'-')));
        end = Some(past_digits(from, 10)).filter(|&past| past > from).unwrap_or(end);
    }
    let value = if is_hexadecimal {
        let digits = rest[first..fraction_end].iter().filter_map(|&byte| char::from(byte).to_digit(16));
        let exponent = parse_integer(rest.get(fraction_end + 1..end).unwrap_or_default(), 10, 32, true).value as i32;
        let scale = f64::from(exponent) - 4.0 * fraction_end.saturating_sub(point + 1) as f64;
        Some(digits.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit)) * scale.exp2())
    } else {
        String::from_utf8_lossy(&rest[..end]).parse().ok()
    };
    value.map_or((0.0, 0), |value: f64| (sign * value, start + end))
}

#[test]
fn numerals_are_read_as_c_reads_them() {
    let read = |text: &[u8], base, width, is_signed| {
        let parsed = parse_integer(text, base, width, is_signed);
        (parsed.value, parsed.used)
    };
    assert_eq!(read(b" \t-12x", 10, 64, true), (-12i64 as u64, 5));
    assert_eq!(read(b"0x1F", 0, 64, false), (31, 4));
    assert_eq!(read(b"017", 0, 64, false), (15, 3));
    assert_eq!(read(b"0xg", 16, 64, false), (0, 1));
    assert_eq!(read(b"-1", 10, 32, false), (0xffff_ffff, 2));
    assert_eq!(read(b"-99999999999", 10, 32, false), (0xffff_ffff, 12));
    assert_eq!(read(b"99999999999", 10, 32, true), (0x7fff_ffff, 11));
    assert_eq!(read(b"-99999999999", 10, 32, true), (0x8000_0000, 12));
    assert_eq!(read(b" +", 10, 32, true), (0, 0));
    assert_eq!(parse_float(b" -1.5e2x"), (-150.0, 7));
    assert_eq!(parse_float(b"0x1.8p1"), (3.0, 7));
    assert_eq!(parse_float(b"1e+"), (1.0, 1));
    assert_eq!(parse_float(b"."), (0.0, 0));
}
