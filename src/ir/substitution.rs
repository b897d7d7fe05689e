//! Replacing terms by other values throughout the values that use them.

use super::{TermId, Terms, Value};
use crate::effort::{self, Work};
use rustc_hash::FxHashMap;

/// A simultaneous replacement: what is put in is not searched again. Shared terms are rebuilt once.
#[derive(Default)]
pub struct Substitution {
    done: FxHashMap<TermId, Value>,
    /// Terms older than every replaced one cannot contain one.
    oldest: Option<TermId>,
}

impl FromIterator<(Value, Value)> for Substitution {
    fn from_iter<Pairs: IntoIterator<Item = (Value, Value)>>(pairs: Pairs) -> Substitution {
        let mut substitution = Substitution::default();
        pairs.into_iter().for_each(|(old, new)| substitution.replace(old, new));
        substitution
    }
}

impl Substitution {
    /// Call this before applying to any value that contains `old`. A constant `old` is ignored.
    pub fn replace(&mut self, old: Value, new: Value) {
        if let Some(term) = old.term() {
            self.done.insert(term, new.plus(old.offset().wrapping_neg()));
            self.oldest = Some(self.oldest.map_or(term, |oldest| oldest.min(term)));
        }
    }

    #[inline]
    fn finished(&self, value: Value) -> Option<Value> {
        match (value.term(), self.oldest) {
            (Some(term), Some(oldest)) if term >= oldest => self.done.get(&term).map(|new| new.plus(value.offset())),
            _ => Some(value),
        }
    }

    /// `value` after the replacement, with changed nodes folded by the builder.
    #[inline]
    pub fn apply(&mut self, terms: &mut Terms, value: Value) -> Value {
        let new = self.finished(value).unwrap_or_else(|| self.rebuild(terms, value));
        terms.carry_sum_origin(value, new);
        new
    }

    fn rebuild(&mut self, terms: &mut Terms, root: Value) -> Value {
        let origin = terms.origin;
        let mut pending: Vec<TermId> = root.term().into_iter().collect();
        while let Some(&term) = pending.last() {
            let mut result = terms.value(term);
            if let Some(&node) = terms.node(term) {
                if let Some(operand) = node.iter().find(|&&operand| self.finished(operand).is_none()) {
                    pending.extend(operand.term());
                    continue;
                }
                let new = node.map(|operand| self.finished(operand).unwrap_or(operand));
                if new != node {
                    node.iter().zip(new.iter()).for_each(|(&old, &new)| terms.carry_sum_origin(old, new));
                    terms.origin = terms.origin_of(result);
                    result = terms.apply(new.op, new.width, &new);
                }
            }
            self.done.insert(term, result);
            effort::spend(Work::VisitedTerm, 1);
            pending.pop();
        }
        terms.origin = origin;
        self.finished(root).unwrap_or(root)
    }
}
