//! The C library, as far as it is the same on every system. It is always in the C locale.

mod allocation;
mod random;
mod runtime;
mod text;

pub use runtime::{State, start};

use super::Model;

pub fn model(name: &str) -> Option<Model> {
    let in_memory = [text::FUNCTIONS, allocation::FUNCTIONS, random::FUNCTIONS];
    Model::in_memory(&in_memory, name).or_else(|| Model::in_process(&[runtime::FUNCTIONS], name))
}
