//! `<stdio.h>`, less its formats.

use super::text::error_text;
use crate::emulate::files::Errno;
use crate::emulate::streams::{Buffering, parse_mode};
use crate::emulate::{Guest, Process, Row, Static};
use crate::ir::{mask, signed};
use crate::types::System;

const ALL: u64 = u64::MAX;
const END_OF_FILE: u64 = u32::MAX as u64;
/// What `getline` first allocates.
const FIRST_LINE_ROOM: u64 = 120;

pub const FUNCTIONS: &[Row] = &[
    ("fopen", 2, |process, [name, mode, ..]| {
        let (name, mode) = (process.path(name)?, process.string(mode, ALL)?);
        process.open_stream(&name, &mode)
    }),
    ("fdopen _fdopen", 2, |process, [descriptor, ..]| match process.files.get(descriptor) {
        Ok(_) => process.new_stream(descriptor & mask(32)),
        Err(error) => process.set_error_number(error.0).map(|()| 0),
    }),
    ("freopen", 3, |process, [name, mode, stream, ..]| {
        let (name, mode) = (process.path(name)?, parse_mode(&process.string(mode, ALL)?)?);
        process.flush(stream)?;
        let old = process.stream(stream)?.descriptor;
        _ = process.files.close(old);
        match process.files.open(&name, mode) {
            Ok(descriptor) => *process.stream(stream)? = crate::emulate::streams::Stream::new(descriptor),
            Err(error) => return process.set_error_number(error.0).map(|()| 0),
        }
        Some(stream)
    }),
    ("tmpfile", 0, |process, _| process.open_stream(&format!("/tmp/unnamed{}", process.emulator.steps), b"w+b")),
    ("fmemopen", 3, |process, [start, size, mode, ..]| {
        let is_for_reading = matches!(&process.string(mode, ALL)?[..], b"r" | b"rb");
        let (name, bytes) = (format!("/tmp/memory{start:x}"), process.bytes(start, size).filter(|_| is_for_reading)?);
        process.files.add(&name, bytes);
        process.open_stream(&name, b"rb")
    }),
    ("fclose", 1, |process, [stream, ..]| process.close_stream(stream).map(|()| 0)),
    ("fflush", 1, |process, [stream, ..]| {
        if stream == 0 {
            process.flush_all();
            return Some(0);
        }
        process.flush(stream).map(|()| 0)
    }),
    ("setvbuf", 4, |process, [stream, _, mode, ..]| {
        let is_windows = process.abi.system == System::Windows;
        let buffering = match mode as u32 {
            0 => Buffering::Full,
            1 if !is_windows => Buffering::Line,
            2 if !is_windows => Buffering::None,
            0x40 if is_windows => Buffering::Full,
            4 if is_windows => Buffering::None,
            _ => return Some(END_OF_FILE),
        };
        set_buffering(process, stream, buffering)
    }),
    ("setbuf setbuffer", 2, |process, [stream, buffer, ..]| {
        set_buffering(process, stream, if buffer == 0 { Buffering::None } else { Buffering::Full })
    }),
    ("setlinebuf", 1, |process, [stream, ..]| set_buffering(process, stream, Buffering::Line)),
    ("fileno _fileno", 1, |process, [stream, ..]| Some(process.stream(stream)?.descriptor)),
    ("feof _IO_feof", 1, |process, [stream, ..]| Some(process.stream(stream)?.is_at_end.into())),
    ("ferror _IO_ferror", 1, |process, [stream, ..]| Some(process.stream(stream)?.has_failed.into())),
    ("clearerr", 1, |process, [stream, ..]| clear_error(process, stream)),
    ("flockfile funlockfile ftrylockfile __fsetlocking fwide", 1, |_, _| Some(0)),
    ("fputc putc _IO_putc", 2, |process, [byte, stream, ..]| put_byte(process, stream, byte)),
    ("__overflow", 2, |process, [stream, byte, ..]| put_byte(process, stream, byte)),
    ("putchar _fputchar", 1, |process, [byte, ..]| {
        let stream = process.standard_stream(1)?;
        put_byte(process, stream, byte)
    }),
    ("fputwc putwc", 2, |process, [character, stream, ..]| put_character(process, stream, character)),
    ("putwchar", 1, |process, [character, ..]| {
        let stream = process.standard_stream(1)?;
        put_character(process, stream, character)
    }),
    ("puts _IO_puts", 1, |process, [text, ..]| {
        let (line, stream) = ([process.string(text, ALL)?, vec![b'\n']].concat(), process.standard_stream(1)?);
        let success = if process.abi.system == System::Windows { 0 } else { line.len() as u64 };
        Some(if process.put(stream, &line)? { success } else { END_OF_FILE })
    }),
    ("fputs", 2, |process, [text, stream, ..]| {
        let text = process.string(text, ALL)?;
        Some(if process.put(stream, &text)? { (process.abi.system != System::Windows).into() } else { END_OF_FILE })
    }),
    ("fputws", 2, |process, [text, stream, ..]| {
        let text = process.wide_string(text, ALL)?;
        Some(if process.put(stream, &text)? { 1 } else { END_OF_FILE })
    }),
    ("fwrite", 4, |process, [from, size, count, stream, ..]| {
        let bytes = process.bytes(from, size.checked_mul(count)?)?;
        Some(if process.put(stream, &bytes)? && size > 0 { count } else { 0 })
    }),
    ("perror", 1, |process, [text, ..]| {
        let text = if text == 0 { Vec::new() } else { process.string(text, ALL)? };
        let cause = error_text(process.load(process.address_of(Static::ErrorNumber), 4)? as u32)?;
        let line = [&text[..], if text.is_empty() { b"" } else { b": " }, cause.as_bytes(), b"\n"].concat();
        let stream = process.standard_stream(2)?;
        process.put(stream, &line).map(|_| 0)
    }),
    ("fgetc getc _IO_getc __uflow", 1, |process, [stream, ..]| get_byte(process, stream)),
    ("getchar _fgetchar", 0, |process, _| {
        let stream = process.standard_stream(0)?;
        get_byte(process, stream)
    }),
    ("fgetwc getwc", 1, |process, [stream, ..]| get_character(process, stream)),
    ("getwchar", 0, |process, _| {
        let stream = process.standard_stream(0)?;
        get_character(process, stream)
    }),
    ("ungetc", 2, |process, [byte, stream, ..]| match byte & mask(32) {
        END_OF_FILE => Some(END_OF_FILE),
        _ => process.push_back(stream, byte as u8).map(|()| byte & 0xff),
    }),
    ("fgets", 3, |process, [to, room, stream, ..]| get_line(process, to, room, stream, false)),
    ("__fgets_chk", 4, |process, [to, _, room, stream, ..]| get_line(process, to, room, stream, false)),
    ("fgetws", 3, |process, [to, room, stream, ..]| get_line(process, to, room, stream, true)),
    ("gets gets_s", 1, |process, [to, ..]| {
        let stream = process.standard_stream(0)?;
        let line = process.take(stream, ALL, Some(b'\n'))?;
        if line.is_empty() { Some(0) } else { process.put_string(to, line.strip_suffix(b"\n").unwrap_or(&line)) }
    }),
    ("getline", 3, |process, [line, room, stream, ..]| get_delimited(process, [line, room], b'\n', stream)),
    ("getdelim __getdelim", 4, |process, [line, room, end, stream, ..]| {
        get_delimited(process, [line, room], end as u8, stream)
    }),
    ("fread", 4, |process, [to, size, count, stream, ..]| get_items(process, to, [size, count], stream)),
    ("__fread_chk fread_s", 5, |process, [to, _, size, count, stream, ..]| {
        get_items(process, to, [size, count], stream)
    }),
    ("fseek fseeko", 3, |process, [stream, offset, whence, ..]| {
        let width = process.long_width();
        seek(process, stream, signed(offset & mask(width), width), whence)
    }),
    ("fseeko64 _fseeki64", 1, |process, [stream, ..]| {
        let mut arguments = super::Varargs::from(1);
        let (offset, whence) = (arguments.integer(process, 64)?, arguments.word(process)?);
        seek(process, stream, offset as i64, whence)
    }),
    ("rewind", 1, |process, [stream, ..]| seek(process, stream, 0, 0).and_then(|_| clear_error(process, stream))),
    ("ftell ftello _ftelli64", 1, |process, [stream, ..]| {
        let position = process.stream_position(stream)?;
        process.c_result(position)
    }),
    ("fgetpos", 2, |process, [stream, result, ..]| match process.stream_position(stream)? {
        Ok(position) => process.store(result, 8, position).map(|()| 0),
        failure => process.c_result(failure),
    }),
    ("fsetpos", 2, |process, [stream, position, ..]| {
        let position = process.load(position, 8)?;
        seek(process, stream, position as i64, 0)
    }),
    ("remove _unlink", 1, |process, [name, ..]| {
        let name = process.path(name)?;
        let removed = process.files.remove(&name);
        process.c_result(removed.map(|_| 0))
    }),
    ("rename", 2, |process, [old, new, ..]| {
        let (old, new) = (process.path(old)?, process.path(new)?);
        let renamed = process.files.remove(&old).map(|node| process.files.link(&new, node));
        process.c_result(renamed.map(|()| 0))
    }),
];

impl Process {
    /// The name of a file.
    pub fn path(&mut self, address: u64) -> Option<String> {
        const LONGEST_PATH: u64 = 4096;
        Some(String::from_utf8_lossy(&self.string(address, LONGEST_PATH)?).into_owned())
    }

    /// As `fopen`.
    pub fn open_stream(&mut self, name: &str, mode: &[u8]) -> Option<u64> {
        match parse_mode(mode).ok_or(Errno::INVALID).and_then(|mode| self.files.open(name, mode)) {
            Ok(descriptor) => {
                let stream = self.new_stream(descriptor)?;
                self.stream(stream)?.is_text = self.abi.system == System::Windows && !mode.contains(&b'b');
                Some(stream)
            }
            Err(error) => self.set_error_number(error.0).map(|()| 0),
        }
    }

    /// C reports a failure as -1, with its cause in `errno`.
    pub fn c_result(&mut self, result: Result<u64, Errno>) -> Option<u64> {
        result.map_or_else(|error| self.set_error_number(error.0).map(|()| ALL), Some)
    }
}

fn set_buffering(process: &mut Process, stream: u64, buffering: Buffering) -> Option<u64> {
    process.stream(stream)?.buffering = buffering;
    process.flush(stream).map(|()| 0)
}

fn clear_error(process: &mut Process, stream: u64) -> Option<u64> {
    let stream = process.stream(stream)?;
    (stream.is_at_end, stream.has_failed) = (false, false);
    Some(0)
}

fn seek(process: &mut Process, stream: u64, offset: i64, whence: u64) -> Option<u64> {
    let position = process.seek_stream(stream, offset, whence as u32)?;
    process.c_result(position.map(|_| 0))
}

fn put_byte(process: &mut Process, stream: u64, byte: u64) -> Option<u64> {
    Some(if process.put(stream, &[byte as u8])? { byte & 0xff } else { END_OF_FILE })
}

fn put_character(process: &mut Process, stream: u64, character: u64) -> Option<u64> {
    let character = character & mask(8 * process.wide_unit());
    let text = char::from_u32(character as u32).unwrap_or('?').to_string();
    Some(if process.put(stream, text.as_bytes())? { character } else { END_OF_FILE })
}

fn get_byte(process: &mut Process, stream: u64) -> Option<u64> {
    Some(process.take(stream, 1, None)?.first().map_or(END_OF_FILE, |&byte| byte.into()))
}

fn get_character(process: &mut Process, stream: u64) -> Option<u64> {
    let length = process.unread(stream)?.first().map_or(1, |byte| byte.leading_ones().clamp(1, 4));
    let bytes = process.take(stream, length.into(), None)?;
    Some(str::from_utf8(&bytes).ok().and_then(|text| text.chars().next()).map_or(END_OF_FILE, u64::from))
}

fn get_line(process: &mut Process, to: u64, room: u64, stream: u64, is_wide: bool) -> Option<u64> {
    let Ok(most) = u64::try_from(i64::from(room as i32) - 1) else { return Some(0) };
    let mut line = process.take(stream, most, Some(b'\n'))?;
    if line.is_empty() && most > 0 {
        return Some(0);
    }
    line.push(0);
    process.write(to, &if is_wide { process.widen(&line) } else { line }).map(|()| to)
}

fn get_delimited(process: &mut Process, [line, room]: [u64; 2], delimiter: u8, stream: u64) -> Option<u64> {
    let text = process.take(stream, ALL, Some(delimiter))?;
    let (mut block, needed) = (process.load_word(line)?, text.len() as u64 + 1);
    let had = if block == 0 { 0 } else { process.load_word(room)? };
    if had < needed {
        let size = needed.max(if had == 0 { FIRST_LINE_ROOM } else { 2 * had });
        block = process.reallocate(if had == 0 { 0 } else { block }, size)?;
        process.store_word(line, block)?;
        process.store_word(room, size)?;
    }
    if text.is_empty() { Some(ALL) } else { process.put_string(block, &text).map(|_| text.len() as u64) }
}

fn get_items(process: &mut Process, to: u64, [size, count]: [u64; 2], stream: u64) -> Option<u64> {
    let bytes = process.take(stream, size.saturating_mul(count), None)?;
    process.write(to, &bytes).map(|()| (bytes.len() as u64).checked_div(size).unwrap_or(0))
}
