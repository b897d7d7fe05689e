//! What one attempt hands to the next besides the plan: the code, and what was learnt of its control. None of it
//! refers to a term, and none of it can make a result wrong unless an assumption says so.

use super::keys::Keys;
use super::returns::Returns;
use super::sightings::Sightings;
use crate::explore::paths::code::Code;
use crate::explore::paths::graph::Point;
use crate::explore::paths::marks::Marks;
use crate::explore::paths::state::Location;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Survey {
    pub code: Code,
    pub marks: Marks,
    pub keys: Keys,
    pub handlers: Option<crate::handlers::Handlers>,
    /// The points between a range check and its jump table, where paths do not meet.
    pub range_checked: FxHashSet<Point>,
    pub summaries: crate::summary::Summaries,
    pub prototypes: FxHashMap<String, Option<crate::types::Signature>>,
    pub sightings: Sightings,
    pub returns: Returns,
    pub has_joined_in_vain: bool,
    /// Blocks and instructions run, over all attempts.
    pub runs: usize,
    pub steps: u64,
    /// The branches and accesses among them that had to be analysed.
    pub analyses: u64,
}

impl Survey {
    pub fn is_program_counter(&self, location: Location) -> bool {
        self.keys.program_counters.contains(&location) || self.sightings.follows_fetches(location)
    }

    pub fn is_interpreted(&self) -> bool {
        !self.keys.is_empty() || self.sightings.program_counter().is_some()
    }

    /// As [`Survey::is_interpreted`], on less evidence: byte code with no branch shows no program counter.
    pub fn may_be_interpreted(&self) -> bool {
        self.is_interpreted() || self.code.has_dispatch()
    }

    /// For when what was taken for byte code is not: its program counter would only multiply the blocks.
    pub fn forget_control(&mut self) {
        self.keys = Keys::default();
        self.sightings = Sightings::default();
        self.marks.forget_roles();
    }
}
