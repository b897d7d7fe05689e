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
pub use strings::{as_text, character, format_widths, is_text, string_literal, unit_size};

use super::MappedText;
use super::callee::defined;
use super::code::Code;
use super::lower::Uses;
use super::memory::{Catalog, Typing};
use super::syntax::{Statement, Variable};
use super::vectors;
use crate::ir::{Module, Storage, Target};
use crate::types::{Prototype, Type};
use std::collections::BTreeSet;
use types::Declarer;

const SSE_ARITHMETIC: &str = "#pragma GCC target(\"sse2,fpmath=sse\")\n";

const WEAK: &str = " __attribute__((weak))";

pub struct File<'a> {
    module: &'a Module,
    definitions: &'a [Prototype],
    declarer: Declarer<'a>,
    /// The names of file scope that have their declaration.
    written: BTreeSet<String>,
    /// The symbols that may be absent.
    weak: BTreeSet<&'a str>,
    prototypes: String,
    globals: String,
    helpers: Vec<String>,
    functions: Vec<MappedText>,
}

impl<'a> File<'a> {
    pub fn new(module: &'a Module, catalog: &'a Catalog, definitions: &'a [Prototype]) -> File<'a> {
        let (written, prototypes, globals, helpers, functions) = Default::default();
        File {
            module,
            definitions,
            declarer: Declarer::new(catalog),
            weak: crate::emit::symbols::weak(module),
            written,
            prototypes,
            globals,
            helpers,
            functions,
        }
    }

    /// Adds the module's next function, and what it needs that no earlier one did.
    pub fn add(
        &mut self,
        code: &Code,
        typing: &Typing,
        body: &[Statement],
        variables: &[Variable],
        names: Names,
        mut uses: Uses,
    ) {
        let declared = code.declarations;
        let mut bases: Vec<Type> =
            code.live().into_iter().filter_map(|id| typing.contents(code, code[id].address()?.base?)).collect();
        bases.dedup();
        bases.iter().for_each(|of| self.declarer.complete(of));

        let declarer = &mut self.declarer;
        let mut data =
            data::Data { declared, typing, names: &names, declarer, weak: &self.weak, literals: BTreeSet::new() };
        let (locals, mut globals): (Vec<usize>, Vec<usize>) = data
            .reached_from(uses.objects)
            .into_iter()
            .partition(|&index| matches!(declared.objects[index].storage, Storage::Local { .. }));
        let mut defined_here = Vec::new();
        globals.retain(|&index| {
            let (object, name) = (&declared.objects[index], &names.objects[index]);
            let is_external = matches!(object.storage, Storage::External { .. });
            let mut functions = self.module.functions.iter();
            let function = functions.position(|it| is_external && it.declarations.name == object.name);
            let callee = names.callees.iter().position(|other| other == name).filter(|_| function.is_none());
            defined_here.extend(function.map(|function| (function, name)));
            uses.callees.extend(callee);
            function.or(callee).is_none() && self.written.insert(name.clone())
        });
        let locals = data.definitions(&locals);
        self.globals += &data.definitions(&globals);

        let through_pointers =
            declared.callees.iter().zip(&typing.callees).filter(|(it, _)| it.target == Target::Indirect);
        through_pointers.for_each(|(_, prototype)| self.declarer.complete(&prototype.result));
        // A mangled name needs a declaration to carry it, and one whose address is taken may be needed early.
        let own = Some((self.functions.len(), &names.function))
            .filter(|_| crate::demangle::identifier(&declared.name).is_some());
        for (function, name) in defined_here.into_iter().chain(own) {
            self.declare_function(function, name);
        }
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
        match defined(self.module, code.declarations, callee) {
            Some(function) if function > self.functions.len() => return self.declare_function(function, name),
            None if self.written.insert(name.to_owned()) => {}
            _ => return,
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
        let head =
            self.declarer.declaration(&Type::Function(vectors::prototype(prototype, &callee.parameters).into()), name);
        let (link, source) = (names::link(name, &callee.name), names::source_comment(&callee.name));
        let weak = if self.weak.contains(callee.name.as_str()) { WEAK } else { "" };
        self.prototypes += &format!("{source}{promise}{head}{link}{weak};\n");
    }

    /// Declares a function of the module ahead of its definition.
    fn declare_function(&mut self, index: usize, name: &str) {
        if self.written.insert(name.to_owned()) {
            let declared = &self.module.functions[index].declarations;
            let (symbol, prototype) =
                (&declared.name, vectors::prototype(&self.definitions[index], &declared.scalars()));
            let head = self.declarer.declaration(&Type::Function(prototype.into()), name);
            let source = names::source_comment(symbol);
            let link = if source.is_empty() { String::new() } else { names::link(name, symbol) };
            self.prototypes += &format!("{source}{head}{link};\n");
        }
    }

    pub fn finish(mut self) -> MappedText {
        let declared = &self.module.functions[0].declarations;
        let is_called = |name: &str| self.functions.iter().any(|it| it.text.contains(&format!("{name}(")));
        let casts = super::floats::bit_casts(&is_called);
        self.helpers.extend(is_called(vectors::MAKER).then(|| vectors::MAKER_DEFINITION.to_owned()));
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
