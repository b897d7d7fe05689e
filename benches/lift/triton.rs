//! Runs Triton, from a virtual environment of its own.

use crate::Result;
use crate::cases::Case;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const PACKAGE: &str = "triton-library==1.0.0rc4";

#[derive(Deserialize)]
pub struct Ran {
    pub steps: u64,
    pub seconds: f64,
    /// It reached the function's end within its cap.
    pub finished: bool,
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output().map_err(|cause| format!("{command:?}: {cause}"))?;
    if output.status.success() { Ok(output.stdout) } else { Err(format!("{command:?} failed").into()) }
}

/// Gives the environment's interpreter.
pub fn install() -> Result<PathBuf> {
    let cache = std::env::var_os("UNVIRT_CACHE").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    let environment = Path::new(&cache).join("triton");
    let python = environment.join("bin/python");
    if !python.exists() {
        output(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
    }
    output(Command::new(&python).args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", PACKAGE]))?;
    Ok(python)
}

pub fn run(python: &Path, case: &Case) -> Result<Ran> {
    let arguments = case.triton.iter().flat_map(|arguments| arguments.split(' '));
    let mut command = Command::new(python);
    command.args(["-c", include_str!("run_triton.py")]).arg(&case.file).arg(&case.options.at);
    command.arg(if case.options.startup { "startup" } else { "direct" }).args(arguments);
    Ok(serde_json::from_slice(&output(&mut command)?)?)
}
