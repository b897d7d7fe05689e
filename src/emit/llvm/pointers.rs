//! Chooses which of a function's integers are LLVM pointers: those that are used as addresses and have a base.

use crate::analysis::factor_of;
use crate::analysis::pointers::{Role, Roles};
use crate::ir::{Function, InstructionId, Kind, Op, Operand};

/// A larger factor is no element's size.
const MAX_STRIDE: i64 = 0xffff;

pub struct Pointers<'a> {
    function: &'a Function,
    roles: Roles<'a>,
    chosen: Vec<bool>,
}

impl<'a> Pointers<'a> {
    pub fn of(function: &'a Function) -> Pointers<'a> {
        let roles = Roles::of(function);
        let is_declared = |index: usize| {
            matches!(function.instructions[index].kind, Kind::Call { .. } | Kind::Project { .. })
                && roles.role(Operand::Result(InstructionId(index))) == Role::Pointer
        };
        let mut chosen: Vec<bool> = (0..function.instructions.len()).map(is_declared).collect();
        for base in roles.bases(Role::Loaded) {
            if let Operand::Result(id) = base {
                chosen[id.0] = true;
            }
        }
        Pointers { function, roles, chosen }
    }

    pub fn is_pointer(&self, operand: Operand) -> bool {
        match operand {
            Operand::Result(id) => self.chosen[id.0],
            _ => self.roles.role(operand) == Role::Pointer,
        }
    }

    /// The operands of a sum, difference or mask that is a pointer.
    pub fn base_and_offset(&self, op: Op, operands: &[Operand]) -> (Operand, Operand) {
        self.roles.base_and_offset(op, operands)
    }

    /// The index and element size of an offset that is a product.
    pub fn stride(&self, offset: Operand) -> Option<(Operand, u64)> {
        let Operand::Result(id) = offset else { return None };
        let Kind::Pure(op, operands) = &self.function.instructions[id.0].kind else { return None };
        let [index, Operand::Constant { bits, width }] = operands[..] else { return None };
        let size = factor_of(*op, bits, width).filter(|size| (2..=MAX_STRIDE).contains(size))?;
        Some((index, size as u64))
    }
}
