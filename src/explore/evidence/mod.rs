//! What the engine has seen, and the questions that learners ask of it.

pub mod keys;
pub mod literals;
pub mod live;
pub mod returns;
pub mod seen;
pub mod sightings;
pub mod survey;
mod view;

pub use view::Evidence;
