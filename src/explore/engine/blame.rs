//! Acting on the lessons that are learnt while an attempt runs: only the blocks concerned run again.

use super::attempt::Engine;
use super::stop::Stop;
use crate::explore::learn::control::{self, Charge};
use crate::explore::learn::loops;
use crate::explore::paths::graph::{EdgeId, Point};
use crate::explore::paths::marks::MarkId;
use crate::explore::paths::state::Location;
use crate::explore::paths::symbols::{Conditions, Leaves};
use crate::ir::Value;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

impl Engine<'_> {
    /// Stops the block if there is something to learn from `suspects`, or from the phis that feed them.
    pub(super) fn accuse(&self, suspects: Vec<Value>) -> Result<(), Stop> {
        if self.plan.is_plain { Ok(()) } else { self.accuse_always(suspects) }
    }

    fn accuse_always(&self, suspects: Vec<Value>) -> Result<(), Stop> {
        control::charge(&self.evidence(), suspects).map_or(Ok(()), |charge| Err(Stop::Blame(charge)))
    }

    /// Blames the control state that alone decides `value`.
    pub(super) fn blame_state(&self, value: Value) -> Result<(), Stop> {
        self.accuse(control::behind_state(&self.evidence(), &self.leaves_of(value)))
    }

    pub(super) fn blame_jump(&mut self, target: Value) -> Result<(), Stop> {
        let mut phis = control::behind_jump(&self.evidence(), target);
        if !phis.is_empty() {
            let indexes = self.outside_indexes(target);
            phis.retain(|(phi, _)| !indexes.contains(phi));
        }
        self.note_program_counters(phis.iter().filter(|(_, fetched)| *fetched).map(|&(phi, _)| phi));
        // Plain code may switch on what a counter has fetched, and its table bounds that jump all the same.
        phis.retain(|&(_, fetched)| !(fetched && self.plan.is_plain));
        self.accuse_always(phis.into_iter().map(|(phi, _)| phi).collect())
    }

    /// Blames the merge that left a control location of the block's key unknown.
    pub(super) fn blame_entry(&mut self, point: Point) -> Result<(), Stop> {
        let block = &self.graph[self.block];
        let values = block.key.iter().flat_map(|key| &key.values[1..]);
        let unknown = self.survey.keys.at(point).iter().zip(values).filter(|(_, value)| value.is_none());
        let held = unknown.map(|(&location, _)| match location {
            Location::Register(slot) => block.entry.cpu.stored(slot),
            Location::Memory { space, offset, .. } => {
                self.path.memory.cells(space).map_or(Value::ABSENT, |cells| cells.starting_at(offset))
            }
        });
        self.accuse(held.flat_map(|held| control::merged_places(&self.evidence(), held)).collect())
    }

    /// Counts a branch on `comparison` against the phis that alone decide it.
    pub(super) fn blame_branch(&mut self, comparison: Value, leaves: &Leaves) -> Result<(), Stop> {
        let Some(test) = control::test_of_control(&self.evidence(), comparison, leaves) else { return Ok(()) };
        let mut suspects = Vec::new();
        for (leaf, _) in self.symbols.leaves(&self.terms, test.0, Conditions::Skip).found {
            let Some(phi) = self.symbols.phi_mut(leaf) else { continue };
            if !phi.tests.contains(&test) {
                phi.tests.push(test);
            }
            if control::is_dispatched_on(&self.evidence(), leaf, test) {
                suspects.push(leaf);
            }
        }
        self.note_program_counters(suspects.iter().copied());
        self.accuse(suspects)
    }

    pub(super) fn note_program_counters(&mut self, phis: impl Iterator<Item = Value>) {
        let locations = phis.filter_map(|phi| self.symbols.phi(phi)).map(|phi| phi.location);
        self.survey.keys.program_counters.extend(locations);
    }

    /// Undoes the blocks that a charge concerns. Returns the edges to deliver again.
    pub(super) fn apply_charge(&mut self, charge: Charge) -> Vec<EdgeId> {
        log::debug!("at {:#x}, with {} blocks: {charge:x?}", self.terms.origin, self.graph.live());
        self.graph.reopen(self.block);
        self.doubt_phis();
        match charge {
            Charge::Locations(locations) => {
                locations.iter().for_each(|&(point, location)| self.survey.keys.add(point, location));
                let points: BTreeSet<Point> = locations.iter().map(|&(point, _)| point).collect();
                points.into_iter().flat_map(|point| self.graph.dissolve_at(point)).collect()
            }
            Charge::Loop(mark) => {
                loops::ban(&mut self.survey.marks, mark);
                let head = Point { address: self.survey.marks[mark].address, mark: Some(mark) };
                for edge in self.graph.dissolve_at(head) {
                    if self.graph.has_edge(edge) {
                        self.graph.reopen(self.graph[edge].from);
                    }
                }
                Vec::new()
            }
        }
    }

    /// Takes a location out of a point's key if it makes the variants endless. Returns the edges to deliver again.
    pub(super) fn pardon_if_endless(&mut self, point: Point) -> Vec<EdgeId> {
        let Some(location) = control::endless_location(&self.evidence(), point) else { return Vec::new() };
        log::debug!("endless: {location:x?} at {point:x?}");
        self.survey.keys.pardon(point, location);
        self.graph.dissolve_at(point)
    }

    /// Runs again every block that went through one of `marks`, which have just become merge points.
    pub(super) fn stop_at(&mut self, marks: &[MarkId]) {
        let mut stale: FxHashSet<MarkId> = marks.iter().copied().collect();
        for &mark in marks.iter().filter(|&&mark| self.survey.marks[mark].fetched.is_none()) {
            stale.extend(self.survey.code.split_at(self.survey.marks[mark].address));
        }
        let passed = self.graph.blocks().filter(|(_, block)| block.body.trace.iter().any(|mark| stale.contains(mark)));
        for block in passed.map(|(id, _)| id).collect::<Vec<_>>() {
            if self.graph.block(block).is_some() {
                self.graph.reopen(block);
            }
        }
    }
}
