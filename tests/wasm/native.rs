//! The programs, and the native digests of their outputs.

#[allow(dead_code, unused_imports, reason = "the native tests use the rest")]
#[path = "../native/virtualizer/mod.rs"]
mod virtualizer;

use crate::digests;
use fastrand::Rng;
use unvirt::{Options, Project};
use virtualizer::{Dispatch, ENTRY, Protection, protect, random_program, signature};

const EXAMPLES: [(&str, &[u8]); 5] = [
    ("withdraw", include_bytes!("../../www/examples/branch.bin")),
    ("power", include_bytes!("../../www/examples/loop.bin")),
    ("gcd", include_bytes!("../../www/examples/nested.bin")),
    ("parse_number", include_bytes!("../../www/examples/flattened.bin")),
    ("mix", include_bytes!("../../www/examples/mba.bin")),
];

/// Made natively only, since a seed gives other programs where `usize` is narrower.
fn generated() -> Vec<Project> {
    let dispatches = [Dispatch::Switch, Dispatch::IfChain, Dispatch::Threaded, Dispatch::Calls, Dispatch::Encrypted];
    let random = &mut Rng::with_seed(1);
    let cases = dispatches.into_iter().flat_map(|dispatch| [(dispatch, 32), (dispatch, 64)]);
    let project = |(dispatch, bits)| {
        let file = protect(&random_program(bits, 5, random), Protection::plain(dispatch), random);
        let mut options = Options::at(format!("{ENTRY:#x}"));
        options.signature = Some(signature("f", bits));
        Project::new("generated", file, options)
    };
    cases.map(project).collect()
}

#[test]
fn virtualized_programs_lift_natively() {
    let examples = EXAMPLES.map(|(at, file)| Project::new("example", file, Options::at(at)));
    let line = |project: &Project| format!("{} {}\n", digests(project), project.to_link().unwrap());
    let lines: String = examples.iter().chain(&generated()).map(line).collect();
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/native-digests"), lines).unwrap();
}
