//! Which locations hold control state, and so tell apart the blocks at a point.

use crate::explore::paths::graph::Point;
use crate::explore::paths::state::Location;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Keys {
    locations: FxHashMap<Point, Vec<Location>>,
    /// Those that took too many values, and are never blamed again.
    pardoned: FxHashSet<(Point, Location)>,
    /// Those that addressed a fetch or chose a handler.
    pub program_counters: BTreeSet<Location>,
    /// The most places in memory that one point has had.
    pub most_slots: usize,
}

impl Keys {
    pub fn at(&self, point: Point) -> &[Location] {
        self.locations.get(&point).map_or(&[], Vec::as_slice)
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        self.locations.keys().copied()
    }

    pub fn all(&self) -> impl Iterator<Item = Location> {
        self.locations.values().flatten().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.locations.values().all(Vec::is_empty)
    }

    pub fn is_pardoned(&self, point: Point, location: Location) -> bool {
        self.pardoned.contains(&(point, location))
    }

    pub fn add(&mut self, point: Point, location: Location) {
        let known = self.locations.entry(point).or_default();
        if !known.contains(&location) {
            known.push(location);
            let slots = known.iter().filter(|it| matches!(it, Location::Memory { .. }));
            self.most_slots = self.most_slots.max(slots.count());
        }
    }

    pub fn pardon(&mut self, point: Point, location: Location) {
        self.locations.entry(point).or_default().retain(|&known| known != location);
        self.pardoned.insert((point, location));
    }
}
