//! What a function's use of an outside symbol says about it.

use crate::ir::{Function, Kind, Module, Op, Operand, Storage};
use std::collections::BTreeSet;

/// The externals whose address is compared with zero. Unless those are declared weak, a compiler drops the test.
pub fn weak(module: &Module) -> BTreeSet<&str> {
    fn tested<'a>(function: &'a Function, kind: &Kind) -> Option<&'a str> {
        let Kind::Pure(Op::Eq | Op::Ne, operands) = kind else { return None };
        let [Operand::Object(id), Operand::Constant { bits: 0, .. }] = operands[..] else { return None };
        let object = &function.declarations.objects[id.0];
        matches!(object.storage, Storage::External { .. }).then_some(&object.name)
    }
    let functions = module.functions.iter();
    functions.flat_map(|function| function.instructions.iter().filter_map(|it| tested(function, &it.kind))).collect()
}
