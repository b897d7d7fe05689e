//! Which operand of a sum is the pointer, and which the index.
//!
//! Machine code does not say. So each value gets a [`Role`] from what it is made of, and of two addends the one with
//! the higher role is the base.

use crate::ir::{Callee, Exit, Function, InstructionId, Kind, Op, Operand, Scalar, Target};
use std::ops::Range;

/// Evidence comes round a loop once in each sweep; this many cover loops as deep.
const SWEEPS: usize = 4;

/// How strong the evidence is that a value is the base of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It is computed as numbers are, or is too small for an address.
    Index,
    /// It comes from outside as an integer, which is all that an undeclared callee gives.
    Word,
    /// It comes from memory.
    Loaded,
    /// It is a parameter whose type is still to be found.
    Undeclared,
    /// It is an object's address, or was declared as a pointer.
    Pointer,
}

/// The positions of the operands that may be a pointer which the result still points into.
pub fn carriers(op: Op) -> Range<usize> {
    match op {
        Op::Add => 0..2,
        Op::Sub => 0..1,
        Op::Select => 1..3,
        _ => 0..0,
    }
}

/// The position of the base among two addends.
pub fn base_of(roles: [Role; 2]) -> usize {
    usize::from(roles[1] > roles[0])
}

impl Callee {
    /// The declared type of an argument, where it has one. The address called is a pointer.
    pub fn argument_type(&self, index: usize) -> Option<Scalar> {
        let further = index.checked_sub(self.parameters.len()).and_then(|index| self.passing.further.get(index));
        if let Some(&float @ Scalar::Float { .. }) = further {
            return Some(float);
        }
        if (index, self.target) == (0, Target::Indirect) {
            return Some(Scalar::Pointer);
        }
        self.parameters.get(index).copied()
    }
}

/// The role of each value of a finished function.
pub struct Roles<'a> {
    function: &'a Function,
    /// Of a parameter that is not declared as a pointer.
    integer_parameter: Role,
    results: Vec<Role>,
}

impl<'a> Roles<'a> {
    pub fn of(function: &'a Function) -> Roles<'a> {
        Roles::solve(function, Role::Word)
    }

    /// For a function whose parameters are only the registers that they arrive in.
    pub fn undeclared(function: &'a Function) -> Roles<'a> {
        Roles::solve(function, Role::Undeclared)
    }

    fn solve(function: &'a Function, integer_parameter: Role) -> Roles<'a> {
        let mut roles = Roles { function, integer_parameter, results: vec![Role::Index; function.instructions.len()] };
        for _ in 0..SWEEPS {
            for &id in function.blocks.iter().flat_map(|block| &block.instructions) {
                roles.results[id.0] = roles.weigh(id);
            }
        }
        roles
    }

    pub fn role(&self, operand: Operand) -> Role {
        match operand {
            Operand::Constant { .. } => Role::Index,
            Operand::Object(_) => Role::Pointer,
            Operand::Result(id) => self.results[id.0],
            Operand::Parameter(index) => match self.function.declarations.parameters[index].scalar {
                Scalar::Pointer => Role::Pointer,
                _ => self.integer_parameter,
            },
        }
    }

    fn weigh(&self, id: InstructionId) -> Role {
        let (instruction, declared) = (&self.function.instructions[id.0], &self.function.declarations);
        let strongest = |operands: &[Operand]| operands.iter().map(|&it| self.role(it)).max().unwrap_or(Role::Index);
        let result = |call: InstructionId, index: usize| match self.function.instructions[call.0].kind {
            Kind::Call { callee, .. } if declared.callees[callee.0].results[index] == Scalar::Pointer => Role::Pointer,
            _ => Role::Word,
        };
        match &instruction.kind {
            _ if instruction.width != declared.pointer_width => Role::Index,
            Kind::Pure(Op::Sub, operands) if self.role(operands[1]) == Role::Pointer => Role::Index,
            // A mask that keeps the top bit aligns an address; one that does not makes an index.
            Kind::Pure(Op::And, operands) => match operands[1] {
                Operand::Constant { bits, width } if bits >> (width - 1) == 1 => self.role(operands[0]),
                _ => Role::Index,
            },
            Kind::Pure(op, operands) => strongest(&operands[carriers(*op)]),
            kind @ Kind::Phi(_) => strongest(&kind.operands()),
            Kind::Load { .. } => Role::Loaded,
            Kind::Call { .. } => result(id, 0),
            Kind::Project { call, index } => result(*call, *index),
            Kind::Store { .. } => Role::Index,
        }
    }

    /// The operands of a sum, difference or mask that is a pointer.
    pub fn base_and_offset(&self, op: Op, operands: &[Operand]) -> (Operand, Operand) {
        let (a, b) = (operands[0], operands[1]);
        let base = match (self.role(a), self.role(b)) {
            _ if op != Op::Add => 0,
            // In `i + j + p`, the parameter that stands alone is the likelier base.
            (Role::Undeclared, Role::Undeclared) => {
                usize::from(matches!((a, b), (Operand::Result(_), Operand::Parameter(_))))
            }
            (first, second) => base_of([first, second]),
        };
        (operands[base], operands[1 - base])
    }

    /// Every value of at least this role that is used as an address, or that one is based on.
    pub fn bases(&self, least: Role) -> Vec<Operand> {
        let mut pending = self.addresses();
        let (mut found, mut is_seen) = (Vec::new(), vec![false; self.results.len()]);
        while let Some(operand) = pending.pop() {
            if self.role(operand) < least {
                continue;
            }
            if let Operand::Result(id) = operand {
                if std::mem::replace(&mut is_seen[id.0], true) {
                    continue;
                }
                match &self.function.instructions[id.0].kind {
                    Kind::Pure(Op::Select, operands) => pending.extend(&operands[1..]),
                    Kind::Pure(op, operands) => pending.push(self.base_and_offset(*op, operands).0),
                    kind @ Kind::Phi(_) => pending.extend(kind.operands()),
                    _ => {}
                }
            }
            found.push(operand);
        }
        found
    }

    /// The values that are accessed through, or passed or returned as pointers.
    fn addresses(&self) -> Vec<Operand> {
        let (function, mut found) = (self.function, Vec::new());
        for block in &function.blocks {
            for id in &block.instructions {
                match &function.instructions[id.0].kind {
                    Kind::Load { address } | Kind::Store { address, .. } => found.push(*address),
                    Kind::Call { callee, arguments } => {
                        let callee = &function.declarations.callees[callee.0];
                        let is_pointer = |index: &usize| callee.argument_type(*index) == Some(Scalar::Pointer);
                        found.extend((0..arguments.len()).filter(is_pointer).map(|index| arguments[index]));
                    }
                    _ => {}
                }
            }
            if let (Exit::Return(Some(value)), Some(Scalar::Pointer)) = (&block.exit, function.declarations.result) {
                found.push(*value);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_the_index_of_an_object_and_the_base_of_a_loaded_offset() {
        let text = "function @f(%i: u64, %p: u64) -> u8
            constant @table[64] at 0x1000
            b0:
              %row: i64 = add @table, 8
              %entry: i64 = add %i, %row
              %offset: i64 = load %entry
              %address: i64 = add %offset, %p
              %r: i8 = load %address
              return %r";
        let function = crate::ir::parse(text).unwrap();
        let bases = Roles::undeclared(&function).bases(Role::Undeclared);
        assert_eq!([0, 1].map(|index| bases.contains(&Operand::Parameter(index))), [false, true]);
    }
}
