//! Buffered streams over descriptors: what a `FILE *` or a C++ file buffer stands for.
//!
//! Buffers behave as glibc's do, since a program can show them: `write` overtakes `printf`, and `_exit` loses output.

use super::files::{Errno, Mode, Unread};
use super::{Guest, Outcome, Process};
use std::collections::BTreeMap;
use std::rc::Rc;

const BUFFER_SIZE: usize = 4096;
/// Room for any library's `FILE`. It stays zero, so the inline forms of `getc` and `putc` call the library.
const FILE_SIZE: u64 = 0x100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Buffering {
    Full,
    Line,
    None,
}

#[derive(Clone)]
pub struct Stream {
    pub descriptor: u64,
    pub buffering: Buffering,
    pub is_at_end: bool,
    pub has_failed: bool,
    /// Windows' text mode: a newline is `\r\n` in the file.
    pub is_text: bool,
    /// The last byte that the program has read.
    pub last_taken: Option<u8>,
    /// Read from the descriptor or pushed back, and not yet taken by the program.
    ahead: Vec<u8>,
    /// Written by the program, and not yet to the descriptor.
    pending: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Streams {
    /// By the address that the program knows each by.
    pub open: BTreeMap<u64, Stream>,
    /// `stdin`, `stdout` and `stderr`, or zero until one is needed.
    pub standard: [u64; 3],
}

impl Stream {
    pub fn new(descriptor: u64) -> Stream {
        let buffering = if descriptor == 2 { Buffering::None } else { Buffering::Full };
        let (ahead, pending) = (Vec::new(), Vec::new());
        Stream {
            descriptor,
            buffering,
            is_at_end: false,
            has_failed: false,
            is_text: false,
            last_taken: None,
            ahead,
            pending,
        }
    }
}

/// What the second argument of `fopen` asks for.
pub fn parse_mode(text: &[u8]) -> Option<Mode> {
    let (updates, is_exclusive) = (text.contains(&b'+'), text.contains(&b'x'));
    let writing = Mode { reads: updates, writes: true, creates: true, is_exclusive, ..Mode::default() };
    match text.first()? {
        b'r' => Some(Mode { reads: true, writes: updates, ..Mode::default() }),
        b'w' => Some(Mode { truncates: true, ..writing }),
        b'a' => Some(Mode { appends: true, ..writing }),
        _ => None,
    }
}

impl Process {
    /// The stream of descriptor 0, 1 or 2.
    pub fn standard_stream(&mut self, descriptor: usize) -> Option<u64> {
        if self.streams.standard[descriptor] == 0 {
            self.streams.standard[descriptor] = self.new_stream(descriptor as u64)?;
        }
        Some(self.streams.standard[descriptor])
    }

    pub fn attach_terminal(&mut self) {
        self.files.is_terminal = true;
        let buffered = self.streams.open.values_mut().filter(|stream| stream.buffering == Buffering::Full);
        buffered.filter(|stream| stream.descriptor == 1).for_each(|stream| stream.buffering = Buffering::Line);
    }

    pub fn new_stream(&mut self, descriptor: u64) -> Option<u64> {
        let (address, mut stream) = (self.allocate(FILE_SIZE)?, Stream::new(descriptor));
        if descriptor == 1 && self.files.is_terminal {
            stream.buffering = Buffering::Line;
        }
        self.streams.open.insert(address, stream);
        Some(address)
    }

    /// A real library would crash on a pointer that is no stream.
    pub fn stream(&mut self, stream: u64) -> Option<&mut Stream> {
        if !self.streams.open.contains_key(&stream) {
            self.call.bad_address = Some(stream);
        }
        self.streams.open.get_mut(&stream)
    }

    /// Gives whether the stream can be written.
    pub fn put(&mut self, stream: u64, bytes: &[u8]) -> Option<bool> {
        let descriptor = self.stream(stream)?.descriptor;
        if !self.files.get(descriptor).is_ok_and(|file| file.mode.writes) {
            self.stream(stream)?.has_failed = true;
            return self.set_error_number(Errno::BAD_DESCRIPTOR.0).map(|()| false);
        }
        self.give_back_unread(stream)?;
        let own = self.stream(stream)?;
        for &byte in bytes {
            if byte == b'\n' && own.is_text {
                own.pending.push(b'\r');
            }
            own.pending.push(byte);
        }
        let ready = match own.buffering {
            Buffering::Full => own.pending.len().saturating_sub(1) / BUFFER_SIZE * BUFFER_SIZE,
            Buffering::Line if !bytes.contains(&b'\n') => 0,
            Buffering::Line => own.pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1),
            Buffering::None => own.pending.len(),
        };
        let ready: Vec<u8> = own.pending.drain(..ready).collect();
        Some(self.files.write(descriptor, &ready).is_ok())
    }

    pub fn flush(&mut self, stream: u64) -> Option<()> {
        let own = self.stream(stream)?;
        let (descriptor, pending) = (own.descriptor, std::mem::take(&mut own.pending));
        if !pending.is_empty() && self.files.write(descriptor, &pending).is_err() {
            self.stream(stream)?.has_failed = true;
        }
        Some(())
    }

    pub fn flush_all(&mut self) {
        for stream in self.streams.open.values_mut() {
            stream.has_failed |=
                !stream.pending.is_empty() && self.files.write(stream.descriptor, &stream.pending).is_err();
            stream.pending.clear();
        }
    }

    /// Moves the descriptor back to where the program has read up to, if it can seek.
    pub fn give_back_unread(&mut self, stream: u64) -> Option<()> {
        let own = self.stream(stream)?;
        let (descriptor, count) = (own.descriptor, own.ahead.len() as i64);
        if count > 0 && self.files.seek(descriptor, -count, 1).is_ok() {
            self.stream(stream)?.ahead.clear();
        }
        Some(())
    }

    pub fn close_stream(&mut self, stream: u64) -> Option<()> {
        self.flush(stream)?;
        let descriptor = self.stream(stream)?.descriptor;
        _ = self.files.close(descriptor);
        // The standard streams outlast their descriptors.
        if !self.streams.standard.contains(&stream) {
            self.streams.open.remove(&stream);
            self.free(stream)?;
        }
        Some(())
    }

    /// As `fseek`, but it gives the new position.
    pub fn seek_stream(&mut self, stream: u64, offset: i64, whence: u32) -> Option<Result<u64, Errno>> {
        self.flush(stream)?;
        self.give_back_unread(stream)?;
        let descriptor = self.stream(stream)?.descriptor;
        let position = self.files.seek(descriptor, offset, whence);
        self.stream(stream)?.is_at_end &= position.is_err();
        Some(position)
    }

    pub fn stream_position(&mut self, stream: u64) -> Option<Result<u64, Errno>> {
        let own = self.stream(stream)?;
        let (descriptor, ahead, pending) = (own.descriptor, own.ahead.len() as u64, own.pending.len() as u64);
        Some(self.files.seek(descriptor, 0, 1).map(|position| (position + pending).saturating_sub(ahead)))
    }

    /// How much of standard input the program has read.
    pub fn input_position(&self) -> usize {
        let ahead = self.streams.open.get(&self.streams.standard[0]).map_or(0, |stream| stream.ahead.len());
        self.files.get(0).map_or(0, |file| file.position as usize).saturating_sub(ahead)
    }

    pub fn push_back(&mut self, stream: u64, byte: u8) -> Option<()> {
        let own = self.stream(stream)?;
        own.is_at_end = false;
        own.ahead.insert(0, byte);
        Some(())
    }

    /// All that is left to read. Look at it, then [`Process::consume`] once, before doing anything that cannot be
    /// done twice: a call that runs out of standard input pauses the run, and is made again when there is more.
    pub fn unread(&mut self, stream: u64) -> Option<Unread> {
        self.flush(stream)?;
        let own = self.stream(stream)?;
        let descriptor = own.descriptor;
        let rest = self.files.unread(descriptor);
        let own = self.stream(stream)?;
        own.has_failed |= rest.is_err();
        let rest = rest.unwrap_or(Unread { data: Rc::default(), start: 0 });
        // What was read ahead is nearly always what comes just before the rest.
        let start = rest.start.checked_sub(own.ahead.len());
        Some(match start.filter(|&start| rest.data.get(start..rest.start) == Some(&own.ahead)) {
            Some(start) => Unread { start, ..rest },
            None => Unread { data: Rc::new([&own.ahead[..], &rest].concat()), start: 0 },
        })
    }

    /// Takes `count` bytes of [`Process::unread`]. With `met_end`, the reader would have looked at more.
    pub fn consume(&mut self, stream: u64, count: usize, met_end: bool) -> Option<()> {
        let descriptor = self.stream(stream)?.descriptor;
        if met_end && self.files.may_grow(descriptor) {
            return self.end(Outcome::WantsInput).map(drop);
        }
        let own = self.stream(stream)?;
        own.is_at_end |= met_end;
        let lacking = count.saturating_sub(own.ahead.len());
        if lacking > 0 {
            let wanted = if own.buffering == Buffering::None { lacking } else { lacking.next_multiple_of(BUFFER_SIZE) };
            let more = self.files.read(descriptor, wanted as u64).unwrap_or_default();
            self.stream(stream)?.ahead.extend(more);
        }
        let own = self.stream(stream)?;
        own.last_taken = own.ahead.drain(..count.min(own.ahead.len())).next_back().or(own.last_taken);
        self.emulator.steps += count as u64;
        Some(())
    }

    /// Up to `most` bytes, and no further than `delimiter`, which is included.
    pub fn take(&mut self, stream: u64, most: u64, delimiter: Option<u8>) -> Option<Vec<u8>> {
        let (unread, is_text) = (self.unread(stream)?, self.stream(stream)?.is_text);
        let (mut taken, mut used) = (Vec::new(), 0);
        let is_done =
            |taken: &Vec<u8>| taken.len() as u64 >= most || taken.last().is_some_and(|&last| Some(last) == delimiter);
        while !is_done(&taken) && used < unread.len() {
            used += usize::from(is_text && unread[used..].starts_with(b"\r\n"));
            taken.push(unread[used]);
            used += 1;
        }
        self.consume(stream, used, !is_done(&taken))?;
        Some(taken)
    }

    /// As the system call `read`, which also pauses the run if standard input has nothing yet.
    pub fn read_descriptor(&mut self, descriptor: u64, to: u64, most: u64) -> Option<Result<u64, Errno>> {
        let bytes = match self.files.read(descriptor, most) {
            Ok(bytes) => bytes,
            Err(error) => return Some(Err(error)),
        };
        if bytes.is_empty() && most > 0 && self.files.may_grow(descriptor) {
            self.end(Outcome::WantsInput)?;
        }
        self.write(to, &bytes).map(|()| Ok(bytes.len() as u64))
    }
}
