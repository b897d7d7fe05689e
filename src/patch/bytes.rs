//! Reading and writing the fields of a file's headers.

use crate::Error;
use std::ops::Range;

/// A little-endian field: its offset in a structure, and its size.
#[derive(Clone, Copy)]
pub struct Field(pub usize, pub usize);

pub fn damaged() -> Error {
    Error::Damaged("a header points outside the file".into())
}

pub fn part(file: &[u8], offset: u64, size: u64) -> Result<Range<usize>, Error> {
    let end = offset.checked_add(size).filter(|&end| end <= file.len() as u64).ok_or_else(damaged)?;
    Ok(offset as usize..end as usize)
}

impl Field {
    /// The same field of a structure that starts at `offset`.
    pub const fn at(self, offset: usize) -> Field {
        Field(offset + self.0, self.1)
    }

    /// Zero if the structure is too short to have the field.
    pub fn get(self, structure: &[u8]) -> u64 {
        let bytes = structure.get(self.0..self.0 + self.1).unwrap_or_default();
        bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    /// Does nothing if the structure is too short to have the field.
    pub fn set(self, structure: &mut [u8], value: u64) {
        if let Some(bytes) = structure.get_mut(self.0..self.0 + self.1) {
            bytes.copy_from_slice(&value.to_le_bytes()[..self.1]);
        }
    }

    pub fn add(self, structure: &mut [u8], more: u64) {
        self.set(structure, self.get(structure).wrapping_add(more));
    }
}

/// A structure of `size` bytes, zero but for these fields.
pub fn structure(size: usize, fields: &[(Field, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fields.iter().for_each(|&(field, value)| field.set(&mut bytes, value));
    bytes
}

/// Appends `more` at the next multiple of `alignment`, and gives its offset.
pub fn append(bytes: &mut Vec<u8>, alignment: u64, more: &[u8]) -> u64 {
    let offset = (bytes.len() as u64).next_multiple_of(alignment);
    bytes.resize(offset as usize, 0);
    bytes.extend(more);
    offset
}

/// Appends a name to a table of strings that end in zero, and gives its offset.
pub fn append_name(strings: &mut Vec<u8>, name: &str) -> u64 {
    append(strings, 1, &[name.as_bytes(), &[0]].concat())
}
