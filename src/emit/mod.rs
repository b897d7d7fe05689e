//! The finished function as text, in each output format.

mod dot;
pub mod json;

use crate::Lifted;

impl Lifted {
    /// The function in unvirt's own IR, which [`crate::Ir`] parses and runs.
    pub fn to_ir(&self) -> String {
        self.function.to_string()
    }
}
