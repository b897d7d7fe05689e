//! A devirtualizer for x86 binaries.

mod ir;
mod options;
mod report;
mod simplify;
mod x86;

pub use options::{Limits, Options};
pub use report::{Advice, Assumption, NativeBlock, Report, Unresolved, VirtualMachine};
