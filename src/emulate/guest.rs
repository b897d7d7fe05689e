//! What a model of a library function may ask of the program that called it.
//!
//! A model written against [`Guest`] keeps all of its state in the program's memory, so it can be carried out on any
//! machine, even one in which some bytes are unknown. It moves the bytes that it need not look at with
//! [`Guest::copy`], and gives `None` as soon as a request fails.

use crate::ir::mask;
use crate::types::{Abi, System};

/// A longer run of bytes is taken for a wild argument.
pub const LONGEST: u64 = 128 << 20;
/// What `malloc` guarantees.
pub const ALIGNMENT: u64 = 16;

/// The library's own variables, as offsets from [`Guest::statics`].
#[derive(Clone, Copy)]
pub enum Static {
    ErrorNumber = 0,
    /// Where `strtok` goes on.
    NextToken = 0x8,
    /// Pointers to the three tables of `<ctype.h>`, eight bytes apart.
    TablePointers = 0x10,
    Random48 = 0x30,
    /// Whether the program has registered conversions of its own with `printf`.
    HasConversions = 0x38,
    /// `optind`, for a program that does not import it.
    OptionIndex = 0x3c,
    /// The shared empty string of libstdc++'s old ABI.
    EmptyString = 0x40,
    Random = 0x80,
    /// For results that last until the next call, such as `strerror`'s.
    Scratch = 0x140,
    Classes = 0x200,
    LowerCase = 0x500,
    UpperCase = 0xb00,
    End = 0x1100,
}

pub trait Guest {
    fn abi(&self) -> Abi;
    /// A pointer-sized argument of the call, by the default convention. Past the registers, the stack's slots follow.
    fn word_argument(&mut self, index: usize) -> Option<u64>;
    /// The low half of a vector register, as it was at the call.
    fn vector_argument(&mut self, index: usize) -> Option<u64>;
    /// A little-endian value of 1 to 8 bytes.
    fn load(&mut self, address: u64, bytes: u8) -> Option<u64>;
    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()>;
    /// The two ranges may overlap.
    fn copy(&mut self, to: u64, from: u64, length: u64) -> Option<()>;
    /// A new block of zeros.
    fn allocate_aligned(&mut self, size: u64, alignment: u64) -> Option<u64>;
    fn free(&mut self, block: u64) -> Option<()>;
    /// The size that a live block was allocated with.
    fn block_size(&mut self, block: u64) -> Option<u64>;
    /// The address of the library's own variables: [`Static::End`] bytes, which start as zeros.
    fn statics(&self) -> u64;

    fn allocate(&mut self, size: u64) -> Option<u64> {
        self.allocate_aligned(size, ALIGNMENT)
    }

    fn address_of(&self, variable: Static) -> u64 {
        self.statics() + variable as u64
    }

    /// The bytes in a pointer.
    fn word(&self) -> u64 {
        self.abi().pointer_size()
    }

    /// A pointer-sized value with every bit set: `-1` or `SIZE_MAX`.
    fn all_ones(&self) -> u64 {
        mask(self.abi().bits)
    }

    fn long_width(&self) -> u8 {
        if self.abi().system == System::Windows { 32 } else { self.abi().bits }
    }

    /// The bytes in a `wchar_t`.
    fn wide_unit(&self) -> u8 {
        if self.abi().system == System::Windows { 2 } else { 4 }
    }

    fn load_word(&mut self, address: u64) -> Option<u64> {
        self.load(address, self.abi().bits / 8)
    }

    fn store_word(&mut self, address: u64, value: u64) -> Option<()> {
        self.store(address, self.abi().bits / 8, value)
    }

    /// Word `index` of an array or a struct of words.
    fn field(&mut self, object: u64, index: u64) -> Option<u64> {
        self.load_word(object.wrapping_add(index.wrapping_mul(self.word())))
    }

    fn set_field(&mut self, object: u64, index: u64, value: u64) -> Option<()> {
        self.store_word(object.wrapping_add(index.wrapping_mul(self.word())), value)
    }

    fn store_words(&mut self, address: u64, words: &[u64]) -> Option<()> {
        (0..).zip(words).try_for_each(|(index, &word)| self.set_field(address, index, word))
    }

    /// Gives `value`, and stores it too unless `result` is null.
    fn give(&mut self, result: u64, bytes: u8, value: u64) -> Option<u64> {
        if result != 0 {
            self.store(result, bytes, value)?;
        }
        Some(value)
    }

    fn set_error_number(&mut self, number: u32) -> Option<()> {
        self.store(self.address_of(Static::ErrorNumber), 4, number.into())
    }

    fn bytes(&mut self, address: u64, length: u64) -> Option<Vec<u8>> {
        let length = Some(length).filter(|&length| length <= LONGEST)?;
        (0..length).map(|offset| Some(self.load(address.wrapping_add(offset), 1)? as u8)).collect()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        (0..).zip(bytes).try_for_each(|(offset, &byte)| self.store(address.wrapping_add(offset), 1, byte.into()))
    }

    fn fill(&mut self, to: u64, byte: u8, length: u64) -> Option<()> {
        let length = Some(length).filter(|&length| length <= LONGEST)?;
        (0..length).try_for_each(|offset| self.store(to.wrapping_add(offset), 1, byte.into()))
    }

    /// How many characters of `unit` bytes come before the terminator, up to `most`.
    fn length(&mut self, address: u64, unit: u8, most: u64) -> Option<u64> {
        let mut count = 0;
        while count < most && self.load(address.wrapping_add(count * u64::from(unit)), unit)? != 0 {
            count = Some(count + 1).filter(|&count| count < LONGEST)?;
        }
        Some(count)
    }

    /// At most `most` bytes of a string, without its terminator.
    fn string(&mut self, address: u64, most: u64) -> Option<Vec<u8>> {
        let length = self.length(address, 1, most)?;
        self.bytes(address, length)
    }

    /// At most `most` characters of a wide string, as UTF-8.
    fn wide_string(&mut self, address: u64, most: u64) -> Option<Vec<u8>> {
        let length = self.length(address, self.wide_unit(), most)?;
        self.wide_text(address, length)
    }

    /// Exactly `count` wide characters, as UTF-8.
    fn wide_text(&mut self, address: u64, count: u64) -> Option<Vec<u8>> {
        let unit = self.wide_unit();
        let bytes = self.bytes(address, count.checked_mul(unit.into())?)?;
        let text: String = if unit == 2 {
            let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
            char::decode_utf16(units).map(|character| character.unwrap_or('?')).collect()
        } else {
            bytes.as_chunks().0.iter().map(|&unit| char::from_u32(u32::from_le_bytes(unit)).unwrap_or('?')).collect()
        };
        Some(text.into_bytes())
    }

    /// UTF-8 text as the bytes of wide characters, with no terminator.
    fn widen(&self, text: &[u8]) -> Vec<u8> {
        let text = String::from_utf8_lossy(text);
        if self.wide_unit() == 2 {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else {
            text.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect()
        }
    }

    /// Writes `text` and a terminator, and gives `to`.
    fn put_string(&mut self, to: u64, text: &[u8]) -> Option<u64> {
        self.write(to, text)?;
        self.store(to.wrapping_add(text.len() as u64), 1, 0).map(|()| to)
    }

    fn allocate_string(&mut self, text: &[u8]) -> Option<u64> {
        let block = self.allocate(text.len() as u64 + 1)?;
        self.put_string(block, text)
    }

    /// As `realloc`, but a size of zero gives an empty block.
    fn reallocate(&mut self, old: u64, size: u64) -> Option<u64> {
        if old == 0 {
            return self.allocate(size);
        }
        let kept = size.min(self.block_size(old)?);
        let new = self.allocate(size)?;
        self.copy(new, old, kept)?;
        self.free(old).map(|()| new)
    }
}
