//! Ranks the functions of a file by how protected they look, from the shape of their code alone.
//!
//! Nothing is run and no protector is known by name. Each byte of code is decoded a bounded number of times.

mod entries;
mod evidence;
mod runtime;
mod shape;
#[cfg(test)]
mod tests;

use crate::Image;
use crate::xref::Xref;
use evidence::Evidence;
use runtime::Runtime;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use shape::Shape;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// Less evidence than this is common in ordinary code.
const LOWEST_SCORE: u32 = 10;
/// The loop of a VM does little but fetch and step. One that makes more calls than this has other work.
const MOST_CALLS_A_STEP: usize = 6;

/// A place worth lifting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Where it starts.
    #[serde(serialize_with = "crate::hex::one")]
    pub address: u64,
    /// Its symbol, if the file has one.
    pub name: Option<String>,
    /// What starts there.
    pub kind: CandidateKind,
    /// The weight of the evidence. Only the order of scores means anything.
    pub score: u32,
    /// The evidence, strongest first.
    pub reasons: Vec<String>,
    /// For a VM entry, the function that leads to it. It is listed just after that function.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "optional_hex")]
    pub function: Option<u64>,
}

/// What a [`Candidate`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum CandidateKind {
    /// The start of a function.
    Function,
    /// Code that saves the CPU's state for a virtual machine. It may be reached from the middle of a function.
    VmEntry,
}

fn optional_hex<S: serde::Serializer>(address: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    crate::hex::one(&address.unwrap_or_default(), serializer)
}

/// What is known of one function.
#[derive(Default)]
struct Found {
    evidence: Vec<Evidence>,
    entries: Vec<entries::Entry>,
    looped_callees: Vec<u64>,
}

/// The likely protected functions, most likely first, each followed by its VM entries. Symbols are not needed.
pub fn scan(image: &Image) -> Vec<Candidate> {
    let xref = Xref::of_what_is_there(image);
    let (code, runtime) = (xref.code(), Runtime::of(&xref.code().image, xref));
    let (mut found, mut steps) = (BTreeMap::<u64, Found>::new(), FxHashMap::default());
    // What a protector adds is shared by all that it protects, and is no function itself.
    let mut machines = FxHashSet::default();
    let mut entries = entries::Entries::default();
    // The last function that leaves for a VM, and what has been taken into it since.
    let mut host: Option<Range<u64>> = None;
    for extent in xref.functions() {
        let mut shape = Shape::of(code, extent);
        shape.count_own_callees(xref, extent);
        let entry = entries.reached_from(code, extent.start, &shape);
        let leaves = entry.is_some_and(|entry| entry.is_elsewhere);
        machines.extend(entry.filter(|_| leaves).map(|entry| code.section_of(entry.address)));
        let whole = host.take().map(|host| host.start..extent.end).filter(|whole| is_piece(xref, extent.start, whole));
        if let Some(whole) = whole {
            let function = found.entry(whole.start).or_default();
            function.entries.extend(entry.filter(|_| leaves));
            host = Some(whole);
        } else if leaves || !runtime.has(&code.image, extent.start) {
            steps.extend(evidence::of_step(extent.start, &shape).map(|evidence| (extent.start, evidence)));
            let evidence = evidence::of(&shape);
            found.insert(
                extent.start,
                Found { evidence, entries: Vec::from_iter(entry), looped_callees: shape.looped_callees },
            );
            host = entry.map(|_| extent.clone());
        }
    }
    // A loader that has unpacked the program is no part of it.
    let done = image.loaded().filter(|loaded| loaded.stop.is_none()).and_then(|loaded| loaded.packed.entry());
    let home = crate::unpack::home_of_code(image).map(|home| code.section_of(home.range.start));
    machines.extend(done.map(|loader| code.section_of(loader)).filter(|&section| Some(section) != home));
    found.retain(|&start, _| !machines.contains(&code.section_of(start)));
    let mut functions = Vec::new();
    for (start, Found { mut evidence, entries, looped_callees }) in found {
        let step = looped_callees.iter().filter_map(|callee| steps.get(callee)).max_by_key(|it| it.weight);
        evidence.extend(step.filter(|_| looped_callees.len() <= MOST_CALLS_A_STEP).cloned());
        evidence.extend(entries.iter().map(|entry| entry.evidence_for_function()).max_by_key(|it| it.weight));
        if evidence.iter().map(|evidence| evidence.weight).sum::<u32>() >= LOWEST_SCORE {
            functions.push((candidate(&code.image, start, None, evidence), entries));
        }
    }
    functions.sort_by_key(|(function, _)| Reverse(function.score));
    let mut listed: FxHashSet<u64> = functions.iter().map(|(function, _)| function.address).collect();
    let mut candidates = Vec::new();
    for (function, entries) in functions {
        let start = function.address;
        candidates.push(function);
        let new = entries.into_iter().filter(|entry| listed.insert(entry.address));
        candidates.extend(new.map(|entry| candidate(&code.image, entry.address, Some(start), vec![entry.evidence()])));
    }
    candidates
}

/// Whether the code in `extent` has the shape of an interpreter or of obfuscated code, more than a parser or a hash has.
pub(crate) fn looks_protected(image: &Image, extent: &std::ops::Range<u64>) -> bool {
    let shape = Shape::of(Xref::of_what_is_there(image).code(), extent);
    evidence::of(&shape).iter().any(|evidence| evidence.weight >= 2 * LOWEST_SCORE)
}

/// A protector fills a function's old body with its own code, which only it, or that body, calls.
fn is_piece(xref: &Xref, start: u64, whole: &Range<u64>) -> bool {
    let (code, callers) = (xref.code(), xref.calls_to(start));
    let is_named = code.image.symbol_at(start).is_some_and(|symbol| symbol.address == start);
    // Compilers that pad their functions start each at a multiple of 16.
    let body = whole.start..if start.is_multiple_of(16) { whole.start } else { whole.end };
    let is_protector = |at: u64| code.section_of(at) > code.section_of(start) || body.contains(&at);
    let is_whole = code.section_of(start) == code.section_of(whole.start);
    !is_named
        && is_whole
        && !callers.is_empty()
        && callers.iter().all(|call| is_protector(call.at))
        && !saves_frame(xref, start)
}

/// Whether code begins by setting up a frame pointer, as only a function of its own does.
fn saves_frame(xref: &Xref, start: u64) -> bool {
    let mut first = xref.code().sweep(&(start..u64::MAX)).take(2);
    first.any(|it| {
        it.op0_register().full_register() == iced_x86::Register::RBP
            && it.op1_register().full_register() == iced_x86::Register::RSP
    })
}

fn candidate(image: &Image, address: u64, function: Option<u64>, mut evidence: Vec<Evidence>) -> Candidate {
    evidence.sort_by_key(|evidence| Reverse(evidence.weight));
    let name = image.symbol_at(address).filter(|symbol| symbol.address == address).map(|symbol| symbol.name.clone());
    let kind = if function.is_some() { CandidateKind::VmEntry } else { CandidateKind::Function };
    let score = evidence.iter().map(|evidence| evidence.weight).sum();
    Candidate { address, name, kind, score, function, reasons: evidence.into_iter().map(|it| it.reason).collect() }
}

impl Image {
    /// Where the functions start that have no symbol, by address. They are found from unwind tables, calls and
    /// pointers. Stubs for imports and the C runtime's code are left out.
    pub fn unnamed_functions(&self) -> Vec<u64> {
        let xref = Xref::of_what_is_there(self);
        let (code, runtime) = (xref.code(), Runtime::of(&xref.code().image, xref));
        let is_stub = |start: u64| {
            let is_in_table = code.image.segment_at(start).is_some_and(|segment| segment.name.starts_with(".plt"));
            is_in_table
                || code
                    .instruction_at(start)
                    .is_some_and(|it| it.is_jmp_near_indirect() && code.import_reached(&it).is_some())
        };
        let is_named = |start: u64| code.image.symbol_at(start).is_some_and(|symbol| symbol.address == start);
        let starts = xref.functions().iter().map(|function| function.start);
        starts.filter(|&start| !is_named(start) && !is_stub(start) && !runtime.has(&code.image, start)).collect()
    }
}
