//! The `unvirt` command.

#[cfg(not(target_arch = "wasm32"))]
mod command;

#[cfg(not(target_arch = "wasm32"))]
fn main() -> std::process::ExitCode {
    command::main()
}

/// Cargo builds every binary for the tests, also those that run in a browser.
#[cfg(target_arch = "wasm32")]
fn main() {}
