//! Reduces what compilers and decompilers write to the standard declarations that `lang_c` parses.
//!
//! Attributes may stand almost anywhere, so they leave the text and become [`Mark`]s at its offsets.

use super::preprocess::PACK;
use super::token::{self, Token};
use super::{Convention, Problem};
use lang_c::ast::TranslationUnit;
use lang_c::driver::{Config, Flavor, parse_preprocessed};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// `lang_c` recurses on brackets, and also along a chain of operators. This many tokens count as one level.
const PHRASE_TOKENS_A_LEVEL: usize = 16;

#[derive(Clone, Debug)]
pub enum Mark {
    Convention(Convention),
    NeverReturns,
    Packed,
    /// A constant expression, or a type.
    Aligned(Vec<Token>),
}

#[derive(Default)]
pub struct Source {
    text: String,
    /// Each token with its offset in `text`.
    tokens: Vec<(usize, Token)>,
    /// By the offset of the next token.
    pub marks: BTreeMap<usize, Vec<Mark>>,
    /// The limit from `#pragma pack`, from each offset on.
    packing: BTreeMap<usize, Option<u64>>,
}

impl Source {
    /// `is_type` tells the names of types that `tokens` does not declare.
    pub fn new(tokens: &[Token], nesting: usize, is_type: impl Fn(&str) -> bool) -> Result<Source, Problem> {
        // Decompilers write `node` for `struct node`, as C++ does.
        let is_tag = |pair: &&[Token]| matches!(&*pair[0].text, "struct" | "union" | "enum") && pair[1].is_word();
        let mut reducer = Reducer::default();
        reducer.run(tokens)?;
        let Reducer { output, marks, packing, .. } = reducer;
        check_limits(&output, nesting)?;
        let words: BTreeSet<&str> = output.iter().filter(|token| token.is_word()).map(|token| &*token.text).collect();
        let mut names: BTreeSet<&str> = words.into_iter().filter(|word| is_type(word)).collect();
        let tags = output.windows(2).filter(is_tag).map(|pair| &*pair[1].text);
        names.extend(tags.filter(|tag| !is_keyword(tag)));

        let mut source = Source::default();
        source.text.extend(names.into_iter().flat_map(|name| ["typedef int ", name, "; "]));
        for token in output {
            let offset = source.text.len();
            source.text.extend([&token.text, " "]);
            source.tokens.push((offset, token));
        }
        let offset_of = |index: usize| source.tokens.get(index).map_or(source.text.len(), |&(offset, _)| offset);
        for (index, mark) in marks {
            source.marks.entry(offset_of(index)).or_default().push(mark);
        }
        source.packing = packing.into_iter().map(|(index, limit)| (offset_of(index), limit)).collect();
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

    /// Removes the marks from `start` up to and including the ones just after `end`.
    pub fn take_marks(&mut self, start: usize, end: usize) -> Vec<Mark> {
        self.marks.extract_if(start..=start.max(end + 1), |_, _| true).flat_map(|(_, marks)| marks).collect()
    }
}

pub fn is_keyword(word: &str) -> bool {
    const KEYWORDS: &str = "auto break case char const continue default do double else enum extern float for goto if \
        inline int long register restrict return short signed sizeof static struct switch typedef union unsigned void \
        volatile while _Bool";
    KEYWORDS.split(' ').any(|keyword| keyword == word)
}

fn check_limits(tokens: &[Token], nesting: usize) -> Result<(), Problem> {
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

/// Marks and packing are kept by the index in `output` of the next token.
#[derive(Default)]
struct Reducer {
    output: Vec<Token>,
    marks: Vec<(usize, Mark)>,
    packing: Vec<(usize, Option<u64>)>,
    saved_packing: Vec<(Option<Arc<str>>, Option<u64>)>,
    depth: isize,
    open_linkage_blocks: usize,
}

impl Reducer {
    fn run(&mut self, mut rest: &[Token]) -> Result<(), Problem> {
        while let Some((token, after)) = rest.split_first() {
            let whole = std::mem::replace(&mut rest, after);
            let previous = self.output.last().map_or(";", |token| &token.text);
            let unclosed = || Problem { line: token.line, cause: format!("`{}` lacks a closing bracket", token.text) };
            match &*token.text {
                // The body of an inline function, and an initial value, declare nothing.
                "{" if self.depth == 0 && previous == ")" => {
                    rest = token::group(whole).ok_or_else(unclosed)?.1;
                    self.output.push(Token::new(";", token.line));
                }
                "=" if self.depth == 0 => {
                    while rest.first().is_some_and(|next| !next.is(",") && !next.is(";")) {
                        rest = if rest[0].nesting() == 1 {
                            token::group(rest).ok_or_else(unclosed)?.1
                        } else {
                            &rest[1..]
                        };
                    }
                }
                ";" if previous == ";" || previous == "{" => {}
                "extern" if rest.first().is_some_and(|next| next.is("\"C\"")) => {
                    let opens = rest.get(1).is_some_and(|next| next.is("{"));
                    self.open_linkage_blocks += usize::from(opens);
                    rest = &rest[1 + usize::from(opens)..];
                }
                "}" if self.depth == 0 && self.open_linkage_blocks > 0 => self.open_linkage_blocks -= 1,
                "::" if !self.output.is_empty() && rest.first().is_some_and(Token::is_word) => {
                    let name = format!("{previous}_{}", rest[0].text);
                    self.output.pop();
                    self.output.push(Token::new(&name, token.line));
                    rest = &rest[1..];
                }
                PACK | "__pragma" | "__attribute__" | "__attribute" | "__declspec" | "_Alignas" | "alignas"
                | "__asm__" | "__asm" | "asm" | "_Static_assert" | "static_assert" | "C_ASSERT" => {
                    let inside;
                    (inside, rest) = token::arguments(rest).ok_or_else(unclosed)?;
                    self.annotation(token, inside)?;
                }
                "[" if rest.first().is_some_and(|next| next.is("[")) => {
                    let inside;
                    (inside, rest) = token::group(whole).ok_or_else(unclosed)?;
                    self.attributes(inside)?;
                }
                word if is_source_annotation(word) => rest = token::arguments(rest).map_or(rest, |(_, after)| after),
                _ => self.word(token)?,
            }
        }
        Ok(())
    }

    fn word(&mut self, token: &Token) -> Result<(), Problem> {
        let replacement = match &*token.text {
            "__int8" => "char",
            "__int16" => "short",
            "__int32" => "int",
            "__int64" => "long long",
            "CONST" | "__const" => "const",
            "__signed__" => "signed",
            "__int128" => {
                self.output.pop_if(|sign| sign.is("signed") || sign.is("unsigned"));
                "__int128_t"
            }
            "__extension__" | "__inline" | "__inline__" | "__forceinline" | "FORCEINLINE" | "__restrict"
            | "__restrict__" | "__unaligned" | "UNALIGNED" | "__ptr64" | "__hidden" | "__cppobj" | "__struct_ptr"
            | "__return_ptr" | "__pure" | "__far" | "__near" | "FAR" | "NEAR" | "WINBASEAPI" | "WINUSERAPI"
            | "NTSYSAPI" | "_Nullable" | "_Nonnull" | "noexcept" | "__thread" | "__BEGIN_DECLS" | "__END_DECLS" => {
                return Ok(());
            }
            "__usercall" | "__userpurge" | "__vectorcall" | "__pascal" => {
                return Problem::at(token.line, format!("the `{}` convention is not supported", token.text));
            }
            word => match keyword_mark(word) {
                Some(mark) => {
                    self.mark(mark);
                    return Ok(());
                }
                None if word.starts_with(|first: char| first.is_ascii_digit()) => {
                    &word.replace("ui64", "ull").replace("i64", "ll")
                }
                None => word,
            },
        };
        self.depth += token.nesting();
        self.output.push(Token::new(replacement, token.line));
        Ok(())
    }

    fn mark(&mut self, mark: Mark) {
        self.marks.push((self.output.len(), mark));
    }

    fn annotation(&mut self, name: &Token, inside: &[Token]) -> Result<(), Problem> {
        match (&*name.text, inside) {
            (PACK, _) => self.pack(inside, name.line)?,
            ("__pragma", [pack, _, inside @ .., _]) if pack.is("pack") => self.pack(inside, name.line)?,
            ("__attribute__" | "__attribute" | "__declspec", _) => self.attributes(inside)?,
            ("_Alignas" | "alignas", _) => self.mark(Mark::Aligned(inside.to_vec())),
            _ => {}
        }
        Ok(())
    }

    fn attributes(&mut self, mut rest: &[Token]) -> Result<(), Problem> {
        while let Some((name, after)) = rest.split_first() {
            let arguments = token::arguments(after).filter(|_| name.is_word());
            rest = arguments.map_or(after, |(_, after)| after);
            match name.text.trim_matches('_') {
                "packed" => self.mark(Mark::Packed),
                "aligned" | "align" => {
                    let largest = || vec![Token::new("16", name.line)];
                    self.mark(Mark::Aligned(arguments.map_or_else(largest, |(inside, _)| inside.to_vec())));
                }
                "ms_abi" => self.mark(Mark::Convention(Convention::Windows64)),
                "sysv_abi" => self.mark(Mark::Convention(Convention::SystemV)),
                // Skipping one of these would give a wrong layout or wrong arguments.
                "regparm" | "vector_size" | "mode" | "ms_struct" | "gcc_struct" => {
                    return Problem::at(name.line, format!("the `{}` attribute is not supported", name.text));
                }
                other => keyword_mark(&format!("__{other}")).into_iter().for_each(|mark| self.mark(mark)),
            }
        }
        Ok(())
    }

    fn pack(&mut self, inside: &[Token], line: usize) -> Result<(), Problem> {
        let mut limit = self.packing.last().and_then(|&(_, limit)| limit).filter(|_| !inside.is_empty());
        let label = inside.iter().skip(1).find(|token| token.is_word()).map(|token| token.text.clone());
        match inside.first().map(|first| &*first.text) {
            Some("push") => self.saved_packing.push((label, limit)),
            Some("pop") => {
                let saved = self.saved_packing.iter().rposition(|(name, _)| label.is_none() || *name == label);
                if let Some(position) = saved {
                    limit = self.saved_packing[position].1;
                    self.saved_packing.truncate(position);
                }
            }
            _ => {}
        }
        if let Some(number) = inside.last().filter(|last| !last.is_word()) {
            limit = number.text.parse().ok().filter(|bytes| [1, 2, 4, 8, 16].contains(bytes));
            if limit.is_none() {
                return Problem::at(line, "#pragma pack takes 1, 2, 4, 8 or 16");
            }
        }
        self.packing.push((self.output.len(), limit));
        Ok(())
    }
}

fn keyword_mark(word: &str) -> Option<Mark> {
    Some(Mark::Convention(match word {
        "__cdecl" | "_cdecl" | "WINAPIV" => Convention::Cdecl,
        "__stdcall" | "_stdcall" | "WINAPI" | "APIENTRY" | "CALLBACK" | "NTAPI" => Convention::Stdcall,
        "__fastcall" | "_fastcall" => Convention::Fastcall,
        "__thiscall" => Convention::Thiscall,
        "__noreturn" | "_Noreturn" | "noreturn" | "DECLSPEC_NORETURN" => return Some(Mark::NeverReturns),
        "__packed" => return Some(Mark::Packed),
        _ => return None,
    }))
}

/// Microsoft's `_In_opt_`, `_Out_writes_(n)` and the like.
fn is_source_annotation(word: &str) -> bool {
    let families = ["_In_", "_Out_", "_Inout_", "_Outptr_", "_Ret_", "_Check_", "_Success_", "_Reserved_", "_Field_"];
    word.ends_with('_') && families.iter().any(|family| word.starts_with(family))
}
