//! An image as a loader would leave it at another base.

use super::{Image, Listed};
use crate::ir::mask;
use std::ops::Range;
use std::sync::Arc;

impl Image {
    /// Moves everything up by `distance`, imports included, and applies the relocations. Code that is not made to be
    /// moved goes on using its old addresses. `None` if there is no room.
    pub(crate) fn moved(&self, distance: u64) -> Option<Image> {
        let ends = self.segments().iter().map(|segment| segment.range.end);
        let last =
            ends.chain(self.layout.imports.iter().map(|import| import.address.saturating_add(import.size))).max()?;
        last.checked_add(distance).filter(|&end| end < mask(self.bits()))?;

        let (mut layout, mut contents) = ((*self.layout).clone(), self.contents.unmapped());
        let shift = |address: &mut u64| *address = address.wrapping_add(distance);
        let template = layout.thread_template.iter_mut().map(|template| &mut template.initial);
        let ranges = layout
            .segments
            .iter_mut()
            .map(|segment| &mut segment.range)
            .chain(&mut layout.sealed)
            .chain(&mut layout.undumped)
            .chain(template);
        ranges.flat_map(|Range { start, end }| [start, end]).for_each(shift);
        layout.symbols.iter_mut().map(|symbol| &mut symbol.address).for_each(shift);
        layout.imports.iter_mut().map(|import| &mut import.address).for_each(shift);
        layout.pointers.iter_mut().chain(&mut layout.initialisers).for_each(shift);
        layout.entry.iter_mut().chain(&mut layout.stack_cookie).chain([&mut layout.base]).for_each(shift);
        let mut listed = Listed { is_moved: true, ..Listed::clone(&self.listed) };
        let lists = listed.function_starts.iter_mut().chain(&mut listed.exports);
        lists.chain(&mut listed.global_offset_table).chain(&mut listed.dumped_entry).for_each(shift);
        for range in listed.functions.iter_mut().chain(&mut listed.eh_frame).chain(&mut listed.loader_tables) {
            *range = range.start.saturating_add(distance)..range.end.saturating_add(distance);
        }

        layout.segments.iter().for_each(|segment| _ = contents.map(segment.range.clone(), &[]));
        self.contents.runs().for_each(|(address, bytes)| _ = contents.write(address + distance, bytes));
        let size = self.bits() / 8;
        for &word in &layout.pointers {
            if let Some(value) = contents.read(word, size) {
                contents.write(word, &value.wrapping_add(distance).to_le_bytes()[..size.into()]);
            }
        }
        Some(Image {
            contents,
            layout: Arc::new(layout),
            listed: Arc::new(listed),
            recorder: None,
            index: Arc::default(),
        })
    }
}
