//! Loads and stores of a whole program whose address is not known.

use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::explore::evidence::live::Live;
use crate::explore::learn::pointees::{self, Pointee};
use crate::explore::learn::{Learner, control};
use crate::explore::paths::exposure::Touch;
use crate::explore::paths::symbols::{Conditions, Leaves};
use crate::explore::plan::{Lesson, Reason};
use crate::ir::Value;
use crate::memory::span;
use crate::program::Program;

/// An index into memory that is unchanged this far on is taken for a program counter, and is the last to be merged.
const FETCHED_AHEAD: u64 = 64;
/// Looking for what an address points into takes as long as this many analyses of an address in a function.
const SEARCH_WEIGHT: u64 = 8;

impl Engine<'_> {
    /// A place in the program's memory that `address` is computed from, or `None` if it points outside.
    ///
    /// Control state under it is blamed first. That unrolls loops, but an index left unknown would take an
    /// interpreter's registers and stack with it.
    pub(in crate::explore::engine) fn place_under(
        &mut self,
        address: Value,
        leaves: &Leaves,
        is_load: bool,
    ) -> Result<Option<u64>, Stop> {
        self.survey.analyses += SEARCH_WEIGHT;
        let found = pointees::pointee(&self.evidence(), address, &Live::default());
        if found == Pointee::Outside {
            return Ok(None);
        }
        let mut suspects = control::behind_state(&self.evidence(), leaves);
        // A native loop over the input learns nothing from being unrolled, and may have no known end.
        if self.path.memory.fixed.has_lost(&span(self.evidence().typical(address, 0), 8)) {
            suspects.retain(|&phi| !control::counts_native_loop(&self.evidence(), phi));
        }
        if matches!(&found, Pointee::Places(places) if !self.path.memory.fixed.has_changed(&(places[0]..places[0] + FETCHED_AHEAD)))
            && is_load
        {
            self.note_program_counters(suspects.iter().copied());
        }
        self.accuse(suspects)?;
        let is_lost =
            self.plan.lost_pointers.contains(&self.evidence().place_of((self.terms.origin, self.cursor.fetch)));
        if let (Pointee::Places(places), false) = (found, is_lost) {
            return Ok(Some(places[0]));
        }
        self.blame_jump(address)?;
        Err(self.choice(address).map_or(Stop::Stuck(Cause::UnknownPointer), Stop::Fork))
    }

    /// Notes that memory is touched at `address`, and loses track of what may be written.
    pub(in crate::explore::engine) fn touch(
        &mut self,
        program: &Program,
        address: Value,
        touch: Touch,
        size: Option<u64>,
    ) {
        let exposure = self.exposure(address, touch, size, false);
        if touch.writes() {
            let evidence = self.evidence();
            // How far an index goes is known only once the graph is complete, so that comes from an earlier attempt.
            let reach = match address.as_constant() {
                Some(_) => pointees::reach(&evidence, program, &exposure, &Live::default()).map(|(reach, _)| reach),
                None => self.plan.overwritten.get(&evidence.place_of(exposure.site)).cloned(),
            };
            let typical = evidence.typical(address, 0);
            let at_least = std::iter::once(typical..typical.saturating_add(size.unwrap_or(1)));
            for range in reach.unwrap_or_else(|| at_least.collect()).ranges() {
                self.path.memory.fixed.lose(&mut self.terms, range);
            }
        }
        self.body.exposures.push(exposure);
    }

    /// A pointer into tracked memory cannot be followed once it is in the library's.
    pub(in crate::explore::engine) fn refuse_escape(&mut self, value: Value) -> Result<(), Stop> {
        let is_word = value.width() == self.bits;
        let is_ours =
            is_word && matches!(pointees::pointee(&self.evidence(), value, &Live::default()), Pointee::Places(_));
        if is_ours { Err(Stop::Stuck(Cause::EscapingPointer)) } else { Ok(()) }
    }

    /// A pointer ends a guessed buffer. If it is then read in parts, it was only junk inside that buffer.
    #[inline]
    pub(in crate::explore::engine) fn doubt_fence(&self, address: u64, width: u8) -> Result<(), Stop> {
        let start = address - address % self.word();
        if width < self.bits && self.plan.fences.contains(&start) && !self.plan.not_fences.contains(&start) {
            let cell = self.path.memory.fixed.starting_at(start);
            if cell == Value::ABSENT || (cell.is_constant() && cell.width() == self.bits) {
                return Err(Stop::Restart(Learner::Extents, vec![(Lesson::NoFence(start), Reason::Indexed)]));
            }
        }
        Ok(())
    }

    pub(in crate::explore::engine) fn leaves_of(&self, value: Value) -> Leaves {
        self.symbols.leaves(&self.terms, value, Conditions::Follow)
    }
}
