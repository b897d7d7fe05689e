//! Notes in the outputs that have a line for each instruction: the IR, LLVM and DOT.

use super::listing::{Line, Listing, is_word, quoted_length};
use super::subjects::{Subject, Thing, key_in};
use super::{Annotated, NoteKind};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;

/// Where a line has a name: `%value`, `@global` or the label `b2`. Strings and comments hold none.
pub fn names(line: &str) -> impl Iterator<Item = Range<usize>> {
    let word_length = |text: &str| text.find(|c| !is_word(c) && !matches!(c, '.' | '$' | '#')).unwrap_or(text.len());
    let mut end = 0;
    std::iter::from_fn(move || {
        loop {
            let (start, rest) = (end, &line[end..]);
            let first = rest.chars().next().filter(|&first| first != ';')?;
            let has_sigil = matches!(first, '%' | '@');
            end += usize::from(has_sigil);
            if line[end..].starts_with('"') {
                end += quoted_length(&line[end..]);
            }
            end = (end + word_length(&line[end..])).max(start + first.len_utf8());
            if has_sigil || is_label(&line[start..end]) {
                return Some(start..end);
            }
        }
    })
}

fn is_label(word: &str) -> bool {
    word.strip_prefix('b').is_some_and(|number| number.parse::<usize>().is_ok())
}

/// A line's code, and the x86 address in the comment at its end.
fn split_origin(line: &str) -> (&str, Option<u64>) {
    let split =
        line.rsplit_once(" ; 0x").and_then(|(code, digits)| Some((code, u64::from_str_radix(digits, 16).ok()?)));
    split.map_or((line, None), |(code, origin)| (code.trim_end(), Some(origin)))
}

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Ir,
    Llvm,
}

impl Annotated<'_> {
    pub(crate) fn ir_listing(&self) -> Listing {
        self.listing(&self.lifted.to_ir(), Language::Ir)
    }

    pub(crate) fn llvm_listing(&self, opaque_projections: bool) -> Listing {
        self.listing(&self.lifted.to_llvm(opaque_projections), Language::Llvm)
    }

    /// As [`crate::Lifted::to_dot`].
    pub fn to_dot(&self) -> String {
        let (listing, escaped) = (self.ir_listing(), crate::emit::dot::escaped);
        let code = |line: &Line| escaped(split_origin(&line.text).0) + "\\l";
        let blocks = listing.lines.chunk_by(|a, b| a.block == b.block).filter(|lines| lines[0].block.is_some());
        let mut labels = blocks.map(|lines| lines.iter().map(code).collect::<String>());
        let mut signatures = listing.lines.iter().filter(|line| line.text.starts_with("function "));
        let is_note = |line: &&Line| line.block.is_none() && line.text.starts_with(';');
        let mut loose: String = listing.lines.iter().filter(is_note).map(code).collect();
        let mut text = String::new();
        for line in self.lifted.to_dot().lines() {
            let (before, label) = line.split_at(line.find("label=\"").map_or(0, |at| at + "label=".len()));
            let new = if label.starts_with("\"b") && label.contains(":\\l") {
                labels.next()
            } else if label.starts_with("\"function ") {
                let signature = signatures.next().and_then(|line| line.text.rsplit_once(" at 0x"));
                let notes = if loose.is_empty() { String::new() } else { format!("\\l{}", std::mem::take(&mut loose)) };
                signature.map(|(signature, _)| escaped(signature) + &notes)
            } else {
                None
            };
            text += &new.map_or_else(
                || format!("{line}\n"),
                |new| format!("{before}\"{new}\"{}\n", &label[quoted_length(label)..]),
            );
        }
        text
    }

    fn listing(&self, text: &str, language: Language) -> Listing {
        let opening = if language == Language::Ir { "function " } else { "define " };
        let (mut listing, mut part, mut block) = (Listing::default(), None, None);
        let mut nameless = self.nameless_lines();
        for original in text.lines() {
            let opens = original.starts_with(opening);
            if opens {
                part = Some(part.map_or(0, |last| last + 1));
            }
            let (function, (code, origin)) = (part.unwrap_or(0), split_origin(original));
            let label = code.strip_suffix(':').filter(|label| is_label(label)).map(|label| key_in(function, label));
            if !code.starts_with(' ') {
                block = label.clone();
            }
            let key = label.or_else(|| {
                let (block, code) = (block.as_ref()?, code.trim_start());
                match code.split([' ', ':']).next()? {
                    value if value.starts_with('%') => Some(self.subject_of(function, value, language)?.key.clone()),
                    "store" | "call" => nameless.get_mut(&(block.clone(), origin.unwrap_or(0)))?.pop_front(),
                    "br" | "switch" | "ret" | "unreachable" => Some(format!("{block}.exit")),
                    _ => (language == Language::Ir).then(|| format!("{block}.exit")),
                }
            });
            let mut text = self.renamed(code, function, language, &mut listing);
            if let Some((key, comment)) = key.as_ref().and_then(|key| self.placed.comments.get_key_value(key)) {
                text += &format!("  ; {comment}");
                listing.shown.insert((NoteKind::Comment, key.clone()));
            }
            if let Some(origin) = origin {
                let origin = format!(" ; {origin:#x}");
                text = format!("{text:<0$}{origin}", original.len() - origin.len());
            }
            listing.lines.push(Line { text, key, block: block.clone(), part, marks: Vec::new() });
            if opens {
                self.comment_on_declarations(function, &mut listing);
            }
        }
        self.finish(listing, |text| format!("; {text}"))
    }

    /// Stores and calls with no result, by their block and x86 address.
    fn nameless_lines(&self) -> FxHashMap<(String, u64), VecDeque<String>> {
        let (mut lines, mut block) = (FxHashMap::<_, VecDeque<_>>::default(), "");
        for subject in &self.subjects.list {
            match subject.thing {
                Thing::Block(_) => block = &subject.key,
                Thing::Instruction(id) if !subject.line.starts_with('%') => {
                    let origin = self.lifted.noted_functions()[subject.owner.unwrap_or(0)].instructions[id.0].origin;
                    lines.entry((block.to_owned(), origin)).or_default().push_back(subject.key.clone());
                }
                _ => {}
            }
        }
        lines
    }

    /// Parameters and globals share their lines, so each of their comments gets a line of its own.
    fn comment_on_declarations(&self, function: usize, listing: &mut Listing) {
        for (key, comment) in &self.placed.comments {
            let declared = self.subjects.get(key).filter(|subject| subject.declared_name.is_some());
            if declared.is_some_and(|subject| subject.owner.unwrap_or(0) == function) {
                let text = format!("; {}: {comment}", self.spelling(key));
                listing.lines.push(Line { text, key: Some(key.clone()), part: Some(function), ..Line::default() });
                listing.shown.insert((NoteKind::Comment, key.clone()));
            }
        }
    }

    /// LLVM writes `%3` as `%v3`, a label as `%b2`, and a local object with the sigil of a value.
    fn subject_of(&self, function: usize, name: &str, language: Language) -> Option<&Subject> {
        let named = |name: &str| self.subjects.named(function, name);
        match name.strip_prefix('%').filter(|_| language == Language::Llvm) {
            Some(label) if is_label(label) => named(label),
            Some(word) => match word.strip_prefix('v').filter(|number| number.parse::<usize>().is_ok()) {
                Some(number) => named(&format!("%{number}")),
                None => named(name).or_else(|| named(&format!("@{word}")).filter(|local| local.owner.is_some())),
            },
            None => named(name),
        }
    }

    fn renamed(&self, code: &str, function: usize, language: Language, listing: &mut Listing) -> String {
        let (mut text, mut copied) = (String::new(), 0);
        for range in names(code).take_while(|_| !self.placed.names.is_empty()) {
            let old = &code[range.clone()];
            let Some(subject) = self.subject_of(function, old, language) else { continue };
            let Some(new) = self.placed.names.get(&subject.key) else { continue };
            text += &code[copied..range.start + usize::from(!is_label(old))];
            text += new;
            copied = range.end;
            listing.shown.insert((NoteKind::Name, subject.key.clone()));
        }
        text + &code[copied..]
    }
}
