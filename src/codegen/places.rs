//! How running code reaches each object and callee that a function names.

use super::{Platform, ThreadData, Unsupported, unsupported};
use crate::Image;
use crate::emulate::{PEB_OFFSET, THREAD_BLOCKS_OFFSET, THREAD_DATA_OFFSET};
use crate::ir::{Object, Storage};
use crate::types::System;
use iced_x86::Register;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The fields of the Windows thread block that point to itself, to each module's variables, and to the process's
/// block. Each is counted in words.
const TEB_SELF: i64 = 6;
pub const TEB_MODULE_BLOCKS: i64 = 11;
const TEB_PROCESS: i64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// At this address of the file.
    File(u64),
    /// This far from the stack pointer at entry.
    Frame(i64),
    /// `offset` from the address that the loader writes into a slot.
    Indirect { slot: u64, offset: i64 },
    /// `offset` from where the word number `field` of the thread's block points.
    Thread { field: i64, offset: i64 },
    /// The Windows thread-local block whose index is at this address.
    ModuleBlock(u64),
}

/// An address this far outside the file is the end of an array, or the origin of one that does not count from zero.
const MARGIN: u64 = 0x1_0000;

/// The addresses that belong to a file.
pub fn surroundings(image: &Image) -> Range<u64> {
    let (first, last) = (image.segments().first(), image.segments().last());
    first.map_or(0, |first| first.range.start.saturating_sub(MARGIN))
        ..last.map_or(0, |last| last.range.end.saturating_add(MARGIN))
}

/// The words that only the loader writes, by the address that it writes there.
pub struct Slots(FxHashMap<u64, u64>);

impl Slots {
    /// Of two slots for one import, the first is taken: an ELF file's later one may be bound only by a call.
    pub fn of(image: &Image) -> Slots {
        let mut slots = FxHashMap::default();
        for &word in image.relocated_words().iter().rev().filter(|&&word| !image.is_writable(word)) {
            let Some(target) = image.read(word, image.bits() / 8) else { continue };
            // The program may have its own copy of an ELF library's variable, which the slot then leads to.
            let is_replaceable = || {
                image.segment_at(word).is_some_and(|segment| segment.name == ".got")
                    && image.listed().exports.binary_search(&target).is_ok()
            };
            if image.import_at(target).is_some() && image.segment_at(target).is_none() || is_replaceable() {
                slots.insert(target, word);
            }
        }
        Slots(slots)
    }
}

impl Platform<'_> {
    pub(super) fn locate(&self, object: &Object) -> Result<Location, Unsupported> {
        let address = match object.storage {
            Storage::Local { offset } => return Ok(Location::Frame(offset)),
            Storage::Thread { offset } => return self.locate_in_thread(offset),
            Storage::External { address } if self.image.segment_at(address).is_none() => {
                return Ok(Location::Indirect { slot: self.slot_of(&object.name)?, offset: 0 });
            }
            Storage::Global { address, .. } | Storage::External { address } => self.in_file(address)?,
        };
        let whole =
            self.image.symbol_at(address).filter(|symbol| address + object.size <= symbol.address + symbol.size);
        let through_slot =
            whole.and_then(|symbol| Some((*self.slots.0.get(&symbol.address)?, address - symbol.address)));
        Ok(through_slot
            .map_or(Location::File(address), |(slot, offset)| Location::Indirect { slot, offset: offset as i64 }))
    }

    pub(super) fn in_file(&self, address: u64) -> Result<u64, Unsupported> {
        if surroundings(self.image).contains(&address) {
            return Ok(address);
        }
        unsupported(format!("it refers to memory at {address:#x} that start-up allocated, which is not in the file"))
    }

    pub(super) fn slot_of(&self, import: &str) -> Result<u64, Unsupported> {
        match self.image.import_named(import).and_then(|import| self.slots.0.get(&import.address)) {
            Some(&slot) => Ok(slot),
            None => unsupported(format!("it uses {import}, which is not in the file's import table")),
        }
    }

    fn locate_in_thread(&self, offset: i64) -> Result<Location, Unsupported> {
        let field = |field| Ok(Location::Thread { field, offset: 0 });
        match (self.abi.system, offset as u64, self.thread_data) {
            (System::Windows, 0, _) => field(TEB_SELF),
            (System::Windows, PEB_OFFSET, _) => field(TEB_PROCESS),
            (System::Windows, THREAD_BLOCKS_OFFSET, _) => field(TEB_MODULE_BLOCKS),
            (System::Windows, THREAD_DATA_OFFSET, ThreadData::Indexed(index)) => Ok(Location::ModuleBlock(index)),
            (System::Linux, 0, _) | (System::Linux, _, ThreadData::BelowPointer) => {
                Ok(Location::Thread { field: 0, offset })
            }
            _ => unsupported("it uses thread-local variables whose place only the loader knows"),
        }
    }

    /// The segment whose base is the thread's block.
    pub(super) fn thread_segment(&self) -> Register {
        if (self.abi.system == System::Windows) == (self.abi.bits == 64) { Register::GS } else { Register::FS }
    }
}
