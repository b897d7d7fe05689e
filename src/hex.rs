//! 64-bit numbers in JSON. They are hexadecimal strings, since JavaScript's numbers hold only 53 bits.

use serde::{Serialize, Serializer};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

pub fn one<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    Hex(*number).serialize(serializer)
}

pub fn optional<S: Serializer>(number: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    number.map(Hex).serialize(serializer)
}

pub fn all<S: Serializer>(numbers: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(numbers.iter().copied().map(Hex))
}

pub fn ranges<S: Serializer>(ranges: &[Range<u64>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(ranges.iter().map(|range| Hex(range.start)..Hex(range.end)))
}

pub fn keyed<S: Serializer>(entries: &[(u64, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(entries.iter().map(|(address, text)| (Hex(*address), text)))
}

pub fn maybe<S: Serializer>(address: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    match address {
        Some(address) => one(address, serializer),
        None => serializer.serialize_none(),
    }
}
