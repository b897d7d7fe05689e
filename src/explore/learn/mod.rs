//! From evidence to lessons, one kind a file. A learner changes nothing: it only answers.
//!
//! `control`, `loops` and `joins` are asked while an attempt runs, and only the blocks concerned run again. They
//! choose between results that are all right, so their thresholds can cost size or time but never truth. The others
//! change what earlier loads and calls meant, so their lessons take a new attempt.

pub mod callees;
pub mod calls;
pub mod changes;
pub mod constants;
pub mod control;
pub mod extents;
pub mod joins;
pub mod loops;
mod others;
pub mod pointees;
pub mod polling;
pub mod results;
pub mod returns;
pub mod scratch;
#[cfg(test)]
mod tests;

/// The learners whose lessons take a new attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Learner {
    Constants,
    Scratch,
    Extents,
    Calls,
    /// The engine has let paths meet between a range check and its jump table.
    Tables,
    Returns,
    /// Joining the tails of a whole program has run into a limit.
    Joins,
}

impl Learner {
    /// How many new attempts it may ask for. Past that the result is partial.
    pub fn budget(self) -> u32 {
        match self {
            Learner::Constants => constants::BUDGET,
            Learner::Scratch => scratch::BUDGET,
            Learner::Extents => extents::BUDGET,
            Learner::Calls => calls::BUDGET,
            // Each attempt settles one table for good.
            Learner::Tables => 256,
            Learner::Returns => returns::BUDGET,
            Learner::Joins => 2,
        }
    }

    pub fn subject(self) -> &'static str {
        match self {
            Learner::Constants => "which data is constant",
            Learner::Scratch => "which globals hold the interpreter's state",
            Learner::Extents => "the layout of memory",
            Learner::Calls => "which callees stay calls",
            Learner::Tables => "where its jump tables end",
            Learner::Returns => "where its byte code returns to",
            Learner::Joins => "where paths meet",
        }
    }
}
