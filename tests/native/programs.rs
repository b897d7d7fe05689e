//! `lift --program`: the recovered `main` is compiled, and must do what the original does.

use crate::support::{Ran, run, saved, unvirt};
use std::process::Command;

/// Accepts the words that start with "ok".
#[rustfmt::skip]
const CODE: &[u8] = &[
    2, 0, 1, 5, 3, 0, 1, b'o' + 5, 5, 0, 2, 1, 2, 0, 4, 0, 1, b'o' ^ b'k', 5, 0, 6, 0, 7, 4, 8, b'N', 0, 4, 8, b'Y', 0, 0,
];

pub fn compiled(name: &str, source: &str, flags: &[&str]) -> String {
    let binary = saved(name, "");
    run(Command::new("gcc").args(["-w", "-xc", source, "-o", &binary]).args(flags), &[]).expect(0, "");
    binary
}

pub fn compiled_fixture(name: &str, file: &str, flags: &[&str]) -> String {
    let (binary, source) = (saved(name, ""), format!("{}/tests/programs/{file}", env!("CARGO_MANIFEST_DIR")));
    let compiler = if file.ends_with(".cc") { "g++" } else { "gcc" };
    run(Command::new(compiler).args(["-w", &source, "-o", &binary]).args(flags), &[]).expect(0, "");
    binary
}

fn crackme(name: &str, flags: &[&str]) -> String {
    compiled_fixture(name, "stack_machine.c", flags)
}

fn agrees(name: &str, flags: &[&str], options: &[&str]) -> Ran {
    let (original, code) = (crackme(name, flags), saved("code.bin", CODE));
    let file = format!("code.bin={code}");
    let lifted =
        unvirt(&[&["lift", &original, "--file", &file, "--emit", "c"], options].concat()).expect(0, "check: passed");
    assert!(!lifted.stdout.contains("switch") && !lifted.stdout.contains("fopen"), "{}", lifted.stdout);
    let recovered = compiled(&format!("{name}-recovered"), &saved(&format!("{name}.c"), &lifted.stdout), flags);
    for (word, says) in [("ok", "Y"), ("okay", "Y"), ("oh", "N"), ("a", "N")] {
        let folder = std::path::Path::new(&code).parent().unwrap();
        let [theirs, ours] = [&original, &recovered]
            .map(|binary| run(Command::new(binary).arg(word).current_dir(folder), word.as_bytes()));
        assert_eq!(theirs.stdout, format!("word? {says}bye\n"));
        assert_eq!((ours.stdout, ours.status), (theirs.stdout, theirs.status));
    }
    lifted
}

#[test]
fn a_machine_on_the_heap_is_gone_from_the_program() {
    agrees("crackme-64", &["-O0"], &["--program"]);
    agrees("crackme-32", &["-O2", "-m32", "-s"], &["--program"]);
    agrees("crackme-late", &["-O1", "-DLOADS_LATE"], &["--program"]);
    agrees("crackme-argument", &["-O1", "-DBY_ARGUMENT", "-no-pie", "-fno-pie"], &["--argv", "?"])
        .expect(0, "the whole program");

    let lifted = unvirt(&["lift", &crackme("crackme-alone", &["-O1"]), "--program"]);
    lifted.expect(3, "supply it with --file code.bin=PATH");
}

#[test]
fn branches_on_each_bit_meet_again_and_three_way_comparisons_are_equations() {
    let original = compiled_fixture("bits", "bits.c", &["-O0"]);
    let lifted = unvirt(&["lift", &original, "--program", "--emit", "c"]).expect(0, "check: passed");
    let c = &lifted.stdout;
    assert!(c.lines().count() < 60 && !c.contains("skip_") && !c.contains(" < ") && !c.contains(" > "), "{c}");
    let recovered = compiled("bits-recovered", &saved("bits.c", c), &[]);
    for (input, says) in [("njr", "Y"), ("njs", "N\n"), ("mjr", "N\n"), ("", "N\n")] {
        for binary in [&original, &recovered] {
            assert_eq!(run(&mut Command::new(binary), input.as_bytes()).stdout, says);
        }
    }
}

/// Lifts a program of `tests/programs`, and compares the result with it on each input.
fn behaves_alike(file: &str, flags: &[&str], inputs: &[&str]) -> String {
    let original = compiled_fixture(&format!("{file}-original"), file, flags);
    let lifted = unvirt(&["lift", &original, "--program", "--emit", "c"]).expect(0, "check: passed");
    let recovered = compiled(&format!("{file}-recovered"), &saved(&format!("{file}.c"), &lifted.stdout), flags);
    for input in inputs {
        let [theirs, ours] = [&original, &recovered].map(|binary| run(&mut Command::new(binary), input.as_bytes()));
        assert_eq!((ours.stdout, ours.status), (theirs.stdout, theirs.status), "on {input:?}");
    }
    lifted.stdout
}

#[test]
fn random_numbers_go_on_where_the_emulator_left_off() {
    let c = behaves_alike("draws.c", &["-O0"], &["", "a", "abcdef"]);
    assert!(c.contains("srand(7)") && c.contains(r#"printf("%d\n""#) && !c.contains("free"), "{c}");
}

#[test]
fn a_static_library_is_recognised_by_what_it_does() {
    for flags in [
        &["-O0", "-static"][..],
        &["-O2", "-static-pie", "-s", "-fstack-protector-all"],
        &["-O1", "-m32", "-static", "-s"],
    ] {
        let c = behaves_alike("linked.c", flags, &["", "3 abc\nopen\n", "2 abc\nopen\n", "1 o\nother\n"]);
        assert!(["scanf(", "fgets(", "strcmp("].iter().all(|call| c.contains(call)) && c.lines().count() < 80, "{c}");
    }
}

#[test]
fn an_exception_is_caught_or_ends_the_program() {
    assert!(!behaves_alike("throws.cc", &["-O0"], &["x", "y", "z"]).contains("__cxa"));
}

#[test]
fn a_program_is_run_by_the_name_of_its_file() {
    let source = saved("named.c", "#include <stdio.h>\nint main(int c, char **v) { puts(v[0]); return getchar(); }");
    let lifted = unvirt(&["lift", &compiled("named", &source, &[]), "--program", "--emit", "c"]).expect(0, "[program]");
    assert!(lifted.stdout.contains("\"./named"), "{}", lifted.stdout);
}

#[test]
fn strings_of_unknown_length_are_carried_out() {
    for (name, flags) in [("strings-64", &["-O0"][..]), ("strings-32", &["-O0", "-m32"])] {
        let original = compiled_fixture(name, "strings.cc", flags);
        let lifted = unvirt(&["lift", &original, "--program", "--emit", "c"]).expect(0, "[string-length]");
        let recovered = compiled(&format!("{name}-recovered"), &saved(&format!("{name}.c"), &lifted.stdout), flags);
        for input in ["a b\nxok\n", "a rather long name\nxol\n", "\nab\n", "alone\n", ""] {
            let [theirs, ours] = [&original, &recovered].map(|binary| run(&mut Command::new(binary), input.as_bytes()));
            assert_eq!((ours.stdout, ours.status), (theirs.stdout, theirs.status), "{name} on {input:?}");
        }
    }
}

#[test]
fn memory_that_a_handler_guards_makes_the_result_partial() {
    let source = r#"
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        static char page[4096] __attribute__((aligned(4096)));
        static void caught(int number) { exit(7); }
        int main(void) {
            signal(SIGSEGV, caught);
            if (getchar() == 'x') mprotect(page, sizeof page, PROT_NONE);
            return *(volatile char *)page;
        }"#;
    let binary = compiled("guarded", &saved("guarded.c", source), &["-O1"]);
    unvirt(&["lift", &binary, "--program"]).expect(3, "protects memory and handles faults");
}

#[test]
fn buffers_end_where_the_program_ends_them() {
    for flags in ["-O0", "-O2"] {
        let original = compiled_fixture(&format!("buffers{flags}"), "buffers.c", &[flags]);
        let lifted = unvirt(&["lift", &original, "--program", "--emit", "c"]).expect(0, "check: passed");
        assert!(lifted.stdout.contains("\"%d %x, %d %x\\n\"") && !lifted.stdout.contains("sub_"), "{}", lifted.stdout);
        let source = saved(&format!("buffers{flags}.c"), &lifted.stdout);
        let recovered = compiled(&format!("buffers{flags}-recovered"), &source, &[]);
        for input in ["first\nsecond\n", "\nx\n", "a line that is a good deal longer\n17\n", "alone\n"] {
            let [theirs, ours] = [&original, &recovered].map(|binary| run(&mut Command::new(binary), input.as_bytes()));
            assert_eq!((ours.stdout, ours.status), (theirs.stdout, theirs.status), "{flags} on {input:?}");
        }
    }
}

#[test]
fn a_stripped_main_is_named_as_it_was_asked_for() {
    let binary = compiled("stripped", &saved("stripped.c", "int main(void) { return 7; }"), &["-s"]);
    let named = unvirt(&["lift", &binary, "--at", "main"]).expect(0, "complete: main at 0x");
    let address = named.stderr.split(" at 0x").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
    unvirt(&["lift", &binary, "--at", &format!("0x{address}")]).expect(0, &format!("complete: sub_{address}"));
}
