//! `unvirt solve`. Comments on the arguments are the text of `--help`.

use super::arguments::{Input, WorkLimits};
use super::numbers::count;
use super::{Failure, Status, input, terminal};
use std::ffi::OsString;
use unvirt::{Goal, Phase};

pub const EXAMPLES: &str = "\
Examples:
  unvirt solve crackme
  unvirt solve crackme --prints Correct --prefix 'flag{'
  unvirt solve vm --argv program --file program=./bytecode.bin --prints 'You win'
  unvirt solve keyed --argv '?' --returns 0
  unvirt solve lib.so --at check --signature 'int check(const char *key)' --returns 1

Exit status: 0 found, 1 error, 2 bad usage, 3 not found.";

#[derive(clap::Args)]
pub struct Solve {
    /// Text that the program must print [default: list its texts]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prints: Option<OsString>,
    /// The exit status that it must give, or with --at the function's result
    #[arg(long, value_name = "VALUE", value_parser = value, allow_negative_numbers = true)]
    returns: Option<u64>,
    /// Solve this function for its integers and the text of its first pointer
    #[arg(long, value_name = "ADDRESS|SYMBOL", requires = "returns")]
    at: Option<String>,
    /// Its C prototype [default: inferred from use]
    #[arg(long, value_name = "PROTOTYPE", requires = "at")]
    signature: Option<String>,
    /// Fix one of its arguments
    #[arg(long = "arg", value_name = "NAME=VALUE", requires = "at")]
    fixed: Vec<String>,
    /// What it must run: an address, a symbol, or a block of `lift --program` as in `block:12`
    #[arg(long, value_name = "PLACE")]
    reaches: Option<String>,
    /// Text that it must not print
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    avoids: Vec<OsString>,
    /// How the input begins
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// Its length, without the line break
    #[arg(long, value_name = "BYTES")]
    length: Option<usize>,
    /// The characters after the prefix, such as a-z0-9_ [default: printable, then any bytes]
    #[arg(long, value_name = "SET", allow_hyphen_values = true)]
    charset: Option<OsString>,
    /// How many answers to look for; several are written a line each
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// One argument of the program; `?` is the one to find, in place of standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    argv: Vec<String>,
    /// A file that the program can open as NAME; a lone PATH keeps its name
    #[arg(long = "file", value_name = "NAME=PATH")]
    files: Vec<String>,
    #[command(flatten)]
    input: Input,
    /// The longest input to try
    #[arg(long, value_name = "BYTES", default_value_t = Goal::default().longest, help_heading = "Limits")]
    max_length: usize,
    /// Conflicts of the SAT solver
    #[arg(long, value_name = "COUNT", value_parser = count::<u64>, help_heading = "Limits")]
    #[arg(default_value_t = Goal::default().conflicts)]
    max_conflicts: u64,
    #[command(flatten)]
    limits: WorkLimits,
}

/// Decimal, with or without a sign, or hexadecimal after `0x`.
fn value(text: &str) -> Result<u64, std::num::ParseIntError> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse().or_else(|_| text.parse().map(i64::cast_unsigned)),
    }
}

/// A `-` between two characters stands for all from one to the other.
fn characters(mut set: &[u8]) -> Vec<u8> {
    let mut all = Vec::new();
    loop {
        set = match set {
            [first, b'-', last, rest @ ..] => {
                all.extend(*first..=*last);
                rest
            }
            [one, rest @ ..] => {
                all.push(*one);
                rest
            }
            [] => return all,
        };
    }
}

fn goal(arguments: &Solve) -> Goal {
    let bytes = |text: &OsString| text.as_encoded_bytes().to_vec();
    let mut goal = Goal::default();
    goal.prints = arguments.prints.as_ref().map(bytes);
    goal.returns = arguments.returns;
    goal.avoids = arguments.avoids.iter().map(bytes).collect();
    goal.prefix = arguments.prefix.as_ref().map(bytes).unwrap_or_default();
    goal.length = arguments.length;
    goal.longest = arguments.max_length;
    goal.charset = arguments.charset.as_ref().map(|set| characters(set.as_encoded_bytes()));
    goal.count = arguments.count.into();
    goal.conflicts = arguments.max_conflicts;
    goal
}

pub fn run(arguments: &Solve) -> Result<Status, Failure> {
    let (image, mut options) = input::open(&arguments.input)?;
    if !arguments.argv.is_empty() {
        options.argv.clone_from(&arguments.argv);
    }
    options
        .files
        .extend(super::run::invocation(&arguments.input.file, &[], &arguments.files, arguments.input.limits())?.files);
    arguments.limits.apply(&mut options.limits);
    let (mut goal, bar) = (goal(arguments), terminal::progress_bar(0, "{elapsed} {wide_msg}"));
    if let Some(place) = &arguments.reaches {
        goal.enters = place.strip_prefix("block:").and_then(|number| number.trim_start_matches('b').parse().ok());
        goal.reaches = if goal.enters.is_some() { None } else { Some(image.resolve(place)?) };
    }
    (options.at, options.program) = (arguments.at.clone().unwrap_or_default(), arguments.at.is_none());
    options.signature = arguments.signature.clone().or(options.signature);
    options.arguments.extend(arguments.fixed.iter().cloned());
    let solved = unvirt::solve(&image, &options, &goal, &mut |progress| {
        bar.set_message(if progress.phase == Phase::Simplify { "solving" } else { "lifting" });
    })?;
    bar.finish_and_clear();
    if goal.prints.is_none() && goal.returns.is_none() && arguments.reaches.is_none() {
        terminal::output(solved.texts.iter().map(|text| terminal::printable(text) + "\n").collect::<String>())?;
        terminal::note("hint", "choose the text to reach with --prints, or a status with --returns");
        return Ok(Status::Complete);
    }
    for answer in &solved.answers {
        let ending: &[u8] = if goal.count > 1 && !answer.ends_with(b"\n") { b"\n" } else { b"" };
        terminal::output([answer, ending].concat())?;
    }
    let label = if solved.answers.is_empty() { "not found" } else { "no more found" };
    solved.causes.iter().for_each(|cause| terminal::warning(label, cause));
    Ok(if solved.answers.is_empty() { Status::Partial } else { Status::Complete })
}
