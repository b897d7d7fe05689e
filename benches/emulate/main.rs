//! The emulator's rate on an interpreter's loop, beside Unicorn's in the same run.

#[path = "../lift/python.rs"]
mod python;

use python::output;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use unvirt::{Ending, Image, Invocation};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const BASE: u64 = 0x40_0000;
/// Each side counts its fastest of these.
const ROUNDS: usize = 3;

fn main() -> Result<()> {
    let python = python::with_package("unicorn", "unicorn==2.1.4")?;
    let code = Path::new(env!("CARGO_TARGET_TMPDIR")).join("interpreter.bin");
    println!("{:<10} {:>12} {:>14} {:>14} {:>6}", "build", "instructions", "unvirt (M/s)", "Unicorn (M/s)", "ratio");
    for level in ["-O0", "-O2"] {
        let mut compiler = Command::new("gcc");
        compiler.args([level, "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector"]);
        compiler.arg(format!("-Wl,--oformat=binary,--build-id=none,-e,run,-Ttext={BASE:#x}"));
        output(
            compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/emulate/interpreter.c")).arg("-o").arg(&code),
        )?;
        let image = Image::raw(std::fs::read(&code)?, BASE, 64)?;

        let (mut steps, mut ours, mut theirs) = (0, f64::MAX, f64::MAX);
        for _ in 0..ROUNDS {
            let started = Instant::now();
            let ran = unvirt::run(&image, &Invocation::default(), u64::MAX)?;
            (steps, ours) = (ran.steps, ours.min(started.elapsed().as_secs_f64()));

            let mut unicorn = Command::new(&python);
            let printed =
                output(unicorn.args(["-c", include_str!("run_unicorn.py")]).arg(&code).arg(BASE.to_string()))?;
            let (result, seconds) = str::from_utf8(&printed)?.trim().split_once(' ').ok_or("Unicorn gave no result")?;
            theirs = theirs.min(seconds.parse()?);
            if ran.ending != Ending::Exited(result.parse()?) {
                return Err(format!("Unicorn gives {result}, and unvirt {:?}", ran.ending).into());
            }
        }
        let rate = |seconds: f64| steps as f64 / seconds / 1e6;
        println!("{level:<10} {steps:>12} {:>14.0} {:>14.0} {:>6.2}", rate(ours), rate(theirs), theirs / ours);
    }
    Ok(())
}
