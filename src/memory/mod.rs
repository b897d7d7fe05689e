//! What one path knows about memory. Knows nothing of the file, or of what may alias what.

mod blocks;
mod cells;
mod extents;

pub use crate::analysis::Linear;
pub use blocks::Blocks;
pub use cells::Cells;
pub use extents::{Extents, span};

use crate::ir::Value;

/// A run of addresses whose distances from each other are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// The stack, where nothing else can reach it. Stores here live in the tracker alone.
    Frame,
    /// Constant addresses that only this function's own stores change.
    Fixed,
    /// Offsets from a term, or from zero, in memory that may change unseen. These cells are only a cache.
    Based(Value),
}

/// The values last stored or loaded on one path. A clone shares every page until it writes to it.
#[derive(Clone, Default)]
pub struct Tracker {
    pub frame: Cells,
    pub fixed: Cells,
    /// Oldest first.
    based: Vec<(Value, Cells)>,
}

/// Forgetting a base only costs a reload, and keeps the tracker's size independent of the path's length.
const MOST_BASES: usize = 64;

impl Tracker {
    pub fn cells(&self, space: Space) -> Option<&Cells> {
        match space {
            Space::Frame => Some(&self.frame),
            Space::Fixed => Some(&self.fixed),
            Space::Based(base) => self.based.iter().find(|(known, _)| *known == base).map(|(_, cells)| cells),
        }
    }

    pub fn cells_mut(&mut self, space: Space) -> &mut Cells {
        match space {
            Space::Frame => &mut self.frame,
            Space::Fixed => &mut self.fixed,
            Space::Based(base) => {
                let index = self.based.iter().position(|(known, _)| *known == base).unwrap_or_else(|| {
                    if self.based.len() == MOST_BASES {
                        self.based.remove(0);
                    }
                    self.based.push((base, Cells::default()));
                    self.based.len() - 1
                });
                &mut self.based[index].1
            }
        }
    }

    pub fn bases(&self) -> impl Iterator<Item = Value> {
        self.based.iter().map(|(base, _)| *base)
    }

    pub fn retain_bases(&mut self, mut keep: impl FnMut(Value) -> bool) {
        self.based.retain(|(base, _)| keep(*base));
    }

    /// Replaces every value held.
    pub fn map_values(&mut self, mut replace: impl FnMut(Value) -> Value) {
        self.frame.map_values(&mut replace);
        self.fixed.map_values(&mut replace);
        self.based.iter_mut().for_each(|(_, cells)| cells.map_values(&mut replace));
    }
}
