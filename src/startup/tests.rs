use super::{Started, run};
use crate::emulate::tests::{CODE, DATA, Writer, function, import, program};
use crate::{Format, Options, Verdict, lift};
use iced_x86::code_asm::*;

const TARGET: u64 = function(3);

/// Runs `main` as a C program whose initialiser, which can also be a signal handler, adds 5 to the first word of data.
fn start(main: Writer) -> Started {
    let entry: Writer = |code| {
        code.mov(edi, function(1) as u32)?;
        code.xor(ecx, ecx)?;
        code.call(import("__libc_start_main"))?;
        code.hlt()
    };
    let add_five: Writer = |code| code.add(dword_ptr(DATA), 5).and_then(|()| code.ret());
    let image = program(Format::Elf, 64, &[function(2)], &[entry, main, add_five, |code| code.ret()]);
    run(&image, TARGET, &["0x2a".to_owned()], 10_000)
}

#[test]
fn initialisers_arguments_and_the_heap_reach_the_function() {
    let started = start(|code| {
        code.mov(rdi, qword_ptr(rsi + 8))?;
        code.xor(esi, esi)?;
        code.xor(edx, edx)?;
        code.call(import("strtoul"))?;
        code.mov(ebx, eax)?;
        code.mov(edi, 4)?;
        code.call(import("malloc"))?;
        code.mov(dword_ptr(rax), ebx)?;
        code.mov(qword_ptr(DATA + 4), rax)?;
        code.call(TARGET)
    });
    assert_eq!(started.early_stop, None);
    assert_eq!((started.image.read(DATA, 4), &started.written[0]), (Some(5), &(DATA..DATA + 12)));
    let block = started.image.read(DATA + 4, 8).unwrap();
    assert_eq!((started.image.read(block, 4), started.written.last()), (Some(42), Some(&(block..block + 4))));
}

#[test]
fn a_raised_signal_runs_its_handler_and_comes_back() {
    let started = start(|code| {
        code.mov(edi, 4)?;
        code.mov(esi, function(2) as u32)?;
        code.call(import("signal"))?;
        code.call(import("raise"))?;
        code.shl(dword_ptr(DATA), 1)?;
        code.call(TARGET)
    });
    assert_eq!((started.early_stop, started.image.read(DATA, 4)), (None, Some(20)));
}

#[test]
fn cpuid_shows_the_fixed_cpu() {
    let started = start(|code| {
        code.xor(eax, eax)?;
        code.cpuid()?;
        code.mov(dword_ptr(DATA), ebx)?;
        code.call(TARGET)
    });
    assert_eq!(started.image.read(DATA, 4), Some(u32::from_le_bytes(*b"Genu").into()));
}

#[test]
fn an_early_stop_names_its_cause_and_keeps_the_memory() {
    let cases: [(Writer, &str); 7] = [
        (|code| code.call(import("unheard_of")), "the import unheard_of has no model"),
        (|code| code.call(import("exit")), "the program ran to its end"),
        (|code| code.call(import("raise")), "the program sent it to itself"),
        (|code| code.ret(), "the program ran to its end"),
        (|code| code.jmp(function(1)), "it used its budget of 10000 instructions"),
        (|code| code.ud2(), "the instruction at 0x401100 faults"),
        (|code| code.inc(byte_ptr(8)), "0x401100 accessed unmapped memory at 0x8"),
    ];
    for (main, cause) in cases {
        let started = start(main);
        assert_eq!((started.early_stop.as_deref(), started.image.read(DATA, 4)), (Some(cause), Some(5)));
    }
}

#[test]
fn a_windows_program_runs_its_callbacks_and_tables_of_initialisers() {
    let entry: Writer = |code| {
        code.mov(dword_ptr(DATA + 12), function(1) as u32)?;
        [4, 0x3000, 0x10, 0].into_iter().try_for_each(|argument| code.push(argument))?;
        code.mov(ebx, esp)?;
        code.call(import("VirtualAlloc"))?;
        code.sub(ebx, esp)?;
        [DATA + 16, DATA + 8].into_iter().try_for_each(|bound| code.push(bound as u32))?;
        code.call(import("_initterm"))?;
        code.mov(dword_ptr(DATA + 4), ebx)?;
        code.call(function(2))
    };
    let add_image_base: Writer = |code| {
        code.mov(eax, dword_ptr(0x30).fs())?;
        code.mov(eax, dword_ptr(eax + 8))?;
        code.add(dword_ptr(DATA), eax)?;
        code.ret()
    };
    let image = program(Format::Pe, 32, &[function(1)], &[entry, add_image_base, |code| code.ret()]);
    let started = run(&image, function(2), &[], 10_000);
    assert_eq!((started.early_stop, started.image.read(DATA, 4)), (None, Some(2 * CODE)));
    assert_eq!(started.image.read(DATA + 4, 4), Some((-16i32 as u32).into()), "the callee pops its arguments");
}

#[test]
fn a_lift_uses_what_start_up_left_and_says_so() {
    let entry: Writer = |code| {
        code.mov(edi, 8)?;
        code.call(import("malloc"))?;
        code.mov(dword_ptr(rax), function(2) as u32)?;
        code.mov(qword_ptr(DATA), rax)?;
        code.call(import("unheard_of"))
    };
    let dispatch: Writer = |code| {
        code.mov(rax, qword_ptr(DATA))?;
        code.mov(eax, dword_ptr(rax))?;
        code.add(rax, 0x100)?;
        code.jmp(rax)
    };
    let vendor: Writer = |code| code.xor(eax, eax).and(code.cpuid()).and(code.mov(eax, ebx)).and(code.ret());
    let image = program(Format::Elf, 64, &[], &[entry, dispatch, |code| code.ud2(), vendor]);
    let mut options = Options::at(format!("{:#x}", function(1)));
    options.signature = Some("unsigned f(void)".to_owned());
    assert!(!lift(&image, &options).unwrap().is_complete());

    options.startup = true;
    let lifted = lift(&image, &options).unwrap();
    let kinds: Vec<&str> = lifted.report().assumptions.iter().map(|assumption| assumption.kind).collect();
    assert!(["startup", "startup-stopped", "cpu"].iter().all(|kind| kinds.contains(kind)), "{kinds:?}");
    assert_eq!(lifted.report().check.as_ref().map(|check| check.verdict), Some(Verdict::Passed));
    assert_eq!(lifted.run(&[]).unwrap().recovered.result, Some(u32::from_le_bytes(*b"Genu").into()));
}
