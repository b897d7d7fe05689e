//! Decides whether a lift may be patched in, and whether the patch does what the original did.
//!
//! The self-check has compared the original with the recovered function. It is seeded, so running it again on the
//! patched file compares the new code with the same function on the same inputs, and thereby with the original.

use super::Code;
use crate::check::{self, Subject};
use crate::codegen::Unsupported;
use crate::image::Segment;
use crate::{Check, Image, Lifted, Verdict};
use std::collections::BTreeSet;

/// Whether the lift stands for every call of the function.
pub fn is_whole(lifted: &Lifted) -> Result<(), Unsupported> {
    let functions = &lifted.module.functions;
    let entries: BTreeSet<u64> = functions.iter().map(|function| function.declarations.address).collect();
    Err(Unsupported(match lifted.report().unresolved.first() {
        Some(edge) => format!("it is partial at {:#x}: {}", edge.address, edge.cause),
        _ if lifted.fixed_arguments.iter().any(Option::is_some) => {
            "it was lifted for fixed arguments, and its callers may pass others".to_owned()
        }
        _ if entries.len() < functions.len() => "it calls a function that exists only in byte code".to_owned(),
        _ => return Ok(()),
    }))
}

/// `loaded` is the patched file, whose new code starts at `code_address`. Gives no check if the lift had none.
pub fn patch(code: &Code, loaded: &Image, code_address: u64) -> Result<Option<Check>, Unsupported> {
    let lifted = &code.lifted;
    let Some(before) = &lifted.report().check else { return Ok(None) };
    let image = &if lifted.report().startup_steps == 0 { loaded.clone() } else { started(code, loaded, code_address) };
    let after = check::check_briefly(&Subject { image, ..lifted.subject() }, lifted.check_steps);
    let has_covered_less = before.verdict == Verdict::Passed
        && (after.verdict != Verdict::Passed || after.edges_covered < before.edges_covered);
    match after.verdict {
        Verdict::Failed => Err(Unsupported(format!("its new code, run as the original, failed the check {after}"))),
        _ if has_covered_less => {
            Err(Unsupported(format!("its new code did not end on every input that the original did ({after})")))
        }
        // Code that agrees with a result says nothing of whether that agrees with the original.
        _ if before.verdict != Verdict::Passed => Ok(Some(before.clone())),
        _ => Ok(Some(after)),
    }
}

/// The memory that start-up left, with the new code and the jumps to it.
fn started(code: &Code, loaded: &Image, code_address: u64) -> Image {
    let mut image = code.lifted.image.clone();
    let added = loaded.segment_at(code_address).map_or(0..0, |segment| segment.range.clone());
    // A Mach-O file's last segment was here before.
    let free = image.segment_at(added.start).map_or(added.start, |old| old.range.end.min(added.end));
    image.map(Segment { name: String::new(), range: free..added.end, writable: false, executable: true });
    for range in code.units.iter().map(|unit| unit.site.lifted.clone()).chain([added]) {
        image.patch(range.start, loaded.stored(&range));
    }
    image
}
