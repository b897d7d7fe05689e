//! Where an emulated process keeps what is not in its file.

use crate::Image;
use std::ops::Range;

const STACK_SIZE: u64 = 8 << 20;
/// Room above the lowest call site, for others, and above the highest, for arguments and the callers' frames.
const CALL_SITES: u64 = 0x10_0000;
const STACK_ABOVE: u64 = 0x1_0000;
/// Lifting takes the caller's stack pointer to be here in its page.
const CALL_SITE_IN_PAGE: u64 = 0x810;
/// The thread pointer is in the middle, since ELF storage lies below it.
const THREAD_SIZE: u64 = 16 << 20;
const AREA_SIZE: u64 = 0x1000_0000;

/// From the thread pointer. Windows keeps its other structures on the pages after the thread's own.
pub const PEB_OFFSET: u64 = 0x2000;
pub const THREAD_BLOCKS_OFFSET: u64 = 0x3000;
pub const THREAD_DATA_OFFSET: u64 = 0x4000;

/// No two of these overlap each other, the image's segments or its imports.
#[derive(Clone, Debug)]
pub struct Places {
    pub stack: Range<u64>,
    pub thread: Range<u64>,
    pub heap: Range<u64>,
    /// For what a caller passes by pointer.
    pub buffers: Range<u64>,
    /// The return address of the outermost call.
    pub exit: u64,
}

impl Places {
    pub fn around(image: &Image) -> Places {
        // Imports have made-up addresses between 0x6c00… and 0x7000…, so the search passes over those.
        let (top, imports) = if image.bits() == 64 { (0x7ff0_0f00_0000, 0) } else { (0x7000_0000, 0x6000_0000) };
        let is_free = |&start: &u64| {
            start != imports
                && image.segments().iter().all(|s| s.range.end <= start || start + AREA_SIZE <= s.range.start)
        };
        let below = (0..7).map(|index| top - index * AREA_SIZE);
        let mut free = below.chain((1..8).map(|index| top + index * AREA_SIZE)).filter(is_free);
        // An image that leaves no room hides the areas, and the run goes wrong in a way that is reported.
        let [system, heap, buffers] = [(); 3].map(|()| free.next().unwrap_or(top));
        Places {
            stack: system + STACK_SIZE..system + 2 * STACK_SIZE + CALL_SITES + STACK_ABOVE,
            thread: system + 2 * THREAD_SIZE..system + 3 * THREAD_SIZE,
            heap: heap..heap + AREA_SIZE,
            buffers: buffers..buffers + AREA_SIZE,
            exit: system,
        }
    }

    /// The stack pointer before the outermost call.
    pub fn stack_top(&self) -> u64 {
        self.stack.end - STACK_ABOVE
    }

    /// A stack pointer before a call, of those that lifting allows for. Choice zero is the lowest.
    pub fn call_site(&self, choice: u64) -> u64 {
        self.stack.start + STACK_SIZE + ((choice % CALL_SITES) & !0xfff) + CALL_SITE_IN_PAGE
    }

    pub fn thread_pointer(&self) -> u64 {
        self.thread.start + THREAD_SIZE / 2
    }
}
