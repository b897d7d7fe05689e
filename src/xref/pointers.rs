//! The words of data that hold an address.

use super::code::Code;
use crate::image::{Addressing, Image, Segment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pointer {
    pub target: u64,
    /// Where the word is.
    pub slot: u64,
    /// A relocation says so. Otherwise the word only looks like an address.
    pub is_relocated: bool,
}

/// Sorted by target.
pub fn all(image: &Image) -> Vec<Pointer> {
    let (listed, word) = (image.listed(), image.bits() / 8);
    let relocated = image.relocated_words().iter().filter(|slot| !is_operand(image, **slot));
    let mut pointers: Vec<_> = relocated
        .filter_map(|&slot| Some(Pointer { target: image.read(slot, word)?, slot, is_relocated: true }))
        .collect();
    let is_unlisted = |it: &&Segment| listed.addressing == Addressing::Fixed || (listed.has_run && it.writable);
    let mapped =
        image.segments().first().map_or(0, |it| it.range.start)..image.segments().last().map_or(0, |it| it.range.end);
    for segment in image.segments().iter().filter(is_unlisted).filter(|segment| !is_all_code(segment)) {
        for (start, bytes) in image.stored_runs(&segment.range) {
            let skipped = (start.wrapping_neg() % u64::from(word)) as usize;
            let words = bytes.get(skipped..).unwrap_or_default().chunks_exact(word.into());
            for (index, bytes) in words.enumerate() {
                let target = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
                let slot = start + (skipped + index * bytes.len()) as u64;
                if target != 0 && mapped.contains(&target) && !listed.is_for_loader(slot) && !image.is_pointer(slot) {
                    pointers.push(Pointer { target, slot, is_relocated: false });
                }
            }
        }
    }
    pointers.retain(|pointer| image.segment_at(pointer.target).is_some());
    pointers.sort_unstable();
    pointers
}

/// Other executable segments may hold constants too.
fn is_all_code(segment: &Segment) -> bool {
    segment.executable && !segment.writable && matches!(&*segment.name, ".text" | ".plt" | "__TEXT,__text")
}

/// A relocated word among code that points to data is part of an instruction, which the sweep reports.
fn is_operand(image: &Image, slot: u64) -> bool {
    let points_to_code =
        || image.read(slot, image.bits() / 8).and_then(|it| image.segment_at(it)).is_some_and(|it| it.executable);
    image.segment_at(slot).is_some_and(is_all_code) && !points_to_code()
}

/// Whether the linker made this slot, so that code loads it only to take the address that it holds.
pub fn is_in_offset_table(code: &Code, slot: u64) -> bool {
    let is_table = |name: &str| matches!(name, ".got" | ".got.plt") || name.ends_with(",__got");
    code.image.segment_at(slot).is_some_and(|segment| is_table(&segment.name))
}
