//! File bytes to an address space, symbols and imports, as a loader would leave them at the preferred base.

mod contents;
mod dump;
mod elf;
mod excerpt;
mod layout;
mod listed;
mod loader;
mod macho;
mod moved;
mod names;
mod pe;

pub use dump::{add_bytes, add_module};
pub use excerpt::Excerpt;
pub use layout::{Format, Import, Layout, Segment, Symbol, System, ThreadTemplate};
pub use listed::{Addressing, Listed, Loaded};
pub use loader::{FileLimits, load, load_raw};
pub use names::parse_address;

use contents::Contents;
use excerpt::{Recorder, Table};
use std::any::Any;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};

/// How many symbols back to look for one that contains an address, past labels inside it.
const NESTED_SYMBOLS: usize = 8;

/// A loaded program. Clones share their bytes.
#[derive(Clone)]
pub struct Image {
    contents: Contents,
    layout: Arc<Layout>,
    listed: Arc<Listed>,
    recorder: Option<Arc<Recorder>>,
    /// Shared by clones until one of them is changed.
    index: Arc<OnceLock<Box<dyn Index>>>,
}

/// What a later stage works out about a whole image, once, and keeps with it.
pub trait Index: Any + Send + Sync + UnwindSafe + RefUnwindSafe {}

impl Image {
    /// 32 or 64.
    pub fn bits(&self) -> u8 {
        self.layout.bits
    }

    /// The kind of file that was loaded.
    pub fn format(&self) -> Format {
        self.layout.format
    }

    /// The system that the code runs on, which decides its calling convention and what `fs` and `gs` lead to.
    pub fn system(&self) -> System {
        match self.layout.format {
            Format::Pe => System::Windows,
            Format::MachO => System::Darwin,
            Format::Elf => System::Linux,
            Format::Raw => self.layout.system,
        }
    }

    /// Says which system raw code is for. Any other format says so itself.
    pub fn with_system(mut self, system: System) -> Image {
        if self.format() == Format::Raw {
            Arc::make_mut(&mut self.layout).system = system;
            self.index = Arc::default();
        }
        self
    }

    /// Where the program starts. A library may have no such place, and the dump of a process has none.
    pub fn entry(&self) -> Option<u64> {
        self.layout.entry
    }

    /// The functions that the file names, by address.
    pub fn functions(&self) -> impl Iterator<Item = &Symbol> {
        self.layout.symbols.iter().filter(|symbol| symbol.is_function)
    }

    /// A little-endian value of 1 to 8 bytes, if all of them are mapped.
    #[inline]
    pub(crate) fn read(&self, address: u64, bytes: u8) -> Option<u64> {
        self.record(address, bytes.into());
        self.contents.read(address, bytes)
    }

    /// Fills `buffer` as far as memory is mapped, and gives that length.
    pub(crate) fn read_into(&self, address: u64, buffer: &mut [u8]) -> usize {
        let length = self.peek_into(address, buffer);
        self.record(address, length as u64);
        length
    }

    /// [`Image::read_into`] for reading ahead: the caller must [`Image::record`] the bytes that mattered.
    pub(crate) fn peek_into(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.contents.read_into(address, buffer)
    }

    #[inline]
    pub(crate) fn is_recording(&self) -> bool {
        self.recorder.is_some()
    }

    /// Notes that a result depends on these bytes.
    #[inline]
    pub(crate) fn record(&self, address: u64, length: u64) {
        if let Some(recorder) = &self.recorder {
            recorder.note_bytes(address, length);
        }
    }

    /// The bytes that the file gives for a range, which end where zero fill begins. Not recorded.
    pub(crate) fn stored(&self, range: &Range<u64>) -> &[u8] {
        let bytes = self.contents.stored_from(range.start);
        &bytes[..(range.end - range.start).min(bytes.len() as u64) as usize]
    }

    /// Each run of bytes in a range that is not zero fill, with its address. Not recorded.
    pub(crate) fn stored_runs(&self, range: &Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        let runs = self.contents.runs().map(|(start, bytes)| (start.max(range.start), start + bytes.len() as u64));
        runs.filter(|&(start, end)| start < end.min(range.end))
            .map(|(start, _)| (start, self.stored(&(start..range.end))))
    }

    /// Sorted and disjoint. Together they are all mapped memory.
    pub(crate) fn segments(&self) -> &[Segment] {
        &self.layout.segments
    }

    #[inline]
    pub(crate) fn segment_at(&self, address: u64) -> Option<&Segment> {
        let segments = self.segments();
        segments.get(segments.partition_point(|s| s.range.end <= address)).filter(|s| s.range.start <= address)
    }

    /// False also for what only the loader writes: import slots, the GOT and RELRO.
    #[inline]
    pub(crate) fn is_writable(&self, address: u64) -> bool {
        let sealed = &self.layout.sealed;
        self.segment_at(address).is_some_and(|segment| segment.writable)
            && sealed.get(sealed.partition_point(|range| range.end <= address)).is_none_or(|r| r.start > address)
    }

    /// The stretch around `address` that the process had and its dump left out. Its bytes are unknown.
    pub(crate) fn undumped_at(&self, address: u64) -> Option<&Range<u64>> {
        let undumped = &self.layout.undumped;
        undumped.get(undumped.partition_point(|range| range.end <= address)).filter(|range| range.start <= address)
    }

    /// The symbol that starts at or contains `address`.
    pub(crate) fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let symbols = &self.layout.symbols;
        let after = symbols.partition_point(|symbol| symbol.address <= address);
        (after.saturating_sub(NESTED_SYMBOLS)..after).rev().find_map(|index| {
            let symbol = &symbols[index];
            (address - symbol.address < symbol.size.max(1)).then(|| self.noted(Table::Symbols, index, symbol))
        })
    }

    /// The import that starts at or contains `address`.
    pub(crate) fn import_at(&self, address: u64) -> Option<&Import> {
        // Imports lie apart from the code, which asks at every jump.
        self.layout.imports.first().filter(|first| first.address <= address)?;
        let index = self.layout.imports.partition_point(|import| import.address <= address).checked_sub(1)?;
        let import = &self.layout.imports[index];
        (address - import.address < import.size).then(|| {
            self.recorder.iter().for_each(|recorder| recorder.note_import(import.address));
            import
        })
    }

    pub(crate) fn import_named(&self, name: &str) -> Option<&Import> {
        self.import_at(self.layout.imports.iter().find(|import| import.name == name)?.address)
    }

    /// Sorted by address. Not recorded.
    pub(crate) fn imports(&self) -> &[Import] {
        &self.layout.imports
    }

    /// Whether a relocation says that the word at `address` is a pointer.
    pub(crate) fn is_pointer(&self, address: u64) -> bool {
        self.layout.pointers.binary_search(&address).is_ok_and(|index| self.noted(Table::Pointers, index, true))
    }

    /// The address of the file's header.
    pub(crate) fn base(&self) -> u64 {
        self.layout.base
    }

    /// The functions that the loader runs before the program's own, in order.
    pub(crate) fn initialisers(&self) -> &[u64] {
        &self.layout.initialisers
    }

    /// The address of a PE file's `__security_cookie`.
    pub(crate) fn stack_cookie(&self) -> Option<u64> {
        self.layout.stack_cookie
    }

    /// What each thread's own storage starts as.
    pub(crate) fn thread_template(&self) -> Option<&ThreadTemplate> {
        self.layout.thread_template.as_ref()
    }

    /// The bytes that the image was parsed from. Not recorded, and empty for raw code and excerpts.
    pub(crate) fn file(&self) -> &[u8] {
        self.contents.file()
    }

    /// Names an address as a function of another module, unless an import is there already.
    pub(crate) fn add_import(&mut self, name: &str, address: u64) {
        if self.import_at(address).is_none() {
            self.note_change();
            let imports = &mut Arc::make_mut(&mut self.layout).imports;
            let import = Import { name: name.into(), address, size: 1, is_data: false, is_weak: false };
            imports.insert(imports.partition_point(|other| other.address < address), import);
        }
    }

    /// As [`Image::add_import`], for a variable that holds a pointer.
    pub(crate) fn add_imported_pointer(&mut self, name: &str, address: u64) {
        self.add_import(name, address);
        let layout = Arc::make_mut(&mut self.layout);
        for import in layout.imports.iter_mut().filter(|import| import.address == address) {
            (import.size, import.is_data) = (u64::from(layout.bits / 8), true);
        }
    }

    /// Makes one variable of each of these sorted ranges, with any of the file's that it overlaps.
    pub(crate) fn bound_variables(&mut self, ranges: &[Range<u64>]) {
        let symbols = &mut Arc::make_mut(&mut self.layout).symbols;
        for range in ranges {
            let overlaps = |it: &mut Symbol| {
                !it.is_function && it.address < range.end && range.start < it.address + it.size.max(1)
            };
            let old: Vec<Symbol> = symbols.extract_if(.., overlaps).collect();
            let address = old.iter().map(|symbol| symbol.address).fold(range.start, u64::min);
            let end = old.iter().map(|symbol| symbol.address + symbol.size).fold(range.end, u64::max);
            let name = old.into_iter().find(|symbol| symbol.address == address).map(|symbol| symbol.name);
            let name = name.unwrap_or_else(|| format!("data_{address:x}"));
            let place = symbols.partition_point(|symbol| symbol.address <= address);
            symbols.insert(place, Symbol { name, address, size: end - address, is_function: false });
        }
    }

    /// What the file lists beyond its layout. Not recorded, and empty in an excerpt.
    pub(crate) fn listed(&self) -> &Listed {
        &self.listed
    }

    /// The sorted addresses of all relocated words. Not recorded.
    pub(crate) fn relocated_words(&self) -> &[u64] {
        &self.layout.pointers
    }

    /// The image's one index. On first use `build` makes it, from a copy that records nothing.
    pub(crate) fn index<T: Index>(&self, build: impl FnOnce(Image) -> T) -> &T {
        let unrecorded = || Image { recorder: None, index: Arc::default(), ..self.clone() };
        let index: &dyn Any = &**self.index.get_or_init(|| Box::new(build(unrecorded())));
        index.downcast_ref().expect("there is one kind of index")
    }

    /// Overwrites mapped memory, whatever its permissions, and gives how many bytes were mapped.
    pub(crate) fn patch(&mut self, address: u64, bytes: &[u8]) -> usize {
        self.note_change();
        self.contents.write(address, bytes)
    }

    /// Adds zeroed memory, unless some of it is mapped already.
    pub(crate) fn map(&mut self, segment: Segment) -> bool {
        let mapped = self.contents.map(segment.range.clone(), &[]);
        if mapped {
            self.note_change();
            let segments = &mut Arc::make_mut(&mut self.layout).segments;
            segments.insert(segments.partition_point(|other| other.range.start < segment.range.start), segment);
        }
        mapped
    }

    pub(crate) fn mark_paused_program(&mut self) {
        Arc::make_mut(&mut self.listed).is_paused_program = true;
    }

    /// Adds a symbol, before anything is recorded.
    pub(crate) fn name_function(&mut self, name: &str, address: u64) {
        Arc::make_mut(&mut self.listed).inferred_main = Some(address);
        self.index = Arc::default();
        let symbols = &mut Arc::make_mut(&mut self.layout).symbols;
        let symbol = Symbol { name: name.into(), address, size: 0, is_function: true };
        symbols.insert(symbols.partition_point(|other| other.address <= address), symbol);
    }

    fn note_change(&mut self) {
        self.index = Arc::default();
        if !self.listed.has_run {
            Arc::make_mut(&mut self.listed).has_run = true;
        }
    }

    fn noted<T>(&self, table: Table, index: usize, entry: T) -> T {
        if let Some(recorder) = &self.recorder {
            recorder.note_entry(table, index);
        }
        entry
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Image").field("format", &self.format()).field("bits", &self.bits()).finish_non_exhaustive()
    }
}
