//! Mapping, unmapping and protecting. Every range is widened to whole pages.

use super::{Memory, PAGE_SIZE, page_number};
use std::collections::BTreeMap;
use std::ops::{BitOr, Range};

const PAGE: u64 = PAGE_SIZE as u64;

/// What a page allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access(u8);

impl Access {
    pub const NONE: Access = Access(0);
    pub const READ: Access = Access(1);
    pub const WRITE: Access = Access(2);
    pub const EXECUTE: Access = Access(4);
    pub const READ_WRITE: Access = Access(3);
    pub const ALL: Access = Access(7);

    /// The bits are those of `mmap`.
    pub const fn from_bits(bits: u64) -> Access {
        Access((bits & 7) as u8)
    }

    pub const fn has(self, other: Access) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Access {
    type Output = Access;

    fn bitor(self, other: Access) -> Access {
        Access(self.0 | other.0)
    }
}

/// What a page holds when it is first touched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Backing {
    /// The image or its surroundings.
    Beneath,
    Zero,
    /// It has been unmapped.
    Nothing,
}

#[derive(Clone, Copy)]
pub(super) struct Region {
    end: u64,
    pub access: Access,
    pub backing: Backing,
}

/// Disjoint regions by their starts.
#[derive(Clone, Default)]
pub(super) struct Regions(BTreeMap<u64, Region>);

impl Regions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn at(&self, address: u64) -> Option<Region> {
        self.0.range(..=address).next_back().map(|(_, &region)| region).filter(|region| address < region.end)
    }

    fn split(&mut self, address: u64) {
        if let Some((_, lower)) = self.0.range_mut(..address).next_back().filter(|(_, region)| address < region.end) {
            let upper = *lower;
            lower.end = address;
            self.0.insert(address, upper);
        }
    }

    fn set(&mut self, range: Range<u64>, access: Access, backing: Backing) {
        self.split(range.start);
        self.split(range.end);
        while let Some((&start, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&start);
        }
        self.0.insert(range.start, Region { end: range.end, access, backing });
    }
}

fn whole_pages(range: Range<u64>) -> Option<Range<u64>> {
    let end = range.end.checked_next_multiple_of(PAGE).unwrap_or(!(PAGE - 1));
    Some(range.start & !(PAGE - 1)..end).filter(|pages| !range.is_empty() && !pages.is_empty())
}

impl Memory {
    /// Puts zeroed pages in place of whatever is there.
    pub fn map(&mut self, range: Range<u64>, access: Access) {
        self.replace(range, access, Backing::Zero);
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        self.replace(range, Access::NONE, Backing::Nothing);
    }

    fn replace(&mut self, range: Range<u64>, access: Access, backing: Backing) {
        let Some(range) = whole_pages(range) else { return };
        for number in self.touched_in(&range) {
            let Some(index) = self.indexes.remove(&number) else { continue };
            self.code_changed |= self.pages.swap_remove(index).has_decoded;
            if let Some(moved) = self.pages.get(index) {
                self.indexes.insert(page_number(moved.address), index);
            }
        }
        self.regions.set(range, access, backing);
        self.forget_recent();
    }

    /// Changes nothing, and gives false, if part of the range is not mapped.
    pub fn protect(&mut self, range: Range<u64>, access: Access) -> bool {
        let Some(range) = whole_pages(range) else { return true };
        let (mut parts, mut start) = (Vec::<(Range<u64>, Backing)>::new(), range.start);
        while start < range.end {
            if self.access_at(start).is_none() {
                return false;
            }
            let (end, backing) = match self.regions.at(start) {
                Some(region) => (region.end.min(range.end), region.backing),
                None => (start + PAGE, Backing::Beneath),
            };
            match parts.last_mut() {
                Some((part, last)) if *last == backing => part.end = end,
                _ => parts.push((start..end, backing)),
            }
            start = end;
        }
        parts.into_iter().for_each(|(part, backing)| self.regions.set(part, access, backing));
        for number in self.touched_in(&range) {
            let page = &mut self.pages[self.indexes[&number]];
            self.code_changed |= page.has_decoded && !access.has(Access::EXECUTE);
            page.access = Some(access);
        }
        self.forget_recent();
        true
    }

    /// Enforces what the file says of its segments. A page that two of them share allows what either does.
    pub fn protect_as_image(&mut self) {
        let mut last = (0, Access::NONE);
        for segment in self.image.clone().segments() {
            let bits = 1 | u64::from(segment.writable) << 1 | u64::from(segment.executable) << 2;
            let (range, mut access) = (segment.range.clone(), Access::from_bits(bits));
            self.protect(range.clone(), access);
            if last.0 == page_number(range.start) {
                self.protect(range.start..range.start + 1, access | last.1);
            }
            if last.0 == page_number(range.end - 1) {
                access = access | last.1;
            }
            last = (page_number(range.end - 1), access);
        }
    }

    /// What has been mapped as zeros, and can be read.
    pub fn mapped(&self) -> Vec<Range<u64>> {
        let own = self.regions.0.iter().filter(|(_, it)| it.backing == Backing::Zero && it.access != Access::NONE);
        own.map(|(&start, region)| start..region.end).collect()
    }

    /// `None` where nothing is mapped.
    pub fn access_at(&self, address: u64) -> Option<Access> {
        let page = address & !(PAGE - 1);
        match self.regions.at(address) {
            Some(region) => Some(region.access).filter(|_| region.backing != Backing::Nothing),
            None if self.segment_in(&(page..page.saturating_add(PAGE))).is_some() => Some(Access::ALL),
            None => (self.surroundings)(page, &mut [0; PAGE_SIZE]).then_some(Access::ALL),
        }
    }

    /// The lowest free place in `within`, which must be clear of the surroundings. `alignment` is at least a page.
    pub fn find_free(&self, size: u64, alignment: u64, within: Range<u64>) -> Option<u64> {
        let (size, mut start) = (size.max(1).checked_next_multiple_of(PAGE)?, within.start);
        loop {
            start = start.checked_next_multiple_of(alignment)?;
            let wanted = start..start.checked_add(size).filter(|&end| end <= within.end)?;
            let regions = self.regions.0.range(..wanted.end).rev().map(|(_, region)| region);
            let mut overlapping = regions.take_while(|region| region.end > wanted.start);
            let obstacle = overlapping.find(|region| region.backing != Backing::Nothing).map(|region| region.end);
            match obstacle.or_else(|| self.segment_in(&wanted)) {
                Some(end) => start = end,
                None => return Some(start),
            }
        }
    }

    /// The end of the first segment that overlaps `range`.
    fn segment_in(&self, range: &Range<u64>) -> Option<u64> {
        let segments = self.image.segments();
        let next = segments.get(segments.partition_point(|segment| segment.range.end <= range.start))?;
        Some(next.range.end).filter(|_| next.range.start < range.end)
    }

    /// The numbers of the pages in a range that have been filled.
    fn touched_in(&self, range: &Range<u64>) -> Vec<u64> {
        let numbers = page_number(range.start)..page_number(range.end);
        if numbers.end - numbers.start < self.pages.len() as u64 {
            return numbers.filter(|number| self.indexes.contains_key(number)).collect();
        }
        self.pages.iter().map(|page| page_number(page.address)).filter(|number| numbers.contains(number)).collect()
    }
}
