//! Paged memory over an image. A page is filled when it is first touched, and each byte remembers being written.

use crate::Image;
use rustc_hash::FxHashMap;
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
pub type Surroundings = Box<dyn Fn(u64, &mut [u8; PAGE_SIZE]) -> bool>;

struct Page {
    bytes: [u8; PAGE_SIZE],
    marks: [u8; PAGE_SIZE],
    address: u64,
    is_of_image: bool,
    is_written: bool,
}

/// Permissions are not enforced, and a page that is partly in the image is mapped as a whole.
pub struct Memory {
    image: Image,
    surroundings: Surroundings,
    /// Boxed, since growing the list must not copy the pages.
    pages: Vec<Box<Page>>,
    indexes: FxHashMap<u64, usize>,
    /// Page numbers with their indexes, each at its number modulo the length.
    recent: [(u64, usize); RECENT_PAGES],
    most_pages: usize,
    /// A byte that an instruction was decoded from has been written since.
    pub(super) code_changed: bool,
}

impl Memory {
    /// Touching more than `most_pages` pages faults.
    pub fn new(image: &Image, surroundings: Surroundings, most_pages: usize) -> Memory {
        let (pages, indexes, recent) = (Vec::new(), FxHashMap::default(), [(u64::MAX, 0); RECENT_PAGES]);
        Memory { image: image.clone(), surroundings, pages, indexes, recent, most_pages, code_changed: false }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// Undoes every write, and changes what lies outside the image.
    pub fn reset(&mut self, surroundings: Surroundings) {
        self.surroundings = surroundings;
        self.pages.retain(|page| page.is_of_image || page.marks.iter().fold(0, |all, mark| all | mark) & DECODED != 0);
        for page in self.pages.iter_mut().filter(|page| page.is_written) {
            self.code_changed |= page.marks.iter().fold(false, |any, &mark| any | (mark == WRITTEN | DECODED));
            page.marks.iter_mut().for_each(|mark| *mark &= !WRITTEN);
            page.is_written = false;
            fill_from_image(&self.image, page);
        }
        self.pages.retain(|page| page.is_of_image);
        self.indexes = self.pages.iter().enumerate().map(|(index, page)| (page_number(page.address), index)).collect();
        self.recent.fill((u64::MAX, 0));
    }

    #[inline(always)]
    fn page(&mut self, address: u64) -> Option<usize> {
        let number = page_number(address);
        match self.recent[number as usize % RECENT_PAGES] {
            (found, index) if found == number => Some(index),
            _ => self.find_page(number),
        }
    }

    #[cold]
    fn find_page(&mut self, number: u64) -> Option<usize> {
        let index = match self.indexes.get(&number) {
            Some(&index) => index,
            None if self.pages.len() >= self.most_pages => return None,
            None => {
                let (address, bytes) = (number * PAGE_SIZE as u64, [0; PAGE_SIZE]);
                let mut page = Box::new(Page { bytes, marks: bytes, address, is_of_image: false, is_written: false });
                page.is_of_image = fill_from_image(&self.image, &mut page);
                if !page.is_of_image && !(self.surroundings)(address, &mut page.bytes) {
                    return None;
                }
                self.indexes.insert(number, self.pages.len());
                self.pages.push(page);
                self.pages.len() - 1
            }
        };
        self.recent[number as usize % RECENT_PAGES] = (number, index);
        Some(index)
    }

    /// A little-endian value of 1 to 8 bytes.
    #[inline(always)]
    pub fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        let index = self.page(address)?;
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
        self.image.record(address, bytes.into());
        (0..bytes)
            .try_rfold(0, |word, offset| Some(word << 8 | u64::from(self.peek(address.wrapping_add(offset.into()))?)))
    }

    fn peek(&mut self, address: u64) -> Option<u8> {
        self.page(address).map(|index| self.pages[index].bytes[address as usize % PAGE_SIZE])
    }

    #[inline(always)]
    pub fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        let (index, offset) = (self.page(address)?, address as usize % PAGE_SIZE);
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

    #[cold]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        for (offset, &byte) in (0..).zip(bytes) {
            let address = address.wrapping_add(offset);
            let (index, offset) = (self.page(address)?, address as usize % PAGE_SIZE);
            let page = &mut self.pages[index];
            self.code_changed |= page.marks[offset] & DECODED != 0;
            (page.bytes[offset], page.is_written) = (byte, true);
            page.marks[offset] |= WRITTEN;
        }
        Some(())
    }

    fn is_written(&mut self, address: u64) -> bool {
        self.page(address).is_some_and(|index| self.pages[index].marks[address as usize % PAGE_SIZE] & WRITTEN != 0)
    }

    /// Code is what the image holds, and what the program has written.
    pub fn holds_code(&mut self, address: u64) -> bool {
        self.image.segment_at(address).is_some() || self.is_written(address)
    }

    /// Fills `buffer` as far as memory is mapped, and gives that length. [`Memory::mark_decoded`] records the read.
    pub(super) fn fetch(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        let bytes = (0..).map_while(|offset| self.peek(address.wrapping_add(offset)));
        buffer.iter_mut().zip(bytes).map(|(slot, byte)| *slot = byte).count()
    }

    pub(super) fn mark_decoded(&mut self, address: u64, length: u64) {
        self.image.record(address, length);
        for address in (0..length).map(|offset| address.wrapping_add(offset)) {
            if let Some(index) = self.page(address) {
                self.pages[index].marks[address as usize % PAGE_SIZE] |= DECODED;
            }
        }
    }

    pub(super) fn forget_decoded(&mut self) {
        self.pages.iter_mut().flat_map(|page| &mut page.marks).for_each(|mark| *mark &= !DECODED);
        self.code_changed = false;
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// The written bytes outside `ignored`, as runs in order of address. A run never crosses a page.
    pub fn written(&self, ignored: &Range<u64>) -> Vec<(u64, &[u8])> {
        let mut runs = Vec::new();
        for page in self.pages.iter().filter(|page| page.is_written && !ignored.contains(&page.address)) {
            let mut offset = 0;
            for run in page.marks.chunk_by(|a, b| (a ^ b) & WRITTEN == 0) {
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
