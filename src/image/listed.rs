//! What a file lists beyond its layout. It serves to survey the whole file, so an excerpt keeps none of it.

use std::ops::Range;

/// How to tell an address from a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Addressing {
    /// The file cannot move, and any number may be an address.
    #[default]
    Fixed,
    /// Relocations list the pointers in its data.
    Relocated,
    /// As well, its code holds no address that they do not list. Its addresses may be as low as small numbers.
    Relative,
}

/// Of an image that is what a packer's or protector's loader left.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The file as it ships.
    pub packed: super::Image,
    pub heap: Range<u64>,
    /// What the loader wrote: sorted, and no two ranges touch.
    pub written: Vec<Range<u64>>,
    /// Why it did not finish.
    pub stop: Option<String>,
    pub steps: u64,
    /// The address and leaf of each `cpuid` with which the function being lifted compares its machine with the loader's.
    pub cpu_checks: std::collections::BTreeSet<(u64, u64)>,
}

impl super::Image {
    pub(crate) fn loaded(&self) -> Option<&Loaded> {
        self.listed.loaded.as_deref()
    }

    pub(crate) fn is_cpu_check(&self, address: u64, leaf: u64) -> bool {
        self.loaded().is_some_and(|loaded| loaded.cpu_checks.contains(&(address, leaf)))
    }

    pub(crate) fn set_loaded(&mut self, loaded: Loaded) {
        std::sync::Arc::make_mut(&mut self.listed).loaded = Some(loaded.into());
    }
}

#[derive(Clone, Debug, Default)]
pub struct Listed {
    pub loaded: Option<std::sync::Arc<Loaded>>,
    pub is_excerpt: bool,
    /// The image is at another base than its file states, so a file rebuilt from it would not match.
    pub is_moved: bool,
    /// Memory is as running code left it, so it holds pointers that no relocation lists.
    pub has_run: bool,
    /// A whole program is lifted from it, and the result has none of its code.
    pub is_paused_program: bool,
    /// The file was saved from a running process.
    pub is_dump: bool,
    /// Where the program of a process's dump once started.
    pub dumped_entry: Option<u64>,
    /// The function that has a name only because its caller's code shows it to be `main`.
    pub inferred_main: Option<u64>,
    /// A PE file is a DLL.
    pub is_library: bool,
    pub addressing: Addressing,
    /// Entry points that have no name or size.
    pub function_starts: Vec<u64>,
    /// Functions from a PE file's unwind table.
    pub functions: Vec<Range<u64>>,
    /// Of those, the ones that have an exception handler, and the `__try` blocks in them that have an `__except`.
    pub catching: Vec<Range<u64>>,
    pub try_scopes: Vec<Range<u64>>,
    /// An ELF file's unwind table. Where the file gives no end, this reaches the last address.
    pub eh_frame: Option<Range<u64>>,
    /// What position-independent 32-bit code keeps in `ebx` when it calls an import.
    pub global_offset_table: Option<u64>,
    /// The sorted addresses that other modules can look up.
    pub exports: Vec<u64>,
    /// Sorted: headers and tables that only the loader reads, and whatever fills the rest of a segment's page.
    pub loader_tables: Vec<Range<u64>>,
}

impl Listed {
    pub fn is_for_loader(&self, address: u64) -> bool {
        let tables = &self.loader_tables;
        tables.get(tables.partition_point(|table| table.end <= address)).is_some_and(|table| table.start <= address)
    }
}
