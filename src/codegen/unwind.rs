//! Describes frames to debuggers and to exception handling, in the terms of DWARF and of 64-bit Windows.

use super::Compiled;
use gimli::write::{Address, CallFrameInstruction, CommonInformationEntry, EhFrame, EndianVec};
use gimli::write::{FrameDescriptionEntry, FrameTable};
use gimli::{Encoding, Format, LittleEndian, Register};

/// What an instruction did to the frame. Registers go by their numbers in instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Touched the stack, and changed nothing.
    Probed,
    Pushed(u8),
    Allocated(u64),
    /// Stored a register this far above the stack pointer.
    Saved(u8, u64),
    /// After the prologue: the stack pointer is now this far below the return address.
    Depth(u64),
}

/// An `.eh_frame` section.
pub struct DwarfFrames {
    pub bytes: Vec<u8>,
    /// The offset of each function's entry.
    pub entries: Vec<usize>,
}

/// The section for functions at these addresses, if it is itself at `address`.
pub fn dwarf(functions: &[(u64, &Compiled)], bits: u8, address: u64) -> DwarfFrames {
    const NUMBERS_64: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let register = |number: u8| Register(if bits == 64 { NUMBERS_64[usize::from(number)] } else { number.into() });
    let (word, return_address) = (i32::from(bits / 8), Register(if bits == 64 { 16 } else { 8 }));
    let encoding = Encoding { address_size: bits / 8, format: Format::Dwarf32, version: 1 };
    let mut common = CommonInformationEntry::new(encoding, 1, -word as i8, return_address);
    common.fde_address_encoding = gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4;
    common.add_instruction(CallFrameInstruction::Cfa(register(super::machine::SP), word));
    common.add_instruction(CallFrameInstruction::Offset(return_address, -word));
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for &(start, compiled) in functions {
        // The writer takes the section to be at zero.
        let start = Address::Constant(start.wrapping_sub(address) & crate::ir::mask(bits));
        let mut entry = FrameDescriptionEntry::new(start, compiled.code_size as u32);
        // Of the stack pointer below its value before the call.
        let mut depth = word;
        for &(offset, change) in compiled.changes.iter().filter(|&&(offset, _)| offset < compiled.code_size) {
            let (new_depth, saved) = match change {
                Change::Probed => (depth, None),
                Change::Pushed(number) => (depth + word, Some((number, 0))),
                Change::Allocated(bytes) => (depth + bytes as i32, None),
                Change::Saved(number, above) => (depth, Some((number, above as i32))),
                Change::Depth(bytes) => (word + bytes as i32, None),
            };
            if std::mem::replace(&mut depth, new_depth) != new_depth {
                entry.add_instruction(offset as u32, CallFrameInstruction::CfaOffset(depth));
            }
            if let Some((number, above)) = saved {
                entry.add_instruction(offset as u32, CallFrameInstruction::Offset(register(number), above - depth));
            }
        }
        table.add_fde(common, entry);
    }
    let mut section = EhFrame(EndianVec::new(LittleEndian));
    table.write_eh_frame(&mut section).expect("the functions are near the section, and their frames are in words");
    let mut bytes = section.0.into_vec();
    // Each record starts with the length of its rest. The common one comes first, and a length of zero ends them.
    let after = |&start: &usize| Some(start + 4 + u32::from_le_bytes(*bytes.get(start..)?.first_chunk()?) as usize);
    let entries = std::iter::successors(Some(0), after).skip(1).take(functions.len()).collect();
    bytes.extend([0; 4]);
    DwarfFrames { bytes, entries }
}

/// A function's `UNWIND_INFO`, and the offset in the function from which it applies.
pub fn windows(compiled: &Compiled) -> (Vec<u8>, usize) {
    const VERSION: u8 = 1;
    const PUSH_NONVOL: u8 = 0;
    const ALLOC_LARGE: u8 = 1;
    const ALLOC_SMALL: u8 = 2;
    const SAVE_NONVOL: u8 = 4;
    const SAVE_NONVOL_FAR: u8 = 5;
    let prologue = compiled.changes.iter().take_while(|(_, change)| !matches!(change, Change::Depth(_)));
    let end = prologue.clone().last().map_or(0, |&(offset, _)| offset);
    // A prologue has at most 255 bytes. Code with no entry counts as a leaf, which is right for the probes.
    let probes = prologue.clone().filter(|(_, change)| *change == Change::Probed);
    let start = probes.last().filter(|_| end > u8::MAX.into()).map_or(0, |&(offset, _)| offset);
    let mut codes = Vec::new();
    for &(offset, change) in prologue.collect::<Vec<_>>().into_iter().rev() {
        let in_words = |bytes: u64| u16::try_from(bytes / 8).map(|words| words.to_le_bytes().to_vec());
        let in_full = |bytes: u64| (bytes as u32).to_le_bytes().to_vec();
        let (operation, detail, rest) = match change {
            Change::Probed | Change::Depth(_) => continue,
            Change::Pushed(number) => (PUSH_NONVOL, number, Vec::new()),
            Change::Allocated(bytes @ ..=128) => (ALLOC_SMALL, (bytes / 8 - 1) as u8, Vec::new()),
            Change::Allocated(bytes) => match in_words(bytes) {
                Ok(words) => (ALLOC_LARGE, 0, words),
                Err(_) => (ALLOC_LARGE, 1, in_full(bytes)),
            },
            Change::Saved(number, above) => match in_words(above) {
                Ok(words) => (SAVE_NONVOL, number, words),
                Err(_) => (SAVE_NONVOL_FAR, number, in_full(above)),
            },
        };
        codes.extend([(offset - start) as u8, detail << 4 | operation]);
        codes.extend(rest);
    }
    let mut bytes = [&[VERSION, (end - start) as u8, (codes.len() / 2) as u8, 0], &codes[..]].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    (bytes, start)
}
