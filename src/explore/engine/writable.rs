//! Reading writable data that may be byte code.
//!
//! Writable data is read as a symbol whose value in the file is known. When such a symbol steers control,
//! that value is *presumed*, and the evidence is kept for the `constants` learner.

use super::attempt::Engine;
use super::stop::Stop;
use crate::explore::evidence::seen::{Read, is_near, note_site};
use crate::explore::learn::{Learner, constants};
use crate::explore::paths::symbols::Source;
use crate::explore::plan::{Class, Plan};
use crate::ir::{Facts, Value};
use crate::memory::span;
use std::ops::Range;

/// How many recent reads are remembered as possible operands.
const RECENT_READS: usize = 64;

/// What a presumed value is needed for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Branch,
    Jump,
    Address,
}

impl Engine<'_> {
    /// A load of writable data at a constant address, where the file has `in_file`.
    pub(super) fn load_writable(&mut self, address: u64, in_file: Value) -> Result<Value, Stop> {
        let (pointer, width) = (self.pointer(address), in_file.width());
        let is_written = self.seen.written.overlaps(&span(address, width));
        if let Some(stores) = self.seen.stores.get_mut(&address) {
            stores.is_read_back = true;
        }
        if is_written && let Some(value) = self.cached(pointer, width) {
            return Ok(value);
        }
        if !is_written {
            self.note_fetch(address)?;
        }
        let new = Read { width, bits: in_file.offset(), after: self.path.dispatched[0], ..Read::default() };
        let read = self.seen.reads.entry(address).or_insert(new);
        read.is_computed |= !self.cursor.has_fixed_address;
        read.is_before_stores |= !is_written;
        note_site(&mut read.sites, self.terms.origin);
        // A chain of tests may read its opcode anew for each, and each must be seen.
        let awaits_tests = !read.tested_at.is_empty() && !read.is_opcode() && !self.cursor.has_fixed_address;
        if width <= read.width && (read.is_settled || (read.is_presumed && !awaits_tests)) {
            if read.steers() {
                self.note_dispatch(address);
            }
            return Ok(self.traced_constant(address, in_file));
        }
        read.width = read.width.max(width);
        read.parents.append(&mut self.addressed_by);
        let symbol = self.load_real(pointer, pointer, width, Source::Global { address, bits: in_file.offset() });
        if self.recent_reads.len() == RECENT_READS {
            self.recent_reads.remove(0);
        }
        self.recent_reads.push(symbol);
        Ok(symbol)
    }

    /// A constant from the image. If a presumption gave its address, it is a symbol, to see where it goes.
    #[inline]
    pub(super) fn traced_constant(&mut self, address: u64, value: Value) -> Value {
        if self.addressed_by.is_empty() {
            return value;
        }
        let read = self.seen.reads.entry(address).or_default();
        read.parents.append(&mut self.addressed_by);
        let source = Source::Global { address, bits: value.offset() };
        let symbol = self.symbols.make(&mut self.terms, Facts::unknown(value.width()), source);
        self.seen.presumed.insert(symbol, value);
        symbol
    }

    fn note_dispatch(&mut self, address: u64) {
        if self.path.dispatched[0] != address {
            self.path.dispatched.rotate_right(1);
            self.path.dispatched[0] = address;
        }
    }

    fn may_try(&self, bytes: &Range<u64>) -> bool {
        !self.plan.stopped_presuming && !self.plan.bans(bytes)
    }

    pub(super) fn may_presume(&self, symbol: Value) -> bool {
        self.symbols.global(symbol).is_some_and(|(address, _)| {
            self.seen.presumed.contains_key(&symbol) || self.may_try(&span(address, symbol.width()))
        })
    }

    /// Presumes `symbols` for a use, and returns them with the operands that this reveals, each with its value.
    pub(super) fn presume_globals(&mut self, symbols: &[Value], used: Use) -> Vec<(Value, Value)> {
        let addresses: Vec<u64> = symbols.iter().filter_map(|&symbol| Some(self.symbols.global(symbol)?.0)).collect();
        let mut all = symbols.to_vec();
        if used == Use::Address {
            self.addressed_by.clone_from(&addresses);
        } else {
            for address in self.note_steering(&addresses, used) {
                let previous = self.path.dispatched.iter().copied().find(|&at| at != address && is_near(at, address));
                let between = previous.map_or(0..0, |previous| previous.min(address)..previous.max(address) + 1);
                let is_between = |symbol: &Value| {
                    self.symbols.global(*symbol).is_some_and(|(at, _)| at != address && between.contains(&at))
                };
                all.extend(
                    self.recent_reads.iter().copied().filter(is_between).filter(|&symbol| self.may_presume(symbol)),
                );
                self.note_dispatch(address);
            }
        }
        self.recent_reads.retain(|symbol| !all.contains(symbol) || (used == Use::Branch && symbols.contains(symbol)));
        all.into_iter().filter_map(|symbol| Some((symbol, self.presume_loaded(symbol)?))).collect()
    }

    /// Presumes that writable data has its value from the file, and returns that.
    pub(super) fn presume_loaded(&mut self, symbol: Value) -> Option<Value> {
        let (address, value) = self.symbols.global(symbol)?;
        self.seen.presumed.insert(symbol, value);
        self.seen.reads.entry(address).or_default().is_presumed = true;
        Some(value)
    }

    /// Records that these reads, and those that addressed them, steer here. Returns them all.
    fn note_steering(&mut self, addresses: &[u64], used: Use) -> Vec<u64> {
        let parents =
            addresses.iter().filter_map(|address| self.seen.reads.get(address)).filter_map(|read| read.parents.last());
        let all: Vec<u64> = parents.chain(addresses).copied().collect();
        for address in &all {
            let read = self.seen.reads.entry(*address).or_default();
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
        let read = self.seen.reads.entry(address).or_default();
        (read.width, read.is_presumed) = (read.width.max(width), true);
    }

    /// Restarts if the data that a stuck jump needs is trusted after all.
    pub(super) fn reprieve(&mut self, target: Value) -> Result<(), Stop> {
        let lessons = constants::reprieve(&self.evidence(), target);
        if lessons.is_empty() { Ok(()) } else { Err(Stop::Restart(Learner::Constants, lessons)) }
    }

    /// The constant that a symbol stands for in the result, if any. `plan` has this attempt's byte code confirmed.
    pub(super) fn final_value(&self, plan: &Plan, symbol: Value) -> Option<Value> {
        let is_frozen = |at| matches!(plan.memory.class_at(at), Some(Class::ByteCode | Class::Constant));
        let confirmed = self.symbols.global(symbol).filter(|&(address, _)| is_frozen(address));
        self.seen.presumed.get(&symbol).copied().or(confirmed.map(|(_, value)| value))
    }
}
