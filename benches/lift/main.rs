//! Times lifts by phase and end to end, against Triton and against inputs ten times as large.
//!
//! `cargo bench -- WORD` runs the cases whose name contains the word. Times are CPU times, the best of several runs.
//! Linux only, for its account of peak memory.

mod cases;
mod measure;
mod python;
mod triton;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/native/virtualizer/mod.rs"]
mod virtualizer;

use cases::Case;
use measure::Measured;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [mode, case] = &arguments[..]
        && mode == measure::CHILD
    {
        return measure::in_this_process(&serde_json::from_str(case)?);
    }
    let words: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |case: &Case| words.is_empty() || words.iter().any(|&word| case.name.contains(word));
    let cases: Vec<_> = cases::generated()?.into_iter().chain(cases::listed()?).filter(is_wanted).collect();
    let measured = phases(&cases)?;
    patching(&cases)?;
    against_triton(&cases, &measured)?;
    scaling(cases::scaled()?.into_iter().filter(|[small, _]| is_wanted(small)))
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

fn against_triton(cases: &[Case], measured: &[Measured]) -> Result<()> {
    let compared: Vec<_> = cases.iter().zip(measured).filter(|(case, _)| case.triton.is_some()).collect();
    if compared.is_empty() {
        return Ok(());
    }
    let python = triton::install()?;
    let columns = ["Case", "Triton's instructions", "Its ms", "Its rate", "Our rate", "Rate ratio", "Process ratio"];
    heading("Against Triton on one path, in instructions a second", &columns);
    for (case, ours) in compared {
        let theirs = triton::run(&python, case)?;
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
    Ok(())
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
