//! Terms that are computed from one unknown byte, as tables of their bits for each value of it.

use super::{TermId, Terms, Value, mask};
use rustc_hash::FxHashMap;

pub type ByteTable = [u64; 256];

#[derive(Clone, Default)]
pub struct ByteTables(FxHashMap<TermId, Box<ByteTable>>);

impl ByteTables {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Saves working out a table that is known already.
    pub fn note(&mut self, term: TermId, bits: impl Fn(usize) -> u64) {
        self.0.entry(term).or_insert_with(|| Box::new(std::array::from_fn(bits)));
    }

    /// `root` must have just one symbol under it, of at most eight bits.
    pub fn of(&mut self, terms: &Terms, root: TermId) -> &ByteTable {
        let (tables, mut pending) = (&mut self.0, vec![root]);
        while let Some(term) = pending.pop() {
            if tables.contains_key(&term) {
                continue;
            }
            let node = terms.node(term);
            let operands = node.into_iter().flat_map(|node| node.iter()).filter_map(|operand| operand.term());
            let missing: Vec<TermId> = operands.filter(|operand| !tables.contains_key(operand)).collect();
            if !missing.is_empty() {
                pending.push(term);
                pending.extend(missing);
                continue;
            }
            let of = |operand: Value, byte: usize| {
                let base = operand.term().map_or(0, |term| tables[&term][byte]);
                base.wrapping_add(operand.offset()) & mask(operand.width())
            };
            let table = std::array::from_fn(|byte| node.map_or(byte as u64, |node| node.fold(|it| of(it, byte))));
            tables.insert(term, Box::new(table));
        }
        &tables[&root]
    }
}
