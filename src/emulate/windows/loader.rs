//! What Windows has done before a program's first instruction: its PEB and TEB, its DLLs, and the call of its entry.

use super::context::{BP, Context, SP};
use super::modules::Module;
use super::pages::{self, GRANULE, Kind, PAGE};
use super::system::{BUILD, MAJOR_VERSION, WINDOWS_FOLDER};
use super::threads::Thread;
use super::{FOLDER, dll};
use crate::Invocation;
use crate::emulate::{Guest, PEB_OFFSET, PROCESS_ID, Process};
use crate::x86::{Cpu, Slot};
use object::pe;

/// `KUSER_SHARED_DATA`, which is at this address in every process.
pub const SHARED_DATA: u64 = 0x7ffe_0000;
pub const DLL_PROCESS_ATTACH: u64 = 1;
const IS_DLL: u64 = 0x2000;
const PREVENTS_EXECUTION: u64 = 0x100;
const HEAP_GROWABLE: u64 = 2;
/// The stack that a thread has used before it reaches the program.
const SYSTEM_FRAMES: u64 = 0x80;
/// In the PEB: the major and minor versions, the build, the platform, and the console subsystem.
const VERSION: [u32; 5] = [MAJOR_VERSION as u32, 0, BUILD as u32, 2, 3];
const LARGEST_IMAGE: u64 = 1 << 31;

/// Sets going what the system's loader would: the TLS callbacks, then the entry point.
pub fn start(process: &mut Process, invocation: &Invocation) -> Option<()> {
    let [thread, top] = [process.thread_block(), process.emulator.get(Slot::SP)];
    process.emulator.cpu = Cpu::for_windows(process.abi.bits);
    [Slot::FS_BASE, Slot::GS_BASE].into_iter().for_each(|base| process.emulator.set(base, thread));
    process.emulator.set(Slot::SP, top);
    process.describe_program()?;
    let (stem, own) = (invocation.name.as_str(), &process.windows.modules[0]);
    if stem.contains('.') {
        process.windows.modules[0] = Module::program(format!(r"{FOLDER}\{stem}"), own.base, own.size);
    }
    process.windows.is_started = true;
    let image = process.memory().image().clone();
    let path = process.windows.modules[0].path.clone();
    if let Ok(file) = process.files.find(&invocation.name) {
        process.files.link(&path, file);
    }
    process.files.missing.clear();
    let arguments = invocation.argv.iter().map(|argument| quoted(&String::from_utf8_lossy(argument)));
    process.windows.command_line = [format!("\"{path}\"")].into_iter().chain(arguments).collect::<Vec<_>>().join(" ");

    process.protect_sections();
    process.fill_shared_data()?;
    process.fill_environment_block()?;
    process.list_last_module()?;
    let [ntdll, kernel32, _] = ["ntdll", "kernel32", "kernelbase"].map(|name| process.load_library(name));
    process.windows.nested_handler = process.export(ntdll?, "RtlpNestedHandler", 0)?;
    // Loaders find kernel32 from the return address of their entry point.
    process.windows.thread_return = process.export(kernel32?, "BaseThreadReturn", 0)?;
    let breakpoint = ntdll? + dll::EXPORTS - dll::STUB_SIZE;
    process.memory().poke(breakpoint, &[0xcc, 0xc3])?;
    process.windows.breakpoint_code = breakpoint;
    process.bind_imports();

    let attach = vec![image.base(), DLL_PROCESS_ATTACH, 0];
    let calls = image.initialisers().iter().map(|&callback| (callback, attach.clone())).collect();
    let enter = move |process: &mut Process, _| {
        let arguments = if process.windows.is_library { attach } else { vec![process.environment_block()] };
        let context = process.first_frame(image.entry()?, &arguments, process.places.stack_top())?;
        process.windows.entry_stack = Some(context.registers[SP]);
        process.go_on_in(&context)
    };
    let has_entry = process.memory().image().entry().is_some();
    process.begin_with(|process| {
        process.call_each(calls, if has_entry { Box::new(enter) } else { Box::new(|_, _| Some(0)) })
    })
}

fn version_offset(bits: u8) -> u64 {
    if bits == 32 { 0xa4 } else { 0x118 }
}

/// What a load of `width` bits at this offset in the PEB gives, if that lies in the version of Windows.
pub fn version_field(bits: u8, offset: i64, width: u8) -> Option<u64> {
    let (start, bytes) =
        (usize::try_from(offset.checked_sub(version_offset(bits) as i64)?).ok()?, VERSION.map(u32::to_le_bytes));
    let field = bytes.as_flattened().get(start..)?.get(..usize::from(width / 8))?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// As the C runtime's parser of command lines will read it back.
fn quoted(argument: &str) -> String {
    if !argument.is_empty() && !argument.contains([' ', '\t', '"']) {
        return argument.to_owned();
    }
    let (mut text, mut backslashes) = (String::from('"'), 0);
    for character in argument.chars() {
        if character == '"' {
            text += &"\\".repeat(backslashes + 1);
        }
        backslashes = if character == '\\' { backslashes + 1 } else { 0 };
        text.push(character);
    }
    text + &"\\".repeat(backslashes) + "\""
}

impl Process {
    pub(super) fn thread_block(&self) -> u64 {
        self.emulator.get(self.by_width(Slot::FS_BASE, Slot::GS_BASE))
    }

    pub(super) fn environment_block(&self) -> u64 {
        self.places.thread_pointer() + PEB_OFFSET
    }

    /// The least that models need, which is all that a function run alone gets. Only the first call does anything.
    pub(super) fn describe_program(&mut self) -> Option<()> {
        if !self.windows.modules.is_empty() {
            return Some(());
        }
        let (image, places) = (self.memory().image().clone(), self.places.clone());
        let base = image.base();
        let headers = self.nt_headers(base);
        let mut field = |offset, size| headers.and_then(|headers| self.load(headers + offset, size)).unwrap_or(0);
        let (kind, claimed, features) = (field(22, 2), field(80, 4), field(94, 2));
        self.windows.is_library = kind & IS_DLL != 0;
        self.windows.prevents_execution = self.abi.bits == 64 || features & PREVENTS_EXECUTION != 0;
        let mapped = image.segments().last()?.range.end.saturating_sub(base);
        let size = mapped.max(claimed).clamp(1, LARGEST_IMAGE).next_multiple_of(PAGE);
        let path = format!(r"{FOLDER}\program.{}", if self.windows.is_library { "dll" } else { "exe" });
        self.windows.modules.push(Module::program(path, base, size));
        self.record_allocation(base..base.checked_add(size)?, Kind::Image, pages::EXECUTE_READ_WRITE);
        for area in [places.stack, places.thread] {
            self.record_allocation(area, Kind::Private, pages::READ_WRITE);
        }
        self.windows.threads.push(Thread::first(self.emulator.cpu.clone()));
        self.windows.process_heap = self.allocate(0x100)?;
        let flags = self.windows.process_heap + self.by_width(0x40, 0x70);
        self.put_fields(flags, "d", &[HEAP_GROWABLE])?;
        self.fill_thread_block(self.thread_block(), 0)
    }

    /// A gap between sections allows everything, and so do sections that are aligned to less than a page.
    fn protect_sections(&mut self) -> Option<()> {
        let (image, size) = (self.memory().image().clone(), self.windows.modules[0].size);
        let is_packed_tight = image.segments().iter().any(|segment| !segment.range.start.is_multiple_of(PAGE));
        for page in (image.base()..image.base() + size).step_by(PAGE as usize) {
            if self.memory().access_at(page).is_none() {
                self.memory().map(page..page + PAGE, crate::emulate::Access::ALL);
            }
        }
        for segment in image.segments() {
            let protection = match (segment.writable, segment.executable) {
                _ if is_packed_tight => pages::EXECUTE_READ_WRITE,
                (true, true) => pages::EXECUTE_READ_WRITE,
                (true, false) => pages::READ_WRITE,
                (false, true) => pages::EXECUTE_READ,
                (false, false) => pages::READ_ONLY,
            };
            self.set_protection(segment.range.start & !(PAGE - 1)..segment.range.end, protection)?;
        }
        Some(())
    }

    fn fill_shared_data(&mut self) -> Option<()> {
        if self.allocate_in(SHARED_DATA..SHARED_DATA + GRANULE, PAGE, Kind::Private, pages::READ_ONLY).is_none() {
            return Some(());
        }
        let machine = self.by_width(pe::IMAGE_FILE_MACHINE_I386, pe::IMAGE_FILE_MACHINE_AMD64);
        let folder: Vec<u8> = WINDOWS_FOLDER.encode_utf16().flat_map(u16::to_le_bytes).collect();
        self.memory().poke(SHARED_DATA + 0x30, &folder)?;
        // The tick's multiplier, the machine, the build, a workstation, the version, and the count of processors.
        let fields = [(4, 1 << 24), (0x2c, u32::from(machine.0) * 0x1_0001), (0x260, BUILD as u32), (0x264, 1)];
        let more = [(0x268, 1), (0x26c, MAJOR_VERSION as u32), (0x3c0, 1)];
        for (offset, value) in fields.into_iter().chain(more) {
            self.memory().poke(SHARED_DATA + offset, &value.to_le_bytes())?;
        }
        self.show_time()
    }

    /// What [`Process::restart`] leaves out of a TEB. `index` counts the threads.
    pub(super) fn fill_thread_block(&mut self, block: u64, index: usize) -> Option<()> {
        self.store_words(block + 8 * self.word(), &[PROCESS_ID, super::threads::id_of(index)])
    }

    pub(in crate::emulate) fn show_version(&mut self) -> Option<()> {
        self.write(
            self.environment_block() + version_offset(self.abi.bits),
            VERSION.map(u32::to_le_bytes).as_flattened(),
        )
    }

    fn fill_environment_block(&mut self) -> Option<()> {
        let (block, word, heap) = (self.environment_block(), self.word(), self.windows.process_heap);
        let (lists, parameters) = (self.allocate(0x58)?, self.allocate(0x400)?);
        self.store_words(block + 3 * word, &[lists, parameters, 0, heap])?;
        self.put_fields(block + self.by_width(0x64, 0xb8), "d", &[1])?;
        self.show_version()?;

        self.put_fields(lists, "dd", &[self.by_width(0x30, 0x58), 1])?;
        for head in (0..3).map(|list| lists + 8 + word + 2 * word * list) {
            self.store_words(head, &[head, head])?;
        }
        let [input, output, error] = [0, 1, 2].map(super::files::handle_of);
        self.put_fields(parameters, "dddd pd ppp", &[0x400, 0x400, 1, 0, 0, 0, input, output, error])?;
        let (path, line) = (self.windows.modules[0].path.clone(), self.windows.command_line.clone());
        let texts = parameters + self.by_width(0x38, 0x60);
        self.put_counted_text(parameters + self.by_width(0x24, 0x38), &format!("{FOLDER}\\"))?;
        self.put_counted_text(texts, &path)?;
        self.put_counted_text(texts + 2 * word, &line)?;
        let variables = self.environment_text(true)?;
        self.store_word(texts + 4 * word, variables)
    }

    /// Adds it to the PEB's three lists: by loading, by address, and by initialisation, which leaves out the program.
    pub(super) fn list_last_module(&mut self) -> Option<()> {
        let (word, count) = (self.word(), self.windows.modules.len());
        let lists = self.field(self.environment_block(), 3)?;
        let Some(module) = self.windows.modules.last().filter(|_| lists != 0) else { return Some(()) };
        let (name, path, base, size) = (module.name.clone(), module.path.clone(), module.base, module.size);
        let (entry, start) = (self.allocate(0x120)?, self.memory().image().entry().filter(|_| count == 1));
        self.store_words(entry + 6 * word, &[base, start.unwrap_or(0), size])?;
        self.put_counted_text(entry + 9 * word, &path)?;
        self.put_counted_text(entry + 11 * word, &name)?;
        for list in 0..if count == 1 { 2 } else { 3 } {
            let (head, link) = (lists + 8 + word + 2 * word * list, entry + 2 * word * list);
            let last = self.field(head, 1)?;
            self.store_words(link, &[head, last])?;
            self.set_field(last, 0, link)?;
            self.set_field(head, 1, link)?;
        }
        Some(())
    }

    /// The registers with which a thread enters `function`, on the stack that ends at `top`.
    pub(super) fn first_frame(&mut self, function: u64, arguments: &[u64], top: u64) -> Option<Context> {
        let (word, first) = (self.word(), *arguments.first()?);
        let top = (top & !15) - SYSTEM_FRAMES - word;
        self.store_words(top, &[&[self.windows.thread_return], arguments].concat())?;
        let mut context = Context { pc: function, flags: 0x246, ..Context::default() };
        context.registers[..8].copy_from_slice(&[function, function, function, first, top, top + 12, 0, 0]);
        if self.abi.bits == 64 {
            [1, 2, 8].into_iter().zip(arguments).for_each(|(number, &value)| context.registers[number] = value);
            (context.registers[3], context.registers[BP]) = (0, 0);
            return Some(context);
        }
        // The chain of handlers ends with one of the system's.
        let link = top + SYSTEM_FRAMES / 2;
        self.store_words(link, &[0xffff_ffff, self.windows.nested_handler])?;
        self.store_word(self.thread_block(), link).map(|()| context)
    }
}

#[test]
fn arguments_are_quoted_as_the_runtime_reads_them() {
    assert_eq!([r"a\b", "", r#"a\"b c\"#].map(quoted), [r"a\b", r#""""#, r#""a\\\"b c\\""#]);
}
