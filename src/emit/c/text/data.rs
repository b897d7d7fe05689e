//! Globals, tables and local arrays, with their initial values.

use super::names::{Names, link, source_comment};
use super::strings::{as_text, quoted, string_literal, string_table};
use super::types::Declarer;
use crate::emit::c::lower::{Style, Typed};
use crate::emit::c::memory::{Catalog, Typing};
use crate::ir::{Declarations, Object, Scalar, Storage, signed};
use crate::types::{Prototype, Type};
use std::collections::BTreeSet;

/// The length that a row of numbers is kept under.
const ROW_WIDTH: usize = 100;
/// Fewer zeros than this are written out.
const SHORTEST_GAP: usize = 48;

/// The shape of an initializer. Numbers are positions in the object.
enum Initial {
    Scalar(u64, Type),
    Bytes(u64, u64, Type),
    /// With the name of each member that does not follow the one before.
    List(Vec<(Option<String>, Initial)>),
}

impl Initial {
    /// Leaves out what lies wholly in the zeros at the end, and what cannot be written from bytes.
    fn new(catalog: &Catalog, of: &Type, position: u64, end: u64) -> Initial {
        match of.plain() {
            Type::Array(element, length)
                if matches!(element.plain(), Type::Integer { width: 8, .. }) && *element.plain() != Type::BOOL =>
            {
                Initial::Bytes(position, *length, Type::clone(element))
            }
            Type::Array(element, length) => {
                let Some(size) = catalog.size_of(element).filter(|&size| size > 0) else {
                    return Initial::List(Vec::new());
                };
                let positions = (0..*length).map(|index| position + index * size).take_while(|&at| at < end);
                Initial::List(positions.map(|at| (None, Initial::new(catalog, element, at, end))).collect())
            }
            Type::Record { tag, .. } => Initial::List(Initial::members(catalog, tag, position, end)),
            _ if of.scalar().is_some() => Initial::Scalar(position, of.clone()),
            _ => Initial::List(Vec::new()),
        }
    }

    fn members(catalog: &Catalog, tag: &str, position: u64, end: u64) -> Vec<(Option<String>, Initial)> {
        let Some(record) = catalog.record(tag) else { return Vec::new() };
        let size = |field: &&crate::types::Field| catalog.size_of(&field.of).unwrap_or(0);
        let mut fields: Vec<_> = record
            .fields
            .iter()
            .filter(|field| field.bits.is_none() && size(field) > 0 && position + field.offset < end)
            .collect();
        if record.is_union {
            fields = fields.into_iter().rev().max_by_key(size).into_iter().collect();
        }
        let member = |field: &crate::types::Field| match (&field.name, field.of.plain()) {
            (None, Type::Record { tag, .. }) => Initial::members(catalog, tag, position + field.offset, end),
            (name, _) => vec![(name.clone(), Initial::new(catalog, &field.of, position + field.offset, end))],
        };
        fields.into_iter().flat_map(member).collect()
    }

    /// Clears each byte and pointer that it gives a value.
    fn strike(&self, catalog: &Catalog, bytes: &mut [u8], pointers: &mut BTreeSet<u64>) {
        let (position, size) = match self {
            Initial::List(members) => {
                return members.iter().for_each(|(_, member)| member.strike(catalog, bytes, pointers));
            }
            Initial::Scalar(position, of) if *of.plain() == Type::BOOL && bytes.get(*position as usize) > Some(&1) => {
                return;
            }
            Initial::Scalar(position, of) => {
                if of.pointee().is_some() {
                    pointers.remove(position);
                }
                (*position, catalog.size_of(of).unwrap_or(0))
            }
            Initial::Bytes(position, size, _) => (*position, *size),
        };
        bytes.iter_mut().skip(position as usize).take(size as usize).for_each(|byte| *byte = 0);
    }
}

/// One past the last byte that is not zero or is part of a pointer.
fn end_of(object: &Object) -> u64 {
    let bytes = object.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1);
    object.pointers.iter().map(|&(position, ..)| position + 1).fold(bytes, u64::max)
}

/// Whether the object can be defined as an `of`, with all of its initial value.
pub fn can_hold(catalog: &Catalog, of: &Type, object: &Object) -> bool {
    let writable = match object.storage {
        Storage::Global { writable, .. } => writable,
        Storage::Local { .. } if !object.bytes.is_empty() => true,
        _ => return true,
    };
    if catalog.size_of(of) != Some(object.size) || (writable && of.is_const()) {
        return false;
    }
    let (mut bytes, mut pointers) =
        (object.bytes.clone(), object.pointers.iter().map(|&(position, ..)| position).collect());
    Initial::new(catalog, of, 0, end_of(object)).strike(catalog, &mut bytes, &mut pointers);
    pointers.is_empty() && bytes.iter().all(|&byte| byte == 0)
}

pub struct Data<'d, 'a> {
    pub declared: &'d Declarations,
    pub typing: &'d Typing<'d>,
    pub names: &'d Names<'d>,
    pub declarer: &'d mut Declarer<'a>,
    /// The symbols that may be absent.
    pub weak: &'d BTreeSet<&'d str>,
    /// The strings that are written inside an initializer.
    pub literals: BTreeSet<usize>,
}

impl Data<'_, '_> {
    /// These objects, and those that their initial values point to, but for strings that only one pointer needs.
    pub fn reached_from(&mut self, used: BTreeSet<usize>) -> BTreeSet<usize> {
        let mut mentions = vec![0; self.declared.objects.len()];
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(used.iter().copied()));
        while let Some(index) = pending.pop() {
            mentions[index] += 1;
            if reached.insert(index) {
                pending.extend(self.declared.objects[index].pointers.iter().map(|&(_, target, _)| target.0));
            }
        }
        let is_literal = |index: &usize| {
            mentions[*index] == 1
                && !used.contains(index)
                && string_literal(&self.declared.objects[*index], 0).is_some()
        };
        (self.literals, reached) = reached.into_iter().partition(is_literal);
        reached
    }

    /// `objects` must be in order.
    pub fn definitions(&mut self, objects: &[usize]) -> String {
        let declared = self.declared;
        let pointed_ahead = objects.iter().flat_map(|&index| {
            declared.objects[index].pointers.iter().map(|entry| entry.1.0).filter(move |&target| target > index)
        });
        let is_external = |index: &usize| matches!(declared.objects[*index].storage, Storage::External { .. });
        let early: BTreeSet<usize> = objects
            .iter()
            .copied()
            .filter(is_external)
            .chain(pointed_ahead.filter(|target| objects.binary_search(target).is_ok()))
            .collect();
        let mut text: String = early.into_iter().map(|index| self.head(index) + ";\n").collect();
        for index in objects.iter().copied().filter(|index| !is_external(index)) {
            let (object, head) = (&declared.objects[index], self.head(index));
            let value = self.initializer(
                object,
                &Initial::new(&self.typing.catalog, &self.type_of(index), 0, end_of(object)),
                0,
            );
            text += &format!("{head} ={}{value};\n", if value.starts_with('\n') { "" } else { " " });
        }
        text
    }

    fn type_of(&self, index: usize) -> Type {
        self.typing.objects[index]
            .clone()
            .unwrap_or_else(|| Type::integer(8, false).array(self.declared.objects[index].size))
    }

    fn head(&mut self, index: usize) -> String {
        let (object, name, of) = (&self.declared.objects[index], &self.names.objects[index], self.type_of(index));
        let weak = if self.weak.contains(object.name.as_str()) { super::WEAK } else { "" };
        if self.typing.functions[index] {
            let known = self.typing.catalog.types.prototype(&object.name);
            let (result, parameters) = known.as_ref().map_or((Type::Void, Vec::new()), |known| {
                (known.result_type.clone(), known.parameter_types.iter().map(|of| (None, of.clone())).collect())
            });
            let variadic = known.is_none_or(|known| known.variadic);
            let of = Type::Function(
                Prototype { result, parameters, variadic, never_returns: false, convention: None }.into(),
            );
            let head = self.declarer.declaration(&of, name);
            return format!("{}{head}{}{weak}", source_comment(&object.name), link(name, &object.name));
        }
        self.declarer.complete(&of);
        let declaration = self.declarer.declaration(&of, name);
        match object.storage {
            Storage::Global { writable: false, .. } => format!("static {declaration}"),
            Storage::Global { .. } | Storage::Local { .. } => declaration,
            Storage::Thread { .. } => format!("_Thread_local {declaration}"),
            Storage::External { .. } => format!("extern {declaration}{}{weak}", link(name, &object.name)),
        }
    }

    fn initializer(&mut self, object: &Object, initial: &Initial, depth: usize) -> String {
        let bytes = |position: u64, size: u64| {
            let rest = object.bytes.get(position as usize..).unwrap_or_default();
            &rest[..rest.len().min(size as usize)]
        };
        let items: Vec<String> = match initial {
            Initial::Scalar(position, of) => {
                let width = of.scalar().map_or(0, |scalar| scalar.width(self.declared.pointer_width));
                let bits = bytes(*position, u64::from(width / 8))
                    .iter()
                    .rev()
                    .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                return match of.scalar() {
                    Some(Scalar::Integer { signed, .. }) => number(bits, width, signed),
                    Some(Scalar::Float { .. }) => crate::emit::c::floats::literal_text(width, bits),
                    _ => self.pointer(object, *position, bits),
                };
            }
            Initial::Bytes(position, size, of) => {
                let bytes = bytes(*position, *size);
                if let Some(text) = as_text(bytes)
                    .filter(|text| (text.len() as u64) < *size && (text.len() > 3 || *of.plain() == Type::CHAR))
                {
                    return quoted(text);
                }
                let used = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
                if let Some(lines) = string_table(used).filter(|_| (used.len() as u64) < *size) {
                    return lines.iter().map(|line| format!("\n{}{line}", "    ".repeat(depth + 1))).collect();
                }
                let is_signed = matches!(of.scalar(), Some(Scalar::Integer { signed: true, .. }));
                used.iter()
                    .map(|&byte| if is_signed { (byte as i8).to_string() } else { format!("{byte:#04x}") })
                    .collect()
            }
            Initial::List(members) => {
                let item = |(name, member): &(Option<String>, Initial)| {
                    let designator = name.as_ref().map_or(String::new(), |name| format!(".{name} = "));
                    designator + &self.initializer(object, member, depth + 1)
                };
                members.iter().map(item).collect()
            }
        };
        braced(&without_long_gaps(items), depth)
    }

    fn pointer(&self, object: &Object, position: u64, bits: u64) -> String {
        match object.pointers.iter().find(|entry| entry.0 == position) {
            Some(&(_, target, offset)) if self.literals.contains(&target.0) => {
                let text = string_literal(&self.declared.objects[target.0], 0).unwrap_or_default();
                let cast = if text.starts_with('"') { "" } else { "(char *)" };
                if offset == 0 {
                    format!("{}{text}", cast.replace("char", "void"))
                } else {
                    format!("{cast}{text} + {}", offset as i64)
                }
            }
            Some(&(_, target, 0)) => format!("(void *)&{}", self.names.objects[target.0]),
            Some(&(_, target, offset)) => {
                format!("(void *)((char *)&{} + {})", self.names.objects[target.0], offset as i64)
            }
            None if bits == 0 => "NULL".to_owned(),
            None => format!("(void *){bits:#x}"),
        }
    }
}

fn number(bits: u64, width: u8, is_signed: bool) -> String {
    let value = if is_signed { i128::from(signed(bits, width)) } else { i128::from(bits) };
    super::body::literal(&Typed::number(value, Style::Quantity).expression)
}

/// Leaves out each long run of zeros, and gives the element after it its index.
fn without_long_gaps(items: Vec<String>) -> Vec<String> {
    let is_zero = |item: &String| matches!(item.as_str(), "0" | "0x00" | "NULL");
    let (mut kept, mut index, mut follows_gap) = (Vec::new(), 0, false);
    for run in items.chunk_by(|a, b| is_zero(a) == is_zero(b)) {
        let is_gap = is_zero(&run[0]) && run.len() >= SHORTEST_GAP;
        if !is_gap {
            kept.push(if follows_gap { format!("[{index}] = {}", run[0]) } else { run[0].clone() });
            kept.extend_from_slice(&run[1..]);
        }
        index += run.len();
        follows_gap = is_gap;
    }
    kept
}

/// On one line if they fit, and else in rows of a power of two, so that an index is easy to find.
fn braced(items: &[String], depth: usize) -> String {
    let widest = items.iter().map(|item| item.len() + 2).max().unwrap_or(1);
    if items.is_empty() {
        return "{0}".to_owned();
    }
    if items.iter().map(|item| item.len() + 2).sum::<usize>() <= ROW_WIDTH * 2 / 3 {
        return format!("{{{}}}", items.join(", "));
    }
    let indent = "    ".repeat(depth);
    let rows = items.chunks(1 << (ROW_WIDTH / widest).clamp(1, 16).ilog2());
    format!("{{\n{}{indent}}}", rows.map(|row| format!("{indent}    {},\n", row.join(", "))).collect::<String>())
}
