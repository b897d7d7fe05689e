//! Which object each address of a function is computed from.
//!
//! Emitted code keeps objects apart, so an access that leaves its object is wrong there even if the same address
//! was right in the original.

use crate::ir::{Function, Kind, ObjectId, Op, Operand};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    /// Only ever while a loop's phi waits for its other inputs.
    Pending,
    Object(ObjectId),
    Other,
}

/// For each load and store, the one object that it is meant to reach, if there is one.
pub fn objects_reached(function: &Function) -> Vec<Option<ObjectId>> {
    let mut bases = vec![Base::Pending; function.instructions.len()];
    let base = |bases: &[Base], operand: Operand| match operand {
        Operand::Object(object) => Base::Object(object),
        Operand::Result(id) => bases[id.0],
        _ => Base::Other,
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for id in function.blocks.iter().flat_map(|block| &block.instructions) {
            let of = |operand: &Operand| base(&bases, *operand);
            let found = match &function.instructions[id.0].kind {
                Kind::Pure(op @ (Op::Add | Op::Sub), operands) => match (op, of(&operands[0]), of(&operands[1])) {
                    (_, object, Base::Other) | (Op::Add, Base::Other, object) => object,
                    _ => Base::Other,
                },
                Kind::Pure(Op::Select, operands) => meet(of(&operands[1]), of(&operands[2])),
                Kind::Phi(inputs) => inputs.iter().map(|(_, input)| of(input)).fold(Base::Pending, meet),
                _ => Base::Other,
            };
            let lowered = meet(bases[id.0], found);
            changed |= std::mem::replace(&mut bases[id.0], lowered) != lowered;
        }
    }
    let reached = function.instructions.iter().map(|instruction| match instruction.kind {
        Kind::Load { address } | Kind::Store { address, .. } => match base(&bases, address) {
            Base::Object(object) => Some(object),
            _ => None,
        },
        _ => None,
    });
    reached.collect()
}

fn meet(a: Base, b: Base) -> Base {
    match (a, b) {
        (Base::Pending, known) | (known, Base::Pending) => known,
        _ if a == b => a,
        _ => Base::Other,
    }
}
