//! `unvirt unpack`, and the unpacking that other commands do by themselves.

use super::arguments::Input;
use super::numbers::{count, counted};
use super::{Failure, Status, input, terminal};
use std::path::PathBuf;
use unvirt::{Image, Unpacked};

#[derive(clap::Args)]
pub struct Unpack {
    /// Where to write the unpacked file
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    input: Input,
    /// x86 instructions run by the loader
    #[arg(long, value_name = "COUNT", value_parser = count::<u64>, help_heading = "Limits")]
    #[arg(default_value_t = unvirt::LOADER_STEPS)]
    max_loader_steps: u64,
}

pub fn run(arguments: &Unpack) -> Result<Status, Failure> {
    let (image, path) = (input::open(&arguments.input)?.0, &arguments.output);
    let unpacked = unpack(&image, arguments.max_loader_steps)?;
    std::fs::write(path, &unpacked.file).map_err(Failure::Write)?;
    report(&image, &unpacked);
    for call in unpacked.last_calls.iter().filter(|_| unpacked.entry.is_none()) {
        terminal::note("called", call);
    }
    if unpacked.imports > 0 {
        let (imports, uses) =
            (counted(unpacked.imports as u64, "slot"), counted(unpacked.restored_uses as u64, "protected use"));
        terminal::note("imports", format_args!("{imports}, and {uses} restored"));
    }
    if unpacked.stop.is_some() {
        terminal::warning("partial", format_args!("wrote what was unpacked so far to {}", path.display()));
        return Ok(Status::Partial);
    }
    terminal::success("complete", format_args!("wrote {}", path.display()));
    Ok(Status::Complete)
}

/// The image to scan and lift: what its loader leaves, if it looks packed.
pub fn opened(image: Image, steps: u64, is_quiet: bool) -> Image {
    let Some(unpacked) = (steps > 0 && unvirt::is_packed(&image)).then(|| unpack(&image, steps).ok()).flatten() else {
        return image;
    };
    if !is_quiet {
        report(&image, &unpacked);
    }
    unpacked.image
}

fn unpack(image: &Image, steps: u64) -> Result<Unpacked, Failure> {
    let bar = terminal::progress_bar(0, "{elapsed} {wide_msg}");
    let unpacked = unvirt::unpack(image, steps, &mut |steps| {
        bar.set_message(format!("running the loader: {}", counted(steps, "x86 instruction")));
    });
    bar.finish_and_clear();
    Ok(unpacked?)
}

fn report(image: &Image, unpacked: &Unpacked) {
    let product = unvirt::protector(image).map_or(String::new(), |name| format!("by {name}, it seems: "));
    let (steps, bytes) = (counted(unpacked.steps, "x86 instruction"), counted(unpacked.changed_bytes, "byte"));
    let entry = unpacked.entry.map_or(String::new(), |entry| format!(", and the program starts at {entry:#x}"));
    let label = if unpacked.was_packed { "packed" } else { "protected" };
    terminal::note(label, format_args!("{product}a loader changed {bytes} in {steps}{entry}"));
    if let Some(cause) = &unpacked.stop {
        terminal::warning("loader stopped", cause);
    }
}
