//! Measures one lift. Each run has a process of its own, so that nothing is warm and peak memory is its own.

use crate::Result;
use crate::cases::Case;
use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;
use unvirt::{Image, Options, Phase};

pub const CHILD: &str = "--measure";
pub const PARENT: &str = "--watch";
/// A single run is stopped after this many CPU seconds.
const PATIENCE: u64 = 20;
const MOST_RUNS: usize = 5;
/// A slow case is not repeated past this.
const ENOUGH_SECONDS: f64 = 1.0;

/// Times are in seconds.
#[derive(Default, Serialize, Deserialize)]
pub struct Measured {
    pub load: f64,
    pub startup: f64,
    pub explore: f64,
    pub simplify: f64,
    pub check: f64,
    pub emit: f64,
    /// The command, from its start to its exit.
    pub process: f64,
    pub peak_megabytes: f64,
    pub steps: u64,
    succeeded: bool,
}

impl Measured {
    pub fn label(&self, case: &Case) -> String {
        format!("{}{}", case.name, if self.succeeded { "" } else { " (FAILED)" })
    }

    fn total(&self) -> f64 {
        self.load + self.startup + self.explore + self.simplify + self.check + self.emit
    }
}

fn cpu_seconds(who: UsageWho) -> f64 {
    let usage = getrusage(who).expect("the request is valid");
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

fn best<T>(mut run: impl FnMut() -> Result<T>, seconds: impl Fn(&T) -> f64) -> Result<T> {
    let mut runs = vec![run()?];
    while runs.len() < MOST_RUNS && runs.iter().map(&seconds).sum::<f64>() < ENOUGH_SECONDS {
        runs.push(run()?);
    }
    Ok(runs.into_iter().min_by(|a, b| seconds(a).total_cmp(&seconds(b))).expect("there is a run"))
}

pub fn lift(case: &Case) -> Result<Measured> {
    let by_phase = || {
        let output = Command::new(std::env::current_exe()?).args([CHILD, &serde_json::to_string(case)?]).output()?;
        let failure = |_| format!("{}: {}", case.name, String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout).map_err(failure)?)
    };
    let whole = || {
        let before = cpu_seconds(UsageWho::RUSAGE_CHILDREN);
        let succeeded = command(case, "llvm").output()?.status.success();
        Ok((cpu_seconds(UsageWho::RUSAGE_CHILDREN) - before, succeeded))
    };
    let (process, succeeded) = best(whole, |&(seconds, _)| seconds)?;
    Ok(Measured { process, succeeded, ..best(by_phase, Measured::total)? })
}

/// The seconds that the library takes to lift a function, and to lift it and patch it in.
pub fn patch(case: &Case) -> Result<[f64; 2]> {
    let file = std::fs::read(&case.file)?;
    let timed = |work: &dyn Fn(&Image) -> Result<bool>| {
        let once = || {
            let before = cpu_seconds(UsageWho::RUSAGE_SELF);
            let succeeded = work(&Image::parse(&file)?)?;
            Ok(if succeeded { cpu_seconds(UsageWho::RUSAGE_SELF) - before } else { f64::NAN })
        };
        best(once, |&seconds| seconds)
    };
    let lift = timed(&|image| Ok(unvirt::lift(image, &case.options)?.is_complete()))?;
    Ok([lift, timed(&|image| Ok(unvirt::patch(image, std::slice::from_ref(&case.options))?.is_complete()))?])
}

/// One run of the command.
#[derive(Serialize, Deserialize)]
pub struct Ran {
    pub seconds: f64,
    pub megabytes: f64,
    pub status: Option<i32>,
    /// Those on which the check passed.
    inputs: Option<u32>,
}

impl Ran {
    pub fn mark(&self) -> &'static str {
        if self.status == Some(0) { "" } else { " (FAILED)" }
    }

    pub fn cells(&self) -> String {
        format!("{:.0} | {:.0} | {}", self.seconds * 1e3, self.megabytes, self.inputs.unwrap_or(0))
    }
}

pub fn unaided(file: &Path) -> Result<Ran> {
    once(&Case { name: String::new(), file: file.to_owned(), options: Options::default(), triton: None })
}

/// The peak memory of children is that of the largest so far, so each run has a parent of its own.
pub fn once(case: &Case) -> Result<Ran> {
    let output = Command::new(std::env::current_exe()?).args([PARENT, &serde_json::to_string(case)?]).output()?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub fn as_parent(case: &Case) -> Result<()> {
    setrlimit(Resource::RLIMIT_CPU, PATIENCE, PATIENCE)?;
    let output = command(case, "c").output()?;
    let report = String::from_utf8_lossy(&output.stderr);
    let passed = report.split_once("check: passed on ").map(|(_, rest)| rest.trim_start_matches("only "));
    let ran = Ran {
        seconds: cpu_seconds(UsageWho::RUSAGE_CHILDREN),
        megabytes: getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / 1024.0,
        status: output.status.code(),
        inputs: passed.and_then(|rest| rest.split(' ').next()?.parse().ok()),
    };
    Ok(serde_json::to_writer(std::io::stdout(), &ran)?)
}

pub fn lines_of_c(case: &Case) -> Result<usize> {
    Ok(String::from_utf8(command(case, "c").output()?.stdout)?.lines().count())
}

fn command(case: &Case, form: &str) -> Command {
    let (mut command, options) = (Command::new(env!("CARGO_BIN_EXE_unvirt")), &case.options);
    command.arg("lift").arg(&case.file).args(["--emit", form]).args(options.startup.then_some("--startup"));
    command.args((!options.at.is_empty()).then(|| format!("--at={}", options.at)));
    let signature = options.signature.as_slice();
    let lists =
        [("signature", signature), ("arg", &options.arguments), ("private", &options.private), ("argv", &options.argv)];
    command.args(lists.iter().flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag}={value}"))));
    command
}

pub fn in_this_process(case: &Case) -> Result<()> {
    let (mut measured, mut options) = (Measured::default(), case.options.clone());
    let mut then = cpu_seconds(UsageWho::RUSAGE_SELF);
    let mut lap = || {
        let now = cpu_seconds(UsageWho::RUSAGE_SELF);
        now - std::mem::replace(&mut then, now)
    };
    let image = Image::parse(std::fs::read(&case.file)?)?;
    if options.at.is_empty() {
        options.at = format!("{:#x}", unvirt::scan(&image).first().ok_or("the scan found nothing")?.address);
    }
    let mut current = None;
    let mut enter = |next| {
        *match std::mem::replace(&mut current, next) {
            None => &mut measured.load,
            Some(Phase::Startup) => &mut measured.startup,
            Some(Phase::Simplify) => &mut measured.simplify,
            Some(Phase::Check) => &mut measured.check,
            Some(_) => &mut measured.explore,
        } += lap();
    };
    let lifted = unvirt::lift_with_progress(&image, &options, &mut |progress| enter(Some(progress.phase)))?;
    enter(None);
    std::hint::black_box(lifted.to_llvm(false));
    (measured.emit, measured.steps) = (lap(), lifted.report().steps);
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).ok_or("no VmHWM")?;
    measured.peak_megabytes = peak.trim().parse::<f64>()? / 1024.0;
    Ok(serde_json::to_writer(std::io::stdout(), &measured)?)
}
