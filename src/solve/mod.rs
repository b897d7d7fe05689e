//! Finds an input that makes a program print some text or end with some status.
//!
//! The program is lifted first, so the search never sees its interpreter. For one length of input at a time, `walk`
//! runs the recovered code on unknown bytes and gives the condition for the goal, which goes to the SAT solver. Only an
//! input that the original accepts in the emulator is an answer.

mod imports;
mod memory;
mod search;
mod state;
#[cfg(test)]
mod tests;
mod text;
mod walk;

use crate::ir::{Module, Storage};
use crate::program::UNKNOWN_ARGUMENT;
use crate::{Ending, Error, Image, Options, Progress};

/// The x86 instructions that the original may take over one input, beyond twice those of the lift.
const TRIAL_STEPS: u64 = 500_000_000;

/// What the input must do, and what it may look like.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Goal {
    /// Text that the program must write, to standard output or standard error.
    pub prints: Option<Vec<u8>>,
    /// The status that it must end with.
    pub returns: Option<u8>,
    /// Texts that it must not write.
    pub avoids: Vec<Vec<u8>>,
    /// How the input begins.
    pub prefix: Vec<u8>,
    /// Its length, without the line break that ends it.
    pub length: Option<usize>,
    /// The longest to try, if no length is given.
    pub longest: usize,
    /// The bytes that may follow the prefix. With none given, printable text is tried first, and then any bytes.
    pub charset: Option<Vec<u8>>,
    /// How many different answers to look for.
    pub count: usize,
    /// The conflicts that the SAT solver may spend in all.
    pub conflicts: u64,
}

impl Default for Goal {
    fn default() -> Goal {
        Goal {
            prints: None,
            returns: None,
            avoids: Vec::new(),
            prefix: Vec::new(),
            length: None,
            longest: 128,
            charset: None,
            count: 1,
            conflicts: 1_000_000,
        }
    }
}

/// What a search found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Solved {
    /// Each is all of standard input, or the argument given as `?`. The original has reached the goal on each.
    pub answers: Vec<Vec<u8>>,
    /// If there are fewer than were asked for: what was tried, and what ran out. It is no proof that none exists.
    pub causes: Vec<String>,
    /// The constant texts of the recovered program, to choose a goal from.
    pub texts: Vec<String>,
}

/// Lifts the whole program under `options`, and searches for its input. With no text or status to reach, it only lists
/// the program's texts.
pub fn solve(
    image: &Image,
    options: &Options,
    goal: &Goal,
    progress: &mut dyn FnMut(Progress),
) -> Result<Solved, Error> {
    let is_empty = goal.prints.iter().chain(&goal.avoids).chain(&goal.charset).any(Vec::is_empty);
    if is_empty || goal.length.unwrap_or(goal.longest).max(goal.prefix.len()) > search::LONGEST_INPUT {
        let cause = format!("no text may be empty, and an input has at most {} bytes", search::LONGEST_INPUT);
        return Err(Error::BadOption { option: "goal", value: String::new(), cause });
    }
    let options = Options { program: true, no_check: true, ..options.clone() };
    let lifted = crate::lift_with_progress(image, &options, progress)?;
    let texts = texts(&lifted.module);
    if goal.prints.is_none() && goal.returns.is_none() {
        return Ok(Solved { texts, ..Solved::default() });
    }
    let (invocation, report) = (options.invocation(), lifted.report());
    let steps = TRIAL_STEPS.saturating_add(2 * (report.steps + report.startup_steps));
    let mut is_accepted = |input: &[u8]| {
        let mut given = invocation.clone();
        given.argv.iter_mut().filter(|argument| *argument == UNKNOWN_ARGUMENT).for_each(|it| *it = input.to_vec());
        if !invocation.argv.iter().any(|argument| argument == UNKNOWN_ARGUMENT) {
            given.stdin = input.to_vec();
        }
        crate::run(image, &given, steps).is_ok_and(|ran| {
            let has = |text: &Vec<u8>| {
                [&ran.stdout, &ran.stderr].iter().any(|it| it.windows(text.len()).any(|it| it == text))
            };
            let status = if let Ending::Exited(status) = ran.ending { Some(status as u8) } else { None };
            goal.prints.iter().all(has)
                && !goal.avoids.iter().any(has)
                && (goal.returns.is_none() || goal.returns == status)
        })
    };
    let mut solved = search::run(&lifted.module, &invocation.argv, goal, &mut is_accepted);
    if !solved.causes.is_empty() {
        solved.causes.extend(report.advice.iter().map(ToString::to_string));
    }
    Ok(Solved { texts, ..solved })
}

fn texts(module: &Module) -> Vec<String> {
    const SHORTEST: usize = 3;
    let objects = module.functions.iter().flat_map(|function| &function.declarations.objects);
    let constants = objects.filter(|object| matches!(object.storage, Storage::Global { writable: false, .. }));
    let lines = constants.flat_map(|object| object.bytes.split(|&byte| byte == 0 || byte == b'\n'));
    let lines = lines.filter_map(|line| std::str::from_utf8(line).ok());
    let mut seen = rustc_hash::FxHashSet::default();
    lines
        .filter(|line| line.len() >= SHORTEST && !line.contains(char::is_control) && seen.insert(*line))
        .map(Into::into)
        .collect()
}
