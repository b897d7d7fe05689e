//! Recording what an analysis reads, and rebuilding an image from only that.
//!
//! The same analysis of the rebuilt image asks the same questions and gets the same answers. Another
//! analysis may ask for bytes that were left out, and [`Image::check_omitted`] then refuses its result.

use super::{Contents, FileLimits, Image, Layout, Listed, loader};
use crate::Error;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// No mapped byte has this address, since ranges end below it.
const NOWHERE: u64 = u64::MAX;

/// The part of an image that was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Excerpt {
    pub layout: Layout,
    /// The sorted ranges that the file gave bytes for. Other mapped memory is zero.
    pub stored: Vec<Range<u64>>,
    /// Sorted runs of bytes, each with its address.
    pub runs: Vec<(u64, Vec<u8>)>,
}

/// What was learnt from the whole file, and cannot be learnt from an excerpt.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Learnt {
    addressing: super::Addressing,
    has_run: bool,
    /// Those of [`super::Loaded`], if the file was unpacked.
    cpu_checks: Option<std::collections::BTreeSet<(u64, u64)>>,
    /// See `lift/replay.rs`.
    lift: serde_json::Value,
}

#[derive(Clone, Copy)]
pub enum Table {
    Symbols,
    Imports,
    Pointers,
}

type Marks = Box<[AtomicBool]>;

fn marks(count: usize) -> Marks {
    (0..count).map(|_| AtomicBool::new(false)).collect()
}

#[cfg(any(target_arch = "wasm32", test))]
fn marked<T: Clone>(entries: &[T], marks: &Marks) -> Vec<T> {
    entries.iter().zip(marks).filter(|(_, mark)| mark.load(Relaxed)).map(|(entry, _)| entry.clone()).collect()
}

/// Shared by every clone of a recording image, patched ones too.
pub struct Recorder {
    /// The image as it was when recording began.
    original: Image,
    /// A mark for each stored byte, by the address of its run.
    bytes: Vec<(u64, Marks)>,
    tables: [Marks; 3],
    /// The lowest omitted address that was read.
    omitted_read: AtomicU64,
}

impl Recorder {
    pub fn note_bytes(&self, address: u64, length: u64) {
        let end = address.saturating_add(length);
        let omitted = &self.original.layout.omitted;
        if let Some(range) = omitted.get(omitted.partition_point(|range| range.end <= address))
            && range.start.max(address) < end
        {
            self.omitted_read.fetch_min(range.start.max(address), Relaxed);
        }
        let first = self.bytes.partition_point(|(start, marks)| start + marks.len() as u64 <= address);
        for (start, marks) in self.bytes[first..].iter().take_while(|(start, _)| *start < end) {
            let inside = address.saturating_sub(*start) as usize..(end - start).min(marks.len() as u64) as usize;
            marks[inside].iter().for_each(|mark| mark.store(true, Relaxed));
        }
    }

    /// By address, since a clone may have more imports than the original.
    pub fn note_import(&self, address: u64) {
        if let Ok(index) = self.original.layout.imports.binary_search_by_key(&address, |import| import.address) {
            self.note_entry(Table::Imports, index);
        }
    }

    pub fn note_entry(&self, table: Table, index: usize) {
        self.tables[table as usize][index].store(true, Relaxed);
    }
}

impl Image {
    /// A copy that remembers what is read from it and from its clones.
    pub(crate) fn recording(&self) -> Image {
        let layout = &self.layout;
        let recorder = Recorder {
            original: Image { recorder: None, ..self.clone() },
            bytes: self.contents.runs().map(|(start, bytes)| (start, marks(bytes.len()))).collect(),
            tables: [layout.symbols.len(), layout.imports.len(), layout.pointers.len()].map(marks),
            omitted_read: AtomicU64::new(NOWHERE),
        };
        Image { recorder: Some(Arc::new(recorder)), ..self.clone() }
    }

    /// The image as the receiver of a link would have it, if the link held every byte. It is recording.
    #[cfg(any(target_arch = "wasm32", test))]
    pub(crate) fn for_link(&self, lift: serde_json::Value) -> Result<Image, Error> {
        let cpu_checks = self.loaded().map(|loaded| loaded.cpu_checks.clone());
        let learnt = Learnt { addressing: self.listed.addressing, has_run: self.listed.has_run, cpu_checks, lift };
        let runs = self.contents.runs().filter(|(_, bytes)| !bytes.is_empty());
        let runs: Vec<_> = runs.map(|(start, bytes)| (start, bytes.to_vec())).collect();
        let stored = runs.iter().map(|(start, bytes)| *start..start + bytes.len() as u64).collect();
        Image::from_excerpt(Excerpt {
            layout: Layout { learnt: Some(learnt), ..Layout::clone(&self.layout) },
            stored,
            runs,
        })
    }

    /// How the function of a link was lifted.
    pub(crate) fn recorded_lift(&self) -> Option<&serde_json::Value> {
        self.layout.learnt.as_ref().map(|learnt| &learnt.lift)
    }

    /// What was read since [`Image::recording`].
    #[cfg(any(target_arch = "wasm32", test))]
    pub(crate) fn excerpt(&self) -> Option<Excerpt> {
        let Recorder { original, bytes, tables: [symbols, imports, pointers], .. } = self.recorder.as_deref()?;
        let mut runs = Vec::new();
        for ((start, stored), (_, marks)) in original.contents.runs().zip(bytes) {
            let mut offset = 0;
            for run in marks.chunk_by(|a, b| a.load(Relaxed) == b.load(Relaxed)) {
                if run[0].load(Relaxed) {
                    runs.push((start + offset as u64, stored[offset..offset + run.len()].to_vec()));
                }
                offset += run.len();
            }
        }
        let whole = &*original.layout;
        let layout = Layout {
            symbols: marked(&whole.symbols, symbols),
            imports: marked(&whole.imports, imports),
            pointers: marked(&whole.pointers, pointers),
            ..whole.clone()
        };
        let stored = original.contents.runs().map(|(start, bytes)| start..start + bytes.len() as u64);
        Some(Excerpt { layout, stored: stored.filter(|range| !range.is_empty()).collect(), runs })
    }

    pub(crate) fn is_omitted(&self, address: u64) -> bool {
        self.layout.omitted.iter().any(|range| range.contains(&address))
    }

    /// Fails if a byte that an excerpt left out was read since the last call.
    pub(crate) fn check_omitted(&self) -> Result<(), Error> {
        match self.recorder.as_ref().map(|recorder| recorder.omitted_read.swap(NOWHERE, Relaxed)) {
            None | Some(NOWHERE) => Ok(()),
            Some(address) => Err(Error::Omitted(address)),
        }
    }

    /// Rebuilds an image. The excerpt may come from a link, so nothing in it is trusted.
    pub(crate) fn from_excerpt(Excerpt { mut layout, stored, runs }: Excerpt) -> Result<Image, Error> {
        let damaged = |cause: &str| Err(Error::Damaged(cause.into()));
        if !matches!(layout.bits, 32 | 64) {
            return damaged("it is neither 32-bit nor 64-bit");
        }
        layout.sort();
        let (mut contents, mut mapped) = (Contents::default(), 0u64);
        // Neighbours share a chunk, so that reads across them stay on the fast path.
        for neighbours in layout.segments.chunk_by(|a, b| a.range.end == b.range.start) {
            let range = neighbours[0].range.start..neighbours[neighbours.len() - 1].range.end;
            if neighbours.iter().any(|segment| segment.range.is_empty()) || !contents.map(range.clone(), &[]) {
                return damaged("its segments overlap");
            }
            mapped += loader::span(range.start, range.end - range.start, layout.bits)?.end - range.start;
        }
        FileLimits::default().check_mapped(mapped)?;
        if layout.segments.is_empty() || runs.iter().any(|(address, run)| contents.write(*address, run) < run.len()) {
            return damaged("it has bytes outside its segments");
        }
        if let Some(template) = &layout.thread_template {
            loader::check_template(template, FileLimits::default())?;
        }
        if !stored.iter().flat_map(|range| [range.start, range.end]).is_sorted() {
            return damaged("its stored ranges overlap");
        }
        let present: Vec<_> = runs.iter().map(|(start, run)| *start..start + run.len() as u64).collect();
        layout.omitted = stored.iter().flat_map(|range| super::layout::gaps(&present, |run| run, range)).collect();
        let (addressing, has_run) = layout.learnt.as_ref().map(|it| (it.addressing, it.has_run)).unwrap_or_default();
        let listed = Listed { is_excerpt: true, addressing, has_run, ..Listed::default() };
        let cpu_checks = layout.learnt.as_ref().and_then(|learnt| learnt.cpu_checks.clone());
        let (layout, listed) = (Arc::new(layout), Arc::new(listed));
        let mut image = Image { contents, layout, listed, recorder: None, index: Arc::default() };
        if let Some(cpu_checks) = cpu_checks {
            // What the loader wrote is in the record of the lift.
            let (packed, written) = (image.clone(), Vec::new());
            let loaded = super::Loaded { packed, heap: 0..0, written, stop: None, steps: 0, cpu_checks };
            Arc::make_mut(&mut image.listed).loaded = Some(Arc::new(loaded));
        }
        Ok(image.recording())
    }
}
