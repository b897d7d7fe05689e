//! Learning which globals hold an interpreter's own state.
//!
//! As real memory they would be forgotten at every call and every store through a pointer, and the program counter
//! with them. State that no other code can reach is tracked instead. Its stores are dropped too, unless other code
//! may read them. Nothing is assumed of its value on entry: if some path reads it before writing it, `extents` makes
//! it mirrored.

use super::others::Others;
use crate::explore::evidence::Evidence;
use crate::explore::evidence::seen::{FEWEST_SITES, Stores};
use crate::explore::paths::state::Location;
use crate::explore::plan::{Choice, Class, Lesson, Reason};
use crate::memory::{Space, span};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub const BUDGET: u32 = 32;

pub fn review(evidence: &Evidence) -> Vec<Choice> {
    let is_interpreted = evidence.survey.may_be_interpreted();
    let stores = &evidence.seen.stores;
    if !is_interpreted && !stores.values().any(|stores| stores.is_busy() || stores.saves_frame_address()) {
        return Vec::new();
    }
    let is_written_first = |at: u64| evidence.seen.reads.get(&at).is_none_or(|read| !read.is_before_stores);
    let is_free = |at: u64| {
        evidence.image.is_writable(at) && evidence.plan.memory.class_at(at).is_none_or(|class| class == Class::Variable)
    };
    let candidates: Vec<_> = stores.iter().filter(|&(&at, _)| is_written_first(at) && is_free(at)).collect();
    let Some(others) = Others::new(evidence).filter(|_| !candidates.is_empty()) else { return Vec::new() };

    let mut variables: BTreeMap<u64, Vec<(u64, &Stores)>> = BTreeMap::new();
    for (&address, stores) in candidates {
        variables.entry(others.variable_around(address).start).or_default().push((address, stores));
    }
    let is_interpreted = is_interpreted || stores.values().any(Stores::is_busy);
    let mut lessons = Vec::new();
    for cells in variables.values() {
        let sites: BTreeSet<u64> = cells.iter().flat_map(|(_, stores)| &stores.sites).copied().collect();
        let is_read_back = cells.iter().any(|(_, stores)| stores.is_read_back);
        let is_register_file = is_interpreted && is_read_back && sites.len() >= FEWEST_SITES;
        let holds_control = |&(offset, stores): &(u64, &Stores)| {
            let space = Space::Based(evidence.sp.like(0));
            let location = Location::Memory { space, offset, width: stores.width };
            evidence.survey.is_program_counter(location) || stores.is_busy() || stores.saves_frame_address()
        };
        if is_register_file || cells.iter().any(holds_control) {
            lessons.extend(cells.iter().filter_map(|&(at, stores)| lesson_for(&others, span(at, stores.width))));
        }
    }
    lessons
}

fn lesson_for(others: &Others, bytes: Range<u64>) -> Option<Choice> {
    match others.interest_in(&bytes) {
        interest if interest.may_be_pointed_to => None,
        interest if interest.is_named => Some((Lesson::Memory(bytes, Class::Mirrored), Reason::SharedState)),
        _ => Some((Lesson::Memory(bytes, Class::Scratch), Reason::InterpreterState)),
    }
}
