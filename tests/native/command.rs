//! The command as people and scripts use it.

use crate::support::{UNVIRT, fixture_path, run, saved, unvirt, unvirt_reading, virtualized};
use std::process::{Command, Stdio};

/// lea eax, [rdi + rsi]; ret
const ADD: &[u8] = &[0x8d, 0x04, 0x37, 0xc3];
const LIFT_ADD: [&str; 6] = ["lift", "-", "--base", "1000", "--signature", "int add(int a, int b)"];

#[test]
fn help_has_examples_and_bad_usage_is_status_2() {
    for command in [&["--help"][..], &["lift", "--help"], &["scan", "--help"], &["simplify", "--help"]] {
        assert!(unvirt(command).expect(0, "").stdout.contains("Example"), "{command:?}");
    }
    assert_eq!(unvirt(&["--version"]).stdout, concat!("unvirt ", env!("CARGO_PKG_VERSION"), "\n"));
    unvirt(&[]).expect(2, "Usage");
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(unvirt(&["completions", shell]).expect(0, "").stdout.contains("keep-call"), "{shell}");
    }
}

#[test]
fn each_format_goes_to_standard_output_and_the_report_to_standard_error() {
    for (format, start) in
        [("ir", "function @add("), ("llvm", "@add(i32 "), ("c", " add(int a, int b)"), ("dot", "digraph")]
    {
        let ran =
            unvirt_reading(&[&LIFT_ADD[..], &["--emit", format]].concat(), ADD).expect(0, "complete: add at 0x1000");
        assert!(ran.stdout.contains(start) && !ran.stderr.contains('\x1b'), "{ran:?}");
    }
    assert_eq!(unvirt_reading(&[&LIFT_ADD[..], &["--quiet"]].concat(), ADD).stderr, "");
    let fixed = unvirt_reading(&[&LIFT_ADD[..], &["--arg", "a=2", "--arg", "b=0x10"]].concat(), ADD);
    assert!(fixed.stdout.contains("return 18"), "{fixed:?}");
}

#[test]
fn json_is_versioned_and_knows_where_code_came_from() {
    let document = &unvirt_reading(&[&LIFT_ADD[..], &["--emit", "json"]].concat(), ADD).json_lines()[0];
    assert_eq!((&document["version"], &document["complete"]), (&1.into(), &true.into()));
    let sum = &document["blocks"][0]["instructions"][0];
    assert_eq!([&sum["op"], &sum["origin"], &document["blocks"][0]["exit"]["origin"]], ["add", "0x1000", "0x1003"]);
}

#[test]
fn a_partial_result_is_status_3_with_its_cause() {
    // wrmsr
    let ran = unvirt_reading(&LIFT_ADD, &[0x0f, 0x30]).expect(3, "wrmsr");
    assert!(ran.stdout.contains("unresolved 0x1000"), "{ran:?}");
}

#[test]
fn with_no_address_the_top_of_the_scan_is_lifted_the_same_each_time() {
    let file = saved("with-no-address.bin", virtualized());
    assert!(unvirt(&["scan", &file]).expect(0, "").stdout.starts_with("0x401000 "));
    assert_eq!(unvirt(&["scan", "--json", &file]).json_lines()[0]["address"], "0x401000");
    let chosen = unvirt(&["lift", &file]).expect(0, "chose: 0x401000");
    assert_eq!(chosen.stdout, unvirt(&["lift", &file, "--at", "401000h"]).stdout);
}

#[test]
fn all_writes_a_line_for_each_function_even_after_a_failure() {
    let mut file = virtualized();
    // In the padding after the code: a call to what looks like a VM entry, but ends in `wrmsr`.
    let broken = [0xe8, 1, 0, 0, 0, 0xc3, 0x50, 0x51, 0x52, 0x53, 0x55, 0x56, 0x9c, 0x0f, 0x30];
    file[0x1f00..][..broken.len()].copy_from_slice(&broken);
    for size in [64 + 32, 64 + 40] {
        file[size..size + 2].copy_from_slice(&0x1000u16.to_le_bytes());
    }
    let ran = unvirt_reading(&["lift", "-", "--all"], &file).expect(3, "2 functions: 1 complete, 1 partial");
    let lines: Vec<_> =
        ran.json_lines().iter().map(|line| format!("{} {}", line["address"], line["complete"])).collect();
    assert_eq!(lines, ["\"0x401000\" true", "\"0x401f06\" false"]);
}

#[test]
fn calls_are_followed_unless_kept() {
    // call next; inc eax; ret; next: mov eax, 4; ret
    let code = [0xe8, 3, 0, 0, 0, 0xff, 0xc0, 0xc3, 0xb8, 4, 0, 0, 0, 0xc3];
    assert!(unvirt_reading(&LIFT_ADD, &code).stdout.contains("return 5"));
    assert!(unvirt_reading(&[&LIFT_ADD[..], &["--keep-call", "1008"]].concat(), &code).stdout.contains("call @"));
}

#[test]
fn simplify_goes_on_after_a_bad_line() {
    assert_eq!(unvirt(&["simplify", "-~x - x"]).expect(0, "").stdout, "1\n");
    assert_eq!(unvirt(&["simplify", "--width", "8", "x * 256"]).stdout, "0\n");
    let ran = unvirt_reading(&["simplify"], b"\xef\xbb\xbfx ^ x\r\n(x +\r\n\r\n(x & y) | (x & ~y)")
        .expect(1, "line 2, column");
    assert_eq!(ran.stdout, "0\n\n\nx\n");
}

#[test]
fn a_closed_pipe_is_quiet() {
    let (sample, protected) = (fixture_path("elf64"), saved("for-a-closed-pipe.bin", virtualized()));
    for arguments in [
        &["completions", "bash"][..],
        &["scan", &protected],
        &["lift", &sample, "--at", "sixth"],
        &["lift", &protected, "--all"],
        &["simplify", "x + x"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(UNVIRT).args(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{arguments:?}");
    }
}

#[test]
fn colour_can_be_forced() {
    let ran = run(Command::new(UNVIRT).args(["scan", "-"]).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"), &[]);
    ran.expect(1, "\x1b[31merror:");
}
