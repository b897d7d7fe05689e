//! VM entries. A virtual machine that stands in for machine code must first save the registers and the flags.

use super::LOWEST_SCORE;
use super::evidence::Evidence;
use super::shape::Shape;
use crate::xref::code::{Code, never_falls_through, target};
use iced_x86::{Mnemonic, OpKind};
use rustc_hash::FxHashMap;

/// Room for every register to be saved among many times as much junk.
const LONGEST_ENTRY: usize = 256;

#[derive(Clone, Copy)]
pub struct Entry {
    pub address: u64,
    /// In a later section than the function that leads to it: protectors append theirs.
    pub is_elsewhere: bool,
    trace: Trace,
}

/// What happens on the straight path from an address, through jumps and calls.
#[derive(Clone, Copy, Default)]
struct Trace {
    saved_registers: u32,
    saves_flags: bool,
    length: usize,
}

/// Many functions leave for the same place.
#[derive(Default)]
pub struct Entries(FxHashMap<u64, Trace>);

impl Entries {
    /// The likeliest entry among the places that a function leaves for, and its own start.
    pub fn reached_from(&mut self, code: &Code, start: u64, shape: &Shape) -> Option<Entry> {
        let places = shape.departures.iter().copied().chain(shape.saves_flags.then_some(start));
        let entries = places.filter(|&address| code.contains(address)).map(|address| Entry {
            address,
            is_elsewhere: code.section_of(address) > code.section_of(start),
            trace: *self.0.entry(address).or_insert_with(|| Trace::from(code, address)),
        });
        // Stubs for imports are in another section too, but end at once.
        let is_likely = |entry: &Entry| entry.trace.saves_state() || (entry.is_elsewhere && entry.trace.length >= 32);
        entries.filter(is_likely).min_by_key(|entry| (!entry.trace.saves_state(), !entry.is_elsewhere))
    }
}

impl Trace {
    fn from(code: &Code, mut address: u64) -> Trace {
        let (mut trace, mut saved) = (Trace::default(), 0u32);
        while let Some(instruction) = code.instruction_at(address).filter(|_| trace.length < LONGEST_ENTRY) {
            trace.length += 1;
            match instruction.mnemonic() {
                Mnemonic::Pushfd | Mnemonic::Pushfq => trace.saves_flags = true,
                Mnemonic::Pushad => saved |= 0xff,
                Mnemonic::Push if instruction.op0_register().is_gpr() => {
                    saved |= 1 << instruction.op0_register().full_register().number()
                }
                Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory && instruction.op1_register().is_gpr() => {
                    saved |= 1 << instruction.op1_register().full_register().number();
                }
                _ => {}
            }
            address = match target(&instruction)
                .filter(|_| instruction.is_call_near() || never_falls_through(&instruction))
            {
                Some(to) => to,
                None if never_falls_through(&instruction) => break,
                None => instruction.next_ip(),
            };
        }
        Trace { saved_registers: saved.count_ones(), ..trace }
    }

    /// Six is more than a 32-bit function has to preserve.
    fn saves_state(self) -> bool {
        self.saves_flags && self.saved_registers >= 6
    }

    fn describe(self) -> String {
        match self.saves_state() {
            true => format!("saves the flags and {} registers", self.saved_registers),
            false => format!("runs on for {} instructions or more", self.length),
        }
    }
}

impl Entry {
    fn weight(self) -> u32 {
        if self.is_elsewhere && self.trace.saves_state() { 120 } else { 30 }
    }

    pub fn evidence_for_function(self) -> Evidence {
        let place = if self.is_elsewhere { ", in another section," } else { "" };
        Evidence {
            weight: self.weight(),
            reason: format!("goes to {:#x}{place} which {}", self.address, self.trace.describe()),
        }
    }

    /// Below every function that leads to an entry, since a function has the calling convention to go by.
    pub fn evidence(self) -> Evidence {
        Evidence { weight: LOWEST_SCORE + self.weight() / 10, reason: format!("VM entry: {}", self.trace.describe()) }
    }
}
