//! Telling byte code in writable data from real globals, once an attempt is over.
//!
//! A presumption stands only if dispatch walked through its range, or the interpreter itself relies on it.
//! Otherwise the address is banned and the attempt is repeated.

use super::others::Others;
use crate::explore::evidence::Evidence;
use crate::explore::evidence::live::Live;
use crate::explore::evidence::seen::{FEWEST_SITES, Read, is_near};
use crate::explore::paths::symbols::Conditions;
use crate::explore::plan::{Choice, Class, Lesson, Plan, Reason};
use crate::ir::{Value, View};
use crate::memory::{Extents, span};
use crate::xref::Xref;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;

pub const BUDGET: u32 = 24;
/// Attempts after which nothing more is presumed, so that the rest of the budget ends in a result.
pub const PRESUMING_ATTEMPTS: u32 = 10;
/// How many opcodes make byte code.
const FEWEST_OPCODES: usize = 3;
/// A loop that scans data has fewer ways through it than this, and an interpreter has more.
const FEWEST_WAYS: usize = 4;
/// A walk this long counts even beside a longer one: an inner VM's code is shorter than the outer one's.
const LONG_WALK: usize = 32;
/// A program may jump by a few globals, but this many read at one site are a virtual `switch`.
const MANY_DISTANCES: usize = 8;
/// What is read in a gap this short between two parts of the byte code belongs to it.
const SHORT_GAP: u64 = 32;

/// The sites at which an interpreter chooses among its handlers, however it does that: they walk through
/// more data than most, and each round between two of their reads takes one of many ways.
fn dispatch_sites(evidence: &Evidence, reads: &[(u64, &Read)]) -> FxHashSet<u64> {
    let marks = &evidence.survey.marks;
    let mut walked: FxHashMap<u64, usize> = FxHashMap::default();
    marks
        .all()
        .iter()
        .filter(|mark| mark.fetched.is_some())
        .for_each(|mark| *walked.entry(mark.address).or_default() += 1);
    let longest = walked.values().copied().max().unwrap_or(0);
    let presumed = reads.iter().filter(|(_, read)| read.is_presumed).filter_map(|(_, read)| read.sites.first());
    let mut ways: FxHashMap<u64, BTreeSet<u64>> = presumed
        .filter(|site| walked.get(site).is_some_and(|&count| 2 * count >= longest || count >= LONG_WALK))
        .map(|&site| (site, BTreeSet::new()))
        .collect();
    for (_, block) in evidence.graph.blocks().filter(|_| !reads.is_empty()) {
        // A way is named by the sum of its addresses squared, so that it is the difference of two running sums.
        let (mut sum, mut sums) = (0u64, FxHashMap::default());
        for mark in block.body.trace.iter().map(|&mark| &marks[mark]) {
            if mark.fetched.is_none() {
                sum = sum.wrapping_add(mark.address.wrapping_mul(mark.address));
            } else if let Some(ways) = ways.get_mut(&mark.address).filter(|ways| ways.len() < FEWEST_WAYS) {
                ways.extend(sums.insert(mark.address, sum).map(|earlier| sum.wrapping_sub(earlier)));
            }
        }
    }
    ways.into_iter().filter(|(_, ways)| ways.len() >= FEWEST_WAYS).map(|(site, _)| site).collect()
}

/// The ranges in which enough opcodes follow each other.
fn walked_ranges(evidence: &Evidence, reads: &[(u64, &Read)]) -> Extents {
    let dispatch_sites = dispatch_sites(evidence, reads);
    let opcode_sites: FxHashSet<u64> =
        reads.iter().filter(|(_, read)| read.is_opcode()).filter_map(|(_, read)| read.sites.first().copied()).collect();
    let is_opcode = |read: &Read| {
        read.sites.first().is_some_and(|site| {
            (read.steers() && opcode_sites.contains(site)) || (read.is_presumed && dispatch_sites.contains(site))
        })
    };
    let opcodes: Vec<_> = reads.iter().filter(|(_, read)| read.is_computed && is_opcode(read)).collect();
    let symbol = |address| evidence.image.symbol_at(address).map(|symbol| symbol.address);
    let clusters = opcodes.chunk_by(|a, b| is_near(a.0, b.0) && symbol(a.0) == symbol(b.0));
    let walked = clusters.filter(|cluster| cluster.len() >= FEWEST_OPCODES);
    let mut ranges: Extents = walked
        .map(|cluster| cluster[0].0..span(cluster[cluster.len() - 1].0, cluster[cluster.len() - 1].1.width).end)
        .collect();
    // A virtual jump may land on a short stretch, far from the rest of the same variable or read by the same site.
    let sites: FxHashSet<u64> =
        opcodes.iter().filter(|(at, _)| ranges.contains(*at)).map(|(_, read)| read.sites[0]).collect();
    for (address, read) in opcodes {
        if sites.contains(&read.sites[0]) && ranges.contains(read.after) && !evidence.seen.written.contains(*address) {
            ranges.insert(span(*address, read.width));
        }
    }
    ranges
}

/// The presumed reads that belong to the interpreter: what many handlers read for themselves, and the outer
/// entries of its tables. The program's own globals all go through the few handlers that load.
fn interpreter_data(evidence: &Evidence, reads: &[(u64, &Read)], walked: &Extents) -> FxHashSet<u64> {
    let mut entries: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
    for (address, read) in reads.iter().filter(|(at, _)| walked.contains(*at)) {
        read.sites.iter().for_each(|&site| entries.entry(site).or_default().push(*address));
    }
    // Byte code has no stride, so a site that keeps one reads a field of records.
    let continues = |known: &Vec<u64>, address: u64| {
        let stride = known.windows(2).map(|pair| pair[1] - pair[0]).min().filter(|&stride| stride > evidence.word());
        stride.is_some_and(|stride| known.iter().all(|at| at.abs_diff(address) % stride == 0))
            && known.iter().any(|&at| is_near(at, address))
    };
    // The distance of a virtual jump leads into the byte code, and lies beside it or in a table of many.
    let inside = reads.iter().filter(|(at, _)| walked.contains(*at));
    let leads_in: FxHashSet<u64> = inside.flat_map(|(_, read)| &read.parents).copied().collect();
    let mut distances: FxHashMap<u64, usize> = FxHashMap::default();
    for (_, read) in reads.iter().filter(|(at, read)| read.is_computed && leads_in.contains(at)) {
        read.sites.iter().for_each(|&site| *distances.entry(site).or_default() += 1);
    }
    let is_distance = |at: u64, read: &Read| {
        let is_beside = walked.overlaps(&(at.saturating_sub(evidence.word())..at + 2 * evidence.word()));
        let is_one_of_many = read.sites.iter().any(|site| distances.get(site) >= Some(&MANY_DISTANCES));
        read.is_computed && leads_in.contains(&at) && (is_beside || is_one_of_many)
    };
    let is_own = |(address, read): &&(u64, &Read)| {
        read.is_presumed
            && (read.sites.len() >= FEWEST_SITES
                || is_distance(*address, read)
                || read.sites.iter().filter_map(|site| entries.get(site)).any(|known| continues(known, *address)))
    };
    reads.iter().filter(is_own).map(|(address, _)| *address).collect()
}

/// Whether a read outside the walked ranges belongs to the byte code too: it is in the same variable, or its value
/// was needed and leads there. `changes` guards against a variable that merely lies near.
fn belongs(evidence: &Evidence, address: u64, read: &Read, walked: &Extents) -> bool {
    let symbol = |address| evidence.image.symbol_at(address).filter(|it| it.size > 0).map(|symbol| symbol.address);
    let is_in_same_variable =
        symbol(address).is_some() && walked.ranges().iter().any(|range| symbol(range.start) == symbol(address));
    let points_in = read.width == evidence.bits()
        && walked.ranges().iter().any(|range| is_near(read.bits, range.start) || range.contains(&read.bits));
    let is_key = read.partners.iter().any(|&partner| walked.contains(partner));
    is_in_same_variable || (read.is_presumed && (points_in || is_key))
}

/// An operand that steers nothing is still a symbol when paths meet, and a phi of such symbols hides a program
/// counter or a pointer. Then the attempt is repeated with the byte code known from the start.
pub fn hidden_operands(evidence: &Evidence, plan: &Plan, live: &Live) -> Vec<Choice> {
    let is_byte_code = |at: u64| plan.memory.class_at(at) == Some(Class::ByteCode);
    let is_new = |at: u64| is_byte_code(at) && !plan.settled.contains(&at);
    let hides_operand = |&input: &Value| {
        let leaves = evidence.leaves(input, Conditions::Skip).found;
        leaves.iter().any(|&(leaf, _)| evidence.symbols.global(leaf).is_some_and(|(at, _)| is_new(at)))
    };
    if !plan.has_byte_code() || !live.phis.values().flatten().any(hides_operand) {
        return Vec::new();
    }
    let reads = evidence.seen.reads.keys().copied().filter(|&at| is_byte_code(at));
    vec![(Lesson::SettleByteCode(reads.collect()), Reason::HiddenInPhis)]
}

/// Trusts banned data after all, if a jump has no other way on: the data under its target, or else, in an
/// interpreter, the data that made paths fork and that it only reads. `changes` still has its say.
pub fn reprieve(evidence: &Evidence, target: Value) -> Vec<Choice> {
    // With no interpreter, a pointer that is loaded and jumped to is a variable that names a function.
    let is_label = |(_, value): (u64, Value)| {
        Xref::of(evidence.image)
            .and_then(|xref| xref.function_at(value.offset()))
            .is_some_and(|start| start != value.offset())
    };
    let is_pointer =
        evidence.terms.view(target) == View::Symbol && !evidence.symbols.global(target).is_some_and(is_label);
    if !evidence.plan.has_byte_code() && is_pointer {
        return Vec::new();
    }
    let banned_under = |root| {
        let leaves = evidence.leaves(root, Conditions::Follow).found.into_iter();
        let globals = leaves.filter_map(|(leaf, _)| Some(span(evidence.symbols.global(leaf)?.0, leaf.width())));
        globals.filter(|bytes| evidence.plan.memory.overlaps(bytes, Class::Variable))
    };
    let mut banned: Vec<_> = banned_under(target).collect();
    if banned.is_empty() && evidence.plan.has_byte_code() {
        let forks = evidence.graph.blocks().filter_map(|(_, block)| block.body.exit.as_ref()?.value().copied());
        banned.extend(forks.flat_map(banned_under).filter(|bytes| !evidence.seen.written.overlaps(bytes)));
    }
    banned.into_iter().map(|bytes| (Lesson::Memory(bytes, Class::Constant), Reason::NeededForJump)).collect()
}

/// Confirms or bans every presumption, and confirms the operands that never steered anything.
pub fn review(evidence: &Evidence, plan: &Plan) -> Vec<Choice> {
    let written = &evidence.seen.written;
    let reads = evidence.seen.reads.iter().filter(|(at, _)| !evidence.plan.is_tracked(evidence.image, **at));
    let mut reads: Vec<_> = reads.map(|(&at, read)| (at, read)).collect();
    reads.sort_unstable_by_key(|&(address, _)| address);
    let walked = walked_ranges(evidence, &reads);
    let (mut confirmed, own) = (walked.clone(), interpreter_data(evidence, &reads, &walked));
    // Byte code among the data comes from a compiler, which leaves the file's other code open to view.
    // A variable with a name is still left to the reader.
    let is_data = |range: &Range<u64>| evidence.image.segment_at(range.start).is_some_and(|it| !it.executable);
    let is_named = |bytes: &Range<u64>| {
        evidence.image.symbol_at(bytes.start).is_none()
            && walked.ranges().iter().all(is_data)
            && Others::new(evidence).is_some_and(|others| others.is_named_here(bytes))
    };
    let is_known = |address| plan.memory.class_at(address) == Some(Class::ByteCode);
    let is_free = |bytes: &Range<u64>| !written.overlaps(bytes) && !plan.memory.overlaps(bytes, Class::Changing);
    for &(address, read) in &reads {
        let bytes = span(address, read.width);
        let is_own = || {
            own.contains(&address)
                || (read.is_presumed && is_named(&bytes))
                || belongs(evidence, address, read, &walked)
        };
        if walked.contains(address) || is_known(address) || (!walked.ranges().is_empty() && is_free(&bytes) && is_own())
        {
            confirmed.insert(bytes);
        }
    }
    // The operands of the first and the last instruction follow on from the walk, and so does what lies in a short gap.
    for &(address, read) in reads.iter().chain(reads.iter().rev()) {
        let bytes = span(address, read.width);
        let is_within = |gap: u64| {
            [bytes.start.saturating_sub(gap)..bytes.start, bytes.end..bytes.end.saturating_add(gap)]
                .map(|side| confirmed.overlaps(&side))
        };
        let is_operand = (read.is_computed || read.is_presumed)
            && is_within(evidence.word()).contains(&true)
            && evidence.image.symbol_at(address).is_none_or(|symbol| symbol.size == 0);
        if is_free(&bytes) && (is_operand || (read.is_presumed && is_within(SHORT_GAP) == [true; 2])) {
            confirmed.insert(bytes);
        }
    }
    let banned = reads.iter().filter(|(_, read)| read.is_presumed).map(|&(at, read)| span(at, read.width));
    let banned = banned.filter(|bytes| !confirmed.covers(bytes));
    let each = |extents: &Extents, class, reason| {
        extents.ranges().iter().map(|range| (Lesson::Memory(range.clone(), class), reason)).collect::<Vec<_>>()
    };
    let mut lessons = each(&walked, Class::ByteCode, Reason::Dispatched);
    lessons.extend(each(&confirmed, Class::ByteCode, Reason::BesideByteCode));
    // Byte code that rewrites itself must be tracked from the start, or a merge would forget the change.
    if confirmed.ranges().iter().any(|range| written.overlaps(range)) {
        lessons.extend(each(&confirmed, Class::Constant, Reason::Rewritten));
    }
    lessons.extend(banned.map(|bytes| (Lesson::Memory(bytes, Class::Variable), Reason::NotDispatched)));
    lessons
}
