//! Linux: how it starts a program, its system calls and signals, and the functions that only its C libraries have.

mod kernel;
mod start;

pub use start::start;

use super::{Halt, Model, Process, Row};
use crate::ir::Intrinsic;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct State {
    pub signal_handlers: BTreeMap<u64, u64>,
    /// Where the area for `brk` starts, and where it ends now.
    program_break: Option<(u64, u64)>,
}

const FUNCTIONS: &[Row] = &[
    ("signal bsd_signal sysv_signal __sysv_signal", 2, |process, [signal, handler, ..]| {
        Some(process.linux.signal_handlers.insert(signal % 65, handler).unwrap_or(0))
    }),
    ("raise", 1, |process, [signal, ..]| match *process.linux.signal_handlers.get(&(signal % 65))? {
        0 => None,
        1 => Some(0),
        handler => process.call_then(handler, &[signal % 65], Box::new(|_, _| Some(0))),
    }),
];

pub fn model(name: &str) -> Option<Model> {
    Model::in_process(&[FUNCTIONS, start::FUNCTIONS], name)
}

pub fn system_call(process: &mut Process, intrinsic: Intrinsic, arguments: &[u64]) -> Option<u64> {
    process.system_call(intrinsic, arguments)
}

pub fn deliver(_: &mut Process, _: &Halt) -> Option<()> {
    None
}

pub fn signal_of(_: &mut Process, _: &Halt) -> u8 {
    11
}
