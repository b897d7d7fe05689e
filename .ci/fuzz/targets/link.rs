//! Links, as far as the image that they hold.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = unvirt::Project::from_link(text).map(|project| project.image());
});
