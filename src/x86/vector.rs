//! SSE moves and integer operations.

use super::operands::{Execution, Outcome};
use super::{Control, Machine};

impl<M: Machine> Execution<'_, M> {
    pub fn vector(self) -> Outcome {
        Ok(Control::Unsupported)
    }
}
