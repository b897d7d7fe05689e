//! Passes on loads and stores.

pub mod accesses;
pub mod aliases;
pub mod locals;
