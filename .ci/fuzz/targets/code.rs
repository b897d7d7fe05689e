//! The lifter on random bytes.
#![no_main]

use unvirt::{Image, Options};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [mode, code @ ..] = bytes else { return };
    // The last byte returns, so that more runs have a result.
    let image = Image::raw([code, &[0xc3]].concat(), 0x1000, 32 << (mode & 1)).expect("raw code loads");
    let mut options = Options::at("1000");
    options.signature = (mode & 2 != 0).then(|| "size_t f(size_t a, char *p, int c)".into());
    unvirt_fuzz::lift(&image, options);
});
