//! Pasted bytes, in every notation.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = unvirt::parse_pasted(text);
    let _ = unvirt::parse_address(text);
});
