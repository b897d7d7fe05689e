//! Writes unpacked memory as a PE file, with a new section for its import table.
//!
//! The file is laid out as memory is. It loses its relocations, which are the loader's and not the program's.

use super::imports::Imports;
use super::resume::Resumption;
use crate::Image;
use crate::emulate::{Export, PAGE_SIZE};
use object::pe;
use std::collections::{BTreeMap, BTreeSet};

const SECTION_NAME: &str = ".unvirt";
const SIGNATURE: usize = 0x40;
const OPTIONAL: usize = SIGNATURE + 24;
const SECTION_SIZE: usize = size_of::<pe::ImageSectionHeader>();
const DESCRIPTOR_SIZE: usize = size_of::<pe::ImageImportDescriptor>();
const DIRECTORIES: usize = 16;
const FILE_ALIGNMENT: usize = 0x200;

const RELOCATIONS_STRIPPED: u64 = 1;
/// A random base, a signature that must hold, and checks of control flow.
const DROPPED_FEATURES: u64 = 0x20 | 0x40 | 0x80 | 0x4000;
const READABLE: u64 = 0x4000_0000;
const WRITABLE: u64 = 0x8000_0000;
const CODE: u64 = 0x2000_0020;
const DATA: u64 = 0x40;

fn get(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(bytes.get(offset..)?.get(..size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn put(bytes: &mut [u8], offset: usize, size: usize, value: u64) {
    bytes[offset..offset + size].copy_from_slice(&value.to_le_bytes()[..size]);
}

/// All that the new file is made from.
pub struct Parts<'a> {
    pub image: &'a Image,
    /// From the image's base.
    pub memory: Vec<u8>,
    pub entry: u64,
    /// Goes into the new section, and takes the place of `entry`.
    pub resumption: Option<&'a Resumption>,
    pub imports: &'a Imports,
    /// Exports to import even if no slot or site has them, since virtualized code may use them.
    pub looked_up: &'a BTreeSet<u64>,
    pub exports: &'a BTreeMap<u64, Export>,
}

/// Gives the file and its number of imports. `None` if the headers do not fit before the first section.
pub fn rebuild(parts: Parts) -> Option<(Vec<u8>, usize)> {
    let Parts { image, memory: mut file, mut entry, resumption, imports, looked_up, exports } = parts;
    let (base, word) = (image.base(), usize::from(image.bits() / 8));
    let headers = get(image.file(), 0x3c, 4)? as usize;
    let alignment = (get(image.file(), headers + 56, 4)? as usize).clamp(FILE_ALIGNMENT, 16 * PAGE_SIZE);
    let start = file.len().next_multiple_of(alignment);
    file.resize(start, 0);

    // New slots come first in the new section, with a null after each library's.
    let mut slots = imports.slots.clone();
    let held: BTreeSet<u64> = slots.values().copied().collect();
    let sites = imports.sites.iter().map(|site| site.export);
    let lacking: BTreeSet<u64> = sites.chain(looked_up.difference(&held).copied()).collect();
    let (mut new_slots, mut last_library) = (BTreeMap::new(), None);
    for (&export, library) in lacking.iter().filter_map(|export| Some((export, &exports.get(export)?.library))) {
        let gap = if last_library.replace(library).is_some_and(|last| last != library) { word } else { 0 };
        new_slots.insert(export, base + (file.len() + gap) as u64);
        file.resize(file.len() + gap + word, 0);
    }
    file.resize(file.len() + word, 0);
    for site in &imports.sites {
        let code = site.restored(*new_slots.get(&site.export)?, image.bits())?;
        file[(site.range.start - base) as usize..][..code.len()].copy_from_slice(&code);
    }
    slots.extend(new_slots.iter().map(|(&export, &slot)| (slot, export)));
    let slots = slots.iter().filter_map(|(&slot, export)| Some(((slot - base) as usize, exports.get(export)?)));
    let slots: Vec<(usize, &Export)> = slots.filter(|&(slot, _)| slot >= PAGE_SIZE.min(alignment)).collect();
    let table = append_import_table(&mut file, &slots, word);
    let moved = move_from_headers(&mut file, image);
    if let Some(resumption) = resumption {
        entry = base + file.len() as u64;
        file.extend(resumption.encode(entry, image.bits()).ok()?);
    }
    file.resize(file.len().next_multiple_of(alignment), 0);

    // Windows makes the range of this directory writable while it binds.
    let mut read_only = slots
        .iter()
        .map(|slot| slot.0)
        .filter(|&slot| image.segment_at(base + slot as u64).is_some_and(|segment| !segment.writable));
    let first = read_only.next();
    let bound = first.map_or((0, 0), |first| (first, read_only.next_back().unwrap_or(first) + word - first));
    let changed = [
        (pe::IMAGE_DIRECTORY_ENTRY_IMPORT, table),
        (pe::IMAGE_DIRECTORY_ENTRY_IAT, bound),
        (pe::IMAGE_DIRECTORY_ENTRY_SECURITY, (0, 0)),
        (pe::IMAGE_DIRECTORY_ENTRY_BASERELOC, (0, 0)),
        (pe::IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT, (0, 0)),
    ];
    let sections = sections(image, entry, start, file.len());
    let headers = new_headers(image, entry, &sections, &[&moved[..], &changed].concat(), alignment)?;
    let room = sections.first()?.start;
    file[..room].fill(0);
    file[..room].get_mut(..headers.len())?.copy_from_slice(&headers);
    Some((file, slots.len()))
}

/// The smallest packers keep the TLS directory in the headers, which are about to be replaced.
fn move_from_headers(file: &mut Vec<u8>, image: &Image) -> Vec<(usize, (usize, usize))> {
    let headers_end = image.segment_at(image.base()).map_or(0, |segment| segment.range.end - image.base());
    let directories = get(image.file(), 0x3c, 4).unwrap_or(0) as usize + if image.bits() == 64 { 136 } else { 120 };
    let mut moved = Vec::new();
    for index in [pe::IMAGE_DIRECTORY_ENTRY_TLS, pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG] {
        let [start, size] = [0, 4].map(|offset| get(image.file(), directories + 8 * index + offset, 4).unwrap_or(0));
        if start != 0 && start + size <= headers_end {
            file.resize(file.len().next_multiple_of(8), 0);
            moved.push((index, (file.len(), size as usize)));
            file.extend_from_within(start as usize..(start + size) as usize);
        }
    }
    moved
}

/// Each run of adjacent slots of one library gets a descriptor. Gives the place and size of the descriptors.
fn append_import_table(file: &mut Vec<u8>, slots: &[(usize, &Export)], word: usize) -> (usize, usize) {
    let runs: Vec<_> = slots.chunk_by(|a, b| a.0 + word == b.0 && a.1.library == b.1.library).collect();
    let reserve = |file: &mut Vec<u8>, size: usize| {
        let start = file.len().next_multiple_of(word);
        file.resize(start + size, 0);
        start
    };
    let add_text = |file: &mut Vec<u8>, before: usize, text: &str| {
        let start = reserve(file, before + text.len() + 1);
        file[start + before..][..text.len()].copy_from_slice(text.as_bytes());
        start as u64
    };
    let size = (runs.len() + 1) * DESCRIPTOR_SIZE;
    let table = reserve(file, size);
    for (descriptor, run) in (table..).step_by(DESCRIPTOR_SIZE).zip(runs) {
        let (thunks, library) = (reserve(file, (run.len() + 1) * word), add_text(file, 0, &run[0].1.library));
        for (offset, value) in [(0, thunks as u64), (12, library), (16, run[0].0 as u64)] {
            put(file, descriptor + offset, 4, value);
        }
        for (thunk, &(slot, export)) in (thunks..).step_by(word).zip(run) {
            let by_ordinal = 1 << (8 * word - 1) | u64::from(export.ordinal);
            let value = if export.name.is_empty() { by_ordinal } else { add_text(file, 2, &export.name) };
            [thunk, slot].into_iter().for_each(|place| put(file, place, word, value));
        }
    }
    (table, size)
}

struct Section<'a> {
    name: &'a str,
    start: usize,
    end: usize,
    flags: u64,
}

/// Each section reaches the next, since Windows allows no gaps.
fn sections(image: &Image, entry: u64, added_start: usize, added_end: usize) -> Vec<Section<'_>> {
    let mut sections: Vec<Section> = Vec::new();
    let own = image.segments().iter().filter(|segment| segment.range.start != image.base()).map(|segment| {
        let runs = segment.executable || segment.range.contains(&entry);
        let flags = READABLE | if segment.writable { WRITABLE } else { 0 } | if runs { CODE } else { DATA };
        (segment.name.as_str(), (segment.range.start - image.base()) as usize, flags)
    });
    let kind = if entry - image.base() >= added_start as u64 { CODE } else { DATA };
    for (name, start, flags) in own.chain([(SECTION_NAME, added_start, READABLE | WRITABLE | kind)]) {
        sections.last_mut().into_iter().for_each(|last| last.end = start);
        sections.push(Section { name, start, end: added_end, flags });
    }
    sections
}

fn new_headers(
    image: &Image,
    entry: u64,
    sections: &[Section],
    changed: &[(usize, (usize, usize))],
    alignment: usize,
) -> Option<Vec<u8>> {
    let (old, old_start) = (image.file(), get(image.file(), 0x3c, 4)? as usize);
    let directories = OPTIONAL + if image.bits() == 64 { 112 } else { 96 };
    let table = directories + 8 * DIRECTORIES;
    let kept = get(old, old_start + directories - SIGNATURE - 4, 4)?.min(DIRECTORIES as u64) as usize;
    let mut bytes = vec![0; SIGNATURE];
    bytes.extend(old.get(old_start..)?.iter().take(directories + 8 * kept - SIGNATURE));
    bytes.resize(table + sections.len() * SECTION_SIZE, 0);
    let (kind, features) = (get(&bytes, SIGNATURE + 22, 2)?, get(&bytes, OPTIONAL + 70, 2)?);
    let fields = [
        (0, 2, u64::from(pe::IMAGE_DOS_SIGNATURE)),
        (0x3c, 4, SIGNATURE as u64),
        (SIGNATURE + 6, 2, sections.len() as u64),
        // The symbol table is not mapped, and so is gone.
        (SIGNATURE + 12, 8, 0),
        (SIGNATURE + 20, 2, (table - OPTIONAL) as u64),
        (SIGNATURE + 22, 2, kind | RELOCATIONS_STRIPPED),
        (OPTIONAL + 16, 4, entry - image.base()),
        (OPTIONAL + 32, 4, alignment as u64),
        (OPTIONAL + 36, 4, if alignment < PAGE_SIZE { alignment } else { FILE_ALIGNMENT } as u64),
        (OPTIONAL + 56, 4, sections.last()?.end as u64),
        (OPTIONAL + 60, 4, bytes.len().next_multiple_of(FILE_ALIGNMENT) as u64),
        (OPTIONAL + 64, 4, 0),
        (OPTIONAL + 70, 2, features & !DROPPED_FEATURES),
        (directories - 4, 4, DIRECTORIES as u64),
    ];
    fields.into_iter().for_each(|(offset, size, value)| put(&mut bytes, offset, size, value));
    for &(index, (start, size)) in changed {
        put(&mut bytes, directories + 8 * index, 8, start as u64 | (size as u64) << 32);
    }
    for (header, section) in bytes[table..].chunks_exact_mut(SECTION_SIZE).zip(sections) {
        let name = section.name.bytes().filter(|byte| byte.is_ascii_graphic() && *byte != b'/');
        header.iter_mut().take(8).zip(name).for_each(|(slot, byte)| *slot = byte);
        let extent = (section.end - section.start) as u64 | (section.start as u64) << 32;
        [(8, 8, extent), (16, 8, extent), (36, 4, section.flags)]
            .into_iter()
            .for_each(|it| put(header, it.0, it.1, it.2));
    }
    Some(bytes)
}
