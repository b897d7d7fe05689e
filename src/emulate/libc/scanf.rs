//! `scanf` and its kin.

use super::conversion::{Size, take_number, take_position};
use super::ctype::is_space;
use super::numbers::{parse_float, parse_integer};
use super::printf::Format;
use super::varargs::Varargs;
use crate::emulate::{Guest, MemoryRow, Process, Row};
use crate::types::System;
use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

const END_OF_FILE: u64 = u64::MAX;

pub const IN_MEMORY: &[MemoryRow] = &[
    ("sscanf", 2, |guest, [text, format, ..]| from_string(guest, text, Format::Narrow(format), Varargs::from(2))),
    ("vsscanf", 3, |guest, [text, format, list, ..]| {
        from_string(guest, text, Format::Narrow(format), Varargs::list(list))
    }),
    ("swscanf", 2, |guest, [text, format, ..]| from_string(guest, text, Format::Wide(format), Varargs::from(2))),
];

pub const FUNCTIONS: &[Row] = &[
    ("scanf", 1, |process, [format, ..]| from_input(process, Format::Narrow(format), Varargs::from(1))),
    ("wscanf", 1, |process, [format, ..]| from_input(process, Format::Wide(format), Varargs::from(1))),
    ("vscanf", 2, |process, [format, list, ..]| from_input(process, Format::Narrow(format), Varargs::list(list))),
    ("fscanf", 2, |process, [from, format, ..]| {
        scan_stream(process, from, Format::Narrow(format), Varargs::from(2), false)
    }),
    ("fwscanf", 2, |process, [from, format, ..]| {
        scan_stream(process, from, Format::Wide(format), Varargs::from(2), false)
    }),
    ("vfscanf", 3, |process, [from, format, list, ..]| {
        scan_stream(process, from, Format::Narrow(format), Varargs::list(list), false)
    }),
];

/// A place in some input.
pub struct Reader<'a> {
    input: &'a [u8],
    pub used: usize,
    /// It has looked past the last byte.
    pub met_end: bool,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a [u8]) -> Reader<'a> {
        Reader { input, used: 0, met_end: false }
    }

    pub fn peek(&mut self) -> Option<u8> {
        self.met_end |= self.used == self.input.len();
        self.input.get(self.used).copied()
    }

    pub fn take_while(&mut self, most: usize, mut accepts: impl FnMut(u8) -> bool) -> &'a [u8] {
        let start = self.used;
        while self.used - start < most && self.peek().is_some_and(&mut accepts) {
            self.used += 1;
        }
        &self.input[start..self.used]
    }

    pub fn taken(&self) -> &'a [u8] {
        &self.input[..self.used]
    }

    pub fn skip_spaces(&mut self) {
        self.take_while(usize::MAX, is_space);
    }

    /// The longest run that could begin an integer. A base of zero follows the numeral's prefix.
    pub fn integer_text(&mut self, mut base: u32, most: usize) -> &'a [u8] {
        let (start, mut take) = (self.used, |count: usize, accepts: &dyn Fn(u8) -> bool, left: &mut usize| {
            let taken = self.take_while(count.min(*left), accepts).len();
            *left -= taken;
            taken > 0
        });
        let mut left = most;
        take(1, &|byte| byte == b'+' || byte == b'-', &mut left);
        if matches!(base, 0 | 16) && take(1, &|byte| byte == b'0', &mut left) {
            let has_mark = take(1, &|byte| byte == b'x' || byte == b'X', &mut left);
            base = if has_mark || base == 16 { 16 } else { 8 };
        }
        take(most, &|byte| char::from(byte).is_digit(if base == 0 { 10 } else { base }), &mut left);
        &self.input[start..self.used]
    }

    pub fn float(&mut self, most: usize) -> Option<f64> {
        let start = self.used;
        let candidate = self.take_while(most, |byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        let (value, used) = parse_float(candidate);
        self.used = start + used;
        self.met_end &= used == candidate.len();
        (used > 0).then_some(value)
    }
}

/// Stores a `float`, a `double` or a `long double`.
pub fn store_float(guest: &mut dyn Guest, to: u64, size: Size, value: f64) -> Option<()> {
    match size {
        Size::LongDouble | Size::LongLong if guest.abi().system != System::Windows => {
            let extended: X87DoubleExtended = Double::from_bits(value.to_bits().into()).convert(&mut false).value;
            guest.write(to, &extended.to_bits().to_le_bytes()[..10])
        }
        Size::Long | Size::LongDouble | Size::LongLong => guest.store(to, 8, value.to_bits()),
        _ => guest.store(to, 4, (value as f32).to_bits().into()),
    }
}

/// Takes the rest of `%[…]` off the front of `format`.
fn take_set(format: &mut &[u8]) -> [bool; 256] {
    let is_negated = format.first() == Some(&b'^');
    let rest = &format[usize::from(is_negated)..];
    let end = rest.iter().skip(1).position(|&byte| byte == b']').map_or(rest.len(), |index| index + 1);
    *format = rest.get(end + 1..).unwrap_or_default();
    let (mut set, mut members) = ([is_negated; 256], &rest[..end]);
    loop {
        let range;
        (range, members) = match members {
            [low, b'-', high, rest @ ..] if low <= high => (*low..=*high, rest),
            [only, rest @ ..] => (*only..=*only, rest),
            [] => return set,
        };
        range.for_each(|byte| set[usize::from(byte)] = !is_negated);
    }
}

/// With `has_sizes`, the size of its buffer follows each pointer to characters, as in `scanf_s`.
fn scan(guest: &mut dyn Guest, reader: &mut Reader, format: Format, first: Varargs, has_sizes: bool) -> Option<u64> {
    let (format, swaps_case) = format.read(guest)?;
    let (mut format, mut arguments, mut assigned) = (&format[..], first, 0);
    let ran_out = |assigned| Some(if assigned == 0 { END_OF_FILE } else { assigned });
    while let Some(&byte) = format.split_off_first() {
        if is_space(byte) {
            reader.skip_spaces();
            continue;
        }
        if byte != b'%' || format.first() == Some(&b'%') {
            if byte == b'%' {
                format.split_off_first();
                reader.skip_spaces();
            }
            match reader.peek() {
                Some(next) if next == byte => reader.used += 1,
                Some(_) => break,
                None => return ran_out(assigned),
            }
            continue;
        }
        let position = take_position(&mut format);
        let take_flag = |format: &mut &[u8], flag| format.first() == Some(&flag) && format.split_off_first().is_some();
        let is_skipped = take_flag(&mut format, b'*');
        let width = take_number(&mut format).filter(|&width| width > 0).map(|width| width.min(1 << 30) as usize);
        let allocates = take_flag(&mut format, b'm');
        let size = Size::parse(&mut format, guest.abi().system);
        let Some(&letter) = format.split_off_first() else { break };
        if !b"cC[n".contains(&letter) {
            reader.skip_spaces();
        }
        if letter != b'n' && reader.peek().is_none() {
            return ran_out(assigned);
        }
        if let Some(position) = position {
            arguments = first;
            (0..position).try_for_each(|_| arguments.word(guest).map(drop))?;
        }
        let to = if is_skipped { None } else { Some(arguments.word(guest)?) };
        let (most, bytes) = (width.unwrap_or(usize::MAX), size.width(guest) / 8);
        match letter {
            b'n' => to.map_or(Some(()), |to| guest.store(to, bytes, reader.used as u64))?,
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'p' => {
                let bases = [(b'i', 0), (b'o', 8), (b'd', 10), (b'u', 10)];
                let base = bases.into_iter().find(|&(own, _)| own == letter).map_or(16, |(_, base)| base);
                let (bytes, is_signed) =
                    (if letter == b'p' { guest.word() as u8 } else { bytes }, b"di".contains(&letter));
                let read_width =
                    if guest.abi().system == System::Windows { 64 } else { guest.long_width().max(8 * bytes) };
                let parsed = parse_integer(reader.integer_text(base, most), base, read_width, is_signed);
                if parsed.used == 0 {
                    break;
                }
                to.map_or(Some(()), |to| guest.store(to, bytes, parsed.value))?;
            }
            b'a' | b'e' | b'f' | b'g' | b'A' | b'E' | b'F' | b'G' => {
                let Some(value) = reader.float(most) else { break };
                to.map_or(Some(()), |to| store_float(guest, to, size, value))?;
            }
            b'c' | b'C' | b's' | b'S' | b'[' => {
                let is_string = !letter.eq_ignore_ascii_case(&b'c');
                let text = match letter {
                    b'[' => {
                        let set = take_set(&mut format);
                        reader.take_while(most, |byte| set[usize::from(byte)])
                    }
                    _ if is_string => reader.take_while(most, |byte| !is_space(byte)),
                    _ => reader.take_while(width.unwrap_or(1), |_| true),
                };
                if text.is_empty() {
                    break;
                }
                let Some(to) = to else { continue };
                let text = [text, if is_string { &[0] } else { &[] }].concat();
                let is_wide = size.is_wide(letter, swaps_case);
                if has_sizes && text.len() as u64 > arguments.integer(guest, 32)? {
                    guest.store(to, if is_wide { guest.wide_unit() } else { 1 }, 0)?;
                    break;
                }
                let text = if is_wide { guest.widen(&text) } else { text };
                if allocates {
                    let block = guest.allocate_string(&text)?;
                    guest.store_word(to, block)?;
                } else {
                    guest.write(to, &text)?;
                }
            }
            _ => break,
        }
        assigned += u64::from(!is_skipped && letter != b'n');
    }
    Some(assigned)
}

/// As `vsscanf`. With `has_sizes`, as `vsscanf_s`.
pub fn scan_text(
    guest: &mut dyn Guest,
    text: &[u8],
    format: Format,
    arguments: Varargs,
    has_sizes: bool,
) -> Option<u64> {
    scan(guest, &mut Reader::new(text), format, arguments, has_sizes)
}

/// As `vfscanf`. With `has_sizes`, as `vfscanf_s`.
pub fn scan_stream(
    process: &mut Process,
    stream: u64,
    format: Format,
    arguments: Varargs,
    has_sizes: bool,
) -> Option<u64> {
    let unread = process.unread(stream)?;
    let mut reader = Reader::new(&unread);
    let result = scan(process, &mut reader, format, arguments, has_sizes)?;
    process.consume(stream, reader.used, reader.met_end).map(|()| result)
}

fn from_string(guest: &mut dyn Guest, text: u64, format: Format, arguments: Varargs) -> Option<u64> {
    let text =
        if let Format::Wide(_) = format { guest.wide_string(text, u64::MAX) } else { guest.string(text, u64::MAX) }?;
    scan_text(guest, &text, format, arguments, false)
}

fn from_input(process: &mut Process, format: Format, arguments: Varargs) -> Option<u64> {
    let stream = process.standard_stream(0)?;
    scan_stream(process, stream, format, arguments, false)
}
