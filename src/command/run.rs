//! `unvirt run`. Comments on the arguments are the text of `--help`.

use super::arguments::Input;
use super::numbers::count;
use super::{Failure, input, terminal};
use std::ffi::OsString;
use std::io::{IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use unvirt::{Channel, Ending, FileLimits, Invocation, Running};

/// As with `env` and `timeout`, this status is the tool's own.
const OWN_FAILURE: u8 = 125;
/// A shell adds the signal's number to this.
const KILLED: u8 = 128;
/// Output is passed on after each stretch of this many instructions.
const STRETCH: u64 = 1 << 22;

pub const EXAMPLES: &str = "\
Examples:
  echo password | unvirt run crackme
  unvirt run vm --argv program --file program=./bytecode.bin
  unvirt run crackme.exe --trace-calls

Exit status: the program's own, 128 plus the signal that ends it, or 125 if unvirt cannot go on.";

#[derive(clap::Args)]
pub struct Run {
    /// One argument of the program
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    argv: Vec<OsString>,
    /// A file that the program can open as NAME; a lone PATH keeps its name
    #[arg(long = "file", value_name = "NAME=PATH")]
    files: Vec<String>,
    /// List each import and system call on standard error
    #[arg(long)]
    trace_calls: bool,
    #[command(flatten)]
    input: Input,
    /// x86 instructions run
    #[arg(long, value_name = "COUNT", value_parser = count::<u64>, help_heading = "Limits")]
    #[arg(default_value_t = 5_000_000_000)]
    max_steps: u64,
}

/// What `--argv` and `--file` give the program at `path`.
pub fn invocation(
    path: &std::path::Path,
    argv: &[OsString],
    files: &[String],
    limits: FileLimits,
) -> Result<Invocation, Failure> {
    let mut invocation = Invocation::default();
    invocation.name = input::file_name(path).unwrap_or(invocation.name);
    invocation.argv = argv.iter().map(|argument| argument.as_encoded_bytes().to_vec()).collect();
    for file in files {
        let (name, path) = file.split_once('=').unwrap_or((file, file));
        invocation.files.insert(name.to_owned(), input::read(&PathBuf::from(path), limits)?);
    }
    Ok(invocation)
}

pub fn run(arguments: &Run) -> ExitCode {
    ExitCode::from(status(arguments).unwrap_or_else(|failure| {
        terminal::error(failure);
        OWN_FAILURE
    }))
}

fn status(arguments: &Run) -> Result<u8, Failure> {
    let (image, _) = input::open(&arguments.input)?;
    let invocation = invocation(&arguments.input.file, &arguments.argv, &arguments.files, arguments.input.limits())?;
    let mut running = Running::start(&image, &invocation)?;
    running.keep_input_open();
    if std::io::stdout().is_terminal() {
        running.attach_terminal();
    }
    if arguments.trace_calls {
        running.trace_calls();
    }
    let ending = loop {
        let ending = running.resume(arguments.max_steps.min(running.steps() + STRETCH));
        if !pass_on(&mut running)? {
            const BROKEN_PIPE: u8 = 13;
            return Ok(KILLED + BROKEN_PIPE);
        }
        match ending {
            Ending::WantsInput => {
                let mut bytes = vec![0; 1 << 16];
                let count =
                    std::io::stdin().read(&mut bytes).map_err(|cause| Failure::Read { path: "-".into(), cause })?;
                running.give_input(&bytes[..count]);
            }
            Ending::OutOfSteps if running.steps() < arguments.max_steps => {}
            ending => break ending,
        }
    };
    running.flush();
    pass_on(&mut running)?;
    let status = match ending {
        Ending::Exited(status) => status as u8,
        Ending::Killed { signal, cause } => {
            terminal::warning("killed", format!("signal {signal}: {cause}"));
            KILLED + signal
        }
        Ending::Failed(cause) => {
            terminal::error(cause);
            OWN_FAILURE
        }
        _ => {
            terminal::error(format!("it still runs after {} instructions (raise --max-steps)", arguments.max_steps));
            OWN_FAILURE
        }
    };
    // Otherwise standard error is the program's own, and a script may be reading it.
    if status == OWN_FAILURE || arguments.trace_calls || std::io::stderr().is_terminal() {
        for name in running.missing_files() {
            terminal::note("hint", format!("the program looked for {name}: supply it with --file {name}=PATH"));
        }
    }
    Ok(status)
}

/// Gives whether anyone still reads standard output.
fn pass_on(running: &mut Running) -> Result<bool, Failure> {
    for call in running.take_calls() {
        _ = writeln!(std::io::stderr(), "{}", call.replace(char::is_control, "?"));
    }
    for (channel, bytes) in running.take_output() {
        match channel {
            Channel::Output if !terminal::output(&bytes)? => return Ok(false),
            Channel::Output => {}
            Channel::Error => _ = std::io::stderr().write_all(&bytes),
        }
    }
    Ok(true)
}
