//! Opens a file: loads it, and adds what only its code can tell.

mod find_main;
mod system;
#[cfg(test)]
mod tests;

use crate::image::{self, FileLimits};
use crate::types::is_in_c_library;
use crate::{Error, Image};
pub use find_main::library_start;

impl Image {
    /// Loads a PE, ELF or Mach-O file, a minidump or an ELF core, within the default limits.
    pub fn parse(file: impl AsRef<[u8]>) -> Result<Image, Error> {
        Image::parse_within(file, FileLimits::default())
    }

    /// [`Image::parse`] within other limits. Of a universal Mach-O file, the x86-64 part is preferred.
    pub fn parse_within(file: impl AsRef<[u8]>, limits: FileLimits) -> Result<Image, Error> {
        image::load(file.as_ref(), limits, is_in_c_library).map(with_main)
    }

    /// Loads bare code and data at `base`, writable and executable. `bits` is 32 or 64.
    ///
    /// It is taken to be for Windows if it reads Windows' thread block, and else for Linux. See [`Image::with_system`].
    pub fn raw(bytes: impl AsRef<[u8]>, base: u64, bits: u8) -> Result<Image, Error> {
        let image = image::load_raw(bytes.as_ref(), base, bits)?;
        let system = system::of(&image);
        Ok(image.with_system(system))
    }

    /// Adds memory at `address`.
    ///
    /// A PE, ELF or Mach-O file is loaded as a module with its header there, and fills only what is not mapped, such as
    /// the code that a core file leaves out. Other bytes are added as they are, and replace what was there.
    pub fn with_memory(&self, address: u64, bytes: impl AsRef<[u8]>, limits: FileLimits) -> Result<Image, Error> {
        match image::load(bytes.as_ref(), limits, is_in_c_library) {
            Ok(module) if module.bits() != self.bits() => {
                Err(Error::NotLoadable("for another word size than the program"))
            }
            Ok(module) => image::add_module(self, address, &module, limits).map(with_main),
            Err(refusal @ (Error::Empty | Error::TooLarge { .. })) => Err(refusal),
            Err(_) => image::add_bytes(self, address, bytes.as_ref(), limits),
        }
    }
}

fn with_main(mut image: Image) -> Image {
    if !image.functions().any(|symbol| symbol.name == "main")
        && let Some((name, address)) = find_main::find(&image)
        && image.symbol_at(address).is_none_or(|symbol| symbol.address != address)
    {
        image.name_function(name, address);
    }
    image
}
