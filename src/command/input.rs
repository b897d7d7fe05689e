//! Reading the files that the user names.

use super::Failure;
use super::arguments::Input;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use unvirt::{FileLimits, Image, Notes, Options, Project, System};

// What the file itself does not say.
#[derive(clap::Args)]
pub struct Memory {
    /// The system that raw code is for [default: windows if it reads the TEB, else linux]
    #[arg(long, requires = "base", ignore_case = true, help_heading = "Raw code")]
    #[arg(value_parser = PossibleValuesParser::new(["windows", "linux", "macos"]).map(system))]
    system: Option<System>,
    /// Add memory: a file's bytes, or a program or library whose header goes at that address
    #[arg(long, value_name = "ADDRESS=FILE", value_parser = mapping, help_heading = "Dumps")]
    map: Vec<(u64, PathBuf)>,
}

fn system(name: String) -> System {
    match &*name.to_lowercase() {
        "windows" => System::Windows,
        "macos" => System::Darwin,
        _ => System::Linux,
    }
}

fn mapping(text: &str) -> Result<(u64, PathBuf), &'static str> {
    let (address, path) = text.split_once('=').ok_or("expected ADDRESS=FILE, such as 0x10000=heap.bin")?;
    Ok((super::numbers::address(address)?, path.into()))
}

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
                let mut options = project.options.clone();
                options.file_name = Some(project.file_name().to_owned());
                Ok((project.image()?, options))
            }),
            None => Image::parse_within(&bytes, input.limits()).map(|image| (image, Options::default())),
        },
    };
    let (mut image, mut options) = opened.map_err(|cause| Failure::BadFile { path: input.file.clone(), cause })?;
    options.file_name = options.file_name.or(file_name(&input.file));
    image = input.memory.system.into_iter().fold(image, Image::with_system);
    for (address, path) in &input.memory.map {
        let added = image.with_memory(*address, read(path, input.limits())?, input.limits());
        image = added.map_err(|cause| Failure::BadFile { path: path.clone(), cause })?;
    }
    Ok((image, options))
}

/// `None` for standard input.
pub fn file_name(path: &Path) -> Option<String> {
    path.file_name().filter(|&name| name != "-").map(|name| name.to_string_lossy().into_owned())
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
