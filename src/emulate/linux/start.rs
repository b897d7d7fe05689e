//! What the kernel and the dynamic loader do before a program's own code runs.

use crate::emulate::{Guest, PAGE_SIZE, Process, Row};
use crate::x86::Slot;
use crate::{Format, Invocation};

pub const FUNCTIONS: &[Row] = &[("__libc_start_main", 4, |process, [main, _, _, init, ..]| {
    // An older program brings its own function to run the initialisers.
    let initialisers = if init == 0 { process.memory().image().initialisers().to_vec() } else { vec![init] };
    run_main(process, initialisers, Some(main))
})];

fn run_main(process: &mut Process, initialisers: Vec<u64>, main: Option<u64>) -> Option<u64> {
    let arguments = process.main_arguments()?;
    let calls = initialisers.into_iter().chain(main).map(|function| (function, arguments.clone()));
    process.call_each(calls.collect(), Box::new(|process, status| process.exit(status as u32)))
}

pub fn start(process: &mut Process, _: &Invocation) -> Option<()> {
    let image = process.memory().image().clone();
    let (Format::Elf, Some(entry)) = (image.format(), image.entry()) else {
        return process.begin_with(|process| run_main(process, image.initialisers().to_vec(), image.entry()));
    };
    let arguments = process.main_arguments()?;
    let mut words = vec![arguments[0]];
    for index in 0..arguments[0] + 2 {
        words.push(process.field(arguments[1], index)?);
    }
    words.extend([6, PAGE_SIZE as u64, 25, arguments[1], 0, 0]);
    let top = (process.places.stack_top() - process.word() * words.len() as u64) & !15;
    process.emulator.set(Slot::SP, top);
    process.emulator.jump(entry);
    process.store_words(top, &words)
}
