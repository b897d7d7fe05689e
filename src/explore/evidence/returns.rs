//! What is known of the calls and returns of byte code whose stack is real memory.

use crate::ir::{Terms, Value};
use std::collections::BTreeSet;

/// The addresses that a path read last from the image, latest first.
pub type Fetches = [u64; 4];

/// A return address lies at most this far past something that its call has fetched.
const LONGEST_CALL: u64 = 16;

#[derive(Default)]
pub struct Returns {
    /// The x86 instructions that have fetched an opcode through a popped value.
    pub fetchers: BTreeSet<u64>,
    /// The constants stored to real memory, each with what had been fetched by then.
    pub pushed: BTreeSet<(Value, Fetches)>,
}

/// A return that has tried every site known at the time.
pub struct Return {
    /// Of the next opcode.
    pub address: Value,
    pub popped: Value,
    pub sites: Vec<Value>,
}

impl Returns {
    /// The pushed constants that, as `popped`, put `address` just after the code that pushed them. Each comes with
    /// that address.
    pub fn sites(&self, terms: &Terms, address: Value, popped: Value) -> BTreeSet<(Value, u64)> {
        let site = |&(pushed, fetches): &(Value, Fetches)| {
            let place = terms.evaluate(address, |_| pushed.offset());
            let is_next = fetches.iter().any(|&fetch| (1..=LONGEST_CALL).contains(&place.wrapping_sub(fetch)));
            is_next.then_some((pushed, place))
        };
        self.pushed.iter().filter(|(pushed, _)| pushed.width() == popped.width()).filter_map(site).collect()
    }
}
