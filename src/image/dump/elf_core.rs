//! ELF core files, as Linux and `gcore` write them.

use super::{Module, Region};
use crate::Error;
use crate::image::loader::{Loader, span};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, Permissions, elf};

const LE: Endianness = Endianness::Little;
/// In the auxiliary vector, the key of the program's entry point.
const AT_ENTRY: u64 = 9;
const SYSTEM_FOLDERS: [&[u8]; 2] = [b"/lib", b"/usr/lib"];

pub fn read<Elf: FileHeader<Endian = Endianness>>(
    headers: &[Elf::ProgramHeader],
    file: &[u8],
    loader: &mut Loader,
) -> Result<(), Error> {
    let (word, mut regions) = (usize::from(loader.pointer_size()), Vec::new());
    let (mut modules, mut entry) = (Vec::new(), None);
    for segment in headers {
        if segment.p_type(LE) == elf::PT_LOAD {
            let ((offset, stored), size, flags) =
                (segment.file_range(LE), segment.p_memsz(LE).into(), segment.p_flags(LE));
            // A core that reached its size limit just ends.
            let rest = &file[offset.min(file.len() as u64) as usize..];
            let bytes = &rest[..stored.min(size).min(rest.len() as u64) as usize];
            let allowed = Some(Permissions::new(true, flags.contains(elf::PF_W), flags.contains(elf::PF_X)));
            regions.push(Region { range: span(segment.p_vaddr(LE).into(), size, loader.layout.bits)?, bytes, allowed });
        }
        let notes = segment.notes(LE, file).ok().flatten().into_iter().flatten().map_while(Result::ok);
        for note in notes.filter(|note| note.name() == elf::ELF_NOTE_CORE) {
            let value = |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
            let words: Vec<u64> = note.desc().chunks_exact(word).map(value).collect();
            match note.n_type(LE) {
                elf::NT_FILE => modules = mapped_files(&words, note.desc(), word).unwrap_or_default(),
                elf::NT_AUXV => entry = words.as_chunks().0.iter().find(|[key, _]| *key == AT_ENTRY).map(|it| it[1]),
                _ => {}
            }
        }
    }
    if let Some(program) = modules.iter().position(|module| entry.is_some_and(|entry| module.range.contains(&entry))) {
        modules[..=program].rotate_right(1);
        modules[0].is_system = false;
    }
    super::load(regions, &modules, loader)
}

/// The note holds a count, a page size, a start, end and offset for each mapping, and then their paths.
fn mapped_files(words: &[u64], note: &[u8], word: usize) -> Option<Vec<Module>> {
    let mappings = words.get(2..)?.as_chunks::<3>().0.get(..usize::try_from(words[0]).ok()?)?;
    let paths = note[(2 + 3 * mappings.len()) * word..].split(|&byte| byte == 0);
    let (mut modules, mut last_path) = (Vec::<Module>::new(), None);
    for (&[start, end, offset], path) in mappings.iter().zip(paths).filter(|([start, end, _], _)| start < end) {
        match modules.last_mut() {
            Some(module) if last_path == Some(path) => module.range.end = module.range.end.max(end),
            _ if offset == 0 => {
                let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
                modules.push(Module { range: start..end, is_system });
                last_path = Some(path);
            }
            _ => {}
        }
    }
    Some(modules)
}
