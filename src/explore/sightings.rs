//! Describing the VM for the user: where its program counter lives, and where its byte code lies.

use super::Explorer;
use super::state::Location;
use crate::VirtualMachine;
use crate::memory::Space;
use crate::x86::{Cpu, Slot};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// How many new fetches are looked at: in all, and at one site.
const MOST_SAMPLES: u32 = 256;
const SAMPLES_PER_SITE: u32 = 12;
/// How near to a fetch a program counter points.
const NEAR_FETCH: u64 = 16;
/// A location that held this many different addresses of byte code is a program counter.
const FEWEST_SIGHTINGS: usize = 5;
/// Fetches closer together than this belong to one range of byte code.
const LONGEST_GAP: u64 = 256;

#[derive(Default)]
pub struct Sightings {
    /// For each location, the addresses that it held near a fetch, each with the site of that fetch.
    seen: BTreeMap<Location, BTreeSet<(u64, u64)>>,
    samples: FxHashMap<u64, u32>,
    total: u32,
}

fn distinct(seen: &BTreeSet<(u64, u64)>) -> usize {
    seen.iter().map(|(held, _)| held).collect::<BTreeSet<_>>().len()
}

impl Sightings {
    fn program_counter(&self) -> Option<(&Location, &BTreeSet<(u64, u64)>)> {
        self.seen.iter().max_by_key(|(_, seen)| distinct(seen)).filter(|(_, seen)| distinct(seen) >= FEWEST_SIGHTINGS)
    }
}

impl Explorer<'_> {
    /// Notes which locations point at the byte code that was just fetched.
    pub(super) fn look_for_program_counter(&mut self, cpu: &Cpu) {
        self.cursor.is_fetch_new = false;
        let (sightings, mark) = (&mut self.lessons.sightings, self.cursor.fetch.map(|mark| &self.lessons.marks[mark]));
        let fetch = mark.and_then(|mark| Some((mark.address, mark.fetched?)));
        let Some((site, fetched)) = fetch.filter(|_| sightings.total < MOST_SAMPLES) else { return };
        let samples = sightings.samples.entry(site).or_default();
        if *samples == SAMPLES_PER_SITE {
            return;
        }
        (*samples, sightings.total) = (*samples + 1, sightings.total + 1);
        let registers = Slot::all(self.bits)
            .filter(|slot| !slot.is_status_flag())
            .map(|slot| (Location::Register(slot), cpu.stored(slot)));
        let in_space = |space| {
            let cells = self.path.memory.cells(space).map(|cells| cells.all()).unwrap_or_default();
            cells.into_iter().map(move |(offset, cell)| (Location::Memory { space, offset, width: cell.width() }, cell))
        };
        let spaces = [Space::Frame, Space::Fixed, Space::Based(crate::ir::Value::constant(0, self.bits))];
        for (location, value) in registers.chain(spaces.into_iter().flat_map(in_space)) {
            if let Some(held) = value.as_constant().filter(|held| held.abs_diff(fetched) <= NEAR_FETCH) {
                sightings.seen.entry(location).or_default().insert((held, site));
            }
        }
    }

    pub(super) fn is_program_counter(&self, location: Location) -> bool {
        self.lessons.control.program_counters.contains(&location)
            || self.lessons.sightings.seen.get(&location).is_some_and(|seen| distinct(seen) >= FEWEST_SIGHTINGS)
    }

    pub(super) fn is_interpreted(&self) -> bool {
        !self.lessons.control.is_empty() || self.lessons.sightings.program_counter().is_some()
    }

    pub(super) fn virtual_machine(&self) -> VirtualMachine {
        let (sightings, mut counters) = (&self.lessons.sightings, self.lessons.control.program_counters.clone());
        let sighted = sightings.program_counter();
        counters.extend(sighted.map(|(location, _)| *location));
        let seen = || sighted.into_iter().flat_map(|(_, seen)| seen);
        let mut hits: FxHashMap<u64, u32> = FxHashMap::default();
        seen().for_each(|&(_, site)| *hits.entry(site).or_default() += 1);
        // A site that mostly reads away from the program counter reads a table, perhaps right beside the byte code.
        let reads_table =
            |site| sighted.is_some() && 2 * hits.get(&site).unwrap_or(&0) < *sightings.samples.get(&site).unwrap_or(&0);
        let marks = self.lessons.marks.all().iter().filter(|mark| !reads_table(mark.address));
        let mut fetched: Vec<u64> = marks.filter_map(|mark| mark.fetched).collect();
        fetched.sort_unstable();
        let ranges = fetched.chunk_by(|a, b| b - a <= LONGEST_GAP).map(|run| run[0]..run[run.len() - 1] + 1);
        let bytecode = ranges.filter(|range| match sighted {
            Some(_) => seen().any(|(held, _)| range.contains(held)),
            None => range.end - range.start >= NEAR_FETCH && !counters.is_empty(),
        });
        VirtualMachine {
            bytecode: bytecode.collect(),
            program_counters: counters.iter().map(|location| location.describe(self.bits)).collect(),
        }
    }
}
