//! Structs, unions and enumerations.

use super::{Reader, Specifiers, with_marks};
use crate::ir::Scalar;
use crate::types::dialect::{self, Mark};
use crate::types::layout::{Alignment, Builder, MAX_SIZE, Member};
use crate::types::token::Token;
use crate::types::{Enumeration, Problem, Record, System, Type};
use lang_c::ast::{EnumType, StructDeclaration, StructField, StructKind, StructType};
use lang_c::span::Node;
use std::sync::Arc;

impl Reader<'_> {
    pub(super) fn record(&mut self, record: &Node<StructType>) -> Result<Type, Problem> {
        let line = self.line(record.span);
        let is_union = record.node.kind.node == StructKind::Union;
        let name = record.node.identifier.as_ref().map(|name| &name.node.name);
        let tag: Arc<str> =
            name.cloned().unwrap_or_else(|| format!("anonymous@{}.{}", self.source.number, record.span.start)).into();
        let of = Type::Record { tag: tag.clone(), is_union };
        if let Some(name) = name {
            if self.find(|scope| scope.tags.get(name)).is_some_and(|earlier| *earlier != of) {
                return Problem::at(line, format!("`{name}` was declared as another kind of type"));
            }
            self.scope.tags.insert(name.clone(), of.clone());
        }
        let Some(declarations) = &record.node.declarations else { return Ok(of) };
        let mut members = Vec::new();
        for declaration in declarations {
            if let StructDeclaration::Field(field) = &declaration.node {
                self.members(field, &mut members)?;
            }
        }
        let marks = self.source.take_marks(record.span.start + 1, record.span.end);
        let packing = self.source.packing_at(record.span.start);
        let (alignment, mut demand) = (self.alignment(&marks, line)?, 0);
        let mut builder = Builder::new(is_union, self.outer.abi, alignment, packing);
        for mut member in members {
            member.alignment.at_least = member.alignment.at_least.max(self.demand_of(&member.of));
            demand = demand.max(member.alignment.at_least);
            builder.add(member);
            if builder.size() > MAX_SIZE {
                return Problem::at(line, "this type is larger than 1 TiB");
            }
        }
        let defined = Record { is_tagged: name.is_some(), ..builder.finish() };
        if self.scope.records.get(&tag).is_some_and(|earlier| *earlier != defined) {
            return Problem::at(line, format!("`{tag}` is defined twice"));
        }
        self.scope.demands.insert(tag.clone(), if alignment.at_least > 0 { defined.align } else { demand });
        self.scope.records.insert(tag, defined);
        Ok(of)
    }

    fn demand_of(&self, of: &Type) -> u64 {
        match of.plain() {
            Type::Array(element, _) => self.demand_of(element),
            Type::Record { tag, .. } if self.outer.abi.system == System::Windows => {
                self.find(|scope| scope.demands.get(tag)).copied().unwrap_or(0)
            }
            _ => 0,
        }
    }

    fn members(&mut self, field: &Node<StructField>, members: &mut Vec<Member>) -> Result<(), Problem> {
        let line = self.line(field.span);
        let base = self.base(Specifiers::of_field(&field.node.specifiers), field.span)?;
        let Some(first) = field.node.declarators.first() else {
            // Microsoft's compiler also takes a record with a tag as an anonymous member.
            if let Type::Record { tag, .. } = base.plain()
                && (tag.contains('@') || self.outer.abi.system == System::Windows)
            {
                let shape = self.shape(&base, line)?;
                members.push(Member { name: None, of: base, shape, bit_width: None, alignment: Alignment::default() });
            }
            return Ok(());
        };
        let shared = self.source.take_marks(field.span.start, first.span.start.saturating_sub(1));
        for declarator in &field.node.declarators {
            let (name, of) = self.declarator(base.clone(), declarator.node.declarator.as_ref())?;
            if name.is_some() && members.len() < 4096 && members.iter().any(|earlier| earlier.name == name) {
                return Problem::at(line, format!("there are two fields named `{}`", name.unwrap_or_default()));
            }
            let marks = [shared.clone(), self.source.take_marks(declarator.span.start, declarator.span.end)].concat();
            let bit_width = match (&declarator.node.bit_width, of.scalar()) {
                (None, _) => None,
                (Some(bits), Some(Scalar::Integer { width, .. })) => match u8::try_from(self.constant(bits)?) {
                    Ok(bits) if bits <= width => Some(bits),
                    _ => return Problem::at(line, "this bit-field does not fit its type"),
                },
                _ => return Problem::at(line, "a bit-field must be an integer"),
            };
            let (shape, alignment) = (self.shape(&of, line)?, self.alignment(&marks, line)?);
            members.push(Member { name, of: with_marks(of, &marks), shape, bit_width, alignment });
        }
        Ok(())
    }

    pub(super) fn alignment(&mut self, marks: &[Mark], line: usize) -> Result<Alignment, Problem> {
        let mut alignment = Alignment::default();
        for mark in marks {
            match mark {
                Mark::Packed => alignment.packed = true,
                Mark::Aligned(tokens) => {
                    if tokens.iter().any(|token| token.is("{")) {
                        return Problem::at(line, "an alignment cannot define a type");
                    }
                    let of_type =
                        [&[Token::new("_Alignof", line), Token::new("(", line)], &tokens[..], &[Token::new(")", line)]]
                            .concat();
                    let is_type = tokens.first().is_some_and(|first| {
                        (dialect::is_keyword(&first.text) && !first.is("sizeof"))
                            || self.named_type(&first.text).is_some()
                    });
                    match u64::try_from(self.constant_of_tokens(if is_type { &of_type } else { tokens }, line)?) {
                        Ok(bytes) if bytes.is_power_of_two() && bytes < MAX_SIZE => {
                            alignment.at_least = alignment.at_least.max(bytes)
                        }
                        _ => return Problem::at(line, "an alignment must be a power of two"),
                    }
                }
                _ => {}
            }
        }
        Ok(alignment)
    }

    pub(super) fn enumeration(&mut self, enumeration: &Node<EnumType>) -> Result<Type, Problem> {
        let tag = enumeration.node.identifier.as_ref().map(|name| name.node.name.clone());
        let marks = self.source.take_marks(enumeration.span.start + 1, enumeration.span.end);
        let line = self.line(enumeration.span);
        let stated =
            marks.iter().find_map(|mark| if let Mark::Underlying(tokens) = mark { Some(tokens) } else { None });
        let stated = match stated.map(|tokens| self.type_of_tokens(tokens, line)).transpose()?.as_ref().map(Type::plain)
        {
            Some(integer @ Type::Integer { .. }) => Some(integer.clone()),
            Some(_) => return Problem::at(line, "an enumeration's values must be integers"),
            None => None,
        };
        if enumeration.node.enumerators.is_empty() {
            let known = tag.as_ref().and_then(|tag| self.find(|scope| scope.tags.get(tag)).cloned());
            self.scope.tags.extend(tag.zip(stated.clone()).filter(|_| known.is_none()));
            return Ok(known.or(stated).unwrap_or(Type::INT));
        }
        let mut members: Vec<(String, i128)> = Vec::new();
        for enumerator in &enumeration.node.enumerators {
            let value = match &enumerator.node.expression {
                Some(value) => self.constant(value)?,
                None => members.last().map_or(0, |&(_, previous)| previous + 1),
            };
            let name = &enumerator.node.identifier.node.name;
            self.scope.enumerators.insert(name.clone(), value);
            members.push((name.clone(), value));
        }
        let narrowest = if marks.iter().any(|mark| matches!(mark, Mark::Packed)) { 8 } else { 32 };
        let signed = members.iter().any(|&(_, value)| value < 0);
        let holds_all =
            |width: u8| members.iter().all(|&(_, value)| matches!(value >> (width - u8::from(signed)), 0 | -1));
        let width = [8, 16, 32].into_iter().find(|&width| width >= narrowest && holds_all(width)).unwrap_or(64);
        let usual = if self.outer.abi.system == System::Windows { Type::INT } else { Type::integer(width, signed) };
        let representation = stated.unwrap_or(usual);
        let of = Type::Enumeration(Arc::new(Enumeration { tag: tag.clone(), members, representation }));
        self.scope.tags.extend(tag.map(|tag| (tag, of.clone())));
        Ok(of)
    }
}
