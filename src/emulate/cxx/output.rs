//! Writing to a stream.

use super::ios::{BAD, FAILED, Field, Ios, flag};
use super::signature::Kind;
use super::string::Source;
use super::{buffers, input, strings};
use crate::emulate::libc::Varargs;
use crate::emulate::libc::conversion::{Conversion, Count, WIDEST};
use crate::emulate::{Guest, Process, Row};
use crate::ir::{mask, signed};

pub const FUNCTIONS: &[Row] = &[
    ("ostream::operator<< ostream::_M_insert", 1, |process, [stream, value, ..]| insert(process, stream, value)),
    ("operator<<", 0, |process, [stream, value, ..]| insert(process, stream, value)),
    ("__ostream_insert", 0, |process, [stream, start, count, ..]| {
        let text = strings(process).encoded(Source::Memory { start, count })?;
        put_padded(process, stream, &text, 0)
    }),
    ("ostream::put", 1, |process, [stream, character, ..]| {
        let text = strings(process).encoded(Source::Repeated { character, count: 1 })?;
        put(process, stream, &text)
    }),
    ("ostream::write ostream::_M_write", 1, |process, [stream, start, count, ..]| {
        let text = strings(process).encoded(Source::Memory { start, count })?;
        put(process, stream, &text)
    }),
    ("endl", 0, |process, [stream, ..]| put(process, stream, b"\n").and_then(|_| flush(process, stream))),
    ("ends", 0, |process, [stream, ..]| put(process, stream, b"\0")),
    ("ostream::flush", 1, |process, [stream, ..]| flush(process, stream)),
    ("flush", 0, |process, [stream, ..]| flush(process, stream)),
    ("ostream::seekp", 1, |process, [stream, ..]| input::seek(process, stream, false)),
    ("ostream::tellp", 1, |process, _| input::tell(process, false)),
    ("ostream::sentry::sentry", 1, |process, [sentry, stream, ..]| {
        let is_ready = Ios::of(process, stream)?.prepare(process)?.is_some();
        process.store_words(sentry, &[is_ready.into(), stream]).map(|()| 0)
    }),
    ("ostream::sentry::~sentry", 1, |_, _| Some(0)),
];

fn flush(process: &mut Process, stream: u64) -> Option<u64> {
    let buffer = Ios::of(process, stream)?.get(process, Field::Buffer)?;
    buffers::flush(process, buffer).map(|()| stream)
}

fn put(process: &mut Process, stream: u64, text: &[u8]) -> Option<u64> {
    let ios = Ios::of(process, stream)?;
    let Some(buffer) = ios.prepare(process)? else { return Some(stream) };
    if !buffers::write(process, buffer, text)? {
        ios.add_state(process, BAD)?;
    }
    if ios.get(process, Field::Flags)? & flag::UNBUFFERED != 0 { flush(process, stream) } else { Some(stream) }
}

/// `prefix` bytes come before the padding if that is internal.
fn put_padded(process: &mut Process, stream: u64, text: &[u8], prefix: usize) -> Option<u64> {
    let ios = Ios::of(process, stream)?;
    let width = signed(ios.set(process, Field::Width, 0)?, process.abi.bits).max(0) as u64;
    let (flags, character) = (ios.get(process, Field::Flags)?, ios.get(process, Field::Fill)?);
    let mut strings = strings(process);
    let count = width.saturating_sub(strings.decoded(text).len() as u64 / strings.unit);
    let padding = strings.encoded(Source::Repeated { character, count })?;
    let place = match flags {
        _ if flags & flag::LEFT != 0 => text.len(),
        _ if flags & flag::INTERNAL != 0 => prefix,
        _ => 0,
    };
    put(process, stream, &[&text[..place], &padding, &text[place..]].concat())
}

fn insert(process: &mut Process, stream: u64, value: u64) -> Option<u64> {
    let (kind, ios) = (process.cxx.signature.last(), Ios::of(process, stream)?);
    let (flags, mut arguments) = (ios.get(process, Field::Flags)?, Varargs::from(1));
    let has = |flag: u64| flags & flag != 0;
    let with_case = |letter: u8| if has(flag::UPPER_CASE) { letter.to_ascii_uppercase() } else { letter };
    let mut conversion = Conversion { shows_sign: has(flag::SHOW_SIGN), ..Conversion::default() };
    let numeral = match kind {
        Kind::Text if value == 0 => return ios.add_state(process, BAD).map(|_| stream),
        Kind::String | Kind::Text | Kind::Character => {
            let signature = process.cxx.signature;
            process.cxx.signature.is_wide &= !signature.ends_narrow;
            let source = strings(process).source(&[kind], &[value])?;
            let text = strings(process).encoded(source)?;
            process.cxx.signature = signature;
            return put_padded(process, stream, &text, 0);
        }
        Kind::Buffer => {
            let text = buffers::read(process, value, &|reader, _| reader.take_while(usize::MAX, |_| true).to_vec())?.0;
            return if text.is_empty() {
                ios.add_state(process, FAILED).map(|_| stream)
            } else {
                put(process, stream, &text)
            };
        }
        Kind::Bool if has(flag::BOOL_ALPHA) => (value as u8 != 0).to_string(),
        Kind::Bool => (value as u8).to_string(),
        Kind::Integer { width, is_signed } => {
            let width = if width == 0 { process.long_width() } else { width };
            conversion.is_alternate = has(flag::SHOW_BASE);
            conversion.letter = match flags & flag::BASES {
                flag::HEXADECIMAL => with_case(b'x'),
                flag::OCTAL => b'o',
                _ if is_signed => b'd',
                _ => b'u',
            };
            conversion.integer(arguments.integer(process, width)?, width)
        }
        Kind::Pointer => Conversion { letter: b'x', is_alternate: true, ..Conversion::default() }.integer(value, 64),
        Kind::Float | Kind::Double | Kind::LongDouble => {
            let number = match kind {
                Kind::Float => process.float_argument(usize::from(process.word() == 4), 32)?,
                Kind::Double => arguments.double(process)?,
                _ => arguments.long_double(process)?.0,
            };
            let precision = Some(ios.get(process, Field::Precision)?).filter(|&precision| precision < WIDEST);
            (conversion.letter, conversion.precision) = match (has(flag::FIXED), has(flag::SCIENTIFIC)) {
                (true, true) => (with_case(b'a'), None),
                (true, false) => (b'f', precision.map(Count::Given)),
                (false, true) => (with_case(b'e'), precision.map(Count::Given)),
                (false, false) => (with_case(b'g'), precision.map(Count::Given)),
            };
            conversion.is_alternate = has(flag::SHOW_POINT);
            conversion.float(number)
        }
        _ => return manipulate(process, stream, value),
    };
    let is_marked = numeral.starts_with("0x") || numeral.starts_with("0X");
    put_padded(process, stream, numeral.as_bytes(), if is_marked { 2 } else { numeral.starts_with(['+', '-']).into() })
}

/// Applies the manipulator that the overload now running takes.
pub fn manipulate(process: &mut Process, stream: u64, value: u64) -> Option<u64> {
    let (ios, number) = (Ios::of(process, stream)?, value & mask(32));
    match process.cxx.signature.last() {
        Kind::Manipulator { takes_stream } => {
            process.call_then(value, &[if takes_stream { stream } else { ios.0 }], Box::new(move |_, _| Some(stream)))
        }
        Kind::SetWidth => ios.set(process, Field::Width, value as i32 as u64),
        Kind::SetPrecision => ios.set(process, Field::Precision, value as i32 as u64),
        Kind::SetFill => ios.set(process, Field::Fill, number),
        Kind::SetFlags => ios.change_flags(process, 0, number),
        Kind::ResetFlags => ios.change_flags(process, number, 0),
        Kind::SetBase => {
            let bases = [(8, flag::OCTAL), (10, flag::DECIMAL), (16, flag::HEXADECIMAL)];
            ios.change_flags(
                process,
                flag::BASES,
                bases.into_iter().find(|&(base, _)| base == number).map_or(0, |(_, flag)| flag),
            )
        }
        _ => None,
    }
    .map(|_| stream)
}
