//! One analysis, whole: which file, which options, and what the user added.

use super::damaged;
use crate::image::{Excerpt, Layout};
use crate::{Error, Image, Notes, Options};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::ops::Range;
use std::sync::Arc;

/// What a link or a project file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The settings of the lift.
    pub options: Options,
    /// What the user added to its result.
    pub notes: Notes,
    pub(crate) file: FileIdentity,
    pub(crate) contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileIdentity {
    pub name: String,
    pub sha256: String,
    /// How to load a file that has no header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw: Option<Raw>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Raw {
    /// As the user typed it.
    pub base: String,
    pub bits: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// The receiver must have the file.
    Absent,
    Excerpt(Arc<Excerpt>),
    Whole(Arc<[u8]>),
}

/// All of a project but its bytes, which each format stores in its own way.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    file: FileIdentity,
    #[serde(default)]
    options: Options,
    #[serde(default)]
    notes: Notes,
    #[serde(default)]
    excerpt: Option<Placement>,
}

/// Where the bytes of an excerpt go.
#[derive(Serialize, Deserialize)]
struct Placement {
    #[serde(default)]
    layout: Layout,
    stored: Vec<Range<u64>>,
    /// For each run, the gap since the one before and its length: these compress better than addresses.
    runs: Vec<(u64, usize)>,
}

impl Project {
    /// A project that holds the whole of a PE, ELF or Mach-O file.
    pub fn new(file_name: &str, file: impl Into<Arc<[u8]>>, options: Options) -> Project {
        let bytes = file.into();
        let file = FileIdentity { name: file_name.into(), sha256: sha256(&bytes), raw: None };
        Project { options, notes: Notes::default(), file, contents: Contents::Whole(bytes) }
    }

    /// The name of the file that it was made from.
    pub fn file_name(&self) -> &str {
        &self.file.name
    }

    /// Loads the program. A short link, which only names its file, gives [`Error::NeedsFile`].
    pub fn image(&self) -> Result<Image, Error> {
        match (&self.contents, &self.file.raw) {
            (Contents::Absent, _) => {
                Err(Error::NeedsFile { name: self.file.name.clone(), sha256: self.file.sha256.clone() })
            }
            (Contents::Excerpt(excerpt), _) => Image::from_excerpt(Excerpt::clone(excerpt)),
            (Contents::Whole(bytes), None) => Image::parse(bytes),
            (Contents::Whole(bytes), Some(Raw { base, bits })) => {
                let cause = "expected a hexadecimal address".into();
                let bad_base = Error::BadOption { option: "base address", value: base.clone(), cause };
                Image::raw(bytes, crate::parse_address(base).ok_or(bad_base)?, *bits)
            }
        }
    }

    /// The manifest as JSON with its defaults left out, and the bytes.
    pub(super) fn split(&self) -> (Value, Vec<u8>) {
        let (excerpt, bytes) = match &self.contents {
            Contents::Absent => (None, Vec::new()),
            Contents::Whole(bytes) => (None, bytes.to_vec()),
            Contents::Excerpt(excerpt) => {
                let (mut runs, mut bytes, mut end) = (Vec::new(), Vec::new(), 0);
                for (address, run) in &excerpt.runs {
                    runs.push((address - end, run.len()));
                    bytes.extend(run);
                    end = address + run.len() as u64;
                }
                (Some(Placement { layout: excerpt.layout.clone(), stored: excerpt.stored.clone(), runs }), bytes)
            }
        };
        let manifest =
            Manifest { file: self.file.clone(), options: self.options.clone(), notes: self.notes.clone(), excerpt };
        let defaults = serde_json::json!({
            "options": Options::default(),
            "notes": Notes::default(),
            "excerpt": { "layout": Layout::default() },
        });
        let mut manifest = serde_json::json!(manifest);
        drop_defaults(&mut manifest, &defaults);
        (manifest, bytes)
    }

    pub(super) fn join(what: &'static str, manifest: Manifest, bytes: &[u8]) -> Result<Project, Error> {
        let Manifest { file, options, notes, excerpt } = manifest;
        let contents = match excerpt {
            Some(placement) => Contents::Excerpt(Arc::new(
                placement.fill(bytes).ok_or_else(|| damaged(what, "its bytes do not match their addresses"))?,
            )),
            None if bytes.is_empty() => Contents::Absent,
            None if sha256(bytes) == file.sha256 => Contents::Whole(bytes.into()),
            None => return Err(damaged(what, "its bytes do not match their hash")),
        };
        Ok(Project { options, notes, file, contents })
    }
}

impl Placement {
    fn fill(self, mut bytes: &[u8]) -> Option<Excerpt> {
        let (mut runs, mut end) = (Vec::new(), 0u64);
        for (gap, length) in self.runs {
            let address = end.checked_add(gap)?;
            end = address.checked_add(length as u64)?;
            runs.push((address, bytes.split_off(..length)?.to_vec()));
        }
        bytes.is_empty().then_some(Excerpt { layout: self.layout, stored: self.stored, runs })
    }
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn drop_defaults(value: &mut Value, defaults: &Value) {
    if let Value::Object(fields) = value {
        fields.retain(|name, field| {
            let Some(default) = defaults.get(name) else { return true };
            let differs = field != default && !field.is_null();
            drop_defaults(field, default);
            differs
        });
    }
}
