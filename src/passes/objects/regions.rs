//! Decides where each of the image's objects begins and ends.
//!
//! Two claims that overlap become one object. So do two neighbours when an address may belong to either: an object
//! that is too large reads worse, but one that is too small is wrong.

use super::evidence::{LOWEST_GUESSED_ADDRESS, is_based_low};
use super::extents::{Reach, extent, is_function, is_loaders, string_size};
use crate::image::Image;
use crate::report::Assumption;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Any byte may happen to be printable, but seldom this many and then a zero.
const SHORTEST_GUESSED_STRING: u64 = 3;
const PAGE: usize = 4096;

/// Which words of an object are taken for addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pointers {
    /// None is used as one.
    #[default]
    Unused,
    /// Those that a relocation lists. A file that cannot move has none, so there also those that point to something.
    Relocated,
    /// Also those that look like one, because the code itself follows them.
    Followed,
}

#[derive(Clone, Copy, Default)]
pub struct Region {
    pub end: u64,
    pub is_written: bool,
    holds_pointers: bool,
}

pub struct Regions<'a> {
    pub image: &'a Image,
    /// Disjoint, by start.
    pub claimed: BTreeMap<u64, Region>,
    /// The words that hold addresses.
    pub pointers: BTreeMap<u64, u64>,
    /// The entries of jump tables. A switch tests them as numbers, so they must stay numbers.
    pub labels: BTreeSet<u64>,
    /// The targets of the words that only look like addresses.
    pub guessed: BTreeSet<u64>,
    /// The ranges whose ends were taken on trust, each with what gave it.
    trusted: BTreeSet<(u64, u64, &'static str)>,
    /// Addresses that may be one past the end of the object before them.
    ends: BTreeSet<u64>,
}

impl<'a> Regions<'a> {
    pub fn new(image: &'a Image) -> Regions<'a> {
        let (claimed, pointers, labels, guessed, trusted, ends) = Default::default();
        Regions { image, claimed, pointers, labels, guessed, trusted, ends }
    }

    /// The claimed ranges that come within `distance` of an address, from the last.
    fn near(&self, address: u64, distance: u64) -> impl Iterator<Item = Range<u64>> {
        let below = self.claimed.range(..=address.saturating_add(distance)).rev();
        below.map(|(&start, region)| start..region.end).take_while(move |it| it.end.saturating_add(distance) > address)
    }

    pub fn is_near_claim(&self, address: u64, distance: u64) -> bool {
        self.near(address, distance).next().is_some()
    }

    /// Whether something that a program would point to is at `address`.
    pub fn looks_meant(&self, address: u64) -> bool {
        self.is_near_claim(address, 0)
            || self.image.symbol_at(address).is_some_and(|symbol| symbol.address == address)
            || string_size(self.image, address).is_some_and(|size| size > SHORTEST_GUESSED_STRING)
            || (address.is_multiple_of(16) && is_function(self.image, address) && !address.is_multiple_of(0x1000))
    }

    /// Whether a number lies in the image's data. Round numbers are sizes and masks, wherever they point.
    pub fn lies_in_data(&self, value: u64) -> bool {
        let is_round = value.is_multiple_of(0x1_0000) || value.is_multiple_of(10_000) || value as u16 == u16::MAX;
        self.image.segment_at(value).is_some_and(|segment| {
            value > u32::MAX.into() || (!segment.executable && segment.range.start != self.image.base() && !is_round)
        })
    }

    /// The bytes that may be reached from `address`.
    pub fn extent(&mut self, address: u64, reach: Reach) -> Range<u64> {
        let (range, source) = extent(self.image, address, reach);
        self.trusted.extend(source.map(|source| (range.start, range.end, source)));
        range
    }

    /// Makes a range part of one object, and likewise whatever that points to.
    pub fn claim(&mut self, range: Range<u64>, is_written: bool, pointers: Pointers) {
        let mut pending = vec![(range, is_written, pointers)];
        while let Some((Range { mut start, end }, is_written, pointers)) = pending.pop() {
            let mut merged = Region { end, is_written, holds_pointers: pointers > Pointers::Unused };
            let (asked, mut searched) = (start..end, Vec::new());
            while let Some((&other, &region)) =
                self.claimed.range(..merged.end).next_back().filter(|(_, region)| region.end > start)
            {
                self.claimed.remove(&other);
                searched.extend(region.holds_pointers.then_some(other..region.end));
                start = start.min(other);
                merged.end = merged.end.max(region.end);
                merged.is_written |= region.is_written;
                merged.holds_pointers |= region.holds_pointers;
            }
            self.claimed.insert(start, merged);
            let mut targets = Vec::new();
            if merged.holds_pointers && searched.first() != Some(&(start..merged.end)) {
                targets = self.find_pointers(start..merged.end, Pointers::Unused);
            }
            if pointers == Pointers::Followed {
                targets.extend(self.find_pointers(asked, pointers));
            } else if pointers == Pointers::Relocated && !is_based_low(self.image) {
                // Among more words than these, some would look like addresses by chance.
                targets.extend(self.find_pointers(asked.start..asked.end.min(asked.start + PAGE as u64), pointers));
            }
            let empty = self.empty_string_among(&targets);
            self.trusted.extend(empty.map(|at| (at, at + 1, "string")));
            let extent = |target| if Some(target) == empty { target..target + 1 } else { self.handed_on(target) };
            pending.extend(targets.into_iter().map(extent).map(|range| (range, false, Pointers::Relocated)));
        }
    }

    /// A zero byte may begin any data, but in a table whose other entries are all strings it is the empty one.
    fn empty_string_among(&self, targets: &[u64]) -> Option<u64> {
        let image = self.image;
        let (strings, others): (Vec<u64>, Vec<u64>) = targets.iter().partition(|&&at| string_size(image, at).is_some());
        let &at = others.first()?;
        let is_empty = image.read(at, 1) == Some(0) && !image.is_writable(at) && image.symbol_at(at).is_none();
        (is_empty && strings.len() > 1 && others.iter().all(|&other| other == at)).then_some(at)
    }

    /// The extent of an address whose use is not known. It may be the end of an array, and not the start of anything.
    pub fn handed_on(&mut self, address: u64) -> Range<u64> {
        let image = self.image;
        let is_start = image.symbol_at(address).is_some() || image.import_at(address).is_some();
        let before = super::extents::variable_at(image, address.wrapping_sub(1)).filter(|it| it.end == address);
        match before {
            Some(variable) if !is_start && string_size(image, address).is_none() => variable.start..address + 1,
            _ if image.segment_at(address).is_none() && !is_start => {
                self.extent(address.wrapping_sub(1), Reach::Around).start..address + 1
            }
            _ => {
                self.ends.insert(address);
                self.extent(address, Reach::Onward)
            }
        }
    }

    /// Claims for an address that is only compared, and may have drifted. Gives an address in the object meant.
    pub fn claim_beside(&mut self, address: u64, drift: u64) -> u64 {
        // No array ends where a function or an import begins.
        let is_apart = self.image.import_at(address).is_some() || is_function(self.image, address);
        let near = self.near(address, drift.max(1)).filter(|_| !is_apart).reduce(|last, it| it.start..last.end);
        let range = near.unwrap_or_else(|| self.extent(address, Reach::Nothing));
        self.claim(range.clone(), false, Pointers::Unused);
        range.start
    }

    /// Joins each array to the object after it, if an address there may be its end.
    pub fn join_ends(&mut self) {
        while let Some(address) = self.ends.pop_first() {
            let before = self.claimed.range(..address).next_back().filter(|(_, region)| region.end == address);
            let Some((&start, _)) = before else { continue };
            let image = self.image;
            let is_apart = |at: u64| {
                image.import_at(at).is_some()
                    || is_function(image, at)
                    || string_size(image, at).is_some_and(|it| it > 2)
            };
            if address - start > u64::from(image.bits() / 8) && !is_apart(start) && !is_apart(address) {
                self.claim(start..address + 1, false, Pointers::Unused);
            }
        }
    }

    /// Notes the words of a range that hold addresses, and gives the targets of the new ones. `guesses` says which
    /// words count that no relocation lists.
    fn find_pointers(&mut self, range: Range<u64>, guesses: Pointers) -> Vec<u64> {
        let (image, size) = (self.image, self.image.bits() / 8);
        let last = range.start + self.contents(&range).len() as u64;
        let is_mapped = |target: u64| image.segment_at(target).is_some() || image.import_at(target).is_some();
        let mut targets = Vec::new();
        let words = (range.start..last).filter(|word| word + u64::from(size) <= range.end);
        let has_relocations = guesses == Pointers::Relocated && words.clone().any(|word| image.is_pointer(word));
        let is_relocatable = !image.relocated_words().is_empty() && !image.listed().has_run;
        // A guessed extent may run on through the loader's tables, which no array of the program's shares.
        let is_loaders = |address| image.segment_at(address).is_some_and(|it| is_loaders(&it.name));
        let is_own = !is_loaders(range.start);
        for word in words.filter(|&word| !(is_own && is_loaders(word))) {
            let is_listed = image.is_pointer(word);
            if !is_listed && (guesses == Pointers::Unused || has_relocations || !word.is_multiple_of(size.into())) {
                continue;
            }
            let Some(target) = image.read(word, size).filter(|it| *it != 0 && !self.labels.contains(it)) else {
                continue;
            };
            let is_address = match guesses {
                _ if is_listed => is_mapped(target) || is_mapped(target - 1),
                // In a file that is based at zero, any small number is mapped, and every pointer has a relocation.
                _ if target < LOWEST_GUESSED_ADDRESS && is_relocatable => false,
                Pointers::Followed => is_mapped(target),
                _ if target < LOWEST_GUESSED_ADDRESS || !is_mapped(target) => false,
                _ => self.looks_meant(target) || (size == 8 && self.lies_in_data(target)),
            };
            if is_address && self.pointers.insert(word, target).is_none() {
                self.guessed.extend((!is_listed && guesses == Pointers::Relocated).then_some(target));
                targets.push(target);
            }
        }
        targets
    }

    /// The bytes of a range, less the zeros at its end.
    pub fn contents(&self, range: &Range<u64>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for segment in self.image.segments() {
            let part = range.start.max(segment.range.start)..range.end.min(segment.range.end);
            for start in part.clone().step_by(PAGE) {
                let page = &mut [0; PAGE][..(part.end - start).min(PAGE as u64) as usize];
                self.image.read_into(start, page);
                if let Some(last) = page.iter().rposition(|&byte| byte != 0) {
                    bytes.resize((start - range.start) as usize, 0);
                    bytes.extend(&page[..=last]);
                }
            }
        }
        bytes
    }

    pub fn assumptions(&self) -> impl Iterator<Item = Assumption> {
        self.trusted.iter().map(|(start, end, source)| Assumption {
            kind: "object-bounds",
            text: format!("accesses through pointers into {start:#x}-{end:#x} stay inside that {source}"),
        })
    }
}
