//! C declarations, their layout, and calling conventions. Knows nothing of x86 instructions or of lifting.
//!
//! Text goes through `token`, `preprocess`, `pasted` and `dialect`, which leave standard C for `lang_c` to parse, one
//! declaration at a time. `declare` turns its tree into [`Type`]s, and `header` sets aside what cannot be read.

mod abi;
mod aggregates;
mod builtin;
mod constant;
mod declare;
mod dialect;
pub mod effects;
mod header;
mod layout;
mod model;
mod pasted;
mod preprocess;
mod shipped;
mod signature;
mod source;
mod token;

pub use abi::{Abi, Convention, Place, System};
pub use builtin::integer_named;
pub use model::{Alias, Enumeration, Field, Prototype, Record, Type};
pub use shipped::is_in_c_library;
pub use signature::Signature;

use crate::{Error, Limits};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What is wrong with some C text.
#[derive(Clone, Debug)]
struct Problem {
    line: usize,
    cause: String,
}

impl Problem {
    fn at<T>(line: usize, cause: impl Into<String>) -> Result<T, Problem> {
        Err(Problem { line, cause: cause.into() })
    }

    fn past_nesting<T>(line: usize, cause: String) -> Result<T, Problem> {
        Problem::at(line, cause + " (raise the limit with --max-nesting)")
    }
}

/// What some C text declares.
#[derive(Clone, Debug, Default)]
struct Scope {
    aliases: BTreeMap<String, Type>,
    tags: BTreeMap<String, Type>,
    records: BTreeMap<Arc<str>, Record>,
    enumerators: BTreeMap<String, i128>,
    /// Functions and variables.
    objects: BTreeMap<String, Type>,
    /// For Microsoft's layout: the alignment that a record demands, which no packing lowers.
    demands: BTreeMap<Arc<str>, u64>,
    /// What is wrong with each declaration that was set aside, and the names that those would have declared.
    skipped: Vec<Problem>,
    unreadable: BTreeMap<String, usize>,
}

/// The user's header, laid out for one ABI.
#[derive(Clone, Debug)]
pub struct Types {
    abi: Abi,
    /// [`Limits::nesting`], for the header and for signatures.
    nesting: usize,
    macros: preprocess::Macros,
    scope: Scope,
}

impl Types {
    #[cfg(test)]
    pub fn parse(header: Option<&str>, abi: Abi) -> Result<Types, Error> {
        Types::parse_within(header, abi, Limits::default().nesting)
    }

    pub fn parse_within(header: Option<&str>, abi: Abi, nesting: usize) -> Result<Types, Error> {
        let mut types = Types { nesting, ..Types::empty(abi) };
        if let Some(header) = header {
            let to_error = |Problem { line, cause }| Error::Header { line, cause };
            let tokens = preprocess::run(header, abi, &mut types.macros).map_err(to_error)?;
            types.scope = header::read(&types, &tokens).map_err(to_error)?;
        }
        Ok(types)
    }

    fn empty(abi: Abi) -> Types {
        Types {
            abi,
            nesting: Limits::default().nesting,
            macros: preprocess::Macros::default(),
            scope: Scope::default(),
        }
    }

    pub fn abi(&self) -> Abi {
        self.abi
    }

    /// The definition of a struct or union, if there is one.
    pub fn record(&self, tag: &str) -> Option<&Record> {
        self.scope.records.get(tag)
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.scope.tags.contains_key(tag)
    }

    /// Whether the header makes `name` a type or an enumerator.
    pub fn defines(&self, name: &str) -> bool {
        self.scope.aliases.contains_key(name)
            || self.scope.enumerators.contains_key(name)
            || builtin::lookup(name, self.abi).is_some_and(|of| matches!(of, Type::Alias(_)))
    }

    /// The type that the header gives a global variable.
    pub fn variable(&self, name: &str) -> Option<&Type> {
        self.scope.objects.get(name).filter(|found| !matches!(found.plain(), Type::Function(_)))
    }

    /// `None` for an incomplete type.
    pub fn size_of(&self, of: &Type) -> Option<u64> {
        layout::measure(of, self.abi, &|tag| self.record(tag)).map(|shape| shape.size)
    }
}

#[cfg(test)]
mod tests;
