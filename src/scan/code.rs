//! The executable bytes of an image, as instructions.

use crate::Image;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use std::ops::Range;

pub struct Code<'a> {
    pub image: &'a Image,
    /// The executable sections, less their zero fill. Sorted.
    pub sections: Vec<Range<u64>>,
}

impl<'a> Code<'a> {
    pub fn new(image: &'a Image) -> Code<'a> {
        let stored = |range: &Range<u64>| range.start..range.start + image.stored(range).len() as u64;
        let executable = image.segments().iter().filter(|segment| segment.executable);
        Code { image, sections: executable.map(|segment| stored(&segment.range)).collect() }
    }

    pub fn section_of(&self, address: u64) -> Option<usize> {
        let index = self.sections.partition_point(|range| range.end <= address);
        self.sections.get(index)?.contains(&address).then_some(index)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.section_of(address).is_some()
    }

    pub fn sweep(&self, range: &Range<u64>) -> impl Iterator<Item = Instruction> + use<'a> {
        let bytes = self.image.stored(range);
        Decoder::with_ip(self.image.bits().into(), bytes, range.start, DecoderOptions::NONE).into_iter()
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        let end = self.sections[self.section_of(address)?].end;
        self.sweep(&(address..end)).next().filter(|instruction| !instruction.is_invalid())
    }

    /// How many pointers to code a table of at most `most` entries holds. Unused entries are null.
    pub fn table_length(&self, address: u64, most: u32) -> u32 {
        let size = self.image.bits() / 8;
        let entries =
            (0..most).map_while(|index| self.image.read(address.checked_add((index * u32::from(size)).into())?, size));
        entries.filter(|&entry| entry != 0).take_while(|&entry| self.contains(entry)).count() as u32
    }
}

/// Where a direct jump or call leads.
pub fn target(instruction: &Instruction) -> Option<u64> {
    matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64)
        .then(|| instruction.near_branch_target())
}

/// The last operand, if it is a constant of 32 bits or more.
pub fn wide_immediate(instruction: &Instruction) -> Option<u64> {
    let last = instruction.op_count().checked_sub(1)?;
    let is_wide =
        matches!(instruction.op_kind(last), OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64);
    is_wide.then(|| instruction.immediate(last))
}

/// The address that an instruction takes or indexes from, if it may be one.
pub fn address_taken(instruction: &Instruction) -> Option<u64> {
    let is_indexed = instruction.memory_index() != Register::None && instruction.memory_base() == Register::None;
    match instruction.mnemonic() {
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
        _ if is_indexed => Some(instruction.memory_displacement64()),
        Mnemonic::Mov | Mnemonic::Push | Mnemonic::Add => wide_immediate(instruction),
        _ => None,
    }
}

/// Whether a jump or call goes through one fixed slot, as those to imports do.
pub fn is_through_slot(instruction: &Instruction) -> bool {
    // Position-independent 32-bit code keeps its table of imports in `ebx`.
    let is_fixed = matches!(instruction.memory_base(), Register::None | Register::RIP | Register::EBX);
    instruction.op0_kind() == OpKind::Memory && is_fixed && instruction.memory_index() == Register::None
}
