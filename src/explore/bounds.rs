//! Asking the prover how far a jump table's index goes, when ranges cannot tell.

use super::Explorer;
use super::refuter::Refuter;
use super::symbols::{Conditions, Source};
use crate::ir::{Terms, Value};
use crate::memory::Linear;
use rustc_hash::FxHashMap;

/// The most entries that a jump table is taken to have.
pub const LARGEST_TABLE: u64 = 4096;
const CONFLICTS: u64 = 2000;
/// How many of the latest guards the prover is told.
const GUARDS: usize = 8;

/// What the prover has said of indexes, each under a list of conditions.
#[derive(Default)]
pub struct Bounds {
    answers: FxHashMap<(Value, Vec<Value>), Option<u64>>,
    refuter: Refuter,
}

impl Bounds {
    /// A value that `index` does not exceed while all of `known` hold.
    fn largest(&mut self, terms: &mut Terms, index: Value, known: Vec<Value>) -> Option<u64> {
        *self.answers.entry((index, known)).or_insert_with_key(|(_, known)| {
            if self.refuter.is_spent() {
                return None;
            }
            let mut is_bound = |most: u64| {
                let beyond = terms.ult(index.like(most), index);
                self.refuter.refutes(terms, &[&known[..], &[beyond]].concat(), CONFLICTS)
            };
            let (mut low, mut high) = (0, LARGEST_TABLE - 1);
            if !is_bound(high) {
                return None;
            }
            while low < high {
                let middle = (low + high) / 2;
                if is_bound(middle) { high = middle } else { low = middle + 1 }
            }
            Some(high)
        })
    }
}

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
        let Some(high) = self.bounds.largest(&mut self.terms, index, known) else { return false };
        let beyond = self.terms.ult(index.like(high), index);
        let is_news = !beyond.is_constant() && self.path.guards.lookup(beyond).is_none();
        if is_news {
            self.path.guards = self.path.guards.with(beyond, 0);
        }
        is_news
    }
}
