//! A short look at what code does with an address that it has taken.
//!
//! The look follows every branch, and keeps the registers and frame slots that hold the address or something made
//! from it. A path ends when none is left. Whatever the look cannot follow counts as an escape.

use super::code::{Code, stack_change, target};
use crate::image::System;
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashSet;

/// The most instructions of one look.
const LONGEST_LOOK: usize = 4096;
/// The most calls that a look goes down through.
const DEEPEST_LOOK: usize = 4;
/// How many words above the stack pointer may be arguments.
const STACK_ARGUMENTS: i64 = 16;
const SYSTEM_V_ARGUMENTS: &[Register] =
    &[Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
const WINDOWS_ARGUMENTS: &[Register] = &[Register::RCX, Register::RDX, Register::R8, Register::R9];
/// How the names end of the library functions that only read an argument, but return a pointer into it.
const SEARCHES: [&str; 7] = ["chr", "chrnul", "str", "pbrk", "memmem", "bsearch", "basename"];

/// With no field set, the address is only read through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fate {
    /// The instructions that write through it.
    pub writes: Vec<u64>,
    /// The imports that may get it. A register left over from earlier counts, so `argument` may be past the last.
    pub imports: Vec<Handover>,
    /// It is stored, returned or given to unknown code, or the look gave up.
    pub escapes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handover {
    pub import: String,
    /// Counted from zero, in words.
    pub argument: usize,
}

/// A word of the frame: its offset from the frame pointer, or from where the stack pointer first was.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Slot {
    Frame(i64),
    Stack(i64),
    /// As `Stack`, but pushed, so that it lasts only until the next call.
    Pushed(i64),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Path {
    at: u64,
    /// A bit for each general and vector register.
    registers: u64,
    /// Sorted.
    slots: Vec<Slot>,
    stack: i64,
    /// In a callee, the stack pointer at which the frame pointer was set.
    frame: Option<i64>,
    /// In a callee that the look has entered, where to go on afterwards.
    caller: Option<Box<Path>>,
}

struct Look<'a> {
    code: &'a Code,
    is_known: &'a dyn Fn(u64) -> bool,
    info: InstructionInfoFactory,
    fate: Fate,
    waiting: Vec<Path>,
    /// The slots that the address was stored in, and those that were then loaded or handed over.
    stored: FxHashSet<Slot>,
    loaded: FxHashSet<Slot>,
}

fn bit(register: Register) -> u64 {
    match register.full_register() {
        whole if whole.is_gpr() => 1 << whole.number(),
        whole if whole.is_zmm() => 1 << (16 + whole.number()),
        _ => 0,
    }
}

fn reads(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

pub fn follow(code: &Code, at: u64, is_known: &dyn Fn(u64) -> bool) -> Fate {
    let (info, fate, waiting) = (InstructionInfoFactory::new(), Fate::default(), vec![Path { at, ..Path::default() }]);
    let mut look = Look { code, is_known, info, fate, waiting, stored: <_>::default(), loaded: <_>::default() };
    let mut seen = FxHashSet::default();
    while let Some(path) = look.waiting.pop() {
        let is_first = seen.is_empty();
        if (is_first || path.registers != 0 || !path.slots.is_empty()) && seen.insert(path.clone()) {
            let Some(instruction) = code.instruction_at(path.at).filter(|_| seen.len() < LONGEST_LOOK) else {
                look.fate.escapes = true;
                break;
            };
            look.step(path, &instruction, is_first);
        }
    }
    // What this code never loads again is there for other code, which has the frame's address.
    look.fate.escapes |= !look.stored.is_subset(&look.loaded);
    look.fate.writes.sort_unstable();
    look.fate.writes.dedup();
    look.fate
}

impl Path {
    fn depth(&self) -> usize {
        self.caller.as_ref().map_or(0, |caller| caller.depth() + 1)
    }

    fn holds(&self, register: Register) -> bool {
        self.registers & bit(register) != 0
    }

    fn holding(&self, slot: Slot) -> Option<Slot> {
        let is_same =
            |held: &Slot| *held == slot || matches!((*held, slot), (Slot::Pushed(a), Slot::Stack(b)) if a == b);
        self.slots.iter().copied().find(is_same)
    }

    /// Whether `slot` is at or above `start`, with no return address between them.
    fn reaches(&self, start: Slot, slot: Slot) -> bool {
        match (start, slot) {
            (Slot::Frame(start), Slot::Frame(slot)) => start <= slot,
            (Slot::Stack(start), Slot::Stack(slot) | Slot::Pushed(slot)) => {
                start <= slot && (self.caller.is_none() || start > 0 || slot < 0)
            }
            _ => false,
        }
    }

    /// The slot at the fixed part of an operand's address.
    fn slot_of(&self, instruction: &Instruction) -> Option<Slot> {
        let offset = i64::from(instruction.memory_displacement32() as i32);
        match (instruction.memory_base().full_register(), self.frame) {
            (Register::RSP, _) => Some(Slot::Stack(self.stack + offset)),
            (Register::RBP, _) if self.holds(Register::RBP) => None,
            (Register::RBP, Some(frame)) => Some(Slot::Stack(frame + offset)),
            // The function's own variables lie below a frame pointer. With none, the register may point anywhere.
            (Register::RBP, None) => (offset < 0).then_some(Slot::Frame(offset)),
            _ => None,
        }
    }
}

impl Look<'_> {
    fn step(&mut self, mut path: Path, instruction: &Instruction, is_source: bool) {
        path.at = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Call if target(instruction) == Some(path.at) => path.stack -= i64::from(self.code.word()),
            FlowControl::Call | FlowControl::IndirectCall => return self.call(path, instruction),
            FlowControl::Return => return self.leave(path),
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                if let Some(import) = self.code.import_reached(instruction) {
                    path.stack += i64::from(self.code.word());
                    return self.hand_over(&mut path, &import.name);
                }
                match target(instruction) {
                    Some(to) if (self.is_known)(to) => return,
                    Some(to) => path.at = to,
                    None => return self.fate.escapes = true,
                }
            }
            FlowControl::ConditionalBranch => {
                self.waiting.push(Path { at: instruction.near_branch_target(), ..path.clone() });
            }
            FlowControl::Exception => return,
            FlowControl::Interrupt => return self.fate.escapes = true,
            _ => self.move_data(&mut path, instruction, is_source),
        }
        self.waiting.push(path);
    }

    fn move_data(&mut self, path: &mut Path, instruction: &Instruction, is_source: bool) {
        let info = self.info.info(instruction);
        let is_plain = instruction.memory_index() == Register::None;
        let slot = match instruction.mnemonic() {
            Mnemonic::Pop => Some(Slot::Stack(path.stack)),
            _ => path.slot_of(instruction),
        };
        // Whether the value that the instruction computes comes from the address.
        let (mut carries, mut stores) = (is_source, false);
        for operand in 0..instruction.op_count() {
            let access = info.op_access(operand);
            match instruction.op_kind(operand) {
                OpKind::Register => carries |= reads(access) && path.holds(instruction.op_register(operand)),
                OpKind::Memory if instruction.mnemonic() == Mnemonic::Lea => {
                    carries |= path.holds(instruction.memory_base()) || path.holds(instruction.memory_index());
                }
                _ => {}
            }
        }
        for used in info.used_memory() {
            if writes(used.access()) && (path.holds(used.base()) || path.holds(used.index())) {
                self.fate.writes.push(instruction.ip());
            }
            stores |= writes(used.access());
            if reads(used.access())
                && let Some(held) = slot.and_then(|slot| path.holding(slot))
            {
                self.loaded.insert(held);
                carries = true;
            }
        }
        let is_copy_of = |register| {
            instruction.mnemonic() == Mnemonic::Mov && instruction.op1_register().full_register() == register
        };
        if is_copy_of(Register::RSP) && instruction.op0_register().full_register() == Register::RBP {
            path.frame = Some(path.stack);
        } else if is_copy_of(Register::RSP) || (instruction.mnemonic() == Mnemonic::Lea && slot.is_some()) {
            // The address of a struct reaches the fields above it.
            let lowest = slot.unwrap_or(Slot::Stack(path.stack));
            self.fate.escapes |= path.slots.iter().any(|&held| path.reaches(lowest, held));
        }
        for used in info.used_registers().iter().filter(|used| used.register().full_register() != Register::RSP) {
            let is_operand =
                (0..instruction.op_count()).any(|it| bit(instruction.op_register(it)) == bit(used.register()));
            if writes(used.access()) && carries && (is_operand || !stores) {
                path.registers |= bit(used.register());
            } else if used.access() == OpAccess::Write {
                path.registers &= !bit(used.register());
            }
        }
        path.stack += stack_change(instruction);
        let destination = match instruction.mnemonic() {
            Mnemonic::Push => Some(Slot::Pushed(path.stack)),
            Mnemonic::Pop => None,
            _ => slot.filter(|_| is_plain),
        };
        match destination {
            _ if !stores => {}
            Some(slot) => {
                let old = path.holding(slot);
                path.slots.retain(|&held| Some(held) != old);
                if carries {
                    let slot = old.unwrap_or(slot);
                    path.slots.insert(path.slots.partition_point(|&held| held < slot), slot);
                    self.stored.insert(slot);
                }
            }
            None => self.fate.escapes |= carries,
        }
    }

    fn call(&mut self, mut path: Path, instruction: &Instruction) {
        let callee = target(instruction);
        if let Some(import) = self.code.import_reached(instruction) {
            self.hand_over(&mut path, &import.name);
            return self.waiting.push(path);
        }
        let arguments = self.stack_arguments(&path);
        let mut registers = path.registers;
        if self.code.word() == 8 {
            registers &= self.argument_registers().iter().map(|&register| bit(register)).sum::<u64>();
        } else {
            registers &= bit(Register::EAX) | bit(Register::ECX) | bit(Register::EDX);
        }
        path.slots.retain(|slot| !matches!(slot, Slot::Pushed(_)));
        // A compiler may keep values in any register that it knows its own callee to leave alone.
        path.registers &= !bit(Register::RAX);
        match callee {
            _ if registers == 0 && arguments.is_empty() => {}
            Some(callee) if (self.is_known)(callee) => {}
            Some(_) if path.depth() == DEEPEST_LOOK => self.fate.escapes = true,
            Some(at) => {
                let word = i64::from(self.code.word());
                let slots = arguments.iter().map(|&index| Slot::Stack((index as i64 + 1) * word)).collect();
                let caller = Some(Box::new(path.clone()));
                self.waiting.push(Path { at, registers, slots, caller, ..Path::default() });
            }
            None => self.fate.escapes = true,
        }
        self.waiting.push(path);
    }

    /// A callee that returns the address gives it back to the code after its call.
    fn leave(&mut self, path: Path) {
        if path.holds(Register::RAX) {
            match path.caller {
                Some(caller) => self.waiting.push(Path { registers: caller.registers | bit(Register::RAX), ..*caller }),
                None => self.fate.escapes = true,
            }
        }
    }

    fn hand_over(&mut self, path: &mut Path, import: &str) {
        let registers = self.argument_registers();
        let in_registers = (0..registers.len()).filter(|&index| path.holds(registers[index]));
        // Windows leaves room on the stack for the arguments in registers.
        let first = if registers == SYSTEM_V_ARGUMENTS { registers.len() } else { 0 };
        let arguments: Vec<_> = in_registers.chain(self.stack_arguments(path).iter().map(|it| first + it)).collect();
        for &argument in &arguments {
            let handover = Handover { import: import.to_owned(), argument };
            if !self.fate.imports.contains(&handover) {
                self.fate.imports.push(handover);
            }
        }
        let scratch = [Register::RAX, Register::RCX, Register::RDX, Register::R10, Register::R11];
        path.registers &= !scratch.iter().chain(registers).fold(0, |bits, &register| bits | bit(register));
        path.slots.retain(|slot| !matches!(slot, Slot::Pushed(_)));
        if !arguments.is_empty() && SEARCHES.iter().any(|ending| import.ends_with(ending)) {
            path.registers |= bit(Register::RAX);
        }
    }

    fn argument_registers(&self) -> &'static [Register] {
        match (self.code.word(), self.code.image.system()) {
            (4, _) => &[],
            (_, System::Windows) => WINDOWS_ARGUMENTS,
            _ => SYSTEM_V_ARGUMENTS,
        }
    }

    /// Which words above the stack pointer hold the address.
    fn stack_arguments(&mut self, path: &Path) -> Vec<usize> {
        let word = i64::from(self.code.word());
        let held = (0..STACK_ARGUMENTS).filter_map(|it| Some((it, path.holding(Slot::Stack(path.stack + it * word))?)));
        let held = held.filter(|&(_, slot)| path.reaches(Slot::Stack(path.stack), slot));
        held.map(|(index, slot)| {
            self.loaded.insert(slot);
            index as usize
        })
        .collect()
    }
}
