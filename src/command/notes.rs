//! The names and comments of a project file, on the command line.

use super::{Failure, terminal};
use unvirt::{Annotated, Image, Lifted, Notes, Options};

/// What a project file holds besides its program.
pub struct Saved {
    pub options: Options,
    pub notes: Notes,
}

impl Saved {
    /// The notes, for a lift with `options`. Those with no anchor mean something only under the saved options.
    pub fn notes_for(&self, image: &Image, options: &Options) -> Result<Notes, Failure> {
        if *options == self.options || self.loose_keys().next().is_none() {
            return Ok(self.notes.clone());
        }
        let mut saved = self.options.clone();
        saved.no_check = true;
        Ok(unvirt::lift(image, &saved)?.anchor(self.notes.clone()))
    }

    fn loose_keys(&self) -> impl Iterator<Item = &String> {
        let Notes { names, comments, anchors, .. } = &self.notes;
        names.keys().chain(comments.keys()).filter(|&key| !anchors.contains_key(key))
    }

    /// Puts the notes in their places, and says which have none or may have moved.
    pub fn annotate<'a>(&self, lifted: &'a Lifted, notes: &Notes, is_quiet: bool) -> Annotated<'a> {
        let annotated = lifted.annotate(notes);
        annotated.unplaced().iter().for_each(|note| terminal::warning("unplaced", note));
        let is_numbered = |key: &String| key.trim_start_matches(['%', 'b']).starts_with(|c: char| c.is_ascii_digit());
        if !is_quiet && self.loose_keys().any(|key| is_numbered(key) && !key.starts_with("0x")) {
            terminal::note("notes", "some are saved by line number, and may have moved if the code has changed since");
        }
        annotated
    }
}
