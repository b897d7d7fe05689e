//! Decodes code in order, and notes each address that it names and each place where a function may start.

use super::anchors::Anchors;
use super::code::{Code, is_computed_jump, never_falls_through, target};
use super::starts::{Listing, around};
use super::{Access, Call, pointers};
use crate::image::Addressing;
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use std::ops::Range;

/// A [`super::Reference`], less its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub target: u64,
    pub at: u64,
    pub access: Access,
    pub bytes: u8,
    pub is_indexed: bool,
}

/// Each list is in the order of the code.
#[derive(Default)]
pub struct Findings {
    pub sites: Vec<Site>,
    pub calls: Vec<Call>,
    /// Direct jumps, but for those within a function of known size.
    pub jumps: Vec<Call>,
    pub computed_jumps: Vec<u64>,
    /// Outside functions of known size: the first instructions that nothing falls through to, past any padding.
    pub gaps: Vec<u64>,
    /// Those of the gaps after which code begins as functions do.
    pub prologues: Vec<u64>,
}

impl Findings {
    pub fn of<'a>(code: &Code, listing: &Listing, pieces: impl Iterator<Item = &'a Range<u64>>) -> Findings {
        let mut sweep = Sweep { code, info: InstructionInfoFactory::new(), found: Findings::default() };
        for piece in pieces {
            sweep.run(piece, around(&listing.sized, piece.start).unwrap_or(&(0..0)));
        }
        sweep.found
    }
}

struct Sweep<'a> {
    code: &'a Code,
    info: InstructionInfoFactory,
    found: Findings,
}

impl Sweep<'_> {
    fn run(&mut self, piece: &Range<u64>, sized: &Range<u64>) {
        let (mut decoder, mut anchors) = (self.code.decoder(piece), Anchors::default());
        let (mut instruction, mut previous) = (Instruction::default(), Instruction::default());
        let (mut is_dead, mut is_reached, mut traps) = (true, true, 0);
        let mut is_target = vec![false; decoder.max_position() + 1];
        let offset = |address: u64| (address.wrapping_sub(piece.start)) as usize;
        while decoder.can_decode() {
            let start = decoder.position();
            decoder.decode_out(&mut instruction);
            // Junk after a jump puts the decoder out of step with the code that the jump leads to.
            is_reached |= is_target[start];
            if !is_reached && let Some(inside) = (start + 1..decoder.position()).find(|&at| is_target[at]) {
                decoder.set_ip(piece.start + inside as u64);
                _ = decoder.set_position(inside);
                continue;
            }
            let at = instruction.ip();
            anchors.arrive(at);
            self.note_operands(&instruction, &anchors);
            anchors.step(self.code, &instruction, &mut self.info);
            if let Some(to) = self.note_control(&instruction, &previous, sized).filter(|to| piece.contains(to)) {
                is_target[offset(to)] = true;
            }
            let is_padding = matches!(instruction.mnemonic(), Mnemonic::Int3 | Mnemonic::Nop);
            if self.found.gaps.last() == Some(&previous.ip()) && is_prologue(&previous, &instruction) {
                self.found.prologues.push(previous.ip());
            }
            if is_dead && !is_padding && !sized.contains(&at) {
                self.found.gaps.push(at);
                // Linkers fill the space between functions with traps, and compilers that inside them with no-ops.
                self.found.prologues.extend((traps >= 2 && at % 16 == 0).then_some(at));
            }
            traps = if instruction.mnemonic() == Mnemonic::Int3 { traps + 1 } else { 0 };
            let ends = never_falls_through(&instruction);
            is_dead = traps > 0 || (is_dead && is_padding) || ends || instruction.next_ip() == sized.end;
            is_reached &= !ends;
            previous = instruction;
        }
    }

    /// Gives where a direct jump leads.
    fn note_control(&mut self, instruction: &Instruction, previous: &Instruction, sized: &Range<u64>) -> Option<u64> {
        let at = instruction.ip();
        let Some(to) = target(instruction) else {
            self.found.computed_jumps.extend(is_computed_jump(instruction, previous).then_some(at));
            return None;
        };
        if instruction.is_call_near() {
            // A call to the next instruction only reads its address.
            if to != instruction.next_ip() && self.code.contains(to) {
                self.found.calls.push(Call { at, callee: to });
            }
            return None;
        }
        if !(sized.contains(&at) && sized.contains(&to)) {
            self.found.jumps.push(Call { at, callee: to });
        }
        Some(to)
    }

    fn note_operands(&mut self, instruction: &Instruction, anchors: &Anchors) {
        for operand in 0..instruction.op_count() {
            match instruction.op_kind(operand) {
                OpKind::Memory => self.note_memory(instruction, operand, anchors),
                OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64 => {
                    let (at, target) = (instruction.ip(), instruction.immediate(operand));
                    let is_taken = matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Push | Mnemonic::Add);
                    if is_taken && self.is_absolute_address(instruction, target) {
                        let is_indexed = instruction.mnemonic() == Mnemonic::Add;
                        self.found.sites.push(Site { target, at, access: Access::Address, bytes: 0, is_indexed });
                    }
                }
                _ => {}
            }
        }
    }

    fn note_memory(&mut self, instruction: &Instruction, operand: u32, anchors: &Anchors) {
        let (image, word) = (&self.code.image, self.code.word());
        let displacement = instruction.memory_displacement64();
        let (target, is_indexed) = if instruction.is_ip_rel_memory_operand() {
            (displacement, false)
        } else if let Some((anchor, is_indexed)) = anchors.under(instruction) {
            // From the start of a 64-bit image, every object is further than a short displacement reaches.
            if word == 8 && instruction.memory_displ_size() < 4 {
                return;
            }
            (anchor.wrapping_add(displacement) & (u64::MAX >> (64 - image.bits())), is_indexed)
        } else if instruction.memory_displ_size() >= 4 && self.is_absolute_address(instruction, displacement) {
            (displacement, instruction.memory_base() != Register::None || instruction.memory_index() != Register::None)
        } else {
            return;
        };
        if matches!(instruction.memory_segment(), Register::FS | Register::GS) || image.segment_at(target).is_none() {
            return;
        }
        let (access, bytes) = match self.info.info(instruction).op_access(operand) {
            OpAccess::NoMemAccess if instruction.mnemonic() == Mnemonic::Lea => (Access::Address, 0),
            OpAccess::None | OpAccess::NoMemAccess => return,
            OpAccess::Read | OpAccess::CondRead => (Access::Read, instruction.memory_size().size()),
            _ => (Access::Write, instruction.memory_size().size()),
        };
        let site = Site {
            target,
            at: instruction.ip(),
            access,
            bytes: bytes.min(super::WIDEST_ACCESS as usize) as u8,
            is_indexed,
        };
        self.found.sites.push(site);
        if (access, bytes) == (Access::Read, word.into())
            && pointers::is_in_offset_table(self.code, target)
            && let Some(target) = image.read(target, word).filter(|&held| held != 0 && image.segment_at(held).is_some())
        {
            self.found.sites.push(Site { target, access: Access::Address, bytes: 0, ..site });
        }
    }

    fn is_absolute_address(&self, instruction: &Instruction, number: u64) -> bool {
        let image = &self.code.image;
        let is_relocated = || {
            let slots =
                super::within(image.relocated_words(), &(instruction.ip()..instruction.next_ip()), |&slot| slot);
            slots.iter().any(|&slot| image.read(slot, self.code.word()) == Some(number))
        };
        image.segment_at(number).is_some() && (image.listed().addressing != Addressing::Relative || is_relocated())
    }
}

fn is_prologue(first: &Instruction, second: &Instruction) -> bool {
    let pushes = |it: &Instruction| it.mnemonic() == Mnemonic::Push && it.op0_kind() == OpKind::Register;
    let frames = second.mnemonic() == Mnemonic::Mov && second.op1_register().full_register() == Register::RSP;
    let is_marked = matches!(first.mnemonic(), Mnemonic::Endbr32 | Mnemonic::Endbr64);
    (pushes(first) && (frames || pushes(second))) || (is_marked && pushes(second))
}
