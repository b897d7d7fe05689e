//! The calls of the IR that are single instructions.

use super::Selector;
use super::build::Source;
use crate::codegen::machine::{AX, Argument, BP, BX, CX, DI, DX, SI, Step, general};
use crate::codegen::opcodes::at_word;
use crate::codegen::{Unsupported, unsupported};
use crate::ir::{Intrinsic, Operand, Update};
use iced_x86::Code::*;
use regalloc2::{Operand as Use, PRegSet};

impl Selector<'_> {
    pub fn intrinsic(
        &mut self,
        value: Operand,
        intrinsic: Intrinsic,
        arguments: &[Operand],
    ) -> Result<Vec<Source>, Unsupported> {
        let (code, inputs, outputs): (_, &[u8], &[u8]) = match intrinsic {
            Intrinsic::Cpuid => (Cpuid, &[AX, CX], &[AX, BX, CX, DX]),
            Intrinsic::Rdtsc => (Rdtsc, &[], &[AX, DX]),
            Intrinsic::Rdtscp => (Rdtscp, &[], &[AX, DX, CX]),
            Intrinsic::Xgetbv => (Xgetbv, &[CX], &[AX, DX]),
            Intrinsic::Syscall => (Syscall, &[AX, DI, SI, DX, 10, 8, 9], &[AX, CX, 11]),
            Intrinsic::Int80 => (Int_imm8, &[AX, BX, CX, DX, SI, DI, BP], &[AX]),
            Intrinsic::Pause => (Pause, &[], &[]),
            Intrinsic::Fence => (Mfence, &[], &[]),
            // No load or store is ever moved.
            Intrinsic::Barrier => return Ok(Vec::new()),
            // The return takes it.
            Intrinsic::SecondResult => return Ok(Vec::new()),
            Intrinsic::Atomic(update) => return self.atomic(value, update, arguments),
            Intrinsic::Threw => return unsupported("it catches exceptions"),
            _ => return unsupported(format!("the code generator has no form of `{intrinsic}`")),
        };
        let mut operands = Vec::new();
        for (&argument, &number) in arguments.iter().zip(inputs) {
            operands.push(Use::reg_fixed_use(self.register(argument), general(number)));
        }
        let vector = if intrinsic == Intrinsic::Int80 { vec![Argument::Immediate(0x80)] } else { Vec::new() };
        Ok(self.with_results(operands, vec![Step::Plain(code, vector)], outputs, PRegSet::empty()))
    }

    /// `old` is what memory held.
    fn atomic(&mut self, old: Operand, update: Update, arguments: &[Operand]) -> Result<Vec<Source>, Unsupported> {
        let (width, is_bitwise) = (self.width(old), matches!(update, Update::And | Update::Or | Update::Xor));
        if width < 32 || width > self.bits || is_bitwise && self.is_wanted(old) {
            return unsupported(format!("the code generator has no form of this atomic update of {width} bits"));
        }
        let codes = match update {
            Update::Exchange => [Xchg_rm32_r32, Xchg_rm64_r64],
            Update::Add => [Xadd_rm32_r32, Xadd_rm64_r64],
            Update::And => [And_rm32_r32, And_rm64_r64],
            Update::Or => [Or_rm32_r32, Or_rm64_r64],
            Update::Xor => [Xor_rm32_r32, Xor_rm64_r64],
            Update::CompareExchange => [Cmpxchg_rm32_r32, Cmpxchg_rm64_r64],
        };
        let (cell, value) = (Argument::Memory(self.address(arguments[0])), self.register(arguments[1]));
        let locked = |source| vec![Step::Lock, Step::Plain(at_word(width, codes), vec![cell, source])];
        if update == Update::CompareExchange {
            let expected = Use::reg_fixed_use(self.register(arguments[2]), general(AX));
            return Ok(self.with_results(vec![expected], locked(self.read(value, width)), &[AX], PRegSet::empty()));
        }
        let result = self.fresh();
        self.group(&[Use::reg_use(value)], locked(Argument::Value(Use::reg_reuse_def(result, 0), width)));
        Ok(vec![result.into()])
    }
}
