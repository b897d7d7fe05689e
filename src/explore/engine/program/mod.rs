//! What the engine does only for a whole program, where all memory is its own and at constant addresses.

mod accesses;
mod arguments;
mod console;
mod ends;
mod files;
mod imports;
mod printing;
mod random;
mod streams;
mod strings;
