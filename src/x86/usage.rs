//! What an instruction does with one register, for analyses that do not run it.

use super::cpu::Slot;
use super::decode::{Handler, Instruction, Place};
use iced_x86::{FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, Register};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub reads: bool,
    pub writes: bool,
    /// The register is the instruction's destination, and no other operand changes.
    pub is_destination: bool,
}

/// In the order in which a machine may come to care.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StackUse {
    None,
    /// An operand is the stack pointer, or is based on it.
    Reads,
    /// Its destination is the stack pointer.
    #[default]
    Sets,
}

impl Instruction {
    pub(super) fn find_stack_use(&self) -> StackUse {
        let is_pointer =
            |index: usize| self.operands[index].place == Place::Register && self.operands[index].slot == Slot::SP;
        match self.name {
            Mnemonic::Leave => StackUse::Sets,
            Mnemonic::Push | Mnemonic::Pop => StackUse::None,
            Mnemonic::Cmp | Mnemonic::Test if is_pointer(0) => StackUse::Reads,
            _ if is_pointer(0) => StackUse::Sets,
            _ if is_pointer(1) || self.memory.base == Slot::SP => StackUse::Reads,
            _ => StackUse::None,
        }
    }

    #[inline(always)]
    pub fn stack_use(&self) -> StackUse {
        self.stack_use
    }

    /// The constant part of its memory operand, if that is based on the stack pointer.
    pub fn stack_displacement(&self) -> u64 {
        if self.memory.base == Slot::SP { self.memory.displacement } else { 0 }
    }

    /// Whether it writes `xmm0` or a part of it.
    pub fn sets_first_vector(&self) -> bool {
        self.operands[0].place == Place::Vector && self.operands[0].slot == Slot::xmm(0, 0)
    }

    /// How it uses `rax` and `xmm0`.
    pub fn use_of_result_registers(&self) -> [Usage; 2] {
        let (decoded, mut factory) = (self.decoded(), InstructionInfoFactory::new());
        let info = factory.info(&decoded);
        [Register::RAX, Register::ZMM0].map(|whole| {
            let used = info.used_registers().iter().filter(|used| used.register().full_register() == whole);
            let has = |accesses: &[OpAccess]| used.clone().any(|used| accesses.contains(&used.access()));
            let writes = has(&[OpAccess::Write, OpAccess::CondWrite, OpAccess::ReadWrite, OpAccess::ReadCondWrite]);
            let reads = has(&[
                OpAccess::Read,
                OpAccess::CondRead,
                OpAccess::CondWrite,
                OpAccess::ReadWrite,
                OpAccess::ReadCondWrite,
            ]);
            // A `pop` may only be freeing the stack.
            let is_plain = !matches!(
                self.name,
                Mnemonic::Pop | Mnemonic::Xchg | Mnemonic::Xadd | Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Mul
            );
            Usage {
                reads,
                writes,
                is_destination: writes && is_plain && decoded.op0_register().full_register() == whole,
            }
        })
    }

    pub fn flow(&self) -> FlowControl {
        self.decoded().flow_control()
    }

    pub fn reads_flags(&self) -> bool {
        self.handler == Handler::ConditionalJump || self.decoded().rflags_read() != 0
    }
}
