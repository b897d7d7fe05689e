//! Reading the files that a whole program was given, while lifting. Any other file is opened by the result.
//!
//! What is open, and how far it has been read, is kept in the path's memory, so that paths merge it like anything else.

use crate::emulate::Files;
use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::ir::{Value, signed};
use crate::program::Program;
use crate::types::System;
use crate::x86::Cpu;

/// The records of open files in the engine's own page, by descriptor. A stream is its record's address.
const RECORDS: u64 = 0x100;
const RECORD_SIZE: u64 = 16;
const DESCRIPTORS: std::ops::Range<u64> = 3..64;
/// The fields of a record, of 32 bits each. The file's index is one-based, so that zero is free.
const FILE: u64 = 0;
const POSITION: u64 = 4;
const AT_END: u64 = 8;
/// In place of the index, for an open file that was not given.
const NOT_GIVEN: u64 = 0xffff;

/// The functions on an open file: the index of its argument, and whether that is a stream.
fn handle_argument(name: &str) -> Option<(usize, bool)> {
    Some(match name {
        "read" | "_read" | "__read_chk" | "close" | "_close" | "lseek" | "lseek64" => (0, false),
        "fclose" | "getc" | "fgetc" | "_IO_getc" | "feof" | "ferror" | "fseek" | "ftell" | "rewind" => (0, true),
        "fgets" => (2, true),
        "fread" | "__fgets_chk" => (3, true),
        "__fread_chk" => (4, true),
        _ => return None,
    })
}

fn record(program: &Program, descriptor: u64) -> u64 {
    program.areas.state + RECORDS + descriptor * RECORD_SIZE
}

impl Engine<'_> {
    pub(super) fn reopen_files(&mut self, program: &Program) -> Result<(), Stop> {
        for open in program.open_files.iter().filter(|open| DESCRIPTORS.contains(&open.descriptor)) {
            let record = record(program, open.descriptor);
            self.set_field(record + FILE, open.file.map_or(NOT_GIVEN, |index| index as u64 + 1))?;
            self.set_field(record + POSITION, open.position)?;
        }
        Ok(())
    }

    /// Carries out `name` if it opens or reads a given file, and gives its result.
    pub(super) fn call_on_file(&mut self, program: &Program, cpu: &Cpu, name: &str) -> Result<Option<Value>, Stop> {
        if matches!(name, "fopen" | "fopen64" | "open" | "open64" | "_open") {
            return self.open_file(program, cpu, name.starts_with('f'));
        }
        let Some((index, is_stream)) = handle_argument(name) else { return Ok(None) };
        let handle = self.word_argument(cpu, index)?;
        let handle = if is_stream { handle } else { self.terms.resize(handle, 32) }.as_constant();
        let is_named = |descriptor: &u64| match is_stream {
            true => {
                let was_opened =
                    |open: &crate::program::OpenFile| open.descriptor == *descriptor && open.stream == handle;
                handle == Some(record(program, *descriptor)) || program.open_files.iter().any(was_opened)
            }
            false => handle == Some(*descriptor),
        };
        let Some(record) = DESCRIPTORS.filter(|_| handle.is_some()).find(is_named).map(|it| record(program, it)) else {
            return Ok(None);
        };
        let result = match self.field(record + FILE)? {
            0 => return Ok(None),
            _ if name.ends_with("close") => self.set_field(record + FILE, 0).map(|()| 0)?,
            NOT_GIVEN => return Err(Stop::Stuck(Cause::UnknownFile)),
            file => self.read_file(cpu, name, record, &program.files[file as usize - 1].1)?,
        };
        Ok(Some(self.pointer(result)))
    }

    fn open_file(&mut self, program: &Program, cpu: &Cpu, is_stream: bool) -> Result<Option<Value>, Stop> {
        const ACCESS_MODE: u64 = 3;
        let (path, mode) = (self.word_argument(cpu, 0)?, self.word_argument(cpu, 1)?);
        let only_reads = match is_stream {
            true => self.known_text(mode).is_some_and(|mode| mode.starts_with(b"r") && !mode.contains(&b'+')),
            false => self.terms.resize(mode, 32).as_constant().is_some_and(|flags| flags & ACCESS_MODE == 0),
        };
        let files = Files::new(self.abi.system == System::Windows);
        let resolve = |path: Vec<u8>| files.resolve(&String::from_utf8_lossy(&path));
        let path = self.known_text(path).filter(|_| only_reads).map(resolve);
        let Some(file) = program.files.iter().position(|(given, _)| Some(given) == path.as_ref()) else {
            return Ok(None);
        };
        for descriptor in DESCRIPTORS {
            let record = record(program, descriptor);
            if self.field(record + FILE)? == 0 {
                for (field, value) in [(FILE, file as u64 + 1), (POSITION, 0), (AT_END, 0)] {
                    self.set_field(record + field, value)?;
                }
                return Ok(Some(self.pointer(if is_stream { record } else { descriptor })));
            }
        }
        Err(Stop::Stuck(Cause::UnknownFile))
    }

    fn read_file(&mut self, cpu: &Cpu, name: &str, record: u64, contents: &[u8]) -> Result<u64, Stop> {
        let (position, bits) = (self.field(record + POSITION)?, self.bits);
        let rest = contents.get(position as usize..).unwrap_or_default();
        let mut argument =
            |index, width| self.known_argument(cpu, index, width)?.ok_or(Stop::Stuck(Cause::UnknownFile));
        let is_checked = usize::from(name.starts_with("__f"));
        let at_most = |wanted: u64| wanted.min(rest.len() as u64);
        // Where the bytes go, how many are wanted, and the result.
        let (to, wanted, result) = match name {
            "feof" => return self.field(record + AT_END),
            "ferror" => return Ok(0),
            "ftell" => return Ok(position),
            "rewind" | "fseek" | "lseek" | "lseek64" => {
                let (offset, whence) = if name == "rewind" { (0, 0) } else { (argument(1, bits)?, argument(2, 32)?) };
                let from = [0, position, contents.len() as u64].get(whence as usize).copied();
                let Some(new) = from.and_then(|from| from.checked_add_signed(signed(offset, bits))) else {
                    return Ok(u64::MAX);
                };
                self.set_field(record + POSITION, new)?;
                self.set_field(record + AT_END, 0)?;
                return Ok(if name.starts_with('l') { new } else { 0 });
            }
            "getc" | "fgetc" | "_IO_getc" => (None, 1, rest.first().map_or(u64::MAX, |&byte| byte.into())),
            "fgets" | "__fgets_chk" => {
                let (to, room) = (argument(0, bits)?, argument(1 + is_checked, 32)?.saturating_sub(1));
                let line = rest.iter().position(|&byte| byte == b'\n').map_or(u64::MAX, |end| end as u64 + 1).min(room);
                if !rest.is_empty() {
                    self.store_anywhere(self.pointer(to + at_most(line)), Value::constant(0, 8))?;
                }
                (Some(to), line, if rest.is_empty() { 0 } else { to })
            }
            "fread" | "__fread_chk" => {
                let (size, count) = (argument(1 + is_checked, bits)?, argument(2 + is_checked, bits)?);
                let wanted = size.saturating_mul(count);
                (Some(argument(0, bits)?), wanted, at_most(wanted) / size.max(1))
            }
            _ => (Some(argument(1, bits)?), argument(2, bits)?, at_most(argument(2, bits)?)),
        };
        for (at, &byte) in to.into_iter().flat_map(|to| to..).zip(&rest[..at_most(wanted) as usize]) {
            self.store_anywhere(self.pointer(at), Value::constant(byte.into(), 8))?;
        }
        self.set_field(record + POSITION, position + at_most(wanted))?;
        self.set_field(record + AT_END, (wanted > rest.len() as u64).into())?;
        Ok(result)
    }

    fn field(&mut self, address: u64) -> Result<u64, Stop> {
        let value = self.load_anywhere(self.pointer(address), 32)?;
        self.known(value)?.ok_or(Stop::Stuck(Cause::UnknownFile))
    }

    fn set_field(&mut self, address: u64, value: u64) -> Result<(), Stop> {
        self.store_anywhere(self.pointer(address), Value::constant(value, 32))
    }
}
