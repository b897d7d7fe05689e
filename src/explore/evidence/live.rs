//! What the result uses, once the graph is complete.

use crate::analysis::ranges::Inputs;
use crate::explore::paths::exposure::Exposure;
use crate::ir::{TermId, Value};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Live {
    pub terms: FxHashSet<TermId>,
    /// Each live phi's input along each edge into its block, in the order of the block's edges.
    pub phis: BTreeMap<Value, Vec<Value>>,
    /// The same for finding ranges: a phi of frame addresses has their distances here.
    pub distances: Inputs,
    /// Frame addresses that meet other values in a phi, and so may be used in any way.
    pub frame_pointers: Vec<Exposure>,
    pub returned_frame_addresses: Vec<Value>,
    /// The live symbols that are neither phis nor results of effects.
    pub inputs: Vec<Value>,
}

impl Live {
    pub fn has(&self, value: Value) -> bool {
        value.term().is_some_and(|term| self.terms.contains(&term))
    }
}
