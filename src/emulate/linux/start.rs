//! What the kernel and the dynamic loader do before a program's own code runs.

use super::headers::{self, Header, program_headers};
use crate::emulate::{Access, Guest, PAGE_SIZE, PROCESS_ID, Process, Row, cxx};
use crate::x86::Slot;
use crate::{Format, Image, Invocation};
use object::elf;

/// The loader names an indirect function with this and the address of its resolver.
pub const RESOLVED: &str = "ifunc_";
const PAGE: u64 = PAGE_SIZE as u64;
const HEADERS: u64 = 3;
const LOADERS: [&str; 6] = [
    "/lib64/ld-linux-x86-64.so.2",
    "/lib/ld-linux-x86-64.so.2",
    "/lib/ld-linux.so.2",
    "/lib32/ld-linux.so.2",
    "/lib/ld-musl-x86_64.so.1",
    "/lib/ld-musl-i386.so.1",
];
/// What a program that looks for a debugger reads.
const STATUS: &str = "Name:\tprogram\nState:\tR (running)\nPid:\t1000\nPPid:\t999\nTracerPid:\t0\nThreads:\t1\n";

pub const FUNCTIONS: &[Row] = &[
    ("__libc_start_main", 4, |process, [main, _, _, init, ..]| {
        // An older glibc's program brings a function that runs the initialisers. musl's passes the first of them.
        let listed = process.memory().image().initialisers().to_vec();
        let initialisers = if init == 0 || listed.contains(&init) { listed } else { vec![init] };
        run_main(process, initialisers, Some(main))
    }),
    (RESOLVED, 0, |process, _| {
        let name = process.function_at(process.emulator.pc)?;
        let headers = own_headers(process).1;
        let resolver = u64::from_str_radix(name.strip_prefix(RESOLVED)?, 16)
            .ok()?
            .wrapping_add(headers.first().map_or(0, |header| header.bias));
        // A static program binds these itself, and means to call the resolver that it finds in the slot.
        if !headers.iter().any(|header| header.kind == elf::PT_INTERP.0) {
            return process.divert(resolver);
        }
        process.call_then(resolver, &[], Box::new(|process, function| process.divert(function)))
    }),
    ("__tls_get_addr", 1, |process, [index, ..]| thread_address(process, index)),
    ("___tls_get_addr", 0, |process, _| thread_address(process, process.emulator.get(Slot::AX))),
    // Mach-O's descriptor has one more word in front.
    ("_tlv_bootstrap", 1, |process, [descriptor, ..]| {
        let descriptor = if process.word() == 4 { process.emulator.get(Slot::AX) } else { descriptor };
        thread_address(process, descriptor.wrapping_add(process.word()))
    }),
    ("getauxval", 1, |process, [kind, ..]| {
        Some(auxiliary_vector(process)?.into_iter().find(|&(own, _)| own == kind).map_or(0, |(_, value)| value))
    }),
];

pub const CALLS: &[Row] = &[("link_dynamically", 0, |process, _| {
    // A packer has laid out a dynamic program and entered its loader, on a stack like the kernel's.
    let base = process.auxiliary_value(HEADERS)? & !(PAGE - 1);
    let image = Image::parse(headers::loaded_file(process, base)?).ok()?;
    process.replace_image(&image)?;
    process.divert(process.emulator.pc)
})];

impl Process {
    /// An entry of the auxiliary vector, if the stack pointer is at `argc`.
    fn auxiliary_value(&mut self, wanted: u64) -> Option<u64> {
        let top = self.emulator.get(Slot::SP);
        let mut index = self.load_word(top)?.checked_add(2)?;
        while self.field(top, index)? != 0 {
            index += 1;
        }
        index += 1;
        while Some(self.field(top, index)?).filter(|&kind| kind != 0)? != wanted {
            index += 2;
        }
        self.field(top, index + 1)
    }

    /// The file of a program that a packer has laid out, if the packer is now entering it or its dynamic loader.
    pub fn program_being_entered(&mut self) -> Option<Vec<u8>> {
        const LOADER: u64 = 7;
        const ENTRY: u64 = 9;
        let (count, pc) = (self.main_arguments()?[0], self.emulator.pc);
        self.load_word(self.emulator.get(Slot::SP)).filter(|&word| word == count)?;
        let is_loader = self.auxiliary_value(LOADER).is_some_and(|base| base != 0 && pc.wrapping_sub(base) < PAGE);
        let entry = self.auxiliary_value(ENTRY).filter(|&entry| Some(entry) != self.memory().image().entry())?;
        let base = self.auxiliary_value(HEADERS).filter(|_| is_loader || pc == entry)? & !(PAGE - 1);
        headers::loaded_file(self, base)
    }
}

/// A dynamic, position-independent program where Linux puts it, clear of null and of what it may map for itself.
pub fn as_loaded(image: &Image) -> Option<Image> {
    let is_movable = image.format() == Format::Elf && image.base() == 0 && !image.file().is_empty();
    image.import_named("__libc_start_main").filter(|_| is_movable)?;
    image.moved(if image.bits() == 64 { 0x5555_5555_4000 } else { 0x5655_5000 })
}

fn own_headers(process: &mut Process) -> (u64, Vec<Header>) {
    let base = process.memory().image().base();
    program_headers(process, base).unwrap_or_default()
}

fn thread_address(process: &mut Process, index: u64) -> Option<u64> {
    let size = process.memory().image().thread_template()?.size;
    Some(process.places.thread_pointer().wrapping_sub(size).wrapping_add(process.field(index, 1)?))
}

fn run_main(process: &mut Process, initialisers: Vec<u64>, main: Option<u64>) -> Option<u64> {
    for function in finalisers(process).unwrap_or_default() {
        process.at_exit(function, Vec::new())?;
    }
    let arguments = process.main_arguments()?;
    let calls = initialisers.into_iter().map(|function| (function, arguments.clone())).collect();
    let exit = |process: &mut Process, status: u64| process.exit(status as u32);
    process.call_each(
        calls,
        Box::new(move |process, status| {
            let Some(main) = main else { return exit(process, status) };
            let diverted = process.call_then(main, &arguments, Box::new(exit));
            process.linux.end_of_main = process.load_word(process.emulator.get(Slot::SP));
            diverted
        }),
    )
}

/// The last runs first.
fn finalisers(process: &mut Process) -> Option<Vec<u64>> {
    let Header { address: section, bias, .. } =
        own_headers(process).1.into_iter().find(|header| header.kind == elf::PT_DYNAMIC.0)?;
    let [last, array, size] = [elf::DT_FINI, elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ]
        .map(|tag| headers::dynamic_value(process, section, tag.0 as u64));
    let [last, array] = [last, array].map(|address| Some(address?.wrapping_add(bias)));
    let count = size.unwrap_or(0) / process.word();
    Some(last.into_iter().chain((0..count).map_while(|index| process.field(array?, index))).collect())
}

fn auxiliary_vector(process: &mut Process) -> Option<Vec<(u64, u64)>> {
    let ((table, headers), word) = (own_headers(process), process.word());
    let (entry, random) =
        (process.memory().image().entry().unwrap_or(0), process.allocate_string(b"sixteen of them.")?);
    let list = process.main_arguments()?[1];
    let name = process.load_word(list)?;
    let of_file = [(HEADERS, table), (4, headers::entry_size(word)), (5, headers.len() as u64), (9, entry), (31, name)];
    // The size of a page, the loader's address, flags, clock ticks a second, whether it is privileged, and randomness.
    let of_system = [(6, PAGE), (7, 0), (8, 0), (17, 100), (23, 0), (25, random)];
    let identities = (11..=14).map(|kind| (kind, PROCESS_ID));
    Some(of_file.into_iter().chain(of_system).chain(identities).chain([(0, 0)]).collect())
}

/// Gives the variables that the program imports their values.
fn link_variables(process: &mut Process, image: &Image) -> Option<()> {
    let arguments = process.main_arguments()?;
    let name = process.load_word(arguments[1])?;
    for import in image.imports().iter().filter(|import| import.is_data) {
        let value = match import.name.as_str() {
            "stdin" | "__stdinp" => process.standard_stream(0)?,
            "stdout" | "__stdoutp" => process.standard_stream(1)?,
            "stderr" | "__stderrp" => process.standard_stream(2)?,
            "environ" | "__environ" | "_environ" => arguments[2],
            "program_invocation_name" | "__progname_full" => name,
            "program_invocation_short_name" | "__progname" => name + 2,
            "optind" | "opterr" | "__libc_single_threaded" => 1,
            _ => continue,
        };
        process
            .memory()
            .poke(import.address, &value.to_le_bytes()[..import.size.min(image.bits() as u64 / 8) as usize])?;
    }
    Some(())
}

fn protect(process: &mut Process, image: &Image) {
    let (_, headers) = own_headers(process);
    let stack = headers.iter().find(|header| header.kind == elf::PT_GNU_STACK.0);
    let runs_data = stack.is_none_or(|stack| stack.flags & elf::PF_X.0 != 0);
    process.memory().protect_as_image();
    process.linux.mappings.reading_implies_running = runs_data && image.bits() == 32;
    // Until Linux 5.8, such a program could run its data too.
    for segment in image.segments().iter().filter(|_| runs_data) {
        let access = process.memory().access_at(segment.range.start).unwrap_or(Access::READ);
        let access = if segment.writable { Access::ALL } else { access | Access::EXECUTE };
        process.memory().protect(segment.range.clone(), access);
    }
}

pub fn start(process: &mut Process, _: &Invocation) -> Option<()> {
    let image = process.memory().image().clone();
    let loader = process.files.add(LOADERS[0], headers::stand_in_loader(image.bits()));
    LOADERS.into_iter().for_each(|name| process.files.link(name, loader));
    process.files.add("/proc/self/status", STATUS.into());
    link_variables(process, &image)?;
    cxx::link(process)?;
    if image.format() == Format::Elf {
        protect(process, &image);
    }
    // A library's entry point, if it has one, is not meant to be run.
    let (_, headers) = own_headers(process);
    let has = |kind: elf::ProgramType| headers.iter().any(|header| header.kind == kind.0);
    let is_library = has(elf::PT_DYNAMIC)
        && !has(elf::PT_INTERP)
        && image.imports().iter().any(|import| import.name == "__cxa_finalize");
    let entry = image.entry().filter(|_| !is_library);
    let (Format::Elf, Some(entry)) = (image.format(), entry) else {
        return process.begin_with(|process| run_main(process, image.initialisers().to_vec(), entry));
    };

    // The stack holds `argc`, the arguments, the environment and the auxiliary vector.
    let arguments = process.main_arguments()?;
    let mut words = vec![arguments[0]];
    for index in 0..arguments[0] + 2 {
        words.push(process.field(arguments[1], index)?);
    }
    words.extend(auxiliary_vector(process)?.into_iter().flat_map(|(kind, value)| [kind, value]));
    let top = (process.places.stack_top() - process.word() * words.len() as u64) & !15;
    process.emulator.set(Slot::SP, top);
    process.emulator.jump(entry);
    process.store_words(top, &words)
}
