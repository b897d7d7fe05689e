//! From a finished function to x86 code, in the manner of a compiler at `-O1`. Knows nothing of file formats.
//!
//! `select` picks instructions over virtual registers, `regalloc2` assigns real ones, `frame` lays out the stack, and
//! `assemble` encodes the result. The code is not yet at any address: [`Compiled::link`] puts it at one.
//!
//! Whatever has no faithful translation is an [`Unsupported`], never an approximation.

mod assemble;
mod encode;
mod frame;
mod link;
mod machine;
mod opcodes;
mod places;
mod select;
#[cfg(test)]
mod tests;
pub mod unwind;

pub use link::{Compiled, Layout};
pub use machine::FIRST_VECTOR;
pub use places::{Slots, surroundings};

use crate::Image;
use crate::ir::{Callee, Function};
use crate::types::{Abi, Place, Signature};
use regalloc2::{MachineEnv, PRegSet, RegallocOptions};

/// Why a function cannot be turned into machine code. It completes the sentence "It was left as it was, because".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported(pub String);

fn unsupported<T>(cause: impl Into<String>) -> Result<T, Unsupported> {
    Err(Unsupported(cause.into()))
}

/// How code names an address in its own file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// By its distance from the instruction, as all 64-bit code can.
    Relative,
    /// In full. If the file moves, the loader must correct each one.
    Absolute,
    /// By its distance from this address, which the code finds at its start. In an ELF file that is the global offset
    /// table, which the stubs of imports expect in `ebx`.
    Anchored(u64),
}

/// Where the file's own thread-local variables are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadData {
    /// Just below the thread pointer, as in an ELF program.
    BelowPointer,
    /// In the block whose index the Windows loader writes at this address.
    Indexed(u64),
    /// Only the loader knows.
    Unknown,
}

impl Addressing {
    /// The same for the file loaded `slide` higher.
    pub fn moved(self, slide: u64) -> Addressing {
        if let Addressing::Anchored(anchor) = self { Addressing::Anchored(anchor + slide) } else { self }
    }
}

impl ThreadData {
    pub fn moved(self, slide: u64) -> ThreadData {
        if let ThreadData::Indexed(index) = self { ThreadData::Indexed(index.wrapping_add(slide)) } else { self }
    }
}

/// The file that the code will be part of.
#[derive(Clone, Copy)]
pub struct Platform<'a> {
    pub image: &'a Image,
    pub slots: &'a Slots,
    pub abi: Abi,
    pub addressing: Addressing,
    pub thread_data: ThreadData,
    /// With none, a callee's arguments were guessed.
    pub prototype: &'a dyn Fn(&Callee) -> Option<Signature>,
}

/// What the function's callers expect of it.
#[derive(Clone, Debug)]
pub struct Contract {
    pub parameters: Vec<Place>,
    pub popped_bytes: u64,
    /// The registers to leave as they were, by number. Vector registers count from [`FIRST_VECTOR`].
    pub preserved: Vec<u8>,
}

pub fn compile(function: &Function, contract: &Contract, platform: Platform) -> Result<Compiled, Unsupported> {
    let body = select::run(function, contract, platform)?;
    let options = RegallocOptions { validate_ssa: cfg!(debug_assertions), ..RegallocOptions::default() };
    let allocated = regalloc2::run(&body, &registers(contract, platform.abi), &options)
        .or_else(|error| unsupported(format!("its registers could not be allocated ({error})")))?;
    let frame = frame::Frame::new(&body, &allocated, contract, platform.abi)?;
    assemble::run(&body, &allocated, &frame, platform)
}

/// A preserved register costs a save, so it is taken last.
fn registers(contract: &Contract, abi: Abi) -> MachineEnv {
    let generals = machine::general_registers(abi.bits).map(|number| (number, machine::general(number)));
    let vectors = machine::vector_registers(abi).map(|number| (FIRST_VECTOR + number, machine::vector(number)));
    let (mut free, mut preserved) = ([PRegSet::empty(); 3], [PRegSet::empty(); 3]);
    for (number, register) in generals.chain(vectors) {
        let sets = if contract.preserved.contains(&number) { &mut preserved } else { &mut free };
        sets[register.class() as usize].add(register);
    }
    MachineEnv {
        preferred_regs_by_class: free,
        non_preferred_regs_by_class: preserved,
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
