//! Adds code to a PE file.
//!
//! One new section holds the code, and new copies of the tables that grow: relocations, unwind entries and symbols. It
//! goes before any overlay, since programs find theirs from the end of the file or of the last section.

use super::bytes::{Field, append, append_name, damaged, part, structure};
use super::container::{Container, NewCode, Rules, SECTION, offset_in};
use crate::codegen::{Addressing, ThreadData, unwind};
use crate::{Error, Image};
use std::ops::Range;

const NT_HEADERS: Field = Field(0x3c, 4);
// From the signature of the NT headers.
const SECTION_COUNT: Field = Field(6, 2);
const SYMBOL_TABLE: Field = Field(12, 4);
const SYMBOL_COUNT: Field = Field(16, 4);
const OPTIONAL_SIZE: Field = Field(20, 2);
const CHARACTERISTICS: Field = Field(22, 2);
const OPTIONAL_HEADER: usize = 24;
const CODE_SIZE: Field = Field(28, 4);
const SECTION_ALIGNMENT: Field = Field(56, 4);
const FILE_ALIGNMENT: Field = Field(60, 4);
const IMAGE_SIZE: Field = Field(80, 4);
const HEADERS_SIZE: Field = Field(84, 4);
const CHECKSUM: Field = Field(88, 4);
const DLL_CHARACTERISTICS: Field = Field(94, 2);
// In a section's header.
const SECTION_HEADER: usize = 40;
const VIRTUAL_SIZE: Field = Field(8, 4);
const VIRTUAL_ADDRESS: Field = Field(12, 4);
const STORED_SIZE: Field = Field(16, 4);
const STORED_AT: Field = Field(20, 4);
const SECTION_FLAGS: Field = Field(36, 4);

const RELOCS_STRIPPED: u64 = 1;
const DYNAMIC_BASE: u64 = 0x40;
const READABLE_CODE: u64 = 0x6000_0020;
const HIGHLOW: u64 = 3;
const DIR64: u64 = 10;
const PAGE: u64 = 0x1000;
const SYMBOL: usize = 18;
const UNWIND_ENTRY: usize = 12;

#[derive(Clone, Copy)]
enum Directory {
    Exceptions = 3,
    /// Its place is an offset in the file.
    Certificates = 4,
    Relocations = 5,
    Debug = 6,
    ThreadData = 9,
    BoundImports = 11,
}

pub struct Pe {
    rules: Rules,
    is_64: bool,
    base: u64,
    /// The offset of the NT headers.
    headers: usize,
    /// The offsets of the section headers.
    table: Range<usize>,
    /// Each section's relative address, offset and stored size.
    sections: Vec<[u64; 3]>,
    /// The relative address of the new section.
    start: u64,
    file_alignment: u64,
    section_alignment: u64,
}

impl Pe {
    pub fn open(image: &Image) -> Result<Pe, Error> {
        let (file, is_64) = (image.file(), image.bits() == 64);
        let headers = NT_HEADERS.get(file) as usize;
        let get = |field: Field| field.at(headers).get(file);
        let first = (headers + OPTIONAL_HEADER) as u64 + get(OPTIONAL_SIZE);
        let table = part(file, first, get(SECTION_COUNT) * SECTION_HEADER as u64)?;
        let listed = || file[table.clone()].chunks(SECTION_HEADER);
        let sections = listed().map(|header| [VIRTUAL_ADDRESS, STORED_AT, STORED_SIZE].map(|field| field.get(header)));
        let [file_alignment, section_alignment] = [FILE_ALIGNMENT, SECTION_ALIGNMENT].map(get);
        if !file_alignment.is_power_of_two()
            || file_alignment > section_alignment.min(1 << 16)
            || section_alignment < PAGE
        {
            return Err(Error::NotPatchable(
                "its sections have an alignment that Windows allows only by exception".into(),
            ));
        }
        // Windows wants each section to start where the one before it ends.
        let size = |header| Some(VIRTUAL_SIZE.get(header)).filter(|&size| size > 0).unwrap_or(STORED_SIZE.get(header));
        let end = listed().map(|header| VIRTUAL_ADDRESS.get(header) + size(header)).max().ok_or_else(damaged)?;
        let addressing = if is_64 { Addressing::Relative } else { Addressing::Absolute };
        let mut pe = Pe {
            rules: Rules {
                is_movable: false,
                addressing,
                thread_data: ThreadData::Unknown,
                can_drop_relocations: true,
            },
            is_64,
            base: image.base(),
            headers,
            sections: sections.collect(),
            start: end.next_multiple_of(section_alignment),
            table,
            file_alignment,
            section_alignment,
        };
        // 64-bit code may need no relocation in order to move.
        let has_relocations = pe.contents(file, Directory::Relocations).is_some();
        let may_move = has_relocations || is_64 && get(DLL_CHARACTERISTICS) & DYNAMIC_BASE != 0;
        pe.rules.is_movable = may_move && get(CHARACTERISTICS) & RELOCS_STRIPPED == 0;
        if let Some(directory) = pe.contents(file, Directory::ThreadData) {
            let word = usize::from(image.bits() / 8);
            pe.rules.thread_data = ThreadData::Indexed(Field(2 * word, word).get(&file[directory]));
        }
        Ok(pe)
    }

    /// The fields with a directory's place and size, unless the header lists too few.
    fn entry(&self, file: &[u8], directory: Directory) -> Option<[Field; 2]> {
        let count = self.headers + if self.is_64 { 132 } else { 116 };
        let at = count + 4 + 8 * directory as usize;
        ((directory as u64) < Field(count, 4).get(file) && at + 8 <= self.table.start)
            .then_some([Field(at, 4), Field(at + 4, 4)])
    }

    fn contents(&self, file: &[u8], directory: Directory) -> Option<Range<usize>> {
        let [start, size] = self.entry(file, directory)?.map(|field| field.get(file));
        let offset =
            offset_in(self.sections.iter().copied(), &(start..start + size)).filter(|_| start > 0 && size > 0)?;
        part(file, offset as u64, size).ok()
    }

    /// Appends a directory's new contents to the section.
    fn replace(
        &self,
        file: &mut [u8],
        section: &mut Vec<u8>,
        directory: Directory,
        contents: &[u8],
    ) -> Result<(), Error> {
        let [start, size] =
            self.entry(file, directory).ok_or(Error::NotPatchable("it lists too few directories".into()))?;
        start.set(file, self.start + append(section, 4, contents));
        size.set(file, contents.len() as u64);
        Ok(())
    }

    /// Turns the relocations of overwritten bytes into padding, and adds those of the new code.
    fn relocate(&self, file: &mut [u8], section: &mut Vec<u8>, code: &NewCode) -> Result<(), Error> {
        let Some(directory) = self.contents(file, Directory::Relocations) else { return Ok(()) };
        let (blocks, mut end) = (&mut file[directory], 0);
        while let Some(block) =
            blocks.get_mut(end..end + Field(end + 4, 4).get(blocks) as usize).filter(|it| it.len() >= 8)
        {
            let page = self.base + Field(0, 4).get(block);
            for entry in block[8..].chunks_exact_mut(2) {
                let value = Field(0, 2).get(entry);
                let start = page + value % PAGE;
                let size =
                    [(HIGHLOW, 4), (DIR64, 8)].iter().find(|(kind, _)| *kind == value / PAGE).map_or(0, |it| it.1);
                if code.functions.iter().any(|it| start < it.overwritten.end && it.overwritten.start < start + size) {
                    entry.fill(0);
                }
            }
            end += block.len();
        }
        let of_functions = code.functions.iter().flat_map(|placed| {
            placed.compiled.absolute_addresses().map(|offset| placed.address - self.base + offset as u64)
        });
        let added: Vec<u64> = of_functions.collect();
        if added.is_empty() {
            return Ok(());
        }
        let mut blocks = blocks[..end].to_vec();
        for page in added.chunk_by(|a, b| a / PAGE == b / PAGE) {
            let size = 8 + 2 * page.len().next_multiple_of(2);
            let mut fields = vec![(Field(0, 4), page[0] / PAGE * PAGE), (Field(4, 4), size as u64)];
            fields.extend(
                page.iter().enumerate().map(|(index, at)| (Field(8 + 2 * index, 2), HIGHLOW * PAGE + at % PAGE)),
            );
            blocks.extend(structure(size, &fields));
        }
        self.replace(file, section, Directory::Relocations, &blocks)
    }

    fn add_frames(&self, file: &mut [u8], section: &mut Vec<u8>, code: &NewCode) -> Result<(), Error> {
        let old = self.contents(file, Directory::Exceptions).map_or(&[][..], |directory| &file[directory]);
        // The new code is above all the old, so the table stays sorted.
        let mut entries = old[..old.len() - old.len() % UNWIND_ENTRY].to_vec();
        while entries.ends_with(&[0; UNWIND_ENTRY]) {
            entries.truncate(entries.len() - UNWIND_ENTRY);
        }
        for placed in &code.functions {
            let ((info, skipped), start) = (unwind::windows(placed.compiled), placed.address - self.base);
            let entry = [
                start + skipped as u64,
                start + placed.compiled.code_size as u64,
                self.start + append(section, 4, &info),
            ];
            entries.extend(entry.into_iter().flat_map(|address| (address as u32).to_le_bytes()));
        }
        self.replace(file, section, Directory::Exceptions, &entries)
    }

    /// The COFF symbols with the new ones after them, then their names. Also gives their count.
    fn symbols(&self, file: &[u8], code: &NewCode) -> (Vec<u8>, u64) {
        const FUNCTION: u64 = 0x20;
        const EXTERNAL: u64 = 2;
        let [start, count] = [SYMBOL_TABLE, SYMBOL_COUNT].map(|field| field.at(self.headers).get(file));
        let old = part(file, start, count * SYMBOL as u64).ok().filter(|_| start > 0).and_then(|table| {
            let names = part(file, table.end as u64, Field(table.end, 4).get(file).max(4)).ok()?;
            Some((file[table].to_vec(), file[names].to_vec()))
        });
        let (mut symbols, mut names) = old.unwrap_or((Vec::new(), vec![0; 4]));
        for placed in &code.functions {
            let name = append_name(&mut names, &format!("{}{}", if self.is_64 { "" } else { "_" }, placed.name));
            let (value, number) = (placed.address - self.code_address(), self.sections.len() as u64 + 1);
            let fields = [
                (Field(4, 4), name),
                (Field(8, 4), value),
                (Field(12, 2), number),
                (Field(14, 2), FUNCTION),
                (Field(16, 1), EXTERNAL),
            ];
            symbols.extend(structure(SYMBOL, &fields));
        }
        let (count, size) = (symbols.len() / SYMBOL, names.len());
        Field(0, 4).set(&mut names, size as u64);
        ([symbols, names].concat(), count as u64)
    }

    /// Inserts bytes, and corrects every offset in the file of what comes after them.
    fn insert(&self, file: &mut Vec<u8>, offsets: &mut [Field], at: usize, bytes: &[u8]) {
        for field in offsets.iter().filter(|field| field.get(file) >= at as u64).collect::<Vec<_>>() {
            field.add(file, bytes.len() as u64);
        }
        offsets.iter_mut().filter(|field| field.0 >= at).for_each(|field| field.0 += bytes.len());
        file.splice(at..at, bytes.iter().copied());
    }

    /// The fields that hold an offset in the file.
    fn offsets(&self, file: &[u8]) -> Vec<Field> {
        const DEBUG_ENTRY: usize = 28;
        let mut fields: Vec<Field> =
            self.table.clone().step_by(SECTION_HEADER).map(|header| STORED_AT.at(header)).collect();
        fields.extend(self.entry(file, Directory::Certificates).map(|[start, _]| start));
        let debug = self.contents(file, Directory::Debug).unwrap_or_default();
        fields.extend(debug.step_by(DEBUG_ENTRY).map(|entry| Field(entry + 24, 4)));
        fields
    }

    /// Frees the bytes for one more section header, after the others.
    fn make_room(&self, file: &mut Vec<u8>, offsets: &mut [Field]) -> Result<(), Error> {
        let (wanted, size) = (self.table.end..self.table.end + SECTION_HEADER, HEADERS_SIZE.at(self.headers));
        let no_room = || Error::NotPatchable("its headers have no room for another section".into());
        let stored = self.sections.iter().filter(|&&[_, offset, size]| offset > 0 && size > 0);
        let first_stored = stored.map(|&[_, offset, _]| offset).min().ok_or_else(damaged)?;
        let first_mapped = self.sections.iter().map(|&[address, ..]| address).min().unwrap_or(0);
        let needed = (wanted.end as u64).next_multiple_of(self.file_alignment);
        if needed > first_mapped || first_stored < wanted.start as u64 || first_stored > file.len() as u64 {
            return Err(no_room());
        }
        if needed > first_stored {
            self.insert(file, offsets, first_stored as usize, &vec![0; self.file_alignment as usize]);
        }
        let old_size = size.get(file);
        size.set(file, old_size.max(needed));
        // Bound imports are only a hint to the loader, and linkers put them right here.
        let bound = self
            .entry(file, Directory::BoundImports)
            .filter(|[start, _]| (1..wanted.end as u64).contains(&start.get(file)));
        bound.into_iter().flatten().for_each(|field| field.set(file, 0));
        let is_free = bound.is_some() || file[wanted].iter().all(|&byte| byte == 0);
        if is_free { Ok(()) } else { Err(no_room()) }
    }
}

impl Container for Pe {
    fn rules(&self) -> Rules {
        self.rules
    }

    fn offset_of(&self, addresses: &Range<u64>) -> Option<usize> {
        let stored = self.sections.iter().filter(|&&[_, offset, _]| offset > 0);
        offset_in(stored.map(|&[address, offset, size]| [self.base + address, offset, size]), addresses)
    }

    fn code_address(&self) -> u64 {
        self.base + self.start
    }

    fn extend(&self, mut file: Vec<u8>, code: NewCode, warnings: &mut Vec<String>) -> Result<Vec<u8>, Error> {
        let (mut section, header) = (code.bytes.clone(), |field: Field| field.at(self.headers));
        self.relocate(&mut file, &mut section, &code)?;
        if self.is_64 {
            self.add_frames(&mut file, &mut section, &code)?;
        }
        let has_dwarf = file[self.table.clone()].chunks(SECTION_HEADER).any(|header| header.starts_with(b".eh_fram"));
        if has_dwarf && !self.is_64 && code.functions.iter().any(|placed| placed.compiled.makes_calls) {
            warnings.push("it registers its own DWARF frames, so C++ exceptions cannot pass the new code".into());
        }
        let (symbols, symbol_count) = self.symbols(&file, &code);
        let symbols_at = append(&mut section, 4, &symbols);
        // The symbols are mapped too: Wine cannot relocate a section that stores more than it maps.
        let mapped_size = section.len() as u64;
        append(&mut section, self.file_alignment, &[]);

        let mut offsets = self.offsets(&file);
        self.make_room(&mut file, &mut offsets)?;
        let stored = file[self.table.clone()].chunks(SECTION_HEADER).filter(|header| STORED_SIZE.get(header) > 0);
        let end = stored.map(|header| STORED_AT.get(header) + STORED_SIZE.get(header)).max().unwrap_or(0);
        // The last section's padding is often left out of the file.
        if end > file.len() as u64 + self.section_alignment.min(1 << 16) {
            return Err(damaged());
        }
        file.resize(file.len().max(end as usize), 0);
        let start = end.next_multiple_of(self.file_alignment);
        self.insert(&mut file, &mut offsets, end as usize, &[&vec![0; (start - end) as usize][..], &section].concat());

        let fields = [
            (VIRTUAL_SIZE, mapped_size),
            (VIRTUAL_ADDRESS, self.start),
            (STORED_SIZE, section.len() as u64),
            (STORED_AT, start),
            (SECTION_FLAGS, READABLE_CODE),
        ];
        let mut new_header = structure(SECTION_HEADER, &fields);
        new_header[..SECTION.len()].copy_from_slice(SECTION.as_bytes());
        file[self.table.end..][..SECTION_HEADER].copy_from_slice(&new_header);
        header(SECTION_COUNT).add(&mut file, 1);
        header(CODE_SIZE).add(&mut file, section.len() as u64);
        header(SYMBOL_TABLE).set(&mut file, start + symbols_at);
        header(SYMBOL_COUNT).set(&mut file, symbol_count);
        header(IMAGE_SIZE).set(&mut file, (self.start + mapped_size).next_multiple_of(self.section_alignment));
        header(CHECKSUM).set(&mut file, 0);
        let checksum = checksum(&file);
        header(CHECKSUM).set(&mut file, checksum);
        if self.entry(&file, Directory::Certificates).is_some_and(|[_, size]| size.get(&file) > 0) {
            warnings.push("its Authenticode signature no longer holds".into());
        }
        Ok(file)
    }
}

/// The sum of all 16-bit words with their carries added back, plus the file's size.
fn checksum(file: &[u8]) -> u64 {
    let mut sum: u64 = file.chunks(2).map(|word| Field(0, word.len()).get(word)).sum();
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    sum + file.len() as u64
}
