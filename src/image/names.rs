//! Addresses, symbols and memory ranges as people type and paste them.

use super::{Image, Table};
use crate::Error;
use std::ops::Range;

/// Reads hexadecimal as debuggers and disassemblers write it: `0x401000`, `401000h`, ``00000001`40001000``,
/// `.text:00401000` or `sub_401000`.
pub fn parse_address(text: &str) -> Option<u64> {
    let text = text.trim().trim_end_matches(':').to_ascii_lowercase();
    let text = text.split_once(':').filter(|(section, _)| section.starts_with('.')).map_or(&*text, |(_, rest)| rest);
    let prefixed = ["0x", "sub_", "loc_", "fun_"].iter().find_map(|prefix| text.strip_prefix(prefix));
    let digits = prefixed.or(text.strip_suffix('h')).unwrap_or(text).replace(['`', '_', '\''], "");
    u64::from_str_radix(&digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// A name without what compilers add: `_f`, `_f@8`, `@f@8` and `f@@VERSION` are all `f`.
fn undecorated(name: &str) -> &str {
    let name = name.strip_prefix(['_', '@']).unwrap_or(name);
    name.split_once('@').map_or(name, |(name, _)| name)
}

impl Image {
    /// The mapped address that a symbol's name or a hexadecimal number stands for. A symbol wins over a number.
    /// `entry` is the entry point.
    pub fn resolve(&self, text: &str) -> Result<u64, Error> {
        let text = text.trim();
        let found = match self.find_symbol(text, |name| name == text)?.or_else(|| parse_address(text)) {
            None => self.find_symbol(text, |name| undecorated(name) == text || name == undecorated(text))?,
            found => found,
        };
        let is_entry = ["entry", "start", "_start"].contains(&text);
        let found = found.or(self.entry().or(self.listed.dumped_entry).filter(|_| is_entry));
        let address = found.ok_or_else(|| Error::UnknownSymbol { name: text.into(), hint: self.hint(text) })?;
        self.segment_at(address).map(|_| address).ok_or_else(|| self.unmapped(address))
    }

    /// The memory that `--private` names: a section, a Mach-O segment, a variable, or `START-END` without `END`.
    pub(crate) fn regions(&self, text: &str) -> Result<Vec<Range<u64>>, Error> {
        let text = text.trim();
        let bad = |cause: String| Error::BadOption { option: "--private", value: text.into(), cause };
        let named = || self.segments().iter().filter(|segment| !segment.name.is_empty());
        let sections: Vec<_> = named()
            .filter(|segment| segment.name == text || segment.name.split(',').any(|part| part == text))
            .map(|segment| segment.range.clone())
            .collect();
        if !sections.is_empty() {
            return Ok(sections);
        }
        let bounds = text.split_once(['-', '–']).or_else(|| text.split_once(".."));
        let range = match bounds.and_then(|(start, end)| parse_address(start).zip(parse_address(end))) {
            Some((start, end)) => start..end,
            None => {
                let variable = self.find_symbol(text, |name| name == text)?.and_then(|start| self.symbol_at(start));
                let Some(variable) = variable.filter(|symbol| symbol.size > 0) else {
                    let mut names: Vec<_> = named().map(|segment| segment.name.escape_debug().to_string()).collect();
                    names.dedup();
                    return Err(bad(format!("expected START-END, a variable or a section ({})", names.join(" "))));
                };
                variable.address..variable.address.saturating_add(variable.size)
            }
        };
        if range.is_empty() {
            return Err(bad("the end must come after the start".into()));
        }
        if !self.segments().iter().any(|segment| segment.range.start < range.end && range.start < segment.range.end) {
            return Err(self.unmapped(range.start));
        }
        Ok(vec![range])
    }

    fn find_symbol(&self, text: &str, matches: impl Fn(&str) -> bool) -> Result<Option<u64>, Error> {
        let found = self.layout.symbols.iter().enumerate().filter(|(_, symbol)| matches(&symbol.name));
        let mut addresses: Vec<_> = found.map(|(i, symbol)| self.noted(Table::Symbols, i, symbol.address)).collect();
        addresses.dedup();
        if addresses.len() > 1 {
            let listed: Vec<_> = addresses.iter().take(8).map(|address| format!("{address:#x}")).collect();
            let cause = format!("several have this name, so give an address: {}", listed.join(", "));
            return Err(Error::BadOption { option: "symbol", value: text.into(), cause });
        }
        Ok(addresses.pop())
    }

    fn hint(&self, text: &str) -> String {
        let lower = text.to_lowercase();
        let similar = self.functions().filter(|symbol| symbol.name.to_lowercase().contains(&lower));
        if self.layout.imports.iter().any(|import| import.name == text) {
            "it is an import, whose code is in another file".into()
        } else if text == "main" && self.entry().is_some() && !self.functions().any(|it| it.name == "WinMain") {
            "its start-up code does not show where that is; give an address, or begin at `entry`".into()
        } else if let Some(symbol) = similar.min_by_key(|symbol| symbol.name.len()).filter(|_| !text.is_empty()) {
            format!("did you mean {:?}?", symbol.name)
        } else if self.layout.lost_symbols {
            "the file is truncated or damaged where its symbols were; give a hexadecimal address".into()
        } else {
            "give a function's name or a hexadecimal address (`unvirt scan` suggests some)".into()
        }
    }

    fn unmapped(&self, address: u64) -> Error {
        if self.undumped_at(address).is_some() {
            return Error::Undumped(address);
        }
        let (first, last) = (self.segments().first(), self.segments().last());
        Error::Unmapped { address, start: first.map_or(0, |s| s.range.start), end: last.map_or(0, |s| s.range.end) }
    }
}
