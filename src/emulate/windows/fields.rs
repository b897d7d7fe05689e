//! Reading and writing the structures and strings that Windows functions take.
//!
//! A *shape* spells a list of fields or arguments with a letter each: `b`, `w`, `d` and `q` for 1, 2, 4 and 8 bytes,
//! and `p` for a pointer. Each field is aligned to its size, so one shape serves both word sizes.

use crate::emulate::{Guest, Process};

/// Longer text is taken for a wild argument.
const LONGEST_TEXT: u64 = 1 << 20;

/// The characters of code page 1252 from 0x80 to 0x9f. The rest are those of Unicode.
const WESTERN: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

pub fn from_ansi(byte: u8) -> u16 {
    let special = byte.checked_sub(0x80).and_then(|index| WESTERN.chars().nth(index.into()));
    special.map_or(byte.into(), |character| character as u16)
}

pub fn to_ansi(unit: u16) -> u8 {
    match u8::try_from(unit) {
        Ok(byte) if from_ansi(byte) == unit => byte,
        _ => WESTERN.encode_utf16().position(|own| own == unit).map_or(b'?', |index| 0x80 + index as u8),
    }
}

/// The offset and size of each field.
pub fn lay_out(shape: &str, word: u64) -> impl Iterator<Item = (u64, u8)> {
    shape.bytes().filter(|letter| *letter != b' ').scan(0u64, move |end, letter| {
        let size = match letter {
            b'b' => 1,
            b'w' => 2,
            b'd' => 4,
            b'q' => 8,
            _ => word,
        };
        let offset = end.next_multiple_of(size);
        *end = offset + size;
        Some((offset, size as u8))
    })
}

impl Process {
    /// The first for a 32-bit process, the second for a 64-bit one.
    pub(super) fn by_width<T>(&self, narrow: T, wide: T) -> T {
        if self.abi.bits == 32 { narrow } else { wide }
    }

    pub(super) fn dword(&mut self, address: u64) -> Option<u64> {
        self.load(address, 4)
    }

    pub(super) fn get_fields<const N: usize>(&mut self, address: u64, shape: &str) -> Option<[u64; N]> {
        let mut values = [0; N];
        for (value, (offset, size)) in values.iter_mut().zip(lay_out(shape, self.word())) {
            *value = self.load(address.wrapping_add(offset), size)?;
        }
        Some(values)
    }

    /// Fields past the last value become zero. Gives 1, which most functions return for success.
    pub(super) fn put_fields(&mut self, address: u64, shape: &str, values: &[u64]) -> Option<u64> {
        for (index, (offset, size)) in lay_out(shape, self.word()).enumerate() {
            self.store(address.wrapping_add(offset), size, values.get(index).copied().unwrap_or(0))?;
        }
        Some(1)
    }

    /// For a result that the caller may decline with a null pointer.
    pub(super) fn put_optional(&mut self, address: u64, shape: &str, value: u64) -> Option<u64> {
        if address == 0 { Some(1) } else { self.put_fields(address, shape, &[value]) }
    }

    /// `count` characters or, with `None`, those before the terminator. Narrow ones are not converted.
    pub(super) fn get_units(&mut self, address: u64, count: Option<u64>, is_wide: bool) -> Option<Vec<u16>> {
        let (size, mut units) = (1 + u8::from(is_wide), Vec::new());
        for index in 0..count.unwrap_or(u64::MAX) {
            let at = address.wrapping_add(index * u64::from(size));
            match self.load(at, size).filter(|_| index < LONGEST_TEXT)? {
                0 if count.is_none() => break,
                unit => units.push(unit as u16),
            }
        }
        Some(units)
    }

    pub(super) fn put_units(&mut self, address: u64, units: &[u16], is_wide: bool) -> Option<u64> {
        let bytes = units.iter().flat_map(|unit| unit.to_le_bytes().into_iter().take(1 + usize::from(is_wide)));
        self.write(address, &bytes.collect::<Vec<u8>>()).map(|()| 1)
    }

    /// Null is the empty string.
    pub(super) fn text_of(&mut self, address: u64, is_wide: bool) -> Option<String> {
        let mut units = if address == 0 { Vec::new() } else { self.get_units(address, None, is_wide)? };
        if !is_wide {
            units.iter_mut().for_each(|unit| *unit = from_ansi(*unit as u8));
        }
        Some(String::from_utf16_lossy(&units))
    }

    /// A string argument of the function being called.
    pub(super) fn text(&mut self, address: u64) -> Option<String> {
        let is_wide = self.windows.is_wide;
        self.text_of(address, is_wide)
    }

    /// Gives the length of a string result or, if `room` is too small, the room that it needs.
    pub(super) fn put_text(&mut self, address: u64, room: u64, text: &str) -> Option<u64> {
        let is_wide = self.windows.is_wide;
        let units = encoded(text, is_wide);
        let needed = units.len() as u64;
        if needed > room { Some(needed) } else { self.put_units(address, &units, is_wide).map(|_| needed - 1) }
    }

    /// A copy on the heap.
    pub(super) fn new_text(&mut self, text: &str, is_wide: bool) -> Option<u64> {
        let units = encoded(text, is_wide);
        let block = self.allocate(2 * units.len() as u64)?;
        self.put_units(block, &units, is_wide).map(|_| block)
    }

    /// Fills a `UNICODE_STRING`.
    pub(super) fn put_counted_text(&mut self, address: u64, text: &str) -> Option<u64> {
        let (buffer, length) = (self.new_text(text, true)?, 2 * text.encode_utf16().count() as u64);
        self.put_fields(address, "wwp", &[length, length + 2, buffer])
    }

    /// Reads a `UNICODE_STRING` or an `ANSI_STRING`.
    pub(super) fn counted_text(&mut self, address: u64, is_wide: bool) -> Option<String> {
        let [length, _, buffer] = self.get_fields(address, "wwp")?;
        Some(String::from_utf16_lossy(&self.get_units(buffer, Some(length >> u8::from(is_wide)), is_wide)?))
    }
}

/// With its terminator.
fn encoded(text: &str, is_wide: bool) -> Vec<u16> {
    text.encode_utf16().map(|unit| if is_wide { unit } else { to_ansi(unit).into() }).chain([0]).collect()
}
