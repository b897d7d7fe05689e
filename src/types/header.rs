//! Reads a header one declaration at a time. One that cannot be read is an error only when something needs it.

use super::declare::Reader;
use super::dialect::{self, Declaration, is_keyword};
use super::token::Token;
use super::{Problem, Scope, Type, Types};
use crate::Error;

pub fn read(outer: &Types, tokens: &[Token]) -> Result<Scope, Problem> {
    let declarations = dialect::declarations(tokens)?;
    let mut reader = Reader::new(outer, &declarations);
    for declaration in &declarations {
        let Err(problem) = reader.read(declaration) else { continue };
        // Where one failure leads to another, the first is the one to mend.
        let earlier = declaration.tokens.iter().find_map(|token| reader.scope.unreadable.get(&*token.text).copied());
        let index = earlier.filter(|_| problem.is_about_missing_type()).unwrap_or(reader.scope.skipped.len());
        let names: Vec<_> = declared_names(declaration, &reader).map(|name| (name.to_owned(), index)).collect();
        reader.scope.unreadable.extend(names);
        reader.scope.skipped.push(problem);
    }
    match reader.scope.skipped.first() {
        // Such a file is no header at all.
        Some(first) if reader.scope.skipped.len() == declarations.len() => Err(first.clone()),
        _ => Ok(reader.scope),
    }
}

/// The tags that a declaration defines, and its words that are neither types nor inside a list or a body.
fn declared_names<'a>(declaration: &'a Declaration, reader: &'a Reader) -> impl Iterator<Item = &'a str> {
    let (tokens, mut depth) = (&declaration.tokens, 0);
    tokens.iter().enumerate().filter_map(move |(index, token)| {
        depth += token.nesting();
        let is_defined = tokens.get(index + 1).is_some_and(|next| next.is("{"));
        let is_pointer = depth == 1 && index >= 2 && tokens[index - 1].is("*") && tokens[index - 2].is("(");
        let is_new = (depth == 0 || is_pointer) && !reader.is_type(&token.text);
        (token.is_word() && !is_keyword(&token.text) && (is_defined || is_new)).then_some(&*token.text)
    })
}

impl Problem {
    fn is_about_missing_type(&self) -> bool {
        self.cause.ends_with("is not a known type") || self.cause.ends_with("before it is defined")
    }
}

impl Types {
    fn problem_with(&self, name: &str) -> Option<&Problem> {
        self.scope.unreadable.get(name).map(|&index| &self.scope.skipped[index])
    }

    /// The problem with a struct that a function's parameters or result are, or point to.
    fn problem_in(&self, of: &Type) -> Option<&Problem> {
        match of.plain() {
            Type::Pointer(target) | Type::Array(target, _) => self.problem_in(target),
            Type::Record { tag, .. } => self.problem_with(tag),
            Type::Function(prototype) => prototype
                .parameters
                .iter()
                .map(|(_, of)| of)
                .chain([&prototype.result])
                .find_map(|of| self.problem_in(of)),
            _ => None,
        }
    }

    /// Fails if the function that a name or a prototype stands for needs a declaration that could not be read.
    pub fn check_needs(&self, function: &str) -> Result<(), Error> {
        let tokens = super::preprocess::expand(function, &self.macros).unwrap_or_default();
        let is_name = tokens.len() == 1;
        let problem = tokens.iter().enumerate().find_map(|(index, token)| {
            // In a prototype, the names of the function and of its parameters are its own.
            let is_own = !is_name && tokens.get(index + 1).is_some_and(|next| ["(", ")", ","].contains(&&*next.text));
            let declared = self.scope.aliases.get(&*token.text).or(self.scope.objects.get(&*token.text));
            self.problem_with(&token.text).or_else(|| self.problem_in(declared?)).filter(|_| !is_own)
        });
        problem.cloned().map_or(Ok(()), |Problem { line, cause }| Err(Error::Header { line, cause }))
    }

    /// The line and cause of each declaration that could not be read.
    pub fn skipped(&self) -> impl ExactSizeIterator<Item = (usize, &str)> {
        self.scope.skipped.iter().map(|problem| (problem.line, &*problem.cause))
    }
}
