//! The slow tail: every Tigress challenge with no options, large and flattened functions, packed and damaged files.

use crate::cases::{self, Case};
use crate::{Result, heading, measure};
use fastrand::Rng;
use std::path::{Path, PathBuf};

const FAMILIES: usize = 5;
const DAMAGED_FILES: usize = 220;
const DAMAGED_BYTES: usize = 12;
/// A damaged file must give a result or a message within this.
const MOST_SECONDS: f64 = 10.0;

/// `triton` is the seconds that Triton took for challenge 0-1.
pub fn challenges(folder: &Path, triton: Option<f64>) -> Result<()> {
    heading("Every Tigress challenge, with no options", &["Case", "Ms", "Peak MB", "Inputs", "Share of Triton's 0-1"]);
    for (family, number) in (0..FAMILIES * FAMILIES).map(|index| (index / FAMILIES, index % FAMILIES)) {
        let ran = measure::unaided(&folder.join(format!("tigress-challenges/tigress-{family}-challenge-{number}")))?;
        let share = triton.map_or(String::new(), |triton| format!("{:.2}", ran.seconds / triton));
        println!("| {family}-{number}{} | {} | {share} |", ran.mark(), ran.cells());
    }
    Ok(())
}

/// The files of `UNVIRT_BENCH_PACKED`, which is a list of paths as `PATH` is.
pub fn packed() -> Result<()> {
    let Some(paths) = std::env::var_os("UNVIRT_BENCH_PACKED") else { return Ok(()) };
    heading("Packed files, from file to C", &["File", "Ms", "Peak MB", "Inputs"]);
    for path in std::env::split_paths(&paths) {
        let ran = measure::unaided(&path)?;
        println!("| {}{} | {} |", path.file_name().unwrap_or_default().display(), ran.mark(), ran.cells());
    }
    Ok(())
}

pub fn flattened() -> Result<()> {
    heading("One function with branches and nested loops", &["Protection", "Ms", "Lines of C", "Time ratio"]);
    let mut first = None;
    for case in cases::twins()? {
        let (ran, lines) = (measure::lift(&case)?, measure::lines_of_c(&case)?);
        let ratio = ran.process / *first.get_or_insert(ran.process);
        println!("| {} | {:.0} | {lines} | {ratio:.2} |", ran.label(&case), ran.process * 1e3);
    }
    Ok(())
}

pub fn damaged(cases: &[Case]) -> Result<()> {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("bench-damaged.bin");
    let (mut random, mut runs) = (Rng::with_seed(0), Vec::new());
    for case in cases.iter().cycle().take(DAMAGED_FILES) {
        let mut file = std::fs::read(&case.file)?;
        // Padding is passed over, since changing it changes nothing.
        let used: Vec<usize> = (0..file.len()).filter(|&at| file[at] != 0).collect();
        (0..DAMAGED_BYTES).for_each(|_| file[used[random.usize(..used.len())]] = random.u8(..));
        std::fs::write(&path, file)?;
        runs.push(measure::once(&Case { file: path.clone(), ..case.clone() })?);
    }
    heading("Files with 12 random bytes changed", &["Files", "Over 10 s", "Crashed", "Worst ms", "Worst MB"]);
    let slow = runs.iter().filter(|ran| ran.seconds > MOST_SECONDS).count();
    let crashed =
        runs.iter().filter(|ran| ran.seconds <= MOST_SECONDS && !matches!(ran.status, Some(0 | 1 | 3))).count();
    let worst = |of: fn(&measure::Ran) -> f64| runs.iter().map(of).fold(0.0, f64::max);
    let (seconds, megabytes) = (worst(|ran| ran.seconds), worst(|ran| ran.megabytes));
    println!("| {} | {slow} | {crashed} | {:.0} | {megabytes:.0} |", runs.len(), seconds * 1e3);
    Ok(())
}
