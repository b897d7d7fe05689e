//! Running the command, and files for it.

use crate::virtualizer::{Dispatch, Protection, protect, random_program};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

pub const UNVIRT: &str = env!("CARGO_BIN_EXE_unvirt");

#[derive(Debug, PartialEq, Eq)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32, message: &str) -> Ran {
        assert!(
            self.status == Some(status) && self.stderr.contains(message),
            "wanted {status}, {message:?}: {self:#?}"
        );
        self
    }

    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn run(command: &mut Command, input: &[u8]) -> Ran {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The child need not read it all.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn unvirt(arguments: &[&str]) -> Ran {
    unvirt_reading(arguments, &[])
}

pub fn unvirt_reading(arguments: &[&str], input: &[u8]) -> Ran {
    run(Command::new(UNVIRT).args(arguments).env_remove("CLICOLOR_FORCE"), input)
}

/// Writes a file under Cargo's directory for tests, and gives its path.
pub fn saved(name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, contents).unwrap();
    path.display().to_string()
}

pub fn fixture_path(name: &str) -> String {
    format!("{}/tests/fixtures/{name}.bin", env!("CARGO_MANIFEST_DIR"))
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap()
}

/// A 64-bit function with branches and loops, under an interpreter.
pub fn virtualized() -> Vec<u8> {
    let random = &mut fastrand::Rng::with_seed(1);
    protect(&random_program(64, 10, random), Protection::plain(Dispatch::Switch), random)
}
