//! Linux: how it starts a program, its system calls and signals, and the functions that only its C libraries have.

mod descriptors;
mod frame;
mod headers;
mod internals;
mod kernel;
mod mapping;
mod numbers;
mod options;
mod posix;
pub mod signals;
mod start;
mod threads;

pub use headers::program_headers;
pub use mapping::map_far;
pub use numbers::name_of as system_call_name;
pub use signals::{deliver, signal_of};
pub use start::{as_loaded, start};

use super::files::Errno;
use super::model::MOST_ARGUMENTS;
use super::{Model, Process, Row, libc};
use crate::ir::{Intrinsic, mask, signed};
use crate::x86::Slot;

/// Each gives what the kernel does: a result, or an error's number negated.
const SYSTEM_CALLS: &[&[Row]] = &[descriptors::CALLS, mapping::CALLS, signals::CALLS, kernel::CALLS, start::CALLS];
const LIBRARY: &[&[Row]] = &[
    start::FUNCTIONS,
    signals::FUNCTIONS,
    posix::FUNCTIONS,
    threads::FUNCTIONS,
    options::FUNCTIONS,
    internals::FUNCTIONS,
];
/// The length of `syscall`, and of `int 0x80`.
const TRAP_LENGTH: u64 = 2;

#[derive(Clone, Default)]
pub struct State {
    /// `mprotect` has taken some access away.
    pub has_protected: bool,
    /// Where `main` returns to, once the library has called it.
    pub end_of_main: Option<u64>,
    pub signals: signals::Signals,
    mappings: mapping::Mappings,
    threads: threads::Threads,
    /// How far `getopt` is into a cluster of options.
    option_offset: u64,
    /// The `NAME=VALUE` strings that the program has set.
    environment: Vec<u64>,
    is_traced: bool,
}

/// A system call is also a function of the C library, unless the library has its own of that name.
pub fn model(name: &str) -> Option<Model> {
    if name.starts_with(start::RESOLVED) {
        return Model::in_process(LIBRARY, start::RESOLVED);
    }
    let system_call = |name: String| Model::in_process(SYSTEM_CALLS, &name).map(Model::setting_errno);
    let own = libc::spellings(name).find_map(|name| Model::in_process(LIBRARY, &name));
    own.or_else(|| libc::model(name)).or_else(|| libc::spellings(name).find_map(system_call))
}

fn kernel_result(result: Result<u64, Errno>) -> Option<u64> {
    Some(result.unwrap_or_else(|error| u64::from(error.0).wrapping_neg()))
}

/// What a system call gave, as the C library reports it.
pub fn library_result(process: &mut Process, result: u64) -> Option<u64> {
    match result as i64 {
        error @ -4095..0 => process.c_result(Err(Errno(-error as u32))),
        _ => Some(result),
    }
}

/// A pointer-sized argument that has a sign.
fn as_signed(process: &Process, argument: u64) -> i64 {
    signed(argument & mask(process.abi.bits), process.abi.bits)
}

/// Carries out the system call whose number and arguments these are.
fn carry_out(process: &mut Process, bits: u8, given: &[u64]) -> Option<u64> {
    const BAD_ADDRESS: Errno = Errno(14);
    let (number, at) = (*given.first()? & mask(32), process.emulator.pc);
    let Some(name) = numbers::name_of(number, bits) else {
        return process.fail(format!("system call {number} at {at:#x} has no model"));
    };
    let Some((arity, behaviour)) = super::model::find(SYSTEM_CALLS, name) else {
        return process.fail(format!("the system call {name} at {at:#x} has no model"));
    };
    let mut arguments = [0; MOST_ARGUMENTS];
    arguments.iter_mut().zip(&given[1..]).for_each(|(slot, &argument)| *slot = argument);
    let line = process.trace.is_some().then(|| process.describe_call(&format!("syscall {name}"), &arguments[..arity]));
    process.call.bad_address = None;
    let result =
        behaviour(process, arguments).or_else(|| process.call.bad_address.and(kernel_result(Err(BAD_ADDRESS))));
    if let Some(line) = line {
        process.note_call(line, process.emulator.pc, result.map(|result| result & mask(process.abi.bits)));
    }
    if result.is_none() && process.call.outcome.is_none() && !process.is_diverted() {
        return process.fail(format!("the model of the system call {name} cannot serve the call at {at:#x}"));
    }
    result
}

pub fn system_call(process: &mut Process, intrinsic: Intrinsic, arguments: &[u64]) -> Option<u64> {
    let result = carry_out(process, if intrinsic == Intrinsic::Syscall { 64 } else { 32 }, arguments)?;
    if !process.linux.signals.is_due() {
        return Some(result);
    }
    // The handler must find the call finished.
    process.emulator.set(Slot::AX, result);
    process.divert(process.emulator.pc + TRAP_LENGTH)
}
