//! Telling byte code in writable data from real globals.
//!
//! Writable data is read as a symbol whose value in the file is known. When such a symbol steers control,
//! that value is *presumed*, on trial. After the pass, a presumption stands only if it lies in a range
//! that dispatch walked through. Otherwise the address is banned and the pass is repeated.

use super::Explorer;
use super::run::Stop;
use super::symbols::Source;
use crate::ir::{Facts, Value};
use crate::memory::{Extents, span};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The furthest that one virtual instruction's bytes lie from its opcode.
const LONGEST_INSTRUCTION: u64 = 256;
/// How many opcodes make byte code, and at how many sites a value must be tested to count as an opcode.
const FEWEST_OPCODES: usize = 3;
const FEWEST_TESTS: usize = 3;
/// How many recent reads are remembered as possible operands.
const RECENT_READS: usize = 64;
/// Passes after which nothing more is presumed on trial.
const MOST_TRIALS: u32 = 10;

/// What is known of the reads at one address.
#[derive(Default)]
struct Read {
    width: u8,
    site: u64,
    is_computed: bool,
    is_presumed: bool,
    bits: u64,
    /// The last opcode on the path before it.
    after: u64,
    /// The reads that gave this one its address, and those that steered the same jump.
    parents: Vec<u64>,
    partners: Vec<u64>,
    tested_at: Vec<u64>,
    steers_jump: bool,
}

#[derive(Default)]
pub struct Bytecode {
    reads: FxHashMap<u64, Read>,
    /// Symbols not presumed yet, which the next opcode may show to be operands.
    recent: Vec<Value>,
    /// The reads that have just been presumed to give the current instruction an address.
    addressed_by: Vec<u64>,
    /// The ranges that the last review confirmed.
    pub confirmed: Extents,
}

/// What a presumed value is needed for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Branch,
    Jump,
    Address,
}

fn is_near(a: u64, b: u64) -> bool {
    a.abs_diff(b) <= LONGEST_INSTRUCTION
}

impl Read {
    fn steers(&self) -> bool {
        self.steers_jump || !self.tested_at.is_empty()
    }

    fn is_opcode(&self) -> bool {
        self.steers_jump || self.tested_at.len() >= FEWEST_TESTS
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
        let new = Read {
            width,
            site: self.terms.origin,
            bits: in_file.offset(),
            after: self.path.dispatched[0],
            ..Read::default()
        };
        let read = self.bytecode.reads.entry(address).or_insert(new);
        read.is_computed |= !self.cursor.has_fixed_address;
        if read.is_presumed && width <= read.width {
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

    fn global(&self, symbol: Value) -> Option<(u64, Value)> {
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
        let replacements: Vec<_> = all.iter().filter_map(|&symbol| Some((symbol, self.global(symbol)?))).collect();
        for &(symbol, (address, value)) in &replacements {
            self.presumed.insert(symbol, value);
            self.bytecode.reads.entry(address).or_default().is_presumed = true;
        }
        self.bytecode
            .recent
            .retain(|symbol| !all.contains(symbol) || (used == Use::Branch && symbols.contains(symbol)));
        replacements.into_iter().map(|(symbol, (_, value))| (symbol, value)).collect()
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

    /// The ranges in which enough opcodes follow each other.
    fn walked_ranges(&self, reads: &[(u64, &Read)]) -> Extents {
        let mut opcode_sites: Vec<u64> =
            reads.iter().filter(|(_, read)| read.is_opcode()).map(|(_, read)| read.site).collect();
        opcode_sites.sort_unstable();
        let is_opcode =
            |read: &Read| read.is_computed && read.steers() && opcode_sites.binary_search(&read.site).is_ok();
        let opcodes: Vec<_> = reads.iter().filter(|(_, read)| is_opcode(read)).collect();
        let symbol = |address| self.image.symbol_at(address).map(|symbol| symbol.address);
        let clusters = opcodes.chunk_by(|a, b| is_near(a.0, b.0) && symbol(a.0) == symbol(b.0));
        let walked = clusters.filter(|cluster| cluster.len() >= FEWEST_OPCODES);
        let mut ranges: Extents = walked
            .map(|cluster| cluster[0].0..span(cluster[cluster.len() - 1].0, cluster[cluster.len() - 1].1.width).end)
            .collect();
        // A virtual jump may land on a short stretch, far from the rest of the same variable or read by the same site.
        let sites: Vec<u64> =
            opcodes.iter().filter(|(at, _)| ranges.contains(*at)).map(|(_, read)| read.site).collect();
        for (address, read) in opcodes {
            if sites.contains(&read.site) && ranges.contains(read.after) && !self.written.contains(*address) {
                ranges.insert(span(*address, read.width));
            }
        }
        ranges
    }

    /// Whether a read outside the walked ranges still belongs to the byte code.
    fn is_fringe(&self, address: u64, read: &Read, walked: &Extents) -> bool {
        let symbol =
            |address| self.image.symbol_at(address).filter(|symbol| symbol.size > 0).map(|symbol| symbol.address);
        let is_in_same_variable =
            symbol(address).is_some() && walked.ranges().iter().any(|range| symbol(range.start) == symbol(address));
        // The outermost instruction ends a path, so what it reads beside itself can only be its operands.
        let is_outermost = |range: &Range<u64>| {
            let end = self.bytecode.reads.get(&read.after).map_or(0, |opcode| span(read.after, opcode.width).end);
            if address > read.after {
                end == range.end
            } else {
                read.after == range.start && !self.was_walked_upward(range)
            }
        };
        let is_last_operand =
            read.is_computed && is_near(address, read.after) && walked.around(read.after).is_some_and(is_outermost);
        // A compiler may read the first opcode at its constant address, and its operands come before any other opcode.
        let opens = |at: u64| {
            let next = walked.ranges().iter().find(|range| range.start > at && is_near(range.start, at));
            next.and_then(|range| self.bytecode.reads.get(&range.start)).is_some_and(|next| {
                let first = self.bytecode.reads.get(&at);
                first.is_some_and(|first| first.width == next.width && self.is_dispatched_like(first, walked))
            })
        };
        let is_first = opens(address) || (address > read.after && is_near(address, read.after) && opens(read.after));
        let points_in = read.width == self.bits
            && walked.ranges().iter().any(|range| is_near(read.bits, range.start) || range.contains(&read.bits));
        let is_key = read.partners.iter().any(|&partner| walked.contains(partner));
        (is_in_same_variable || is_last_operand || is_first || (read.is_presumed && (points_in || is_key)))
            && !self.written.overlaps(&span(address, read.width))
    }

    fn was_walked_upward(&self, range: &Range<u64>) -> bool {
        let inside = self.bytecode.reads.iter().filter(|(at, read)| range.contains(at) && range.contains(&read.after));
        inside.map(|(&at, read)| i64::from(at > read.after) - i64::from(at < read.after)).sum::<i64>() > 0
    }

    fn is_dispatched_like(&self, read: &Read, walked: &Extents) -> bool {
        let shares_a_test =
            |other: &Read| other.is_opcode() && other.tested_at.iter().any(|site| read.tested_at.contains(site));
        read.is_opcode() || self.bytecode.reads.iter().any(|(&at, other)| walked.contains(at) && shares_a_test(other))
    }

    /// Confirms or bans every presumption, and presumes the operands that never steered anything.
    pub(super) fn review_bytecode(&mut self) {
        let is_on_trial = |address: u64| !self.is_tracked(address);
        let mut reads: Vec<_> =
            self.bytecode.reads.iter().filter(|(at, _)| is_on_trial(**at)).map(|(&at, read)| (at, read)).collect();
        reads.sort_unstable_by_key(|&(address, _)| address);
        let walked = self.walked_ranges(&reads);
        let (mut confirmed, mut banned) = (walked.clone(), Vec::new());
        for &(address, read) in &reads {
            let bytes = span(address, read.width);
            if walked.contains(address) || (!walked.ranges().is_empty() && self.is_fringe(address, read, &walked)) {
                confirmed.insert(bytes);
            } else if read.is_presumed {
                banned.push(bytes);
            }
        }
        // Byte code that rewrites itself must be tracked from the start, or a merge would forget the change.
        let is_rewritten = confirmed.ranges().iter().any(|range| self.written.overlaps(range));
        self.wants_new_pass |= is_rewritten || !banned.is_empty();
        if is_rewritten {
            confirmed.ranges().iter().for_each(|range| _ = self.lessons.pinned.insert(range.clone()));
        }
        banned.into_iter().for_each(|bytes| _ = self.lessons.banned.insert(bytes));
        self.bytecode.confirmed = confirmed;
    }

    /// The constant that a symbol stands for in the result, if any.
    pub(super) fn final_value(&self, symbol: Value) -> Option<Value> {
        let confirmed = self.global(symbol).filter(|(address, _)| self.bytecode.confirmed.contains(*address));
        self.presumed.get(&symbol).copied().or(confirmed.map(|(_, value)| value))
    }
}
