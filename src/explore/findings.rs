//! What an attempt tells the user: its assumptions and its advice.

use super::evidence::Evidence;
use super::evidence::live::Live;
use super::paths::state::{ENTRY_SP, Location, describe_position};
use super::paths::symbols::Source;
use super::plan::{Class, Reason};
use crate::memory::{Extents, Space};
use crate::{Advice, Assumption, VirtualMachine};
use std::collections::BTreeSet;
use std::ops::Range;

/// Trusted ranges closer together than this are listed as one.
const LISTED_GAP: u64 = 16;
/// A function that stores known values to one global this often uses it as a VM's register.
const SCRATCH_STORES: usize = 8;
const MOST_LISTED: usize = 8;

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

pub fn assumptions(evidence: &Evidence, live: &Live, extents: &Extents) -> Vec<Assumption> {
    let (seen, mut all) = (evidence.seen, Vec::new());
    let mut assume = |holds: bool, kind, text: String| all.extend(holds.then_some(Assumption { kind, text }));
    let ranges = |extents: &Extents| listed(extents.ranges().iter().map(describe));
    let any = |extents: &Extents| !extents.ranges().is_empty();

    assume(true, "stack", "the stack is aligned and in user space, and where it lies does not matter".to_owned());
    let arbitrary = live.inputs.iter().chain(evidence.seen.presumed.keys()).filter_map(|&symbol| {
        match evidence.symbols.source(symbol)? {
            Source::Undefined { name } => Some(name.clone()),
            Source::Token { name } => Some((*name).to_owned()),
            _ => None,
        }
    });
    let arbitrary: BTreeSet<String> = arbitrary.collect();
    assume(
        !arbitrary.is_empty(),
        "undefined",
        format!("these undefined values were taken as zero: {}", listed(arbitrary)),
    );
    let mut pinned = evidence.plan.ever(Class::ByteCode, |_| true);
    let constant = evidence.plan.ever(Class::Constant, |reason| reason != Reason::WrittenByStartup);
    constant.ranges().iter().for_each(|range| _ = pinned.insert(range.clone()));
    let mut coarse = Extents::default();
    for run in pinned.ranges().chunk_by(|a, b| b.start - a.end <= LISTED_GAP) {
        coarse.insert(run[0].start..run[run.len() - 1].end);
    }
    assume(
        any(&coarse),
        "byte-code",
        format!("writable data that steers dispatch is as in the file: {}", ranges(&coarse)),
    );
    let private = &evidence.plan.ever(Class::Private, |_| true);
    assume(
        any(private),
        "private",
        format!("only the VM uses this memory, and it starts as loaded: {}", ranges(private)),
    );
    assume(
        seen.stores_outside || seen.calls_out,
        "aliasing",
        "outside pointers and callees reach no byte code, private memory, or stack that was not passed to them"
            .to_owned(),
    );
    assume(any(extents), "extent", format!("indexes and callees stay within: {}", ranges(extents)));
    assume(seen.calls_out, "calls", "callees return, and keep to their prototype and calling convention".to_owned());
    let guessed = &seen.guessed_calls;
    assume(
        !guessed.is_empty(),
        "arguments",
        format!("arguments were guessed for: {}", listed(guessed.iter().cloned())),
    );
    let raised = &seen.raised_signals;
    assume(
        !raised.is_empty(),
        "signals",
        format!("only `raise` sends these signals: {}", listed(raised.iter().map(u64::to_string))),
    );
    assume(seen.uses_thread, "thread", "the thread's own blocks are stand-ins, with system fields at zero".to_owned());
    assume(seen.fills, "fills", "`memset`, `memcpy` and `memmove` do what the C standard says".to_owned());
    assume(seen.fixes_cpu, "cpu", "`cpuid` answers as it did during start-up".to_owned());
    all
}

/// The advice for a partial result, and for any.
pub fn advice(evidence: &Evidence, is_started: bool) -> (Vec<Advice>, Vec<Advice>) {
    let reads_zero_fill =
        evidence.plan.memory.ranges(Class::Variable).any(|range| evidence.image.read(range.start, 1) == Some(0));
    let may_need_startup = !is_started && (evidence.seen.reads_unmapped || reads_zero_fill);
    let mut scratch = BTreeSet::new();
    let name = |address| {
        evidence.image.segment_at(address).map(|segment| match segment.name.split(',').next() {
            Some(name) if !name.is_empty() => name.to_owned(),
            _ => describe(&segment.range),
        })
    };
    for location in &evidence.survey.keys.program_counters {
        if let Location::Memory { space: Space::Based(_), offset, .. } = *location {
            scratch.extend(name(offset));
        }
    }
    let busy = evidence.seen.stores.iter().filter(|(_, count)| **count >= SCRATCH_STORES);
    scratch.extend(busy.filter_map(|(&address, _)| name(address)));
    let (startup, private) =
        (may_need_startup.then_some(Advice::Startup), scratch.into_iter().map(|memory| Advice::Private { memory }));
    // An interpreter with no byte code to run comes out complete, but still an interpreter.
    let is_left = !evidence.survey.keys.program_counters.is_empty() && evidence.seen.follows_null;
    if is_left {
        (Vec::new(), startup.into_iter().chain(private).collect())
    } else {
        (startup.into_iter().collect(), private.collect())
    }
}

pub fn virtual_machine(evidence: &Evidence) -> VirtualMachine {
    let survey = evidence.survey;
    let mut counters = survey.keys.program_counters.clone();
    counters.extend(survey.sightings.program_counter());
    VirtualMachine {
        bytecode: if counters.is_empty() { Vec::new() } else { survey.sightings.byte_code(&survey.marks) },
        program_counters: counters.iter().map(|location| location.describe(evidence.bits())).collect(),
    }
}

/// The writable memory whose value the result relies on, as data or as code.
pub fn pinned(evidence: &Evidence) -> Extents {
    let code = evidence.survey.code.ranges().filter(|bytes| evidence.image.is_writable(bytes.start));
    let data = [Class::ByteCode, Class::Constant].map(|class| evidence.plan.ever(class, |_| true));
    data.iter().flat_map(|extents| extents.ranges()).cloned().chain(code).collect()
}
