//! Lifting the callees that could not be followed, and the functions that it points to, as further functions of the
//! result, so that it stands alone.
//!
//! One that does not come out complete, or that its callers cannot be matched to, stays a declaration.

use super::{infer, interface};
use crate::explore::{Explored, Lesson, Plan, Reason, Request, explore};
use crate::ir::{Action, Callee, Facts, Flow, Module, Parameter, Scalar, Storage, Substitution, Target, Value};
use crate::summary::Summaries;
use crate::types::{Abi, Convention, Place, Signature};
use crate::{effort, passes};
use std::collections::BTreeSet;

/// Past these, a callee is a library rather than a part of the function: functions in the result, and instructions in
/// one callee with all that it calls.
const MOST_FUNCTIONS: usize = 64;
const MOST_INSTRUCTIONS: usize = 2000;
/// And in plain code, blocks in all the functions.
const MOST_BLOCKS: usize = 2000;
/// And instructions in all the functions that are only pointed to.
const MOST_POINTED_TO: usize = 400;

/// In plain code, exploring a callee gets this fraction of the budget.
const PLAIN_DIVISOR: u64 = 24;

/// One function of the result, before it is simplified.
pub struct Part {
    pub explored: Explored,
    pub signature: Signature,
}

/// The file's functions that a module points to and does not define, added to those that are `known`. `None` if there is
/// no new one, or if together they are a library rather than a few callbacks.
pub fn pointed_to(request: &Request, module: &Module, known: &BTreeSet<u64>) -> Option<BTreeSet<u64>> {
    let image = request.image;
    let all = || module.functions.iter().map(|function| &function.declarations);
    let addresses = all().flat_map(|declared| &declared.objects).filter_map(|object| match object.storage {
        Storage::External { address } => Some(address),
        _ => None,
    });
    let is_missing = |&address: &u64| {
        image.import_at(address).is_none() && !image.is_omitted(address) && all().all(|it| it.address != address)
    };
    let all: BTreeSet<u64> = addresses.filter(is_missing).chain(known.iter().copied()).collect();
    let mut summaries = Summaries::default();
    let take =
        |left: usize, &address: &u64| Some(left - summaries.size_with_callees(image, request.types, address, left)?);
    (all.len() > known.len() && all.iter().try_fold(MOST_POINTED_TO, take).is_some()).then_some(all)
}

/// Adds to the function that was asked for those that it calls and needs, and those in `pointed_to`.
pub fn add(request: &Request, first: Part, pointed_to: &BTreeSet<u64>) -> Vec<Part> {
    let (mut parts, mut tried, mut summaries) = (vec![first], vec![request.boundary.address], Summaries::default());
    for &address in pointed_to.iter().take(MOST_FUNCTIONS - 1) {
        let symbol = request.image.symbol_at(address).filter(|symbol| symbol.address == address);
        let name = symbol.map_or_else(|| format!("sub_{address:x}"), |symbol| symbol.name.clone());
        let (declared, plan) = (request.types.prototype(&name), shared_plan(&parts));
        parts.extend(lift(request, name, declared, address, plan, usize::MAX));
        tried.push(address);
    }
    let mut next = 0;
    // A whole program's memory is known at each call, which a function that is lifted by itself cannot rely on.
    while next < parts.len() && request.program.is_none() {
        for callee in parts[next].explored.flow.declarations.callees.clone() {
            let Target::Internal { address } = callee.target else { continue };
            let mut choices = parts.iter().flat_map(|part| part.explored.plan.choices());
            let reason = choices.find(|(lesson, _)| *lesson == Lesson::KeepCall(address)).map(|&(_, why)| why);
            if tried.contains(&address) || parts.len() == MOST_FUNCTIONS {
                continue;
            }
            tried.push(address);
            let mut is_small =
                || summaries.size_with_callees(request.image, request.types, address, MOST_INSTRUCTIONS).is_some();
            let is_plain = parts[0].explored.plan.is_plain;
            // Another file may define an exported function instead.
            let is_exported =
                || crate::xref::Xref::of(request.image).is_some_and(|it| it.uses(&(address..address + 1)).is_exported);
            let is_wanted = match reason {
                _ if is_plain
                    && (is_exported()
                        || parts.iter().map(|it| it.explored.flow.blocks.len()).sum::<usize>() > MOST_BLOCKS) =>
                {
                    false
                }
                Some(Reason::Recursive) | None if is_plain && !parts[0].explored.plan.keeps_native_calls => is_small(),
                Some(Reason::Costly) => is_small(),
                Some(Reason::Recursive) => {
                    is_small() || !summaries.of(request.image, request.types, address).is_regular
                }
                _ => false,
            };
            if is_wanted {
                let (declared, plan) = (declaration(request, &callee), shared_plan(&parts));
                let most_words = parts.iter().map(|part| most_arguments(&part.explored.flow, callee.target)).max();
                parts.extend(lift(request, callee.name, declared, address, plan, most_words.unwrap_or(0)));
            }
        }
        next += 1;
    }
    link(&mut parts, request.types.abi());
    parts
}

fn shared_plan(parts: &[Part]) -> Plan {
    let (mut plan, choices) = (Plan::default(), parts.iter().flat_map(|part| part.explored.plan.choices()));
    for (lesson, reason) in choices.filter(|(lesson, reason)| is_shared(lesson, *reason)) {
        plan.learn(lesson.clone(), *reason);
    }
    plan
}

/// Whether a choice holds for every function, and not only for the one that it was made for.
fn is_shared(lesson: &Lesson, reason: Reason) -> bool {
    match lesson {
        Lesson::KeepCall(_) | Lesson::Follow(_) | Lesson::KeepNativeCalls | Lesson::Plain => true,
        Lesson::Memory(..) => matches!(reason, Reason::Asked | Reason::WrittenByStartup),
        _ => false,
    }
}

fn declaration(request: &Request, callee: &Callee) -> Option<Signature> {
    let abi = request.types.abi();
    match callee.passing.registers.as_deref() {
        // Inference knows only the conventions that a function can be called with from outside its file.
        Some(registers) if Convention::Regparm.registers().starts_with(registers) && abi.bits == 32 => {
            let word = Scalar::Integer { width: 32, signed: false };
            let count = callee.parameters.len()
                + if callee.parameters.len() > registers.len() { 3 - registers.len() } else { 0 };
            let parameters = (0..count).map(|index| Parameter { name: format!("a{index}"), scalar: word });
            Some(Signature::untyped(
                &callee.name,
                Convention::Regparm,
                parameters.collect(),
                callee.results.first().copied(),
            ))
        }
        _ => request.types.prototype(&callee.name),
    }
}

fn most_arguments(flow: &Flow, target: Target) -> usize {
    let counts = flow.blocks.iter().flat_map(|block| &block.effects).filter_map(|effect| match &effect.action {
        Action::Call { callee, arguments, .. } if flow.declarations.callees[callee.0].target == target => {
            Some(arguments.len())
        }
        _ => None,
    });
    counts.max().unwrap_or(0)
}

/// A register that no call gives is no parameter, however the callee hands it on. `most_words` is how many they give.
fn lift(
    request: &Request,
    name: String,
    declared: Option<Signature>,
    address: u64,
    plan: Plan,
    most_words: usize,
) -> Option<Part> {
    let (image, abi) = (request.image, request.types.abi());
    let mut boundary = interface::boundary(name, address, declared, abi, &[]).ok()?;
    if boundary.declared.is_none() && abi.bits == 64 {
        let words =
            boundary.inputs.iter().filter(|input| !matches!(input.place, Place::Vector(_) | Place::Upper(_))).count();
        boundary.inputs.drain(most_words.min(words)..words);
    }
    let request = Request { boundary: &boundary, ..request.clone() };
    let budget = if plan.is_plain { request.limits.effort() / PLAIN_DIVISOR } else { u64::MAX };
    let mut explored = effort::within(budget, || explore(&request, plan, &mut |_, _| {}));
    if !explored.stuck.is_empty() || boundary.declared.as_ref().is_some_and(|own| own.variadic) {
        return None;
    }
    let signature = boundary.declared.clone().unwrap_or_else(|| {
        let draft = passes::draft(&mut explored.flow, image, &|| explored.native.mentions(image));
        infer::signature(&mut explored, &boundary, &draft, abi).0
    });
    Some(Part { explored, signature })
}

/// Makes each call of a function of the result as that function is defined.
fn link(parts: &mut Vec<Part>, abi: Abi) {
    let address = |part: &Part| part.explored.flow.declarations.address;
    // An argument that a call lacks may be only what the callee hands on. Recursion must be closed all the same.
    let (plan, is_plain) = (parts[0].explored.plan.clone(), parts[0].explored.plan.is_plain);
    let is_recursive = |part: &Part| plan.choices().contains(&(Lesson::KeepCall(address(part)), Reason::Recursive));
    let can_call = |callee: &Callee, part: &Part| {
        let has_all = |sources: Vec<Option<usize>>| !sources.contains(&None) || (!is_plain && is_recursive(part));
        callee.target != Target::Internal { address: address(part) }
            || sources(callee, &part.signature, abi).is_some_and(has_all)
    };
    let callees: Vec<Callee> = parts.iter().flat_map(|part| part.explored.flow.declarations.callees.clone()).collect();
    let first = address(&parts[0]);
    parts.retain(|part| address(part) == first || callees.iter().all(|callee| can_call(callee, part)));
    let defined: Vec<(u64, Signature)> = parts.iter().map(|part| (address(part), part.signature.clone())).collect();
    for flow in parts.iter_mut().map(|part| &mut part.explored.flow) {
        for index in 0..flow.declarations.callees.len() {
            let callee = &flow.declarations.callees[index];
            let own = defined.iter().find(|&&(address, _)| callee.target == Target::Internal { address });
            if let Some((signature, sources)) = own.and_then(|(_, own)| Some((own, sources(callee, own, abi)?))) {
                adapt(flow, index, signature, &sources);
            }
        }
    }
}

fn scalars(signature: &Signature) -> Vec<Scalar> {
    signature.parameters().iter().map(|parameter| parameter.scalar).collect()
}

/// For each parameter of `signature`, the position of its argument in a call of `callee`, if such calls can give them.
fn sources(callee: &Callee, signature: &Signature, abi: Abi) -> Option<Vec<Option<usize>>> {
    let (wanted, usual, bits) = (scalars(signature), Convention::default_for(abi), abi.bits);
    let is_known = signature.is_declared || signature.convention == Convention::Regparm;
    if is_known && callee.parameters == wanted && callee.results == signature.result().as_slice() {
        return (!signature.variadic).then(|| (0..wanted.len()).map(Some).collect());
    }
    let is_word = |scalar: &Scalar| !scalar.is_in_vector() && scalar.width(bits) <= bits;
    let result_fits = match (&callee.results[..], signature.result()) {
        (_, Some(Scalar::Half { .. })) => false,
        ([used], Some(given)) if signature.pair != Some(Scalar::LONG_DOUBLE) => {
            *used == given || (is_word(used) && is_word(&given))
        }
        _ if signature.pair == Some(Scalar::LONG_DOUBLE) => callee.results == Scalar::LONG_DOUBLE,
        ([] | [_], _) => true,
        _ => false,
    };
    let fits = result_fits && !signature.variadic && wanted.iter().all(is_word);
    let places = usual.call_places(&callee.passing, &callee.parameters, callee.parameters.len() + wanted.len());
    let source = |place| places.iter().position(|&(own, _)| own == place);
    fits.then(|| signature.places().into_iter().map(source).collect())
}

/// An argument that a call lacks was undefined there, and so is the part of a register that a result does not fill.
fn adapt(flow: &mut Flow, index: usize, signature: &Signature, sources: &[Option<usize>]) {
    let (wanted, bits) = (scalars(signature), flow.declarations.pointer_width);
    let mut substitution = Substitution::default();
    for effect in flow.blocks.iter_mut().flat_map(|block| &mut block.effects) {
        let Action::Call { callee, arguments, results } = &mut effect.action else { continue };
        if callee.0 != index {
            continue;
        }
        let given = sources.iter().zip(&wanted).map(|(source, scalar)| match source.and_then(|at| arguments.get(at)) {
            Some(&argument) => flow.terms.resize(argument, scalar.width(bits)),
            None => Value::constant(0, scalar.width(bits)),
        });
        *arguments = given.collect();
        if signature.pair == Some(Scalar::LONG_DOUBLE) {
            continue;
        }
        let result = signature.result().map(|scalar| flow.terms.symbol(Facts::unknown(scalar.width(bits))));
        for old in std::mem::replace(results, Vec::from_iter(result)) {
            substitution.replace(old, result.map_or(old.like(0), |new| flow.terms.resize(new, old.width())));
        }
    }
    flow.replace_uses(|terms, value| substitution.apply(terms, value));
    let callee = &mut flow.declarations.callees[index];
    callee.name.clone_from(&signature.name);
    (callee.parameters, callee.variadic) = (wanted, false);
    if callee.results != Scalar::LONG_DOUBLE {
        callee.results = Vec::from_iter(signature.result());
    }
}

/// The first function with what was found in all of them, the flows of the others, and every signature.
pub fn split(parts: Vec<Part>) -> (Explored, Vec<Flow>, Vec<Signature>) {
    let (mut all, signatures): (Vec<Explored>, _) =
        parts.into_iter().map(|part| (part.explored, part.signature)).unzip();
    let (mut first, mut flows) = (all.remove(0), Vec::new());
    for other in all {
        let new: Vec<_> = other.assumptions.into_iter().filter(|it| !first.assumptions.contains(it)).collect();
        first.assumptions.extend(new);
        first.pinned.include(&other.pinned);
        first.links.include(&other.links);
        first.carried_out.extend(other.carried_out);
        first.native.include(other.native);
        first.steps += other.steps;
        flows.push(other.flow);
    }
    (first, flows, signatures)
}
