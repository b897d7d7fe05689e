//! Finds an input that makes a program print some text or end with some status.
//!
//! There are two ways, and neither shows the solver an interpreter. `climb` runs the program and mends its input one test
//! at a time. `search` lifts it, and `walk`s the recovered code down all paths at once. Only an input that the original
//! accepts in the emulator is an answer.

mod algebra;
mod climb;
mod function;
mod imports;
mod memory;
mod search;
mod state;
#[cfg(test)]
mod tests;
mod text;
mod trial;
mod walk;

use crate::ir::{Module, Storage};
use crate::{Error, Image, Options, Progress};
use climb::Climb;
use search::Subject;
use trial::Trial;

/// The work that climbing gets before the program is lifted, and in all. A unit is one plain instruction.
const FIRST_CLIMB: u64 = 600_000_000;
const WHOLE_CLIMB: u64 = 6_000_000_000;

/// What the input must do, and what it may look like.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Goal {
    /// Text that the program must write, to standard output or standard error.
    pub prints: Option<Vec<u8>>,
    /// The status that it must end with, or the value that the function must return.
    pub returns: Option<u64>,
    /// A block of the recovered code that it must enter, by its number.
    pub enters: Option<usize>,
    /// An address of the file whose instruction it must run.
    pub reaches: Option<u64>,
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
            reaches: None,
            enters: None,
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
    /// Each is all of standard input, the argument given as `?`, or the free arguments of the function with
    /// a space between two. The original has reached the goal on each.
    pub answers: Vec<Vec<u8>>,
    /// If there are fewer than were asked for: what was tried, and what ran out. It is no proof that none exists.
    pub causes: Vec<String>,
    /// The constant texts of the recovered program, to choose a goal from. Empty if it did not have to be lifted.
    pub texts: Vec<String>,
}

/// Searches for the input of the whole program, or for the arguments of the function that `options` name. With nothing
/// to reach, it only lists the program's texts.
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
    if !options.at.is_empty() && !options.program {
        return solve_function(image, options, goal, progress);
    }
    let options = Options { program: true, no_check: true, ..options.clone() };
    let invocation = options.invocation();
    let trial = Trial::new(image, &invocation, goal, options.loader_steps());
    let (mut climb, has_ending) =
        (Climb::new(&trial, goal, WHOLE_CLIMB), goal.prints.is_some() || goal.returns.is_some());
    let can_climb = has_ending && goal.enters.is_none();
    let found = |answer| Solved { answers: vec![answer], ..Solved::default() };
    if goal.reaches.is_some() {
        let causes = vec!["no input that was tried runs that instruction".to_owned()];
        return Ok(climb.run(WHOLE_CLIMB).map_or(Solved { causes, ..Solved::default() }, found));
    }
    if let Some(answer) = (can_climb && goal.count == 1).then(|| climb.run(FIRST_CLIMB)).flatten() {
        return Ok(found(answer));
    }
    let lifted = crate::lift_with_progress(image, &options, progress)?;
    let texts = texts(&lifted.module);
    if !has_ending && goal.enters.is_none() {
        return Ok(Solved { texts, ..Solved::default() });
    }
    let loaded = crate::program::loaded(image.loaded().map_or(image, |loaded| &loaded.packed));
    let enters = |input: &[u8], block: usize| {
        let given = invocation.filled(input, if trial.is_argument() { &[] } else { input });
        crate::check::program::enters(lifted.function(), &loaded, &given, block, lifted.check_steps)
    };
    let mut is_accepted = |input: &[u8]| trial.accepts(input) && goal.enters.is_none_or(|block| enters(input, block));
    let mut solved = search::run(&lifted.module, Subject::Program(&invocation.argv), goal, &mut is_accepted);
    let go_on = || climb.count(FIRST_CLIMB).or_else(|| climb.run(WHOLE_CLIMB));
    if let Some(answer) = (can_climb && solved.answers.is_empty()).then(go_on).flatten() {
        solved.answers.push(answer);
        solved.causes.retain(|_| goal.count > 1);
    }
    if !solved.causes.is_empty() {
        solved.causes.extend(lifted.report().advice.iter().map(ToString::to_string));
    }
    Ok(Solved { texts, ..solved })
}

fn solve_function(
    image: &Image,
    options: &Options,
    goal: &Goal,
    progress: &mut dyn FnMut(Progress),
) -> Result<Solved, Error> {
    let others = goal.prints.is_some() || goal.reaches.is_some() || goal.enters.is_some() || !goal.avoids.is_empty();
    let Some(wanted) = goal.returns.filter(|_| !others) else {
        let cause = "a function is solved for the value that it returns, and for nothing else".to_owned();
        return Err(Error::BadOption { option: "goal", value: String::new(), cause });
    };
    let lifted = crate::lift_with_progress(image, options, progress)?;
    let (slots, declared) = (function::slots(&lifted), &lifted.function().declarations);
    let known = crate::ir::mask(declared.result.map_or(1, |result| result.width(declared.pointer_width)));
    let mut is_accepted = |input: &[u8]| {
        let result = lifted.run(&function::arguments(&slots, input)).ok().and_then(|runs| runs.original.result);
        result.is_some_and(|result| (result ^ wanted) & known == 0)
    };
    let solved = search::run(&lifted.module, Subject::Function(&slots), goal, &mut is_accepted);
    Ok(Solved { answers: solved.answers.iter().map(|input| function::spelled(&slots, input)).collect(), ..solved })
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
