//! Moving an analysis between people: pasted bytes in, links and project files out and back.
//!
//! `docs/formats.md` specifies the formats. Whatever is read here comes from a stranger.

mod directives;
mod disassembly;
mod dump;
mod link;
mod mode;
mod paste;
mod project;
mod project_file;
#[cfg(test)]
mod tests;
#[cfg(any(target_arch = "wasm32", test))]
pub mod typed;

pub use paste::{Pasted, parse_pasted};
pub use project::Project;
#[cfg(target_arch = "wasm32")]
pub use project::{Contents, Raw};

use crate::Error;
use serde::Deserialize;

/// The version of links and project files that this build writes.
const VERSION: u64 = 2;

/// Refuses what a later build wrote before its fields are looked at, since they may have changed.
fn check_version(what: &'static str, version: u64) -> Result<(), Error> {
    match version {
        1..=VERSION => Ok(()),
        0 => Err(damaged(what, "there is no version 0")),
        _ => Err(Error::NewerVersion { what, version }),
    }
}

fn damaged(what: &'static str, cause: impl ToString) -> Error {
    Error::Unreadable { what, cause: cause.to_string() }
}

fn from_json<'a, T: Deserialize<'a>>(what: &'static str, json: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|cause| damaged(what, cause))
}
