//! What a file lists beyond its layout. It serves to survey the whole file, so an excerpt keeps none of it.

use std::ops::Range;

/// How to tell an address from a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Addressing {
    /// The file cannot move, and any number may be an address.
    #[default]
    Fixed,
    /// Relocations list the pointers in its data.
    Relocated,
    /// As well, its code holds no address that they do not list. Its addresses may be as low as small numbers.
    Relative,
}

#[derive(Clone, Debug, Default)]
pub struct Listed {
    pub is_excerpt: bool,
    /// Memory is as running code left it, so it holds pointers that no relocation lists.
    pub has_run: bool,
    pub addressing: Addressing,
    /// Entry points that have no name or size.
    pub function_starts: Vec<u64>,
    /// Functions from a PE file's unwind table.
    pub functions: Vec<Range<u64>>,
    /// An ELF file's unwind table. Where the file gives no end, this reaches the last address.
    pub eh_frame: Option<Range<u64>>,
    /// What position-independent 32-bit code keeps in `ebx` when it calls an import.
    pub global_offset_table: Option<u64>,
    /// The sorted addresses that other modules can look up.
    pub exports: Vec<u64>,
    /// Headers and tables that hold addresses for the loader's use only.
    pub loader_tables: Vec<Range<u64>>,
}
