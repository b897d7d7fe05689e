use super::{Summaries, Summary};
use crate::Format;
use crate::emulate::tests::{CODE, Writer, function, program};
use crate::types::{Abi, Convention, Types};
use iced_x86::code_asm::*;

fn summary(format: Format, bits: u8, functions: &[Writer]) -> Summary {
    let image = program(format, bits, &[], functions);
    let types = Types::parse(None, Abi::of(&image)).unwrap();
    (*Summaries::default().of(&image, &types, CODE)).clone()
}

/// What each unknown callee pops, in order.
fn pops(format: Format, write: Writer) -> Vec<u64> {
    let mut sites: Vec<_> = summary(format, 32, &[write]).sites.into_iter().collect();
    sites.sort_by_key(|&(address, _)| address);
    sites.into_iter().map(|(_, site)| site.popped).collect()
}

#[test]
fn arguments_are_what_it_and_its_callees_read_first() {
    let caller: Writer = |code| {
        code.push(rbx)?;
        code.mov(ebx, edi)?;
        code.xor(ecx, ecx)?;
        code.call(function(1))?;
        code.add(eax, dword_ptr(rsp + 16))?;
        code.pop(rbx)?;
        code.ret()
    };
    let found = summary(Format::Elf, 64, &[caller, |code| code.lea(eax, rdx + rcx).and(code.ret())]);
    assert!(found.is_regular && found.returns && !found.has_second_result && !found.is_stack_open);
    assert_eq!((found.argument_registers(Convention::SystemV), found.stack_end), (vec![7, 6, 2], 12));
    assert_eq!(found.writes, super::set_of(&[0, 1, 3]));
}

#[test]
fn code_that_does_not_balance_is_not_regular() {
    assert!(!summary(Format::Pe, 32, &[|code| code.push(eax).and(code.ret())]).is_regular);
    assert!(summary(Format::Elf, 32, &[|code| code.mov(ebx, dword_ptr(esp)).and(code.ret())]).needs_caller);
}

#[test]
fn a_value_that_is_left_unread_in_rdx_is_a_result() {
    let has_second = |write| summary(Format::Elf, 32, &[write]).has_second_result;
    assert!(has_second(|code| code.mul(ecx).and(code.add(eax, 7)).and(code.adc(edx, 5)).and(code.ret())));
    assert!(!has_second(|code| code.cdq().and(code.idiv(ecx)).and(code.ret())));
    assert!(!has_second(|code| code.mov(edx, 1).and(code.add(eax, edx)).and(code.ret())));
    assert!(!has_second(|code| code.sub(edx, eax).and(code.sete(al)).and(code.ret())));
}

#[test]
fn the_balance_of_the_stack_shows_what_callees_pop() {
    let mixed: Writer = |code| {
        code.push(esi)?;
        code.push(1)?;
        code.push(2)?;
        code.call(esi)?;
        code.push(eax)?;
        code.call(edi)?;
        code.push(eax)?;
        code.call(edi)?;
        code.add(esp, 8)?;
        code.pop(esi)?;
        code.ret()
    };
    assert_eq!(pops(Format::Pe, mixed), [8, 0, 0]);
    let framed: Writer = |code| {
        code.push(ebp)?;
        code.mov(ebp, esp)?;
        code.push(ecx)?;
        code.push(dword_ptr(ebp + 8))?;
        code.call(esi)?;
        code.leave()?;
        code.ret()
    };
    assert_eq!(pops(Format::Pe, framed), [4]);
    assert_eq!(pops(Format::Elf, framed), [0]);
    let returns_struct: Writer =
        |code| code.push(1).and(code.push(2)).and(code.call(esi)).and(code.pop(ecx)).and(code.ret());
    assert_eq!(pops(Format::Elf, returns_struct), [4]);
}

#[test]
fn a_crash_reporter_takes_no_arguments_in_the_registers_that_it_copies() {
    let reporter: Writer = |code| {
        [ebx, esi, edi].into_iter().zip(0..).try_for_each(|(it, index)| code.mov(dword_ptr(0x5000 + 4 * index), it))?;
        code.ret()
    };
    assert_eq!(summary(Format::Pe, 32, &[reporter]).reads, 0);
    let setter: Writer = |code| code.mov(dword_ptr(0x5000), esi).and(code.ret());
    assert_eq!(summary(Format::Pe, 32, &[setter]).reads, super::set_of(&[6]));
}
