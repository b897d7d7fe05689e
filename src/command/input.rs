//! Reading the files that the user names.

use super::Failure;
use super::arguments::Input;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use unvirt::{FileLimits, Image, Notes, Options, Project};

/// The program, and the options that a project file holds.
pub fn open(input: &Input) -> Result<(Image, Options), Failure> {
    open_with_notes(input, &mut Notes::default())
}

/// Also sets `notes` to those of a project file.
pub fn open_with_notes(input: &Input, notes: &mut Notes) -> Result<(Image, Options), Failure> {
    let bytes = read(&input.file, input.limits())?;
    let opened = match input.base {
        Some(base) => Image::raw(&bytes, base, input.bits).map(|image| (image, Options::at(format!("{base:#x}")))),
        None => match Project::parse(&bytes) {
            Some(project) => project.and_then(|project| {
                notes.clone_from(&project.notes);
                Ok((project.image()?, project.options))
            }),
            None => Image::parse_within(&bytes, input.limits()).map(|image| (image, Options::default())),
        },
    };
    opened.map_err(|cause| Failure::BadFile { path: input.file.clone(), cause })
}

pub fn read(path: &Path, limits: FileLimits) -> Result<Vec<u8>, Failure> {
    let unreadable = |cause| Failure::Read { path: path.into(), cause };
    let check = |size| limits.check_file(size).map_err(|cause| Failure::BadFile { path: path.into(), cause });
    let (source, size): (Box<dyn Read>, u64) = if path == "-" {
        (Box::new(std::io::stdin()), 0)
    } else {
        let file = File::open(path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        (Box::new(file), size)
    };
    check(size)?;
    // A pipe or device does not know its size, and may never end.
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).map_err(|cause| unreadable(cause.into()))?;
    source.take(limits.file_size.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)?;
    check(bytes.len() as u64).map(|()| bytes)
}
