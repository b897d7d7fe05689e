//! Runs Triton, from a virtual environment of its own.

use crate::Result;
use crate::cases::Case;
use crate::python::{self, output};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::Command;

const PACKAGE: &str = "triton-library==1.0.0rc4";

#[derive(Deserialize)]
pub struct Ran {
    pub steps: u64,
    pub seconds: f64,
    /// It reached the function's end within its cap.
    pub finished: bool,
}

/// Gives the environment's interpreter.
pub fn install() -> Result<PathBuf> {
    python::with_package("triton", PACKAGE)
}

pub fn run(python: &Path, case: &Case) -> Result<Ran> {
    let arguments = case.triton.iter().flat_map(|arguments| arguments.split(' '));
    let mut command = Command::new(python);
    command.args(["-c", include_str!("run_triton.py")]).arg(&case.file).arg(&case.options.at);
    command.arg(if case.options.startup { "startup" } else { "direct" }).args(arguments);
    Ok(serde_json::from_slice(&output(&mut command)?)?)
}
