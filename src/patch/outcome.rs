//! What patching gives back.

use super::base::Base;
use crate::{Assumption, Check, Lifted};
use serde::Serialize;
use std::ops::Range;

/// A new file, and what was done to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Patched {
    /// The whole new file. If no function was patched, it is the old one.
    #[serde(skip)]
    pub file: Vec<u8>,
    /// One for each function asked for, in that order.
    pub functions: Vec<PatchedFunction>,
    /// What no longer holds of the file, such as its signature. Each is a sentence that starts with "it" or "its".
    pub warnings: Vec<String>,
}

impl Patched {
    /// Whether every function was patched.
    pub fn is_complete(&self) -> bool {
        self.functions.iter().all(|function| function.left_because.is_none())
    }
}

/// What became of one function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PatchedFunction {
    /// What the function is called.
    pub name: String,
    /// Its old entry.
    #[serde(serialize_with = "crate::hex::one")]
    pub address: u64,
    /// Why it was left as it was. With none, its entry jumps to the new code.
    pub left_because: Option<String>,
    /// The addresses of the new code.
    #[serde(serialize_with = "optional_range")]
    pub code: Option<Range<u64>>,
    /// The name of the new code's symbol.
    pub symbol: Option<String>,
    /// What the lift took on trust, and so the new code does.
    pub assumptions: Vec<Assumption>,
    /// How the new code did on the inputs of the self-check, unless that was skipped.
    pub check: Option<Check>,
}

impl PatchedFunction {
    pub(super) fn new(name: String, address: u64) -> PatchedFunction {
        PatchedFunction {
            name,
            address,
            left_because: None,
            code: None,
            symbol: None,
            assumptions: Vec::new(),
            check: None,
        }
    }

    pub(super) fn of(lifted: &Lifted, base: &Base) -> PatchedFunction {
        let mut assumptions = lifted.report().assumptions.clone();
        assumptions.iter_mut().for_each(|assumption| assumption.text = base.restate(&assumption.text));
        PatchedFunction {
            assumptions,
            ..PatchedFunction::new(base.restate(lifted.name()), lifted.address() - base.slide)
        }
    }
}

fn optional_range<S: serde::Serializer>(range: &Option<Range<u64>>, serializer: S) -> Result<S::Ok, S::Error> {
    range.as_ref().map(|range| crate::hex::Hex(range.start)..crate::hex::Hex(range.end)).serialize(serializer)
}
