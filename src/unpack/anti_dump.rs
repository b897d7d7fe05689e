//! Finds the `cpuid` instructions with which a function makes sure that it runs where its loader did.
//!
//! A program's own `cpuid` chooses between paths that both work. A protector's is compared with what the loader saw,
//! and any other answer wrecks the run. So the function is run with each answer changed in turn.

use super::home_of_code;
use crate::Image;
use crate::emulate::{Halt, Model, Process};
use crate::ir::Intrinsic;
use crate::types::Convention;
use std::collections::BTreeSet;

const LONGEST_RUN: u64 = 4_000_000;
const MOST_QUESTIONS: usize = 16;
const ARGUMENTS: usize = 8;
/// The room that each argument points into.
const BUFFER_SIZE: u64 = 0x1_0000;

/// The address of a `cpuid`, and the leaf that it asks for.
type Question = (u64, u64);

#[derive(PartialEq, Eq)]
struct End {
    halt: Halt,
    pc: u64,
    is_orderly: bool,
}

pub fn cpu_checks(image: &Image, function: u64) -> BTreeSet<Question> {
    let (mut process, mut asked) = (Process::new(image), BTreeSet::new());
    let usual = run(&mut process, function, None, &mut asked);
    asked.retain(|(site, _)| home_of_code(image).is_none_or(|home| !home.range.contains(site)));
    let is_check = |&question: &Question| {
        let end = run(&mut process, function, Some(question), &mut BTreeSet::new());
        let (Some(end), Some(usual)) = (end, &usual) else { return false };
        !end.is_orderly && (usual.is_orderly || end.halt != usual.halt)
    };
    asked.into_iter().take(MOST_QUESTIONS).filter(is_check).collect()
}

fn run(process: &mut Process, function: u64, changed: Option<Question>, asked: &mut BTreeSet<Question>) -> Option<End> {
    process.restart_empty();
    process.enter(function, process.places.stack_top() - BUFFER_SIZE / 16)?;
    for index in 0..ARGUMENTS {
        let buffer = process.places.buffers.start + BUFFER_SIZE * (index as u64 + 1);
        process.set_argument(Convention::default_for(process.abi).place(index), process.abi.bits, buffer)?;
    }
    let limit = process.emulator.steps + LONGEST_RUN;
    loop {
        let (halt, pc) = (process.run(limit), process.emulator.pc);
        let import = process.memory().image().import_at(pc).map(|import| import.name.clone());
        match (&halt, import) {
            (Halt::Asked(intrinsic, arguments), _) => {
                let mut results = process.answer(*intrinsic, arguments)?;
                let question = (*intrinsic == Intrinsic::Cpuid).then(|| (pc, arguments[0]));
                asked.extend(question);
                for result in results.iter_mut().filter(|_| question.is_some() && question == changed) {
                    *result = result.wrapping_mul(3).wrapping_add(0x1357_9bdf);
                }
                process.emulator.answer(results);
            }
            (Halt::Outside, Some(name)) => {
                process.emulator.steps += 1;
                if Model::of(process.abi.system, &name).and_then(|model| process.call_model(&model)).is_none() {
                    return Some(End { halt, pc, is_orderly: true });
                }
            }
            _ => return Some(End { is_orderly: pc == process.places.exit, halt, pc }),
        }
    }
}
