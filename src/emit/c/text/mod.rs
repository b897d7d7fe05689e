//! The text of the file: the body, and before it whatever the body refers to.

mod body;
mod data;
mod helpers;
mod names;
mod strings;
mod types;

pub use data::can_hold;
pub use helpers::Helper;
pub use names::Names;
pub use strings::{character, format_widths, is_text, string_literal};

use super::MappedText;
use super::callee::is_recursive;
use super::code::Code;
use super::lower::Uses;
use super::memory::Typing;
use super::syntax::{Statement, Variable};
use crate::ir::{Storage, Target};
use crate::types::{Signature, Type};
use std::collections::BTreeSet;
use types::Declarer;

pub fn file(
    code: &Code,
    typing: &Typing,
    signature: &Signature,
    body: &[Statement],
    variables: &[Variable],
    names: Names,
    uses: Uses,
) -> MappedText {
    let declared = code.declarations;
    let mut declarer = Declarer::new(&typing.catalog);
    let mut bases: Vec<Type> =
        code.live().into_iter().filter_map(|id| typing.contents(code, code[id].address()?.base?)).collect();
    bases.dedup();
    bases.iter().for_each(|of| declarer.complete(of));

    let mut data = data::Data { declared, typing, names: &names, declarer: &mut declarer, literals: BTreeSet::new() };
    let (locals, globals): (Vec<usize>, Vec<usize>) = data
        .reached_from(uses.objects)
        .into_iter()
        .partition(|&index| matches!(declared.objects[index].storage, Storage::Local { .. }));
    let (locals, globals) = (data.definitions(&locals), data.definitions(&globals));

    let (mut prototypes, mut helpers) = (String::new(), Vec::new());
    for index in uses.callees.into_iter().filter(|&index| !is_recursive(declared, index)) {
        let (callee, prototype, name) = (&declared.callees[index], &typing.callees[index], &names.callees[index]);
        declarer.complete(&prototype.result);
        match callee.target {
            Target::Intrinsic(intrinsic) => {
                helpers.push(helpers::intrinsic(intrinsic, name, prototype, declared.pointer_width, &mut declarer))
            }
            _ => {
                let promise = if prototype.never_returns { "_Noreturn " } else { "" };
                let head = declarer.declaration(&Type::Function(prototype.clone().into()), name);
                prototypes += &format!("{promise}{head}{};\n", names::link(name, &callee.name));
            }
        }
    }
    helpers.extend(uses.helpers.iter().map(|(helper, name)| helper.definition(name)));

    let function = body::Printer::new(code, variables, names, &mut declarer).function(signature, &locals, body);
    let sections = [declarer.finish(), prototypes, globals, helpers.join("\n")];
    let sections: String =
        sections.into_iter().filter(|section| !section.is_empty()).map(|section| section + "\n").collect();
    let mode = if declared.pointer_width == 32 { " It is 32-bit code: compile it with -m32." } else { "" };
    let includes = includes(&[&sections, &function.text]);
    function.after(format!("// Recovered by unvirt from {:#x}.{mode}\n{includes}\n{sections}", declared.address))
}

fn includes(texts: &[&str]) -> String {
    let words: BTreeSet<&str> =
        texts.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')).collect();
    let optional = [("stdbool.h", ["bool", "true", "false"]), ("stddef.h", ["NULL", "size_t", "ptrdiff_t"])];
    let needed = optional.into_iter().filter(|(_, names)| names.iter().any(|name| words.contains(name)));
    needed.map(|(header, _)| header).chain(["stdint.h"]).map(|header| format!("#include <{header}>\n")).collect()
}

impl MappedText {
    fn after(mut self, preamble: String) -> MappedText {
        let values = self.values.iter_mut().map(|(range, _)| range);
        for range in values.chain(self.blocks.iter_mut().map(|(range, _)| range)) {
            *range = range.start + preamble.len()..range.end + preamble.len();
        }
        MappedText { text: preamble + &self.text, ..self }
    }
}
