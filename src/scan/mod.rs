//! Ranks the functions of a file by how protected they look, from the shape of their code alone.
//!
//! Nothing is run and no protector is known by name. Each byte of code is decoded a bounded number of times.

mod entries;
mod evidence;
mod shape;

use crate::Image;
use crate::xref::Xref;
use evidence::Evidence;
use rustc_hash::FxHashSet;
use serde::Serialize;
use shape::Shape;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Less evidence than this is common in ordinary code.
const LOWEST_SCORE: u32 = 10;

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

/// The likely protected functions and VM entries, most likely first. Symbols are not needed.
pub fn scan(image: &Image) -> Vec<Candidate> {
    let xref = Xref::of_what_is_there(image);
    let code = xref.code();
    let mut found: BTreeMap<u64, (CandidateKind, Vec<Evidence>)> = BTreeMap::new();
    // What a protector adds is shared by all that it protects, and is no function itself.
    let mut machines = FxHashSet::default();
    let mut entries = entries::Entries::default();
    for extent in xref.functions() {
        let shape = Shape::of(code, extent);
        let mut evidence = evidence::of(&shape);
        if let Some(entry) = entries.reached_from(code, extent.start, &shape) {
            evidence.push(entry.evidence_for_function());
            if entry.address != extent.start {
                found.entry(entry.address).or_insert((CandidateKind::VmEntry, vec![entry.evidence()]));
            }
            machines.extend(entry.is_elsewhere.then(|| code.section_of(entry.address)));
        }
        if !evidence.is_empty() {
            found.insert(extent.start, (CandidateKind::Function, evidence));
        }
    }
    let found = found.into_iter().map(|(address, (kind, evidence))| candidate(image, address, kind, evidence));
    let is_machine =
        |it: &Candidate| it.kind == CandidateKind::Function && machines.contains(&code.section_of(it.address));
    let mut candidates: Vec<_> = found.filter(|it| it.score >= LOWEST_SCORE && !is_machine(it)).collect();
    candidates.sort_by_key(|candidate| Reverse(candidate.score));
    candidates
}

/// Whether the code in `extent` has the shape of an interpreter or of obfuscated code, more than a parser or a hash has.
pub(crate) fn looks_protected(image: &Image, extent: &std::ops::Range<u64>) -> bool {
    let shape = Shape::of(Xref::of_what_is_there(image).code(), extent);
    evidence::of(&shape).iter().any(|evidence| evidence.weight >= 2 * LOWEST_SCORE)
}

fn candidate(image: &Image, address: u64, kind: CandidateKind, mut evidence: Vec<Evidence>) -> Candidate {
    evidence.sort_by_key(|evidence| Reverse(evidence.weight));
    let name = image.symbol_at(address).filter(|symbol| symbol.address == address).map(|symbol| symbol.name.clone());
    let score = evidence.iter().map(|evidence| evidence.weight).sum();
    Candidate { address, name, kind, score, reasons: evidence.into_iter().map(|evidence| evidence.reason).collect() }
}
