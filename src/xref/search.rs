//! Rules out 64-bit code by its bytes alone, which is much faster than decoding it.

use super::code::Code;
use crate::image::{Addressing, Format};
use std::ops::Range;

/// An operand relative to `rip` counts from the end of its instruction, and an immediate may come between.
const LONGEST_IMMEDIATE: u64 = 4;

/// False only if no four bytes of `piece` could stand for an address in `range`, in any of the ways that a sweep reads.
pub fn may_refer(code: &Code, piece: &Range<u64>, range: &Range<u64>) -> bool {
    let (image, bytes) = (&code.image, code.image.stored(piece));
    let Ok(length) = u32::try_from((range.end - range.start).saturating_add(LONGEST_IMMEDIATE)) else { return true };
    // Whether some field, plus `step` for each byte before it, is within `length` of `lowest`.
    let holds = |lowest: u64, step: u32| {
        let (mut lowest, mut found) = (lowest as u32, false);
        // With no early exit, the compiler tests several fields at once.
        for &field in bytes.array_windows() {
            found |= u32::from_le_bytes(field).wrapping_sub(lowest) < length;
            lowest = lowest.wrapping_sub(step);
        }
        found
    };
    let may_be_absolute = image.listed().addressing != Addressing::Relative
        || !super::within(image.relocated_words(), piece, |&slot| slot).is_empty();
    holds(range.start.wrapping_sub(piece.start).wrapping_sub(4 + LONGEST_IMMEDIATE), 1)
        || (may_be_absolute && holds(range.start, 0))
        || (image.format() == Format::Pe && holds(range.start.wrapping_sub(image.base()), 0))
}
