//! What the passes share: edits of the graph, and which terms are used where.

pub mod census;
pub mod cfg;
pub mod variables;
