//! Allocation. Nothing is ever reused, so new memory is zero.

use super::Row;
use crate::emulate::{PAGE_SIZE, Process};
use rustc_hash::FxHashMap;

const ALIGNMENT: u64 = 16;

#[derive(Default)]
pub struct Heap {
    used: u64,
    sizes: FxHashMap<u64, u64>,
}

pub const FUNCTIONS: &[Row] = &[
    ("malloc _Znwm _Znam _Znwj _Znaj ??2@YAPAXI@Z ??2@YAPEAX_K@Z", 1, |process, [size, ..]| process.allocate(size)),
    ("calloc", 2, |process, [count, size, ..]| process.allocate(count.checked_mul(size)?)),
    ("realloc", 2, |process, [old, size, ..]| process.reallocate(old, size)),
    ("free _ZdlPv _ZdaPv _ZdlPvm _ZdlPvj ??3@YAXPAX@Z ??3@YAXPEAX@Z", 1, |_, _| Some(0)),
    ("aligned_alloc memalign", 2, |process, [alignment, size, ..]| process.allocate_aligned(size, alignment)),
    ("posix_memalign", 3, |process, [result, alignment, size, ..]| {
        let block = process.allocate_aligned(size, alignment)?;
        process.store_word(result, block).map(|()| 0)
    }),
    ("strdup _strdup __strdup", 1, |process, [text, ..]| {
        let text = process.string(text, u64::MAX)?;
        process.allocate_string(&text)
    }),
];

impl Process {
    /// The bytes of the heap that have been given out.
    pub fn heap_used(&self) -> u64 {
        self.library.heap.used
    }

    pub fn allocate(&mut self, size: u64) -> Option<u64> {
        self.allocate_aligned(size, ALIGNMENT)
    }

    pub(super) fn allocate_pages(&mut self, size: u64) -> Option<u64> {
        self.allocate_aligned(size.checked_next_multiple_of(PAGE_SIZE as u64)?, PAGE_SIZE as u64)
    }

    fn allocate_aligned(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let (heap, area) = (&mut self.library.heap, &self.places.heap);
        // The gap keeps a pointer just past one block from pointing into the next.
        let start = (area.start + heap.used + ALIGNMENT).checked_next_multiple_of(alignment.max(ALIGNMENT))?;
        heap.used = start.checked_add(size).filter(|&end| end <= area.end)? - area.start;
        heap.sizes.insert(start, size);
        Some(start)
    }

    pub(super) fn reallocate(&mut self, old: u64, size: u64) -> Option<u64> {
        let kept = if old == 0 { 0 } else { size.min(*self.library.heap.sizes.get(&old)?) };
        let new = self.allocate(size)?;
        self.copy(new, old, kept)
    }

    pub fn allocate_string(&mut self, text: &[u8]) -> Option<u64> {
        let block = self.allocate(text.len() as u64 + 1)?;
        self.put_string(block, text)
    }
}
