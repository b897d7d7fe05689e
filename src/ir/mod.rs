//! Operations, terms, and the function in its two forms. Knows nothing of x86 or of files.

mod build;
mod declarations;
mod facts;
mod flow;
mod function;
mod op;
mod peephole;
mod slices;
mod substitution;
mod terms;
mod value;

pub use declarations::*;
pub use facts::{Facts, demanded_bits, smear};
pub use flow::*;
pub use function::*;
pub use op::{Op, mask, signed};
pub use substitution::Substitution;
pub use terms::{Node, Terms, View};
pub use value::{TermId, Value};
