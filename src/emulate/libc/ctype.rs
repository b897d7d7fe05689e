//! Classes of characters, and the tables that glibc's macros index.

use crate::emulate::{Guest, MemoryRow, Static};
use crate::types::System;

/// The tables start at this many characters below zero, for a signed `char`.
const NEGATIVE: u64 = 128;

pub const FUNCTIONS: &[MemoryRow] = &[
    ("isupper iswupper", 1, |guest, [c, ..]| is(guest, c, 0)),
    ("islower iswlower", 1, |guest, [c, ..]| is(guest, c, 1)),
    ("isalpha iswalpha", 1, |guest, [c, ..]| is(guest, c, 2)),
    ("isdigit iswdigit", 1, |guest, [c, ..]| is(guest, c, 3)),
    ("isxdigit iswxdigit", 1, |guest, [c, ..]| is(guest, c, 4)),
    ("isspace iswspace", 1, |guest, [c, ..]| is(guest, c, 5)),
    ("isprint iswprint", 1, |guest, [c, ..]| is(guest, c, 6)),
    ("isgraph iswgraph", 1, |guest, [c, ..]| is(guest, c, 7)),
    ("isblank iswblank", 1, |guest, [c, ..]| is(guest, c, 8)),
    ("iscntrl iswcntrl", 1, |guest, [c, ..]| is(guest, c, 9)),
    ("ispunct iswpunct", 1, |guest, [c, ..]| is(guest, c, 10)),
    ("isalnum iswalnum", 1, |guest, [c, ..]| is(guest, c, 11)),
    ("isascii __isascii", 1, |_, [c, ..]| Some(((c as u32) < 0x80).into())),
    ("toascii __toascii", 1, |_, [c, ..]| Some(c & 0x7f)),
    ("tolower towlower", 1, |guest, [c, ..]| Some(with_case(guest, c, u8::to_ascii_lowercase))),
    ("toupper towupper", 1, |guest, [c, ..]| Some(with_case(guest, c, u8::to_ascii_uppercase))),
    ("__ctype_b_loc", 0, |guest, _| tables(guest)),
    ("__ctype_tolower_loc", 0, |guest, _| Some(tables(guest)? + 8)),
    ("__ctype_toupper_loc", 0, |guest, _| Some(tables(guest)? + 16)),
    ("__ctype_get_mb_cur_max", 0, |_, _| Some(1)),
];

/// In the order of glibc's bits.
const CLASSES: [fn(&u8) -> bool; 12] = [
    u8::is_ascii_uppercase,
    u8::is_ascii_lowercase,
    u8::is_ascii_alphabetic,
    u8::is_ascii_digit,
    u8::is_ascii_hexdigit,
    |&c| is_space(c),
    |&c| c == b' ' || c.is_ascii_graphic(),
    u8::is_ascii_graphic,
    |&c| c == b' ' || c == b'\t',
    u8::is_ascii_control,
    u8::is_ascii_punctuation,
    u8::is_ascii_alphanumeric,
];

pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// glibc stores its masks with the high byte first.
fn class_bit(class: usize) -> u64 {
    (1u16 << class).swap_bytes().into()
}

fn is(guest: &dyn Guest, character: u64, class: usize) -> Option<u64> {
    let holds = u8::try_from(character as u32).is_ok_and(|byte| CLASSES[class](&byte));
    Some(u64::from(holds) * if guest.abi().system == System::Linux { class_bit(class) } else { 1 })
}

fn with_case(guest: &dyn Guest, character: u64, change: fn(&u8) -> u8) -> u64 {
    match character as i32 {
        0..=255 => change(&(character as u8)).into(),
        -128..=-2 if guest.abi().system == System::Linux => character & 0xff,
        other => (other as u32).into(),
    }
}

/// Fills the tables if that is still to do, and gives the address of the pointers to them.
pub fn tables(guest: &mut dyn Guest) -> Option<u64> {
    let pointers = guest.address_of(Static::TablePointers);
    if guest.load_word(pointers)? != 0 {
        return Some(pointers);
    }
    let [classes, lower, upper] =
        [Static::Classes, Static::LowerCase, Static::UpperCase].map(|at| guest.address_of(at));
    for index in 0..NEGATIVE + 256 {
        let character = index.wrapping_sub(NEGATIVE);
        let own = (0..CLASSES.len()).filter(|&class| CLASSES[class](&(character as u8)));
        guest.store(classes + 2 * index, 2, own.map(class_bit).sum())?;
        guest.store(lower + 4 * index, 4, with_case(guest, character, u8::to_ascii_lowercase))?;
        guest.store(upper + 4 * index, 4, with_case(guest, character, u8::to_ascii_uppercase))?;
    }
    guest.store_word(pointers + 8, lower + 4 * NEGATIVE)?;
    guest.store_word(pointers + 16, upper + 4 * NEGATIVE)?;
    guest.store_word(pointers, classes + 2 * NEGATIVE).map(|()| pointers)
}
