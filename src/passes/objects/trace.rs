//! Follows each address down through sums, selects and phis to the constants that it starts from.
//!
//! Such a constant, or a value whose addend is one, is an *anchor*.

mod structure;
mod words;

use super::evidence::Evidence;
use super::extents::{Reach, is_loaders, variable_at};
use super::regions::{Pointers, Regions};
use super::uses::{self, Use};
use crate::analysis::pointers::Role;
use crate::analysis::ranges::{Known, Place};
use crate::analysis::{Cfg, Linear};
use crate::image::Image;
use crate::ir::{Action, Facts, Flow, Node, Op, TermId, Value, signed};
use rustc_hash::{FxHashMap, FxHashSet};
pub use structure::Structure;

/// An index with a wider range than this says nothing about where a table ends.
const BOUNDED_INDEX: u64 = 1 << 20;
/// A compiler folds the constant of `table[c - 'a']` into the address, which moves it at most about this far.
const FOLDED_OFFSET: u64 = 1024;

/// How a value is used as an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Demand {
    reach: Reach,
    writes: bool,
    pointers: Pointers,
    /// It is itself the operand of the load or store.
    is_direct: bool,
    /// Something is taken from it on the way, so it may be the end of its object.
    goes_back: bool,
}

const HANDED_ON: Demand =
    Demand { reach: Reach::Onward, writes: false, pointers: Pointers::Relocated, is_direct: false, goes_back: false };

pub struct Tracer<'a> {
    pub flow: &'a mut Flow,
    pub structure: Structure,
    /// For each anchor, an address inside the object meant.
    pub anchors: FxHashMap<Value, u64>,
    /// For each value that is traced, the values that it is the base of.
    pub users: FxHashMap<Value, Vec<Value>>,
    /// For each of [`uses::all`], whether it reads the twin.
    pub reads_twin: Vec<bool>,
    /// The comparisons and differences whose operands must be twins, in order.
    pub meetings: Vec<TermId>,
    /// The values whose addend is minus an address, each with an address inside the object meant.
    pub differences: FxHashMap<Value, u64>,
    /// What the branches above say of each address, at all the loads and stores that have it.
    bounds: FxHashMap<Value, Facts>,
    seen: FxHashSet<(Value, Demand)>,
}

impl<'a> Tracer<'a> {
    pub fn new(flow: &'a mut Flow) -> Tracer<'a> {
        let structure = Structure::of(flow);
        let (anchors, users, reads_twin, meetings, differences, bounds, seen) = Default::default();
        Tracer { flow, structure, anchors, users, reads_twin, meetings, differences, bounds, seen }
    }

    /// Traces the values that are certainly addresses.
    pub fn trace_addresses(&mut self, regions: &mut Regions, evidence: &mut Evidence) {
        self.find_bounds();
        for (value, how, _) in self.uses() {
            self.reads_twin.push(how != Use::Word);
            let demand = match how {
                Use::Access { reach, writes } => {
                    Demand { reach, writes, pointers: Pointers::Unused, is_direct: true, goes_back: false }
                }
                Use::Pointer => HANDED_ON,
                Use::Word => continue,
            };
            self.trace(regions, evidence, value, demand);
        }
    }

    fn uses(&mut self) -> Vec<(Value, Use, u64)> {
        uses::all(self.flow).into_iter().map(|(value, how, origin)| (*value, how, origin)).collect()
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
                    let is_phi = self.structure.phis.contains_key(&part.id());
                    let is_chosen = is_phi || flow.terms.as_op(part, Op::Select).is_some();
                    if !is_chosen && known.facts(&flow.terms, part).max <= BOUNDED_INDEX {
                        self.structure.roles.entry(part.id()).or_insert(Role::Index);
                    }
                }
            }
        });
    }

    /// Follows an address down to its anchors, and claims what they may reach.
    fn trace(&mut self, regions: &mut Regions, evidence: &Evidence, root: Value, demand: Demand) {
        let mut pending = vec![(root, demand)];
        while let Some((value, demand)) = pending.pop() {
            if !self.seen.insert((value, demand)) || self.anchor(regions, evidence, value, demand) {
                continue;
            }
            let Some(term) = value.term() else { continue };
            if let Some(&address) = self.structure.loads.get(&term) {
                pending.push((address, Demand::of_pointer_at(value, Pointers::Followed)));
            }
            let op = self.flow.terms.node(term).map(|node| node.op);
            let is_exact = value.offset() == 0 && !matches!(op, Some(Op::Add | Op::Sub | Op::And));
            let goes_back =
                demand.goes_back || signed(value.offset(), value.width()) < 0 || matches!(op, Some(Op::Sub | Op::And));
            for part in self.structure.bases(self.flow, evidence, term) {
                self.users.entry(part).or_default().push(value);
                let reach = if is_exact { demand.reach } else { Reach::Around };
                pending.push((part, Demand { reach, is_direct: false, goes_back, ..demand }));
            }
        }
    }

    /// Claims the image's memory if the value's addend is what points into it.
    fn anchor(&mut self, regions: &mut Regions, evidence: &Evidence, value: Value, demand: Demand) -> bool {
        let image = regions.image;
        let bounds = self.bounds.get(&value).filter(|_| demand.is_direct);
        let Facts { min, max, .. } = bounds.copied().unwrap_or_else(|| self.flow.terms.facts(value));
        let base = self.structure.role(self.flow, evidence, value.base());
        let counts_down = self.flow.terms.as_op(value.base(), Op::Sub).is_some_and(|node| node[0].is_constant());
        let is_bounded = max - min <= BOUNDED_INDEX && (base != Role::Pointer || counts_down);
        let is_mapped = |address| image.segment_at(address).is_some() || image.import_at(address).is_some();
        let is_end = |address: u64| demand.goes_back && evidence.is_plausible(address.wrapping_sub(1));
        let is_of_constants = |node: Node| value.offset() == 0 && node[1].is_constant() && node[2].is_constant();
        let (first, reach) = match demand.reach {
            _ if value.is_constant() && evidence.is_null(min) => return false,
            _ if value.is_constant() && (is_mapped(min) || is_end(min)) => (min, demand.reach),
            // What lies between two places that it may be is not reached.
            Reach::Bytes(_) if self.flow.terms.as_op(value, Op::Select).is_some_and(is_of_constants) => return false,
            Reach::Bytes(size) if is_bounded && min != 0 && is_mapped(min) && is_mapped(max) => {
                (min, Reach::Bytes(max - min + size))
            }
            // Each string that it may be is an object of its own.
            Reach::Onward if value.offset() == 0 && self.is_choice(value) => return false,
            _ if base != Role::Pointer && self.structure.known_role(evidence, value) == Role::Pointer => {
                (value.offset(), Reach::Around)
            }
            _ if is_bounded && evidence.is_plausible(min) => (min, Reach::Around),
            // Nothing but the addend can be the pointer, and folding has moved it to before its section.
            _ if base == Role::Index && value.offset() > FOLDED_OFFSET && !value.is_constant() => {
                let next = image.segments().iter().map(|it| it.range.start).find(|&start| start > value.offset());
                if next.is_none_or(|next| next - value.offset() > FOLDED_OFFSET || !evidence.is_plausible(next)) {
                    return false;
                }
                (value.offset(), Reach::Around)
            }
            _ => return false,
        };
        // No table lies among the loader's own, so the index must lead past them.
        let past = (reach == Reach::Around && !value.is_constant()).then(|| past_loader_tables(image, first));
        let first = past.flatten().unwrap_or(first);
        let mut range = regions.extent(first, reach);
        if past.flatten().is_some() {
            range = image.segment_at(first).map_or(range, |segment| segment.range.clone());
        } else if reach == Reach::Around {
            let lowest = (!value.is_constant() && min > first && min - first <= FOLDED_OFFSET).then_some(min);
            let subtracts = value.term().and_then(|term| self.flow.terms.node(term)).is_some_and(|it| it.op == Op::Neg);
            let others = [
                // The end of one array is the start of the next.
                ((demand.goes_back || subtracts) && range.start == first).then(|| first.wrapping_sub(1)),
                lowest,
                folded_from(regions, evidence, value, first),
            ];
            for other in others.into_iter().flatten().filter(|it| !range.contains(it)).collect::<Vec<_>>() {
                let is_neighbour = image.segment_at(other).is_some() && image.import_at(first).is_none();
                let is_same_section =
                    image.segment_at(other).map(|it| &it.range) == image.segment_at(first).map(|it| &it.range);
                if is_neighbour && (variable_at(image, other).is_some() || (!is_same_section && is_end(first))) {
                    let more = regions.extent(other, Reach::Around);
                    range = range.start.min(more.start)..range.end.max(more.end);
                }
            }
        }
        // With no symbol to say where the table is, the index may carry the address into the next sections.
        if reach == Reach::Around && !value.is_constant() && variable_at(image, first).is_none() && base == Role::Index
        {
            let last = if is_bounded { max } else { first.saturating_add(FOLDED_OFFSET) };
            let is_start = evidence.taken(first, first).is_some() && is_mapped(first);
            let reached = image.segments().iter().rfind(|it| it.range.start <= last && !it.executable);
            if let Some(segment) = reached.filter(|it| it.range.end > range.end && !is_start) {
                range.end = regions.extent(segment.range.start, Reach::Around).end.max(segment.range.end);
            }
        }
        // However far an index may go, the program has no array that runs on into the loader's tables.
        let starts = image.segments().iter().filter(|it| is_loaders(&it.name)).map(|it| it.range.start);
        if let Some(start) = starts.filter(|&start| first < start && start < range.end).min()
            && (variable_at(image, first).is_some() || evidence.taken(first, first).is_some())
        {
            range.end = start;
        }
        self.claim(regions, value, first, range, demand);
        true
    }

    fn is_choice(&self, value: Value) -> bool {
        let value = self.flow.terms.as_op(value, Op::ZExt).map_or(value, |node| node[0]);
        let is_phi = value.term().is_some_and(|term| self.structure.phis.contains_key(&term));
        is_phi || self.flow.terms.as_op(value, Op::Select).is_some()
    }

    /// A value has one twin, so all its uses must fall in one object.
    fn claim(&mut self, regions: &mut Regions, value: Value, first: u64, range: std::ops::Range<u64>, demand: Demand) {
        let anchor = *self.anchors.entry(value).or_insert(first);
        regions.claim(range.start.min(anchor)..range.end.max(anchor + 1), demand.writes, demand.pointers);
    }
}

impl Demand {
    /// For the address that a pointer is loaded from.
    fn of_pointer_at(loaded: Value, pointers: Pointers) -> Demand {
        Demand { reach: Reach::Bytes((loaded.width() / 8).into()), pointers, is_direct: true, ..HANDED_ON }
    }
}

/// The start of the program's own data, if `address` is just before it, in a gap or in a table of the loader's.
fn past_loader_tables(image: &Image, address: u64) -> Option<u64> {
    let own =
        image.segments().iter().find(|it| it.range.end > address && !it.name.is_empty() && !is_loaders(&it.name))?;
    let is_before = image.segment_at(address).is_none_or(|it| is_loaders(&it.name));
    (is_before && own.range.start - address <= FOLDED_OFFSET).then_some(own.range.start)
}

/// The array that an index of unknown range may lead to, from an address that lies before it.
fn folded_from(regions: &Regions, evidence: &Evidence, value: Value, address: u64) -> Option<u64> {
    let holder =
        variable_at(regions.image, address).filter(|holder| holder.start != address && !value.is_constant())?;
    // An address near the end of a variable leaves an index little room there.
    let room = holder.end - address;
    if room > 16 && evidence.taken(holder.start, holder.start).is_some() {
        return None;
    }
    let next = (holder.end..holder.end + 32).find(|&at| variable_at(regions.image, at).is_some());
    evidence.taken(holder.end, address + FOLDED_OFFSET).or(next.filter(|_| room <= 8))
}
