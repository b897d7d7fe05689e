//! The command line: a thin layer of I/O over the library. Results go to standard output, the rest to standard error.

mod all;
mod arguments;
mod input;
mod lift;
mod notes;
mod numbers;
mod patch;
mod run;
mod scan;
mod simplify;
mod solve;
mod terminal;
mod trace;
mod unpack;

use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use std::process::ExitCode;

/// The exit status. 2 is for bad usage, which clap reports.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Complete = 0,
    Error = 1,
    Partial = 3,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Refused(#[from] unvirt::Error),
    #[error("{}: {cause}", path.display())]
    BadFile { path: std::path::PathBuf, cause: unvirt::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: std::path::PathBuf, cause: std::io::Error },
    #[error("cannot write the result: {0}")]
    Write(std::io::Error),
    #[error("cannot write {}: {cause}", path.display())]
    Save { path: std::path::PathBuf, cause: std::io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}

pub fn main() -> ExitCode {
    trace::start();
    run(Arguments::parse().command).unwrap_or_else(|failure| {
        terminal::error(&failure);
        if matches!(failure, Failure::BadFile { cause: unvirt::Error::UnknownFormat, .. }) {
            terminal::note("hint", "for raw code, give its address with --base");
        }
        ExitCode::from(Status::Error as u8)
    })
}

/// Only the parser of C declarations recurses, so the stack grows with the limit on their nesting.
fn thread_for(options: &unvirt::Options) -> std::thread::Builder {
    const STACK_A_LEVEL: usize = 128 << 10;
    const SMALLEST_STACK: usize = 8 << 20;
    let size = options.limits.nesting.saturating_mul(STACK_A_LEVEL);
    std::thread::Builder::new().stack_size(size.clamp(SMALLEST_STACK, isize::MAX as usize))
}

fn run(command: Command) -> Result<ExitCode, Failure> {
    let status = match command {
        Command::Run(arguments) => return Ok(run::run(&arguments)),
        Command::Lift(arguments) => lift::run(&arguments),
        Command::Patch(arguments) => patch::run(&arguments),
        Command::Scan { input, json } => scan::run(&input, json),
        Command::Solve(arguments) => solve::run(&arguments),
        Command::Unpack(arguments) => unpack::run(&arguments),
        Command::Simplify { expression, width } => simplify::run(expression, width),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "unvirt", &mut script);
            terminal::output(&script).map(|_| Status::Complete)
        }
    };
    status.map(|status| ExitCode::from(status as u8))
}
