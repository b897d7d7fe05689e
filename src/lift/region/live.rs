//! Which registers native code may read before it writes them.

use crate::Image;
use crate::x86::LONGEST_INSTRUCTION;
use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, OpAccess, RflagsBits};

const MOST_INSTRUCTIONS: usize = 64;
const STATUS_FLAGS: u32 = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::CF | RflagsBits::PF;

/// `ecx` and `edx`; and those, `rax`, `rsi`, `rdi`, `r8` and `r9`.
const NARROW_ARGUMENTS: u32 = 0b110;
const WIDE_ARGUMENTS: u32 = 0b11_1100_0111;

pub struct Live {
    /// A bit for each register's number.
    pub registers: u32,
    pub flags: bool,
}

/// Follows straight code from `address`. What is not settled when that ends counts as live.
pub fn at(image: &Image, mut address: u64) -> Live {
    let (mut read, mut written, mut read_flags, mut written_flags) = (0u32, 0u32, 0, 0);
    let mut factory = InstructionInfoFactory::new();
    for _ in 0..MOST_INSTRUCTIONS {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = image.read_into(address, &mut bytes);
        let instruction =
            Decoder::with_ip(image.bits().into(), &bytes[..length], address, DecoderOptions::NONE).decode();
        let mut overwritten = 0;
        for used in factory.info(&instruction).used_registers().iter().filter(|used| used.register().is_gpr()) {
            let bit = 1 << used.register().full_register().number();
            match used.access() {
                OpAccess::Write if used.register().size() >= 4 => overwritten |= bit,
                OpAccess::Write | OpAccess::CondWrite => {}
                _ => read |= bit & !written,
            }
        }
        read_flags |= instruction.rflags_read() & !written_flags;
        (written, written_flags) = (written | overwritten, written_flags | instruction.rflags_modified());
        address = match instruction.flow_control() {
            FlowControl::Next => instruction.next_ip(),
            FlowControl::UnconditionalBranch => instruction.near_branch_target(),
            // No convention passes the flags to a function or back.
            FlowControl::IndirectCall => {
                read |= !written & if image.bits() == 32 { NARROW_ARGUMENTS } else { WIDE_ARGUMENTS };
                (written, written_flags) = (written | 1, STATUS_FLAGS);
                instruction.next_ip()
            }
            FlowControl::Return => {
                written_flags = STATUS_FLAGS;
                break;
            }
            _ => break,
        };
    }
    Live { registers: read | !written, flags: (read_flags | !written_flags) & STATUS_FLAGS != 0 }
}
