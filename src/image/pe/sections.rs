//! Which bytes of a PE file go where.

use super::Headers;
use crate::Error;
use crate::image::loader::{Loader, PAGE_SIZE, file_part, text};
use object::{LittleEndian as LE, Permissions, pe};

/// Windows reads sections from the start of a disk sector.
const SECTOR_SIZE: u64 = 512;

struct Section {
    /// From the base.
    start: u64,
    size: u64,
    /// Where its bytes are in a file on disk, how many Windows reads, and how many of those are not padding.
    offset: u64,
    read: u64,
    stated: u64,
}

fn aligned(size: u64, alignment: u64) -> u64 {
    size.checked_next_multiple_of(alignment).unwrap_or(size)
}

/// Whole aligned sections, in the order of their headers: code may read past a section's stated size.
fn placed(headers: &Headers) -> Vec<Section> {
    let mut starts: Vec<u64> = headers.sections.iter().map(|it| it.virtual_address.get(LE).into()).collect();
    starts.sort_unstable();
    let place = |header: &pe::ImageSectionHeader| {
        let [start, in_memory, pointer, stored] =
            [header.virtual_address, header.virtual_size, header.pointer_to_raw_data, header.size_of_raw_data]
                .map(|field| u64::from(field.get(LE)));
        let in_memory = if in_memory == 0 { stored } else { in_memory };
        let room = starts.get(starts.partition_point(|&other| other <= start)).map_or(u64::MAX, |next| next - start);
        let size = aligned(in_memory, headers.section_alignment).min(room);
        let stored = if pointer == 0 { 0 } else { stored };
        // With an alignment below a page, the file is mapped just as it is.
        let offset = if headers.section_alignment < PAGE_SIZE { pointer } else { pointer - pointer % SECTOR_SIZE };
        let read = (aligned(pointer + stored, headers.file_alignment) - offset).min(aligned(stored, PAGE_SIZE));
        Section { start, size, offset, read: read.min(size), stated: stored.min(in_memory).min(size) }
    };
    headers.sections.iter().map(place).collect()
}

pub fn map(headers: &Headers, is_dump: bool, loader: &mut Loader) -> Result<(), Error> {
    let (base, file, sections) = (loader.layout.base, headers.file, placed(headers));
    let start = &file[..file.len().min(headers.size_of_headers as usize)];
    let first = sections.iter().map(|section| section.start).min().unwrap_or(u64::MAX);
    let size = aligned(start.len() as u64, headers.section_alignment).min(first);
    loader.map("", base, size, start, Permissions::new(true, false, false))?;
    for (header, section) in headers.sections.iter().zip(sections) {
        let name = text(header.name(headers.strings).unwrap_or(header.raw_name()));
        let (offset, read) = if is_dump { (section.start, section.size) } else { (section.offset, section.read) };
        // The last section's padding is often left out of the file.
        let present = (file.len() as u64).saturating_sub(offset);
        let needed = if is_dump { 0 } else { section.stated };
        let bytes = file_part(file, (offset, read.min(present.max(needed))), &format!("section {name}"))?;
        let flags = header.characteristics.get(LE);
        let allowed =
            Permissions::new(true, flags.contains(pe::IMAGE_SCN_MEM_WRITE), flags.contains(pe::IMAGE_SCN_MEM_EXECUTE));
        let address = base.saturating_add(section.start);
        if is_dump && (bytes.len() as u64) < section.stated {
            loader
                .layout
                .undumped
                .push(address.saturating_add(bytes.len() as u64)..address.saturating_add(section.size));
            loader.map(&name, address, bytes.len() as u64, bytes, allowed)?;
        } else {
            loader.map(&name, address, section.size, bytes, allowed)?;
        }
    }
    Ok(())
}

/// Whether the file was saved from memory, so that its sections are at their addresses and not at their offsets.
pub fn lie_as_in_memory(headers: &Headers) -> bool {
    let (file, mut sections) = (headers.file, placed(headers));
    sections.retain(|section| section.read > 0);
    let Some(first) = sections.iter().min_by_key(|section| section.start) else { return false };
    if sections.iter().all(|section| section.offset == section.start) || file.len() as u64 <= first.start {
        return false;
    }
    let from = |offset: u64| file.get(offset as usize..).unwrap_or_default();
    let on_disk = |address: u64| {
        let section = sections.iter().find(|section| (section.start..section.start + section.read).contains(&address));
        section.map_or(&[][..], |section| from(section.offset + address - section.start))
    };
    // The best sign is a directory that leads to a library's name in only one of the two readings.
    let (in_memory, in_file) = (library_names(headers, &from), library_names(headers, &on_disk));
    if in_memory != in_file {
        return in_memory > in_file;
    }
    // In memory, nothing lies between the headers and the first section.
    let gap = first.offset.max(headers.size_of_headers)..first.start.min(first.offset + first.read);
    let reaches_all = sections.iter().all(|section| section.start < file.len() as u64);
    match file.get(gap.start as usize..gap.end as usize) {
        Some(gap) if !gap.is_empty() => reaches_all && gap.iter().all(|&byte| byte == 0),
        _ => {
            let is_past_all = sections.iter().all(|section| section.offset + section.read < file.len() as u64);
            is_past_all && file.len() as u64 == headers.size_of_image
        }
    }
}

/// How many of the import and export directories lead to a file's name.
fn library_names<'file>(headers: &Headers, bytes_at: &dyn Fn(u64) -> &'file [u8]) -> usize {
    /// Both have the name's address here.
    const NAME_FIELD: u64 = 12;
    let has_name = |id: &usize| {
        let field = headers.directory(*id).and_then(|(start, _)| bytes_at(u64::from(start) + NAME_FIELD).first_chunk());
        let name =
            field.and_then(|&field| object::Bytes(bytes_at(u32::from_le_bytes(field).into())).read_string().ok());
        name.is_some_and(|name| name.contains(&b'.') && name.iter().all(|byte| (b' '..=b'~').contains(byte)))
    };
    [pe::IMAGE_DIRECTORY_ENTRY_IMPORT, pe::IMAGE_DIRECTORY_ENTRY_EXPORT].into_iter().filter(has_name).count()
}
