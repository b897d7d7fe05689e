//! How a trial can go wrong, and which assumption of the lifter that refutes.

use crate::ir::{InstructionId, Storage};
use crate::x86::Slot;
use std::ops::Range;

/// An assumption that some input breaks. Lifting again without it may give a right result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Broken {
    /// The result takes these bytes as constant, but the function or a callee changes them.
    Frozen(Vec<Range<u64>>),
    /// These private bytes carry a value from one call to the next.
    Private(Vec<Range<u64>>),
    /// An address that is computed from the object at `storage` reaches `offsets`, which are not all within it.
    Extent { storage: Storage, offsets: Range<i64> },
    /// This number is an address in the image, and the result must name its object.
    Address(u64),
    /// The result names an object at this address, where the original has a plain number.
    Number(u64),
    /// Something undefined at entry matters: this register, or else the stack or the upper half of an argument.
    Undefined(Option<Slot>),
}

/// Why the two sides did not agree to the end.
pub enum Divergence {
    Differs(Difference),
    /// An access of the result left an object whose bounds are a listed assumption. The input may be to blame.
    Escapes(Escape),
    /// They differ, but the input may be to blame. It is not, if no input does better.
    Excused(Difference),
    /// The input shows nothing, for this reason.
    Unknown(String),
    /// They agree as far as the recovered function could be run.
    CutShort,
}

pub struct Difference {
    pub text: String,
    pub broken: Option<Broken>,
    /// The original faulted, or jumped to where there is no code.
    pub is_crash: bool,
}

#[derive(Clone, Copy)]
pub struct Escape {
    pub access: InstructionId,
    /// No input that reaches the access this way could keep it within the object.
    pub is_certain: bool,
}

impl Divergence {
    pub fn differs(text: String) -> Divergence {
        Divergence::Differs(Difference { text, broken: None, is_crash: false })
    }

    pub fn breaks(broken: Broken, text: String) -> Divergence {
        Divergence::Differs(Difference { text, broken: Some(broken), is_crash: false })
    }
}

impl Difference {
    /// Adds the likely cause.
    pub fn because(self, broken: Option<Broken>, cause: &str) -> Divergence {
        Divergence::Differs(Difference { text: format!("{}; {cause}", self.text), broken, ..self })
    }
}
