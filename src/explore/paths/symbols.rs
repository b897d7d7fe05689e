//! What each symbol stands for.

use super::graph::Point;
use super::state::Location;
use crate::effort::{self, Work};
use crate::ir::{BlockId, Facts, Op, TermId, Terms, Value};
use crate::memory::Cells;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;

/// Added to the distance in a phi of frame addresses, so that it is positive whichever way the pointer walks.
pub const DISTANCE_BIAS: u64 = 1 << 24;

pub enum Source {
    /// A register or stack slot that the calling convention leaves undefined.
    Undefined {
        name: String,
    },
    /// The return address or the stack cookie: never fixed, as it is only meant to be compared or jumped to.
    Token {
        name: &'static str,
    },
    Phi(Phi),
    /// Writable data, read at a constant address while it still had its value from the file.
    /// Also a constant whose address came from such data, so that dispatch through a table can be traced back.
    Global {
        address: u64,
        bits: u64,
    },
    /// Read from the image at a computed address. `stored` is what the path had written there by then.
    Table {
        address: Value,
        stored: Cells,
    },
    /// Read from any other address.
    Memory {
        address: Value,
    },
}

pub struct Phi {
    pub block: BlockId,
    pub point: Point,
    pub location: Location,
    /// The location holds a frame address, and the symbol is only its distance from the stack pointer.
    pub is_distance: bool,
    /// The first few different inputs. They outlive their edges, as evidence for blame.
    pub samples: Vec<Value>,
    /// The conditions that this phi alone decided, by the value that they compare.
    pub tests: Vec<(Value, Value)>,
}

/// Symbols with no entry are inputs: parameters, addresses of objects, and results of calls.
#[derive(Default)]
pub struct Symbols {
    sources: FxHashMap<TermId, Source>,
    /// The values worked out so far for `Evidence::typical`, by its round and depth. A hash's terms form long chains.
    pub typical: RefCell<FxHashMap<(usize, u32), FxHashMap<TermId, u64>>>,
}

/// The symbols that a value depends on, through the addresses of loads too.
#[derive(Default)]
pub struct Leaves {
    /// Each with whether it was reached through the address of a load.
    pub found: Vec<(Value, bool)>,
    /// The walk was cut short, so there may be more.
    pub partial: bool,
}

/// Whether a walk goes into one-bit values. What lies below one can only choose between two outcomes.
#[derive(Clone, Copy, PartialEq)]
pub enum Conditions {
    Follow,
    Skip,
}

/// Control values are shallow. A value that is deeper than this is data.
const MOST_VISITED: usize = 600;

impl Symbols {
    pub fn make(&mut self, terms: &mut Terms, facts: Facts, source: Source) -> Value {
        let symbol = terms.symbol(facts);
        self.sources.extend(symbol.term().map(|term| (term, source)));
        symbol
    }

    pub fn source(&self, symbol: Value) -> Option<&Source> {
        self.sources.get(&symbol.term()?)
    }

    pub fn phi(&self, symbol: Value) -> Option<&Phi> {
        match self.source(symbol)? {
            Source::Phi(phi) => Some(phi),
            _ => None,
        }
    }

    pub fn phi_mut(&mut self, symbol: Value) -> Option<&mut Phi> {
        match self.sources.get_mut(&symbol.term()?)? {
            Source::Phi(phi) => Some(phi),
            _ => None,
        }
    }

    /// For a read of writable data: its address, and its value as loaded.
    pub fn global(&self, symbol: Value) -> Option<(u64, Value)> {
        match self.source(symbol)? {
            &Source::Global { address, bits } => Some((address, symbol.like(bits))),
            _ => None,
        }
    }

    pub fn is_undefined(&self, value: Value) -> bool {
        matches!(self.source(value), Some(Source::Undefined { .. }))
    }

    pub fn leaves(&self, terms: &Terms, root: Value, conditions: Conditions) -> Leaves {
        let (mut leaves, mut seen) = (Leaves::default(), FxHashSet::default());
        let mut pending = std::collections::VecDeque::from([(root, false)]);
        while let Some((value, fetched)) = pending.pop_front() {
            let Some(term) = value.term().filter(|&term| seen.insert(term)) else { continue };
            if seen.len() > MOST_VISITED {
                leaves.partial = true;
                break;
            }
            let two_valued = || terms.facts(value.base()).unknown_bits().count_ones() <= 1;
            if conditions == Conditions::Skip && value != root && two_valued() {
                continue;
            }
            match (terms.node(term), self.sources.get(&term)) {
                (Some(node), _) => pending.extend(node.iter().map(|&operand| (operand, fetched))),
                (None, source) => {
                    leaves.found.push((value.base(), fetched));
                    if let Some(Source::Table { address, .. } | Source::Memory { address }) = source {
                        pending.push_back((*address, true));
                    }
                }
            }
        }
        effort::spend(Work::VisitedTerm, seen.len());
        leaves
    }
}

/// `condition` without its negations, and whether there was an odd number of them.
pub fn strip_not(terms: &Terms, condition: Value) -> (Value, bool) {
    terms.as_op(condition, Op::Not).map_or((condition, false), |node| (node[0], true))
}
