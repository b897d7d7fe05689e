//! `rand` in a whole program: carried out while its state is known, and else left to the real library.

use crate::emulate::{Static, random};
use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::explore::learn::Learner;
use crate::explore::plan::{Lesson, Reason};
use crate::program::Program;
use std::ops::Range;

pub const FUNCTIONS: [&str; 4] = ["rand", "random", "srand", "srandom"];
/// The most numbers that the result draws only to catch up.
const MOST_REDRAWN: u64 = 256;

fn state(program: &Program) -> Range<u64> {
    program.statics + Static::Random as u64..program.statics + Static::Scratch as u64
}

impl Engine<'_> {
    /// Brings the real library to where the emulator's was at the first input.
    pub(super) fn catch_up_random(&mut self, program: &Program) -> Result<(), Stop> {
        let state = state(program);
        let field = |offset| self.image.read(state.start + offset, 4).unwrap_or(0);
        let (is_seeded, seed, drawn) = (field(random::IS_SEEDED) != 0, field(random::SEED), field(random::DRAWN));
        if drawn > MOST_REDRAWN {
            return Err(Stop::Stuck(Cause::UnknownEffects("rand".to_owned())));
        }
        if is_seeded {
            self.call_library("srand", &[self.pointer(seed)])?;
        }
        self.path.memory.fixed.lose(&mut self.terms, &state);
        (0..drawn).try_for_each(|_| self.call_library("rand", &[]).map(drop))
    }

    /// Call before one of [`FUNCTIONS`] stays a call.
    pub(super) fn hand_over_random(&mut self, program: &Program, name: &str) -> Result<(), Stop> {
        if name.starts_with("srand") {
            self.path.memory.fixed.lose(&mut self.terms, &state(program));
        } else if !self.plan.keeps_random && !self.path.memory.fixed.has_lost(&state(program)) {
            return Err(Stop::Restart(Learner::Calls, vec![(Lesson::KeepRandom, Reason::DrawsVary)]));
        }
        Ok(())
    }
}
