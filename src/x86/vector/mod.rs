//! MMX, SSE and AVX. This file moves the operands in and out, and the others compute, 128 bits at a time.

mod crypto;
mod float;
mod integer;
mod lanes;
mod masked;
mod text;

use super::cpu::{Cpu, Slot};
use super::decode::{Instruction, Place};
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Interrupted, Machine};
use crate::ir::{Terms, Value};
use iced_x86::Mnemonic;
use lanes::{Vector, assemble, lane};

const ZERO: Value = Value::constant(0, 64);

/// Any operand, zero-extended to 256 bits, the low word first.
pub(super) type Wide = [Value; 4];

/// An instruction whose operands have been read.
struct Packed<'a> {
    terms: &'a mut Terms,
    cpu: &'a mut Cpu,
    instruction: &'a Instruction,
    operands: &'a [Wide; 4],
    /// Which 128 bits of the result are being computed.
    half: u8,
    /// MXCSR.
    mode: u64,
}

impl<M: Machine> Execution<'_, M> {
    #[inline(never)]
    pub fn vector(mut self) -> Outcome {
        use Mnemonic::*;
        match self.instruction.name {
            Movdqa | Movdqu | Movaps | Movups | Movapd | Movupd | Movntdq | Movntdqa | Movntps | Movntpd | Movntq
            | Lddqu => {
                self.enter_mmx()?;
                let value = self.read_wide(1)?;
                return self.write_wide(0, value);
            }
            Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Maskmovq | Maskmovdqu => return self.move_masked(),
            Vgatherdps | Vgatherdpd | Vpgatherdd | Vpgatherdq => return self.gather(32),
            Vgatherqps | Vgatherqpd | Vpgatherqd | Vpgatherqq => return self.gather(64),
            _ => {}
        }
        self.enter_mmx()?;
        let mut operands = [[ZERO; 4]; 4];
        for (index, words) in operands.iter_mut().enumerate().skip(usize::from(self.operand(0).place == Place::Memory))
        {
            *words = self.read_wide(index)?;
        }
        let (mode, instruction) = (self.known(self.cpu.rare(Slot::MXCSR), float::MODE_BITS)?, self.instruction);
        let mut packed =
            Packed { terms: self.machine.terms(), cpu: self.cpu, instruction, operands: &operands, half: 0, mode };
        if packed.compare() {
            self.fill_mmx();
            return NEXT;
        }
        match packed.result() {
            Some(result) => self.write_wide(0, result),
            None => self.opaque(),
        }
    }

    fn uses_mmx(&self) -> bool {
        self.instruction.operands.iter().any(|operand| operand.place == Place::Mmx)
    }

    /// The MMX registers are the x87's, counted from its physical first. Running this again changes nothing.
    fn enter_mmx(&mut self) -> Result<(), Interrupted> {
        if self.uses_mmx() { self.move_x87_top(0) } else { Ok(()) }
    }

    fn fill_mmx(&mut self) {
        if self.uses_mmx() {
            self.cpu.set_rare(Slot::X87_FILLED, Value::constant(0xff, 8));
        }
    }

    pub(super) fn read_wide(&mut self, index: usize) -> Result<Wide, Interrupted> {
        let (operand, mut words) = (self.operand(index), [ZERO; 4]);
        match operand.place {
            Place::Absent => {}
            Place::Mmx => words[0] = self.cpu.rare(operand.slot),
            Place::Vector | Place::WideVector => {
                self.cpu.unread_vectors &= !operand.slot.vector_bit();
                [words[0], words[1]] = [operand.slot, operand.slot.upper_half()].map(|slot| self.cpu.stored(slot));
                if operand.place == Place::WideVector {
                    [words[2], words[3]] = operand.slot.above_xmm().map(|slot| self.cpu.rare(slot));
                }
            }
            Place::Memory => words = self.load_wide()?,
            _ => {
                let scalar = self.read(index)?;
                words[0] = self.terms().resize(scalar, 64);
            }
        }
        Ok(words)
    }

    /// The offset and width of each access that the memory operand takes.
    fn memory_pieces(&self) -> impl Iterator<Item = (u64, u8)> + use<M> {
        let (size, mut offset) = (u64::from(self.instruction.memory_bytes.min(32)), 0);
        std::iter::from_fn(move || {
            let length = 1 << (size - offset).min(8).checked_ilog2()?;
            offset += length;
            Some((offset - length, 8 * length as u8))
        })
    }

    pub(super) fn load_wide(&mut self) -> Result<Wide, Interrupted> {
        let (address, mut words) = (self.address(), [ZERO; 4]);
        for (offset, width) in self.memory_pieces() {
            let (piece, word) = (self.machine.load(address.plus(offset), width)?, &mut words[offset as usize / 8]);
            *word = super::cpu::with_field(self.machine.terms(), *word, offset as u8 % 8 * 8, piece);
        }
        Ok(words)
    }

    pub(super) fn store_wide(&mut self, words: Wide) -> Result<(), Interrupted> {
        let address = self.address();
        for (offset, width) in self.memory_pieces() {
            let piece = self.terms().extract(words[offset as usize / 8], offset as u8 % 8 * 8, width);
            self.machine.store(address.plus(offset), piece)?;
        }
        Ok(())
    }

    /// Writes as much of `words` as the operand holds.
    fn write_wide(&mut self, index: usize, words: Wide) -> Outcome {
        let operand = self.operand(index);
        match operand.place {
            Place::Mmx => {
                self.cpu.set_rare(operand.slot, words[0]);
                self.cpu.set_rare(Slot::x87(operand.slot.x87_index())[1], Value::constant(u64::MAX, 16));
            }
            Place::Vector => {
                self.cpu.set_vector(operand.slot, [words[0], words[1]], self.instruction.is_vex);
                self.cpu.unread_vectors |= operand.slot.vector_bit();
            }
            Place::WideVector => self.cpu.set_wide_vector(operand.slot, words),
            Place::Memory => self.store_wide(words)?,
            Place::Register => {
                let scalar = self.terms().resize(words[0], operand.width);
                self.write(index, scalar)?;
            }
            _ => return Ok(Control::Unsupported),
        }
        self.fill_mmx();
        NEXT
    }

    /// `vzeroupper` and `vzeroall`.
    pub fn clear_vectors(&mut self, is_whole: bool) -> Outcome {
        for slot in (0..self.cpu.bits() / 4).map(|number| Slot::xmm(number, 0)) {
            let kept = [slot, slot.upper_half()].map(|slot| self.cpu.stored(slot));
            self.cpu.set_vector(slot, if is_whole { [ZERO; 2] } else { kept }, true);
        }
        NEXT
    }
}

impl Cpu {
    /// A VEX form clears the rest of the `ymm` register, and an older one leaves it.
    pub(super) fn set_vector(&mut self, slot: Slot, [low, high]: Vector, is_vex: bool) {
        self.set(slot, low);
        self.set(slot.upper_half(), high);
        if is_vex && self.rare.is_some() {
            slot.above_xmm().into_iter().for_each(|slot| self.set_rare(slot, ZERO));
        }
    }

    fn set_wide_vector(&mut self, slot: Slot, words: Wide) {
        self.set_vector(slot, [words[0], words[1]], false);
        slot.above_xmm().into_iter().zip(&words[2..]).for_each(|(slot, &word)| self.set_rare(slot, word));
    }
}

impl Packed<'_> {
    /// Runs an instruction that writes flags and not its first operand, if this is one.
    fn compare(&mut self) -> bool {
        use Mnemonic::*;
        match self.instruction.name {
            Comiss | Ucomiss => self.compare_floats(32),
            Comisd | Ucomisd => self.compare_floats(64),
            Ptest => self.test(u64::MAX),
            Vtestps => self.test(1 << 63 | 1 << 31),
            Vtestpd => self.test(1 << 63),
            Pcmpistri | Pcmpistrm | Pcmpestri | Pcmpestrm | Pcmpestri64 | Pcmpestrm64 => self.compare_text(),
            _ => return false,
        }
        true
    }

    fn result(&mut self) -> Option<Wide> {
        let mut words = [ZERO; 4];
        for half in 0..self.bits_of(0).div_ceil(128) as usize {
            self.half = half as u8;
            let result = self.float().or_else(|| self.integer()).or_else(|| self.crypto())?;
            words[2 * half..][..2].copy_from_slice(&result);
        }
        Some(words)
    }

    fn bits_of(&self, index: usize) -> u16 {
        let operand = self.instruction.operands[index];
        match operand.place {
            Place::WideVector => 256,
            Place::Memory => 8 * self.instruction.memory_bytes,
            _ => operand.width.into(),
        }
    }

    fn is_mmx(&self) -> bool {
        self.instruction.operands[..2].iter().any(|operand| operand.place == Place::Mmx)
    }

    fn control(&self) -> u8 {
        self.instruction.immediate as u8
    }

    fn half_of(&self, index: usize, half: u8) -> Vector {
        [0, 1].map(|word| self.operands[index][2 * usize::from(half) + word])
    }

    /// The half of an operand that is being worked on.
    fn input(&self, index: usize) -> Vector {
        self.half_of(index, self.half)
    }

    /// A lane of an operand, counted across both halves.
    fn wide_lane(&mut self, operand: usize, width: u8, index: u8) -> Value {
        let (position, words) = (width * index, &self.operands[operand]);
        self.terms.extract(words[usize::from(position / 64)], position % 64, width)
    }

    /// A VEX form names its first source apart from its destination.
    fn first_source(&self) -> usize {
        usize::from(self.instruction.is_vex)
    }

    fn sources(&self) -> [Vector; 2] {
        [self.input(self.first_source()), self.input(self.first_source() + 1)]
    }

    /// Combines the sources lane by lane.
    fn each(&mut self, width: u8, compute: &dyn Fn(&mut Terms, Value, Value) -> Value) -> Vector {
        let [a, b] = self.sources();
        lanes::zip(self.terms, a, b, width, compute)
    }

    /// Combines neighbouring lanes: first those of one source, and then those of the other.
    fn each_pair(&mut self, width: u8, compute: &dyn Fn(&mut Terms, Value, Value) -> Value) -> Vector {
        let ([a, b], per_source) = (self.sources_end_to_end(), 64 / width);
        assemble(self.terms, width, &|terms, index| {
            let (source, first) = (if index < per_source { a } else { b }, index % per_source * 2);
            let (even, odd) = (lane(terms, source, width, first), lane(terms, source, width, first + 1));
            compute(terms, even, odd)
        })
    }

    /// The sources, such that the second follows the first even if they have only 64 bits.
    fn sources_end_to_end(&self) -> [Vector; 2] {
        let [a, b] = self.sources();
        if self.is_mmx() { [[a[0], b[0]], [ZERO; 2]] } else { [a, b] }
    }

    /// Makes each lane of the result from the source's lane with the same number, which has another width.
    fn resize_lanes(&mut self, from: u8, to: u8, convert: &dyn Fn(&mut Terms, Value) -> Value) -> Vector {
        let (count, first) = ((self.bits_of(1) / u16::from(from)) as u8, self.half * (128 / to));
        let sources: Vec<Value> = (first..count).map(|index| self.wide_lane(1, from, index)).collect();
        assemble(self.terms, to, &|terms, index| match sources.get(usize::from(index)) {
            Some(&source) => convert(terms, source),
            None => Value::constant(0, to),
        })
    }
}
