//! `unvirt lift`, for one function.

use super::arguments::{Emit, Input, Lift, Lifting};
use super::notes::Saved;
use super::numbers::counted;
use super::{Failure, Status, all, input, terminal};
use unvirt::{Image, Lifted, Limits, Notes, Options, Phase, Progress, Unresolved, Verdict};

pub fn run(arguments: &Lift) -> Result<Status, Failure> {
    if arguments.all && arguments.emit.is_some_and(|emit| emit != Emit::Json) {
        clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, "--all writes only JSON: leave out --emit\n").exit();
    }
    let mut notes = Notes::default();
    let (image, saved) = input::open_with_notes(&arguments.input, &mut notes)?;
    let project = Saved { options: saved.clone(), notes };
    let mut options = options(&arguments.lifting, &arguments.input, saved)?;
    options.at = arguments.at.clone().unwrap_or(options.at);
    options.program |= arguments.program;
    options.region |= arguments.region;
    options.until = arguments.until.clone().or(options.until);
    let image = if options.program {
        image
    } else {
        super::unpack::opened(image, options.loader_steps(), arguments.lifting.quiet)
    };
    if arguments.all {
        return all::run(&image, &options, arguments.lifting.strict);
    }
    if options.limits.nesting <= Limits::default().nesting {
        return lift_one(&image, &options, &project, arguments);
    }
    std::thread::scope(|scope| {
        let thread =
            super::thread_for(&options).spawn_scoped(scope, || lift_one(&image, &options, &project, arguments));
        thread.map_err(Failure::Thread)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn lift_one(image: &Image, options: &Options, project: &Saved, arguments: &Lift) -> Result<Status, Failure> {
    let notes = project.notes_for(image, options)?;
    let bar = terminal::progress_bar(0, "{elapsed} {wide_msg}");
    let mut progress = |progress: Progress| {
        bar.set_message(match progress.phase {
            Phase::Startup => "running start-up code".into(),
            Phase::Simplify => "simplifying".into(),
            Phase::Check => "checking".into(),
            _ => format!("exploring: {}", counted(progress.steps, "x86 instruction")),
        });
    };
    let (is_named, mut chosen) = (options.program || !options.at.is_empty(), options.clone());
    let lifted = match is_named {
        true => unvirt::lift_with_progress(image, options, &mut progress)?,
        false => unvirt::lift_likeliest(image, &mut chosen, &mut progress)?,
    };
    bar.finish_and_clear();
    if !is_named && !arguments.lifting.quiet {
        report_chosen(image, &chosen);
    }
    let annotated = project.annotate(&lifted, &notes, arguments.lifting.quiet);
    let text = match arguments.emit.unwrap_or(Emit::Ir) {
        Emit::Ir => annotated.to_ir(),
        Emit::Llvm => annotated.to_llvm(arguments.opaque_projections),
        Emit::C => annotated.to_c(),
        Emit::Dot => annotated.to_dot(),
        Emit::Json => annotated.to_json() + "\n",
    };
    let is_read = terminal::output(text)?;
    report_faults(&lifted, arguments.explain);
    let inconclusive = lifted.report().check.as_ref().filter(|check| check.verdict == Verdict::Inconclusive);
    if let Some(check) = inconclusive.filter(|_| arguments.lifting.strict && arguments.lifting.quiet) {
        terminal::warning("check", check);
    }
    if is_read && !arguments.lifting.quiet {
        report_findings(&lifted);
    }
    if is_read && arguments.explain {
        report_choices(&lifted);
    }
    if !lifted.is_complete() && !options.region && !options.program && !arguments.lifting.quiet {
        let is_entry =
            |it: &unvirt::Candidate| it.address == lifted.address() && it.kind == unvirt::CandidateKind::VmEntry;
        if unvirt::scan(image).iter().any(is_entry) {
            terminal::note("hint", "this is a VM entry: if it lies in the middle of a function, lift it with --region");
        }
    }
    Ok(status(&lifted, arguments.lifting.strict))
}

/// The command line's options, over those that a project file holds.
pub fn options(arguments: &Lifting, input: &Input, mut options: Options) -> Result<Options, Failure> {
    options.signature = arguments.signature.clone().or(options.signature);
    if let Some(path) = &arguments.types {
        options.types = Some(String::from_utf8_lossy(&input::read(path, input.limits())?).into_owned());
    }
    for (given, list) in [
        (&arguments.fixed, &mut options.arguments),
        (&arguments.private, &mut options.private),
        (&arguments.constant, &mut options.constant),
        (&arguments.variable, &mut options.variable),
        (&arguments.keep_call, &mut options.keep_calls),
        (&arguments.follow, &mut options.follow),
        (&arguments.argv, &mut options.argv),
    ] {
        if !given.is_empty() {
            list.clone_from(given);
        }
    }
    options.files.extend(super::run::invocation(&input.file, &[], &arguments.files, input.limits())?.files);
    options.startup = (options.startup || arguments.startup) && !arguments.no_startup;
    options.no_startup = (options.no_startup || arguments.no_startup) && !arguments.startup;
    options.keep_native_calls |= arguments.keep_native_calls;
    options.no_check = (options.no_check || arguments.no_check) && !arguments.strict;
    arguments.limits.apply(&mut options.limits);
    if options.no_startup && !arguments.argv.is_empty() {
        terminal::warning("warning", "--argv has no effect with --no-startup");
    }
    Ok(options)
}

pub fn status(lifted: &Lifted, is_strict: bool) -> Status {
    let has_passed = lifted.report().check.as_ref().is_some_and(|check| check.verdict == Verdict::Passed);
    let is_trusted =
        if is_strict { has_passed && lifted.report().interpreter.is_none() } else { !lifted.failed_check() };
    if lifted.is_complete() && is_trusted { Status::Complete } else { Status::Partial }
}

fn report_chosen(image: &Image, chosen: &Options) {
    if chosen.program {
        let unknown = " --argv '?'".repeat(chosen.argv.iter().filter(|argument| *argument == "?").count());
        let given = if unknown.is_empty() { unknown } else { format!(", with{unknown}") };
        return terminal::note(
            "chose",
            format_args!("the whole program, since no protected function stands alone{given}"),
        );
    }
    let found = unvirt::scan(image).into_iter().find(|found| format!("{:#x}", found.address) == chosen.at);
    let reason = found.map_or("the entry point, which is protected".to_owned(), |found| found.reasons.join("; "));
    terminal::note("chose", format_args!("{} ({reason})", chosen.at));
}

fn report_choices(lifted: &Lifted) {
    for choice in &lifted.report().choices {
        let overrule = choice.overrule.as_ref().map(|it| format!(" (overrule with {} {})", it.option, it.value));
        terminal::note("choice", format_args!("{}: {}{}", choice.text, choice.reason, overrule.unwrap_or_default()));
    }
}

fn explain_edge(edge: &Unresolved) {
    if let Some(address) = edge.byte_code {
        terminal::note("  byte code", format_args!("{address:#x}"));
    }
    if !edge.calls.is_empty() {
        let calls: Vec<String> = edge.calls.iter().map(|address| format!("{address:#x}")).collect();
        terminal::note("  inside", calls.join(" > "));
    }
    if let Some(expression) = &edge.expression {
        terminal::note("  unknown", expression);
    }
}

fn report_faults(lifted: &Lifted, explains: bool) {
    if let Some(address) = lifted.report().interpreter {
        terminal::warning(
            "interpreter",
            format_args!("the result is still an interpreter, which dispatches at {address:#x}"),
        );
    }
    for edge in &lifted.report().unresolved {
        terminal::warning("unresolved", format_args!("at {:#x}: {}", edge.address, edge.cause));
        if explains {
            explain_edge(edge);
        }
    }
    if let Some(check) = lifted.report().check.as_ref().filter(|_| lifted.failed_check()) {
        terminal::warning("mismatch", check);
    }
}

fn report_findings(lifted: &Lifted) {
    let report = lifted.report();
    let summary = format!(
        "{} at {:#x} has {} in {}, from {}",
        lifted.name(),
        lifted.address(),
        counted(lifted.operation_count() as u64, "operation"),
        counted(lifted.block_count() as u64, "block"),
        counted(report.steps, "x86 instruction"),
    );
    if lifted.failed_check() {
        terminal::warning("failed", summary)
    } else if lifted.is_complete() {
        terminal::success("complete", summary)
    } else {
        terminal::warning("partial", summary)
    }
    match &report.check {
        Some(check) if check.verdict == Verdict::Passed => terminal::success("check", check),
        Some(check) if check.verdict == Verdict::Inconclusive => terminal::warning("check", check),
        _ => {}
    }
    if report.startup_steps > 0 {
        terminal::note("start-up", format_args!("ran {}", counted(report.startup_steps, "x86 instruction")));
    }
    if !report.vm.program_counters.is_empty() {
        terminal::note("vm", format_args!("program counter in {}", report.vm.program_counters.join(", ")));
    }
    for assumption in &report.assumptions {
        terminal::note("assumed", format_args!("{} [{}]", assumption.text, assumption.kind));
    }
    report.advice.iter().for_each(|advice| terminal::note("hint", advice));
}
