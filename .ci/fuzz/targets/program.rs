//! Damaged programs, run against the models of their libraries.
#![no_main]

use unvirt::{Image, Invocation};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(image) = Image::parse(file) else { return };
    let mut invocation = Invocation::default();
    (invocation.argv, invocation.stdin) = (vec![b"data".to_vec()], b"1 22 -3 rest of\nthe input\n".to_vec());
    invocation.files.insert("data".into(), b"first line\nsecond\n".to_vec());
    _ = unvirt::run(&image, &invocation, 1_000_000);
});
