//! Learning what each address of a whole program may reach.
//!
//! All of a program's memory is tracked. What an index or a callee reaches becomes *mirrored*: still tracked, and
//! right in real memory too. Where such a write happens, the engine loses track of just the bytes that it may reach.

use super::extents::{self, Reached};
use crate::analysis::Linear;
use crate::explore::evidence::Evidence;
use crate::explore::evidence::live::Live;
use crate::explore::paths::exposure::{Exposure, Touch};
use crate::explore::paths::state::{Location, as_loaded};
use crate::explore::paths::symbols::Source;
use crate::explore::plan::{Class, Lesson, Reason};
use crate::ir::{Op, Value, View, signed};
use crate::memory::{Extents, Space};
use crate::program::Program;
use crate::xref::Xref;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// How many terms are looked through for an address's base. Past that it is unknown, and the path ends.
const MOST_VISITED: usize = 2048;
/// The furthest that an extent is guessed in memory with no bounds of its own. It is a listed assumption.
const LONGEST_GUESS: u64 = 1 << 16;
/// Room after a buffer of guessed size, so that a long input overruns it no sooner in the result than in the original.
const SLACK: u64 = 256;

#[derive(Debug, PartialEq)]
pub enum Pointee {
    /// It is computed from these addresses.
    Places(Vec<u64>),
    /// It comes from the library or from an argument.
    Outside,
    Unknown,
}

struct Search<'a> {
    evidence: &'a Evidence<'a>,
    live: &'a Live,
    visited: FxHashSet<Value>,
}

/// With an empty `live`, a phi has only the inputs seen so far.
pub fn pointee(evidence: &Evidence, address: Value, live: &Live) -> Pointee {
    match (Search { evidence, live, visited: FxHashSet::default() }).of_sum(address) {
        Pointee::Places(places) if places.is_empty() => Pointee::Unknown,
        found => found,
    }
}

impl Search<'_> {
    fn of_sum(&mut self, value: Value) -> Pointee {
        let (terms, image) = (self.evidence.terms, self.evidence.image);
        let form = Linear::of(terms, value);
        if image.segment_at(form.constant).is_some() {
            return Pointee::Places(vec![form.constant]);
        }
        let parts: Vec<_> = form.parts.iter().filter(|part| part.1 == 1).map(|part| self.of_term(part.0)).collect();
        let offset = signed(form.constant, value.width());
        let places = parts.iter().filter_map(|part| match part {
            Pointee::Places(places) => Some(places),
            _ => None,
        });
        let facts = terms.facts(value);
        match places.max_by_key(|places| places.len()) {
            // A pointer that steps off its object's end is still based on that object.
            Some(places) if !places.is_empty() => {
                Pointee::Places(places.iter().map(|&place| place.wrapping_add_signed(offset)).collect())
            }
            _ if parts.contains(&Pointee::Outside) => Pointee::Outside,
            Some(_) => Pointee::Places(Vec::new()),
            None if image.segment_at(facts.min).is_some() && facts.max - facts.min < LONGEST_GUESS => {
                Pointee::Places(vec![facts.min])
            }
            None => Pointee::Unknown,
        }
    }

    fn of_term(&mut self, term: Value) -> Pointee {
        let Evidence { terms, symbols, seen, .. } = *self.evidence;
        if let Some(&pointer) = seen.insides.get(&term) {
            return self.of_sum(pointer);
        }
        if self.visited.len() > MOST_VISITED {
            return Pointee::Unknown;
        }
        let inputs = match (term.term().and_then(|id| terms.node(id)), symbols.source(term)) {
            (Some(node), _) if node.op == Op::Select => node[1..].to_vec(),
            (Some(node), _) if node.op == Op::ZExt && node[0].width() == 32 => vec![node[0]],
            (Some(node), _)
                if node.op == Op::And && node[1].is_constant() && signed(node[1].offset(), node.width) < 0 =>
            {
                vec![node[0]]
            }
            (None, Some(Source::Phi(phi))) => self.live.phis.get(&term).unwrap_or(&phi.samples).clone(),
            (None, Some(Source::Memory { address })) if self.of_sum(*address) == Pointee::Outside => {
                return Pointee::Outside;
            }
            (None, None) if term.width() == self.evidence.bits() => return Pointee::Outside,
            _ => return Pointee::Unknown,
        };
        if !self.visited.insert(term) {
            return Pointee::Places(Vec::new());
        }
        let (mut places, mut is_outside) = (Vec::new(), false);
        for input in inputs.into_iter().filter(|input| input.as_constant() != Some(0)) {
            match self.of_sum(input) {
                Pointee::Places(more) => places.extend(more),
                Pointee::Outside => is_outside = true,
                Pointee::Unknown => return Pointee::Unknown,
            }
        }
        if is_outside && places.is_empty() { Pointee::Outside } else { Pointee::Places(places) }
    }
}

/// The memory that an exposure may reach, and whether that was guessed. `None` if its address may be anywhere.
pub fn reach(evidence: &Evidence, program: &Program, exposure: &Exposure, live: &Live) -> Option<(Extents, bool)> {
    let places = match pointee(evidence, exposure.address, live) {
        Pointee::Places(places) => places,
        Pointee::Outside => return Some((Extents::default(), false)),
        Pointee::Unknown => return None,
    };
    if let Some((text, size)) = evidence.seen.searched.get(&exposure.address).zip(exposure.size) {
        return Some((std::iter::once(text.start..text.end + size - 1).collect(), false));
    }
    let [first, second] = [0, 1].map(|round| evidence.typical(exposure.address, round));
    let bounds = extents::bounds(evidence, exposure, live);
    if let Some(exact) = bounds.clone().filter(|_| exposure.size.is_some()) {
        let is_inside = |object: Range<u64>| object.start <= exact.start && exact.end <= object.end;
        let object = exposure.heap.around(evidence.typical(exposure.address, 0));
        if is_inside(object.or_else(|| Some(evidence.image.segment_at(exact.start)?.range.clone())).unwrap_or(0..0)) {
            return Some((Extents::from_iter([exact]), false));
        }
    }
    let mut reach = Extents::default();
    for place in places {
        let anchor =
            Some(first).filter(|first| first.abs_diff(place) < LONGEST_GUESS).map_or(place, |it| it.min(place));
        let anchor = bounds.as_ref().map_or(anchor, |bounds| anchor.clamp(bounds.start, bounds.end - 1));
        let object = object_around(evidence, program, exposure, place.max(anchor));
        let is_fenced = exposure.touch.writes() || program.stack().contains(&place);
        let is_fence = |&at: &u64| is_fenced && is_fence(evidence, program, exposure, at);
        let goes_down = second < first || (!exposure.touch.writes() && !exposure.address.is_constant());
        let floor = (object.start..anchor).rev().find(is_fence).map_or(object.start, |at| at + 1);
        let start = if goes_down { floor } else { anchor.max(object.start) };
        let after = place.max(anchor) + exposure.size.unwrap_or(1);
        let end = (after..object.end).find(is_fence).unwrap_or(object.end).max(after);
        let limit = bounds.clone().filter(|_| exposure.size.is_some()).unwrap_or(0..u64::MAX);
        reach.insert(start.max(limit.start)..end.min(limit.end));
    }
    Some((reach, true))
}

/// Whether all that an exposure of known size covers may be one buffer.
pub fn is_unfenced(evidence: &Evidence, program: &Program, exposure: &Exposure) -> bool {
    let start = exposure.address.offset();
    !(start..start + exposure.size.unwrap_or(1)).any(|at| is_fence(evidence, program, exposure, at))
}

/// The heap block or variable that holds `address`, as far as anything shows.
fn object_around(evidence: &Evidence, program: &Program, exposure: &Exposure, address: u64) -> Range<u64> {
    let image = evidence.image;
    let Some(segment) = image.segment_at(address).map(|segment| &segment.range) else { return address..address + 1 };
    let near = address.saturating_sub(LONGEST_GUESS).max(segment.start)..(address + LONGEST_GUESS).min(segment.end);
    if program.stack().contains(&address) {
        let lowest = exposure.stack_pointer.as_constant().filter(|&pointer| pointer <= address);
        return lowest.unwrap_or(address.saturating_sub(SLACK)).max(near.start)..near.end;
    }
    let is_heap = segment.contains(&program.areas.arena.start);
    let variable = || Xref::of_what_is_there(image).object_around(address).map(|it| it.wide).filter(|_| !is_heap);
    let block = exposure.heap.meant_by(address).filter(|block| !block.is_empty());
    block.or_else(variable).unwrap_or(near)
}

/// Whether the byte at `address` is plainly not part of a buffer: it is in a pointer, a stack cookie or control state.
fn is_fence(evidence: &Evidence, program: &Program, exposure: &Exposure, address: u64) -> bool {
    let (start, bits) = (address - address % evidence.word(), evidence.bits());
    let is_control = |width| {
        let location = Location::Memory { space: Space::Fixed, offset: address, width };
        evidence.survey.is_program_counter(location)
    };
    let cell = exposure.cells.starting_at(start);
    let word = match cell.width() {
        0 if !exposure.cells.touches(start, evidence.word()) => as_loaded(evidence.image, &exposure.cells, start, bits),
        width => (width == bits).then_some(cell),
    };
    let is_pointer = word.and_then(Value::as_constant).is_some_and(|word| {
        word == crate::emulate::STACK_COOKIE & crate::ir::mask(bits)
            || Some(word) == program.end_of_main
            || evidence.image.segment_at(word).is_some()
            || evidence.image.import_at(word).is_some()
    });
    // A callee fills no buffer that has the result of another call in it, but an interpreter's registers may hold one.
    let is_result = |word: Value| evidence.terms.view(word) == View::Symbol && evidence.symbols.source(word).is_none();
    let is_pointer = is_pointer || (exposure.touch == Touch::CalleeWrite && word.is_some_and(is_result));
    (is_pointer && !evidence.plan.not_fences.contains(&start)) || [8, 16, 32, 64].into_iter().any(is_control)
}

pub fn review(evidence: &Evidence, program: &Program, live: &Live) -> Reached {
    let exposures = evidence.graph.blocks().flat_map(|(_, block)| &block.body.exposures);
    let mut reached = Reached::default();
    for exposure in exposures.filter(|it| !matches!(it.touch, Touch::Load(result) if !live.has(result))) {
        let site = evidence.place_of(exposure.site);
        let Some((reach, is_guess)) = reach(evidence, program, exposure, live) else {
            reached.lessons.push((Lesson::LostPointer(site), Reason::Indexed));
            continue;
        };
        let reason = if exposure.touch.is_by_callee() { Reason::GivenToCallee } else { Reason::Indexed };
        for range in reach.ranges() {
            // A table that is only read can stay constant.
            if exposure.touch.writes() || exposure.cells.has_changed(range) {
                reached.lessons.push((Lesson::Memory(range.clone(), Class::Mirrored), reason));
            }
            if exposure.touch.writes() && !exposure.address.is_constant() {
                reached.lessons.push((Lesson::Overwrites(site, range.clone()), reason));
            }
            let is_open_ended = is_guess && exposure.touch.writes();
            if is_open_ended {
                reached.lessons.push((Lesson::Fence(range.end), reason));
            }
            if is_open_ended && exposure.touch.is_by_callee() {
                reached.slack.insert(range.start..range.end + SLACK);
            }
            reached.objects.insert(range.clone());
        }
        if is_guess {
            reached.guessed.include(&reach);
        }
    }
    reached
}
