//! The C library, as far as it is the same on every system. Its locale is C, with UTF-8 for wide characters.

mod allocation;
mod control;
pub mod conversion;
pub mod ctype;
mod math;
pub mod numbers;
mod printf;
pub mod random;
mod runtime;
pub mod scanf;
mod stdio;
pub mod text;
pub mod time;
mod varargs;

pub use math::read_float;
pub use printf::{Format, formatted, print_to_buffer, print_to_stream};
pub use runtime::{State, start};
pub use scanf::{scan_stream, scan_text};
pub use varargs::Varargs;

use super::{MemoryRow, Model, Row};

const IN_MEMORY: &[&[MemoryRow]] = &[
    text::FUNCTIONS,
    ctype::FUNCTIONS,
    numbers::FUNCTIONS,
    allocation::FUNCTIONS,
    random::FUNCTIONS,
    printf::IN_MEMORY,
    scanf::IN_MEMORY,
];
const IN_PROCESS: &[&[Row]] = &[
    runtime::FUNCTIONS,
    stdio::FUNCTIONS,
    printf::FUNCTIONS,
    scanf::FUNCTIONS,
    control::FUNCTIONS,
    math::ELEMENTARY,
    math::FUNCTIONS,
    time::FUNCTIONS,
    super::linux::signals::STANDARD,
];

pub fn model(name: &str) -> Option<Model> {
    spellings(name).find_map(|name| Model::in_memory(IN_MEMORY, &name).or_else(|| Model::in_process(IN_PROCESS, &name)))
}

/// A name, then what it is a variant of. A `_chk` function with no row of its own only adds arguments at the end.
pub fn spellings(name: &str) -> impl Iterator<Item = String> {
    let locked = name.replace("_unlocked", "");
    let plain = ["__isoc99_", "__isoc23_"].iter().find_map(|prefix| locked.strip_prefix(prefix));
    let unchecked = ["_chk", "_finite", "_2"].iter().find_map(|suffix| locked.strip_prefix("__")?.strip_suffix(suffix));
    let base = plain.or(unchecked).unwrap_or(&locked).to_owned();
    let small_offsets = base.strip_suffix("64").map(str::to_owned);
    let mut all: Vec<String> = [name.to_owned(), locked, base].into_iter().chain(small_offsets).collect();
    all.dedup();
    all.into_iter()
}
