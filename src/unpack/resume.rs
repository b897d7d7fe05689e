//! An entry point for a program whose first instructions its loader has run itself.
//!
//! Those instructions are nowhere in the program. So new code puts the registers and the stack as the loader left
//! them, and jumps to where the program goes on.

use crate::emulate::Process;
use crate::x86::Slot;
use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, IcedError, Instruction, InstructionBlock, MemoryOperand, Register,
};

/// A word that the loader left.
#[derive(Clone, Copy)]
enum Word {
    Number(u64),
    /// An address on the stack, by its distance from the stack pointer.
    Place(i64),
}

#[derive(Clone)]
pub struct Resumption {
    pc: u64,
    /// From the stack pointer up to where that was at first.
    stack: Vec<Word>,
    registers: Vec<Word>,
}

impl Resumption {
    pub fn capture(process: &mut Process, first_stack: u64) -> Option<Resumption> {
        let (top, area) = (process.emulator.get(Slot::SP), process.places.stack.clone());
        let word =
            |bits| if area.contains(&bits) { Word::Place(bits.wrapping_sub(top) as i64) } else { Word::Number(bits) };
        let slots = (top..first_stack).step_by(process.word() as usize);
        let stack = slots.map(|slot| process.load_word(slot).map(word)).collect::<Option<_>>()?;
        let registers = (0..process.abi.bits / 4).map(|number| word(process.emulator.get(Slot::gpr(number)))).collect();
        Some(Resumption { pc: process.emulator.pc, stack, registers })
    }

    /// The code, for running at `address`.
    pub fn encode(&self, address: u64, bits: u8) -> Result<Vec<u8>, IcedError> {
        let (first, [lea, load, store, jump]) = if bits == 64 {
            (Register::RAX, [Code::Lea_r64_m, Code::Mov_r64_imm64, Code::Mov_rm64_r64, Code::Jmp_rel32_64])
        } else {
            (Register::EAX, [Code::Lea_r32_m, Code::Mov_r32_imm32, Code::Mov_rm32_r32, Code::Jmp_rel32_32])
        };
        let size = i64::from(bits / 8);
        let on_stack = |offset| MemoryOperand::with_base_displ(first + 4, offset);
        let set = |register, word| match word {
            Word::Number(bits) => Instruction::with2(load, register, bits),
            Word::Place(offset) => Instruction::with2(lea, register, on_stack(offset)),
        };
        let mut code = vec![set(first + 4, Word::Place(-size * self.stack.len() as i64))?];
        for (index, &word) in (0..).zip(&self.stack) {
            code.extend([set(first, word)?, Instruction::with2(store, on_stack(size * index), first)?]);
        }
        for (register, &word) in (0u32..).map(|number| first + number).zip(&self.registers) {
            code.extend((register != first + 4).then_some(set(register, word)?));
        }
        code.push(Instruction::with_branch(jump, self.pc)?);
        let block = InstructionBlock::new(&code, address);
        Ok(BlockEncoder::encode(bits.into(), block, BlockEncoderOptions::NONE)?.code_buffer)
    }
}
