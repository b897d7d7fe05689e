//! A devirtualizer for x86 binaries.

mod check;
mod emit;
mod emulate;
mod error;
mod explore;
mod hex;
mod image;
mod ir;
mod lift;
mod memory;
mod options;
mod passes;
mod report;
mod scan;
mod share;
mod simplify;
mod startup;
mod types;
#[cfg(target_arch = "wasm32")]
mod web;
mod x86;

pub use check::{Run, Runs};
pub use emit::json::JSON_VERSION;
pub use error::Error;
pub use image::{FileLimits, Format, Image, Symbol, parse_address};
pub use ir::{Argument, Ir, Stop};
pub use lift::{Lifted, Phase, Progress, lift, lift_with_progress};
pub use options::{Limits, Options};
pub use report::{Advice, Assumption, Check, Mismatch, NativeBlock, Report, Unresolved, Verdict, VirtualMachine};
pub use scan::{Candidate, CandidateKind, scan};
pub use share::{Notes, Pasted, Project, parse_pasted};
pub use simplify::{simplify_expression, simplify_lines};
