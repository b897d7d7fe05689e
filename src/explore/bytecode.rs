//! Reading writable data that may be byte code.
//!
//! Writable data is read as a symbol whose value in the file is known. When such a symbol steers control,
//! that value is *presumed*, on trial, and the evidence is kept for `verdict`.

use super::Explorer;
use super::run::Stop;
use super::symbols::{Conditions, Source};
use crate::ir::{Facts, Value};
use crate::memory::span;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The furthest that one virtual instruction's bytes lie from its opcode.
const LONGEST_INSTRUCTION: u64 = 256;
/// At how many sites a value must be tested to count as an opcode, or read to count as the interpreter's own.
pub const FEWEST_SITES: usize = 3;
/// How many recent reads are remembered as possible operands.
const RECENT_READS: usize = 64;
/// Passes after which nothing more is presumed on trial.
const MOST_TRIALS: u32 = 10;

/// What is known of the reads at one address.
#[derive(Clone, Default)]
pub struct Read {
    pub width: u8,
    /// The first few instructions that read it.
    pub sites: Vec<u64>,
    pub is_computed: bool,
    pub is_presumed: bool,
    /// An earlier pass confirmed it, and it needs no more evidence.
    pub is_settled: bool,
    pub bits: u64,
    /// The last opcode on the path before it.
    pub after: u64,
    /// The reads that gave this one its address, and those that steered the same jump.
    pub parents: Vec<u64>,
    pub partners: Vec<u64>,
    pub tested_at: Vec<u64>,
    steers_jump: bool,
}

#[derive(Default)]
pub struct Bytecode {
    pub reads: FxHashMap<u64, Read>,
    /// Symbols not presumed yet, which the next opcode may show to be operands.
    recent: Vec<Value>,
    /// The reads that have just been presumed to give the current instruction an address.
    addressed_by: Vec<u64>,
}

/// What a presumed value is needed for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Branch,
    Jump,
    Address,
}

pub fn is_near(a: u64, b: u64) -> bool {
    a.abs_diff(b) <= LONGEST_INSTRUCTION
}

impl Bytecode {
    pub fn knowing(reads: FxHashMap<u64, Read>) -> Bytecode {
        Bytecode { reads, ..Bytecode::default() }
    }
}

impl Read {
    pub fn steers(&self) -> bool {
        self.steers_jump || !self.tested_at.is_empty()
    }

    pub fn is_opcode(&self) -> bool {
        self.steers_jump || self.tested_at.len() >= FEWEST_SITES
    }
}

impl Explorer<'_> {
    /// A load of writable data at a constant address, where the file has `in_file`.
    pub(super) fn load_writable(&mut self, address: u64, in_file: Value) -> Result<Value, Stop> {
        let (pointer, width) = (self.pointer(address), in_file.width());
        let is_written = self.written.overlaps(&span(address, width));
        if is_written && let Some(value) = self.cached(pointer, width) {
            return Ok(value);
        }
        if !is_written {
            self.note_fetch(address)?;
        }
        let new = Read { width, bits: in_file.offset(), after: self.path.dispatched[0], ..Read::default() };
        let read = self.bytecode.reads.entry(address).or_insert(new);
        read.is_computed |= !self.cursor.has_fixed_address;
        if read.sites.len() < FEWEST_SITES && !read.sites.contains(&self.terms.origin) {
            read.sites.push(self.terms.origin);
        }
        // A chain of tests may read its opcode anew for each, and each must be seen.
        let awaits_tests = !read.tested_at.is_empty() && !read.is_opcode() && !self.cursor.has_fixed_address;
        if width <= read.width && (read.is_settled || (read.is_presumed && !awaits_tests)) {
            if read.steers() {
                self.note_dispatch(address);
            }
            return Ok(self.traced_constant(address, in_file));
        }
        read.width = read.width.max(width);
        read.parents.append(&mut self.bytecode.addressed_by);
        let symbol = self.load_real(pointer, pointer, width, Source::Global { address, bits: in_file.offset() });
        if self.bytecode.recent.len() == RECENT_READS {
            self.bytecode.recent.remove(0);
        }
        self.bytecode.recent.push(symbol);
        Ok(symbol)
    }

    /// A constant from the image. If a presumption gave its address, it is a symbol, to see where it goes.
    #[inline]
    pub(super) fn traced_constant(&mut self, address: u64, value: Value) -> Value {
        if self.bytecode.addressed_by.is_empty() {
            return value;
        }
        let read = self.bytecode.reads.entry(address).or_default();
        read.parents.append(&mut self.bytecode.addressed_by);
        let source = Source::Global { address, bits: value.offset() };
        let symbol = self.symbols.make(&mut self.terms, Facts::unknown(value.width()), source);
        self.presumed.insert(symbol, value);
        symbol
    }

    fn note_dispatch(&mut self, address: u64) {
        if self.path.dispatched[0] != address {
            self.path.dispatched.rotate_right(1);
            self.path.dispatched[0] = address;
        }
    }

    pub(super) fn global(&self, symbol: Value) -> Option<(u64, Value)> {
        match self.symbols.source(symbol)? {
            &Source::Global { address, bits } => Some((address, symbol.like(bits))),
            _ => None,
        }
    }

    fn may_try(&self, bytes: &Range<u64>) -> bool {
        self.lessons.passes < MOST_TRIALS && !self.lessons.banned.overlaps(bytes)
    }

    pub(super) fn may_presume(&self, symbol: Value) -> bool {
        self.global(symbol).is_some_and(|(address, _)| {
            self.presumed.contains_key(&symbol) || self.may_try(&span(address, symbol.width()))
        })
    }

    /// Whether `symbol` was read beside an opcode, so that it is worth presuming even among real inputs.
    pub(super) fn looks_like_operand(&self, symbol: Value) -> bool {
        let read = self.global(symbol).and_then(|(address, _)| Some((address, self.bytecode.reads.get(&address)?)));
        self.presumed.contains_key(&symbol)
            || read.is_some_and(|(address, read)| {
                read.is_presumed
                    || (read.is_computed && self.path.dispatched.iter().any(|&at| at != 0 && is_near(at, address)))
            })
    }

    /// Presumes `symbols` for a use, and returns them with the operands that this reveals, each with its value.
    pub(super) fn presume_globals(&mut self, symbols: &[Value], used: Use) -> Vec<(Value, Value)> {
        let addresses: Vec<u64> = symbols.iter().filter_map(|&symbol| Some(self.global(symbol)?.0)).collect();
        let mut all = symbols.to_vec();
        if used == Use::Address {
            self.bytecode.addressed_by.clone_from(&addresses);
        } else {
            for address in self.note_steering(&addresses, used) {
                let previous = self.path.dispatched.iter().copied().find(|&at| at != address && is_near(at, address));
                let between = previous.map_or(0..0, |previous| previous.min(address)..previous.max(address) + 1);
                let is_between =
                    |symbol: &Value| self.global(*symbol).is_some_and(|(at, _)| at != address && between.contains(&at));
                all.extend(
                    self.bytecode.recent.iter().copied().filter(is_between).filter(|&symbol| self.may_presume(symbol)),
                );
                self.note_dispatch(address);
            }
        }
        self.bytecode
            .recent
            .retain(|symbol| !all.contains(symbol) || (used == Use::Branch && symbols.contains(symbol)));
        all.into_iter().filter_map(|symbol| Some((symbol, self.put_on_trial(symbol)?))).collect()
    }

    /// Presumes that writable data has its value from the file, and returns that.
    pub(super) fn put_on_trial(&mut self, symbol: Value) -> Option<Value> {
        let (address, value) = self.global(symbol)?;
        self.presumed.insert(symbol, value);
        self.bytecode.reads.entry(address).or_default().is_presumed = true;
        Some(value)
    }

    /// Records that these reads, and those that addressed them, steer here. Returns them all.
    fn note_steering(&mut self, addresses: &[u64], used: Use) -> Vec<u64> {
        let parents = addresses
            .iter()
            .filter_map(|address| self.bytecode.reads.get(address))
            .filter_map(|read| read.parents.last());
        let all: Vec<u64> = parents.chain(addresses).copied().collect();
        for address in &all {
            let read = self.bytecode.reads.entry(*address).or_default();
            read.steers_jump |= used == Use::Jump;
            if used == Use::Jump {
                read.partners = addresses.to_vec();
            } else if !read.tested_at.contains(&self.terms.origin) {
                read.tested_at.push(self.terms.origin);
            }
        }
        all
    }

    /// Presumes an entry of a writable table that a many-way jump reads.
    pub(super) fn presume_entry(&mut self, address: u64, width: u8) {
        let read = self.bytecode.reads.entry(address).or_default();
        (read.width, read.is_presumed) = (read.width.max(width), true);
    }

    /// Trusts banned data after all, if an interpreter's jump has no other way on: the data under its target,
    /// or else the data that made paths fork and that the function only reads.
    pub(super) fn reprieve(&mut self, target: Value) -> Result<(), Stop> {
        let banned_under = |root| {
            let leaves = self.symbols.leaves(&self.terms, root, Conditions::Follow).found.into_iter();
            let globals = leaves.filter_map(|(leaf, _)| Some(span(self.global(leaf)?.0, leaf.width())));
            globals.filter(|bytes| self.lessons.banned.overlaps(bytes))
        };
        let mut banned: Vec<_> = banned_under(target).collect();
        if banned.is_empty() {
            let forks = self.graph.blocks().filter_map(|(_, block)| block.body.exit.as_ref()?.value().copied());
            banned.extend(forks.flat_map(banned_under).filter(|bytes| !self.written.overlaps(bytes)));
        }
        banned.retain(|bytes| !self.lessons.pinned.covers(bytes));
        if self.lessons.confirmed.ranges().is_empty() || banned.is_empty() {
            return Ok(());
        }
        banned.into_iter().for_each(|bytes| _ = self.lessons.pinned.insert(bytes));
        Err(Stop::NewPass)
    }

    /// The constant that a symbol stands for in the result, if any.
    pub(super) fn final_value(&self, symbol: Value) -> Option<Value> {
        let confirmed = self.global(symbol).filter(|(address, _)| self.lessons.confirmed.contains(*address));
        self.presumed.get(&symbol).copied().or(confirmed.map(|(_, value)| value))
    }
}
