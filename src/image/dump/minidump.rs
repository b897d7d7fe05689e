//! Windows minidumps. The structures are those of `minidumpapiset.h`.

use super::{Module, Region};
use crate::Error;
use crate::image::loader::{Loader, foreign, span};
use object::{Architecture, Permissions};

pub const SIGNATURE: &[u8] = b"MDMP";

const MODULE_LIST: u64 = 4;
const MEMORY_LIST: u64 = 5;
const SYSTEM_INFO: u64 = 7;
const MEMORY64_LIST: u64 = 9;
const MEMORY_INFO_LIST: u64 = 16;

const MODULE_SIZE: u64 = 108;
const MEM_COMMIT: u64 = 0x1000;
/// The `PAGE_` constants that allow each, with copy-on-write counted as writing.
const WRITABLE: u64 = 0x04 | 0x08 | 0x40 | 0x80;
const EXECUTABLE: u64 = 0x10 | 0x20 | 0x40 | 0x80;

#[derive(Clone, Copy)]
struct Dump<'file>(&'file [u8]);

impl<'file> Dump<'file> {
    /// As many of the bytes as the file has: a dump that was cut short is still of use.
    fn part(self, offset: u64, size: u64) -> &'file [u8] {
        let rest = &self.0[offset.min(self.0.len() as u64) as usize..];
        &rest[..size.min(rest.len() as u64) as usize]
    }

    fn number(self, offset: u64, size: u64) -> Result<u64, Error> {
        match self.part(offset, size) {
            bytes if bytes.len() as u64 == size => {
                Ok(bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
            }
            _ => Err(Error::Truncated(format!("a table of the minidump, at offset {offset:#x}"))),
        }
    }

    fn stream(self, kind: u64) -> Result<Option<u64>, Error> {
        let directory = self.number(12, 4)?;
        for entry in (0..self.number(8, 4)?).map(|index| directory + 12 * index) {
            if self.number(entry, 4)? == kind {
                return self.number(entry + 8, 4).map(Some);
            }
        }
        Ok(None)
    }

    /// The program first, as Windows lists them.
    fn modules(self) -> Result<Vec<Module>, Error> {
        let Some(list) = self.stream(MODULE_LIST)? else { return Ok(Vec::new()) };
        let module = |index: u64| {
            let entry = list + 4 + index * MODULE_SIZE;
            let name = self.number(entry + 20, 4)?;
            // The system's folder is near the start of a path, and is spelt in ASCII.
            let letters = self.part(name + 4, self.number(name, 4)?.min(64)).iter().step_by(2);
            let path: Vec<u8> = letters.map(u8::to_ascii_lowercase).collect();
            let is_system = index > 0
                && [&b"\\windows\\sys"[..], b"\\windows\\winsxs"]
                    .iter()
                    .any(|folder| path.windows(folder.len()).any(|it| it == *folder));
            Ok(Module { range: span(self.number(entry, 8)?, self.number(entry + 8, 4)?, 64)?, is_system })
        };
        (0..self.number(list, 4)?).map(module).collect()
    }

    fn dumped(self) -> Result<Vec<Region<'file>>, Error> {
        let mut regions = Vec::new();
        let mut add = |start, size, offset| {
            span(start, size, 64)
                .map(|range| regions.push(Region { range, bytes: self.part(offset, size), allowed: None }))
        };
        if let Some(list) = self.stream(MEMORY64_LIST)? {
            let mut offset = self.number(list + 8, 8)?;
            for entry in (0..self.number(list, 8)?).map(|index| list + 16 + 16 * index) {
                let size = self.number(entry + 8, 8)?;
                add(self.number(entry, 8)?, size, offset)?;
                offset = offset.saturating_add(size);
            }
        }
        if let Some(list) = self.stream(MEMORY_LIST)? {
            for entry in (0..self.number(list, 4)?).map(|index| list + 4 + 16 * index) {
                add(self.number(entry, 8)?, self.number(entry + 8, 4)?, self.number(entry + 12, 4)?)?;
            }
        }
        Ok(regions)
    }

    /// All committed memory, dumped or not, with no bytes. Sorted.
    fn committed(self) -> Result<Vec<Region<'file>>, Error> {
        let Some(list) = self.stream(MEMORY_INFO_LIST)? else { return Ok(Vec::new()) };
        let (first, size) = (list + self.number(list, 4)?, self.number(list + 4, 4)?.max(48));
        let mut regions = Vec::new();
        for entry in (0..self.number(list + 8, 8)?).map(|index| first + size * index) {
            if self.number(entry + 32, 4)? == MEM_COMMIT {
                let protection = self.number(entry + 36, 4)?;
                let allowed = Permissions::new(true, protection & WRITABLE != 0, protection & EXECUTABLE != 0);
                let range = span(self.number(entry, 8)?, self.number(entry + 24, 8)?, 64)?;
                regions.push(Region { range, bytes: &[], allowed: Some(allowed) });
            }
        }
        regions.sort_by_key(|region| region.range.start);
        Ok(regions)
    }
}

pub fn read(file: &[u8], loader: &mut Loader) -> Result<(), Error> {
    let dump = Dump(file);
    let system = dump.stream(SYSTEM_INFO)?.ok_or(Error::Damaged("the minidump does not name its processor".into()))?;
    let (mut modules, mut regions, committed) = (dump.modules()?, dump.dumped()?, dump.committed()?);
    for region in &mut regions {
        let around = committed.get(committed.partition_point(|it| it.range.end <= region.range.start));
        let around = around.filter(|it| it.range.start <= region.range.start && region.range.end <= it.range.end);
        region.allowed = around.and_then(|it| it.allowed);
    }
    // A 64-bit tool calls the dump of a 32-bit process 64-bit, so the program's own header decides.
    regions.sort_by_key(|region| region.range.start);
    let header = modules
        .first()
        .map(|it| super::gather(&regions, &(it.range.start..it.range.end.min(it.range.start.saturating_add(0x1000)))));
    let is_32_bit = header.is_some_and(|header| object::FileKind::parse(&*header) == Ok(object::FileKind::Pe32));
    loader.set_architecture(match dump.number(system, 2)? {
        9 if !is_32_bit => Architecture::X86_64,
        0 | 9 => Architecture::I386,
        5 => Architecture::Arm,
        12 => Architecture::Aarch64,
        other => return Err(foreign(other)),
    })?;
    if loader.layout.bits == 32 {
        regions.retain(|region| region.range.end <= 1 << 32);
        modules.retain(|module| module.range.end <= 1 << 32);
    }
    loader.layout.undumped.extend(committed.into_iter().map(|region| region.range));
    super::load(regions, &modules, loader)
}
