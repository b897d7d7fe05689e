//! What patching needs of a file format.

use super::{elf, macho, pe};
use crate::codegen::{Addressing, Compiled, ThreadData};
use crate::{Error, Format, Image};
use std::ops::Range;

/// The name of the new section.
pub const SECTION: &str = ".unvirt";

/// How code in the file must be written.
#[derive(Clone, Copy)]
pub struct Rules {
    /// The loader may put the file at another address than the one that it states.
    pub is_movable: bool,
    pub addressing: Addressing,
    pub thread_data: ThreadData,
    /// The relocations of overwritten code can be taken out.
    pub can_drop_relocations: bool,
}

/// One function in the new section.
pub struct Placed<'a> {
    pub name: &'a str,
    pub address: u64,
    pub compiled: &'a Compiled,
    /// The original's bytes that now jump here.
    pub overwritten: Range<u64>,
}

pub struct NewCode<'a> {
    /// From [`Container::code_address`] on.
    pub bytes: Vec<u8>,
    pub functions: Vec<Placed<'a>>,
}

/// A file whose headers have been read. All its addresses are as they state them.
pub trait Container: Send + Sync {
    fn rules(&self) -> Rules;

    /// Where the file stores the bytes at these addresses, if it stores them all.
    fn offset_of(&self, addresses: &Range<u64>) -> Option<usize>;

    /// Where new code will start.
    fn code_address(&self) -> u64;

    /// Adds the code to the file that was read, with its symbols, relocations and unwind information.
    fn extend(&self, file: Vec<u8>, code: NewCode, warnings: &mut Vec<String>) -> Result<Vec<u8>, Error>;
}

pub fn open(image: &Image) -> Result<Box<dyn Container>, Error> {
    Ok(match image.format() {
        _ if image.file().is_empty() || image.listed().is_dump || image.format() == Format::Raw => {
            return Err(Error::NotPatchable("it is raw code, a dump or an excerpt, and no whole program".into()));
        }
        Format::Elf => Box::new(elf::Elf::open(image)?),
        Format::Pe => Box::new(pe::Pe::open(image)?),
        _ => Box::new(macho::MachO::open(image)?),
    })
}

/// The offset of `addresses` among parts of a file, each given as its address, offset and stored size.
pub fn offset_in(mut parts: impl Iterator<Item = [u64; 3]>, addresses: &Range<u64>) -> Option<usize> {
    let [address, offset, _] =
        parts.find(|&[start, _, size]| start <= addresses.start && addresses.end - start <= size)?;
    usize::try_from(offset.checked_add(addresses.start - address)?).ok()
}
