//! Values at byte offsets, exact under overlap.
//!
//! A cell is a whole value of one to eight bytes, kept at its first byte, so that reading back what
//! was stored costs one look-up and makes no term. Cells never overlap: a store cuts its neighbours.

use super::Extents;
use crate::effort::{self, Work};
use crate::ir::{Terms, Value};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;

const PAGE: u64 = 64;
type Page = [Value; PAGE as usize];

#[derive(Clone, Default)]
pub struct Cells {
    pages: FxHashMap<u64, Rc<Page>>,
    /// Where a byte with no cell may hold anything, and not what was loaded there.
    lost: Option<Rc<Extents>>,
}

fn size(value: Value) -> u64 {
    u64::from(value.width() / 8)
}

impl Cells {
    /// The cell that starts at `offset`, or [`Value::ABSENT`].
    #[inline(always)]
    pub fn starting_at(&self, offset: u64) -> Value {
        self.pages.get(&(offset / PAGE)).map_or(Value::ABSENT, |page| page[(offset % PAGE) as usize])
    }

    /// The cell that holds the byte at `offset`, and where it starts.
    pub fn covering(&self, offset: u64) -> Option<(u64, Value)> {
        let (back, cell) =
            (0..8).map(|back| (back, self.starting_at(offset.wrapping_sub(back)))).find(|(_, cell)| size(*cell) > 0)?;
        (size(cell) > back).then_some((offset.wrapping_sub(back), cell))
    }

    /// Whether any of `length` bytes from `offset` is known.
    #[inline]
    pub fn touches(&self, offset: u64, length: u64) -> bool {
        let has_page = |offset: u64| self.pages.contains_key(&(offset / PAGE));
        (has_page(offset.wrapping_sub(7)) || has_page(offset.wrapping_add(length - 1)))
            && (self.covering(offset).is_some()
                || (1..length).any(|n| size(self.starting_at(offset.wrapping_add(n))) > 0))
    }

    /// Puts `width` bits together from the cells there. `missing` supplies each gap, given its offset and width.
    pub fn read(
        &self,
        terms: &mut Terms,
        offset: u64,
        width: u8,
        mut missing: impl FnMut(&mut Terms, u64, u8) -> Option<Value>,
    ) -> Option<Value> {
        let mut result = Value::ABSENT;
        while result.width() < width {
            let (at, left) = (offset.wrapping_add(size(result)), width - result.width());
            let piece = match self.covering(at) {
                Some((start, cell)) => {
                    let low = at.wrapping_sub(start) as u8 * 8;
                    terms.extract(cell, low, left.min(cell.width() - low))
                }
                None => {
                    let gap = (1..left / 8).find(|&n| size(self.starting_at(at.wrapping_add(n.into()))) > 0);
                    missing(terms, at, gap.map_or(left, |bytes| bytes * 8))?
                }
            };
            result = if result == Value::ABSENT { piece } else { terms.concat(piece, result) };
        }
        Some(result)
    }

    /// The value there, if every byte of it is known.
    pub fn known(&self, terms: &mut Terms, offset: u64, width: u8) -> Option<Value> {
        self.read(terms, offset, width, |_, _, _| None)
    }

    #[inline(always)]
    fn slot(&mut self, offset: u64) -> &mut Value {
        let page = self.pages.entry(offset / PAGE).or_insert_with(|| Rc::new([Value::ABSENT; PAGE as usize]));
        &mut Rc::make_mut(page)[(offset % PAGE) as usize]
    }

    #[inline(always)]
    pub fn write(&mut self, terms: &mut Terms, offset: u64, value: Value) {
        let slot = self.slot(offset);
        if slot.width() == value.width() {
            *slot = value;
        } else {
            self.forget(terms, offset, size(value));
            *self.slot(offset) = value;
        }
    }

    /// Forgets `length` bytes, and keeps the rest of any cell that they cut.
    pub fn forget(&mut self, terms: &mut Terms, offset: u64, length: u64) {
        let mut done = 0;
        while done < length {
            let at = offset.wrapping_add(done);
            let found = if done == 0 { self.covering(at) } else { Some((at, self.starting_at(at))) };
            let Some((start, cell)) = found.filter(|(_, cell)| size(*cell) > 0) else {
                done += 1;
                continue;
            };
            let before = at.wrapping_sub(start);
            *self.slot(start) = if before == 0 { Value::ABSENT } else { terms.extract(cell, 0, before as u8 * 8) };
            done += size(cell) - before;
            if done > length {
                let after = (done - length) as u8 * 8;
                *self.slot(offset.wrapping_add(length)) = terms.extract(cell, cell.width() - after, after);
            }
        }
    }

    /// Forgets `range`, and notes that what was loaded there no longer holds either. Returns whether that is news.
    pub fn lose(&mut self, terms: &mut Terms, range: &Range<u64>) -> bool {
        let pages = range.start.saturating_sub(7) / PAGE..=range.end / PAGE;
        let cells = self.of_pages(|number, _| pages.contains(&number));
        let mut is_news = !self.lost.as_ref().is_some_and(|lost| lost.covers(range));
        if is_news {
            Rc::make_mut(self.lost.get_or_insert_default()).insert(range.clone());
        }
        for (offset, cell) in cells {
            let (start, end) = (offset.max(range.start), offset.saturating_add(size(cell)).min(range.end));
            if start < end {
                self.forget(terms, start, end - start);
                is_news = true;
            }
        }
        is_news
    }

    /// Whether any of `range` has been lost, though cells may have been written there since.
    #[inline]
    pub fn has_lost(&self, range: &Range<u64>) -> bool {
        self.lost.as_ref().is_some_and(|lost| lost.overlaps(range))
    }

    /// Whether any of `range` has a cell, or has been lost.
    pub fn has_changed(&self, range: &Range<u64>) -> bool {
        let pages = range.start.saturating_sub(7) / PAGE..=range.end / PAGE;
        let overlaps =
            |&(offset, cell): &(u64, Value)| offset < range.end && range.start < offset.saturating_add(size(cell));
        self.has_lost(range) || self.of_pages(|number, _| pages.contains(&number)).iter().any(overlaps)
    }

    /// Takes as lost whatever `other` does, and keeps its cells. Returns whether that is news.
    pub fn lose_like(&mut self, other: &Cells) -> bool {
        let is_news = |theirs: &&Rc<Extents>| self.lost.as_ref().is_none_or(|own| !Rc::ptr_eq(own, theirs));
        let Some(theirs) = other.lost.as_ref().filter(is_news) else { return false };
        Rc::make_mut(self.lost.get_or_insert_default()).include(theirs)
    }

    /// The cells of the given pages, in order of offset.
    fn of_pages(&self, mut wanted: impl FnMut(u64, &Rc<Page>) -> bool) -> Vec<(u64, Value)> {
        let mut pages: Vec<_> = self.pages.iter().filter(|(number, page)| wanted(**number, page)).collect();
        pages.sort_unstable_by_key(|(number, _)| **number);
        let slots =
            pages.into_iter().flat_map(|(number, page)| (0..PAGE).map(move |n| (number * PAGE + n, page[n as usize])));
        slots.filter(|(_, cell)| size(*cell) > 0).collect()
    }

    /// Every cell, in order of offset.
    pub fn all(&self) -> Vec<(u64, Value)> {
        self.of_pages(|_, _| true)
    }

    /// The cells that `other` does not have exactly, in order of offset.
    pub fn not_in(&self, other: &Cells) -> Vec<(u64, Value)> {
        let mut cells =
            self.of_pages(|number, page| other.pages.get(&number).is_none_or(|same| !Rc::ptr_eq(page, same)));
        effort::spend(Work::MergedCell, cells.len());
        cells.retain(|&(offset, cell)| other.starting_at(offset) != cell);
        cells
    }

    /// Replaces every symbolic value, in order of offset. Pages that do not change stay shared.
    pub fn map_values(&mut self, mut replace: impl FnMut(Value) -> Value) {
        let mut pages: Vec<_> = self.pages.iter_mut().collect();
        pages.sort_unstable_by_key(|(number, _)| **number);
        for (_, page) in pages {
            effort::spend(Work::SweptCell, page.len());
            for index in 0..page.len() {
                let old = page[index];
                if !old.is_constant() {
                    let new = replace(old);
                    if new != old {
                        Rc::make_mut(page)[index] = new;
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Facts;

    #[test]
    fn overlapping_accesses_agree_with_a_byte_array() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut terms, mut cells, mut bytes) = (Terms::default(), Cells::default(), [None; 48]);
        let mut bits_of = FxHashMap::default();
        for _ in 0..4000 {
            let (at, length) = (random.usize(..40), 1 << random.usize(..4));
            // Straddles both a page boundary and the wrap-around at zero.
            let (offset, width) = ((at as u64).wrapping_sub(20), length as u8 * 8);
            match random.u8(..5) {
                0 | 1 => {
                    let (symbol, bits) = (terms.symbol(Facts::unknown(width)), random.u64(..));
                    bits_of.insert(symbol, bits);
                    cells.write(&mut terms, offset, if random.bool() { symbol } else { symbol.like(bits) });
                    bytes[at..at + length].copy_from_slice(&bits.to_le_bytes().map(Some)[..length]);
                }
                2 => {
                    cells.forget(&mut terms, offset, length as u64);
                    bytes[at..at + length].fill(None);
                }
                _ => {
                    let there = &bytes[at..at + length];
                    let expected = there.iter().rev().try_fold(0, |bits, byte| Some(bits << 8 | u64::from((*byte)?)));
                    let value = cells.known(&mut terms, offset, width);
                    assert_eq!(value.map(|value| terms.evaluate(value, |symbol| bits_of[&symbol])), expected);
                    assert_eq!(cells.touches(offset, length as u64), there.iter().any(Option::is_some));
                }
            }
        }
    }

    #[test]
    fn a_clone_does_not_see_later_stores() {
        let (mut terms, mut taken) = (Terms::default(), Cells::default());
        taken.write(&mut terms, 100, Value::constant(100, 32));
        let not_taken = taken.clone();
        taken.write(&mut terms, 100, Value::constant(200, 32));
        assert_eq!(not_taken.starting_at(100), Value::constant(100, 32));
        assert_eq!(taken.not_in(&not_taken), [(100, Value::constant(200, 32))]);
    }

    #[test]
    fn a_value_copied_byte_by_byte_comes_back_whole() {
        let (mut terms, mut cells) = (Terms::default(), Cells::default());
        let value = terms.symbol(Facts::unknown(64)).plus(5);
        cells.write(&mut terms, 0, value);
        for n in 0..8 {
            let byte = cells.known(&mut terms, n, 8).unwrap();
            cells.write(&mut terms, 61 + n, byte);
        }
        assert_eq!(cells.known(&mut terms, 61, 64), Some(value));
    }
}
