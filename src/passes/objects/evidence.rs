//! Whether a constant that the code never accesses through is an address all the same.
//!
//! In a file that loads at a high address, few numbers happen to lie in the image, so lying in its data is enough.
//! A position-independent file starts at zero, where most small numbers do. But its code holds no address as a
//! literal, so there each one must come from an instruction or a relocation that takes it.

use super::regions::Regions;
use crate::analysis::{Mentions, Spelling};
use crate::image::{Format, Image, Segment};
use crate::report::Assumption;
use crate::xref::Xref;
use std::cell::LazyCell;
use std::collections::BTreeSet;

/// Below this, a constant is likelier a number or a field's offset than an address, even where it is mapped.
pub const LOWEST_GUESSED_ADDRESS: u64 = 0x1_0000;
/// How far simplifying may move an address that is compared, as from `p + 16 > start` to `p > start - 16`.
pub const DRIFT: u64 = 64;

/// What the constant meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Company {
    /// It is compared with, or taken from, a word that may well be a number.
    Word,
    /// It is stored, passed or returned.
    None,
    /// It is compared with, or taken from, a pointer.
    Pointer,
}

/// Whether the file's addresses are no larger than everyday numbers.
pub fn is_based_low(image: &Image) -> bool {
    image.base() < LOWEST_GUESSED_ADDRESS && image.format() != Format::Raw
}

pub struct Evidence<'a> {
    image: &'a Image,
    mentions: LazyCell<Mentions, &'a dyn Fn() -> Mentions>,
    pub guessed: BTreeSet<u64>,
}

impl<'a> Evidence<'a> {
    pub fn new(image: &'a Image, mentions: &'a dyn Fn() -> Mentions) -> Evidence<'a> {
        Evidence { image, mentions: LazyCell::new(mentions), guessed: BTreeSet::new() }
    }

    /// Whether it lies where a program's own objects do.
    pub fn is_plausible(&self, address: u64) -> bool {
        // An image based at zero has its headers there, where the small constants of any code would point.
        let is_section = |segment: &Segment| !segment.name.is_empty() && segment.range.start > 0;
        let is_mapped = |segment: &Segment| address >= LOWEST_GUESSED_ADDRESS || is_section(segment);
        self.image.segment_at(address).is_some_and(is_mapped) || self.image.import_at(address).is_some()
    }

    /// Whether an access there is one through a null pointer, and not one to the headers of a file based at zero.
    pub fn is_null(&self, address: u64) -> bool {
        let is_header = self.image.format() != Format::Raw && address < 0x100 && !self.is_plausible(address);
        address == 0 || (is_header && self.taken(address, address).is_none())
    }

    /// The first address in `first..=last` that an instruction takes.
    pub fn taken(&self, first: u64, last: u64) -> Option<u64> {
        self.mentions.addresses(first, last).next()
    }

    /// Whether an instruction or a relocated word holds just this address, which has then not drifted.
    pub fn is_spelt(&self, address: u64) -> bool {
        self.is_operand(address) || self.is_pointed_to(address)
    }

    /// Whether an instruction holds just this value.
    pub fn is_operand(&self, value: u64) -> bool {
        self.mentions.spelling(value, 0).is_some()
    }

    /// Whether nothing rules out that it is an address. Unlike [`Self::is_address`], it notes no guess.
    pub fn may_be_address(&self, value: u64) -> bool {
        self.is_plausible(value)
            && match self.mentions.spelling(value, 0) {
                Some((Spelling::Number, _)) => false,
                _ => !is_based_low(self.image) || self.taken(value, value).is_some(),
            }
    }

    /// Whether `value`, which the instruction at `origin` uses, is an address. A guess is noted as an assumption.
    pub fn is_address(&mut self, regions: &Regions, value: u64, origin: u64, company: Company) -> bool {
        let image = self.image;
        if image.import_at(value).is_some() {
            return true;
        }
        let drift = if company == Company::Pointer { DRIFT } else { 0 };
        let is_near = image.segment_at(value).is_some() || image.segment_at(value.wrapping_sub(drift.max(1))).is_some();
        if !is_near || value < 0x100 {
            return false;
        }
        // A whole program's stack and heap are wide enough for any number to fall in, and all that is used there has a symbol.
        let is_named = [0, 1, drift].into_iter().any(|back| image.symbol_at(value.wrapping_sub(back)).is_some());
        if image.listed().is_paused_program && image.is_writable(value) && !is_named {
            return false;
        }
        let is_low = value < LOWEST_GUESSED_ADDRESS || is_based_low(image);
        let is_guessed = match self.mentions.spelling(value, origin) {
            Some((Spelling::Address, true)) => return true,
            Some((Spelling::Address, false)) => true,
            Some((Spelling::Number, _)) => false,
            Some((Spelling::Literal, _)) if is_low || self.mentions.has_relocations => false,
            _ if company == Company::Word => value > u32::MAX.into(),
            _ if company == Company::Pointer && regions.is_near_claim(value, drift) => true,
            _ if is_low => self.is_derived(value) || self.is_pointed_to(value),
            _ => regions.looks_meant(value) || regions.lies_in_data(value),
        };
        self.guessed.extend(is_guessed.then_some(value));
        is_guessed
    }

    /// Whether the code adds a literal to an address that it takes, and so gets this one.
    fn is_derived(&self, value: u64) -> bool {
        let Some(segment) = self.image.segment_at(value).or(self.image.segment_at(value - 1)) else { return false };
        // A compiler reaches a variable from any neighbour whose address it still holds.
        let is_variable = self.image.symbol_at(value).is_some_and(|it| it.address == value && !it.is_function);
        let distance = if is_variable { u64::MAX } else { 64 };
        let mut bases = self.mentions.addresses(segment.range.start, segment.range.end);
        bases.any(|base| self.mentions.literal_follows(base, value.abs_diff(base), distance))
    }

    /// Whether a relocated word holds it, from which the code may have read it.
    fn is_pointed_to(&self, value: u64) -> bool {
        let image = self.image;
        let pointers = Xref::of_what_is_there(image).pointers_into(&(value..value + 1));
        // Asking the image itself puts the word into an excerpt.
        pointers.iter().any(|it| image.is_pointer(it.slot) && image.read(it.slot, image.bits() / 8) == Some(value))
    }

    pub fn assumptions(&self) -> impl Iterator<Item = Assumption> {
        self.guessed.iter().map(|address| Assumption {
            kind: "address-constant",
            text: format!("the constant {address:#x} is an address where it is stored or compared with a pointer"),
        })
    }
}
