//! Runs a program from its beginning until it reaches a function, to learn the memory that the function finds.

#[cfg(test)]
mod tests;

use crate::emulate::{Outcome, Process};
use crate::image::Segment;
use crate::{Assumption, Image, Invocation};
use std::ops::Range;

const ENDED: &str = "the program ran to its end";

/// The state that start-up left.
pub struct Started {
    /// The file's memory as it then is, and a segment named `heap`.
    pub image: Image,
    pub heap: Range<u64>,
    /// What start-up wrote of that memory: sorted, and no two ranges touch.
    pub written: Vec<Range<u64>>,
    /// Why it stopped before it reached the function.
    pub early_stop: Option<String>,
    /// The program ended without reaching it.
    pub has_ended: bool,
    pub steps: u64,
}

impl Started {
    pub fn assumptions(&self) -> Vec<Assumption> {
        let text = "what start-up wrote is the same at every call, whatever the program's arguments and environment";
        let state = Assumption { kind: "startup", text: text.to_owned() };
        let stopped = self.early_stop.iter().map(|cause| Assumption {
            kind: "startup-stopped",
            text: format!("the function needs nothing from after the point where start-up stopped: {cause}"),
        });
        [state].into_iter().chain(stopped).collect()
    }
}

/// `argv` comes after the program's name, and `steps` bounds the instructions run.
pub fn run(image: &Image, target: u64, argv: &[String], steps: u64) -> Started {
    let invocation =
        Invocation { argv: argv.iter().map(|text| text.clone().into()).collect(), ..Invocation::default() };
    let (mut process, early_stop) = match Process::start(image, &invocation) {
        Ok(mut process) => {
            // With no input to give, what the program would make of it cannot be known.
            process.files.is_input_open = true;
            let early_stop = run_to_target(&mut process, target, steps).err();
            (process, early_stop)
        }
        Err(cause) => (Process::new(image), Some(cause)),
    };

    let (mut image, heap) = (process.memory().image().clone(), process.heap.used());
    image.map(Segment { name: "heap".to_owned(), range: heap.clone(), writable: true, executable: true });
    for address in process.take_lookups() {
        process.windows.export_at(address).inspect(|export| image.add_import(&export.import_name(), address));
    }
    let (stack, mut written) = (process.places.stack.clone(), Vec::<Range<u64>>::new());
    // What an imported variable holds belongs to the library, and differs from run to run.
    let variables: Vec<_> =
        image.imports().iter().filter(|it| it.is_data).map(|it| it.address..it.address + it.size).collect();
    let runs = process.memory().written(&stack);
    for (address, bytes) in runs.into_iter().flat_map(|run| outside(run, &variables)) {
        let end = address + image.patch(address, bytes) as u64;
        match written.last_mut() {
            Some(last) if last.end == address => last.end = end,
            _ => written.extend((end > address).then_some(address..end)),
        }
    }
    Started {
        image,
        heap,
        written,
        has_ended: early_stop.as_deref() == Some(ENDED),
        early_stop,
        steps: process.emulator.steps,
    }
}

/// The parts of a run of bytes that are in none of the sorted `holes`.
fn outside<'a>((mut start, mut bytes): (u64, &'a [u8]), holes: &[Range<u64>]) -> Vec<(u64, &'a [u8])> {
    let mut parts = Vec::new();
    for hole in holes {
        let offset_of = |address: u64| address.saturating_sub(start).min(bytes.len() as u64) as usize;
        let (before, after) = (offset_of(hole.start), offset_of(hole.end));
        parts.extend((before > 0).then_some((start, &bytes[..before])));
        (start, bytes) = (start + after as u64, &bytes[after..]);
    }
    parts.extend((!bytes.is_empty()).then_some((start, bytes)));
    parts
}

fn run_to_target(process: &mut Process, target: u64, limit: u64) -> Result<(), String> {
    process.emulator.add_breakpoint(target);
    match process.resume(limit) {
        Outcome::Breakpoint => Ok(()),
        Outcome::Returned | Outcome::Exited(_) => Err(ENDED.to_owned()),
        Outcome::WantsInput => Err("the program reads its input".to_owned()),
        Outcome::OutOfSteps => Err(format!("it used its budget of {limit} instructions")),
        Outcome::Killed { cause, .. } | Outcome::Failed(cause) => Err(cause),
    }
}
