//! Why a path cannot simply go on.

use crate::explore::cause::Cause;
use crate::explore::learn::Learner;
use crate::explore::learn::control::Charge;
use crate::explore::paths::graph::Point;
use crate::explore::paths::marks::MarkId;
use crate::explore::plan::Choice;
use crate::ir::{Terms, Value};

pub enum Stop {
    /// Put these values in throughout the state, then try again.
    Substitute(Vec<(Value, Value)>),
    Fork(Fork),
    Merge(Point),
    /// The mark heads a loop, so whatever ran through it must run again.
    RollUp(MarkId),
    /// A merge upstream lost something that this path needs.
    Blame(Charge),
    /// Something was learnt that this whole attempt did not know.
    Restart(Learner, Vec<Choice>),
    Return(Option<Value>),
    Trap,
    Stuck(Cause),
}

pub struct Fork {
    /// The value whose outcomes tell the arms apart.
    pub tested: Value,
    pub arms: Vec<Arm>,
}

pub struct Arm {
    pub bits: u64,
    /// The value that was needed, and what it is in this arm.
    pub root: (Value, u64),
    pub replacements: Vec<(Value, Value)>,
}

/// What a cut amounts to on this path.
pub enum Outcomes {
    One(u64),
    Several(Fork),
}

impl Fork {
    pub fn ways(&self) -> usize {
        self.arms.len()
    }

    /// For a two-way fork: when the first outcome holds, and the root's value in each.
    pub fn as_choice(&self, terms: &mut Terms) -> Option<(Value, [u64; 2])> {
        let [first, second] = &self.arms[..] else { return None };
        Some((terms.equal(self.tested, self.tested.like(first.bits)), [first.root.1, second.root.1]))
    }
}
