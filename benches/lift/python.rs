//! Python environments for the peers that benchmarks compare with.

use crate::Result;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output().map_err(|cause| format!("{command:?}: {cause}"))?;
    if output.status.success() { Ok(output.stdout) } else { Err(format!("{command:?} failed").into()) }
}

/// Gives the environment's interpreter.
pub fn with_package(name: &str, package: &str) -> Result<PathBuf> {
    let cache = std::env::var_os("UNVIRT_CACHE").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    let environment = Path::new(&cache).join(name);
    let python = environment.join("bin/python");
    if !python.exists() {
        output(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
    }
    output(Command::new(&python).args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", package]))?;
    Ok(python)
}
