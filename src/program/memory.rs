//! A paused program's memory as an image, with room for what lifting adds.

use crate::Image;
use crate::emulate::{PAGE_SIZE, Process};
use crate::image::Segment;
use crate::memory::Extents;
use crate::x86::Slot;
use std::ops::Range;

const PAGE: u64 = PAGE_SIZE as u64;
const ARENA_SIZE: u64 = 64 << 20;
const LITERALS_SIZE: u64 = 16 << 20;
/// What a function may use below the stack pointer without moving it.
const RED_ZONE: u64 = 128;

pub struct Areas {
    pub stack: Range<u64>,
    /// For the blocks that are allocated from here on.
    pub arena: Range<u64>,
    /// For copies of known text that callees are given.
    pub literals: Range<u64>,
    /// A page for what the engine keeps on each path, such as the positions of files.
    pub state: u64,
    /// Nothing is mapped here, so these addresses can stand for what the library has.
    pub spare: u64,
}

impl Areas {
    pub fn stream_variables(&self) -> [u64; 3] {
        [0, 1, 2].map(|descriptor| self.spare + 16 * descriptor)
    }
}

pub fn snapshot(process: &mut Process) -> (Image, Areas) {
    let (mut image, places) = (process.memory().image().clone(), process.places.clone());
    let arena = process.heap.used().end.next_multiple_of(PAGE);
    let (literals, stack) = (places.buffers.end - LITERALS_SIZE..places.buffers.end, places.stack.clone());
    let areas = Areas {
        stack: stack.clone(),
        arena: arena..places.heap.end.min(arena + ARENA_SIZE),
        state: literals.start - PAGE,
        spare: literals.start - 2 * PAGE,
        literals: literals.clone(),
    };
    let mut map = |name: &str, range: Range<u64>, writable, executable| {
        let mapped: Extents = image.segments().iter().map(|segment| segment.range.clone()).collect();
        let mut from = range.start;
        for taken in mapped.within(&range).chain(std::iter::once(range.end..range.end)) {
            if from < taken.start {
                image.map(Segment { name: name.to_owned(), range: from..taken.start, writable, executable });
            }
            from = taken.end;
        }
    };
    map("stack", stack.clone(), true, true);
    map("heap", places.heap.start..areas.arena.end, true, true);
    map("thread", places.thread, true, false);
    map("literals", literals, false, false);
    map("state", areas.state..areas.state + PAGE, true, false);

    // What earlier calls left below the stack pointer is junk that looks like pointers.
    let pointer = Some(process.emulator.get(Slot::SP)).filter(|pointer| stack.contains(pointer));
    let dead = stack.start..pointer.map_or(stack.start, |pointer| (pointer - RED_ZONE) & !(PAGE - 1));
    let mut pages = process.memory().mapped();
    let written = process.memory().written(&dead);
    pages.extend(written.iter().map(|&(address, _)| address & !(PAGE - 1)..(address | (PAGE - 1)) + 1));
    for range in Extents::from_iter(pages).ranges() {
        map("", range.clone(), true, true);
    }
    for (address, bytes) in written {
        image.patch(address, bytes);
    }
    for (address, name) in process.take_gates().into_iter().chain(process.bound_functions()) {
        image.add_import(&name, address);
    }
    for (name, address) in super::STREAM_NAMES.into_iter().zip(areas.stream_variables()) {
        image.add_imported_pointer(name, address);
    }
    image.mark_paused_program();
    (image, areas)
}
