//! Where functions start and how far they may reach, with or without symbols.

use super::code::{Code, target};
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use std::ops::Range;

/// Sorted and disjoint. Each reaches to the next function or the end of its section.
pub fn functions(code: &Code) -> Vec<Range<u64>> {
    let image = code.image;
    let mut starts: Vec<u64> = image.functions().map(|symbol| symbol.address).chain(image.entry()).collect();
    starts.extend(image.function_starts().iter().chain(image.initialisers()));
    // Decoding begins anew at each listed start, in case data before it has put the decoder out of step.
    let listed = extents(code, starts.iter().copied().chain(code.sections.iter().map(|range| range.start)).collect());
    listed.iter().for_each(|range| discover(code, range, &mut starts));
    extents(code, starts)
}

fn extents(code: &Code, mut starts: Vec<u64>) -> Vec<Range<u64>> {
    starts.sort_unstable();
    starts.dedup();
    let nexts = starts.iter().skip(1).copied().chain([u64::MAX]);
    let extent = |(&start, next): (&u64, u64)| Some(start..next.min(code.sections[code.section_of(start)?].end));
    starts.iter().zip(nexts).filter_map(extent).collect()
}

/// Adds the targets of calls, and code after a gap that begins as functions do.
fn discover(code: &Code, range: &Range<u64>, starts: &mut Vec<u64>) {
    let (mut previous, mut follows_gap) = (Instruction::default(), false);
    let (mut is_dead, mut traps) = (true, 0);
    for instruction in code.sweep(range) {
        let is_padding = matches!(instruction.mnemonic(), Mnemonic::Int3 | Mnemonic::Nop);
        // A call to the next instruction only reads its address.
        if instruction.is_call_near() {
            starts.extend(target(&instruction).filter(|&to| to != instruction.next_ip() && code.contains(to)));
        }
        if std::mem::take(&mut follows_gap) && is_prologue(&previous, &instruction) {
            starts.push(previous.ip());
        }
        if is_dead && !is_padding {
            follows_gap = true;
            // Linkers fill the space between functions with traps, and compilers that inside them with no-ops.
            starts.extend((traps >= 2 && instruction.ip() % 16 == 0).then_some(instruction.ip()));
        }
        traps = if instruction.mnemonic() == Mnemonic::Int3 { traps + 1 } else { 0 };
        is_dead = traps > 0 || (is_dead && is_padding) || never_falls_through(&instruction);
        previous = instruction;
    }
}

pub fn never_falls_through(instruction: &Instruction) -> bool {
    use FlowControl::*;
    matches!(instruction.flow_control(), Return | UnconditionalBranch | IndirectBranch | Exception)
}

fn is_prologue(first: &Instruction, second: &Instruction) -> bool {
    let pushes = |it: &Instruction| it.mnemonic() == Mnemonic::Push && it.op0_kind() == OpKind::Register;
    let frames = second.mnemonic() == Mnemonic::Mov && second.op1_register().full_register() == Register::RSP;
    let is_marked = matches!(first.mnemonic(), Mnemonic::Endbr32 | Mnemonic::Endbr64);
    (pushes(first) && (frames || pushes(second))) || (is_marked && pushes(second))
}
