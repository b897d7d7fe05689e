//! Finding the parts of the frame and of private memory that must be real memory.
//!
//! Those are arrays with a computed index, and buffers whose address leaves the function. A pass only
//! notes such *exposures*. If one falls outside the known locals, the pass is void and the next has them.

use super::Explorer;
use super::liveness::Live;
use super::ranges::Ranges;
use super::run::Stop;
use super::state::{ENTRY_SP, Guards, Location, frame_position};
use super::steer::{MOST_WAYS, Outcomes};
use super::symbols::{Leaves, Phi, Source};
use crate::ir::{Op, Value, signed};
use crate::memory::{Cells, Linear, Space};
use std::ops::Range;

/// An index with a wider range than this tells nothing about its array's size.
const LARGEST_ARRAY: u64 = 1 << 20;
/// How many phis deep a typical value is looked for.
const SAMPLE_DEPTH: u32 = 6;
/// Below this, a constant added to a pointer is taken for an offset even if the image is mapped there.
const LARGEST_OFFSET: u64 = 1 << 16;
/// How near to a fetch a pointer must be to look like a program counter.
const NEAR_FETCH: u64 = 256;

/// An address in tracked memory that is not settled, or that escapes.
pub struct Exposure {
    pub address: Value,
    /// Zero for an escape.
    width: u8,
    is_frame: bool,
    /// For a load, its result: a load that nothing uses exposes nothing.
    result: Option<Value>,
    is_load: bool,
    guards: Guards,
    cells: Cells,
    last_fetch: Option<u64>,
}

impl Explorer<'_> {
    /// What `value` is on the first visit (`round` 0) or a later one, with each input at its least.
    pub(super) fn typical(&self, value: Value, round: usize, depth: u32) -> u64 {
        self.terms.evaluate(value, |symbol| {
            let sample = self.symbols.phi(symbol).filter(|_| depth < SAMPLE_DEPTH).and_then(|phi| {
                let bits = self.typical(*phi.samples.get(round)?, 0, depth + 1);
                let distance =
                    bits.wrapping_sub(self.terms.facts(self.inputs.sp).min).wrapping_add(super::merge::DISTANCE_BIAS);
                Some(symbol.like(if phi.is_distance { distance } else { bits }).offset())
            });
            sample.unwrap_or(self.terms.facts(symbol).min)
        })
    }

    /// A position that a frame address typically has.
    pub(super) fn typical_position(&self, address: Value, round: usize) -> u64 {
        frame_position(self.typical(address, round, 0).wrapping_sub(self.terms.facts(self.inputs.sp).min), self.bits)
    }

    pub(super) fn exposure(&self, address: Value, width: u8, is_frame: bool) -> Exposure {
        let memory = &self.path.memory;
        Exposure {
            address,
            width,
            is_frame,
            result: None,
            is_load: false,
            guards: self.path.guards.clone(),
            cells: if is_frame { memory.frame.clone() } else { memory.fixed.clone() },
            last_fetch: self.cursor.fetch.and_then(|mark| self.lessons.marks[mark].fetched),
        }
    }

    pub(super) fn note_escape(&mut self, value: Value) {
        if self.is_in_frame(value) {
            self.body.exposures.push(self.exposure(value, 0, true));
        }
    }

    /// Ties the exposure that the current load has just made, if any, to its result.
    pub(super) fn expose_if_used(&mut self, result: Value) {
        let (Some(Source::Table { address, .. } | Source::Memory { address }), Some(last)) =
            (self.symbols.source(result), self.body.exposures.last_mut())
        else {
            return;
        };
        if last.address == *address && last.width != 0 && last.result.is_none() {
            (last.result, last.is_load) = (Some(result), true);
        }
    }

    /// Blames an index that only a merge made unknown: it picks a VM register, or counts a short loop.
    fn blame_index(&mut self, leaves: &Leaves) -> Result<(), Stop> {
        let is_control = self.depends_on_control(leaves);
        let phis = leaves.found.iter().filter(|&&(leaf, _)| self.symbols.phi(leaf).is_some());
        let picks_register = |leaf| {
            let is_choice = |phi: &Phi| {
                self.graph.block(phi.block).is_some_and(|block| !block.heads_loop)
                    && phi.samples.iter().all(|sample| sample.is_constant())
            };
            self.symbols.phi(leaf).is_some_and(is_choice) && self.is_interpreted()
        };
        let suspects = phis.filter(|&&(leaf, fetched)| {
            is_control && (fetched || self.optional_loop(leaf).is_some() || picks_register(leaf))
        });
        self.accuse(suspects.map(|&(leaf, _)| leaf).collect())
    }

    /// Deals with a computed frame address. If it is one of two, returns them, and when the first holds.
    pub(super) fn index_frame(
        &mut self,
        address: Value,
        width: u8,
        leaves: &Leaves,
    ) -> Result<Option<(Value, [Value; 2])>, Stop> {
        let sp = self.inputs.sp;
        if !self.lessons.locals.contains(self.typical_position(address, 0)) {
            self.blame_index(leaves)?;
            let distance = self.distance(address, sp);
            let is_fetched = leaves.found.iter().any(|&(_, fetched)| fetched);
            let cut = self.find_cut(distance, MOST_WAYS as u64, true, None);
            let outcomes = cut.and_then(|cut| self.outcomes(distance, cut, None));
            let through_tables = is_fetched.then(|| self.outcomes_through_tables(distance, false)).flatten();
            let known = self.path.guards.lookup(distance).map(Outcomes::One);
            match (known.or(through_tables), outcomes) {
                (Some(Outcomes::One(only)), _) | (_, Some(Outcomes::One(only))) => {
                    return Ok(Some((Value::TRUE, [sp.plus(only); 2])));
                }
                (Some(Outcomes::Several(fork)), _) => return Err(Stop::Fork(fork)),
                (_, Some(Outcomes::Several(fork)))
                    if let Some((condition, distances)) = fork.as_choice(&mut self.terms) =>
                {
                    return Ok(Some((condition, distances.map(|distance| sp.plus(distance)))));
                }
                _ => {}
            }
        }
        self.body.exposures.push(self.exposure(address, width, true));
        Ok(None)
    }

    /// A typical address of the access, if it indexes something in the image.
    pub(super) fn table_under(&self, address: Value, form: &Linear) -> Option<u64> {
        let is_pointer = |&(index, stride): &(Value, u64)| {
            stride == 1
                && self.terms.facts(index).max > u64::from(u32::MAX >> 1)
                && !self.is_control_like(index)
                && self.terms.as_op(index, Op::SExt).or(self.terms.as_op(index, Op::ZExt)).is_none()
        };
        let has_no_pointer = !form.parts.iter().any(is_pointer);
        let is_based_here = |&at: &u64| (at >= LARGEST_OFFSET || has_no_pointer) && self.image.segment_at(at).is_some();
        // An index may be out of range for the least inputs, which a guard has then ruled out.
        Some(self.typical(address, 0, 0)).filter(is_based_here).or(Some(form.constant).filter(is_based_here))
    }

    /// Deals with a computed address in the image, near `typical`.
    pub(super) fn index_private(
        &mut self,
        address: Value,
        width: u8,
        typical: u64,
        leaves: &Leaves,
        is_store: bool,
    ) -> Result<(), Stop> {
        let is_writable = self.is_tracked(typical) && self.image.is_writable(typical);
        if is_writable && (is_store || self.path.memory.fixed.touches(typical, u64::from(width / 8))) {
            self.blame_index(leaves)?;
        }
        if is_writable || self.lessons.exposed.contains(typical) {
            self.body.exposures.push(self.exposure(address, width, false));
        }
        Ok(())
    }

    /// Whether a cell is plainly not part of the program's own data. With `is_guess`, the size of the array is
    /// unknown, so that what looks like an interpreter's state ends it too.
    fn is_boundary(&self, offset: u64, cell: Value, exposure: &Exposure, is_guess: bool) -> bool {
        let is_kept = |value: Value| match self.symbols.source(value) {
            Some(Source::Token { .. }) => true,
            Some(Source::Undefined { name }) => value.width() == self.bits && !name.starts_with(['[', 'u']),
            _ => false,
        };
        let is_cookie =
            self.terms.as_op(cell, Op::Xor).is_some_and(|node| node.iter().any(|part| part.base() == self.inputs.sp));
        let near_fetch = |bits: u64| exposure.last_fetch.is_some_and(|fetch| fetch.abs_diff(bits) <= NEAR_FETCH);
        let space = if exposure.is_frame { Space::Frame } else { Space::Fixed };
        let is_vm_state = self.is_program_counter(Location::Memory { space, offset, width: self.bits })
            || (self.is_interpreted() && (cell.base() == self.inputs.sp || cell.as_constant().is_some_and(near_fetch)));
        cell.width() == self.bits && (is_kept(cell) || is_cookie || (is_guess && is_vm_state))
    }

    /// The memory that an exposure may reach, and whether that was guessed.
    fn reach(&mut self, exposure: &Exposure, live: &Live) -> (Range<u64>, bool) {
        let Exposure { address, is_frame, .. } = *exposure;
        let size = u64::from(exposure.width / 8).max(1);
        let typical =
            |round| if is_frame { self.typical_position(address, round) } else { self.typical(address, round, 0) };
        let (first, second) = (typical(0), typical(1));
        let form = Linear::of(&self.terms, address).without(self.inputs.sp);
        let mut ranges = Ranges::new(&self.terms, Some(&live.distances));
        let bounds = form.parts.iter().try_fold((0i128, 0i128), |(low, high), &(index, stride)| {
            let (min, max) = ranges.of(index, &exposure.guards).signed_range();
            let ends = [min, max].map(|end| i128::from(end) * i128::from(signed(stride, self.bits)));
            (max.abs_diff(min) <= LARGEST_ARRAY).then(|| (low + ends[0].min(ends[1]), high + ends[0].max(ends[1])))
        });
        let place = |offset: i128| {
            let bits = self.pointer(form.constant.wrapping_add(offset as u64)).offset();
            if is_frame { frame_position(bits, self.bits) } else { bits }
        };
        let bounded =
            bounds.map(|(low, high)| place(low)..place(high).saturating_add(size)).filter(|range| !range.is_empty());
        let exact = bounded.clone().filter(|_| exposure.width != 0);

        let cells = exposure.cells.all();
        let anchor = bounded.as_ref().map_or(first, |range| first.clamp(range.start, range.end - 1));
        let boundaries = cells.iter().filter(|&&(at, cell)| self.is_boundary(at, cell, exposure, exact.is_none()));
        let (below, above): (Vec<_>, Vec<_>) = boundaries
            .map(|&(at, _)| at)
            .partition(|&at| at < anchor + size.min(1) && (at < anchor || exposure.width == 0));
        let whole = if is_frame {
            let top = if anchor < ENTRY_SP {
                ENTRY_SP
            } else {
                cells.last().map_or(0, |&(at, _)| at + self.word()).max(anchor + self.word())
            };
            cells.first().map_or(anchor, |&(at, _)| at.min(anchor))..top
        } else {
            let variable = self
                .image
                .symbol_at(anchor)
                .filter(|symbol| symbol.size > 0)
                .map(|symbol| symbol.address..symbol.address + symbol.size);
            variable.or_else(|| Some(self.image.segment_at(anchor)?.range.clone())).unwrap_or(anchor..anchor + size)
        };
        let floor = below.last().map_or(0, |at| at + self.word()).min(anchor);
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

    /// Makes real memory of whatever the live code exposes, and asks for a new pass if there is more of it.
    pub(super) fn review_locals(&mut self, live: &Live) {
        let mut exposures = Vec::new();
        for id in self.graph.blocks().map(|(id, _)| id).collect::<Vec<_>>() {
            exposures.append(&mut self.graph[id].body.exposures);
        }
        for (value, path) in &live.frame_pointers {
            self.path = path.clone();
            exposures.push(self.exposure(*value, 0, true));
        }
        let mut stored = self.lessons.exposed.clone();
        exposures.sort_by_key(|exposure| exposure.is_load);
        for exposure in exposures.iter().filter(|exposure| exposure.result.is_none_or(|result| live.has(result))) {
            let (range, is_guess) = self.reach(exposure, live);
            let grew = if exposure.is_frame {
                let escapes = exposure.width == 0 && !std::mem::replace(&mut self.lessons.frame_escapes, true);
                let typical = self.typical_position(exposure.address, 0).clamp(range.start, range.end - 1);
                self.findings.anchors.insert(exposure.address, typical);
                self.lessons.locals.insert(range.clone()) || escapes
            } else {
                // A table that is only read can stay constant.
                let is_stored =
                    || stored.overlaps(&range) || exposure.cells.all().iter().any(|(at, _)| range.contains(at));
                if exposure.is_load && !is_stored() {
                    continue;
                }
                stored.insert(range.clone());
                self.lessons.exposed.insert(range.clone())
            };
            if is_guess {
                self.findings.guessed_extents.insert(range);
            }
            if grew && !self.wants_new_pass {
                self.wants_new_pass = true;
                self.lessons.marks.forget_roles();
            }
        }
    }
}
