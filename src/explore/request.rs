//! What to explore. Nothing here changes from one attempt to the next.

use crate::boundary::Boundary;
use crate::memory::Extents;
use crate::program::Program;
use crate::types::Types;
use crate::{Image, Limits};

#[derive(Clone)]
pub struct Request<'a> {
    pub image: &'a Image,
    pub types: &'a Types,
    pub boundary: &'a Boundary,
    /// If the code is the rest of a whole program.
    pub program: Option<&'a Program>,
    /// What start-up wrote, if it ran. Then the CPU is start-up's too.
    pub started: Option<Extents>,
    pub limits: &'a Limits,
    /// The user's limits, if this lift may be cut short because start-up may have to come first.
    pub full_limits: Option<&'a Limits>,
}
