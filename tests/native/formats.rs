//! Each file format and calling convention, from `tests/fixtures/sample.c`.

use crate::support::fixture;
use unvirt::{Argument, Format, Image, Ir, Options};

const FILES: [(&str, Format, u8); 6] = [
    ("elf32", Format::Elf, 32),
    ("elf64", Format::Elf, 64),
    ("pe32", Format::Pe, 32),
    ("pe64", Format::Pe, 64),
    ("macho64", Format::MachO, 64),
    ("macho64-chained", Format::MachO, 64),
];

fn images() -> impl Iterator<Item = (&'static str, Image)> {
    FILES.into_iter().map(|(name, ..)| (name, Image::parse(fixture(name)).unwrap()))
}

fn lifted(image: &Image, at: &str, signature: Option<&str>) -> String {
    let mut options = Options::at(at);
    options.signature = signature.map(String::from);
    let lifted = unvirt::lift(image, &options).unwrap();
    assert!(lifted.is_complete(), "{image:?} {at}: {:?}", lifted.report());
    lifted.to_ir()
}

fn call(function: &mut Ir, arguments: &[u64]) -> u32 {
    let mut arguments: Vec<_> = arguments.iter().copied().map(Argument::Integer).collect();
    function.run(&mut arguments, 1000).unwrap().unwrap() as u32
}

#[test]
fn headers_and_names_are_read() {
    for ((name, image), (_, format, bits)) in images().zip(FILES) {
        assert_eq!((image.format(), image.bits()), (format, bits), "{name}");
        assert!(image.entry().is_some(), "{name}");
        let address = image.resolve("look_up").unwrap();
        assert!(image.functions().any(|symbol| symbol.name == "look_up" && symbol.address == address), "{name}");
        for text in
            [format!("{address:#x}"), format!(" {address:X}h "), format!("00000000`{address:08x}"), "_look_up".into()]
        {
            assert_eq!(image.resolve(&text), Ok(address), "{name}");
        }
    }
}

#[test]
fn relocations_and_zero_fill_are_in_place() {
    for (name, image) in images() {
        let mut look_up = lifted(&image, "look_up", Some("unsigned look_up(unsigned, unsigned)")).parse().unwrap();
        assert_eq!([call(&mut look_up, &[0, 2]), call(&mut look_up, &[1, 3])], [5, 16], "{name}");
        let mut count = lifted(&image, "count", Some("unsigned count(void)")).parse().unwrap();
        assert_eq!([call(&mut count, &[]), call(&mut count, &[])], [1, 2], "{name}");
    }
}

#[test]
fn imports_are_called_by_name() {
    for (name, image) in images() {
        let text = lifted(&image, "distance", Some("int distance(int a, int b)"));
        assert!(text.contains("call @abs("), "{name}: {text}");
    }
}

#[test]
fn arguments_are_found_with_or_without_a_signature() {
    for (name, image) in images() {
        for signature in [Some("int sixth(int, int, int, int, int, int)"), None] {
            let mut function = lifted(&image, "sixth", signature).parse().unwrap();
            assert_eq!(call(&mut function, &[1, 2, 3, 4, 5, 6]), 321, "{name} {signature:?}");
        }
    }
    let image = Image::parse(fixture("pe32")).unwrap();
    for (at, signature) in [("standard", "int __stdcall f(int, int, int)"), ("fast", "int __fastcall f(int, int, int)")]
    {
        for signature in [Some(signature), None] {
            assert_eq!(
                call(&mut lifted(&image, at, signature).parse().unwrap(), &[1, 2, 3]),
                123,
                "{at} {signature:?}"
            );
        }
    }
}

#[test]
fn raw_code_is_read_at_its_base() {
    // mov eax, [0x5006]; ret; dd 77
    let image = Image::raw([0xa1, 0x06, 0x50, 0, 0, 0xc3, 77, 0, 0, 0], 0x5000, 32).unwrap();
    assert_eq!(call(&mut lifted(&image, "5000", Some("int f(void)")).parse().unwrap(), &[]), 77);
}

/// No current linker writes these. `_seven` pushes 7 and calls `_abs` through a lazy pointer.
fn macho32() -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let name = |name: &str| format!("{name:\0<16}").into_bytes();
    let segment = |segment, section, offset: u32, size, protection, flags| {
        let command = [words(&[1, 124]), name(segment), words(&[0x1000 + offset / 0x1000 * 0x1000, 0x1000])];
        let rest = words(&[offset / 0x1000 * 0x1000, 0x1000, 7, protection, 1, 0]);
        let section = [name(section), name(segment), words(&[0x1000 + offset, size, offset, 0, 0, 0, flags, 0, 0])];
        [command.concat(), rest, section.concat()].concat()
    };
    let commands = [
        segment("__TEXT", "__text", 0x800, 10, 5, 0x8000_0400),
        segment("__DATA", "__la_symbol_ptr", 0x1000, 4, 3, 7),
        words(&[2, 24, 0x2000, 2, 0x201c, 13]),
        words(&[0xb, 80, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0x2018, 1, 0, 0, 0, 0]),
    ]
    .concat();
    let mut file = [words(&[0xfeed_face, 7, 3, 2, 4, commands.len() as u32, 0]), commands].concat();
    file.resize(0x800, 0);
    file.extend([0x6a, 7, 0xff, 0x15, 0, 0x20, 0, 0, 0x59, 0xc3]);
    file.resize(0x2000, 0);
    [file, words(&[1, 0x010f, 0x1800, 8, 0x0001, 0, 1]), b"\0_seven\0_abs\0".to_vec()].concat()
}

#[test]
fn old_and_universal_macho_files_load() {
    let image = Image::parse(macho32()).unwrap();
    assert_eq!((image.format(), image.bits(), image.resolve("seven")), (Format::MachO, 32, Ok(0x1800)));
    let (narrow, wide) = (macho32(), fixture("macho64"));
    let header = [0xcafe_babe, 2, 7, 3, 0x1000, narrow.len(), 12, 0x0100_0007, 3, 0x4000, wide.len(), 12];
    let mut universal: Vec<u8> = header.iter().flat_map(|&word| (word as u32).to_be_bytes()).collect();
    for (offset, part) in [(0x1000, narrow), (0x4000, wide)] {
        universal.resize(offset, 0);
        universal.extend(part);
    }
    assert_eq!(Image::parse(universal).unwrap().bits(), 64);
    assert!(lifted(&image, "seven", Some("int seven(void)")).contains("call @abs(7)"));
}
