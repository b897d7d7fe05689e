//! Instructions on the flags themselves, those that ask the outside world, and those that fault.

use super::cpu::Slot;
use super::flags::Flag;
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Machine};
use crate::ir::{Intrinsic, Value};
use iced_x86::Mnemonic;

const LINUX_SYSTEM_CALL: u64 = 0x80;
/// The breakpoint, and Windows' fast failure.
const TRAPPING_INTERRUPTS: [u64; 2] = [3, 0x29];

impl<M: Machine> Execution<'_, M> {
    pub fn system(&mut self) -> Outcome {
        use Mnemonic::*;
        const AX: Slot = Slot::AX;
        let (name, vector) = (self.instruction.name, self.instruction.immediate);
        let (cx, dx, bx, bp, si, di) = (Slot::CX, Slot::DX, Slot::BX, Slot::BP, Slot::SI, Slot::DI);
        match name {
            Clc | Stc => self.cpu.set_flag(Flag::Carry, Value::constant((name == Stc).into(), 1)),
            Cld | Std => self.cpu.set(Slot::DF, Value::constant((name == Std).into(), 1)),
            Cmc => {
                let carry = self.flag(Flag::Carry);
                self.cpu.set_flag(Flag::Carry, self.machine.terms().not(carry));
            }
            Salc => {
                let carry = self.flag(Flag::Carry);
                let spread = self.terms().resize_signed(carry, 8);
                self.set_register(AX, spread);
            }
            Lahf => {
                let terms = self.machine.terms();
                let status = self.cpu.packed_flags(terms, 8);
                let flags = terms.or(status, status.like(2));
                self.cpu.set_field(terms, AX, 8, flags);
            }
            Sahf => {
                for flag in Flag::ALL.into_iter().filter(|flag| flag.position() < 8) {
                    let bit = self.machine.terms().extract(self.cpu.stored(AX), 8 + flag.position(), 1);
                    self.cpu.set_flag(flag, bit);
                }
            }
            Rdfsbase | Rdgsbase => {
                let segment = if name == Rdfsbase { Slot::FS_BASE } else { Slot::GS_BASE };
                let base = self.register(segment, self.operand(0).width);
                self.write(0, base)?;
            }
            Cpuid => return self.ask(Intrinsic::Cpuid, 32, [AX, cx], &[AX, bx, cx, dx]),
            Rdtsc => return self.ask(Intrinsic::Rdtsc, 32, [], &[AX, dx]),
            Rdtscp => return self.ask(Intrinsic::Rdtscp, 32, [], &[AX, dx, cx]),
            Xgetbv => return self.ask(Intrinsic::Xgetbv, 32, [cx], &[AX, dx]),
            Syscall if self.cpu.bits() == 64 => {
                let [r8, r9, r10, r11] = [8, 9, 10, 11].map(Slot::gpr);
                return self.ask(Intrinsic::Syscall, 64, [AX, di, si, dx, r10, r8, r9], &[AX, cx, r11]);
            }
            Int if vector == LINUX_SYSTEM_CALL => {
                return self.ask(Intrinsic::Int80, 32, [AX, bx, cx, dx, si, di, bp], &[AX]);
            }
            Int if TRAPPING_INTERRUPTS.contains(&vector) => return Ok(Control::Fault),
            Ud0 | Ud1 | Ud2 | Int1 | Int3 | Hlt => return Ok(Control::Fault),
            Into => {
                let overflow = self.flag(Flag::Overflow);
                return Ok(if self.decide(overflow)? { Control::Fault } else { Control::Next });
            }
            Bound => return self.check_bounds(),
            _ => return self.opaque(),
        }
        NEXT
    }

    /// `bound`.
    fn check_bounds(&mut self) -> Outcome {
        let (index, limits) = (self.read(0)?, self.read(1)?);
        let terms = self.terms();
        let [lowest, highest] = [0, index.width()].map(|low| terms.extract(limits, low, index.width()));
        let (below, above) = (terms.slt(index, lowest), terms.slt(highest, index));
        let is_outside = terms.or(below, above);
        Ok(if self.decide(is_outside)? { Control::Fault } else { Control::Next })
    }

    fn ask<const N: usize>(&mut self, intrinsic: Intrinsic, width: u8, inputs: [Slot; N], outputs: &[Slot]) -> Outcome {
        let arguments = inputs.map(|slot| self.register(slot, width));
        let results = self.machine.intrinsic(intrinsic, &arguments)?;
        for (&slot, mut result) in outputs.iter().zip(results) {
            if intrinsic == Intrinsic::Int80 {
                result = self.machine.terms().resize_signed(result, self.cpu.bits());
            }
            self.set_register(slot, result);
        }
        NEXT
    }
}
