//! Choosing what to lift when the user names nothing.

use super::retry::BRIEF_BLOCKS;
use super::{Lifted, Progress, lift_with_progress};
use crate::ir::Exit;
use crate::program::UNKNOWN_ARGUMENT;
use crate::{Error, Format, Image, Options, effort, scan};

/// The data of a function that stands alone holds no more pointers than this.
const MOST_POINTERS: usize = 256;
/// A program finds that it lacks an argument within this many instructions, unpacking included.
const MOST_STEPS_TO_USAGE: u64 = 50_000_000;
/// A name and a key.
const MOST_GUESSED_ARGUMENTS: usize = 2;

/// Lifts the likeliest protected function if it stands alone, and else the whole program. The choice is left in
/// `options`, as its `at` or its `program`.
pub fn lift_likeliest(
    image: &Image,
    options: &mut Options,
    progress: &mut dyn FnMut(Progress),
) -> Result<Lifted, Error> {
    let mut tell = |steps| progress(Progress { phase: super::Phase::Startup, steps, blocks: 0 });
    let image = &crate::unpack::opened(image, options.loader_steps(), &mut tell);
    effort::within(options.limits.effort(), || choose(image, options, progress))
}

fn choose(image: &Image, options: &mut Options, progress: &mut dyn FnMut(Progress)) -> Result<Lifted, Error> {
    let can_run = image.entry().is_some() && !image.listed().is_library && !image.listed().is_dump;
    let describes_function = options.signature.is_some() || !options.arguments.is_empty();
    let describes_program =
        !options.files.is_empty() || options.argv.iter().any(|argument| argument.as_bytes() == UNKNOWN_ARGUMENT);
    let best = (!(describes_program && can_run)).then(|| scan(image).into_iter().next()).flatten();
    let (mut function, mut whole, mut program) = (None, as_program(options), None);
    if let Some(best) = best {
        options.at = format!("{:#x}", best.address);
        // Without its caller's arguments a function may take up all the limits, where the program takes little.
        let (mut brief, mut budget) = (options.clone(), effort::left());
        if can_run && !describes_function {
            (brief.limits.blocks, budget) = (brief.limits.blocks.min(BRIEF_BLOCKS), budget / 4 * 3);
        }
        let mut lifted = effort::within(budget, || lift_with_progress(image, &brief, progress))?;
        if lifted.leads.needs_blocks && lifted.is_poor() && brief.limits != options.limits {
            let tried = effort::within(effort::left() / 4 * 3, || lift_program(image, &mut whole, progress));
            if tried.as_ref().is_ok_and(|program| !program.is_poor() && !only_crashes(program)) {
                *options = whole;
                return tried;
            }
            program = Some(tried);
            lifted = lift_with_progress(image, options, progress)?;
        }
        // A protector may leave nothing at a virtualized entry point's old address, where `scan` looks for it.
        if let Some(entry) = crate::unpack::protected_entry(image).filter(|_| lifted.is_poor()) {
            let at_entry = Options { at: format!("{entry:#x}"), ..options.clone() };
            let other = lift_with_progress(image, &at_entry, progress)?;
            if !other.is_poor() {
                (*options, lifted) = (at_entry, other);
            }
        }
        if !can_run || describes_function || stands_alone(&lifted) {
            return Ok(lifted);
        }
        function = Some(lifted);
    } else if !can_run {
        return Err(Error::NothingToLift);
    }
    // A function that leans on the rest of the file is a piece of its runtime, and no answer to what it protects.
    let function = function.filter(|function| function.is_poor() || !leans_on_program(function));
    match (program.unwrap_or_else(|| lift_program(image, &mut whole, progress)), function) {
        (Ok(program), Some(function)) if program.faults() >= function.faults() && program.is_poor() => Ok(function),
        (Ok(program), Some(function)) if only_crashes(&program) => Ok(function),
        (Err(_), Some(function)) => Ok(function),
        // An ELF file with no C start-up that stops before any input is a library, whatever its header says.
        (Ok(program), None)
            if !program.is_complete()
                && program.report.steps == 0
                && program.report.advice.is_empty()
                && image.import_named("__libc_start_main").is_none()
                && image.format() == Format::Elf =>
        {
            Err(Error::NothingToLift)
        }
        (program, _) => {
            *options = whole;
            program
        }
    }
}

fn as_program(options: &Options) -> Options {
    Options { at: String::new(), program: true, ..options.clone() }
}

/// A program that ends before it has any input may only have printed its usage, or crashed for want of an argument.
/// It is then given unknown arguments, which are left in `options` if it reads them.
fn lift_program(image: &Image, options: &mut Options, progress: &mut dyn FnMut(Progress)) -> Result<Lifted, Error> {
    let has_no_input = |lifted: &Lifted| lifted.report.steps == 0 && lifted.report.startup_steps < MOST_STEPS_TO_USAGE;
    let bare = lift_with_progress(image, options, progress)?;
    if has_no_input(&bare) && options.argv.is_empty() {
        for count in 1..=MOST_GUESSED_ARGUMENTS {
            let argv = vec![String::from_utf8_lossy(UNKNOWN_ARGUMENT).into_owned(); count];
            let given = Options { argv, ..options.clone() };
            let lifted = lift_with_progress(image, &given, progress)?;
            if lifted.report.steps > 0 && !only_crashes(&lifted) {
                *options = given;
                return Ok(lifted);
            }
        }
    }
    Ok(bare)
}

/// As a file does whose entry point is a mere function.
fn only_crashes(program: &Lifted) -> bool {
    let function = program.function();
    function.declarations.callees.is_empty()
        && function.blocks.iter().all(|block| !matches!(block.exit, Exit::Return(_)))
}

/// A VM whose byte code or state comes from its caller is a function only in name.
fn stands_alone(lifted: &Lifted) -> bool {
    let vm = &lifted.report.vm;
    let has_loops = lifted
        .function()
        .blocks
        .iter()
        .enumerate()
        .any(|(index, block)| block.exit.edges().iter().any(|to| to.0 <= index));
    !lifted.is_poor() && !leans_on_program(lifted) && (!vm.program_counters.is_empty() || !has_loops)
}

fn leans_on_program(lifted: &Lifted) -> bool {
    lifted.function().declarations.objects.iter().map(|object| object.pointers.len()).sum::<usize>() > MOST_POINTERS
}
