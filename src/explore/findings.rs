//! What a pass tells the user: its assumptions and its advice.

use super::Explorer;
use super::liveness::Live;
use super::state::{ENTRY_SP, Location, describe_position};
use super::symbols::Source;
use crate::ir::Value;
use crate::memory::{Extents, Space};
use crate::{Advice, Assumption};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;

/// Trusted ranges closer together than this are listed as one.
const LISTED_GAP: u64 = 16;
/// A function that stores known values to one global this often uses it as a VM's register.
const SCRATCH_STORES: usize = 8;
const MOST_LISTED: usize = 8;

#[derive(Default)]
pub struct Findings {
    pub popped_bytes: u64,
    pub returns_value: bool,
    pub reads_unmapped: bool,
    pub stores_outside: bool,
    pub calls_out: bool,
    pub fixes_cpu: bool,
    pub fills: bool,
    /// A load went through a global pointer that is null in the file.
    pub follows_null: bool,
    pub guessed_calls: BTreeSet<String>,
    pub guessed_extents: Extents,
    /// What calls leave in the second result register.
    pub second_results: FxHashSet<Value>,
    /// For each exposed frame address, a position in its local.
    pub anchors: FxHashMap<Value, u64>,
    /// How often a known value was stored to each global after a fetch.
    pub stores: FxHashMap<u64, usize>,
}

fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > MOST_LISTED {
        let more = items.drain(MOST_LISTED..).count();
        items.push(format!("{more} more"));
    }
    items.join(", ")
}

fn describe(range: &Range<u64>) -> String {
    if range.start > ENTRY_SP / 2 {
        format!("{} bytes at {}", range.end - range.start, describe_position(range.start))
    } else {
        format!("{:#x}-{:#x}", range.start, range.end)
    }
}

impl Explorer<'_> {
    pub(super) fn assumptions(&self, live: &Live) -> Vec<Assumption> {
        let (findings, mut all) = (&self.findings, Vec::new());
        let mut assume = |holds: bool, kind, text: String| all.extend(holds.then_some(Assumption { kind, text }));
        let ranges = |extents: &Extents| listed(extents.ranges().iter().map(describe));
        let any = |extents: &Extents| !extents.ranges().is_empty();

        assume(true, "stack", "the stack is aligned and in user space, and where it lies does not matter".to_owned());
        let arbitrary =
            live.inputs.iter().chain(self.presumed.keys()).filter_map(|&symbol| match self.symbols.source(symbol)? {
                Source::Undefined { name } => Some(name.clone()),
                Source::Token { name } => Some((*name).to_owned()),
                _ => None,
            });
        let arbitrary: BTreeSet<String> = arbitrary.collect();
        assume(
            !arbitrary.is_empty(),
            "undefined",
            format!("these undefined values were taken as zero: {}", listed(arbitrary)),
        );
        let mut pinned = self.lessons.confirmed.clone();
        let is_started =
            |range: &&Range<u64>| self.request.started.as_ref().is_some_and(|written| written.covers(range));
        self.lessons
            .pinned
            .ranges()
            .iter()
            .filter(|range| !is_started(range))
            .for_each(|range| _ = pinned.insert(range.clone()));
        let mut coarse = Extents::default();
        for run in pinned.ranges().chunk_by(|a, b| b.start - a.end <= LISTED_GAP) {
            coarse.insert(run[0].start..run[run.len() - 1].end);
        }
        assume(
            any(&coarse),
            "byte-code",
            format!("writable data that steers dispatch is as in the file: {}", ranges(&coarse)),
        );
        let private = &self.request.private;
        assume(
            any(private),
            "private",
            format!("only the VM uses this memory, and it starts as loaded: {}", ranges(private)),
        );
        assume(
            findings.stores_outside || findings.calls_out,
            "aliasing",
            "outside pointers and callees reach no byte code, private memory, or stack that was not passed to them"
                .to_owned(),
        );
        let extents = &findings.guessed_extents;
        assume(any(extents), "extent", format!("indexes and callees stay within: {}", ranges(extents)));
        assume(
            findings.calls_out,
            "calls",
            "callees return, and keep to their prototype and calling convention".to_owned(),
        );
        let guessed = &findings.guessed_calls;
        assume(
            !guessed.is_empty(),
            "arguments",
            format!("arguments were guessed for: {}", listed(guessed.iter().cloned())),
        );
        let raised = &self.signals.raised;
        assume(
            !raised.is_empty(),
            "signals",
            format!("only `raise` sends these signals: {}", listed(raised.iter().map(u64::to_string))),
        );
        assume(
            self.thread.is_used(live),
            "thread",
            "the thread's own blocks are stand-ins, with system fields at zero".to_owned(),
        );
        assume(findings.fills, "fills", "`memset`, `memcpy` and `memmove` do what the C standard says".to_owned());
        assume(findings.fixes_cpu, "cpu", "`cpuid` answers as it did during start-up".to_owned());
        all
    }

    /// The advice for a partial result, and for any.
    pub(super) fn advice(&self) -> (Vec<Advice>, Vec<Advice>) {
        let reads_zero_fill =
            self.lessons.banned.ranges().iter().any(|range| self.image.read(range.start, 1) == Some(0));
        let may_need_startup = self.request.started.is_none() && (self.findings.reads_unmapped || reads_zero_fill);
        let mut scratch = BTreeSet::new();
        let name = |address| {
            self.image.segment_at(address).map(|segment| match segment.name.split(',').next() {
                Some(name) if !name.is_empty() => name.to_owned(),
                _ => describe(&segment.range),
            })
        };
        for location in &self.lessons.control.program_counters {
            if let Location::Memory { space: Space::Based(_), offset, .. } = *location {
                scratch.extend(name(offset));
            }
        }
        let busy = self.findings.stores.iter().filter(|(_, count)| **count >= SCRATCH_STORES);
        scratch.extend(busy.filter_map(|(&address, _)| name(address)));
        let (startup, private) =
            (may_need_startup.then_some(Advice::Startup), scratch.into_iter().map(|memory| Advice::Private { memory }));
        // An interpreter with no byte code to run comes out complete, but still an interpreter.
        let is_left = !self.lessons.control.program_counters.is_empty() && self.findings.follows_null;
        if is_left {
            (Vec::new(), startup.into_iter().chain(private).collect())
        } else {
            (startup.into_iter().collect(), private.collect())
        }
    }
}
