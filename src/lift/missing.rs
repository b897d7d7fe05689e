//! What a result lacks because its inputs did: memory that was not dumped, and declarations that could not be read.

use crate::analysis::pointers::carriers;
use crate::ir::{Function, Kind, Operand};
use crate::types::Types;
use crate::{Assumption, Error, Image, Unresolved};
use std::collections::BTreeSet;

/// The places where the result reaches into memory that the dump left out. It cannot stand without those bytes.
pub fn memory(function: &Function, image: &Image) -> Vec<Unresolved> {
    let accesses = function.instructions.iter().filter_map(|instruction| match instruction.kind {
        Kind::Load { address } | Kind::Store { address, .. } => Some((address, instruction.origin)),
        _ => None,
    });
    let (mut pending, mut seen, mut found) = (accesses.collect::<Vec<_>>(), BTreeSet::new(), BTreeSet::new());
    while let Some((address, origin)) = pending.pop() {
        match address {
            Operand::Constant { bits, .. } if image.undumped_at(bits).is_some() => {
                found.insert(Unresolved::new(origin, Error::Undumped(bits).to_string()));
            }
            Operand::Result(id) if seen.insert(id) => {
                let parts = match &function.instructions[id.0].kind {
                    Kind::Pure(op, operands) => operands[carriers(*op)].to_vec(),
                    phi @ Kind::Phi(_) => phi.operands(),
                    _ => Vec::new(),
                };
                pending.extend(parts.into_iter().map(|part| (part, origin)));
            }
            _ => {}
        }
    }
    found.into_iter().collect()
}

pub fn declarations(types: &Types) -> Vec<Assumption> {
    let others = types.skipped().len().saturating_sub(1);
    let first = types.skipped().take(1).map(|(line, cause)| {
        let more = if others > 0 { format!(", and {others} more") } else { String::new() };
        Assumption {
            kind: "header",
            text: format!("nothing needs what could not be read of the header: line {line} ({cause}){more}"),
        }
    });
    first.collect()
}
