//! Declares the claimed regions as objects, with their names and contents.

use super::extents::{is_function, variable_at};
use super::regions::Regions;
use crate::ir::{Declarations, Facts, Flow, Object, ObjectId, Storage, Value};
use std::collections::{BTreeMap, BTreeSet};

/// The objects of all functions.
pub struct Catalog<'a> {
    regions: &'a Regions<'a>,
    /// By address. Their pointers are still to be filled in, since each function numbers its own objects.
    objects: BTreeMap<u64, Object>,
}

/// The objects of one function.
pub struct Declared(BTreeMap<u64, Value>);

impl Declared {
    /// The symbol of the object that holds a claimed address, and where it starts.
    pub fn at(&self, address: u64) -> (Value, u64) {
        let (&start, &symbol) = self.0.range(..=address).next_back().expect("the address was claimed");
        (symbol, start)
    }
}

impl<'a> Catalog<'a> {
    pub fn new<'f>(regions: &'a Regions, functions: impl Iterator<Item = &'f Declarations>) -> Catalog<'a> {
        let image = regions.image;
        let (mut names, mut defined) = (BTreeSet::new(), BTreeMap::new());
        for declared in functions {
            names.extend(declared.objects.iter().map(|object| &object.name).chain([&declared.name]).cloned());
            defined.entry(declared.address).or_insert(&declared.name);
        }
        let mut objects = BTreeMap::new();
        for (&address, region) in &regions.claimed {
            let (size, import) = (region.end - address, image.import_at(address));
            let is_code = size == 1 && is_function(image, address) && !image.listed().is_paused_program;
            let symbol = image.symbol_at(address).filter(|symbol| symbol.address == address).map(|it| &it.name);
            let (name, storage, bytes) = if is_code || import.is_some() {
                let name = import.map(|import| &import.name).or(defined.get(&address).copied()).or(symbol);
                (name.cloned().unwrap_or_else(|| format!("sub_{address:x}")), Storage::External { address }, Vec::new())
            } else {
                // A guessed extent may begin with what the C runtime defines, and must not define that again.
                let is_overrun = variable_at(image, address).is_none_or(|variable| variable.end < region.end);
                let is_runtimes = |name: &str| is_function(image, address) || (is_overrun && is_reserved(name));
                let name = symbol.filter(|&name| !is_runtimes(name) && names.insert(name.clone()));
                let writable = region.is_written || image.is_writable(address) || image.is_writable(region.end - 1);
                let name = name.cloned().unwrap_or_else(|| format!("data_{address:x}"));
                (name, Storage::Global { address, writable }, regions.contents(&(address..region.end)))
            };
            objects.insert(address, Object { name, storage, size, bytes, pointers: Vec::new() });
        }
        Catalog { regions, objects }
    }

    fn start_of(&self, address: u64) -> u64 {
        *self.objects.range(..=address).next_back().expect("the address was claimed").0
    }

    /// The words of an object that hold addresses, each with its target.
    fn pointers(&self, start: u64) -> impl Iterator<Item = (u64, u64)> {
        let object = &self.objects[&start];
        let size = if matches!(object.storage, Storage::External { .. }) { 0 } else { object.size };
        self.regions.pointers.range(start..start + size).map(move |(&word, &target)| (word - start, target))
    }

    /// Declares in `flow` the objects that hold these addresses, and those that they point to.
    pub fn declare(&self, flow: &mut Flow, addresses: impl Iterator<Item = u64>) -> Declared {
        let (mut pending, mut reached) = (Vec::from_iter(addresses), BTreeSet::new());
        let thread_data = flow.declarations.objects.iter().position(is_thread_data);
        let template = thread_data.and(self.regions.image.thread_template()).map_or(0..0, |it| it.initial.clone());
        let in_thread = self.regions.pointers.range(template.clone());
        pending.extend(in_thread.clone().map(|(_, &target)| target));
        while let Some(address) = pending.pop() {
            let start = self.start_of(address);
            if reached.insert(start) {
                pending.extend(self.pointers(start).map(|(_, target)| target));
            }
        }
        let width = flow.declarations.pointer_width;
        let mut ids = BTreeMap::new();
        for &start in &reached {
            let (object, objects) = (&self.objects[&start], &mut flow.declarations.objects);
            // The explorer has declared the imports that may be absent.
            let is_external = matches!(object.storage, Storage::External { .. });
            let earlier = is_external.then(|| objects.iter().position(|other| other.storage == object.storage));
            let index = earlier.flatten().unwrap_or_else(|| {
                objects.push(object.clone());
                flow.objects.push(flow.terms.symbol(Facts::unknown(width)));
                objects.len() - 1
            });
            ids.insert(start, ObjectId(index));
        }
        for (&start, id) in &ids {
            let object = &mut flow.declarations.objects[id.0];
            for (position, target) in self.pointers(start) {
                let pointee = self.start_of(target);
                object.pointers.push((position, ids[&pointee], target - pointee));
                let end = position as usize + usize::from(width / 8);
                object.bytes.resize(object.bytes.len().max(end), 0);
            }
        }
        for (index, (&word, &target)) in thread_data.into_iter().cycle().zip(in_thread) {
            let pointee = self.start_of(target);
            flow.declarations.objects[index].pointers.push((word - template.start, ids[&pointee], target - pointee));
        }
        Declared(ids.into_iter().map(|(start, id)| (start, flow.objects[id.0])).collect())
    }
}

/// Whether it is a thread's copy of the file's template.
pub fn is_thread_data(object: &Object) -> bool {
    matches!(object.storage, Storage::Thread { .. }) && !object.bytes.is_empty()
}

/// C keeps these names for the implementation. A mangled one is the program's.
fn is_reserved(name: &str) -> bool {
    matches!(name.as_bytes(), [b'_', b'_' | b'A'..=b'Y', ..])
}
