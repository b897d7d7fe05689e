//! An output as lines that know what they stand for. The page shows these, and the texts are made from them.

use super::subjects::{is_address, local_name};
use super::{Annotated, NoteKind};
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default, Serialize)]
pub struct Listing {
    pub lines: Vec<Line>,
    /// Only in C: the variable that holds each value.
    pub variables: BTreeMap<String, String>,
    /// The notes that some line shows.
    #[serde(skip)]
    pub(super) shown: FxHashSet<(NoteKind, String)>,
}

#[derive(Default, Serialize)]
pub struct Line {
    pub text: String,
    /// What the line defines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    /// Only in C, where a value may be a whole expression.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
    /// The index of the function that it is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<usize>,
}

/// The bytes of a line that stand for a value.
#[derive(Serialize)]
pub struct Mark {
    pub from: usize,
    pub to: usize,
    pub key: String,
}

impl Listing {
    pub fn text(&self) -> String {
        self.lines.iter().flat_map(|line| [&line.text, "\n"]).collect()
    }
}

impl Annotated<'_> {
    /// How the IR spells a key once it is renamed.
    pub(super) fn spelling(&self, key: &str) -> String {
        let name = local_name(key);
        let sigil = name.matches(['%', '@']).next().unwrap_or_default();
        self.placed.names.get(key).map_or_else(|| name.to_owned(), |new| format!("{sigil}{new}"))
    }

    /// Adds the notes that no line shows, so that no output drops one.
    pub(super) fn finish(&self, mut listing: Listing, comment: fn(&str) -> String) -> Listing {
        let mut rest = Vec::new();
        for (kind, notes) in [(NoteKind::Name, &self.placed.names), (NoteKind::Comment, &self.placed.comments)] {
            for (key, text) in notes.iter().filter(|(key, _)| !listing.shown.contains(&(kind, key.to_string()))) {
                let line = self.subjects.get(key).map_or(key, |subject| &subject.line);
                let key = (!is_address(key)).then(|| key.clone());
                rest.push((key, format!("{text} (on {})", one_line(line))));
            }
        }
        rest.extend(self.unplaced.iter().map(|note| (None, format!("Unplaced: {note}"))));
        if !rest.is_empty() {
            listing.lines.push(Line::default());
            listing.lines.push(Line { text: comment("Notes that have no line above:"), ..Line::default() });
        }
        listing.lines.extend(rest.into_iter().map(|(key, text)| Line { text: comment(&text), key, ..Line::default() }));
        listing
    }
}

pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_word)
}

/// The length of the quoted text that `text` starts with, quotes included.
pub fn quoted_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() && bytes[at] != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len().min(at + 1)
}

/// Text with nothing that could start a new line, drive a terminal, or reorder the text around it.
pub fn one_line(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.split(is_unsafe).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ").trim().to_owned()
}
