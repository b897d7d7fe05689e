//! Runs a program on concrete values, inside the library. Nothing here runs on the host.

mod emulator;
mod fixed_cpu;
mod library;
mod memory;
mod places;
mod process;
#[cfg(test)]
pub mod tests;

pub use emulator::{Emulator, Halt};
pub use fixed_cpu::fixed_cpu;
pub use library::{Model, model};
pub use memory::{Memory, PAGE_SIZE, Surroundings};
pub use places::Places;
pub use process::Process;
