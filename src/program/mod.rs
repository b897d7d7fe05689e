//! A whole program, run in the emulator up to the first thing that is not known: its input.
//!
//! Start-up, unpacking, reading byte code and building the VM are all over by then, and what they left is plain data.
//! The explorer goes on from there with every byte known, so it needs no guess about the outside.

mod linked;
mod memory;
mod probes;

use crate::emulate::{Buffering, Channel, Guest, Node, Outcome, Process};
use crate::memory::Blocks;
use crate::types::{Convention, System};
use crate::x86::{Cpu, Slot};
use crate::{Error, Image, Invocation};
use linked::Linked;
use std::ops::Range;
use std::rc::Rc;

/// The argument that stands for an unknown one.
pub const UNKNOWN_ARGUMENT: &[u8] = b"?";
pub const STREAM_NAMES: [&str; 3] = ["stdin", "stdout", "stderr"];
/// A file that is based below this is moved there, so that its addresses do not look like small numbers.
const LOWEST_BASE: u64 = 0x1_0000;
const MOVED_BASE: u64 = 0x5000_0000;

/// The program where the explorer takes it over.
pub struct Program {
    /// All of its memory, the stack and the heap included.
    pub image: Image,
    pub cpu: Cpu,
    pub next: Next,
    pub areas: memory::Areas,
    pub blocks: Blocks,
    /// The library's own variables.
    pub statics: u64,
    /// What stands for `stdin`, `stdout` and `stderr`, or zero.
    pub streams: [u64; 3],
    /// What was recognised of a static program's own C library.
    pub linked: Linked,
    /// How the program has changed the buffering of the standard streams, as `setvbuf`'s mode.
    pub buffering: Vec<(usize, u64)>,
    pub printed: Vec<Printed>,
    /// The return address of `main`, if what follows is only the C library's `exit`.
    pub end_of_main: Option<u64>,
    /// The functions that `exit` runs, in order, each with its argument.
    pub at_exit: Vec<(u64, Option<u64>)>,
    /// Each unknown argument's index, and the word that points to it.
    pub unknown_arguments: Vec<(u64, u64)>,
    /// The files that it was given, by absolute path, and those of them that are open.
    pub files: Vec<(String, Rc<Vec<u8>>)>,
    pub open_files: Vec<OpenFile>,
    pub missing_files: Vec<String>,
    /// It has a handler for faults.
    pub handles_faults: bool,
    /// It has taken some access to its memory away.
    pub has_protected: bool,
    pub steps: u64,
}

pub enum Next {
    At(u64),
    /// It never asked for input.
    Exited(u32),
    /// The emulator could not go on.
    Stopped(String),
}

/// Output from before the pause.
pub struct Printed {
    pub descriptor: usize,
    pub bytes: Vec<u8>,
    /// The C library no longer holds it.
    pub is_flushed: bool,
}

pub struct OpenFile {
    pub descriptor: u64,
    /// Its `FILE *`, if it has one.
    pub stream: Option<u64>,
    /// Its index among the files, unless it is none of those.
    pub file: Option<usize>,
    pub position: u64,
}

impl Program {
    /// Runs about `steps` instructions at most. `unpacked` is what `image` turns into, if it is packed.
    pub fn start(
        image: &Image,
        unpacked: Option<&Image>,
        invocation: &Invocation,
        steps: u64,
    ) -> Result<Program, Error> {
        let mut process = Process::start(image, invocation).map_err(Error::CannotStart)?;
        process.files.is_input_open = true;
        let unknown = (1..).zip(&invocation.argv).filter(|(_, argument)| *argument == UNKNOWN_ARGUMENT);
        let unknown: Vec<u64> = unknown.map(|(index, _)| index).collect();

        let (mut end_of_main, mut list) = (None, None);
        let is_static = |image: &&Image| image.system() == System::Linux && crate::open::library_start(image).is_some();
        let (whole, mut linked) = (Some(unpacked.unwrap_or(image)).filter(is_static), Linked::default());
        let main = whole.unwrap_or(process.memory().image()).resolve("main").ok();
        main.inspect(|&main| process.emulator.add_breakpoint(main));
        let mut outcome = Outcome::Breakpoint;
        if main.is_none() && !unknown.is_empty() {
            list = Some(process.emulator.get(Slot::SP) + process.word()).filter(|_| image.system() == System::Linux);
            let cause = "its arguments cannot be left unknown, since its `main` was not found";
            list.ok_or_else(|| Error::CannotStart(cause.to_owned()))?;
        }
        while outcome == Outcome::Breakpoint && list.is_none() {
            outcome = process.resume(steps);
            if outcome == Outcome::Breakpoint && end_of_main.is_none() {
                end_of_main = process.load_word(process.emulator.get(Slot::SP));
                let place = Convention::default_for(process.abi).place(1);
                list = process.argument(place, process.abi.bits).filter(|_| !unknown.is_empty());
                if let Some(whole) = whole {
                    linked = Linked::find(whole, &mut process);
                    linked.watch(&mut process);
                }
            } else if outcome == Outcome::Breakpoint {
                linked.divert(&mut process);
            }
        }
        // Its own `exit` knows nothing of the models' buffers.
        if matches!(outcome, Outcome::Exited(_)) && !linked.functions.is_empty() {
            process.flush_all();
        }
        let word = process.word();
        let slots = list.into_iter().flat_map(|list| unknown.iter().map(move |&index| (index, list + index * word)));
        let mut program = Program::paused(&mut process, invocation, outcome, steps);
        // Microsoft's and MinGW's start-up code only hands the status on to the library's `exit`.
        let is_wrapped = image.system() == System::Windows && program.image.import_named("exit").is_some();
        let end_of_main = end_of_main.filter(|&end| is_wrapped || process.suspended_at(end).is_some());
        program.end_of_main = process.linux.end_of_main.or(end_of_main);
        program.unknown_arguments = slots.collect();
        linked.functions.iter().for_each(|(&address, function)| program.image.add_import(function.name, address));
        program.linked = linked;
        Ok(program)
    }

    fn paused(process: &mut Process, invocation: &Invocation, outcome: Outcome, steps: u64) -> Program {
        let next = match outcome {
            Outcome::Breakpoint | Outcome::WantsInput => Next::At(process.emulator.pc),
            Outcome::Returned => Next::Exited(process.emulator.get(Slot::AX) as u32),
            Outcome::Exited(status) => Next::Exited(status),
            Outcome::OutOfSteps => {
                Next::Stopped(format!("the budget of {steps} instructions ran out (raise it with --max-startup-steps)"))
            }
            Outcome::Killed { cause, .. } | Outcome::Failed(cause) => Next::Stopped(cause),
        };
        let streams = process.streams.standard;
        let mode = |(descriptor, stream): (usize, &u64)| match process.streams.open.get(stream)?.buffering {
            Buffering::Full => Some((descriptor, 0)).filter(|_| descriptor == 2),
            Buffering::Line => Some((descriptor, 1)),
            Buffering::None => Some((descriptor, 2)).filter(|_| descriptor != 2),
        };
        let buffering = streams.iter().enumerate().filter_map(mode).collect();
        let printed = printed(process, matches!(next, Next::Exited(_)));
        let mut given = Vec::new();
        for name in invocation.files.keys() {
            given.extend(process.files.find(name).ok().map(|node| (process.files.resolve(name), node)));
        }
        let mut blocks = Blocks::default();
        process.heap.blocks().for_each(|block| blocks.add(block));
        let at_exit = process.libc.at_exit.iter().rev().map(|(function, given)| (*function, given.first().copied()));
        let at_exit = at_exit.collect();
        let (image, areas) = memory::snapshot(process);
        Program {
            image,
            cpu: process.emulator.cpu.clone(),
            next,
            areas,
            blocks,
            statics: process.statics(),
            streams,
            linked: Linked::default(),
            buffering,
            printed,
            end_of_main: None,
            at_exit,
            unknown_arguments: Vec::new(),
            open_files: open_files(process, &given),
            files: given.into_iter().map(|(path, node)| (path, process.files.contents(node))).collect(),
            missing_files: process.files.missing.clone(),
            handles_faults: process.abi.system == System::Windows
                || FAULT_SIGNALS.iter().any(|&signal| process.linux.signals.is_handled(signal)),
            has_protected: process.linux.has_protected,
            steps: process.emulator.steps,
        }
    }

    /// The addresses that stand for the library's variables of [`STREAM_NAMES`].
    pub fn stream_variables(&self) -> [u64; 3] {
        self.areas.stream_variables()
    }

    pub fn is_buffered(&self, descriptor: usize) -> bool {
        const UNBUFFERED: u64 = 2;
        let set = self.buffering.iter().find(|(own, _)| *own == descriptor);
        set.map_or(descriptor != 2, |&(_, mode)| mode != UNBUFFERED)
    }

    pub fn stack(&self) -> &Range<u64> {
        &self.areas.stack
    }
}

/// The file where its system would load it.
pub fn loaded(image: &Image) -> Image {
    let moved = (image.base() < LOWEST_BASE).then(|| image.moved(MOVED_BASE)).flatten();
    moved.unwrap_or_else(|| image.clone())
}

/// `SIGILL`, `SIGTRAP`, `SIGBUS`, `SIGFPE` and `SIGSEGV`.
const FAULT_SIGNALS: [u8; 5] = [4, 5, 7, 8, 11];

fn printed(process: &mut Process, has_exited: bool) -> Vec<Printed> {
    let mut all = Vec::new();
    for is_flushed in [true, false] {
        for (channel, mut bytes) in process.files.take_output() {
            let descriptor = if channel == Channel::Output { 1 } else { 2 };
            // The result's library adds these again.
            if process.streams.open.get(&process.streams.standard[descriptor]).is_some_and(|stream| stream.is_text) {
                bytes.dedup_by(|next, kept| {
                    (*kept, *next) == (b'\r', b'\n') && {
                        *kept = b'\n';
                        true
                    }
                });
            }
            all.push(Printed { descriptor, bytes, is_flushed });
        }
        if !has_exited {
            process.flush_all();
        }
    }
    all
}

fn open_files(process: &mut Process, given: &[(String, Node)]) -> Vec<OpenFile> {
    let own = process.files.descriptors().filter(|&(descriptor, _)| descriptor > 2);
    let own: Vec<_> = own.map(|(descriptor, file)| (descriptor, file.clone())).collect();
    let open = |(descriptor, file): (u64, crate::emulate::OpenFile)| {
        let stream = process.streams.open.iter().find(|(_, it)| it.descriptor == descriptor).map(|(&at, _)| at);
        let position = stream.and_then(|stream| process.stream_position(stream)?.ok()).unwrap_or(file.position);
        let file = given.iter().position(|&(_, node)| node == file.node).filter(|_| !file.mode.writes);
        OpenFile { descriptor, stream, file, position }
    };
    own.into_iter().map(open).collect()
}
