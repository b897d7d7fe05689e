//! Macros and conditionals. `#include` is skipped: one header is all there is, and common types are built in.

use super::token::{self, Token};
use super::{Abi, Problem, System, constant};
use std::collections::BTreeMap;
use std::sync::Arc;

const MAX_TEXT_BYTES: usize = 4 << 20;
/// Tokens that macros may produce, since a few lines can ask for exponentially many.
const MAX_EXPANDED_TOKENS: usize = 1 << 20;
const MAX_MACRO_DEPTH: usize = 64;

const WIDE_TEXT: [(&str, &str); 5] =
    [("TCHAR", "WCHAR"), ("LPTSTR", "LPWSTR"), ("LPCTSTR", "LPCWSTR"), ("PTSTR", "PWSTR"), ("PCTSTR", "PCWSTR")];

/// Stands for `#pragma pack` in the output; no token of the input has a space and no quote.
pub const PACK: &str = "#pragma pack";

#[derive(Clone, Debug)]
pub struct Macro {
    parameters: Option<Vec<Arc<str>>>,
    body: Vec<Token>,
}

pub type Macros = BTreeMap<Arc<str>, Macro>;

/// An open `#if`.
struct Conditional {
    line: usize,
    active: bool,
    /// No later arm can be taken.
    settled: bool,
}

struct Preprocessor<'a> {
    abi: Abi,
    macros: &'a mut Macros,
    conditionals: Vec<Conditional>,
    budget: usize,
}

pub fn run(text: &str, abi: Abi, macros: &mut Macros) -> Result<Vec<Token>, Problem> {
    let tokens = split_within_limit(text)?;
    for name in predefined(abi) {
        macros.insert(name.into(), Macro { parameters: None, body: vec![Token::new("1", 1)] });
    }
    let mut preprocessor = Preprocessor { abi, macros, conditionals: Vec::new(), budget: MAX_EXPANDED_TOKENS };
    let is_directive = |token: &Token| token.starts_line && token.is("#");
    let (mut rest, mut output) = (tokens.as_slice(), Vec::new());
    while let Some(first) = rest.first() {
        let ends = |token: &Token| if is_directive(first) { token.starts_line } else { is_directive(token) };
        let (part, after) = rest.split_at(rest[1..].iter().position(ends).map_or(rest.len(), |end| end + 1));
        if is_directive(first) {
            preprocessor.directive(&part[1..], &mut output)?;
        } else if preprocessor.is_active() {
            output.extend(preprocessor.expand(part)?);
        }
        rest = after;
    }
    match preprocessor.conditionals.last() {
        Some(open) => Problem::at(open.line, "this #if has no #endif"),
        None => Ok(output),
    }
}

/// Text with no directives of its own.
pub fn expand(text: &str, macros: &Macros) -> Result<Vec<Token>, Problem> {
    Expander { macros, budget: &mut { MAX_EXPANDED_TOKENS }, hidden: Vec::new() }.expand(&split_within_limit(text)?, 0)
}

fn split_within_limit(text: &str) -> Result<Vec<Token>, Problem> {
    if text.len() > MAX_TEXT_BYTES {
        return Problem::at(1, format!("the text is longer than {} MiB", MAX_TEXT_BYTES >> 20));
    }
    token::split(text)
}

fn predefined(abi: Abi) -> Vec<&'static str> {
    let names: &[&str] = match (abi.system, abi.bits) {
        (System::Windows, 32) => &["_WIN32", "_M_IX86"],
        (System::Windows, _) => &["_WIN32", "_WIN64", "_M_X64", "_M_AMD64"],
        (System::Linux, 32) => &["__linux__", "__unix__", "__GNUC__", "__i386__"],
        (System::Linux, _) => &["__linux__", "__unix__", "__GNUC__", "__x86_64__", "__LP64__"],
        (System::Darwin, 32) => &["__APPLE__", "__GNUC__", "__i386__"],
        (System::Darwin, _) => &["__APPLE__", "__GNUC__", "__x86_64__", "__LP64__"],
    };
    [names, &["__STDC__"]].concat()
}

impl Preprocessor<'_> {
    fn is_active(&self) -> bool {
        self.conditionals.last().is_none_or(|open| open.active)
    }

    fn expand(&mut self, tokens: &[Token]) -> Result<Vec<Token>, Problem> {
        Expander { macros: self.macros, budget: &mut self.budget, hidden: Vec::new() }.expand(tokens, 0)
    }

    fn directive(&mut self, tokens: &[Token], output: &mut Vec<Token>) -> Result<(), Problem> {
        let Some((name, rest)) = tokens.split_first() else { return Ok(()) };
        let line = name.line;
        match &*name.text {
            "if" | "ifdef" | "ifndef" => {
                let active = self.is_active() && self.test(name, rest)?;
                self.conditionals.push(Conditional { line, active, settled: active || !self.is_active() });
            }
            "elif" | "else" | "endif" => {
                let Some(open) = self.conditionals.pop() else {
                    return Problem::at(line, format!("#{} has no #if", name.text));
                };
                if !name.is("endif") {
                    let active = !open.settled && (name.is("else") || self.test(name, rest)?);
                    self.conditionals.push(Conditional { active, settled: open.settled || active, ..open });
                }
            }
            _ if !self.is_active() => {}
            "define" => self.define(rest, line)?,
            "undef" => drop(rest.first().and_then(|name| self.macros.remove(&name.text))),
            "error" => return Problem::at(line, format!("#error {}", spell(rest))),
            "pragma" if rest.first().is_some_and(|word| word.is("pack")) => {
                output.push(Token::new(PACK, line));
                output.extend(self.expand(&rest[1..])?);
            }
            "include" => output.extend(packing_header(&spell(rest), line)),
            "pragma" | "warning" | "line" | "import" => {}
            number if number.starts_with(|first: char| first.is_ascii_digit()) => {}
            other => return Problem::at(line, format!("#{other} is not a directive")),
        }
        Ok(())
    }

    fn define(&mut self, tokens: &[Token], line: usize) -> Result<(), Problem> {
        let Some((name, mut body)) = tokens.split_first().filter(|(name, _)| name.is_word()) else {
            return Problem::at(line, "#define needs a name");
        };
        let mut parameters = None;
        if body.first().is_some_and(|open| open.is("(") && !open.follows_space) {
            let Some(close) = body.iter().position(|token| token.is(")")) else {
                return Problem::at(line, "this macro's parameters have no `)`");
            };
            let names = body[1..close].iter().filter(|token| !token.is(","));
            parameters =
                Some(names.map(|name| if name.is("...") { "__VA_ARGS__".into() } else { name.text.clone() }).collect());
            body = &body[close + 1..];
        }
        self.macros.insert(name.text.clone(), Macro { parameters, body: body.to_vec() });
        // What Windows' own headers would do, which are not read.
        for (generic, wide) in WIDE_TEXT.into_iter().filter(|_| name.is("UNICODE") || name.is("_UNICODE")) {
            self.macros.insert(generic.into(), Macro { parameters: None, body: vec![Token::new(wide, line)] });
        }
        Ok(())
    }

    fn test(&mut self, directive: &Token, mut rest: &[Token]) -> Result<bool, Problem> {
        let line = directive.line;
        if directive.text.ends_with("def") {
            let Some(name) = rest.first() else {
                return Problem::at(line, format!("#{} needs a name", directive.text));
            };
            return Ok(self.macros.contains_key(&name.text) == directive.is("ifdef"));
        }
        let truth = |value: bool| Token::new(if value { "1" } else { "0" }, line);
        let mut tokens = Vec::new();
        while let Some((first, after)) = rest.split_first() {
            rest = after;
            if !first.is("defined") {
                tokens.push(first.clone());
                continue;
            }
            let name;
            (name, rest) = match rest {
                [open, name, close, after @ ..] if open.is("(") && close.is(")") => (name, after),
                [name, after @ ..] if name.is_word() => (name, after),
                _ => return Problem::at(line, "`defined` needs a name"),
            };
            tokens.push(truth(self.macros.contains_key(&name.text)));
        }
        // What is left of a name is zero, and so is a query such as `__has_include(<x.h>)`.
        let expanded = self.expand(&tokens)?;
        let (mut rest, mut condition) = (expanded.as_slice(), Vec::new());
        while let Some((first, after)) = rest.split_first() {
            rest = if first.is_word() { token::arguments(after).map_or(after, |(_, after)| after) } else { after };
            condition.push(if first.is_word() { truth(first.is("true")) } else { first.clone() });
        }
        Ok(constant::of_tokens(&condition, self.abi, line)? != 0)
    }
}

/// Windows' `<pshpack1.h>` and `<poppack.h>` hold nothing but a `#pragma pack`.
fn packing_header(file: &str, line: usize) -> Vec<Token> {
    let file = file.to_ascii_lowercase();
    let words = match file.trim_matches(['<', '>', '"']).strip_suffix(".h") {
        Some("poppack") => vec![PACK, "(", "pop", ")"],
        Some(name) if name.starts_with("pshpack") => vec![PACK, "(", "push", ",", &name["pshpack".len()..], ")"],
        _ => Vec::new(),
    };
    words.into_iter().map(|word| Token::new(word, line)).collect()
}

fn spell(tokens: &[Token]) -> String {
    let words = tokens.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, &token.text]);
    words.collect::<String>().trim_start().to_owned()
}

struct Expander<'a> {
    macros: &'a Macros,
    budget: &'a mut usize,
    /// The macros being expanded, which do not expand again.
    hidden: Vec<Arc<str>>,
}

impl Expander<'_> {
    fn expand(&mut self, mut rest: &[Token], depth: usize) -> Result<Vec<Token>, Problem> {
        let mut output = Vec::new();
        while let Some((first, after)) = rest.split_first() {
            rest = after;
            let mut name = Some(first.clone());
            while let Some(token) = name.take() {
                let Some(mut expansion) = self.invoke(&token, &mut rest, depth)? else {
                    output.push(token);
                    break;
                };
                // An expansion may end in the name of a macro whose arguments follow it.
                let takes_arguments = |last: &mut Token| {
                    last.text != token.text
                        && self.macros.get(&last.text).is_some_and(|found| found.parameters.is_some())
                };
                name = expansion.pop_if(takes_arguments);
                output.append(&mut expansion);
            }
        }
        Ok(output)
    }

    /// The expansion of `name`, if it is a macro. Takes its arguments from `rest`.
    fn invoke(&mut self, name: &Token, rest: &mut &[Token], depth: usize) -> Result<Option<Vec<Token>>, Problem> {
        let Some(found) = self.macros.get(&name.text).filter(|_| !self.hidden.contains(&name.text)) else {
            return Ok(None);
        };
        if depth == MAX_MACRO_DEPTH {
            return Problem::at(name.line, format!("macros nest more than {MAX_MACRO_DEPTH} deep"));
        }
        let mut arguments = Vec::new();
        if let Some(parameters) = &found.parameters {
            if !rest.first().is_some_and(|open| open.is("(")) {
                return Ok(None);
            }
            let Some((inside, after)) = token::arguments(rest) else {
                return Problem::at(name.line, format!("the arguments of `{}` have no `)`", name.text));
            };
            self.spend(inside.len(), name)?;
            *rest = after;
            let variadic = parameters.last().is_some_and(|last| &**last == "__VA_ARGS__");
            arguments = token::split_at_commas(inside, if variadic { parameters.len() } else { usize::MAX });
            if arguments.len() + usize::from(variadic) < parameters.len() || arguments.len() > parameters.len().max(1) {
                return Problem::at(
                    name.line,
                    format!("the macro `{}` takes {} arguments", name.text, parameters.len()),
                );
            }
        }
        let body = self.substitute(found, &arguments, name, depth)?;
        self.hidden.push(name.text.clone());
        let expansion = self.expand(&body, depth + 1)?;
        self.hidden.pop();
        Ok(Some(expansion))
    }

    fn substitute(
        &mut self,
        found: &Macro,
        arguments: &[&[Token]],
        name: &Token,
        depth: usize,
    ) -> Result<Vec<Token>, Problem> {
        let mut output: Vec<Token> = Vec::new();
        let mut left_is_empty = true;
        self.spend(found.body.len() + 1, name)?;
        for (position, token) in found.body.iter().enumerate() {
            let after = |text| position > 0 && found.body[position - 1].is(text);
            let before_paste = found.body.get(position + 1).is_some_and(|next| next.is("##"));
            let index = found.parameters.iter().flatten().position(|parameter| *parameter == token.text);
            let mut part = match index.map(|index| arguments.get(index).copied().unwrap_or_default()) {
                None if token.is("##") || token.is("#") => continue,
                None => vec![Token { line: name.line, ..token.clone() }],
                Some(argument) if after("#") => vec![Token::new(&format!("{:?}", spell(argument)), name.line)],
                Some(argument) if after("##") || before_paste => argument.to_vec(),
                Some(argument) => self.expand(argument, depth + 1)?,
            };
            let pastes = after("##") && !left_is_empty;
            left_is_empty = part.is_empty() && !pastes;
            if pastes
                && let Some(right) = part.first_mut()
                && let Some(left) = output.pop_if(|left| !left.is(","))
            {
                right.text = format!("{}{}", left.text, right.text).into();
            }
            self.spend(part.iter().map(|token| 1 + token.text.len() / 16).sum(), name)?;
            output.append(&mut part);
        }
        Ok(output)
    }

    fn spend(&mut self, tokens: usize, name: &Token) -> Result<(), Problem> {
        let Some(left) = self.budget.checked_sub(tokens) else {
            return Problem::at(name.line, format!("macros expand to more than {MAX_EXPANDED_TOKENS} tokens"));
        };
        *self.budget = left;
        Ok(())
    }
}
