//! Notes in the C, where one variable may hold several values and many values have no variable.

use super::listing::{Line, Listing, Mark, is_identifier, is_word, quoted_length};
use super::subjects::{Subject, Thing, key_in};
use super::{Annotated, NoteKind};
use crate::ir::{Kind, Printer};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// An identifier, and the function that it is a variable of.
type Scoped = (Option<usize>, String);

impl Annotated<'_> {
    pub(crate) fn c_listing(&self) -> Listing {
        let mut listing = Listing { lines: self.marked_lines(), ..Listing::default() };
        listing.variables = self.variables(&listing.lines);
        if !self.placed.names.is_empty() {
            self.rename_variables(&mut listing);
        }
        self.add_comments(&mut listing);
        self.finish(listing, comment)
    }

    /// Cuts the text into lines, and each span into the parts of it that lie on them.
    fn marked_lines(&self) -> Vec<Line> {
        let (mut c, functions) = (self.lifted.c_with_spans(), self.lifted.noted_functions());
        let mut lines: Vec<Line> = c.text.lines().map(|text| Line { text: text.into(), ..Line::default() }).collect();
        let starts: Vec<usize> = [0].into_iter().chain(c.text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let row_of = |at: usize| starts.partition_point(|&start| start <= at) - 1;
        let rows = |range: &Range<usize>| row_of(range.start)..=row_of(range.end.max(range.start + 1) - 1);
        for (part, range) in c.functions.iter().enumerate() {
            lines[rows(range)].iter_mut().for_each(|line| line.part = Some(part));
        }
        let printers: Vec<Printer> = functions.iter().map(Printer::new).collect();
        for (range, operand) in &c.values {
            let Some(part) = lines[row_of(range.start)].part else { continue };
            let Some(subject) = self.subjects.named(part, &printers[part].operand(*operand)) else { continue };
            for row in rows(range) {
                let [from, to] =
                    [range.start, range.end].map(|at| at.saturating_sub(starts[row]).min(lines[row].text.len()));
                lines[row].marks.push(Mark { from, to, key: subject.key.clone() });
            }
        }
        // Inner statements come last, and so decide.
        c.blocks.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
        for (range, block) in &c.blocks {
            for line in &mut lines[rows(range)] {
                line.block = line.part.map(|part| key_in(part, &format!("b{}", block.0)));
            }
        }
        for line in &mut lines {
            self.mark_declared(line);
            mark_targets(line);
            line.marks.sort_by_key(|mark| (mark.from, Reverse(mark.to)));
        }
        lines
    }

    /// Functions and objects are known by their names, wherever those stand.
    fn mark_declared(&self, line: &mut Line) {
        for range in identifiers(&line.text).filter(|_| line.part.is_some() || !line.text.starts_with(' ')) {
            let subject = self.subjects.named(line.part.unwrap_or(0), &format!("@{}", &line.text[range.clone()]));
            let is_marked = line.marks.iter().any(|mark| (mark.from..mark.to) == range);
            if let Some(subject) = subject.filter(|_| !is_marked) {
                line.marks.push(Mark { from: range.start, to: range.end, key: subject.key.clone() });
            }
        }
    }

    /// The variable that each value is first put in. Later copies, as in `b = v1`, do not count.
    fn variables(&self, lines: &[Line]) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for line in lines {
            for Mark { from, to, key } in &line.marks {
                let (marked, rest) = (&line.text[*from..*to], &line.text[*from..]);
                let (word, after) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
                let is_computed = self.subjects.get(key).is_some_and(|subject| self.is_computed(subject));
                let is_target = is_assignment(after)
                    && !line.text[..*from].ends_with(['.', '>'])
                    && !is_loaded(&line.text[..*from]);
                if is_identifier(word)
                    && word.len() <= marked.len()
                    && if is_computed { is_target } else { word == marked }
                {
                    variables.entry(key.clone()).or_insert_with(|| word.to_owned());
                }
            }
        }
        variables
    }

    fn is_computed(&self, subject: &Subject) -> bool {
        let function = &self.lifted.noted_functions()[subject.owner.unwrap_or(0)];
        matches!(subject.thing, Thing::Instruction(id) if !matches!(function.instructions[id.0].kind, Kind::Phi(_)))
    }

    fn rename_variables(&self, listing: &mut Listing) {
        let words =
            |line: &Line| identifiers(&line.text).map(|at| (line.part, line.text[at].to_owned())).collect::<Vec<_>>();
        let mut used: FxHashSet<Scoped> = listing.lines.iter().flat_map(words).collect();
        let parts = self.lifted.noted_functions().len();
        let is_used = |used: &FxHashSet<Scoped>, (owner, name): &Scoped| {
            let scopes = owner.map_or(0..parts, |part| part..part + 1).map(Some).chain([None]);
            scopes.into_iter().any(|scope| used.contains(&(scope, name.clone())))
        };
        // Of the values that share a variable, a parameter names it before a phi, and a phi before the rest.
        let mut named: Vec<&Subject> =
            self.subjects.list.iter().filter(|it| self.placed.names.contains_key(&it.key)).collect();
        named.sort_by_key(|subject| self.is_computed(subject));
        let mut renames = FxHashMap::<Scoped, String>::default();
        for subject in named {
            let Some(old) = listing.variables.get(&subject.key).map(|old| (subject.owner, old.clone())) else {
                continue;
            };
            if renames.contains_key(&old) {
                continue;
            }
            let wanted = &self.placed.names[&subject.key];
            let mut new = (subject.owner, wanted.clone());
            while new != old && is_used(&used, &new) {
                new.1 += "_";
            }
            listing.shown.insert((NoteKind::Name, subject.key.clone()));
            used.insert(new.clone());
            renames.insert(old, new.1);
        }
        for (key, variable) in &mut listing.variables {
            let owner = self.subjects.get(key).and_then(|subject| subject.owner);
            renames.get(&(owner, variable.clone())).into_iter().for_each(|new| variable.clone_from(new));
        }
        let mut is_in_type = false;
        for line in &mut listing.lines {
            // The members of a type may be spelled like a global.
            if !line.text.starts_with(' ') {
                is_in_type = line.text.ends_with('{') && !line.text.contains(['=', '(']);
            }
            if !is_in_type {
                rename(line, &renames);
            }
        }
    }

    fn add_comments(&self, listing: &mut Listing) {
        let mut added = BTreeMap::<usize, Vec<(Option<&str>, String)>>::new();
        for (kind, notes) in [(NoteKind::Name, &self.placed.names), (NoteKind::Comment, &self.placed.comments)] {
            for (key, text) in notes {
                let Some(row) = self.row_of(key, &listing.lines) else { continue };
                if !listing.shown.insert((kind, key.clone())) {
                    continue;
                }
                let line = &listing.lines[row];
                let code = line.marks.iter().find(|mark| mark.key == *key).map(|mark| &line.text[mark.from..mark.to]);
                added.entry(row).or_default().push(match (kind, code) {
                    (NoteKind::Comment, _) => (Some(key.as_str()), text.clone()),
                    (NoteKind::Name, Some(code)) => (None, format!("{text} is {code}")),
                    (NoteKind::Name, None) => (None, format!("{text}:")),
                });
            }
        }
        for (row, notes) in added {
            let is_shared = notes.iter().filter(|(key, _)| key.is_some()).count() > 1;
            let texts = notes.into_iter().map(|(key, text)| match key.filter(|_| is_shared) {
                Some(key) => format!("{}: {text}", self.spelling(key).trim_start_matches(['%', '@'])),
                None => text,
            });
            listing.lines[row].text += &format!("  {}", comment(&texts.collect::<Vec<_>>().join("; ")));
        }
    }

    fn row_of(&self, key: &str, lines: &[Line]) -> Option<usize> {
        let is_in = |block: &str, line: &Line| line.block.as_deref() == Some(block);
        match self.subjects.get(key)?.thing {
            Thing::Block(_) => lines.iter().position(|line| is_in(key, line)),
            Thing::Exit(_) => {
                lines.iter().rposition(|line| is_in(key.trim_end_matches(".exit"), line) && line.text.trim() != "}")
            }
            _ => lines.iter().position(|line| line.marks.iter().any(|mark| mark.key == key)),
        }
    }
}

/// In `v1 = a % b`, the variable stands for the value too.
fn mark_targets(line: &mut Line) {
    let target = |mark: &Mark| {
        let before = line.text[..mark.from].strip_suffix(" = ").filter(|_| line.text[mark.to..].starts_with(';'))?;
        let name = identifiers(before).last().filter(|name| name.end == before.len())?;
        let is_global = line.marks.iter().any(|other| other.from == name.start && other.key.contains('@'));
        let is_copy = is_identifier(&line.text[mark.from..mark.to]);
        let is_own = !is_global && !is_copy && !is_loaded(&before[..name.start]);
        is_own.then(|| Mark { from: name.start, to: name.end, key: mark.key.clone() })
    };
    let targets: Vec<Mark> = line.marks.iter().filter_map(target).collect();
    // The emitter marks a target with the phi that the value is on its way to, which may have another variable.
    line.marks.retain(|mark| !targets.iter().any(|target| (target.from, target.to) == (mark.from, mark.to)));
    line.marks.extend(targets);
}

/// A line that ends in a backslash, however it is spelled, would pull the next one into the comment.
fn comment(text: &str) -> String {
    format!("// {text}{}", if text.ends_with('\\') || text.ends_with("??/") { "." } else { "" })
}

/// Whether the text after a variable's name assigns to it.
fn is_assignment(after: &str) -> bool {
    let operator = after.split(' ').nth(1).filter(|_| after.starts_with(' ')).unwrap_or_default();
    after.starts_with("++")
        || after.starts_with("--")
        || operator.ends_with('=') && !["==", "!=", "<=", ">="].contains(&operator)
}

/// Whether the text before a name dereferences it, as in `*p = 1` and not in `char *p = 0`.
fn is_loaded(before: &str) -> bool {
    before.ends_with(['*', ')']) && !before.trim_end_matches(['*', ' ']).ends_with(is_word)
}

/// Where a line has the name of a variable or function. Strings, comments, members and tags hold none.
fn identifiers(line: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        loop {
            let (start, (before, rest)) = (end, line.split_at(end));
            let first = rest.chars().next().filter(|_| !rest.starts_with("//") && !rest.starts_with('#'))?;
            end += match first {
                '"' | '\'' => quoted_length(rest),
                _ => rest.find(|c| !is_word(c)).unwrap_or(rest.len()).max(first.len_utf8()),
            };
            let is_member = [".", "->", "struct ", "union ", "enum "].iter().any(|lead| before.ends_with(lead));
            if is_identifier(&line[start..end]) && !is_member {
                return Some(start..end);
            }
        }
    })
}

fn rename(line: &mut Line, renames: &FxHashMap<Scoped, String>) {
    let found: Vec<Range<usize>> = identifiers(&line.text).collect();
    for range in found.into_iter().rev() {
        let old = line.text[range.clone()].to_owned();
        let Some(new) = renames.get(&(line.part, old.clone())).or_else(|| renames.get(&(None, old))) else { continue };
        for at in line.marks.iter_mut().flat_map(|mark| [&mut mark.from, &mut mark.to]).filter(|at| **at >= range.end) {
            *at = *at - range.len() + new.len();
        }
        line.text.replace_range(range, new);
    }
}
