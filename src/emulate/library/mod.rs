//! Models of imported functions. To add one, add its row to the table of its library.
//!
//! The world that they show is fixed: no files, no environment, one thread, and a clock that stands still.

mod heap;
mod kernel;
mod libc;
mod random;
mod text;
mod windows;

pub(super) use heap::Heap;
pub(super) use random::Random;

use super::Process;

const MOST_ARGUMENTS: usize = 6;

/// Gives the result. `None` when it meets unmapped memory, or a request that it does not model.
type Behaviour = fn(&mut Process, [u64; MOST_ARGUMENTS]) -> Option<u64>;
/// The names, with spaces between them; the number of arguments; the behaviour.
type Row = (&'static str, usize, Behaviour);

/// The start of 2020.
const UNIX_TIME: u64 = 1_577_836_800;
const PROCESS_ID: u64 = 1000;

pub struct Model {
    pub(super) arity: usize,
    pub(super) pops_arguments: bool,
    behaviour: Behaviour,
}

pub fn model(name: &str) -> Option<Model> {
    let tables = [text::FUNCTIONS, heap::FUNCTIONS, libc::FUNCTIONS].map(|rows| (rows, false));
    tables.into_iter().chain([(windows::FUNCTIONS, true)]).find_map(|(rows, pops_arguments)| {
        let &(_, arity, behaviour) = rows.iter().find(|(names, ..)| names.split_whitespace().any(|own| own == name))?;
        Some(Model { arity, pops_arguments, behaviour })
    })
}

impl Model {
    /// The result for `arguments`, with no register touched.
    pub fn apply(&self, process: &mut Process, arguments: &[u64]) -> Option<u64> {
        (self.behaviour)(process, std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0)))
    }
}
