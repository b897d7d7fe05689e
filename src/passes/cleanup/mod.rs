//! The passes that only ever remove things, and so run after every other.

pub mod dead;
pub mod phis;
pub mod tidy;
