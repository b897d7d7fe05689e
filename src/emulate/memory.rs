//! Paged memory over an image. A page is filled when it is first touched, and each byte remembers being written.
//!
//! At first the image and its surroundings allow every access. Mapping, unmapping and protecting lay *regions* over
//! them, whose permissions are enforced.

mod regions;
#[cfg(test)]
mod tests;

pub use regions::Access;

use crate::Image;
use regions::{Backing, Regions};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

pub const PAGE_SIZE: usize = 4096;
const RECENT_PAGES: usize = 256;

/// The marks of one byte.
const WRITTEN: u8 = 1;
const DECODED: u8 = 2;

const fn in_every_byte(mark: u8) -> u64 {
    u64::from_ne_bytes([mark; 8])
}

/// Fills the page at an address outside the image, or says that nothing is there.
pub type Surroundings = std::rc::Rc<dyn Fn(u64, &mut [u8; PAGE_SIZE]) -> bool>;

#[derive(Clone)]
struct Page {
    bytes: [u8; PAGE_SIZE],
    marks: [u8; PAGE_SIZE],
    address: u64,
    is_of_image: bool,
    is_written: bool,
    has_decoded: bool,
    /// `None` outside every region.
    access: Option<Access>,
}

/// Page numbers with their indexes, each at its number modulo the length.
type Recent = [(u64, usize); RECENT_PAGES];
const NONE_RECENT: Recent = [(u64::MAX, 0); RECENT_PAGES];

/// A page that is partly in the image is mapped as a whole.
#[derive(Clone)]
pub struct Memory {
    image: Image,
    surroundings: Surroundings,
    /// Boxed, since growing the list must not copy the pages.
    pages: Vec<Box<Page>>,
    indexes: FxHashMap<u64, usize>,
    /// A page is listed only where its permissions let it be, so a hit needs no further test.
    readable: Recent,
    writable: Recent,
    regions: Regions,
    /// Pages that overlap these are never listed as readable, so that each load from them is seen.
    watched: Vec<Range<u64>>,
    watched_reads: BTreeSet<u64>,
    most_pages: usize,
    /// The address and kind of the last load or store that failed.
    pub last_fault: (u64, Access),
    /// A byte that an instruction was decoded from has been written since.
    pub(super) code_changed: bool,
}

impl Memory {
    /// Touching more than `most_pages` pages faults.
    pub fn new(image: &Image, surroundings: Surroundings, most_pages: usize) -> Memory {
        Memory {
            image: image.clone(),
            surroundings,
            pages: Vec::new(),
            indexes: FxHashMap::default(),
            readable: NONE_RECENT,
            writable: NONE_RECENT,
            regions: Regions::default(),
            watched: Vec::new(),
            watched_reads: BTreeSet::new(),
            most_pages,
            last_fault: (0, Access::NONE),
            code_changed: false,
        }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// Undoes every write and mapping, and changes what lies outside the image.
    pub fn reset(&mut self, surroundings: Surroundings) {
        (self.surroundings, self.watched, self.watched_reads) = (surroundings, Vec::new(), BTreeSet::new());
        self.code_changed |= !std::mem::take(&mut self.regions).is_empty();
        self.code_changed |= self.pages.iter().any(|page| page.has_decoded && !page.is_of_image);
        self.pages.retain(|page| page.is_of_image);
        self.pages.iter_mut().for_each(|page| page.access = None);
        for page in self.pages.iter_mut().filter(|page| page.is_written) {
            self.code_changed |= page.marks.iter().fold(false, |any, &mark| any | (mark == WRITTEN | DECODED));
            page.marks.iter_mut().for_each(|mark| *mark &= !WRITTEN);
            page.is_written = false;
            fill_from_image(&self.image, page);
        }
        self.indexes = self.pages.iter().enumerate().map(|(index, page)| (page_number(page.address), index)).collect();
        self.forget_recent();
    }

    fn forget_recent(&mut self) {
        (self.readable, self.writable) = (NONE_RECENT, NONE_RECENT);
    }

    #[inline(always)]
    fn readable_page(&mut self, address: u64) -> Option<usize> {
        let number = page_number(address);
        match self.readable[number as usize % RECENT_PAGES] {
            (found, index) if found == number => Some(index),
            _ => self.page_allowing(address, Access::READ),
        }
    }

    #[inline(always)]
    fn writable_page(&mut self, address: u64) -> Option<usize> {
        let number = page_number(address);
        match self.writable[number as usize % RECENT_PAGES] {
            (found, index) if found == number => Some(index),
            _ => self.page_allowing(address, Access::WRITE),
        }
    }

    /// `wanted` is reading or writing.
    #[cold]
    fn page_allowing(&mut self, address: u64, wanted: Access) -> Option<usize> {
        // On x86, a page that allows anything can be read.
        let allows = |access: Access| if wanted == Access::READ { access != Access::NONE } else { access.has(wanted) };
        let Some(index) = self.page(address).filter(|&index| self.pages[index].access.is_none_or(allows)) else {
            self.last_fault = (address, wanted);
            return None;
        };
        let page = self.pages[index].address;
        let watched = self.watched.iter().find(|range| range.start < page + PAGE_SIZE as u64 && page < range.end);
        if let Some(range) = watched.filter(|_| wanted == Access::READ) {
            self.watched_reads.extend(range.contains(&address).then_some(address));
            return Some(index);
        }
        let (number, recent) = (page_number(address), [&mut self.readable, &mut self.writable]);
        recent[usize::from(wanted == Access::WRITE)][number as usize % RECENT_PAGES] = (number, index);
        Some(index)
    }

    /// Whatever its permissions.
    fn page(&mut self, address: u64) -> Option<usize> {
        let number = page_number(address);
        match self.readable[number as usize % RECENT_PAGES] {
            (found, index) if found == number => Some(index),
            _ => self.indexes.get(&number).copied().or_else(|| self.add_page(number)),
        }
    }

    #[cold]
    fn add_page(&mut self, number: u64) -> Option<usize> {
        let (address, bytes) = (number * PAGE_SIZE as u64, [0; PAGE_SIZE]);
        let region = self.regions.at(address);
        let backing = region.map_or(Backing::Beneath, |region| region.backing);
        if self.is_full() || backing == Backing::Nothing {
            return None;
        }
        let mut page = Box::new(Page {
            bytes,
            marks: bytes,
            address,
            is_of_image: false,
            is_written: false,
            has_decoded: false,
            access: region.map(|region| region.access),
        });
        if backing == Backing::Beneath {
            page.is_of_image = fill_from_image(&self.image, &mut page);
            if !page.is_of_image && !(self.surroundings)(address, &mut page.bytes) {
                return None;
            }
        }
        self.indexes.insert(number, self.pages.len());
        self.pages.push(page);
        Some(self.pages.len() - 1)
    }

    /// Notes the loads from a range, which are slower for it. No two such ranges may share a page.
    pub fn watch_reads(&mut self, range: Range<u64>) {
        self.watched.push(range);
        self.forget_recent();
    }

    pub fn take_watched_reads(&mut self) -> BTreeSet<u64> {
        std::mem::take(&mut self.watched_reads)
    }

    /// Whether the byte is part of an instruction that has been decoded, as a rule to be run.
    pub fn is_decoded(&mut self, address: u64) -> bool {
        self.page(address).is_some_and(|index| self.pages[index].marks[address as usize % PAGE_SIZE] & DECODED != 0)
    }

    /// No further page can be touched.
    pub fn is_full(&self) -> bool {
        self.pages.len() >= self.most_pages
    }

    /// A little-endian value of 1 to 8 bytes.
    #[inline(always)]
    pub fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        let index = self.readable_page(address)?;
        let page = &self.pages[index];
        if self.image.is_recording() && page.is_of_image {
            self.image.record(address, bytes.into());
        }
        let Some(word) = page.bytes[address as usize % PAGE_SIZE..].first_chunk::<8>() else {
            return self.load_bytewise(address, bytes);
        };
        // A load wider than the store before it would stall the host.
        Some(match bytes {
            8 => u64::from_le_bytes(*word),
            4 => u32::from_le_bytes([word[0], word[1], word[2], word[3]]).into(),
            1 => word[0].into(),
            _ => u64::from_le_bytes(*word) & crate::ir::mask(8 * bytes),
        })
    }

    #[cold]
    fn load_bytewise(&mut self, address: u64, bytes: u8) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word[..bytes.into()]).map(|()| u64::from_le_bytes(word))
    }

    /// Fills all of `buffer`, or fails.
    pub fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.image.record(address, buffer.len() as u64);
        for (address, _) in pieces(address, buffer.len()) {
            self.readable_page(address)?;
        }
        self.peek(address, buffer);
        Some(())
    }

    /// Fills `buffer` as far as memory is mapped, whatever its permissions, and gives that length. Not recorded.
    pub fn peek(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        for (address, piece) in pieces(address, buffer.len()) {
            let Some(index) = self.page(address) else { return piece.start };
            let source = &self.pages[index].bytes[address as usize % PAGE_SIZE..][..piece.len()];
            buffer[piece].copy_from_slice(source);
        }
        buffer.len()
    }

    #[inline(always)]
    pub fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        let (index, offset) = (self.writable_page(address)?, address as usize % PAGE_SIZE);
        let page = &mut *self.pages[index];
        let done = match bytes {
            8 => page.overwrite::<8>(offset, value),
            4 => page.overwrite::<4>(offset, value),
            2 => page.overwrite::<2>(offset, value),
            1 => page.overwrite::<1>(offset, value),
            _ => false,
        };
        if done { Some(()) } else { self.write(address, &value.to_le_bytes()[..bytes.into()]) }
    }

    /// As [`Memory::store`], but it does nothing and gives false if the bytes are code or cross a page.
    #[inline(always)]
    pub(super) fn store_data<const N: usize>(&mut self, address: u64, value: u64) -> bool {
        self.writable_page(address)
            .is_some_and(|index| self.pages[index].overwrite::<N>(address as usize % PAGE_SIZE, value))
    }

    /// Writes all of `bytes`, or none.
    #[cold]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        for (address, _) in pieces(address, bytes.len()) {
            self.writable_page(address)?;
        }
        self.poke(address, bytes)
    }

    /// Writes whatever the permissions, as the system does.
    pub fn poke(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        for (address, piece) in pieces(address, bytes.len()) {
            let (index, offset) = (self.page(address)?, address as usize % PAGE_SIZE);
            let (page, span) = (&mut *self.pages[index], offset..offset + piece.len());
            let (old, marks, new) = (&mut page.bytes[span.clone()], &mut page.marks[span], &bytes[piece]);
            if page.has_decoded {
                let changes_code = |at: usize| marks[at] & DECODED != 0 && old[at] != new[at];
                self.code_changed |= (0..new.len()).any(changes_code);
            }
            old.copy_from_slice(new);
            marks.iter_mut().for_each(|mark| *mark |= WRITTEN);
            page.is_written = true;
        }
        Some(())
    }

    pub fn is_written(&mut self, address: u64) -> bool {
        self.page(address).is_some_and(|index| self.pages[index].marks[address as usize % PAGE_SIZE] & WRITTEN != 0)
    }

    /// Code is what an executable region holds. Outside regions, it is the image and what the program has written.
    pub fn holds_code(&mut self, address: u64) -> bool {
        match self.page(address).and_then(|index| self.pages[index].access) {
            Some(access) => access.has(Access::EXECUTE),
            None if self.regions.at(address).is_some() => false,
            None => self.image.segment_at(address).is_some() || self.is_written(address),
        }
    }

    /// Fills `buffer` as far as memory is mapped, and gives that length. [`Memory::mark_decoded`] records the read.
    pub(super) fn fetch(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        self.peek(address, buffer)
    }

    pub(super) fn mark_decoded(&mut self, address: u64, length: u64) {
        self.image.record(address, length);
        for (address, piece) in pieces(address, length as usize) {
            if let Some(index) = self.page(address) {
                let page = &mut self.pages[index];
                page.marks[address as usize % PAGE_SIZE..][..piece.len()].iter_mut().for_each(|mark| *mark |= DECODED);
                page.has_decoded = true;
            }
        }
    }

    pub(super) fn forget_decoded(&mut self) {
        for page in self.pages.iter_mut().filter(|page| page.has_decoded) {
            page.marks.iter_mut().for_each(|mark| *mark &= !DECODED);
            page.has_decoded = false;
        }
        self.code_changed = false;
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// The written bytes outside `ignored`, as runs in order of address. A run never crosses a page.
    pub fn written(&self, ignored: &Range<u64>) -> Vec<(u64, &[u8])> {
        let mut runs = Vec::new();
        for page in self.pages.iter().filter(|page| page.is_written && !ignored.contains(&page.address)) {
            // Most pages have a few bytes written, and words are quicker to pass over.
            let words = page.marks.as_chunks::<8>().0;
            let has_written = |word: &[u8; 8]| u64::from_ne_bytes(*word) & in_every_byte(WRITTEN) != 0;
            let mut offset = 8 * words.iter().position(has_written).unwrap_or(0);
            let end = 8 * words.iter().rposition(has_written).map_or(0, |last| last + 1);
            for run in page.marks[offset..end].chunk_by(|a, b| (a ^ b) & WRITTEN == 0) {
                if run[0] & WRITTEN != 0 {
                    runs.push((page.address + offset as u64, &page.bytes[offset..offset + run.len()]));
                }
                offset += run.len();
            }
        }
        runs.sort_unstable_by_key(|&(address, _)| address);
        runs
    }
}

impl Page {
    /// Does nothing, and gives false, if the bytes cross into the next page or are code.
    #[inline(always)]
    fn overwrite<const N: usize>(&mut self, offset: usize, value: u64) -> bool {
        let Some(marks) = self.marks[offset..].first_chunk_mut::<N>() else { return false };
        let mut word = [0; 8];
        word[..N].copy_from_slice(marks);
        if u64::from_ne_bytes(word) & in_every_byte(DECODED) != 0 {
            return false;
        }
        *marks = [WRITTEN; N];
        self.bytes[offset..offset + N].copy_from_slice(&value.to_le_bytes()[..N]);
        self.is_written = true;
        true
    }
}

#[inline(always)]
fn page_number(address: u64) -> u64 {
    address / PAGE_SIZE as u64
}

/// Cuts an access at page boundaries: the address of each piece, and its place in the whole.
fn pieces(address: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut done = 0usize;
    std::iter::from_fn(move || {
        let (at, start) = (address.wrapping_add(done as u64), done);
        done = length.min(done.saturating_add(PAGE_SIZE - at as usize % PAGE_SIZE));
        (start < length).then_some((at, start..done))
    })
}

/// Whether any of the page is in the image.
fn fill_from_image(image: &Image, page: &mut Page) -> bool {
    let (start, last) = (page.address, page.address + (PAGE_SIZE as u64 - 1));
    let segments = &image.segments()[image.segments().partition_point(|segment| segment.range.end <= start)..];
    let count = segments.partition_point(|segment| segment.range.start <= last);
    page.bytes.fill(0);
    for segment in &segments[..count] {
        let (from, to) = (segment.range.start.max(start), (segment.range.end - 1).min(last));
        image.peek_into(from, &mut page.bytes[(from - start) as usize..=(to - start) as usize]);
    }
    count > 0
}
