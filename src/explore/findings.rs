//! What an attempt tells the user: its assumptions and its advice.

use super::evidence::Evidence;
use super::evidence::live::Live;
use super::evidence::seen::STRING_ROOM;
use super::explain::coarse;
use super::learn::changes::Review;
use super::paths::state::describe_range;
use super::paths::symbols::Source;
use super::plan::{Class, Reason};
use crate::image::Segment;
use crate::memory::Extents;
use crate::{Advice, Assumption, VirtualMachine};
use std::collections::BTreeSet;

const MOST_LISTED: usize = 8;

fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > MOST_LISTED {
        let more = items.drain(MOST_LISTED..).count();
        items.push(format!("{more} more"));
    }
    items.join(", ")
}

pub fn assumptions(evidence: &Evidence, live: &Live, extents: &Extents, changes: &Review) -> Vec<Assumption> {
    let (seen, mut all) = (evidence.seen, Vec::new());
    let mut assume = |holds: bool, kind, text: String| all.extend(holds.then_some(Assumption { kind, text }));
    let ranges = |extents: &Extents| listed(extents.ranges().iter().map(describe_range));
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
    let mut pinned = evidence.plan.still(Class::Constant, |reason| reason != Reason::WrittenByStartup);
    pinned.include(&evidence.plan.still(Class::ByteCode, |_| true));
    pinned.include(&evidence.plan.still(Class::Private, |reason| reason == Reason::Restored));
    let Review { missed, entropy, .. } = changes;
    assume(
        any(entropy),
        "entropy",
        format!("other code writes this, and the result does not depend on it: {}", ranges(entropy)),
    );
    let coarse = coarse(&pinned.ranges().iter().filter(|range| !entropy.covers(range)).cloned().collect());
    assume(
        any(&coarse),
        "byte-code",
        format!("writable data that steers dispatch is as in the file: {}", ranges(&coarse)),
    );
    assume(
        any(missed),
        "misses-byte-code",
        format!("a store through an index with no bounds misses the byte code: {}", ranges(missed)),
    );
    let changed = &seen.left_changed;
    assume(
        any(changed),
        "first-call",
        format!("later calls do as the first, which leaves this data changed: {}", ranges(changed)),
    );
    assume(
        seen.bounds_strings,
        "string-length",
        format!("no `std::string`, and no line of `getline`, grows past {STRING_ROOM} bytes"),
    );
    assume(
        seen.scans_streams,
        "streams",
        "input to `cin` has no zero byte and ends in a line break, and nothing is read after a read has failed"
            .to_owned(),
    );
    let isolated = listed(evidence.plan.isolated.iter().map(|index| (index + 1).to_string()));
    assume(
        !isolated.is_empty(),
        "isolated",
        format!("no other pointer reaches the interpreter's state behind argument {isolated}"),
    );
    let scratch = &evidence.plan.still(Class::Scratch, |_| true);
    assume(
        any(scratch),
        "scratch",
        format!("no other code reads what the interpreter leaves in its state: {}", ranges(scratch)),
    );
    assume(
        !seen.carried_out.is_empty(),
        "heap",
        "allocation succeeds, and a block that is never freed may be dropped".to_owned(),
    );
    let private =
        &evidence.plan.ever(Class::Private, |reason| !matches!(reason, Reason::Restored | Reason::WholeProgram));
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
    let text = "the byte code returns only to just after one of its calls, and the result traps otherwise";
    assume(!seen.returns.is_empty(), "returns", text.to_owned());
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
        format!(
            "only `raise` and faulting instructions of this code send these signals: {}",
            listed(raised.iter().map(u64::to_string))
        ),
    );
    assume(seen.uses_thread, "thread", "the thread's own blocks are stand-ins, with system fields at zero".to_owned());
    assume(seen.fills, "fills", "`memset`, `memcpy` and `memmove` do what the C standard says".to_owned());
    assume(
        seen.catches,
        "exceptions",
        "an exception that the function catches itself goes straight to its `catch`".to_owned(),
    );
    let text = "the protector finds the CPU and the system that its loader saw";
    assume(seen.passes_cpu_check, "anti-dump", text.to_owned());
    assume(
        seen.reads_imported_code,
        "breakpoints",
        "there is no breakpoint or hook where an import starts, or where the function returns".to_owned(),
    );
    assume(seen.ignores_clock, "clock", "`rdtsc` is the protector's, and what it reads does not matter".to_owned());
    assume(seen.fixes_cpu, "cpu", "`cpuid` answers as it did during start-up".to_owned());
    all
}

/// The sections that `--private` might take an interpreter's state out of the result for.
pub fn shared_state(evidence: &Evidence) -> Vec<Advice> {
    let busy = evidence.seen.stores.iter().filter(|(_, stores)| stores.is_busy()).map(|(&address, _)| address);
    let segments = busy.filter(|&at| evidence.image.is_writable(at)).filter_map(|at| evidence.image.segment_at(at));
    let name = |segment: &Segment| match segment.name.split(',').next() {
        Some(name) if !name.is_empty() => name.to_owned(),
        _ => describe_range(&segment.range),
    };
    let names: BTreeSet<String> = segments.map(name).collect();
    let files = evidence.seen.opened_files.iter().map(|name| Advice::File { name: name.clone() });
    names.into_iter().map(|memory| Advice::Private { memory }).chain(files).collect()
}

/// The writable sections in which code ran and stored: a protector keeps its interpreter and its state in one.
pub fn own_sections(evidence: &Evidence) -> Extents {
    let ran: Extents = evidence.survey.code.ranges().collect();
    let segments = evidence.image.segments().iter().filter(|segment| segment.writable).map(|it| it.range.clone());
    segments.filter(|range| ran.overlaps(range) && evidence.seen.written.overlaps(range)).collect()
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
pub fn pinned(evidence: &Evidence, entropy: &Extents) -> Extents {
    let code = evidence.survey.code.ranges().filter(|bytes| evidence.image.is_writable(bytes.start));
    let data = [Class::ByteCode, Class::Constant].into_iter().flat_map(|class| evidence.plan.memory.ranges(class));
    let started = evidence.plan.ever(Class::Constant, |reason| reason == Reason::WrittenByStartup);
    data.filter(|range| !entropy.covers(range)).chain(started.ranges().iter().cloned()).chain(code).collect()
}
