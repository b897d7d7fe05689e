//! Runs a loader, and finds its *handover*: the jump with which it starts the program proper.
//!
//! A loader leaves the program the stack that it was given itself, and jumps far, to code that has not run before. But
//! so does a loader's first stage when it starts its second. So each such *arrival* is kept with a copy of memory, and
//! the run goes on. If more *loading* follows (filling the image, or looking up imports) and then another arrival, the
//! earlier one was a stage of the loader. If the code asks the system for other things, it was the program.

use super::resume::Resumption;
use super::signs::home_of_code;
use crate::emulate::{Outcome, Process, Traced};
use crate::x86::Slot;
use crate::{Format, Image};
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

/// Progress is reported, and calls are looked at, this often.
const SLICE: u64 = 1 << 20;
const LAST_CALLS: usize = 8;
/// A jump within one section is far from this distance on.
const FAR: u64 = 0x100;
/// With more than this on the stack, code is taken to run on the loader's behalf.
const LARGEST_FIRST_FRAME: u64 = 0x400;
/// A program's first function may set a few variables before it jumps on. Loading changes more.
const FEW_BYTES: usize = 64;
/// Code has shown itself to be a program after this many calls that no loader needs, or this many instructions
/// after the first of them.
const ENOUGH_CALLS: u64 = 24;
/// A protector's own runtime makes fewer calls than this as it starts.
const MOST_FOREIGN_CALLS: u64 = 1 << 14;
const ENOUGH_STEPS: u64 = 2 << 20;
/// Parts of the names of the functions that loading needs.
const LOADING: [&str; 16] = [
    "LoadLibrary",
    "GetProcAddress",
    "GetModuleHandle",
    "Ldr",
    "Virtual",
    "Alloc",
    "Free",
    "FlushInstructionCache",
    "mmap",
    "munmap",
    "mprotect",
    "brk",
    "open",
    "close",
    "readlink",
    "memfd",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// A jump into the section where code belongs, on the first stack.
    Home,
    /// A call into that section. It may be a TLS callback, which returns to the loader.
    Called,
    /// A jump into another section, on the first stack. The program's entry may itself be virtualized there.
    Elsewhere,
    /// A jump out of the loader's section with more on the stack: the loader may have begun the program's first function.
    Midway,
}

/// Memory at one moment.
pub struct Snapshot {
    /// All of the image's range.
    pub bytes: Vec<u8>,
    /// What had been written, of the image and the heap.
    pub written: Vec<Range<u64>>,
    pub heap: (Range<u64>, Vec<u8>),
    /// The addresses of the exports that had been imported or looked up.
    pub exports: BTreeSet<u64>,
}

struct Arrival {
    pc: u64,
    stack: u64,
    way: Way,
    was_written: bool,
    resumption: Option<Resumption>,
    snapshot: Snapshot,
    /// Since the arrival: the lookups, the other calls, and when the first of those was made.
    lookups: usize,
    other_calls: u64,
    first_call: Option<u64>,
    has_called_home: bool,
    /// One of those other calls came from the section where code belongs.
    is_calling_from_home: bool,
}

pub struct Handover {
    /// `None` if the loader did not get that far.
    pub entry: Option<u64>,
    /// What the program needs at `entry`, if the loader has run its first instructions.
    pub resumption: Option<Resumption>,
    /// Why the loader is not known to have finished.
    pub stop: Option<String>,
    /// At the entry, or else where the run stopped.
    pub snapshot: Snapshot,
    /// The exports that the loader looked up by itself.
    pub looked_up: BTreeSet<u64>,
    pub last_calls: Vec<String>,
    /// The file of another ELF program, which the loader laid out and entered.
    pub laid_out: Option<Vec<u8>>,
    /// The run ended as a program's does: it read its input, returned, or exited with no error.
    pub has_ended: bool,
}

struct Search<'a> {
    process: &'a mut Process,
    image: &'a Image,
    span: Range<u64>,
    home: Range<u64>,
    first_stack: Option<u64>,
    previous: u64,
    exports: BTreeSet<u64>,
    last_calls: VecDeque<String>,
    best: Option<Arrival>,
    laid_out: Option<Vec<u8>>,
    has_ended: bool,
}

/// `span` is the range of the image, and `limit` bounds the instructions run.
pub fn find(process: &mut Process, span: Range<u64>, limit: u64, progress: &mut dyn FnMut(u64)) -> Handover {
    let image = process.memory().image().clone();
    let imported: BTreeSet<u64> = process.take_lookups().into_iter().collect();
    (process.trace, process.emulator.reports_new_code) = (Some(Vec::new()), 0..u64::MAX);
    let home = home_of_code(&image).map_or(0..0, |segment| segment.range.clone());
    let (exports, last_calls) = (imported.clone(), VecDeque::new());
    let mut search = Search {
        process,
        image: &image,
        span,
        home,
        first_stack: None,
        previous: 0,
        exports,
        last_calls,
        best: None,
        laid_out: None,
        has_ended: false,
    };
    let stop = search.run(limit, progress);
    search.process.emulator.reports_new_code = 0..0;
    let (entry, resumption, stop, snapshot) = match search.best.take() {
        Some(arrival) if search.is_confirmed(&arrival, stop.is_some()) => {
            (Some(arrival.pc), arrival.resumption, None, arrival.snapshot)
        }
        _ => (None, None, stop, search.snapshot()),
    };
    let looked_up = snapshot.exports.difference(&imported).copied().collect();
    Handover {
        entry,
        resumption,
        stop,
        snapshot,
        looked_up,
        last_calls: search.last_calls.into(),
        laid_out: search.laid_out,
        has_ended: search.has_ended,
    }
}

impl Search<'_> {
    /// Gives why the run ended, unless a program has shown itself.
    fn run(&mut self, limit: u64, progress: &mut dyn FnMut(u64)) -> Option<String> {
        let mut slice_end = 0;
        loop {
            let steps = self.process.emulator.steps;
            if steps >= slice_end {
                progress(steps);
                slice_end = limit.min(steps + SLICE);
            }
            let outcome = self.process.resume(slice_end);
            self.take_calls();
            self.has_ended = matches!(outcome, Outcome::WantsInput | Outcome::Returned | Outcome::Exited(0));
            match outcome {
                Outcome::Breakpoint => self.meet_new_code(),
                Outcome::OutOfSteps if slice_end < limit => {}
                Outcome::OutOfSteps => return Some(format!("it used its budget of {limit} instructions")),
                Outcome::WantsInput => return Some("it reads its input".to_owned()),
                Outcome::Returned => return Some("it returns".to_owned()),
                Outcome::Exited(status) => return Some(format!("it exits with status {status:#x}")),
                Outcome::Killed { cause, .. } | Outcome::Failed(cause) => return Some(cause),
            }
            let steps = self.process.emulator.steps;
            let is_settled = |best: &Arrival| {
                let has_run_long = best.first_call.is_some_and(|first| steps > first + ENOUGH_STEPS);
                (best.way == Way::Home || best.has_called_home && best.was_written)
                    && (best.is_calling_from_home || best.other_calls >= MOST_FOREIGN_CALLS)
                    && (best.other_calls >= ENOUGH_CALLS || has_run_long)
            };
            if self.laid_out.is_some() || self.best.as_ref().is_some_and(is_settled) {
                return None;
            }
        }
    }

    fn take_calls(&mut self) {
        let (lookups, steps) = (self.process.take_lookups(), self.process.emulator.steps);
        self.best.iter_mut().for_each(|best| best.lookups += lookups.len());
        self.exports.extend(lookups);
        for Traced { line: call, returns_to } in self.process.trace.replace(Vec::new()).unwrap_or_default() {
            log::trace!("{steps}: {call}");
            let name = call.split('(').next().unwrap_or_default();
            if let Some(best) = self.best.as_mut().filter(|_| !LOADING.iter().any(|part| name.contains(part))) {
                best.other_calls += 1;
                best.first_call.get_or_insert(steps);
                best.is_calling_from_home |= self.home.contains(&returns_to);
            }
            // A loader's last work is to protect the program's code. Until then, what ran there was a piece of its own.
            let protects_home = call.starts_with(&format!("VirtualProtect({:#x},", self.home.start));
            self.best.take_if(|best| protects_home && !best.is_calling_from_home && !self.home.contains(&returns_to));
            self.last_calls.push_back(call);
            self.last_calls.drain(..self.last_calls.len().saturating_sub(LAST_CALLS));
        }
    }

    fn meet_new_code(&mut self) {
        let (pc, stack) = (self.process.emulator.pc, self.process.emulator.get(Slot::SP));
        let previous = std::mem::replace(&mut self.previous, pc);
        let Some(first_stack) = self.first_stack else {
            self.first_stack = (Some(pc) == self.image.entry()).then_some(stack);
            return;
        };
        log::trace!("new code at {pc:#x}, {} bytes down the stack", first_stack.wrapping_sub(stack) as i64);
        if self.image.format() == Format::Elf {
            self.laid_out = self.process.program_being_entered();
        }
        let is_own_stack = self.process.places.stack.contains(&stack);
        if is_own_stack && self.span.contains(&pc) {
            self.best
                .take_if(|best| best.way == Way::Called && stack > best.stack && best.other_calls < ENOUGH_CALLS / 2);
        }
        let Some(section) = self.image.segment_at(pc).map(|segment| segment.range.clone()) else { return };
        let memory = self.process.memory();
        // In a program, code just after code that has run is where a call returns. A protector's pieces lie in any order.
        let is_in_program = self.best.as_ref().is_some_and(|best| best.way == Way::Home);
        let is_sequel = is_in_program && memory.is_decoded(pc - 1);
        let is_far = (!section.contains(&previous) || previous.abs_diff(pc) >= FAR) && !is_sequel;
        let was_written = memory.is_written(pc);
        let is_loader = !was_written && self.image.entry().is_some_and(|entry| section.contains(&entry));
        let way = match (self.home.contains(&pc), stack == first_stack) {
            _ if !is_far || is_loader || !is_own_stack || !self.span.contains(&pc) => return,
            (true, true) => Way::Home,
            (true, false) => Way::Called,
            (false, true) if section.start != self.image.base() && self.image.format() == Format::Pe => Way::Elsewhere,
            (false, false) if was_written && self.leaves_loader(previous, &section, first_stack) => Way::Midway,
            (false, _) => return,
        };
        if self.replaces_best(pc, way) {
            log::debug!("arrival at {pc:#x} after {} instructions", self.process.emulator.steps);
            let (snapshot, has_called_home) = (self.snapshot(), way == Way::Called);
            let (lookups, other_calls, first_call) = (0, 0, None);
            self.best = Some(Arrival {
                pc,
                stack,
                way,
                was_written,
                resumption: (way == Way::Midway).then(|| Resumption::capture(self.process, first_stack)).flatten(),
                snapshot,
                lookups,
                other_calls,
                first_call,
                has_called_home,
                is_calling_from_home: false,
            });
        } else if let Some(best) = &mut self.best {
            best.has_called_home |= way == Way::Called;
        }
    }

    /// Whether control has gone from the loader's section to `section`, with no way back to it on the stack.
    fn leaves_loader(&mut self, previous: u64, section: &Range<u64>, first_stack: u64) -> bool {
        let (image, stack) = (self.image, self.process.emulator.get(Slot::SP));
        let Some(loader) = image.entry().and_then(|entry| image.segment_at(entry)).map(|it| &it.range) else {
            return false;
        };
        image.format() == Format::Pe
            && loader.contains(&previous)
            && loader != section
            && (1..=LARGEST_FIRST_FRAME).contains(&first_stack.wrapping_sub(stack))
            && self.process.load_word(stack).is_some_and(|word| !loader.contains(&word))
    }

    fn replaces_best(&mut self, pc: u64, way: Way) -> bool {
        let Some(best) = self.best.take() else { return true };
        let is_quiet = best.other_calls == 0;
        let replaces = match (best.way, way) {
            (Way::Midway, Way::Home | Way::Elsewhere) => is_quiet || self.has_loaded_since(&best),
            (Way::Midway, _) => self.has_loaded_since(&best),
            (_, Way::Midway) => false,
            (_, Way::Home) if self.changes(&best, pc..pc + 8) > 0 && (is_quiet || !best.has_called_home) => true,
            (Way::Home | Way::Called, Way::Home) => is_quiet && self.has_loaded_since(&best),
            (Way::Home | Way::Called, _) => false,
            (Way::Elsewhere, _) if best.has_called_home => false,
            (Way::Elsewhere, Way::Home) if is_quiet => true,
            (Way::Elsewhere, Way::Elsewhere) => best.lookups > 0 || self.changes(&best, self.home.clone()) > 0,
            (Way::Elsewhere, _) => self.has_loaded_since(&best),
        };
        self.best = Some(best);
        replaces
    }

    fn has_loaded_since(&mut self, arrival: &Arrival) -> bool {
        arrival.lookups > 0 || self.changes(arrival, self.span.clone()) > FEW_BYTES
    }

    /// How many bytes of a range of the image are not as they were.
    fn changes(&mut self, arrival: &Arrival, range: Range<u64>) -> usize {
        let before = &arrival.snapshot.bytes[(range.start - self.span.start) as usize..];
        self.copy_of(&range).iter().zip(before).filter(|(now, before)| now != before).count()
    }

    /// `is_cut_short` says that the run ended before the code could show itself at length.
    fn is_confirmed(&mut self, arrival: &Arrival, is_cut_short: bool) -> bool {
        // A stage of the loader would go on to look up more than had been before it.
        let has_imports = arrival.snapshot.exports.len() > arrival.lookups || arrival.lookups == 0;
        match arrival.way {
            _ if !is_cut_short => true,
            Way::Home => arrival.other_calls > 0 || has_imports,
            _ if arrival.has_called_home => arrival.was_written && arrival.other_calls > 0,
            _ => arrival.was_written && arrival.other_calls > 0 && !self.has_loaded_since(arrival),
        }
    }

    /// Pages that are not mapped read as zeros. The work counts against the budget.
    fn copy_of(&mut self, range: &Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let pages = (range.start..).step_by(crate::emulate::PAGE_SIZE).zip(bytes.chunks_mut(crate::emulate::PAGE_SIZE));
        pages.for_each(|(address, page)| _ = self.process.memory().peek(address, page));
        self.process.emulator.steps += bytes.len() as u64 / 64;
        bytes
    }

    fn snapshot(&mut self) -> Snapshot {
        let (span, heap) = (self.span.clone(), self.process.heap.used());
        let mut written: Vec<Range<u64>> = Vec::new();
        for (address, bytes) in self.process.memory().written(&(0..0)) {
            match written.last_mut() {
                _ if !span.contains(&address) && !heap.contains(&address) => {}
                Some(last) if last.end == address => last.end += bytes.len() as u64,
                _ => written.push(address..address + bytes.len() as u64),
            }
        }
        let heap = (heap.clone(), self.copy_of(&heap));
        Snapshot { bytes: self.copy_of(&span), written, heap, exports: self.exports.clone() }
    }
}
