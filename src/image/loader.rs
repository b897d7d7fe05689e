//! What loading any format comes down to: mapping, naming, relocating and binding.

use super::{
    Contents, Format, Image, Import, Layout, Listed, Segment, Symbol, ThreadTemplate, dump, elf, layout, macho, pe,
};
use crate::Error;
use object::{Architecture, FileKind, Permissions};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

pub const PAGE_SIZE: u64 = 4096;
/// The room that each import's made-up address has for offsets into it.
const IMPORT_SPACING: u64 = 0x400;
const MOST_IMPORTS: u64 = 1 << 16;
/// Names may overlap in a file, so without a cut a small file could hold gigabytes of them.
const LONGEST_NAME: usize = 512;

/// Bounds on what is loaded, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileLimits {
    /// The size of the file.
    pub file_size: u64,
    /// The total size of its segments in memory, zero fill included.
    pub mapped_size: u64,
}

impl Default for FileLimits {
    fn default() -> FileLimits {
        FileLimits { file_size: 256 << 20, mapped_size: 1 << 30 }
    }
}

impl FileLimits {
    /// Refuses a file by its size, so that it need not be read first.
    pub fn check_file(self, size: u64) -> Result<(), Error> {
        if size > self.file_size { Err(Error::TooLarge { what: "file", limit: self.file_size }) } else { Ok(()) }
    }

    pub(super) fn check_mapped(self, size: u64) -> Result<(), Error> {
        if size > self.mapped_size { Err(Error::TooLarge { what: "mapped", limit: self.mapped_size }) } else { Ok(()) }
    }
}

/// Whether the C library has a function of this name.
pub type IsStandard = fn(&str) -> bool;

pub fn load(file: &[u8], limits: FileLimits, is_standard: IsStandard) -> Result<Image, Error> {
    limits.check_file(file.len() as u64)?;
    load_from(Arc::new(file.to_vec()), None, limits, is_standard)
}

/// Reads a module from the bytes that it had in the memory of a process, at `address`.
pub fn load_dumped(bytes: Vec<u8>, address: u64, dump: &Loader) -> Result<Image, Error> {
    let is_module = bytes.starts_with(b"MZ") || bytes.starts_with(&object::elf::ELFMAG);
    if is_module {
        load_from(Arc::new(bytes), Some(address), dump.limits, dump.is_standard)
    } else {
        Err(Error::UnknownFormat)
    }
}

fn load_from(
    shared: Arc<Vec<u8>>,
    dumped_at: Option<u64>,
    limits: FileLimits,
    is_standard: IsStandard,
) -> Result<Image, Error> {
    let file = shared.as_slice();
    type Reader = fn(&[u8], &mut Loader) -> Result<(), Error>;
    let (format, read): (_, Reader) = match FileKind::parse(file) {
        _ if file.starts_with(dump::minidump::SIGNATURE) => (Format::Pe, dump::minidump::read),
        Ok(FileKind::Elf32) => (Format::Elf, elf::read::<object::elf::FileHeader32<_>>),
        Ok(FileKind::Elf64) => (Format::Elf, elf::read::<object::elf::FileHeader64<_>>),
        Ok(FileKind::Pe32) => (Format::Pe, pe::read::<object::pe::ImageNtHeaders32>),
        Ok(FileKind::Pe64) => (Format::Pe, pe::read::<object::pe::ImageNtHeaders64>),
        Ok(FileKind::MachO32 | FileKind::MachO64) => (Format::MachO, macho::read),
        Ok(FileKind::MachOFat32) => (Format::MachO, macho::read_universal::<object::macho::FatArch32>),
        Ok(FileKind::MachOFat64) => (Format::MachO, macho::read_universal::<object::macho::FatArch64>),
        Ok(FileKind::Coff | FileKind::CoffBig) if object::File::parse(file).is_ok() => return Err(UNLINKED),
        _ => return Err(unrecognised(file)),
    };
    let contents = Contents::of_file(shared.clone());
    let mut loader = Loader { contents, dumped_at, is_standard, ..Loader::new(format, limits) };
    read(file, &mut loader)?;
    loader.finish()
}

pub const UNLINKED: Error = Error::NotLoadable("an object file: link it into a program or library first");

fn unrecognised(file: &[u8]) -> Error {
    match file {
        [] => Error::Empty,
        [0x7f, b'E', b'L', b'F', ..] => Error::Damaged("its ELF header is incomplete".into()),
        [b'M', b'Z', ..] => Error::Damaged("no PE header follows its DOS header".into()),
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] => Error::Truncated("its Mach-O header".into()),
        _ => Error::UnknownFormat,
    }
}

pub fn load_raw(bytes: &[u8], base: u64, bits: u8) -> Result<Image, Error> {
    let bad = |option, value, cause: &str| Error::BadOption { option, value, cause: cause.into() };
    if bytes.is_empty() {
        return Err(Error::Empty);
    }
    if !matches!(bits, 32 | 64) {
        return Err(bad("--bits", bits.to_string(), "expected 32 or 64"));
    }
    let size = bytes.len() as u64;
    span(base, size, bits).map_err(|_| bad("--base", format!("{base:#x}"), "the code would pass the last address"))?;
    let mut loader = Loader::new(Format::Raw, FileLimits { file_size: size, mapped_size: size });
    (loader.layout.bits, loader.layout.base, loader.layout.entry) = (bits, base, Some(base));
    loader.map("raw", base, size, bytes, Permissions::new(true, true, true))?;
    loader.finish()
}

pub fn span(start: u64, size: u64, bits: u8) -> Result<Range<u64>, Error> {
    let end = start.checked_add(size).filter(|&end| bits == 64 || end <= 1 << 32);
    Ok(start..end.ok_or_else(|| Error::Damaged(format!("the segment at {start:#x} passes the last address")))?)
}

pub fn check_template(template: &ThreadTemplate, limits: FileLimits) -> Result<(), Error> {
    match template.initial.end.checked_sub(template.initial.start) {
        Some(stored) if stored <= template.size => limits.check_mapped(template.size),
        _ => Err(Error::Damaged("its thread-local data is larger than its block".into())),
    }
}

/// The part of the file that a segment claims.
pub fn file_part<'a>(file: &'a [u8], (offset, size): (u64, u64), what: &str) -> Result<&'a [u8], Error> {
    match offset.checked_add(size) {
        _ if size == 0 => Ok(&[]),
        Some(end) if end <= file.len() as u64 => Ok(&file[offset as usize..end as usize]),
        _ => Err(Error::Truncated(format!("{}, at offset {offset:#x}", what.escape_debug()))),
    }
}

pub fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME)]).into_owned()
}

pub fn foreign(architecture: impl std::fmt::Debug) -> Error {
    Error::Architecture(format!("{architecture:?}"))
}

/// An image in the making. All segments are mapped before anything is named or bound.
pub struct Loader {
    pub layout: Layout,
    pub listed: Listed,
    /// For a module read from a dump: the address of its first byte.
    pub dumped_at: Option<u64>,
    pub is_standard: IsStandard,
    contents: Contents,
    sections: Vec<(Range<u64>, String)>,
    import_addresses: FxHashMap<String, u64>,
    first_import: Option<u64>,
    pub limits: FileLimits,
    mapped: u64,
}

impl Loader {
    fn new(format: Format, limits: FileLimits) -> Loader {
        Loader {
            layout: Layout { format, ..Layout::default() },
            listed: Listed::default(),
            dumped_at: None,
            is_standard: |_| false,
            contents: Contents::default(),
            sections: Vec::new(),
            import_addresses: FxHashMap::default(),
            first_import: None,
            limits,
            mapped: 0,
        }
    }

    /// To add to a finished image.
    pub fn reopen(image: &Image, limits: FileLimits) -> Loader {
        let made_up = image
            .layout
            .imports
            .iter()
            .filter(|import| import.size == IMPORT_SPACING && image.segment_at(import.address).is_none());
        Loader {
            layout: Layout::clone(&image.layout),
            listed: Listed::clone(&image.listed),
            contents: image.contents.clone(),
            import_addresses: made_up.map(|import| (import.name.clone(), import.address)).collect(),
            mapped: image.segments().iter().map(|segment| segment.range.end - segment.range.start).sum(),
            ..Loader::new(image.format(), limits)
        }
    }

    pub fn set_architecture(&mut self, architecture: Architecture) -> Result<(), Error> {
        self.layout.bits = match architecture {
            Architecture::I386 => 32,
            Architecture::X86_64 => 64,
            other => return Err(foreign(other)),
        };
        Ok(())
    }

    pub fn pointer_size(&self) -> u8 {
        self.layout.bits / 8
    }

    pub fn map(&mut self, name: &str, start: u64, size: u64, bytes: &[u8], allowed: Permissions) -> Result<(), Error> {
        if size == 0 {
            return Ok(());
        }
        self.mapped = self.mapped.saturating_add(size);
        self.limits.check_mapped(self.mapped)?;
        let range = span(start, size, self.layout.bits)?;
        if !self.contents.map(range.clone(), bytes) {
            return Err(Error::Damaged(format!("the segment at {start:#x} overlaps another")));
        }
        let (writable, executable) = (allowed.writable(), allowed.executable());
        self.layout.segments.push(Segment { name: name.into(), range, writable, executable });
        Ok(())
    }

    /// Maps the parts of a range that are not mapped yet, and gives them. `bytes` starts where the range does.
    pub fn map_gaps(
        &mut self,
        name: &str,
        range: Range<u64>,
        bytes: &[u8],
        allowed: Permissions,
    ) -> Result<Vec<Range<u64>>, Error> {
        let gaps = self.contents.gaps(&range);
        for gap in &gaps {
            let skipped = (gap.start - range.start).min(bytes.len() as u64) as usize;
            self.map(name, gap.start, gap.end - gap.start, &bytes[skipped..], allowed)?;
        }
        Ok(gaps)
    }

    /// Writes the parts of some bytes that fall in mapped memory.
    pub fn overwrite(&mut self, address: u64, bytes: &[u8]) {
        let range = address..address + bytes.len() as u64;
        for mapped in layout::gaps(&self.contents.gaps(&range), |gap| gap, &range) {
            self.contents
                .write(mapped.start, &bytes[(mapped.start - address) as usize..(mapped.end - address) as usize]);
        }
    }

    /// Names part of a segment. Sections map nothing: protectors leave them wrong, and loaders ignore them.
    pub fn name_section(&mut self, name: String, start: u64, size: u64) {
        self.sections.push((start..start.saturating_add(size), name));
    }

    pub fn seal(&mut self, start: u64, size: u64) {
        self.layout.sealed.push(start..start.saturating_add(size));
    }

    pub fn read(&self, address: u64, bytes: u8) -> Option<u64> {
        self.contents.read(address, bytes)
    }

    /// The bytes from an address to the end of what the file gives for its segment.
    pub fn stored_from(&self, address: u64) -> &[u8] {
        self.contents.stored_from(address)
    }

    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        self.read(address, self.pointer_size())
    }

    /// The non-null pointers of a table, as far as the file stores it.
    pub fn pointers_in(&self, start: u64, size: u64) -> Vec<u64> {
        let addresses = (start..start + size.min(self.contents.stored_from(start).len() as u64))
            .step_by(self.pointer_size().into());
        addresses.map_while(|address| self.pointer_at(address)).take_while(|&pointer| pointer != 0).collect()
    }

    pub fn write(&mut self, address: u64, value: u64, bytes: u8) {
        self.contents.write(address, &value.to_le_bytes()[..bytes.into()]);
    }

    pub fn write_pointer(&mut self, slot: u64, target: u64) {
        self.write(slot, target, self.pointer_size());
        self.layout.pointers.push(slot);
    }

    /// Fills a slot that only the loader writes.
    pub fn bind(&mut self, slot: u64, target: u64) {
        self.write_pointer(slot, target);
        self.seal(slot, self.pointer_size().into());
    }

    pub fn add_symbol(&mut self, name: String, address: u64, size: u64, is_function: bool) {
        if !name.is_empty() && self.read(address, 1).is_some() {
            self.layout.symbols.push(Symbol { name, address, size, is_function });
        }
    }

    /// For formats with no sizes: lets each symbol so far reach the next one, or the end of its section.
    pub fn infer_symbol_sizes(&mut self) {
        let sections = self.sections.iter().map(|(range, _)| range.end);
        let mut ends: Vec<u64> = sections.chain(self.layout.segments.iter().map(|s| s.range.end)).collect();
        ends.extend(self.layout.symbols.iter().map(|symbol| symbol.address));
        ends.sort_unstable();
        for symbol in &mut self.layout.symbols {
            symbol.size = ends[ends.partition_point(|&end| end <= symbol.address)] - symbol.address;
        }
    }

    /// Adds the exports that the symbol table lacks.
    pub fn add_exports(&mut self, exports: impl Iterator<Item = (String, u64)>) {
        let known: rustc_hash::FxHashSet<_> = self.layout.symbols.iter().map(|s| (s.address, s.name.clone())).collect();
        let mut code: Vec<_> = self.layout.segments.iter().filter(|s| s.executable).map(|s| s.range.clone()).collect();
        code.sort_by_key(|range| range.start);
        for (name, address) in exports {
            self.listed.exports.push(address);
            if !known.contains(&(address, name.clone())) {
                let segment = code.get(code.partition_point(|range| range.end <= address));
                self.add_symbol(name, address, 0, segment.is_some_and(|range| range.start <= address));
            }
        }
    }

    /// The made-up address of an import, the same for every use of its name.
    pub fn import(&mut self, name: String, is_data: bool, is_weak: bool) -> Result<u64, Error> {
        if let Some(&address) = self.import_addresses.get(&name) {
            return Ok(address);
        }
        let count = self.import_addresses.len() as u64;
        let first = self.first_import.or_else(|| self.room_for_imports()).filter(|_| count < MOST_IMPORTS);
        let address = first.ok_or(Error::Damaged("there is no room for its imports".into()))? + count * IMPORT_SPACING;
        self.first_import = first;
        self.import_addresses.insert(name.clone(), address);
        self.layout.imports.push(Import { name, address, size: IMPORT_SPACING, is_data, is_weak });
        Ok(address)
    }

    /// Far from zero, where a position-independent file's addresses look like small constants.
    fn room_for_imports(&self) -> Option<u64> {
        let size = MOST_IMPORTS * IMPORT_SPACING;
        let highest = 0x6c << (if self.layout.bits == 64 { 40 } else { 24 });
        let taken = self.layout.segments.iter().map(|segment| segment.range.clone());
        let taken = taken.chain(self.layout.undumped.iter().cloned());
        let taken =
            taken.chain(self.layout.imports.iter().map(|import| import.address..import.address.saturating_add(1)));
        let is_free = |start: u64| taken.clone().all(|range| range.end <= start || start + size <= range.start);
        (0..26).map(|step| highest - step * size).find(|&start| is_free(start))
    }

    pub fn finish(mut self) -> Result<Image, Error> {
        if self.layout.segments.is_empty() {
            return Err(Error::NotLoadable("without code or data: it has no segment to load"));
        }
        if let Some(template) = &self.layout.thread_template {
            check_template(template, self.limits)?;
        }
        self.layout.entry = self.layout.entry.filter(|&entry| self.read(entry, 1).is_some());
        self.layout.sort();
        self.split_segments();
        self.listed.exports.sort_unstable();
        layout::merge(&mut self.listed.loader_tables);
        let (layout, listed) = (Arc::new(self.layout), Arc::new(self.listed));
        Ok(Image { contents: self.contents, layout, listed, recorder: None, index: Arc::default() })
    }

    /// Cuts segments where sections start and end. Of overlapping sections, the first keeps its bytes.
    fn split_segments(&mut self) {
        self.sections.retain(|(range, _)| !range.is_empty());
        self.sections.sort_by_key(|(range, _)| range.start);
        let mut sections = self.sections.iter().peekable();
        for segment in std::mem::take(&mut self.layout.segments) {
            let mut start = segment.range.start;
            while start < segment.range.end {
                while sections.next_if(|(range, _)| range.end <= start).is_some() {}
                let (name, end) = match sections.peek() {
                    Some((range, name)) if range.start <= start => (name, range.end),
                    next => (&segment.name, next.map_or(u64::MAX, |(range, _)| range.start)),
                };
                let end = end.min(segment.range.end);
                self.layout.segments.push(Segment { name: name.clone(), range: start..end, ..segment });
                start = end;
            }
        }
    }
}
