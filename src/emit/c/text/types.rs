//! Spells types, and declares each one before it is needed.
//!
//! The file is compiled for Linux whatever the binary was for. A record that Linux would lay out in another way is
//! therefore packed, with its padding written out.

use super::names::is_reserved;
use crate::emit::c::memory::Catalog;
use crate::ir::{Scalar, signed};
use crate::types::{Alias, Enumeration, Prototype, Record, Type};
use std::collections::{BTreeMap, BTreeSet};

/// How far back a typedef looks for a definition to join.
const MAX_LOOK_BACK: usize = 16;

pub struct Declarer<'a> {
    catalog: &'a Catalog<'a>,
    declarations: Vec<String>,
    /// What each typedef name that has been declared stands for.
    aliases: BTreeMap<String, Type>,
    /// The tag that is written for each record, and for each enumeration by its first member.
    tags: BTreeMap<String, String>,
    written_tags: BTreeSet<String>,
    /// The alignment, as written, of each record that has been defined.
    alignments: BTreeMap<String, u64>,
    /// Numbers the padding, since anonymous members share the names of the record around them.
    gaps: usize,
}

impl<'a> Declarer<'a> {
    pub fn new(catalog: &'a Catalog) -> Declarer<'a> {
        let (aliases, tags, alignments) = Default::default();
        Declarer {
            catalog,
            declarations: Vec::new(),
            aliases,
            tags,
            written_tags: BTreeSet::new(),
            alignments,
            gaps: 0,
        }
    }

    /// All declarations, with a blank line around each that takes several.
    pub fn finish(self) -> String {
        let mut text = String::new();
        for (index, declaration) in self.declarations.iter().enumerate() {
            let is_apart = index > 0 && (declaration.contains('\n') || self.declarations[index - 1].contains('\n'));
            text += &format!("{}{declaration};\n", if is_apart { "\n" } else { "" });
        }
        text
    }

    /// `name` declared as an `of`. With no name, it is the type alone.
    pub fn declaration(&mut self, of: &Type, name: &str) -> String {
        let (mut of, mut declarator, mut qualifier) = (of, name.to_owned(), "");
        let bound =
            |declarator: String| if declarator.starts_with('*') { format!("({declarator})") } else { declarator };
        let base = loop {
            match of {
                Type::Const(inner) => (of, qualifier) = (inner, "const "),
                Type::Pointer(target) => {
                    (of, declarator) = (target, format!("*{}{declarator}", std::mem::take(&mut qualifier)))
                }
                Type::Array(element, length) => {
                    self.complete(element);
                    let length = if *length == 0 { String::new() } else { length.to_string() };
                    (of, declarator) = (element, format!("{}[{length}]", bound(declarator)));
                }
                Type::Function(prototype) => {
                    (of, declarator, qualifier) =
                        (&prototype.result, format!("{}({})", bound(declarator), self.parameters(prototype)), "");
                }
                Type::Alias(alias) if self.declare_alias(alias) => break alias.name.clone(),
                Type::Alias(alias) => of = &alias.target,
                Type::Void => break "void".to_owned(),
                &Type::Integer { name, width, signed } => {
                    if name.starts_with("unaligned_") && self.aliases.insert(name.to_owned(), of.clone()).is_none() {
                        let plain = self.declaration(&Type::integer(width, signed), name);
                        self.declarations.push(format!("typedef {plain} __attribute__((aligned(1), may_alias))"));
                    }
                    break name.to_owned();
                }
                &Type::Opaque { name, size, .. } if name.starts_with("unaligned_") => {
                    if self.aliases.insert(name.to_owned(), of.clone()).is_none() {
                        let plain = if size == 4 { "float" } else { "double" };
                        self.declarations
                            .push(format!("typedef {plain} {name} __attribute__((aligned(1), may_alias))"));
                    }
                    break name.to_owned();
                }
                &Type::Opaque { name, .. } if *of == Type::VECTOR => {
                    if self.aliases.insert(name.to_owned(), of.clone()).is_none() {
                        self.declarations.push(format!("typedef uint64_t {name} __attribute__((vector_size(16)))"));
                    }
                    break name.to_owned();
                }
                &Type::Opaque { name, size, .. } if self.has_builtin(size) => break name.to_owned(),
                Type::Opaque { size, .. } => {
                    declarator = format!("{}[{size}]", bound(declarator));
                    break "uint8_t".to_owned();
                }
                Type::Record { tag, is_union } => break self.mention(tag, *is_union, "anonymous"),
                Type::Enumeration(enumeration) => break self.enumeration(enumeration, "anonymous"),
            }
        };
        format!("{qualifier}{base} {declarator}").trim_end().to_owned()
    }

    /// 32-bit Linux has no scalar of 16 bytes.
    fn has_builtin(&self, size: u64) -> bool {
        size < 16 || self.catalog.types.abi().bits == 64
    }

    fn parameters(&mut self, prototype: &Prototype) -> String {
        let mut parts = Vec::new();
        for (name, of) in &prototype.parameters {
            let name = name.as_deref().filter(|name| !is_reserved(name) && !self.catalog.types.defines(name));
            parts.push(self.declaration(of, name.unwrap_or_default()));
        }
        match (parts.is_empty(), prototype.variadic) {
            (true, false) => "void".to_owned(),
            (false, true) => parts.join(", ") + ", ...",
            _ => parts.join(", "),
        }
    }

    /// Gives whether the alias can go by its name.
    fn declare_alias(&mut self, alias: &Alias) -> bool {
        if !self.aliases.contains_key(&alias.name) && !is_reserved(&alias.name) {
            self.name_after(&alias.target, &alias.name);
            let declaration = self.declaration(&alias.target, &alias.name);
            // A header may declare a typedef again, in terms of itself.
            if !self.aliases.contains_key(&alias.name) {
                self.aliases.insert(alias.name.clone(), alias.target.clone());
                let head = declaration.strip_suffix(&alias.name).unwrap_or_default();
                let opening = format!("{head}{{");
                self.declarations.pop_if(|last| last == head.trim_end());
                match self
                    .declarations
                    .iter_mut()
                    .rev()
                    .take(MAX_LOOK_BACK)
                    .find(|earlier| earlier.starts_with(&opening))
                {
                    Some(definition) => *definition = format!("typedef {definition} {}", alias.name),
                    None => self.declarations.push(format!("typedef {declaration}")),
                }
            }
        }
        let is_same = |own: &Type| own.is_compatible(&alias.target) && own.is_const() == alias.target.is_const();
        self.aliases.get(&alias.name).is_some_and(is_same)
    }

    /// A type with no tag takes that of the first typedef or field that has the type.
    fn name_after(&mut self, of: &Type, name: &str) {
        match of {
            Type::Const(inner) | Type::Array(inner, _) | Type::Pointer(inner) => self.name_after(inner, name),
            Type::Record { tag, is_union } => _ = self.mention(tag, *is_union, name),
            Type::Enumeration(enumeration) => _ = self.enumeration(enumeration, name),
            _ => {}
        }
    }

    fn free_tag(&mut self, given: Option<&str>, stem: &str) -> String {
        let numbered = (2..).map(|number| format!("{stem}{number}"));
        let is_free = |tag: &String| {
            !is_reserved(tag)
                && !self.written_tags.contains(tag)
                && !self.catalog.types.has_tag(tag)
                && !self.catalog.is_made(tag)
        };
        let given = given.filter(|tag| !is_reserved(tag) && !self.written_tags.contains(*tag)).map(str::to_owned);
        let tag = given.or_else(|| std::iter::once(stem.to_owned()).chain(numbered).find(is_free)).unwrap_or_default();
        self.written_tags.insert(tag.clone());
        tag
    }

    /// `struct tag`, declared at least.
    fn mention(&mut self, tag: &str, is_union: bool, stem: &str) -> String {
        if !self.tags.contains_key(tag) {
            let is_tagged = self.catalog.record(tag).is_none_or(|record| record.is_tagged);
            let written = format!("{} {}", keyword(is_union), self.free_tag(is_tagged.then_some(tag), stem));
            self.declarations.push(written.clone());
            self.tags.insert(tag.to_owned(), written);
        }
        self.tags[tag].clone()
    }

    fn enumeration(&mut self, enumeration: &Enumeration, stem: &str) -> String {
        let key = format!("enum {}", enumeration.members[0].0);
        if !self.tags.contains_key(&key) {
            let tag = self.free_tag(enumeration.tag.as_deref(), stem);
            let width = enumeration.representation.scalar().map_or(32, |scalar| scalar.width(64));
            let is_signed = enumeration.members.iter().any(|&(_, value)| value < 0);
            let members = enumeration.members.iter().map(|(name, value)| {
                let name = if is_reserved(name) { format!("{tag}_{name}") } else { name.clone() };
                match *value as u64 & crate::ir::mask(width) {
                    bits if is_signed => format!("    {name} = {},\n", signed(bits, width)),
                    bits @ ..1024 => format!("    {name} = {bits},\n"),
                    bits => format!("    {name} = {bits:#x},\n"),
                }
            });
            let packed = if width < 32 { " __attribute__((packed))" } else { "" };
            self.declarations.push(format!("enum {tag} {{\n{}}}{packed}", members.collect::<String>()));
            self.tags.insert(key.clone(), format!("enum {tag}"));
        }
        self.tags[&key].clone()
    }

    /// Defines the records that a value of this type is made of.
    pub fn complete(&mut self, of: &Type) {
        let mut pending = Vec::new();
        self.undefined(of, true, "anonymous", &mut BTreeSet::new(), &mut pending);
        while let Some((tag, stem)) = pending.last().cloned() {
            let waiting = pending.len();
            let record = self.catalog.record(&tag).filter(|_| !self.alignments.contains_key(&tag));
            record.into_iter().for_each(|record| self.undefined_fields(record, &mut pending));
            if pending.len() == waiting {
                pending.pop();
                record.into_iter().for_each(|record| self.define(&tag, &stem, record));
            }
        }
    }

    fn undefined_fields(&self, record: &Record, found: &mut Vec<(String, String)>) {
        for field in record.fields.iter().rev() {
            match (&field.name, self.record_of(&field.of)) {
                (None, Some(inner)) => self.undefined_fields(inner, found),
                (name, _) => {
                    self.undefined(&field.of, true, name.as_deref().unwrap_or_default(), &mut BTreeSet::new(), found)
                }
            }
        }
    }

    /// Finds the records that must be defined before `of` can be written, each with a name to go by if it has no tag.
    fn undefined<'t>(
        &self,
        of: &'t Type,
        is_held: bool,
        stem: &str,
        seen: &mut BTreeSet<(&'t str, bool)>,
        found: &mut Vec<(String, String)>,
    ) {
        match of {
            Type::Record { tag, .. }
                if is_held && !self.alignments.contains_key(&**tag) && self.catalog.record(tag).is_some() =>
            {
                found.push((tag.to_string(), stem.to_owned()));
            }
            Type::Const(inner) => self.undefined(inner, is_held, stem, seen, found),
            Type::Alias(alias) if seen.insert((&alias.name, is_held)) => {
                self.undefined(&alias.target, is_held, &alias.name, seen, found)
            }
            Type::Array(element, _) => self.undefined(element, true, stem, seen, found),
            Type::Pointer(target) => self.undefined(target, false, stem, seen, found),
            Type::Function(prototype) => {
                let parts = prototype.parameters.iter().map(|(_, of)| of).chain([&prototype.result]);
                parts.for_each(|part| self.undefined(part, false, stem, seen, found));
            }
            _ => {}
        }
    }

    fn record_of(&self, of: &Type) -> Option<&'a Record> {
        if let Type::Record { tag, .. } = of.plain() { self.catalog.record(tag) } else { None }
    }

    fn define(&mut self, tag: &str, stem: &str, record: &Record) {
        let head = self.mention(tag, record.is_union, stem);
        self.declarations.pop_if(|last| *last == head);
        let position = self.declarations.len();
        let (body, alignment) = self.body(record, self.catalog.is_made(tag), 1);
        // Mentioning a tag declares it, except in a list of parameters.
        let mut brought = self.declarations.split_off(position);
        let has_parameters = |text: &String| text.replace("__((", "").contains('(');
        if !brought.iter().chain([&body]).any(has_parameters) {
            brought.retain(|declaration| !body.contains(&format!("{declaration} ")));
        } else if brought.iter().any(|declaration| declaration.contains(&head)) {
            brought.insert(0, head.clone());
        }
        self.declarations.extend(brought);
        self.declarations.push(format!("{head} {body}"));
        self.alignments.insert(tag.to_owned(), alignment);
    }

    /// The braces with what is between and after them, and the alignment that they give.
    fn body(&mut self, record: &Record, is_made: bool, depth: usize) -> (String, u64) {
        let mut members = Vec::new();
        for field in &record.fields {
            members.push(match (&field.name, self.record_of(&field.of), field.bits) {
                (None, Some(inner), _) => {
                    let (body, alignment) = self.body(inner, false, depth + 1);
                    (format!("{} {body}", keyword(inner.is_union)), alignment)
                }
                (name, _, bits) => {
                    let name = name.as_deref().unwrap_or_default();
                    self.name_after(&field.of, name);
                    // Only the last of several fields may be a flexible array.
                    let is_last = !record.is_union && record.fields.len() > 1 && record.fields.last() == Some(field);
                    let text = match (field.of.plain(), bits) {
                        (Type::Array(element, 0), _) if !is_last => self.declaration(element, &format!("{name}[0]")),
                        (_, Some((_, width))) => format!("{} : {width}", self.declaration(&field.of, name)),
                        _ => self.declaration(&field.of, name),
                    };
                    (text, self.alignment(&field.of))
                }
            });
        }
        let alignments: Vec<u64> = members.iter().map(|&(_, alignment)| alignment).collect();
        let natural = self.natural_alignment(record, &alignments).filter(|_| !is_made);
        let (indent, mut text, mut end) = ("    ".repeat(depth), "{\n".to_owned(), 0);
        for (field, (member, _)) in record.fields.iter().zip(members) {
            let (start, width) = self.extent(field);
            if natural.is_none() && width == 0 && field.bits.is_some() {
                continue;
            }
            if natural.is_none() {
                text.extend(self.padding(end, start).into_iter().map(|gap| format!("{indent}{gap};\n")));
            }
            text += &format!("{indent}{member};\n");
            end = end.max(start + width);
        }
        if natural.is_none() && end.div_ceil(8) < record.size {
            let from = if record.is_union { 0 } else { end.next_multiple_of(8) };
            text.extend(self.padding(from, record.size * 8).into_iter().map(|gap| format!("{indent}{gap};\n")));
        }
        let attributes = match natural {
            Some(_) => "",
            None if is_made => " __attribute__((packed, may_alias))",
            None => " __attribute__((packed))",
        };
        (format!("{text}{}}}{attributes}", &indent[4..]), natural.unwrap_or(1))
    }

    /// A field's first bit and its width.
    fn extent(&self, field: &crate::types::Field) -> (u64, u64) {
        match field.bits {
            Some((first, width)) => (field.offset * 8 + u64::from(first), u64::from(width)),
            None => (field.offset * 8, self.catalog.size_of(&field.of).unwrap_or(0) * 8),
        }
    }

    /// Members that fill the bits between two positions.
    fn padding(&mut self, from: u64, to: u64) -> Vec<String> {
        let mut members = Vec::new();
        let (first, last) = (from.next_multiple_of(8).min(to), to / 8 * 8);
        members.extend((from < first && first < to).then(|| format!("uint8_t : {}", first - from)));
        if first < last {
            self.gaps += 1;
            members.push(format!("uint8_t _padding{}[{}]", self.gaps, (last - first) / 8));
        }
        members.extend((from < to && last < to).then(|| format!("uint8_t : {}", to - last.max(from))));
        members
    }

    /// The record's alignment, if Linux would put every field where it is with no help.
    fn natural_alignment(&self, record: &Record, alignments: &[u64]) -> Option<u64> {
        let (mut next, mut end, mut widest) = (0u64, 0, 1);
        for (field, &alignment) in record.fields.iter().zip(alignments) {
            let ((start, width), unit) = (self.extent(field), alignment * 8);
            let shares =
                field.bits.is_some() && width > 0 && next % unit + width <= self.catalog.size_of(&field.of)? * 8;
            if start != if shares { next } else { next.next_multiple_of(unit) } {
                return None;
            }
            (next, end) = (if record.is_union { 0 } else { start + width }, end.max(start + width));
            widest = widest.max(if field.name.is_some() || field.bits.is_none() { alignment } else { 1 });
        }
        (end.div_ceil(8).next_multiple_of(widest) == record.size && widest <= record.align).then_some(widest)
    }

    fn alignment(&self, of: &Type) -> u64 {
        let pointer_size = self.catalog.types.abi().pointer_size();
        match (of.plain(), of.scalar()) {
            (_, Some(Scalar::Integer { width, .. })) => u64::from(width / 8).min(pointer_size),
            (Type::Array(element, _), _) => self.alignment(element),
            (Type::Record { tag, .. }, _) => self.alignments.get(&**tag).copied().unwrap_or(1),
            (vector, _) if *vector == Type::VECTOR => 16,
            (&Type::Opaque { size, .. }, _) if !self.has_builtin(size) => 1,
            (&Type::Opaque { size, .. }, _) if pointer_size == 8 => size,
            _ => pointer_size,
        }
    }
}

fn keyword(is_union: bool) -> &'static str {
    if is_union { "union" } else { "struct" }
}
