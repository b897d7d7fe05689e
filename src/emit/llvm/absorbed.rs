//! The instructions that need no line of their own.

use super::pointers::Pointers;
use crate::ir::{Function, InstructionId, Kind, Op, Operand, Storage};

/// For each instruction, whether other lines do its work: a product that only `getelementptr` reads, or the clearing
/// of a local, which starts out as zeros.
pub fn of(function: &Function, pointers: &Pointers) -> Vec<bool> {
    let count = function.instructions.len();
    let (mut uses, mut covered, mut is_absorbed) = (vec![0usize; count], vec![0; count], vec![false; count]);
    let note = |counts: &mut Vec<usize>, operand| {
        if let Operand::Result(id) = operand {
            counts[id.0] += 1;
        }
    };
    for (id, address) in clearings(function) {
        is_absorbed[id.0] = true;
        note(&mut covered, address);
    }
    for block in &function.blocks {
        block.exit.value().into_iter().for_each(|&value| note(&mut uses, value));
        for &id in &block.instructions {
            let kind = &function.instructions[id.0].kind;
            kind.operands().into_iter().for_each(|operand| note(&mut uses, operand));
            if let (Kind::Pure(Op::Add, operands), true) = (kind, pointers.is_pointer(Operand::Result(id))) {
                let offset = pointers.base_and_offset(Op::Add, operands).1;
                pointers.stride(offset).into_iter().for_each(|_| note(&mut covered, offset));
            }
        }
    }
    (0..count).map(|index| is_absorbed[index] || (uses[index] > 0 && uses[index] == covered[index])).collect()
}

/// The stores of zero to a local that come before anything else is written, with their addresses.
fn clearings(function: &Function) -> impl Iterator<Item = (InstructionId, Operand)> {
    let kind = |id: InstructionId| &function.instructions[id.0].kind;
    let writes = move |id: &&InstructionId| matches!(kind(**id), Kind::Store { .. } | Kind::Call { .. });
    function.blocks[0].instructions.iter().filter(writes).map_while(move |&id| {
        let Kind::Store { address, value: Operand::Constant { bits: 0, width } } = *kind(id) else { return None };
        let (object, offset) = match address {
            Operand::Object(object) => (object, 0),
            Operand::Result(sum)
                if let Kind::Pure(Op::Add, operands) = kind(sum)
                    && let [Operand::Object(object), Operand::Constant { bits, .. }] = operands[..] =>
            {
                (object, bits)
            }
            _ => return None,
        };
        let object = &function.declarations.objects[object.0];
        let is_blank = matches!(object.storage, Storage::Local { .. }) && object.bytes.is_empty();
        (is_blank && offset.saturating_add((width / 8).into()) <= object.size).then_some((id, address))
    })
}
