//! A project file's names and comments, through the command.

use crate::support::{run, saved, unvirt};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The version 1 fixture with other notes, by number.
fn numbered(name: &str) -> String {
    let mut project: serde_json::Value =
        serde_json::from_str(include_str!("../../www/tests/fixtures/v1.unvirt")).unwrap();
    let names = serde_json::json!({ "%10": "half", "%7": "product", "b4": "odd", "@power": "modexp", "%a0": "asm" });
    project["notes"] = serde_json::json!({ "names": names, "comments": { "%a1": "bit by bit \\", "%8": "reduced" } });
    saved(name, project.to_string())
}

#[test]
fn every_output_has_the_notes_and_still_compiles() {
    let project = numbered("every-output.unvirt");
    for (emit, language) in [("ir", ""), ("dot", ""), ("json", ""), ("c", "c"), ("llvm", "ir")] {
        let text = unvirt(&["lift", &project, "--emit", emit]).expect(0, "\"asm\" is reserved").stdout;
        for note in ["half", "product", "odd", "modexp", "bit by bit", "reduced"] {
            assert!(text.contains(note), "{note} is not in:\n{text}");
        }
        if !language.is_empty() {
            let flags = ["-x", language, "-c", "-", "-o", "/dev/null", "-Werror", "-Wno-override-module"];
            run(Command::new("clang-19").args(flags), text.as_bytes()).expect(0, "");
        }
    }
}

#[test]
fn notes_follow_their_values_under_other_options() {
    // This signature numbers the values in another order.
    let signature = "uint32_t power(uint32_t base, uint32_t exponent, uint32_t modulus)";
    let ran =
        unvirt(&["lift", &numbered("other-options.unvirt"), "--signature", signature]).expect(0, "by line number");
    assert!(ran.stdout.contains("%half: i32 = lshr"), "{}", ran.stdout);

    let anchored = format!("{ROOT}/www/tests/fixtures/v2.unvirt");
    let ran =
        unvirt(&["lift", &anchored, "--arg", "exponent=2"]).expect(0, "the name \"half\" was on `%12: i32 = lshr");
    assert!(ran.stdout.contains("%shift: bit by bit"), "{}", ran.stdout);
}
