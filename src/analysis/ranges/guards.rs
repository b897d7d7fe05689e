//! The guards of one path, as a list that paths share.

use crate::ir::Value;
use std::rc::Rc;

struct Guard {
    value: Value,
    bits: u64,
    count: u32,
    rest: Guards,
}

/// The outcomes of the forks that every path to here went through, latest first.
#[derive(Clone, Default)]
pub struct Guards(Option<Rc<Guard>>);

/// Guards further back than this are not consulted, so that long functions stay linear.
const CONSULTED: usize = 48;

impl Guards {
    pub fn count(&self) -> u32 {
        self.0.as_ref().map_or(0, |guard| guard.count)
    }

    pub fn with(&self, value: Value, bits: u64) -> Guards {
        Guards(Some(Rc::new(Guard { value, bits, count: self.count() + 1, rest: self.clone() })))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Value, u64)> {
        let guards = std::iter::successors(self.0.as_deref(), |guard| guard.rest.0.as_deref());
        guards.take(CONSULTED).map(|guard| (guard.value, guard.bits))
    }

    /// The constant that a guard gives `value`.
    pub fn lookup(&self, value: Value) -> Option<u64> {
        let (guarded, bits) = self.iter().find(|(guarded, _)| guarded.base() == value.base())?;
        Some(value.like(bits.wrapping_sub(guarded.offset())).plus(value.offset()).offset())
    }

    pub fn shared_with(&self, other: &Guards) -> Guards {
        let (mut a, mut b) = (self, other);
        while let (Some(first), Some(second)) = (&a.0, &b.0) {
            if Rc::ptr_eq(first, second) {
                return a.clone();
            }
            if first.count >= second.count { a = &first.rest } else { b = &second.rest }
        }
        Guards::default()
    }
}

/// The derived drop would recurse once for each guard.
impl Drop for Guards {
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut guard) = next.and_then(Rc::into_inner) {
            next = guard.rest.0.take();
        }
    }
}
