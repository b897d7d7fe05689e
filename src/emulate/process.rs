//! A program under emulation: its thread, its memory, and the state of its system and libraries.

use super::calls::CallState;
use super::guest::LONGEST;
use super::memory::Surroundings;
use super::modelled::{Imports, Traced};
use super::{Emulator, Files, Guest, Heap, Memory, Places, Streams, cxx, libc, linux, windows};
use super::{PEB_OFFSET, THREAD_BLOCKS_OFFSET, THREAD_DATA_OFFSET};
use crate::ir::mask;
use crate::types::{Abi, Convention, Place, System};
use crate::x86::{Cpu, Slot};
use crate::{Image, Invocation};

/// 256 MB of memory, with as much again for the marks.
const MOST_PAGES: usize = 1 << 16;
/// A block this large gets a mapping of its own, of which a program may touch little.
const LARGE_BLOCK: u64 = 64 << 20;
pub const STACK_COOKIE: u64 = 0x5eed_c00c_1e5a_fe00;

#[derive(Clone)]
pub struct Process {
    pub emulator: Emulator,
    pub places: Places,
    pub abi: Abi,
    pub heap: Heap,
    pub files: Files,
    pub streams: Streams,
    pub libc: libc::State,
    pub cxx: cxx::State,
    pub linux: linux::State,
    pub windows: windows::State,
    /// If there is a list, each import and system call adds a line to it.
    pub trace: Option<Vec<Traced>>,
    pub(super) call: CallState,
    pub(super) imports: Imports,
}

impl Process {
    /// Nothing outside the image exists until [`Process::restart`].
    pub fn new(image: &Image) -> Process {
        let (places, abi) = (Places::around(image), Abi::of(image));
        Process {
            emulator: Emulator::new(Memory::new(image, std::rc::Rc::new(|_, _| false), MOST_PAGES)),
            heap: Heap::new(places.heap.clone()),
            files: Files::new(abi.system == System::Windows),
            streams: Streams::default(),
            libc: libc::State::default(),
            cxx: cxx::State::default(),
            linux: linux::State::default(),
            windows: windows::State::default(),
            trace: None,
            call: CallState::default(),
            imports: Imports::default(),
            places,
            abi,
        }
    }

    /// The program as its system would start it, with none of its code run yet. An error says why it cannot start.
    pub fn start(image: &Image, invocation: &Invocation) -> Result<Process, String> {
        Process::start_from(image, image.file(), invocation)
    }

    /// As [`Process::start`], but not always at the file's own addresses.
    pub fn start_anywhere(image: &Image, invocation: &Invocation) -> Result<Process, String> {
        Process::start_from(linux::as_loaded(image).as_ref().unwrap_or(image), image.file(), invocation)
    }

    fn start_from(image: &Image, file: &[u8], invocation: &Invocation) -> Result<Process, String> {
        let mut process = Process::new(image);
        process.restart_empty();
        if image.entry().is_none() && image.initialisers().is_empty() {
            return Err("the file has no entry point or initialiser".to_owned());
        }
        if !file.is_empty() {
            let node = process.files.add(&invocation.name, file.to_vec());
            process.files.link("/proc/self/exe", node);
        }
        for (name, bytes) in &invocation.files {
            process.files.add(name, bytes.clone());
        }
        process.files.add_input(&invocation.stdin);
        let start = if process.abi.system == System::Windows { windows::start } else { linux::start };
        let started = libc::start(&mut process, invocation).and_then(|()| start(&mut process, invocation));
        started.ok_or("its arguments do not fit in memory")?;
        Ok(process)
    }

    /// Starts another image in this one's place, with the same arguments, files and breakpoints.
    pub fn replace_image(&mut self, image: &Image) -> Option<()> {
        let arguments = self.main_arguments()?;
        let mut invocation = Invocation { name: self.libc.name.clone(), ..Invocation::default() };
        for index in 1..arguments[0] {
            let text = self.field(arguments[1], index)?;
            invocation.argv.push(self.string(text, u64::MAX)?);
        }
        let old = std::mem::replace(self, Process::start(image, &invocation).ok()?);
        old.emulator.breakpoints().iter().for_each(|&address| self.emulator.add_breakpoint(address));
        (self.files, self.trace, self.emulator.steps) = (old.files, old.trace, old.emulator.steps);
        self.emulator.shadow = old.emulator.shadow;
        if self.files.is_terminal {
            self.attach_terminal();
        }
        Some(())
    }

    /// Goes back to the image's memory and a new thread.
    pub fn restart(&mut self, surroundings: Surroundings) {
        self.memory().reset(surroundings);
        self.heap = Heap::new(self.places.heap.clone());
        self.files = Files::new(self.abi.system == System::Windows);
        (self.streams, self.libc, self.cxx, self.linux, self.windows, self.call) = Default::default();
        self.emulator.cpu = Cpu::for_system(self.abi);
        self.emulator.set(Slot::SP, self.places.stack_top());
        self.start_thread();
    }

    /// Starts again with only a stack, a thread, a heap and buffers outside the image. All of it is zero.
    pub fn restart_empty(&mut self) {
        let (places, image) = (self.places.clone(), self.memory().image().clone());
        self.restart(std::rc::Rc::new(move |page, _| {
            let areas = [&places.stack, &places.thread, &places.heap, &places.buffers];
            areas.iter().any(|area| area.contains(&page)) || image.import_at(page).is_some()
        }));
    }

    /// Thread-local storage that does not fit is left out.
    fn start_thread(&mut self) -> Option<()> {
        let (thread, word, image) = (self.places.thread_pointer(), self.word(), self.memory().image().clone());
        [Slot::FS_BASE, Slot::GS_BASE].into_iter().for_each(|base| self.emulator.set(base, thread));
        let [environment, slots, storage] =
            [PEB_OFFSET, THREAD_BLOCKS_OFFSET, THREAD_DATA_OFFSET].map(|at| thread + at);
        let fields = match self.abi.system {
            System::Windows => vec![
                (thread, u64::MAX),
                (thread + word, self.places.stack.end),
                (thread + 2 * word, self.places.stack.start),
                (thread + 6 * word, thread),
                (thread + 11 * word, slots),
                (thread + 12 * word, environment),
                (environment + 2 * word, image.base()),
                (slots, storage),
            ],
            _ => vec![(thread, thread), (thread + 2 * word, thread)],
        };
        fields.into_iter().try_for_each(|(address, value)| self.store_word(address, value))?;
        self.set_stack_cookie(STACK_COOKIE)?;
        if self.abi.system == System::Windows && image.loaded().is_some() {
            self.show_version()?;
        }

        let template = image.thread_template().filter(|template| template.size <= self.places.thread.end - storage)?;
        let mut initial = vec![0; (template.initial.end - template.initial.start).min(template.size) as usize];
        image.read_into(template.initial.start, &mut initial);
        let start = if self.abi.system == System::Windows { storage } else { thread - template.size };
        self.memory().write(start, &initial)
    }

    /// On Windows the cookie is an ordinary global.
    pub fn set_stack_cookie(&mut self, cookie: u64) -> Option<()> {
        let address = self.places.thread_pointer() + 5 * self.word();
        if self.abi.system == System::Windows { Some(()) } else { self.store_word(address, cookie) }
    }

    pub fn memory(&mut self) -> &mut Memory {
        self.emulator.memory()
    }

    /// The bytes in a pointer.
    pub fn word(&self) -> u64 {
        self.abi.pointer_size()
    }

    pub fn load_word(&mut self, address: u64) -> Option<u64> {
        Guest::load_word(self, address)
    }

    pub fn store_word(&mut self, address: u64, value: u64) -> Option<()> {
        Guest::store_word(self, address, value)
    }

    pub fn allocate_pages(&mut self, size: u64) -> Option<u64> {
        let page = super::PAGE_SIZE as u64;
        self.allocate_aligned(size.checked_next_multiple_of(page)?, page)
    }

    /// Notes the address of an access that failed.
    fn reached<T>(&mut self, address: u64, access: Option<T>) -> Option<T> {
        if access.is_none() {
            self.call.bad_address = Some(address);
            self.memory().last_fault.0 = address;
        }
        access
    }

    /// An argument of the function that has just been entered.
    pub fn argument(&mut self, place: Place, width: u8) -> Option<u64> {
        match place {
            Place::Register(number) => Some(self.emulator.get(Slot::gpr(number)) & mask(width)),
            Place::Vector(number) => Some(self.emulator.get(Slot::xmm(number, 0)) & mask(width)),
            Place::Upper(number) => Some(self.emulator.get(Slot::xmm(number, 1))),
            Place::Stack(offset) => {
                let address = self.emulator.get(Slot::SP).wrapping_add(offset);
                self.memory().load(address, width / 8)
            }
        }
    }

    /// Fills a whole register or stack slot, and two slots for a wider argument.
    pub fn set_argument(&mut self, place: Place, width: u8, bits: u64) -> Option<()> {
        match place {
            Place::Register(number) => self.emulator.set(Slot::gpr(number), bits),
            Place::Vector(number) => self.emulator.set(Slot::xmm(number, 0), bits),
            Place::Upper(number) => self.emulator.set(Slot::xmm(number, 1), bits),
            Place::Stack(offset) => {
                let (address, width) = (self.emulator.get(Slot::SP).wrapping_add(offset), width.max(self.abi.bits));
                self.memory().store(address, width / 8, bits)?;
            }
        }
        Some(())
    }

    /// Calls `address` from a 16-byte aligned stack, to return to [`Places::exit`].
    pub fn enter(&mut self, address: u64, stack_top: u64) -> Option<()> {
        let top = (stack_top & !15).wrapping_sub(self.word());
        self.emulator.set(Slot::SP, top);
        self.emulator.jump(address);
        self.store_word(top, self.places.exit)
    }

    /// Returns from the function that has just been entered. A 32-bit caller finds the upper half in `edx`.
    pub fn leave(&mut self, result: u64, popped_bytes: u64) -> Option<()> {
        let top = self.emulator.get(Slot::SP);
        let return_address = self.load_word(top)?;
        self.emulator.set(Slot::AX, result);
        if self.abi.bits == 32 {
            self.emulator.set(Slot::DX, result >> 32);
        }
        self.emulator.set(Slot::SP, top.wrapping_add(self.word() + popped_bytes));
        self.emulator.jump(return_address);
        Some(())
    }
}

/// A model's work counts against the budget, at a step for each access or byte.
impl Guest for Process {
    fn abi(&self) -> Abi {
        self.abi
    }

    fn word_argument(&mut self, index: usize) -> Option<u64> {
        self.argument(Convention::default_for(self.abi).place(index), self.abi.bits)
    }

    fn vector_argument(&mut self, index: usize) -> Option<u64> {
        Some(self.emulator.get(Slot::xmm(index as u8, 0)))
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        self.emulator.steps += 1;
        let address = address & mask(self.abi.bits);
        let loaded = self.memory().load(address, bytes);
        if let (Some(shadow), Some(bits)) = (&mut self.emulator.shadow, loaded) {
            shadow.note_load(address, bytes, bits);
        }
        self.reached(address, loaded)
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.emulator.steps += 1;
        let address = address & mask(self.abi.bits);
        let stored = self.memory().store(address, bytes, value);
        if let Some(shadow) = &mut self.emulator.shadow {
            shadow.note_store(address, bytes, value);
        }
        self.reached(address, stored)
    }

    fn copy(&mut self, to: u64, from: u64, length: u64) -> Option<()> {
        let length = self.reached(from, Some(length).filter(|&length| length <= LONGEST))?;
        let goes_backwards = to.wrapping_sub(from) < length;
        self.emulator.shadow.iter_mut().for_each(|shadow| shadow.begin_copy(to, from, length));
        let mut done = 0;
        while done < length {
            let bytes = if length - done >= 8 { 8 } else { 1 };
            let offset = if goes_backwards { length - done - bytes } else { done };
            let piece = self.load(from.wrapping_add(offset), bytes as u8)?;
            self.store(to.wrapping_add(offset), bytes as u8, piece)?;
            done += bytes;
        }
        self.emulator.shadow.iter_mut().for_each(|shadow| shadow.end_copy());
        Some(())
    }

    fn fill(&mut self, to: u64, byte: u8, length: u64) -> Option<()> {
        let (words, word) = (self.reached(to, Some(length / 8).filter(|_| length <= LONGEST))?, [byte; 8]);
        (0..words).try_for_each(|index| self.store(to.wrapping_add(8 * index), 8, u64::from_ne_bytes(word)))?;
        self.write(to.wrapping_add(8 * words), &word[..length as usize % 8])
    }

    fn allocate_aligned(&mut self, size: u64, alignment: u64) -> Option<u64> {
        if size >= LARGE_BLOCK && alignment <= super::PAGE_SIZE as u64 {
            return linux::map_far(self, size).inspect(|&block| self.heap.note(block, size));
        }
        let (block, is_reused) = self.heap.take(size, alignment)?;
        if is_reused {
            self.fill(block, 0, size)?;
        }
        Some(block)
    }

    fn free(&mut self, block: u64) -> Option<()> {
        if self.heap.size_of(block).is_none() {
            self.end(super::Outcome::Failed(format!("the program frees {block:#x}, which is no block of its heap")))?;
        }
        if self.places.heap.contains(&block) {
            return self.heap.release(block);
        }
        self.heap.forget(block).map(|size| self.memory().unmap(block..block + size))
    }

    fn block_size(&mut self, block: u64) -> Option<u64> {
        self.heap.size_of(block)
    }

    fn statics(&self) -> u64 {
        self.places.heap.start
    }
}
