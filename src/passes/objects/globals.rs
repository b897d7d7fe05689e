//! Turns the parts of the image that a function refers to into objects, so that its output stands alone.
//!
//! A number is never changed where it is used as a number. Each value used as an address gets a twin, computed from
//! objects in place of constants, and only the use as an address reads the twin.

use super::regions::{Reach, Regions};
use crate::analysis::Linear;
use crate::analysis::ranges::{Known, Place};
use crate::image::{Image, Segment};
use crate::ir::{Action, Exit, Facts, Flow, Op, Scalar, Substitution, Target, TermId, Terms, Value, signed};
use crate::passes::support::cfg::{self, Cfg, Link};
use crate::passes::values::addends;
use crate::report::Assumption;
use rustc_hash::{FxHashMap, FxHashSet};

/// An index with a wider range than this says nothing about where a table ends.
const BOUNDED_INDEX: u64 = 1 << 20;
/// Below this, a constant is likelier a number or a field's offset than an address, even where it is mapped.
const LOWEST_GUESSED_ADDRESS: u64 = 0x1_0000;

/// How likely a value is to be the base of an address, as against an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Index,
    Unknown,
    Pointer,
}

/// How an address is used.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Use {
    reach: Reach,
    writes: bool,
    /// What it points to may hold further addresses.
    holds_pointers: bool,
    /// It is itself the operand of the load or store.
    is_direct: bool,
}

const ESCAPES: Use = Use { reach: Reach::Onward, writes: false, holds_pointers: true, is_direct: false };

struct Tracer<'a> {
    flow: &'a mut Flow,
    image: &'a Image,
    regions: Regions<'a>,
    predecessors: Vec<Vec<Link>>,
    phis: FxHashMap<TermId, (usize, usize)>,
    loads: FxHashMap<TermId, Value>,
    roles: FxHashMap<TermId, Role>,
    /// What the branches above say of each address, at all the loads and stores that have it.
    bounds: FxHashMap<Value, Facts>,
    /// The values whose addend is an address in the image, each with an address inside the object meant.
    anchors: FxHashMap<Value, u64>,
    /// For each value that is traced, the values that it is the base of.
    users: FxHashMap<Value, Vec<Value>>,
    seen: FxHashSet<(Value, Use)>,
}

/// Blocks must be in reverse post-order.
pub fn run(flow: &mut Flow, image: &Image) -> Vec<Assumption> {
    let mut tracer = Tracer::new(flow, image);
    tracer.find_bounds();
    for (value, how) in address_uses(tracer.flow).into_iter().map(|(value, how)| (*value, how)).collect::<Vec<_>>() {
        tracer.trace(value, how);
    }
    let guessed = tracer.guess_stored_addresses();
    let mut assumptions = tracer.regions.declare(tracer.flow);
    assumptions.extend(guessed.iter().map(|address| Assumption {
        kind: "address-constant",
        text: format!(
            "the constant {:#x} is an address where it is stored or compared with a pointer",
            address.offset()
        ),
    }));
    tracer.rewrite(&guessed);
    assumptions
}

/// Every place where a value is certainly an address.
fn address_uses(flow: &mut Flow) -> Vec<(&mut Value, Use)> {
    let (declared, mut found) = (&flow.declarations, Vec::new());
    let access = |value: Value, writes| Use {
        reach: Reach::Bytes((value.width() / 8).into()),
        writes,
        holds_pointers: false,
        is_direct: true,
    };
    for block in &mut flow.blocks {
        for effect in &mut block.effects {
            match &mut effect.action {
                Action::Load { result, address } => found.push((address, access(*result, false))),
                Action::Store { address, value } => found.push((address, access(*value, true))),
                Action::Call { callee, arguments, .. } => {
                    let callee = &declared.callees[callee.0];
                    let is_pointer = |&(index, _): &(usize, _)| {
                        callee.parameters.get(index) == Some(&Scalar::Pointer)
                            || (index, callee.target) == (0, Target::Indirect)
                    };
                    found
                        .extend(arguments.iter_mut().enumerate().filter(is_pointer).map(|(_, value)| (value, ESCAPES)));
                }
            }
        }
        if let (Exit::Return(Some(value)), Some(Scalar::Pointer)) = (&mut block.exit, declared.result) {
            found.push((value, ESCAPES));
        }
    }
    found
}

/// Every place where a value leaves the function as a word that may or may not be an address.
fn possible_address_uses(flow: &mut Flow) -> Vec<&mut Value> {
    let (declared, mut found) = (&flow.declarations, Vec::new());
    for effect in flow.blocks.iter_mut().flat_map(|block| &mut block.effects) {
        match &mut effect.action {
            Action::Store { value, .. } => found.push(value),
            Action::Call { callee, arguments, .. } => {
                let parameters = &declared.callees[callee.0].parameters;
                let is_word = |&(index, _): &(usize, _)| parameters.get(index) != Some(&Scalar::Pointer);
                found.extend(arguments.iter_mut().enumerate().filter(is_word).map(|(_, value)| value));
            }
            Action::Load { .. } => {}
        }
    }
    found.retain(|value| value.width() == declared.pointer_width);
    found
}

impl<'a> Tracer<'a> {
    fn new(flow: &'a mut Flow, image: &'a Image) -> Tracer<'a> {
        let (mut phis, mut loads, mut roles) = (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        roles.extend(flow.objects.iter().map(|&symbol| (symbol.id(), Role::Pointer)));
        let parameters = flow.parameters.iter().zip(&flow.declarations.parameters);
        roles.extend(
            parameters.filter(|(_, p)| p.scalar == Scalar::Pointer).map(|(&symbol, _)| (symbol.id(), Role::Pointer)),
        );
        for (block, contents) in flow.blocks.iter().enumerate() {
            phis.extend(contents.phis.iter().enumerate().map(|(position, &phi)| (phi.id(), (block, position))));
            for effect in &contents.effects {
                match &effect.action {
                    Action::Load { result, address } => drop(loads.insert(result.id(), *address)),
                    Action::Call { callee, results, .. } => {
                        let results = results.iter().zip(&flow.declarations.callees[callee.0].results);
                        let pointers = results.filter(|(_, scalar)| **scalar == Scalar::Pointer);
                        roles.extend(pointers.map(|(&result, _)| (result.id(), Role::Pointer)));
                    }
                    Action::Store { .. } => {}
                }
            }
        }
        let (predecessors, regions) = (cfg::predecessors(&flow.blocks), Regions::new(image));
        let (bounds, anchors, users, seen) = Default::default();
        Tracer { flow, image, regions, predecessors, phis, loads, roles, bounds, anchors, users, seen }
    }

    /// After `if (i < 256)`, `i` is an index whatever its width, and `table[i]` says where the table ends.
    fn find_bounds(&mut self) {
        let cfg = Cfg::of(self.flow);
        Known::default().walk(self.flow, &cfg, |known, flow, place| {
            let Place::Block(block) = place else { return };
            for effect in &flow.blocks[block].effects {
                let (Action::Load { address, .. } | Action::Store { address, .. }) = effect.action else { continue };
                let facts = known.facts(&flow.terms, address);
                self.bounds.entry(address).and_modify(|all| *all = all.union(facts)).or_insert(facts);
                for (part, _) in Linear::of(&flow.terms, address).parts {
                    let is_chosen = self.phis.contains_key(&part.id()) || flow.terms.as_op(part, Op::Select).is_some();
                    if !is_chosen && known.facts(&flow.terms, part).max <= BOUNDED_INDEX {
                        self.roles.entry(part.id()).or_insert(Role::Index);
                    }
                }
            }
        });
    }

    /// The values that a term chooses between, or adds up. A phi gives its inputs.
    fn parts(&self, term: TermId) -> Vec<Value> {
        match (self.flow.terms.node(term), self.phis.get(&term)) {
            (Some(node), _) if node.op == Op::Add => node.to_vec(),
            (Some(node), _) if node.op == Op::Select => node[1..].to_vec(),
            (Some(node), _) if node.op == Op::Sub => vec![node[0]],
            (_, Some(&(block, position))) => {
                self.predecessors[block].iter().map(|link| link.edge(&self.flow.blocks).inputs[position]).collect()
            }
            _ => Vec::new(),
        }
    }

    fn is_plausible(&self, address: u64) -> bool {
        // An image based at zero has its headers there, where the small constants of any code would point.
        let is_section = |segment: &Segment| !segment.name.is_empty() && segment.range.start > 0;
        let is_mapped = |segment: &Segment| address >= LOWEST_GUESSED_ADDRESS || is_section(segment);
        self.image.segment_at(address).is_some_and(is_mapped) || self.image.import_at(address).is_some()
    }

    fn role(&mut self, value: Value) -> Role {
        let mut pending: Vec<(TermId, bool)> = value.term().map(|term| (term, false)).into_iter().collect();
        while let Some((term, is_ready)) = pending.pop() {
            let parts = self.parts(term);
            if is_ready {
                let role = parts.iter().map(|&part| self.known_role(part)).max();
                self.roles.extend(role.map(|role| (term, role)));
            } else if !self.roles.contains_key(&term) {
                let value = self.flow.terms.value(term);
                let is_opaque = self
                    .flow
                    .terms
                    .node(term)
                    .is_none_or(|node| matches!(node.op, Op::And | Op::Or | Op::Xor | Op::Concat));
                let is_unknown = parts.is_empty() && is_opaque && self.flow.terms.facts(value).max > BOUNDED_INDEX;
                self.roles.insert(term, if is_unknown { Role::Unknown } else { Role::Index });
                pending.push((term, true));
                pending.extend(parts.iter().filter_map(|part| Some((part.term()?, false))));
            }
        }
        self.known_role(value)
    }

    fn known_role(&self, value: Value) -> Role {
        let own = value.term().map_or(Role::Index, |term| self.roles[&term]);
        let is_anchored = own == Role::Index || value.offset() >= LOWEST_GUESSED_ADDRESS;
        if is_anchored && self.is_plausible(value.offset()) { Role::Pointer } else { own }
    }

    /// Follows an address down to the constants that it starts from, and claims what they may reach.
    fn trace(&mut self, root: Value, how: Use) {
        let mut pending = vec![(root, how)];
        while let Some((value, how)) = pending.pop() {
            if !self.seen.insert((value, how)) || self.anchor(value, how) {
                continue;
            }
            let Some(term) = value.term() else { continue };
            if let Some(&address) = self.loads.get(&term) {
                let reach = Reach::Bytes((value.width() / 8).into());
                pending.push((address, Use { reach, writes: false, holds_pointers: true, is_direct: true }));
            }
            let mut parts = self.parts(term);
            let op = self.flow.terms.node(term).map(|node| node.op);
            if op == Some(Op::Add) {
                parts.remove(usize::from(self.role(parts[0]) >= self.role(parts[1])));
            }
            // An image below 4 GB has addresses that fit in half a register.
            parts.extend(self.flow.terms.as_op(value.base(), Op::ZExt).map(|node| node[0]).filter(|a| a.width() == 32));
            let is_exact = value.offset() == 0 && !matches!(op, Some(Op::Add | Op::Sub));
            for part in parts {
                self.users.entry(part).or_default().push(value);
                let reach = if is_exact { how.reach } else { Reach::Around };
                pending.push((part, Use { reach, is_direct: false, ..how }));
            }
        }
    }

    /// Claims the image's memory if the value's addend is what points into it.
    fn anchor(&mut self, value: Value, how: Use) -> bool {
        let bounds = self.bounds.get(&value).filter(|_| how.is_direct);
        let Facts { min, max, .. } = bounds.copied().unwrap_or_else(|| self.flow.terms.facts(value));
        let base = self.role(value.base());
        let is_bounded = max - min <= BOUNDED_INDEX && base != Role::Pointer;
        let is_mapped = |address| self.image.segment_at(address).is_some() || self.image.import_at(address).is_some();
        let (first, reach) = match how.reach {
            _ if value.is_constant() && value.offset() != 0 && is_mapped(min) => (min, how.reach),
            Reach::Bytes(size) if is_bounded && min != 0 && is_mapped(min) && is_mapped(max) => {
                (min, Reach::Bytes(max - min + size))
            }
            _ if base != Role::Pointer && self.known_role(value) == Role::Pointer => (value.offset(), Reach::Around),
            _ if is_bounded && self.is_plausible(min) => (min, Reach::Around),
            _ => return false,
        };
        // A value has one twin, so all its uses must fall in one object.
        let anchor = *self.anchors.entry(value).or_insert(first);
        let (start, reach) = match reach {
            Reach::Bytes(size) => (first.min(anchor), Reach::Bytes((first + size).max(anchor + 1) - first.min(anchor))),
            _ => (anchor, reach),
        };
        self.regions.claim(start, reach, how.writes, how.holds_pointers);
        true
    }

    /// A constant that leaves the function is an address if a symbol, a string or a claimed object is there.
    fn guess_stored_addresses(&mut self) -> Vec<Value> {
        let mut found: Vec<Value> = possible_address_uses(self.flow).into_iter().map(|value| *value).collect();
        found.extend(self.pointer_comparisons().into_iter().map(|(_, _, constant)| constant));
        found.sort_unstable();
        found.dedup();
        found.retain(|value| {
            value
                .as_constant()
                .is_some_and(|address| address >= LOWEST_GUESSED_ADDRESS && self.regions.looks_meant(address))
        });
        found.iter().for_each(|&value| self.trace(value, ESCAPES));
        found
    }

    /// Each test of a constant against an address that comes from memory or from outside, with both operands.
    fn pointer_comparisons(&self) -> Vec<(Value, Value, Value)> {
        let terms = &self.flow.terms;
        let is_pointer = |value: Value| self.seen.contains(&(value, ESCAPES)) || self.roles.contains_key(&value.id());
        let tests = terms
            .cone(self.flow.blocks.iter().flat_map(crate::passes::support::census::uses))
            .into_iter()
            .filter_map(|term| {
                let node = terms.as_op(terms.value(term), Op::Eq)?;
                let is_symbol = terms.node(node[0].term()?).is_none();
                (node[1].is_constant() && is_symbol && is_pointer(node[0]))
                    .then(|| (terms.value(term), node[0], node[1]))
            });
        tests.collect()
    }

    fn rewrite(mut self, guessed: &[Value]) {
        let comparisons = self.pointer_comparisons();
        // Only what leads to an anchor needs a twin.
        let mut moved: Vec<Value> = self.anchors.keys().copied().collect();
        let mut next = 0;
        while let Some(value) = moved.get(next) {
            moved.extend(self.users.remove(value).unwrap_or_default());
            next += 1;
        }
        moved.sort_unstable();
        moved.dedup();
        let (mut twins, mut phi_twins) = (FxHashMap::<Value, Value>::default(), Vec::new());
        let twin_of = |twins: &FxHashMap<Value, Value>, value: Value| twins.get(&value).copied().unwrap_or(value);
        let mut bases: FxHashMap<TermId, Value> = FxHashMap::default();
        // A twin has a pointer's width, even if its value is narrower. What is added to an address may be negative.
        let width = self.flow.declarations.pointer_width;
        let wide_twin = |terms: &mut Terms, twins: &FxHashMap<Value, Value>, value: Value, is_addend: bool| {
            let twin = twin_of(twins, value);
            if is_addend { terms.resize_signed(twin, width) } else { terms.resize(twin, width) }
        };
        for value in moved {
            let terms = &mut self.flow.terms;
            terms.origin = terms.origin_of(value);
            let twin = if let Some(&anchor) = self.anchors.get(&value) {
                let (object, start) = self.regions.object_at(anchor);
                let address = addends::as_sum(terms, value, width);
                terms.add(self.flow.objects[object.0], address).plus(start.wrapping_neg())
            } else {
                let base = bases.entry(value.id()).or_insert_with(|| match terms.node(value.id()).copied() {
                    Some(node) if node.op == Op::ZExt => twin_of(&twins, node[0]),
                    Some(node) if node.op == Op::Select => {
                        let [if_set, if_clear] = [1, 2].map(|arm| wide_twin(terms, &twins, node[arm], false));
                        terms.select(node[0], if_set, if_clear)
                    }
                    Some(node) => {
                        let mut operands = [0, 1].map(|side| wide_twin(terms, &twins, node[side], true));
                        if node.op == Op::Sub {
                            operands[1] = terms.resize_signed(node[1], width);
                        }
                        terms.apply(node.op, width, &operands)
                    }
                    None => {
                        phi_twins.push((value.id(), terms.symbol(Facts::unknown(width))));
                        phi_twins[phi_twins.len() - 1].1
                    }
                });
                base.plus(signed(value.offset(), value.width()) as u64)
            };
            twins.insert(value, twin);
        }
        for (phi, twin) in phi_twins {
            let (block, position) = self.phis[&phi];
            self.flow.blocks[block].phis.push(twin);
            for link in &self.predecessors[block] {
                let inputs = &mut link.edge_mut(&mut self.flow.blocks).inputs;
                inputs.push(wide_twin(&mut self.flow.terms, &twins, inputs[position], false));
            }
        }
        address_uses(self.flow).into_iter().for_each(|(value, _)| *value = twin_of(&twins, *value));
        let is_guessed = |value: &Value| guessed.binary_search(value).is_ok();
        for value in possible_address_uses(self.flow).into_iter().filter(|value| is_guessed(value)) {
            *value = twin_of(&twins, *value);
        }
        let mut substitution = Substitution::default();
        for (test, pointer, constant) in comparisons.into_iter().filter(|(_, _, constant)| is_guessed(constant)) {
            substitution.replace(test, self.flow.terms.equal(twin_of(&twins, pointer), twin_of(&twins, constant)));
        }
        self.flow.replace_uses(|terms, value| substitution.apply(terms, value));
    }
}
