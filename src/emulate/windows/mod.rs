//! A Windows process, 32- or 64-bit. The machine is an ordinary one, with no debugger.
//!
//! To add a function, add its row to the table of its subject: its names, the [shape](fields) of its arguments, and
//! what it does. `Name*` stands for both `NameA` and `NameW`. The system's functions take their arguments off the
//! stack in 32-bit code, so their shapes must be exact.

mod calls;
mod context;
mod crt;
mod desktop;
mod dll;
mod errors;
mod exceptions;
mod faults;
mod fields;
mod files;
mod heaps;
mod loader;
mod modules;
mod msvcp;
mod pages;
mod queries;
mod scopes;
mod stdio;
mod system;
#[cfg(test)]
pub mod tests;
mod text;
mod threads;
mod unwind;
mod variables;

pub use calls::Function;
pub use faults::{deliver, system_call};
pub use files::{descriptor_of, handle_of};
pub use loader::{start, version_field};
pub use modules::Export;

use super::model::Arguments;
use super::{Model, Process};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The program's folder, which is also the current one.
const FOLDER: &str = r"C:\home\user";

type Row = (&'static str, &'static str, fn(&mut Process, Arguments) -> Option<u64>);

const SYSTEM: &[&[Row]] = &[
    desktop::FUNCTIONS,
    errors::FUNCTIONS,
    exceptions::FUNCTIONS,
    files::FUNCTIONS,
    heaps::FUNCTIONS,
    modules::FUNCTIONS,
    pages::FUNCTIONS,
    queries::FUNCTIONS,
    system::FUNCTIONS,
    text::FUNCTIONS,
    threads::FUNCTIONS,
    unwind::FUNCTIONS,
];
/// What Microsoft's C runtime has beyond the standard library. The caller takes the arguments off the stack.
const RUNTIME: &[&[Row]] = &[crt::FUNCTIONS, msvcp::FUNCTIONS, scopes::FUNCTIONS, stdio::FUNCTIONS];

#[derive(Clone, Default)]
pub struct State {
    /// A message box ends the run, where it would be answered.
    pub stops_at_messages: bool,
    /// The program has shown a message or tried to open a window.
    pub has_addressed_user: bool,
    /// The stack pointer at the program's entry point, once that has been called.
    pub entry_stack: Option<u64>,

    /// The process has been started as a whole, and is not one function run alone.
    is_started: bool,
    is_library: bool,
    /// Only pages that are marked executable can run.
    prevents_execution: bool,
    command_line: String,
    changed_variables: BTreeMap<String, Option<String>>,
    /// The program comes first.
    modules: Vec<modules::Module>,
    /// The exports that have been imported or asked for.
    lookups: Vec<u64>,
    /// By their starts.
    allocations: BTreeMap<u64, pages::Allocation>,
    process_heap: u64,
    objects: Vec<threads::Object>,
    /// The rest of the line that the console has read.
    console_line: Vec<u16>,
    runtime_variables: BTreeMap<&'static str, u64>,

    /// The function being called is the `W` one of a pair.
    is_wide: bool,
    /// The bytes below the stack pointer that it is using.
    reserved: u64,
    /// For each return address into a model, the frame that unwinding finds next.
    behind: FxHashMap<u64, context::Context>,

    /// Each with its handle.
    vectored_handlers: Vec<(u64, u64)>,
    last_filter: u64,
    function_tables: Vec<unwind::FunctionTable>,
    debug_registers: [u64; 6],
    /// Code in the system's DLLs: a handler that handles nothing, `int3; ret`, and where a thread returns to.
    nested_handler: u64,
    breakpoint_code: u64,
    thread_return: u64,

    threads: Vec<threads::Thread>,
    current: usize,
    /// How many turns have passed since a wait last ended.
    idle_turns: usize,
    /// In milliseconds.
    time_slept: u64,
    slots_used: u64,
    /// A thread has asked to be hidden from debuggers.
    is_hidden: bool,
}

/// Asked before the C library is.
pub fn model(name: &str) -> Option<Model> {
    let of_system = Function::find(SYSTEM, name)
        .or_else(|| Function::member(name))
        .map(|function| Model::of_windows(function).popping());
    of_system.or_else(|| Function::find(RUNTIME, name).map(Model::of_windows))
}
