//! Finding protected functions with no symbols.

use crate::support::fixture;
use crate::virtualizer::{Dispatch, ENTRY, Protection, executable, protect, random_program};
use iced_x86::code_asm::*;
use unvirt::{CandidateKind, Image, scan};

#[test]
fn each_protection_is_found_and_named() {
    for (dispatch, reason) in [
        (Dispatch::Switch, "back to one computed jump"),
        (Dispatch::IfChain, "chain of comparisons"),
        (Dispatch::Threaded, "threaded"),
        (Dispatch::Calls, "call dispatch"),
        (Dispatch::Encrypted, "threaded"),
    ] {
        for bits in [32, 64] {
            let random = &mut fastrand::Rng::with_seed(bits.into());
            let file = protect(&random_program(bits, 10, random), Protection::plain(dispatch), random);
            let found = scan(&Image::parse(file).unwrap());
            let is_right = found.first().is_some_and(|best| best.address == ENTRY && best.reasons[0].contains(reason));
            assert!(is_right, "{dispatch:?} {bits}: {found:?}");
        }
    }
}

#[test]
fn a_function_ranks_above_its_vm_entry() -> Result<(), IcedError> {
    let mut code = CodeAssembler::new(32)?;
    let [mut function, mut entry] = [(); 2].map(|()| code.create_label());
    code.call(function)?;
    code.ret()?;
    code.set_label(&mut function)?;
    code.push(0x1234_5678)?;
    code.call(entry)?;
    code.set_label(&mut entry)?;
    code.pushad()?;
    code.pushfd()?;
    code.jmp(esi)?;
    let found = scan(&Image::parse(executable(32, &code.assemble(ENTRY)?)).unwrap());
    assert_eq!((found[0].address, found[0].kind), (ENTRY + 6, CandidateKind::Function));
    assert_eq!((found[1].address, found[1].kind), (ENTRY + 16, CandidateKind::VmEntry));
    Ok(())
}

#[test]
fn plain_code_and_noise_are_not_listed() {
    for name in ["elf32", "elf64", "pe32", "pe64", "macho64"] {
        assert_eq!(scan(&Image::parse(fixture(name)).unwrap()), [], "{name}");
    }
    let mut random = fastrand::Rng::with_seed(0);
    let noise: Vec<u8> = (0..1 << 18).map(|_| random.u8(..)).collect();
    assert_eq!(scan(&Image::raw(noise, 0x1000, 64).unwrap()), []);
}
