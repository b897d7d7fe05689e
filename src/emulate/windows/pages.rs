//! Virtual memory as Windows shows it: allocations whose pages are reserved or committed, each with a protection.

use super::{Row, errors};
use crate::emulate::{Access, Guest, PAGE_SIZE, Process};
use std::ops::Range;

pub const PAGE: u64 = PAGE_SIZE as u64;
/// Allocations start at multiples of this.
pub const GRANULE: u64 = 0x1_0000;
const LARGEST_ALLOCATION: u64 = 1 << 34;
const LARGEST_ON_HEAP: u64 = 16 << 20;

pub const RESERVED: u64 = 0;
const NO_ACCESS: u64 = 1;
pub const READ_ONLY: u64 = 2;
pub const READ_WRITE: u64 = 4;
pub const EXECUTE_READ: u64 = 0x20;
pub const EXECUTE_READ_WRITE: u64 = 0x40;
const GUARD: u64 = 0x100;
const WRITABLE: u64 = 0xcc;
const EXECUTABLE: u64 = 0xf0;

const COMMIT: u64 = 0x1000;
const RESERVE: u64 = 0x2000;
const RELEASE: u64 = 0x8000;
const FREE: u64 = 0x1_0000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Private = 0x2_0000,
    Mapped = 0x4_0000,
    Image = 0x100_0000,
}

#[derive(Clone)]
pub struct Allocation {
    pub kind: Kind,
    first_protection: u64,
    /// Of each page.
    protections: Vec<u16>,
}

impl Allocation {
    pub fn size(&self) -> u64 {
        self.protections.len() as u64 * PAGE
    }
}

const INFORMATION: &str = "pp p p ddd";

pub const FUNCTIONS: &[Row] = &[
    ("VirtualAlloc", "ppdd", |process, [at, size, how, protection, ..]| {
        process.virtual_alloc(at, size, how, protection)
    }),
    ("VirtualAllocEx", "pppdd", |process, [_, at, size, how, protection, ..]| {
        process.virtual_alloc(at, size, how, protection)
    }),
    ("NtAllocateVirtualMemory", "ppppdd", |process, [_, at, _, size, how, protection, ..]| {
        let (wanted, length) = (process.load_word(at)?, process.load_word(size)?);
        let start = process.virtual_alloc(wanted, length, how, protection)?;
        if start == 0 {
            return Some(errors::STATUS_CONFLICTING_ADDRESSES);
        }
        process.store_word(at, start)?;
        process.store_word(size, (wanted % PAGE + length).next_multiple_of(PAGE)).map(|()| 0)
    }),
    ("VirtualFree", "ppd", |process, [at, size, how, ..]| process.virtual_free(at, size, how)),
    ("VirtualFreeEx", "pppd", |process, [_, at, size, how, ..]| process.virtual_free(at, size, how)),
    ("NtFreeVirtualMemory", "pppd", |process, [_, at, size, how, ..]| {
        let (at, size) = (process.load_word(at)?, process.load_word(size)?);
        process.virtual_free(at, size, how).map(errors::status)
    }),
    ("VirtualProtect", "ppdp", |process, [at, size, new, old, ..]| process.virtual_protect(at, size, new, old)),
    ("VirtualProtectEx", "pppdp", |process, [_, at, size, new, old, ..]| process.virtual_protect(at, size, new, old)),
    ("NtProtectVirtualMemory", "pppdp", |process, [_, at, size, new, old, ..]| {
        let (start, length) = (process.load_word(at)?, process.load_word(size)?);
        let pages = pages_of(start, length)?;
        process.store_word(at, pages.start)?;
        process.store_word(size, pages.end - pages.start)?;
        process.virtual_protect(start, length, new, old).map(errors::status)
    }),
    ("VirtualQuery", "ppp", |process, [at, result, ..]| process.virtual_query(at, result)),
    ("VirtualQueryEx", "pppp", |process, [_, at, result, ..]| process.virtual_query(at, result)),
    ("NtQueryVirtualMemory", "ppdppp", |process, [_, at, class, result, _, length, ..]| {
        let size = if class == 0 { process.virtual_query(at, result)? } else { 0 };
        process.put_optional(length, "p", size).map(|_| errors::status(size))
    }),
    ("VirtualLock VirtualUnlock", "pp", |_, _| Some(1)),
    ("FlushInstructionCache", "ppp", |_, _| Some(1)),
    ("NtFlushInstructionCache", "ppp", |_, _| Some(0)),
    ("IsBadReadPtr IsBadHugeReadPtr", "pp", |process, [at, size, ..]| Some(process.is_bad(at, size, Access::READ))),
    ("IsBadWritePtr IsBadHugeWritePtr", "pp", |process, [at, size, ..]| Some(process.is_bad(at, size, Access::WRITE))),
    ("IsBadCodePtr", "p", |process, [at, ..]| Some(process.is_bad(at, 1, Access::READ))),
    ("IsBadStringPtr*", "pp", |process, [at, ..]| Some((at == 0 || process.text(at).is_none()).into())),
    ("ReadProcessMemory", "ppppp", |process, [_, from, to, size, done, ..]| process.transfer(from, to, size, done)),
    ("WriteProcessMemory", "ppppp", |process, [_, to, from, size, done, ..]| process.transfer(from, to, size, done)),
    ("NtReadVirtualMemory", "ppppp", |process, [_, from, to, size, done, ..]| {
        process.transfer(from, to, size, done).map(errors::status)
    }),
    ("NtWriteVirtualMemory", "ppppp", |process, [_, to, from, size, done, ..]| {
        process.transfer(from, to, size, done).map(errors::status)
    }),
];

fn pages_of(start: u64, size: u64) -> Option<Range<u64>> {
    Some(start & !(PAGE - 1)..start.checked_add(size.max(1))?.checked_next_multiple_of(PAGE)?)
}

impl Process {
    pub(super) fn highest_address(&self) -> u64 {
        self.by_width(0x7ffe_ffff, 0x7fff_fffe_ffff)
    }

    /// Lists memory that exists already.
    pub(super) fn record_allocation(&mut self, range: Range<u64>, kind: Kind, protection: u64) {
        let protections = vec![protection as u16; (range.end - range.start).div_ceil(PAGE) as usize];
        self.emulator.steps += protections.len() as u64;
        self.windows.allocations.insert(range.start, Allocation { kind, first_protection: protection, protections });
    }

    /// Its start, and the allocation.
    pub(super) fn allocation_at(&mut self, address: u64) -> Option<(u64, &mut Allocation)> {
        let (&start, allocation) = self.windows.allocations.range_mut(..=address).next_back()?;
        (address - start < allocation.size()).then_some((start, allocation))
    }

    /// The first place in `within` that no allocation touches.
    fn room_for(&mut self, size: u64, within: Range<u64>) -> Option<u64> {
        let mut start = within.start;
        loop {
            self.emulator.steps += 1;
            let end = start.checked_add(size).filter(|&end| end <= within.end)?;
            match self.windows.allocations.range(..end).next_back().map(|(at, other)| at + other.size()) {
                Some(taken) if taken > start => start = taken.next_multiple_of(GRANULE),
                _ => return Some(start),
            }
        }
    }

    /// Zeroed memory at the first free place in `within`.
    pub(super) fn allocate_in(&mut self, within: Range<u64>, size: u64, kind: Kind, protection: u64) -> Option<u64> {
        let size = size.checked_next_multiple_of(PAGE).filter(|size| (1..=LARGEST_ALLOCATION).contains(size))?;
        let heap = self.places.heap.clone();
        let start = self.room_for(size, within).filter(|&start| start >= heap.end || start + size <= heap.start)?;
        self.set_up_allocation(start, size, kind, protection)
    }

    /// What a program asks for lies among its heap blocks if it is small, so that lifting sees it as one of them.
    fn allocate_private(&mut self, size: u64, protection: u64) -> Option<u64> {
        let size = size.checked_next_multiple_of(PAGE)?;
        match (size <= LARGEST_ON_HEAP).then(|| self.heap.take(size, GRANULE)).flatten() {
            Some((start, _)) => self.set_up_allocation(start, size, Kind::Private, protection),
            None => self.allocate_anywhere(size, Kind::Private, protection),
        }
    }

    fn set_up_allocation(&mut self, start: u64, size: u64, kind: Kind, protection: u64) -> Option<u64> {
        self.record_allocation(start..start + size, kind, protection);
        let access = self.access_for(protection);
        self.memory().map(start..start + size, access);
        Some(start)
    }

    pub(super) fn allocate_anywhere(&mut self, size: u64, kind: Kind, protection: u64) -> Option<u64> {
        self.allocate_in(
            self.by_width(0x200_0000..0x4000_0000, 0x200_0000_0000..0x400_0000_0000),
            size,
            kind,
            protection,
        )
    }

    fn access_for(&mut self, protection: u64) -> Access {
        if protection & GUARD != 0 || protection & 0xff <= NO_ACCESS {
            return Access::NONE;
        }
        let runs = protection & EXECUTABLE != 0 || !self.windows.prevents_execution;
        Access::from_bits(1 | u64::from(protection & WRITABLE != 0) << 1 | u64::from(runs) << 2)
    }

    /// Gives the protection that the first page had. `None` unless the pages lie in one allocation.
    pub(super) fn set_protection(&mut self, pages: Range<u64>, protection: u64) -> Option<u64> {
        let own = self.protections(&pages)?;
        let old = *own.first()?;
        own.fill(protection as u16);
        self.emulator.steps += (pages.end - pages.start) / PAGE;
        let access = self.access_for(protection);
        self.memory().protect(pages, access);
        Some(old.into())
    }

    fn protections(&mut self, pages: &Range<u64>) -> Option<&mut [u16]> {
        let (start, allocation) = self.allocation_at(pages.start)?;
        let last = usize::try_from((pages.end - start).div_ceil(PAGE)).ok()?;
        allocation.protections.get_mut(((pages.start - start) / PAGE) as usize..last)
    }

    /// A guard page faults once. Says whether the page was one.
    pub(super) fn disarm_guard(&mut self, address: u64) -> bool {
        let Some(page) = pages_of(address, 1) else { return false };
        let protection = self.protections(&page).map_or(0, |own| u64::from(own[0]));
        protection & GUARD != 0 && self.set_protection(page, protection & !GUARD).is_some()
    }

    fn virtual_alloc(&mut self, at: u64, size: u64, how: u64, protection: u64) -> Option<u64> {
        let committed = if how & COMMIT != 0 { protection } else { RESERVED };
        let start = match pages_of(at, size).filter(|_| size != 0 && (protection & 0xff).is_power_of_two()) {
            None => None,
            Some(_) if at == 0 => self.allocate_private(size, committed),
            Some(pages) if how & RESERVE != 0 => {
                let start = at & !(GRANULE - 1);
                let within = start.max(GRANULE)..pages.end.min(self.highest_address());
                self.allocate_in(within, pages.end - start, Kind::Private, committed)
            }
            Some(pages) => self.set_protection(pages.clone(), protection).map(|_| pages.start),
        };
        start.or_else(|| self.set_error(errors::INVALID_ADDRESS, 0))
    }

    pub(super) fn release(&mut self, start: u64) -> Option<()> {
        let allocation = self.windows.allocations.remove(&start)?;
        let range = start..start + allocation.size();
        match self.heap.release(start) {
            Some(()) => self.memory().map(range, Access::ALL),
            None => self.memory().unmap(range),
        }
        Some(())
    }

    fn virtual_free(&mut self, at: u64, size: u64, how: u64) -> Option<u64> {
        let own = self.allocation_at(at).filter(|(_, own)| own.kind == Kind::Private).map(|(_, own)| own.size());
        let done = own.and_then(|whole| {
            if how & RELEASE != 0 {
                return self.release(Some(at).filter(|_| size == 0)?);
            }
            let pages = pages_of(at, if size == 0 { whole } else { size })?;
            self.protections(&pages)?.fill(RESERVED as u16);
            self.memory().map(pages, Access::NONE);
            Some(())
        });
        if done.is_some() { Some(1) } else { self.set_error(errors::INVALID_ADDRESS, 0) }
    }

    /// The heap's own pages allow everything, always.
    fn is_plain_heap(&mut self, address: u64) -> bool {
        self.heap.used().contains(&address) && self.allocation_at(address).is_none()
    }

    fn virtual_protect(&mut self, at: u64, size: u64, new: u64, old: u64) -> Option<u64> {
        if self.is_bad(old, 4, Access::WRITE) != 0 || !(new & 0xff).is_power_of_two() {
            return self.set_error(errors::INVALID_PARAMETER, 0);
        }
        if self.is_plain_heap(at) {
            return self.put_fields(old, "d", &[EXECUTE_READ_WRITE]);
        }
        let pages = pages_of(at, size).filter(|pages| self.protections(pages).is_some_and(|own| !own.contains(&0)));
        match pages.and_then(|pages| self.set_protection(pages, new)) {
            // The result may lie in the pages that have just become read-only.
            Some(before) => self.memory().poke(old, &(before as u32).to_le_bytes()).map(|()| 1),
            None => self.set_error(errors::INVALID_ADDRESS, 0),
        }
    }

    fn virtual_query(&mut self, at: u64, result: u64) -> Option<u64> {
        let (page, highest) = (at & !(PAGE - 1), self.highest_address());
        if at > highest {
            return self.set_error(errors::INVALID_PARAMETER, 0);
        }
        let (is_plain_heap, heap) = (self.is_plain_heap(at), self.heap.used());
        let next = self.windows.allocations.range(page..).next().map_or(highest + 1, |(&start, _)| start);
        let next = if page < heap.start { next.min(heap.start) } else { next };
        let fields = match self.allocation_at(page) {
            _ if is_plain_heap => {
                let size = heap.end.next_multiple_of(PAGE).min(next) - page;
                [page, heap.start, READ_WRITE, size, COMMIT, READ_WRITE, Kind::Private as u64]
            }
            Some((start, allocation)) => {
                let rest = &allocation.protections[((page - start) / PAGE) as usize..];
                let (protection, alike) = (u64::from(rest[0]), rest.iter().take_while(|&&own| own == rest[0]).count());
                let state = if protection == RESERVED { RESERVE } else { COMMIT };
                [
                    page,
                    start,
                    allocation.first_protection,
                    alike as u64 * PAGE,
                    state,
                    protection,
                    allocation.kind as u64,
                ]
            }
            None => [page, 0, 0, next - page, FREE, NO_ACCESS, 0],
        };
        self.put_fields(result, INFORMATION, &fields).map(|_| self.by_width(28, 48))
    }

    fn is_bad(&mut self, at: u64, size: u64, wanted: Access) -> u64 {
        let mut pages = pages_of(at, size).unwrap_or(0..1).step_by(PAGE_SIZE);
        let is_bad = |page| {
            self.emulator.steps += 1;
            !self.memory().access_at(page).is_some_and(|access| access.has(wanted))
        };
        (size != 0 && pages.any(is_bad)).into()
    }

    /// Code may be written this way without being made writable first.
    fn transfer(&mut self, from: u64, to: u64, size: u64, done: u64) -> Option<u64> {
        match self.bytes(from, size).and_then(|bytes| self.memory().poke(to, &bytes)) {
            Some(()) => self.put_optional(done, "p", size),
            None => self.set_error(errors::PARTIAL_COPY, 0),
        }
    }
}
