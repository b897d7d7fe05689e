//! The paths of one attempt, as data: their states, the graph that joins them, and the symbols in them.

pub mod code;
pub mod cut;
pub mod exposure;
pub mod graph;
pub mod marks;
mod mentions;
pub mod places;
pub mod state;
pub mod symbols;
