//! Bad files and options end in a message that names the cause, or in a result. Never in a panic.

use crate::support::{fixture, fixture_path, saved, unvirt, unvirt_reading, virtualized};
use fastrand::Rng;
use unvirt::{Image, Options};

fn patched(name: &str, offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = fixture(name);
    file[offset..offset + bytes.len()].copy_from_slice(bytes);
    file
}

#[test]
fn each_bad_file_is_named() {
    let pe_machine = usize::from(fixture("pe64")[0x3c]) + 4;
    for (file, message) in [
        (Vec::new(), "the file is empty"),
        (b"#!/bin/sh\necho this is a script\n".to_vec(), "unknown file format"),
        (fixture("elf64")[..20].to_vec(), "truncated"),
        (fixture("elf32")[..700].to_vec(), "truncated"),
        (fixture("pe32")[..100].to_vec(), "truncated"),
        (fixture("pe64")[..1100].to_vec(), "truncated"),
        (fixture("macho64")[..2000].to_vec(), "truncated"),
        (patched("elf64", 18, &[183, 0]), "unsupported architecture Aarch64"),
        (patched("pe64", pe_machine, &[0x64, 0xaa]), "unsupported architecture Aarch64"),
        (patched("macho64", 4, &[12, 0, 0, 1]), "unsupported architecture Aarch64"),
        (patched("elf64", 16, &[1, 0]), "an object file"),
    ] {
        for command in ["lift", "scan"] {
            assert_eq!(unvirt_reading(&[command, "-"], &file).expect(1, message).stdout, "");
        }
    }
    unvirt(&["lift", "no-such-file"]).expect(1, "cannot read no-such-file");
    unvirt(&["lift", env!("CARGO_TARGET_TMPDIR")]).expect(1, "cannot read");
}

#[test]
fn each_bad_option_is_named() {
    let (file, header) = (fixture_path("elf64"), saved("bad.h", "struct a { int b; };\nstruct c { nothing d; };\n"));
    for (options, status, message) in [
        (&["--at", "0x999999"][..], 1, "0x999999 is not mapped"),
        (&["--at", "lookup_table"], 1, "unknown symbol \"lookup_table\""),
        (&["--at", "look"], 1, "did you mean \"look_up\""),
        (&["--at", "abs"], 1, "it is an import"),
        (&[], 1, "name one with --at"),
        (&["--at", "count", "--signature", "int f("], 1, "bad signature"),
        (&["--at", "count", "--types", &header, "--signature", "int f(struct c *p)"], 1, "line 2"),
        (&["--at", "count", "--private", ".nothing"], 1, "bad --private"),
        (&["--at", "count", "--keep-call", "nothing"], 1, "unknown symbol"),
        (&["--at", "sixth", "--signature", "int f(int a)", "--arg", "z=1"], 1, "--arg"),
        (&["--emit", "pdf"], 2, "possible values"),
        (&["--max-steps", "many"], 2, "whole number"),
        (&["--bits", "32"], 2, "--base"),
        (&["--base", "ffffffff", "--bits", "32"], 1, "last address"),
        (&["--all", "--at", "count"], 2, "cannot be used with"),
    ] {
        unvirt(&[&["lift", &file], options].concat()).expect(status, message);
    }
}

fn analyse(file: &[u8]) -> bool {
    let Ok(image) = Image::parse(file) else { return false };
    let best = unvirt::scan(&image).first().map(|candidate| candidate.address);
    let mut options = Options::at(format!("{:#x}", best.or(image.entry()).unwrap_or(0)));
    (options.limits.steps, options.limits.blocks, options.limits.check_steps) = (5_000, 100, 5_000);
    unvirt::lift(&image, &options).is_ok_and(|lifted| {
        lifted.to_ir().parse::<unvirt::Ir>().expect("the result is valid IR");
        [lifted.to_llvm(false), lifted.to_c(), lifted.to_json()].iter().all(|text| !text.is_empty())
    })
}

#[test]
fn cut_and_corrupted_files_never_panic() {
    let random = &mut Rng::with_seed(7);
    let files = ["elf32", "elf64", "pe32", "pe64", "macho64", "macho64-chained"].map(fixture);
    for (index, file) in files.into_iter().chain([virtualized()]).enumerate() {
        // Most of each file is padding, which no loader reads.
        let used: Vec<usize> = (8..file.len() - 8).filter(|&at| file[at - 8..at] != [0; 8]).collect();
        let mut lifted = 0;
        for round in 0..120 {
            let (mut damaged, mut place) = (file.clone(), || used[random.usize(..used.len())]);
            let (at, other) = (place(), place());
            match round % 4 {
                0 => damaged.truncate(at),
                1 => damaged[at..at + 4].fill(0xff),
                2 => damaged.copy_within(other..other + 8, at),
                _ => damaged[at] ^= 1 << (other % 8),
            }
            let outcome = std::panic::catch_unwind(|| analyse(&damaged));
            lifted +=
                u32::from(outcome.unwrap_or_else(|_| panic!("{}", saved(&format!("damaged-{index}.bin"), damaged))));
        }
        assert!((1..120).contains(&lifted), "file {index}: {lifted} were lifted");
    }
}
