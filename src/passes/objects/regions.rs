//! Decides where each of the image's objects begins and ends, and declares them with their contents.

use crate::image::Image;
use crate::ir::{Facts, Flow, Object, ObjectId, Storage};
use crate::report::Assumption;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Text that runs on for longer is treated as any other data.
const LONGEST_STRING: usize = 4096;
/// Any byte may happen to be printable, but seldom this many and then a zero.
const SHORTEST_GUESSED_STRING: u64 = 3;
const PAGE: usize = 4096;

/// What may be accessed through an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reach {
    Bytes(u64),
    /// The address is passed on: a string, a variable, or the rest of a section.
    Onward,
    /// An index of unknown range is added to it.
    Around,
}

#[derive(Clone, Copy, Default)]
struct Region {
    end: u64,
    is_written: bool,
    holds_pointers: bool,
}

pub struct Regions<'a> {
    image: &'a Image,
    /// Disjoint, by start.
    claimed: BTreeMap<u64, Region>,
    /// The ranges whose ends were taken on trust, each with what gave it.
    trusted: BTreeSet<(u64, u64, &'static str)>,
    /// The words that hold addresses.
    pointers: BTreeMap<u64, u64>,
    declared: BTreeMap<u64, ObjectId>,
}

impl<'a> Regions<'a> {
    pub fn new(image: &'a Image) -> Regions<'a> {
        let (claimed, trusted, pointers, declared) = Default::default();
        Regions { image, claimed, trusted, pointers, declared }
    }

    /// Whether something that a program would point to is at `address`.
    pub fn looks_meant(&self, address: u64) -> bool {
        self.claimed.range(..=address).next_back().is_some_and(|(_, region)| address < region.end)
            || self.image.symbol_at(address).is_some_and(|symbol| symbol.address == address)
            || self.image.import_at(address).is_some_and(|import| import.address == address)
            || self.string_size(address).is_some_and(|size| size > SHORTEST_GUESSED_STRING)
    }

    /// The size of the read-only text at `address`, in bytes or UTF-16, with its terminator.
    fn string_size(&self, address: u64) -> Option<u64> {
        let is_text = |unit: u64| unit >= 0x20 && unit != 0x7f || matches!(unit, 0x07..=0x0d | 0x1b);
        let size = |step: u8| {
            let units =
                (0..LONGEST_STRING as u64).map(|n| (n + 1, self.image.read(address + n * u64::from(step), step)));
            let (count, end) = units.into_iter().find(|(_, unit)| !unit.is_some_and(is_text))?;
            (end == Some(0) && count > 1).then_some(count * u64::from(step))
        };
        let narrow = size(1).filter(|_| !self.image.is_writable(address))?;
        if narrow == 2 { size(2).or(Some(narrow)) } else { Some(narrow) }
    }

    fn extent(&mut self, address: u64, reach: Reach) -> Range<u64> {
        let image = self.image;
        if let Some(import) = image.import_at(address) {
            return import.address..import.address + import.size;
        }
        let symbol = image.symbol_at(address);
        let variable = symbol.filter(|symbol| symbol.size > 0 && !symbol.is_function);
        let variable = variable.map(|symbol| symbol.address..symbol.address.saturating_add(symbol.size));
        let section = image.segment_at(address).map_or(address..address + 1, |segment| segment.range.clone());
        let (range, source) = match (reach, variable) {
            // A whole variable keeps its name and layout; a few bytes of a huge one need not bring the rest.
            (Reach::Bytes(size), Some(variable)) if variable.end - variable.start <= PAGE as u64 => {
                return variable.start..variable.end.max(address + size);
            }
            (Reach::Bytes(size), _) => return address..address + size,
            (Reach::Onward, Some(variable)) => return variable,
            (Reach::Onward, None) if self.is_function(address) => return address..address + 1,
            (Reach::Onward, None) => match self.string_size(address) {
                Some(size) => (address..address + size, "string"),
                None => (address..section.end, "section"),
            },
            (Reach::Around, Some(variable)) => (variable, "symbol"),
            (Reach::Around, None) => (section, "section"),
        };
        self.trusted.insert((range.start, range.end, source));
        range
    }

    fn is_function(&self, address: u64) -> bool {
        self.image.symbol_at(address).is_some_and(|symbol| symbol.is_function && symbol.address == address)
    }

    /// Makes what may be reached from `address` part of one object, and likewise whatever that points to.
    pub fn claim(&mut self, address: u64, reach: Reach, is_written: bool, holds_pointers: bool) {
        let mut pending = vec![(self.extent(address, reach), is_written, holds_pointers)];
        while let Some((Range { mut start, end }, is_written, holds_pointers)) = pending.pop() {
            let mut merged = Region { end, is_written, holds_pointers };
            let mut searched = Vec::new();
            while let Some((&other, &region)) =
                self.claimed.range(..merged.end).next_back().filter(|(_, r)| r.end > start)
            {
                self.claimed.remove(&other);
                searched.extend(region.holds_pointers.then_some(other..region.end));
                start = start.min(other);
                merged.end = merged.end.max(region.end);
                merged.is_written |= region.is_written;
                merged.holds_pointers |= region.holds_pointers;
            }
            self.claimed.insert(start, merged);
            if merged.holds_pointers && searched.first() != Some(&(start..merged.end)) {
                // Only a word that the code itself follows is taken for an address with no relocation to say so.
                let trusts_looks =
                    holds_pointers && matches!(reach, Reach::Bytes(_)) && (start..merged.end).contains(&address);
                for target in self.find_pointers(start..merged.end, trusts_looks) {
                    pending.push((self.extent(target, Reach::Onward), false, true));
                }
            }
        }
    }

    /// Notes the words of a range that hold addresses, and gives the targets of the new ones.
    fn find_pointers(&mut self, range: Range<u64>, trusts_looks: bool) -> Vec<u64> {
        let (image, size) = (self.image, self.image.bits() / 8);
        let last = range.start + self.contents(&range).len() as u64;
        let mut targets = Vec::new();
        for word in (range.start..last).filter(|word| word + u64::from(size) <= range.end) {
            if image.is_pointer(word) || (trusts_looks && word.is_multiple_of(size.into())) {
                let is_mapped = |&target: &u64| image.segment_at(target).is_some() || image.import_at(target).is_some();
                let target = image.read(word, size).filter(|target| *target != 0 && is_mapped(target));
                targets.extend(target.filter(|&target| self.pointers.insert(word, target).is_none()));
            }
        }
        targets
    }

    /// The bytes of a range, less the zeros at its end.
    fn contents(&self, range: &Range<u64>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for start in range.clone().step_by(PAGE) {
            let page = &mut [0; PAGE][..(range.end - start).min(PAGE as u64) as usize];
            self.image.read_into(start, page);
            if let Some(last) = page.iter().rposition(|&byte| byte != 0) {
                bytes.resize((start - range.start) as usize, 0);
                bytes.extend(&page[..=last]);
            }
        }
        bytes
    }

    /// The declared object that holds a claimed address, and where it starts.
    pub fn object_at(&self, address: u64) -> (ObjectId, u64) {
        let (&start, &object) = self.declared.range(..=address).next_back().expect("the address was claimed");
        (object, start)
    }

    pub fn declare(&mut self, flow: &mut Flow) -> Vec<Assumption> {
        let (image, first) = (self.image, flow.objects.len());
        self.declared = self.claimed.keys().zip(first..).map(|(&start, index)| (start, ObjectId(index))).collect();
        let mut names: BTreeSet<String> = flow.declarations.objects.iter().map(|object| object.name.clone()).collect();
        names.insert(flow.declarations.name.clone());
        for (&address, region) in &self.claimed {
            let import = image.import_at(address).map(|import| import.name.clone());
            let is_external = import.is_some() || (region.end == address + 1 && self.is_function(address));
            let symbol = image.symbol_at(address).filter(|symbol| symbol.address == address);
            let name = import
                .or(symbol.map(|symbol| symbol.name.clone()))
                .filter(|name| is_external || names.insert(name.clone()));
            let name = name.unwrap_or_else(|| format!("data_{address:x}"));
            let size = region.end - address;
            let mut object =
                Object { name, storage: Storage::External { address }, size, bytes: Vec::new(), pointers: Vec::new() };
            if !is_external {
                let writable = region.is_written || image.is_writable(address) || image.is_writable(region.end - 1);
                (object.storage, object.bytes) =
                    (Storage::Global { address, writable }, self.contents(&(address..region.end)));
                for (&word, &target) in self.pointers.range(address..region.end) {
                    let (pointee, start) = self.object_at(target);
                    object.pointers.push((word - address, pointee, target - start));
                    let end = (word - address) as usize + usize::from(image.bits() / 8);
                    object.bytes.resize(object.bytes.len().max(end), 0);
                }
            }
            flow.declarations.objects.push(object);
            flow.objects.push(flow.terms.symbol(Facts::unknown(flow.declarations.pointer_width)));
        }
        let assume = |&(start, end, source): &(u64, u64, &str)| Assumption {
            kind: "object-bounds",
            text: format!("accesses through pointers into {start:#x}-{end:#x} stay inside that {source}"),
        };
        self.trusted.iter().map(assume).collect()
    }
}
