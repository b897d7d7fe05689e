//! Finds `main` in a program with no symbols, from how the C library's start-up code calls it.

use crate::xref::code::{Code, never_falls_through, stack_change, target};
use crate::{Format, Image};
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashMap;

/// Start-up code hands `main` over within a few dozen instructions.
const LONGEST_HANDOVER: usize = 128;
/// The instructions of the start-up function that calls `main`, and how many calls away from the entry it may be.
const LONGEST_CALLER: usize = 400;
const DEEPEST_CALLER: usize = 3;
const MOST_CALLERS: usize = 16;

pub fn find(image: &Image) -> Option<(&'static str, u64)> {
    let entry = image.entry().or(image.listed().dumped_entry)?;
    let code = Code::new(image.clone());
    match image.format() {
        Format::Elf => Some(("main", handed_over(&code, entry)?.0)),
        Format::Pe if !image.listed().is_library => called(&code, entry),
        _ => None,
    }
}

/// The function of a static C library that is handed `main`.
pub fn library_start(image: &Image) -> Option<u64> {
    handed_over(&Code::new(image.clone()), image.entry()?)?.1
}

/// Where a value came from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Constant(u64),
    /// A load of this many bytes from memory that is not the stack.
    Loaded(usize),
    /// The result of a call.
    Returned,
    Unknown,
}

/// Registers and stack words along straight code.
struct Values<'a> {
    code: &'a Code,
    info: InstructionInfoFactory,
    registers: FxHashMap<Register, Origin>,
    stack: FxHashMap<i64, Origin>,
    top: i64,
}

impl Values<'_> {
    fn new(code: &Code) -> Values<'_> {
        Values { code, info: InstructionInfoFactory::new(), registers: <_>::default(), stack: <_>::default(), top: 0 }
    }

    fn register(&self, register: Register) -> Origin {
        self.registers.get(&register.full_register()).copied().unwrap_or(Origin::Unknown)
    }

    fn stacked(&self, offset: i64) -> Origin {
        self.stack.get(&(self.top + offset)).copied().unwrap_or(Origin::Unknown)
    }

    /// In 32-bit code, as a call is about to be made.
    fn argument(&self, index: usize, registers: &[Register]) -> Origin {
        if self.code.word() == 4 { self.stacked(4 * index as i64) } else { self.register(registers[index]) }
    }

    fn wrapped(&self, value: u64) -> u64 {
        value & (u64::MAX >> (64 - self.code.image.bits()))
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let base = match (instruction.memory_base(), self.register(instruction.memory_base())) {
            _ if instruction.memory_index() != Register::None => return None,
            (Register::None | Register::RIP, _) => 0,
            (_, Origin::Constant(base)) => base,
            _ => return None,
        };
        Some(self.wrapped(base.wrapping_add(instruction.memory_displacement64())))
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Origin {
        let image = &self.code.image;
        match instruction.op_kind(index) {
            OpKind::Register => self.register(instruction.op_register(index)),
            OpKind::Memory if let Some(offset) = stack_offset(instruction) => self.stacked(offset),
            OpKind::Memory => {
                let fixed = self.address(instruction).filter(|&slot| !image.is_writable(slot));
                let value = fixed.and_then(|slot| image.read(slot, self.code.word()));
                value.map_or(Origin::Loaded(instruction.memory_size().size()), Origin::Constant)
            }
            _ => instruction.try_immediate(index).map_or(Origin::Unknown, |it| Origin::Constant(self.wrapped(it))),
        }
    }

    fn push(&mut self, value: Origin) {
        self.top -= i64::from(self.code.word());
        self.stack.insert(self.top, value);
    }

    fn step(&mut self, instruction: &Instruction) {
        let value = match instruction.mnemonic() {
            Mnemonic::Push => return self.push(self.operand(instruction, 0)),
            Mnemonic::Pop => self.stacked(0),
            Mnemonic::Mov => self.operand(instruction, 1),
            Mnemonic::Lea => self.address(instruction).map_or(Origin::Unknown, Origin::Constant),
            Mnemonic::Xor if instruction.op0_register() == instruction.op1_register() => Origin::Constant(0),
            Mnemonic::Add => match (self.operand(instruction, 0), self.operand(instruction, 1)) {
                (Origin::Constant(a), Origin::Constant(b)) => Origin::Constant(self.wrapped(a.wrapping_add(b))),
                _ => Origin::Unknown,
            },
            _ => Origin::Unknown,
        };
        let info = self.info.info(instruction);
        if matches!(info.op0_access(), OpAccess::Write | OpAccess::ReadWrite) {
            match (instruction.op0_kind(), stack_offset(instruction)) {
                (OpKind::Register, _) => _ = self.registers.insert(instruction.op0_register().full_register(), value),
                (_, Some(offset)) => _ = self.stack.insert(self.top + offset, value),
                _ => {}
            }
        }
        self.top += stack_change(instruction);
    }

    fn forget_for_call(&mut self) {
        use Register::*;
        self.registers.retain(|register, _| ![RCX, RDX, R8, R9, R10, R11].contains(register));
        self.registers.insert(RAX, Origin::Returned);
        self.stack.clear();
    }
}

fn stack_offset(instruction: &Instruction) -> Option<i64> {
    (instruction.memory_base().full_register() == Register::RSP)
        .then(|| (instruction.memory_displacement32() as i32).into())
}

/// On Linux, the entry point passes `main` to the C library as its first argument. Gives it, and the function that takes
/// it if that is in the file.
fn handed_over(code: &Code, mut at: u64) -> Option<(u64, Option<u64>)> {
    let mut values = Values::new(code);
    for _ in 0..LONGEST_HANDOVER {
        let instruction = code.instruction_at(at)?;
        at = instruction.next_ip();
        let is_call = instruction.mnemonic() == Mnemonic::Call;
        if is_call || instruction.mnemonic() == Mnemonic::Jmp {
            let import = code.import_reached(&instruction);
            if let Origin::Constant(main) = values.argument(0, &[Register::RDI])
                && code.contains(main)
                && import.is_none_or(|import| import.name.ends_with("_main"))
                // The count of arguments comes next, which the kernel left on the stack.
                && !matches!(values.argument(1, &[Register::RDI, Register::RSI]), Origin::Constant(_))
            {
                return Some((main, target(&instruction).filter(|_| import.is_none())));
            }
            if is_call {
                values.push(Origin::Constant(at));
            }
            at = target(&instruction)?;
        } else if instruction.mnemonic() == Mnemonic::Ret {
            let Origin::Constant(back) = values.stacked(0) else { return None };
            values.step(&instruction);
            at = back;
        } else {
            values.step(&instruction);
        }
    }
    None
}

/// On Windows, start-up code calls `main` itself. Only one call may look like it.
fn called(code: &Code, entry: u64) -> Option<(&'static str, u64)> {
    let (mut callers, mut next) = (vec![(entry, 0)], 0);
    while let Some(&(start, depth)) = callers.get(next).filter(|_| next < MOST_CALLERS) {
        let (mut values, mut furthest, mut found) = (Values::new(code), start, Vec::new());
        for instruction in code.sweep(&(start..u64::MAX)).take(LONGEST_CALLER) {
            let to = target(&instruction);
            let is_near = to.is_some_and(|to| to.wrapping_sub(start) < 4 * LONGEST_CALLER as u64);
            let leaves = instruction.is_jmp_short_or_near() && instruction.ip() >= furthest;
            if (instruction.is_call_near() || leaves) && depth < DEEPEST_CALLER {
                let is_new = |to: &u64| code.contains(*to) && callers.iter().all(|(start, _)| start != to);
                callers.extend(to.filter(is_new).map(|to| (to, depth + 1)));
            }
            if instruction.mnemonic() == Mnemonic::Call {
                let is_own = code.import_reached(&instruction).is_none() && keeps_result(code, &instruction);
                found.extend(name_for(&values).zip(to).filter(|_| is_own));
                values.forget_for_call();
                continue;
            }
            values.step(&instruction);
            furthest = furthest.max(to.filter(|_| is_near && !leaves).unwrap_or(0));
            if never_falls_through(&instruction) && instruction.ip() >= furthest {
                break;
            }
        }
        match found[..] {
            [] => next += 1,
            [(name, main)] => return Some((name, main)),
            _ => return None,
        }
    }
    None
}

/// What a function is, that is called with the arguments now in place.
fn name_for(values: &Values) -> Option<&'static str> {
    let is_list = |origin| origin == Origin::Returned || origin == Origin::Loaded(values.code.word().into());
    match [0, 1, 2].map(|index| values.argument(index, &[Register::RCX, Register::RDX, Register::R8])) {
        [Origin::Loaded(4), arguments, environment] if is_list(arguments) && is_list(environment) => Some("main"),
        [Origin::Constant(module), Origin::Constant(0), line]
            if module == values.code.image.base() && is_list(line) =>
        {
            Some("WinMain")
        }
        _ => None,
    }
}

/// The result of `main` is put by, for `exit`.
fn keeps_result(code: &Code, call: &Instruction) -> bool {
    let mut after = code.sweep(&(call.next_ip()..u64::MAX)).take(4);
    after.any(|it| it.mnemonic() == Mnemonic::Mov && it.op1_register() == Register::EAX)
}
