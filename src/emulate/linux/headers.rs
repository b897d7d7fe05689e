//! An ELF file's program headers, as the running program has them in memory.

use crate::emulate::{Guest, Process};

#[derive(Clone, Copy)]
pub struct Header {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    /// Where it has been loaded, which is `bias` above where the file says.
    pub address: u64,
    pub bias: u64,
    pub stored_size: u64,
}

/// The address of the table for the ELF header at `base`, and its entries. `None` if no header is there.
pub fn program_headers(process: &mut Process, base: u64) -> Option<(u64, Vec<Header>)> {
    let word = process.word();
    if process.bytes(base, 4)? != b"\x7fELF" {
        return None;
    }
    let table = base.checked_add(process.load_word(base + 24 + word)?)?;
    let count = process.load(base + 32 + 3 * word, 2)?;
    let read = |index| {
        let at = table.checked_add(index * entry_size(word))?;
        Some(Header {
            kind: process.load(at, 4)? as u32,
            flags: process.load(at + if word == 8 { 4 } else { 24 }, 4)? as u32,
            offset: process.field(at, 1)?,
            address: process.field(at, 2)?,
            bias: 0,
            stored_size: process.field(at, 4)?,
        })
    };
    let mut headers: Vec<Header> = (0..count).map(read).collect::<Option<_>>()?;
    let bias = base.wrapping_sub(headers.iter().find(|header| header.kind == object::elf::PT_LOAD.0)?.address);
    headers.iter_mut().for_each(|header| (header.address, header.bias) = (header.address.wrapping_add(bias), bias));
    Some((table, headers))
}

pub fn entry_size(word: u64) -> u64 {
    8 + 6 * word
}

/// The value of the first entry with this tag in the dynamic section at `section`.
pub fn dynamic_value(process: &mut Process, section: u64, tag: u64) -> Option<u64> {
    for index in 0.. {
        if Some(process.field(section, 2 * index)?).filter(|&own| own != 0)? == tag {
            return process.field(section, 2 * index + 1);
        }
    }
    None
}

/// The file that a packer has laid out at `base`, less its sections.
pub fn loaded_file(process: &mut Process, base: u64) -> Option<Vec<u8>> {
    const LARGEST: u64 = 256 << 20;
    let (word, (_, headers)) = (process.word() as usize, program_headers(process, base)?);
    let loaded: Vec<&Header> = headers.iter().filter(|header| header.kind == object::elf::PT_LOAD.0).collect();
    let size = loaded.iter().map(|header| header.offset.saturating_add(header.stored_size)).max()?;
    let mut file = vec![0; Some(size).filter(|&size| size <= LARGEST)? as usize];
    process.emulator.steps += size / 8;
    for header in loaded {
        let part = &mut file[header.offset as usize..][..header.stored_size as usize];
        process.memory().read(header.address, part)?;
    }
    file.get_mut(24 + 2 * word..24 + 3 * word)?.fill(0);
    file.get_mut(36 + 3 * word..40 + 3 * word)?.fill(0);
    Some(file)
}

/// A dynamic loader that only makes the system call [`super::numbers::LINK`].
pub fn stand_in_loader(bits: u8) -> Vec<u8> {
    const SHARED_OBJECT: u64 = 3;
    const READ_AND_RUN: u64 = 5;
    let word = u64::from(bits / 8);
    let (header_size, machine, trap) = if bits == 64 { (64, 62, [0x0f, 0x05]) } else { (52, 3, [0xcd, 0x80]) };
    // A packer reads a fixed amount of it, and takes less for an error.
    let (entry, size) = (header_size + entry_size(word), 0x1000);
    let mut fields =
        vec![(SHARED_OBJECT, 2), (machine, 2), (1, 4), (entry, word), (header_size, word), (0, word), (0, 4)];
    fields.extend([(header_size, 2), (entry_size(word), 2), (1, 2), (0, 6), (1, 4)]);
    fields.extend((bits == 64).then_some((READ_AND_RUN, 4)));
    fields.extend([0, 0, 0, size, size].map(|value| (value, word)));
    fields.extend((bits == 32).then_some((READ_AND_RUN, 4)));
    // The alignment, then `mov eax, LINK`.
    fields.extend([(0x1000, word), (0xb8, 1), (super::numbers::LINK.into(), 4)]);

    let mut file = [&b"\x7fELF"[..], &[bits / 32, 1, 1], &[0; 9]].concat();
    fields.into_iter().for_each(|(value, bytes)| file.extend(&value.to_le_bytes()[..bytes as usize]));
    file.extend(trap);
    file.resize(size as usize, 0);
    file
}
