//! Sets of addresses, as ranges.

use std::ops::Range;

/// Sorted ranges, of which no two touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extents(Vec<Range<u64>>);

impl Extents {
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.0
    }

    #[inline]
    fn first_ending_after(&self, address: u64) -> Option<&Range<u64>> {
        self.0.get(self.0.partition_point(|range| range.end <= address))
    }

    /// The range that holds `address`.
    #[inline]
    pub fn around(&self, address: u64) -> Option<&Range<u64>> {
        self.first_ending_after(address).filter(|range| range.start <= address)
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        self.around(address).is_some()
    }

    #[inline]
    pub fn covers(&self, wanted: &Range<u64>) -> bool {
        self.around(wanted.start).is_some_and(|range| wanted.end <= range.end)
    }

    #[inline]
    pub fn overlaps(&self, wanted: &Range<u64>) -> bool {
        self.first_ending_after(wanted.start).is_some_and(|range| range.start < wanted.end)
    }

    /// The parts of the set that lie in `wanted`.
    pub fn within(&self, wanted: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let rest = &self.0[self.0.partition_point(|range| range.end <= wanted.start)..];
        let inside = rest.iter().take_while(|range| range.start < wanted.end);
        inside.map(|range| range.start.max(wanted.start)..range.end.min(wanted.end))
    }

    /// Returns whether the set grew.
    pub fn include(&mut self, other: &Extents) -> bool {
        other.0.iter().fold(false, |grew, range| grew | self.insert(range.clone()))
    }

    /// Returns whether the set grew.
    pub fn insert(&mut self, mut new: Range<u64>) -> bool {
        if new.is_empty() || self.covers(&new) {
            return false;
        }
        let first = self.0.partition_point(|range| range.end < new.start);
        let last = self.0.partition_point(|range| range.start <= new.end);
        if first < last {
            new = new.start.min(self.0[first].start)..new.end.max(self.0[last - 1].end);
        }
        self.0.splice(first..last, [new]);
        true
    }
}

impl FromIterator<Range<u64>> for Extents {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Extents {
        let mut extents = Extents::default();
        for range in ranges {
            extents.insert(range);
        }
        extents
    }
}

/// The bytes of an access of `width` bits.
#[inline]
pub fn span(address: u64, width: u8) -> Range<u64> {
    address..address.saturating_add(u64::from(width / 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_become_one() {
        let mut extents: Extents = [10..20, 40..50, 20..24, 60..70].into_iter().collect();
        assert_eq!(extents.ranges(), [10..24, 40..50, 60..70]);
        assert!(!extents.insert(12..24));
        assert!(extents.insert(45..60));
        assert_eq!(extents.ranges(), [10..24, 40..70]);
        assert!(extents.overlaps(&(23..40)) && !extents.overlaps(&(24..40)) && !extents.covers(&(23..25)));
    }
}
