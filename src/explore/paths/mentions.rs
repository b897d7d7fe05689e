//! Reads off the instructions that ran which of their constants are addresses.

use super::code::Trail;
use crate::Image;
use crate::analysis::{Mentions, Spelling};
use crate::ir::mask;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use std::collections::BTreeSet;

/// Code that reads its own address steps to its data within this many bytes of the call.
const ANCHOR_DISTANCE: u64 = 16;
/// Each function may count from its own address. With more than this, only the nearest to an operand are tried.
const MOST_ANCHORS: usize = 4;

impl Trail {
    pub fn mentions(&self, image: &Image) -> Mentions {
        let (bits, word) = (image.bits(), image.bits() / 8);
        let decode = |one: &crate::x86::Instruction| {
            Decoder::with_ip(bits.into(), one.bytes(), one.address(), DecoderOptions::NONE).decode()
        };
        let mut code: Vec<Instruction> = self.instructions.iter().map(decode).collect();
        code.sort_unstable_by_key(Instruction::ip);
        code.dedup_by_key(|instruction| instruction.ip());
        let anchors = if bits == 32 { anchors(&code, image) } else { Vec::new() };
        let mut mentions = Mentions::default();
        for instruction in &code {
            let at = instruction.ip();
            let words = at + 1..(instruction.next_ip() + 1).saturating_sub(word.into());
            let relocated: Vec<u64> =
                words.filter(|&slot| image.is_pointer(slot)).filter_map(|slot| image.read(slot, word)).collect();
            mentions.has_relocations |= !relocated.is_empty();
            relocated.iter().for_each(|&target| mentions.add(target, at, Spelling::Address));
            for literal in literals(instruction).map(|it| it & mask(bits)).filter(|it| !relocated.contains(it)) {
                // Adding a negative number is subtracting its magnitude.
                let magnitude = literal.min(literal.wrapping_neg() & mask(bits));
                mentions.add(literal, at, Spelling::Literal);
                mentions.add(magnitude, at, Spelling::Literal);
            }
            for place in places(instruction, &anchors) {
                if instruction.mnemonic() == Mnemonic::Lea {
                    mentions.add(place, at, Spelling::Address);
                } else if let Some(target) = image.is_pointer(place).then(|| image.read(place, word)).flatten() {
                    mentions.add(target, at, Spelling::Address);
                }
            }
        }
        self.labels.iter().for_each(|&label| mentions.correct(label, Spelling::Number));
        mentions
    }
}

fn has_memory(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Immediates, and what `lea` adds.
fn literals(instruction: &Instruction) -> impl Iterator<Item = u64> {
    let adds = instruction.mnemonic() == Mnemonic::Lea && !instruction.is_ip_rel_memory_operand();
    let immediates = (0..instruction.op_count()).filter_map(|index| instruction.try_immediate(index).ok());
    immediates.chain(adds.then(|| instruction.memory_displacement64()))
}

/// Where the memory operand is, if it counts from the instruction itself or may count from an anchor.
fn places(instruction: &Instruction, anchors: &[(u64, u64)]) -> BTreeSet<u64> {
    if instruction.is_ip_rel_memory_operand() {
        return BTreeSet::from([instruction.ip_rel_memory_address()]);
    }
    if !has_memory(instruction) || matches!(instruction.memory_base(), Register::None | Register::ESP) {
        return BTreeSet::new();
    }
    let nearest = anchors[..anchors.partition_point(|&(at, _)| at <= instruction.ip())].iter().rev();
    let displacement = instruction.memory_displacement64();
    // A linker's offset always takes four bytes, where a compiler's own small ones take one.
    let is_linked = instruction.memory_displ_size() == 4;
    nearest.take(MOST_ANCHORS).filter(|_| is_linked).map(|(_, it)| it.wrapping_add(displacement) & mask(32)).collect()
}

/// The addresses that 32-bit position-independent code counts from, each after the place where it is made.
fn anchors(code: &[Instruction], image: &Image) -> Vec<(u64, u64)> {
    let mut found = Vec::new();
    for (index, call) in code.iter().enumerate().filter(|(_, instruction)| instruction.is_call_near()) {
        let own = call.next_ip();
        let mut following = code[index + 1..].iter().take_while(|next| next.ip() < own + ANCHOR_DISTANCE);
        let step = following.find(|next| next.mnemonic() == Mnemonic::Add && next.op1_kind() == OpKind::Immediate32);
        let table = step.map(|add| own.wrapping_add(add.immediate(1)) & mask(32));
        // Mach-O code counts from the return address itself.
        let anchor = table.filter(|&table| image.segment_at(table.wrapping_sub(1)).is_some_and(|it| it.writable));
        found.extend(anchor.or((call.near_branch_target() == own).then_some(own)).map(|anchor| (own, anchor)));
    }
    found
}
