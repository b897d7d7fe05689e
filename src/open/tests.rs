//! Each way that bytes get into an image, on the fixtures and on changed copies of them.

use crate::image::{FileLimits, System};
use crate::xref::Xref;
use crate::{Error, Image};
use iced_x86::code_asm::*;

const ELF64: &[u8] = include_bytes!("../../tests/fixtures/elf64.bin");
const PE32: &[u8] = include_bytes!("../../tests/fixtures/pe32.bin");
const PE64: &[u8] = include_bytes!("../../tests/fixtures/pe64.bin");

fn word(file: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize
}

fn set(file: &mut [u8], at: usize, value: usize) {
    file[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
}

/// Numbers, each with its size in bytes.
fn packed(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().chain([0; 100]).take(size)).collect()
}

fn bytes(image: &Image, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let mapped = image.read_into(address, &mut bytes);
    bytes[..mapped].to_vec()
}

fn code_of(image: &Image, function: &str) -> Vec<u8> {
    bytes(image, image.resolve(function).unwrap(), 16)
}

fn optional_header(file: &[u8]) -> usize {
    word(file, 0x3c) + 24
}

fn first_section(file: &[u8]) -> usize {
    optional_header(file) + (word(file, optional_header(file) - 4) & 0xffff)
}

/// All of a module as it lies in memory.
fn memory_of(image: &Image) -> Vec<u8> {
    let mut memory = vec![0; (image.segments().last().unwrap().range.end - image.base()) as usize];
    for segment in image.segments() {
        image.read_into(segment.range.start, &mut memory[(segment.range.start - image.base()) as usize..]);
    }
    memory
}

fn slot_of(image: &Image, import: &str) -> u64 {
    let address = image.import_named(import).unwrap().address;
    *image.relocated_words().iter().find(|&&slot| image.read(slot, image.bits() / 8) == Some(address)).unwrap()
}

fn import_in(image: &Image, slot: u64) -> &str {
    &image.import_at(image.read(slot, image.bits() / 8).unwrap()).unwrap().name
}

#[test]
fn a_pe_file_is_read_as_windows_reads_it() {
    let (section, whole) = (first_section(PE64), Image::parse(PE64).unwrap());
    for (at, value) in [
        (optional_header(PE64) + 108, 0xdfff_ddde),
        (section + 16, 1),
        (section + 20, word(PE64, section + 20) + 0x1ff),
    ] {
        let mut file = PE64.to_vec();
        set(&mut file, at, value);
        assert_eq!(code_of(&Image::parse(file).unwrap(), "look_up"), code_of(&whole, "look_up"), "{at:#x}");
    }
}

#[test]
fn a_pe_file_saved_from_memory_is_told_from_one_with_an_overlay() {
    for file in [PE32, PE64] {
        let whole = Image::parse(file).unwrap();
        let mut overlaid = file.to_vec();
        overlaid.resize(memory_of(&whole).len(), 0);
        for (file, is_dump) in [(memory_of(&whole), true), (overlaid, false)] {
            let image = Image::parse(file).unwrap();
            assert_eq!(image.listed().is_dump, is_dump);
            assert_eq!(bytes(&image, whole.entry().unwrap(), 32), bytes(&whole, whole.entry().unwrap(), 32));
            assert_eq!(import_in(&image, slot_of(&whole, "abs")), "abs");
        }
    }
}

#[test]
fn an_elf_segment_reaches_to_the_end_of_its_page() {
    let (mut file, whole) = (ELF64.to_vec(), Image::parse(ELF64).unwrap());
    let is_code = |header: &usize| word(ELF64, *header) == 1 && word(ELF64, header + 4) & 1 != 0;
    let header = (word(ELF64, 32)..).step_by(56).find(is_code).unwrap();
    set(&mut file, header + 32, 1);
    set(&mut file, header + 40, 1);
    assert_eq!(code_of(&Image::parse(file).unwrap(), "look_up"), code_of(&whole, "look_up"));
}

/// Each module is an address, a size and a path.
fn minidump(modules: &[(u64, usize, &str)], memory: &[(u64, &[u8])]) -> Vec<u8> {
    let (system, list) = (68, 72);
    let ranges = list + 4 + 108 * modules.len() as u64;
    let names = ranges + 16 + 16 * memory.len() as u64;
    let mut file = packed(&[(0x504d_444d, 4), (0xa793, 4), (3, 4), (32, 20)]);
    file.extend([(7, system), (4, list), (9, ranges)].iter().flat_map(|&(kind, at)| packed(&[(kind, 8), (at, 4)])));
    file.extend(packed(&[(9, 4), (modules.len() as u64, 4)]));
    let mut paths = Vec::new();
    for &(address, size, path) in modules {
        file.extend(packed(&[(address, 8), (size as u64, 12), (names + paths.len() as u64, 88)]));
        paths.extend(packed(&[(2 * path.len() as u64, 4)]).into_iter().chain(path.bytes().flat_map(|it| [it, 0])));
    }
    file.extend(packed(&[(memory.len() as u64, 8), (names + paths.len() as u64, 8)]));
    file.extend(memory.iter().flat_map(|&(address, bytes)| packed(&[(address, 8), (bytes.len() as u64, 8)])));
    file.extend(paths.iter().chain(memory.iter().flat_map(|(_, bytes)| *bytes)));
    file
}

#[test]
fn a_minidump_gives_its_modules_heap_and_imports() {
    const LIBRARY: u64 = 0x7ffb_0000_0000;
    const HEAP: u64 = 0x1f0_0000;
    let program = Image::parse(PE64).unwrap();
    let (memory, base) = (memory_of(&program), program.base());
    let modules = [(base, memory.len(), r"C:\a.exe"), (LIBRARY, memory.len(), r"C:\WINDOWS\System32\b.dll")];
    let file = minidump(&modules, &[(HEAP, b"state"), (base, &memory), (LIBRARY, &memory)]);
    let image = Image::parse(&file).unwrap();
    assert_eq!((image.bits(), image.system(), image.entry()), (64, System::Windows, None));
    assert_eq!(image.resolve("entry").ok(), program.entry());
    assert_eq!(code_of(&image, "look_up"), code_of(&program, "look_up"));
    assert_eq!(import_in(&image, slot_of(&program, "abs")), "abs");
    assert!(image.is_writable(HEAP) && bytes(&image, HEAP, 8) == b"state");
    let exported = LIBRARY + (program.resolve("look_up").unwrap() - base);
    assert_eq!((&*image.import_at(exported).unwrap().name, image.read(exported, 1)), ("look_up", None));
    (0..file.len()).step_by(7).take(100).for_each(|length| _ = Image::parse(&file[..length]));

    let small = Image::parse(minidump(&modules[..1], &[(HEAP, b"state")])).unwrap();
    assert_eq!(small.resolve(&format!("{base:x}")), Err(Error::Undumped(base)));
    let filled = small.with_memory(base, PE64, FileLimits::default()).unwrap();
    assert_eq!(code_of(&filled, "look_up"), code_of(&program, "look_up"));
}

#[test]
fn a_core_lacks_its_code_until_the_program_is_mapped() {
    let program = Image::parse(ELF64).unwrap();
    let (base, memory) = (program.base() + 0x5555_0000_0000, memory_of(&program));
    let moved = |address: u64| address - program.base() + base;
    let (look_up, end) = (moved(program.resolve("look_up").unwrap()), base + memory.len() as u64);
    let mut note = packed(&[(5, 4), (44, 4), (0x4649_4c45, 4), (0x4552_4f43, 8)]);
    note.extend(packed(&[(1, 8), (0x1000, 8), (base, 8), (end, 16), (0x612f, 4)]));
    // The page of code has a size in memory, and no bytes.
    let (code, after) = (look_up & !0xfff, (look_up | 0xfff) + 1);
    let stored = |start: u64, end: u64| {
        [(1, 4), (6, 4), (0x1000 + start - base, 8), (start, 16), (end - start, 8), (end - start, 16)]
    };
    let mut file = ELF64[..64].to_vec();
    (file[16], file[32], file[56]) = (4, 64, 4);
    file.extend(packed(&[(4, 8), (64 + 4 * 56, 24), (note.len() as u64, 16), (4, 8)]));
    file.extend(packed(&[stored(base, code), stored(after, end)].concat()));
    file.extend(packed(&[(1, 4), (5, 12), (code, 24), (0x1000, 16)]));
    file.extend(note);
    file.resize(0x1000, 0);
    file.extend(memory);
    let core = Image::parse(file).unwrap();
    assert_eq!(core.resolve(&format!("{look_up:x}")), Err(Error::Undumped(look_up)));
    assert_eq!(import_in(&core, moved(slot_of(&program, "abs"))), "abs");
    let filled = core.with_memory(base, ELF64, FileLimits::default()).unwrap();
    assert_eq!((filled.resolve("look_up"), code_of(&filled, "look_up")), (Ok(look_up), code_of(&program, "look_up")));
    assert_eq!(filled.undumped_at(look_up), None);
}

#[test]
fn added_bytes_replace_and_extend_what_is_there() {
    let image = Image::raw([1, 2, 3, 4], 0x1000, 32).unwrap();
    let added = image.with_memory(0x1002, [7, 8, 9], FileLimits::default()).unwrap();
    assert_eq!([bytes(&image, 0x1000, 8), bytes(&added, 0x1000, 8)], [&[1, 2, 3, 4][..], &[1, 2, 7, 8, 9]]);
    assert!(image.with_memory(0xffff_ffff, [1, 2], FileLimits::default()).is_err());
}

#[test]
fn raw_code_that_reads_the_windows_thread_block_is_for_windows() {
    for (bits, code, system) in [
        (32, &[0x64, 0xa1, 0x30, 0, 0, 0][..], System::Windows),
        (32, &[0x31, 0xc9, 0x64, 0x8b, 0x41, 0x30], System::Windows),
        (32, &[0x65, 0xa1, 0x14, 0, 0, 0], System::Linux),
        (64, &[0x65, 0x48, 0x8b, 0x04, 0x25, 0x60, 0, 0, 0], System::Windows),
        (64, &[0x64, 0x48, 0x8b, 0x04, 0x25, 0x28, 0, 0, 0], System::Linux),
    ] {
        assert_eq!(Image::raw(code, 0x1000, bits).unwrap().system(), system, "{code:x?}");
    }
}

#[test]
fn main_is_found_from_the_start_up_code() {
    use crate::Format::{Elf, Pe};
    use crate::emulate::tests::{DATA, Writer, function, program};
    let hands_over: Writer = |code| {
        code.pop(rsi)?;
        code.mov(edi, function(2) as u32)?;
        code.call(function(1))
    };
    let calls: Writer = |code| {
        code.call(function(1))?;
        code.push(eax)?;
        code.push(dword_ptr(DATA))?;
        code.push(dword_ptr(DATA + 4))?;
        code.call(function(2))?;
        code.mov(esi, eax)?;
        code.ret()
    };
    for (format, bits, start) in [(Elf, 64, hands_over), (Pe, 32, calls)] {
        let image = super::with_main(program(format, bits, &[], &[start, |code| code.ret(), |code| code.ret()]));
        let main = image.functions().next().unwrap();
        assert_eq!((&*main.name, main.address), ("main", function(2)));
        assert_eq!(Xref::of_what_is_there(&image).function_at(function(2)), Some(function(2)));
    }
}
