//! From floating terms to instructions in blocks.

pub mod legal;
pub mod place;
