//! PE programs and libraries.
//!
//! Protectors leave directories half valid, so each is read as far as it makes sense.

use super::loader::{Loader, file_part, foreign, text};
use super::{Addressing, ThreadTemplate};
use crate::Error;
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, ImageThunkData, PeFile};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, Permissions, SymbolKind, pe};
use std::mem::offset_of;

pub fn read<Pe: ImageNtHeaders>(bytes: &[u8], loader: &mut Loader) -> Result<(), Error> {
    let file = PeFile::<Pe>::parse(bytes)?;
    loader.set_architecture(file.architecture())?;
    if file.is_64() != (loader.layout.bits == 64) {
        return Err(foreign("x86 with the header of another word size"));
    }
    let base = file.relative_address_base();
    loader.layout.base = base;
    loader.layout.entry = Some(file.entry()).filter(|&entry| entry != base);
    map_sections(&file, loader)?;
    let blocks = file.data_directories().relocation_blocks(bytes, &file.section_table());
    for relocation in blocks.into_iter().flatten().flatten().map_while(Result::ok).flatten() {
        if matches!(relocation.typ, pe::IMAGE_REL_BASED_HIGHLOW | pe::IMAGE_REL_BASED_DIR64) {
            loader.layout.pointers.push(base.wrapping_add(relocation.virtual_address.into()));
        }
    }
    if !loader.layout.pointers.is_empty() {
        loader.listed.addressing = Addressing::Relocated;
    }
    bind_imports(&file, loader)?;
    for symbol in file.symbols().filter(|symbol| symbol.is_definition()) {
        // Linkers also leave a symbol for each input section.
        if let Some(name) = symbol.name_bytes().ok().filter(|name| !name.starts_with(b".")) {
            let name = name.strip_prefix(b"_").filter(|_| !file.is_64()).unwrap_or(name);
            loader.add_symbol(text(name), symbol.address(), 0, symbol.kind() == SymbolKind::Text);
        }
    }
    loader.infer_symbol_sizes();
    loader.add_exports(&file, text);
    read_directories(&file, loader);
    Ok(())
}

/// Maps whole aligned sections, as Windows does: code may read past a section's stated size.
fn map_sections<Pe: ImageNtHeaders>(file: &PeFile<Pe>, loader: &mut Loader) -> Result<(), Error> {
    let (base, header) = (loader.layout.base, file.nt_headers().optional_header());
    let mut starts: Vec<u64> = file.section_table().iter().map(|s| s.virtual_address.get(LE).into()).collect();
    starts.sort_unstable();
    let extent = |start: u64, size: u64| {
        let next = starts.get(starts.partition_point(|&other| other <= start)).map_or(u64::MAX, |next| next - start);
        size.checked_next_multiple_of(header.section_alignment().into()).unwrap_or(size).min(next)
    };
    let headers = &file.data()[..file.data().len().min(header.size_of_headers() as usize)];
    if starts.first() != Some(&0) {
        loader.map("", base, extent(0, headers.len() as u64), headers, Permissions::new(true, false, false))?;
    }
    for section in file.sections() {
        let (raw, name) = (section.pe_section(), text(section.name_bytes().unwrap_or(section.pe_section().raw_name())));
        let (start, stored) = (u64::from(raw.virtual_address.get(LE)), u64::from(raw.size_of_raw_data.get(LE)));
        let size = extent(start, Some(raw.virtual_size.get(LE).into()).filter(|&size| size != 0).unwrap_or(stored));
        let offset = u64::from(raw.pointer_to_raw_data.get(LE));
        // The last section's padding is often left out of the file.
        let present = (file.data().len() as u64).saturating_sub(offset).max(section.size());
        let stored = if offset == 0 { 0 } else { stored.min(size).min(present) };
        let bytes = file_part(file.data(), (offset, stored), &format!("section {name}"))?;
        let flags = raw.characteristics.get(LE);
        let (writable, executable) =
            (flags.contains(pe::IMAGE_SCN_MEM_WRITE), flags.contains(pe::IMAGE_SCN_MEM_EXECUTE));
        loader.map(&name, base.saturating_add(start), size, bytes, Permissions::new(true, writable, executable))?;
    }
    Ok(())
}

fn bind_imports<Pe: ImageNtHeaders>(file: &PeFile<Pe>, loader: &mut Loader) -> Result<(), Error> {
    // For each library: its name, its list of thunks, and its slots.
    let mut libraries: Vec<[u32; 3]> = Vec::new();
    if let Ok(Some(table)) = file.import_table() {
        libraries.extend(table.descriptors().into_iter().flatten().map_while(Result::ok).map(|library| {
            let (thunks, slots) = (library.original_first_thunk.get(LE), library.first_thunk.get(LE));
            [library.name.get(LE), if thunks == 0 { slots } else { thunks }, slots]
        }));
    }
    if let Ok(Some(table)) = file.delay_load_import_table() {
        libraries.extend(table.descriptors().into_iter().flatten().map_while(Result::ok).map(|library| {
            [library.dll_name_rva, library.import_name_table_rva, library.import_address_table_rva]
                .map(|rva| rva.get(LE))
        }));
    }
    // Thunks and names may lie in other sections than the directory, where `ImportTable` does not look.
    let data_at = |rva: u32| file.section_table().pe_data_at(file.data(), rva).unwrap_or_default();
    let name_at = |rva: u32| object::Bytes(data_at(rva)).read_string().map(text);
    let word = u64::from(loader.pointer_size());
    // Libraries could all claim one long list.
    let mut budget = 0..file.data().len() / 4;
    for [library, thunks, slots] in libraries {
        let mut thunks = object::Bytes(data_at(thunks));
        let mut slot = loader.layout.base.wrapping_add(slots.into());
        while let Some(thunk) = thunks.read::<Pe::ImageThunkData>().ok().filter(|thunk| thunk.raw() != 0) {
            budget.next().ok_or(Error::Damaged("its import lists overlap".into()))?;
            let name = match name_at(thunk.address().wrapping_add(2)) {
                Ok(name) if !thunk.is_ordinal() => name,
                _ => {
                    let library = name_at(library).unwrap_or_default().to_lowercase();
                    format!("{}_{}", library.trim_end_matches(".dll"), thunk.ordinal())
                }
            };
            let import = loader.import(name, false, false)?;
            loader.write_pointer(slot, import);
            loader.seal(slot, word);
            slot = slot.wrapping_add(word);
        }
    }
    Ok(())
}

fn read_directories<Pe: ImageNtHeaders>(file: &PeFile<Pe>, loader: &mut Loader) {
    let (base, word) = (loader.layout.base, u64::from(loader.pointer_size()));
    let address_of = |id| file.data_directory(id).map(|entry| base.wrapping_add(entry.virtual_address.get(LE).into()));
    if let Some(config) = address_of(pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG) {
        let cookie = match file.is_64() {
            true => offset_of!(pe::ImageLoadConfigDirectory64, security_cookie) as u64,
            false => offset_of!(pe::ImageLoadConfigDirectory32, security_cookie) as u64,
        };
        if loader.read(config, 4).is_some_and(|size| size >= cookie + word) {
            loader.layout.stack_cookie = loader.pointer_at(config.wrapping_add(cookie)).filter(|&cookie| cookie != 0);
        }
    }
    if let Some(tls) = address_of(pe::IMAGE_DIRECTORY_ENTRY_TLS) {
        let [start, end, _, callbacks] =
            [0, 1, 2, 3].map(|i| loader.pointer_at(tls.wrapping_add(i * word)).unwrap_or(0));
        let zero_fill = loader.read(tls.wrapping_add(4 * word), 4).unwrap_or(0);
        let size = end.checked_sub(start).and_then(|stored| stored.checked_add(zero_fill));
        loader.layout.thread_template = size.map(|size| ThreadTemplate { initial: start..end, size });
        loader.layout.initialisers = loader.pointers_in(callbacks, u64::MAX);
    }
    let unwind = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION).filter(|_| file.is_64());
    let unwind = unwind.and_then(|entry| entry.data(file.data(), &file.section_table()).ok()).unwrap_or_default();
    for function in object::slice_from_all_bytes::<pe::ImageRuntimeFunctionEntry>(unwind).unwrap_or_default() {
        // With UNW_FLAG_CHAININFO, the entry is a later part of another function.
        let info = base.wrapping_add(function.unwind_info_address_or_data.get(LE).into());
        if loader.read(info, 1).is_some_and(|flags| flags & 0x20 == 0) {
            let [start, end] = [function.begin_address, function.end_address].map(|rva| rva.get(LE).into());
            loader.listed.functions.push(base.wrapping_add(start)..base.wrapping_add(end));
        }
    }
}
