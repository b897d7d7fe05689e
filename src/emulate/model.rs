//! Models of imported functions, found by name. To add one, add its row to the table of its library.
//!
//! A row is the function's names with spaces between them, how many words of arguments it takes, and what it does.
//! That gives the result, or `None` for memory that cannot be reached or a request that is not modelled.

use super::{Guest, Process, cxx, libc, linux, windows};
use crate::types::System;

pub const MOST_ARGUMENTS: usize = 12;
pub type Arguments = [u64; MOST_ARGUMENTS];

/// A function that needs only memory.
pub type MemoryRow = (&'static str, usize, fn(&mut dyn Guest, Arguments) -> Option<u64>);
/// A function that needs files, registers or the rest of the process.
pub type Row = (&'static str, usize, fn(&mut Process, Arguments) -> Option<u64>);

#[derive(Clone, Copy)]
enum Behaviour {
    InMemory(fn(&mut dyn Guest, Arguments) -> Option<u64>),
    InProcess(fn(&mut Process, Arguments) -> Option<u64>),
    Windows(windows::Function),
    Cxx(cxx::Function),
}

#[derive(Clone, Copy)]
pub struct Model {
    /// Not counting the arguments that a format asks for.
    pub arity: usize,
    /// In 32-bit code, the bytes of arguments that it takes off the stack.
    pub popped_bytes: u64,
    behaviour: Behaviour,
    sets_errno: bool,
}

/// The model of a standard C function.
pub fn model(name: &str) -> Option<Model> {
    Model::of(System::Linux, name)
}

pub(super) fn find<F: Copy>(tables: &[&[(&str, usize, F)]], name: &str) -> Option<(usize, F)> {
    let mut rows = tables.iter().copied().flatten();
    let row = rows.find(|(names, ..)| names.contains(name) && names.split_ascii_whitespace().any(|own| own == name))?;
    Some((row.1, row.2))
}

impl Model {
    /// The model of an import, if it has one.
    pub fn of(system: System, name: &str) -> Option<Model> {
        match system {
            System::Windows => windows::model(name).or_else(|| libc::model(name)),
            _ => linux::model(name).or_else(|| cxx::model(name)),
        }
    }

    pub fn in_memory(tables: &[&[MemoryRow]], name: &str) -> Option<Model> {
        let (arity, behaviour) = find(tables, name)?;
        Some(Model { arity, popped_bytes: 0, behaviour: Behaviour::InMemory(behaviour), sets_errno: false })
    }

    pub fn in_process(tables: &[&[Row]], name: &str) -> Option<Model> {
        let (arity, behaviour) = find(tables, name)?;
        Some(Model { arity, popped_bytes: 0, behaviour: Behaviour::InProcess(behaviour), sets_errno: false })
    }

    pub(super) fn of_windows(function: windows::Function) -> Model {
        Model { arity: function.arity(), popped_bytes: 0, sets_errno: false, behaviour: Behaviour::Windows(function) }
    }

    pub(super) fn of_cxx(arity: usize, function: cxx::Function) -> Model {
        Model { arity, popped_bytes: 0, sets_errno: false, behaviour: Behaviour::Cxx(function) }
    }

    /// As `__stdcall`: it pops its arguments.
    pub fn popping(self) -> Model {
        Model { popped_bytes: 4 * self.arity as u64, ..self }
    }

    /// As the C library wraps a system call.
    pub fn setting_errno(self) -> Model {
        Model { sets_errno: true, ..self }
    }

    /// Carries out the call that `guest` is making, and gives its result. `None` too if it needs more than memory.
    pub fn apply_in_memory(&self, guest: &mut dyn Guest) -> Option<u64> {
        let arguments = self.arguments(guest)?;
        match self.behaviour {
            Behaviour::InMemory(behaviour) => behaviour(guest, arguments),
            Behaviour::Cxx(function) => function.apply_in_memory(guest, arguments),
            Behaviour::InProcess(_) | Behaviour::Windows(_) => None,
        }
    }

    pub(super) fn apply(&self, process: &mut Process) -> Option<u64> {
        let result = match self.behaviour {
            Behaviour::InMemory(_) => self.apply_in_memory(process),
            Behaviour::InProcess(behaviour) => self.arguments(process).and_then(|given| behaviour(process, given)),
            Behaviour::Cxx(function) => self.arguments(process).and_then(|given| function.apply(process, given)),
            Behaviour::Windows(function) => function.apply(process),
        }?;
        if self.sets_errno { linux::library_result(process, result) } else { Some(result) }
    }

    fn arguments(&self, guest: &mut dyn Guest) -> Option<Arguments> {
        let mut arguments = [0; MOST_ARGUMENTS];
        for (index, argument) in arguments.iter_mut().enumerate().take(self.arity) {
            *argument = guest.word_argument(index)?;
        }
        Some(arguments)
    }
}
