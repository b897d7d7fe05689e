//! The memory of a whole process, and memory that the user adds.
//!
//! A dump gives bytes, and says where modules begin. Each module is then read from those bytes as a file of its own,
//! for its names. The system's libraries stay outside: their code is not mapped, and their exports are imports.

pub mod elf_core;
pub mod minidump;

use super::loader::{self, FileLimits, Loader};
use super::{Image, Import, Segment, Symbol};
use crate::Error;
use object::Permissions;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The name of memory that is in no module.
const OUTSIDE_MODULES: &str = "heap";

pub struct Region<'file> {
    range: Range<u64>,
    /// As many of the leading bytes as were dumped.
    bytes: &'file [u8],
    /// `None` if the dump does not say.
    allowed: Option<Permissions>,
}

pub struct Module {
    range: Range<u64>,
    is_system: bool,
}

/// `modules` has the program first.
fn load(mut regions: Vec<Region>, modules: &[Module], loader: &mut Loader) -> Result<(), Error> {
    (loader.listed.is_dump, loader.listed.has_run) = (true, true);
    regions.sort_by_key(|region| region.range.start);
    let mut read = Vec::new();
    let mut total = 0u64;
    for module in modules {
        // Modules could all claim the same memory.
        total = total.saturating_add(module.range.end - module.range.start);
        loader.limits.check_mapped(total)?;
        let image = loader::load_dumped(gather(&regions, &module.range), module.range.start, loader);
        read.push(image.ok().filter(|image| image.bits() == loader.layout.bits));
    }
    let mut order: Vec<_> = modules.iter().zip(&read).collect();
    order.sort_by_key(|(module, _)| module.range.start);
    for region in &regions {
        let (mut at, end) = (region.range.start, region.range.start + region.bytes.len() as u64);
        while at < end {
            let next = order.get(order.partition_point(|(module, _)| module.range.end <= at));
            let module = next.filter(|(module, _)| module.range.contains(&at));
            let segment = module.and_then(|(_, image)| image.as_ref()?.segment_at(at));
            let edge = match (segment, module, next) {
                (Some(segment), ..) => segment.range.end,
                (_, Some(_), _) => (at / loader::PAGE_SIZE + 1).saturating_mul(loader::PAGE_SIZE),
                _ => next.map_or(end, |(module, _)| module.range.start),
            };
            let piece = at..edge.clamp(at + 1, end);
            let stated = segment.map(|segment| Permissions::new(true, segment.writable, segment.executable));
            let allowed = region.allowed.or(stated).unwrap_or(Permissions::new(true, true, false));
            if !(allowed.executable() && module.is_some_and(|(module, _)| module.is_system)) {
                let name = segment.map_or(if module.is_some() { "" } else { OUTSIDE_MODULES }, |segment| &segment.name);
                loader.map_gaps(name, piece.clone(), &region.bytes[(at - region.range.start) as usize..], allowed)?;
            }
            at = piece.end;
        }
        loader.layout.undumped.push(end..region.range.end);
    }
    loader.layout.undumped.extend(modules.iter().filter(|it| !it.is_system).map(|module| module.range.clone()));
    let with_images = || modules.iter().zip(&read).filter_map(|(module, image)| Some((module, image.as_ref()?)));
    let mut exported = FxHashMap::default();
    for (_, library) in with_images().filter(|(module, _)| module.is_system) {
        // Of several names for an address, the last is the one to show.
        exported.extend(library.functions().map(|symbol| (symbol.address, &*symbol.name)));
    }
    for (index, (_, image)) in with_images().filter(|(module, _)| !module.is_system).enumerate() {
        adopt(image, 0, &exported, loader)?;
        if index == 0 {
            adopt_as_program(image, 0, loader);
        }
    }
    let import =
        |(address, name): (u64, &str)| Import { name: name.into(), address, size: 1, is_data: false, is_weak: false };
    loader.layout.imports.extend(exported.into_iter().map(import));
    Ok(())
}

/// The bytes of a range, with zeros for those that were not dumped.
fn gather(regions: &[Region], range: &Range<u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let first = regions.partition_point(|region| region.range.end <= range.start);
    for region in regions[first..].iter().take_while(|region| region.range.start < range.end) {
        let start = region.range.start.max(range.start + bytes.len() as u64);
        let end = (region.range.start + region.bytes.len() as u64).min(range.end);
        if start < end {
            bytes.resize((start - range.start) as usize, 0);
            bytes.extend(&region.bytes[(start - region.range.start) as usize..(end - region.range.start) as usize]);
        }
    }
    bytes
}

/// Takes over what a module says about itself, with its addresses moved up by `shift`.
fn adopt(module: &Image, shift: u64, exported: &FxHashMap<u64, &str>, loader: &mut Loader) -> Result<(), Error> {
    let moved = |range: &Range<u64>| range.start.wrapping_add(shift)..range.end.wrapping_add(shift);
    let (layout, listed) = (&module.layout, &module.listed);
    let symbols = layout.symbols.iter().map(|it| Symbol { address: it.address.wrapping_add(shift), ..it.clone() });
    loader.layout.symbols.extend(symbols);
    loader.layout.sealed.extend(layout.sealed.iter().map(moved));
    loader.layout.pointers.extend(layout.pointers.iter().map(|slot| slot.wrapping_add(shift)));
    loader.listed.exports.extend(listed.exports.iter().map(|address| address.wrapping_add(shift)));
    loader.listed.functions.extend(listed.functions.iter().map(moved));
    loader.listed.loader_tables.extend(listed.loader_tables.iter().map(moved));
    for import in layout.imports.iter().filter(|import| module.segment_at(import.address).is_some()) {
        loader.layout.imports.push(Import { address: import.address.wrapping_add(shift), ..import.clone() });
    }
    for &slot in layout.pointers.iter().filter(|&&slot| !module.is_writable(slot)) {
        let bound = module.read(slot, loader.pointer_size()).filter(|&target| module.segment_at(target).is_none());
        let (import, slot) = (bound.and_then(|target| module.import_at(target)), slot.wrapping_add(shift));
        let (Some(import), Some(held)) = (import, loader.pointer_at(slot)) else { continue };
        // A slot may lead to another module of the program, or to a hook. In an ELF file it may not be bound yet.
        let is_lazy = module.format() == super::Format::Elf && module.segment_at(held.wrapping_sub(shift)).is_some();
        if held != 0 && (is_lazy || loader.read(held, 1).is_none()) {
            let has_name = !import.name.ends_with(&format!("_slot_{slot:x}"));
            let name = exported.get(&held).filter(|_| !has_name).map_or(&*import.name, |name| name);
            let address = loader.import(name.into(), import.is_data, import.is_weak)?;
            loader.bind(slot, address);
        }
    }
    Ok(())
}

/// A dump has no entry point to run, since it has started already. The place keeps a name.
fn adopt_as_program(program: &Image, shift: u64, loader: &mut Loader) {
    let moved = |address: u64| address.wrapping_add(shift);
    let (layout, listed) = (&program.layout, &program.listed);
    loader.layout.base = moved(layout.base);
    loader.layout.stack_cookie = layout.stack_cookie.map(moved);
    loader.layout.thread_template = layout.thread_template.clone().map(|mut template| {
        template.initial = moved(template.initial.start)..moved(template.initial.end);
        template
    });
    loader.listed.eh_frame = listed.eh_frame.as_ref().map(|table| moved(table.start)..u64::MAX);
    loader.listed.global_offset_table = listed.global_offset_table.map(moved);
    loader.listed.dumped_entry = layout.entry.map(moved);
}

/// Adds bytes at an address, over whatever is there.
pub fn add_bytes(image: &Image, address: u64, bytes: &[u8], limits: FileLimits) -> Result<Image, Error> {
    let mut loader = Loader::reopen(image, limits);
    let range = loader::span(address, bytes.len() as u64, image.bits())?;
    loader.overwrite(range.start, bytes);
    loader.map_gaps("mapped", range, bytes, Permissions::new(true, true, true))?;
    loader.listed.has_run = true;
    loader.finish()
}

/// Adds a module whose header is at `address`. It fills only what is not there, since a dump's bytes are newer.
pub fn add_module(image: &Image, address: u64, module: &Image, limits: FileLimits) -> Result<Image, Error> {
    let (mut loader, shift) = (Loader::reopen(image, limits), address.wrapping_sub(module.base()));
    for Segment { name, range, writable, executable } in module.segments() {
        let moved = loader::span(range.start.wrapping_add(shift), range.end - range.start, image.bits())?;
        // What the file has for a variable is not what the dumped process had.
        if !(image.listed.is_dump && *writable && module.is_writable(range.start)) {
            loader.map_gaps(
                name,
                moved.clone(),
                module.stored(range),
                Permissions::new(true, *writable, *executable),
            )?;
        }
        loader.name_section(name.clone(), moved.start, moved.end - moved.start);
    }
    for &slot in module.layout.pointers.iter().filter(|slot| image.segment_at(slot.wrapping_add(shift)).is_none()) {
        let Some(target) = module.read(slot, loader.pointer_size()) else { continue };
        let target = match module.import_at(target).filter(|_| module.segment_at(target).is_none()) {
            Some(import) => {
                loader.import(import.name.clone(), import.is_data, import.is_weak)? + (target - import.address)
            }
            None => target.wrapping_add(shift),
        };
        loader.write_pointer(slot.wrapping_add(shift), target);
    }
    adopt(module, shift, &FxHashMap::default(), &mut loader)?;
    if image.listed.is_dump && (image.base() == address || image.listed.dumped_entry.is_none()) {
        adopt_as_program(module, shift, &mut loader);
    }
    loader.finish()
}
