//! Names a PE file's imports, and fills their slots.

use super::Headers;
use crate::Error;
use crate::image::loader::{Loader, text};
use object::pe;
use rustc_hash::FxHashMap;

/// How the names begin of the libraries that Windows spreads one function over.
const SYSTEM_LIBRARIES: [&str; 10] =
    ["api-ms-", "kernel", "ntdll", "msvcr", "ucrtbase", "vcruntime", "ws2_32", "wsock32", "advapi32", "user32"];

/// And of the others that hold parts of a C library.
const RUNTIMES: [&str; 7] = ["lib", "cyg", "msys", "crtdll", "msvcp", "ntoskrnl", "pthread"];

/// A directory of libraries. Offsets are in bytes.
struct Directory {
    id: usize,
    entry_size: u64,
    /// Where an entry has the library's name, its list of names, and its slots.
    fields: [u64; 3],
}

const DIRECTORIES: [Directory; 2] = [
    Directory { id: pe::IMAGE_DIRECTORY_ENTRY_IMPORT, entry_size: 20, fields: [12, 0, 16] },
    Directory { id: pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, entry_size: 32, fields: [4, 16, 12] },
];

struct Wanted {
    /// In lower case, without `.dll`.
    library: String,
    name: String,
    slot: u64,
}

pub fn bind(headers: &Headers, loader: &mut Loader) -> Result<(), Error> {
    let wanted = list(headers, loader)?;
    let is_system = |library: &str| SYSTEM_LIBRARIES.iter().any(|start| library.starts_with(start));
    // Two libraries may each have a function of one name. The system's keeps it, or else the first.
    let mut owners: FxHashMap<&str, &str> = FxHashMap::default();
    for import in wanted.iter().filter(|import| is_system(&import.library)).chain(&wanted) {
        owners.entry(&import.name).or_insert(&import.library);
    }
    for Wanted { library, name, slot } in &wanted {
        // A library's own `err` is not the C library's, which never returns.
        let is_misleading = || !RUNTIMES.iter().any(|start| library.starts_with(start)) && (loader.is_standard)(name);
        let keeps_name = is_system(library) || (owners[&**name] == library && !is_misleading());
        let import =
            loader.import(if keeps_name { name.clone() } else { format!("{library}_{name}") }, false, false)?;
        loader.bind(*slot, import);
    }
    Ok(())
}

fn list(headers: &Headers, loader: &Loader) -> Result<Vec<Wanted>, Error> {
    let (base, word) = (loader.layout.base, u64::from(loader.pointer_size()));
    let name_at = |offset: u64| {
        let stored = loader.stored_from(base.wrapping_add(offset));
        let name = stored.split(|&byte| byte == 0).next().filter(|name| !name.is_empty());
        name.map(text)
    };
    // Libraries could all claim one long list.
    let mut budget = 0..headers.file.len() / 4;
    let mut spend = || budget.next().ok_or(Error::Damaged("its import lists overlap".into()));
    let mut wanted = Vec::new();
    for Directory { id, entry_size, fields } in DIRECTORIES {
        let Some((start, _)) = headers.directory(id) else { continue };
        for entry in (0..).map(|index| base.wrapping_add(u64::from(start) + index * entry_size)) {
            let [library @ (1..), names, slots @ (1..)] =
                fields.map(|at| loader.read(entry.wrapping_add(at), 4).unwrap_or(0))
            else {
                break;
            };
            spend()?;
            let library = name_at(library).unwrap_or_default().to_lowercase().trim_end_matches(".dll").to_owned();
            let names = base.wrapping_add(if names == 0 { slots } else { names });
            for offset in (0..).map(|index| index * word) {
                let Some(thunk @ 1..) = loader.pointer_at(names.wrapping_add(offset)) else { break };
                spend()?;
                let (slot, flag) = (base.wrapping_add(slots + offset), 1 << (8 * word - 1));
                let name = match u16::try_from(thunk ^ flag) {
                    Ok(ordinal) => format!("{library}_{ordinal}"),
                    // Where the slots are the only list, a dump has addresses in place of the names.
                    Err(_) => Some(thunk)
                        .filter(|&thunk| thunk < headers.size_of_image)
                        .and_then(|thunk| name_at(thunk + 2))
                        .unwrap_or_else(|| format!("{library}_slot_{slot:x}")),
                };
                wanted.push(Wanted { library: library.clone(), name, slot });
            }
        }
    }
    Ok(wanted)
}
