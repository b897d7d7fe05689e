//! Finds the expression in a line of code.

use super::syntax::is_blank;
use super::words::{character, group, is_in_word};
use std::ops::Range;

/// What stands around the expression, and goes around the answer too.
pub struct Statement<'a> {
    pub before: &'a str,
    pub expression: Range<usize>,
    pub after: &'a str,
}

/// `None` for a blank line, or a comment alone.
pub fn read(line: &str) -> Option<Statement<'_>> {
    let code = line[..end_of_code(line)].trim_end_matches(is_blank);
    let bare = code.strip_suffix(';').unwrap_or(code);
    let start = bare.len() - bare.trim_start_matches(is_blank).len();
    let keyword = super::words::word(&bare[start..]);
    let rest = bare[start + keyword.len()..].trim_start_matches(is_blank);
    let inner = bare.len() - rest.len();
    let expression = match (keyword, group(rest)) {
        _ if code.is_empty() || code[start..].starts_with("//") => return None,
        ("if" | "while", Some(length)) if matches!(rest[length..].trim_matches(is_blank), "" | "{") => {
            inner + 1..inner + length - 1
        }
        ("return", _) if !rest.is_empty() => inner..bare.len(),
        _ => match assignment(bare) {
            Some(sign) => sign + 1..bare.len(),
            None => return Some(Statement { before: "", expression: 0..bare.len(), after: "" }),
        },
    };
    let text = &code[expression.clone()];
    let first = expression.end - text.trim_start_matches(is_blank).len();
    let expression = first..first + text.trim_matches(is_blank).len();
    Some(Statement { before: &code[start..expression.start], after: &code[expression.end..], expression })
}

/// The bytes of a line that are outside character constants, with their places.
fn unquoted(line: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut resume = 0;
    line.bytes().enumerate().filter(move |&(at, byte)| {
        if at >= resume && byte == b'\'' {
            resume = at + character(&line[at..]).map_or(0, |(_, length)| length);
        }
        at >= resume
    })
}

/// After an operand `//` may be Python's division, so it starts a comment only after a `;`.
fn end_of_code(line: &str) -> usize {
    let is_term = super::smt::is_term(line);
    let starts_comment = |&(at, byte): &(usize, u8)| match byte {
        // `rax#2` is a version of a variable.
        b'#' if is_term => false,
        b'#' => !(line[..at].ends_with(is_in_word) && line[at + 1..].starts_with(char::is_numeric)),
        b';' => is_term,
        b'/' => line[at..].starts_with("//") && line[..at].trim_end_matches(is_blank).ends_with(';'),
        _ => false,
    };
    unquoted(line).find(starts_comment).map_or(line.len(), |(at, _)| at)
}

/// The `=` of `v = ..`, `v += ..` or `int v = ..`.
fn assignment(code: &str) -> Option<usize> {
    let (at, _) = unquoted(code).find(|&(_, byte)| byte == b'=').filter(|_| !super::smt::is_term(code))?;
    let (before, after) = (&code[..at], &code[at + 1..]);
    let compares = after.starts_with('=')
        || (before.ends_with(['<', '>', '!']) && !before.ends_with("<<") && !before.ends_with(">>"));
    let is_outside_brackets = before.matches(['(', '[']).count() == before.matches([')', ']']).count();
    (!compares && is_outside_brackets).then_some(at)
}
