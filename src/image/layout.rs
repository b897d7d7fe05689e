//! Everything about a loaded file but its bytes.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The kind of file behind an [`crate::Image`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Linux and other Unix systems.
    Elf,
    /// Windows.
    Pe,
    /// macOS.
    MachO,
    /// Bare bytes at an address that the user gave.
    #[default]
    Raw,
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Format::Elf => "ELF",
            Format::Pe => "PE",
            Format::MachO => "Mach-O",
            Format::Raw => "raw",
        })
    }
}

/// An operating system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum System {
    /// Linux, and others that follow System V.
    #[default]
    Linux,
    /// macOS.
    Darwin,
    /// Windows.
    Windows,
}

/// Mapped memory with one name and one set of permissions: a section, or the space between sections.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// Empty between sections. A Mach-O name reads `__DATA,__bss`, or `__DATA` between sections.
    pub name: String,
    pub range: Range<u64>,
    pub writable: bool,
    pub executable: bool,
}

/// A named function or variable of the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Symbol {
    /// As C spells it, with no leading underscore added by the format.
    pub name: String,
    /// Where it starts.
    pub address: u64,
    /// Its length in bytes, or zero if the file does not say.
    pub size: u64,
    /// False for a variable.
    pub is_function: bool,
}

/// A function or variable of another module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Import {
    pub name: String,
    /// Made up and unmapped, except for a variable that the ELF loader copies into the file's own data.
    pub address: u64,
    /// How far from `address` other addresses still refer to this import.
    pub size: u64,
    /// Known to be a variable. PE and Mach-O files do not say.
    pub is_data: bool,
    /// The program also runs where nothing defines it.
    pub is_weak: bool,
}

/// The initial value of thread-local storage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadTemplate {
    /// Where the leading bytes are in the image. The rest is zero.
    pub initial: Range<u64>,
    /// In an ELF file this is aligned, so that the block starts this far below the thread pointer.
    pub size: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Layout {
    pub format: Format,
    /// Of raw code only.
    pub system: System,
    pub bits: u8,
    pub base: u64,
    pub entry: Option<u64>,
    pub segments: Vec<Segment>,
    /// Memory that only the loader writes.
    pub sealed: Vec<Range<u64>>,
    /// Memory that a process had and its dump left out. None of it is mapped.
    pub undumped: Vec<Range<u64>>,
    pub symbols: Vec<Symbol>,
    pub imports: Vec<Import>,
    /// The addresses of relocated words.
    pub pointers: Vec<u64>,
    pub initialisers: Vec<u64>,
    pub stack_cookie: Option<u64>,
    pub thread_template: Option<ThreadTemplate>,
    /// Only in an excerpt, from format version 2 on.
    pub learnt: Option<super::excerpt::Learnt>,
    /// The file claims a symbol table that could not be read.
    #[serde(skip)]
    pub lost_symbols: bool,
    /// Of an image rebuilt from an excerpt: the sorted ranges that the file stored and the excerpt lacks.
    #[serde(skip)]
    pub omitted: Vec<Range<u64>>,
}

impl Layout {
    /// Puts every table in the order that look-ups rely on. Of symbols at one address, the last is shown.
    pub(super) fn sort(&mut self) {
        let underscores = |symbol: &Symbol| symbol.name.bytes().take_while(|&byte| byte == b'_').count();
        self.segments.sort_by_key(|segment| segment.range.start);
        self.symbols.sort_by(|a, b| {
            let by_place = (a.address, a.size).cmp(&(b.address, b.size));
            by_place.then_with(|| (underscores(b), &b.name).cmp(&(underscores(a), &a.name)))
        });
        self.symbols.dedup_by(|a, b| a.address == b.address && a.size == b.size && a.name == b.name);
        self.imports.sort_by_key(|import| import.address);
        self.pointers.sort_unstable();
        self.pointers.dedup();
        merge(&mut self.sealed);
        merge(&mut self.undumped);
        let undumped = self.undumped.iter().flat_map(|range| gaps(&self.segments, |segment| &segment.range, range));
        self.undumped = undumped.collect();
    }
}

/// Sorts ranges, and joins those that touch.
pub fn merge(ranges: &mut Vec<Range<u64>>) {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

/// The parts of `range` that none of some sorted and disjoint items covers.
pub fn gaps<T>(items: &[T], range_of: impl Fn(&T) -> &Range<u64>, range: &Range<u64>) -> Vec<Range<u64>> {
    let rest = &items[items.partition_point(|item| range_of(item).end <= range.start)..];
    let (mut gaps, mut next) = (Vec::new(), range.start);
    for covered in rest.iter().map(range_of).take_while(|covered| covered.start < range.end) {
        gaps.push(next..covered.start);
        next = covered.end;
    }
    gaps.push(next..range.end);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}
