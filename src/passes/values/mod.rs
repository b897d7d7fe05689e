//! Passes on phis and the terms over them.

pub mod addends;
pub mod bits;
pub mod conditions;
pub mod counters;
pub mod divisions;
pub mod opaque;
pub mod ranges;
pub mod siblings;
pub mod sinking;
pub mod widths;
