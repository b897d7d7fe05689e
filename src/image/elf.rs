//! ELF programs and libraries. Program headers decide everything but names, as they do for the real loader.

use super::loader::{Loader, PAGE_SIZE, UNLINKED, file_part, foreign, span, text};
use super::{Addressing, Import, ThreadTemplate, dump};
use crate::Error;
use object::read::elf::{
    Crel, Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader, RelrIterator, SectionHeader, Sym,
};
use object::{Architecture, Endianness, Object, Permissions, Pod, StringTable, elf};

const LE: Endianness = Endianness::Little;

pub fn read<Elf: FileHeader<Endian = Endianness>>(file: &[u8], loader: &mut Loader) -> Result<(), Error> {
    let header = Elf::parse(file)?;
    loader.set_architecture(match (header.e_machine(header.endian()?), header.is_class_64(), header.endian()?) {
        (elf::EM_386, false, LE) => Architecture::I386,
        (elf::EM_X86_64, true, LE) => Architecture::X86_64,
        (machine, ..) => return Err(object::File::parse(file).map_or(foreign(machine), |f| foreign(f.architecture()))),
    })?;
    if header.e_type(LE) == elf::ET_REL {
        return Err(UNLINKED);
    }
    let headers = header.program_headers(LE, file)?;
    if header.e_type(LE) == elf::ET_CORE && loader.dumped_at.is_none() {
        return dump::elf_core::read::<Elf>(headers, file, loader);
    }
    let loaded: Vec<_> = headers.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD).collect();
    let lowest = loaded.iter().map(|segment| segment.p_vaddr(LE).into()).min().unwrap_or(0);
    let shift = loader.dumped_at.map_or(0, |address| address.wrapping_sub(lowest - lowest % PAGE_SIZE));
    let entry: u64 = header.e_entry(LE).into();
    let is_static = entry != 0 && headers.iter().all(|segment| segment.p_type(LE) != elf::PT_INTERP);
    loader.layout.base = lowest.wrapping_add(shift);
    loader.layout.entry = Some(entry.wrapping_add(shift)).filter(|_| entry != 0);
    let (stored, relocated_only) = (Vec::new(), Vec::new());
    let mut reader =
        Reader::<Elf> { loader, shift, stored, relocated_only, dynamic: &[], symbols: &[], names: <_>::default() };
    reader.map(&loaded, file)?;
    if header.e_type(LE) == elf::ET_DYN {
        reader.loader.listed.addressing = Addressing::Relative;
    }
    if let Some(&(start, _)) = reader.stored.first().filter(|(_, bytes)| bytes.starts_with(&elf::ELFMAG)) {
        let end = start.saturating_add(header.e_phoff(LE).into()).saturating_add(size_of_val(headers) as u64);
        reader.loader.listed.loader_tables.push(start..end);
    }
    headers.iter().for_each(|segment| reader.read_segment(segment));
    reader.loader.listed.global_offset_table = reader.address(elf::DT_PLTGOT);
    reader.read_dynamic_symbols();
    reader.relocate_from_dynamic()?;
    if reader.loader.dumped_at.is_none() {
        reader.read_sections(header, file)?;
    }
    reader.seal(is_static && reader.tag(elf::DT_NEEDED).is_none() && reader.tag(elf::DT_SONAME).is_none());
    reader.read_initialisers();
    Ok(())
}

struct Reader<'a, 'file, Elf: FileHeader> {
    loader: &'a mut Loader,
    /// How far a dumped module is from its preferred addresses.
    shift: u64,
    /// The start and size of each stretch that is made read-only once it is relocated.
    relocated_only: Vec<(u64, u64)>,
    /// Each segment's address and its bytes in the file, sorted.
    stored: Vec<(u64, &'file [u8])>,
    dynamic: &'file [Elf::Dyn],
    /// Starts with the dynamic symbols. Their count is not stated anywhere that the loader must look.
    symbols: &'file [Elf::Sym],
    names: StringTable<'file>,
}

/// What a relocation computes, in the psABI's terms.
enum Fix {
    Nothing,
    /// `B + A`.
    Relative,
    /// `S + A`.
    Absolute,
    /// `S`, in a slot that the program never writes.
    Slot,
    /// `S + A - P`, in four bytes.
    Displacement,
    Copy,
    /// What the function at `B + A` returns.
    Resolver,
    ThreadModule,
    /// An offset into the module's thread-local block.
    BlockOffset,
    /// An offset from the thread pointer.
    ThreadOffset,
    Unknown,
}

impl Fix {
    fn of(kind: elf::RelocationType, is_64: bool) -> Fix {
        match (is_64, kind) {
            (true, elf::R_X86_64_NONE) | (false, elf::R_386_NONE) => Fix::Nothing,
            (true, elf::R_X86_64_RELATIVE) | (false, elf::R_386_RELATIVE) => Fix::Relative,
            (true, elf::R_X86_64_64) | (false, elf::R_386_32) => Fix::Absolute,
            (true, elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT) => Fix::Slot,
            (false, elf::R_386_GLOB_DAT | elf::R_386_JMP_SLOT) => Fix::Slot,
            (true, elf::R_X86_64_PC32) | (false, elf::R_386_PC32) => Fix::Displacement,
            (true, elf::R_X86_64_COPY) | (false, elf::R_386_COPY) => Fix::Copy,
            (true, elf::R_X86_64_IRELATIVE) | (false, elf::R_386_IRELATIVE) => Fix::Resolver,
            (true, elf::R_X86_64_DTPMOD64) | (false, elf::R_386_TLS_DTPMOD32) => Fix::ThreadModule,
            (true, elf::R_X86_64_DTPOFF64) | (false, elf::R_386_TLS_DTPOFF32) => Fix::BlockOffset,
            (true, elf::R_X86_64_TPOFF64) | (false, elf::R_386_TLS_TPOFF) => Fix::ThreadOffset,
            _ => Fix::Unknown,
        }
    }
}

impl<'file, Elf: FileHeader<Endian = Endianness>> Reader<'_, 'file, Elf> {
    /// Linux maps whole pages of the file, one segment after another, so a later one covers an earlier one.
    fn map(&mut self, segments: &[&Elf::ProgramHeader], file: &'file [u8]) -> Result<(), Error> {
        let mut edges = Vec::new();
        for segment in segments.iter().rev() {
            let start = self.shift.wrapping_add(segment.p_vaddr(LE).into());
            let (range, flags) =
                (span(start, segment.p_memsz(LE).into(), self.loader.layout.bits)?, segment.p_flags(LE));
            let (offset, bytes) = match (self.loader.dumped_at, segment.file_range(LE)) {
                (None, part) => (part.0, file_part(file, part, "a segment")?),
                (Some(first), (_, size)) => {
                    let rest = &file[start.wrapping_sub(first).min(file.len() as u64) as usize..];
                    (start.wrapping_sub(first), &rest[..size.min(rest.len() as u64) as usize])
                }
            };
            let allowed = Permissions::new(true, flags.contains(elf::PF_W), flags.contains(elf::PF_X));
            self.loader.map_gaps("", range.clone(), bytes, allowed)?;
            self.stored.push((start, bytes));
            if !range.is_empty() && !bytes.is_empty() && offset % PAGE_SIZE == start % PAGE_SIZE {
                let (offset, before) = (offset as usize, start % PAGE_SIZE);
                edges.push((start - before..start, &file[offset - before as usize..offset], allowed));
                // Zero fill clears the rest of the page.
                let after = if bytes.len() as u64 == range.end - start { &file[offset + bytes.len()..] } else { &[] };
                edges.push((
                    range.end..range.end.checked_next_multiple_of(PAGE_SIZE).unwrap_or(range.end),
                    after,
                    allowed,
                ));
            }
        }
        for (range, bytes, allowed) in edges {
            let padding = self.loader.map_gaps("", range, bytes, allowed)?;
            self.loader.listed.loader_tables.extend(padding);
        }
        self.stored.sort_by_key(|&(start, _)| start);
        Ok(())
    }

    /// A static program is its own loader, and its C library keeps variables there too. Its pointers are constant.
    fn seal(&mut self, is_static: bool) {
        let word = u64::from(self.loader.pointer_size());
        for (start, size) in std::mem::take(&mut self.relocated_only) {
            if !is_static {
                self.loader.seal(start, size);
                continue;
            }
            let stored = self.table::<u8>(start, size).len() as u64;
            for slot in (start..start + stored).step_by(word as usize) {
                if self
                    .loader
                    .pointer_at(slot)
                    .is_some_and(|target| target != 0 && self.loader.read(target, 1).is_some())
                {
                    self.loader.seal(slot, word);
                }
            }
        }
    }

    /// As many whole entries as the file has in `size` bytes at `address`.
    fn table<T: Pod>(&self, address: u64, size: u64) -> &'file [T] {
        let Some(index) = self.stored.partition_point(|&(start, _)| start <= address).checked_sub(1) else {
            return &[];
        };
        let (start, bytes) = self.stored[index];
        let rest = &bytes[(address - start).min(bytes.len() as u64) as usize..];
        let count = size.min(rest.len() as u64) as usize / size_of::<T>();
        object::slice_from_bytes(rest, count).map_or(&[], |(entries, _)| entries)
    }

    fn tag(&self, tag: elf::DynamicTag) -> Option<u64> {
        let mut entries = self.dynamic.iter().take_while(|entry| entry.tag(LE) != elf::DT_NULL);
        entries.find(|entry| entry.tag(LE) == tag).map(|entry| entry.val(LE))
    }

    fn tagged<T: Pod>(&self, address: elf::DynamicTag, size: Option<elf::DynamicTag>) -> &'file [T] {
        let size = size.map_or(Some(u64::MAX), |size| self.tag(size));
        self.address(address).zip(size).map_or(&[], |(address, size)| self.table(address, size))
    }

    /// In memory, the C library has moved some of these addresses with the module, and left others.
    fn address(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.tag(tag).map(|address| if address < self.shift { address.wrapping_add(self.shift) } else { address })
    }

    fn read_segment(&mut self, segment: &Elf::ProgramHeader) {
        let (start, size): (u64, u64) =
            (self.shift.wrapping_add(segment.p_vaddr(LE).into()), segment.p_memsz(LE).into());
        match segment.p_type(LE) {
            elf::PT_DYNAMIC => {
                self.dynamic = self.table(start, size);
                self.loader.listed.loader_tables.push(start..start.saturating_add(size));
            }
            elf::PT_GNU_RELRO => self.relocated_only = vec![(start, size)],
            elf::PT_TLS => {
                let initial = start..start.saturating_add(segment.p_filesz(LE).into());
                let size = size.checked_next_multiple_of(segment.p_align(LE).into()).unwrap_or(size);
                self.loader.layout.thread_template = Some(ThreadTemplate { initial, size });
            }
            // Linkers write one encoding for the table's address: a 32-bit offset from that field.
            elf::PT_GNU_EH_FRAME => {
                if let &[1, 0x1b, _, _, a, b, c, d, ..] = self.table::<u8>(start, size) {
                    let table = (start + 4).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                    self.loader.listed.eh_frame = Some(table..u64::MAX);
                }
            }
            _ => {}
        }
    }

    fn read_dynamic_symbols(&mut self) {
        self.symbols = self.tagged(elf::DT_SYMTAB, None);
        self.names = StringTable::new(self.tagged(elf::DT_STRTAB, Some(elf::DT_STRSZ)));
        let classic = HashTable::<Elf>::parse(LE, self.tagged(elf::DT_HASH, None)).map(|t| t.symbol_table_length());
        let gnu = || GnuHashTable::<Elf>::parse(LE, self.tagged(elf::DT_GNU_HASH, None)).ok()?.symbol_table_length(LE);
        let count = classic.ok().or_else(gnu).unwrap_or(0) as usize;
        self.add_symbols(&self.symbols[..count.min(self.symbols.len())], self.names);
        self.loader.listed.exports = self.loader.layout.symbols.iter().map(|symbol| symbol.address).collect();
    }

    fn add_symbols(&mut self, symbols: &[Elf::Sym], names: StringTable) {
        for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(LE) && !symbol.is_absolute(LE)) {
            if let (elf::STT_FUNC | elf::STT_OBJECT | elf::STT_NOTYPE, Ok(name)) =
                (symbol.st_type(), symbol.name(LE, names))
            {
                let (address, size) = (self.shift.wrapping_add(symbol.st_value(LE).into()), symbol.st_size(LE).into());
                self.loader.add_symbol(text(name), address, size, symbol.st_type() == elf::STT_FUNC);
            }
        }
    }

    fn read_sections(&mut self, header: &Elf, file: &'file [u8]) -> Result<(), Error> {
        let sections = header.sections(LE, file);
        let symbols = sections.and_then(|sections| sections.symbols(LE, file, elf::SHT_SYMTAB));
        self.loader.layout.lost_symbols = symbols.is_err();
        if let Ok(symbols) = symbols {
            self.add_symbols(symbols.symbols(), symbols.strings());
        }
        let Ok(sections) = sections else { return Ok(()) };
        let mut relocated = !self.dynamic.is_empty();
        for section in sections.iter().filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC)) {
            let (start, size) = (section.sh_addr(LE).into(), section.sh_size(LE).into());
            let name = text(sections.section_name(LE, section).unwrap_or_default());
            let range = start..u64::saturating_add(start, size);
            if name == ".eh_frame" {
                self.loader.listed.eh_frame = Some(range.clone());
            }
            if name == ".eh_frame" || matches!(section.sh_type(LE), elf::SHT_DYNSYM | elf::SHT_RELA | elf::SHT_REL) {
                self.loader.listed.loader_tables.push(range);
            }
            match section.sh_type(LE) {
                // Thread-local zero fill has an address, but takes no room there.
                elf::SHT_NOBITS if section.sh_flags(LE).contains(elf::SHF_TLS) => continue,
                // A static program applies its one table of resolvers itself.
                kind @ (elf::SHT_RELA | elf::SHT_REL) if !std::mem::replace(&mut relocated, true) => {
                    self.relocate(self.table(start, size), kind == elf::SHT_RELA)?;
                }
                _ if matches!(&*name, ".got" | ".got.plt") => self.loader.seal(start, size),
                _ if name == ".data.rel.ro" && self.relocated_only.len() < 2 => self.relocated_only.push((start, size)),
                _ => {}
            }
            self.loader.name_section(name, start, size);
        }
        Ok(())
    }

    fn relocate_from_dynamic(&mut self) -> Result<(), Error> {
        // At the preferred base, a packed relative relocation only marks a pointer.
        let packed = RelrIterator::<Elf>::new(LE, self.tagged(elf::DT_RELR, Some(elf::DT_RELRSZ)));
        let most = self.stored.iter().map(|(_, bytes)| bytes.len() / 4).sum();
        self.loader.layout.pointers.extend(packed.take(most).map(|slot| self.shift.wrapping_add(slot.into())));
        self.relocate(self.tagged(elf::DT_REL, Some(elf::DT_RELSZ)), false)?;
        self.relocate(self.tagged(elf::DT_RELA, Some(elf::DT_RELASZ)), true)?;
        let has_addends = self.tag(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
        self.relocate(self.tagged(elf::DT_JMPREL, Some(elf::DT_PLTRELSZ)), has_addends)
    }

    fn relocate(&mut self, table: &[u8], has_addends: bool) -> Result<(), Error> {
        fn entries<T: Pod>(table: &[u8]) -> &[T] {
            object::slice_from_bytes(table, table.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
        }
        if has_addends {
            return entries::<Elf::Rela>(table)
                .iter()
                .try_for_each(|rela| self.apply(Crel::from_rela(rela, LE, false)));
        }
        entries::<Elf::Rel>(table).iter().try_for_each(|rel| {
            let rel = Crel::from_rel(rel, LE);
            self.apply(Crel { r_addend: self.loader.pointer_at(rel.r_offset).unwrap_or(0) as i64, ..rel })
        })
    }

    fn apply(&mut self, relocation: Crel) -> Result<(), Error> {
        let (slot, addend, word) =
            (relocation.r_offset.wrapping_add(self.shift), relocation.r_addend as u64, self.loader.pointer_size());
        let symbol = self.symbols.get(relocation.r_sym as usize).filter(|_| relocation.r_sym != 0);
        let name = || text(symbol.and_then(|symbol| symbol.name(LE, self.names).ok()).unwrap_or_default());
        let foreign = symbol.filter(|symbol| symbol.is_undefined(LE) || symbol.st_type() == elf::STT_GNU_IFUNC);
        let fix = Fix::of(relocation.r_type, word == 8);
        let value = match (&fix, foreign) {
            (Fix::Absolute | Fix::Slot | Fix::Displacement, Some(symbol)) => {
                self.loader.import(name(), symbol.st_type() == elf::STT_OBJECT, symbol.is_weak())?
            }
            _ => symbol.map_or(0, |symbol| symbol.st_value(LE).into()),
        };
        let target = value.wrapping_add(addend);
        match (fix, foreign) {
            (Fix::Nothing, _) => {}
            (Fix::Relative, _) => self.loader.write_pointer(slot, addend),
            (Fix::Absolute, _) => self.loader.write_pointer(slot, target),
            (Fix::Slot, _) => self.loader.bind(slot, value),
            (Fix::Displacement, _) => self.loader.write(slot, target.wrapping_sub(slot), 4),
            (Fix::Copy, _) => {
                let size = symbol.map_or(0, |symbol| symbol.st_size(LE).into());
                let import = Import { name: name(), address: slot, size, is_data: true, is_weak: false };
                self.loader.layout.imports.push(import);
            }
            (Fix::Resolver, _) => {
                let chosen = self.loader.import(format!("ifunc_{addend:x}"), false, false)?;
                self.loader.bind(slot, chosen);
            }
            (Fix::ThreadModule, None) => self.loader.write(slot, 1, word),
            (Fix::BlockOffset, None) => self.loader.write(slot, target, word),
            (Fix::ThreadOffset, None) => {
                let block = self.loader.layout.thread_template.as_ref().map_or(0, |template| template.size);
                self.loader.write(slot, target.wrapping_sub(block), word);
            }
            // The file's own bytes would be a wrong constant. An import shows in the result as what it is.
            _ => {
                let unknown = self.loader.import(format!("relocation_{slot:x}"), true, false)?;
                self.loader.bind(slot, unknown);
            }
        }
        Ok(())
    }

    fn read_initialisers(&mut self) {
        let array = |address, size| {
            self.tag(address).zip(self.tag(size)).map_or(Vec::new(), |(at, size)| self.loader.pointers_in(at, size))
        };
        let early = array(elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ);
        let late = array(elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ);
        self.loader.layout.initialisers = early.into_iter().chain(self.tag(elf::DT_INIT)).chain(late).collect();
    }
}
