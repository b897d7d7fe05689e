//! The finished function as text, in each output format.

mod c;
mod dot;
pub mod json;
mod llvm;

use crate::Lifted;

impl Lifted {
    /// The name that the output gives the function.
    pub fn name(&self) -> &str {
        &self.function.declarations.name
    }

    /// Where the original starts.
    pub fn address(&self) -> u64 {
        self.function.declarations.address
    }

    /// How many blocks the recovered function has.
    pub fn block_count(&self) -> usize {
        self.function.blocks.len()
    }

    /// How many instructions and exits they hold.
    pub fn operation_count(&self) -> usize {
        self.function.blocks.iter().map(|block| block.instructions.len() + 1).sum()
    }

    /// The function in unvirt's own IR, which [`crate::Ir`] parses and runs.
    pub fn to_ir(&self) -> String {
        self.function.to_string()
    }
}
