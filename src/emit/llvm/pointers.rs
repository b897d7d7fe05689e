//! Chooses which of a function's integers are LLVM pointers: those that are used as addresses and have a base.

use crate::ir::{Exit, Function, InstructionId, Kind, Op, Operand, Scalar, Target};

/// Evidence comes round a loop once in each sweep; this many cover loops as deep.
const SWEEPS: usize = 4;

/// How strong the evidence is that a value is the base of an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    None,
    /// It comes from memory.
    Possible,
    /// It comes from something declared as a pointer.
    Certain,
}

pub struct Pointers<'a> {
    function: &'a Function,
    evidence: Vec<Evidence>,
    chosen: Vec<bool>,
}

/// The declared type of each argument of a call, where it has one.
pub fn argument_type(function: &Function, kind: &Kind, index: usize) -> Option<Scalar> {
    let Kind::Call { callee, .. } = kind else { return None };
    let callee = &function.declarations.callees[callee.0];
    if (index, callee.target) == (0, Target::Indirect) {
        Some(Scalar::Pointer)
    } else {
        callee.parameters.get(index).copied()
    }
}

impl<'a> Pointers<'a> {
    pub fn of(function: &'a Function) -> Pointers<'a> {
        let count = function.instructions.len();
        let mut pointers = Pointers { function, evidence: vec![Evidence::None; count], chosen: vec![false; count] };
        let in_order = || function.blocks.iter().flat_map(|block| &block.instructions);
        for &id in (0..SWEEPS).flat_map(|_| in_order()) {
            pointers.evidence[id.0] = pointers.weigh(id);
        }
        let mut pending = Vec::new();
        for &id in in_order() {
            match &function.instructions[id.0].kind {
                Kind::Load { address } | Kind::Store { address, .. } => pending.push(*address),
                kind @ (Kind::Call { .. } | Kind::Project { .. }) => {
                    pointers.chosen[id.0] = pointers.evidence[id.0] == Evidence::Certain;
                    let is_pointer =
                        |&(index, _): &(usize, _)| argument_type(function, kind, index) == Some(Scalar::Pointer);
                    pending.extend(
                        kind.operands().into_iter().enumerate().filter(is_pointer).map(|(_, argument)| argument),
                    );
                }
                _ => {}
            }
        }
        for block in &function.blocks {
            if let (Exit::Return(Some(value)), Some(Scalar::Pointer)) = (&block.exit, function.declarations.result) {
                pending.push(*value);
            }
        }
        while let Some(operand) = pending.pop() {
            let Operand::Result(id) = operand else { continue };
            if pointers.evidence[id.0] == Evidence::None || std::mem::replace(&mut pointers.chosen[id.0], true) {
                continue;
            }
            match &function.instructions[id.0].kind {
                Kind::Pure(Op::Select, operands) => pending.extend(&operands[1..]),
                Kind::Pure(op, operands) => pending.push(pointers.base_and_offset(*op, operands).0),
                kind @ Kind::Phi(_) => pending.extend(kind.operands()),
                _ => {}
            }
        }
        pointers
    }

    fn evidence(&self, operand: Operand) -> Evidence {
        match operand {
            Operand::Result(id) => self.evidence[id.0],
            _ if self.is_pointer(operand) => Evidence::Certain,
            _ => Evidence::None,
        }
    }

    fn weigh(&self, id: InstructionId) -> Evidence {
        let (instruction, declared) = (&self.function.instructions[id.0], &self.function.declarations);
        let strongest =
            |operands: &[Operand]| operands.iter().map(|&o| self.evidence(o)).max().unwrap_or(Evidence::None);
        let result = |call: InstructionId, index: usize| match self.function.instructions[call.0].kind {
            Kind::Call { callee, .. } if declared.callees[callee.0].results[index] == Scalar::Pointer => {
                Evidence::Certain
            }
            _ => Evidence::None,
        };
        match &instruction.kind {
            _ if instruction.width != declared.pointer_width => Evidence::None,
            Kind::Pure(Op::Add | Op::Select, operands) => strongest(operands),
            Kind::Pure(Op::Sub, operands) if self.evidence(operands[1]) != Evidence::Certain => {
                self.evidence(operands[0])
            }
            // A mask that keeps the top bit aligns an address; one that does not makes an index.
            Kind::Pure(Op::And, operands) => match operands[1] {
                Operand::Constant { bits, width } if bits >> (width - 1) == 1 => self.evidence(operands[0]),
                _ => Evidence::None,
            },
            kind @ Kind::Phi(_) => strongest(&kind.operands()),
            Kind::Load { .. } => Evidence::Possible,
            Kind::Call { .. } => result(id, 0),
            Kind::Project { call, index } => result(*call, *index),
            _ => Evidence::None,
        }
    }

    pub fn is_pointer(&self, operand: Operand) -> bool {
        match operand {
            Operand::Constant { .. } => false,
            Operand::Parameter(index) => self.function.declarations.parameters[index].scalar == Scalar::Pointer,
            Operand::Object(_) => true,
            Operand::Result(id) => self.chosen[id.0],
        }
    }

    /// The operands of a sum, difference or mask that is a pointer.
    pub fn base_and_offset(&self, op: Op, operands: &[Operand]) -> (Operand, Operand) {
        let is_swapped = op == Op::Add && self.evidence(operands[1]) > self.evidence(operands[0]);
        (operands[usize::from(is_swapped)], operands[usize::from(!is_swapped)])
    }

    /// The index and element size of an offset that is a product.
    pub fn stride(&self, offset: Operand) -> Option<(Operand, u64)> {
        let Operand::Result(id) = offset else { return None };
        let Kind::Pure(op, operands) = &self.function.instructions[id.0].kind else { return None };
        match (op, operands.get(1)?) {
            (Op::Shl, &Operand::Constant { bits: bits @ 1..16, .. }) => Some((operands[0], 1 << bits)),
            (Op::Mul, &Operand::Constant { bits: bits @ 2..0x1_0000, .. }) => Some((operands[0], bits)),
            _ => None,
        }
    }
}
