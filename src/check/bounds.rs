//! Which object each address of a function is computed from.
//!
//! Emitted code keeps objects apart, so an access that leaves its object is wrong there even if the same address
//! was right in the original.

use crate::Image;
use crate::ir::{Function, Instruction, Kind, ObjectId, Op, Operand, Storage};

/// What a value is, as an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// Not worked out yet.
    Pending,
    /// A count or an index.
    Number,
    /// An address in the file plus a number, which means nothing once the output stands alone.
    Absolute,
    Object(ObjectId),
    /// Computed from numbers alone, in some other way.
    Computed,
    /// Computed from numbers, objects, and what read-only objects hold.
    FromFile,
    /// Possibly a pointer from outside.
    Other,
}

/// For each load and store, what its address is.
pub fn of_accesses(function: &Function, image: &Image) -> Vec<Base> {
    let mut bases = vec![Base::Pending; function.instructions.len()];
    let base = |bases: &[Base], operand: Operand| match operand {
        Operand::Object(object) => Base::Object(object),
        Operand::Result(id) => bases[id.0],
        Operand::Constant { bits, .. } if image.segment_at(bits).is_some() => Base::Absolute,
        Operand::Constant { .. } => Base::Number,
        Operand::Parameter(_) => Base::Other,
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for id in function.blocks.iter().flat_map(|block| &block.instructions) {
            let of = |operand: &Operand| base(&bases, *operand);
            let found = match &function.instructions[id.0].kind {
                Kind::Pure(op @ (Op::Add | Op::Sub), operands) => match (op, of(&operands[0]), of(&operands[1])) {
                    (_, object @ Base::Object(_), Base::Number | Base::Absolute | Base::Other)
                    | (Op::Add, Base::Number | Base::Absolute | Base::Other, object @ Base::Object(_)) => object,
                    (Op::Add, Base::Number, Base::Number) => Base::Number,
                    (Op::Add, Base::Number | Base::Absolute, Base::Number | Base::Absolute) => Base::Absolute,
                    _ => Base::Other,
                },
                Kind::Pure(Op::Shl | Op::Mul | Op::ZExt | Op::SExt, _) => Base::Number,
                Kind::Pure(Op::Select, operands) => meet(of(&operands[1]), of(&operands[2])),
                Kind::Phi(inputs) => inputs.iter().map(|(_, input)| of(input)).fold(Base::Pending, meet),
                _ => Base::Other,
            };
            let lowered = meet(bases[id.0], found);
            changed |= std::mem::replace(&mut bases[id.0], lowered) != lowered;
        }
    }
    let is_writable = |address| match base(&bases, address) {
        Base::Object(id) => {
            !matches!(function.declarations.objects[id.0].storage, Storage::Global { writable: false, .. })
        }
        _ => true,
    };
    let (outside, any) = (may_hold_pointers(function, false, is_writable), may_hold_pointers(function, true, |_| true));
    let is_widened = may_be_widened(function);
    let reached = function.instructions.iter().map(|instruction| match instruction.kind {
        Kind::Load { address } | Kind::Store { address, .. } => match (base(&bases, address), address) {
            (Base::Other | Base::Number, Operand::Result(id)) if !any[id.0] || is_widened[id.0] => Base::Computed,
            (Base::Other, Operand::Result(id)) if !outside[id.0] => Base::FromFile,
            (known, _) => known,
        },
        _ => Base::Other,
    });
    reached.collect()
}

/// By instruction: whether it comes from a parameter, a call, a load that `counts`, or else from `objects`.
/// A value narrower than a pointer holds none.
fn may_hold_pointers(function: &Function, objects: bool, counts: impl Fn(Operand) -> bool) -> Vec<bool> {
    let pointer_width = function.declarations.pointer_width;
    least_solution(function, |instruction, found| {
        let holds = |&operand: &Operand| match operand {
            Operand::Parameter(_) => function.width(operand) >= pointer_width,
            Operand::Result(source) => found[source.0],
            Operand::Object(_) => objects,
            Operand::Constant { .. } => false,
        };
        match &instruction.kind {
            _ if instruction.width < pointer_width => false,
            Kind::Pure(_, operands) => operands.iter().any(holds),
            Kind::Phi(inputs) => inputs.iter().any(|(_, input)| holds(input)),
            Kind::Load { address } => counts(*address),
            _ => true,
        }
    })
}

/// By instruction: whether on some path it is only a narrower number, which no object's address can be.
fn may_be_widened(function: &Function) -> Vec<bool> {
    least_solution(function, |instruction, found| {
        let is_widened = |operand: &Operand| matches!(operand, Operand::Result(source) if found[source.0]);
        match &instruction.kind {
            Kind::Pure(Op::ZExt | Op::SExt, _) => true,
            Kind::Pure(Op::Add, operands) => {
                is_widened(&operands[0]) && matches!(operands[1], Operand::Constant { .. })
            }
            Kind::Pure(Op::Select, operands) => operands[1..].iter().any(is_widened),
            Kind::Phi(inputs) => inputs.iter().any(|(_, input)| is_widened(input)),
            _ => false,
        }
    })
}

/// The fewest instructions that `holds` of, given those found so far.
fn least_solution(function: &Function, holds: impl Fn(&Instruction, &[bool]) -> bool) -> Vec<bool> {
    let (mut found, mut changed) = (vec![false; function.instructions.len()], true);
    while std::mem::take(&mut changed) {
        for id in function.blocks.iter().flat_map(|block| &block.instructions) {
            let now = holds(&function.instructions[id.0], &found);
            changed |= std::mem::replace(&mut found[id.0], now) != now;
        }
    }
    found
}

fn meet(a: Base, b: Base) -> Base {
    match (a, b) {
        (Base::Pending, known) | (known, Base::Pending) => known,
        _ if a == b => a,
        _ => Base::Other,
    }
}
