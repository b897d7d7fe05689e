//! x86 instructions over virtual registers, in the form that the register allocator reads.
//!
//! The allocator only ever adds moves, and those leave the flags alone. So one instruction may set the flags for the
//! next.

use super::opcodes::Condition;
use crate::types::{Abi, System};
use iced_x86::{Code, Register};
use regalloc2::{Block, Inst, InstRange, Operand, PReg, PRegSet, RegClass, VReg};
use std::ops::Range;

pub const AX: u8 = 0;
pub const CX: u8 = 1;
pub const DX: u8 = 2;
pub const BX: u8 = 3;
pub const SP: u8 = 4;
pub const BP: u8 = 5;
pub const SI: u8 = 6;
pub const DI: u8 = 7;

/// All but the stack pointer, by number.
pub fn general_registers(bits: u8) -> impl Iterator<Item = u8> {
    (0..bits / 4).filter(|&number| number != SP)
}

pub fn general(number: u8) -> PReg {
    PReg::new(number.into(), RegClass::Int)
}

/// Where registers of both kinds are numbered together, `xmm0` has this number.
pub const FIRST_VECTOR: u8 = 16;

/// Those that the convention lets a function change.
pub fn vector_registers(abi: Abi) -> Range<u8> {
    0..if (abi.bits, abi.system) == (64, System::Windows) { 6 } else { abi.bits / 4 }
}

pub fn vector(number: u8) -> PReg {
    PReg::new(number.into(), RegClass::Float)
}

/// The low `width` bits of a general register.
pub fn sized(number: u8, width: u8) -> Register {
    let number = u32::from(number);
    match width {
        // The numbers 4 to 7 that follow `bl` are `ah` to `bh`.
        8 if number >= 4 => Register::SPL + (number - 4),
        8 => Register::AL + number,
        16 => Register::AX + number,
        32 => Register::EAX + number,
        _ => Register::RAX + number,
    }
}

/// Something whose distance from the code is known only once the code is placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Address(u64),
    /// One of [`Body::tables`].
    Table(usize),
}

/// What an address is counted from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Zero,
    /// The stack pointer at entry. The address has no base.
    Entry,
    /// The stack pointer in the body, where the arguments of a call go. The address has no base.
    Outgoing,
    /// Spelt as [`super::Addressing`] says. With an anchor, the base holds that.
    Symbol(Symbol),
    Segment(Register),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Address {
    pub origin: Origin,
    pub base: Option<Operand>,
    /// With its scale.
    pub index: Option<(Operand, u8)>,
    pub offset: i64,
}

impl Address {
    pub fn at(origin: Origin, offset: i64) -> Address {
        Address { origin, offset, ..Address::default() }
    }

    pub fn plus(self, offset: i64) -> Address {
        Address { offset: self.offset + offset, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// The low bits of a virtual register, wherever it is put.
    Value(Operand, u8),
    Fixed(Register),
    Immediate(i64),
    Memory(Address),
}

#[derive(Clone, Debug)]
pub enum Step {
    Plain(Code, Vec<Argument>),
    /// With no condition, it is always taken.
    Jump(Option<Condition>, Block),
    Call(Symbol),
    /// The prefix that makes the next step atomic.
    Lock,
    /// Takes back the bytes of arguments that a callee has removed from the stack.
    Unpop(u64),
    /// Puts the anchor's address in a register.
    FindAnchor(Operand),
    Return,
}

/// Steps that the allocator sees as one, and puts no move between.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub steps: Vec<Step>,
    /// As the steps name them.
    pub named: Vec<Operand>,
    /// The same, with each virtual register replaced by the one that it stands for.
    pub operands: Vec<Operand>,
    pub clobbers: PRegSet,
}

impl Instruction {
    /// The `implicit` operands come first, so that a result can reuse the first by its position.
    pub fn new(implicit: &[Operand], steps: Vec<Step>) -> Instruction {
        let mut named = implicit.to_vec();
        let mut note = |operand: Operand| {
            if !named.contains(&operand) {
                named.push(operand);
            }
        };
        for step in &steps {
            match step {
                Step::Plain(_, arguments) => arguments.iter().for_each(|argument| match *argument {
                    Argument::Value(operand, _) => note(operand),
                    Argument::Memory(Address { base, index, .. }) => {
                        base.into_iter().chain(index.map(|(index, _)| index)).for_each(&mut note)
                    }
                    Argument::Fixed(_) | Argument::Immediate(_) => {}
                }),
                Step::FindAnchor(operand) => note(*operand),
                _ => {}
            }
        }
        Instruction { steps, named, operands: Vec::new(), clobbers: PRegSet::empty() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct MachineBlock {
    pub instructions: Range<usize>,
    pub parameters: Vec<VReg>,
    pub successors: Vec<Block>,
    pub predecessors: Vec<Block>,
    /// For the parameters of its one successor.
    pub arguments: Vec<VReg>,
}

/// A function whose instructions are chosen.
#[derive(Debug, Default)]
pub struct Body {
    pub bits: u8,
    pub instructions: Vec<Instruction>,
    /// In the order of the code.
    pub blocks: Vec<MachineBlock>,
    pub register_count: usize,
    /// The targets in each jump table.
    pub tables: Vec<Vec<Block>>,
    /// The memory of the locals, from the stack pointer at entry.
    pub locals: Vec<Range<i64>>,
    /// The stack that the arguments of calls need. With none, there is no call.
    pub outgoing: Option<u64>,
}

impl Body {
    /// The block that an instruction ends.
    fn ended_by(&self, instruction: Inst) -> Option<&MachineBlock> {
        let index = self.blocks.binary_search_by_key(&(instruction.index() + 1), |block| block.instructions.end);
        index.ok().map(|index| &self.blocks[index])
    }
}

impl regalloc2::Function for Body {
    fn num_insts(&self) -> usize {
        self.instructions.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let Range { start, end } = self.blocks[block.index()].instructions;
        InstRange::new(Inst::new(start), Inst::new(end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].parameters
    }

    fn is_ret(&self, instruction: Inst) -> bool {
        self.ended_by(instruction).is_some_and(|block| block.successors.is_empty())
    }

    fn is_branch(&self, instruction: Inst) -> bool {
        self.ended_by(instruction).is_some_and(|block| !block.successors.is_empty())
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].arguments
    }

    fn inst_operands(&self, instruction: Inst) -> &[Operand] {
        &self.instructions[instruction.index()].operands
    }

    fn inst_clobbers(&self, instruction: Inst) -> PRegSet {
        self.instructions[instruction.index()].clobbers
    }

    fn num_vregs(&self) -> usize {
        self.register_count
    }

    /// In words.
    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == RegClass::Int { 1 } else { usize::from(64 / self.bits) }
    }
}
