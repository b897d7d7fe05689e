//! Runs a program on concrete values, inside the library. Nothing here runs on the host.
//!
//! An [`Emulator`] runs instructions until it needs the outside. A [`Process`] answers it with [`Model`]s of the
//! system and its libraries. The world that they show is fixed: the files that the user gave, no environment, one
//! thread, and a clock that starts at the same moment.

mod calls;
pub mod cxx;
mod emulator;
mod files;
mod fixed_cpu;
mod guest;
mod heap;
mod libc;
mod linux;
mod memory;
mod model;
mod modelled;
mod places;
mod process;
mod registers;
pub mod shadow;
mod streams;
#[cfg(test)]
pub mod tests;
mod windows;

pub use emulator::{Emulator, Halt};
pub use files::{Channel, Files, Node, OpenFile};
pub use fixed_cpu::fixed_cpu;
pub use guest::{Guest, Static};
pub use heap::Heap;
pub use libc::random;
pub use linux::signals::ABORT;
pub use linux::system_call_name;
pub use memory::{Access, Memory, PAGE_SIZE};
pub use model::{MemoryRow, Model, Row, model};
pub use modelled::{Outcome, Traced};
pub use places::{PEB_OFFSET, Places, THREAD_BLOCKS_OFFSET, THREAD_DATA_OFFSET};
pub use process::{Process, STACK_COOKIE};
pub use streams::{Buffering, Streams};
#[cfg(test)]
pub use windows::tests as windows_tests;
pub use windows::{Export, descriptor_of, handle_of, version_field};

/// The start of 2020.
const UNIX_TIME: u64 = 1_577_836_800;
const PROCESS_ID: u64 = 1000;
