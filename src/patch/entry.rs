//! The jump that replaces a function's first bytes.

use super::base::Base;
use super::container::Container;
use crate::Image;
use crate::codegen::Unsupported;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use std::ops::Range;

const JUMP: u8 = 0xe9;
const JUMP_SIZE: u64 = 5;
/// Enough for a marker, and for the instructions that a jump overlaps.
const BYTES_READ: usize = 32;

pub struct Site {
    /// As the file states them.
    pub overwritten: Range<u64>,
    /// The same, where the function was lifted.
    pub lifted: Range<u64>,
    offset: usize,
}

impl Site {
    /// `entry` is where the function was lifted, and `memory` what it was lifted from.
    pub fn at(entry: u64, base: &Base, memory: &Image, container: &dyn Container) -> Result<Site, Unsupported> {
        let refuse = |cause: &str| Unsupported(format!("its first bytes {cause}"));
        let (image, mut bytes) = (&base.image, [0; BYTES_READ]);
        let length = image.peek_into(entry, &mut bytes);
        let mut decoder = Decoder::with_ip(image.bits().into(), &bytes[..length], entry, DecoderOptions::NONE);
        let mut instructions = decoder.iter().peekable();
        // Where branch tracking is on, an indirect call must arrive at this marker.
        let marker = instructions.next_if(|first| matches!(first.mnemonic(), Mnemonic::Endbr32 | Mnemonic::Endbr64));
        let start = marker.map_or(entry, |marker| marker.next_ip());
        let end = start + JUMP_SIZE;

        let overwritten = start - base.slide..end - base.slide;
        let offset = container.offset_of(&overwritten).ok_or(refuse("are not stored in the file"))?;
        if memory.read(start, JUMP_SIZE as u8) != image.read(start, JUMP_SIZE as u8) {
            return Err(refuse("are rewritten by start-up, which would undo the jump"));
        }
        let relocated = image.relocated_words();
        let next_word = relocated.get(relocated.partition_point(|&word| word + u64::from(image.bits() / 8) <= start));
        if next_word.is_some_and(|&word| word < end) && !container.rules().can_drop_relocations {
            return Err(refuse("are relocated by the loader, which would undo the jump"));
        }

        let is_own = image.symbol_at(entry).is_some_and(|symbol| end <= symbol.address + symbol.size);
        let mut has_ended = false;
        for instruction in instructions.take_while(|instruction| instruction.ip() < end) {
            let is_padding = matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
            let is_named =
                image.symbol_at(instruction.ip()).is_some_and(|symbol| symbol.is_function && symbol.address > entry);
            if is_named || has_ended && !is_padding && !is_own {
                return Err(Unsupported("it is too short for a jump, and other code follows it".into()));
            }
            use FlowControl::{IndirectBranch, Return, UnconditionalBranch};
            has_ended |= matches!(instruction.flow_control(), Return | UnconditionalBranch | IndirectBranch);
        }
        Ok(Site { overwritten, lifted: start..end, offset })
    }

    pub fn redirect(&self, file: &mut [u8], target: u64, bits: u8) -> Result<(), Unsupported> {
        let distance = target.wrapping_sub(self.overwritten.end) as i64;
        let bytes = file.get_mut(self.offset..self.offset + JUMP_SIZE as usize);
        let Some(bytes) = bytes.filter(|_| bits == 32 || i32::try_from(distance).is_ok()) else {
            return Err(Unsupported("the new code would be out of the reach of a jump".into()));
        };
        bytes[0] = JUMP;
        bytes[1..].copy_from_slice(&(distance as u32).to_le_bytes());
        Ok(())
    }
}
