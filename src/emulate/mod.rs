//! Runs a program on concrete values, inside the library. Nothing here runs on the host.

mod emulator;
mod fixed_cpu;
mod library;
mod memory;
mod modelled;
mod places;
mod process;
#[cfg(test)]
pub mod tests;

pub use emulator::{Emulator, Halt};
pub use fixed_cpu::fixed_cpu;
pub use library::model;
pub use memory::{Memory, PAGE_SIZE};
pub use modelled::Reached;
pub use places::{PEB_OFFSET, Places, THREAD_BLOCKS_OFFSET, THREAD_DATA_OFFSET};
pub use process::Process;
