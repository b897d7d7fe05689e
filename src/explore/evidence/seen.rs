//! What one attempt saw, apart from its graph.

use super::literals::Literals;
use crate::ir::Value;
use crate::memory::Extents;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// The furthest that one virtual instruction's bytes lie from its opcode. It only decides what is presumed, and the
/// `constants` learner confirms or bans each presumption.
const LONGEST_INSTRUCTION: u64 = 256;
/// At how many sites a value must be tested to count as an opcode, or read to count as the interpreter's own. Two
/// would take in every `if` with an `else if`.
pub const FEWEST_SITES: usize = 3;

/// Code that stores known values to one global this often, each time after a fetch, keeps a VM's register there. The
/// program's own global is only mistaken for one if nothing else in the file refers to it.
const BUSY_STORES: usize = 8;

#[derive(Default)]
pub struct Seen {
    /// The reads of writable data at constant addresses.
    pub reads: FxHashMap<u64, Read>,
    /// Symbols that have been given a constant for all their uses.
    pub presumed: FxHashMap<Value, Value>,
    /// Every constant address stored to outside private memory, on any path.
    pub written: Extents,
    /// The stores at each of those addresses.
    pub stores: BTreeMap<u64, Stores>,
    /// The rewritten byte code that some path has not put back when it returns.
    pub left_changed: Extents,
    pub handed: BTreeSet<Handed>,
    /// The imports that were carried out by their models.
    pub carried_out: BTreeSet<String>,
    /// The results of calls that point into what an argument points to, each with that argument.
    pub insides: FxHashMap<Value, Value>,
    /// For those that point into a text with a known terminator: all of that text.
    pub searched: FxHashMap<Value, std::ops::Range<u64>>,
    pub literals: Literals,
    /// The files that the result opens.
    pub opened_files: BTreeSet<String>,
    pub popped_bytes: u64,
    /// Each general and vector register at entry, with its bit among those that some return finds changed.
    pub entry_registers: Vec<(u8, crate::x86::Slot, Value)>,
    pub changed_registers: u32,
    /// The positions in locals where a followed call kept a link.
    pub links: Extents,
    pub returns_value: bool,
    pub reads_unmapped: bool,
    pub stores_outside: bool,
    pub calls_out: bool,
    /// A return was reached with no signature to give its type, and one left a number in `xmm0` and nothing in `rax`.
    pub is_result_open: bool,
    pub leaves_only_float: bool,
    /// 64-bit code took a second number off the x87 after a call that returns a `long double`.
    pub receives_complex: bool,
    /// A handler of faults was installed that is not followed.
    pub installs_handler: bool,
    /// A C++ exception was followed to its `catch`.
    pub catches: bool,
    /// A `std::string` of unknown length was given a block of [`STRING_ROOM`] bytes.
    pub bounds_strings: bool,
    /// A C++ stream was read with `scanf`.
    pub scans_streams: bool,
    pub reads_imported_code: bool,
    pub fixes_cpu: bool,
    pub passes_cpu_check: bool,
    pub ignores_clock: bool,
    /// Of a region, by the address at which its parent goes on.
    pub leavings: BTreeMap<u64, crate::boundary::Leaving>,
    pub fills: bool,
    pub uses_thread: bool,
    /// A load went through a global pointer that is null in the file.
    pub follows_null: bool,
    /// The callees that were followed into themselves, and were calls from then on.
    pub recursive: BTreeSet<u64>,
    pub returns: Vec<super::returns::Return>,
    pub guessed_calls: BTreeSet<String>,
    pub installed_signals: BTreeSet<u64>,
    pub raised_signals: BTreeSet<u64>,
}

/// The longest `std::string` whose length depends on a program's input. It is a listed assumption.
pub const STRING_ROOM: u64 = 1023;

/// An address in writable data that a callee was given, and may write through.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handed {
    pub address: u64,
    /// The callee has a prototype, so this is no register left over from earlier.
    pub is_certain: bool,
}

#[derive(Default)]
pub struct Stores {
    pub width: u8,
    /// The first few instructions that store there.
    pub sites: Vec<u64>,
    /// How often a known value was stored after a fetch.
    pub known_after_fetch: usize,
    pub holds_frame_address: bool,
    pub is_read_back: bool,
}

impl Stores {
    pub fn is_busy(&self) -> bool {
        self.known_after_fetch >= BUSY_STORES && self.is_read_back
    }

    pub fn saves_frame_address(&self) -> bool {
        self.holds_frame_address && self.is_read_back
    }
}

/// Adds to a list of the first few instructions that do something.
pub fn note_site(sites: &mut Vec<u64>, site: u64) {
    if sites.len() < FEWEST_SITES && !sites.contains(&site) {
        sites.push(site);
    }
}

/// What is known of the reads at one address.
#[derive(Clone, Default)]
pub struct Read {
    pub width: u8,
    /// The first few instructions that read it.
    pub sites: Vec<u64>,
    pub is_computed: bool,
    /// It was read when no path had stored there yet.
    pub is_before_stores: bool,
    pub is_presumed: bool,
    /// A branch compared a wide value made from it with a constant, so random inputs may never take one side.
    pub is_compared: bool,
    /// An earlier attempt confirmed it, and it needs no more evidence.
    pub is_settled: bool,
    pub bits: u64,
    /// The last opcode on the path before it.
    pub after: u64,
    /// The reads that gave this one its address, and those that steered the same jump.
    pub parents: Vec<u64>,
    pub partners: Vec<u64>,
    pub tested_at: Vec<u64>,
    pub steers_jump: bool,
}

impl Read {
    pub fn steers(&self) -> bool {
        self.steers_jump || !self.tested_at.is_empty()
    }

    pub fn is_opcode(&self) -> bool {
        self.steers_jump || self.tested_at.len() >= FEWEST_SITES
    }
}

pub fn is_near(a: u64, b: u64) -> bool {
    a.abs_diff(b) <= LONGEST_INSTRUCTION
}
