//! What Windows makes of each way in which the emulator halts.

use super::calls::Function;
use super::context::{SP, TRAP_FLAG};
use super::exceptions::*;
use super::{SYSTEM, dll};
use crate::emulate::{Access, Halt, Outcome, Process};
use crate::x86::{LONGEST_INSTRUCTION, Slot};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

/// The first parameter of an access violation.
const READING: u64 = 0;
const WRITING: u64 = 1;
const RUNNING: u64 = 8;

/// How a run ends when nothing handles an exception.
pub fn unhandled(code: u64, address: u64) -> Outcome {
    let (signal, what) = match code {
        ACCESS_VIOLATION | GUARD_PAGE => (11, "an access violation"),
        DIVIDE_BY_ZERO | INTEGER_OVERFLOW => (8, "a division fault"),
        ILLEGAL_INSTRUCTION | PRIVILEGED_INSTRUCTION => (4, "an illegal instruction"),
        BREAKPOINT | SINGLE_STEP => (5, "a breakpoint"),
        FAST_FAILURE => (6, "a fast failure"),
        _ => (6, "an exception"),
    };
    Outcome::Killed { signal, cause: format!("nothing handles {what} ({code:#x}) at {address:#x}") }
}

/// Gives `Some`, or diverts, if the run can go on.
pub fn deliver(process: &mut Process, halt: &Halt) -> Option<()> {
    let at = process.emulator.pc;
    if let Some(name) = process.windows.gate_at(at) {
        process.bind(at, &name);
        return Some(());
    }
    // A function that is run alone has no handlers.
    if !process.windows.is_started {
        return None;
    }
    match *halt {
        _ if process.memory().is_full() => process.fail("it uses more memory than the emulator allows"),
        Halt::Unmapped(address) => {
            let is_write = process.memory().last_fault.1 == Access::WRITE;
            process.raise_violation(if is_write { WRITING } else { READING }, address)
        }
        Halt::Outside => process.raise_violation(RUNNING, at),
        _ => process.raise_for_instruction(),
    };
    None
}

/// `syscall` takes the arguments of its function in ntdll, with the first in `r10`.
pub fn system_call(process: &mut Process, arguments: &[u64]) -> Option<u64> {
    let (number, ntdll) = (arguments[0] & 0xffff, process.windows.module_base("ntdll")?);
    let listed = || process.windows.gate_at(ntdll + dll::GATES + number.checked_sub(dll::OTHER_SYSTEM_CALLS)?);
    let name = dll::system_call_name(number).or_else(|| listed().map(|name| name.to_string()))?;
    let Some(function) = Function::find(SYSTEM, &name) else {
        return process.fail(format!("the system call {name} has no model"));
    };
    let first = process.emulator.get(Slot::gpr(10));
    process.emulator.set(Slot::CX, first);
    let result = function.apply(process);
    process.note_call(format!("{name}({first:#x}, ...)"), process.emulator.pc, result);
    result
}

impl Process {
    fn raise_violation(&mut self, kind: u64, address: u64) -> Option<u64> {
        // An access may fail in the second of its pages.
        let failed = self.memory().last_fault.0;
        let address = if kind != RUNNING && failed.wrapping_sub(address) < 16 { failed } else { address };
        let code = if self.disarm_guard(address) { GUARD_PAGE } else { ACCESS_VIOLATION };
        self.raise_exception([code, 0, self.emulator.pc], &[kind, address], self.capture())
    }

    fn instruction_at(&mut self, address: u64) -> Instruction {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = self.memory().peek(address, &mut bytes);
        Decoder::with_ip(self.abi.bits.into(), &bytes[..length], address, DecoderOptions::NONE).decode()
    }

    /// Does nothing for an instruction that would work, and that the emulator lacks.
    fn raise_for_instruction(&mut self) -> Option<u64> {
        use Mnemonic::*;
        let mut context = self.capture();
        let (at, instruction) = (context.pc, self.instruction_at(context.pc));
        let next = instruction.next_ip();
        let (code, pc, parameters): (_, _, &[u64]) = match (instruction.mnemonic(), instruction.immediate8()) {
            // The system steps back one byte, however long the instruction is.
            (Int3, _) | (Int, 3) => (BREAKPOINT, next - 1, &[0]),
            (Int, 0x2d) => (BREAKPOINT, next + 1, &[0]),
            (Int, 0x29) => return self.end(unhandled(FAST_FAILURE, at)),
            (Int, 0x2e) => return None,
            (Int, _) => (ACCESS_VIOLATION, at, &[READING, u64::MAX]),
            (Int1, _) => (SINGLE_STEP, next, &[]),
            (Into, _) => (INTEGER_OVERFLOW, next, &[]),
            (Div | Idiv, _) if self.divisor_is_zero(&instruction) => (DIVIDE_BY_ZERO, at, &[]),
            (Div | Idiv, _) => (INTEGER_OVERFLOW, at, &[]),
            (Aam, _) => (DIVIDE_BY_ZERO, at, &[]),
            (Popfd | Popfq, _) => {
                context.flags = self.load_word(context.registers[SP])?;
                context.registers[SP] += self.word();
                return self.go_on_in(&super::context::Context { pc: next, ..context });
            }
            (INVALID | Ud0 | Ud1 | Ud2 | Vmcall | Vmmcall, _) => (ILLEGAL_INSTRUCTION, at, &[]),
            _ if instruction.is_privileged() => (PRIVILEGED_INSTRUCTION, at, &[]),
            _ => return None,
        };
        context.pc = pc;
        self.raise_exception([code, 0, pc], parameters, context)
    }

    fn divisor_is_zero(&mut self, instruction: &Instruction) -> bool {
        let registers = self.capture().registers;
        let value_of = |register: iced_x86::Register| {
            let is_high = (iced_x86::Register::AH..=iced_x86::Register::BH).contains(&register);
            let whole = if register.is_gpr() { registers[register.full_register().number() % 16] } else { 0 };
            whole >> (8 * u8::from(is_high)) & crate::ir::mask(8 * register.size().min(8) as u8)
        };
        if instruction.op0_kind() == OpKind::Register {
            return value_of(instruction.op0_register()) == 0;
        }
        let address = instruction.virtual_address(0, 0, |register, _, _| Some(value_of(register)));
        address.and_then(|address| self.memory().load(address, instruction.memory_size().size() as u8)) == Some(0)
    }

    /// Runs one instruction with the trap flag set, and raises the exception that follows it.
    pub(super) fn single_step(&mut self) -> Option<u64> {
        let mut halt = self.emulator.step();
        if let Some(Halt::Asked(intrinsic, arguments)) = &halt {
            let results = self.answer(*intrinsic, arguments)?;
            self.emulator.answer(results);
            halt = self.emulator.step();
        }
        let mut context = self.capture();
        context.flags &= !TRAP_FLAG;
        match halt {
            // It halts in the same way when the run goes on.
            Some(_) => {
                self.install(&context);
                self.divert(context.pc)
            }
            None => self.raise_exception([SINGLE_STEP, 0, context.pc], &[], context),
        }
    }
}
