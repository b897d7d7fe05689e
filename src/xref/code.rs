//! The executable bytes of an image, as instructions.

use crate::Image;
use crate::image::Import;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use std::ops::Range;

const LONGEST_INSTRUCTION: u64 = 15;

pub struct Code {
    pub image: Image,
    /// The executable sections, less their zero fill. Sorted.
    pub sections: Vec<Range<u64>>,
}

impl Code {
    pub fn new(image: Image) -> Code {
        let stored = |range: &Range<u64>| range.start..range.start + image.stored(range).len() as u64;
        let executable = image.segments().iter().filter(|segment| segment.executable);
        let is_padding = |range: &Range<u64>| {
            [range.start, range.end - 1].iter().all(|&at| image.listed().is_for_loader(at))
                && range.end - range.start < 4096
        };
        let executable = executable.filter(|segment| !is_padding(&segment.range));
        let sections = executable.map(|segment| stored(&segment.range)).collect();
        Code { image, sections }
    }

    pub fn section_of(&self, address: u64) -> Option<usize> {
        let index = self.sections.partition_point(|range| range.end <= address);
        self.sections.get(index)?.contains(&address).then_some(index)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.section_of(address).is_some()
    }

    pub fn word(&self) -> u8 {
        self.image.bits() / 8
    }

    pub fn decoder(&self, range: &Range<u64>) -> Decoder<'_> {
        Decoder::with_ip(self.image.bits().into(), self.image.stored(range), range.start, DecoderOptions::NONE)
    }

    pub fn sweep(&self, range: &Range<u64>) -> impl Iterator<Item = Instruction> + use<'_> {
        self.decoder(range).into_iter()
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        let end = self.sections[self.section_of(address)?].end;
        self.sweep(&(address..end)).next().filter(|instruction| !instruction.is_invalid())
    }

    /// The import that a call or jump leads to, at once or through a stub.
    pub fn import_reached(&self, instruction: &Instruction) -> Option<&Import> {
        let reached = target(instruction).map_or_else(|| self.through_slot(instruction), |stub| self.behind_stub(stub));
        self.image.import_at(reached?)
    }

    fn through_slot(&self, jump: &Instruction) -> Option<u64> {
        let slot = match jump.memory_base() {
            _ if !is_through_slot(jump) => return None,
            Register::EBX => {
                self.image.listed().global_offset_table?.wrapping_add(jump.memory_displacement64()) & 0xffff_ffff
            }
            _ => jump.memory_displacement64(),
        };
        self.image.read(slot, self.word())
    }

    /// Where the code at `stub` goes, if it only jumps through a slot.
    pub fn behind_stub(&self, stub: u64) -> Option<u64> {
        let mut stub = self.sweep(&(stub..stub.saturating_add(2 * LONGEST_INSTRUCTION)));
        let first = stub.find(|it| !matches!(it.mnemonic(), Mnemonic::Endbr32 | Mnemonic::Endbr64))?;
        first.is_jmp_near_indirect().then(|| self.through_slot(&first))?
    }

    /// How many pointers to code a table of at most `most` entries holds. Unused entries are null.
    pub fn table_length(&self, address: u64, most: u32) -> u32 {
        let size = self.image.bits() / 8;
        let entries =
            (0..most).map_while(|index| self.image.read(address.checked_add((index * u32::from(size)).into())?, size));
        entries.filter(|&entry| entry != 0).take_while(|&entry| self.contains(entry)).count() as u32
    }
}

pub fn never_falls_through(instruction: &Instruction) -> bool {
    use FlowControl::*;
    matches!(instruction.flow_control(), Return | UnconditionalBranch | IndirectBranch | Exception)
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

/// By how many bytes an instruction other than a call moves the stack pointer, where that is a constant.
pub fn stack_change(instruction: &Instruction) -> i64 {
    let is_on_stack = instruction.op0_register().full_register() == Register::RSP;
    let constant = || instruction.try_immediate(1).map_or(0, |value| i64::from(value as i32));
    match instruction.mnemonic() {
        Mnemonic::Add if is_on_stack => constant(),
        Mnemonic::Sub if is_on_stack => -constant(),
        Mnemonic::Call => 0,
        _ => instruction.stack_pointer_increment().into(),
    }
}

/// A jump through a register or a table, or `push` and then `ret`.
pub fn is_computed_jump(instruction: &Instruction, previous: &Instruction) -> bool {
    match instruction.flow_control() {
        FlowControl::IndirectBranch => !is_through_slot(instruction),
        flow => flow == FlowControl::Return && previous.mnemonic() == Mnemonic::Push,
    }
}
