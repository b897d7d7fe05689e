//! Functions on bytes, strings and numerals, in the C locale.

use crate::emulate::{Guest, MemoryRow};
use crate::ir::mask;

pub const FUNCTIONS: &[MemoryRow] = &[
    ("memcpy memmove __memcpy_chk __memmove_chk", 3, |guest, [to, from, length, ..]| {
        guest.copy(to, from, length).map(|()| to)
    }),
    ("memset __memset_chk", 3, |guest, [to, byte, length, ..]| guest.fill(to, byte as u8, length).map(|()| to)),
    ("bzero __bzero", 2, |guest, [to, length, ..]| guest.fill(to, 0, length).map(|()| to)),
    ("memcmp bcmp", 3, |guest, [a, b, length, ..]| Some(order(&guest.bytes(a, length)?, &guest.bytes(b, length)?))),
    ("strlen", 1, |guest, [text, ..]| Some(guest.string(text, u64::MAX)?.len() as u64)),
    ("strnlen", 2, |guest, [text, most, ..]| Some(guest.string(text, most)?.len() as u64)),
    ("strcmp", 2, |guest, [a, b, ..]| Some(order(&guest.string(a, u64::MAX)?, &guest.string(b, u64::MAX)?))),
    ("strncmp", 3, |guest, [a, b, most, ..]| Some(order(&guest.string(a, most)?, &guest.string(b, most)?))),
    ("strcpy __strcpy_chk", 2, |guest, [to, from, ..]| {
        let text = guest.string(from, u64::MAX)?;
        guest.put_string(to, &text)
    }),
    ("strncpy __strncpy_chk", 3, |guest, [to, from, length, ..]| {
        let text = guest.string(from, length)?;
        guest.fill(to, 0, length)?;
        guest.write(to, &text).map(|()| to)
    }),
    ("strcat __strcat_chk", 2, |guest, [to, from, ..]| {
        let (head, tail) = (guest.string(to, u64::MAX)?, guest.string(from, u64::MAX)?);
        guest.put_string(to + head.len() as u64, &tail).map(|_| to)
    }),
    ("strchr", 2, |guest, [text, byte, ..]| guest.find(text, byte as u8, <[u64]>::first)),
    ("strrchr", 2, |guest, [text, byte, ..]| guest.find(text, byte as u8, <[u64]>::last)),
    ("tolower", 1, |_, [c, ..]| Some(u8::try_from(c as u32).map_or(c, |byte| byte.to_ascii_lowercase().into()))),
    ("toupper", 1, |_, [c, ..]| Some(u8::try_from(c as u32).map_or(c, |byte| byte.to_ascii_uppercase().into()))),
    ("atoi atol", 1, |guest, [text, ..]| guest.parse([text, 0, 10], guest.long_width(), true)),
    ("atoll _atoi64", 1, |guest, [text, ..]| guest.parse([text, 0, 10], 64, true)),
    ("strtol __isoc23_strtol", 3, |guest, [a, b, c, ..]| guest.parse([a, b, c], guest.long_width(), true)),
    ("strtoul __isoc23_strtoul", 3, |guest, [a, b, c, ..]| guest.parse([a, b, c], guest.long_width(), false)),
    ("strtoll __isoc23_strtoll _strtoi64", 3, |guest, [a, b, c, ..]| guest.parse([a, b, c], 64, true)),
    ("strtoull __isoc23_strtoull _strtoui64", 3, |guest, [a, b, c, ..]| guest.parse([a, b, c], 64, false)),
];

fn order(a: &[u8], b: &[u8]) -> u64 {
    a.cmp(b) as i64 as u64
}

/// What `strtol` and its kin make of `text`, and how many bytes of it they use.
fn parse_integer(text: &[u8], base: u32, width: u8, is_signed: bool) -> (u64, usize) {
    let mut start = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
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
        _ => return (0, 0),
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
    (value & mask(width), if digits.is_empty() { 0 } else { start + digits.len() })
}

impl dyn Guest + '_ {
    fn find(&mut self, address: u64, wanted: u8, choose: fn(&[u64]) -> Option<&u64>) -> Option<u64> {
        let text = self.string(address, u64::MAX)?.into_iter().chain([0]);
        let found: Vec<u64> = text.zip(address..).filter(|&(byte, _)| byte == wanted).map(|(_, at)| at).collect();
        Some(choose(&found).copied().unwrap_or(0))
    }

    fn parse(&mut self, [text, end, base]: [u64; 3], width: u8, is_signed: bool) -> Option<u64> {
        let (value, used) = parse_integer(&self.string(text, u64::MAX)?, base as u32, width, is_signed);
        if end != 0 {
            self.store_word(end, text + used as u64)?;
        }
        Some(value)
    }
}

#[test]
fn numerals_are_read_as_c_reads_them() {
    assert_eq!(parse_integer(b" \t-12x", 10, 64, true), (-12i64 as u64, 5));
    assert_eq!(parse_integer(b"0x1F", 0, 64, false), (31, 4));
    assert_eq!(parse_integer(b"017", 0, 64, false), (15, 3));
    assert_eq!(parse_integer(b"0xg", 16, 64, false), (0, 1));
    assert_eq!(parse_integer(b"-1", 10, 32, false), (0xffff_ffff, 2));
    assert_eq!(parse_integer(b"-99999999999", 10, 32, false), (0xffff_ffff, 12));
    assert_eq!(parse_integer(b"99999999999", 10, 32, true), (0x7fff_ffff, 11));
    assert_eq!(parse_integer(b"-99999999999", 10, 32, true), (0x8000_0000, 12));
    assert_eq!(parse_integer(b" +", 10, 32, true), (0, 0));
}
