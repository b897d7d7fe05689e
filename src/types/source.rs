//! One declaration as text for `lang_c`, with the way back from its offsets to lines and marks.

use super::dialect::{Declaration, Mark, is_keyword};
use super::token::Token;
use super::{Problem, builtin};
use lang_c::ast::TranslationUnit;
use lang_c::driver::{Config, Flavor, parse_preprocessed};
use std::collections::{BTreeMap, BTreeSet};

/// `lang_c` recurses on brackets, and also along a chain of operators. This many tokens count as one level.
const PHRASE_TOKENS_A_LEVEL: usize = 16;

#[derive(Default)]
pub struct Source {
    /// The declaration's place among those of its text.
    pub number: usize,
    text: String,
    /// Each token with its offset in `text`.
    tokens: Vec<(usize, Token)>,
    /// By the offset of the next token.
    pub marks: BTreeMap<usize, Vec<Mark>>,
    /// The limit from `#pragma pack`, from each offset on.
    packing: BTreeMap<usize, Option<u64>>,
}

impl Source {
    /// `is_type` tells the names of types. Another word that stands where only a type can is taken for one too.
    pub fn new(declaration: &Declaration, nesting: usize, is_type: impl Fn(&str) -> bool) -> Result<Source, Problem> {
        if let Some(problem) = &declaration.refusal {
            return Err(problem.clone());
        }
        let tokens = &declaration.tokens;
        check_limits(tokens, nesting)?;
        let words: BTreeSet<&str> = tokens.iter().filter(|token| token.is_word()).map(|token| &*token.text).collect();
        let names: BTreeSet<&str> =
            words.into_iter().filter(|word| is_type(word)).chain(undeclared_types(tokens)).collect();

        let mut source = Source {
            number: declaration.number,
            packing: [(0, declaration.first_packing)].into(),
            ..Source::default()
        };
        source.text.extend(names.into_iter().flat_map(|name| ["typedef int ", name, "; "]));
        for token in tokens {
            source.tokens.push((source.text.len(), token.clone()));
            source.text.extend([&token.text, " "]);
        }
        let offset_of = |index: usize| source.tokens.get(index).map_or(source.text.len(), |&(offset, _)| offset);
        for (index, mark) in &declaration.marks {
            source.marks.entry(offset_of(*index)).or_default().push(mark.clone());
        }
        source.packing.extend(declaration.packing.iter().map(|&(index, limit)| (offset_of(index), limit)));
        Ok(source)
    }

    pub fn parse(&self) -> Result<TranslationUnit, Problem> {
        let config = Config { cpp_command: String::new(), cpp_options: Vec::new(), flavor: Flavor::GnuC11 };
        let mut unit = parse_preprocessed(&config, self.text.clone())
            .map_err(|error| self.explain(error.offset, &error.expected))?
            .unit;
        let start = self.tokens.first().map_or(usize::MAX, |&(offset, _)| offset);
        unit.0.retain(|declaration| declaration.span.start >= start);
        Ok(unit)
    }

    fn explain(&self, offset: usize, expected: &std::collections::HashSet<&str>) -> Problem {
        // A name is rejected only once it has been read, so the offset may be at its end.
        let index = self.index_at(offset);
        let word = |index: usize| self.tokens.get(index).map(|(_, token)| token);
        let is_name = |token: &&Token| token.is_word() && !is_keyword(&token.text);
        let before = |steps: usize| index.checked_sub(steps).and_then(word);
        let opens = |token: Option<&Token>| {
            token.is_none_or(|token| {
                matches!(
                    &*token.text,
                    ";" | "{" | "}" | "(" | "," | "const" | "volatile" | "typedef" | "extern" | "static"
                )
            })
        };
        let declares = |token: Option<&Token>| token.is_some_and(|token| token.is_word() || token.is("*"));
        let unknown = (0..2).find_map(|back| {
            before(back).filter(is_name).filter(|name| {
                opens(before(back + 1)) && declares(word(index + 1 - back)) && !self.declares_type(&name.text)
            })
        });
        let line = unknown.or(word(index)).map_or(1, |token| token.line);
        let cause = match (unknown, word(index)) {
            (Some(name), _) => format!("`{}` is not a known type", name.text),
            (_, Some(token)) if offset < self.text.len() && expected.contains(";") && token.is_word() => {
                format!("unexpected `{}`: is a `;` missing before it?", token.text.escape_debug())
            }
            (_, Some(token)) if offset < self.text.len() => format!("unexpected `{}`", token.text.escape_debug()),
            _ => "the last declaration is unfinished: is a `;` missing?".to_owned(),
        };
        Problem { line, cause }
    }

    fn declares_type(&self, name: &str) -> bool {
        self.text.contains(&format!("typedef int {name}; "))
    }

    fn index_at(&self, offset: usize) -> usize {
        self.tokens.partition_point(|&(start, _)| start <= offset).saturating_sub(1)
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.tokens.get(self.index_at(offset)).map_or(1, |(_, token)| token.line)
    }

    pub fn packing_at(&self, offset: usize) -> Option<u64> {
        self.packing.range(..=offset).next_back().and_then(|(_, &limit)| limit)
    }

    /// The width that `__ptr32` or `__ptr64` gives the pointer whose declarator has this span.
    pub fn pointer_width(&self, start: usize, end: usize) -> Option<u8> {
        let mut marks = self.marks.range(start + 1..=end + 1).flat_map(|(_, marks)| marks);
        marks.find_map(|mark| if let Mark::PointerWidth(width) = mark { Some(*width) } else { None })
    }

    /// Removes the marks from `start` up to and including the ones just after `end`.
    pub fn take_marks(&mut self, start: usize, end: usize) -> Vec<Mark> {
        self.marks.extract_if(start..=start.max(end + 1), |_, _| true).flat_map(|(_, marks)| marks).collect()
    }
}

/// What is pointed to needs no definition, as in `CLicense *this`, and nor do Windows' many handles and pointers.
fn undeclared_types(tokens: &[Token]) -> Vec<&str> {
    let (mut found, mut open, mut is_value) = (Vec::new(), Vec::new(), false);
    for (index, token) in tokens.iter().enumerate() {
        let before = tokens[..index].iter().rev().map(|it| &*it.text).find(|it| !matches!(*it, "const" | "volatile"));
        let mut after = tokens[index + 1..].iter().filter(|it| !it.is("const"));
        match (&*token.text, token.nesting()) {
            (bracket, 1) => open.push(bracket),
            (_, -1) => _ = open.pop(),
            ("=" | ":" | "," | ";", _) => is_value = token.is("=") || token.is(":"),
            (word, _) if token.is_word() && !is_keyword(word) && !is_value && !open.contains(&"[") => {
                let is_parameter = open.last() == Some(&"(") && matches!(before, Some("(" | ","));
                let begins = is_parameter || matches!(before, None | Some(";" | "{" | "typedef" | "extern" | "static"));
                let (next, then) = (after.next(), after.next());
                let is_result = open.is_empty() && then.is_some_and(|it| it.is("("));
                // In a field, a name of this shape could be a whole struct.
                let is_handle =
                    builtin::is_windows_pointer(word) && (is_parameter || is_result || word.starts_with("LP"));
                found.extend((begins && (is_handle || next.is_some_and(|it| it.is("*")))).then_some(word));
            }
            _ => {}
        }
    }
    found
}

pub fn check_limits(tokens: &[Token], nesting: usize) -> Result<(), Problem> {
    let longest = nesting.saturating_mul(PHRASE_TOKENS_A_LEVEL);
    let mut open: Vec<(&Token, usize)> = Vec::new();
    let mut phrase = 0;
    for token in tokens {
        phrase += 1;
        match token.nesting() {
            1 => open.push((token, phrase)),
            -1 => match open.pop() {
                Some((opener, before)) if ["()", "[]", "{}"].contains(&&*format!("{}{}", opener.text, token.text)) => {
                    phrase = before
                }
                Some((opener, _)) => {
                    return Problem::at(
                        token.line,
                        format!("`{}` does not close the `{}` of line {}", token.text, opener.text, opener.line),
                    );
                }
                None => return Problem::at(token.line, format!("this `{}` closes nothing", token.text)),
            },
            _ if token.is(",") || token.is(";") => phrase = open.last().map_or(0, |&(_, before)| before),
            _ => {}
        }
        // A comma may stand between `?` and `:`, where it ends nothing.
        if let Some((_, before)) = open.last_mut().filter(|_| token.is("?")) {
            *before += 1;
        }
        if open.len() > nesting {
            return Problem::past_nesting(token.line, format!("brackets nest more than {nesting} deep"));
        }
        if phrase > longest {
            return Problem::past_nesting(
                token.line,
                format!("a declarator or expression has more than {longest} tokens"),
            );
        }
    }
    open.last()
        .map_or(Ok(()), |(opener, _)| Problem::at(opener.line, format!("this `{}` is never closed", opener.text)))
}
