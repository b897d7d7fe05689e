//! Runs a whole program in the emulator. It sees only what it is given, and what it writes stays in memory.

use crate::emulate::{Channel, Outcome, Process};
use crate::{Error, Image};
use std::collections::BTreeMap;

/// All that a program is given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Invocation {
    /// The name of the program's own file, with no folder.
    pub name: String,
    /// Its arguments, after its name.
    pub argv: Vec<Vec<u8>>,
    /// The files that it can open, by the names that it uses.
    pub files: BTreeMap<String, Vec<u8>>,
    /// Its standard input.
    pub stdin: Vec<u8>,
}

impl Default for Invocation {
    fn default() -> Invocation {
        Invocation { name: "program".to_owned(), argv: Vec::new(), files: BTreeMap::new(), stdin: Vec::new() }
    }
}

/// Why a program is not running.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It ended with this status. Linux keeps only the low eight bits.
    Exited(u32),
    /// Its system would have ended it.
    Killed {
        /// The signal, as Linux numbers it.
        signal: u8,
        /// What the program did.
        cause: String,
    },
    /// unvirt cannot go on, for this reason: a missing model, say.
    Failed(String),
    /// It has run as many instructions as it was allowed.
    OutOfSteps,
    /// It has read all of its input so far, after [`Running::keep_input_open`].
    WantsInput,
}

/// What a program did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ran {
    /// How it ended.
    pub ending: Ending,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// The files that it looked for and was not given.
    pub missing_files: Vec<String>,
    /// About how many instructions it ran.
    pub steps: u64,
}

/// Runs a Linux or Windows console program for about `steps` instructions at most.
pub fn run(image: &Image, invocation: &Invocation, steps: u64) -> Result<Ran, Error> {
    let ran = finish(&mut Running::start(image, invocation)?, steps);
    image.check_omitted().map(|()| ran)
}

/// Runs about `steps` more instructions at most, and counts only those.
pub(crate) fn finish(running: &mut Running, steps: u64) -> Ran {
    let before = running.steps();
    let ending = running.resume(before.saturating_add(steps));
    running.flush();
    let [stdout, stderr] = [Channel::Output, Channel::Error].map(|channel| running.process.files.written(channel));
    Ran { ending, stdout, stderr, missing_files: running.missing_files().to_vec(), steps: running.steps() - before }
}

/// A program that runs a stretch at a time, so that its output can be shown and its input given as it goes.
pub struct Running {
    pub(crate) process: Process,
    /// Once it cannot go on.
    ending: Option<Ending>,
}

impl Running {
    /// Loads the program, and runs none of it yet.
    pub fn start(image: &Image, invocation: &Invocation) -> Result<Running, Error> {
        Ok(Running { process: Process::start_anywhere(image, invocation).map_err(Error::CannotStart)?, ending: None })
    }

    /// Has the program wait for [`Running::give_input`] where it would have met the end of its input.
    pub fn keep_input_open(&mut self) {
        self.process.files.is_input_open = true;
    }

    /// Adds to standard input. No bytes end it.
    pub fn give_input(&mut self, bytes: &[u8]) {
        self.process.files.add_input(bytes);
        self.process.files.is_input_open &= !bytes.is_empty();
    }

    /// Tells the program that it is at a terminal, so that it writes each line as it ends.
    pub fn attach_terminal(&mut self) {
        self.process.attach_terminal();
    }

    /// Keeps a line for each import and system call, for [`Running::take_calls`].
    pub fn trace_calls(&mut self) {
        self.process.trace.get_or_insert_default();
    }

    /// Runs on, until about `steps` instructions have run in all.
    pub fn resume(&mut self, steps: u64) -> Ending {
        if let Some(ending) = &self.ending {
            return ending.clone();
        }
        let ending = match self.process.resume(steps) {
            Outcome::OutOfSteps | Outcome::Breakpoint => return Ending::OutOfSteps,
            Outcome::WantsInput => {
                if self.process.files.is_terminal {
                    self.flush();
                }
                return Ending::WantsInput;
            }
            Outcome::Returned => Ending::Exited(self.process.emulator.get(crate::x86::Slot::AX) as u32),
            Outcome::Exited(status) => Ending::Exited(status),
            Outcome::Killed { signal, cause } => Ending::Killed { signal, cause },
            Outcome::Failed(cause) => Ending::Failed(cause),
        };
        self.ending.insert(ending).clone()
    }

    /// Writes out what the C library still holds, unless the program has exited and so chosen to lose it.
    pub fn flush(&mut self) {
        if !matches!(self.ending, Some(Ending::Exited(_))) {
            self.process.flush_all();
        }
    }

    /// What it has written since this was last asked, in order.
    pub fn take_output(&mut self) -> Vec<(Channel, Vec<u8>)> {
        self.process.files.take_output()
    }

    /// The calls that it has made since this was last asked.
    pub fn take_calls(&mut self) -> Vec<String> {
        self.process.trace.iter_mut().flat_map(std::mem::take).map(|call| call.line).collect()
    }

    /// The files that it has looked for and was not given.
    pub fn missing_files(&self) -> &[String] {
        &self.process.files.missing
    }

    /// About how many instructions have run. A model counts one for each access that it makes.
    pub fn steps(&self) -> u64 {
        self.process.emulator.steps
    }
}

/// A program that is run on many inputs. What it does before it reads standard input is done only once.
pub(crate) struct Rehearsal<'a> {
    image: &'a Image,
    invocation: &'a Invocation,
    paused: Option<Process>,
}

impl<'a> Rehearsal<'a> {
    pub fn new(image: &'a Image, invocation: &'a Invocation, steps: u64) -> Rehearsal<'a> {
        let mut rehearsal = Rehearsal { image, invocation, paused: None };
        let process = (!rehearsal.has_unknown_argument()).then(|| Process::start_anywhere(image, invocation).ok());
        rehearsal.paused = process.flatten().and_then(|mut process| {
            process.files.is_input_open = true;
            (process.resume(steps) == Outcome::WantsInput).then_some(process)
        });
        rehearsal
    }

    pub fn has_unknown_argument(&self) -> bool {
        self.invocation.argv.iter().any(|argument| argument == crate::program::UNKNOWN_ARGUMENT)
    }

    /// The program with `argument` for each unknown one, and this input.
    pub fn start(&self, argument: &[u8], stdin: &[u8]) -> Option<Running> {
        let Some(mut process) = self.paused.clone() else {
            return Running::start(self.image, &self.invocation.filled(argument, stdin)).ok();
        };
        process.files.add_input(stdin);
        process.files.is_input_open = false;
        Some(Running { process, ending: None })
    }
}

impl Invocation {
    /// With `argument` for each unknown one, and this standard input.
    pub(crate) fn filled(&self, argument: &[u8], stdin: &[u8]) -> Invocation {
        let fill =
            |own: &Vec<u8>| if own == crate::program::UNKNOWN_ARGUMENT { argument.to_vec() } else { own.clone() };
        Invocation { argv: self.argv.iter().map(fill).collect(), stdin: stdin.to_vec(), ..self.clone() }
    }
}
