//! Constant copies of the known text that a program gives its callees.

use rustc_hash::FxHashMap;
use std::ops::Range;

/// Zeros after each keep a text of one letter from reading as the start of a wide one.
const PADDING: usize = 4;

#[derive(Default)]
pub struct Literals {
    /// All of them, as they will lie in memory.
    pub bytes: Vec<u8>,
    offsets: FxHashMap<Vec<u8>, u64>,
}

impl Literals {
    /// Where a copy of `bytes` is, with a terminator after it.
    pub fn offset_of(&mut self, bytes: &[u8]) -> u64 {
        let text = [bytes.strip_suffix(&[0]).unwrap_or(bytes), &[0]].concat();
        *self.offsets.entry(text).or_insert_with_key(|text| {
            let offset = self.bytes.len();
            self.bytes.extend(text);
            self.bytes.resize((self.bytes.len() + PADDING).next_multiple_of(PADDING), 0);
            offset as u64
        })
    }

    /// Where those lie whose end cannot be told from their contents, when the first is at `start`.
    pub fn binary_ranges(&self, start: u64) -> impl Iterator<Item = Range<u64>> {
        const LONGEST_PLAIN: usize = 1024;
        let is_plain = |text: &[u8]| {
            let is_printable = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
            (2..LONGEST_PLAIN).contains(&text.len()) && text[..text.len() - 1].iter().all(is_printable)
        };
        let binary = self.offsets.iter().filter(move |(text, _)| !is_plain(text));
        binary.map(move |(text, offset)| start + offset..start + offset + text.len() as u64)
    }
}
