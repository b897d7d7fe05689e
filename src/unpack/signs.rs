//! Tells from a file's layout whether a loader comes before the program. Only a run can confirm it.

use crate::image::Segment;
use crate::{Format, Image};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use std::ops::Range;

/// Machine code has about 6.5 bits of entropy a byte, and compressed data nearly 8.
const COMPRESSED_ENTROPY: f64 = 7.3;
/// Fewer bytes than this cannot show their entropy.
const FEWEST_BYTES: usize = 1024;
/// The bytes that may come before a jump into a VM.
const LONGEST_STUB: usize = 64;

/// The starts of section names that give a product away. They are for the reader, and decide nothing.
const PRODUCTS: &[(&str, &str)] = &[
    (".vmp", "VMProtect"),
    (".themida", "Themida"),
    (".winlice", "WinLicense"),
    (".vlizer", "Code Virtualizer"),
    (".enigma", "Enigma"),
    (".vxil", "VXLang"),
    ("UPX", "UPX"),
    (".aspack", "ASPack"),
    (".MPRESS", "MPRESS"),
    ("petite", "PEtite"),
    (".petite", "PEtite"),
    ("MEW", "MEW"),
    (".yzpack", "YZPack"),
    (".nsp", "NsPack"),
    (".Upack", "Upack"),
    ("PEC2", "PECompact"),
];

/// The protector or packer whose section names or signature the file has, if any.
pub fn protector(image: &Image) -> Option<&'static str> {
    let named = |segment: &Segment| PRODUCTS.iter().find(|(start, _)| segment.name.starts_with(start));
    let has_upx_mark = || image.file().windows(4).take(0x400).any(|bytes| bytes == b"UPX!");
    image.segments().iter().find_map(named).map(|product| product.1).or_else(|| has_upx_mark().then_some("UPX"))
}

/// Where a linker puts a program's code: the first section that can run or, if none says so, the first of all.
pub fn home_of_code(image: &Image) -> Option<&Segment> {
    // Microsoft's incremental linker reserves `.textbss` ahead of the code.
    let is_section =
        |it: &&Segment| it.name != ".textbss" && (image.format() != Format::Pe || it.range.start != image.base());
    let sections = || image.segments().iter().filter(is_section);
    let is_empty = |it: &&Segment| image.stored(&it.range).is_empty();
    if image.format() == Format::Elf {
        return sections().find(|it| it.name == ".text").or_else(|| sections().find(|it| it.executable));
    }
    sections().next().filter(is_empty).or_else(|| sections().find(|it| it.executable)).or_else(|| sections().next())
}

/// The sections that a protector has put after a PE program's own.
pub fn added_sections(image: &Image) -> Range<u64> {
    if image.format() == Format::Pe { from_late_code(image) } else { 0..0 }
}

/// All from the first code that follows the program's data, where no linker puts any.
pub fn from_late_code(image: &Image) -> Range<u64> {
    let home = home_of_code(image).map_or(u64::MAX, |home| home.range.start);
    let mut later = image.segments().iter().filter(|it| it.range.start >= home).skip_while(|it| it.executable);
    let (first, last) = (later.find(|it| it.executable), image.segments().last());
    first.zip(last).map_or(0..0, |(first, last)| first.range.start..last.range.end)
}

/// The entry point that a loader has handed over to, if it goes straight into the protector's sections.
pub fn protected_entry(image: &Image) -> Option<u64> {
    let (entry, added) = (image.entry()?, added_sections(image));
    image.loaded().filter(|loaded| loaded.stop.is_none())?;
    let mut bytes = [0; LONGEST_STUB];
    let length = image.peek_into(entry, &mut bytes);
    let mut code = Decoder::with_ip(image.bits().into(), &bytes[..length], entry, DecoderOptions::NONE).into_iter();
    let transfer = code.find(|instruction| instruction.flow_control() != FlowControl::Next);
    let goes_there = transfer.is_some_and(|instruction| added.contains(&instruction.near_branch_target()));
    (goes_there || added.contains(&entry)).then_some(entry)
}

/// Whether the file looks as if a packer's or protector's loader runs before the program. Nothing is run.
pub fn is_packed(image: &Image) -> bool {
    let (Some(entry), Some(home)) = (image.entry(), home_of_code(image)) else { return false };
    let Some(start) = image
        .segment_at(entry)
        .filter(|_| !image.file().is_empty() && !image.listed().is_dump && image.loaded().is_none())
    else {
        return false;
    };
    let is_compressed = |segment: &Segment| entropy(image.stored(&segment.range)) > COMPRESSED_ENTROPY;
    match image.format() {
        // Delphi keeps its entry point apart, in `.itext`.
        Format::Pe => is_compressed(home) || start != home && start.name != ".itext",
        Format::Elf => is_compressed(start) || home.name == ".text" && (start != home || is_compressed(home)),
        _ => false,
    }
}

/// In bits a byte.
fn entropy(bytes: &[u8]) -> f64 {
    if bytes.len() < FEWEST_BYTES {
        return 0.0;
    }
    let mut counts = [0u32; 256];
    bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    let shares = counts.into_iter().filter(|&count| count != 0).map(|count| f64::from(count) / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}
