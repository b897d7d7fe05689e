//! Memory as bytes. An access at an unknown address becomes a choice among the places that it can reach.

use super::state::State;
use super::walk::Walk;
use crate::ir::{Op, Value};
use std::rc::Rc;

/// The most bytes that an unknown index may range over, in a load and in a store.
const WIDEST_LOAD: u64 = 1 << 15;
const WIDEST_STORE: u64 = 1 << 10;
/// How many selects deep an address is taken apart.
const DEEPEST_CHOICE: u32 = 6;
const UNBOUNDED: &str = "an address could not be bounded";

impl Walk<'_> {
    pub fn byte(&self, state: &State, address: u64) -> Value {
        state.memory.get(&address).copied().unwrap_or_else(|| Value::constant(self.program.initial(address).into(), 8))
    }

    fn load_at(&mut self, state: &State, address: u64, width: u8) -> Value {
        (1..u64::from(width / 8)).fold(self.byte(state, address), |low, offset| {
            let high = self.byte(state, address.wrapping_add(offset));
            self.terms.concat(high, low)
        })
    }

    pub fn load(&mut self, state: &mut State, address: Value, width: u8) -> Value {
        self.load_within(state, address, width, DEEPEST_CHOICE)
    }

    fn load_within(&mut self, state: &mut State, address: Value, width: u8, depth: u32) -> Value {
        if let Some(address) = address.as_constant() {
            return self.load_at(state, address, width);
        }
        if let Some(node) = self.terms.as_op(address.base(), Op::Select).filter(|_| depth > 0) {
            let [a, b] =
                [node[1], node[2]].map(|arm| self.load_within(state, arm.plus(address.offset()), width, depth - 1));
            return self.choose(node[0], a, b);
        }
        match self.reach(state, address, WIDEST_LOAD) {
            Some((first, last)) => {
                let bits = (u64::BITS - (last - first).leading_zeros()) as u8;
                self.look_up(state, (address.plus(first.wrapping_neg()), bits), (first, last), width)
            }
            None => Value::constant(0, width),
        }
    }

    /// A tree of selects on the low `bits` of the index.
    fn look_up(&mut self, state: &State, (index, bits): (Value, u8), (first, last): (u64, u64), width: u8) -> Value {
        let Some(bit) = bits.checked_sub(1) else {
            self.spend(1);
            return self.load_at(state, first, width);
        };
        let (facts, upper) = (self.terms.facts(index), first.saturating_add(1 << bit));
        if upper > last || facts.zeros >> bit & 1 == 1 {
            return self.look_up(state, (index, bit), (first, last), width);
        }
        let [set, clear] = [upper, first].map(|start| self.look_up(state, (index, bit), (start, last), width));
        let condition = self.terms.extract(index, bit, 1);
        self.choose(condition, set, clear)
    }

    /// The lowest and highest value of an address. If nothing bounds it, it is assumed to stay in its object.
    fn reach(&mut self, state: &mut State, address: Value, widest: u64) -> Option<(u64, u64)> {
        let facts = self.terms.facts(address);
        if facts.max - facts.min < widest {
            return Some((facts.min, facts.max));
        }
        let Some(object) = self.program.extent(address.offset()) else {
            self.lose(state, UNBOUNDED.into());
            return None;
        };
        let start = if object.end - object.start > widest { address.offset() } else { object.start };
        // Whole elements from the base, so that the index keeps its low zeros.
        let first = start + (address.offset() - start) % 8;
        let size = (object.end - first).min(widest);
        let is_inside = self.compare(Op::Ult, address.plus(first.wrapping_neg()), size);
        self.assume(state, is_inside);
        Some((first, first + size - 1))
    }

    pub fn store(&mut self, state: &mut State, address: Value, value: Value) {
        let Some((first, last)) = self.reach(state, address, WIDEST_STORE) else { return };
        let facts = self.terms.facts(address);
        self.spend((last - first) as usize);
        for place in (first..=last).filter(|&place| facts.allows(place)) {
            let is_here = self.compare(Op::Eq, address, place);
            for offset in 0..value.width() / 8 {
                let (at, new) = (place.wrapping_add(offset.into()), self.terms.extract(value, 8 * offset, 8));
                let byte = self.choose(is_here, new, self.byte(state, at));
                Rc::make_mut(&mut state.memory).insert(at, byte);
            }
        }
    }

    pub fn store_all(&mut self, state: &mut State, address: Value, bytes: &[Value]) {
        self.spend(bytes.len());
        (0..).zip(bytes).for_each(|(offset, &byte)| self.store(state, address.plus(offset), byte));
    }
}
