//! Small programs for tests, and the emulator's own.

use super::{Halt, Process};
use crate::image::{Excerpt, Import, Layout, Segment};
use crate::x86::Slot;
use crate::{Format, Image};
use iced_x86::code_asm::*;

pub const CODE: u64 = 0x40_1000;
pub const DATA: u64 = 0x40_2000;
const SECTION_SIZE: u64 = 0x1000;
const NAMES: [&str; 12] = [
    "__libc_start_main",
    "malloc",
    "strtoul",
    "rand",
    "signal",
    "raise",
    "exit",
    "memset",
    "puts",
    "VirtualAlloc",
    "_initterm",
    "unheard_of",
];

/// The address of one of the imports that every test program has.
pub fn import(name: &str) -> u64 {
    0x6c00_0000 + 0x400 * NAMES.iter().position(|&own| own == name).unwrap() as u64
}

/// The address of a test program's function. The first is its entry point.
pub const fn function(index: u64) -> u64 {
    CODE + 0x100 * index
}

pub type Writer = fn(&mut CodeAssembler) -> Result<(), IcedError>;

/// A program of these functions, and a page of zeros at [`DATA`].
pub fn program(format: Format, bits: u8, initialisers: &[u64], functions: &[Writer]) -> Image {
    let assembled = |(address, write): (u64, &Writer)| {
        let mut code = CodeAssembler::new(bits.into()).unwrap();
        write(&mut code).unwrap();
        (address, code.assemble(address).unwrap())
    };
    let section = |name: &str, start: u64| Segment {
        name: name.to_owned(),
        range: start..start + SECTION_SIZE,
        writable: start == DATA,
        executable: start == CODE,
    };
    let imported =
        |name: &str| Import { name: name.into(), address: import(name), size: 0x400, is_data: false, is_weak: false };
    let layout = Layout {
        format,
        bits,
        base: CODE,
        entry: Some(CODE),
        segments: vec![section(".text", CODE), section(".data", DATA)],
        imports: NAMES.map(imported).into(),
        initialisers: initialisers.to_vec(),
        ..Layout::default()
    };
    let runs = (0..).map(function).zip(functions).map(assembled).collect();
    Image::from_excerpt(Excerpt { layout, runs, ..Excerpt::default() }).unwrap()
}

fn call(process: &mut Process, limit: u64) -> Halt {
    let stack = process.places.stack.clone();
    process.restart(std::rc::Rc::new(move |page, _| stack.contains(&page)));
    process.enter(CODE, process.places.stack_top());
    process.emulator.steps = 0;
    process.run(limit)
}

#[test]
fn code_that_is_written_runs_as_written_until_a_restart() {
    let write: Writer = |code| {
        code.inc(byte_ptr(CODE + 8))?;
        code.mov(eax, 41)?;
        code.ret()
    };
    let mut process = Process::new(&program(Format::Elf, 64, &[], &[write]));
    for _ in 0..2 {
        assert_eq!(call(&mut process, 1000), Halt::Outside);
        assert_eq!((process.emulator.pc, process.emulator.get(Slot::AX)), (process.places.exit, 42));
    }
}

#[test]
fn accesses_cross_pages_and_stop_at_the_end_of_memory() {
    let write: Writer = |code| {
        code.mov(dword_ptr(DATA - 2), 0x0403_0201)?;
        code.mov(eax, dword_ptr(DATA - 1))?;
        code.mov(ecx, dword_ptr(DATA + SECTION_SIZE - 2))
    };
    let mut process = Process::new(&program(Format::Elf, 32, &[], &[write]));
    assert_eq!(call(&mut process, 1000), Halt::Unmapped(DATA + SECTION_SIZE - 2));
    assert_eq!(process.emulator.get(Slot::AX), 0x04_0302);
    let stack = process.places.stack.clone();
    assert_eq!(process.memory().written(&stack), [(DATA - 2, &[1, 2][..]), (DATA, &[3, 4])]);
}

#[test]
fn an_endless_loop_uses_up_its_budget() {
    let mut process = Process::new(&program(Format::Elf, 64, &[], &[|code| code.jmp(CODE)]));
    assert_eq!((call(&mut process, 1000), process.emulator.steps), (Halt::OutOfSteps, 1000));
}
