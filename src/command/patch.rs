//! `unvirt patch`: a copy of the file, with recovered code in place of the protected.

use super::arguments::{Input, Lifting};
use super::numbers::counted;
use super::{Failure, Status, input, lift, terminal};
use clap::Args;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use unvirt::{CandidateKind, Image, Notes, Options, Patched, Patcher, Replacement, Verdict};

pub const EXAMPLES: &str = "\
Examples:
  unvirt patch protected.exe -o plain.exe --all
  unvirt patch app -o app.plain --at hash --at 0x4011c0

Exit status: 0 all patched, 1 error, 2 bad usage, 3 some function was left as it was.";

#[derive(Args)]
pub struct Patch {
    /// The new file
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// A function: a hexadecimal address or a symbol. Repeat it for several [default: the first that `scan` lists]
    #[arg(long, value_name = "ADDRESS|SYMBOL")]
    at: Vec<String>,
    /// Patch all the functions that `scan` lists
    #[arg(long, conflicts_with_all = ["at", "signature", "fixed"])]
    all: bool,
    #[command(flatten)]
    lifting: Lifting,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Patch) -> Result<Status, Failure> {
    let refuse = |message| clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
    if arguments.at.len() > 1 && arguments.lifting.signature.is_some() {
        refuse("--signature fits one function: for several, declare them by name in --types\n");
    }
    if is_same_file(&arguments.input.file, &arguments.output) {
        refuse("the output is the input, which is never changed: give another path\n");
    }
    let mut notes = Notes::default();
    let (image, saved) = input::open_with_notes(&arguments.input, &mut notes)?;
    let bad_file = |cause| Failure::BadFile { path: arguments.input.file.clone(), cause };
    let patcher = Patcher::new(&image).map_err(bad_file)?;
    let functions = functions(arguments, patcher.image(), saved)?;
    let mut replacements = prepare_all(&patcher, &functions)?;
    replacements.iter_mut().for_each(|replacement| replacement.rename(&notes));
    let patched = patcher.finish(replacements).map_err(bad_file)?;
    write(&patched.file, &arguments.output, &arguments.input.file)
        .map_err(|cause| Failure::Save { path: arguments.output.clone(), cause })?;
    Ok(report(&patched, &arguments.lifting))
}

/// The options of each function. A project's signature is for the project's function alone.
fn functions(arguments: &Patch, image: &Image, saved: Options) -> Result<Vec<Options>, Failure> {
    let own = image.resolve(&saved.at).ok();
    let mut wanted = arguments.at.clone();
    if arguments.all || wanted.is_empty() && own.is_none() {
        let found = unvirt::scan(image).into_iter().filter(|candidate| candidate.kind == CandidateKind::Function);
        wanted.extend(found.take(if arguments.all { usize::MAX } else { 1 }).map(|it| format!("{:#x}", it.address)));
    } else if wanted.is_empty() {
        wanted.push(saved.at.clone());
    }
    let mut shared = saved.clone();
    (shared.signature, shared.arguments) = (None, Vec::new());
    (shared.program, shared.region, shared.until) = (false, false, None);
    let [for_own, for_others] = [saved, shared].map(|base| lift::options(&arguments.lifting, &arguments.input, base));
    let (for_own, for_others, mut functions) = (for_own?, for_others?, Vec::new());
    for at in wanted {
        let mut options = if Some(image.resolve(&at)?) == own { for_own.clone() } else { for_others.clone() };
        options.at = at;
        functions.push(options);
    }
    if functions.is_empty() { Err(unvirt::Error::NothingToLift.into()) } else { Ok(functions) }
}

/// On all cores.
fn prepare_all(patcher: &Patcher, functions: &[Options]) -> Result<Vec<Replacement>, Failure> {
    let (bar, next) =
        (terminal::progress_bar(functions.len(), "{elapsed} {wide_bar} {pos}/{len} functions"), AtomicUsize::new(0));
    let prepare =
        |options: &Options| match catch_unwind(AssertUnwindSafe(|| patcher.prepare(options, &mut |_| bar.tick()))) {
            Ok(prepared) => prepared,
            Err(_) => Ok(Replacement::failed(
                patcher.image().resolve(&options.at)?,
                "of an internal error: please report it".into(),
            )),
        };
    let work = || {
        let jobs = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&job| job < functions.len());
        jobs.map(|job| (job, prepare(&functions[job]))).inspect(|_| bar.inc(1)).collect::<Vec<_>>()
    };
    let mut prepared = std::thread::scope(|scope| {
        let count = std::thread::available_parallelism().map_or(1, usize::from).min(functions.len());
        let spawned = (0..count).map(|_| super::thread_for(&functions[0]).spawn_scoped(scope, work));
        let threads = spawned.collect::<Result<Vec<_>, _>>().map_err(Failure::Thread)?;
        let joined =
            threads.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok::<Vec<_>, Failure>(joined.collect())
    })?;
    bar.finish_and_clear();
    prepared.sort_by_key(|&(job, _)| job);
    Ok(prepared.into_iter().map(|(_, replacement)| replacement).collect::<Result<_, _>>()?)
}

fn is_same_file(input: &Path, output: &Path) -> bool {
    input.canonicalize().is_ok_and(|input| output.canonicalize().is_ok_and(|output| input == output))
}

/// Writes beside `path` and then renames, so that the file appears whole or not at all. It can be run if `like` can.
fn write(bytes: &[u8], path: &Path, like: &Path) -> std::io::Result<()> {
    // A device or pipe must not be replaced.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return std::fs::write(path, bytes);
    }
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    if let Ok(original) = like.metadata() {
        use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
        options.mode(0o666 | original.mode() & 0o111);
    }
    let mut file = options.write(true).create_new(true).open(&partial)?;
    let written = file.write_all(bytes).and_then(|()| std::fs::rename(&partial, path));
    written.inspect_err(|_| drop(std::fs::remove_file(&partial)))
}

fn report(patched: &Patched, lifting: &Lifting) -> Status {
    let mut is_trusted = patched.is_complete();
    for function in &patched.functions {
        let label = format!("{} at {:#x}", function.name, function.address);
        if let Some(cause) = &function.left_because {
            terminal::warning("left", format_args!("{label} is as it was, because {cause}"));
        }
        let (Some(code), Some(symbol)) = (&function.code, &function.symbol) else { continue };
        if !lifting.quiet {
            let size = counted(code.end - code.start, "byte");
            terminal::success("patched", format_args!("{label} jumps to {symbol}, {size} at {:#x}", code.start));
        }
        match &function.check {
            Some(check) if check.verdict != Verdict::Passed && (lifting.strict || !lifting.quiet) => {
                is_trusted &= !lifting.strict;
                terminal::warning("check", check);
            }
            Some(check) if !lifting.quiet => terminal::success("check", check),
            _ => {}
        }
        for assumption in function.assumptions.iter().filter(|_| !lifting.quiet) {
            terminal::note("assumed", format_args!("{} [{}]", assumption.text, assumption.kind));
        }
    }
    patched.warnings.iter().for_each(|warning| terminal::warning("warning", format_args!("the new file: {warning}")));
    if is_trusted { Status::Complete } else { Status::Partial }
}
