//! A devirtualizer for x86 binaries.
//!
//! Load a file as an [`Image`], find a function with [`scan`], and recover it with [`lift`]. The result prints as C,
//! LLVM IR, unvirt's own IR, DOT or JSON, and its [`Report`] says how far to trust it. The library does no I/O, and
//! never runs the file's code on the host.
//!
//! ```
//! use unvirt::{Argument, Image, Ir, Options};
//!
//! // mov eax, edi; xor eax, esi; and edi, esi; lea eax, [rax + rdi * 2]; ret
//! let image = Image::raw([0x89, 0xf8, 0x31, 0xf0, 0x21, 0xf7, 0x8d, 0x04, 0x78, 0xc3], 0x1000, 64)?;
//! let mut options = Options::at("0x1000");
//! options.signature = Some("uint32_t add(uint32_t a, uint32_t b)".into());
//!
//! let lifted = unvirt::lift(&image, &options)?;
//! assert!(lifted.is_complete() && !lifted.failed_check());
//! assert!(lifted.to_c().contains("return a + b;"));
//!
//! let mut function: Ir = lifted.to_ir().parse()?;
//! assert_eq!(function.run(&mut [Argument::Integer(2), Argument::Integer(3)], 100), Ok(Some(5)));
//! # Ok::<(), unvirt::Error>(())
//! ```
#![warn(missing_docs)]

mod analysis;
mod boundary;
mod check;
mod codegen;
mod demangle;
mod effort;
mod emit;
mod emulate;
mod error;
mod explore;
mod handlers;
mod hex;
mod image;
mod ir;
mod lift;
mod memory;
mod notes;
mod open;
mod options;
mod passes;
mod patch;
mod program;
mod report;
mod run;
mod scan;
mod share;
mod simplify;
mod solve;
mod startup;
mod summary;
mod types;
mod unpack;
#[cfg(target_arch = "wasm32")]
mod web;
mod x86;
mod xref;

pub use check::{Run, Runs};
pub use emit::json::JSON_VERSION;
pub use emulate::Channel;
pub use error::Error;
pub use image::{FileLimits, Format, Image, Symbol, System, parse_address};
pub use ir::{Argument, Ir, Stop};
pub use lift::{Lifted, Phase, Progress, lift, lift_likeliest, lift_with_progress};
pub use notes::{Anchor, Annotated, NoteKind, Notes, Unplaced};
pub use options::{Limits, Options};
pub use patch::{Patched, PatchedFunction, Patcher, Replacement, patch};
pub use report::{
    Advice, Assumption, Check, Choice, Mismatch, NativeBlock, Overrule, Report, Unresolved, Verdict, VirtualMachine,
};
pub use run::{Ending, Invocation, Ran, Running, run};
pub use scan::{Candidate, CandidateKind, scan};
pub use share::{Pasted, Project, parse_pasted};
pub use simplify::{simplify_expression, simplify_lines};
pub use solve::{Goal, Solved, solve};
pub use unpack::{LOADER_STEPS, Unpacked, is_packed, protector, unpack};
