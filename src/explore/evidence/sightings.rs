//! Which locations point at the byte code as it is fetched: that is where a program counter lives.

use crate::explore::paths::marks::Marks;
use crate::explore::paths::state::Location;
use crate::ir::Value;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

// Sightings describe the VM and tilt choices between right results. None of these can make one wrong.
/// How many new fetches are looked at: in all, and at one site.
const MOST_SAMPLES: u32 = 256;
const SAMPLES_PER_SITE: u32 = 12;
/// How near to a fetch a program counter points.
const NEAR_FETCH: u64 = 16;
/// A location that held this many different addresses of byte code is a program counter.
const FEWEST_SIGHTINGS: usize = 5;
/// Fetches closer together than this belong to one range of byte code.
const LONGEST_GAP: u64 = 256;

/// The addresses that a location held near a fetch, each with the site of that fetch.
type Held = BTreeSet<(u64, u64)>;

#[derive(Default)]
pub struct Sightings {
    seen: BTreeMap<Location, Held>,
    samples: FxHashMap<u64, u32>,
    total: u32,
    program_counter: Option<Location>,
}

fn distinct(seen: &Held) -> usize {
    seen.len() - seen.iter().zip(seen.iter().skip(1)).filter(|(first, second)| first.0 == second.0).count()
}

impl Sightings {
    /// Notes which of the state's `contents` point at what the instruction at `site` has just fetched.
    pub fn look<I>(&mut self, site: u64, fetched: u64, contents: impl FnOnce() -> I)
    where
        I: Iterator<Item = (Location, Value)>,
    {
        if self.total >= MOST_SAMPLES {
            return;
        }
        let samples = self.samples.entry(site).or_default();
        if *samples == SAMPLES_PER_SITE {
            return;
        }
        *samples += 1;
        self.total += 1;
        for (location, value) in contents() {
            if let Some(held) = value.as_constant().filter(|held| held.abs_diff(fetched) <= NEAR_FETCH) {
                self.seen.entry(location).or_default().insert((held, site));
            }
        }
        let likeliest = self.seen.iter().max_by_key(|(_, seen)| distinct(seen)).map(|(&location, _)| location);
        self.program_counter = likeliest.filter(|&location| self.follows_fetches(location));
    }

    pub fn follows_fetches(&self, location: Location) -> bool {
        self.seen.get(&location).is_some_and(|seen| distinct(seen) >= FEWEST_SIGHTINGS)
    }

    pub fn program_counter(&self) -> Option<Location> {
        self.program_counter
    }

    /// The ranges that the program counter went through. With none sighted, every long range that was fetched.
    pub fn byte_code(&self, marks: &Marks) -> Vec<Range<u64>> {
        let sighted = self.program_counter().map(|location| &self.seen[&location]);
        let mut hits: FxHashMap<u64, u32> = FxHashMap::default();
        sighted.into_iter().flatten().for_each(|&(_, site)| *hits.entry(site).or_default() += 1);
        // A site that mostly reads away from the program counter reads a table, perhaps right beside the byte code.
        let reads_table =
            |site| sighted.is_some() && 2 * hits.get(&site).unwrap_or(&0) < *self.samples.get(&site).unwrap_or(&0);
        let marks = marks.all().iter().filter(|mark| !reads_table(mark.address));
        let mut fetched: Vec<u64> = marks.filter_map(|mark| mark.fetched).collect();
        fetched.sort_unstable();
        let ranges = fetched.chunk_by(|a, b| b - a <= LONGEST_GAP).map(|run| run[0]..run[run.len() - 1] + 1);
        let is_walked = |range: &Range<u64>| match sighted {
            Some(seen) => seen.iter().any(|(held, _)| range.contains(held)),
            None => range.end - range.start >= NEAR_FETCH,
        };
        ranges.filter(is_walked).collect()
    }
}
