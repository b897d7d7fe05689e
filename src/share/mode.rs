//! Whether bare code is 32-bit or 64-bit, as far as the code and its listing show.

use super::disassembly::Row;
use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind, Register};

/// Further on, a sweep may have run into data.
const INSTRUCTIONS_SWEPT: usize = 32;

/// What a listing says: its title, then its instructions' lengths, then the registers that they address memory with.
pub fn of_listing(lines: &[&str], rows: &[Row]) -> Option<u8> {
    let format = lines.iter().find_map(|line| line.split_once("file format ")).map_or("", |(_, format)| format);
    let misfits = |bits| rows.iter().filter(|row| !row.fits(bits)).count();
    let addresses_with = |size: char| {
        let says = |row: &Row, lead| row.text.to_ascii_lowercase().contains(&format!("{lead}{size}"));
        // The prefix 0x67 gives 64-bit code 32-bit addresses.
        rows.iter().any(|row| !row.bytes.contains(&0x67) && (says(row, "[") || says(row, "(%")))
    };
    let signs = [
        (format.contains("x86-64"), format.contains("i386")),
        (misfits(64) < misfits(32), misfits(32) < misfits(64)),
        (addresses_with('r'), addresses_with('e')),
    ];
    signs.into_iter().find(|(wide, narrow)| wide != narrow).map(|(wide, _)| if wide { 64 } else { 32 })
}

/// The mode that the first telling instruction speaks for, when the code is read as 64-bit.
pub fn of_code(code: &[u8]) -> Option<u8> {
    let mut moved_stack = false;
    for instruction in Decoder::new(64, code, DecoderOptions::NONE).iter().take(INSTRUCTIONS_SWEPT) {
        let bytes = &code[instruction.ip() as usize..];
        let registers = || (0..instruction.op_count()).map(|index| instruction.op_register(index));
        // 64-bit code has its return address at `[rsp + 4]`.
        let reads_first_argument = !moved_stack && stack_offset(&instruction) == Some(4);
        let is_valid_if_narrow = || !Decoder::new(32, bytes, DecoderOptions::NONE).decode().is_invalid();
        if instruction.is_invalid() {
            return is_valid_if_narrow().then_some(32);
        } else if reads_first_argument || registers().any(|register| register == Register::ESP) {
            return Some(32);
        } else if matches!(bytes, [0x48 | 0x49 | 0x4c | 0x4d, 0x89 | 0x8b | 0x8d | 0x81 | 0x83, ..]) {
            // As 32-bit code this is a `dec`, which seldom comes right before a move.
            return Some(64);
        }
        moved_stack |= instruction.is_stack_instruction() || registers().any(|register| register == Register::RSP);
    }
    None
}

fn stack_offset(instruction: &Instruction) -> Option<u64> {
    let uses_memory = (0..instruction.op_count()).any(|index| instruction.op_kind(index) == OpKind::Memory);
    (uses_memory && instruction.memory_base() == Register::RSP).then(|| instruction.memory_displacement64())
}
