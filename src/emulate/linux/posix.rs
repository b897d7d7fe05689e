//! Functions of a Unix C library that are more than a system call.

use super::descriptors::is_terminal;
use super::mapping::move_break;
use super::{as_signed, carry_out, library_result};
use crate::emulate::files::{Errno, WORKING_DIRECTORY};
use crate::emulate::libc::time::NANOSECONDS;
use crate::emulate::libc::{Format, Varargs, formatted, text::error_text};
use crate::emulate::{Guest, Model, PAGE_SIZE, Process, Row, Static};
use crate::types::System;

const ALL: u64 = u64::MAX;
const NOT_A_TERMINAL: Errno = Errno(25);
const NO_MEMORY: Errno = Errno(12);
/// Any library's handle.
const HANDLE: u64 = 1;

pub const FUNCTIONS: &[Row] = &[
    ("on_exit", 2, |process, [function, argument, ..]| process.at_exit(function, vec![0, argument]).map(|()| 0)),
    ("syscall", 7, |process, arguments| {
        let result = carry_out(process, process.abi.bits, &arguments[..7])?;
        library_result(process, result)
    }),
    ("lseek64", 1, |process, [descriptor, ..]| {
        let mut arguments = Varargs::from(1);
        let (offset, whence) = (arguments.integer(process, 64)?, arguments.word(process)?);
        let position = process.files.seek(descriptor, offset as i64, whence as u32);
        process.c_result(position)
    }),
    ("sbrk", 1, |process, [growth, ..]| {
        let old = move_break(process, 0)?;
        let wanted = old.wrapping_add_signed(as_signed(process, growth));
        let is_granted = move_break(process, wanted)? == wanted;
        process.c_result(if is_granted { Ok(old) } else { Err(NO_MEMORY) })
    }),
    ("brk", 1, |process, [wanted, ..]| {
        let is_granted = move_break(process, wanted)? == wanted;
        process.c_result(if is_granted { Ok(0) } else { Err(NO_MEMORY) })
    }),
    ("getcwd", 1, |process, [to, ..]| put_or_allocate(process, to, WORKING_DIRECTORY)),
    ("realpath", 2, |process, [name, to, ..]| {
        let name = process.path(name)?;
        match process.files.find(&name) {
            Ok(_) => put_or_allocate(process, to, &process.files.resolve(&name)),
            Err(error) => process.set_error_number(error.0).map(|()| 0),
        }
    }),
    ("div", 3, |process, arguments| divide(process, arguments, 32)),
    ("ldiv", 3, |process, arguments| divide(process, arguments, process.abi.bits)),
    ("gethostname", 1, |process, [to, ..]| process.put_string(to, b"localhost").map(|_| 0)),
    ("isatty", 1, |process, [descriptor, ..]| match is_terminal(process, descriptor) {
        true => Some(1),
        false => process.set_error_number(NOT_A_TERMINAL.0).map(|()| 0),
    }),
    ("tcgetattr tcsetattr tcflush tcdrain", 1, |process, [descriptor, ..]| {
        process.c_result(if is_terminal(process, descriptor) { Ok(0) } else { Err(NOT_A_TERMINAL) })
    }),
    ("getpass", 1, |process, [prompt, ..]| {
        let (prompt, input, errors) =
            (process.string(prompt, ALL)?, process.standard_stream(0)?, process.standard_stream(2)?);
        let line = process.take(input, ALL, Some(b'\n'))?;
        process.put(errors, &prompt)?;
        process.allocate_string(line.strip_suffix(b"\n").unwrap_or(&line))
    }),
    ("sleep", 1, |process, [seconds, ..]| pause(process, seconds, NANOSECONDS)),
    ("usleep", 1, |process, [microseconds, ..]| pause(process, microseconds, 1000)),
    ("getpagesize __getpagesize", 0, |_, _| Some(PAGE_SIZE as u64)),
    ("get_nprocs", 0, |_, _| Some(1)),
    ("sched_getaffinity", 3, |process, [_, size, processors, ..]| {
        process.fill(processors, 0, size)?;
        process.store(processors, 1, 1).map(|()| 0)
    }),
    ("sysconf __sysconf", 1, |process, [name, ..]| match (process.abi.system, name as u32) {
        (System::Linux, 30) | (System::Darwin, 29) => Some(PAGE_SIZE as u64),
        // Clock ticks a second, open files, and processors.
        (System::Linux, 2) => Some(100),
        (System::Linux, 4) => Some(1024),
        (System::Linux, 83 | 84) => Some(1),
        // Pages of memory, in all and free.
        (System::Linux, 85 | 86) => Some(1 << 20),
        // The edition of POSIX for the clocks of a process and a thread, and the monotonic one.
        (System::Linux, 138 | 139 | 149) => Some(200_809),
        _ => None,
    }),
    ("getenv secure_getenv", 1, |process, [name, ..]| {
        let name = process.string(name, ALL)?;
        let found = variable(process, &name).map(|index| process.linux.environment[index] + name.len() as u64 + 1);
        Some(found.unwrap_or(0))
    }),
    ("setenv", 3, |process, [name, value, replaces, ..]| {
        let name = process.string(name, ALL)?;
        if replaces as u32 != 0 || variable(process, &name).is_none() {
            let text = [name, process.string(value, ALL)?].join(&b'=');
            let entry = process.allocate_string(&text)?;
            process.linux.environment.push(entry);
        }
        Some(0)
    }),
    ("putenv", 1, |process, [entry, ..]| {
        process.linux.environment.push(entry);
        Some(0)
    }),
    ("unsetenv", 1, |process, [name, ..]| {
        let name = process.string(name, ALL)?;
        while let Some(index) = variable(process, &name) {
            process.linux.environment.remove(index);
        }
        Some(0)
    }),
    ("dlopen", 1, |_, _| Some(HANDLE)),
    (
        "dlclose dlerror mallopt malloc_trim openlog syslog closelog __clear_cache __register_frame_info __deregister_frame_info",
        0,
        |_, _| Some(0),
    ),
    ("dlsym dlvsym", 2, |process, [_, name, ..]| {
        let name = process.path(name)?;
        if let Some(descriptor) = ["stdin", "stdout", "stderr"].iter().position(|&own| own == name) {
            let (variable, stream) = (process.allocate(8)?, process.standard_stream(descriptor)?);
            return process.store_word(variable, stream).map(|()| variable);
        }
        match Model::of(process.abi.system, &name) {
            Some(_) => process.function_address(&name),
            None => process.fail(format!("the program looks up {name}, which has no model")),
        }
    }),
    ("warn", 1, |process, [format, ..]| complain(process, format, 1, true)),
    ("warnx", 1, |process, [format, ..]| complain(process, format, 1, false)),
    ("err", 2, |process, [status, format, ..]| {
        complain(process, format, 2, true).and_then(|_| process.exit(status as u32))
    }),
    ("errx", 2, |process, [status, format, ..]| {
        complain(process, format, 2, false).and_then(|_| process.exit(status as u32))
    }),
];

/// Gives a struct, which 32-bit code does through a first argument that it pops.
fn divide(process: &mut Process, arguments: crate::emulate::model::Arguments, width: u8) -> Option<u64> {
    let is_32 = process.abi.bits == 32;
    let [a, b] = [0, 1].map(|index| crate::ir::signed(arguments[index + usize::from(is_32)], width));
    let (quotient, remainder) = (a.checked_div(b)? as u64, (a % b) as u64);
    if is_32 {
        process.call.popped_bytes = 4;
        return process.store_words(arguments[0], &[quotient, remainder]).map(|()| arguments[0]);
    }
    process.emulator.set(crate::x86::Slot::DX, remainder);
    Some(if width == 32 { remainder << 32 | quotient & 0xffff_ffff } else { quotient })
}

fn pause(process: &mut Process, count: u64, unit: u64) -> Option<u64> {
    process.sleep(u64::from(count as u32) * unit);
    Some(0)
}

fn put_or_allocate(process: &mut Process, to: u64, text: &str) -> Option<u64> {
    if to == 0 { process.allocate_string(text.as_bytes()) } else { process.put_string(to, text.as_bytes()) }
}

/// The latest entry that sets `name`.
fn variable(process: &mut Process, name: &[u8]) -> Option<usize> {
    let prefix = [name, b"="].concat();
    let entries = process.linux.environment.clone();
    entries.into_iter().rposition(|entry| process.string(entry, prefix.len() as u64).is_some_and(|text| text == prefix))
}

fn complain(process: &mut Process, format: u64, fixed_arguments: usize, names_error: bool) -> Option<u64> {
    let mut parts = vec![process.libc.name.clone().into_bytes()];
    if format != 0 {
        parts.push(formatted(process, Format::Narrow(format), Varargs::from(fixed_arguments))?);
    }
    if names_error {
        parts.push(error_text(process.load(process.address_of(Static::ErrorNumber), 4)? as u32)?.into());
    }
    let stream = process.standard_stream(2)?;
    process.put(stream, &[parts.join(&b": "[..]), vec![b'\n']].concat()).map(|_| 0)
}
