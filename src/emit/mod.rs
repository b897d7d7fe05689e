//! A finished module as text, in each output format. Knows nothing of how it was found.

pub mod c;
pub mod dot;
pub mod json;
pub mod llvm;
mod symbols;
#[cfg(test)]
mod tests;
