//! Which registers hold a fixed address that operands count from.
//!
//! Position-independent 32-bit code reads its own address with a call, and from it finds its global offset table.
//! Microsoft's 64-bit compiler indexes arrays from the start of the image.

use super::code::{Code, never_falls_through, stack_change, target};
use crate::Format;
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashMap;

/// One address, and where it is held. A function has no use for two.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Held {
    address: u64,
    /// A bit for each general register.
    registers: u16,
    /// The base register and displacement of a copy in the frame.
    spill: Option<(Register, u64)>,
}

#[derive(Default)]
pub struct Anchors {
    held: Held,
    /// What was held at each jump to a place further on.
    ahead: FxHashMap<u64, Held>,
    /// What was held at the last jump, for the code that only a jump table or a later jump leads to.
    at_last_jump: Held,
    /// The address that the last instruction, a call to the next one, pushed.
    pushed: Option<u64>,
}

fn bit(register: Register) -> u16 {
    if register.is_gpr() { 1 << register.full_register().number() } else { 0 }
}

impl Anchors {
    /// Takes in what the jumps to `address` held.
    pub fn arrive(&mut self, address: u64) {
        if !self.ahead.is_empty()
            && let Some(held) = self.ahead.remove(&address)
        {
            self.held = held;
        }
    }

    /// The anchor that a memory operand counts from, and whether it adds another register.
    pub fn under(&self, instruction: &Instruction) -> Option<(u64, bool)> {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        if self.held.registers == 0 {
            None
        } else if self.held.registers & bit(base) != 0 {
            Some((self.held.address, index != Register::None))
        } else {
            (self.held.registers & bit(index) != 0 && instruction.memory_index_scale() == 1)
                .then_some((self.held.address, true))
        }
    }

    pub fn step(&mut self, code: &Code, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let pushed = self.pushed.take();
        let first = bit(instruction.op0_register());
        match (instruction.mnemonic(), pushed) {
            (Mnemonic::Call, _) if code.word() == 4 && target(instruction) == Some(instruction.next_ip()) => {
                self.pushed = target(instruction);
            }
            (Mnemonic::Call, _) => match target(instruction).and_then(|callee| return_address_reader(code, callee)) {
                Some(register) => self.begin(instruction.next_ip(), bit(register)),
                None => self.held.registers &= !bit(Register::EAX),
            },
            (Mnemonic::Pop, Some(address)) => self.begin(address, first),
            (Mnemonic::Lea, _) if is_image_base(code, instruction) => {
                let registers = self.held.registers | first;
                self.held = Held { address: code.image.base(), registers, ..self.held };
            }
            // The step from the code's own address to the table.
            (Mnemonic::Add, _)
                if self.held.registers == first
                    && instruction.op1_kind() == OpKind::Immediate32
                    && code.contains(self.held.address) =>
            {
                self.held.address = self.held.address.wrapping_add(instruction.immediate(1)) & 0xffff_ffff;
            }
            _ if self.held.registers != 0 || self.held.spill.is_some() => self.carry(instruction, info),
            _ => {}
        }
    }

    fn begin(&mut self, address: u64, registers: u16) {
        self.held = Held { address, registers, spill: None };
    }

    fn carry(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let held = &mut self.held;
        let is_in_frame = matches!(instruction.memory_base().full_register(), Register::RSP | Register::RBP);
        let place = (is_in_frame && instruction.memory_index() == Register::None)
            .then(|| (instruction.memory_base(), instruction.memory_displacement64()));
        let is_copy = instruction.mnemonic() == Mnemonic::Mov
            && match instruction.op1_kind() {
                OpKind::Memory => place.is_some() && place == held.spill,
                _ => held.registers & bit(instruction.op1_register()) != 0,
            };
        for used in info.info(instruction).used_registers() {
            if matches!(used.access(), OpAccess::Write | OpAccess::ReadWrite) {
                held.registers &= !bit(used.register());
            }
        }
        if is_copy && instruction.op0_kind() == OpKind::Memory {
            held.spill = place.or(held.spill);
        } else if is_copy {
            held.registers |= bit(instruction.op0_register());
        }
        if let Some((Register::ESP, offset)) = &mut held.spill {
            *offset = offset.wrapping_add_signed(-stack_change(instruction)) & 0xffff_ffff;
        }
        let to = target(instruction);
        if to.is_some() || instruction.is_jmp_near_indirect() {
            self.at_last_jump = self.held;
            self.ahead.extend(to.filter(|&to| to > instruction.ip()).map(|to| (to, self.held)));
        }
        if never_falls_through(instruction) && self.at_last_jump.address == self.held.address {
            self.held = self.at_last_jump;
        }
    }
}

fn is_image_base(code: &Code, lea: &Instruction) -> bool {
    code.image.format() == Format::Pe
        && lea.is_ip_rel_memory_operand()
        && lea.ip_rel_memory_address() == code.image.base()
}

/// The register in which a function gives its own return address, if that is all that it does.
fn return_address_reader(code: &Code, function: u64) -> Option<Register> {
    const LENGTH: u64 = 4;
    let range = function..function.checked_add(LENGTH).filter(|_| code.word() == 4)?;
    // `mov register, [esp]`, then `ret`.
    match *code.image.stored(&range) {
        [0x8b, operands, 0x24, 0xc3] if operands & 0xc7 == 4 => Some(Register::EAX + u32::from(operands >> 3)),
        _ => None,
    }
}
