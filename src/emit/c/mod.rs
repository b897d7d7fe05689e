//! C that compiles alone, has no undefined behaviour, and reads as if a person wrote it.
//!
//! `code` copies the function, and `memory` finds its pointers and their types. `schedule` and `variables` take it out
//! of SSA, `lower` writes each block as statements, `control` nests them, and `text` prints the file.

mod callee;
mod code;
mod control;
mod idioms;
mod lower;
mod memory;
mod outline;
mod ranges;
mod schedule;
mod signs;
mod syntax;
mod text;
mod variables;

use crate::Lifted;
use crate::ir::{BlockId, Function, Operand};
use crate::types::{Signature, Types};
use std::ops::Range;

/// C text, with the byte ranges that stand for each value and block of the IR. Ranges nest.
#[derive(Default)]
pub(crate) struct MappedText {
    pub text: String,
    pub values: Vec<(Range<usize>, Operand)>,
    pub blocks: Vec<(Range<usize>, BlockId)>,
}

impl Lifted {
    /// The function as a C file, with the declarations and data that it needs.
    pub fn to_c(&self) -> String {
        self.c_with_spans().text
    }

    pub(crate) fn c_with_spans(&self) -> MappedText {
        file(&self.function, &self.signature, &self.types)
    }
}

fn file(function: &Function, signature: &Signature, types: &Types) -> MappedText {
    let mut code = code::Code::new(function);
    idioms::respell(&mut code);
    let votes = signs::votes(&code, &ranges::Ranges::new(&code));
    let (mut typing, ranges) = memory::Typing::new(&mut code, signature, types, &votes);
    callee::match_recursion(&code, signature, &mut typing);
    callee::drop_surplus_arguments(&mut code, &typing);
    let schedule = schedule::Schedule::new(&mut code);
    typing.cover_copies(&code);
    let names = text::Names::new(code.declarations, types);
    let mut lowering = lower::Lowering::new(&code, &ranges, &typing, &schedule, signature, &votes, names);
    let body = control::structure(lowering.nodes(), &mut lowering.variables);
    text::file(&code, &typing, signature, &body, &lowering.variables.list, lowering.names, lowering.uses)
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests;
