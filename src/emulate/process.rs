//! A program under emulation: its thread, its calls in and out, and the state of its libraries.

use super::library::{Heap, Model, Random};
use super::memory::Surroundings;
use super::{Emulator, Halt, Memory, PEB_OFFSET, Places, THREAD_BLOCKS_OFFSET, THREAD_DATA_OFFSET};
use crate::Image;
use crate::ir::mask;
use crate::types::{Abi, Convention, Place, System};
use crate::x86::{Cpu, Slot};
use std::collections::BTreeMap;

/// 256 MB of memory, with as much again for the marks.
const MOST_PAGES: usize = 1 << 16;
/// A function that a model calls back is entered this far below the model, as lifting has it for signal handlers.
const CALLBACK_FRAME: u64 = 16;
const STACK_COOKIE: u64 = 0x5eed_c00c_1e5a_fe00;

/// What to do when the code now running returns to [`Places::exit`].
pub(super) enum Continuation {
    Call {
        address: u64,
        arguments: Vec<u64>,
    },
    Resume {
        cpu: Box<Cpu>,
        address: u64,
    },
    /// `main` has returned.
    End,
}

/// What the models of library functions remember.
#[derive(Default)]
pub(super) struct LibraryState {
    pub heap: Heap,
    pub random: Random,
    pub signal_handlers: BTreeMap<u64, u64>,
    /// `argc`, `argv` and `envp` in three words, then the command line.
    pub program_arguments: u64,
    pub error_number: Option<u64>,
    /// Where the area for `brk` starts, and where it ends now.
    pub program_break: Option<(u64, u64)>,
    pub has_run_initialisers: bool,
    /// The last runs first.
    pub continuations: Vec<Continuation>,
}

pub struct Process {
    pub emulator: Emulator,
    pub places: Places,
    pub abi: Abi,
    pub(super) library: LibraryState,
}

impl Process {
    /// Nothing outside the image exists until [`Process::restart`].
    pub fn new(image: &Image) -> Process {
        let emulator = Emulator::new(Memory::new(image, Box::new(|_, _| false), MOST_PAGES));
        Process { emulator, places: Places::around(image), abi: Abi::of(image), library: LibraryState::default() }
    }

    /// Goes back to the image's memory and a new thread.
    pub fn restart(&mut self, surroundings: Surroundings) {
        self.memory().reset(surroundings);
        self.library = LibraryState::default();
        self.emulator.cpu = Cpu::new(self.abi.bits);
        self.emulator.set(Slot::SP, self.places.stack_top());
        self.start_thread();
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
        let bytes = self.abi.bits / 8;
        self.memory().load(address, bytes)
    }

    pub fn store_word(&mut self, address: u64, value: u64) -> Option<()> {
        let bytes = self.abi.bits / 8;
        self.memory().store(address, bytes, value)
    }

    /// An argument of the function that has just been entered.
    pub fn argument(&mut self, place: Place, width: u8) -> Option<u64> {
        match place {
            Place::Register(number) => Some(self.emulator.get(Slot::gpr(number)) & mask(width)),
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

    /// Has `calls` made in order, each when the one before it returns, ahead of any that are waiting already.
    pub fn schedule(&mut self, calls: impl DoubleEndedIterator<Item = (u64, Vec<u64>)>) {
        let calls = calls.rev().map(|(address, arguments)| Continuation::Call { address, arguments });
        self.library.continuations.extend(calls);
    }

    /// Like [`Emulator::run`], but a return to [`Places::exit`] goes on to whatever is scheduled.
    pub fn run(&mut self, limit: u64) -> Halt {
        loop {
            let halt = self.emulator.run(limit);
            if halt != Halt::Outside || self.emulator.pc != self.places.exit || self.continue_scheduled().is_none() {
                return halt;
            }
        }
    }

    fn continue_scheduled(&mut self) -> Option<()> {
        // Even calls to nowhere must use up the budget.
        self.emulator.steps += 1;
        match self.library.continuations.pop()? {
            Continuation::End => return None,
            Continuation::Resume { cpu, address } => {
                self.emulator.cpu = *cpu;
                self.emulator.jump(address);
            }
            Continuation::Call { address, arguments } => {
                let suspended = self.library.continuations.iter().rev().find_map(|waiting| match waiting {
                    Continuation::Resume { cpu, .. } => Some(cpu.stored(Slot::SP).offset()),
                    _ => None,
                });
                self.enter(address, suspended.unwrap_or(self.places.stack_top()).wrapping_sub(CALLBACK_FRAME))?;
                let convention = Convention::default_for(self.abi);
                for (index, argument) in arguments.into_iter().enumerate() {
                    self.set_argument(convention.place(index), self.abi.bits, argument)?;
                }
            }
        }
        Some(())
    }

    /// Runs the model of the import that has just been entered, and returns from it. `None` if it cannot go on.
    pub fn call_model(&mut self, model: &Model) -> Option<()> {
        let (convention, bits) = (Convention::default_for(self.abi), self.abi.bits);
        let arguments = (0..model.arity).map(|index| self.argument(convention.place(index), bits));
        let arguments: Vec<u64> = arguments.collect::<Option<_>>()?;
        let waiting = self.library.continuations.len();
        let result = model.apply(self, &arguments)?;
        self.leave(result, if model.pops_arguments && bits == 32 { 4 * model.arity as u64 } else { 0 })?;
        // What the model scheduled runs before its caller goes on.
        if self.library.continuations.len() > waiting {
            let caller = Continuation::Resume { cpu: Box::new(self.emulator.cpu.clone()), address: self.emulator.pc };
            self.library.continuations.insert(waiting, caller);
            self.emulator.jump(self.places.exit);
        }
        Some(())
    }
}
