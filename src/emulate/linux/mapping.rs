//! System calls on the address space.

use super::kernel_result;
use crate::emulate::files::{Errno, Node};
use crate::emulate::{Access, Guest, PAGE_SIZE, Process, Row};
use std::ops::Range;

const PAGE: u64 = PAGE_SIZE as u64;
const NO_MEMORY: Errno = Errno(12);
/// Mappings lie on the heap, where start-up keeps them, until it has grown this large.
const NEAR_LIMIT: u64 = 96 << 20;
const BREAK_ROOM: u64 = 32 << 20;
const MOST_SHARED: usize = 256;

const SHARED: u64 = 1;
const FIXED: u64 = 0x10;
const LOW: u64 = 0x40;
const FIXED_UNLESS_TAKEN: u64 = 0x10_0000;

#[derive(Clone, Default)]
pub struct Mappings {
    /// Where the area for `brk` starts, and where it ends now.
    program_break: Option<(u64, u64)>,
    /// Writable views of files, each with its offset in the file.
    shared: Vec<(Range<u64>, Node, u64)>,
    /// As for a 32-bit program that does not ask for a stack without code.
    pub reading_implies_running: bool,
}

pub const CALLS: &[Row] = &[
    ("mmap", 6, |process, [a, b, c, d, e, offset, ..]| map(process, [a, b, c, d, e], offset)),
    ("mmap2", 6, |process, [a, b, c, d, e, page, ..]| map(process, [a, b, c, d, e], page * PAGE)),
    ("old_mmap", 1, |process, [block, ..]| {
        let words: Vec<u64> = (0..6).map(|index| process.load(block + 4 * index, 4)).collect::<Option<_>>()?;
        map(process, *words.first_chunk()?, words[5])
    }),
    ("munmap", 2, |process, [start, size, ..]| {
        if !start.is_multiple_of(PAGE) || size == 0 {
            return kernel_result(Err(Errno::INVALID));
        }
        write_back(process, &(start..start.saturating_add(size)));
        process.memory().unmap(start..start.saturating_add(size));
        // Its place is not given out again, since a block of the heap must be writable.
        process.heap.forget(start);
        Some(0)
    }),
    ("mprotect", 3, |process, [start, size, protection, ..]| {
        let access = access(process, protection);
        process.linux.has_protected |= protection & 7 != 7;
        kernel_result(match start % PAGE {
            0 if process.memory().protect(start..start.saturating_add(size), access) => Ok(0),
            0 => Err(NO_MEMORY),
            _ => Err(Errno::INVALID),
        })
    }),
    ("msync", 2, |process, _| {
        write_back(process, &(0..0));
        Some(0)
    }),
    // A C library then copies the block itself.
    ("mremap", 3, |_, _| kernel_result(Err(NO_MEMORY))),
    ("madvise mlock munlock mlockall", 0, |_, _| Some(0)),
    ("brk", 1, |process, [wanted, ..]| move_break(process, wanted)),
];

fn access(process: &Process, protection: u64) -> Access {
    let access = Access::from_bits(protection);
    if process.linux.mappings.reading_implies_running && access.has(Access::READ) {
        access | Access::EXECUTE
    } else {
        access
    }
}

/// Gives where the break then is.
pub fn move_break(process: &mut Process, wanted: u64) -> Option<u64> {
    let (start, current) = match process.linux.mappings.program_break {
        Some(known) => known,
        None => process.allocate_pages(BREAK_ROOM).map(|start| (start, start))?,
    };
    let new = if (start..=start + BREAK_ROOM).contains(&wanted) { wanted } else { current };
    process.fill(new, 0, current.saturating_sub(new))?;
    process.linux.mappings.program_break = Some((start, new));
    Some(new)
}

/// Maps zeros away from the heap.
pub fn map_far(process: &mut Process, size: u64) -> Option<u64> {
    let area = if process.abi.bits == 64 { 0x7000_0000_0000..0x7f00_0000_0000 } else { 0x8000_0000..0xf000_0000 };
    let start = process.memory().find_free(size, PAGE, area)?;
    process.memory().map(start..start + size, Access::READ_WRITE);
    Some(start)
}

fn is_free(process: &mut Process, start: u64, size: u64) -> bool {
    let (places, end) = (process.places.clone(), start.saturating_add(size));
    let ours = [places.exit..places.thread.end, places.heap, places.buffers];
    ours.iter().all(|area| end <= area.start || area.end <= start)
        && process.memory().find_free(size, PAGE, start..end) == Some(start)
}

fn map(process: &mut Process, [hint, size, protection, flags, descriptor]: [u64; 5], offset: u64) -> Option<u64> {
    let anonymous = if process.abi.system == crate::types::System::Darwin { 0x1000 } else { 0x20 };
    let is_fixed = flags & (FIXED | FIXED_UNLESS_TAKEN) != 0;
    if size == 0 || !offset.is_multiple_of(PAGE) || is_fixed && !hint.is_multiple_of(PAGE) {
        return kernel_result(Err(Errno::INVALID));
    }
    let node = match process.files.get(descriptor) {
        _ if flags & anonymous != 0 => Node::Zero,
        Ok(file) => file.node,
        Err(error) => return kernel_result(Err(error)),
    };
    let (size, hint) = (size.checked_next_multiple_of(PAGE)?, hint & !(PAGE - 1));
    let top = if process.abi.bits == 64 { 1 << 47 } else { 1 << 32 };
    let start = match () {
        _ if flags & FIXED != 0 || hint != 0 && is_free(process, hint, size) => Some(hint),
        _ if is_fixed => return kernel_result(Err(Errno::EXISTS)),
        _ if flags & LOW != 0 => process.memory().find_free(size, PAGE, 0x4000_0000..0x6000_0000),
        _ if size.saturating_add(process.heap.used().end - process.places.heap.start) < NEAR_LIMIT => {
            process.heap.take_new(size, PAGE)
        }
        _ => map_far(process, size),
    };
    let Some(start) = start.filter(|start| start.saturating_add(size) <= top) else {
        return kernel_result(Err(NO_MEMORY));
    };

    let (range, access) = (start..start + size, access(process, protection));
    write_back(process, &range);
    process.memory().map(range.clone(), access);
    let contents = process.files.contents(node);
    let from = offset.min(contents.len() as u64);
    let bytes = &contents[from as usize..(from + size).min(contents.len() as u64) as usize];
    process.emulator.steps += bytes.len() as u64 / 8;
    process.memory().poke(start, bytes)?;
    if flags & SHARED != 0 && access.has(Access::WRITE) && matches!(node, Node::File(_)) {
        let shared = Some(&mut process.linux.mappings.shared).filter(|shared| shared.len() < MOST_SHARED)?;
        shared.push((range, node, offset));
    }
    Some(start)
}

/// Copies shared views to their files, and forgets those that `ending` overlaps.
fn write_back(process: &mut Process, ending: &Range<u64>) {
    for (view, node, offset) in process.linux.mappings.shared.clone() {
        let length = (process.files.contents(node).len() as u64).saturating_sub(offset).min(view.end - view.start);
        let mut bytes = vec![0; length as usize];
        process.emulator.steps += length / 8;
        if length > 0 && process.memory().read(view.start, &mut bytes).is_some() {
            process.files.overwrite(node, offset as usize, &bytes);
        }
    }
    process.linux.mappings.shared.retain(|(view, ..)| view.end <= ending.start || ending.end <= view.start);
}
