//! The heap blocks that are alive on one path.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// Keeps a pointer just past one block from pointing into the next.
const GAP: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
struct Block {
    end: u64,
    /// It stands for different blocks on different paths, so that nobody may free it.
    is_blend: bool,
}

#[derive(Clone, Default)]
pub struct Blocks(Rc<BTreeMap<u64, Block>>);

impl Blocks {
    /// Takes the lowest room in `arena`, so that a loop which frees what it takes comes back to the same state.
    pub fn allocate(&mut self, arena: &Range<u64>, size: u64, alignment: u64) -> Option<u64> {
        let after = |end: u64| end.checked_add(GAP)?.checked_next_multiple_of(alignment);
        let mut start = after(arena.start)?;
        for (&taken, block) in self.0.range(arena.clone()) {
            if start.checked_add(size)?.checked_add(GAP)? <= taken {
                break;
            }
            start = after(block.end)?;
        }
        self.add(start..start.checked_add(size).filter(|&end| end < arena.end)?);
        Some(start)
    }

    pub fn add(&mut self, range: Range<u64>) {
        Rc::make_mut(&mut self.0).insert(range.start, Block { end: range.end, is_blend: false });
    }

    /// The size of the block that starts here.
    pub fn size_at(&self, start: u64) -> Option<u64> {
        self.0.get(&start).filter(|block| !block.is_blend).map(|block| block.end - start)
    }

    /// The block that holds `address`, or ends there.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let (&start, block) = self.0.range(..=address).next_back()?;
        (address <= block.end).then_some(start..block.end)
    }

    /// The same, or else all from there to the end of the block just after it, as for `p[n - 1]`.
    pub fn meant_by(&self, address: u64) -> Option<Range<u64>> {
        let after = || self.0.range(address..address.saturating_add(GAP)).next().map(|(_, it)| address..it.end);
        self.around(address).or_else(after)
    }

    pub fn free(&mut self, start: u64) {
        if self.size_at(start).is_some() {
            Rc::make_mut(&mut self.0).remove(&start);
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Keeps alive whatever is alive on another path too. Returns whether that changed anything.
    pub fn include(&mut self, other: &Blocks) -> bool {
        if Rc::ptr_eq(&self.0, &other.0) {
            return false;
        }
        let mut changed = false;
        for (&start, &block) in other.0.iter() {
            let overlaps = self.0.range(..=block.end).rev().take_while(|(_, own)| own.end >= start);
            let overlaps: Vec<(u64, Block)> = overlaps.map(|(&at, &own)| (at, own)).collect();
            let is_covered = |&(at, own): &(u64, Block)| {
                (at, own) == (start, block) || (own.is_blend && at <= start && block.end <= own.end)
            };
            if overlaps.iter().any(is_covered) {
                continue;
            }
            let (blocks, mut whole) = (Rc::make_mut(&mut self.0), (start, block));
            for (at, own) in overlaps {
                blocks.remove(&at);
                whole = (whole.0.min(at), Block { end: whole.1.end.max(own.end), is_blend: true });
            }
            blocks.insert(whole.0, whole.1);
            changed = true;
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_reused_unless_another_path_may_still_need_it() {
        let (arena, mut left) = (0x1000..0x2000, Blocks::default());
        let mut right = left.clone();
        let first = left.allocate(&arena, 100, 16).unwrap();
        left.free(first);
        assert_eq!(left.allocate(&arena, 100, 16), Some(first));
        let small = [(); 2].map(|()| right.allocate(&arena, 8, 16).unwrap());
        assert!(left.include(&right) && !left.include(&right));
        left.free(first);
        assert!(left.allocate(&arena, 8, 16).unwrap() > small[1] + 8);
        assert_eq!(left.allocate(&arena, 0x1000, 16), None);
    }
}
