//! Cross-references: which code reads, writes or takes the address of which data, and where functions start.
//!
//! This is evidence, not proof. It comes from decoding the file's code in order, so it misses what is encrypted and
//! any address that is computed, and it may take data in a code section for an instruction.
//!
//! Nothing is worked out until it is asked for, and nothing that is read here goes into an excerpt. The first few
//! questions about a large file decode only the functions whose bytes could refer to the range in question.

mod anchors;
pub mod code;
mod fate;
mod pointers;
mod search;
mod starts;
mod sweep;
#[cfg(test)]
mod tests;

pub use fate::Fate;
pub use pointers::Pointer;

use crate::Image;
use code::Code;
use starts::Listing;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use sweep::{Findings, Site};

/// A search of the bytes costs about an eighth of a sweep, so after this many the sweep is the better buy.
const MOST_SEARCHES: u32 = 8;
/// The bytes of code that a sweep gets through in well under a millisecond.
const SMALL_FILE: u64 = 64 << 10;
/// The most bytes that one operand covers, but for those that save the processor's state.
const WIDEST_ACCESS: u64 = 64;

/// What an instruction does with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// It may read as well.
    Write,
    /// It takes the address as a value, perhaps from the global offset table. [`Xref::fate`] says what for.
    Address,
}

/// An instruction that names an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The instruction's own address.
    pub at: u64,
    /// The start of the function that holds it.
    pub function: u64,
    pub access: Access,
    /// The address named: the base, if there is an index.
    pub target: u64,
    /// How many bytes are read or written. Zero for [`Access::Address`].
    pub bytes: u8,
    /// A register is added to `target`.
    pub is_indexed: bool,
}

/// All that the file shows of a range of memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Uses {
    /// Sorted by target. A base below the range is not among them: ask about all of [`Xref::object_around`].
    pub references: Vec<Reference>,
    /// The words of data that point into it, but for the global offset table's.
    pub pointers: Vec<Pointer>,
    /// Other modules can look up some of it by name.
    pub is_exported: bool,
}

/// Where the variable that holds an address probably begins and ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// Between the nearest addresses that anything refers to. An array with a constant index is larger than this.
    pub narrow: Range<u64>,
    /// Between the nearest addresses that are taken or indexed from. This takes in the scalars after an array.
    pub wide: Range<u64>,
    /// A symbol gave the bounds, and the two ranges are the same.
    pub is_named: bool,
}

/// A direct call, or a jump to another function's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub at: u64,
    pub callee: u64,
}

/// What a sweep of all code finds.
struct Whole {
    /// Sorted by target.
    sites: Vec<Site>,
    functions: Vec<Range<u64>>,
    /// Sorted by place.
    calls: Vec<Call>,
}

pub struct Xref {
    code: Code,
    listing: OnceLock<Listing>,
    pointers: OnceLock<Vec<Pointer>>,
    whole: OnceLock<Whole>,
    calls_by_callee: OnceLock<Vec<Call>>,
    searches: AtomicU32,
}

impl crate::image::Index for Xref {}

impl Xref {
    /// The image's index, shared with its clones. An excerpt gives `None`: it has no evidence either way.
    pub fn of(image: &Image) -> Option<&Xref> {
        (!image.listed().is_excerpt).then(|| Xref::of_what_is_there(image))
    }

    /// For surveys that do no harm by missing something, so that an excerpt will do.
    pub fn of_what_is_there(image: &Image) -> &Xref {
        image.index(|image| Xref {
            code: Code::new(image),
            listing: OnceLock::new(),
            pointers: OnceLock::new(),
            whole: OnceLock::new(),
            calls_by_callee: OnceLock::new(),
            searches: AtomicU32::new(0),
        })
    }

    pub fn code(&self) -> &Code {
        &self.code
    }

    pub fn uses(&self, range: &Range<u64>) -> Uses {
        let near = self.sites_in(&(range.start.saturating_sub(WIDEST_ACCESS)..range.end));
        let mut sites: Vec<Site> = near
            .into_iter()
            .filter(|site| site.target.saturating_add(site.bytes.max(1).into()) > range.start)
            .collect();
        sites.sort_unstable();
        let references = sites.into_iter().map(|Site { target, at, access, bytes, is_indexed }| Reference {
            at,
            function: self.function_at(at).unwrap_or(at),
            access,
            target,
            bytes,
            is_indexed,
        });
        let pointers = self.pointers_into(range).iter().filter(|it| !pointers::is_in_offset_table(&self.code, it.slot));
        Uses {
            references: references.collect(),
            pointers: pointers.copied().collect(),
            is_exported: self.exports(range),
        }
    }

    /// What the code that follows does with the address that an instruction takes, or with the pointer that it loads.
    ///
    /// It looks into direct callees too, but for those of which `is_known` says that the caller can tell for itself.
    pub fn fate(&self, at: u64, is_known: &dyn Fn(u64) -> bool) -> Fate {
        fate::follow(&self.code, at, is_known)
    }

    /// `None` where nothing is mapped.
    pub fn object_around(&self, address: u64) -> Option<Bounds> {
        let image = &self.code.image;
        let segment = image.segment_at(address)?.range.clone();
        if let Some(symbol) = image.symbol_at(address).filter(|symbol| symbol.size > 0) {
            let range = symbol.address..symbol.address.saturating_add(symbol.size);
            return Some(Bounds { narrow: range.clone(), wide: range, is_named: true });
        }
        // Most neighbours are close, and a small window keeps the search to a few functions.
        let mut reach = 1 << 10;
        loop {
            let window =
                address.saturating_sub(reach).max(segment.start)..address.saturating_add(reach).min(segment.end);
            let bounds = self.bounds_within(address, &window);
            let is_cut = |edge: u64, window: u64, segment: u64| edge == window && window != segment;
            if !is_cut(bounds.wide.start, window.start, segment.start)
                && !is_cut(bounds.wide.end, window.end, segment.end)
            {
                return Some(bounds);
            }
            reach = reach.saturating_mul(64);
        }
    }

    /// Every function, sorted and disjoint. Each reaches to the next one or the end of its section.
    pub fn functions(&self) -> &[Range<u64>] {
        &self.whole().functions
    }

    /// The start of the function that holds an address.
    pub fn function_at(&self, address: u64) -> Option<u64> {
        self.function_around(address).map(|function| function.start)
    }

    /// The function that holds an address. Where the file gives its size, this costs no sweep.
    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        starts::around(&self.listing().sized, address).or_else(|| starts::around(self.functions(), address)).cloned()
    }

    /// The function that holds an address, if the file gives its size.
    pub fn sized_function_around(&self, address: u64) -> Option<&Range<u64>> {
        starts::around(&self.listing().sized, address)
    }

    /// The calls that a stretch of code makes, in order.
    pub fn calls_from(&self, code: &Range<u64>) -> &[Call] {
        within(&self.whole().calls, code, |call| call.at)
    }

    pub fn calls_to(&self, function: u64) -> &[Call] {
        let calls = self.calls_by_callee.get_or_init(|| {
            let mut calls = self.whole().calls.clone();
            calls.sort_unstable_by_key(|call| (call.callee, call.at));
            calls
        });
        within(calls, &(function..function.saturating_add(1)), |call| call.callee)
    }

    fn exports(&self, range: &Range<u64>) -> bool {
        let image = &self.code.image;
        let start = image.symbol_at(range.start).map_or(range.start, |symbol| symbol.address);
        !within(&image.listed().exports, &(start..range.end), |&address| address).is_empty()
    }

    fn bounds_within(&self, address: u64, window: &Range<u64>) -> Bounds {
        let cut = |range: &mut Range<u64>, edge: u64| match edge <= address {
            true => range.start = range.start.max(edge),
            false => range.end = range.end.min(edge),
        };
        let (mut narrow, mut wide) = (window.clone(), window.clone());
        let exports = within(&self.code.image.listed().exports, window, |&address| address).iter().copied();
        for base in self.pointers_into(window).iter().map(|pointer| pointer.target).chain(exports) {
            cut(&mut wide, base);
        }
        for site in self.sites_in(window) {
            cut(if site.is_indexed || site.access == Access::Address { &mut wide } else { &mut narrow }, site.target);
        }
        Bounds { narrow: narrow.start.max(wide.start)..narrow.end.min(wide.end), wide, is_named: false }
    }

    /// The instructions whose target is in a range. A search and a sweep give the same ones.
    fn sites_in(&self, range: &Range<u64>) -> Vec<Site> {
        let size: u64 = self.code.sections.iter().map(|section| section.end - section.start).sum();
        // What 32-bit position-independent code refers to does not show in its bytes.
        let is_worth_searching = self.whole.get().is_none() && size > SMALL_FILE && self.code.word() == 8;
        if is_worth_searching && self.searches.fetch_add(1, Relaxed) < MOST_SEARCHES {
            return self.search(range);
        }
        within(&self.whole().sites, range, |site| site.target).to_vec()
    }

    fn search(&self, range: &Range<u64>) -> Vec<Site> {
        let slots = self.pointers_into(range).iter().map(|pointer| pointer.slot);
        let slots = slots.filter(|&slot| pointers::is_in_offset_table(&self.code, slot));
        let slots = slots.map(|slot| slot..slot + 1).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let may_refer = |piece: &&Range<u64>| {
            [range].into_iter().chain(&slots).any(|range| search::may_refer(&self.code, piece, range))
        };
        let listing = self.listing();
        let mut sites = Findings::of(&self.code, listing, listing.pieces.iter().filter(may_refer)).sites;
        sites.retain(|site| range.contains(&site.target));
        sites
    }

    fn listing(&self) -> &Listing {
        self.listing.get_or_init(|| Listing::of(&self.code))
    }

    /// The words of data that point into a range, sorted by target. This takes no sweep of the code.
    pub fn pointers_into(&self, range: &Range<u64>) -> &[Pointer] {
        within(self.pointers.get_or_init(|| pointers::all(&self.code.image)), range, |pointer| pointer.target)
    }

    fn whole(&self) -> &Whole {
        self.whole.get_or_init(|| {
            let listing = self.listing();
            let mut findings = Findings::of(&self.code, listing, listing.pieces.iter());
            let functions = starts::functions(&self.code, listing, &findings, self.pointers_into(&(0..u64::MAX)));
            let is_tail_call = |jump: &Call| {
                starts::around(&functions, jump.callee)
                    .is_some_and(|it| it.start == jump.callee && !it.contains(&jump.at))
            };
            findings.calls.extend(findings.jumps.into_iter().filter(is_tail_call));
            findings.calls.sort_unstable();
            findings.sites.sort_unstable();
            Whole { sites: findings.sites, functions, calls: findings.calls }
        })
    }
}

/// The items of a sorted list whose key is in a range.
fn within<'a, T>(sorted: &'a [T], range: &Range<u64>, key: impl Fn(&T) -> u64) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|item| key(item) < range.start)..];
    &rest[..rest.partition_point(|item| key(item) < range.end)]
}
