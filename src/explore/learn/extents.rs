//! Learning which parts of the frame and of private memory must be real memory.
//!
//! Those are arrays with a computed index, and buffers whose address leaves the function. If such an exposure falls
//! outside what the plan has as real, the attempt is void.

use crate::analysis::ranges::Query;
use crate::explore::evidence::Evidence;
use crate::explore::evidence::live::Live;
use crate::explore::paths::exposure::{Exposure, Touch};
use crate::explore::paths::places;
use crate::explore::paths::state::{ENTRY_SP, FRAME_HEAP, Location, frame_position};
use crate::explore::paths::symbols::{Conditions, Source};
use crate::explore::plan::{Choice, Class, Lesson, Object, Reason};
use crate::ir::{Op, Value, signed};
use crate::memory::{Extents, Linear, Space};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;

pub const BUDGET: u32 = 24;
/// An index with a wider range than this tells nothing about its array's size, which is then a listed guess.
const LARGEST_ARRAY: u64 = 1 << 20;
/// How near to a fetch a pointer must be to look like a program counter. It only ends an extent that is guessed.
const NEAR_FETCH: u64 = 256;
/// An address with more values than this behind it steps through an array, and is bounded as an index is.
const MOST_CHOICES: usize = 64;

/// What the live exposures of an attempt can reach.
#[derive(Default)]
pub struct Reached {
    pub lessons: Vec<Choice>,
    pub guessed: Extents,
    /// In a whole program, all that is reached.
    pub objects: Extents,
    /// Room after those of them that may be overrun.
    pub slack: Extents,
    /// For each exposed frame address, a position in its local.
    pub anchors: FxHashMap<Value, u64>,
}

pub fn review(evidence: &Evidence, live: &Live) -> Reached {
    let in_blocks = evidence.graph.blocks().flat_map(|(_, block)| &block.body.exposures);
    let is_live = |exposure: &&Exposure| !matches!(exposure.touch, Touch::Load(result) if !live.has(result));
    let mut exposures: Vec<&Exposure> = in_blocks.chain(&live.frame_pointers).filter(is_live).collect();
    exposures.sort_by_cached_key(|exposure| (has_popped_index(evidence, exposure), !exposure.touch.writes()));
    let mut reached = Reached::default();
    if live.returned_frame_addresses.iter().any(|&result| FRAME_HEAP.contains(&evidence.typical_position(result, 0))) {
        reached.lessons.push((Lesson::KeepAllocations, Reason::Escapes));
    }
    let mut stored: Extents = evidence.plan.memory.ranges(Class::Real).collect();
    for exposure in exposures {
        let guessed = if !exposure.is_frame {
            Vec::from_iter(expose_image(evidence, exposure, live, &mut stored, &mut reached.lessons))
        } else if let Some(places) = chosen_places(evidence, exposure, live) {
            let at = |address| expose_frame(evidence, &Exposure { address, ..exposure.clone() }, live, &mut reached);
            places.into_iter().filter_map(at).collect()
        } else {
            Vec::from_iter(expose_frame(evidence, exposure, live, &mut reached))
        };
        guessed.into_iter().for_each(|range| _ = reached.guessed.insert(range));
    }
    reached
}

/// A frame pointer that recursive byte code has saved has no typical value. It leads into the stack that pushes reach.
fn has_popped_index(evidence: &Evidence, exposure: &Exposure) -> bool {
    evidence.plan.recurses && super::returns::is_under_popped(evidence, exposure.address)
}

/// Gives the extent, if that is a guess.
fn expose_frame(evidence: &Evidence, exposure: &Exposure, live: &Live, reached: &mut Reached) -> Option<Range<u64>> {
    let typical = typical(evidence, exposure, 0);
    let may_outlive = exposure.block.is_none() || exposure.touch == Touch::Escape;
    if FRAME_HEAP.contains(&typical) && (may_outlive || !evidence.survey.may_be_interpreted()) {
        reached
            .lessons
            .push((Lesson::KeepAllocations, if may_outlive { Reason::Escapes } else { Reason::NoInterpreter }));
        return None;
    }
    let (mut range, is_guess) = reach(evidence, exposure, live);
    if is_guess && has_popped_index(evidence, exposure) {
        let stacks = reached.lessons.iter().filter_map(|(lesson, _)| match lesson {
            Lesson::Local(stack) if stack.end > typical => Some(stack),
            _ => None,
        });
        range = stacks.min_by_key(|stack| stack.start).cloned().unwrap_or(range);
    }
    let reason = if exposure.touch.is_by_callee() { Reason::Escapes } else { Reason::Indexed };
    if exposure.touch.is_by_callee() {
        reached.lessons.push((Lesson::FrameEscapes, reason));
    }
    reached.anchors.insert(exposure.address, typical.clamp(range.start, range.end - 1));
    reached.lessons.push((Lesson::Local(range.clone()), reason));
    is_guess.then_some(range)
}

/// `stored` is the memory that some store may have changed. Gives the extent, if that is a guess.
fn expose_image(
    evidence: &Evidence,
    exposure: &Exposure,
    live: &Live,
    stored: &mut Extents,
    lessons: &mut Vec<Choice>,
) -> Option<Range<u64>> {
    if let Some(address) = exposure.address.as_constant() {
        let bytes = address..address + exposure.size?;
        lessons.push((Lesson::Memory(bytes, Class::Mirrored), Reason::ReadBeforeWritten));
        return None;
    }
    let (range, is_guess) = reach(evidence, exposure, live);
    let is_tracked = |object: &&Object| !matches!(object.class, Class::ByteCode | Class::Variable | Class::Changing);
    let typical = evidence.typical(exposure.address, 0);
    let whole = evidence.plan.memory.at(typical).filter(is_tracked).map(|_| range.clone());
    let parts = evidence.plan.memory.within(&range).filter(is_tracked);
    let parts: Vec<_> =
        parts.map(|object| object.range.start.max(range.start)..object.range.end.min(range.end)).collect();
    // A table that is only read can stay constant.
    let is_stored = || stored.overlaps(&range) || exposure.cells.has_changed(&range);
    if parts.is_empty() || (!exposure.touch.writes() && !is_stored()) {
        return None;
    }
    stored.insert(range.clone());
    let real = whole.map_or(parts, |whole| vec![whole]);
    lessons.extend(real.into_iter().map(|range| (Lesson::Memory(range, Class::Real), Reason::Indexed)));
    is_guess.then_some(range)
}

/// Whether a cell is plainly not part of the program's own data. With `is_guess`, the size of the array is
/// unknown, so that a return address, or what looks like an interpreter's state, ends it too.
fn is_boundary(evidence: &Evidence, offset: u64, cell: Value, exposure: &Exposure, is_guess: bool) -> bool {
    let is_kept = |value: Value| match evidence.symbols.source(value) {
        Some(Source::Token { .. }) => true,
        Some(Source::Undefined { name }) => value.width() == evidence.bits() && !name.starts_with(['[', 'u']),
        _ => false,
    };
    let is_cookie =
        evidence.terms.as_op(cell, Op::Xor).is_some_and(|node| node.iter().any(|part| part.base() == evidence.sp));
    let is_frame_link =
        |&slot: &u64| slot == offset || (slot == offset + evidence.word() && cell.base() == evidence.sp);
    let last_fetch = exposure.site.1.and_then(|mark| evidence.survey.marks[mark].fetched);
    let near_fetch = |bits: u64| last_fetch.is_some_and(|fetch| fetch.abs_diff(bits) <= NEAR_FETCH);
    let space = if exposure.is_frame { Space::Frame } else { Space::Fixed };
    let is_vm_state = evidence.survey.is_program_counter(Location::Memory { space, offset, width: evidence.bits() })
        || (evidence.survey.is_interpreted()
            // A stack of calls holds just such pointers.
            && !evidence.plan.recurses
            && (cell.base() == evidence.sp || cell.as_constant().is_some_and(near_fetch)));
    // 32-bit position-independent code keeps the address of its offset table in a slot.
    let is_code_base = is_guess
        && cell
            .as_constant()
            .and_then(|to| evidence.image.segment_at(to))
            .is_some_and(|it| it.name.starts_with(".got"));
    let is_register = || {
        let indexes = evidence.leaves(exposure.address, Conditions::Skip).found;
        let is_index = |&(leaf, _): &(Value, bool)| {
            evidence.symbols.phi(leaf).is_some_and(|phi| phi.is_distance || indexes.contains(&(leaf, false)))
        };
        evidence.survey.is_program_counter(Location::Memory { space, offset, width: cell.width() })
            || evidence.leaves(cell, Conditions::Skip).found.iter().filter(|(_, fetched)| !fetched).any(is_index)
    };
    if is_guess && evidence.plan.recurses && is_register() {
        return true;
    }
    cell.width() == evidence.bits()
        && (is_kept(cell)
            || is_cookie
            || is_code_base
            || exposure.return_slots.iter().any(is_frame_link)
            || (is_guess && is_vm_state))
}

/// The memory that an exposure can reach, if guards bound its address. An unknown size counts as one byte.
pub fn bounds(evidence: &Evidence, exposure: &Exposure, live: &Live) -> Option<Range<u64>> {
    let form = Linear::of(evidence.terms, exposure.address).without(evidence.sp);
    let mut ranges = Query::new(evidence.terms, Some(&live.distances));
    // A `char` that indexes a table may be negative. Elsewhere a guess that it is not keeps more memory apart.
    let is_table = evidence.plan.is_whole_program() && !exposure.touch.writes();
    let (low, high) = form.parts.iter().try_fold((0i128, 0i128), |(low, high), &(index, stride)| {
        let narrow =
            evidence.terms.as_op(index, crate::ir::Op::SExt).filter(|_| is_table).map_or(index, |node| node[0]);
        let [own, inner] = [index, narrow].map(|value| ranges.of(value, &exposure.guards).signed_range());
        let (min, max) = (own.0.max(inner.0), own.1.min(inner.1));
        let ends = [min, max].map(|end| i128::from(end) * i128::from(signed(stride, evidence.bits())));
        (max.abs_diff(min) <= LARGEST_ARRAY).then(|| (low + ends[0].min(ends[1]), high + ends[0].max(ends[1])))
    })?;
    let place = |offset: i128| {
        let bits = evidence.sp.like(form.constant.wrapping_add(offset as u64)).offset();
        if exposure.is_frame { frame_position(bits, evidence.bits()) } else { bits }
    };
    Some(place(low)..place(high).saturating_add(exposure.size.unwrap_or(1))).filter(|range| !range.is_empty())
}

/// Where an exposure is on its first visit (`round` 0) or a later one.
fn typical(evidence: &Evidence, exposure: &Exposure, round: usize) -> u64 {
    if !exposure.is_frame {
        return evidence.typical(exposure.address, round);
    }
    // An index may be wild for the least inputs, which a guard has then ruled out.
    let unindexed = frame_position(Linear::of(evidence.terms, exposure.address).constant, evidence.bits());
    let is_plausible = |position: &u64| (FRAME_HEAP.start..ENTRY_SP + LARGEST_ARRAY).contains(position);
    Some(evidence.typical_position(exposure.address, round)).filter(is_plausible).unwrap_or(unindexed)
}

/// All that could be one object with `anchor`, before any boundary is looked for.
fn surroundings(evidence: &Evidence, exposure: &Exposure, cells: &[(u64, Value)], anchor: u64) -> Range<u64> {
    if !exposure.is_frame {
        let symbol = evidence.image.symbol_at(anchor).filter(|symbol| symbol.size > 0);
        let variable = symbol.map(|symbol| symbol.address..symbol.address + symbol.size);
        return variable
            .or_else(|| Some(evidence.image.segment_at(anchor)?.range.clone()))
            .unwrap_or(anchor..anchor + 1);
    }
    let word = evidence.word();
    let top =
        if anchor < ENTRY_SP { ENTRY_SP } else { cells.last().map_or(0, |&(at, _)| at + word).max(anchor + word) };
    let lowest = cells.iter().map(|&(at, _)| at).find(|&at| at >= FRAME_HEAP.end).map_or(anchor, |at| at.min(anchor));
    // Below the stack pointer lie the arguments and return addresses of calls, but for a leaf's red zone.
    let stack = (exposure.stack_pointer.base() == evidence.sp)
        .then(|| frame_position(exposure.stack_pointer.offset(), evidence.bits()));
    let has_pushes = word == 4 && !evidence.survey.is_interpreted();
    let bottom = stack.filter(|&stack| stack <= anchor && (exposure.touch != Touch::Escape || has_pushes));
    bottom.unwrap_or(lowest)..top
}

/// The fixed places that selects and merges choose a frame address from, if it is such a choice.
fn chosen_places(evidence: &Evidence, exposure: &Exposure, live: &Live) -> Option<BTreeSet<Value>> {
    let root = places::distance(evidence.terms, evidence.sp, exposure.address).filter(|it| !it.is_constant())?;
    let (mut found, mut pending, mut seen) = (BTreeSet::new(), vec![root], FxHashSet::default());
    while let Some(distance) = pending.pop() {
        let (base, addend) = (distance.base(), distance.offset());
        if !seen.insert(distance) {
            continue;
        } else if seen.len() > MOST_CHOICES {
            return None;
        } else if distance.is_constant() {
            found.insert(evidence.sp.plus(addend));
        } else if let Some(node) = evidence.terms.as_op(base, Op::Select) {
            pending.extend([node[1].plus(addend), node[2].plus(addend)]);
        } else {
            // A merge of indexes gives offsets into one array, and only a merge of addresses gives places.
            evidence.symbols.phi(base).filter(|phi| phi.is_distance)?;
            pending.extend(live.distances.get(&base)?.iter().map(|(input, _)| input.plus(addend)));
        }
    }
    Some(found)
}

/// The memory that an exposure may reach, and whether that was guessed.
fn reach(evidence: &Evidence, exposure: &Exposure, live: &Live) -> (Range<u64>, bool) {
    let (bounded, size) = (bounds(evidence, exposure, live), exposure.size.unwrap_or(1));
    let exact = bounded.clone().filter(|_| exposure.size.is_some());
    if let Some(block) = exposure.block.clone().filter(|block| !block.is_empty()) {
        let inside = exact.filter(|range| block.start <= range.start && range.end <= block.end);
        return (inside.clone().unwrap_or(block), inside.is_none());
    }
    let (first, second) = (typical(evidence, exposure, 0), typical(evidence, exposure, 1));
    let cells = exposure.cells.all();
    let anchor = bounded.as_ref().map_or(first, |range| first.clamp(range.start, range.end - 1));
    let boundaries = cells.iter().filter(|&&(at, cell)| is_boundary(evidence, at, cell, exposure, exact.is_none()));
    let is_below = |at: &u64| *at < anchor || (*at == anchor && exposure.size.is_none());
    let (below, above): (Vec<_>, Vec<_>) = boundaries.map(|&(at, _)| at).partition(is_below);
    let whole = surroundings(evidence, exposure, &cells, anchor);
    // A pointer that steps down by less than a word does not step over pointers.
    let is_pointer = |cell: Value| {
        cell.width() == evidence.bits()
            && (cell.base() == evidence.sp
                || cell.as_constant().is_some_and(|to| to != 0 && evidence.image.segment_at(to).is_some()))
    };
    let steps_down = exact.is_none() && (1..evidence.word()).contains(&first.wrapping_sub(second));
    let pointer = cells.iter().rev().find(|&&(at, cell)| steps_down && at < anchor && is_pointer(cell));
    let floor = below.last().max(pointer.map(|(at, _)| at)).map_or(0, |at| at + evidence.word()).min(anchor);
    let ceiling = above.first().map_or(whole.end, |&at| at.min(whole.end)).max(anchor + size.min(evidence.word()));
    // In plain code a larger array costs nothing, so an index of unknown sign may go either way.
    let may_go_down =
        second < first || (exposure.is_frame && !exposure.touch.is_by_callee() && !evidence.survey.is_interpreted());
    match (exact, bounded) {
        (Some(range), _) => {
            (range.start.max(floor)..range.end.min(ceiling), range.start < floor || range.end > ceiling)
        }
        (None, Some(range)) => (range.start.max(floor)..ceiling.max(range.end), true),
        _ if may_go_down => (floor.max(whole.start)..ceiling, true),
        _ => (anchor..ceiling, true),
    }
}
