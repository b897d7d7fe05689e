//! Adds code to a Mach-O file.
//!
//! The new segment takes the place of `__LINKEDIT`, which must stay last and moves up. Its load command must fit before
//! the first section. Where the linker left too little room, commands that the loader does without are dropped.

mod linkedit;

use super::bytes::{Field, append, damaged, part, structure};
use super::container::{Container, NewCode, Rules, offset_in};
use crate::codegen::{Addressing, ThreadData, unwind};
use crate::{Error, Image};
use std::ops::Range;

const PAGE: u64 = 0x1000;
const SEGMENT_NAME: &str = "__UNVIRT";

const FILE_TYPE: Field = Field(12, 4);
const COMMAND_COUNT: Field = Field(16, 4);
const COMMANDS_SIZE: Field = Field(20, 4);
const FLAGS: Field = Field(24, 4);
const KIND: Field = Field(0, 4);
const SIZE: Field = Field(4, 4);

const MH_EXECUTE: u64 = 2;
const MH_PIE: u64 = 0x20_0000;
const LC_SEGMENT: u64 = 1;
const LC_SEGMENT_64: u64 = 0x19;
const LC_CODE_SIGNATURE: u64 = 0x1d;
const LC_BUILD_VERSION: u64 = 0x32;
const READ_AND_EXECUTE: u64 = 5;
/// `S_ATTR_PURE_INSTRUCTIONS` and `S_ATTR_SOME_INSTRUCTIONS`.
const INSTRUCTIONS: u64 = 0x8000_0400;
/// What only tools read of the commands, the least missed first.
const DISPENSABLE: [(u64, &str); 6] = [
    (LC_BUILD_VERSION, "the linker's version"),
    (0x2b, "LC_DYLIB_CODE_SIGN_DRS"),
    (0x2a, "LC_SOURCE_VERSION"),
    (0x29, "LC_DATA_IN_CODE"),
    (0x1e, "LC_SEGMENT_SPLIT_INFO"),
    (0x26, "LC_FUNCTION_STARTS"),
];

/// The fields of segments and sections, which follow from the size of a word.
#[derive(Clone, Copy)]
struct Shape {
    word: usize,
}

impl Shape {
    fn header_size(self) -> usize {
        24 + self.word
    }

    /// `vmaddr`, `vmsize`, `fileoff` and `filesize`.
    fn extent(self) -> [Field; 4] {
        [0, 1, 2, 3].map(|index| Field(24 + index * self.word, self.word))
    }

    /// `maxprot`, `initprot` and `nsects`.
    fn details(self) -> [Field; 3] {
        [0, 1, 2].map(|index| Field(24 + 4 * self.word + 4 * index, 4))
    }

    fn segment_size(self) -> usize {
        40 + 4 * self.word
    }

    /// `addr`, `size`, `offset`, `align` and `flags`.
    fn section(self) -> [Field; 5] {
        let rest = 32 + 2 * self.word;
        [
            Field(32, self.word),
            Field(32 + self.word, self.word),
            Field(rest, 4),
            Field(rest + 4, 4),
            Field(rest + 16, 4),
        ]
    }

    fn section_size(self) -> usize {
        56 + 3 * self.word
    }
}

fn is_segment(command: &[u8]) -> bool {
    matches!(KIND.get(command), LC_SEGMENT | LC_SEGMENT_64)
}

/// Whether there was anything of this kind to drop.
fn dispense_with(kind: u64, commands: &mut Vec<Vec<u8>>) -> bool {
    const TOOL_COUNT: Field = Field(20, 4);
    const WITHOUT_TOOLS: usize = 24;
    let Some(index) = commands.iter().position(|command| KIND.get(command) == kind) else { return false };
    if kind != LC_BUILD_VERSION {
        commands.remove(index);
        return true;
    }
    let (command, size) = (&mut commands[index], WITHOUT_TOOLS as u64);
    let has_tools = SIZE.get(command) > size;
    if has_tools {
        command.truncate(WITHOUT_TOOLS);
        SIZE.set(command, size);
        TOOL_COUNT.set(command, 0);
    }
    has_tools
}

/// The part of a universal file that was loaded.
struct Slice {
    /// The offset of its entry in the list of parts.
    entry: usize,
    /// Of the entry's offset and size.
    field_size: usize,
}

pub struct MachO {
    shape: Shape,
    rules: Rules,
    /// The offsets of the x86 file, which is all of one that is not universal.
    own: Range<usize>,
    slice: Option<Slice>,
    commands: Vec<Vec<u8>>,
    /// The position of `__LINKEDIT` among the commands.
    linkedit: usize,
}

impl MachO {
    pub fn open(image: &Image) -> Result<MachO, Error> {
        let (slice, own) = find_slice(image.file(), image.bits())?;
        let (file, shape) = (&image.file()[own.clone()], Shape { word: usize::from(image.bits() / 8) });
        let (mut commands, mut offset) = (Vec::new(), shape.header_size());
        for _ in 0..COMMAND_COUNT.get(file) {
            let command = part(file, offset as u64, SIZE.at(offset).get(file).max(8))?;
            offset = command.end;
            commands.push(file[command].to_vec());
        }
        let linkedit = commands.iter().rposition(|command| is_segment(command));
        let linkedit = linkedit.filter(|&last| commands[last][8..].starts_with(b"__LINKEDIT\0"));
        let linkedit = linkedit.ok_or(Error::NotPatchable("its last segment is not __LINKEDIT".into()))?;
        let is_movable = FILE_TYPE.get(file) != MH_EXECUTE || FLAGS.get(file) & MH_PIE != 0;
        if linkedit::has_relocation_entries(&commands) {
            return Err(Error::NotPatchable("it has relocations in the form from before macOS 10.6".into()));
        }
        let addressing = match (image.bits(), is_movable) {
            (64, _) => Addressing::Relative,
            (_, true) => Addressing::Anchored(image.base()),
            (_, false) => Addressing::Absolute,
        };
        let rules = Rules { is_movable, addressing, thread_data: ThreadData::Unknown, can_drop_relocations: false };
        Ok(MachO { shape, rules, own, slice, commands, linkedit })
    }

    fn sections(&self) -> impl Iterator<Item = &[u8]> {
        let segments = self.commands.iter().filter(|command| is_segment(command));
        let headers = segments.filter_map(|segment| segment.get(self.shape.segment_size()..));
        headers.flat_map(|headers| headers.chunks_exact(self.shape.section_size()))
    }

    /// The bytes that load commands may take.
    fn room(&self, file: &[u8]) -> usize {
        let [_, size, offset, ..] = self.shape.section();
        let stored = self.sections().filter(|section| size.get(section) > 0 && offset.get(section) > 0);
        let first = stored.map(|section| offset.get(section) as usize).min().unwrap_or(0).min(file.len());
        let used = self.shape.header_size() + self.commands.iter().map(Vec::len).sum::<usize>();
        let free = file.get(used..first).unwrap_or_default().iter().take_while(|&&byte| byte == 0).count();
        used + free - self.shape.header_size()
    }

    /// The command for a segment of `size` bytes, with these sections, each a name, a part of the segment, and flags.
    fn segment_command(&self, size: u64, sections: &[(&str, Range<u64>, u64)]) -> Vec<u8> {
        let (shape, [address, _, offset, _]) = (self.shape, self.linkedit_extent());
        let total = shape.segment_size() + sections.len() * shape.section_size();
        let mut fields = vec![(KIND, KIND.get(&self.commands[self.linkedit])), (SIZE, total as u64)];
        fields.extend(shape.extent().into_iter().zip([address, size, offset, size]));
        fields.extend(shape.details().into_iter().zip([READ_AND_EXECUTE, READ_AND_EXECUTE, sections.len() as u64]));
        let mut command = structure(shape.segment_size(), &fields);
        command[8..][..SEGMENT_NAME.len()].copy_from_slice(SEGMENT_NAME.as_bytes());
        for (name, part, flags) in sections {
            let values = [address + part.start, part.end - part.start, offset + part.start, 4, *flags];
            let mut section =
                structure(shape.section_size(), &shape.section().into_iter().zip(values).collect::<Vec<_>>());
            section[..name.len()].copy_from_slice(name.as_bytes());
            section[16..][..SEGMENT_NAME.len()].copy_from_slice(SEGMENT_NAME.as_bytes());
            command.extend(section);
        }
        command
    }

    fn linkedit_extent(&self) -> [u64; 4] {
        self.shape.extent().map(|field| field.get(&self.commands[self.linkedit]))
    }

    /// The commands that stay, and how many of `wanted` sections the new segment then has room for.
    fn make_room(
        &self,
        file: &[u8],
        wanted: usize,
        warnings: &mut Vec<String>,
    ) -> Result<(Vec<Vec<u8>>, usize), Error> {
        let (shape, room, mut commands) = (self.shape, self.room(file), self.commands.clone());
        if commands.extract_if(.., |command| KIND.get(command) == LC_CODE_SIGNATURE).count() > 0 {
            warnings
                .push("its code signature no longer holds, and was removed: sign it again with `codesign -s -`".into());
        }
        let fitting = |commands: &[Vec<u8>]| {
            let left = room.checked_sub(commands.iter().map(Vec::len).sum::<usize>() + shape.segment_size())?;
            Some(wanted.min(left / shape.section_size()))
        };
        let mut fewest = commands.clone();
        DISPENSABLE.iter().for_each(|&(kind, _)| _ = dispense_with(kind, &mut fewest));
        let no_room = "its header has no room for another segment: link it with -headerpad";
        let goal = fitting(&fewest).ok_or(Error::NotPatchable(no_room.into()))?.min(1);
        let dropped = DISPENSABLE
            .iter()
            .filter(|&&(kind, _)| fitting(&commands) < Some(goal) && dispense_with(kind, &mut commands));
        let dropped: Vec<&str> = dropped.map(|&(_, name)| name).collect();
        if !dropped.is_empty() {
            warnings.push(format!("its header was full, and lost {}", dropped.join(", ")));
        }
        if goal == 0 {
            warnings.push("its header has no room for a section, so the new code has only a segment".into());
        }
        let count = fitting(&commands).unwrap_or(goal);
        Ok((commands, count))
    }

    fn extend_own(&self, file: &[u8], code: NewCode, warnings: &mut Vec<String>) -> Result<Vec<u8>, Error> {
        let (shape, [address, _, offset, stored_size]) = (self.shape, self.linkedit_extent());
        let old = part(file, offset, stored_size).ok().filter(|_| offset.is_multiple_of(PAGE)).ok_or_else(damaged)?;
        let mut contents = code.bytes.clone();
        let start = append(&mut contents, 16, &[]);
        let functions: Vec<_> = code.functions.iter().map(|placed| (placed.address, placed.compiled)).collect();
        contents.extend(unwind::dwarf(&functions, 8 * shape.word as u8, address + start).bytes);
        let sections =
            [("__text", 0..code.bytes.len() as u64, INSTRUCTIONS), ("__eh_frame", start..contents.len() as u64, 0)];
        let size = append(&mut contents, PAGE, &[]);
        if code.functions.iter().any(|placed| placed.compiled.makes_calls) {
            warnings.push("macOS reads unwind tables only in __TEXT, so exceptions cannot pass the new code".into());
        }

        let (mut commands, section_count) = self.make_room(file, sections.len(), warnings)?;
        // With no section of its own, the code's symbols go with the first, which is the old code's.
        let section = if section_count > 0 { self.sections().count() as u64 + 1 } else { 1 };
        let tables = linkedit::rebuild(file, &mut commands, offset + size, &code, section, shape.word)?;
        let last = commands.iter().rposition(|command| is_segment(command)).ok_or_else(damaged)?;
        let moved = [address + size, (tables.len() as u64).next_multiple_of(PAGE), offset + size, tables.len() as u64];
        shape.extent().into_iter().zip(moved).for_each(|(field, value)| field.set(&mut commands[last], value));
        commands.insert(last, self.segment_command(size, &sections[..section_count]));

        let mut extended = [&file[..old.start], &contents, &tables, &file[old.end..]].concat();
        let mut joined = commands.concat();
        COMMAND_COUNT.set(&mut extended, commands.len() as u64);
        COMMANDS_SIZE.set(&mut extended, joined.len() as u64);
        joined.resize(self.room(file), 0);
        extended[shape.header_size()..][..joined.len()].copy_from_slice(&joined);
        Ok(extended)
    }
}

/// The list of a universal file is big-endian.
fn big_endian(file: &[u8], offset: usize, size: usize) -> u64 {
    Field(offset, size).get(file).swap_bytes() >> (64 - 8 * size)
}

fn find_slice(file: &[u8], bits: u8) -> Result<(Option<Slice>, Range<usize>), Error> {
    const X86: u64 = 7;
    const ABI_64: u64 = 1 << 24;
    let (field_size, entry_size) = match big_endian(file, 0, 4) {
        0xcafe_babe => (4, 20),
        0xcafe_babf => (8, 32),
        _ => return Ok((None, 0..file.len())),
    };
    let mut entries = (8..file.len()).step_by(entry_size).take(big_endian(file, 4, 4) as usize);
    let entry = entries
        .find(|&entry| big_endian(file, entry, 4) == X86 | (ABI_64 * u64::from(bits / 64)))
        .ok_or_else(damaged)?;
    let [offset, size] = [0, 1].map(|index| big_endian(file, entry + 8 + index * field_size, field_size));
    Ok((Some(Slice { entry, field_size }), part(file, offset, size)?))
}

impl Container for MachO {
    fn rules(&self) -> Rules {
        self.rules
    }

    fn offset_of(&self, addresses: &Range<u64>) -> Option<usize> {
        let [address, _, offset, size] = self.shape.extent();
        let segments = self.commands.iter().filter(|command| is_segment(command));
        let parts = segments.map(|segment| [address, offset, size].map(|field| field.get(segment)));
        offset_in(parts, addresses).map(|offset| self.own.start + offset)
    }

    fn code_address(&self) -> u64 {
        self.linkedit_extent()[0]
    }

    fn extend(&self, mut file: Vec<u8>, code: NewCode, warnings: &mut Vec<String>) -> Result<Vec<u8>, Error> {
        /// Enough for the pages of every processor.
        const SLICE_ALIGNMENT: u64 = 1 << 14;
        let extended = self.extend_own(&file[self.own.clone()], code, warnings)?;
        let Some(Slice { entry, field_size }) = self.slice else { return Ok(extended) };
        // The part has grown, so it goes last.
        if self.own.end == file.len() {
            file.truncate(self.own.start);
        } else {
            file[self.own.clone()].fill(0);
            warnings.push("only its x86 part was patched".into());
        }
        let alignment = 1 << big_endian(&file, entry + 8 + 2 * field_size, 4).min(SLICE_ALIGNMENT.ilog2().into());
        let offset = append(&mut file, alignment, &extended);
        for (index, value) in [offset, extended.len() as u64].into_iter().enumerate() {
            Field(entry + 8 + index * field_size, field_size)
                .set(&mut file, value.swap_bytes() >> (64 - 8 * field_size));
        }
        Ok(file)
    }
}
