mod assumptions;

use super::{Broken, check};
use crate::emulate::tests::{CODE, DATA, Writer, function, import, program};
use crate::ir::{Kind, Op, Operand};
use crate::{Argument, Check, Format, Lifted, Limits, Options, Verdict, lift};
use iced_x86::code_asm::*;

fn lifted_with(format: Format, bits: u8, functions: &[Writer], change: impl FnOnce(&mut Options)) -> Lifted {
    let mut options = Options::at(format!("{CODE:#x}"));
    change(&mut options);
    lift(&program(format, bits, &[], functions), &options).unwrap()
}

fn broken(check: &Check) -> Option<Broken> {
    check.mismatch.as_ref()?.broken.clone()
}

fn lifted(signature: &str, functions: &[Writer]) -> Lifted {
    lifted_with(Format::Elf, 64, functions, |options| options.signature = Some(signature.to_owned()))
}

#[track_caller]
fn assert_passes(lifted: &Lifted) {
    let check = lifted.report.check.as_ref().unwrap();
    assert!(lifted.is_complete(), "{}", lifted.to_ir());
    assert_eq!((check.verdict, check.edges_covered), (Verdict::Passed, check.edges), "{check}\n{}", lifted.to_ir());
}

/// Checks a right result again, after a wrong rewrite of each instruction that `plant` changes.
#[track_caller]
fn check_planted(mut lifted: Lifted, plant: impl Fn(&mut Kind)) -> Check {
    assert_passes(&lifted);
    let before = lifted.module.clone();
    lifted.module.functions[0].instructions.iter_mut().for_each(|instruction| plant(&mut instruction.kind));
    assert_ne!(lifted.module, before, "nothing was planted");
    let check = check(&lifted.subject(), Limits::default().check_steps);
    assert_eq!(check.verdict, Verdict::Failed, "{check}\n{}", lifted.to_ir());
    check
}

fn replace_op(from: Op, to: Op) -> impl Fn(&mut Kind) {
    move |kind| match kind {
        Kind::Pure(op, _) if *op == from => *op = to,
        _ => {}
    }
}

fn replace_constant(from: u64, to: u64) -> impl Fn(&mut Kind) {
    move |kind| {
        let operands = match kind {
            Kind::Pure(_, operands) | Kind::Call { arguments: operands, .. } => &mut operands[..],
            Kind::Store { value, .. } => std::slice::from_mut(value),
            _ => return,
        };
        for operand in operands {
            match operand {
                Operand::Constant { bits, .. } if *bits == from => *bits = to,
                _ => {}
            }
        }
    }
}

/// Stores 77 through `rsi` only if `condition` leaves ZF set.
fn store_if(code: &mut CodeAssembler, condition: Writer) -> Result<(), IcedError> {
    let mut done = code.create_label();
    condition(code)?;
    code.jne(done)?;
    code.mov(dword_ptr(rsi), 77)?;
    code.set_label(&mut done)?;
    code.ret()
}

#[test]
fn a_wrong_rewrite_is_caught_with_its_input() {
    let xor: Writer = |code| {
        code.mov(eax, edi)?;
        code.xor(eax, esi)?;
        code.ret()
    };
    let mismatch = check_planted(lifted("int f(int x, int y)", &[xor]), replace_op(Op::Xor, Op::Or)).mismatch.unwrap();
    let values = mismatch.input.split(", ").map(|named| u64::from_str_radix(&named[4..], 16).unwrap());
    let [x, y] = values.collect::<Vec<_>>()[..] else { panic!("{}", mismatch.input) };
    assert_eq!(mismatch.difference, format!("the original returns {:#x} and the result {:#x}", x ^ y, x | y));
}

#[test]
fn the_prover_reaches_what_random_inputs_miss() {
    let cases: [(&str, Writer); 3] = [
        ("x=0x12345678", |code| store_if(code, |code| code.xor(edi, 0x55).and(code.cmp(edi, 0x1234_562d)))),
        ("=0x31415926", |code| store_if(code, |code| code.cmp(dword_ptr(rsi + 8), 0x3141_5926))),
        ("[0x402000]=0xabcdef", |code| store_if(code, |code| code.cmp(dword_ptr(DATA), 0xab_cdef))),
    ];
    for (needed, write) in cases {
        let check = check_planted(lifted("void f(unsigned x, int *p)", &[write]), replace_constant(77, 78));
        assert!(check.to_string().contains(needed) && check.to_string().contains("is 0x4d in the original"), "{check}");
    }
}

#[test]
fn a_rare_case_is_reached_even_without_a_branch() {
    let select: Writer = |code| {
        code.mov(eax, 77)?;
        code.cmp(edi, 0x1234_5678)?;
        code.cmovne(eax, esi)?;
        code.ret()
    };
    check_planted(lifted("int f(int x, int y)", &[select]), replace_constant(77, 78));
}

#[test]
fn an_address_that_only_the_file_explains_is_a_mismatch() {
    let follow: Writer = |code| {
        code.and(edi, 7)?;
        code.movzx(eax, byte_ptr(rdi + CODE))?;
        code.ret()
    };
    // Both read the same byte here, but the emitted code would find nothing at that address.
    for disguise in [Op::Add, Op::Xor] {
        let check = check_planted(lifted("int f(unsigned i)", &[follow]), |kind| match kind {
            Kind::Pure(op, operands) if matches!(operands[..], [_, Operand::Object(_)]) => {
                (*op, operands[1]) = (disguise, Operand::Constant { bits: CODE, width: 64 });
            }
            _ => {}
        });
        assert!(check.to_string().ends_with("by its address in the file"), "{check}");
    }
}

#[test]
fn a_missing_parameter_shows_as_an_undefined_register() {
    let lifted = lifted("int f(int x)", &[|code| code.lea(eax, rdi + rsi).and_then(|()| code.ret())]);
    assert!(lifted.failed_check());
    let check = lifted.report.check.unwrap();
    assert!(check.to_string().ends_with("when rsi is zero at entry, so a parameter may be missing"), "{check}");
    assert_eq!(broken(&check), Some(Broken::Undefined(Some(crate::x86::Slot::SI))));
}

const PRINT_LOCAL: Writer = |code| {
    code.push(rbx)?;
    code.sub(rsp, 32)?;
    code.mov(dword_ptr(rsp), 77)?;
    code.mov(rdi, rsp)?;
    code.call(import("puts"))?;
    code.mov(edi, 99)?;
    code.call(import("malloc"))?;
    code.mov(ecx, dword_ptr(rsp))?;
    code.mov(dword_ptr(rax), ecx)?;
    // A block that nothing else can reach would be no call at all.
    code.mov(qword_ptr(DATA), rax)?;
    code.add(rsp, 32)?;
    code.pop(rbx)?;
    code.ret()
};

#[test]
fn calls_are_compared_with_their_arguments_and_the_locals_passed() {
    let planted = |from| check_planted(lifted("void f(void)", &[PRINT_LOCAL]), replace_constant(from, 1)).to_string();
    assert!(planted(99).ends_with("argument 1 of malloc is 0x63 in the original and 0x1 in the result"));
    assert!(planted(77).contains("at the call of puts, the byte at"));
}

#[test]
fn junk_that_nothing_depends_on_is_no_mismatch() {
    let functions: [Writer; 6] = [
        // A VM that saves registers and its return address in globals.
        |code| {
            code.mov(qword_ptr(DATA), rbx)?;
            code.mov(rax, qword_ptr(rsp))?;
            code.mov(qword_ptr(DATA + 8), rax)?;
            code.mov(qword_ptr(DATA + 16), rsp)?;
            code.ret()
        },
        // A struct that is copied with its padding.
        |code| {
            code.mov(byte_ptr(rsp - 8), dil)?;
            code.mov(rax, qword_ptr(rsp - 8))?;
            code.mov(qword_ptr(rsi), rax)?;
            code.ret()
        },
        // A local that a push made room for, and that the callee fills in.
        |code| {
            code.push(rbx)?;
            code.mov(rdi, rsp)?;
            code.call(import("puts"))?;
            code.pop(rax)?;
            code.mov(edi, eax)?;
            code.jmp(import("malloc"))
        },
        // A guessed argument whose upper half is undefined.
        |code| code.jmp(import("unheard_of")),
        |code| code.mov(eax, 1).and(code.cpuid()).and(code.mov(dword_ptr(rsi), edx)).and(code.ret()),
        |code| code.mov(edi, 3).and(code.call(import("exit"))),
    ];
    for write in functions {
        assert_passes(&lifted("void f(int x, long *p)", &[write]));
    }
}

const SUM: Writer = |code| {
    let (mut top, mut done) = (code.create_label(), code.create_label());
    code.xor(eax, eax)?;
    code.set_label(&mut top)?;
    code.sub(rsi, 1)?;
    code.jb(done)?;
    code.add(al, byte_ptr(rdi + rsi))?;
    code.mov(byte_ptr(rdi + rsi), al)?;
    code.jmp(top)?;
    code.set_label(&mut done)?;
    code.ret()
};

#[test]
fn a_loop_over_a_buffer_is_checked_whatever_its_count() {
    let lifted = lifted("unsigned char f(char *p, unsigned long n)", &[SUM]);
    assert!(lifted.report.check.as_ref().unwrap().steps < 1_000_000);
    check_planted(lifted, |kind| {
        if let Kind::Store { value, .. } = kind {
            *value = Operand::Constant { bits: 0, width: 8 };
        }
    });
}

#[test]
fn signals_recursion_and_function_pointers_pass() {
    let raise: Writer = |code| {
        code.push(rax)?;
        code.mov(edi, 4)?;
        code.mov(esi, function(1) as u32)?;
        code.call(import("signal"))?;
        code.mov(edi, 4)?;
        code.call(import("raise"))?;
        code.pop(rax)?;
        code.ret()
    };
    assert_passes(&lifted("void f(void)", &[raise, |code| code.inc(dword_ptr(DATA)).and(code.ret())]));
    let triangle: Writer = |code| {
        let mut done = code.create_label();
        code.mov(eax, edi)?;
        code.sub(edi, 1)?;
        code.jb(done)?;
        code.push(rax)?;
        code.call(CODE)?;
        code.pop(rcx)?;
        code.add(eax, ecx)?;
        code.set_label(&mut done)?;
        code.ret()
    };
    let recursive = lifted("unsigned f(unsigned n)", &[triangle]);
    assert_passes(&recursive);
    assert_eq!(recursive.run(&[Argument::Integer(4)]).unwrap().recovered.result, Some(10));
    let through: Writer = |code| code.push(rax).and(code.call(rsi)).and(code.pop(rcx)).and(code.ret());
    assert_passes(&lifted("int f(int x, int (*g)(int))", &[through]));
}

#[test]
fn windows_thread_blocks_are_where_the_original_finds_them() {
    let write: Writer = |code| {
        code.mov(eax, dword_ptr(0x30).fs())?;
        code.movzx(eax, byte_ptr(eax + 2))?;
        code.add(eax, dword_ptr(0).fs())?;
        code.add(eax, dword_ptr(esp + 4))?;
        code.ret_1(4)
    };
    assert_passes(&lifted_with(Format::Pe, 32, &[write], |_| {}));
}

#[test]
fn a_check_that_compares_nothing_says_so() {
    let endless = lifted("void f(int *p)", &[|code| code.inc(dword_ptr(rdi)).and(code.jmp(CODE))]);
    assert_eq!(endless.report.check.unwrap().to_string(), "inconclusive: the result ran too long on every input");
    let starved = check(&lifted("void f(void)", &[PRINT_LOCAL]).subject(), 0);
    assert!(starved.cause.is_some_and(|cause| cause.contains("--max-check-steps")));
    assert_eq!(lifted_with(Format::Elf, 64, &[SUM], |options| options.no_check = true).report.check, None);
}

#[test]
fn a_function_that_never_returns_has_its_calls_compared() {
    let mut endless =
        lifted("void f(void)", &[|code| code.mov(edi, 99).and(code.call(import("puts"))).and(code.jmp(CODE))]);
    assert_eq!(check(&endless.subject(), 100_000).verdict, Verdict::Inconclusive);
    endless.module.functions[0]
        .instructions
        .iter_mut()
        .for_each(|instruction| replace_constant(99, 1)(&mut instruction.kind));
    assert_eq!(check(&endless.subject(), 100_000).verdict, Verdict::Failed);
}

#[test]
fn both_sides_run_on_chosen_arguments() {
    let sum = lifted("unsigned char f(char *p, unsigned long n)", &[SUM]);
    let runs = sum.run(&[Argument::Buffer(vec![1, 2, 3]), Argument::Integer(3)]).unwrap();
    assert!(runs.agree);
    assert_eq!((runs.recovered.result, runs.recovered.buffers), (Some(6), vec![vec![6, 5, 3]]));
    let null = sum.run(&[Argument::Integer(0), Argument::Integer(1)]).unwrap();
    assert!(!null.agree && [null.original, null.recovered].iter().all(|run| run.stopped.is_some()));
    assert!(sum.run(&[]).is_err());

    let runs = lifted("void f(void)", &[PRINT_LOCAL]).run(&[]).unwrap();
    assert!(runs.agree && runs.original.calls == ["puts", "malloc"] && runs.recovered.calls == runs.original.calls);
}

#[test]
fn a_table_inside_writable_code_is_indexed_plainly_and_not_varied() {
    // and edi, 7; movzx eax, byte [rdi + 0x401000]; ret
    let image = crate::Image::raw([0x83, 0xe7, 7, 0x0f, 0xb6, 0x87, 0, 0x10, 0x40, 0, 0xc3], 0x401000, 64).unwrap();
    let options = Options { signature: Some("int f(unsigned i)".into()), ..Options::at("401000") };
    let lifted = lift(&image, &options).unwrap();
    assert!(!lifted.failed_check() && lifted.to_c().contains("data_401000[i & 7]"), "{}", lifted.to_c());
}
