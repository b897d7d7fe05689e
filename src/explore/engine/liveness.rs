//! What the result uses, once the graph is complete. Only live phis get their inputs read off the edges.

use super::attempt::Engine;
use crate::explore::evidence::live::Live;
use crate::explore::paths::exposure::Touch;
use crate::explore::paths::symbols::DISTANCE_BIAS;
use crate::explore::paths::symbols::Source;
use crate::explore::plan::Plan;
use crate::ir::{Action, Exit, Value};
use crate::x86::Slot;
use rustc_hash::FxHashMap;

impl Engine<'_> {
    /// `plan` has this attempt's byte code confirmed.
    pub fn liveness(&mut self, plan: &Plan) -> Live {
        let (mut live, mut pending, mut loads) = (Live::default(), Vec::new(), FxHashMap::default());
        let returned = self.graph.blocks().filter_map(|(_, block)| match block.body.exit {
            Some(Exit::Return(result)) => result.filter(|&result| self.is_in_frame(result)),
            _ => None,
        });
        live.returned_frame_addresses = returned.collect();
        let mut opaque: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        for (_, block) in self.graph.blocks() {
            pending.extend(block.body.exit.as_ref().and_then(Exit::value));
            for effect in &block.body.effects {
                match effect.action {
                    Action::Load { result, address } => _ = loads.insert(result, address),
                    ref action if self.is_opaque(action) => {
                        opaque.extend(action.results().iter().map(|&it| (it, action.operands())))
                    }
                    ref action => pending.extend(action.operands()),
                }
            }
        }
        while let Some(value) = pending.pop() {
            let Some(term) = value.term().filter(|&term| !live.terms.contains(&term)) else { continue };
            let symbol = value.base();
            if let Some(node) = self.terms.node(term) {
                pending.extend(node.iter());
            } else if self.final_value(plan, symbol).is_some() {
                live.inputs.push(symbol);
                if !self.symbols.is_undefined(symbol) {
                    continue;
                }
            } else if let Some(arguments) = opaque.get(&symbol) {
                pending.extend(arguments);
            } else if let Some(&address) = loads.get(&symbol) {
                pending.push(address);
            } else if matches!(self.symbols.source(symbol), Some(Source::Phi(_))) {
                pending.extend(self.read_inputs(symbol, &mut live));
            } else {
                live.inputs.push(symbol);
            }
            live.terms.insert(term);
        }
        self.seen.uses_thread = self.thread.is_used(&live);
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
            let escaping = if is_distance { Vec::new() } else { self.frame_addresses_in(input) };
            if !escaping.is_empty() {
                self.cursor.stack_pointer = Some(state.cpu.stored(Slot::SP));
                self.path = state.path;
                live.frame_pointers.extend(escaping.into_iter().map(|it| self.exposure(it, Touch::Escape, None, true)));
            }
        }
        live.distances.insert(symbol, distances);
        live.phis.insert(symbol, inputs.clone());
        inputs
    }
}
