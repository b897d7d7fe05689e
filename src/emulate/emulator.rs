//! The concrete machine: runs decoded blocks until something outside the program's own code is needed.

use super::Memory;
use crate::ir::{Intrinsic, Terms, Value};
use crate::x86::{self, Control, Cpu, Instruction, Interrupted, LONGEST_INSTRUCTION, Machine, Slot};
use rustc_hash::FxHashMap;
use std::ops::Range;

const RECENT_BLOCKS: usize = 1024;
const LONGEST_BLOCK: usize = 64;
/// Past this many, the decoded instructions are dropped, to bound memory.
const MOST_DECODED: usize = 1 << 20;
/// Dropping the decoded instructions visits every page, and costs about this many steps for each.
const STEPS_PER_PAGE_VISITED: u64 = 16;

/// Why the emulator stopped, at [`Emulator::pc`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// There is no code here: an import, the caller, or a wild jump.
    Outside,
    Breakpoint,
    /// Give the results to [`Emulator::answer`], and run on.
    Asked(Intrinsic, Vec<u64>),
    Unmapped(u64),
    Fault {
        is_division: bool,
    },
    Unsupported(String),
    OutOfSteps,
}

pub struct Emulator {
    pub cpu: Cpu,
    pub pc: u64,
    /// Instructions run so far.
    pub steps: u64,
    /// In this range, a block that is about to run for the first time, or since code changed, acts as a breakpoint.
    pub reports_new_code: Range<u64>,
    /// Sorted.
    breakpoints: Vec<u64>,
    /// The breakpoint that was last reported, and that the next run therefore passes.
    reported: Option<u64>,
    blocks: FxHashMap<u64, Range<u32>>,
    /// Blocks that begin at no breakpoint, each at its address modulo the length. An empty range is no block.
    recent: Box<[(u64, Range<u32>); RECENT_BLOCKS]>,
    decoded: Vec<Instruction>,
    bus: Bus,
}

struct Bus {
    memory: Memory,
    /// Stays empty, since every value is a constant.
    terms: Terms,
    answer: Option<Vec<u64>>,
    halt: Halt,
}

impl Bus {
    #[cold]
    fn interrupt(&mut self, halt: Halt) -> Interrupted {
        self.halt = halt;
        Interrupted
    }
}

impl Machine for Bus {
    #[inline(always)]
    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    #[inline(always)]
    fn load(&mut self, address: Value, width: u8) -> Result<Value, Interrupted> {
        match self.memory.load(address.offset(), width / 8) {
            Some(bits) => Ok(Value::constant(bits, width)),
            None => Err(self.interrupt(Halt::Unmapped(address.offset()))),
        }
    }

    #[inline(always)]
    fn store(&mut self, address: Value, value: Value) -> Result<(), Interrupted> {
        let stored = self.memory.store(address.offset(), value.width() / 8, value.offset());
        stored.ok_or_else(|| self.interrupt(Halt::Unmapped(address.offset())))
    }

    fn decide(&mut self, condition: Value) -> Result<bool, Interrupted> {
        Ok(condition == Value::TRUE)
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Result<Vec<Value>, Interrupted> {
        let width = if intrinsic == Intrinsic::Syscall { 64 } else { 32 };
        match self.answer.take() {
            Some(results) => Ok(results.into_iter().map(|bits| Value::constant(bits, width)).collect()),
            None => Err(self.interrupt(Halt::Asked(intrinsic, arguments.iter().map(|value| value.offset()).collect()))),
        }
    }
}

impl Emulator {
    pub fn new(memory: Memory) -> Emulator {
        Emulator {
            cpu: Cpu::new(memory.image().bits()),
            pc: 0,
            steps: 0,
            reports_new_code: 0..0,
            breakpoints: Vec::new(),
            reported: None,
            blocks: FxHashMap::default(),
            recent: Box::new([const { (0, 0..0) }; RECENT_BLOCKS]),
            decoded: Vec::new(),
            bus: Bus { memory, terms: Terms::default(), answer: None, halt: Halt::Outside },
        }
    }

    pub fn memory(&mut self) -> &mut Memory {
        &mut self.bus.memory
    }

    pub fn add_breakpoint(&mut self, address: u64) {
        if let Err(index) = self.breakpoints.binary_search(&address) {
            self.breakpoints.insert(index, address);
            // A decoded block may run through it.
            self.bus.memory.code_changed |= !self.blocks.is_empty();
        }
    }

    pub fn breakpoints(&self) -> &[u64] {
        &self.breakpoints
    }

    pub fn get(&self, slot: Slot) -> u64 {
        self.cpu.stored(slot).offset()
    }

    pub fn set(&mut self, slot: Slot, bits: u64) {
        self.cpu.set(slot, Value::constant(bits, slot.width(self.cpu.bits())));
    }

    /// Continues elsewhere, with nothing left over from the last halt.
    pub fn jump(&mut self, address: u64) {
        (self.pc, self.reported, self.bus.answer) = (address, None, None);
    }

    /// The results of the instruction that halted with [`Halt::Asked`].
    pub fn answer(&mut self, results: Vec<u64>) {
        self.reported = Some(self.pc);
        self.bus.answer = Some(results);
    }

    /// Runs until a halt, or until about `limit` instructions have run in all.
    pub fn run(&mut self, limit: u64) -> Halt {
        let mut passes_breakpoint = self.reported.take() == Some(self.pc);
        while self.steps < limit {
            let (address, block) = self.recent[self.pc as usize % RECENT_BLOCKS].clone();
            let passes_breakpoint = std::mem::take(&mut passes_breakpoint);
            let block = if address == self.pc && !block.is_empty() && !self.bus.memory.code_changed {
                block
            } else {
                match self.find_block(passes_breakpoint) {
                    Ok(block) => block,
                    Err(halt) => return halt,
                }
            };
            if let Some(halt) = self.run_block(block) {
                return halt;
            }
        }
        Halt::OutOfSteps
    }

    /// Runs one instruction, even at a breakpoint.
    pub fn step(&mut self) -> Option<Halt> {
        self.find_block(true).map_or_else(Some, |block| self.run_block(block.start..block.start + 1))
    }

    #[inline(always)]
    fn run_block(&mut self, block: Range<u32>) -> Option<Halt> {
        let instructions = &self.decoded[block.start as usize..block.end as usize];
        let mut rest = instructions.iter();
        let (pc, halt) = loop {
            let instruction = rest.next()?;
            let halt = match x86::step(instruction, &mut self.cpu, &mut self.bus) {
                Ok(Control::Next) if rest.len() > 0 && !self.bus.memory.code_changed => continue,
                Ok(Control::Next) => break (instruction.next(), None),
                Ok(Control::Jump(target) | Control::Call(target) | Control::Return(target)) => {
                    break (target.offset(), None);
                }
                Ok(Control::Fault) => Halt::Fault { is_division: instruction.mnemonic().ends_with("div") },
                Ok(Control::Unsupported) => Halt::Unsupported(instruction.mnemonic()),
                Err(Interrupted) => self.bus.halt.clone(),
            };
            break (instruction.address(), Some(halt));
        };
        self.pc = pc;
        self.steps += (instructions.len() - rest.len()) as u64;
        halt
    }

    #[inline(never)]
    fn find_block(&mut self, passes_breakpoint: bool) -> Result<Range<u32>, Halt> {
        let is_breakpoint = self.breakpoints.binary_search(&self.pc).is_ok();
        if is_breakpoint && !passes_breakpoint {
            self.reported = Some(self.pc);
            return Err(Halt::Breakpoint);
        }
        let known = self.blocks.get(&self.pc).filter(|_| !self.bus.memory.code_changed).cloned();
        if known.is_none() && !passes_breakpoint && self.reports_new_code.contains(&self.pc) {
            self.reported = Some(self.pc);
            return Err(Halt::Breakpoint);
        }
        let block = known.or_else(|| self.decode_block()).ok_or(Halt::Outside)?;
        if !is_breakpoint {
            self.recent[self.pc as usize % RECENT_BLOCKS] = (self.pc, block.clone());
        }
        Ok(block)
    }

    #[cold]
    fn decode_block(&mut self) -> Option<Range<u32>> {
        let memory = &mut self.bus.memory;
        if memory.code_changed || self.decoded.len() > MOST_DECODED {
            self.steps += STEPS_PER_PAGE_VISITED * memory.page_count() as u64;
            memory.forget_decoded();
            self.blocks.clear();
            self.recent.fill((0, 0..0));
            self.decoded.clear();
        }
        let (first, mut address) = (self.decoded.len(), self.pc);
        while memory.holds_code(address) {
            let mut bytes = [0; LONGEST_INSTRUCTION];
            let length = memory.fetch(address, &mut bytes);
            let instruction = x86::decode(&bytes[..length], address, self.cpu.bits());
            memory.mark_decoded(address, instruction.bytes().len() as u64);
            self.decoded.push(instruction);
            address = instruction.next();
            let is_full = self.decoded.len() - first == LONGEST_BLOCK;
            if instruction.ends_run() || is_full || self.breakpoints.contains(&address) {
                break;
            }
        }
        let block = Some(first as u32..self.decoded.len() as u32).filter(|block| !block.is_empty())?;
        self.blocks.insert(self.pc, block.clone());
        Some(block)
    }
}
