//! Stream buffers. One on a file is a stream of the C library, and keeps no text of its own. One on a string keeps
//! its pointers in the program's memory, where the inlined `str()` and iterators read them.

use super::ios::mangled;
use super::signature::{Kind, Signature};
use super::string::{Source, Strings};
use super::{in_slot, object, strings};
use crate::emulate::files::Mode;
use crate::emulate::libc::scanf::Reader;
use crate::emulate::{Guest, Process, Row};

const APPEND: u64 = 1;
const AT_END: u64 = 2;
pub const INPUT: u64 = 8;
pub const OUTPUT: u64 = 16;
const TRUNCATE: u64 = 32;
pub const END_OF_FILE: u64 = u32::MAX as u64;

/// The words of a `streambuf`, and then of a `stringbuf`.
const READ_START: u64 = 1;
const READ_NEXT: u64 = 2;
const READ_END: u64 = 3;
const WRITE_NEXT: u64 = 5;
const WRITE_END: u64 = 6;
const MODE: u64 = 8;
const TEXT: u64 = 9;

pub const FUNCTIONS: &[Row] = &[
    ("filebuf::filebuf", 1, |process, [this, ..]| construct_for_file(process, this)),
    ("filebuf::open", 1, |process, [this, name, mode, ..]| open(process, this, name, mode)),
    ("filebuf::close filebuf::~filebuf", 1, |process, [this, ..]| close(process, this)),
    ("filebuf::is_open", 1, |process, [this, ..]| Some((*process.cxx.file_buffers.get(&this)? != 0).into())),
    ("__file::is_open", 1, |process, [file, ..]| {
        Some((*process.cxx.file_buffers.get(&holder(process, file))? != 0).into())
    }),
    ("__file::~__file", 1, |process, [file, ..]| process.cxx.file_buffers.remove(&holder(process, file))),
    ("streambuf::streambuf", 1, |process, [this, ..]| process.fill(this, 0, 8 * process.word()).map(|()| 0)),
    ("streambuf::~streambuf", 1, |_, _| Some(0)),
    ("stringbuf::stringbuf", 1, |process, arguments @ [this, text, ..]| {
        let signature = process.cxx.signature;
        let mode = if signature.last() == Kind::Mode { arguments[signature.count()] } else { INPUT | OUTPUT };
        construct_for_string(process, this, mode, text)
    }),
    ("stringbuf::~stringbuf", 1, |process, [this, ..]| {
        let text = text_of(process, this);
        strings(process).dispose(text).map(|()| 0)
    }),
    ("stringbuf::str", 2, |process, [first, second, ..]| match process.cxx.signature.count() {
        0 => get_text(process, first, second),
        _ => set_text(process, first, second),
    }),
    ("stringbuf::_M_sync", 1, |process, [this, _, read, written, ..]| point(process, this, read, written)),
    ("stringbuf::_M_stringbuf_init", 1, |process, [this, mode, ..]| {
        process.store(this + MODE * process.word(), 4, mode)?;
        rewind(process, this)
    }),
    ("streambuf::sgetc streambuf::underflow wstreambuf::underflow", 1, |process, [this, ..]| {
        next_character(process, this, false)
    }),
    ("streambuf::sbumpc streambuf::uflow wstreambuf::uflow", 1, |process, [this, ..]| {
        next_character(process, this, true)
    }),
    ("streambuf::snextc", 1, |process, [this, ..]| {
        next_character(process, this, true).and_then(|_| next_character(process, this, false))
    }),
    ("streambuf::sgetn streambuf::xsgetn", 3, |process, [this, to, most, ..]| {
        let bytes = read(process, this, &|reader, _| reader.take_while(most as usize, |_| true).to_vec())?.0;
        process.write(to, &bytes).map(|()| bytes.len() as u64)
    }),
    ("streambuf::sputc streambuf::overflow", 2, |process, [this, byte, ..]| {
        write(process, this, &[byte as u8]).map(|_| byte & 0xff)
    }),
    ("streambuf::sputn streambuf::xsputn", 3, |process, [this, from, count, ..]| {
        let bytes = process.bytes(from, count)?;
        write(process, this, &bytes).map(|_| count)
    }),
    ("streambuf::pubsync streambuf::sync wstreambuf::sync", 1, |process, [this, ..]| flush(process, this).map(|()| 0)),
    ("streambuf::pubsetbuf streambuf::setbuf", 1, |_, [this, ..]| Some(this)),
];

/// The `filebuf` that holds this handle of a file.
fn holder(process: &Process, file: u64) -> u64 {
    file.wrapping_sub(if process.word() == 8 { 104 } else { 56 })
}

fn construct(process: &mut Process, this: u64, class: &str) -> Option<()> {
    let table = object(process, &format!("_ZTV{}", mangled(process, class)))?;
    process.store_words(this, &[table + 2 * process.word(), 0, 0, 0, 0, 0, 0, 0])
}

pub fn construct_for_file(process: &mut Process, this: u64) -> Option<u64> {
    process.cxx.file_buffers.insert(this, 0);
    construct(process, this, "filebuf").map(|()| this)
}

/// `text` counts only if the overload now running starts with a string.
pub fn construct_for_string(process: &mut Process, this: u64, mode: u64, text: u64) -> Option<u64> {
    construct(process, this, "stringbuf")?;
    process.cxx.file_buffers.remove(&this);
    process.store(this + MODE * process.word(), 4, mode)?;
    let own = text_of(process, this);
    strings(process).construct(own, 0)?;
    if matches!(process.cxx.signature.kinds[0], Kind::String | Kind::MovedString) {
        set_text(process, this, text)
    } else {
        rewind(process, this)
    }
}

/// Gives `this`, or zero if it fails. The name is a string if the overload now running starts with one.
pub fn open(process: &mut Process, this: u64, name: u64, mode: u64) -> Option<u64> {
    let name = if process.cxx.signature.kinds[0] == Kind::String { process.load_word(name)? } else { name };
    let (name, has) = (process.path(name)?, |flags: u64| mode & flags != 0);
    let truncates = has(TRUNCATE) || !has(INPUT | APPEND);
    let (writes, creates) = (has(OUTPUT | APPEND), truncates || has(APPEND));
    let mode = Mode { reads: has(INPUT), writes, appends: has(APPEND), creates, truncates, is_exclusive: false };
    let descriptor = match process.files.open(&name, mode) {
        Ok(descriptor) => descriptor,
        Err(error) => return process.set_error_number(error.0).map(|()| 0),
    };
    if has(AT_END) {
        _ = process.files.seek(descriptor, 0, 2);
    }
    let stream = process.new_stream(descriptor)?;
    process.cxx.file_buffers.insert(this, stream);
    Some(this)
}

pub fn close(process: &mut Process, this: u64) -> Option<u64> {
    match std::mem::take(process.cxx.file_buffers.get_mut(&this)?) {
        0 => Some(0),
        stream => process.close_stream(stream).map(|()| this),
    }
}

pub fn flush(process: &mut Process, this: u64) -> Option<()> {
    match process.cxx.file_buffers.get(&this) {
        Some(&stream @ 1..) => process.flush(stream),
        _ => Some(()),
    }
}

pub fn text_of(process: &Process, this: u64) -> u64 {
    this.wrapping_add(TEXT * process.word())
}

/// The strings of a `stringbuf`, whose table says which ABI they have. It fails for a class of the program's own.
fn strings_of(process: &mut Process, this: u64) -> Option<Strings<'_>> {
    let table = process.load_word(this)?.wrapping_sub(2 * process.word());
    let found = process.cxx.objects.iter().find(|&(name, &address)| address == table && name.contains("stringbuf"));
    let Some(is_old) = found.map(|(name, _)| !name.contains("cxx11")) else {
        return process.fail("the program has a stream buffer of its own, which has no model").and(None);
    };
    let signature = Signature { is_old, ..process.cxx.signature };
    Some(Strings::new(process, signature))
}

/// Points a `stringbuf` at its string, with this many characters read and written.
fn point(process: &mut Process, this: u64, read: u64, written: u64) -> Option<u64> {
    let (mode, text) = (process.load(this + MODE * process.word(), 4)?, text_of(process, this));
    let mut strings = strings_of(process, this)?;
    strings.reserve(text, 1)?;
    let counts = [0, read, strings.length(text)?, written, strings.capacity(text)?];
    let data = strings.data(text)?;
    let [start, next, end, written, limit] = counts.map(|count| strings.advance(data, count));
    let reading = if mode & INPUT != 0 { [start, next, end] } else { [end; 3] };
    let writing = if mode & OUTPUT != 0 { [start, written, limit] } else { [0; 3] };
    process.store_words(this + READ_START * process.word(), [reading, writing].as_flattened()).map(|()| 0)
}

fn rewind(process: &mut Process, this: u64) -> Option<u64> {
    let (mode, text) = (process.load(this + MODE * process.word(), 4)?, text_of(process, this));
    let written = if mode & (AT_END | APPEND) != 0 { strings_of(process, this)?.length(text)? } else { 0 };
    point(process, this, 0, written)
}

/// Counts what has been written in the string's length. Gives that, and the places of reading and writing.
fn settle(process: &mut Process, this: u64) -> Option<[u64; 3]> {
    let (text, [read, end, written]) =
        (text_of(process, this), [READ_NEXT, READ_END, WRITE_NEXT].map(|index| process.field(this, index)));
    let mut strings = strings_of(process, this)?;
    let (data, unit) = (strings.data(text)?, strings.unit);
    let [read, end, written] = [read?, end?, written?].map(|pointer| pointer.saturating_sub(data) / unit);
    let length = strings.length(text)?.max(end).max(written);
    strings.set_length(text, length).map(|()| [length, read, written])
}

pub fn set_text(process: &mut Process, this: u64, from: u64) -> Option<u64> {
    let text = text_of(process, this);
    let source = strings(process).whole(from)?;
    strings(process).replace(text, 0, u64::MAX, source)?;
    rewind(process, this)
}

pub fn get_text(process: &mut Process, result: u64, this: u64) -> Option<u64> {
    settle(process, this)?;
    let text = text_of(process, this);
    let source = strings(process).whole(text)?;
    strings(process).construct_from(result, source)?;
    in_slot(process, result)
}

/// Gives whether the buffer can be written.
pub fn write(process: &mut Process, this: u64, bytes: &[u8]) -> Option<bool> {
    if let Some(&stream) = process.cxx.file_buffers.get(&this) {
        return if stream == 0 { Some(false) } else { process.put(stream, bytes) };
    }
    let (bytes, text) = (strings_of(process, this)?.decoded(bytes), text_of(process, this));
    if process.load(this + MODE * process.word(), 4)? & OUTPUT == 0 {
        return Some(false);
    }
    if process.field(this, WRITE_END)?.saturating_sub(process.field(this, WRITE_NEXT)?) < bytes.len() as u64 {
        let [length, read, written] = settle(process, this)?;
        strings_of(process, this)?.reserve(text, length + bytes.len() as u64)?;
        point(process, this, read, written)?;
    }
    let next = process.field(this, WRITE_NEXT)?;
    process.write(next, &bytes)?;
    process.set_field(this, WRITE_NEXT, next + bytes.len() as u64).map(|()| true)
}

/// Takes what `scan` takes of the input, which is UTF-8 if the flag says that it is wide. Also says whether that
/// met the end. It may pause the run, so nothing that cannot be done twice comes before it.
pub fn read<T>(process: &mut Process, this: u64, scan: &dyn Fn(&mut Reader, bool) -> T) -> Option<(T, bool)> {
    let is_wide = process.cxx.signature.is_wide;
    if let Some(&stream) = process.cxx.file_buffers.get(&this) {
        if stream == 0 {
            return Some((scan(&mut Reader::new(&[]), is_wide), true));
        }
        let unread = process.unread(stream)?;
        let mut reader = Reader::new(&unread);
        let result = scan(&mut reader, is_wide);
        return process.consume(stream, reader.used, reader.met_end).map(|()| (result, reader.met_end));
    }
    let [length, read, written] = settle(process, this)?;
    let text = text_of(process, this);
    // Looks at ever more of the text, so that reading a word does not cost as much as all of it.
    let mut window = 32;
    loop {
        let mut strings = strings_of(process, this)?;
        let source = strings.part(text, read, window)?;
        let bytes = strings.encoded(source)?;
        let mut reader = Reader::new(&bytes);
        let result = scan(&mut reader, is_wide);
        if !reader.met_end || read + window >= length {
            let used = strings.decoded(&bytes[..reader.used]).len() as u64 / strings.unit;
            return point(process, this, read + used, written).map(|_| (result, reader.met_end));
        }
        window *= 4;
    }
}

/// Takes one character.
pub fn take_character(reader: &mut Reader, is_wide: bool) -> Option<u64> {
    let first = reader.peek()?;
    let bytes = reader.take_while(if is_wide { first.leading_ones().max(1) as usize } else { 1 }, |_| true);
    Some(if is_wide { String::from_utf8_lossy(bytes).chars().next()?.into() } else { first.into() })
}

pub fn next_character(process: &mut Process, this: u64, takes: bool) -> Option<u64> {
    let scan = |reader: &mut Reader, is_wide| {
        let character = take_character(reader, is_wide);
        reader.used *= usize::from(takes);
        character.unwrap_or(END_OF_FILE)
    };
    Some(read(process, this, &scan)?.0)
}

/// Moves the place of reading, or else of writing. Gives the new place, or -1.
pub fn seek(process: &mut Process, this: u64, offset: i64, whence: u32, is_reading: bool) -> Option<u64> {
    match process.cxx.file_buffers.get(&this) {
        Some(0) => return Some(u64::MAX),
        Some(&stream) => return Some(process.seek_stream(stream, offset, whence)?.unwrap_or(u64::MAX)),
        None => {}
    }
    let [length, read, written] = settle(process, this)?;
    let from = *[0, if is_reading { read } else { written }, length].get(whence as usize)?;
    let Some(place) = from.checked_add_signed(offset).filter(|&place| place <= length) else { return Some(u64::MAX) };
    if is_reading { point(process, this, place, written) } else { point(process, this, read, place) }.map(|_| place)
}

/// Steps back over the last character read, which was `character` if that is given.
pub fn put_back(process: &mut Process, this: u64, character: Option<u64>) -> Option<bool> {
    let Some(&stream) = process.cxx.file_buffers.get(&this) else {
        return Some(seek(process, this, -1, 1, true)? != u64::MAX);
    };
    let bytes = match character {
        Some(character) => strings(process).encoded(Source::Repeated { character, count: 1 })?,
        None => vec![process.stream(stream)?.last_taken?],
    };
    bytes.into_iter().rev().try_for_each(|byte| process.push_back(stream, byte)).map(|()| true)
}
