//! Loads whose address depends on the input. Each becomes a tree of selects over the entries that it may read.

use super::{Choice, Shadow};
use crate::emulate::Memory;
use crate::ir::{Op, Value, mask};

/// The most places that an address of several unknown bytes may range over. Beyond that, it stays near this run's.
const MOST_ENTRIES: u64 = 1024;
const NEAR_ENTRIES: u64 = 256;

impl Shadow {
    /// `here` is what this run loads.
    pub(super) fn look_up(&mut self, memory: &mut Memory, address: Value, here: Value) -> Value {
        let (index, places) = match self.for_each_byte(address) {
            Some((byte, addresses)) => (byte, addresses),
            None => self.places_near(address),
        };
        let load = |place: Option<u64>| self.load_at(memory, place?, here.width());
        let entries: Vec<Option<Value>> = places.into_iter().map(load).collect();
        let result = self.choose(index, &entries).unwrap_or(here);
        if let (Some(term), true) = (result.term(), entries.iter().flatten().all(|entry| entry.is_constant()))
            && self.support(result).only.is_some()
            && self.input.contains(&index)
        {
            let bits = |byte: usize| entries[byte].map_or(0, |entry| entry.offset().wrapping_sub(result.offset()));
            self.tables.note(term, bits);
        }
        result
    }

    /// If `value` depends on one byte of the input: that byte, and the value for each that it may be.
    pub fn for_each_byte(&mut self, value: Value) -> Option<(Value, Vec<Option<u64>>)> {
        let byte = self.support(value).only.map(|index| self.input[usize::from(index)])?;
        let (term, facts) = (value.term()?, self.terms.facts(byte));
        let result = |(own, bits): (u64, &u64)| {
            facts.allows(own).then(|| bits.wrapping_add(value.offset()) & mask(value.width()))
        };
        Some((byte, (0..).zip(self.tables.of(&self.terms, term)).map(result).collect()))
    }

    /// An index, and the address that each of its values stands for.
    fn places_near(&mut self, address: Value) -> (Value, Vec<Option<u64>>) {
        let (facts, here) = (self.terms.facts(address), self.bits(address));
        let shift = facts.unknown_bits().trailing_zeros().min(8);
        let (first, count) = match (facts.max - facts.min) >> shift {
            last @ ..MOST_ENTRIES => (facts.min, last + 1),
            _ => (here.wrapping_sub((NEAR_ENTRIES / 2) << shift), NEAR_ENTRIES),
        };
        let index = self.terms.binary(Op::LShr, address.plus(first.wrapping_neg()), address.like(shift.into()));
        let is_near = self.terms.ult(index, index.like(count));
        self.note(is_near, Choice::Pin);
        let place = |index: u64| (index < count).then(|| first.wrapping_add(index << shift) & mask(address.width()));
        (index, (0..count.next_power_of_two()).map(place).collect())
    }

    /// The entry that the low bits of `index` pick. There are a power of two, and one that is `None` is never picked.
    fn choose(&mut self, index: Value, entries: &[Option<Value>]) -> Option<Value> {
        if let [only] = entries {
            return *only;
        }
        let (clear, set) = entries.split_at(entries.len() / 2);
        match (self.choose(index, set), self.choose(index, clear)) {
            (Some(if_set), Some(if_clear)) if if_set != if_clear => {
                let bit = self.terms.extract(index, clear.len().ilog2() as u8, 1);
                Some(self.terms.select(bit, if_set, if_clear))
            }
            (if_set, if_clear) => if_set.or(if_clear),
        }
    }
}
