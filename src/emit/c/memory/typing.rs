//! Gives types to pointers and to what is loaded through them, until nothing changes.
//!
//! Declared types spread first. Addresses that are left without a base then get a guessed one, `infer` finds layouts
//! for the pointers whose targets nobody declared, and those spread in turn.

use super::sum::Splitter;
use super::{Catalog, Path, Shared, Want, common_divisor, halves, infer};
use crate::analysis::pointers::carriers;
use crate::analysis::ranges::Ranges;
use crate::emit::c::code::{Address, Code, Definition, Id};
use crate::emit::c::floats;
use crate::ir::{Exit, Object, Op, Scalar, Storage, Target};
use crate::types::{Prototype, Signature, Type, Types};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A sweep in program order settles all but what comes round a loop. What is left untyped is cast where it is used.
const MAX_ROUNDS: usize = 8;

pub struct Typing<'a> {
    pub catalog: Catalog<'a>,
    /// For each value; `None` for an integer of no declared type.
    pub types: Vec<Option<Type>>,
    pub objects: Vec<Option<Type>>,
    pub callees: Vec<Prototype>,
    /// For each object, whether it is a function of which only the address is used.
    pub functions: Vec<bool>,
    /// Whether other functions of the file may access the same memory, as other types.
    pub has_neighbours: bool,
    /// Whether the value may be the base of an address, or is handed on as a pointer.
    is_wanted: Vec<bool>,
    /// Whether it is wanted by an access or as a declared pointer, and not only stored or passed as a word.
    is_followed: Vec<bool>,
    /// The additions among those, taken apart.
    sums: FxHashMap<Id, Address>,
    is_used: Vec<bool>,
}

impl<'a> Typing<'a> {
    /// Also rewrites every address in `code` as a base, a constant and strided terms.
    pub fn new(code: &mut Code, signature: &Signature, shared: &Shared<'a>, votes: &[i32]) -> (Typing<'a>, Ranges) {
        let declared = code.declarations;
        let mut catalog = shared.catalog.clone();
        let types = catalog.types;
        let callees =
            declared.callees.iter().map(|callee| crate::emit::c::callee::prototype(callee, &mut catalog)).collect();
        let objects = declared.objects.iter().map(|object| {
            if let Some(earlier) = object.identity().and_then(|identity| shared.objects.get(&identity)) {
                return Some(earlier.clone());
            }
            let is_named = matches!(object.storage, Storage::Global { .. } | Storage::External { .. });
            let of = types.variable(&object.name).filter(|_| is_named)?;
            crate::emit::c::text::can_hold(&catalog, of, object).then(|| of.clone())
        });
        let objects = objects.collect();
        let mut typing = Typing {
            catalog,
            types: Vec::new(),
            objects,
            callees,
            functions: Vec::new(),
            has_neighbours: shared.is_module,
            is_wanted: Vec::new(),
            is_followed: Vec::new(),
            is_used: Vec::new(),
            sums: FxHashMap::default(),
        };
        let ranges = typing.split_addresses(code);
        typing.types = vec![None; code.values.len()];
        for (index, of) in signature.parameter_types.iter().enumerate() {
            let id = code.parameter(index);
            typing.types[id] = Some(match of.scalar() {
                Some(Scalar::Integer { width: width @ 32.., .. }) if !signature.is_declared => {
                    Type::integer(width, votes[id] > 0)
                }
                _ => of.unqualified(),
            });
        }
        for (id, format) in floats::formats(code) {
            typing.types[id] = Some(floats::type_of(format));
        }
        typing.is_used = vec![false; code.values.len()];
        let operands = code.live().into_iter().flat_map(|id| code[id].operands());
        operands
            .chain(code.exits.iter().filter_map(|exit| exit.value().copied()))
            .for_each(|id| typing.is_used[id] = true);
        let mut order: Vec<Id> = code.ids().filter(|&id| code[id].is_computed()).collect();
        order.sort_by_key(|&id| (code.values[id].block, code.values[id].position));
        typing.forget_byte_pointers(code);
        typing.spread(code, &ranges, &order);
        typing.guess_bases(code, &order);
        typing.spread(code, &ranges, &order);
        typing.learn_from_uses(code, &ranges, &order, signature);
        typing.spread(code, &ranges, &order);
        infer::layouts(&mut typing, code, &ranges, votes);
        // A layout may call a word a pointer for the company that it keeps, and adding to a false one is undefined.
        let Typing { sums, is_followed, .. } = &mut typing;
        sums.retain(|&id, sum| is_followed[id] || bases(sum).any(|base| is_followed[base]));
        typing.spread(code, &ranges, &order);
        halves::join(code, &typing, &ranges);
        typing.functions = functions(code, types);
        (typing, ranges)
    }

    fn split_addresses(&mut self, code: &mut Code) -> Ranges {
        let (live, ranges, count) = (code.live(), Ranges::new(code), code.values.len());
        let mut splitter = Splitter::new(code, &live, &ranges);
        let (mut pending, mut words) = (Vec::new(), Vec::new());
        for &id in &live {
            if let Some(whole) = code[id].address().map(|address| address.terms[0].0) {
                let sum = splitter.split(code, whole, code.values[id].block);
                pending.extend(bases(&sum));
                code.values[id].definition.address_mut().into_iter().for_each(|address| *address = sum.clone());
            }
            match &code[id] {
                Definition::Store(_, stored) if matches!(code.as_pure(*stored), Some((Op::Add, _))) => {
                    words.push(*stored)
                }
                Definition::Call(callee, arguments) => {
                    for (position, &argument) in arguments.iter().enumerate() {
                        match code.callee(*callee).argument_type(position) {
                            Some(Scalar::Pointer) => pending.push(argument),
                            None => words.push(argument),
                            Some(_) => {}
                        }
                    }
                }
                _ => {}
            }
        }
        if code.declarations.result == Some(Scalar::Pointer) {
            pending.extend(
                code.exits.iter().filter_map(|exit| if let Exit::Return(value) = exit { *value } else { None }),
            );
        }
        self.want(code, &mut splitter, pending);
        self.is_followed = self.is_wanted.clone();
        self.want(code, &mut splitter, words);
        // The end of a range of addresses is one too.
        let compared = live.iter().filter_map(|&id| match code.as_pure(id)? {
            (Op::Eq | Op::Ne | Op::Ult | Op::Ule, &[a, b]) if self.is_wanted[a] != self.is_wanted[b] => Some([a, b]),
            _ => None,
        });
        let compared = compared.flatten().collect();
        self.want(code, &mut splitter, compared);
        self.is_followed.resize(code.values.len(), false);
        // Where nothing shows that a sum is an address, what it subtracts may well be one.
        self.sums.retain(|&id, sum| self.is_followed[id] || sum.terms.iter().all(|&(_, stride)| stride != -1));
        if code.values[count..].iter().any(|value| value.definition.is_computed()) { Ranges::new(code) } else { ranges }
    }

    fn want(&mut self, code: &mut Code, splitter: &mut Splitter, mut pending: Vec<Id>) {
        while let Some(id) = pending.pop() {
            self.is_wanted.resize(code.values.len(), false);
            if code.values[id].width != code.pointer_width() || std::mem::replace(&mut self.is_wanted[id], true) {
                continue;
            }
            pending.extend(code[id].choices());
            if let Some((Op::Add | Op::Sub, _)) = code.as_pure(id) {
                let sum = splitter.split(code, id, code.values[id].block);
                pending.extend(bases(&sum));
                self.sums.insert(id, sum);
            }
        }
        self.is_wanted.resize(code.values.len(), false);
    }

    /// A pointer to bytes that is mostly read in larger pieces says nothing about its target.
    fn forget_byte_pointers(&mut self, code: &Code) {
        let mut balance: FxHashMap<Id, i32> = FxHashMap::default();
        for id in code.ids() {
            if let Some((address, size)) = access(code, id) {
                let weight = if size == 1 { -1 } else { 1 + i32::from(address.terms.len() > 1) };
                bases(address).for_each(|base| *balance.entry(base).or_default() += weight);
            }
        }
        for id in (0..code.declarations.parameters.len()).map(|index| code.parameter(index)) {
            let target = self.types[id].as_ref().and_then(Type::pointee);
            if target.is_some_and(|target| matches!(target.plain(), Type::Integer { width: 8, .. }))
                && balance.get(&id) > Some(&1)
            {
                self.types[id] = Some(Type::Void.pointer());
            }
        }
    }

    pub fn is_pointer(&self, code: &Code, id: Id) -> bool {
        matches!(code[id], Definition::Object(_)) || self.types[id].as_ref().is_some_and(|of| of.pointee().is_some())
    }

    /// For a call through a pointer, the pointer's prototype, if the call has the arguments that it asks for.
    pub fn declared_call(&self, code: &Code, id: Id) -> Option<Arc<Prototype>> {
        let Definition::Call(callee, arguments) = &code[id] else { return None };
        let (&called, arguments) =
            arguments.split_first().filter(|_| code.callee(*callee).target == Target::Indirect)?;
        let Type::Function(prototype) = self.types[called].as_ref()?.pointee()?.plain() else { return None };
        let fits = |of: &Type, id: Id| {
            let is_word = |scalar: &Scalar| !matches!(scalar, Scalar::Float { .. });
            of.scalar()
                .filter(is_word)
                .is_some_and(|scalar| scalar.width(code.pointer_width()) <= code.values[id].width)
        };
        let passes = prototype.parameters.len() <= arguments.len()
            && prototype.parameters.iter().zip(arguments).all(|((_, of), &id)| fits(of, id));
        let returns = fits(&prototype.result, id) || (*prototype.result.plain() == Type::Void && !self.is_used[id]);
        (passes && returns && !prototype.variadic).then(|| prototype.clone())
    }

    /// Gives each copy that scheduling made of a pointer's step the type of that pointer.
    pub fn cover_copies(&mut self, code: &Code) {
        for id in code.ids().skip(self.types.len()) {
            self.types.push(code[id].address().and_then(|address| self.types[address.base?].clone()));
        }
    }

    /// What lies at `base`: an object, or an array of unknown length. `None` if that is unknown.
    pub fn contents(&self, code: &Code, base: Id) -> Option<Type> {
        if let Definition::Object(index) = code[base] {
            return self.objects[index].clone();
        }
        let target = self.types[base].as_ref()?.pointee()?;
        self.catalog.size_of(target).map(|_| target.clone().array(0))
    }

    pub fn path(&self, code: &Code, ranges: &Ranges, address: &Address, block: usize, want: Want) -> Option<Path> {
        let of = self.contents(code, address.base?)?;
        Some(Path::find(&self.catalog, code, ranges, &of, address, block, want))
    }

    fn spread(&mut self, code: &mut Code, ranges: &Ranges, order: &[Id]) {
        for _ in 0..MAX_ROUNDS {
            let mut has_changed = false;
            for &id in order {
                if let Some(base) =
                    self.baseless(code, id).and_then(|sum| bases(sum).find(|&base| self.is_pointer(code, base)))
                {
                    self.set_base(code, id, base);
                }
                // A pointer to nothing in particular may still learn its target.
                let was_pointer = self.is_pointer(code, id);
                if (self.types[id].is_none() || (was_pointer && self.contents(code, id).is_none()))
                    && let Some(of) = self.derive(code, ranges, id)
                    && (!was_pointer || of.pointee().is_some_and(|target| self.catalog.size_of(target).is_some()))
                {
                    self.types[id] = Some(of.unqualified());
                    has_changed = true;
                }
            }
            if !has_changed {
                break;
            }
        }
    }

    fn baseless<'c>(&'c self, code: &'c Code, id: Id) -> Option<&'c Address> {
        // A sum that takes a pointer away is a distance, or leads from one object into another.
        let is_distance =
            |sum: &Address| sum.terms.iter().any(|&(term, stride)| stride < 0 && self.is_pointer(code, term));
        code[id].address().or_else(|| self.sums.get(&id)).filter(|sum| sum.base.is_none() && !is_distance(sum))
    }

    fn set_base(&mut self, code: &mut Code, id: Id, base: Id) {
        let definition = &mut code.values[id].definition;
        if let Some(sum) = self.sums.remove(&id) {
            *definition = Definition::Address(sum);
        }
        if let Some(address) = definition.address_mut() {
            address.terms.retain(|&(term, _)| term != base);
            address.base = Some(base);
        }
    }

    fn derive(&self, code: &Code, ranges: &Ranges, id: Id) -> Option<Type> {
        let block = code.values[id].block;
        match &code[id] {
            Definition::Load(address) => {
                let want = Want::Access(u64::from(code.values[id].width / 8), self.is_wanted[id]);
                self.path(code, ranges, address, block, want).filter(|path| path.is_exact).map(|path| path.of)
            }
            Definition::Address(address) => Some(self.target(code, ranges, address, block).pointer()),
            Definition::Call(..) if let Some(declared) = self.declared_call(code, id) => {
                let fills = declared.result.scalar()?.width(code.pointer_width()) == code.values[id].width;
                fills.then(|| declared.result.clone())
            }
            Definition::Call(callee, _) => Some(self.callees[*callee].result.clone()).filter(|of| *of != Type::Void),
            _ if !self.is_wanted[id] => None,
            other => {
                let pointers = other.choices().into_iter().filter(|&input| self.is_pointer(code, input));
                let target = pointers.map(|input| match code[input] {
                    Definition::Object(_) => {
                        self.target(code, ranges, &Address { base: Some(input), ..Address::default() }, block)
                    }
                    _ => self.types[input].as_ref().and_then(Type::pointee).cloned().unwrap_or(Type::Void),
                });
                let target = target.min_by_key(|target| self.catalog.size_of(target).is_none())?;
                Some(self.stepped_over(target, self.step(code, id)).pointer())
            }
        }
    }

    /// Memory of no known type takes the type that it is stored, passed or returned as.
    fn learn_from_uses(&mut self, code: &Code, ranges: &Ranges, order: &[Id], signature: &Signature) {
        let mut uses: Vec<(Id, Type)> = Vec::new();
        for &id in order {
            match &code[id] {
                Definition::Store(address, stored) => {
                    let want = Want::Access(u64::from(code.values[*stored].width / 8), true);
                    let path = self.path(code, ranges, address, code.values[id].block, want);
                    uses.extend(path.filter(|path| path.is_exact).map(|path| (*stored, path.of)));
                }
                Definition::Call(callee, arguments) if code.callee(*callee).target != Target::Indirect => {
                    uses.extend(
                        arguments
                            .iter()
                            .copied()
                            .zip(self.callees[*callee].parameters.iter().map(|(_, of)| of.clone())),
                    );
                }
                // What a pointer is chosen from is a pointer too.
                other if self.is_pointer(code, id) => {
                    let loaded =
                        other.choices().into_iter().filter(|&input| matches!(code[input], Definition::Load(_)));
                    loaded.for_each(|input| _ = self.types[input].get_or_insert(Type::Void.pointer()));
                }
                _ => {}
            }
        }
        let returned = code.exits.iter().filter_map(|exit| if let Exit::Return(value) = exit { *value } else { None });
        uses.extend(returned.map(|id| (id, signature.result_type.clone())));
        let mut is_accessed = vec![false; code.values.len()];
        order.iter().filter_map(|&id| code[id].address()?.base).for_each(|base| is_accessed[base] = true);
        for (id, of) in uses {
            let Some(target) = of.pointee().map(Type::unqualified).filter(|_| self.contents(code, id).is_none()) else {
                continue;
            };
            let is_record = matches!(target.plain(), Type::Record { .. });
            match (&code[id], self.catalog.stride_of(&target)) {
                (&Definition::Object(index), Some(stride)) if is_record || !is_accessed[id] => {
                    let object = &code.declarations.objects[index];
                    let length = object.size / stride as u64;
                    if matches!(object.storage, Storage::Local { .. })
                        && object.size.is_multiple_of(stride as u64)
                        && length > 0
                    {
                        let of = if length == 1 { target } else { target.array(length) };
                        self.objects[index] =
                            Some(of).filter(|of| crate::emit::c::text::can_hold(&self.catalog, of, object));
                    }
                }
                (Definition::Parameter(_), Some(_))
                    if !signature.is_declared && self.is_pointer(code, id) && (is_record || !is_accessed[id]) =>
                {
                    self.types[id] = Some(of.unqualified())
                }
                (Definition::Load(_), _) if code.values[id].width == code.pointer_width() => {
                    self.types[id].get_or_insert(Type::Void.pointer());
                }
                (Definition::Call(..), Some(_)) if is_record && self.is_pointer(code, id) => {
                    self.types[id] = Some(target.pointer())
                }
                _ => {}
            }
        }
    }

    /// What an address points to.
    fn target(&self, code: &Code, ranges: &Ranges, address: &Address, block: usize) -> Type {
        match self.path(code, ranges, address, block, Want::Pointer(None)) {
            Some(path) if path.is_exact => path.of,
            _ => Type::Void,
        }
    }

    /// The bytes that a phi moves by in each round, or zero.
    fn step(&self, code: &Code, phi: Id) -> u64 {
        let inputs = code[phi].choices();
        let sums = inputs.iter().filter_map(|input| match &code[*input] {
            Definition::Address(address) => Some(address),
            _ => self.sums.get(input),
        });
        let moves = sums.filter(|sum| sum.base == Some(phi) || sum.terms.contains(&(phi, 1)));
        common_divisor(
            moves.flat_map(|sum| sum.terms.iter().filter(|term| term.0 != phi).map(|term| term.1).chain([sum.offset])),
        )
    }

    /// A pointer that starts at a struct but moves by less is walking over the array at its front.
    fn stepped_over(&self, mut target: Type, step: u64) -> Type {
        while step != 0 && self.catalog.stride_of(&target).is_none_or(|size| !step.is_multiple_of(size as u64)) {
            let first = match target.plain() {
                Type::Array(element, _) => Some(Type::clone(element)),
                Type::Record { tag, .. } => {
                    let first = self.catalog.record(tag).and_then(|record| record.fields.first());
                    first.filter(|field| field.bits.is_none()).map(|field| field.of.clone())
                }
                _ => None,
            };
            let Some(first) = first else { return Type::Void };
            target = if target.is_const() { first.constant() } else { first };
        }
        target
    }

    /// Takes a term to be the pointer when no other term of its address could be.
    fn guess_bases(&mut self, code: &mut Code, order: &[Id]) {
        let mut pending: Vec<Id> = order.iter().rev().copied().filter(|&id| access(code, id).is_some()).collect();
        // An address with two candidates waits for the others to settle one of them.
        for _ in 0..2 {
            let mut undecided = Vec::new();
            while let Some(id) = pending.pop() {
                let Some(sum) = self.baseless(code, id) else { continue };
                let candidates: Vec<Id> = bases(sum).filter(|&term| self.may_point(code, term)).collect();
                let known = candidates.iter().copied().find(|&term| self.is_pointer(code, term));
                let Some(base) = known.or_else(|| (candidates.len() == 1).then(|| candidates[0])) else {
                    undecided.push(id);
                    continue;
                };
                self.set_base(code, id, base);
                let mut sources = vec![base];
                while let Some(source) = sources.pop() {
                    if !self.is_pointer(code, source) && code.as_constant(source).is_none() {
                        self.types[source] = Some(Type::Void.pointer());
                        sources.extend(code[source].choices());
                        pending.extend(self.sums.contains_key(&source).then_some(source));
                    }
                }
            }
            pending = undecided;
        }
    }

    fn may_point(&self, code: &Code, id: Id) -> bool {
        let is_number = |input: &Id| code.as_constant(*input).is_some();
        match &code[id] {
            _ if self.is_pointer(code, id) => true,
            Definition::Phi(_) | Definition::Pure(Op::Select, _) => {
                let inputs = code[id].choices();
                let counts = inputs.iter().any(|&input| code.as_increment(input).is_some());
                !(inputs.iter().all(is_number) || (counts && inputs.iter().any(is_number)))
            }
            Definition::Pure(op, _) => !carriers(*op).is_empty(),
            Definition::Call(callee, _) => {
                !matches!(code.callee(*callee).target, Target::Intrinsic(it) if !it.is_interpreted())
            }
            _ => true,
        }
    }
}

fn functions(code: &Code, types: &Types) -> Vec<bool> {
    let declared = code.declarations;
    let is_function = |object: &Object| {
        let is_called = declared.callees.iter().any(|callee| callee.name == object.name);
        matches!(object.storage, Storage::External { .. })
            && (object.size == 1 || is_called || types.prototype(&object.name).is_some())
    };
    let mut functions: Vec<bool> = declared.objects.iter().map(is_function).collect();
    for base in code.live().into_iter().filter_map(|id| code[id].address()?.base) {
        if let Definition::Object(index) = code[base] {
            functions[index] = false;
        }
    }
    functions
}

/// The terms that could be the pointer.
fn bases(sum: &Address) -> impl Iterator<Item = Id> {
    sum.terms.iter().filter(|&&(_, stride)| stride == 1).map(|&(term, _)| term)
}

/// The address and size of a load or store.
pub fn access<'c>(code: &'c Code, id: Id) -> Option<(&'c Address, u64)> {
    match &code[id] {
        Definition::Load(address) => Some((address, u64::from(code.values[id].width / 8))),
        Definition::Store(address, stored) => Some((address, u64::from(code.values[*stored].width / 8))),
        _ => None,
    }
}
