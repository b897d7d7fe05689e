//! Compiles ordinary C, lifts it, compiles the C and the LLVM that come out, and runs all three on the CPU.
//!
//! A result may be partial or fail its check. It must never be wrong otherwise. `UNVIRT_SEEDS=100..500` tries other
//! seeds, and `cargo test --test native -- --ignored csmith` takes the programs from Csmith.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod generate;

use crate::support::{run, saved};
use fastrand::Rng;
use std::process::Command;
use unvirt::{Image, Options};

/// As many as the driver has names for.
const FUNCTIONS: usize = 12;

/// One source file. Its seed also picks the compiler, the optimisation level, the width and the kind of file.
struct Sample {
    name: String,
    seed: u64,
    source: String,
    signatures: Vec<String>,
    /// How often the driver calls each function.
    calls: u32,
}

#[derive(Debug, Default)]
struct Tally {
    right: usize,
    /// Why each lift was partial or failed its check.
    refused: Vec<String>,
    wrong: Vec<String>,
}

fn compile(command: &str, files: &[String], output: &str) -> Result<(), String> {
    let mut words = command.split(' ');
    let ran = run(Command::new(words.next().unwrap()).args(words).arg("-w").args(files).args(["-o", output]), &[]);
    if ran.status == Some(0) { Ok(()) } else { Err(ran.stderr) }
}

impl Sample {
    fn generated(seed: u64) -> Sample {
        let random = &mut Rng::with_seed(seed);
        let functions: String = (0..FUNCTIONS).map(|index| generate::function(index, random)).collect();
        let (source, signatures) = (generate::PRELUDE.to_owned() + &functions, (0..FUNCTIONS).map(generate::signature));
        Sample { name: format!("differential-{seed}"), seed, source, signatures: signatures.collect(), calls: 24 }
    }

    /// Its `main` prints a checksum of the globals, and is free of undefined behaviour only the first time.
    fn from_csmith(seed: u64) -> Sample {
        let options = "--no-argc --max-funcs 3 --max-block-depth 3 --max-array-dim 2 --max-array-len-per-dim 5 --seed";
        let mut csmith = Command::new("csmith");
        let ran =
            run(csmith.args(options.split(' ')).arg(seed.to_string()).current_dir(env!("CARGO_TARGET_TMPDIR")), &[]);
        let source = format!("#define main f0\n{}", ran.expect(0, "").stdout);
        Sample { name: format!("csmith-{seed}"), seed, source, signatures: vec!["int f0(void)".to_owned()], calls: 1 }
    }

    fn width(&self) -> &'static str {
        if (self.seed + self.seed / 4).is_multiple_of(2) { "-m64" } else { "-m32" }
    }

    /// The program that the driver makes of `files`, and what it prints for each function.
    fn outputs(&self, command: &str, files: &[String], suffix: &str) -> Result<(String, Vec<String>), String> {
        let program = saved(&format!("{}.{suffix}", self.name), "");
        let driver = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/differential/driver.c").to_owned();
        compile(&format!("{command} {}", self.width()), &[&[driver], files].concat(), &program)?;
        let output = Command::new(&program).arg(self.calls.to_string()).output().unwrap().stdout;
        Ok((program, String::from_utf8_lossy(&output).split("--\n").map(str::to_owned).collect()))
    }

    /// The file to lift, and what it prints.
    fn original(&self) -> (String, Vec<String>) {
        let mut random = Rng::with_seed(self.seed);
        let level = ["-O2", "-O0", "-O1", "-Os", "-O3"][self.seed as usize % 5];
        let compiler = format!("{} {level} -I/usr/include/csmith", random.choice(["gcc", "clang-19"]).unwrap());
        let source = [saved(&format!("{}.c", self.name), &self.source)];
        let kind = random.choice(["-fPIE -pie", "-fno-pic -no-pie", "-fPIC -shared", "-fPIC -shared -s"]).unwrap();
        if !kind.contains("shared") {
            return self.outputs(&format!("{compiler} {kind}"), &source, "original").unwrap();
        }
        let library = saved(&format!("{}.so", self.name), "");
        compile(&format!("{compiler} {kind} {}", self.width()), &source, &library).unwrap();
        let (_, printed) = self.outputs("gcc -Wl,--no-as-needed", std::slice::from_ref(&library), "original").unwrap();
        (library, printed)
    }

    fn lift_and_compare(&self, tally: &mut Tally) {
        let (path, expected) = self.original();
        let image = Image::parse(std::fs::read(&path).unwrap()).unwrap();
        let (mut lifts, mut c_files, mut llvm_files) = (Vec::new(), Vec::new(), Vec::new());
        for (index, signature) in
            self.signatures.iter().enumerate().filter(|(at, _)| expected[*at].ends_with("status 0\n"))
        {
            let mut options = Options::at(format!("f{index}"));
            options.signature = (index % 3 != 2).then(|| signature.clone());
            options.limits.blocks = 4000;
            let given = options.signature.as_ref().map_or(String::new(), |text| format!(" --signature '{text}'"));
            let command = format!("unvirt lift {path} --at f{index}{given}");
            let lift = || {
                unvirt::lift(&image, &options)
                    .map(|it| (it.report().clone(), it.failed_check(), it.to_c(), it.to_llvm(false)))
            };
            match std::panic::catch_unwind(std::panic::AssertUnwindSafe(lift)) {
                Ok(Ok((report, true, ..))) => tally.refused.push(format!("{command}\n  {}", report.check.unwrap())),
                Ok(Ok((report, ..))) if !report.unresolved.is_empty() => {
                    tally.refused.push(format!("{command}\n  {}", report.unresolved[0].cause));
                }
                Ok(Ok((_, _, c, llvm))) => {
                    // Results are linked together, and each has its own copy of data that has no name.
                    let apart = |text: String| text.replace("data_", &format!("data{index}_"));
                    c_files.push(saved(&format!("{}-f{index}.c", self.name), apart(c)));
                    llvm_files.push(saved(&format!("{}-f{index}.ll", self.name), apart(llvm)));
                    lifts.push((index, command));
                }
                Ok(Err(error)) => tally.wrong.push(format!("{command}\n  {error}")),
                Err(_) => tally.wrong.push(format!("{command}\n  panics")),
            }
        }
        let c = "gcc -O2 -fsanitize=undefined -fno-sanitize=alignment -fsanitize-undefined-trap-on-error";
        let forms = [("C", c, &c_files), ("LLVM", "clang-19 -O1 -no-pie", &llvm_files)];
        let together = forms.map(|(form, command, files)| self.outputs(command, files, form));
        for (position, (index, lift)) in lifts.into_iter().enumerate() {
            let faults = forms.iter().zip(&together).filter_map(|((form, command, files), together)| {
                // One file that does not compile must not hide the others.
                match together.clone().or_else(|_| self.outputs(command, &files[position..=position], form)) {
                    Ok((_, printed)) if printed[index] == expected[index] => None,
                    Ok((_, printed)) => {
                        let mut lines = printed[index].lines().zip(expected[index].lines());
                        Some(format!("the {form} is wrong: {:?}", lines.find(|(found, wanted)| found != wanted)))
                    }
                    Err(errors) => Some(format!("the {form} does not compile: {errors}")),
                }
            });
            match faults.collect::<Vec<_>>()[..] {
                [] => tally.right += 1,
                ref faults => tally.wrong.push(format!("{lift}\n  {}", faults.join("\n  "))),
            }
        }
    }
}

fn compare(make: fn(u64) -> Sample, usual_seeds: &str) -> Tally {
    let seeds = std::env::var("UNVIRT_SEEDS").unwrap_or(usual_seeds.to_owned());
    let (first, end) = seeds.split_once("..").expect("UNVIRT_SEEDS is FIRST..END");
    let mut tally = Tally::default();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let (refused, wrong) = (tally.refused.len(), tally.wrong.len());
        make(seed).lift_and_compare(&mut tally);
        tally.refused[refused..].iter().for_each(|lift| println!("refused: {lift}"));
        tally.wrong[wrong..].iter().for_each(|lift| println!("WRONG: {lift}"));
        println!("to seed {seed}: {} right, {} refused, {} wrong", tally.right, tally.refused.len(), tally.wrong.len());
    }
    assert!(tally.wrong.is_empty(), "{}", tally.wrong.join("\n"));
    tally
}

#[test]
fn ordinary_c_is_never_silently_wrong() {
    let tally = compare(Sample::generated, "0..4");
    assert!(tally.refused.len() * 10 <= tally.right, "too many were refused: {}", tally.refused.join("\n"));
}

/// These hold a table that is read from its end, `va_arg` in a followed callee, a subscript that wraps, and a
/// register that is pushed only to align the stack.
#[test]
fn rare_forms_are_right() {
    let mut tally = Tally::default();
    [12028, 13141, 13147, 14038].into_iter().for_each(|seed| Sample::generated(seed).lift_and_compare(&mut tally));
    assert!(tally.wrong.is_empty() && tally.refused.len() * 10 <= tally.right, "{:?}", [tally.wrong, tally.refused]);
}

#[test]
#[ignore = "slow, and needs Csmith"]
fn csmith_programs_are_never_silently_wrong() {
    assert!(compare(Sample::from_csmith, "0..50").right > 0);
}
