//! Patches the programs of `tests/patches`, and runs them before and after. `make test-wine` runs those for Windows.

use crate::support::{Ran, fixture, fixture_path, run, saved, unvirt};
use crate::virtualizer::{ENTRY, executable};
use std::path::Path;
use std::process::Command;
use unvirt::{Image, Options, Verdict};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/patches");
const FUNCTIONS: [&str; 10] =
    ["gcd", "count", "address", "distance", "format", "call_back", "branch", "spread", "scale", "tally"];

/// A folder for one build. Its original files are in `old`, and the patched ones in `new`.
fn folder(name: &str) -> String {
    let folder = format!("{}/patch-{name}", env!("CARGO_TARGET_TMPDIR"));
    ["old", "new"].iter().for_each(|side| std::fs::create_dir_all(format!("{folder}/{side}")).unwrap());
    folder
}

fn build(folder: &str, command: &str) {
    let command = command
        .replace("PROTECTED", &format!("{SOURCES}/protected.c"))
        .replace("DRIVER", &format!("{SOURCES}/driver.c"));
    run(Command::new("sh").args(["-c", &command]).current_dir(format!("{folder}/old")), &[]).expect(0, "");
}

fn assert_well_formed(path: &str) {
    let mut reader = Command::new("llvm-readobj-19");
    let read = reader.args(["--all", "--unwind", "--coff-basereloc", path]).output().unwrap();
    assert!(read.status.success() && read.stderr.is_empty(), "{path}: {}", String::from_utf8_lossy(&read.stderr));
}

fn size_of(image: &Image, function: &str, types: Option<&str>) -> usize {
    let mut options = Options::at(function);
    options.types = types.map(String::from);
    let lifted = unvirt::lift(image, &options).unwrap();
    assert!(lifted.is_complete(), "{function}: {:?}", lifted.report());
    lifted.operation_count()
}

/// Patches every function of `old/FILE` into `new/FILE`.
fn patch(folder: &str, file: &str) {
    let [old, new] = ["old", "new"].map(|side| format!("{folder}/{side}/{file}"));
    let header = format!("{SOURCES}/protected.h");
    let mut arguments = vec!["patch", &old, "-o", &new, "--types", &header, "--strict"];
    arguments.extend(FUNCTIONS.iter().flat_map(|&function| ["--at", function]));
    unvirt(&arguments).expect(0, "jumps to gcd_unvirt");
    assert_well_formed(&new);
    let (header, [old, new]) = (
        std::fs::read_to_string(header).unwrap(),
        [old, new].map(|path| Image::parse(std::fs::read(path).unwrap()).unwrap()),
    );
    assert!(new.resolve("gcd_unvirt").is_ok());
    // In 32-bit code a `double` that crosses blocks goes in two halves, which lifting does not join again.
    for function in FUNCTIONS.into_iter().filter(|&function| new.bits() == 64 || function != "scale") {
        let [before, after] = [&old, &new].map(|image| size_of(image, function, Some(&header)));
        assert!(after <= before, "{function} in {folder} grew from {before} to {after}");
    }
}

/// Builds, patches `file`, and compares what `program` prints when `launcher` runs it.
fn compare(name: &str, command: &str, file: &str, program: &str, launcher: &dyn Fn(&Path) -> Command) {
    let folder = folder(name);
    build(&folder, command);
    std::fs::copy(format!("{folder}/old/{program}"), format!("{folder}/new/{program}")).unwrap();
    patch(&folder, file);
    let output = |side| {
        let side = Path::new(&folder).join(side);
        let Ran { status, stdout, .. } = run(launcher(&side.join(program)).env("LD_LIBRARY_PATH", side), &[]);
        (status, stdout)
    };
    let before = output("old");
    assert_eq!((before.0, before.1.lines().count()), (Some(0), 9), "{name}");
    assert_eq!(output("new"), before, "{name}");
}

fn natively(name: &str, flags: &str) {
    let compiler = format!("gcc {flags} -fno-builtin -U_FORTIFY_SOURCE");
    let (command, file) = match name.contains("library") {
        true => (
            format!(
                "{compiler} -fPIC -shared PROTECTED -o libp.so && {compiler} -no-pie -fno-pic DRIVER -L. -lp -o program"
            ),
            "libp.so",
        ),
        false => (format!("{compiler} PROTECTED DRIVER -o program"), "program"),
    };
    compare(name, &command, file, "program", &|program| Command::new(program));
}

fn under_wine(name: &str, machine: &str) {
    let compiler = format!("{machine}-w64-mingw32-gcc -O1 -fno-builtin -static-libgcc -Dsnprintf=_snprintf");
    // The library wants the program's address, so it is relocated.
    let base = "-Wl,--image-base,0x400000";
    let (command, file) = match name.contains("library") {
        true => (
            format!(
                "{compiler} {base} -DLIBRARY -shared PROTECTED -o p.dll && {machine}-w64-mingw32-gcc {base} -static-libgcc DRIVER p.dll -o program.exe"
            ),
            "p.dll",
        ),
        false => (
            format!(
                "{compiler} -c PROTECTED && {machine}-w64-mingw32-gcc -static-libgcc protected.o DRIVER -o program.exe"
            ),
            "program.exe",
        ),
    };
    compare(name, &command, file, "program.exe", &|program| {
        let mut wine = Command::new("wine64");
        wine.arg(program);
        wine
    });
}

macro_rules! builds {
    ($($(#[$attribute:meta])? $name:ident: $how:ident $flags:literal;)*) => {$(
        #[test]
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        $(#[$attribute])?
        fn $name() {
            $how(stringify!($name), $flags);
        }
    )*};
}

builds! {
    program_64: natively "-m64 -O1 -fPIE -pie -fcf-protection";
    fixed_program_64: natively "-m64 -O2 -fno-pic -no-pie";
    library_64: natively "-m64 -O0";
    program_32: natively "-m32 -O1 -fPIE -pie";
    fixed_program_32: natively "-m32 -O0 -fno-pic -no-pie";
    library_32: natively "-m32 -O2";
    #[ignore = "needs Wine"] wine_program_64: under_wine "x86_64";
    #[ignore = "needs Wine"] wine_library_64: under_wine "x86_64";
    #[ignore = "needs Wine"] wine_program_32: under_wine "i686";
    #[ignore = "needs Wine"] wine_library_32: under_wine "i686";
}

#[test]
fn mach_o_gets_a_section_where_its_header_has_room() {
    let compiler =
        "clang-19 -O1 -fno-builtin -fno-stack-protector -nostdlib -fuse-ld=lld -target x86_64-apple-macos13 -shared";
    for (name, flags) in [("roomy", "-headerpad,0x200,-fixup_chains"), ("full", "-no_fixup_chains")] {
        let folder = folder(&format!("macho-{name}"));
        build(&folder, &format!("{compiler} -Wl,-undefined,dynamic_lookup,{flags} PROTECTED -o p.dylib"));
        patch(&folder, "p.dylib");
        let tables =
            ["--macho", "--section-headers", "--bind", "--lazy-bind", "--chained-fixups", "--indirect-symbols"];
        let listed =
            run(Command::new("llvm-objdump-19").args(tables).arg(format!("{folder}/new/p.dylib")), &[]).expect(0, "");
        assert!(listed.stderr.is_empty() && listed.stdout.contains("_strlen"), "{listed:?}");
        assert_eq!(listed.stdout.matches(" __text ").count(), if name == "roomy" { 2 } else { 1 }, "{listed:?}");
    }
}

#[test]
fn every_format_is_patched_without_signatures_and_can_be_patched_again() {
    let functions = ["look_up", "count", "distance", "sixth"];
    for name in ["elf32", "elf64", "pe32", "pe64"] {
        let mut file = fixture(name);
        for round in functions.chunks(2) {
            let options: Vec<_> = round.iter().map(|&function| Options::at(function)).collect();
            let patched = unvirt::patch(&Image::parse(&file).unwrap(), &options).unwrap();
            assert!(patched.is_complete() && patched.warnings.is_empty(), "{name}: {:?}", patched.functions);
            assert!(patched.functions.iter().all(|it| it.check.as_ref().unwrap().verdict == Verdict::Passed));
            file = patched.file;
        }
        assert_well_formed(&saved(&format!("patched-{name}.bin"), &file));
        let [old, new] = [fixture(name), file].map(|file| Image::parse(file).unwrap());
        assert!(
            functions.iter().all(|function| size_of(&new, function, None) <= size_of(&old, function, None)),
            "{name}"
        );
    }
}

/// The offset of a PE file's optional header.
fn optional_header(file: &[u8]) -> usize {
    usize::from(u16::from_le_bytes([file[0x3c], file[0x3d]])) + 24
}

#[test]
fn a_pe_file_keeps_its_bytes_and_its_overlay_and_says_that_its_signature_is_void() {
    let (mut file, overlay) = (fixture("pe64"), b"a signature, say");
    let (end, certificates) = (file.len(), optional_header(&file) + 112 + 4 * 8);
    file[certificates..][..8].copy_from_slice(&[end as u32, overlay.len() as u32].map(u32::to_le_bytes).concat());
    file.extend(overlay);
    let patched = unvirt::patch(&Image::parse(&file).unwrap(), &[Options::at("look_up")]).unwrap();
    assert!(patched.warnings.concat().contains("signature no longer holds"));
    let new = patched.file;
    let field = |at: usize| u32::from_le_bytes(*new[at..].first_chunk().unwrap()) as usize;
    assert_eq!(&new[field(certificates)..], overlay);
    let headers = field(optional_header(&new) + 60);
    assert!((1..=5).contains(&(headers..end).filter(|&at| file[at] != new[at]).count()));

    let checksum = optional_header(&new) + 64;
    let words = new.chunks(2).enumerate().filter(|(index, _)| index / 2 != checksum / 4);
    let sum: usize = words.map(|(_, word)| usize::from(word[0]) + 256 * usize::from(word[1])).sum();
    assert_eq!(field(checksum), (sum - 1) % 0xffff + 1 + new.len());
}

#[test]
fn a_function_that_cannot_be_patched_is_left_and_reported() {
    // mov eax, edi; add eax, esi; ret, then xor eax, eax; ret, then lea rax, [rdi + rsi * 2]; add rax, rdx; jmp rax
    let code = [0x89, 0xf8, 0x01, 0xf0, 0xc3, 0x31, 0xc0, 0xc3, 0x48, 0x8d, 0x04, 0x77, 0x48, 0x01, 0xd0, 0xff, 0xe0];
    let (file, output) = (executable(64, &code), saved("left.out", ""));
    let (input, [sound, short, partial]) =
        (saved("left.bin", &file), [0, 5, 8].map(|offset| format!("{:#x}", ENTRY + offset)));
    let patch = |more: &[&str]| unvirt(&[&["patch", &input, "-o", &output], more].concat());
    patch(&["--at", &short]).expect(3, "too short for a jump");
    patch(&["--at", &sound, "--arg", "a0=1"]).expect(3, "fixed arguments");
    patch(&["--at", &sound, "--signature", "int f(int a)"]).expect(3, "failed the check");
    assert_eq!(std::fs::read(&output).unwrap(), file);
    patch(&["--at", &partial, "--at", &sound])
        .expect(3, "because it is partial")
        .expect(3, "jumps to sub_401000_unvirt");
    let new = std::fs::read(&output).unwrap();
    assert_eq!((new[0x1000], &new[0x1005..file.len()]), (0xe9, &file[0x1005..]));
    assert_eq!(std::fs::read(&input).unwrap(), file);
}

#[test]
fn new_code_keeps_the_registers_and_pops_the_bytes_that_the_original_did() {
    // mov eax, [esp + 4]; imul eax, [esp + 8]; xor eax, [esp + 4]; ret 8
    let file = executable(32, &[0x8b, 0x44, 0x24, 4, 0x0f, 0xaf, 0x44, 0x24, 8, 0x33, 0x44, 0x24, 4, 0xc2, 8, 0]);
    let mut options = Options::at(format!("{ENTRY:#x}"));
    options.signature = Some("int f(int a, int b)".into());
    let patched = unvirt::patch(&Image::parse(file).unwrap(), &[options.clone()]).unwrap();
    let blocks = unvirt::lift(&Image::parse(patched.file).unwrap(), &options).unwrap().native_blocks();
    let code: Vec<String> = blocks.into_iter().flat_map(|block| block.instructions).map(|(_, text)| text).collect();
    assert!(
        code[0].starts_with("jmp") && code[1].starts_with("push") && code[code.len() - 1].ends_with('8'),
        "{code:?}"
    );
    for register in ["ecx", "edx"].into_iter().filter(|register| code.concat().contains(register)) {
        assert!(code.contains(&format!("pop {register}")), "{code:?}");
    }
}

#[test]
fn bad_requests_write_nothing() {
    let (input, output) = (fixture_path("elf64"), format!("{}/never-written", env!("CARGO_TARGET_TMPDIR")));
    unvirt(&["patch", &input, "-o", &input, "--at", "count"]).expect(2, "the output is the input");
    unvirt(&["patch", &input, "-o", &output, "--at", "count", "--at", "nothing"]).expect(1, "unknown symbol");
    unvirt(&["patch", &input, "-o", &output, "--base", "0x1000"]).expect(1, "raw code");
    unvirt(&["patch", &input, "-o", &format!("{output}/in/no/folder"), "--at", "count"]).expect(1, "cannot write");
    assert!(!Path::new(&output).exists());
}

#[test]
fn damaged_headers_give_an_error_or_a_file_and_never_a_panic() {
    let random = &mut fastrand::Rng::with_seed(1);
    for name in ["elf32", "elf64", "pe32", "pe64", "macho64", "macho64-chained"] {
        let mut options = Options::at(format!("{:#x}", Image::parse(fixture(name)).unwrap().resolve("count").unwrap()));
        (options.no_check, options.limits.steps) = (true, 1000);
        for _ in 0..150 {
            let mut file = fixture(name);
            let at = if random.bool() { random.usize(..0x400) } else { file.len() - 1 - random.usize(..0x400) };
            file[at] = random.choice([0, 1, 0x80, 0xff]).unwrap();
            if let Ok(patched) = Image::parse(&file).and_then(|image| unvirt::patch(&image, &[options.clone()])) {
                assert!(Image::parse(&patched.file).is_ok(), "{name} with byte {at:#x} changed");
            }
        }
    }
}
