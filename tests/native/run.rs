//! `unvirt run` against the same programs run natively.

use crate::support::{Ran, UNVIRT, run, saved, unvirt};
use std::process::Command;

const INPUT: &[u8] = b"1 22 -3 rest of\nthe input\n";

/// Compiles a file, and gives the program's path.
fn compiled(source: &str, flags: &str) -> String {
    let (_, name) = source.rsplit_once('/').unwrap();
    let program = saved(&format!("run-{name}{}", flags.replace(' ', "")), "");
    let mut compiler = Command::new(if source.ends_with(".cc") { "g++" } else { "gcc" });
    run(compiler.args(flags.split(' ')).args(["-w", source, "-o", &program, "-lm"]), &[]).expect(0, "");
    program
}

fn runs_as_natively(name: &str, builds: &[&str]) {
    let source = format!("{}/tests/programs/{name}", env!("CARGO_MANIFEST_DIR"));
    let data = saved(&format!("run-{name}.data"), "first line\nsecond\n");
    for flags in builds {
        let program = compiled(&source, flags);
        let native = run(Command::new(&program).arg(&data), INPUT);
        let emulated = run(Command::new(UNVIRT).args(["run", &program, "--argv", &data, "--file", &data]), INPUT);
        assert!(native.stdout.lines().count() > 5, "{native:?}");
        assert_eq!(emulated, native, "{name} {flags}");
    }
}

#[test]
fn the_c_library() {
    runs_as_natively("library.c", &["-O2 -D_FORTIFY_SOURCE=2", "-m32 -O0", "-O1 -static-pie", "-m32 -O1 -static"]);
}

#[test]
fn signals_and_faults() {
    runs_as_natively("signals.c", &["-O1", "-m32 -O1", "-O1 -static", "-m32 -O1 -static"]);
}

#[test]
fn the_cxx_library() {
    runs_as_natively("library.cc", &["-O0", "-m32 -O1", "-O0 -D_GLIBCXX_USE_CXX11_ABI=0"]);
}

fn run_main(name: &str, body: &str, options: &[&str]) -> Ran {
    let source =
        saved(&format!("{name}.c"), format!("#include <stdio.h>\n#include <unistd.h>\nint main() {{ {body} }}"));
    unvirt(&[&["run", &compiled(&source, "-no-pie")], options].concat())
}

#[test]
fn a_run_that_cannot_go_on_says_why() {
    run_main("unmodelled", "return fork();", &[]).expect(125, "fork has no model");
    run_main("endless", "for (;;);", &["--max-steps", "1000"]).expect(125, "--max-steps");
    let crashed = run_main("crash", r#"puts("before"); return *(int *)8;"#, &[]).expect(139, "unmapped memory at 0x8");
    assert_eq!(crashed.stdout, "before\n");
    unvirt(&["run", "/no/such/program"]).expect(125, "cannot read");
}

#[test]
fn a_program_reaches_no_file_of_the_host() {
    let (existing, created) = (saved("run-existing", "secret"), saved("run-created", ""));
    let body = format!(r#"fputs("x", fopen("{created}", "w")); return fopen("{existing}", "r") ? 1 : 7;"#);
    let ran = run_main("confined", &body, &["--trace-calls"]).expect(7, &format!("--file {existing}=PATH"));
    assert!(ran.stderr.contains(r#", "r") = 0"#), "{ran:?}");
    assert_eq!(std::fs::read(created).unwrap(), b"");
}
