//! Machine code that is not yet at any address, and putting it at one.

use super::Unsupported;
use super::unwind::Change;

/// What four bytes of code refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Referent {
    Address(u64),
    /// This far into the function's own bytes.
    Own(usize),
}

/// What is taken from the referent's address to give the four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Absolute,
    /// The address of the four bytes themselves.
    Relative,
    From(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Fixup<T> {
    pub offset: usize,
    pub referent: T,
    pub addend: i64,
    pub measure: Measure,
}

#[derive(Clone, Debug)]
pub struct Compiled {
    /// The instructions, then the jump tables.
    pub(super) bytes: Vec<u8>,
    /// Of the instructions alone.
    pub code_size: usize,
    pub makes_calls: bool,
    pub(super) fixups: Vec<Fixup<Referent>>,
    /// Each change to the frame, with the offset at which it has been made.
    pub(super) changes: Vec<(usize, Change)>,
}

/// Where code goes.
#[derive(Clone, Copy)]
pub struct Layout {
    pub bits: u8,
    /// Of the function's first byte, as the file's headers count.
    pub address: u64,
    /// How far above that the file was loaded when the function was lifted.
    pub slide: u64,
}

impl Compiled {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The offsets of the 32-bit addresses that the loader must correct if it moves the file.
    pub fn absolute_addresses(&self) -> impl Iterator<Item = usize> {
        self.fixups.iter().filter(|fixup| fixup.measure == Measure::Absolute).map(|fixup| fixup.offset)
    }

    pub fn link(&self, Layout { bits, address, slide }: Layout) -> Result<Vec<u8>, Unsupported> {
        let mut bytes = self.bytes.clone();
        for &Fixup { offset, referent, addend, measure } in &self.fixups {
            let target = match referent {
                Referent::Address(lifted) => lifted.wrapping_sub(slide),
                Referent::Own(own) => address.wrapping_add(own as u64),
            };
            let origin = match measure {
                Measure::Absolute => 0,
                Measure::Relative => address.wrapping_add(offset as u64),
                Measure::From(anchor) => anchor.wrapping_sub(slide),
            };
            let distance = target.wrapping_add_signed(addend).wrapping_sub(origin) as i64;
            if bits == 64 && i32::try_from(distance).is_err() {
                return super::unsupported(format!("the new code would be more than 2 GB from {target:#x}"));
            }
            bytes[offset..offset + 4].copy_from_slice(&(distance as u32).to_le_bytes());
        }
        Ok(bytes)
    }
}
