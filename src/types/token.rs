//! Splits C text into preprocessing tokens, without its comments.

use super::Problem;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Token {
    pub text: Arc<str>,
    pub line: usize,
    pub starts_line: bool,
    pub follows_space: bool,
}

impl Token {
    pub fn new(text: &str, line: usize) -> Token {
        Token { text: text.into(), line, starts_line: false, follows_space: true }
    }

    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_word(&self) -> bool {
        self.text.starts_with(|first: char| is_word_part(first) && !first.is_ascii_digit())
    }
}

const LONG_PUNCTUATORS: [&str; 12] = ["...", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "##", "->", "::"];

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

/// Text pasted from a page or saved on Windows carries a byte-order mark and spaces of no width.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
}

pub fn split(text: &str) -> Result<Vec<Token>, Problem> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut tokens = Vec::new();
    let (mut rest, mut line, mut starts_line, mut follows_space) = (text.as_str(), 1, true, true);
    while let Some(first) = rest.chars().next() {
        let (length, is_token) = if let Some(length) = continuation(rest) {
            (length, false)
        } else if is_blank(first) {
            starts_line |= first == '\n';
            (first.len_utf8(), false)
        } else if rest.starts_with("//") {
            let mut ends = rest.match_indices('\n').map(|(end, _)| end);
            (ends.find(|&end| !rest[..end].ends_with('\\')).unwrap_or(rest.len()), false)
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let Some(end) = comment.find("*/") else { return Problem::at(line, "this comment never ends") };
            (end + 4, false)
        } else {
            (token_length(rest, first), true)
        };
        let (taken, after) = rest.split_at(length);
        if is_token {
            tokens.push(Token { text: plain(taken), line, starts_line, follows_space });
            starts_line = false;
        }
        follows_space = !is_token;
        line += taken.matches('\n').count();
        rest = after;
    }
    Ok(tokens)
}

/// IDA starts the names that it makes up with `$`, which standard C does not allow.
fn plain(token: &str) -> Arc<str> {
    if token.contains('$') { token.replace('$', "_").into() } else { token.into() }
}

/// The length of a backslash that ends its line, with the line break.
fn continuation(text: &str) -> Option<usize> {
    let after = text.strip_prefix('\\')?.trim_start_matches([' ', '\t']).strip_prefix('\n')?;
    Some(text.len() - after.len())
}

fn token_length(text: &str, first: char) -> usize {
    if is_word_part(first) {
        let is_part = |c| is_word_part(c) || (c == '.' && first.is_ascii_digit());
        return text.find(|c| !is_part(c)).unwrap_or(text.len());
    }
    if first == '"' || first == '\'' {
        // An unclosed quote takes the rest of its line: `#error don't` is fine until it is reached.
        let mut escaped = true;
        for (position, c) in text.char_indices() {
            match c {
                '\n' => return position,
                _ if c == first && !escaped => return position + 1,
                _ => escaped = c == '\\' && !escaped,
            }
        }
        return text.len();
    }
    LONG_PUNCTUATORS.iter().find(|long| text.starts_with(**long)).map_or(first.len_utf8(), |long| long.len())
}

impl Token {
    /// How the token changes the depth of brackets.
    pub fn nesting(&self) -> isize {
        match &*self.text {
            "(" | "[" | "{" => 1,
            ")" | "]" | "}" => -1,
            _ => 0,
        }
    }
}

/// What is inside the bracket that `tokens` opens with, and what follows its end.
pub fn group(tokens: &[Token]) -> Option<(&[Token], &[Token])> {
    tokens.first().filter(|open| open.nesting() == 1)?;
    let mut depth = 0;
    let close = tokens.iter().position(|token| {
        depth += token.nesting();
        depth == 0
    })?;
    Some((&tokens[1..close], &tokens[close + 1..]))
}

/// Like [`group`], for parentheses only.
pub fn arguments(tokens: &[Token]) -> Option<(&[Token], &[Token])> {
    tokens.first().filter(|open| open.is("(")).and_then(|_| group(tokens))
}

/// At most `limit` parts, split at the commas outside brackets.
pub fn split_at_commas(tokens: &[Token], limit: usize) -> Vec<&[Token]> {
    let mut depth = 0;
    let is_separator = |token: &Token| {
        depth += token.nesting();
        depth == 0 && token.is(",")
    };
    tokens.splitn(limit, is_separator).collect()
}
