//! How much of the image may be reached through one address.

use crate::image::Image;
use std::ops::Range;

/// Text that runs on for longer is treated as any other data.
const LONGEST_STRING: u64 = 4096;
/// A few bytes of a variable larger than this need not bring the rest.
const SMALL_VARIABLE: u64 = 4096;

/// What may be accessed through an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    Bytes(u64),
    /// The address is passed on: a string, a variable, or the rest of a section.
    Onward,
    /// An index of unknown range is added to it.
    Around,
    /// Nothing: it is only compared or subtracted.
    Nothing,
}

/// The bytes, and what gave their ends if those are taken on trust.
pub fn extent(image: &Image, address: u64, reach: Reach) -> (Range<u64>, Option<&'static str>) {
    if let Some(import) = image.import_at(address) {
        return (import.address..import.address + import.size, None);
    }
    let section = image.segment_at(address).map_or(address..address + 1, |segment| segment.range.clone());
    let size = if let Reach::Bytes(size) = reach { size } else { 1 };
    match (reach, variable_at(image, address)) {
        // A whole variable keeps its name and layout.
        (Reach::Bytes(_) | Reach::Nothing, Some(variable)) if variable.end - variable.start <= SMALL_VARIABLE => {
            (variable.start..variable.end.max(address.saturating_add(size)), None)
        }
        (Reach::Bytes(_) | Reach::Nothing, _) => (address..address.saturating_add(size), None),
        (Reach::Onward, Some(variable)) => (variable, None),
        (Reach::Onward, None) if is_function(image, address) => (address..address + 1, None),
        (Reach::Onward, None) => match string_size(image, address).or(is_empty_string(image, address).then_some(1)) {
            Some(size) => (address..address + size, Some("string")),
            None => (address..section.end, Some("section")),
        },
        (Reach::Around, Some(variable)) => (variable, Some("symbol")),
        (Reach::Around, None) => (section, Some("section")),
    }
}

/// The bytes of the variable that holds `address`, if a symbol gives them.
pub fn variable_at(image: &Image, address: u64) -> Option<Range<u64>> {
    let symbol = image.symbol_at(address).filter(|symbol| symbol.size > 0 && !symbol.is_function)?;
    Some(symbol.address..symbol.address.saturating_add(symbol.size))
}

pub fn is_loaders(section: &str) -> bool {
    [".got", ".dynamic", ".init_array", ".fini_array"].iter().any(|it| section.starts_with(it))
}

/// Whether a pointer to `address` is one to code. With no symbol, a section that holds nothing else must say so.
pub fn is_function(image: &Image, address: u64) -> bool {
    if let Some(symbol) = image.symbol_at(address) {
        return symbol.is_function && symbol.address == address;
    }
    let is_code =
        |name: &str| matches!(name, ".text" | ".init" | ".fini" | "__TEXT,__text") || name.starts_with(".plt");
    // Microsoft's linker may put constants among the code, unless they have a section of their own.
    let has_constants_apart =
        || image.format() != crate::Format::Pe || image.segments().iter().any(|it| it.name == ".rdata");
    image.segment_at(address).is_some_and(|segment| segment.executable && is_code(&segment.name))
        && has_constants_apart()
        && string_size(image, address).is_none_or(|size| size < 8)
}

/// Whether `address` is the terminator of a whole string, which is what a linker makes an empty one of.
fn is_empty_string(image: &Image, address: u64) -> bool {
    let mut before = (1..LONGEST_STRING).map(|back| (back, image.read(address.wrapping_sub(back), 1)));
    let start = before.find(|(_, byte)| !byte.is_some_and(|byte| matches!(byte, 0x20..0x7f | 0x09..=0x0d)));
    string_size(image, address.wrapping_sub(1)) == Some(2) && matches!(start, Some((3.., Some(0))))
}

/// The size of the read-only text at `address`, with its terminator. Its units may have one, two or four bytes.
pub fn string_size(image: &Image, address: u64) -> Option<u64> {
    let is_text = |unit: u64| (0x20..0x11_0000).contains(&unit) && unit != 0x7f || matches!(unit, 0x07..=0x0d | 0x1b);
    let size = |step: u8| {
        let mut units = (0..LONGEST_STRING).map(|n| (n + 1, image.read(address + n * u64::from(step), step)));
        let (count, end) = units.find(|(_, unit)| !unit.is_some_and(is_text))?;
        (end == Some(0) && count > 1).then_some(count * u64::from(step))
    };
    if image.is_writable(address) {
        return None;
    }
    // Wide text reads as one letter in any narrower unit.
    let mut found = size(1)?;
    for step in [2, 4] {
        if found != u64::from(step) || !address.is_multiple_of(step.into()) {
            break;
        }
        found = size(step).unwrap_or(found);
    }
    Some(found)
}
