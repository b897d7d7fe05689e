//! Partial evaluation of x86 code: from an entry point to a [`Flow`] that holds what depends on the inputs.
//!
//! An *attempt* explores all the code once, under one [`Plan`]. The `engine` makes the attempt and records what it
//! saw as `evidence`. Each file of `learn` reads that, and gives *lessons* of one kind. The `driver` adds them to the
//! plan and makes another attempt, until there are none.
//!
//! A folder imports only from those before it: `plan`, `paths`, `evidence`, `learn`, `engine`.
//!
//! # Why exploring ends
//!
//! - In one attempt, a block runs again only when its entry state has become more general: a constant became a phi,
//!   a cached cell was forgotten, or a guard was dropped. None of these is ever undone.
//! - New blocks need new keys. A point with endless keys loses the location that makes them, for good.
//! - Another attempt needs a lesson, and each learner has a budget of attempts.
//! - Over all of this stand the user's limits on instructions, terms and blocks.

mod cause;
mod driver;
mod engine;
mod evidence;
mod explain;
mod findings;
mod learn;
mod paths;
mod plan;
mod request;
#[cfg(test)]
mod tests;

pub use driver::{Explored, explore};

pub use paths::code::Trail;
pub use paths::state::{frame_offset, local_positions};
pub use plan::{Class, Lesson, Plan, Reason};
pub use request::Request;
