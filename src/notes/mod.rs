//! Names and comments: finding what each stands on in a result, and writing them into every output.
//!
//! A *subject* is anything that can carry a note, and its *key* is its name in the text IR. Keys change whenever the
//! function is lifted in another way, so a stored note also has an [`Anchor`], which describes its subject by what it
//! does. A note whose anchor fits nothing, or several things, is *unplaced*: it is kept and listed, and never moved
//! to a near match.

mod c;
mod listing;
mod place;
mod prints;
mod probe;
mod ssa;
mod subjects;
#[cfg(test)]
mod tests;

use crate::Lifted;
#[cfg(target_arch = "wasm32")]
pub use listing::Listing;
use serde::{Deserialize, Serialize};
use std::cell::LazyCell;
use std::collections::BTreeMap;
use subjects::Subjects;

/// The user's work on a result. Keys are names in the text IR, such as `%3`, `%a` or `b2`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Notes {
    /// New names.
    pub names: BTreeMap<String, String>,
    /// Comments.
    pub comments: BTreeMap<String, String>,
    /// What is selected.
    pub selection: Option<String>,
    /// What each key stood for. A key with no anchor is taken as it is. See [`Lifted::anchor`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub anchors: BTreeMap<String, Anchor>,
}

/// What a note stands on, described so that another lift of the same function can find it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Anchor {
    /// Its line of the IR when the note was made.
    pub line: String,
    /// Hashes of what set it apart, the most telling first.
    pub prints: Vec<String>,
    /// The note came from format version 1, which gave only a number, so it may have been made on something else.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_number: bool,
}

/// The two kinds of note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum NoteKind {
    /// A new name.
    Name,
    /// A comment.
    Comment,
}

/// A note that has no place in a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unplaced {
    /// Its key in the notes that were given.
    pub key: String,
    /// Whether `text` is a name or a comment.
    pub kind: NoteKind,
    /// What the user wrote.
    pub text: String,
    /// The line that it was made on, or else its key.
    pub line: String,
    /// Why it has no place.
    pub cause: String,
}

impl std::fmt::Display for Unplaced {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = if self.kind == NoteKind::Name { "name" } else { "comment" };
        let [text, line] = [&self.text, &self.line].map(|text| listing::one_line(text));
        write!(f, "the {kind} \"{text}\" was on `{line}`: {}", self.cause)
    }
}

/// A result with notes put in their places. With no notes, each text is that of the [`Lifted`].
pub struct Annotated<'a> {
    lifted: &'a Lifted,
    /// Found when first needed, since most results have no notes.
    subjects: LazyCell<Subjects, Box<dyn FnOnce() -> Subjects + 'a>>,
    /// By the keys of this result.
    placed: Notes,
    /// For each key that was given, the key of this result.
    #[cfg_attr(not(target_arch = "wasm32"), expect(dead_code, reason = "only the page asks"))]
    pub(crate) places: BTreeMap<String, String>,
    unplaced: Vec<Unplaced>,
}

impl Lifted {
    /// Finds the place of each note.
    pub fn annotate(&self, notes: &Notes) -> Annotated<'_> {
        place::place(self, notes)
    }

    /// The same notes with an anchor for each key that names something here, so that they outlast this lift.
    pub fn anchor(&self, mut notes: Notes) -> Notes {
        let keys = notes.names.keys().chain(notes.comments.keys());
        let loose: Vec<String> = keys.filter(|&key| !notes.anchors.contains_key(key)).cloned().collect();
        if !loose.is_empty() {
            let anchors = self.anchors();
            notes.anchors.extend(loose.into_iter().filter_map(|key| Some((key.clone(), anchors.get(&key)?.clone()))));
        }
        notes
    }

    /// An anchor for everything in the IR that can carry a note.
    pub(crate) fn anchors(&self) -> BTreeMap<String, Anchor> {
        let subjects = Subjects::of(self.noted_functions());
        let prints = prints::telling(self.noted_functions(), &subjects);
        let anchored = subjects.list.into_iter().zip(prints);
        anchored.map(|(it, prints)| (it.key, Anchor { line: it.line, prints, by_number: false })).collect()
    }

    fn noted_functions(&self) -> &[crate::ir::Function] {
        &self.module.functions
    }
}

impl Annotated<'_> {
    /// The notes that have a place, by the keys of this result.
    pub fn notes(&self) -> &Notes {
        &self.placed
    }

    /// The others. Each text lists them at its end.
    pub fn unplaced(&self) -> &[Unplaced] {
        &self.unplaced
    }

    fn is_bare(&self) -> bool {
        self.placed.names.is_empty() && self.placed.comments.is_empty() && self.unplaced.is_empty()
    }

    /// As [`Lifted::to_ir`].
    pub fn to_ir(&self) -> String {
        if self.is_bare() { self.lifted.to_ir() } else { self.ir_listing().text() }
    }

    /// As [`Lifted::to_c`]. A name that no variable can take stands in a comment.
    pub fn to_c(&self) -> String {
        if self.is_bare() { self.lifted.to_c() } else { self.c_listing().text() }
    }

    /// As [`Lifted::to_llvm`].
    pub fn to_llvm(&self, opaque_projections: bool) -> String {
        if self.is_bare() {
            self.lifted.to_llvm(opaque_projections)
        } else {
            self.llvm_listing(opaque_projections).text()
        }
    }

    /// As [`Lifted::to_json`], with a field `notes` if there are any.
    pub fn to_json(&self) -> String {
        let (document, Notes { names, comments, .. }) = (self.lifted.to_json(), &self.placed);
        if self.is_bare() {
            return document;
        }
        let notes = serde_json::json!({ "names": names, "comments": comments, "unplaced": self.unplaced });
        format!("{},\"notes\":{notes}}}", &document[..document.len() - 1])
    }
}
