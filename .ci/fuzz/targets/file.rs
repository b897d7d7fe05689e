//! Damaged PE, ELF and Mach-O files: loaded, scanned and lifted.
#![no_main]

use unvirt::{Image, Options};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(image) = Image::parse(file) else { return };
    let best = unvirt::scan(&image).first().map(|candidate| candidate.address);
    let mut options = Options::at(format!("{:#x}", best.or(image.entry()).unwrap_or(0)));
    options.startup = file.len() % 2 == 1;
    unvirt_fuzz::lift(&image, options);
});
