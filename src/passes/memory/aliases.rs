//! Which accesses may touch the same bytes.

use crate::analysis::Linear;
use crate::ir::{Action, Facts, Flow, Storage, Value, mask};
use crate::passes::support::census::uses;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Access {
    pub address: Value,
    pub bytes: u64,
    /// The object that it is in, and the offset into it.
    pub within: Option<(usize, Facts)>,
}

impl Access {
    /// How many bytes into this access `other` starts, if all of it is inside.
    pub fn covers(&self, other: &Access) -> Option<u64> {
        let distance = other.address.offset().wrapping_sub(self.address.offset()) & mask(self.address.width());
        (self.address.base() == other.address.base() && distance.checked_add(other.bytes)? <= self.bytes)
            .then_some(distance)
    }
}

pub struct Aliases {
    places: FxHashMap<Value, Option<(usize, Facts)>>,
    /// For each object, whether it is a local whose address is used only to access it.
    is_private: Vec<bool>,
}

impl Aliases {
    pub fn of(flow: &mut Flow) -> Aliases {
        let objects: FxHashMap<Value, usize> = flow.objects.iter().copied().zip(0..).collect();
        let (mut places, mut exposed) = (FxHashMap::default(), Vec::new());
        for block in &flow.blocks {
            let mut values = uses(block);
            for effect in &block.effects {
                let mut operands = values.by_ref().take(effect.action.operands().len());
                let is_access = !matches!(effect.action, Action::Call { .. });
                if let Some(address) = is_access.then(|| operands.next()).flatten() {
                    places.entry(address).or_insert_with(|| {
                        let form = Linear::of(&flow.terms, address);
                        let base =
                            form.parts.iter().find(|&&(part, stride)| stride == 1 && objects.contains_key(&part));
                        let base = base.map(|&(part, _)| part);
                        let offset = base.map_or(address, |base| form.without(base).build(&mut flow.terms));
                        exposed.push(offset);
                        base.map(|base| (objects[&base], flow.terms.facts(offset)))
                    });
                }
                exposed.extend(operands);
            }
            exposed.extend(values);
        }
        let is_local = |index: usize| matches!(flow.declarations.objects[index].storage, Storage::Local { .. });
        let mut is_private: Vec<bool> = (0..flow.objects.len()).map(is_local).collect();
        if is_private.contains(&true) {
            let exposed = flow.terms.cone(exposed);
            is_private
                .iter_mut()
                .zip(&flow.objects)
                .for_each(|(is, &symbol)| *is &= exposed.binary_search(&symbol.id()).is_err());
        }
        Aliases { places, is_private }
    }

    /// `None` for a call.
    pub fn access(&self, action: &Action) -> Option<Access> {
        let (Action::Load { address, result: value } | Action::Store { address, value }) = *action else { return None };
        Some(Access { address, bytes: (value.width() / 8).into(), within: self.places[&address] })
    }

    /// The object of an access that no call and no other pointer can reach.
    pub fn private_object(&self, access: &Access) -> Option<usize> {
        access.within.map(|(object, _)| object).filter(|&object| self.is_private[object])
    }

    /// Whether `action` may read or write any byte of `access`.
    pub fn may_touch(&self, action: &Action, access: &Access) -> bool {
        let Some(other) = self.access(action) else { return self.private_object(access).is_none() };
        let all = mask(access.address.width());
        let overlap = |a: Facts, b: Facts| {
            b.min.wrapping_sub(a.min) & all < (a.max - a.min).saturating_add(access.bytes)
                || a.min.wrapping_sub(b.min) & all < (b.max - b.min).saturating_add(other.bytes)
        };
        let addend = |access: &Access| Facts::constant(access.address.offset(), access.address.width());
        match (access.within, other.within) {
            _ if access.address.base() == other.address.base() => overlap(addend(access), addend(&other)),
            (Some((first, a)), Some((second, b))) => first == second && overlap(a, b),
            _ => self.private_object(access).or(self.private_object(&other)).is_none(),
        }
    }
}
