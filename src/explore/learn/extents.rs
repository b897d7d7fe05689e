//! Learning which parts of the frame and of private memory must be real memory.
//!
//! Those are arrays with a computed index, and buffers whose address leaves the function. If such an exposure falls
//! outside what the plan has as real, the attempt is void.

use crate::analysis::ranges::Query;
use crate::explore::evidence::Evidence;
use crate::explore::evidence::live::Live;
use crate::explore::paths::exposure::Exposure;
use crate::explore::paths::state::{ENTRY_SP, Location, frame_position};
use crate::explore::paths::symbols::Source;
use crate::explore::plan::{Choice, Class, Lesson, Reason};
use crate::ir::{Op, Value, signed};
use crate::memory::{Extents, Linear, Space};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub const BUDGET: u32 = 24;
/// An index with a wider range than this tells nothing about its array's size, which is then a listed guess.
const LARGEST_ARRAY: u64 = 1 << 20;
/// How near to a fetch a pointer must be to look like a program counter. It only ends an extent that is guessed.
const NEAR_FETCH: u64 = 256;

/// What the live exposures of an attempt can reach.
#[derive(Default)]
pub struct Reached {
    pub lessons: Vec<Choice>,
    pub guessed: Extents,
    /// For each exposed frame address, a position in its local.
    pub anchors: FxHashMap<Value, u64>,
}

pub fn review(evidence: &Evidence, live: &Live) -> Reached {
    let in_blocks = evidence.graph.blocks().flat_map(|(_, block)| &block.body.exposures);
    let is_live = |exposure: &&Exposure| exposure.result.is_none_or(|result| live.has(result));
    let mut exposures: Vec<&Exposure> = in_blocks.chain(&live.frame_pointers).filter(is_live).collect();
    exposures.sort_by_key(|exposure| exposure.result.is_some());
    let mut reached = Reached::default();
    let mut stored: Extents = evidence.plan.memory.ranges(Class::Real).collect();
    for exposure in exposures {
        let (range, is_guess) = reach(evidence, exposure, live);
        let reason = if exposure.width == 0 { Reason::Escapes } else { Reason::Indexed };
        if exposure.is_frame {
            if exposure.width == 0 {
                reached.lessons.push((Lesson::FrameEscapes, reason));
            }
            let typical = evidence.typical_position(exposure.address, 0).clamp(range.start, range.end - 1);
            reached.anchors.insert(exposure.address, typical);
            reached.lessons.push((Lesson::Local(range.clone()), reason));
        } else {
            // A table that is only read can stay constant.
            let is_stored = || stored.overlaps(&range) || exposure.cells.all().iter().any(|(at, _)| range.contains(at));
            if exposure.result.is_some() && !is_stored() {
                continue;
            }
            stored.insert(range.clone());
            reached.lessons.push((Lesson::Memory(range.clone(), Class::Real), reason));
        }
        if is_guess {
            reached.guessed.insert(range);
        }
    }
    reached
}

/// Whether a cell is plainly not part of the program's own data. With `is_guess`, the size of the array is
/// unknown, so that what looks like an interpreter's state ends it too.
fn is_boundary(evidence: &Evidence, offset: u64, cell: Value, exposure: &Exposure, is_guess: bool) -> bool {
    let is_kept = |value: Value| match evidence.symbols.source(value) {
        Some(Source::Token { .. }) => true,
        Some(Source::Undefined { name }) => value.width() == evidence.bits() && !name.starts_with(['[', 'u']),
        _ => false,
    };
    let is_cookie =
        evidence.terms.as_op(cell, Op::Xor).is_some_and(|node| node.iter().any(|part| part.base() == evidence.sp));
    let near_fetch = |bits: u64| exposure.last_fetch.is_some_and(|fetch| fetch.abs_diff(bits) <= NEAR_FETCH);
    let space = if exposure.is_frame { Space::Frame } else { Space::Fixed };
    let is_vm_state = evidence.survey.is_program_counter(Location::Memory { space, offset, width: evidence.bits() })
        || (evidence.survey.is_interpreted()
            && (cell.base() == evidence.sp || cell.as_constant().is_some_and(near_fetch)));
    cell.width() == evidence.bits() && (is_kept(cell) || is_cookie || (is_guess && is_vm_state))
}

/// The memory that an exposure may reach, and whether that was guessed.
fn reach(evidence: &Evidence, exposure: &Exposure, live: &Live) -> (Range<u64>, bool) {
    let Exposure { address, is_frame, .. } = *exposure;
    let size = u64::from(exposure.width / 8).max(1);
    let typical =
        |round| if is_frame { evidence.typical_position(address, round) } else { evidence.typical(address, round) };
    let (first, second) = (typical(0), typical(1));
    let form = Linear::of(evidence.terms, address).without(evidence.sp);
    let mut ranges = Query::new(evidence.terms, Some(&live.distances));
    let bounds = form.parts.iter().try_fold((0i128, 0i128), |(low, high), &(index, stride)| {
        let (min, max) = ranges.of(index, &exposure.guards).signed_range();
        let ends = [min, max].map(|end| i128::from(end) * i128::from(signed(stride, evidence.bits())));
        (max.abs_diff(min) <= LARGEST_ARRAY).then(|| (low + ends[0].min(ends[1]), high + ends[0].max(ends[1])))
    });
    let place = |offset: i128| {
        let bits = evidence.sp.like(form.constant.wrapping_add(offset as u64)).offset();
        if is_frame { frame_position(bits, evidence.bits()) } else { bits }
    };
    let bounded =
        bounds.map(|(low, high)| place(low)..place(high).saturating_add(size)).filter(|range| !range.is_empty());
    let exact = bounded.clone().filter(|_| exposure.width != 0);

    let cells = exposure.cells.all();
    let anchor = bounded.as_ref().map_or(first, |range| first.clamp(range.start, range.end - 1));
    let boundaries = cells.iter().filter(|&&(at, cell)| is_boundary(evidence, at, cell, exposure, exact.is_none()));
    let (below, above): (Vec<_>, Vec<_>) = boundaries
        .map(|&(at, _)| at)
        .partition(|&at| at < anchor + size.min(1) && (at < anchor || exposure.width == 0));
    let whole = if is_frame {
        let top = if anchor < ENTRY_SP {
            ENTRY_SP
        } else {
            cells.last().map_or(0, |&(at, _)| at + evidence.word()).max(anchor + evidence.word())
        };
        cells.first().map_or(anchor, |&(at, _)| at.min(anchor))..top
    } else {
        let variable = evidence
            .image
            .symbol_at(anchor)
            .filter(|symbol| symbol.size > 0)
            .map(|symbol| symbol.address..symbol.address + symbol.size);
        variable.or_else(|| Some(evidence.image.segment_at(anchor)?.range.clone())).unwrap_or(anchor..anchor + size)
    };
    let floor = below.last().map_or(0, |at| at + evidence.word()).min(anchor);
    let ceiling = above.first().map_or(whole.end, |&at| at.min(whole.end)).max(anchor + size);
    match (exact, bounded) {
        (Some(range), _) => {
            (range.start.max(floor)..range.end.min(ceiling), range.start < floor || range.end > ceiling)
        }
        (None, Some(range)) => (range.start.max(floor)..ceiling.max(range.end), true),
        _ if second < first => (floor.max(whole.start)..ceiling, true),
        _ => (anchor..ceiling, true),
    }
}
