//! Where blocks go on the heap. Sizes round, and freed blocks return, as with glibc's per-thread cache.

use super::guest::{ALIGNMENT, Static};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// Stands for a block's header, and keeps a pointer just past one block from pointing into the next.
const GAP: u64 = 8;
const SMALLEST_ROOM: u64 = 32;
/// Above this, rooms come in eight sizes for each power of two, so that a block that keeps growing leaves few behind.
const LARGEST_EXACT_ROOM: u64 = 1 << 12;

#[derive(Clone)]
pub struct Heap {
    area: Range<u64>,
    /// Nothing from here on has been given out.
    top: u64,
    sizes: BTreeMap<u64, u64>,
    /// By the room that they take up.
    freed: FxHashMap<u64, Vec<u64>>,
}

fn room_for(size: u64) -> Option<u64> {
    let room = size.checked_add(GAP)?.checked_next_multiple_of(ALIGNMENT)?.max(SMALLEST_ROOM);
    if room <= LARGEST_EXACT_ROOM { Some(room) } else { room.checked_next_multiple_of(1 << (room.ilog2() - 3)) }
}

impl Heap {
    /// The library's own variables come first.
    pub fn new(area: Range<u64>) -> Heap {
        let top = area.start + Static::End as u64 + ALIGNMENT;
        Heap { area, top, sizes: BTreeMap::new(), freed: FxHashMap::default() }
    }

    /// All that has ever been given out.
    pub fn used(&self) -> Range<u64> {
        self.area.start..self.top
    }

    /// The live blocks, in order of address.
    pub fn blocks(&self) -> impl Iterator<Item = Range<u64>> {
        self.sizes.iter().map(|(&start, &size)| start..start + size)
    }

    pub fn size_of(&self, block: u64) -> Option<u64> {
        self.sizes.get(&block).copied()
    }

    /// Also says whether the block has been used before.
    pub(super) fn take(&mut self, size: u64, alignment: u64) -> Option<(u64, bool)> {
        let (room, alignment) = (room_for(size)?, alignment.max(ALIGNMENT));
        let reused = self.freed.get_mut(&room).and_then(|blocks| blocks.pop_if(|block| *block % alignment == 0));
        let start = reused.or_else(|| self.take_new(size, alignment))?;
        self.note(start, size);
        Some((start, reused.is_some()))
    }

    /// A block that has never been used.
    pub(super) fn take_new(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let start = self.top.checked_next_multiple_of(alignment)?;
        self.top = start.checked_add(room_for(size)?).filter(|&end| end <= self.area.end)?;
        self.note(start, size);
        Some(start)
    }

    /// Lists a block, which may lie outside the heap's own area.
    pub(super) fn note(&mut self, block: u64, size: u64) {
        self.sizes.insert(block, size);
    }

    /// Ends a block, and never gives its place out again.
    pub(super) fn forget(&mut self, block: u64) -> Option<u64> {
        self.sizes.remove(&block)
    }

    pub(super) fn release(&mut self, block: u64) -> Option<()> {
        let room = room_for(self.sizes.remove(&block)?)?;
        self.freed.entry(room).or_default().push(block);
        Some(())
    }
}
