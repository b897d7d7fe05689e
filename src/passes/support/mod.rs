//! What the passes share: edits of the graph, and which terms are used where.

pub mod census;
pub mod cfg;
mod print;
pub mod variables;
pub mod verify;
