//! Where paths meet: finding the block with the same key, and making a phi of each location that differs.

use super::attempt::Engine;
use crate::explore::paths::graph::{EdgeId, Key, Point, Start};
use crate::explore::paths::state::{Location, State};
use crate::explore::paths::symbols::{Conditions, DISTANCE_BIAS, Phi, Source};
use crate::ir::{BlockId, Facts, Op, Value, mask};
use crate::memory::{Cells, Linear, Space, span};
use crate::x86::Slot;
use std::collections::BTreeSet;

/// How many inputs of a phi are kept as evidence for blame.
const MOST_SAMPLES: usize = 6;
/// Merging this many cells takes as long as looking into one branch.
const PIECES_PER_ANALYSIS: u64 = 16;

impl Engine<'_> {
    /// Gives each edge its target. A merge may undo the block that the later ones came from.
    pub(super) fn deliver(&mut self, mut edges: Vec<EdgeId>) {
        edges.reverse();
        while let Some(edge) = edges.pop() {
            if !self.graph.has_edge(edge) {
                continue;
            }
            let mut start = self.graph[edge].start.clone();
            let mut key = None;
            if let Start::Point(point) = start {
                edges.extend(self.pardon_if_endless(point));
                if !self.graph.has_edge(edge) {
                    continue;
                }
                match self.key(point, edge) {
                    Ok(found) => key = Some(found),
                    Err(value) => start = Start::Split { point, value },
                }
            }
            if let Some(block) = key.as_ref().and_then(|key| self.graph.find(key)) {
                self.graph.connect(edge, block);
                if self.merge(block, edge) {
                    self.graph[block].heads_loop |= self.graph.closes_loop(edge, block);
                    self.graph.wait_for(block, edge);
                    self.count_rerun(block);
                    self.graph.reopen(block);
                }
            } else {
                let (state, parent) = (self.graph[edge].state.clone(), self.graph[edge].from);
                let block = self.graph.add_block(start, key, state, Some(parent));
                self.graph.connect(edge, block);
                self.foresee(block);
            }
        }
    }

    /// The key of the state on `edge`, or a control value that must be split first.
    fn key(&mut self, point: Point, edge: EdgeId) -> Result<Key, Value> {
        let state = self.graph[edge].state.clone();
        let mut values = vec![Some(state.cpu.stored(Slot::SP))];
        for location in self.survey.keys.at(point).to_vec() {
            let value = self.read(&state, location).map(|value| self.presume_control(value));
            if let Some(value) = value.filter(|&value| !self.is_settled(value)) {
                self.path.guards = state.path.guards.clone();
                let leaves = self.symbols.leaves(&self.terms, value, Conditions::Skip);
                let is_chosen = !leaves.partial && leaves.found.iter().all(|&(leaf, _)| leaf == self.inputs.sp);
                if is_chosen && self.read(&state, location) == Some(value) && self.choice(value).is_some() {
                    // A choice that no loop can change is as good a key, and is forked on only where it is used.
                    let inputs = self.symbols.leaves(&self.terms, value, Conditions::Follow);
                    if inputs.partial || inputs.found.iter().any(|&(leaf, _)| self.symbols.source(leaf).is_some()) {
                        return Err(value);
                    }
                    values.push(Some(value));
                    continue;
                }
            }
            values.push(value.filter(|&value| self.is_settled(value)));
        }
        Ok(Key { point, values })
    }

    /// `value` as it will be in the result, when that takes only a look at its own symbol.
    fn with_presumptions(&self, value: Value) -> Value {
        self.seen.presumed.get(&value.base()).map_or(value, |constant| constant.plus(value.offset()))
    }

    /// What `location` holds; `None` if it is cached memory that has been forgotten.
    pub(super) fn read(&mut self, state: &State, location: Location) -> Option<Value> {
        match location {
            Location::Register(slot) => Some(state.cpu.get(&mut self.terms, slot)),
            Location::Memory { space, offset, width } => {
                self.read_cells(state.path.memory.cells(space)?, space, offset, width)
            }
        }
    }

    fn read_cells(&mut self, cells: &Cells, space: Space, offset: u64, width: u8) -> Option<Value> {
        if let Some(value) = cells.known(&mut self.terms, offset, width) {
            return Some(value);
        }
        let unset = if space == Space::Frame { self.unset_cell(width) } else { Value::ABSENT };
        cells.read(&mut self.terms, offset, width, |terms, at, gap| match space {
            Space::Frame => Some(terms.extract(unset, 0, gap)),
            Space::Fixed if cells.has_lost(&span(at, gap)) => None,
            Space::Fixed => Some(Value::constant(self.image.read(at, gap / 8).unwrap_or(0), gap)),
            Space::Based(_) => None,
        })
    }

    pub(super) fn is_in_frame(&self, value: Value) -> bool {
        let may_be_sum = value.width() == self.bits && value.term().is_some_and(|term| self.terms.node(term).is_some());
        value.base() == self.inputs.sp || (may_be_sum && Linear::of(&self.terms, value).has_base(self.inputs.sp))
    }

    /// `value` less `base`, with the base cancelled out.
    pub(super) fn distance(&mut self, value: Value, base: Value) -> Value {
        if base.is_constant() { value } else { Linear::of(&self.terms, value).without(base).build(&mut self.terms) }
    }

    /// The phi that `block` has for `location`, if `held` is its value.
    fn own_phi(&self, block: BlockId, location: Location, held: Value) -> Option<Value> {
        let symbol = match self.terms.as_op(held.plus(DISTANCE_BIAS), Op::Add) {
            Some(sum) if sum[0] == self.inputs.sp && self.symbols.phi(sum[1])?.is_distance => sum[1],
            _ if held.offset() == 0 => held,
            _ => return None,
        };
        self.symbols.phi(symbol).filter(|phi| phi.block == block && phi.location == location).map(|_| symbol)
    }

    /// What `location` must hold in `block` to cover both `held` and `arriving`, if `held` does not.
    pub(super) fn generalise(
        &mut self,
        block: BlockId,
        location: Location,
        held: Value,
        arriving: Value,
    ) -> Option<Value> {
        let own = self.own_phi(block, location, held);
        let outgrows = own.is_some_and(|phi| self.terms.facts(phi).max < self.terms.facts(arriving).max);
        let mut samples = if let Some(phi) = own.and_then(|symbol| self.symbols.phi_mut(symbol)) {
            if phi.samples.len() < MOST_SAMPLES && !phi.samples.contains(&arriving) {
                phi.samples.push(arriving);
            }
            let samples = (phi.is_distance || outgrows).then(|| phi.samples.clone())?;
            (outgrows || !self.is_in_frame(arriving)).then_some(samples)?
        } else if held == arriving || self.with_presumptions(held) == self.with_presumptions(arriving) {
            return None;
        } else {
            vec![held]
        };
        samples.push(arriving);
        let point = self.graph[block].key.as_ref()?.point;
        let is_control = self.survey.keys.at(point).contains(&location);
        if is_control && self.presume_control(held) == self.presume_control(arriving) {
            return None;
        }
        let is_distance = self.is_in_frame(arriving) && self.is_in_frame(held);
        self.terms.origin = point.address;
        self.note_phi(block, location, arriving);
        let source = Source::Phi(Phi { block, point, location, is_distance, samples, tests: Vec::new() });
        // Two bits that were worked out from inputs merge into a bit. Constants might be a counter's first values.
        let is_bit = |value: Value| !value.is_constant() && self.terms.facts(value).max <= 1;
        let most = if is_bit(held) && is_bit(arriving) { 1 } else { mask(held.width()) };
        let symbol = self.symbols.make(&mut self.terms, Facts::range(0, most, held.width()), source);
        Some(if is_distance {
            self.terms.add(self.inputs.sp, symbol).plus(DISTANCE_BIAS.wrapping_neg())
        } else {
            symbol
        })
    }

    /// Widens the block's entry state to cover the edge's. Returns whether it changed.
    fn merge(&mut self, block: BlockId, edge: EdgeId) -> bool {
        let (mut entry, arriving) = (self.graph[block].entry.clone(), self.graph[edge].state.clone());
        let mut changed = false;
        for slot in Slot::all(self.bits).chain(entry.cpu.rare_slots_unlike(&arriving.cpu)) {
            let (held, new) = (entry.cpu.get(&mut self.terms, slot), arriving.cpu.get(&mut self.terms, slot));
            if let Some(general) = self.generalise(block, Location::Register(slot), held, new) {
                entry.cpu.set(slot, general);
                changed = true;
            }
        }
        let (memory, other) = (&mut entry.path.memory, &arriving.path.memory);
        changed |= self.merge_tracked(block, Space::Frame, &mut memory.frame, &other.frame);
        changed |= self.merge_tracked(block, Space::Fixed, &mut memory.fixed, &other.fixed);
        for base in memory.bases().collect::<Vec<_>>() {
            let space = Space::Based(base);
            changed |= self.merge_cached(
                block,
                space,
                memory.cells_mut(space),
                other.cells(space).unwrap_or(&Cells::default()),
            );
        }
        changed |= self.merge_guessed_calls(&mut entry.path.guessed_call, arriving.path.guessed_call);
        changed |= entry.path.heap.include(&arriving.path.heap);
        let guards = entry.path.guards.shared_with(&arriving.path.guards);
        changed |= guards.count() != entry.path.guards.count();
        entry.path.guards = guards;
        self.graph[block].entry = entry;
        changed
    }

    fn merge_tracked(&mut self, block: BlockId, space: Space, held: &mut Cells, arriving: &Cells) -> bool {
        let mut changed = false;
        let pieces = self.pieces(block, space, held, arriving);
        self.survey.analyses += pieces.len() as u64 / PIECES_PER_ANALYSIS;
        for (offset, width) in pieces {
            let location = Location::Memory { space, offset, width };
            let values =
                self.read_cells(held, space, offset, width).zip(self.read_cells(arriving, space, offset, width));
            let Some((old, new)) = values else {
                changed |= held.lose(&mut self.terms, &span(offset, width));
                continue;
            };
            if let Some(general) = self.generalise(block, location, old, new) {
                held.write(&mut self.terms, offset, general);
                changed = true;
            } else if arriving.has_lost(&span(offset, width)) {
                held.write(&mut self.terms, offset, old);
            }
        }
        changed |= held.lose_like(arriving);
        changed
    }

    /// The places where two sets of cells differ, cut where either was stored in parts, so that a constant
    /// part stays apart from its neighbours. Each is one, two, four or eight bytes.
    fn pieces(&mut self, block: BlockId, space: Space, held: &Cells, arriving: &Cells) -> Vec<(u64, u8)> {
        let (mut pieces, mut bytes, mut starts) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let (old, new) = (held.not_in(arriving), arriving.not_in(held));
        let mut whole = BTreeSet::new();
        for &(offset, cell) in &old {
            let width = cell.width();
            let is_own = self.own_phi(block, Location::Memory { space, offset, width }, cell).is_some();
            let there = arriving.known(&mut self.terms, offset, width).filter(|_| width.is_power_of_two());
            if is_own || there.is_some_and(|value| self.terms.as_op(value, Op::Concat).is_none()) {
                pieces.push((offset, width));
                whole.extend((0..u64::from(width / 8)).map(|n| offset.wrapping_add(n)));
            }
        }
        for (offset, cell) in old.into_iter().chain(new) {
            let length = u64::from(cell.width() / 8);
            bytes.extend((0..length).map(|n| offset.wrapping_add(n)).filter(|byte| !whole.contains(byte)));
            starts.extend([offset, offset.wrapping_add(length)]);
        }
        while let Some(offset) = bytes.pop_first() {
            let continues =
                |n: &u64| bytes.contains(&offset.wrapping_add(*n)) && !starts.contains(&offset.wrapping_add(*n));
            let length = 1u64 << (1 + (1..8).take_while(continues).count()).ilog2();
            (1..length).for_each(|n| _ = bytes.remove(&offset.wrapping_add(n)));
            pieces.push((offset, length as u8 * 8));
        }
        pieces
    }

    /// Real memory can be read again, so a cell that differs is forgotten. Only a global that may hold the
    /// state of a VM gets a phi.
    fn merge_cached(&mut self, block: BlockId, space: Space, held: &mut Cells, arriving: &Cells) -> bool {
        let mut changed = false;
        let is_isolated = matches!(space, Space::Based(base) if self.is_isolated(base));
        for (offset, cell) in held.not_in(arriving) {
            let width = cell.width();
            let may_be_state = (is_isolated || space == Space::Based(self.pointer(0))) && width.is_power_of_two();
            match arriving.known(&mut self.terms, offset, width) {
                Some(new) if new == cell => continue,
                Some(new)
                    if may_be_state
                        && (is_isolated || [cell, new].iter().all(|&it| self.evidence().is_control_like(it))) =>
                {
                    match self.generalise(block, Location::Memory { space, offset, width }, cell, new) {
                        Some(general) => held.write(&mut self.terms, offset, general),
                        None => continue,
                    }
                }
                _ => held.forget(&mut self.terms, offset, u64::from(width / 8)),
            }
            changed = true;
        }
        changed
    }
}
