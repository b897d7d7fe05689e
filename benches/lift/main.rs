//! Times lifts by phase and end to end, against Triton and against inputs ten times as large.
//!
//! `cargo bench -- WORD` runs the cases whose name contains the word. Times are CPU times, the best of several runs.
//! Linux only, for its account of peak memory.

mod cases;
mod measure;
mod python;
mod tail;
mod triton;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/native/virtualizer/mod.rs"]
mod virtualizer;

use cases::Case;
use measure::Measured;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [mode, case] if mode == measure::CHILD => return measure::in_this_process(&serde_json::from_str(case)?),
        [mode, case] if mode == measure::PARENT => return measure::as_parent(&serde_json::from_str(case)?),
        _ => {}
    }
    let words: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let is_named = |name: &str| words.is_empty() || words.iter().any(|&word| name.contains(word));
    let is_wanted = |case: &Case| is_named(&case.name);
    let cases: Vec<_> = cases::generated()?.into_iter().chain(cases::listed()?).filter(is_wanted).collect();
    let measured = phases(&cases)?;
    // A patch takes no fixed arguments.
    patching(&cases.iter().filter(|case| case.options.arguments.is_empty()).cloned().collect::<Vec<_>>())?;
    let triton = against_triton(&cases, &measured)?;
    scaling(cases::scaled()?.into_iter().filter(|[small, _]| is_wanted(small)))?;
    if let Some(folder) = std::env::var_os("UNVIRT_BENCH_FILES").filter(|_| is_named("challenges"))
        && std::env::var_os("UNVIRT_BENCH_CASES").is_none()
    {
        tail::challenges(folder.as_ref(), triton)?;
    }
    is_named("twins").then(tail::flattened).transpose()?;
    is_named("packed").then(tail::packed).transpose()?;
    is_named("damaged").then(|| tail::damaged(&cases::generated()?)).transpose()?;
    Ok(())
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}

fn phases(cases: &[Case]) -> Result<Vec<Measured>> {
    let columns =
        ["Case", "x86 instructions", "Load", "Start-up", "Explore", "Simplify", "Check", "Emit", "Process", "Peak MB"];
    heading("Milliseconds by phase", &columns);
    let row = |case: &Case| {
        let it = measure::lift(case)?;
        let seconds = [it.load, it.startup, it.explore, it.simplify, it.check, it.emit, it.process];
        let times = seconds.map(|seconds| format!("{:.1}", seconds * 1e3)).join(" | ");
        println!("| {} | {} | {times} | {:.1} |", it.label(case), it.steps, it.peak_megabytes);
        Ok(it)
    };
    cases.iter().map(row).collect()
}

fn patching(cases: &[Case]) -> Result<()> {
    heading("Patching, with its lift and its check", &["Case", "Lift ms", "Patch ms", "Time ratio"]);
    for case in cases {
        let [lift, patch] = measure::patch(case)?;
        println!("| {} | {:.1} | {:.1} | {:.2} |", case.name, lift * 1e3, patch * 1e3, patch / lift);
    }
    Ok(())
}

/// Gives Triton's seconds for the challenge that the others are compared with.
fn against_triton(cases: &[Case], measured: &[Measured]) -> Result<Option<f64>> {
    let compared: Vec<_> = cases.iter().zip(measured).filter(|(case, _)| case.triton.is_some()).collect();
    if compared.is_empty() {
        return Ok(None);
    }
    let (python, mut yardstick) = (triton::install()?, None);
    let columns = ["Case", "Triton's instructions", "Its ms", "Its rate", "Our rate", "Rate ratio", "Process ratio"];
    heading("Against Triton on one path, in instructions a second", &columns);
    for (case, ours) in compared {
        let theirs = triton::run(&python, case)?;
        yardstick = yardstick.or((case.name == "tigress-0-1").then_some(theirs.seconds));
        let (their_rate, our_rate) = (theirs.steps as f64 / theirs.seconds, ours.steps as f64 / ours.explore);
        // Part of a path says nothing of the time for all of it.
        let whole = if theirs.finished { format!("{:.0}", theirs.seconds / ours.process) } else { "".into() };
        let (name, ratio) = (ours.label(case), our_rate / their_rate);
        println!(
            "| {name} | {} | {:.0} | {their_rate:.0} | {our_rate:.0} | {ratio:.0} | {whole} |",
            theirs.steps,
            theirs.seconds * 1e3
        );
    }
    Ok(yardstick)
}

fn scaling(pairs: impl Iterator<Item = [Case; 2]>) -> Result<()> {
    heading("Ten times the input", &["Case", "Small ms", "Large ms", "Time ratio", "Simplify ratio", "Memory ratio"]);
    for [case, larger] in pairs {
        let (small, large) = (measure::lift(&case)?, measure::lift(&larger)?);
        println!(
            "| {} | {:.1} | {:.1} | {:.1} | {:.1} | {:.1} |",
            large.label(&case),
            small.process * 1e3,
            large.process * 1e3,
            large.process / small.process,
            large.simplify / small.simplify,
            large.peak_megabytes / small.peak_megabytes,
        );
    }
    Ok(())
}
