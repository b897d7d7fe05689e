//! Compiles functions over structs, lifts them with and without their header, and reads and runs the C.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::support::{run, saved};
use std::process::Command;
use unvirt::{Image, Options};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/fields");

/// Each function, with what its C must say given the header.
const ACCESSES: [(&str, &[&str]); 11] = [
    ("nested", &["return s->items[i + 4].pos.y;"]),
    ("move", &["s->items[i].pos.x += "]),
    ("cell", &["return s->grid[row][column];"]),
    ("matrix", &["return m[row][column];"]),
    ("plain", &["points[i].y", "points[2].x"]),
    ("variant", &["v->as.wide", "v->as.pair.high", "v->as.bytes[3]", "= WIDE"]),
    ("third", &["return a->next->next->value;"]),
    ("total", &["list->value", "list = list->next"]),
    ("relink", &["->item->pos.y = y;", "a->next = "]),
    ("packed", &["p->length", "p->words[i]"]),
    ("punned", &["((uint8_t *)&s->items[i].weight)[3]"]),
];

/// What the driver prints when linked with these definitions.
fn behaviour(name: &str, bits: &str, sources: &[String]) -> String {
    let program = saved(&format!("{name}.out"), "");
    let checks = ["-O2", "-fsanitize=undefined", "-fno-sanitize=alignment", "-fsanitize-undefined-trap-on-error"];
    let errors = ["-Werror=int-conversion", "-Werror=incompatible-pointer-types"];
    run(
        Command::new("cc").args(checks).args(errors).args(sources).args([
            bits,
            &format!("{FOLDER}/driver.c"),
            "-o",
            &program,
        ]),
        &[],
    )
    .expect(0, "");
    run(&mut Command::new(program), &[]).expect(0, "").stdout
}

fn check(level: &str, bits: &str) {
    let (name, original) = (format!("fields{level}{bits}"), format!("{FOLDER}/functions.c"));
    let library = saved(&format!("{name}.so"), "");
    run(Command::new("cc").args([level, bits, "-shared", "-fPIC", &original, "-o", &library]), &[]).expect(0, "");
    let image = Image::parse(std::fs::read(library).unwrap()).unwrap();
    let header = std::fs::read_to_string(format!("{FOLDER}/types.h")).unwrap();
    let (mut typed, mut inferred) = (Vec::new(), Vec::new());
    for (function, accesses) in ACCESSES {
        let mut options = Options::at(function);
        let text = unvirt::lift(&image, &options).unwrap().to_c();
        let is_list = ["third", "total", "relink"].contains(&function);
        assert!(!is_list || text.contains("->field_"), "{name}: no inferred struct in\n{text}");
        inferred.push(saved(&format!("{name}-{function}-inferred.c"), text));

        options.types = Some(header.clone());
        let text = unvirt::lift(&image, &options).unwrap().to_c();
        accesses.iter().for_each(|access| assert!(text.contains(access), "{name}: no `{access}` in\n{text}"));
        typed.push(saved(&format!("{name}-{function}.c"), text));
    }
    let expected = behaviour(&name, bits, &[original]);
    assert_eq!(behaviour(&name, bits, &typed), expected);
    // With no prototype, a 32-bit lift cannot know that `variant` returns 64 bits.
    if bits == "-m32" {
        inferred[5].clone_from(&typed[5]);
    }
    assert_eq!(behaviour(&name, bits, &inferred), expected);
}

#[test]
fn unoptimised() {
    check("-O0", "-m64");
    check("-O0", "-m32");
}

#[test]
fn optimised() {
    check("-O2", "-m64");
    check("-O2", "-m32");
}
