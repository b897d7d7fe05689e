//! Compiles each file of `tests/lifts` in each of its ways, and lifts the functions that have directives.
//!
//! `//! build FLAGS` gives one way. The `//= DIRECTIVE` lines before a function say how to lift it and what must
//! come out. Its own first line is the signature, and a complete result must pass the self-check.

use crate::support::{Ran, run, saved, unvirt};
use std::process::Command;

const COMMON: &str = "-fuse-ld=lld -w -fno-builtin -fno-inline-functions";

/// Blocks are in reverse post-order, so an exit that names an earlier block closes a loop.
fn loops(ir: &str) -> usize {
    let number = |word: &str| word.trim_matches([',', ':', '[', ']']).strip_prefix('b')?.parse::<usize>().ok();
    let (mut block, mut heads) = (0, std::collections::BTreeSet::new());
    for line in ir.lines().filter(|line| !line.contains(" = phi ")) {
        match number(line) {
            Some(label) => block = label,
            None => heads.extend(line.split(' ').filter_map(number).filter(|&target| target <= block)),
        }
    }
    heads.len()
}

fn holds(directive: &str, rest: &str, ran: &Ran) -> bool {
    let text = format!("{}{}", ran.stdout, ran.stderr);
    let operations = || ran.stdout.lines().filter(|line| line.contains(" ; 0x")).count();
    match directive {
        "with" | "inferred" | "partial" => true,
        "has" => text.contains(rest),
        "lacks" => !text.contains(rest),
        "once" => ran.stdout.matches(rest).count() == 1,
        "loops" => loops(&ran.stdout) == rest.parse::<usize>().unwrap(),
        "at-most" => operations() <= rest.parse().unwrap(),
        _ => panic!("unknown directive {directive}"),
    }
}

fn fault(binary: &str, prototype: &str, directives: &[(&str, &str)]) -> Option<String> {
    let given = |wanted| directives.iter().filter(move |(directive, _)| *directive == wanted).map(|(_, rest)| *rest);
    let name = prototype.split('(').next()?.rsplit([' ', '*']).next()?;
    let mut arguments = vec!["lift", binary, "--at", name];
    arguments.extend(given("with").flat_map(|options| options.split(' ')));
    if given("inferred").next().is_none() {
        arguments.extend(["--signature", prototype]);
    }
    let ran = unvirt(&arguments);
    let ended_well = match given("partial").next() {
        Some(cause) => ran.status == Some(3) && ran.stdout.contains(cause),
        None => ran.status == Some(0) && ran.stderr.contains("check: passed"),
    };
    let broken: Vec<_> = directives.iter().filter(|(directive, rest)| !holds(directive, rest, &ran)).collect();
    (!ended_well || !broken.is_empty()).then(|| format!("{binary} {name}: {broken:?}\n{}{}", ran.stdout, ran.stderr))
}

fn check(name: &str) {
    let path = format!("{}/tests/lifts/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let (source, mut faults, mut lifted) = (std::fs::read_to_string(&path).unwrap(), Vec::new(), 0);
    for flags in source.lines().filter_map(|line| line.strip_prefix("//! build ")) {
        let binary = saved(&format!("{name}{}.bin", flags.replace([' ', ',', ':'], "")), "");
        let mut compiler = Command::new("clang-19");
        run(compiler.args(COMMON.split(' ')).args(flags.split(' ')).args([&path, "-o", &binary]), &[]).expect(0, "");
        let mut directives = Vec::new();
        for line in source.lines() {
            if let Some(directive) = line.strip_prefix("//= ") {
                directives.push(directive.split_once(' ').unwrap_or((directive, "")));
            } else if let Some((prototype, _)) = line.split_once(" {").filter(|_| !directives.is_empty()) {
                faults.extend(fault(&binary, prototype, &std::mem::take(&mut directives)));
                lifted += 1;
            }
        }
    }
    assert!(lifted > 0 && faults.is_empty(), "{}", faults.join("\n"));
}

macro_rules! files {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

files!(addresses ordinary evidence folding tracker merging calls interpreters machine recursion windows);
