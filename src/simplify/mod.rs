//! Making pure terms smaller, and proving things about them. Knows nothing of blocks or memory.

mod graph;
mod prover;
mod window;

use crate::ir::{Terms, Value};
pub use prover::{Answer, solve};

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For a branch, jump or address in the middle of a lift.
    Quick,
    /// For the finished function.
    Full,
}

/// Values equal to `roots`, and together no larger.
pub fn terms(terms: &mut Terms, roots: &[Value], _effort: Effort) -> Vec<Value> {
    let window = window::Window::whole(terms, roots);
    window::export(&window.graph, &window.inputs, terms)
}
