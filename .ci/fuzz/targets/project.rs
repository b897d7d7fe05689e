//! Project files, through a link and into a lift. A link holds the same fields, but behind a checksum.
#![no_main]

use unvirt::Project;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Some(Ok(project)) = Project::parse(file) else { return };
    if let Ok(link) = project.to_link() {
        assert_eq!(Project::from_link(&link).expect("our own link opens").options, project.options);
    }
    if let Ok(image) = project.image() {
        unvirt_fuzz::lift(&image, project.options);
    }
});
