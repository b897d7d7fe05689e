//! Each assumption that a lifter could wrongly make is planted in a result, and the check must name it.

use super::super::{Broken, Subject, check};
use super::{assert_passes, broken, lifted};
use crate::emulate::tests::{CODE, DATA, Writer, import, program};
use crate::ir::{Storage, parse};
use crate::memory::Extents;
use crate::{Assumption, Check, Format, Lifted, Limits, Verdict};
use iced_x86::code_asm::*;
use std::ops::Range;

/// Checks `original` against a result that is given as text, and that relies on `frozen`.
fn check_text(signature: &str, original: Writer, text: &str, frozen: Range<u64>) -> Check {
    let mut lifted: Lifted = lifted(signature, &[|code| code.ret()]);
    (lifted.image, lifted.module) = (program(Format::Elf, 64, &[], &[original]), parse(text).unwrap().into());
    lifted.module.functions[0].declarations.address = CODE;
    lifted.report.assumptions.push(Assumption { kind: "extent", text: String::new() });
    let pinned: Extents = [frozen].into_iter().collect();
    check(&Subject { pinned: &pinned, ..lifted.subject() }, Limits::default().check_steps)
}

fn frozen(range: Range<u64>) -> Option<Broken> {
    Some(Broken::Frozen(vec![range]))
}

#[test]
fn an_address_that_leaves_as_a_number_shows_when_the_image_moves() {
    // lea rax, [rip + 0xff9], which is DATA; ret
    let address: Writer = |code| code.db(&[0x48, 0x8d, 0x05, 0xf9, 0x0f, 0, 0, 0xc3]);
    let text = "function @f() -> s64\nb0:\n  return 0x402000";
    assert_eq!(broken(&check_text("long f(void)", address, text, 0..0)), Some(Broken::Address(DATA)));
    let number: Writer = |code| code.mov(eax, DATA as u32).and(code.ret());
    assert_eq!(check_text("long f(void)", number, text, 0..0).verdict, Verdict::Passed);

    let stored: Writer = |code| code.db(&[0x48, 0x8d, 0x05, 0xf9, 0x0f, 0, 0, 0x48, 0x89, 0x47, 3, 0xc3]);
    let text = "function @f(%p: ptr)\nb0:\n  %0: i64 = add %p, 3\n  store %0, i64 0x402000\n  return";
    assert_eq!(broken(&check_text("void f(char *p)", stored, text, 0..0)), Some(Broken::Address(DATA)));
}

#[test]
fn an_object_is_not_compared_with_or_measured_from_a_number() {
    let one: Writer = |code| code.mov(eax, 1).and(code.ret());
    for body in
        ["%0: i1 = eq @ring, 0x402000\n  %1: i64 = zext %0", "%0: i64 = sub @ring, 0x402000\n  %1: i64 = add %0, 1"]
    {
        let text = format!("function @f() -> s64\nglobal @ring[8] at 0x402000\nb0:\n  {body}\n  return %1");
        assert_eq!(broken(&check_text("long f(void)", one, &text, 0..0)), Some(Broken::Address(DATA)), "{body}");
    }
}

#[test]
fn constant_data_that_a_call_changes_shows_on_the_next_call() {
    let count: Writer = |code| code.mov(eax, dword_ptr(DATA)).and(code.inc(dword_ptr(DATA))).and(code.ret());
    let text = "function @f() -> s32\nglobal @n[4] at 0x402000\nb0:\n  store @n, i32 1\n  return 0";
    assert_eq!(broken(&check_text("int f(void)", count, text, DATA..DATA + 4)), frozen(DATA..DATA + 1));
    let set: Writer = |code| code.xor(eax, eax).and(code.mov(dword_ptr(DATA), 1)).and(code.ret());
    assert_eq!(check_text("int f(void)", set, text, DATA..DATA + 4).verdict, Verdict::Passed);
}

#[test]
fn writable_data_is_varied_unless_it_is_listed_as_constant() {
    let read: Writer = |code| code.mov(eax, dword_ptr(DATA + 64)).and(code.ret());
    let text = "function @f() -> s32\nb0:\n  return 0";
    assert!(check_text("int f(void)", read, text, 0..0).to_string().ends_with("that the result does not read"));
    assert_eq!(check_text("int f(void)", read, text, DATA + 64..DATA + 68).verdict, Verdict::Passed);
}

#[test]
fn a_callee_writes_to_the_constant_data_that_it_is_given() {
    let fill: Writer = |code| {
        code.push(rax)?;
        code.mov(edi, DATA as u32)?;
        code.call(import("unheard_of"))?;
        code.movzx(eax, byte_ptr(DATA))?;
        code.pop(rcx)?;
        code.ret()
    };
    let text = "function @f() -> s32\n\
                global @s[4] at 0x402000\nimport @unheard_of(ptr)\nb0:\n  call @unheard_of(@s)\n  return 0";
    assert_eq!(broken(&check_text("int f(void)", fill, text, DATA..DATA + 4)), frozen(DATA..DATA + 1));
}

#[test]
fn an_indexed_store_is_aimed_at_constant_data() {
    let store: Writer = |code| {
        code.xor(edi, 0x5a5)?;
        code.and(edi, 0xfff)?;
        code.mov(byte_ptr(rdi + DATA), 9)?;
        code.movzx(eax, byte_ptr(DATA + 200))?;
        code.ret()
    };
    let text = "function @f(%k: s32) -> s32\nglobal @mem[4096] at 0x402000\nb0:\n  %0: i32 = xor %k, 0x5a5\n  \
                %1: i32 = and %0, 0xfff\n  %2: i64 = zext %1\n  %3: i64 = add @mem, %2\n  store %3, i8 9\n  return 0";
    let cell = DATA + 200..DATA + 201;
    assert_eq!(broken(&check_text("int f(int k)", store, text, cell.clone())), frozen(cell));
}

#[test]
fn an_indexed_store_that_changes_constant_data_shows_on_the_next_call() {
    let store: Writer = |code| {
        code.movzx(eax, byte_ptr(DATA))?;
        code.and(edi, 1)?;
        code.mov(byte_ptr(rdi + DATA), 9)?;
        code.ret()
    };
    let text = "function @f(%k: s32) -> s32\nglobal @mem[2] at 0x402000\nb0:\n  %0: i32 = and %k, 1\n  \
                %1: i64 = zext %0\n  %2: i64 = add @mem, %1\n  store %2, i8 9\n  return 0";
    assert_eq!(broken(&check_text("int f(int k)", store, text, DATA..DATA + 1)), frozen(DATA..DATA + 1));
}

#[test]
fn an_index_that_the_code_bounds_must_stay_in_its_local() {
    let bounded: Writer = |code| {
        code.and(edi, 0x1ff)?;
        code.mov(byte_ptr(rsp + rdi - 0x200), 9)?;
        code.ret()
    };
    let text = |size, mask| {
        format!(
            "function @f(%i: s32)\nlocal @t[{size}] at -0x200\nb0:\n  %0: i32 = and %i, {mask}\n  \
             %1: i64 = zext %0\n  %2: i64 = add @t, %1\n  store %2, i8 9\n  return"
        )
    };
    let verdict = |original, size, mask| check_text("void f(int i)", original, &text(size, mask), 0..0);
    assert_eq!(verdict(bounded, 0x200, 0x1ff).verdict, Verdict::Passed);
    let extent = Broken::Extent { storage: Storage::Local { offset: -0x200 }, offsets: 0x1ff..0x200 };
    assert_eq!(broken(&verdict(bounded, 0x1ff, 0x1ff)), Some(extent));
    // Here the source has the same fault, so no extent is right for every input.
    let unbounded: Writer = |code| code.and(edi, 0xffff).and(code.mov(byte_ptr(rsp + rdi - 0x200), 9)).and(code.ret());
    assert_eq!(verdict(unbounded, 0x100, 0xffff).verdict, Verdict::Passed);
}

#[test]
fn a_pointer_keeps_its_object_through_memory() {
    let copy: Writer = |code| {
        code.lea(rax, rsp - 32)?;
        code.mov(qword_ptr(rsi), rax)?;
        code.mov(dword_ptr(rsi + 8), edi)?;
        code.mov(rax, qword_ptr(rsi))?;
        code.mov(dword_ptr(rax), edi)?;
        code.ret()
    };
    assert_passes(&lifted("void f(int x, void *p)", &[copy]));
}
