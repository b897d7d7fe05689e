//! Gives each note its place, or the reason that it has none. Notes may come from a stranger's link.

use super::subjects::{Subject, Subjects, is_address};
use super::{Annotated, NoteKind, Notes, Unplaced, listing, prints};
use crate::Lifted;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::collections::BTreeMap;

const LONGEST_NAME: usize = 64;

pub fn place<'a>(lifted: &'a Lifted, notes: &Notes) -> Annotated<'a> {
    let subjects: LazyCell<_, Box<dyn FnOnce() -> _>> =
        LazyCell::new(Box::new(|| Subjects::of(lifted.noted_functions())));
    if *notes == Notes::default() {
        return Annotated { lifted, subjects, placed: Notes::default(), places: BTreeMap::new(), unplaced: Vec::new() };
    }
    let places = places(lifted, &subjects, notes);
    let (mut placed, mut unplaced, mut namespace) = (Notes::default(), Vec::new(), Namespace::of(&subjects));
    for (kind, given, kept) in
        [(NoteKind::Name, &notes.names, &mut placed.names), (NoteKind::Comment, &notes.comments, &mut placed.comments)]
    {
        // Of two notes on one thing, the one that had a place when it was saved wins.
        let (spare, first): (Vec<_>, Vec<_>) = given.iter().partition(|(key, _)| key.starts_with('?'));
        for (key, text) in first.into_iter().chain(spare) {
            let mut put = || {
                let place = places.get(key).ok_or("nothing in this result is the same")?;
                let text = if kind == NoteKind::Name { text.clone() } else { listing::one_line(text) };
                match kept.get(place) {
                    Some(other) if *other == text => return Ok(()),
                    Some(other) => return Err(format!("\"{other}\" is in its place")),
                    None if kind == NoteKind::Name => namespace.claim(subjects.get(place), &text)?,
                    None => {}
                }
                kept.insert(place.clone(), text);
                Ok(())
            };
            if let Err(cause) = put() {
                let line = notes.anchors.get(key).map_or(key, |anchor| &anchor.line).clone();
                unplaced.push(Unplaced { key: key.clone(), kind, text: text.clone(), line, cause });
            }
        }
    }
    placed.selection = notes.selection.as_ref().and_then(|key| places.get(key)).cloned();
    Annotated { lifted, subjects, placed, places, unplaced }
}

/// For each key of the notes, the key of the same thing here.
fn places(lifted: &Lifted, subjects: &Subjects, notes: &Notes) -> BTreeMap<String, String> {
    let mut by_print = FxHashMap::default();
    if !notes.anchors.is_empty() {
        for (subject, prints) in subjects.list.iter().zip(prints::telling(lifted.noted_functions(), subjects)) {
            by_print.extend(prints.into_iter().map(|print| (print, &subject.key)));
        }
    }
    let place = |key: &String| match notes.anchors.get(key) {
        // An x86 instruction's only print is its address.
        Some(anchor) => {
            let mut prints = anchor.prints.iter();
            prints.find_map(|print| if is_address(print) { Some(print) } else { by_print.get(print).copied() }).cloned()
        }
        None => (is_address(key) || subjects.get(key).is_some()).then(|| key.clone()),
    };
    let keys = notes.names.keys().chain(notes.comments.keys()).chain(&notes.selection);
    keys.filter_map(|key| Some((key.clone(), place(key)?))).collect()
}

/// Who has each name. C has one namespace for a function and the globals, so all outputs keep to that.
struct Namespace<'a>(FxHashMap<String, Vec<&'a Subject>>);

impl<'a> Namespace<'a> {
    fn of(subjects: &'a Subjects) -> Namespace<'a> {
        let mut holders = FxHashMap::<_, Vec<_>>::default();
        for subject in &subjects.list {
            subject.declared_name.iter().for_each(|name| holders.entry(name.clone()).or_default().push(subject));
        }
        Namespace(holders)
    }

    fn claim(&mut self, subject: Option<&'a Subject>, name: &str) -> Result<(), String> {
        let subject = subject.ok_or("an x86 instruction has no name")?;
        subject.fixed_name().map_or(Ok(()), Err)?;
        check_spelling(name)?;
        let holders = self.0.entry(name.to_owned()).or_default();
        let is_apart = |other: &Subject| other.owner.zip(subject.owner).is_some_and(|(theirs, own)| theirs != own);
        if holders.iter().any(|other| other.key != subject.key && !is_apart(other)) {
            return Err(format!("\"{name}\" is already in use"));
        }
        holders.push(subject);
        Ok(())
    }
}

fn check_spelling(name: &str) -> Result<(), String> {
    let is_numbered = name
        .strip_prefix(['b', 'v'])
        .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|it| it.is_ascii_digit()));
    // C keeps these for the compiler, which defines hundreds of them as macros.
    let is_compilers =
        name.strip_prefix('_').is_some_and(|rest| rest.starts_with(|c: char| c == '_' || c.is_uppercase()));
    if !listing::is_identifier(name) {
        Err("a name is letters, digits and underscores, and starts with no digit".to_owned())
    } else if name.len() > LONGEST_NAME {
        Err(format!("a name has at most {LONGEST_NAME} characters"))
    } else if is_numbered || is_compilers || crate::emit::c::is_reserved(name) {
        Err(format!("\"{name}\" is reserved"))
    } else {
        Ok(())
    }
}
