//! The text of the file: the functions, and before them whatever they refer to.

mod body;
mod data;
mod helpers;
mod intrinsics;
mod names;
mod strings;
mod types;

pub use data::can_hold;
pub use helpers::Helper;
pub use names::{Names, is_reserved};
pub use strings::{character, format_widths, is_text, string_literal};

use super::MappedText;
use super::callee::defined;
use super::code::Code;
use super::lower::Uses;
use super::memory::{Catalog, Typing};
use super::syntax::{Statement, Variable};
use crate::ir::{Module, Storage, Target};
use crate::types::{Prototype, Type};
use std::collections::BTreeSet;
use types::Declarer;

const SSE_ARITHMETIC: &str = "#pragma GCC target(\"sse2,fpmath=sse\")\n";

pub struct File<'a> {
    module: &'a Module,
    definitions: &'a [Prototype],
    declarer: Declarer<'a>,
    /// The names of file scope that have their declaration.
    written: BTreeSet<String>,
    prototypes: String,
    globals: String,
    helpers: Vec<String>,
    functions: Vec<MappedText>,
}

impl<'a> File<'a> {
    pub fn new(module: &'a Module, catalog: &'a Catalog, definitions: &'a [Prototype]) -> File<'a> {
        let (written, prototypes, globals, helpers, functions) = Default::default();
        File { module, definitions, declarer: Declarer::new(catalog), written, prototypes, globals, helpers, functions }
    }

    /// Adds the module's next function, and what it needs that no earlier one did.
    pub fn add(
        &mut self,
        code: &Code,
        typing: &Typing,
        body: &[Statement],
        variables: &[Variable],
        names: Names,
        uses: Uses,
    ) {
        let declared = code.declarations;
        let mut bases: Vec<Type> =
            code.live().into_iter().filter_map(|id| typing.contents(code, code[id].address()?.base?)).collect();
        bases.dedup();
        bases.iter().for_each(|of| self.declarer.complete(of));

        let declarer = &mut self.declarer;
        let mut data = data::Data { declared, typing, names: &names, declarer, literals: BTreeSet::new() };
        let (locals, mut globals): (Vec<usize>, Vec<usize>) = data
            .reached_from(uses.objects)
            .into_iter()
            .partition(|&index| matches!(declared.objects[index].storage, Storage::Local { .. }));
        globals.retain(|&index| self.written.insert(names.objects[index].clone()));
        let locals = data.definitions(&locals);
        self.globals += &data.definitions(&globals);

        let through_pointers =
            declared.callees.iter().zip(&typing.callees).filter(|(it, _)| it.target == Target::Indirect);
        through_pointers.for_each(|(_, prototype)| self.declarer.complete(&prototype.result));
        for index in uses.callees {
            self.declare_callee(code, index, &typing.callees[index], &names.callees[index]);
        }
        let helpers = uses.helpers.iter().filter(|(_, name)| self.written.insert(name.to_string()));
        self.helpers.extend(helpers.map(|(helper, name)| helper.definition(name)));

        let definition = &self.definitions[self.functions.len()];
        if let (Some(name), &[first, second]) = (&uses.pair, &declared.results()[..]) {
            self.declarer.complete(&definition.result);
            let [first, second] = [(first, "first"), (second, "second")]
                .map(|(half, name)| self.declarer.declaration(&Type::of_scalar(half), name));
            let [head, whole] =
                [name.as_str(), "whole"].map(|name| self.declarer.declaration(&definition.result, name));
            let both =
                format!("union {{ struct {{ {first}; {second}; }} halves; {whole}; }} both = {{{{first, second}}}};");
            self.helpers
                .push(format!("static inline {head}({first}, {second}) {{\n    {both}\n    return both.whole;\n}}\n"));
        }
        let printer = body::Printer::new(code, variables, names, &mut self.declarer);
        self.functions.push(printer.function(definition, &locals, body));
    }

    fn declare_callee(&mut self, code: &Code, index: usize, prototype: &Prototype, name: &str) {
        let callee = code.callee(index);
        let is_defined = defined(self.module, code.declarations, callee).is_some_and(|at| at <= self.functions.len());
        if is_defined || !self.written.insert(name.to_owned()) {
            return;
        }
        self.declarer.complete(&prototype.result);
        if let Target::Intrinsic(intrinsic) = callee.target {
            let width = code.pointer_width();
            self.helpers.push(helpers::intrinsic(intrinsic, name, prototype, width, &mut self.declarer));
            return;
        }
        let promise = match prototype.never_returns {
            true => "_Noreturn ",
            false if callee.name.contains("setjmp") => "__attribute__((returns_twice)) ",
            false => "",
        };
        let head = self.declarer.declaration(&Type::Function(prototype.clone().into()), name);
        let is_here = defined(self.module, code.declarations, callee).is_some();
        let link = if is_here { String::new() } else { names::link(name, &callee.name) };
        self.prototypes += &format!("{promise}{head}{link};\n");
    }

    pub fn finish(mut self) -> MappedText {
        let declared = &self.module.functions[0].declarations;
        let casts =
            super::floats::bit_casts(&|name| self.functions.iter().any(|it| it.text.contains(&format!("{name}("))));
        let target = if super::floats::needs_sse(self.module) { SSE_ARITHMETIC } else { "" };
        let helpers = (casts + &self.helpers.join("\n")).trim_end().to_owned();
        let helpers = if helpers.is_empty() { helpers } else { helpers + "\n" };
        let sections = [target.to_owned(), self.declarer.finish(), self.prototypes, self.globals, helpers];
        let sections: String =
            sections.into_iter().filter(|section| !section.is_empty()).map(|section| section + "\n").collect();
        let mut code = self.functions.remove(0);
        code.functions.push(0..code.text.len());
        for function in self.functions {
            code.text.push('\n');
            let start = code.text.len();
            let moved = function.after(std::mem::take(&mut code.text));
            code.functions.push(start..moved.text.len());
            code.values.extend(moved.values);
            code.blocks.extend(moved.blocks);
            code.text = moved.text;
        }
        let mode = if declared.pointer_width == 32 { " It is 32-bit code: compile it with -m32." } else { "" };
        let includes = includes(&[&sections, &code.text]);
        code.after(format!("// Recovered by unvirt from {:#x}.{mode}\n{includes}\n{sections}", declared.address))
    }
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
        for range in values.chain(self.blocks.iter_mut().map(|(range, _)| range)).chain(&mut self.functions) {
            *range = range.start + preamble.len()..range.end + preamble.len();
        }
        MappedText { text: preamble + &self.text, ..self }
    }
}
