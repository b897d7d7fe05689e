//! A small packer of our own, and the ways in which its loader can be made awkward.

use super::{Unpacked, is_packed, unpack};
use crate::emulate::windows_tests::{Assembled, BASE, Program, call_import, section};
use crate::{Ending, Image, Invocation};
use iced_x86::code_asm::*;

const TEXT: u64 = section(0);
const DATA: u64 = section(1);
const LOADER: u64 = section(2);
/// In the loader's section: the encrypted code, two names, and a stub or handler.
const PAYLOAD: u64 = LOADER + 0x400;
const NAMES: u64 = LOADER + 0x600;
const HELPER: u64 = LOADER + 0x700;
const KEY: u8 = 0x5a;
const ENTRY: u64 = TEXT + 0x10;
const IMPORTS: [&str; 4] = ["LoadLibraryA", "GetProcAddress", "MessageBoxA", "Unheard"];

#[derive(Clone, Copy, PartialEq)]
enum Trick {
    None,
    /// The loader goes on in the handler of a fault.
    Fault,
    /// The slot holds the address of a wrapper.
    Wrapper,
    /// The program calls a stub, and has no slot.
    Stub,
    /// The loader calls this import before it ends.
    Calls(usize),
}

/// A 32-bit program that exits with 42 through a function that its loader looks up.
fn packed(trick: Trick) -> Assembled<Image> {
    let mut program = Program::new(32, &IMPORTS);
    let mut code = CodeAssembler::new(32)?;
    code.db(&[0xcc; 0x10])?;
    code.push(42)?;
    if trick == Trick::Stub {
        code.push(eax)?;
        code.call(HELPER)?;
    } else {
        code.call(dword_ptr(DATA))?;
    }
    let payload: Vec<u8> = code.assemble(TEXT)?.iter().map(|byte| byte ^ KEY).collect();
    program.put(PAYLOAD, &payload);
    program.put(NAMES, b"kernel32\0\0\0\0\0\0\0\0ExitProcess\0");
    program.write(LOADER, |code| {
        let mut decrypt = code.create_label();
        code.pushad()?;
        if trick == Trick::Fault {
            code.push(HELPER as u32)?;
            code.push(dword_ptr(0).fs())?;
            code.mov(dword_ptr(0).fs(), esp)?;
            code.ud2()?;
            code.pop(dword_ptr(0).fs())?;
            code.pop(eax)?;
        }
        code.mov(ecx, payload.len() as u32)?;
        code.set_label(&mut decrypt)?;
        code.mov(al, byte_ptr(ecx + (PAYLOAD - 1)))?;
        code.xor(al, i32::from(KEY))?;
        code.mov(byte_ptr(ecx + (TEXT - 1)), al)?;
        code.loop_(decrypt)?;
        code.push(NAMES as u32)?;
        call_import(code, 0)?;
        code.push(NAMES as u32 + 16)?;
        code.push(eax)?;
        call_import(code, 1)?;
        match trick {
            Trick::Wrapper | Trick::Stub => {
                code.not(eax)?;
                code.mov(dword_ptr(HELPER + 0x80), eax)?;
                code.mov(dword_ptr(DATA), HELPER as u32)?;
            }
            _ => code.mov(dword_ptr(DATA), eax)?,
        }
        if let Trick::Calls(index) = trick {
            [0, 0, NAMES as u32, 0].into_iter().try_for_each(|argument| code.push(argument))?;
            call_import(code, index)?;
        }
        code.popad()?;
        code.jmp(ENTRY)
    })?;
    program.write(HELPER, |code| {
        if trick == Trick::Fault {
            // Moves the context's `Eip` past the fault, and goes on.
            code.mov(ecx, dword_ptr(esp + 12))?;
            code.add(dword_ptr(ecx + 0xb8), 2)?;
            code.xor(eax, eax)?;
            return code.ret();
        } else if trick == Trick::Stub {
            code.pop(dword_ptr(esp))?;
        }
        code.push(dword_ptr(HELPER + 0x80))?;
        code.not(dword_ptr(esp))?;
        code.ret()
    })?;
    Ok(program.image(LOADER))
}

fn unpacked(trick: Trick) -> Unpacked {
    let image = packed(trick).unwrap();
    assert!(is_packed(&image));
    unpack(&image, 1_000_000, &mut |_| {}).unwrap()
}

#[test]
fn an_unpacked_file_starts_at_the_program_and_runs_without_its_loader() {
    for (trick, restored_uses) in [(Trick::None, 0), (Trick::Fault, 0), (Trick::Wrapper, 1), (Trick::Stub, 1)] {
        let unpacked = unpacked(trick);
        assert_eq!((unpacked.entry, &unpacked.stop, unpacked.restored_uses), (Some(ENTRY), &None, restored_uses));
        let image = Image::parse(&unpacked.file).unwrap();
        assert!(unpacked.was_packed && !is_packed(&image) && image.base() == BASE);
        assert_eq!(image.read(ENTRY + 2, 2), Some(0x15ff), "the call goes through a slot");
        assert_eq!(crate::run(&image, &Invocation::default(), 1_000_000).unwrap().ending, Ending::Exited(42));
    }
}

#[test]
fn a_loader_that_stops_gives_its_cause_its_last_calls_and_what_it_had_unpacked() {
    for (index, cause) in [(2, "it shows the message \"kernel32\""), (3, "the import Unheard has no model")] {
        let unpacked = unpacked(Trick::Calls(index));
        assert_eq!((unpacked.entry, unpacked.stop.as_deref()), (None, Some(cause)));
        assert!(unpacked.last_calls.iter().any(|call| call.contains("\"ExitProcess\"")), "{:?}", unpacked.last_calls);
        assert_eq!(unpacked.image.read(ENTRY, 2), Some(0x2a6a), "push 42");
    }
}

#[test]
fn a_start_that_the_loader_has_run_is_written_back() {
    let mut program = Program::new(32, &["ExitProcess"]);
    let mut code = CodeAssembler::new(32).unwrap();
    // The rest of the first function needs a register, a local and a pointer to that.
    code.add(ebx, dword_ptr(ebp - 4)).and_then(|()| code.push(ebx)).and_then(|()| call_import(&mut code, 0)).unwrap();
    let payload = code.assemble(DATA).unwrap();
    program.put(PAYLOAD, &payload);
    let loader = |code: &mut CodeAssembler| {
        code.mov(byte_ptr(TEXT), 0xc3)?;
        code.mov(esi, PAYLOAD as u32)?;
        code.mov(edi, DATA as u32)?;
        code.mov(ecx, payload.len() as u32)?;
        code.rep().movsb()?;
        code.push(ebp)?;
        code.mov(ebp, esp)?;
        code.push(40)?;
        code.mov(ebx, 2)?;
        code.jmp(DATA)
    };
    program.write(LOADER, loader).unwrap();
    let unpacked = unpack(&program.image(LOADER), 1_000_000, &mut |_| {}).unwrap();
    let image = Image::parse(&unpacked.file).unwrap();
    assert_eq!((unpacked.stop, unpacked.entry), (None, image.entry()));
    assert!(unpacked.entry > Some(LOADER + 0xfff));
    assert_eq!(crate::run(&image, &Invocation::default(), 1_000_000).unwrap().ending, Ending::Exited(42));
}

#[test]
fn a_lift_unpacks_by_itself() {
    let image = packed(Trick::Stub).unwrap();
    let lifted = crate::lift(&image, &crate::Options::at(format!("{ENTRY:#x}"))).unwrap();
    assert!(lifted.to_c().contains("ExitProcess(42)"), "{}", lifted.to_c());
    assert!(lifted.report().assumptions.iter().any(|assumption| assumption.kind == "unpacked"));
}

#[test]
fn a_plain_program_is_not_unpacked() {
    let mut program = Program::new(32, &[]);
    program.write(TEXT, |code| code.ret()).unwrap();
    let image = program.image(TEXT);
    assert!(!is_packed(&image));
    assert!(matches!(unpack(&image, 1_000_000, &mut |_| {}), Err(crate::Error::CannotUnpack(_))));
}
