//! The C runtime's code, which has dispatch loops of its own and is never what was protected.

use crate::xref::Xref;
use crate::{Format, Image};
use std::collections::BTreeSet;
use std::ops::Range;

/// How the names begin that C libraries keep for themselves.
const RESERVED: [&str; 8] = ["__libc_", "_IO_", "_dl_", "_nl_", "__gconv", "__mingw_", "__scrt_", "__acrt_"];

pub struct Runtime {
    /// The libraries, which a linker puts after the program's own code.
    libraries: Range<u64>,
    /// The functions that call `main`.
    starters: Vec<u64>,
}

impl Runtime {
    pub fn of(image: &Image, xref: &Xref) -> Runtime {
        let main = image.functions().find(|symbol| matches!(&*symbol.name, "main" | "WinMain")).map(|it| it.address);
        let (Some(main), Some(entry)) = (main, image.entry()) else {
            return Runtime { libraries: 0..0, starters: Vec::new() };
        };
        // Microsoft's entry point is itself from the library. On Linux, the last function that it calls is.
        let first = match (image.format(), xref.function_around(entry)) {
            (Format::Elf, Some(start)) => {
                xref.calls_from(&start).last().map_or(0, |call| with_helpers(xref, call.callee, main))
            }
            _ => entry,
        };
        let code = xref.code();
        let section = code.section_of(main).filter(|&section| first > main && code.section_of(first) == Some(section));
        let starters = xref.calls_to(main).iter().filter_map(|call| xref.function_at(call.at));
        Runtime {
            libraries: section.map_or(0..0, |section| first..code.sections[section].end),
            starters: starters.filter(|&starter| starter != main).collect(),
        }
    }

    pub fn has(&self, image: &Image, function: u64) -> bool {
        let name = image.symbol_at(function).map_or("", |symbol| &symbol.name);
        self.libraries.contains(&function)
            || self.starters.contains(&function)
            || RESERVED.iter().any(|start| name.starts_with(start))
    }
}

/// Where a function's own helpers begin, which a compiler puts before it. They lie after `main`.
fn with_helpers(xref: &Xref, function: u64, main: u64) -> u64 {
    let (mut found, mut pending) = (BTreeSet::from([function]), vec![function]);
    while let Some(caller) = pending.pop() {
        let calls = xref.function_around(caller).map_or(&[][..], |extent| xref.calls_from(&extent));
        let helpers = calls.iter().map(|call| call.callee).filter(|&callee| main < callee && callee < function);
        pending.extend(helpers.filter(|&helper| found.insert(helper)));
    }
    found.first().copied().unwrap_or(function)
}
