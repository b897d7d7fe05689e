//! The parts of libstdc++ that are not in its headers.
//!
//! A row here is named by a [key](signature) such as `string::append`, which stands for every overload, both string
//! ABIs, both kinds of character and both word sizes. Code from the headers is inlined in the program and reads the
//! library's objects directly, so they are laid out as the real ones are.

mod buffers;
mod containers;
mod exceptions;
mod input;
mod ios;
mod output;
mod signature;
mod string;
mod string_members;
mod types;
mod unicode;
mod unwind;

use super::model::{Arguments, find};
use super::{Guest, Model, Process, Row};
use rustc_hash::FxHashMap;
use string::Strings;

pub use ios::{AT_END, BAD, FAILED, state_offset};
pub use signature::{Kind, Signature, parse};

type StringRow = (&'static str, usize, fn(&mut Strings, Arguments) -> Option<u64>);

const IN_PROCESS: &[&[Row]] = &[
    ios::FUNCTIONS,
    buffers::FUNCTIONS,
    input::FUNCTIONS,
    output::FUNCTIONS,
    containers::IN_PROCESS,
    exceptions::FUNCTIONS,
    types::FUNCTIONS,
    unicode::FUNCTIONS,
];

#[derive(Clone, Default)]
pub struct State {
    /// Of the function whose model is running.
    signature: Signature,
    /// The library's own objects that exist so far, by their mangled names.
    objects: FxHashMap<String, u64>,
    /// The buffers that read or write a file, each with its stream or else zero.
    file_buffers: FxHashMap<u64, u64>,
    exceptions: exceptions::Exceptions,
}

#[derive(Clone, Copy)]
enum Body {
    OfString(fn(&mut Strings, Arguments) -> Option<u64>),
    InProcess(fn(&mut Process, Arguments) -> Option<u64>),
}

/// One overload of a row.
#[derive(Clone, Copy)]
pub struct Function {
    signature: Signature,
    body: Body,
}

/// `name` is mangled, or else a key.
pub fn model(name: &str) -> Option<Model> {
    let (key, signature) = signature::parse(name);
    if let Some(model) = Model::in_memory(&[containers::IN_MEMORY], &key) {
        return Some(model);
    }
    let (fixed, body) = match find(&[string_members::FUNCTIONS], &key) {
        Some((fixed, body)) => (fixed, Body::OfString(body)),
        None => find(IN_PROCESS, &key).map(|(fixed, body)| (fixed, Body::InProcess(body)))?,
    };
    Some(Model::of_cxx(fixed + signature.count(), Function { signature, body }))
}

impl Function {
    pub fn apply_in_memory(&self, guest: &mut dyn Guest, arguments: Arguments) -> Option<u64> {
        let Body::OfString(body) = self.body else { return None };
        let mut strings = Strings::new(guest, self.signature);
        // A caller that has only memory cannot be told of a second result, or of a slot to take off the stack.
        body(&mut strings, arguments).filter(|_| strings.second_result.is_none() && !strings.pops_result_slot)
    }

    pub fn apply(&self, process: &mut Process, arguments: Arguments) -> Option<u64> {
        process.cxx.signature = self.signature;
        let body = match self.body {
            Body::OfString(body) => body,
            Body::InProcess(body) => return body(process, arguments),
        };
        let mut strings = Strings::new(process, self.signature);
        let result = body(&mut strings, arguments);
        let Strings { thrown, second_result, pops_result_slot, .. } = strings;
        if let Some(kind) = thrown {
            return exceptions::throw_standard(process, kind, b"basic_string");
        }
        if let Some(second) = second_result {
            process.emulator.set(crate::x86::Slot::DX, second);
        }
        if pops_result_slot {
            process.call.popped_bytes = 4;
        }
        result
    }
}

/// Fills in the variables that the program imports from the library.
pub fn link(process: &mut Process) -> Option<()> {
    let image = process.memory().image().clone();
    let variables = image.imports().iter().filter(|import| import.is_data && import.name.starts_with("_Z"));
    variables.into_iter().try_for_each(|import| object(process, &import.name).map(drop))
}

/// The address of a virtual table, a type's description or a standard stream. It is made when first needed.
fn object(process: &mut Process, name: &str) -> Option<u64> {
    const ROOM: u64 = 0x200;
    if let Some(&address) = process.cxx.objects.get(name) {
        return Some(address);
    }
    let imported = process.memory().image().import_named(name).map(|import| (import.address, import.size));
    let (address, size) = imported.or_else(|| Some((process.allocate(ROOM)?, ROOM)))?;
    process.cxx.objects.insert(name.to_owned(), address);
    let words = match name.split_at_checked(4)? {
        ("_ZTI", class) => types::description(process, class)?,
        ("_ZTV", class) if types::is_standard(class) => types::virtual_table(process, class)?,
        ("_ZTV", class) => ios::virtual_table(process, &signature::class_key(class))?,
        ("_ZTT", class) => ios::table_of_tables(process, class)?,
        _ => return ios::make_standard_stream(process, name, address).map(|()| address),
    };
    // The loader copies a table into memory that the program cannot write.
    let word = process.word() as usize;
    let bytes: Vec<u8> = words.iter().flat_map(|value| value.to_le_bytes().into_iter().take(word)).collect();
    process.memory().poke(address, &bytes[..size.min(bytes.len() as u64) as usize]).map(|()| address)
}

/// The strings of the overload now running.
fn strings(process: &mut Process) -> Strings<'_> {
    let signature = process.cxx.signature;
    Strings::new(process, signature)
}

/// Gives an object that the caller has made room for. A 32-bit callee takes that address off the stack.
fn in_slot(process: &mut Process, slot: u64) -> Option<u64> {
    process.call.popped_bytes = 4;
    Some(slot)
}
