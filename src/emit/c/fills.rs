//! Writes a run of constant stores as a programmer would have: an initializer, `memset`, or `memcpy` of a string.
//!
//! Every instruction keeps its number. A store that has been taken in is only dropped from its block.

use super::text::as_text;
use crate::ir::{
    Callee, CalleeId, Function, InstructionId, Kind, Module, Object, ObjectId, Op, Operand, Storage, Target,
};
use crate::types::{Type, Types};
use std::collections::{BTreeMap, BTreeSet};

/// With fewer stores or bytes than these, the stores are likely of a struct's fields, and read better as those.
const FEWEST_STORES: usize = 4;
const SHORTEST_FILL: usize = 32;
const SHORTEST_TEXT: usize = 4;
/// This many constants in a local are a table.
const FEWEST_ENTRIES: usize = 8;

/// A store at a constant distance from its base.
struct Store {
    id: InstructionId,
    address: Operand,
    offset: i64,
    bytes: Vec<u8>,
}

impl Store {
    fn span(&self) -> std::ops::Range<i64> {
        self.offset..self.offset + self.bytes.len() as i64
    }
}

pub fn respell(module: &Module, types: &Types) -> Module {
    let mut module = module.clone();
    let defines = |name: &str| module.functions.iter().any(|function| function.declarations.name == name);
    let has_library = !defines("memset") && !defines("memcpy");
    for function in &mut module.functions {
        initialise_locals(function);
        trim_letters(function, types);
        for block in (0..function.blocks.len()).filter(|_| has_library) {
            call_library(function, block, types);
        }
    }
    module
}

/// An address as a base and a constant.
fn split(function: &Function, address: Operand) -> (Operand, i64) {
    if let Operand::Result(id) = address
        && let Kind::Pure(Op::Add, operands) = &function.instructions[id.0].kind
        && let [base, Operand::Constant { bits, width }] = operands[..]
        && let Ok(offset) = i32::try_from(crate::ir::signed(bits, width))
    {
        return (base, offset.into());
    }
    (address, 0)
}

/// The store with its base, if it is of a constant.
fn constant_store(function: &Function, id: InstructionId) -> Option<(Operand, Store)> {
    let Kind::Store { address, value: Operand::Constant { bits, width } } = function.instructions[id.0].kind else {
        return None;
    };
    let (base, offset) = split(function, address);
    Some((base, Store { id, address, offset, bytes: bits.to_le_bytes()[..usize::from(width / 8)].to_vec() }))
}

/// What the stores leave, from `start` to the end of the last.
fn contents(stores: &[&Store], start: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    for store in stores {
        let at = (store.offset - start) as usize;
        bytes.resize(bytes.len().max(at + store.bytes.len()), 0);
        bytes[at..][..store.bytes.len()].copy_from_slice(&store.bytes);
    }
    bytes
}

/// Moves into each local's initial value the constants that the entry stores there before any other use of it.
fn initialise_locals(function: &mut Function) {
    let (mut first_stores, mut used) = (BTreeMap::<ObjectId, Vec<Store>>::new(), BTreeSet::new());
    for &id in &function.blocks[0].instructions {
        if let Some((Operand::Object(object), store)) = constant_store(function, id) {
            let Object { storage, size, bytes, .. } = &function.declarations.objects[object.0];
            let is_blank = matches!(storage, Storage::Local { .. }) && bytes.is_empty();
            if is_blank && !used.contains(&object) && store.offset >= 0 && store.span().end as u64 <= *size {
                first_stores.entry(object).or_default().push(store);
                continue;
            }
        }
        let is_offset = matches!(split(function, Operand::Result(id)).0, Operand::Object(_));
        for operand in function.instructions[id.0].kind.operands().into_iter().filter(|_| !is_offset) {
            if let (Operand::Object(object), _) = split(function, operand) {
                used.insert(object);
            }
        }
    }
    let mut dropped = BTreeSet::new();
    for (object, stores) in first_stores {
        let all = contents(&stores.iter().collect::<Vec<_>>(), 0);
        let text = all.split(|&byte| byte == 0).next().and_then(as_text).filter(|text| text.len() >= SHORTEST_TEXT);
        let end = text.map_or(if stores.len() >= FEWEST_ENTRIES { all.len() } else { 0 }, |text| text.len() + 1);
        let (mut taken, mut written) = (Vec::new(), BTreeSet::new());
        for store in &stores {
            let is_wanted = store.bytes.iter().zip(store.offset..).all(|(&byte, at)| byte == 0 || at < end as i64);
            // One that stays must not overwrite a later one that moves.
            if is_wanted && written.range(store.span()).next().is_none() {
                taken.push(store);
            } else {
                written.extend(store.span());
            }
        }
        dropped.extend(taken.iter().map(|store| store.id));
        let mut bytes = contents(&taken, 0);
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        function.declarations.objects[object.0].bytes = bytes;
    }
    function.blocks[0].instructions.retain(|id| !dropped.contains(id));
}

/// A letter with several zeros after it may be a wide string, so they are part of its object. They can go if every
/// use is a call that reads bytes, and no more than two.
fn trim_letters(function: &mut Function, types: &Types) {
    let declared = &function.declarations;
    let is_letter = |object: &Object| {
        let is_constant = matches!(object.storage, Storage::Global { writable: false, .. });
        is_constant && object.bytes.len() == 1 && matches!(object.size, 4 | 8)
    };
    let mut is_narrow: Vec<bool> = declared.objects.iter().map(is_letter).collect();
    let exits = function.blocks.iter().filter_map(|block| block.exit.value().copied());
    let pointed_to = declared.objects.iter().flat_map(|object| &object.pointers).map(|it| Operand::Object(it.1));
    let mut others: Vec<Operand> = exits.chain(pointed_to).collect();
    for kind in function.instructions.iter().map(|instruction| &instruction.kind) {
        let reads_bytes = |position: usize| {
            let Kind::Call { callee, arguments } = kind else { return None };
            let prototype = types.prototype(&declared.callees[callee.0].name)?;
            let target = prototype.parameter_types.get(position)?.pointee()?.plain();
            let has_one = matches!(arguments.last(), Some(Operand::Constant { bits: 1, .. })) && arguments.len() == 3;
            Some(*target == Type::CHAR || (*target == Type::Void && has_one))
        };
        let is_other = |&(position, operand): &(usize, Operand)| {
            matches!(operand, Operand::Object(id) if is_narrow[id.0]) && reads_bytes(position) != Some(true)
        };
        others.extend(kind.operands().into_iter().enumerate().filter(is_other).map(|(_, operand)| operand));
    }
    for operand in others {
        if let Operand::Object(id) = operand {
            is_narrow[id.0] = false;
        }
    }
    let objects = function.declarations.objects.iter_mut().zip(is_narrow);
    objects.filter(|(_, is_narrow)| *is_narrow).for_each(|(object, _)| object.size = 2);
}

fn call_library(function: &mut Function, block: usize, types: &Types) {
    // Stores to one base, with nothing between them that could see their order.
    let (mut runs, mut open): (Vec<Vec<Store>>, _) = (Vec::new(), None);
    for &id in &function.blocks[block].instructions {
        match (constant_store(function, id), runs.last_mut()) {
            (Some((base, store)), Some(run)) if open == Some(base) => run.push(store),
            (Some((base, store)), _) => {
                runs.push(vec![store]);
                open = Some(base);
            }
            _ if matches!(function.instructions[id.0].kind, Kind::Pure(op, _) if !op.may_fault()) => {}
            _ => open = None,
        }
    }
    let mut dropped = BTreeSet::new();
    for run in &runs {
        let mut sorted: Vec<&Store> = run.iter().collect();
        sorted.sort_by_key(|store| store.offset);
        let mut end = i64::MIN;
        let touch = |a: &&Store, b: &&Store| {
            end = end.max(a.span().end);
            b.offset <= end
        };
        for group in sorted.chunk_by(touch).filter(|group| group.len() > 1) {
            let mut in_order = group.to_vec();
            in_order.sort_by_key(|store| store.id);
            if let Some(call) =
                library_call(function, types, group[0].address, &contents(&in_order, group[0].offset), group.len())
            {
                // All their addresses have been computed by the last of them.
                let last = in_order.pop().expect("a group is not empty").id;
                function.instructions[last.0].kind = call;
                function.instructions[last.0].width = function.declarations.pointer_width;
                dropped.extend(in_order.iter().map(|store| store.id));
            }
        }
    }
    function.blocks[block].instructions.retain(|id| !dropped.contains(id));
}

fn library_call(function: &mut Function, types: &Types, to: Operand, bytes: &[u8], stores: usize) -> Option<Kind> {
    let is_fill = stores >= FEWEST_STORES && bytes.len() >= SHORTEST_FILL && bytes.iter().all(|&it| it == bytes[0]);
    let text =
        as_text(bytes).filter(|text| text.len() >= SHORTEST_TEXT && text.is_ascii() && bytes.len() <= text.len() + 1);
    let name = if is_fill { "memset" } else { text.and(Some("memcpy"))? };
    let (declared, prototype) = (&mut function.declarations, types.prototype(name)?);
    let parameters: Vec<_> = prototype.parameters().iter().map(|parameter| parameter.scalar).collect();
    let [_, second, length] = parameters[..] else { return None };
    let constant =
        |bits: u64, scalar: crate::ir::Scalar| Operand::Constant { bits, width: scalar.width(declared.pointer_width) };
    let length = constant(bytes.len() as u64, length);
    let source = match text.filter(|_| !is_fill) {
        None => constant(bytes[0].into(), second),
        Some(text) => {
            let name = format!("text_{:x}_{}", declared.address, declared.objects.len());
            let (storage, size) = (Storage::Global { address: 0, writable: false }, text.len() as u64 + 1);
            declared.objects.push(Object { name, storage, size, bytes: text.to_vec(), pointers: Vec::new() });
            Operand::Object(ObjectId(declared.objects.len() - 1))
        }
    };
    let results = prototype.result().into_iter().collect();
    let callee = Callee {
        name: name.into(),
        target: Target::Import,
        parameters,
        variadic: false,
        results,
        passing: Default::default(),
    };
    let known = declared.callees.iter().position(|other| other.name == name && other.parameters == callee.parameters);
    let index = known.unwrap_or_else(|| {
        declared.callees.push(callee);
        declared.callees.len() - 1
    });
    Some(Kind::Call { callee: CalleeId(index), arguments: vec![to, source, length] })
}
