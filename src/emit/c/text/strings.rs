//! Bytes as character and string literals.

use crate::ir::{Object, Storage};

/// C promises literals of 4,095 characters.
const MAX_LENGTH: usize = 4095;

fn escape(byte: u8, quote: u8, text: &mut String) {
    match byte {
        b'\n' => *text += "\\n",
        b'\r' => *text += "\\r",
        b'\t' => *text += "\\t",
        // Two question marks may start a trigraph.
        _ if byte == b'\\' || byte == quote || (byte == b'?' && text.ends_with('?')) => {
            text.extend(['\\', byte.into()])
        }
        b' '..=b'~' => text.push(byte.into()),
        // A hexadecimal escape would take in the digits after it.
        _ => *text += &format!("\\{byte:03o}"),
    }
}

fn enclosed(bytes: &[u8], quote: u8) -> String {
    let mut text = String::from(char::from(quote));
    bytes.iter().for_each(|&byte| escape(byte, quote, &mut text));
    text.push(quote.into());
    text
}

pub fn character(byte: u8) -> String {
    enclosed(&[byte], b'\'')
}

pub fn quoted(bytes: &[u8]) -> String {
    enclosed(bytes, b'"')
}

/// `bytes` without the zeros at their end, if they then read as text.
pub fn as_text(bytes: &[u8]) -> Option<&[u8]> {
    let text = &bytes[..bytes.iter().rposition(|&byte| byte != 0)? + 1];
    (text.len() <= MAX_LENGTH && str::from_utf8(text).ok()?.chars().all(is_readable)).then_some(text)
}

pub fn is_text(object: &Object) -> bool {
    object.pointers.is_empty() && as_text(&object.bytes).is_some_and(|text| (text.len() as u64) < object.size)
}

/// The literal for a constant object that is one string, from `skipped` bytes in.
pub fn string_literal(object: &Object, skipped: usize) -> Option<String> {
    let is_constant = matches!(object.storage, Storage::Global { writable: false, .. }) && object.pointers.is_empty();
    match unit_size(object).filter(|_| is_constant)? {
        1 => Some(quoted(as_text(&object.bytes)?.get(skipped..)?)),
        size if skipped.is_multiple_of(size) => {
            let mut text = String::from(if size == 2 { "u\"" } else { "U\"" });
            for unit in units(&object.bytes, size).skip(skipped / size) {
                match u8::try_from(unit) {
                    Ok(byte) => escape(byte, b'"', &mut text),
                    _ => text += &format!("\\u{unit:04x}"),
                }
            }
            (skipped < object.size as usize).then(|| text + "\"")
        }
        _ => None,
    }
}

/// The bytes in each character, if the object is one string with its terminator.
pub fn unit_size(object: &Object) -> Option<usize> {
    if as_text(&object.bytes).is_some_and(|text| text.len() as u64 + 1 == object.size) {
        return Some(1);
    }
    // One character could as well be a small number, and a surrogate has no escape of its own.
    let is_letter = |unit: u32| char::from_u32(unit).is_some_and(|c| unit <= 0xffff && is_readable(c));
    [2, 4].into_iter().find(|&size| {
        let count = object.bytes.len().div_ceil(size);
        (2..=MAX_LENGTH).contains(&count)
            && ((count + 1) * size) as u64 == object.size
            && units(&object.bytes, size).next().is_some_and(|first| first < 0x80)
            && units(&object.bytes, size).all(is_letter)
    })
}

fn units(bytes: &[u8], size: usize) -> impl Iterator<Item = u32> {
    bytes.chunks(size).map(|unit| unit.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte)))
}

fn is_readable(c: char) -> bool {
    !c.is_control() || matches!(c, '\n' | '\r' | '\t' | '\x1b')
}

/// Bytes that are mostly strings, as literals that the compiler joins: one for each string.
pub fn string_table(bytes: &[u8]) -> Option<Vec<String>> {
    let letters = bytes.iter().filter(|&&byte| byte.is_ascii() && is_readable(byte.into())).count();
    let words = bytes.windows(4).filter(|run| run.iter().all(u8::is_ascii_alphabetic)).count();
    let pieces = bytes.chunk_by(|&a, &b| a != 0 || b == 0).flat_map(|piece| piece.chunks(96));
    (bytes.len() >= 16 && 3 * letters >= 2 * bytes.len() && 8 * words >= bytes.len())
        .then(|| pieces.map(quoted).collect())
}

/// For each argument of a `printf` format: 32 where it is read as an `int`.
pub fn format_widths(format: &Object) -> Vec<Option<u8>> {
    let mut widths = Vec::new();
    let mut bytes = format.bytes.iter().copied().take_while(|&byte| byte != 0);
    while bytes.any(|byte| byte == b'%') {
        let mut width = Some(32);
        loop {
            match bytes.next() {
                Some(b'0'..=b'9' | b'-' | b'+' | b' ' | b'#' | b'.' | b'h') => continue,
                Some(b'*') => {
                    widths.push(Some(32));
                    continue;
                }
                Some(b'l' | b'z' | b'j' | b't') => {
                    width = None;
                    continue;
                }
                Some(b'%') => {}
                Some(b'd' | b'i' | b'u' | b'x' | b'X' | b'o' | b'c') => widths.push(width),
                Some(b's' | b'p' | b'n') => widths.push(None),
                // After a float or an extension, it is not known which argument is which.
                _ => return widths,
            }
            break;
        }
    }
    widths
}
