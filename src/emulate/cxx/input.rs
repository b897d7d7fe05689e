//! Reading from a stream.

use super::buffers::{self, END_OF_FILE, take_character};
use super::ios::{AT_END, BAD, FAILED, Field, Ios, flag};
use super::signature::Kind;
use super::{in_slot, output, strings};
use crate::emulate::libc::Varargs;
use crate::emulate::libc::conversion::Size;
use crate::emulate::libc::ctype::is_space;
use crate::emulate::libc::numbers::parse_integer;
use crate::emulate::libc::scanf::{Reader, store_float};
use crate::emulate::model::Arguments;
use crate::emulate::{Guest, Process, Row};
use crate::ir::{mask, signed};
use crate::x86::Slot;

const ALL: usize = usize::MAX;

pub const FUNCTIONS: &[Row] = &[
    ("istream::operator>> istream::_M_extract", 1, |process, [stream, to, ..]| extract(process, stream, to)),
    ("operator>>", 0, |process, [stream, to, ..]| extract(process, stream, to)),
    ("__istream_extract", 0, |process, [stream, to, room, ..]| extract_word(process, stream, to, Some(room))),
    ("getline", 0, |process, [stream, to, given, ..]| {
        let end = if process.cxx.signature.count() == 3 { given as u8 } else { b'\n' };
        let line = attempt(process, stream, &|reader, _| {
            let line = reader.take_while(ALL, |byte| byte != end).to_vec();
            reader.take_while(1, |_| true);
            (line, reader.used > 0)
        })?;
        line.map_or(Some(()), |line| strings(process).assign_text(to, &line)).map(|()| stream)
    }),
    ("istream::getline", 1, |process, arguments| get_line(process, arguments, true)),
    ("istream::get", 1, |process, arguments @ [stream, to, ..]| {
        if process.cxx.signature.count() > 1 {
            return get_line(process, arguments, false);
        }
        let character = next_character(process, stream, false)?;
        set_count(process, stream, character.is_some().into())?;
        match process.cxx.signature.kinds[0] {
            Kind::Absent => Some(character.unwrap_or(END_OF_FILE)),
            Kind::Character => store_character(process, to, character).map(|()| stream),
            _ => None,
        }
    }),
    ("istream::peek", 1, |process, [stream, ..]| {
        let peek = |reader: &mut Reader, is_wide| {
            let character = take_character(reader, is_wide);
            reader.used = 0;
            (character, true)
        };
        Some(attempt(process, stream, &peek)?.flatten().unwrap_or(END_OF_FILE))
    }),
    ("istream::read", 1, |process, [stream, to, count, ..]| {
        let bytes = attempt(process, stream, &|reader, is_wide| {
            let taken = std::iter::from_fn(|| take_character(reader, is_wide)).take(count as usize).count();
            (reader.taken().to_vec(), taken as u64 == count)
        })?;
        let count = store_text(process, to, &bytes.unwrap_or_default())?;
        set_count(process, stream, count)
    }),
    ("istream::ignore", 1, |process, [stream, most, given, ..]| {
        let parameters = process.cxx.signature.count();
        let (most, end) = (
            if parameters == 0 { 1 } else { most as usize },
            u8::try_from(given as u32).ok().filter(|_| parameters == 2),
        );
        let count = attempt(process, stream, &|reader, _| {
            let count = reader.take_while(most, |byte| Some(byte) != end).len();
            (count + reader.take_while(usize::from(count < most), |_| true).len(), true)
        })?;
        set_count(process, stream, count.unwrap_or(0) as u64)
    }),
    ("ws", 0, |process, [stream, ..]| {
        attempt(process, stream, &|reader, _| (reader.take_while(ALL, is_space).len(), true)).map(|_| stream)
    }),
    ("istream::putback istream::unget", 1, |process, [stream, character, ..]| {
        let (ios, character) = (Ios::of(process, stream)?, (process.cxx.signature.count() == 1).then_some(character));
        let state = match forget_end(process, ios)? {
            Some(buffer) if buffers::put_back(process, buffer, character)? => 0,
            Some(_) => BAD,
            None => FAILED,
        };
        ios.add_state(process, state).map(|_| stream)
    }),
    ("istream::gcount", 1, |process, [stream, ..]| process.field(stream, 1)),
    ("istream::sync", 1, |_, _| Some(0)),
    ("istream::seekg", 1, |process, [stream, ..]| seek(process, stream, true)),
    ("istream::tellg", 1, |process, _| tell(process, true)),
    ("istream::sentry::sentry", 1, |process, [sentry, stream, keeps_space, ..]| {
        let skips = keeps_space as u8 == 0 && skips_space(process, stream)?;
        let is_ready = attempt(process, stream, &|reader, _| {
            reader.take_while(if skips { ALL } else { 0 }, is_space);
            (!reader.met_end, !reader.met_end)
        })?;
        process.store(sentry, 1, (is_ready == Some(true)).into()).map(|()| 0)
    }),
];

/// Reads if the stream is in a state to, and updates that state. `scan` also says whether it has succeeded.
fn attempt<T>(process: &mut Process, stream: u64, scan: &dyn Fn(&mut Reader, bool) -> (T, bool)) -> Option<Option<T>> {
    let ios = Ios::of(process, stream)?;
    let Some(buffer) = ios.prepare(process)? else { return ios.add_state(process, FAILED).map(|_| None) };
    let ((result, has_succeeded), met_end) = buffers::read(process, buffer, scan)?;
    ios.add_state(process, if met_end { AT_END } else { 0 } | if has_succeeded { 0 } else { FAILED })?;
    Some(Some(result))
}

fn skips_space(process: &mut Process, stream: u64) -> Option<bool> {
    Some(Ios::of(process, stream)?.get(process, Field::Flags)? & flag::SKIP_SPACE != 0)
}

/// As [`attempt`], after any spaces. At the end of the input there is no result.
fn attempt_token<T>(process: &mut Process, stream: u64, scan: &dyn Fn(&mut Reader) -> (T, bool)) -> Option<Option<T>> {
    let most = if skips_space(process, stream)? { ALL } else { 0 };
    let token = attempt(process, stream, &|reader, _| {
        reader.take_while(most, is_space);
        let scanned = reader.peek().map(|_| scan(reader));
        scanned.map_or((None, false), |(token, has_succeeded)| (Some(token), has_succeeded))
    })?;
    Some(token.flatten())
}

fn set_count(process: &mut Process, stream: u64, count: u64) -> Option<u64> {
    process.set_field(stream, 1, count).map(|()| stream)
}

fn next_character(process: &mut Process, stream: u64, skips_space: bool) -> Option<Option<u64>> {
    let character = attempt(process, stream, &|reader, is_wide| {
        reader.take_while(if skips_space { ALL } else { 0 }, is_space);
        let character = take_character(reader, is_wide);
        (character, character.is_some())
    })?;
    Some(character.flatten())
}

fn store_character(process: &mut Process, to: u64, character: Option<u64>) -> Option<()> {
    let unit = strings(process).unit as u8;
    character.map_or(Some(()), |character| process.store(to, unit, character))
}

/// Gives the number of characters.
fn store_text(process: &mut Process, to: u64, text: &[u8]) -> Option<u64> {
    let bytes = strings(process).decoded(text);
    process.write(to, &bytes).map(|()| bytes.len() as u64 / strings(process).unit)
}

fn get_line(process: &mut Process, [stream, to, room, given, ..]: Arguments, takes_end: bool) -> Option<u64> {
    let end = if process.cxx.signature.count() == 3 { given as u8 } else { b'\n' };
    let line = attempt(process, stream, &|reader, _| {
        let line = reader.take_while(room.saturating_sub(1) as usize, |byte| byte != end).to_vec();
        let is_whole = !takes_end || !reader.take_while(1, |byte| byte == end).is_empty() || reader.met_end;
        ((line, reader.used), is_whole && reader.used > 0)
    })?;
    let (line, count) = line.unwrap_or_default();
    store_text(process, to, &[&line[..], &[0][..room.min(1) as usize]].concat())?;
    set_count(process, stream, count as u64)
}

/// Into an array with this much room, or else into a string.
fn extract_word(process: &mut Process, stream: u64, to: u64, room: Option<u64>) -> Option<u64> {
    let ios = Ios::of(process, stream)?;
    let width = Some(ios.get(process, Field::Width)?).filter(|&width| width > 0).unwrap_or(u64::MAX);
    let most = room.map_or(width, |room| room.min(width).saturating_sub(1)).min(1 << 30) as usize;
    let word = attempt_token(process, stream, &|reader| {
        let word = reader.take_while(most, |byte| !is_space(byte));
        (word.to_vec(), !word.is_empty())
    })?;
    match (word, room) {
        (Some(word), Some(_)) => _ = store_text(process, to, &[word, vec![0]].concat())?,
        (Some(word), None) => strings(process).assign_text(to, &word)?,
        (None, _) => {}
    }
    ios.set(process, Field::Width, 0).map(|_| stream)
}

fn extract(process: &mut Process, stream: u64, to: u64) -> Option<u64> {
    let (kind, flags) = (process.cxx.signature.last(), Ios::of(process, stream)?.get(process, Field::Flags)?);
    let (width, is_signed) = match kind {
        Kind::String => return extract_word(process, stream, to, None),
        Kind::Text => return extract_word(process, stream, to, Some(u64::MAX)),
        Kind::Character => {
            let character = next_character(process, stream, flags & flag::SKIP_SPACE != 0)?;
            return store_character(process, to, character).map(|()| stream);
        }
        Kind::Float | Kind::Double | Kind::LongDouble => {
            let number = attempt_token(process, stream, &|reader| {
                reader.float(ALL).map_or((0.0, false), |number| (number, true))
            })?;
            let size = [(Kind::Float, Size::Int), (Kind::Double, Size::Long)].into_iter().find(|&(own, _)| own == kind);
            let size = size.map_or(Size::LongDouble, |(_, size)| size);
            return number.map_or(Some(()), |number| store_float(process, to, size, number)).map(|()| stream);
        }
        Kind::Bool if flags & flag::BOOL_ALPHA == 0 => (1, false),
        Kind::Integer { width: 0, is_signed } => (process.long_width(), is_signed),
        Kind::Integer { width, is_signed } => (width, is_signed),
        _ => return output::manipulate(process, stream, to),
    };
    let bases = [(flag::DECIMAL, 10), (flag::HEXADECIMAL, 16), (flag::OCTAL, 8)];
    let base = bases.into_iter().find(|&(own, _)| own == flags & flag::BASES).map_or(0, |(_, base)| base);
    let number = attempt_token(process, stream, &|reader| {
        let parsed = parse_integer(reader.integer_text(base, ALL), base, width, is_signed);
        (parsed.value, parsed.used > 0 && !parsed.overflows)
    })?;
    number.map_or(Some(()), |number| process.store(to, width.div_ceil(8), number)).map(|()| stream)
}

/// Gives the buffer, unless the stream has failed.
fn forget_end(process: &mut Process, ios: Ios) -> Option<Option<u64>> {
    let state = ios.get(process, Field::State)?;
    ios.set(process, Field::State, state & !AT_END)?;
    ios.prepare(process)
}

/// A position is a 64-bit offset and then a state, so both overloads start alike.
pub fn seek(process: &mut Process, stream: u64, is_reading: bool) -> Option<u64> {
    let (ios, mut arguments) = (Ios::of(process, stream)?, Varargs::from(1));
    let Some(buffer) = forget_end(process, ios)? else { return Some(stream) };
    let offset = signed(arguments.integer(process, 64)?, 64);
    let whence = if process.cxx.signature.count() == 2 { arguments.word(process)? & mask(32) } else { 0 };
    let has_failed = buffers::seek(process, buffer, offset, whence as u32, is_reading)? == u64::MAX;
    ios.add_state(process, if has_failed { FAILED } else { 0 }).map(|_| stream)
}

pub fn tell(process: &mut Process, is_reading: bool) -> Option<u64> {
    let is_32 = process.word() == 4;
    let (slot, stream) = (process.word_argument(0)?, process.word_argument(is_32.into())?);
    let place = match Ios::of(process, stream)?.prepare(process)? {
        Some(buffer) => buffers::seek(process, buffer, 0, 1, is_reading)?,
        None => u64::MAX,
    };
    if is_32 {
        process.store_words(slot, &[place, place >> 32, 0, 0])?;
        return in_slot(process, slot);
    }
    process.emulator.set(Slot::DX, 0);
    Some(place)
}
