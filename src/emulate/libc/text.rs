//! Functions on bytes and strings. Each looks no further than it must.

use crate::emulate::guest::LONGEST;
use crate::emulate::{Guest, MemoryRow, Static};
use crate::types::System;

const ALL: u64 = u64::MAX;

/// Calls a function whose second argument is the size of a character, for wide characters.
macro_rules! wide {
    ($function:ident($guest:ident, $($argument:expr),*)) => {{
        let unit = $guest.wide_unit();
        $function($guest, unit, $($argument),*)
    }};
}

pub const FUNCTIONS: &[MemoryRow] = &[
    ("memcpy memmove", 3, |guest, [to, from, length, ..]| guest.copy(to, from, length).map(|()| to)),
    ("mempcpy __mempcpy", 3, |guest, [to, from, length, ..]| guest.copy(to, from, length).map(|()| to + length)),
    ("bcopy", 3, |guest, [from, to, length, ..]| guest.copy(to, from, length).map(|()| 0)),
    ("memset", 3, |guest, [to, byte, length, ..]| guest.fill(to, byte as u8, length).map(|()| to)),
    ("bzero __bzero explicit_bzero", 2, |guest, [to, length, ..]| guest.fill(to, 0, length).map(|()| to)),
    ("memccpy", 4, |guest, [to, from, byte, most, ..]| match find(guest, 1, from, byte, most, false)? {
        0 => guest.copy(to, from, most).map(|()| 0),
        found => guest.copy(to, from, found - from + 1).map(|()| to + (found - from) + 1),
    }),
    ("memfrob", 2, |guest, [at, length, ..]| {
        let bytes: Vec<u8> = guest.bytes(at, length)?.iter().map(|byte| byte ^ 42).collect();
        guest.write(at, &bytes).map(|()| at)
    }),
    ("memcmp bcmp __memcmpeq", 3, |guest, [a, b, length, ..]| compare(guest, 1, [a, b], length, Order::Bytes)),
    ("strcmp strcoll", 2, |guest, [a, b, ..]| compare(guest, 1, [a, b], ALL, Order::Text)),
    ("strncmp", 3, |guest, [a, b, most, ..]| compare(guest, 1, [a, b], most, Order::Text)),
    ("strcasecmp _stricmp _strcmpi", 2, |guest, [a, b, ..]| compare(guest, 1, [a, b], ALL, Order::Caseless)),
    ("strncasecmp _strnicmp", 3, |guest, [a, b, most, ..]| compare(guest, 1, [a, b], most, Order::Caseless)),
    ("strlen", 1, |guest, [text, ..]| guest.length(text, 1, ALL)),
    ("strnlen", 2, |guest, [text, most, ..]| guest.length(text, 1, most)),
    ("strcpy", 2, |guest, [to, from, ..]| copy_string(guest, 1, to, from, ALL).map(|_| to)),
    ("stpcpy __stpcpy", 2, |guest, [to, from, ..]| copy_string(guest, 1, to, from, ALL)),
    ("strncpy", 3, |guest, [to, from, room, ..]| copy_padded(guest, 1, to, from, room).map(|_| to)),
    ("stpncpy", 3, |guest, [to, from, room, ..]| copy_padded(guest, 1, to, from, room)),
    ("strcat", 2, |guest, [to, from, ..]| append(guest, 1, to, from, ALL)),
    ("strncat", 3, |guest, [to, from, most, ..]| append(guest, 1, to, from, most)),
    ("strlcpy strxfrm", 3, |guest, [to, from, room, ..]| copy_bounded(guest, to, from, room)),
    ("strlcat", 3, |guest, [to, from, room, ..]| {
        let head = guest.length(to, 1, room)?;
        Some(head + copy_bounded(guest, to + head, from, room - head)?)
    }),
    ("memchr", 3, |guest, [at, byte, length, ..]| find(guest, 1, at, byte, length, false)),
    ("rawmemchr __rawmemchr", 2, |guest, [at, byte, ..]| find(guest, 1, at, byte, LONGEST, false)),
    ("memrchr", 3, |guest, [at, byte, length, ..]| find_last(guest, 1, at, byte, length)),
    ("strchr index", 2, |guest, [text, byte, ..]| find(guest, 1, text, byte, LONGEST, true)),
    ("strchrnul", 2, |guest, [text, byte, ..]| Some(text + span(guest, text, &[byte as u8], false)?)),
    ("strrchr rindex", 2, |guest, [text, byte, ..]| {
        let length = guest.length(text, 1, ALL)?;
        find_last(guest, 1, text, byte, length + 1)
    }),
    ("strspn", 2, |guest, [text, set, ..]| span_of(guest, text, set, true)),
    ("strcspn", 2, |guest, [text, set, ..]| span_of(guest, text, set, false)),
    ("strpbrk", 2, |guest, [text, set, ..]| {
        let found = text + span_of(guest, text, set, false)?;
        Some(if guest.load(found, 1)? == 0 { 0 } else { found })
    }),
    ("strstr", 2, |guest, [text, part, ..]| Some(search(text, &guest.string(text, ALL)?, &guest.string(part, ALL)?))),
    ("strcasestr", 2, |guest, [text, part, ..]| {
        Some(search(
            text,
            &guest.string(text, ALL)?.to_ascii_lowercase(),
            &guest.string(part, ALL)?.to_ascii_lowercase(),
        ))
    }),
    ("memmem", 4, |guest, [at, length, part, part_length, ..]| {
        Some(search(at, &guest.bytes(at, length)?, &guest.bytes(part, part_length)?))
    }),
    ("strtok", 2, |guest, [text, set, ..]| {
        let rest = guest.address_of(Static::NextToken);
        next_token(guest, text, set, rest)
    }),
    ("strtok_r __strtok_r strtok_s", 3, |guest, [text, set, rest, ..]| next_token(guest, text, set, rest)),
    ("strsep __strsep_g", 2, |guest, [rest, set, ..]| {
        let token = guest.load_word(rest)?;
        if token != 0 {
            let end = token + span_of(guest, token, set, false)?;
            let next = if guest.load(end, 1)? == 0 { 0 } else { guest.store(end, 1, 0).map(|()| end + 1)? };
            guest.store_word(rest, next)?;
        }
        Some(token)
    }),
    ("basename __xpg_basename", 1, |guest, [path, ..]| {
        Some(path + guest.string(path, ALL)?.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at as u64 + 1))
    }),
    ("_strrev strrev", 1, |guest, [text, ..]| rewrite(guest, text, <[u8]>::reverse)),
    ("_strupr strupr", 1, |guest, [text, ..]| rewrite(guest, text, <[u8]>::make_ascii_uppercase)),
    ("_strlwr strlwr", 1, |guest, [text, ..]| rewrite(guest, text, <[u8]>::make_ascii_lowercase)),
    ("strerror", 1, |guest, [number, ..]| {
        guest.put_string(guest.address_of(Static::Scratch), error_text(number as u32)?.as_bytes())
    }),
    ("wcslen", 1, |guest, [text, ..]| guest.length(text, guest.wide_unit(), ALL)),
    ("wcsnlen", 2, |guest, [text, most, ..]| guest.length(text, guest.wide_unit(), most)),
    ("wcscmp wcscoll", 2, |guest, [a, b, ..]| wide!(compare(guest, [a, b], ALL, Order::Text))),
    ("wcsncmp", 3, |guest, [a, b, most, ..]| wide!(compare(guest, [a, b], most, Order::Text))),
    ("wcscasecmp _wcsicmp", 2, |guest, [a, b, ..]| wide!(compare(guest, [a, b], ALL, Order::Caseless))),
    ("wcsncasecmp _wcsnicmp", 3, |guest, [a, b, most, ..]| wide!(compare(guest, [a, b], most, Order::Caseless))),
    ("wmemcmp", 3, |guest, [a, b, count, ..]| wide!(compare(guest, [a, b], count, Order::Bytes))),
    ("wcscpy", 2, |guest, [to, from, ..]| wide!(copy_string(guest, to, from, ALL)).map(|_| to)),
    ("wcsncpy", 3, |guest, [to, from, room, ..]| wide!(copy_padded(guest, to, from, room)).map(|_| to)),
    ("wcscat", 2, |guest, [to, from, ..]| wide!(append(guest, to, from, ALL))),
    ("wcsncat", 3, |guest, [to, from, most, ..]| wide!(append(guest, to, from, most))),
    ("wcschr", 2, |guest, [text, wanted, ..]| wide!(find(guest, text, wanted, LONGEST, true))),
    ("wmemchr", 3, |guest, [at, wanted, count, ..]| wide!(find(guest, at, wanted, count, false))),
    ("wcsrchr", 2, |guest, [text, wanted, ..]| {
        let length = guest.length(text, guest.wide_unit(), ALL)?;
        wide!(find_last(guest, text, wanted, length + 1))
    }),
    ("wmemcpy wmemmove", 3, |guest, [to, from, count, ..]| {
        guest.copy(to, from, count.checked_mul(guest.wide_unit().into())?).map(|()| to)
    }),
    ("wmemset", 3, |guest, [to, character, count, ..]| {
        let unit = guest.wide_unit();
        (0..count).try_for_each(|index| guest.store(to + index * u64::from(unit), unit, character)).map(|()| to)
    }),
    ("mbstowcs", 3, |guest, [to, from, room, ..]| {
        let text = guest.string(from, ALL)?;
        let (wide, unit) = (guest.widen(&text), guest.wide_unit());
        put_converted(guest, to, &wide, unit, room)
    }),
    ("mbtowc mbrtowc", 3, |guest, [to, from, most, ..]| {
        let length = if from == 0 { 0 } else { (guest.load(from, 1)? as u8).leading_ones().max(1) };
        let bytes = guest.string(from, most.min(length.into()))?;
        let Ok(text) = str::from_utf8(&bytes) else { return Some(ALL) };
        guest.give(to, guest.wide_unit(), text.chars().next().map_or(0, u64::from)).map(|_| text.len() as u64)
    }),
    ("wctomb wcrtomb", 2, |guest, [to, character, ..]| match char::from_u32(character as u32) {
        _ if to == 0 => None,
        Some(character) => guest.write(to, character.to_string().as_bytes()).map(|()| character.len_utf8() as u64),
        None => Some(ALL),
    }),
    ("wcstombs", 3, |guest, [to, from, room, ..]| {
        let text = guest.wide_string(from, ALL)?;
        put_converted(guest, to, &text, 1, room)
    }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Bytes,
    /// Ends at a terminator.
    Text,
    Caseless,
}

pub fn compare(guest: &mut dyn Guest, unit: u8, [a, b]: [u64; 2], most: u64, order: Order) -> Option<u64> {
    // The standard fixes only the sign. These libraries give the difference, and a program may use it.
    let abi = guest.abi();
    let gives_difference = order == Order::Caseless || unit == 1 && abi.bits == 64 && abi.system != System::Windows;
    let fold = |c: u64| if order == Order::Caseless && (0x41..=0x5a).contains(&c) { c | 0x20 } else { c };
    for offset in (0..most.min(LONGEST)).map(|index| index * u64::from(unit)) {
        let (first, second) = (guest.load(a.wrapping_add(offset), unit)?, guest.load(b.wrapping_add(offset), unit)?);
        let difference = fold(first) as i64 - fold(second) as i64;
        if difference != 0 || first == 0 && order != Order::Bytes {
            return Some((if gives_difference { difference } else { difference.signum() } as u32).into());
        }
    }
    (most <= LONGEST).then_some(0)
}

/// Copies at most `most` characters, adds a terminator, and gives its address.
fn copy_string(guest: &mut dyn Guest, unit: u8, to: u64, from: u64, most: u64) -> Option<u64> {
    let size = guest.length(from, unit, most)? * u64::from(unit);
    guest.copy(to, from, size)?;
    guest.store(to + size, unit, 0).map(|()| to + size)
}

fn copy_padded(guest: &mut dyn Guest, unit: u8, to: u64, from: u64, room: u64) -> Option<u64> {
    let size = guest.length(from, unit, room)? * u64::from(unit);
    guest.copy(to, from, size)?;
    guest.fill(to + size, 0, room.checked_mul(unit.into())? - size).map(|()| to + size)
}

fn copy_bounded(guest: &mut dyn Guest, to: u64, from: u64, room: u64) -> Option<u64> {
    if room > 0 {
        copy_string(guest, 1, to, from, room - 1)?;
    }
    guest.length(from, 1, ALL)
}

fn append(guest: &mut dyn Guest, unit: u8, to: u64, from: u64, most: u64) -> Option<u64> {
    let end = to + guest.length(to, unit, ALL)? * u64::from(unit);
    copy_string(guest, unit, end, from, most).map(|_| to)
}

/// The address of the first such character, or zero.
fn find(guest: &mut dyn Guest, unit: u8, start: u64, wanted: u64, count: u64, is_text: bool) -> Option<u64> {
    for address in (0..count.min(LONGEST)).map(|index| start.wrapping_add(index * u64::from(unit))) {
        match guest.load(address, unit)? {
            character if character == wanted & crate::ir::mask(8 * unit) => return Some(address),
            0 if is_text => break,
            _ => {}
        }
    }
    Some(0)
}

fn find_last(guest: &mut dyn Guest, unit: u8, start: u64, wanted: u64, count: u64) -> Option<u64> {
    for address in (0..count.min(LONGEST)).rev().map(|index| start.wrapping_add(index * u64::from(unit))) {
        if guest.load(address, unit)? == wanted & crate::ir::mask(8 * unit) {
            return Some(address);
        }
    }
    Some(0)
}

/// How many leading bytes of a string are in `set`, or else are not.
fn span(guest: &mut dyn Guest, text: u64, set: &[u8], is_inside: bool) -> Option<u64> {
    for count in 0..LONGEST {
        let byte = guest.load(text.wrapping_add(count), 1)? as u8;
        if byte == 0 || set.contains(&byte) != is_inside {
            return Some(count);
        }
    }
    None
}

fn span_of(guest: &mut dyn Guest, text: u64, set: u64, is_inside: bool) -> Option<u64> {
    let mut set = guest.string(set, ALL)?;
    set.sort_unstable();
    set.dedup();
    span(guest, text, &set, is_inside)
}

fn search(address: u64, text: &[u8], part: &[u8]) -> u64 {
    let found = if part.is_empty() { Some(0) } else { text.windows(part.len()).position(|window| window == part) };
    found.map_or(0, |offset| address + offset as u64)
}

fn next_token(guest: &mut dyn Guest, text: u64, set: u64, rest: u64) -> Option<u64> {
    let text = if text == 0 { guest.load_word(rest)? } else { text };
    let start = text + span_of(guest, text, set, true)?;
    let end = start + span_of(guest, start, set, false)?;
    let next = if guest.load(end, 1)? == 0 { end } else { guest.store(end, 1, 0).map(|()| end + 1)? };
    guest.store_word(rest, next).map(|()| if end == start { 0 } else { start })
}

fn rewrite(guest: &mut dyn Guest, address: u64, change: fn(&mut [u8])) -> Option<u64> {
    let mut text = guest.string(address, ALL)?;
    change(&mut text);
    guest.put_string(address, &text)
}

/// Writes what fits of `bytes` and a terminator, and gives the number of characters.
fn put_converted(guest: &mut dyn Guest, to: u64, bytes: &[u8], unit: u8, room: u64) -> Option<u64> {
    let count = bytes.len() as u64 / u64::from(unit);
    if to == 0 {
        return Some(count);
    }
    let terminated = [bytes, &[0; 4]].concat();
    guest.write(to, &terminated[..room.min(count + 1) as usize * usize::from(unit)]).map(|()| count.min(room))
}

/// For the errors that the emulated system can give.
pub fn error_text(number: u32) -> Option<&'static str> {
    Some(match number {
        0 => "Success",
        1 => "Operation not permitted",
        2 => "No such file or directory",
        9 => "Bad file descriptor",
        10 => "No child processes",
        12 => "Cannot allocate memory",
        13 => "Permission denied",
        14 => "Bad address",
        17 => "File exists",
        22 => "Invalid argument",
        24 => "Too many open files",
        25 => "Inappropriate ioctl for device",
        28 => "No space left on device",
        29 => "Illegal seek",
        33 => "Numerical argument out of domain",
        34 => "Numerical result out of range",
        38 => "Function not implemented",
        _ => return None,
    })
}
