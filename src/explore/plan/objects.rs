//! Ranges of memory, each with the way that the engine treats it.

use std::ops::Range;

/// Memory with no class is what its place makes it: the frame and read-only data are tracked, and writable data is
/// real but may be presumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Class {
    /// Only this code uses it. It starts as loaded, and its stores are not effects.
    Private,
    /// As `Private`, but every path writes it before reading it.
    Scratch,
    /// It is tracked, and its stores are effects too, so that real memory is right wherever the engine loses track.
    Mirrored,
    /// It starts as loaded, and only this code's stores to its very address change it. They are effects.
    Constant,
    /// Writable data that has its loaded value in the result. It is still read as symbols, to see what it steers.
    ByteCode,
    /// Writable data that is no longer presumed, since it did not turn out to be byte code.
    Variable,
    /// Writable data that is known to change, and is never frozen.
    Changing,
    /// It would be tracked, but an index or a pointer that escapes can reach it.
    Real,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub range: Range<u64>,
    pub class: Class,
}

/// Sorted and disjoint. Neighbours of one class are one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Objects(Vec<Object>);

impl Objects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn ending_after(&self, address: u64) -> &[Object] {
        &self.0[self.0.partition_point(|object| object.range.end <= address)..]
    }

    #[inline]
    pub fn at(&self, address: u64) -> Option<&Object> {
        self.ending_after(address).first().filter(|object| object.range.start <= address)
    }

    #[inline]
    pub fn class_at(&self, address: u64) -> Option<Class> {
        self.at(address).map(|object| object.class)
    }

    #[inline]
    pub fn within(&self, range: &Range<u64>) -> impl Iterator<Item = &Object> {
        self.ending_after(range.start).iter().take_while(|object| object.range.start < range.end)
    }

    #[inline]
    pub fn overlaps(&self, range: &Range<u64>, class: Class) -> bool {
        self.within(range).any(|object| object.class == class)
    }

    #[inline]
    pub fn covers(&self, range: &Range<u64>, class: Class) -> bool {
        self.at(range.start).is_some_and(|object| object.class == class && range.end <= object.range.end)
    }

    pub fn ranges(&self, class: Class) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().filter(move |object| object.class == class).map(|object| object.range.clone())
    }

    /// Gives `class` to the bytes of `range` whose present class `may_replace` accepts. Returns whether any changed.
    pub fn assign(&mut self, range: Range<u64>, class: Class, may_replace: impl Fn(Class) -> bool) -> bool {
        let kept = self.within(&range).filter(|object| object.class == class || !may_replace(object.class));
        let (mut gaps, mut from) = (Vec::new(), range.start);
        for object in kept {
            gaps.push(from..object.range.start);
            from = object.range.end;
        }
        gaps.push(from..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps.iter().for_each(|gap| self.overwrite(gap.clone(), class));
        !gaps.is_empty()
    }

    fn overwrite(&mut self, mut range: Range<u64>, class: Class) {
        let first = self.0.partition_point(|object| object.range.end < range.start);
        let last = self.0.partition_point(|object| object.range.start <= range.end);
        let (mut before, mut after) = (None, None);
        for old in &self.0[first..last] {
            if old.class == class {
                range = range.start.min(old.range.start)..range.end.max(old.range.end);
                continue;
            }
            if old.range.start < range.start {
                before = Some(Object { range: old.range.start..range.start, class: old.class });
            }
            if old.range.end > range.end {
                after = Some(Object { range: range.end..old.range.end, class: old.class });
            }
        }
        self.0.splice(first..last, before.into_iter().chain([Object { range, class }]).chain(after));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_agree_with_an_array_of_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut objects, mut bytes) = (Objects::default(), [None; 24]);
            for _ in 0..8 {
                let (start, length) = (random.usize(..16), random.usize(..8));
                let class = [Class::Private, Class::Constant, Class::Real][random.usize(..3)];
                let before = bytes;
                let replaced = bytes[start..start + length].iter_mut().filter(|old| **old != Some(Class::Real));
                replaced.for_each(|byte| *byte = Some(class));
                let changed = objects.assign(start as u64..(start + length) as u64, class, |old| old != Class::Real);
                assert_eq!(changed, before != bytes);
                assert_eq!(std::array::from_fn(|at| objects.class_at(at as u64)), bytes);
                let runs = bytes.chunk_by(|a, b| a == b).filter(|run| run[0].is_some());
                assert_eq!(objects.0.len(), runs.count());
            }
        }
    }
}
