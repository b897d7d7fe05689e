//! What the result uses, once the graph is complete. Only live phis get their inputs read off the edges.

use super::Explorer;
use super::merge::DISTANCE_BIAS;
use super::ranges::Inputs;
use super::state::Path;
use super::symbols::Source;
use crate::ir::{Action, Exit, TermId, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Live {
    terms: FxHashSet<TermId>,
    /// Each live phi's input along each edge into its block, in the order of the block's edges.
    pub phis: BTreeMap<Value, Vec<Value>>,
    /// The same for finding ranges: a phi of frame addresses has their distances here.
    pub distances: Inputs,
    /// Frame addresses that meet other values in a phi, and so may be used in any way.
    pub frame_pointers: Vec<(Value, Path)>,
    /// The live symbols that are neither phis nor results of effects.
    pub inputs: Vec<Value>,
}

impl Live {
    pub fn has(&self, value: Value) -> bool {
        value.term().is_some_and(|term| self.terms.contains(&term))
    }
}

impl Explorer<'_> {
    pub(super) fn liveness(&mut self) -> Live {
        let (mut live, mut pending, mut loads) = (Live::default(), Vec::new(), FxHashMap::default());
        for (_, block) in self.graph.blocks() {
            pending.extend(block.body.exit.as_ref().and_then(Exit::value));
            for effect in &block.body.effects {
                match effect.action {
                    Action::Load { result, address } => _ = loads.insert(result, address),
                    ref action => pending.extend(action.operands()),
                }
            }
        }
        while let Some(value) = pending.pop() {
            let Some(term) = value.term().filter(|&term| !live.terms.contains(&term)) else { continue };
            let symbol = value.base();
            if let Some(node) = self.terms.node(term) {
                pending.extend(node.iter());
            } else if self.final_value(symbol).is_some() {
                live.inputs.push(symbol);
                if !self.symbols.is_undefined(symbol) {
                    continue;
                }
            } else if let Some(&address) = loads.get(&symbol) {
                pending.push(address);
            } else if matches!(self.symbols.source(symbol), Some(Source::Phi(_))) {
                pending.extend(self.read_inputs(symbol, &mut live));
            } else {
                live.inputs.push(symbol);
            }
            live.terms.insert(term);
        }
        live
    }

    fn read_inputs(&mut self, symbol: Value, live: &mut Live) -> Vec<Value> {
        let phi = self.symbols.phi(symbol).expect("the symbol is a phi");
        let (location, is_distance, edges) = (phi.location, phi.is_distance, self.graph[phi.block].incoming.clone());
        let (mut inputs, mut distances) = (Vec::new(), Vec::new());
        for edge in edges {
            let state = self.graph[edge].state.clone();
            let input = self.read(&state, location).expect("a cell with a phi is on every edge");
            let distance = if is_distance { self.distance(input, self.inputs.sp).plus(DISTANCE_BIAS) } else { input };
            inputs.push(input);
            distances.push((distance, state.path.guards.clone()));
            if !is_distance && self.is_in_frame(input) {
                live.frame_pointers.push((input, state.path));
            }
        }
        live.distances.insert(symbol, distances);
        live.phis.insert(symbol, inputs.clone());
        inputs
    }
}
