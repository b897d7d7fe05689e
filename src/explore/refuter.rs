//! Asking the prover whether conditions can hold, for as long as it gives answers.

use crate::ir::{Terms, Value};
use crate::simplify::{self, Answer};

/// How often the prover may give up on one kind of question in a pass, before it is asked no more.
const MOST_FAILURES: u32 = 32;

#[derive(Default)]
pub struct Refuter {
    failures: u32,
}

impl Refuter {
    pub fn is_spent(&self) -> bool {
        self.failures >= MOST_FAILURES
    }

    /// Whether `conditions` are proved never to hold together.
    pub fn refutes(&mut self, terms: &Terms, conditions: &[Value], conflicts: u64) -> bool {
        let answer = simplify::solve(terms, conditions, conflicts);
        self.failures += u32::from(matches!(answer, Answer::Unknown));
        matches!(answer, Answer::Never)
    }
}
