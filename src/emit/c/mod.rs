//! C that compiles alone, has no undefined behaviour, and reads as if a person wrote it.
//!
//! `code` copies the function, and `memory` finds its pointers and their types. `schedule` and `variables` take it out
//! of SSA, `lower` writes each block as statements, `control` nests them, and `text` prints the file.

mod callee;
mod classes;
mod code;
mod control;
mod fills;
mod floats;
mod idioms;
mod lower;
mod memory;
mod schedule;
mod signs;
mod syntax;
mod text;
mod variables;
mod vectors;

use crate::analysis::ranges::Ranges;
use crate::ir::{BlockId, Module, Operand};
use crate::types::{Signature, Types};
use std::ops::Range;
pub(crate) use text::is_reserved;

/// C text, with the byte ranges that stand for each value and block of the function that they lie in. Ranges nest.
#[derive(Default)]
pub(crate) struct MappedText {
    pub text: String,
    pub values: Vec<(Range<usize>, Operand)>,
    pub blocks: Vec<(Range<usize>, BlockId)>,
    /// The definition of each function of the module.
    pub functions: Vec<Range<usize>>,
}

/// One function with its types found.
struct Unit<'a> {
    code: code::Code<'a>,
    signature: &'a Signature,
    votes: Vec<i32>,
    typing: memory::Typing<'a>,
    ranges: Ranges,
}

/// `signatures` has one entry for each function.
pub(crate) fn file(module: &Module, signatures: &[Signature], types: &Types) -> MappedText {
    let respelt = fills::respell(module, types);
    let mut text =
        write(&respelt, &signatures.iter().zip(&module.functions).map(callee::as_c_demands).collect::<Vec<_>>(), types);
    // The strings that were made here stand for nothing in the IR.
    let functions = &text.functions;
    text.values.retain(|(span, operand)| {
        let owner = &module.functions[functions.partition_point(|function| function.end <= span.start)];
        !matches!(operand, Operand::Object(id) if id.0 >= owner.declarations.objects.len())
    });
    text
}

fn write(module: &Module, signatures: &[Signature], types: &Types) -> MappedText {
    let mut shared = memory::Shared::new(module, types);
    let mut units = Vec::new();
    for (function, signature) in module.functions.iter().zip(signatures) {
        let mut code = code::Code::new(function);
        idioms::respell(&mut code);
        let votes = signs::votes(&code, &Ranges::new(&code));
        let (typing, ranges) = memory::Typing::new(&mut code, signature, &shared, &votes);
        shared.adopt(&function.declarations, &typing);
        units.push(Unit { code, signature, votes, typing, ranges });
    }
    let mut definitions: Vec<_> =
        units.iter().map(|it| callee::definition(&it.code, it.signature, &it.typing)).collect();
    for (definition, unit) in definitions.iter_mut().zip(&units).filter(|(_, unit)| unit.signature.pair.is_none()) {
        if let results @ [_, _] = &unit.code.declarations.results()[..] {
            definition.result = callee::results(crate::ir::Target::Import, results, &mut shared.catalog);
        }
    }
    let mut file = text::File::new(module, &shared.catalog, &definitions);
    for (unit, names) in units.into_iter().zip(text::Names::of_module(module, types)) {
        let Unit { mut code, signature, votes, mut typing, ranges } = unit;
        typing.catalog = shared.catalog.clone();
        callee::match_definitions(module, &code, &definitions, &mut typing);
        callee::drop_surplus_arguments(&mut code, &typing);
        let schedule = schedule::Schedule::new(&mut code);
        typing.cover_copies(&code);
        let mut lowering = lower::Lowering::new(&code, &ranges, &typing, &schedule, signature, &votes, names);
        let body = control::structure(lowering.nodes(), &mut lowering.variables);
        file.add(&code, &typing, &body, &lowering.variables.list, lowering.names, lowering.uses);
    }
    file.finish()
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
pub mod tests;
