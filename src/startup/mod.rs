//! Runs a program from its beginning until it reaches a function, to learn the memory that the function finds.

#[cfg(test)]
mod tests;

use crate::emulate::{Process, Reached};
use crate::image::Segment;
use crate::x86::Slot;
use crate::{Assumption, Format, Image};
use std::ops::Range;

const PROGRAM_NAME: &str = "program";
const DLL_PROCESS_ATTACH: u64 = 1;

/// The state that start-up left.
pub struct Started {
    /// The file's memory as it then is, and a segment named `heap`.
    pub image: Image,
    pub heap: Range<u64>,
    /// What start-up wrote of that memory: sorted, and no two ranges touch.
    pub written: Vec<Range<u64>>,
    /// Why it stopped before it reached the function.
    pub early_stop: Option<String>,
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
    let mut process = Process::new(image);
    process.emulator.add_breakpoint(target);
    process.restart_empty();
    let arguments: Vec<&str> = [PROGRAM_NAME].into_iter().chain(argv.iter().map(String::as_str)).collect();
    let early_stop = match process.set_program_arguments(&arguments) {
        Some(main_arguments) => run_to_target(&mut process, image, &main_arguments, steps).err(),
        None => Some("its arguments do not fit in memory".to_owned()),
    };

    let mut image = image.clone();
    let heap = process.places.heap.start..process.places.heap.start + process.heap_used();
    image.map(Segment { name: "heap".to_owned(), range: heap.clone(), writable: true, executable: true });
    let (stack, mut written) = (process.places.stack.clone(), Vec::<Range<u64>>::new());
    for (address, bytes) in process.memory().written(&stack) {
        let end = address + image.patch(address, bytes) as u64;
        match written.last_mut() {
            Some(last) if last.end == address => last.end = end,
            _ => written.extend((end > address).then_some(address..end)),
        }
    }
    Started { image, heap, written, early_stop, steps: process.emulator.steps }
}

/// Sets going what the system's loader would.
fn begin(process: &mut Process, image: &Image, main_arguments: &[u64]) -> Option<()> {
    if let (Format::Elf, Some(entry)) = (image.format(), image.entry()) {
        // The C library runs the initialisers.
        return enter_as_linux_does(process, entry, main_arguments);
    }
    let attach = [image.base(), DLL_PROCESS_ATTACH, 0];
    let arguments = if image.format() == Format::Pe { &attach } else { main_arguments };
    process.schedule(image.entry().map(|entry| (entry, arguments.to_vec())).into_iter());
    process.schedule_initialisers(arguments);
    process.emulator.jump(process.places.exit);
    Some(())
}

/// The stack holds `argc`, the arguments, an empty environment and the auxiliary vector.
fn enter_as_linux_does(process: &mut Process, entry: u64, main_arguments: &[u64]) -> Option<()> {
    const PAGE_SIZE: u64 = 6;
    const RANDOM_BYTES: u64 = 25;
    let (count, list, word) = (main_arguments[0], main_arguments[1], process.word());
    let mut words = vec![count];
    for index in 0..count + 2 {
        words.push(process.load_word(list + index * word)?);
    }
    words.extend([PAGE_SIZE, crate::emulate::PAGE_SIZE as u64, RANDOM_BYTES, list, 0, 0]);
    let top = (process.places.stack_top() - word * words.len() as u64) & !15;
    process.emulator.set(Slot::SP, top);
    process.emulator.jump(entry);
    (0..).zip(words).try_for_each(|(index, value)| process.store_word(top + index * word, value))
}

fn run_to_target(process: &mut Process, image: &Image, main_arguments: &[u64], limit: u64) -> Result<(), String> {
    if image.entry().is_none() && image.initialisers().is_empty() {
        return Err("the file has no entry point or initialiser".to_owned());
    }
    begin(process, image, main_arguments).ok_or("its arguments do not fit on the stack")?;
    loop {
        match process.run_with_models(limit, &mut |_| {}) {
            Ok(Reached::Breakpoint) => return Ok(()),
            Ok(Reached::Exit) => return Err("the program ran to its end".to_owned()),
            // An entry point that returns, to `argc`, is that of a library.
            Err(_) if process.emulator.pc == main_arguments[0] && process.schedule_initialisers(main_arguments) => {
                process.emulator.jump(process.places.exit);
            }
            Err(cause) => return Err(cause),
        }
    }
}
