//! Which system bare code was written for.

use crate::image::{Image, System};
use crate::xref::code::Code;
use iced_x86::{Instruction, Mnemonic, OpKind, Register};

/// Further in, a blob is more likely to be data, which decodes to anything.
const MOST_INSTRUCTIONS: usize = 1 << 14;
/// The pointers in Windows' thread block that code reads, by index: the handler chain, the stack's two ends, the block
/// itself, thread-local storage and the process block.
const THREAD_FIELDS: [u64; 6] = [0, 1, 2, 6, 11, 12];

/// Each word size has two segment registers, and Windows keeps its thread block in the one that Linux does not use.
pub fn of(image: &Image) -> System {
    let code = Code::new(image.clone());
    let (word, segment) = if image.bits() == 32 { (4, Register::FS) } else { (8, Register::GS) };
    let reads_thread_block = |instruction: Instruction| {
        let offset = instruction.memory_displacement64();
        // Shellcode adds a zeroed register to the process block's offset, to have no zero bytes of its own.
        let fields = if instruction.memory_base() == Register::None { &THREAD_FIELDS[..] } else { &THREAD_FIELDS[5..] };
        instruction.segment_prefix() == segment
            && matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Push | Mnemonic::Add)
            && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
            && instruction.memory_size().size() as u64 == word
            && fields.iter().any(|field| field * word == offset)
    };
    let mut instructions = code.sections.iter().flat_map(|section| code.sweep(section)).take(MOST_INSTRUCTIONS);
    if instructions.any(reads_thread_block) { System::Windows } else { System::Linux }
}
