//! Rewrites as C the parts of C++ and of Microsoft's documentation that come along with a pasted declaration.
//!
//! Only what keeps layouts and arguments as they are is rewritten. The rest is left for the parser to refuse.

use super::dialect::is_keyword;
use super::token::{self, Token};

/// Stands before the parenthesised type of an enumeration's values. No token of the input has a space and no quote.
pub const UNDERLYING: &str = "enum type";
/// The most tokens between a template's angle brackets.
const LONGEST_TEMPLATE: usize = 256;

pub fn rewrite(tokens: &[Token]) -> Vec<Token> {
    let mut rewriter = Rewriter::default();
    let mut rest = tokens;
    while let Some((token, after)) = rest.split_first() {
        rest = rewriter.step(token, after);
    }
    rewriter.output
}

#[derive(Default)]
struct Rewriter {
    output: Vec<Token>,
    /// For each open bracket, whether it holds an expression and not declarations.
    open: Vec<bool>,
    /// After an `=` or a bit-field's `:`, the depth at which the value ends with a `,` or `;`.
    value_depth: Option<usize>,
    /// The declaration is of a member function, which takes `this` whether it says so or not.
    is_method: bool,
    /// The last name had a `::` in it.
    is_qualified: bool,
}

fn is_name(token: &Token) -> bool {
    token.is_word() && !is_keyword(&token.text)
}

impl Rewriter {
    fn before(&self, steps: usize) -> &str {
        self.output.len().checked_sub(steps).map_or(";", |index| &self.output[index].text)
    }

    fn add(&mut self, words: &[&str], line: usize) {
        self.output.extend(words.iter().map(|word| Token::new(word, line)));
    }

    fn extend_name(&mut self, parts: &[Token]) {
        if let Some(name) = self.output.last_mut() {
            let words = parts.iter().filter(|part| part.text.starts_with(|it: char| it.is_alphanumeric() || it == '_'));
            name.text = words.fold(name.text.to_string(), |name, word| name + "_" + &word.text).into();
        }
    }

    /// Gives the tokens that are left.
    fn step<'a>(&mut self, token: &Token, rest: &'a [Token]) -> &'a [Token] {
        let next = |steps: usize| rest.get(steps).map_or("", |next| &*next.text);
        let follows_name = self.output.last().is_some_and(is_name);
        let precedes_word = rest.first().is_some_and(Token::is_word);
        let starts_parameter = matches!(self.before(1), "(" | ",") && !self.open.is_empty();
        let is_expression = self.value_depth.is_some() || self.open.last() == Some(&true);
        match &*token.text {
            "::" if follows_name && (precedes_word || next(0) == "~") => {
                let (length, line) = (1 + usize::from(next(0) == "~" && rest.len() > 1), token.line);
                self.extend_name(&[
                    Token::new(if length == 2 { "destroy" } else { "~" }, line),
                    rest[length - 1].clone(),
                ]);
                self.is_qualified = true;
                return &rest[length..];
            }
            _ if is_expression => {}
            "::" => return rest,
            "<" if follows_name && let Some(length) = template_length(rest) => {
                self.extend_name(&rest[..length]);
                return &rest[length..];
            }
            "[" if starts_parameter
                && next(0) != "["
                && let Some(end) = rest.iter().take(16).position(|it| it.is("]")) =>
            {
                return &rest[end + 1..];
            }
            "IN" | "OUT" | "INOUT" | "OPTIONAL" if starts_parameter && precedes_word => return rest,
            "OPTIONAL" if follows_name && matches!(next(0), "," | ")") => return rest,
            "public" | "private" | "protected" if next(0) == ":" => {
                self.is_method = self.open.is_empty() && next(1) != "static";
                return &rest[1..];
            }
            "virtual" if self.open.is_empty() => return rest,
            "const" | "override" | "final" if self.before(1) == ")" && matches!(next(0), ";" | "{" | "override") => {
                return rest;
            }
            "throw"
                if self.before(1) == ")"
                    && let Some((_, after)) = token::arguments(rest) =>
            {
                return after;
            }
            "namespace" if self.open.is_empty() && precedes_word && next(1) == "{" => {
                self.add(&["extern", "\"C\""], token.line);
                self.output.push(rest[1].clone());
                return &rest[2..];
            }
            "class" | "struct" if self.before(1) == "enum" => return rest,
            "class" if precedes_word => {
                self.add(&["struct"], token.line);
                return rest;
            }
            "&" | "&&" => {
                self.add(&["*"], token.line);
                return rest;
            }
            ":" if let Some(after) = self.base(token.line, rest) => return after,
            "=" if !self.open.is_empty() && self.is_in_parameters() => return after_default(rest),
            "__thiscall" => self.is_method |= self.open.is_empty(),
            "(" if self.is_method && self.is_qualified && self.open.is_empty() && !has_this(rest) => {
                self.note(token);
                let is_empty = next(0) == ")" || (next(0), next(1)) == ("void", ")");
                self.add(&["void", "*", "this", ","][..if is_empty { 3 } else { 4 }], token.line);
                return &rest[usize::from(is_empty && next(0) == "void")..];
            }
            _ => {}
        }
        self.note(token);
        rest
    }

    fn is_in_parameters(&self) -> bool {
        let mut depth = 0;
        let opener = self.output.iter().rev().take(LONGEST_TEMPLATE).find(|token| {
            depth += token.nesting();
            depth == 1
        });
        opener.is_some_and(|opener| opener.is("("))
    }

    /// Keeps a token as it is.
    fn note(&mut self, token: &Token) {
        match (&*token.text, token.nesting()) {
            (text, 1) => {
                let is_body = text == "{" && self.before(1) == ")" && self.open.is_empty();
                let is_inside = self.value_depth.is_some() || self.open.last() == Some(&true);
                if self.before(1) != "\"C\"" {
                    self.open.push(text == "[" || is_body || is_inside);
                }
            }
            (_, -1) => {
                self.open.pop();
                self.value_depth = self.value_depth.filter(|&depth| depth <= self.open.len());
            }
            ("=" | ":", _) => self.value_depth = self.value_depth.or(Some(self.open.len())),
            ("," | ";", _) => self.value_depth = self.value_depth.filter(|&depth| depth < self.open.len()),
            _ => {}
        }
        self.is_method &= !token.is(";");
        self.is_qualified = false;
        self.output.push(token.clone());
    }

    /// After the `:` of `enum K : T` or `struct D : B {`.
    fn base<'a>(&mut self, line: usize, rest: &'a [Token]) -> Option<&'a [Token]> {
        let head = self.output.iter().rev().take(12).take_while(|it| !matches!(&*it.text, ";" | "{" | "}" | ","));
        let keyword = head.map(|token| token.text.clone()).find(|text| matches!(&**text, "enum" | "struct"))?;
        let end = rest.iter().take(LONGEST_TEMPLATE).position(|token| token.is("{") || token.is(";"))?;
        let names = rewrite(rest[..end].split(|token| token.is(":")).next()?);
        let names: Vec<_> =
            names.into_iter().filter(|it| !matches!(&*it.text, "public" | "private" | "protected")).collect();
        // With no brace this is a bit-field, unless it declares an enumeration ahead.
        let is_ahead = &*keyword == "enum" && self.open.is_empty();
        if names.is_empty() || !(rest[end].is("{") || is_ahead) || names.iter().any(|it| it.is("virtual")) {
            return None;
        }
        if &*keyword == "enum" {
            self.add(&[UNDERLYING, "("], line);
            self.output.extend(names);
            self.add(&[")"], line);
            return Some(&rest[end..]);
        }
        self.note(&rest[end]);
        for (index, base) in token::split_at_commas(&names, usize::MAX).into_iter().enumerate() {
            self.output.extend(base.iter().cloned());
            self.add(&[&if index == 0 { "base".into() } else { format!("base_{index}") }, ";"], line);
        }
        Some(&rest[end + 1..])
    }
}

/// How many tokens follow a template's `<`, up to and with its `>`.
fn template_length(rest: &[Token]) -> Option<usize> {
    let mut depth = 1;
    for (index, token) in rest.iter().take(LONGEST_TEMPLATE).enumerate() {
        match &*token.text {
            "<" => depth += 1,
            ">" | ">>" => depth -= token.text.len() as isize,
            ";" | "{" | "}" | "=" => return None,
            _ => {}
        }
        if depth <= 0 {
            return Some(index + 1);
        }
    }
    None
}

fn has_this(parameters: &[Token]) -> bool {
    parameters.iter().take_while(|token| !token.is(",") && !token.is(")")).any(|token| token.is("this"))
}

/// Past a parameter's default value.
fn after_default(rest: &[Token]) -> &[Token] {
    let mut depth = 0;
    let end = rest.iter().position(|token| {
        depth += token.nesting();
        depth < 0 || (depth == 0 && token.is(","))
    });
    &rest[end.unwrap_or(rest.len())..]
}
