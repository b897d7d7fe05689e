//! Mach-O programs and libraries, with dyld's binding opcodes, chained fixups, or only indirect symbols.

use super::Addressing;
use super::ThreadTemplate;
use super::loader::{Loader, UNLINKED, file_part, foreign, text};
use crate::Error;
use object::read::macho::{FatArch, Fixup, LoadCommandVariant, MachHeader, MachOFatFile, MachOFile, Nlist, Section};
use object::{Architecture, Endianness, FileKind, Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol};
use object::{SymbolIndex, SymbolKind, macho};
use rustc_hash::FxHashMap;

const LE: Endianness = Endianness::Little;

pub fn read_universal<Fat: FatArch>(bytes: &[u8], loader: &mut Loader) -> Result<(), Error> {
    let parts = MachOFatFile::<Fat>::parse(bytes)?.arches();
    let part_for = |architecture| parts.iter().find(|part| part.architecture() == architecture);
    match part_for(Architecture::X86_64).or_else(|| part_for(Architecture::I386)) {
        Some(part) => read(file_part(bytes, part.file_range(), "its x86 part")?, loader),
        None => Err(parts.first().map_or(Error::UnknownFormat, |part| foreign(part.architecture()))),
    }
}

pub fn read(bytes: &[u8], loader: &mut Loader) -> Result<(), Error> {
    match FileKind::parse(bytes)? {
        FileKind::MachO32 => read_file(&MachOFile::<macho::MachHeader32<_>>::parse(bytes)?, loader),
        _ => read_file(&MachOFile::<macho::MachHeader64<_>>::parse(bytes)?, loader),
    }
}

/// The name as C spells it, without a variant such as `$UNIX2003`.
fn c_name(name: &[u8]) -> String {
    let name = name.strip_prefix(b"_").unwrap_or(name);
    text(name.split(|&byte| byte == b'$').next().filter(|plain| !plain.is_empty()).unwrap_or(name))
}

fn read_file<Mach: MachHeader<Endian = Endianness>>(file: &MachOFile<Mach>, loader: &mut Loader) -> Result<(), Error> {
    loader.set_architecture(file.architecture())?;
    if file.kind() == ObjectKind::Relocatable {
        return Err(UNLINKED);
    }
    let mut segments = Vec::new();
    for segment in file.segments() {
        let name = text(segment.name_bytes()?.unwrap_or_default());
        let bytes = file_part(file.data(), segment.file_range(), &format!("segment {name}"))?;
        // `__PAGEZERO` only keeps low addresses unmapped.
        if segment.permissions().readable() || segment.permissions().executable() {
            loader.map(&name, segment.address(), segment.size(), bytes, segment.permissions())?;
        }
        if segment.file_range().0 == 0 && !bytes.is_empty() {
            loader.layout.base = segment.address();
        }
        if name == "__DATA_CONST" {
            loader.seal(segment.address(), segment.size());
        }
        segments.push((segment.address(), bytes));
    }
    for section in file.sections() {
        let raw = section.macho_section();
        loader.name_section(
            format!("{},{}", text(raw.segment_name()), text(raw.name())),
            section.address(),
            section.size(),
        );
        let kind = raw.section_type(LE);
        if matches!(kind, macho::S_THREAD_LOCAL_REGULAR | macho::S_THREAD_LOCAL_ZEROFILL) {
            // The sections of initial values come first, and those of zeros follow them.
            let (start, end) = (section.address(), section.address().saturating_add(section.size()));
            let template =
                loader.layout.thread_template.get_or_insert(ThreadTemplate { initial: start..start, size: 0 });
            template.size = end.saturating_sub(template.initial.start).saturating_add(15) & !15;
            if kind == macho::S_THREAD_LOCAL_REGULAR {
                template.initial.end = end;
            }
        }
        if holds_slots(raw) || raw.name() == b"__const" || kind == macho::S_THREAD_LOCAL_VARIABLES {
            loader.seal(section.address(), section.size());
        }
    }
    for symbol in file.symbols().filter(|symbol| symbol.is_definition()) {
        let name = symbol.name_bytes().unwrap_or_default();
        let is_function = symbol.kind() == SymbolKind::Text && symbol.address() != loader.layout.base;
        loader.add_symbol(text(name.strip_prefix(b"_").unwrap_or(name)), symbol.address(), 0, is_function);
    }
    loader.infer_symbol_sizes();
    loader.add_exports(file.exports().into_iter().flatten().map_while(Result::ok).filter_map(|export| {
        match (export.name(), export.target()) {
            (object::NameOrOrdinal::Name(name), object::ExportTarget::Address { address }) => {
                Some((c_name(name), address))
            }
            _ => None,
        }
    }));
    // A program's linker lists every global as an export, though nothing imports from it.
    if file.kind() == ObjectKind::Executable {
        loader.listed.exports.clear();
    }
    if loader.layout.base == 0 {
        loader.listed.addressing = Addressing::Relative;
    }
    let defined = loader.layout.symbols.iter().map(|symbol| (symbol.name.clone(), symbol.address)).collect();
    Linker { file, loader, segments, defined, budget: file.data().len() }.link()?;
    read_initialisers(file, loader);
    Ok(())
}

fn holds_slots(section: &impl Section<Endian = Endianness>) -> bool {
    matches!(section.section_type(LE), macho::S_NON_LAZY_SYMBOL_POINTERS | macho::S_LAZY_SYMBOL_POINTERS)
}

fn read_initialisers<Mach: MachHeader<Endian = Endianness>>(file: &MachOFile<Mach>, loader: &mut Loader) {
    let first_of = |kind| file.sections().find(|section| section.macho_section().section_type(LE) == kind);
    if let Some(pointers) = first_of(macho::S_MOD_INIT_FUNC_POINTERS) {
        loader.layout.initialisers = loader.pointers_in(pointers.address(), pointers.size());
    }
    let offsets = first_of(macho::S_INIT_FUNC_OFFSETS).and_then(|section| section.data().ok()).unwrap_or_default();
    for &offset in offsets.as_chunks().0 {
        loader.layout.initialisers.push(loader.layout.base.wrapping_add(u32::from_le_bytes(offset).into()));
    }
}

struct Linker<'a, 'file, Mach: MachHeader> {
    file: &'a MachOFile<'file, Mach>,
    loader: &'a mut Loader,
    /// Each segment's address and bytes, in the order that fixups count them.
    segments: Vec<(u64, &'file [u8])>,
    defined: FxHashMap<String, u64>,
    /// Fixups left to apply. A few opcodes can ask for billions.
    budget: usize,
}

impl<Mach: MachHeader<Endian = Endianness>> Linker<'_, '_, Mach> {
    fn link(&mut self) -> Result<(), Error> {
        let (bytes, base) = (self.file.data(), self.loader.layout.base);
        let (mut has_fixups, mut indirect) = (false, None);
        for command in self.file.macho_load_commands()? {
            let command = command?;
            match command.variant()? {
                LoadCommandVariant::EntryPoint(main) => {
                    let main = base.wrapping_add(main.entryoff.get(LE));
                    self.loader.layout.entry = Some(main);
                    if !self.defined.contains_key("main") && !self.defined.values().any(|&address| address == main) {
                        self.loader.add_symbol("main".into(), main, 0, true);
                    }
                }
                LoadCommandVariant::Thread(..) => self.loader.layout.entry = Some(self.file.entry()),
                LoadCommandVariant::Dysymtab(table) => indirect = Some(table),
                LoadCommandVariant::DyldInfo(info) => {
                    has_fixups = true;
                    self.run_opcodes(info)?;
                }
                LoadCommandVariant::LinkeditData(data) if command.cmd() == macho::LC_DYLD_CHAINED_FIXUPS => {
                    has_fixups = true;
                    self.follow_chains(data)?;
                }
                LoadCommandVariant::LinkeditData(data) if command.cmd() == macho::LC_FUNCTION_STARTS => {
                    self.loader.listed.function_starts =
                        data.function_starts(LE, bytes, base)?.map_while(Result::ok).collect();
                }
                _ => {}
            }
        }
        indirect.filter(|_| !has_fixups).map_or(Ok(()), |table| self.bind_indirect_symbols(table))
    }

    fn slot(&mut self, segment: usize, offset: u64) -> Result<u64, Error> {
        let segment = self.segments.get(segment).filter(|(_, bytes)| offset < bytes.len() as u64);
        let slot = segment.map(|(start, _)| start.wrapping_add(offset));
        self.spend()?;
        slot.ok_or_else(|| Error::Damaged("a fixup lies outside its segment".into()))
    }

    fn spend(&mut self) -> Result<(), Error> {
        self.budget =
            self.budget.checked_sub(1).ok_or_else(|| Error::Damaged("it has more fixups than bytes".into()))?;
        Ok(())
    }

    /// `dylib` is positive when the symbol comes from another library; other look-ups may find it here.
    fn bind(&mut self, slot: u64, name: &[u8], dylib: i64, addend: i64, is_weak: bool) -> Result<(), Error> {
        let name = c_name(name);
        let target = match self.defined.get(&name) {
            Some(&address) if dylib <= 0 => address,
            _ => self.loader.import(name, false, is_weak)?,
        };
        self.loader.write_pointer(slot, target.wrapping_add_signed(addend));
        Ok(())
    }

    fn run_opcodes(&mut self, info: &macho::DyldInfoCommand<Endianness>) -> Result<(), Error> {
        let (bytes, word) = (self.file.data(), self.loader.pointer_size());
        for rebase in info.rebases(LE, bytes, word)? {
            let rebase = rebase?;
            let slot = self.slot(rebase.segment_index.into(), rebase.segment_offset)?;
            self.loader.layout.pointers.push(slot);
        }
        for bind in info.binds(LE, bytes, word)?.chain(info.lazy_binds(LE, bytes, word)?) {
            let bind = bind?;
            let slot = self.slot(bind.segment_index.into(), bind.segment_offset)?;
            let is_weak = bind.flags.contains(macho::BIND_SYMBOL_FLAGS_WEAK_IMPORT);
            self.bind(slot, bind.symbol, bind.dylib.0.into(), bind.addend, is_weak)?;
        }
        Ok(())
    }

    fn follow_chains(&mut self, data: &macho::LinkeditDataCommand<Endianness>) -> Result<(), Error> {
        let damaged = || Error::Damaged("a chained fixup is of an unknown kind or refers to nothing".into());
        let (chains, base) = (data.chained_fixups(LE, self.file.data())?, self.loader.layout.base);
        let imports = chains.imports(LE)?.collect::<Result<Vec<_>, _>>()?;
        for segment in chains.segments(LE)? {
            let segment = segment?;
            let index = segment.index() as usize;
            for fixup in segment.fixups(LE, base, self.segments.get(index).ok_or_else(damaged)?.1) {
                let (offset, fixup) = fixup?;
                let slot = self.slot(index, offset)?;
                match fixup {
                    Fixup::Rebase(rebase) => self.loader.write_pointer(slot, base.wrapping_add(rebase.target_offset)),
                    Fixup::Bind(bind) => {
                        let import = imports.get(bind.ordinal as usize).ok_or_else(damaged)?;
                        let addend = import.addend.wrapping_add(bind.addend.into());
                        self.bind(slot, import.name, import.dylib.0.into(), addend, import.weak_import)?;
                    }
                    _ => return Err(damaged()),
                }
            }
        }
        Ok(())
    }

    /// Files from before macOS 10.6 only say which symbol each slot is for.
    fn bind_indirect_symbols(&mut self, table: &macho::DysymtabCommand<Endianness>) -> Result<(), Error> {
        let (file, word) = (self.file, u64::from(self.loader.pointer_size()));
        let (indexes, symbols) = (table.indirect_symbols(LE, file.data())?, file.macho_symbol_table());
        for section in file.sections().filter(|section| holds_slots(section.macho_section())) {
            for (position, index) in (0..).zip(section.macho_section().indirect_symbols(LE, indexes)?) {
                self.spend()?;
                if let Ok(symbol) = symbols.symbol(SymbolIndex(index.get(LE).0 as usize)) {
                    let slot = section.address().wrapping_add(position * word);
                    self.bind(slot, symbol.name(LE, symbols.strings())?, 0, 0, false)?;
                }
            }
        }
        Ok(())
    }
}
