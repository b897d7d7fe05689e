//! A signature on the first line, and C declarations after it.
#![no_main]

use unvirt::{Image, Options};

/// mov rax, [rdi + 8]; mov eax, [rax + rsi * 4]; ret
const CODE: [u8; 8] = [0x48, 0x8b, 0x47, 0x08, 0x8b, 0x04, 0xb0, 0xc3];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (signature, header) = text.split_once('\n').unwrap_or((text, ""));
    let mut options = Options::at("1000");
    (options.signature, options.types, options.no_check) = (Some(signature.into()), Some(header.into()), true);
    unvirt_fuzz::lift(&Image::raw(CODE, 0x1000, 64).expect("raw code loads"), options);
});
