//! Passes that reshape the graph.

pub mod arms;
pub mod attempts;
pub mod equations;
pub mod selects;
pub mod switches;
pub mod tails;
pub mod threading;
