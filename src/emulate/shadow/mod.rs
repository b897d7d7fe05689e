//! Follows the input through one concrete run, and records each decision that depends on it.
//!
//! Memory and the models keep their numbers. Beside them, the shadow keeps a term for whatever was computed from the
//! input, so an interpreter's own work leaves nothing behind. It may lose track, or pin a value to what it was in this
//! run: what it records is a guide to another input, never a proof.

mod library;
mod tables;

use super::Memory;
use crate::ir::{ByteTables, Facts, Terms, Value, mask};
use crate::memory::Cells;
use crate::x86::{Cpu, Slot};
use rustc_hash::FxHashSet;
use std::ops::RangeInclusive;

/// Past these, the rest of the run is only concrete.
const MOST_TERMS: usize = 1_000_000;
const MOST_TABLES: usize = 1 << 16;
const MOST_DECISIONS: usize = 1 << 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Branch,
    /// Where an indirect jump went.
    Jump(Value),
    /// Where a store went, which is how code with no jumps decides.
    Place,
    /// A value that the shadow could not follow otherwise.
    Pin,
}

#[derive(Clone)]
pub struct Decision {
    /// A condition that is true in this run.
    pub holds: Value,
    pub address: u64,
    pub choice: Choice,
}

/// The bytes of the input that a term is computed from.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Support {
    /// A bit for each, at its index modulo 128.
    pub bits: u128,
    /// The index, if there is only one.
    pub only: Option<u16>,
}

#[derive(Clone)]
pub struct Shadow {
    pub terms: Terms,
    /// For each byte of the input, a symbol or a constant.
    pub input: Vec<Value>,
    pub decisions: Vec<Decision>,
    /// The instruction being run.
    pub(super) address: u64,
    /// For each term: its bits in this run, and its support.
    known: Vec<(u64, Support)>,
    decided: FxHashSet<Value>,
    /// Only cells that are not constant. One that no longer agrees with memory is stale.
    cells: Cells,
    tables: ByteTables,
    /// The registers that were terms when the run last halted.
    registers: Vec<(Slot, Value)>,
    /// Whether any of the input has entered the program.
    has_begun: bool,
    is_on_stdin: bool,
    call: library::Call,
}

impl Shadow {
    /// The bytes that `is_free` are unknowns within `range`.
    pub fn new(input: &[u8], range: &RangeInclusive<u8>, is_free: impl Fn(usize) -> bool) -> Shadow {
        let (mut terms, facts) = (Terms::default(), Facts::range((*range.start()).into(), (*range.end()).into(), 8));
        let mut known = vec![Default::default(); terms.count()];
        let byte = |(index, &byte): (usize, &u8)| {
            if !is_free(index) || !range.contains(&byte) {
                return Value::constant(byte.into(), 8);
            }
            known.push((byte.into(), Support { bits: 1 << (index % 128), only: Some(index as u16) }));
            terms.symbol(facts)
        };
        let input = input.iter().enumerate().map(byte).collect();
        let (decisions, decided, cells, tables, registers, call) = Default::default();
        Shadow {
            terms,
            input,
            decisions,
            address: 0,
            known,
            decided,
            cells,
            tables,
            registers,
            has_begun: false,
            is_on_stdin: true,
            call,
        }
    }

    /// Its memory, in terms. A table takes as much as this many.
    pub fn size(&self) -> usize {
        const TABLE_TERMS: usize = 16;
        self.terms.count() + TABLE_TERMS * self.tables.count()
    }

    pub(super) fn is_following(&self) -> bool {
        self.has_begun
            && self.terms.count() < MOST_TERMS
            && self.decisions.len() < MOST_DECISIONS
            && self.tables.count() < MOST_TABLES
    }

    /// Takes the bytes at `address` for the input, and not standard input.
    pub fn place_input(&mut self, address: u64) {
        self.is_on_stdin = false;
        for (at, byte) in (address..).zip(self.input.clone()) {
            self.remember(at, byte);
        }
    }

    fn catch_up(&mut self) {
        let known = &mut self.known;
        for node in self.terms.nodes_from(known.len()) {
            let Some(node) = node else {
                known.push(Default::default());
                continue;
            };
            let of = |operand: Value| operand.term().map_or(Default::default(), |term| known[term.index()]);
            let bits = node.fold(|operand| of(operand).0.wrapping_add(operand.offset()) & mask(operand.width()));
            let support =
                node.iter().map(|&operand| of(operand).1).fold(Support::default(), |a, b| match (a.bits, b.bits) {
                    (0, _) => b,
                    (_, 0) => a,
                    _ => Support { bits: a.bits | b.bits, only: a.only.filter(|_| a.only == b.only) },
                });
            known.push((bits, support));
        }
    }

    /// What `value` is in this run.
    pub fn bits(&mut self, value: Value) -> u64 {
        let Some(term) = value.term() else { return value.offset() };
        self.catch_up();
        self.known[term.index()].0.wrapping_add(value.offset()) & mask(value.width())
    }

    pub fn support(&mut self, value: Value) -> Support {
        self.catch_up();
        value.term().map_or(Support::default(), |term| self.known[term.index()].1)
    }

    fn note(&mut self, holds: Value, choice: Choice) {
        if !holds.is_constant() && self.decided.insert(holds) {
            self.decisions.push(Decision { holds, address: self.address, choice });
        }
    }

    pub(super) fn decide(&mut self, condition: Value) -> bool {
        let is_true = self.bits(condition) == 1;
        let holds = if is_true { condition } else { self.terms.not(condition) };
        self.note(holds, Choice::Branch);
        is_true
    }

    pub(super) fn pin(&mut self, value: Value, choice: Choice) -> u64 {
        let bits = self.bits(value);
        if !value.is_constant() {
            let holds = self.terms.equal(value, value.like(bits));
            self.note(holds, choice);
        }
        bits
    }

    /// Whether an access to these bytes needs the shadow at all.
    #[inline]
    pub(super) fn concerns(&self, address: Value, width: u8) -> bool {
        !address.is_constant() || self.cells.touches(address.offset(), u64::from(width / 8))
    }

    pub(super) fn load(&mut self, memory: &mut Memory, address: Value, width: u8) -> Option<Value> {
        let at = self.bits(address);
        let here = self.load_at(memory, at, width)?;
        Some(if address.is_constant() { here } else { self.look_up(memory, address, here) })
    }

    fn load_at(&mut self, memory: &mut Memory, address: u64, width: u8) -> Option<Value> {
        let bits = memory.load(address, width / 8)?;
        Some(self.recall(address, Value::constant(bits, width)))
    }

    /// The term for the bytes at `address`, which are `real`.
    fn recall(&mut self, address: u64, real: Value) -> Value {
        let length = u64::from(real.width() / 8);
        if !self.cells.touches(address, length) {
            return real;
        }
        let gap = |_: &mut Terms, at: u64, width| Some(Value::constant(real.offset() >> (8 * (at - address)), width));
        let value = self.cells.read(&mut self.terms, address, real.width(), gap).unwrap_or(real);
        if self.bits(value) == real.offset() {
            return value;
        }
        self.cells.forget(&mut self.terms, address, length);
        real
    }

    pub(super) fn store(&mut self, memory: &mut Memory, address: Value, value: Value) -> Option<()> {
        let (at, bits) = (self.pin(address, Choice::Place), self.bits(value));
        memory.store(at, value.width() / 8, bits)?;
        self.remember(at, value);
        Some(())
    }

    fn remember(&mut self, address: u64, value: Value) {
        let length = u64::from(value.width() / 8);
        if !value.is_constant() {
            self.has_begun = true;
            self.cells.write(&mut self.terms, address, value);
        } else if self.cells.touches(address, length) {
            self.cells.forget(&mut self.terms, address, length);
        }
    }

    /// Leaves only numbers in the registers, as the models need.
    pub(super) fn hide_terms(&mut self, cpu: &mut Cpu) {
        let slots = Slot::all(cpu.bits()).filter(|slot| !slot.is_status_flag());
        self.registers = slots.map(|slot| (slot, cpu.stored(slot))).filter(|(_, value)| !value.is_constant()).collect();
        cpu.map_values(|value| if value.is_constant() { value } else { value.like(self.bits(value)) });
    }

    /// Puts back the terms of the registers that have not changed since.
    pub(super) fn show_terms(&mut self, cpu: &mut Cpu) {
        for (slot, value) in std::mem::take(&mut self.registers) {
            if cpu.stored(slot).offset() == self.bits(value) {
                cpu.set(slot, value);
            }
        }
    }
}
