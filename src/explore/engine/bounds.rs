//! Asking the prover how far a jump table's index goes, when ranges cannot tell.

use super::attempt::Engine;
use crate::explore::paths::symbols::{Conditions, Source};
use crate::ir::Value;
use crate::memory::Linear;

/// How many of the latest guards the prover is told.
const GUARDS: usize = 8;

impl Engine<'_> {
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
        let Some(high) = self.bounds.largest(&mut self.terms, index, known) else { return false };
        let beyond = self.terms.ult(index.like(high), index);
        let is_news = !beyond.is_constant() && self.path.guards.lookup(beyond).is_none();
        if is_news {
            self.path.guards = self.path.guards.with(beyond, 0);
        }
        is_news
    }
}
