use super::*;
use crate::Format;
use crate::emulate::tests::{CODE, DATA, Writer, function, program};
use iced_x86::code_asm::*;

const RETURNS: Writer = |code| code.ret();
const LOOP: Writer = |code| {
    code.call(function(1))?;
    code.jmp(CODE)
};
const STEP: Writer = |code| {
    for bit in 0..4 {
        let mut next = code.create_label();
        code.test(edi, 1 << bit)?;
        code.jz(next)?;
        code.call(function(2 + bit))?;
        code.set_label(&mut next)?;
    }
    code.ret()
};

fn with_step(caller: Writer) -> Image {
    program(Format::Elf, 64, &[], &[caller, STEP, RETURNS, RETURNS, RETURNS, RETURNS])
}

#[test]
fn a_loop_is_listed_for_the_step_that_it_calls() {
    let found = scan(&with_step(LOOP));
    assert_eq!(found.iter().map(|it| it.address).collect::<Vec<_>>(), [CODE]);
    assert!(found[0].reasons[0].contains("4 handlers by testing bits"), "{found:?}");
    let once = with_step(|code| code.call(function(1)).and_then(|()| code.ret()));
    assert_eq!(scan(&once), []);
    assert_eq!(once.unnamed_functions(), (0..6).map(function).collect::<Vec<_>>());
}

#[test]
fn the_loop_over_initialisers_is_no_dispatch() {
    let walks: Writer = |code| {
        code.call(qword_ptr(rax * 8 + DATA))?;
        code.jmp(CODE)
    };
    for (initialisers, count) in [(&[][..], 1), (&[function(1)], 0)] {
        let mut image = program(Format::Elf, 64, initialisers, &[walks, RETURNS]);
        image.patch(DATA, &function(1).to_le_bytes().repeat(4));
        assert_eq!(scan(&image).len(), count);
    }
}
