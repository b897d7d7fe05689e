//! Finds which undeclared pointers point to the same kind of thing, and how that thing is used.
//!
//! As in Steensgaard's analysis, pointers that meet in a phi or in one field form a class. `layout` turns each class's
//! accesses into a type.

use super::layout::{Access, Builder};
use super::typing::access;
use super::{Typing, common_divisor};
use crate::analysis::ranges::Ranges;
use crate::emit::c::classes::Classes;
use crate::emit::c::code::{Code, Definition, Id};
use crate::ir::{Scalar, Storage};
use crate::types::Type;
use std::collections::{BTreeMap, BTreeSet};

/// Each round joins the pointers one load further from their roots.
const MAX_ROUNDS: usize = 8;

pub fn layouts(typing: &mut Typing, code: &Code, ranges: &Ranges, votes: &[i32]) {
    let live = code.live();
    let is_vague: Vec<bool> =
        code.ids().map(|id| typing.is_pointer(code, id) && typing.contents(code, id).is_none()).collect();
    let classes = classes(code, &live, &is_vague);

    let float = |id: Id| typing.types[id].clone().filter(|of| matches!(of.scalar(), Some(Scalar::Float { .. })));
    let mut accesses: BTreeMap<Id, Vec<Access>> = BTreeMap::new();
    let mut steps: BTreeMap<Id, i64> = BTreeMap::new();
    let mut kinds = BTreeSet::new();
    for &id in &live {
        let moved = moved_value(code, id);
        kinds.extend(
            access(code, id)
                .filter(|&(_, size)| size > 1)
                .map(|(_, size)| (size, typing.is_pointer(code, moved), float(moved).is_some())),
        );
        let Some((address, base)) = code[id].address().and_then(|address| Some((address, address.base?))) else {
            continue;
        };
        if !is_vague[base] {
            continue;
        }
        let class = classes.find(base);
        if let Some((_, size)) = access(code, id) {
            let bounded = |&(index, stride): &(Id, i64)| (stride, ranges.at(code, index, code.values[id].block).signed);
            let pointer = match typing.types[moved].clone().filter(|_| typing.is_pointer(code, moved)) {
                _ if is_vague[moved] => Some(Builder::placeholder(classes.find(moved))),
                declared => declared.or(float(moved)),
            };
            let is_signed = votes.get(moved.0).is_some_and(|&vote| vote > 0);
            let terms = address.terms.iter().map(bounded).collect();
            accesses.entry(class).or_default().push(Access { offset: address.offset, size, terms, is_signed, pointer });
        } else if classes.find(id) == class {
            let step = steps.entry(class).or_default();
            *step = common_divisor(address.terms.iter().map(|term| term.1).chain([address.offset, *step])) as i64;
        }
    }

    // A compiler may reorder plain accesses of different types, and the machine would not have.
    let has_locals = code.declarations.objects.iter().any(|object| matches!(object.storage, Storage::Local { .. }));
    let may_overlap = typing.has_neighbours
        || live.iter().any(|&id| matches!(code[id], Definition::Store(..))) && (kinds.len() > 1 || has_locals);
    let mut builder = Builder::new(&mut typing.catalog, may_overlap);
    let step_of = |class| steps.get(&class).copied().unwrap_or(0);
    let pointers = code.ids().filter(|&id| is_vague[id] && !matches!(code[id], Definition::Object(_)));
    let mut pointers: Vec<Id> = pointers.collect();
    pointers.sort_by_key(|&id| code[id].is_computed());
    let mut seen = BTreeSet::new();
    for class in pointers.iter().map(|&id| classes.find(id)).filter(|&class| seen.insert(class)) {
        if let Some(accesses) = accesses.get(&class) {
            builder.add_class(class, accesses.clone(), step_of(class));
        }
    }
    for (index, object) in code.declarations.objects.iter().enumerate() {
        if typing.objects[index].is_none() {
            let class = classes.find(code.object(index));
            let of = builder.object(object, accesses.get(&class).cloned().unwrap_or_default(), step_of(class));
            let is_constant = matches!(object.storage, Storage::Global { writable: false, .. });
            let of = builder.resolve(&of);
            typing.objects[index] = Some(if is_constant { of.constant() } else { of });
        }
    }
    for id in pointers.into_iter().filter(|&id| accesses.contains_key(&classes.find(id))) {
        let is_constant = typing.types[id].as_ref().and_then(Type::pointee).is_some_and(Type::is_const);
        let target = builder.resolve(&Builder::placeholder(classes.find(id))).pointee().cloned().unwrap_or(Type::Void);
        typing.types[id] = Some(if is_constant { target.constant() } else { target }.pointer());
    }
    builder.finish();
}

/// What a load gives or a store takes.
fn moved_value(code: &Code, id: Id) -> Id {
    if let Definition::Store(_, stored) = code[id] { stored } else { id }
}

fn classes(code: &Code, live: &[Id], is_vague: &[bool]) -> Classes {
    let mut classes = Classes::new(code);
    for &id in live.iter().filter(|&&id| is_vague[id]) {
        code[id].choices().into_iter().filter(|&input| is_vague[input]).for_each(|input| _ = classes.union(id, input));
    }
    for _ in 0..MAX_ROUNDS {
        let mut fields = BTreeMap::new();
        let mut has_changed = false;
        for &id in live {
            let moved = moved_value(code, id);
            if let Some((address, _)) = access(code, id)
                && let Some(base) = address.base.filter(|&base| is_vague[base] && is_vague[moved])
                && !matches!(code[moved], Definition::Object(_))
            {
                let first = *fields.entry((classes.find(base), address.offset)).or_insert(moved);
                has_changed |= classes.union(first, moved);
            }
        }
        if !has_changed {
            break;
        }
    }
    classes
}
