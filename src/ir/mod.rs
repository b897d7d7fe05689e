//! Operations, terms, and the function in its two forms. Knows nothing of x86 or of files.

mod build;
mod byte_tables;
mod crypto;
mod declarations;
mod facts;
mod float;
mod flow;
mod function;
mod interpret;
mod intrinsics;
mod module;
mod op;
mod opaque;
mod peephole;
mod slices;
mod standalone;
mod substitution;
mod terms;
#[cfg(test)]
pub mod tests;
mod text;
mod value;
mod verify;

pub use byte_tables::ByteTables;
pub use crypto::CryptoOp;
pub use declarations::*;
pub use facts::{Facts, demanded_bits, smear};
pub use float::{FloatKind, FloatOp, Format, Outcomes, Rounding};
pub use flow::*;
pub use function::*;
pub use interpret::{Environment, Stop, interpret};
pub use intrinsics::{Intrinsic, Update};
pub use module::{Module, SharedObject};
pub(crate) use op::inverse;
pub use op::{Op, mask, signed};
pub use opaque::{Opaque, Port, Ports};
pub use standalone::{Argument, Ir};
pub use substitution::Substitution;
pub use terms::{Node, Terms, View};
#[cfg(test)]
pub use text::parse;
pub use text::{Printer, parse_module, scalar_name};
pub use value::{TermId, Value};
pub use verify::verify;
