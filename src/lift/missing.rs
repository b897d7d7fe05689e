//! What a result lacks because its inputs did: memory that was not dumped, and declarations that could not be read.

use crate::analysis::pointers::{Role, Roles};
use crate::ir::{Function, Operand};
use crate::types::Types;
use crate::{Assumption, Error, Image, Unresolved};

/// The places where the result reaches into memory that the dump left out. It cannot stand without those bytes.
pub fn memory(function: &Function, image: &Image) -> Vec<Unresolved> {
    let is_missing = |operand: &Operand| matches!(*operand, Operand::Constant { bits, .. } if image.undumped_at(bits).is_some());
    let uses = function.instructions.iter().flat_map(|it| it.kind.operands().into_iter().map(move |operand| (operand, it.origin)));
    let uses: Vec<_> = uses.filter(|(operand, _)| is_missing(operand)).collect();
    // In 32-bit code, much of what could be an address is only a number.
    let bases = if uses.is_empty() { Vec::new() } else { Roles::of(function).bases(Role::Index) };
    let unresolved = uses.into_iter().filter_map(|(operand, origin)| match operand {
        Operand::Constant { bits, .. } if bases.contains(&operand) => Some(Unresolved::new(origin, Error::Undumped(bits).to_string())),
        _ => None,
    });
    unresolved.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

pub fn declarations(types: &Types) -> Vec<Assumption> {
    let others = types.skipped().len().saturating_sub(1);
    let first = types.skipped().take(1).map(|(line, cause)| {
        let more = if others > 0 { format!(", and {others} more") } else { String::new() };
        Assumption { kind: "header", text: format!("nothing needs what could not be read of the header: line {line} ({cause}){more}") }
    });
    first.collect()
}
