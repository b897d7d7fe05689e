//! Small PE files for tests, and the tests of the Windows process.

use super::dll;
use crate::{Ending, Image, Invocation};
use iced_x86::code_asm::*;

pub const BASE: u64 = 0x40_0000;
const SECTIONS: [(&str, u32); 4] =
    [(".text", 0xe000_0020), (".data", 0xc000_0040), (".extra", 0xe000_0020), (".idata", 0x4000_0040)];
const TEXT: u64 = section(0);
const DATA: u64 = section(1);
const HANDLER: u64 = TEXT + 0x400;
const SLOTS: u64 = section(3) + 0x100;

pub type Assembled<T = ()> = Result<T, IcedError>;

pub const fn section(index: u64) -> u64 {
    BASE + 0x1000 * (index + 1)
}

pub fn call_import(code: &mut CodeAssembler, index: usize) -> Assembled {
    let slot = SLOTS + index as u64 * u64::from(code.bitness() / 8);
    if code.bitness() == 64 { code.call(qword_ptr(slot)) } else { code.call(dword_ptr(slot)) }
}

/// A file that is laid out as its memory is, and imports from kernel32.
pub struct Program {
    bits: u8,
    file: Vec<u8>,
}

impl Program {
    pub fn new(bits: u8, imports: &[&str]) -> Program {
        let mut program = Program { bits, file: vec![0; (section(4) - BASE) as usize] };
        let (directories, names) = (BASE + if bits == 64 { 0x108 } else { 0xf8 }, SLOTS + 0x100);
        program.put(BASE, &dll::headers(BASE, 0, bits));
        // Four sections, a program and no DLL, its size, no exports, and its imports.
        program.put(BASE + 0x86, &[4, 0]);
        program.put(BASE + 0x96, &[0x03, 0x01]);
        program.put_words(BASE + 0xd0, &[section(4) - BASE]);
        program.put_words(directories, &[0, 0, section(3) - BASE, 40]);
        for (index, (name, flags)) in (0..).zip(SECTIONS) {
            let (header, start) = (directories + 128 + 40 * index, section(index) - BASE);
            program.put(header, format!("{name:\0<8}").as_bytes());
            program.put_words(header + 8, &[0x1000, start, 0x1000, start, 0, 0, 0, flags.into()]);
        }
        program.put_words(section(3) + 12, &[names - BASE, SLOTS - BASE]);
        program.put(names, b"kernel32.dll");
        for (index, name) in (0..).zip(imports) {
            let hint = names + 0x80 * (index + 1);
            program.put_words(SLOTS + index * u64::from(bits / 8), &[hint - BASE]);
            program.put(hint + 2, name.as_bytes());
        }
        program
    }

    pub fn put(&mut self, address: u64, bytes: &[u8]) {
        self.file[(address - BASE) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn put_words(&mut self, address: u64, words: &[u64]) {
        self.put(address, &words.iter().flat_map(|&word| (word as u32).to_le_bytes()).collect::<Vec<_>>());
    }

    pub fn write(&mut self, address: u64, write: impl FnOnce(&mut CodeAssembler) -> Assembled) -> Assembled {
        let mut code = CodeAssembler::new(self.bits.into())?;
        write(&mut code)?;
        self.put(address, &code.assemble(address)?);
        Ok(())
    }

    pub fn image(mut self, entry: u64) -> Image {
        self.put_words(BASE + 0xa8, &[entry - BASE]);
        Image::parse(self.file).unwrap()
    }

    fn ending(self) -> Ending {
        crate::run(&self.image(TEXT), &Invocation::default(), 1_000_000).unwrap().ending
    }
}

fn push_all(code: &mut CodeAssembler, arguments: &[u64]) -> Assembled {
    arguments.iter().rev().try_for_each(|&argument| code.push(argument as u32))
}

#[test]
fn the_peb_lists_kernel32_whose_export_table_agrees_with_the_import_slots() -> Assembled {
    let mut program = Program::new(32, &["AddAtomA"]);
    program.write(TEXT, |code| {
        let mut next = code.create_label();
        code.mov(ebx, dword_ptr(0x30).fs())?;
        // The third module in the order of memory, and its export directory.
        [0xc, 0x14, 0, 0, 0x10].into_iter().try_for_each(|offset| code.mov(ebx, dword_ptr(ebx + offset)))?;
        code.mov(edx, dword_ptr(ebx + 0x3c))?;
        code.mov(edx, dword_ptr(ebx + edx + 0x78))?;
        code.add(edx, ebx)?;
        code.mov(esi, dword_ptr(edx + 0x20))?;
        code.add(esi, ebx)?;
        code.mov(ecx, -1)?;
        code.set_label(&mut next)?;
        code.inc(ecx)?;
        code.mov(eax, dword_ptr(esi + ecx * 4))?;
        code.cmp(dword_ptr(ebx + eax + 3), u32::from_le_bytes(*b"Atom"))?;
        code.jne(next)?;
        for (table, scale) in [(0x24, 2), (0x1c, 4)] {
            code.mov(eax, dword_ptr(edx + table))?;
            code.add(eax, ebx)?;
            if scale == 2 {
                code.movzx(ecx, word_ptr(eax + ecx * 2))
            } else {
                code.add(ebx, dword_ptr(eax + ecx * 4))
            }?;
        }
        code.lea(eax, ptr(ebx + 7))?;
        code.sub(eax, dword_ptr(SLOTS))?;
        code.ret()
    })?;
    assert_eq!(program.ending(), Ending::Exited(7));
    Ok(())
}

#[test]
fn each_fault_reaches_the_chain_of_handlers_with_its_code() -> Assembled {
    type Fault = fn(&mut CodeAssembler) -> Assembled;
    let faults: [(Fault, u32); 6] = [
        (|code| code.inc(byte_ptr(SLOTS)), 0xc000_0005),
        (|code| code.int3(), 0x8000_0003),
        (|code| code.div(dword_ptr(DATA)), 0xc000_0094),
        (|code| code.in_(eax, dx), 0xc000_0096),
        (|code| code.ud2(), 0xc000_001d),
        (|code| code.push(0x302).and(code.popfd()).and(code.nop()), 0x8000_0004),
    ];
    for (fault, status) in faults {
        let mut program = Program::new(32, &["ExitProcess"]);
        program.write(TEXT, |code| {
            code.push(HANDLER as u32)?;
            code.push(dword_ptr(0).fs())?;
            code.mov(dword_ptr(0).fs(), esp)?;
            fault(code)
        })?;
        program.write(HANDLER, |code| {
            code.mov(eax, dword_ptr(esp + 4))?;
            code.push(dword_ptr(eax))?;
            call_import(code, 0)
        })?;
        assert_eq!(program.ending(), Ending::Exited(status));
    }
    Ok(())
}

#[test]
fn a_vectored_handler_changes_the_context_of_a_64_bit_program() -> Assembled {
    let mut program = Program::new(64, &["AddVectoredExceptionHandler"]);
    program.write(TEXT, |code| {
        code.sub(rsp, 40)?;
        code.mov(edx, HANDLER as u32)?;
        call_import(code, 0)?;
        code.ud2()?;
        code.add(rsp, 40)?;
        code.ret()
    })?;
    program.write(HANDLER, |code| {
        code.mov(rcx, qword_ptr(rcx + 8))?;
        code.add(qword_ptr(rcx + 0xf8), 2)?;
        code.mov(qword_ptr(rcx + 0x78), 9)?;
        code.mov(eax, -1)?;
        code.ret()
    })?;
    assert_eq!(program.ending(), Ending::Exited(9));
    Ok(())
}

#[test]
fn a_page_keeps_to_the_protection_that_it_was_given() -> Assembled {
    let mut program = Program::new(32, &["VirtualProtect"]);
    program.write(TEXT, |code| {
        code.inc(byte_ptr(DATA))?;
        push_all(code, &[DATA, 1, 2, section(2)])?;
        call_import(code, 0)?;
        code.jmp(HANDLER)
    })?;
    program.write(HANDLER, |code| code.inc(byte_ptr(DATA)))?;
    let cause = format!("nothing handles an access violation (0xc0000005) at {HANDLER:#x}");
    assert_eq!(program.ending(), Ending::Killed { signal: 11, cause });
    Ok(())
}

#[test]
fn a_thread_runs_while_another_waits_for_it() -> Assembled {
    let mut program = Program::new(32, &["CreateThread", "WaitForSingleObject"]);
    program.write(TEXT, |code| {
        push_all(code, &[0, 0, HANDLER, 5, 0, 0])?;
        call_import(code, 0)?;
        code.push(-1)?;
        code.push(eax)?;
        call_import(code, 1)?;
        code.mov(eax, dword_ptr(DATA))?;
        code.ret()
    })?;
    program.write(HANDLER, |code| code.push(dword_ptr(esp + 4)).and(code.pop(dword_ptr(DATA))).and(code.ret_1(4)))?;
    assert_eq!(program.ending(), Ending::Exited(5));
    Ok(())
}

#[test]
fn the_streams_of_the_cpp_library_read_and_write_numbers() -> Assembled {
    let imports = [
        "?cin@std@@3V?$basic_istream@DU?$char_traits@D@std@@@1@A",
        "?cout@std@@3V?$basic_ostream@DU?$char_traits@D@std@@@1@A",
        "??5?$basic_istream@DU?$char_traits@D@std@@@std@@QAEAAV01@AAH@Z",
        "??6?$basic_ostream@DU?$char_traits@D@std@@@std@@QAEAAV01@H@Z",
    ];
    let mut program = Program::new(32, &imports);
    program.write(TEXT, |code| {
        code.push(DATA as u32)?;
        code.mov(ecx, dword_ptr(SLOTS))?;
        call_import(code, 2)?;
        code.neg(dword_ptr(DATA))?;
        code.push(dword_ptr(DATA))?;
        code.mov(ecx, dword_ptr(SLOTS + 4))?;
        call_import(code, 3)?;
        code.ret()
    })?;
    let invocation = Invocation { stdin: b" 42\n".to_vec(), ..Invocation::default() };
    assert_eq!(crate::run(&program.image(TEXT), &invocation, 1_000_000).unwrap().stdout, b"-42");
    Ok(())
}

/// Code in another section that doubles `ebx` into the parent's frame, reads the clock for nothing, and returns.
fn marked() -> Assembled<Image> {
    let mut program = Program::new(32, &[]);
    program.write(TEXT, |code| code.mov(edx, esi).and(code.xor(eax, eax)).and(code.ret()))?;
    program.write(section(2), |code| {
        code.rdtsc()?;
        code.lea(esi, ptr(ebx + ebx))?;
        code.mov(dword_ptr(ebp - 8), esi)?;
        code.push(TEXT as u32)?;
        code.ret()
    })?;
    Ok(program.image(TEXT))
}

#[test]
fn a_region_has_its_live_registers_as_inputs_and_outputs() -> Assembled {
    let mut options = crate::Options::at(format!("{:#x}", section(2)));
    options.region = true;
    let lifted = crate::lift(&marked()?, &options).unwrap();
    let names: Vec<&str> = lifted.function().declarations.parameters.iter().map(|it| it.name.as_str()).collect();
    assert_eq!(names, ["ebx", "ebp", "esi_out"], "{}", lifted.to_c());
    assert!(lifted.is_complete() && !lifted.failed_check() && !lifted.to_c().contains("rdtsc"), "{}", lifted.to_c());
    Ok(())
}
