//! The modules of the process: the program, and DLLs that are made up when it first names them.

use super::pages::{self, Kind};
use super::{Row, State, dll, errors};
use crate::emulate::{Access, Process};
use object::pe;
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub const SYSTEM_FOLDER: &str = r"C:\Windows\System32";
/// Every DLL exports this many functions by ordinal alone. One that is not the system's may need far more.
const SYSTEM_ORDINALS: u64 = 0x200;
const OTHER_ORDINALS: u64 = 0x2000;
/// Programs look for these to tell which Windows they are on.
const OF_WINDOWS_95: [&str; 2] = ["RegisterServiceProcess", "IsTNT"];
const MOST_MODULES: usize = 256;
const MOST_DESCRIPTORS: u64 = 0x1000;
const VARIABLE_ALIGNMENT: u64 = 16;

#[derive(Clone)]
pub struct Module {
    /// In lower case, with its extension.
    pub name: String,
    pub path: String,
    pub base: u64,
    pub size: u64,
    /// The program has opened its file, which is made only then.
    pub has_file: bool,
    /// By ordinal, from 1. The name of a function that has only an ordinal is empty.
    functions: Vec<Rc<str>>,
    /// Where each function's stub or variable is, from the base.
    places: Vec<u64>,
    indexes: FxHashMap<Rc<str>, usize>,
    variables_used: u64,
}

/// A function or variable of a DLL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Export {
    pub library: String,
    /// Empty if it has only an ordinal.
    pub name: Rc<str>,
    pub ordinal: u16,
}

impl Export {
    /// The name that [`crate::Image`] gives to an import of it.
    pub fn import_name(&self) -> String {
        match &*self.name {
            "" => format!("{}_{}", self.library.trim_end_matches(".dll"), self.ordinal),
            name => name.to_owned(),
        }
    }
}

pub const FUNCTIONS: &[Row] = &[
    ("LoadLibrary*", "p", |process, [name, ..]| process.load_named(name)),
    ("LoadLibraryEx*", "ppd", |process, [name, ..]| process.load_named(name)),
    ("LdrLoadDll", "pppp", |process, [_, _, name, result, ..]| {
        let name = process.counted_text(name, true)?;
        let base = process.load_library(&name)?;
        process.store_word(result, base).map(|()| 0)
    }),
    ("GetModuleHandle*", "p", |process, [name, ..]| process.module_named(name)),
    ("GetModuleHandleEx*", "dpp", |process, [flags, name, result, ..]| {
        const FROM_ADDRESS: u64 = 4;
        let holder = process.windows.module_at(name).map_or(0, |module| module.base);
        let base = if flags & FROM_ADDRESS != 0 { holder } else { process.module_named(name)? };
        process.store_word(result, base).map(|()| (base != 0).into())
    }),
    ("LdrGetDllHandle", "pppp", |process, [_, _, name, result, ..]| {
        let name = process.counted_text(name, true)?;
        let base = process.windows.module_base(&name).unwrap_or(0);
        process.store_word(result, base).map(|()| errors::status(base))
    }),
    ("GetProcAddress", "pp", |process, [module, name, ..]| {
        let text = if name >> 16 == 0 { String::new() } else { process.text(name)? };
        process.procedure(module, &text, name).or_else(|| process.set_error(errors::PROCEDURE_NOT_FOUND, 0))
    }),
    ("LdrGetProcedureAddress", "ppdp", |process, [module, name, ordinal, result, ..]| {
        let text = if name == 0 { String::new() } else { process.counted_text(name, false)? };
        let address = process.procedure(module, &text, ordinal).unwrap_or(0);
        process.store_word(result, address).map(|()| errors::status(address))
    }),
    ("FreeLibrary DisableThreadLibraryCalls SetDefaultDllDirectories SetDllDirectory*", "p", |_, _| Some(1)),
    ("GetModuleFileName*", "ppd", |process, [module, buffer, room, ..]| process.module_path(module, buffer, room)),
    ("GetModuleFileNameEx* K32GetModuleFileNameEx*", "pppd", |process, [_, module, buffer, room, ..]| {
        process.module_path(module, buffer, room)
    }),
    ("EnumProcessModules K32EnumProcessModules", "ppdp", |process, [_, list, room, needed, ..]| {
        let bases: Vec<u64> = process.windows.modules.iter().map(|module| module.base).collect();
        process.put_fields(list, &"p".repeat(bases.len().min((room / process.word()) as usize)), &bases)?;
        process.put_fields(needed, "d", &[bases.len() as u64 * process.word()])
    }),
    ("GetModuleInformation K32GetModuleInformation", "pppd", |process, [_, module, result, ..]| {
        let fields = process.windows.module_at(module).map(|module| [module.base, module.size])?;
        process.put_fields(result, "pdp", &fields)
    }),
    ("RtlPcToFileHeader", "pp", |process, [pc, result, ..]| {
        let base = process.windows.module_at(pc).map_or(0, |module| module.base);
        process.store_word(result, base).map(|()| base)
    }),
    ("RtlImageNtHeader", "p", |process, [base, ..]| Some(process.nt_headers(base).unwrap_or(0))),
    ("RtlImageDirectoryEntryToData", "pbwp", |process, [base, _, index, size, ..]| {
        let (start, length) = process.directory(base, index as usize).unwrap_or_default();
        process.put_optional(size, "d", length).map(|_| start)
    }),
];

/// The file that a path or an API set stands for.
fn canonical_name(path: &str) -> String {
    let name = path.rsplit(['\\', '/']).next().unwrap_or(path).trim_end_matches(' ').to_lowercase();
    match name {
        _ if name.starts_with("api-ms-win-crt") => "ucrtbase.dll".to_owned(),
        _ if name.starts_with("api-ms-win-") || name.starts_with("ext-ms-") => "kernelbase.dll".to_owned(),
        _ if name.contains('.') => name,
        _ => name + ".dll",
    }
}

impl Module {
    pub fn program(path: String, base: u64, size: u64) -> Module {
        let (functions, places, indexes) = Default::default();
        Module {
            name: canonical_name(&path),
            path,
            base,
            size,
            has_file: false,
            functions,
            places,
            indexes,
            variables_used: 0,
        }
    }

    fn export(&self, index: usize) -> Option<Export> {
        Some(Export { library: self.name.clone(), name: self.functions.get(index)?.clone(), ordinal: index as u16 + 1 })
    }

    fn function_name(&self, index: u64) -> Option<Rc<str>> {
        let name = self.functions.get(usize::try_from(index).ok()?)?;
        Some(if name.is_empty() { self.export(index as usize)?.import_name().into() } else { name.clone() })
    }

    /// Gives it a stub, or room for a variable, and gives its index.
    fn add(&mut self, name: &str, bits: u8) -> Option<usize> {
        let index = Some(self.functions.len()).filter(|&index| (index as u64) < dll::MOST_FUNCTIONS)?;
        let size = super::variables::size_of_variable(name, bits).next_multiple_of(VARIABLE_ALIGNMENT);
        let variable =
            Some(dll::VARIABLES + self.variables_used).filter(|start| size != 0 && start + size <= dll::SIZE);
        self.variables_used += size;
        self.places.push(variable.unwrap_or(dll::STUBS + index as u64 * dll::STUB_SIZE));
        self.functions.push(name.into());
        self.indexes.insert(self.functions[index].clone(), index);
        Some(index)
    }
}

impl State {
    pub(super) fn module_at(&self, address: u64) -> Option<&Module> {
        self.modules.iter().find(|module| address.wrapping_sub(module.base) < module.size)
    }

    pub(super) fn module_base(&self, path: &str) -> Option<u64> {
        let name = canonical_name(path);
        self.modules.iter().find(|module| module.name == name).map(|module| module.base)
    }

    /// The name of the function whose gate is at this address.
    pub(super) fn gate_at(&self, address: u64) -> Option<Rc<str>> {
        let module = self.module_at(address)?;
        module.function_name((address - module.base).checked_sub(dll::GATES)?)
    }

    /// What is exported at exactly this address.
    pub fn export_at(&self, address: u64) -> Option<Export> {
        let module = self.module_at(address)?;
        let place = address - module.base;
        let index = match place {
            dll::STUBS..dll::EXPORTS => ((place - dll::STUBS) / dll::STUB_SIZE) as usize,
            dll::VARIABLES.. => module.places.iter().position(|&own| own == place)?,
            _ => return None,
        };
        module.export(index).filter(|_| module.places[index] == place)
    }

    /// The address of the export whose stub or gate holds `address`.
    pub fn export_around(&self, address: u64) -> Option<u64> {
        let module = self.module_at(address)?;
        let index = match address - module.base {
            place @ dll::STUBS..dll::EXPORTS => (place - dll::STUBS) / dll::STUB_SIZE,
            place => place.checked_sub(dll::GATES)?,
        };
        Some(module.base + module.places.get(index as usize)?)
    }

    /// The address of the export whose entry in an export table is at `entry`.
    fn export_listed_at(&self, entry: u64) -> Option<u64> {
        let module = self.module_at(entry)?;
        let offset = (entry - module.base).checked_sub(dll::EXPORTS + size_of::<pe::ImageExportDirectory>() as u64)?;
        Some(module.base + module.places.get((offset / 4) as usize)?)
    }
}

impl Process {
    /// The exports that have been looked up since this was last asked: for the import table, by a call, or in an
    /// export table.
    pub fn take_lookups(&mut self) -> Vec<u64> {
        let (entries, windows) = (self.memory().take_watched_reads(), &mut self.windows);
        let mut found = std::mem::take(&mut windows.lookups);
        found.extend(entries.into_iter().filter_map(|entry| windows.export_listed_at(entry)));
        found
    }

    /// The gates of the functions that have been looked up or that threads return to, each with its name.
    pub fn take_gates(&mut self) -> Vec<(u64, Rc<str>)> {
        let mut stubs = self.take_lookups();
        stubs.push(self.windows.thread_return);
        let gate = |stub: u64| {
            let module = self.windows.module_at(stub)?;
            let index =
                Some(stub - module.base).filter(|&at| at < dll::EXPORTS)?.checked_sub(dll::STUBS)? / dll::STUB_SIZE;
            Some((module.base + dll::GATES + index, module.function_name(index)?))
        };
        stubs.into_iter().filter_map(gate).collect()
    }

    pub(super) fn nt_headers(&mut self, base: u64) -> Option<u64> {
        let headers = base.checked_add(self.dword(base.checked_add(0x3c)?)?)?;
        (self.dword(headers)? == u64::from(pe::IMAGE_NT_SIGNATURE)).then_some(headers)
    }

    /// The address and size of a data directory, as the headers in memory now give them.
    pub(super) fn directory(&mut self, base: u64, index: usize) -> Option<(u64, u64)> {
        let directories = self.nt_headers(base)? + self.by_width(120, 136);
        let [start, size] = self.get_fields(directories + 8 * index as u64, "dd")?;
        (start != 0 && (index as u64) < self.dword(directories - 4)?).then(|| (base.wrapping_add(start), size))
    }

    fn load_named(&mut self, name: u64) -> Option<u64> {
        let name = self.text(name)?;
        self.load_library(&name).or_else(|| self.set_error(errors::MODULE_NOT_FOUND, 0))
    }

    fn module_named(&mut self, name: u64) -> Option<u64> {
        if name == 0 {
            return Some(self.windows.modules[0].base);
        }
        let name = self.text(name)?;
        self.windows.module_base(&name).or_else(|| self.set_error(errors::MODULE_NOT_FOUND, 0))
    }

    fn module_path(&mut self, module: u64, buffer: u64, room: u64) -> Option<u64> {
        let own = self.windows.modules.iter().find(|own| module == 0 || own.base == module);
        let Some(path) = own.map(|own| own.path.clone()) else { return self.set_error(errors::MODULE_NOT_FOUND, 0) };
        let fitting: String = path.chars().take(room.saturating_sub(1) as usize).collect();
        let length = self.put_text(buffer, room, &fitting)?;
        if fitting == path { Some(length) } else { self.set_error(errors::INSUFFICIENT_BUFFER, room) }
    }

    pub(super) fn load_library(&mut self, path: &str) -> Option<u64> {
        if let Some(base) = self.windows.module_base(path) {
            return Some(base);
        }
        let (name, bits) = (canonical_name(path), self.abi.bits);
        if name == ".dll" || self.windows.modules.len() >= MOST_MODULES {
            return None;
        }
        let area = self.by_width(0x7400_0000..0x7f00_0000, 0x7ffa_0000_0000..0x7ffb_0000_0000);
        let base = self.allocate_in(area, dll::SIZE, Kind::Image, pages::READ_ONLY)?;
        let names = dll::exported_names(&name);
        let mut module = Module::program(format!(r"{SYSTEM_FOLDER}\{name}"), base, dll::SIZE);
        let ordinals = if names.is_empty() { OTHER_ORDINALS } else { SYSTEM_ORDINALS };
        for name in std::iter::repeat_n("", ordinals as usize).chain(names.iter().map(String::as_str)) {
            module.add(name, bits)?;
        }
        let stubs: Vec<_> = (0..).zip(&module.functions).map(|(index, it)| dll::stub(base, index, it, bits)).collect();
        let table = dll::export_table(&name, &module.places, &names);
        self.memory().poke(base, &dll::headers(base, table.len() as u64, bits))?;
        self.memory().poke(base + dll::STUBS, stubs.as_flattened())?;
        self.memory().poke(base + dll::EXPORTS, &table)?;
        self.set_protection(base + dll::STUBS..base + dll::EXPORTS, pages::EXECUTE_READ)?;
        self.set_protection(base + dll::VARIABLES..base + dll::SIZE, pages::READ_WRITE)?;
        // Even a process that may run its data must halt at a gate.
        self.memory().protect(base + dll::GATES..base + dll::VARIABLES, Access::READ);
        let addresses = base + dll::EXPORTS + size_of::<pe::ImageExportDirectory>() as u64;
        self.memory().watch_reads(addresses..addresses + 4 * module.places.len() as u64);

        let places = module.functions.iter().zip(&module.places).filter(|(_, place)| **place >= dll::VARIABLES);
        let variables: Vec<_> = places.map(|(name, place)| (name.clone(), base + place)).collect();
        self.windows.modules.push(module);
        variables.into_iter().try_for_each(|(name, address)| self.initialise_variable(&name, address))?;
        self.list_last_module()?;
        // These bring others with them, which a program may then look for without loading them.
        let needed: &[&str] = match name.as_str() {
            "user32.dll" => &["gdi32"],
            "advapi32.dll" => &["msvcrt"],
            _ => &[],
        };
        needed.iter().try_for_each(|other| self.load_library(other).map(drop)).map(|()| base)
    }

    /// The address of an export, by its name or, if that is empty, its ordinal. Any name is taken to exist, since the
    /// lists are not whole, except for one in lower case in the core DLLs, which would be an extension of Wine's.
    pub(super) fn export(&mut self, base: u64, name: &str, ordinal: u64) -> Option<u64> {
        let bits = self.abi.bits;
        let module = self.windows.modules.iter_mut().skip(1).find(|module| module.base == base)?;
        let known =
            if name.is_empty() { Some(ordinal.checked_sub(1)? as usize) } else { module.indexes.get(name).copied() };
        if let Some(index) = known {
            return Some(base + module.places.get(index)?);
        }
        let is_core = module.name.starts_with("kernel") || module.name == "ntdll.dll";
        if is_core && (name.starts_with(char::is_lowercase) || OF_WINDOWS_95.contains(&name)) {
            return None;
        }
        let index = module.add(name, bits)?;
        let address = base + module.places[index];
        match address - base {
            dll::VARIABLES.. => self.initialise_variable(name, address)?,
            _ => self.memory().poke(address, &dll::stub(base, index as u64, name, bits))?,
        }
        Some(address)
    }

    fn procedure(&mut self, module: u64, name: &str, ordinal: u64) -> Option<u64> {
        let program = self.windows.modules[0].base;
        if module == 0 || module == program {
            return self.own_export(program, name, ordinal);
        }
        let address = self.export(module, name, ordinal)?;
        let lookups = &mut self.windows.lookups;
        lookups.extend(Some(address).filter(|_| lookups.len() < dll::MOST_FUNCTIONS as usize));
        Some(address)
    }

    fn own_export(&mut self, base: u64, name: &str, ordinal: u64) -> Option<u64> {
        let (directory, _) = self.directory(base, pe::IMAGE_DIRECTORY_ENTRY_EXPORT)?;
        let [first, count, named, functions, names, ordinals] = self.get_fields(directory + 16, "dddddd")?;
        let index = if name.is_empty() {
            ordinal.checked_sub(first)?
        } else {
            let position = (0..named.min(1 << 16)).find(|position| {
                let text = self.dword(base + names + 4 * position);
                text.and_then(|text| self.text_of(base + text, false)).is_some_and(|own| own == name)
            })?;
            self.memory().load(base + ordinals + 2 * position, 2)?
        };
        self.dword(base + functions + 4 * index).filter(|_| index < count).map(|place| base + place)
    }

    /// Points the program's import slots at the DLLs. Like Windows, it stops at a descriptor with no name or slots.
    pub(super) fn bind_imports(&mut self) -> Option<()> {
        let (image, word) = (self.memory().image().clone(), self.word());
        let base = image.base();
        let (directory, _) = self.directory(base, pe::IMAGE_DIRECTORY_ENTRY_IMPORT)?;
        for descriptor in (0..MOST_DESCRIPTORS).map(|index| directory + 20 * index) {
            let [thunks, _, _, name, slots] =
                self.get_fields(descriptor, "ddddd").filter(|it| it[3] != 0 && it[4] != 0)?;
            let library = self.text_of(base + name, false)?;
            let module = self.load_library(&library)?;
            let numbered = format!("{}_", library.to_lowercase().trim_end_matches(".dll"));
            for offset in (0..dll::MOST_FUNCTIONS).map(|index| index * word) {
                let thunk = self.load_word(base + if thunks == 0 { slots } else { thunks } + offset)?;
                // Loading the image has already put made-up addresses in the slots.
                let (name, ordinal) = match image.import_at(thunk) {
                    _ if thunk == 0 => break,
                    Some(import) => match import.name.strip_prefix(&numbered) {
                        Some(rest) => rest.parse().map_or((rest.to_owned(), 0), |ordinal| (String::new(), ordinal)),
                        None => (import.name.clone(), 0),
                    },
                    None if thunk >> (self.abi.bits - 1) != 0 => (String::new(), thunk & 0xffff),
                    None if self.windows.module_at(thunk).is_some() => break,
                    None => (self.text_of(base.wrapping_add(thunk + 2), false)?, 0),
                };
                if let Some(address) = self.export(module, &name, ordinal) {
                    self.memory().poke(base + slots + offset, &address.to_le_bytes()[..word as usize])?;
                    self.windows.lookups.push(address);
                }
            }
        }
        Some(())
    }
}
