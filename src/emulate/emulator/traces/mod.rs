//! Makes hot code fast, with no second account of what instructions mean.
//!
//! A *trace* is one path through the program, from a block that has often been run. It is *recorded* by running the
//! usual semantics on symbols, which gives its loads, stores and branches as terms over the registers at its start.
//! Those are *compiled* to [micro-operations](micro). What nothing needs, such as most flags, never becomes one.
//!
//! A branch that goes the other way *exits*, by code of its own that works out the registers and sets them. Until an
//! exit no register changes. So when an access fails, the interpreter *replays* the trace from its start, with the
//! values that were loaded and no stores, and meets the failure itself with every register exact.

mod compile;
mod micro;
mod record;
#[cfg(test)]
mod tests;

pub use record::Recorder;

use super::{Detour, Emulator};
use crate::ir::{Op, Value};
use crate::x86::{LazyFlags, Slot};
use micro::{Micro, Place, Values};
use rustc_hash::FxHashMap;

const RECENT_TRACES: usize = 1 << 12;
/// Past this many, or when no place is left for constants, all traces are dropped.
const MOST_MICROS: usize = 1 << 21;

/// What a replay needs.
#[derive(Clone)]
struct Trace {
    /// Indexes of decoded instructions, in the order run.
    instructions: Vec<u32>,
    /// Where the value of each load is.
    loads: Vec<Place>,
}

#[derive(Clone, Copy)]
struct Head {
    address: u64,
    first_micro: u32,
    trace: u32,
}

/// No trace is recorded at the last address.
const NO_HEAD: Head = Head { address: u64::MAX, first_micro: 0, trace: 0 };

#[derive(Clone)]
pub struct Traces {
    micros: Vec<Micro>,
    traces: Vec<Trace>,
    heads: FxHashMap<u64, Head>,
    recent: Box<[Head; RECENT_TRACES]>,
    values: Box<Values>,
    constants: FxHashMap<u64, Place>,
    /// The rarer operations, each with its width and that of its first operand.
    operations: Vec<(Op, u8, u8)>,
    /// The ways in which flags have been left unbuilt, with no operands.
    shapes: Vec<LazyFlags>,
}

/// The index of an item in a short list, which gains it if need be.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|own| *own == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl Traces {
    fn new() -> Option<Traces> {
        Some(Traces {
            micros: Vec::new(),
            traces: Vec::new(),
            heads: FxHashMap::default(),
            recent: vec![NO_HEAD; RECENT_TRACES].try_into().ok()?,
            values: vec![0; micro::PLACES].try_into().ok()?,
            constants: FxHashMap::default(),
            operations: Vec::new(),
            shapes: Vec::new(),
        })
    }

    fn is_full(&self) -> bool {
        self.micros.len() > MOST_MICROS || self.constants.len() > micro::PLACES - 2 * usize::from(micro::FIRST_CONSTANT)
    }

    #[inline(always)]
    fn head_at(recent: &mut [Head; RECENT_TRACES], heads: &FxHashMap<u64, Head>, address: u64) -> Option<Head> {
        let head = &mut recent[(address ^ address >> 12) as usize % RECENT_TRACES];
        if head.address != address || address == NO_HEAD.address {
            *head = *heads.get(&address)?;
        }
        Some(*head)
    }
}

impl Emulator {
    /// Runs traces from a hot block for as long as one leads to another, or else records one there.
    /// If that runs no instruction, the interpreter must run the block.
    #[inline(never)]
    pub(super) fn run_hot(&mut self, limit: u64) {
        let Some(mut traces) =
            self.traces.take().filter(|traces| !traces.is_full()).or_else(|| Traces::new().map(Box::new))
        else {
            return;
        };
        match Traces::head_at(&mut traces.recent, &traces.heads, self.pc) {
            Some(head) => {
                self.hand_over(&mut traces);
                let failure = micro::run(self, &mut traces, head, limit);
                self.take_back(&traces);
                if let Some((trace, step)) = failure {
                    self.replay(&traces, trace, step);
                }
            }
            None => {
                let address = self.pc;
                let compiled =
                    self.record(&traces).and_then(|recording| compile::compile(&mut traces, address, recording));
                // Most such blocks start with what no trace can hold, which is quickly found again.
                if compiled.is_none() {
                    self.recent[address as usize % super::RECENT_BLOCKS].1.heat = 0;
                }
            }
        }
        self.traces = Some(traces);
    }

    fn hand_over(&self, traces: &mut Traces) {
        Slot::all(self.cpu.bits()).for_each(|slot| traces.values[slot.index()] = self.get(slot));
        let flags = self.cpu.lazy_flags();
        let shape = intern(&mut traces.shapes, flags.with_operands([0; 3]));
        let operands = flags.operands().map_or([0; 3], |operands| operands.map(Value::offset));
        traces.values[usize::from(micro::FLAG_OPERANDS)..][..3].copy_from_slice(&operands);
        traces.values[usize::from(micro::FLAG_SHAPE)] = shape as u64;
    }

    fn take_back(&mut self, traces: &Traces) {
        for slot in Slot::all(self.cpu.bits()) {
            if self.get(slot) != traces.values[slot.index()] {
                self.set(slot, traces.values[slot.index()]);
            }
        }
        self.cpu.set_lazy_flags(micro::lazy_flags(&traces.values, &traces.shapes));
    }

    /// Runs the first `count` instructions of a trace again, for their effect on the registers.
    #[cold]
    fn replay(&mut self, traces: &Traces, trace: u32, count: u16) {
        let Trace { instructions, loads } = &traces.traces[trace as usize];
        let loaded = loads.iter().rev().map(|&place| traces.values[usize::from(place)]).collect();
        self.bus.detour = Some(Box::new(Detour::Replay(loaded)));
        for &index in &instructions[..count.into()] {
            _ = self.bus.execute(&self.decoded[index as usize], &mut self.cpu);
        }
        self.bus.detour = None;
        self.pc = self.decoded[instructions[usize::from(count)] as usize].address();
        self.steps += u64::from(count);
    }
}
