//! Each learner, on a few instructions that should teach it one lesson.

use super::loops::{self, Passing, Work};
use crate::boundary::Boundary;
use crate::explore::paths::marks::Marks;
use crate::explore::paths::state::local_positions;
use crate::explore::{Class, Explored, Lesson, Plan, Reason, Request, explore};
use crate::types::{Abi, Types};
use crate::{Image, Limits};
use iced_x86::code_asm::*;

const CODE: u64 = 0x10_0000;
const DATA: u64 = 0x10_1000;
/// A second function, which the first never calls.
const OTHER: u64 = 0x10_0800;

type Code = fn(&mut CodeAssembler) -> Result<(), IcedError>;

fn explored(code: Code, other: Code, data: &[u8]) -> Explored {
    let mut bytes = vec![0xcc; 0x1000];
    for (address, write) in [(CODE, code), (OTHER, other)] {
        let mut assembler = CodeAssembler::new(64).unwrap();
        write(&mut assembler).unwrap();
        let assembled = assembler.assemble(address).unwrap();
        bytes[(address - CODE) as usize..][..assembled.len()].copy_from_slice(&assembled);
    }
    // A call makes the second function one of its own.
    bytes[0xf00..0xf05].copy_from_slice(&[0xe8, 0xfb, 0xf8, 0xff, 0xff]);
    bytes.extend(data);
    bytes.resize(0x2000, 0);
    let image = Image::raw(bytes, CODE, 64).unwrap();
    let types = Types::parse_within(None, Abi::of(&image), 16).unwrap();
    let declared = types.signature("long f(long x, long *p)").unwrap();
    let boundary = Boundary::declared(declared, CODE);
    let limits = Limits::default();
    let request = Request {
        image: &image,
        types: &types,
        boundary: &boundary,
        program: None,
        started: None,
        limits: &limits,
        full_limits: None,
    };
    explore(&request, Plan::default(), &mut |_, _| {})
}

fn nothing(a: &mut CodeAssembler) -> Result<(), IcedError> {
    a.ret()
}

/// Runs the opcodes at `DATA`: 1 doubles, 2 adds one, 3 negates, and anything else returns.
fn interpreter(a: &mut CodeAssembler) -> Result<(), IcedError> {
    let mut next = a.create_label();
    a.mov(ecx, DATA as u32)?;
    a.mov(rax, rdi)?;
    a.set_label(&mut next)?;
    a.movzx(edx, byte_ptr(rcx))?;
    a.inc(rcx)?;
    let handlers: [Code; 3] = [|a| a.add(rax, rax), |a| a.inc(rax), |a| a.neg(rax)];
    for (opcode, handler) in (1..).zip(handlers) {
        let mut other = a.create_label();
        a.cmp(edx, opcode)?;
        a.jne(other)?;
        handler(a)?;
        a.jmp(next)?;
        a.set_label(&mut other)?;
    }
    a.ret()
}

const PROGRAM: [u8; 8] = [3, 1, 2, 3, 2, 1, 3, 0];

#[test]
fn data_that_dispatch_walks_through_is_byte_code() {
    let found = explored(interpreter, nothing, &PROGRAM);
    assert!(found.plan.memory.covers(&(DATA..DATA + 8), Class::ByteCode));
    assert!(found.flow.blocks.iter().all(|block| block.effects.is_empty()));
}

#[test]
fn a_flag_that_steers_one_branch_stays_a_variable() {
    let code: Code = |a| {
        let mut done = a.create_label();
        a.mov(rax, rdi)?;
        a.cmp(byte_ptr(DATA), 0)?;
        a.je(done)?;
        a.neg(rax)?;
        a.set_label(&mut done)?;
        a.ret()
    };
    assert_eq!(explored(code, nothing, &[1]).plan.memory.class_at(DATA), Some(Class::Variable));
}

#[test]
fn byte_code_that_other_code_writes_is_not_frozen() {
    let found = explored(interpreter, |a| a.mov(byte_ptr(DATA + 2), dil).and(a.ret()), &PROGRAM);
    assert!(found.plan.choices().iter().any(|(_, reason)| *reason == Reason::WrittenElsewhere(OTHER)));
    assert_eq!(found.plan.memory.class_at(DATA + 2), Some(Class::Changing));
}

/// Saves the stack pointer in a global across a store through a pointer.
fn saving(a: &mut CodeAssembler) -> Result<(), IcedError> {
    a.mov(qword_ptr(DATA), rsp)?;
    a.mov(qword_ptr(rsi), rdi)?;
    a.mov(rsp, qword_ptr(DATA))?;
    a.ret()
}

#[test]
fn state_is_scratch_unless_other_code_reads_it() {
    assert_eq!(explored(saving, nothing, &[]).plan.memory.class_at(DATA), Some(Class::Scratch));
    let reader: Code = |a| a.mov(rax, qword_ptr(DATA)).and(a.ret());
    assert_eq!(explored(saving, reader, &[]).plan.memory.class_at(DATA), Some(Class::Mirrored));
}

#[test]
fn a_masked_index_gives_an_exact_local() {
    let code: Code = |a| {
        a.and(edi, 7)?;
        a.mov(qword_ptr(rsp + rdi * 8 - 0x60), rsi)?;
        a.mov(rax, qword_ptr(rsp - 0x58))?;
        a.ret()
    };
    let found = explored(code, nothing, &[]);
    assert!(found.plan.choices().contains(&(Lesson::Local(local_positions(-0x60..-0x20)), Reason::Indexed)));
    assert!(found.assumptions.iter().all(|assumption| assumption.kind != "extent"));
}

#[test]
fn a_recursive_callee_stays_a_call() {
    let code: Code = |a| {
        let mut done = a.create_label();
        a.dec(rdi)?;
        a.jz(done)?;
        a.call(CODE)?;
        a.set_label(&mut done)?;
        a.ret()
    };
    assert!(explored(code, nothing, &[]).plan.choices().contains(&(Lesson::KeepCall(CODE), Reason::Recursive)));
}

#[test]
fn a_merged_program_counter_joins_the_key() {
    // Chooses one of two programs by the argument, and meets again at a second branch before it runs that.
    let code: Code = |a| {
        let (mut chosen, mut met) = (a.create_label(), a.create_label());
        a.mov(ebx, OTHER as u32)?;
        a.test(dil, 1)?;
        a.jz(chosen)?;
        a.mov(ebx, OTHER as u32 + 3)?;
        a.set_label(&mut chosen)?;
        a.test(dil, 2)?;
        a.jz(met)?;
        a.inc(rdi)?;
        a.set_label(&mut met)?;
        a.mov(rax, rdi)?;
        a.jmp(rbx)
    };
    let found = explored(code, |a| a.neg(rax).and(a.ret()), &[]);
    assert!(found.stuck.is_empty());
    assert!(found.choices.iter().any(|choice| choice.text == "paths that differ in rbx are kept apart"));
}

#[test]
fn paths_that_end_alike_share_their_tail() {
    let code: Code = |a| {
        let mut tail = a.create_label();
        a.test(edi, edi)?;
        a.jz(tail)?;
        a.imul_2(rdi, rdi)?;
        a.set_label(&mut tail)?;
        a.mov(qword_ptr(rsi), rdi)?;
        a.ret()
    };
    assert_eq!(explored(code, nothing, &[]).flow.blocks.iter().map(|block| block.effects.len()).sum::<usize>(), 1);
}

/// The round in which a mark that recurs with symbolic work between is taken for a loop's head.
fn round_of_roll_up(fetches_new_code: bool) -> Option<u64> {
    let (mut marks, mut trace) = (Marks::default(), Vec::new());
    let head = marks.id(1, None);
    marks.begin_run();
    (1..=16).find(|&round| {
        let work = Work { terms: round, effects: 0, rolls_up_early: false };
        // Each round of an interpreter fetches an opcode and its operands.
        for offset in (0..3).filter(|_| fetches_new_code) {
            let fetch = marks.id(2, Some(3 * round + offset));
            loops::visit(&mut marks, fetch, &mut trace, work);
        }
        loops::visit(&mut marks, head, &mut trace, work) == Passing::RollUp
    })
}

#[test]
fn a_loop_is_rolled_up_and_a_dispatcher_is_not() {
    assert_eq!((round_of_roll_up(false), round_of_roll_up(true)), (Some(4), None));
}
