//! What a block's merges have taught, kept for when the block is made again.
//!
//! Running a block again discards all that follows it. Without this, each inner loop would find its phis anew for each
//! run of the loop around it, which is exponential in their nesting.

use super::attempt::Engine;
use crate::explore::paths::graph::Key;
use crate::explore::paths::state::Location;
use crate::ir::{BlockId, Value};
use crate::memory::Space;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// In plain code, a block that merges have run again this often does without its guards and cached loads.
const MOST_RERUNS: u32 = 4;

#[derive(Default)]
pub struct Hindsight {
    /// The locations that have had a phi, each with a value that called for it.
    phis: FxHashMap<Key, BTreeMap<Location, Value>>,
    reruns: FxHashMap<Key, u32>,
}

impl Engine<'_> {
    pub(super) fn note_phi(&mut self, block: BlockId, location: Location, arriving: Value) {
        let is_cached = matches!(location, Location::Memory { space: Space::Based(_), .. });
        if let Some(key) = self.graph[block].key.clone().filter(|_| !is_cached) {
            self.hindsight.phis.entry(key).or_default().insert(location, arriving);
        }
    }

    /// Call when paths are to be told apart in a new way. In an interpreter, any phi may have come of merging them.
    pub(super) fn doubt_phis(&mut self) {
        if !self.plan.is_plain {
            self.hindsight.phis.clear();
            self.graph.forget_ranks();
        }
    }

    /// Call when a merge has changed the block's entry.
    pub(super) fn count_rerun(&mut self, block: BlockId) {
        let has_run = self.graph[block].body.exit.is_some();
        if let Some(key) = self.graph[block].key.clone().filter(|_| has_run && self.plan.is_plain) {
            *self.hindsight.reruns.entry(key).or_default() += 1;
            self.drop_details(block);
        }
    }

    /// Gives a new block the phis that the last one with its key had.
    pub(super) fn foresee(&mut self, block: BlockId) {
        self.drop_details(block);
        // Until an interpreter's control is learnt, each phi must come with the evidence for blaming it.
        let is_settled = self.plan.is_plain || (self.graph.is_large() && !self.survey.keys.is_empty());
        let Some(key) = self.graph[block].key.clone().filter(|_| is_settled) else { return };
        let Some(phis) = self.hindsight.phis.get(&key).cloned() else { return };
        let mut entry = self.graph[block].entry.clone();
        for (location, other) in phis {
            let is_control = self.survey.keys.at(key.point).contains(&location);
            let held = self.read(&entry, location).filter(|held| held.width() == other.width() && !is_control);
            match (location, held.and_then(|held| self.generalise(block, location, held, other))) {
                (_, None) => {}
                (Location::Register(slot), Some(phi)) => entry.cpu.set(slot, phi),
                (Location::Memory { space, offset, .. }, Some(phi)) => {
                    entry.path.memory.cells_mut(space).write(&mut self.terms, offset, phi)
                }
            }
        }
        self.graph[block].entry = entry;
    }

    fn drop_details(&mut self, block: BlockId) {
        let reruns = self.graph[block].key.as_ref().and_then(|key| self.hindsight.reruns.get(key));
        if reruns.is_some_and(|&count| count >= MOST_RERUNS) {
            let path = &mut self.graph[block].entry.path;
            path.guards = Default::default();
            path.memory.retain_bases(|_| false);
        }
    }
}
