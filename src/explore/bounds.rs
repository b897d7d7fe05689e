//! Asking the prover how far a jump table's index goes, when ranges cannot tell.

use super::Explorer;
use super::symbols::{Conditions, Source};
use crate::ir::Value;
use crate::memory::Linear;
use crate::simplify::{self, Answer};

/// The most entries that a jump table is taken to have.
pub const LARGEST_TABLE: u64 = 4096;
const CONFLICTS: u64 = 2000;
/// How many of the latest guards the prover is told.
const GUARDS: usize = 8;

impl Explorer<'_> {
    /// Adds a guard that bounds the index of the innermost load under `target`. Returns whether it could.
    pub(super) fn bound_index(&mut self, target: Value) -> bool {
        let leaves = self.symbols.leaves(&self.terms, target, Conditions::Skip).found;
        let index = leaves.iter().rev().find_map(|&(leaf, _)| match self.symbols.source(leaf)? {
            Source::Table { address, .. } => match Linear::of(&self.terms, *address).parts[..] {
                [(index, _)] => Some(index),
                _ => None,
            },
            _ => None,
        });
        let Some(index) = index else { return false };
        let guards: Vec<_> = self.path.guards.iter().take(GUARDS).collect();
        let known: Vec<Value> =
            guards.into_iter().map(|(value, bits)| self.terms.equal(value, value.like(bits))).collect();
        let mut is_bound = |most: u64| {
            let beyond = self.terms.ult(index.like(most), index);
            matches!(simplify::solve(&self.terms, &[&known[..], &[beyond]].concat(), CONFLICTS), Answer::Never)
        };
        let (mut low, mut high) = (0, LARGEST_TABLE - 1);
        if !is_bound(high) {
            return false;
        }
        while low < high {
            let middle = (low + high) / 2;
            if is_bound(middle) { high = middle } else { low = middle + 1 }
        }
        let beyond = self.terms.ult(index.like(high), index);
        let is_news = !beyond.is_constant() && self.path.guards.lookup(beyond).is_none();
        if is_news {
            self.path.guards = self.path.guards.with(beyond, 0);
        }
        is_news
    }
}
