//! From the finished graph to a [`Flow`]: phis get their inputs, and the frame becomes objects.

use super::attempt::Engine;
use crate::explore::evidence::live::Live;
use crate::explore::paths::places;
use crate::explore::paths::state::{frame_offset, frame_position};
use crate::explore::paths::symbols::DISTANCE_BIAS;
use crate::explore::paths::symbols::Source;
use crate::explore::plan::{Class, Plan};
use crate::ir::{
    Action, BlockId, Declarations, Edge, Facts, Flow, FlowBlock, Object, Storage, Substitution, Terms, Value,
};
use crate::memory::Linear;
use rustc_hash::FxHashMap;
use std::ops::Range;

const FAR_APART: u64 = 1 << 20;

impl Engine<'_> {
    /// `anchors` give a position in its local for each exposed frame address.
    pub fn resolve(&mut self, plan: &Plan, live: &Live, anchors: FxHashMap<Value, u64>) -> Flow {
        let blocks = self.flow_blocks(live);
        let boundary = self.request.boundary;
        let declarations = Declarations {
            name: boundary.name.clone(),
            address: boundary.address,
            pointer_width: self.bits,
            parameters: boundary.inputs.iter().map(|input| input.parameter.clone()).collect(),
            result: self.result_type(),
            objects: Vec::new(),
            callees: std::mem::take(&mut self.callees),
        };
        let mut flow = Flow {
            declarations,
            terms: Terms::default(),
            parameters: self.inputs.parameters.clone(),
            objects: Vec::new(),
            blocks,
        };
        let mut substitution = self.final_values(plan, live, &mut flow);
        self.declare_thread_objects(live, &mut flow, &mut substitution);
        self.declare_weak_imports(live, &mut flow);

        if let Some(program) = self.request.program {
            self.join_prints(program, live, &mut flow);
        }
        flow.terms = std::mem::take(&mut self.terms);
        super::guess::settle_results(live, &mut flow, &mut substitution);
        let anchors =
            anchors.into_iter().map(|(address, at)| (substitution.apply(&mut flow.terms, address), at)).collect();
        flow.replace_uses(|terms, value| substitution.apply(terms, value));
        self.place_locals(&mut flow, &anchors);
        self.narrow_float_result(&mut flow);
        super::exceptions::branch_on_exceptions(&mut flow);
        flow
    }

    fn flow_blocks(&mut self, live: &Live) -> Vec<FlowBlock> {
        let ids: Vec<BlockId> = self.graph.blocks().map(|(id, _)| id).collect();
        let numbers: FxHashMap<BlockId, usize> = ids.iter().enumerate().map(|(number, &id)| (id, number)).collect();
        let mut phis = vec![Vec::new(); ids.len()];
        for (&symbol, phi) in live.phis.keys().filter_map(|symbol| Some((symbol, self.symbols.phi(*symbol)?))) {
            phis[numbers[&phi.block]].push(symbol);
        }
        let mut places = FxHashMap::default();
        for (number, &id) in ids.iter().enumerate() {
            places.extend(self.graph[id].incoming.iter().enumerate().map(|(index, &edge)| (edge, (number, index))));
        }
        let convert = |edge| {
            let (number, index) = places[&edge];
            Edge { target: BlockId(number), inputs: phis[number].iter().map(|phi| live.phis[phi][index]).collect() }
        };
        let blocks = ids.iter().zip(&phis).map(|(&id, phis)| {
            let body = std::mem::take(&mut self.graph[id].body);
            let mut effects = body.effects;
            effects.retain(|effect| !matches!(effect.action, Action::Load { result, .. } if !live.has(result)));
            effects
                .retain(|it| !self.is_opaque(&it.action) || it.action.results().iter().any(|&result| live.has(result)));
            let exit = body.exit.expect("every block has run").map(|value| value, convert);
            FlowBlock { phis: phis.clone(), effects, exit, origin: body.origin }
        });
        blocks.collect()
    }

    /// Replaces what was presumed, what is undefined, and each phi of distances by a phi of addresses.
    fn final_values(&mut self, plan: &Plan, live: &Live, flow: &mut Flow) -> Substitution {
        let mut substitution = Substitution::default();
        for &symbol in &live.inputs {
            let is_arbitrary =
                matches!(self.symbols.source(symbol), Some(Source::Undefined { .. } | Source::Token { .. }));
            if let Some(value) = self.final_value(plan, symbol).or(is_arbitrary.then_some(symbol.like(0))) {
                substitution.replace(symbol, value);
            }
        }
        for phi in flow.blocks.iter_mut().flat_map(|block| &mut block.phis) {
            if self.symbols.phi(*phi).is_some_and(|phi| phi.is_distance) {
                self.terms.origin = self.terms.origin_of(*phi);
                let address = self.terms.symbol(Facts::unknown(self.bits));
                substitution.replace(*phi, self.terms.sub(address, self.inputs.sp).plus(DISTANCE_BIAS));
                *phi = address;
            }
        }
        substitution
    }

    /// Rewrites each frame address as an offset into its local. `anchors` give a position that an address reaches.
    fn place_locals(&self, flow: &mut Flow, anchors: &FxHashMap<Value, u64>) {
        let sp = self.inputs.sp;
        let mut locals: Vec<_> = self.plan.frame.ranges(Class::Real).collect();
        let local_of = |locals: &[Range<u64>], value: Value| {
            let settled = (value.base() == sp).then(|| frame_position(value.offset(), self.bits));
            let position = anchors.get(&value).copied().or(settled)?;
            locals.iter().position(|local| local.start <= position && position <= local.end)
        };
        // Where addresses are compared or subtracted, the locals must keep their distances: they become one.
        let mut others = Vec::new();
        flow.replace_uses(|terms, value| {
            each_place(terms, sp, value, &mut |terms, place| {
                if local_of(&locals, place).is_some() {
                    others.extend(Linear::of(terms, place).without(sp).parts.iter().map(|&(index, _)| index));
                } else {
                    others.push(place);
                }
                place
            });
            value
        });
        let is_tangled = sp.term().is_some_and(|sp| flow.terms.cone(others).contains(&sp));
        if is_tangled {
            // Heap blocks and the frames below an `alloca` are megabytes away, and no compiler relies on that distance.
            let near = locals.chunk_by(|low, high| high.start - low.end < FAR_APART);
            locals = near.map(|near| near[0].start..near[near.len() - 1].end).collect();
        }
        let mut substitutions: Vec<Substitution> = Vec::new();
        for local in &locals {
            let offset = frame_offset(local.start);
            let symbol = flow.terms.symbol(Facts::range(1, crate::ir::mask(self.bits), self.bits));
            let name = format!("{}_{:x}", if offset < 0 { "local" } else { "arguments" }, offset.unsigned_abs());
            let size = local.end - local.start;
            flow.declarations.objects.push(Object {
                name,
                storage: Storage::Local { offset },
                size,
                bytes: Vec::new(),
                pointers: Vec::new(),
            });
            flow.objects.push(symbol);
            substitutions.push(Substitution::default());
            substitutions
                .last_mut()
                .into_iter()
                .for_each(|last| last.replace(sp, symbol.plus(offset.wrapping_neg() as u64)));
        }
        if locals.is_empty() {
            substitutions.push(Substitution::default());
            substitutions[0].replace(sp, sp.like(flow.terms.facts(sp).min));
        }
        let own = substitutions.len() - 1;
        let mut rebase = |terms: &mut Terms, it| substitutions[local_of(&locals, it).unwrap_or(own)].apply(terms, it);
        flow.replace_uses(|terms, value| each_place(terms, sp, value, &mut rebase));
    }
}

/// Changes a value as a whole or, if it chooses among places in the frame, each condition and each place.
fn each_place(terms: &mut Terms, sp: Value, value: Value, change: &mut dyn FnMut(&mut Terms, Value) -> Value) -> Value {
    let Some((condition, arms)) = places::choice(terms, sp, value) else { return change(terms, value) };
    let condition = change(terms, condition);
    let [first, second] = arms.map(|arm| each_place(terms, sp, arm, change));
    terms.origin = terms.origin_of(value);
    terms.select(condition, first, second)
}
