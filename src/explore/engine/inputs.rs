//! The symbols that exist before the first instruction.

use crate::boundary::Boundary;
use crate::explore::evidence::live::Live;
use crate::explore::paths::symbols::{Source, Symbols};
use crate::ir::{Facts, Terms, Value, mask};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub struct Inputs {
    pub sp: Value,
    pub return_address: Value,
    pub parameters: Vec<Value>,
    /// By width: what a frame cell holds on a path that never touched it.
    pub unset: FxHashMap<u8, Value>,
    /// The real address of each weak import that was read, by the one that stands for it in the image.
    pub weak_imports: BTreeMap<u64, Value>,
}

/// A user-mode stack, far enough from both ends of its range that no offset carries into the known bits.
/// The low twelve bits are fixed, because protectors take parity and carry flags from stack addresses.
pub fn stack_facts(bits: u8) -> Facts {
    let (low, high) = if bits == 64 { (0x7ff0_1000_0000, 0x7fff_0000_0000) } else { (0x7100_0000, 0x7e00_0000) };
    let in_page = 0x810 - u64::from(bits / 8);
    let range = Facts::range(low, high, bits);
    range.intersect(Facts::bits(!in_page & 0xfff, in_page, bits)).unwrap_or(range)
}

impl Inputs {
    pub fn new(terms: &mut Terms, symbols: &mut Symbols, boundary: &Boundary, bits: u8) -> Inputs {
        let sp = terms.symbol(stack_facts(bits));
        let return_address = symbols.make(terms, Facts::unknown(bits), Source::Token { name: "the return address" });
        let widths = boundary.inputs.iter().map(|input| input.parameter.scalar.width(bits));
        let parameters = widths.map(|width| terms.symbol(Facts::unknown(width))).collect();
        Inputs { sp, return_address, parameters, unset: FxHashMap::default(), weak_imports: BTreeMap::new() }
    }
}

pub struct Thread {
    pub pointer: Value,
    pub cookie: Value,
    /// On Windows: the PEB, the array of each module's thread-local block, and this module's block.
    pub peb: Value,
    pub blocks: Value,
    pub block: Value,
}

impl Thread {
    pub fn new(terms: &mut Terms, symbols: &mut Symbols, bits: u8) -> Thread {
        let [pointer, peb, blocks, block] = [(); 4].map(|()| terms.symbol(Facts::range(1, mask(bits), bits)));
        let cookie = symbols.make(terms, Facts::unknown(bits), Source::Token { name: "the stack cookie" });
        Thread { pointer, cookie, peb, blocks, block }
    }

    pub fn is_used(&self, live: &Live) -> bool {
        [self.pointer, self.peb, self.blocks, self.block].into_iter().any(|symbol| live.has(symbol))
    }
}
