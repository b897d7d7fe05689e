//! The places where a value is, or may be, an address.

use super::extents::Reach;
use crate::ir::{Action, Exit, Flow, Scalar, Value};

/// What is done with a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// A load or store through it.
    Access { reach: Reach, writes: bool },
    /// It is passed or returned as a pointer.
    Pointer,
    /// It leaves the function as a word, which may or may not be an address.
    Word,
}

/// Each value with its use and the origin of its user, in the same order every time.
pub fn all(flow: &mut Flow) -> Vec<(&mut Value, Use, u64)> {
    let (declared, mut found) = (&flow.declarations, Vec::new());
    let access = |moved: Value, writes| Use::Access { reach: Reach::Bytes((moved.width() / 8).into()), writes };
    let typed = |scalar| match scalar {
        Some(Scalar::Pointer) => Some(Use::Pointer),
        Some(Scalar::Integer { .. }) | None => Some(Use::Word),
        _ => None,
    };
    for block in &mut flow.blocks {
        for effect in &mut block.effects {
            let origin = effect.origin;
            match &mut effect.action {
                Action::Load { result, address } => found.push((address, access(*result, false), origin)),
                Action::Store { address, value } => {
                    found.push((address, access(*value, true), origin));
                    found.push((value, Use::Word, origin));
                }
                Action::Call { callee, arguments, .. } => {
                    let callee = &declared.callees[callee.0];
                    for (index, argument) in arguments.iter_mut().enumerate() {
                        found.extend(typed(callee.argument_type(index)).map(|how| (argument, how, origin)));
                    }
                }
            }
        }
        if let Exit::Return(Some(value)) = &mut block.exit {
            found.extend(typed(declared.result).map(|how| (value, how, block.origin)));
        }
    }
    found.retain(|(value, ..)| value.width() == declared.pointer_width);
    found
}

/// The cases of each switch on a word that was loaded.
pub fn jump_table_entries(flow: &Flow) -> impl Iterator<Item = u64> {
    let cases = flow.blocks.iter().filter_map(|block| match &block.exit {
        Exit::Switch { value, cases, .. } if value.width() == flow.declarations.pointer_width => Some(cases),
        _ => None,
    });
    cases.flatten().map(|&(case, _)| case)
}
