//! Lifting a whole program: it is run up to its input, and the rest becomes a `main`.

use super::once::{Ground, Job};
use super::{Lifted, Phase, Progress};
use crate::boundary::Boundary;
use crate::explore::{Class, Lesson, Plan, Reason};
use crate::program::{self, Next, Program};
use crate::types::{Abi, System, Types};
use crate::{Advice, Assumption, Error, Image, Options, check, effort};

/// All of a program's memory is tracked, which makes a block several times as costly as in a
/// function. So each of the two ways of exploring it gets these fractions of the limits.
const BLOCK_SHARE: usize = 2;
const TERM_SHARE: usize = 4;
/// A result of more operations than this may read better with its loops left as loops.
const LARGE_RESULT: usize = 400;

pub fn lift(image: &Image, options: &Options, progress: &mut dyn FnMut(Progress)) -> Result<Lifted, Error> {
    progress(Progress { phase: Phase::Startup, steps: 0, blocks: 0 });
    // A loader that has used up its budget once would only do so again.
    let is_hopeless = image.loaded().is_some_and(|loaded| loaded.steps >= options.loader_steps());
    let steps = options.limits.startup_steps.max(if is_hopeless { 0 } else { options.loader_steps() });
    // What a packer holds may have a C library of its own.
    let is_packed = image.system() == System::Linux && (image.loaded().is_some() || crate::is_packed(image));
    let unpacked = is_packed.then(|| crate::unpack::opened(image, steps, &mut |_| {}));
    let image = &program::loaded(image.loaded().map_or(image, |loaded| &loaded.packed));
    let invocation = options.invocation();
    let program = Program::start(image, unpacked.as_ref(), &invocation, steps)?;
    let types = Types::parse_within(options.types.as_deref(), Abi::of(image), options.limits.nesting)?;
    let has_arguments = !program.unknown_arguments.is_empty();
    let declared = types.signature(if has_arguments { "int main(int argc, char **argv)" } else { "int main(void)" })?;
    let boundary = Boundary::declared(declared, program.image.entry().unwrap_or_default());
    let mut plan = Plan::default();
    for segment in program.image.segments() {
        plan.learn(Lesson::Memory(segment.range.clone(), Class::Private), Reason::WholeProgram);
    }
    let text = "the program is given the same name, arguments and files, printing succeeds, and what it does before its first input does not \
        depend on the clock or the machine";
    let mut assumptions = vec![Assumption { kind: "program", text: text.to_owned() }];
    if !program.linked.functions.is_empty() {
        let found = program.linked.functions.iter().map(|(address, it)| format!("{} at {address:#x}", it.name));
        let text = format!(
            "these are the C library's, since they act so on test calls: {}",
            found.collect::<Vec<_>>().join(", ")
        );
        assumptions.push(Assumption { kind: "library", text });
    }
    let ground = Ground { image: program.image.clone(), started: None, assumptions, steps: program.steps };
    let mut shared = options.clone();
    shared.limits.blocks = shared.limits.blocks.div_ceil(BLOCK_SHARE);
    shared.limits.terms = shared.limits.terms.div_ceil(TERM_SHARE);
    let mut job = Job::new(&shared, types, boundary, Some(&program), progress);
    let mut lift_checked = |plan| {
        let mut lifted = job.lift(&ground, plan)?;
        if !options.no_check && !matches!(program.next, Next::Stopped(_)) {
            job.tell(Phase::Check, lifted.report.steps, lifted.block_count());
            let budget = lifted.check_steps.saturating_add(2 * program.steps);
            lifted.report.check = Some(check::program::check(lifted.function(), image, &invocation, budget));
        }
        Ok::<_, Error>(lifted)
    };
    let (began, budget) = (effort::now(), options.limits.effort().min(effort::left()));
    let mut lifted = effort::within(budget, || lift_checked(plan.clone()))?;
    let left = budget.saturating_sub(effort::now() - began);
    let size = |lifted: &Lifted| lifted.function().instructions.len();
    if (size(&lifted) > LARGE_RESULT || lifted.failed_check())
        && lifted.leads.may_merge_early
        && !options.no_check
        && left > 0
    {
        plan.learn(Lesson::MergeEarly, Reason::Smaller);
        let rolled = effort::within(left, || lift_checked(plan))?;
        if !rolled.is_poor() && (lifted.is_poor() || 2 * size(&rolled) <= size(&lifted)) {
            lifted = rolled;
        }
    }
    let missing = program.missing_files.iter().map(|name| Advice::File { name: name.clone() });
    lifted.report.advice.splice(..0, missing);
    Ok(lifted)
}
