use super::fate::Handover;
use super::*;
use crate::Format;
use crate::emulate::tests::{CODE, DATA, Writer, function, import, program};
use iced_x86::code_asm::*;

const SLOT: u64 = DATA + 0x800;

fn image(bits: u8, functions: &[Writer]) -> Image {
    let mut image = program(Format::Elf, bits, &[], functions);
    image.patch(SLOT, &import("puts").to_le_bytes());
    image
}

/// Each reference to the first bytes of data: its offset there, its access, and whether it is indexed.
fn summary(image: &Image) -> Vec<(u64, Access, bool)> {
    let uses = Xref::of_what_is_there(image).uses(&(DATA..DATA + 0x100));
    uses.references.iter().map(|it| (it.target - DATA, it.access, it.is_indexed)).collect()
}

fn fate(bits: u8, functions: &[Writer]) -> Fate {
    Xref::of_what_is_there(&image(bits, functions)).fate(CODE, &|_| false)
}

#[test]
fn reads_writes_and_addresses_are_told_apart() {
    let image = image(
        64,
        &[
            |code| {
                code.mov(eax, dword_ptr(DATA))?;
                code.inc(dword_ptr(DATA + 4))?;
                code.call(function(1))?;
                code.ret()
            },
            |code| {
                code.mov(byte_ptr(rax + (DATA + 8)), cl)?;
                code.mov(edi, (DATA + 0x20) as u32)?;
                code.ret()
            },
        ],
    );
    let expected =
        [(0, Access::Read, false), (4, Access::Write, false), (8, Access::Write, true), (32, Access::Address, false)];
    assert_eq!(summary(&image), expected);
    let xref = Xref::of_what_is_there(&image);
    let straddling = xref.uses(&(DATA + 7..DATA + 9)).references;
    assert_eq!(straddling.iter().map(|it| it.function).collect::<Vec<_>>(), [CODE, function(1)]);
    assert_eq!(xref.calls_to(function(1)), xref.calls_from(&(CODE..function(1))));
    assert_eq!(xref.calls_to(function(1)).len(), 1);
    let bounds = xref.object_around(DATA + 5).unwrap();
    assert_eq!((bounds.narrow, bounds.wide), (DATA + 4..DATA + 8, DATA..DATA + 8));
}

#[test]
fn the_table_register_of_32_bit_code_is_followed_past_an_early_return() {
    let user: Writer = |code| {
        let mut later = code.create_label();
        code.call(function(1))?;
        code.add(ebx, (SLOT - CODE - 5) as u32)?;
        code.jz(later)?;
        code.mov(eax, dword_ptr(ebx - 0x800))?;
        code.pop(ebx)?;
        code.mov(dword_ptr(ebx - 0x7f0), eax)?;
        code.ret()?;
        code.set_label(&mut later)?;
        code.mov(dword_ptr(ebx + ecx * 4 - 0x7fc), eax)?;
        code.ret()
    };
    let reader: Writer = |code| code.db(&[0x8b, 0x1c, 0x24, 0xc3]);
    assert_eq!(summary(&image(32, &[user, reader])), [(0, Access::Read, false), (4, Access::Write, true)]);
}

#[test]
fn junk_after_a_jump_hides_nothing() {
    let hidden: Writer = |code| {
        code.db(&[0xeb, 0x01, 0xb8])?;
        code.inc(dword_ptr(DATA))?;
        code.ret()
    };
    assert_eq!(summary(&image(32, &[hidden])), [(0, Access::Write, false)]);
}

#[test]
fn a_pointer_in_data_is_found_and_names_a_function() {
    let mut image = image(64, &[|code| code.db(&[0xc3, 0x90, 0x31, 0xc0, 0xc3])]);
    assert_eq!(Xref::of_what_is_there(&image).function_at(CODE + 2), Some(CODE));
    image.patch(DATA + 8, &(CODE + 2).to_le_bytes());
    let xref = Xref::of_what_is_there(&image);
    assert_eq!(
        xref.uses(&(CODE..CODE + 4)).pointers,
        [Pointer { target: CODE + 2, slot: DATA + 8, is_relocated: false }]
    );
    assert_eq!(xref.function_at(CODE + 2), Some(CODE + 2));
}

#[test]
fn an_address_is_followed_through_the_frame() {
    let reads: Writer = |code| {
        code.mov(eax, DATA as u32)?;
        code.mov(qword_ptr(rbp - 8), rax)?;
        code.mov(rax, qword_ptr(rbp - 8))?;
        code.movzx(eax, byte_ptr(rax + rcx))?;
        code.ret()
    };
    assert_eq!(fate(64, &[reads]), Default::default());
    let writes: Writer = |code| {
        code.mov(edi, DATA as u32)?;
        code.push(rdi)?;
        code.pop(rsi)?;
        code.lea(rdi, qword_ptr(rsi + 4))?;
        code.xor(eax, eax)?;
        code.rep().stosb()?;
        code.ret()
    };
    assert_eq!(fate(64, &[writes]), Fate { writes: vec![CODE + 13], ..Fate::default() });
}

#[test]
fn an_address_is_followed_into_callees() {
    let caller: Writer = |code| {
        code.push(DATA as u32)?;
        code.call(function(1))?;
        code.push(DATA as u32 + 4)?;
        code.call(dword_ptr(SLOT))?;
        code.ret()
    };
    let callee: Writer = |code| {
        code.push(ebp)?;
        code.mov(ebp, esp)?;
        code.push(dword_ptr(ebp + 8))?;
        code.push(0)?;
        code.call(dword_ptr(SLOT))?;
        code.leave()?;
        code.ret()
    };
    let imports = vec![Handover { import: "puts".into(), argument: 1 }];
    assert_eq!(fate(32, &[caller, callee]), Fate { imports, ..Fate::default() });
    let known = Xref::of_what_is_there(&image(32, &[caller, callee])).fate(CODE, &|callee| callee == function(1));
    assert_eq!(known, Default::default());
}

#[test]
fn an_address_that_is_stored_or_returned_escapes() {
    let ways: [Writer; 4] = [
        |code| code.mov(eax, DATA as u32).and_then(|()| code.ret()),
        |code| code.mov(qword_ptr(rdi), DATA as i32).and_then(|()| code.ret()),
        |code| code.mov(qword_ptr(rbp - 8), DATA as i32).and_then(|()| code.ret()),
        |code| code.mov(edi, DATA as u32).and_then(|()| code.call(rbx)).and_then(|()| code.ud2()),
    ];
    for (index, way) in ways.into_iter().enumerate() {
        assert!(fate(64, &[way]).escapes, "{index}");
    }
}

#[test]
fn a_search_finds_what_a_sweep_does_and_records_nothing() {
    let files: [&[u8]; 3] = [
        include_bytes!("../../tests/fixtures/elf64.bin"),
        include_bytes!("../../tests/fixtures/pe64.bin"),
        include_bytes!("../../tests/fixtures/macho64.bin"),
    ];
    for file in files {
        let image = Image::parse(file).unwrap().recording();
        let (before, xref) = (image.excerpt(), Xref::of(&image).unwrap());
        assert!(!xref.whole().sites.is_empty());
        for site in &xref.whole().sites {
            assert!(xref.search(&(site.target..site.target + 1)).contains(site), "{site:x?}");
            xref.uses(&(site.target..site.target + 1));
            xref.fate(site.at, &|_| false);
        }
        assert_eq!(image.excerpt(), before);
        assert!(Xref::of(&Image::from_excerpt(before.unwrap()).unwrap()).is_none());
    }
}
