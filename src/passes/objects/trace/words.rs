//! Traces the words that may or may not be addresses: those that leave the function, and those that meet a pointer.

use super::{Demand, HANDED_ON, Tracer};
use crate::analysis::pointers::Role;
use crate::ir::{Op, TermId, Value, mask};
use crate::passes::objects::cuts;
use crate::passes::objects::evidence::{Company, DRIFT, Evidence};
use crate::passes::objects::extents::Reach;
use crate::passes::objects::regions::{Pointers, Regions};
use crate::passes::objects::uses::Use;
use crate::passes::support::census::{all_uses, live_terms};
use rustc_hash::{FxHashMap, FxHashSet};

/// A search for the anchors under doubtful values.
struct Search<'s, 'r, 'e> {
    regions: &'s mut Regions<'r>,
    evidence: &'s mut Evidence<'e>,
    /// The terms that are known to be used as addresses, or as the base of one.
    addresses: FxHashSet<Value>,
    /// For each value, the pointer or word from outside that it may be based on.
    outside: FxHashMap<Value, Company>,
    seen: FxHashSet<(Value, Company, Reach)>,
    /// Each edge that the search went down, turned round.
    above: FxHashMap<Value, Vec<Value>>,
    /// The values with an anchor under them.
    anchored: FxHashSet<Value>,
}

impl Search<'_, '_, '_> {
    fn mark_anchored(&mut self, value: Value) {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if self.anchored.insert(value) {
                pending.extend(self.above.get(&value).into_iter().flatten());
            }
        }
    }
}

impl Tracer<'_> {
    pub fn trace_words(&mut self, regions: &mut Regions, evidence: &mut Evidence) {
        let traced = self.seen.iter().map(|(value, _)| *value);
        let is_base = |value: &Value| !value.is_constant() && !self.anchors.contains_key(value);
        let addresses = traced.filter(is_base).map(Value::base).collect();
        let (outside, seen, above, anchored) = Default::default();
        let search = &mut Search { regions, evidence, addresses, outside, seen, above, anchored };
        let live = live_terms(self.flow);
        search.outside = self.outside(search, &live);
        let mut values: Vec<Value> = all_uses(self.flow, &live).filter(|value| value.offset() != 0).collect();
        let insides: FxHashSet<Value> = cuts::insides(self.flow).into_iter().map(|(result, _)| result).collect();
        let cut_from = |value: &Value| self.flow.terms.as_op(value.base(), Op::Extract(0)).map(|node| node[0].base());
        values.retain(|value| cut_from(value).is_none_or(|pointer| !insides.contains(&pointer)));
        values.sort_unstable();
        values.dedup();
        values.into_iter().for_each(|value| self.find_difference(search, value));
        for (index, (value, how, origin)) in self.uses().into_iter().enumerate() {
            if how == Use::Word {
                self.reads_twin[index] = self.trace_word(search, value, origin, Company::None);
            }
        }
        for &term in &live {
            if self.meets_pointer(search, term) {
                self.meetings.push(term);
            }
        }
    }

    /// Whether the value has an anchor under it. The memory that it may reach is then claimed.
    fn trace_word(&mut self, search: &mut Search, root: Value, origin: u64, company: Company) -> bool {
        let reach = if company == Company::None { Reach::Onward } else { Reach::Nothing };
        // The same constant may be an address in one place and a number in another.
        if root.is_constant() {
            return self.anchor_word(search, root, origin, company, reach);
        }
        let mut pending = vec![(root, reach)];
        while let Some((value, reach)) = pending.pop() {
            if self.differences.contains_key(&value) || !search.seen.insert((value, company, reach)) {
                continue;
            }
            if self.anchor_word(search, value, origin, company, reach) {
                search.mark_anchored(value);
                continue;
            }
            let Some(term) = value.term() else { continue };
            if let Some(&address) = self.structure.loads.get(&term) {
                self.trace(search.regions, search.evidence, address, Demand::of_pointer_at(value, Pointers::Relocated));
            }
            let op = self.flow.terms.node(term).map(|node| node.op);
            let is_exact = value.offset() == 0 && !matches!(op, Some(Op::Add | Op::Sub | Op::And));
            for part in self.structure.bases(self.flow, search.evidence, term) {
                self.users.entry(part).or_default().push(value);
                search.above.entry(part).or_default().push(value);
                // What the code accesses through needs no more evidence.
                let is_known = search.addresses.contains(&value.base()) && self.anchors.contains_key(&part);
                if is_known && company == Company::None {
                    let reach = if is_exact && op == Some(Op::Select) { reach } else { Reach::Around };
                    self.trace(search.regions, search.evidence, part, Demand { reach, ..HANDED_ON });
                }
                if is_known || search.anchored.contains(&part) {
                    search.mark_anchored(value);
                }
                if !is_known {
                    pending.push((part, if is_exact || reach == Reach::Nothing { reach } else { Reach::Around }));
                }
            }
        }
        search.anchored.contains(&root)
    }

    fn anchor_word(&mut self, search: &mut Search, value: Value, origin: u64, company: Company, reach: Reach) -> bool {
        let Search { regions, evidence, .. } = search;
        if !value.is_constant() && self.anchors.contains_key(&value) {
            if reach != Reach::Nothing {
                self.trace(regions, evidence, value, HANDED_ON);
            }
            return true;
        }
        let address = value.offset();
        let is_offset = !value.is_constant()
            && (search.addresses.contains(&value.base())
                || self.structure.role(self.flow, evidence, value.base()) == Role::Pointer);
        if address == 0 || is_offset || !evidence.is_address(regions, address, origin, company) {
            return false;
        }
        let (first, range) = match reach {
            Reach::Nothing => {
                let is_exact = evidence.is_spelt(address);
                let first = regions.claim_beside(address, if is_exact { 0 } else { DRIFT });
                (first, first..first + 1)
            }
            Reach::Onward if value.is_constant() => (address, regions.handed_on(address)),
            _ => (address, regions.extent(address, Reach::Around)),
        };
        let pointers = if reach == Reach::Nothing { Pointers::Unused } else { Pointers::Relocated };
        self.claim(regions, value, first, range, Demand { pointers, ..HANDED_ON });
        true
    }

    /// The live values that may be based on a parameter, a loaded word or a call's result.
    fn outside(&mut self, search: &Search, live: &[TermId]) -> FxHashMap<Value, Company> {
        let mut users: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        let mut pending = Vec::new();
        for value in live.iter().map(|&term| self.flow.terms.value(term)) {
            let term = value.id();
            if value.width() != self.flow.declarations.pointer_width {
                continue;
            }
            if self.flow.terms.node(term).is_some() || self.structure.phis.contains_key(&term) {
                let parts = self.structure.parts(self.flow, term).into_iter();
                for part in parts.filter(|part| !self.anchors.contains_key(part)) {
                    users.entry(part.base()).or_default().push(value);
                }
                continue;
            }
            let is_relocated = |slot: &Value| slot.as_constant().is_some_and(|it| search.regions.image.is_pointer(it));
            let is_pointer = search.addresses.contains(&value)
                || self.structure.roles.get(&term) == Some(&Role::Pointer)
                || self.structure.loads.get(&term).is_some_and(is_relocated);
            pending.push((value, if is_pointer { Company::Pointer } else { Company::Word }));
        }
        let mut found = FxHashMap::default();
        while let Some((value, company)) = pending.pop() {
            if found.get(&value) < Some(&company) {
                found.insert(value, company);
                pending.extend(users.get(&value).into_iter().flatten().map(|&user| (user, company)));
            }
        }
        found
    }

    /// Whether a term compares or subtracts an address of the image and a pointer from outside. That pointer has
    /// moved with its object. Two addresses that both come from constants still agree as numbers.
    fn meets_pointer(&mut self, search: &mut Search, term: TermId) -> bool {
        let Some(&node) = self.flow.terms.node(term) else { return false };
        let meets = matches!(node.op, Op::Eq | Op::Ult | Op::Sub | Op::Xor);
        if !meets || node[0].width() != self.flow.declarations.pointer_width {
            return false;
        }
        let outside = [0, 1].map(|side| search.outside.get(&node[side].base()).copied());
        let Some(company) = outside[0].max(outside[1]) else { return false };
        let origin = self.flow.terms.origin_of(self.flow.terms.value(term));
        let mut anchored = [0, 1].map(|side| self.trace_word(search, node[side], origin, company));
        if anchored == [false; 2] {
            return false;
        }
        for side in 0..2 {
            anchored[side] = anchored[side] || self.trace_word(search, node[side], origin, Company::Pointer);
        }
        // An address less a word from outside is an address less an index.
        let is_indexed = node.op == Op::Sub && !anchored[1] && outside[1] != Some(Company::Pointer);
        (0..2).all(|side| anchored[side] || outside[side].is_some()) && !is_indexed
    }

    /// Notes `pointer - address`, whole or cut to 32 bits.
    fn find_difference(&mut self, search: &mut Search, value: Value) {
        let Some(term) = value.term() else { return };
        let cut = self.flow.terms.node(term).filter(|node| node.op == Op::Extract(0) && node.width == 32);
        let pointer = cut.map_or(value.base(), |node| node[0].base());
        let Some(&company) = search.outside.get(&pointer) else { return };
        let (image, low) = (search.regions.image, value.offset().wrapping_neg() & mask(value.width()));
        let origin = self.flow.terms.origin_of(value);
        let starts = image.segments().iter().map(|it| it.range.start).filter(|_| image.listed().is_paused_program);
        let mut addresses = [image.base()].into_iter().chain(starts).map(|start| start & !mask(value.width()) | low);
        if let Some(address) = addresses.find(|&it| search.evidence.is_address(search.regions, it, origin, company)) {
            self.trace_word(search, cut.map_or(pointer, |node| node[0]), origin, Company::Pointer);
            // `p + 4 - array` has become `p - (array - 4)`, whatever else may begin there.
            let first = search.regions.claim_beside(address, DRIFT);
            // Whatever is claimed must be declared, and anchors are.
            self.anchors.entry(pointer.like(address)).or_insert(first);
            self.differences.insert(value, first);
        }
    }
}
