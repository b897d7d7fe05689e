//! PE programs and libraries, as they are on disk or as they lie in memory.
//!
//! Windows maps the sections first and reads every directory from memory, and so does this. Protectors leave
//! directories half valid, so each is read as far as it makes sense.

mod imports;
mod sections;

use super::loader::{Loader, foreign, text};
use super::{Addressing, ThreadTemplate};
use crate::Error;
use object::read::coff::Symbol;
use object::read::pe::{ExportTable, ImageNtHeaders, ImageOptionalHeader, RelocationBlockIterator, SectionTable};
use object::{Architecture, LittleEndian as LE, ReadRef, StringTable, pe};
use std::mem::offset_of;

/// The fields that matter here, which are the same for both word sizes.
struct Headers<'file> {
    file: &'file [u8],
    directories: &'file [pe::ImageDataDirectory],
    sections: SectionTable<'file>,
    strings: StringTable<'file>,
    section_alignment: u64,
    file_alignment: u64,
    size_of_headers: u64,
    size_of_image: u64,
}

impl Headers<'_> {
    /// A directory's offset from the base, and its size.
    fn directory(&self, id: usize) -> Option<(u32, u32)> {
        self.directories.get(id).map(|entry| entry.address_range()).filter(|&(offset, _)| offset != 0)
    }
}

pub fn read<Pe: ImageNtHeaders>(file: &[u8], loader: &mut Loader) -> Result<(), Error> {
    let cut = |()| Error::Truncated("its PE headers".into());
    let start = u64::from(pe::ImageDosHeader::parse(file)?.nt_headers_offset());
    let nt: &Pe = file.read_at(start).map_err(cut)?;
    let (coff, optional) = (nt.file_header(), nt.optional_header());
    if nt.signature() != pe::IMAGE_NT_SIGNATURE {
        return Err(Error::Damaged("no PE header follows its DOS header".into()));
    }
    loader.set_architecture(match coff.machine.get(LE) {
        pe::IMAGE_FILE_MACHINE_I386 => Architecture::I386,
        pe::IMAGE_FILE_MACHINE_AMD64 => Architecture::X86_64,
        other => {
            return Err(
                object::File::parse(file).map_or(foreign(other), |it| foreign(object::Object::architecture(&it)))
            );
        }
    })?;
    if nt.is_type_64() != (loader.layout.bits == 64) {
        return Err(foreign("x86 with the header of another word size"));
    }
    // Windows reads at most 16 directories, whatever size the header claims for itself.
    let count = (optional.number_of_rva_and_sizes() as usize).min(pe::IMAGE_NUMBEROF_DIRECTORY_ENTRIES);
    let optional_start = start + (size_of::<Pe>() - size_of_val(optional)) as u64;
    let symbols = nt.symbols(file).unwrap_or_default();
    let headers = Headers {
        file,
        directories: file.read_slice_at(start + size_of::<Pe>() as u64, count).map_err(cut)?,
        sections: nt.sections(file, optional_start + u64::from(coff.size_of_optional_header.get(LE)))?,
        strings: symbols.strings(),
        section_alignment: optional.section_alignment().into(),
        file_alignment: optional.file_alignment().into(),
        size_of_headers: optional.size_of_headers().into(),
        size_of_image: optional.size_of_image().into(),
    };
    let base = loader.dumped_at.unwrap_or(optional.image_base());
    loader.layout.base = base;
    loader.layout.entry = Some(base.wrapping_add(optional.address_of_entry_point().into())).filter(|&it| it != base);
    let is_dump = loader.dumped_at.is_some() || sections::lie_as_in_memory(&headers);
    (loader.listed.is_dump, loader.listed.has_run) = (is_dump, is_dump);
    loader.listed.is_library = coff.characteristics.get(LE).contains(pe::IMAGE_FILE_DLL);
    sections::map(&headers, is_dump, loader)?;

    read_relocations(&headers, loader);
    for (_, symbol) in symbols.iter().filter(|(_, symbol)| !is_dump && symbol.is_definition()) {
        // Linkers also leave a symbol for each input section.
        let name = symbol.name(headers.strings).ok().filter(|name| !name.starts_with(b"."));
        if let (Some(name), Ok(Some(address))) = (name, symbol.address(base, &headers.sections)) {
            let name = name.strip_prefix(b"_").filter(|_| !nt.is_type_64()).unwrap_or(name);
            loader.add_symbol(text(name), address, 0, symbol.derived_type() == pe::IMAGE_SYM_DTYPE_FUNCTION);
        }
    }
    loader.infer_symbol_sizes();
    read_exports(&headers, loader);
    read_start_up(&headers, loader);
    read_unwind_table(&headers, loader);
    imports::bind(&headers, loader)
}

/// A copy of a directory, as far as the file stores it.
fn bytes_of(headers: &Headers, id: usize, loader: &Loader) -> Vec<u8> {
    let Some((offset, size)) = headers.directory(id) else { return Vec::new() };
    let stored = loader.stored_from(loader.layout.base.wrapping_add(offset.into()));
    stored[..stored.len().min(size as usize)].to_vec()
}

fn read_relocations(headers: &Headers, loader: &mut Loader) {
    let blocks = bytes_of(headers, pe::IMAGE_DIRECTORY_ENTRY_BASERELOC, loader);
    for relocation in RelocationBlockIterator::new(&blocks).map_while(Result::ok).flatten() {
        if matches!(relocation.typ, pe::IMAGE_REL_BASED_HIGHLOW | pe::IMAGE_REL_BASED_DIR64) {
            loader.layout.pointers.push(loader.layout.base.wrapping_add(relocation.virtual_address.into()));
            loader.listed.addressing = Addressing::Relocated;
        }
    }
}

fn read_exports(headers: &Headers, loader: &mut Loader) {
    let Some((offset, _)) = headers.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT) else { return };
    let directory = bytes_of(headers, pe::IMAGE_DIRECTORY_ENTRY_EXPORT, loader);
    let exports = ExportTable::parse(&directory, offset).and_then(|table| table.exports()).unwrap_or_default();
    let base = loader.layout.base;
    loader.add_exports(exports.iter().filter_map(|export| {
        let object::read::pe::ExportTarget::Address(offset @ 1..) = export.target else { return None };
        Some((
            export.name.map_or_else(|| format!("ordinal_{}", export.ordinal), text),
            base.wrapping_add(offset.into()),
        ))
    }));
}

/// The stack cookie, thread-local storage and its callbacks.
fn read_start_up(headers: &Headers, loader: &mut Loader) {
    let (base, word) = (loader.layout.base, u64::from(loader.pointer_size()));
    let address_of = |id| headers.directory(id).map(|(offset, _)| base.wrapping_add(offset.into()));
    if let Some(config) = address_of(pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG) {
        let cookie = match word {
            8 => offset_of!(pe::ImageLoadConfigDirectory64, security_cookie) as u64,
            _ => offset_of!(pe::ImageLoadConfigDirectory32, security_cookie) as u64,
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
}

/// With UNW_FLAG_EHANDLER, a handler and its data follow the unwind codes. C's data is a table of scopes, each with
/// its start, its end, its filter and where it continues. Other data does not look like scopes inside the function.
fn read_handler(info: u64, function: std::ops::Range<u64>, loader: &mut Loader) -> Option<()> {
    const MOST_SCOPES: u64 = 256;
    let (base, header) = (loader.layout.base, loader.read(info, 4).filter(|header| header & 8 != 0)?);
    loader.listed.catching.push(base.wrapping_add(function.start)..base.wrapping_add(function.end));
    let data = info.wrapping_add(8 + 2 * (header >> 16 & 0xff).next_multiple_of(2));
    for scope in 0..loader.read(data, 4).filter(|&count| count <= MOST_SCOPES)? {
        let [start, end, _, target] = [4, 8, 12, 16].map(|field| loader.read(data.wrapping_add(16 * scope + field), 4));
        if [start?, end?.wrapping_sub(1), target?].iter().all(|it| function.contains(it)) {
            loader.listed.try_scopes.push(base.wrapping_add(start?)..base.wrapping_add(end?));
        }
    }
    Some(())
}

fn read_unwind_table(headers: &Headers, loader: &mut Loader) {
    if loader.layout.bits != 64 {
        return;
    }
    let (base, table) = (loader.layout.base, bytes_of(headers, pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION, loader));
    for function in object::slice_from_all_bytes::<pe::ImageRuntimeFunctionEntry>(&table).unwrap_or_default() {
        // With UNW_FLAG_CHAININFO, the entry is a later part of another function.
        let info = base.wrapping_add(function.unwind_info_address_or_data.get(LE).into());
        if loader.read(info, 1).is_some_and(|flags| flags & 0x20 == 0) {
            let [start, end] = [function.begin_address, function.end_address].map(|rva| rva.get(LE).into());
            loader.listed.functions.push(base.wrapping_add(start)..base.wrapping_add(end));
            read_handler(info, start..end, loader);
        }
    }
}
