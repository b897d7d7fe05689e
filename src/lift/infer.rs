//! Inferring a signature from how a first, generous result uses its parameters.

use crate::analysis::pointers::{Role, Roles};
use crate::boundary::Boundary;
use crate::explore::Explored;
use crate::ir::{Exit, Facts, Function, Kind, Op, Operand, Parameter, Scalar, Substitution, mask};
use crate::types::{Abi, Convention, Place, Signature, Type};
use rustc_hash::{FxHashMap, FxHashSet};

/// Cuts the flow's parameters and result down to what `draft` uses. Gives the signature, and the fixed
/// value of each of its parameters.
pub fn signature(
    explored: &mut Explored,
    boundary: &Boundary,
    draft: &Function,
    abi: Abi,
) -> (Signature, Vec<Option<u64>>) {
    let (widths, pointers) = (used_widths(draft), pointers(draft));
    let places: Vec<Place> = boundary.inputs.iter().map(|input| input.place).collect();
    let is_used = |index: usize| {
        let is_popped = matches!(places[index], Place::Stack(offset) if offset <= explored.popped_bytes);
        widths[index] > 0 || boundary.inputs[index].fixed.is_some() || is_popped
    };
    // A callee that takes registers also pops its stack arguments, unless it is private to its file.
    let is_padded = explored.popped_bytes == 0
        && (0..places.len()).any(|index| matches!(places[index], Place::Stack(_)) && is_used(index))
        && (0..2)
            .all(|index| boundary.inputs.get(index).is_some_and(|it| it.fixed.is_none()) && only_pads(draft, index));
    let convention = match abi.bits {
        32 if is_padded => Convention::default_for(abi),
        32 if is_used(1) => Convention::Fastcall,
        32 if is_used(0) => Convention::Thiscall,
        32 if explored.popped_bytes > 0 => Convention::Stdcall,
        _ => Convention::default_for(abi),
    };
    let mut kept: Vec<usize> =
        (0..).map_while(|index| places.iter().position(|&place| place == convention.place(index))).collect();
    let mut vectors: Vec<usize> =
        (0..places.len()).filter(|&index| matches!(places[index], Place::Vector(_))).collect();
    if convention == Convention::Windows64 {
        // There each position is a general register or a vector one.
        kept.iter_mut()
            .zip(vectors.drain(..))
            .filter(|(word, vector)| is_used(*vector) && !is_used(**word))
            .for_each(|(word, vector)| *word = vector);
    }
    while kept.pop_if(|&mut index| !is_used(index)).is_some() {}
    let upper = |index: usize| match places[index] {
        Place::Vector(number) => places.iter().position(|&it| it == Place::Upper(number)).filter(|&it| is_used(it)),
        _ => None,
    };
    while vectors.pop_if(|&mut index| !is_used(index) && upper(index).is_none()).is_some() {}
    kept.extend(vectors.into_iter().flat_map(|index| [index].into_iter().chain(upper(index))));

    let flow = &mut explored.flow;
    let mut substitution = Substitution::default();
    let candidates = std::mem::take(&mut flow.parameters);
    flow.declarations.parameters.clear();
    let numbers = if abi.bits == 32 { stack_numbers(flow, &candidates, &places) } else { FxHashMap::default() };
    let mut fixed = Vec::new();
    for &index in &kept {
        let name = boundary.inputs[index].parameter.name.clone();
        let is_free = |index: usize| kept.contains(&index) && boundary.inputs[index].fixed.is_none();
        let is_double = |low: usize| numbers.get(&low) == Some(&64) && is_free(low) && is_free(low + 1);
        if index > 0 && is_double(index - 1) {
            continue;
        }
        fixed.push(boundary.inputs[index].fixed);
        if let Some(&width) = numbers.get(&index).filter(|&&width| width == 32 || is_double(index)) {
            let symbol = flow.terms.symbol(Facts::unknown(width));
            for (word, low) in (index..).zip((0..width).step_by(32)) {
                substitution.replace(candidates[word], flow.terms.extract(symbol, low, 32));
            }
            flow.parameters.push(symbol);
            flow.declarations.parameters.push(Parameter { name, scalar: Scalar::Float { width } });
            continue;
        }
        let width = if widths[index] == 0 || pointers.contains(&index) { abi.bits } else { widths[index] };
        let scalar = if pointers.contains(&index) { Scalar::Pointer } else { Scalar::Integer { width, signed: false } };
        let (width, scalar) = match places[index] {
            Place::Upper(_) => (64, Scalar::VECTOR[1]),
            Place::Vector(_) if upper(index).is_some() => (64, Scalar::VECTOR[0]),
            Place::Vector(_) => (width.max(32), Scalar::Float { width: width.max(32) }),
            _ => (width, scalar),
        };
        let symbol = flow.terms.symbol(Facts::unknown(width));
        substitution.replace(candidates[index], flow.terms.resize(symbol, abi.bits));
        flow.parameters.push(symbol);
        flow.declarations.parameters.push(Parameter { name, scalar });
    }
    for (_, &unused) in candidates.iter().enumerate().filter(|(index, _)| !kept.contains(index)) {
        substitution.replace(unused, unused.like(0));
    }
    flow.replace_uses(|terms, value| substitution.apply(terms, value));

    let width = if returns_32_bits(draft) && !returns_pointer(draft) { 32 } else { abi.bits };
    let result = if returns_pointer(draft) { Scalar::Pointer } else { Scalar::Integer { width, signed: false } };
    let is_float = matches!(flow.declarations.result, Some(Scalar::Float { .. }));
    let has_second = flow.declarations.second_result().is_some();
    let is_pair = boundary.pair.is_some()
        || has_second
        || boundary.result.is_some_and(|result| result.width(abi.bits) > abi.bits);
    let is_settled = is_float || is_pair;
    if !is_settled {
        flow.declarations.result = explored.returns_value.then_some(result);
    }
    for block in flow.blocks.iter_mut().filter(|_| !is_settled) {
        if let Exit::Return(result) = &mut block.exit {
            *result = result.filter(|_| explored.returns_value).map(|value| flow.terms.resize(value, width));
        }
    }
    let declarations = &flow.declarations;
    let mut signature =
        Signature::untyped(&declarations.name, convention, declarations.parameters.clone(), declarations.result);
    if declarations.results() == Scalar::LONG_DOUBLE {
        (signature.result_type, signature.pair) = (Type::LONG_DOUBLE, Some(Scalar::LONG_DOUBLE));
    }
    (signature, fixed)
}

/// Whether the parameter is at most the last arguments of calls. GCC pushes any register to align the stack.
fn only_pads(draft: &Function, index: usize) -> bool {
    let own = Operand::Parameter(index);
    let is_use = |kind: &Kind| match kind {
        Kind::Call { arguments, .. } => {
            arguments.iter().rev().skip_while(|&&it| it == own).any(|&it| it == own) || arguments.first() == Some(&own)
        }
        other => other.operands().contains(&own),
    };
    !draft.instructions.iter().any(|instruction| is_use(&instruction.kind))
        && draft.blocks.iter().all(|block| block.exit.value() != Some(&own))
}

/// The stack slots of a 32-bit function where a `float` or a `double` begins, each with that number's width.
fn stack_numbers(flow: &crate::ir::Flow, candidates: &[crate::ir::Value], places: &[Place]) -> FxHashMap<usize, u8> {
    let slot =
        |value| candidates.iter().position(|&it| it == value).filter(|&at| matches!(places[at], Place::Stack(_)));
    let (mut numbers, mut used) = (FxHashMap::default(), Vec::new());
    for block in &flow.blocks {
        used.extend(block.effects.iter().flat_map(|it| it.action.operands()).chain(block.exit.value().copied()));
        used.extend(block.exit.edges().into_iter().flat_map(|edge| &edge.inputs));
    }
    let nodes = flow.terms.cone(used).into_iter().filter_map(|term| flow.terms.node(term));
    let takes_numbers = |op: Op| matches!(op, Op::Float(op) if op.source().is_some_and(|it| it.width() <= 64));
    for &operand in nodes.filter(|node| takes_numbers(node.op)).flat_map(|node| node.iter()) {
        let halves = flow.terms.as_op(operand, Op::Concat).and_then(|it| slot(it[1]).zip(slot(it[0])));
        let double = halves.filter(|&(low, high)| high == low + 1).map(|(at, _)| (at, 64));
        numbers.extend(slot(operand).map(|at| (at, 32)).or(double));
    }
    let second_halves: Vec<usize> = numbers.iter().filter(|(_, width)| **width == 64).map(|(at, _)| at + 1).collect();
    numbers.retain(|at, _| !second_halves.contains(at));
    numbers
}

/// For each parameter, how many of its low bits are read.
fn used_widths(function: &Function) -> Vec<u8> {
    let mut widths = vec![0; function.declarations.parameters.len()];
    let mut note = |operand, width: Option<u8>| {
        if let Operand::Parameter(index) = operand {
            widths[index] = widths[index].max(width.unwrap_or(function.width(operand)));
        }
    };
    for block in &function.blocks {
        for instruction in block.instructions.iter().map(|id| &function.instructions[id.0]) {
            let width = match &instruction.kind {
                Kind::Pure(Op::Extract(0), _) => Some(instruction.width.max(8)),
                Kind::Pure(Op::And, operands) if is_32_bit_constant(operands[1]) => Some(32),
                _ => None,
            };
            instruction.kind.operands().into_iter().for_each(|operand| note(operand, width));
        }
        block.exit.value().into_iter().for_each(|&operand| note(operand, None));
    }
    widths
}

fn is_32_bit_constant(operand: Operand) -> bool {
    matches!(operand, Operand::Constant { bits, .. } if bits <= mask(32))
}

/// The parameters that an address is based on.
fn pointers(function: &Function) -> FxHashSet<usize> {
    let bases = Roles::undeclared(function).bases(Role::Undeclared).into_iter();
    bases.filter_map(|base| if let Operand::Parameter(index) = base { Some(index) } else { None }).collect()
}

/// Whether it may return the address of an object of the file.
fn returns_pointer(function: &Function) -> bool {
    let returned = function.blocks.iter().filter(|block| matches!(block.exit, Exit::Return(_)));
    let mut pending: Vec<Operand> = returned.filter_map(|block| block.exit.value().copied()).collect();
    let (roles, mut seen) = (Roles::of(function), FxHashSet::default());
    while let Some(operand) = pending.pop() {
        match operand {
            Operand::Object(id) => return function.declarations.objects[id.0].identity().is_some(),
            Operand::Result(id) if roles.role(operand) == Role::Pointer && seen.insert(id) => {
                let kind = &function.instructions[id.0].kind;
                pending.extend(kind.operands().into_iter().filter(|_| matches!(kind, Kind::Pure(..) | Kind::Phi(_))));
            }
            _ => {}
        }
    }
    false
}

fn returns_32_bits(function: &Function) -> bool {
    let returned = function.blocks.iter().filter(|block| matches!(block.exit, Exit::Return(_)));
    let mut pending: Vec<Operand> = returned.filter_map(|block| block.exit.value().copied()).collect();
    let mut seen = FxHashSet::default();
    while let Some(operand) = pending.pop() {
        match operand {
            Operand::Result(id) if !seen.insert(id) => {}
            Operand::Result(id) => match &function.instructions[id.0].kind {
                Kind::Pure(Op::ZExt, _) => {}
                Kind::Pure(Op::And, operands) if is_32_bit_constant(operands[1]) => {}
                Kind::Pure(Op::Select, operands) => pending.extend(&operands[1..]),
                phi @ Kind::Phi(_) => pending.extend(phi.operands()),
                _ => return false,
            },
            _ if is_32_bit_constant(operand) => {}
            _ => return false,
        }
    }
    true
}
