//! What is lifted: programs of our own, and files that a manifest lists.

use crate::Result;
use crate::virtualizer::{Dispatch, ENTRY, Op, Program, Protection, protect, random_program, signature};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use unvirt::Options;

#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub file: PathBuf,
    /// With no address, the file is scanned first.
    #[serde(flatten)]
    pub options: Options,
    /// Triton's arguments, separated by spaces: `symbol`, `buffer` or a number. It needs a 64-bit ELF file.
    pub triton: Option<String>,
}

fn case(name: &str, file: Vec<u8>) -> Result<Case> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("bench-{name}-{}.bin", file.len()));
    std::fs::write(&path, file)?;
    let mut options = Options::at(format!("{ENTRY:#x}"));
    options.signature = Some(signature("f", 64));
    Ok(Case { name: name.into(), file: path, options, triton: Some("symbol symbol buffer".into()) })
}

pub fn generated() -> Result<Vec<Case>> {
    let plain = Protection::plain;
    let protections = [
        ("switch", plain(Dispatch::Switch)),
        ("encrypted", plain(Dispatch::Encrypted)),
        ("flattened", Protection { flattened: true, ..plain(Dispatch::Native) }),
        ("nested", Protection { nested: true, ..plain(Dispatch::Threaded) }),
    ];
    let program = random_program(64, 12, &mut Rng::with_seed(2));
    protections.into_iter().map(|(name, it)| case(name, protect(&program, it, &mut Rng::with_seed(0)))).collect()
}

/// One function with branches and nested loops, virtualized and then flattened instead.
pub fn twins() -> Result<[Case; 2]> {
    let flattened = Protection { flattened: true, ..Protection::plain(Dispatch::Native) };
    let twin = |name, protection| case(name, protect(&branching(1), protection, &mut Rng::with_seed(0)));
    Ok([twin("twin-virtualized", Protection::plain(Dispatch::Switch))?, twin("twin-flattened", flattened)?])
}

/// About this many times 80 lines of C.
fn branching(scale: usize) -> Program {
    random_program(64, 20 * scale, &mut Rng::with_seed(5))
}

/// The cases of `UNVIRT_BENCH_CASES`, or else the Tigress challenges, with files relative to `UNVIRT_BENCH_FILES`.
pub fn listed() -> Result<Vec<Case>> {
    let Some(folder) = std::env::var_os("UNVIRT_BENCH_FILES") else {
        eprintln!(
            "For the Tigress challenges, set UNVIRT_BENCH_FILES to a clone of JonathanSalwan/Tigress_protection."
        );
        return Ok(Vec::new());
    };
    let manifest = std::env::var_os("UNVIRT_BENCH_CASES").map(std::fs::read_to_string).transpose()?;
    let cases: Vec<Case> = serde_json::from_str(manifest.as_deref().unwrap_or(include_str!("tigress.json")))?;
    Ok(cases.into_iter().map(|case| Case { file: Path::new(&folder).join(&case.file), ..case }).collect())
}

/// Pairs of cases that differ tenfold in one thing. The smaller is large enough to dwarf the start of a process.
pub fn scaled() -> Result<Vec<[Case; 2]>> {
    let virtualized = |program| protect(&program, Protection::plain(Dispatch::Switch), &mut Rng::with_seed(0));
    let scanned = |copies| -> Result<Case> {
        let mut case = case("scaling-file-size", padded(virtualized(rounds(10, false)), copies))?;
        case.options.at.clear();
        Ok(case)
    };
    let sized = |name, count, branches| case(name, virtualized(rounds(count, branches)));
    Ok(vec![
        [sized("scaling-instructions", 1_000, false)?, sized("scaling-instructions", 10_000, false)?],
        [sized("scaling-blocks", 50, true)?, sized("scaling-blocks", 500, true)?],
        [case("scaling-loops", virtualized(branching(1)))?, case("scaling-loops", virtualized(branching(10)))?],
        [scanned(100_000)?, scanned(1_000_000)?],
    ])
}

/// Rounds of a hash. With `branches`, each also has a store that only one arm makes.
fn rounds(count: u32, branches: bool) -> Program {
    let (mut program, mut random) = (Program::new(64), Rng::with_seed(0));
    for round in 0..count {
        program.constant(4, random.u32(..) | 1);
        program.apply(Op::Mul, 0, 0, 4);
        program.apply(Op::Rol, 0, 0, 4);
        program.apply(Op::Xor, 0, 0, 1);
        if branches {
            let skip = program.new_label();
            program.apply(Op::Less, 4, 0, 1);
            program.control(Op::JumpIf, 4, skip);
            program.access(Op::Store8, 0, 2, round % 32);
            program.apply(Op::Add, 1, 1, 0);
            program.control(Op::Label, 0, skip);
        }
    }
    program.control(Op::Return, 0, 0);
    program
}

/// Adds plain functions to the file's second segment, and makes that executable.
fn padded(mut file: Vec<u8>, functions: usize) -> Vec<u8> {
    const SEGMENT: usize = 64 + 56;
    // push rbp; mov rbp, rsp; test edi, edi; jz done; inc edi; done: mov eax, edi; pop rbp; ret
    let code = [0x55, 0x48, 0x89, 0xe5, 0x85, 0xff, 0x74, 0x02, 0xff, 0xc7, 0x89, 0xf8, 0x5d, 0xc3].repeat(functions);
    file[SEGMENT + 4] |= 1;
    for size in file[SEGMENT + 32..SEGMENT + 48].as_chunks_mut().0 {
        *size = (u64::from_le_bytes(*size) + code.len() as u64).to_le_bytes();
    }
    [file, code].concat()
}
