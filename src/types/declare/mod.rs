//! Turns `lang_c`'s declarations into types.

mod tagged;

use super::dialect::{self, Mark};
use super::layout::{self, MAX_SIZE, Shape};
use super::source::Source;
use super::token::Token;
use super::{Problem, Prototype, Scope, System, Type, Types, builtin};
use lang_c::ast::{
    ArraySize, Declaration, DeclarationSpecifier, Declarator, DeclaratorKind, DerivedDeclarator, Ellipsis,
    ExternalDeclaration, FunctionDeclarator, PointerQualifier, SpecifierQualifier, StorageClassSpecifier, TypeName,
    TypeQualifier, TypeSpecifier,
};
use lang_c::span::{Node, Span};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Types are walked recursively, and typedefs can stack them without any brackets. This many count as one level.
const TYPES_A_LEVEL: usize = 3;

/// What `tokens` declares, given what `outer` does.
pub fn read(outer: &Types, tokens: Vec<Token>) -> Result<Scope, Problem> {
    let declarations = dialect::declarations(&tokens)?;
    let mut reader = Reader::new(outer, &declarations);
    declarations.iter().try_for_each(|declaration| reader.read(declaration))?;
    Ok(reader.scope)
}

pub struct Reader<'a> {
    pub outer: &'a Types,
    /// In bits. `#if` computes in the widest type.
    pub narrowest_literal: u8,
    pub scope: Scope,
    /// Decompilers write `node` for `struct node`, as C++ does, even before they declare it.
    tags: BTreeSet<Arc<str>>,
    source: Source,
}

/// The words before a declarator.
#[derive(Default)]
struct Specifiers<'a> {
    types: Vec<&'a Node<TypeSpecifier>>,
    is_const: bool,
}

impl<'a> Specifiers<'a> {
    fn of_declaration(words: &'a [Node<DeclarationSpecifier>]) -> Specifiers<'a> {
        let mut specifiers = Specifiers::default();
        for word in words {
            match &word.node {
                DeclarationSpecifier::TypeSpecifier(specifier) => specifiers.types.push(specifier),
                DeclarationSpecifier::TypeQualifier(qualifier) => {
                    specifiers.is_const |= qualifier.node == TypeQualifier::Const
                }
                _ => {}
            }
        }
        specifiers
    }

    fn of_field(words: &'a [Node<SpecifierQualifier>]) -> Specifiers<'a> {
        let mut specifiers = Specifiers::default();
        for word in words {
            match &word.node {
                SpecifierQualifier::TypeSpecifier(specifier) => specifiers.types.push(specifier),
                SpecifierQualifier::TypeQualifier(qualifier) => {
                    specifiers.is_const |= qualifier.node == TypeQualifier::Const
                }
                SpecifierQualifier::Extension(_) => {}
            }
        }
        specifiers
    }
}

impl<'a> Reader<'a> {
    /// `all` are the declarations that it is to read.
    pub fn new(outer: &'a Types, all: &[dialect::Declaration]) -> Reader<'a> {
        let is_tag = |pair: &&[Token]| {
            matches!(&*pair[0].text, "struct" | "union") && pair[1].is_word() && !dialect::is_keyword(&pair[1].text)
        };
        let tags =
            all.iter().flat_map(|it| it.tokens.windows(2)).filter(is_tag).map(|pair| pair[1].text.clone()).collect();
        Reader { outer, narrowest_literal: 32, scope: Scope::default(), tags, source: Source::default() }
    }

    pub fn is_type(&self, name: &str) -> bool {
        self.tags.contains(name) || self.named_type(name).is_some()
    }

    pub fn read(&mut self, declaration: &dialect::Declaration) -> Result<(), Problem> {
        self.source = Source::new(declaration, self.outer.nesting, |name| self.is_type(name))?;
        for declaration in self.source.parse()?.0 {
            match &declaration.node {
                ExternalDeclaration::Declaration(declaration) => self.declaration(declaration)?,
                _ => return Problem::at(self.line(declaration.span), "only declarations are understood"),
            }
        }
        Ok(())
    }

    /// Evaluates text that is not part of the source being read.
    pub fn constant_of_tokens(&mut self, tokens: &[Token], line: usize) -> Result<i128, Problem> {
        const NAME: &str = "__constant";
        let words = |words: &[&str]| words.iter().map(|word| Token::new(word, line)).collect::<Vec<_>>();
        let wrapped = [&words(&["enum", "{", NAME, "=", "("]), tokens, &words(&[")", "}", ";"])].concat();
        self.read_aside(&wrapped)?;
        self.scope.enumerators.remove(NAME).map_or_else(|| Problem::at(line, "this is not an integer constant"), Ok)
    }

    fn type_of_tokens(&mut self, tokens: &[Token], line: usize) -> Result<Type, Problem> {
        const NAME: &str = "__variable";
        self.read_aside(&[tokens, &[Token::new(NAME, line), Token::new(";", line)]].concat())?;
        self.scope.objects.remove(NAME).map_or_else(|| Problem::at(line, "this is not a type"), Ok)
    }

    fn read_aside(&mut self, tokens: &[Token]) -> Result<(), Problem> {
        let source = std::mem::take(&mut self.source);
        dialect::declarations(tokens)?.iter().try_for_each(|declaration| self.read(declaration))?;
        self.source = source;
        Ok(())
    }

    pub fn line(&self, span: Span) -> usize {
        self.source.line_at(span.start)
    }

    pub fn find<'s, T>(&'s self, get: impl Fn(&'s Scope) -> Option<&'s T>) -> Option<&'s T> {
        get(&self.scope).or_else(|| get(&self.outer.scope))
    }

    fn named_type(&self, name: &str) -> Option<Type> {
        let declared = self.find(|scope| scope.aliases.get(name)).or_else(|| self.find(|scope| scope.tags.get(name)));
        declared.cloned().or_else(|| builtin::lookup(name, self.outer.abi))
    }

    fn deepest_type(&self) -> usize {
        self.outer.nesting.saturating_mul(TYPES_A_LEVEL)
    }

    pub fn shape(&self, of: &Type, line: usize) -> Result<Shape, Problem> {
        match (layout::measure(of, self.outer.abi, &|tag| self.find(|scope| scope.records.get(tag))), of.plain()) {
            (Some(shape), _) if shape.size > MAX_SIZE => Problem::at(line, "this type is larger than 1 TiB"),
            (Some(shape), _) if shape.depth > self.deepest_type() => too_deep(line, self.deepest_type()),
            (Some(shape), _) => Ok(shape),
            (None, Type::Record { tag, .. }) => Problem::at(line, format!("`{tag}` is used before it is defined")),
            (None, _) => Problem::at(line, "this type has no size"),
        }
    }

    fn declaration(&mut self, declaration: &Node<Declaration>) -> Result<(), Problem> {
        let Declaration { specifiers, declarators } = &declaration.node;
        let is_typedef = specifiers.iter().any(|word| {
            matches!(&word.node, DeclarationSpecifier::StorageClass(class) if class.node == StorageClassSpecifier::Typedef)
        });
        let base = self.base(Specifiers::of_declaration(specifiers), declaration.span)?;
        let Some(first) = declarators.first() else { return Ok(()) };
        let shared = self.source.take_marks(declaration.span.start, first.span.start.saturating_sub(1));
        for declarator in declarators {
            let (name, of) = self.declarator(base.clone(), Some(&declarator.node.declarator))?;
            let marks = [shared.clone(), self.source.take_marks(declarator.span.start, declarator.span.end)].concat();
            let (name, of) = (name.unwrap_or_default(), with_marks(of, &marks));
            if !is_typedef {
                self.scope.objects.insert(name, of);
            } else {
                self.align_alias(&of, &marks, self.line(declarator.span))?;
                self.scope.aliases.insert(name.clone(), of.named(&name));
            }
        }
        Ok(())
    }

    /// An alignment on a typedef of a record, as in `typedef __declspec(align(16)) struct {..} t`, goes to the record.
    fn align_alias(&mut self, of: &Type, marks: &[Mark], line: usize) -> Result<(), Problem> {
        let at_least = self.alignment(marks, line)?.at_least;
        if at_least != 0 && at_least != self.shape(of, line)?.align {
            let record = if let Type::Record { tag, .. } = of { self.scope.records.get_mut(tag) } else { None };
            let Some(record) = record else {
                return Problem::at(line, "put the alignment on the field, not on its typedef");
            };
            record.align = record.align.max(at_least);
            if let Type::Record { tag, .. } = of {
                self.scope.demands.insert(tag.clone(), record.align);
            }
            if self.outer.abi.system == System::Windows {
                record.size = record.size.next_multiple_of(record.align);
            }
        }
        Ok(())
    }

    pub fn type_name(&mut self, name: &Node<TypeName>) -> Result<Type, Problem> {
        let base = self.base(Specifiers::of_field(&name.node.specifiers), name.span)?;
        Ok(self.declarator(base, name.node.declarator.as_ref())?.1)
    }

    fn base(&mut self, specifiers: Specifiers, span: Span) -> Result<Type, Problem> {
        let line = self.line(span);
        let base = match specifiers.types.first().map(|first| &first.node) {
            Some(TypeSpecifier::Struct(record)) => self.record(record)?,
            Some(TypeSpecifier::Enum(enumeration)) => self.enumeration(enumeration)?,
            Some(TypeSpecifier::Atomic(inner)) => self.type_name(inner)?,
            Some(TypeSpecifier::TypedefName(Node { node: name, .. })) => match self.named_type(&name.name) {
                Some(known) => known,
                None if builtin::is_windows_pointer(&name.name) && !self.tags.contains(&*name.name) => {
                    Type::Void.pointer().named(&name.name)
                }
                // A tag that the text declares further on, or never.
                None => Type::Record { tag: name.name.as_str().into(), is_union: false },
            },
            _ => self
                .arithmetic(&specifiers.types)
                .map_or_else(|| Problem::at(line, "this type is not supported"), Ok)?,
        };
        Ok(if specifiers.is_const { base.constant() } else { base })
    }

    fn arithmetic(&self, words: &[&Node<TypeSpecifier>]) -> Option<Type> {
        use TypeSpecifier::*;
        let abi = self.outer.abi;
        let count = |wanted: TypeSpecifier| words.iter().filter(|word| word.node == wanted).count();
        let (longs, signed) = (count(Long), count(Unsigned) == 0);
        let integer =
            |names: [&'static str; 2], width| Type::Integer { name: names[usize::from(signed)], width, signed };
        let mut kinds =
            words.iter().map(|word| &word.node).filter(|word| !matches!(word, Int | Long | Signed | Unsigned));
        Some(match (kinds.next(), kinds.next(), longs) {
            (Some(Void), None, 0) => Type::Void,
            (Some(Bool), None, 0) => Type::BOOL,
            (Some(Char), None, 0) if words.len() == 1 => Type::CHAR,
            (Some(Char), None, 0) => integer(["unsigned char", "signed char"], 8),
            (Some(Short), None, 0) => integer(["unsigned short", "short"], 16),
            (None, _, 0) => integer(["unsigned", "int"], 32),
            (None, _, 1) if abi.long_width() == abi.bits => integer(["unsigned long", "long"], abi.bits),
            (None, _, 1) => Type::integer(32, signed),
            (None, _, 2) => Type::integer(64, signed),
            (Some(Float), None, 0) => Type::Opaque { name: "float", size: 4, align: 4 },
            (Some(Double), None, 1) if abi.system != System::Windows => {
                let (size, align) = if (abi.system, abi.bits) == (System::Linux, 32) { (12, 4) } else { (16, 16) };
                Type::Opaque { name: "long double", size, align }
            }
            (Some(Double), None, 0 | 1) => {
                Type::Opaque { name: "double", size: 8, align: layout::scalar_align(8, abi) }
            }
            _ => return None,
        })
    }

    fn declarator(
        &mut self,
        mut of: Type,
        mut next: Option<&Node<Declarator>>,
    ) -> Result<(Option<String>, Type), Problem> {
        while let Some(declarator) = next {
            let line = self.line(declarator.span);
            // Stars bind from the left, and then brackets from the right.
            let derived = &declarator.node.derived;
            let stars = derived.iter().take_while(|part| matches!(part.node, DerivedDeclarator::Pointer(_))).count();
            for part in derived[..stars].iter().chain(derived[stars..].iter().rev()) {
                of = self.derive(of, &part.node, line)?;
                // A pointer of the other word size leads nowhere that this code can go, so it is a number.
                let width = self.source.pointer_width(part.span.start, part.span.end);
                if let (Type::Pointer(_), Some(width)) = (of.plain(), width.filter(|&it| it != self.outer.abi.bits)) {
                    of = Type::integer(width, false);
                }
            }
            if of.depth() > self.deepest_type() {
                return too_deep(line, self.deepest_type());
            }
            next = match &declarator.node.kind.node {
                DeclaratorKind::Abstract => None,
                DeclaratorKind::Identifier(name) => return Ok((Some(name.node.name.clone()), of)),
                DeclaratorKind::Declarator(inner) => Some(inner),
            };
        }
        Ok((None, of))
    }

    fn derive(&mut self, of: Type, part: &DerivedDeclarator, line: usize) -> Result<Type, Problem> {
        let function = |result, parameters, variadic| {
            Type::Function(Arc::new(Prototype { result, parameters, variadic, never_returns: false, convention: None }))
        };
        match part {
            DerivedDeclarator::Pointer(qualifiers) | DerivedDeclarator::Block(qualifiers) => {
                let is_const = qualifiers.iter().any(|qualifier| {
                    matches!(&qualifier.node, PointerQualifier::TypeQualifier(word) if word.node == TypeQualifier::Const)
                });
                Ok(if is_const { of.pointer().constant() } else { of.pointer() })
            }
            DerivedDeclarator::Array(array) => {
                self.shape(&of, line)?;
                let length = match &array.node.size {
                    ArraySize::Unknown | ArraySize::VariableUnknown => 0,
                    ArraySize::VariableExpression(length) | ArraySize::StaticExpression(length) => {
                        self.constant(length)?
                    }
                };
                u64::try_from(length)
                    .map_or_else(|_| Problem::at(line, "an array's length is negative"), |length| Ok(of.array(length)))
            }
            DerivedDeclarator::Function(list) => {
                Ok(function(of, self.parameters(&list.node)?, list.node.ellipsis == Ellipsis::Some))
            }
            DerivedDeclarator::KRFunction(names) => match names.first() {
                Some(name) => Problem::at(line, format!("`{}` is not a known type", name.node.name)),
                None => Ok(function(of, Vec::new(), false)),
            },
        }
    }

    fn parameters(&mut self, list: &FunctionDeclarator) -> Result<Vec<(Option<String>, Type)>, Problem> {
        let mut parameters = Vec::new();
        for parameter in &list.parameters {
            let base = self.base(Specifiers::of_declaration(&parameter.node.specifiers), parameter.span)?;
            let (name, of) = self.declarator(base, parameter.node.declarator.as_ref())?;
            let of = with_marks(of, &self.source.take_marks(parameter.span.start, parameter.span.end));
            let of = match of.plain() {
                Type::Void if list.parameters.len() == 1 && name.is_none() => break,
                Type::Void => return Problem::at(self.line(parameter.span), "a parameter cannot be `void`"),
                Type::Array(element, _) if of.is_const() => Type::clone(element).constant().pointer(),
                Type::Array(element, _) => Type::Pointer(element.clone()),
                Type::Function(_) => of.pointer(),
                _ => of,
            };
            parameters.push((name, of));
        }
        Ok(parameters)
    }
}

fn too_deep<T>(line: usize, limit: usize) -> Result<T, Problem> {
    Problem::past_nesting(line, format!("types nest more than {limit} deep"))
}

/// Gives a function, or a pointer to one, its convention and its promise not to return.
fn with_marks(of: Type, marks: &[Mark]) -> Type {
    match of {
        Type::Pointer(target) if !marks.is_empty() => with_marks(Type::clone(&target), marks).pointer(),
        Type::Function(mut prototype) => {
            for mark in marks {
                match mark {
                    Mark::Convention(convention) => Arc::make_mut(&mut prototype).convention = Some(*convention),
                    Mark::NeverReturns => Arc::make_mut(&mut prototype).never_returns = true,
                    _ => {}
                }
            }
            Type::Function(prototype)
        }
        _ => of,
    }
}
