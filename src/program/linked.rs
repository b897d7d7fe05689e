//! The C library that is linked into a static program. Its `scanf` cannot be explored on unknown input, so the functions
//! that the program calls are recognised, and treated as imports.

use super::probes::{Bench, FUNCTIONS, Function};
use crate::Image;
use crate::emulate::{Guest, Process};
use crate::types::Convention;
use crate::x86::Slot;
use crate::xref::code::{Code, address_taken, is_through_slot, target};
use std::collections::{BTreeMap, BTreeSet};

/// A program that calls more of its library than this has other libraries too, and is beyond lifting anyway.
const MOST_CALLEES: usize = 256;
/// `exit` is called within this many instructions of the return from `main`.
const LONGEST_HANDOVER: usize = 6;
/// Start-up goes no deeper than this.
const DEAD_STACK: u64 = 16 << 10;
const MOST_POINTERS: usize = 32;

#[derive(Default)]
pub struct Linked {
    pub functions: BTreeMap<u64, &'static Function>,
    /// The library's own standard streams, with their descriptors.
    pub streams: BTreeMap<u64, usize>,
    /// The library's `exit`, which is explored as it is, since it has the list of functions to run.
    pub exit: Option<u64>,
}

impl Linked {
    /// `process` is about to run `main`, and `image` is what it has in memory.
    pub fn find(image: &Image, process: &mut Process) -> Linked {
        let (mut linked, mut bench) = (Linked::default(), Bench::new(process));
        let (callees, pointers) = used_by_program(image, process).unwrap_or_default();
        for address in callees {
            let function = FUNCTIONS.iter().find(|function| {
                let descriptors = function.descriptors.iter().copied();
                if function.stream_position().is_none() {
                    return bench.agrees(address, 0, function, descriptors.min().unwrap_or(0)).is_some();
                }
                let pairs = descriptors.flat_map(|descriptor| pointers.iter().map(move |&stream| (stream, descriptor)));
                let streams: Vec<_> =
                    pairs.filter(|&(stream, to)| bench.agrees(address, stream, function, to).is_some()).collect();
                linked.streams.extend(streams.iter().copied());
                !streams.is_empty()
            });
            linked.functions.extend(function.map(|function| (address, function)));
        }
        let (code, after_main) = (Code::new(image.clone()), process.load_word(process.emulator.get(Slot::SP)));
        let call =
            after_main.and_then(|at| code.sweep(&(at..u64::MAX)).take(LONGEST_HANDOVER).find(|it| it.is_call_near()));
        linked.exit = call.as_ref().and_then(target);
        linked
    }

    /// Makes the process stop where [`Linked::divert`] is to be called.
    pub fn watch(&self, process: &mut Process) {
        // What the library's start-up has left there would look like pointers to the program's data.
        let top = process.emulator.get(Slot::SP);
        process.fill(top.wrapping_sub(DEAD_STACK), 0, DEAD_STACK);
        let does_io = self.functions.iter().filter(|(_, function)| !function.descriptors.is_empty());
        does_io.for_each(|(&address, _)| process.emulator.add_breakpoint(address));
    }

    /// Sends a call on a standard stream, which has just been entered, to the model. One on a file goes on as it is.
    pub fn divert(&self, process: &mut Process) -> Option<()> {
        let function = self.functions.get(&process.emulator.pc)?;
        if let Some(position) = function.stream_position() {
            let (place, bits) = (Convention::default_for(process.abi).place(position), process.abi.bits);
            let descriptor = *self.streams.get(&process.argument(place, bits)?)?;
            let stream = process.standard_stream(descriptor)?;
            process.set_argument(place, bits, stream)?;
        }
        process.function_address(function.name).map(|model| process.emulator.jump(model))
    }
}

/// The library's functions that the program's own code calls, and the pointers to data that it loads. A linker puts the
/// library after that code, beginning with the function that the entry point calls.
fn used_by_program(image: &Image, process: &mut Process) -> Option<(BTreeSet<u64>, BTreeSet<u64>)> {
    let (code, library) = (Code::new(image.clone()), crate::open::library_start(image)?);
    // Before these come only the cold parts of functions, most of them the library's.
    let first = image.entry()?.min(process.emulator.pc);
    let (mut callees, mut pointers) = (BTreeSet::new(), BTreeSet::new());
    // The library picks among versions of a string function as it starts, and calls go through a slot.
    let is_stub =
        |to: u64| code.sweep(&(to..library)).take(2).any(|it| it.is_jmp_near_indirect() && is_through_slot(&it));
    for instruction in code.sweep(&(first..library)) {
        callees.extend(target(&instruction).filter(|&to| code.contains(to) && (to >= library || is_stub(to))));
        let variable = address_taken(&instruction).unwrap_or(instruction.memory_displacement64());
        let loaded = image.segment_at(variable).and_then(|_| process.memory().load(variable, code.word()));
        pointers.extend(loaded.filter(|&pointer| image.is_writable(pointer)));
    }
    (callees.len() <= MOST_CALLEES).then(|| (callees, pointers.into_iter().rev().take(MOST_POINTERS).collect()))
}
