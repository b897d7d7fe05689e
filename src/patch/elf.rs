//! Adds code to an ELF file.
//!
//! The loader reads only program headers, so the code gets a new segment. The table of those headers cannot grow where
//! it is, and moves to the start of that segment. Sections and symbols are for tools, and their new tables come last.

use super::bytes::{Field, append, append_name, damaged, part, structure};
use super::container::{Container, NewCode, Rules, SECTION, offset_in};
use crate::codegen::{Addressing, ThreadData, unwind};
use crate::{Error, Image};
use std::ops::Range;

const PAGE: u64 = 0x1000;
/// The most zeros that are added to keep a program loadable by Linux before 5.18.
const MOST_PADDING: u64 = 16 << 20;

const ET_DYN: u64 = 3;
const PT_LOAD: u64 = 1;
const PT_INTERP: u64 = 3;
const PT_PHDR: u64 = 6;
const PT_GNU_EH_FRAME: u64 = 0x6474_e550;
const PF_X: u64 = 1;
const PF_R: u64 = 4;
const SHT_PROGBITS: u64 = 1;
const SHT_SYMTAB: u64 = 2;
const SHT_STRTAB: u64 = 3;
const SHF_ALLOC: u64 = 2;
const SHF_EXECINSTR: u64 = 4;
/// From here on, the numbers of sections have other meanings.
const SHN_LORESERVE: usize = 0xff00;
const GLOBAL_FUNCTION: u64 = 0x12;
/// The version of `.eh_frame_hdr` and the encodings of its fields, as every linker writes them.
const FRAME_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// Where the fields are at one word size, under their names in the specification.
struct Shape {
    word: u64,
    e_phoff: Field,
    e_shoff: Field,
    e_phnum: Field,
    e_shnum: Field,
    e_shstrndx: Field,
    segment_size: usize,
    /// `p_type`, `p_flags`, `p_offset`, `p_vaddr`, `p_paddr`, `p_filesz`, `p_memsz` and `p_align`.
    segment: [Field; 8],
    section_size: usize,
    /// `sh_name`, `sh_type`, `sh_flags`, `sh_addr`, `sh_offset`, `sh_size`, `sh_link`, `sh_info`, `sh_addralign` and
    /// `sh_entsize`.
    section: [Field; 10],
    symbol_size: usize,
    /// `st_name`, `st_info`, `st_shndx`, `st_value` and `st_size`.
    symbol: [Field; 5],
}

const E_TYPE: Field = Field(16, 2);

#[rustfmt::skip]
const SHAPE_32: Shape = Shape {
    word: 4,
    e_phoff: Field(28, 4), e_shoff: Field(32, 4), e_phnum: Field(44, 2), e_shnum: Field(48, 2), e_shstrndx: Field(50, 2),
    segment_size: 32,
    segment: [Field(0, 4), Field(24, 4), Field(4, 4), Field(8, 4), Field(12, 4), Field(16, 4), Field(20, 4), Field(28, 4)],
    section_size: 40,
    section: [
        Field(0, 4), Field(4, 4), Field(8, 4), Field(12, 4), Field(16, 4),
        Field(20, 4), Field(24, 4), Field(28, 4), Field(32, 4), Field(36, 4),
    ],
    symbol_size: 16,
    symbol: [Field(0, 4), Field(12, 1), Field(14, 2), Field(4, 4), Field(8, 4)],
};

#[rustfmt::skip]
const SHAPE_64: Shape = Shape {
    word: 8,
    e_phoff: Field(32, 8), e_shoff: Field(40, 8), e_phnum: Field(56, 2), e_shnum: Field(60, 2), e_shstrndx: Field(62, 2),
    segment_size: 56,
    segment: [Field(0, 4), Field(4, 4), Field(8, 8), Field(16, 8), Field(24, 8), Field(32, 8), Field(40, 8), Field(48, 8)],
    section_size: 64,
    section: [
        Field(0, 4), Field(4, 4), Field(8, 8), Field(16, 8), Field(24, 8),
        Field(32, 8), Field(40, 4), Field(44, 4), Field(48, 8), Field(56, 8),
    ],
    symbol_size: 24,
    symbol: [Field(0, 4), Field(4, 1), Field(6, 2), Field(8, 8), Field(16, 8)],
};

#[derive(Clone, Copy)]
struct Segment {
    kind: u64,
    flags: u64,
    offset: u64,
    address: u64,
    physical_address: u64,
    stored_size: u64,
    size: u64,
    alignment: u64,
}

#[derive(Clone, Copy, Default)]
struct Section {
    name: u64,
    kind: u64,
    flags: u64,
    address: u64,
    offset: u64,
    size: u64,
    link: u64,
    info: u64,
    alignment: u64,
    entry_size: u64,
}

impl Shape {
    fn read_segment(&self, bytes: &[u8]) -> Segment {
        let [kind, flags, offset, address, physical_address, stored_size, size, alignment] =
            self.segment.map(|it| it.get(bytes));
        Segment { kind, flags, offset, address, physical_address, stored_size, size, alignment }
    }

    fn write_segment(&self, it: &Segment) -> Vec<u8> {
        let values =
            [it.kind, it.flags, it.offset, it.address, it.physical_address, it.stored_size, it.size, it.alignment];
        structure(self.segment_size, &self.segment.into_iter().zip(values).collect::<Vec<_>>())
    }

    fn read_section(&self, bytes: &[u8]) -> Section {
        let [name, kind, flags, address, offset, size, link, info, alignment, entry_size] =
            self.section.map(|it| it.get(bytes));
        Section { name, kind, flags, address, offset, size, link, info, alignment, entry_size }
    }

    fn write_section(&self, it: &Section) -> Vec<u8> {
        let values =
            [it.name, it.kind, it.flags, it.address, it.offset, it.size, it.link, it.info, it.alignment, it.entry_size];
        structure(self.section_size, &self.section.into_iter().zip(values).collect::<Vec<_>>())
    }
}

pub struct Elf {
    shape: &'static Shape,
    rules: Rules,
    segments: Vec<Segment>,
    /// Of the new segment.
    offset: u64,
    address: u64,
    needs_recent_kernel: bool,
}

impl Elf {
    pub fn open(image: &Image) -> Result<Elf, Error> {
        let (file, shape) = (image.file(), if image.bits() == 64 { &SHAPE_64 } else { &SHAPE_32 });
        let table = part(file, shape.e_phoff.get(file), shape.e_phnum.get(file) * shape.segment_size as u64)?;
        let segments: Vec<Segment> = file[table].chunks(shape.segment_size).map(|it| shape.read_segment(it)).collect();
        let loads = || segments.iter().filter(|segment| segment.kind == PT_LOAD);
        let first = loads().next().ok_or_else(damaged)?;
        let end = loads().map(|segment| segment.address.saturating_add(segment.size)).max().unwrap_or(0);
        let address = end.checked_next_multiple_of(PAGE).filter(|&address| address < crate::ir::mask(image.bits() - 1));
        let mut address = address.ok_or(Error::NotPatchable("there is no room above its last segment".into()))?;
        let mut offset = (file.len() as u64).next_multiple_of(PAGE);

        let is_movable = E_TYPE.get(file) == ET_DYN;
        let is_program = !is_movable || segments.iter().any(|segment| segment.kind == PT_INTERP);
        // Older kernels find the program headers in memory by their offset in the file, as if in the first segment.
        let mapped_at = first.address.wrapping_sub(first.offset).wrapping_add(offset);
        let is_aligned = mapped_at.is_multiple_of(PAGE) && mapped_at < address + offset;
        let can_match = is_aligned && address.saturating_sub(mapped_at) <= MOST_PADDING;
        if can_match && (is_program || image.entry().is_some()) {
            offset += address.saturating_sub(mapped_at);
            address = address.max(mapped_at);
        }
        let addressing = match (image.bits(), is_movable) {
            (64, _) => Addressing::Relative,
            (_, true) => Addressing::Anchored(image.listed().global_offset_table.unwrap_or(image.base())),
            (_, false) => Addressing::Absolute,
        };
        // Some libraries can also be run. Only a library has a name for others to link to it by.
        let is_library = !is_program || has_library_name(file, shape, &segments);
        let thread_data = if is_library { ThreadData::Unknown } else { ThreadData::BelowPointer };
        let rules = Rules { is_movable, addressing, thread_data, can_drop_relocations: false };
        Ok(Elf { shape, rules, segments, offset, address, needs_recent_kernel: is_program && !can_match })
    }

    /// With room for the new segment, and for an index of frames.
    fn table_size(&self) -> u64 {
        ((self.segments.len() + 2) * self.shape.segment_size) as u64
    }

    /// A part of the new segment.
    fn new_segment(&self, kind: u64, flags: u64, part: &Range<u64>, alignment: u64) -> Segment {
        let (offset, address, size) = (self.offset + part.start, self.address + part.start, part.end - part.start);
        Segment { kind, flags, offset, address, physical_address: address, stored_size: size, size, alignment }
    }

    /// The address of `.eh_frame`, and each function's start and entry there. `None` if the index has no such table.
    fn indexed_frames(&self, file: &[u8], own_frames: u64) -> Option<(u64, Vec<[u64; 2]>)> {
        let Some(index) = self.segments.iter().find(|segment| segment.kind == PT_GNU_EH_FRAME && segment.size > 0)
        else {
            return Some((own_frames, Vec::new()));
        };
        let bytes = file[part(file, index.offset, index.stored_size).ok()?].strip_prefix(&FRAME_INDEX)?;
        let (words, _) = bytes.as_chunks::<4>();
        let address = |word: &[u8; 4]| index.address.wrapping_add_signed(i32::from_le_bytes(*word).into());
        let [frames, count, table @ ..] = words else { return None };
        let pairs = table.as_chunks::<2>().0.get(..u32::from_le_bytes(*count) as usize)?;
        Some((address(frames).wrapping_add(4), pairs.iter().map(|pair| pair.each_ref().map(address)).collect()))
    }

    /// Appends the new functions' frames, and an index of all frames. Gives the parts that they take.
    fn add_frames(&self, file: &[u8], segment: &mut Vec<u8>, code: &NewCode) -> [Range<u64>; 2] {
        let start = append(segment, self.shape.word, &[]);
        let functions: Vec<_> = code.functions.iter().map(|placed| (placed.address, placed.compiled)).collect();
        let frames = unwind::dwarf(&functions, 8 * self.shape.word as u8, self.address + start);
        segment.extend(frames.bytes);
        let index = segment.len() as u64;
        if let Some((section, mut pairs)) = self.indexed_frames(file, self.address + start) {
            // The new code is above all the old, so the table stays sorted.
            let entries = frames.entries.iter().map(|&entry| self.address + start + entry as u64);
            pairs.extend(functions.iter().zip(entries).map(|(&(function, _), entry)| [function, entry]));
            let distance = |address: u64| (address.wrapping_sub(self.address + index) as u32).to_le_bytes();
            segment
                .extend([FRAME_INDEX, distance(section.wrapping_sub(4)), (pairs.len() as u32).to_le_bytes()].concat());
            segment.extend(pairs.into_iter().flatten().flat_map(distance));
        }
        [start..index, index..segment.len() as u64]
    }

    /// Adds section headers for these parts of the new segment, of which the first is the code, and symbols for that.
    /// `None` if the file has no sections that can be read. Giving it some would hide its other code from tools.
    fn describe(&self, file: &mut Vec<u8>, parts: &[(&str, &Range<u64>)], code: &NewCode) -> Option<()> {
        let shape = self.shape;
        let table = part(file, shape.e_shoff.get(file), shape.e_shnum.get(file) * shape.section_size as u64).ok()?;
        let mut sections: Vec<Section> =
            file[table].chunks(shape.section_size).map(|it| shape.read_section(it)).collect();
        let contents = |section: &Section| Some(file[part(file, section.offset, section.size).ok()?].to_vec());
        let strings = |section: Option<&Section>| contents(section.filter(|section| section.kind == SHT_STRTAB)?);
        let (names_at, code_at) = (shape.e_shstrndx.get(file) as usize, sections.len());
        let mut names = strings(sections.get(names_at)).filter(|_| code_at + parts.len() + 2 < SHN_LORESERVE)?;
        for (index, &(name, part)) in parts.iter().enumerate().filter(|(_, (_, part))| !part.is_empty()) {
            let Segment { offset, address, size, .. } = self.new_segment(0, 0, part, 0);
            let (flags, alignment) = if index == 0 { (SHF_ALLOC | SHF_EXECINSTR, 16) } else { (SHF_ALLOC, 4) };
            let name = append_name(&mut names, name);
            sections.push(Section {
                name,
                kind: SHT_PROGBITS,
                flags,
                address,
                offset,
                size,
                alignment,
                ..Section::default()
            });
        }

        let symbols_at = sections.iter().position(|section| section.kind == SHT_SYMTAB).unwrap_or(sections.len());
        let (mut symbols, mut symbol_names) = match sections.get(symbols_at) {
            Some(symbols) => (contents(symbols)?, strings(sections.get(symbols.link as usize))?),
            None => {
                let (link, entry_size) = (symbols_at as u64 + 1, shape.symbol_size as u64);
                let table = Section {
                    kind: SHT_SYMTAB,
                    link,
                    info: 1,
                    alignment: shape.word,
                    entry_size,
                    ..Section::default()
                };
                sections.push(Section { name: append_name(&mut names, ".symtab"), ..table });
                let name = append_name(&mut names, ".strtab");
                sections.push(Section { name, kind: SHT_STRTAB, alignment: 1, ..Section::default() });
                (vec![0; shape.symbol_size], vec![0])
            }
        };
        let symbol_names_at = sections[symbols_at].link as usize;
        for placed in &code.functions {
            // Some linkers keep both kinds of names in one table.
            let name =
                append_name(if symbol_names_at == names_at { &mut names } else { &mut symbol_names }, placed.name);
            let values = [name, GLOBAL_FUNCTION, code_at as u64, placed.address, placed.compiled.code_size as u64];
            symbols.extend(structure(shape.symbol_size, &shape.symbol.into_iter().zip(values).collect::<Vec<_>>()));
        }

        for (index, bytes) in [(symbols_at, symbols), (symbol_names_at, symbol_names), (names_at, names)] {
            sections[index].offset = append(file, shape.word, &bytes);
            sections[index].size = bytes.len() as u64;
        }
        let table: Vec<u8> = sections.iter().flat_map(|section| shape.write_section(section)).collect();
        let offset = append(file, shape.word, &table);
        shape.e_shoff.set(file, offset);
        shape.e_shnum.set(file, sections.len() as u64);
        Some(())
    }
}

fn has_library_name(file: &[u8], shape: &Shape, segments: &[Segment]) -> bool {
    const PT_DYNAMIC: u64 = 2;
    const DT_SONAME: u64 = 14;
    let dynamic = segments.iter().filter(|segment| segment.kind == PT_DYNAMIC);
    let mut tables = dynamic.filter_map(|segment| part(file, segment.offset, segment.stored_size).ok());
    let word = shape.word as usize;
    tables.any(|table| file[table].chunks(2 * word).any(|entry| Field(0, word).get(entry) == DT_SONAME))
}

impl Container for Elf {
    fn rules(&self) -> Rules {
        self.rules
    }

    fn offset_of(&self, addresses: &Range<u64>) -> Option<usize> {
        let loads = self.segments.iter().filter(|segment| segment.kind == PT_LOAD);
        offset_in(loads.map(|segment| [segment.address, segment.offset, segment.stored_size]), addresses)
    }

    fn code_address(&self) -> u64 {
        self.address + self.table_size().next_multiple_of(16)
    }

    fn extend(&self, mut file: Vec<u8>, code: NewCode, warnings: &mut Vec<String>) -> Result<Vec<u8>, Error> {
        let mut contents = vec![0; self.table_size() as usize];
        let text = append(&mut contents, 16, &code.bytes)..contents.len() as u64;
        let [frames, index] = self.add_frames(&file, &mut contents, &code);

        let mut segments = self.segments.clone();
        let after_loads = segments.iter().rposition(|segment| segment.kind == PT_LOAD).map_or(0, |last| last + 1);
        segments.insert(after_loads, self.new_segment(PT_LOAD, PF_R | PF_X, &(0..contents.len() as u64), PAGE));
        let indexed = self.new_segment(PT_GNU_EH_FRAME, PF_R, &index, 4);
        match segments.iter_mut().find(|segment| segment.kind == PT_GNU_EH_FRAME) {
            _ if index.is_empty() => {
                warnings.push("its unwind index has an unusual form, so exceptions cannot pass the new code".into())
            }
            Some(old) => *old = indexed,
            None => segments.push(indexed),
        }
        let table =
            self.new_segment(PT_PHDR, PF_R, &(0..(segments.len() * self.shape.segment_size) as u64), self.shape.word);
        for (segment, bytes) in segments.iter().zip(contents.chunks_mut(self.shape.segment_size)) {
            bytes.copy_from_slice(&self.shape.write_segment(if segment.kind == PT_PHDR { &table } else { segment }));
        }
        self.shape.e_phoff.set(&mut file, self.offset);
        self.shape.e_phnum.set(&mut file, segments.len() as u64);
        file.resize(self.offset as usize, 0);
        file.extend(contents);

        let parts = [(SECTION, &text), (".unvirt.eh_frame", &frames), (".unvirt.eh_frame_hdr", &index)];
        if self.describe(&mut file, &parts, &code).is_none() {
            warnings.push("it has no sections that can be read, so the new code has a segment but no symbols".into());
        }
        if self.needs_recent_kernel {
            warnings.push("its program headers have moved far, so it needs Linux 5.18 or later".into());
        }
        Ok(file)
    }
}
