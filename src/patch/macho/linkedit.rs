//! The tables in `__LINKEDIT`, laid out again in their old order, with the new symbols and the new segment.

use super::KIND;
use crate::Error;
use crate::patch::bytes::{Field, append, append_name, part, structure};
use crate::patch::container::NewCode;

const LC_SYMTAB: u64 = 2;
const LC_DYSYMTAB: u64 = 0xb;
const LC_TWOLEVEL_HINTS: u64 = 0x16;
const LC_DYLD_INFO: u64 = 0x22;
const LC_DYLD_INFO_ONLY: u64 = 0x8000_0022;
const LC_DYLD_CHAINED_FIXUPS: u64 = 0x8000_0034;
/// The other commands that are a `linkedit_data_command`.
const DATA_COMMANDS: [u64; 9] = [0x1e, 0x26, 0x29, 0x2b, 0x2e, 0x36, 0x37, 0x38, 0x8000_0033];

// In `LC_SYMTAB` and `LC_DYSYMTAB`.
const SYMBOLS: usize = 8;
const NAMES: usize = 16;
const FIRST_LOCAL: Field = Field(8, 4);
const LOCAL_COUNT: Field = Field(12, 4);
const FIRST_DEFINED: Field = Field(16, 4);
const FIRST_UNDEFINED: Field = Field(24, 4);
const INDIRECT_SYMBOLS: usize = 56;
/// The counts of modules, references, and external and local relocations.
const OLD_COUNTS: [Field; 4] = [Field(44, 4), Field(52, 4), Field(68, 4), Field(76, 4)];

const N_SECT: u64 = 0xe;
/// From here on, an indirect symbol's number says that it is absolute or local.
const INDIRECT_SYMBOL_ABS: u64 = 0x4000_0000;

/// A table, which a command gives as an offset followed by a count.
struct Table {
    command: usize,
    kind: u64,
    /// The position of the offset in the command.
    field: usize,
    entry_size: usize,
    bytes: Vec<u8>,
}

pub fn has_relocation_entries(commands: &[Vec<u8>]) -> bool {
    commands
        .iter()
        .any(|command| KIND.get(command) == LC_DYSYMTAB && OLD_COUNTS.iter().any(|count| count.get(command) > 0))
}

fn read_tables(file: &[u8], commands: &[Vec<u8>], word: usize) -> Result<Vec<Table>, Error> {
    let mut tables = Vec::new();
    for (index, command) in commands.iter().enumerate() {
        let kind = KIND.get(command);
        let fields: &[(usize, usize)] = match kind {
            LC_SYMTAB => &[(SYMBOLS, 8 + word), (NAMES, 1)],
            LC_DYSYMTAB => &[(32, 8), (INDIRECT_SYMBOLS, 4)],
            LC_DYLD_INFO | LC_DYLD_INFO_ONLY => &[(8, 1), (16, 1), (24, 1), (32, 1), (40, 1)],
            LC_TWOLEVEL_HINTS => &[(8, 4)],
            _ if kind == LC_DYLD_CHAINED_FIXUPS || DATA_COMMANDS.contains(&kind) => &[(8, 1)],
            _ => &[],
        };
        for &(field, entry_size) in fields {
            let [offset, count] = [field, field + 4].map(|at| Field(at, 4).get(command));
            let bytes = file[part(file, offset, count * entry_size as u64)?].to_vec();
            tables.push(Table { command: index, kind, field, entry_size, bytes });
        }
    }
    tables.sort_by_key(|table| Field(table.field, 4).get(&commands[table.command]));
    Ok(tables)
}

/// Gives the segment's new contents, and makes the commands point to them at `offset`.
pub fn rebuild(
    file: &[u8],
    commands: &mut [Vec<u8>],
    offset: u64,
    code: &NewCode,
    section: u64,
    word: usize,
) -> Result<Vec<u8>, Error> {
    let mut tables = read_tables(file, commands, word)?;
    add_symbols(&mut tables, commands, code, section, word);
    let mut contents = Vec::new();
    for Table { command, kind, field, entry_size, mut bytes } in tables {
        if kind == LC_DYLD_CHAINED_FIXUPS {
            count_segment(&mut bytes);
        }
        let [start, count] = [field, field + 4].map(|at| Field(at, 4));
        let command = &mut commands[command];
        if start.get(command) > 0 || !bytes.is_empty() {
            start.set(command, offset + append(&mut contents, word as u64, &bytes));
            count.set(command, (bytes.len() / entry_size) as u64);
        }
    }
    Ok(contents)
}

/// The new symbols are local ones. Those come first, so the numbers of all others change.
fn add_symbols(
    tables: &mut [Table],
    commands: &mut [Vec<u8>],
    code: &NewCode,
    section: u64,
    word: usize,
) -> Option<()> {
    let find = |kind, field| tables.iter().position(|table: &Table| (table.kind, table.field) == (kind, field));
    let (symbols, names, indirect) =
        (find(LC_SYMTAB, SYMBOLS)?, find(LC_SYMTAB, NAMES)?, find(LC_DYSYMTAB, INDIRECT_SYMBOLS)?);
    let (groups, count) = (&mut commands[tables[indirect].command], code.functions.len() as u64);
    let first = FIRST_LOCAL.get(groups) + LOCAL_COUNT.get(groups);
    let position =
        (first as usize).checked_mul(8 + word).filter(|&position| position <= tables[symbols].bytes.len())?;
    let mut added = Vec::new();
    for placed in &code.functions {
        let name = append_name(&mut tables[names].bytes, &format!("_{}", placed.name));
        let fields =
            [(Field(0, 4), name), (Field(4, 1), N_SECT), (Field(5, 1), section), (Field(8, word), placed.address)];
        added.extend(structure(8 + word, &fields));
    }
    append(&mut tables[names].bytes, word as u64, &[]);
    tables[symbols].bytes.splice(position..position, added);
    [LOCAL_COUNT, FIRST_DEFINED, FIRST_UNDEFINED].iter().for_each(|field| field.add(groups, count));
    for entry in tables[indirect].bytes.chunks_exact_mut(4) {
        if (first..INDIRECT_SYMBOL_ABS).contains(&Field(0, 4).get(entry)) {
            Field(0, 4).add(entry, count);
        }
    }
    Some(())
}

/// Chained fixups list every segment. The new one and `__LINKEDIT` come last and have none, so the list gains a zero.
fn count_segment(fixups: &mut Vec<u8>) {
    /// Keeps what follows the list aligned.
    const GROWTH: u64 = 8;
    let starts = Field(4, 4).get(fixups) as usize;
    let count = Field(starts, 4).get(fixups) as usize;
    let end = starts.saturating_add(count.saturating_mul(4)).saturating_add(4);
    if end > fixups.len() {
        return;
    }
    let of_segments = (0..count).map(|index| Field(starts + 4 + 4 * index, 4));
    for field in of_segments.chain([Field(8, 4), Field(12, 4)]) {
        if field.get(fixups) > 0 {
            field.add(fixups, GROWTH);
        }
    }
    Field(starts, 4).add(fixups, 1);
    fixups.splice(end..end, [0; GROWTH as usize]);
}
