//! The finished function: SSA with every operation placed in a block. Emitters and the interpreter read this.

use super::{BlockId, CalleeId, Declarations, Exit, ObjectId, Op};

/// The position of an instruction in [`Function::instructions`], and the name of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstructionId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operand {
    Constant {
        bits: u64,
        width: u8,
    },
    Parameter(usize),
    /// The object's address.
    Object(ObjectId),
    Result(InstructionId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Never `Concat`, and `Extract` only from bit zero. Widths are 1, 8, 16, 32 or 64.
    Pure(Op, Vec<Operand>),
    /// One input for each distinct predecessor. Phis come first in their block.
    Phi(Vec<(BlockId, Operand)>),
    Load {
        address: Operand,
    },
    Store {
        address: Operand,
        value: Operand,
    },
    /// With several results, the value is an aggregate that only `Project` reads.
    Call {
        callee: CalleeId,
        arguments: Vec<Operand>,
    },
    Project {
        call: InstructionId,
        index: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub kind: Kind,
    /// Zero for a store, and for a call with no result or several.
    pub width: u8,
    /// The x86 address that it came from.
    pub origin: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub instructions: Vec<InstructionId>,
    pub exit: Exit<Operand, BlockId>,
    /// The x86 address of the exit.
    pub origin: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub declarations: Declarations,
    pub instructions: Vec<Instruction>,
    /// In reverse post-order. The entry comes first and has no predecessors.
    pub blocks: Vec<Block>,
}

impl Kind {
    pub fn operands(&self) -> Vec<Operand> {
        match self {
            Kind::Pure(_, operands) | Kind::Call { arguments: operands, .. } => operands.clone(),
            Kind::Phi(inputs) => inputs.iter().map(|&(_, input)| input).collect(),
            Kind::Load { address } => vec![*address],
            Kind::Store { address, value } => vec![*address, *value],
            Kind::Project { call, .. } => vec![Operand::Result(*call)],
        }
    }
}

impl Function {
    #[inline]
    pub fn width(&self, operand: Operand) -> u8 {
        let pointer_width = self.declarations.pointer_width;
        match operand {
            Operand::Constant { width, .. } => width,
            Operand::Parameter(index) => self.declarations.parameters[index].scalar.width(pointer_width),
            Operand::Object(_) => pointer_width,
            Operand::Result(id) => self.instructions[id.0].width,
        }
    }
}
