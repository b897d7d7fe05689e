//! Reduces what compilers and decompilers write to the standard declarations that `lang_c` parses.
//!
//! Attributes may stand almost anywhere, so they leave the text and become [`Mark`]s at its offsets.

use super::pasted::{self, UNDERLYING};
use super::preprocess::PACK;
use super::source::check_limits;
use super::token::{self, Token};
use super::{Convention, Problem};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum Mark {
    Convention(Convention),
    NeverReturns,
    Packed,
    /// A constant expression, or a type.
    Aligned(Vec<Token>),
    PointerWidth(u8),
    /// The type of an enumeration's values.
    Underlying(Vec<Token>),
}

/// One declaration of standard C. Marks and packing are kept by the index of the next token.
#[derive(Default)]
pub struct Declaration {
    pub number: usize,
    pub tokens: Vec<Token>,
    pub marks: Vec<(usize, Mark)>,
    /// The limit from `#pragma pack` at its start, and each change of that.
    pub first_packing: Option<u64>,
    pub packing: Vec<(usize, Option<u64>)>,
    /// It uses something that would give a wrong layout or wrong arguments if it were skipped.
    pub refusal: Option<Problem>,
}

/// Fails only if the declarations cannot be told apart.
pub fn declarations(tokens: &[Token]) -> Result<Vec<Declaration>, Problem> {
    let mut reducer = Reducer::default();
    reducer.run(&pasted::rewrite(tokens))?;
    if reducer.depth != 0 {
        check_limits(&reducer.current.tokens, usize::MAX)?;
    }
    if !reducer.current.tokens.is_empty() {
        reducer.end_declaration();
    }
    Ok(reducer.finished)
}

pub fn is_keyword(word: &str) -> bool {
    const KEYWORDS: &str = "auto break case char const continue default do double else enum extern float for goto if \
        inline int long register restrict return short signed sizeof static struct switch typedef union unsigned void \
        volatile while _Bool";
    KEYWORDS.split(' ').any(|keyword| keyword == word)
}

#[derive(Default)]
struct Reducer {
    finished: Vec<Declaration>,
    current: Declaration,
    /// The limit from `#pragma pack`.
    packing: Option<u64>,
    saved_packing: Vec<(Option<Arc<str>>, Option<u64>)>,
    depth: isize,
    open_linkage_blocks: usize,
}

impl Reducer {
    fn run(&mut self, mut rest: &[Token]) -> Result<(), Problem> {
        while let Some((token, after)) = rest.split_first() {
            let whole = std::mem::replace(&mut rest, after);
            let previous = self.current.tokens.last().map_or(";", |token| &token.text);
            let unclosed = || Problem { line: token.line, cause: format!("`{}` lacks a closing bracket", token.text) };
            match &*token.text {
                // The body of an inline function, and an initial value, declare nothing.
                "{" if self.depth == 0 && previous == ")" => {
                    rest = token::group(whole).ok_or_else(unclosed)?.1;
                    self.word(&Token::new(";", token.line));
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
                PACK | UNDERLYING | "__convention" | "__shifted" | "__pragma" | "__attribute__" | "__attribute"
                | "__declspec" | "_Alignas" | "alignas" | "__asm__" | "__asm" | "asm" | "_Static_assert"
                | "static_assert" | "C_ASSERT" => {
                    let inside;
                    (inside, rest) = token::arguments(rest).ok_or_else(unclosed)?;
                    self.annotation(token, inside)?;
                }
                "[" if rest.first().is_some_and(|next| next.is("[")) => {
                    let inside;
                    (inside, rest) = token::group(whole).ok_or_else(unclosed)?;
                    self.attributes(inside);
                }
                word if is_source_annotation(word)
                    && rest.first().is_some_and(|next| next.is_word() || next.is("(")) =>
                {
                    rest = token::arguments(rest).map_or(rest, |(_, after)| after)
                }
                _ => self.word(token),
            }
        }
        Ok(())
    }

    fn end_declaration(&mut self) {
        let next =
            Declaration { number: self.finished.len() + 1, first_packing: self.packing, ..Declaration::default() };
        self.finished.push(std::mem::replace(&mut self.current, next));
    }

    fn refuse(&mut self, line: usize, cause: String) {
        self.current.refusal.get_or_insert(Problem { line, cause });
    }

    fn word(&mut self, token: &Token) {
        let replacement = match &*token.text {
            "__int8" => "char",
            "__int16" => "short",
            "__int32" => "int",
            "__int64" => "long long",
            "CONST" | "__const" => "const",
            "__signed__" => "signed",
            "__int128" => {
                self.current.tokens.pop_if(|sign| sign.is("signed") || sign.is("unsigned"));
                "__int128_t"
            }
            "__extension__" | "__inline" | "__inline__" | "__forceinline" | "FORCEINLINE" | "__restrict"
            | "__restrict__" | "__unaligned" | "UNALIGNED" | "__hidden" | "__cppobj" | "__struct_ptr"
            | "__return_ptr" | "__pure" | "__far" | "__near" | "FAR" | "NEAR" | "WINBASEAPI" | "WINUSERAPI"
            | "NTSYSAPI" | "_Nullable" | "_Nonnull" | "noexcept" | "__thread" | "__BEGIN_DECLS" | "__END_DECLS"
            | "__sptr" | "__uptr" | "__w64" | "__fixed" | "__bitmask" | "__hex" | "__dec" | "__unused"
            | "processEntry" | "WINADVAPI" | "NTSYSCALLAPI" | "DECLSPEC_IMPORT" | "EXTERN_C" | "_CRTIMP"
            | "_ACRTIMP" => return,
            "__volatile__" => "volatile",
            "_Float128" => "__float128",
            word if word.starts_with("__spoils") => return,
            "__usercall" | "__userpurge" | "__vectorcall" | "__pascal" => {
                return self.refuse(token.line, format!("the `{}` convention is not supported", token.text));
            }
            "@" => return self.refuse(token.line, "arguments in registers of their own are not supported".into()),
            word => match keyword_mark(word) {
                Some(mark) => return self.mark(mark),
                None if word.starts_with(|first: char| first.is_ascii_digit()) => {
                    &word.replace("ui64", "ull").replace("i64", "ll")
                }
                None => word,
            },
        };
        self.depth += token.nesting();
        self.current.tokens.push(Token::new(replacement, token.line));
        if self.depth == 0 && token.is(";") {
            self.end_declaration();
        }
    }

    fn mark(&mut self, mark: Mark) {
        self.current.marks.push((self.current.tokens.len(), mark));
    }

    fn annotation(&mut self, name: &Token, inside: &[Token]) -> Result<(), Problem> {
        match (&*name.text, inside) {
            (PACK, _) => self.pack(inside, name.line)?,
            ("__pragma", [pack, _, inside @ .., _]) if pack.is("pack") => self.pack(inside, name.line)?,
            ("__attribute__" | "__attribute" | "__declspec", _) => self.attributes(inside),
            (UNDERLYING, _) => self.mark(Mark::Underlying(inside.to_vec())),
            ("__convention", [quoted]) => match (quoted.text.trim_matches('"'), name.line) {
                ("sysv", _) => self.mark(Mark::Convention(Convention::SystemV)),
                ("win64", _) => self.mark(Mark::Convention(Convention::Windows64)),
                (other, _) if let Some(mark) = keyword_mark(&format!("__{other}")) => self.mark(mark),
                (other, line) => self.refuse(line, format!("the `{other}` convention is not supported")),
            },
            ("_Alignas" | "alignas", _) => self.mark(Mark::Aligned(inside.to_vec())),
            _ => {}
        }
        Ok(())
    }

    fn attributes(&mut self, mut rest: &[Token]) {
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
                    self.refuse(name.line, format!("the `{}` attribute is not supported", name.text));
                }
                other => keyword_mark(&format!("__{other}")).into_iter().for_each(|mark| self.mark(mark)),
            }
        }
    }

    fn pack(&mut self, inside: &[Token], line: usize) -> Result<(), Problem> {
        let mut limit = self.packing.filter(|_| !inside.is_empty());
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
        self.packing = limit;
        self.current.packing.push((self.current.tokens.len(), limit));
        Ok(())
    }
}

fn keyword_mark(word: &str) -> Option<Mark> {
    Some(Mark::Convention(match word {
        "__cdecl" | "_cdecl" | "WINAPIV" => Convention::Cdecl,
        "__stdcall" | "_stdcall" | "WINAPI" | "APIENTRY" | "CALLBACK" | "NTAPI" | "WSAAPI" | "STDMETHODCALLTYPE"
        | "PASCAL" => Convention::Stdcall,
        "__fastcall" | "_fastcall" => Convention::Fastcall,
        "__thiscall" => Convention::Thiscall,
        "__noreturn" | "_Noreturn" | "noreturn" | "DECLSPEC_NORETURN" => return Some(Mark::NeverReturns),
        "__ptr32" => return Some(Mark::PointerWidth(32)),
        "__ptr64" => return Some(Mark::PointerWidth(64)),
        "__packed" => return Some(Mark::Packed),
        _ => return None,
    }))
}

/// Microsoft's `_In_opt_`, `_Out_writes_(n)` and the like, and their older forms such as `__in_opt`.
fn is_source_annotation(word: &str) -> bool {
    let is_new = matches!(word.as_bytes(), [b'_', b'A'..=b'Z', b'a'..=b'z', .., b'_']) || word.starts_with("_COM_Out");
    let families = ["in", "out", "inout", "deref", "reserved", "drv", "success", "checkReturn"];
    is_new || word.strip_prefix("__").and_then(|rest| rest.split('_').next()).is_some_and(|it| families.contains(&it))
}
