//! The concrete machine: runs decoded blocks until something outside the program's own code is needed.

mod bus;
mod shadowed;
mod traces;

use super::Memory;
use super::shadow::Shadow;
use crate::effort::{self, Work};
use crate::ir::{Intrinsic, Value};
use crate::x86::{self, Control, Cpu, Instruction, Interrupted, LONGEST_INSTRUCTION, Slot};
use bus::{Bus, Detour};
use rustc_hash::FxHashMap;
use std::ops::Range;

const RECENT_BLOCKS: usize = 4096;
/// Recording and compiling a trace costs about as much as interpreting it this often.
const HOT: u32 = 64;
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

#[derive(Clone)]
pub struct Emulator {
    pub cpu: Cpu,
    pub pc: u64,
    /// Instructions run so far.
    pub steps: u64,
    /// In this range, a block that is about to run for the first time, or since code changed, acts as a breakpoint.
    pub reports_new_code: Range<u64>,
    pub shadow: Option<Box<Shadow>>,
    /// Those of the instructions that ran with terms.
    pub shadowed_steps: u64,
    /// Sorted.
    breakpoints: Vec<u64>,
    /// The breakpoint that was last reported, and that the next run therefore passes.
    reported: Option<u64>,
    blocks: FxHashMap<u64, Block>,
    /// Blocks that begin at no breakpoint, each at its address modulo the length.
    recent: Box<[(u64, Block); RECENT_BLOCKS]>,
    /// A block that has been entered this often starts a trace.
    hot: u32,
    traces: Option<Box<traces::Traces>>,
    decoded: Vec<Instruction>,
    bus: Bus,
}

#[derive(Clone)]
struct Block {
    /// Indexes of decoded instructions. An empty range is no block.
    instructions: Range<u32>,
    /// How often it has been entered. While it is among the recent ones, the count is kept there.
    heat: u32,
}

const NO_BLOCK: (u64, Block) = (0, Block { instructions: 0..0, heat: 0 });

impl Emulator {
    pub fn new(memory: Memory) -> Emulator {
        Emulator {
            cpu: Cpu::new(memory.image().bits()),
            pc: 0,
            steps: 0,
            reports_new_code: 0..0,
            shadow: None,
            shadowed_steps: 0,
            breakpoints: Vec::new(),
            reported: None,
            blocks: FxHashMap::default(),
            recent: Box::new([NO_BLOCK; RECENT_BLOCKS]),
            hot: HOT,
            traces: None,
            decoded: Vec::new(),
            bus: Bus::new(memory),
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

    pub fn remove_breakpoint(&mut self, address: u64) {
        self.breakpoints.retain(|&own| own != address);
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
        let before = self.steps;
        let halt = self.run_blocks(limit);
        effort::spend(Work::EmulatedInstruction, (self.steps - before) as usize);
        halt
    }

    fn run_blocks(&mut self, limit: u64) -> Halt {
        let mut passes_breakpoint = self.reported.take() == Some(self.pc);
        if self.shadow.is_some()
            && let Some(halt) = self.run_shadowed(limit, passes_breakpoint)
        {
            return halt;
        }
        while self.steps < limit {
            let passes_breakpoint = std::mem::take(&mut passes_breakpoint);
            let hot = self.hot;
            if self.recent_block().is_some_and(|block| block.heat >= hot) {
                let before = self.steps;
                self.run_hot(limit);
                // A block that only traces lead to must get its own turn at becoming one.
                if self.steps > before {
                    continue;
                }
            }
            let block = match self.recent_block() {
                Some(block) => {
                    block.heat = block.heat.saturating_add(1);
                    block.instructions.clone()
                }
                None => match self.find_block(passes_breakpoint) {
                    Ok(block) => block,
                    Err(halt) => return halt,
                },
            };
            if let Some(halt) = self.run_block(block) {
                return halt;
            }
        }
        Halt::OutOfSteps
    }

    /// The one at the program counter.
    #[inline(always)]
    fn recent_block(&mut self) -> Option<&mut Block> {
        let (address, block) = &mut self.recent[self.pc as usize % RECENT_BLOCKS];
        (*address == self.pc && !block.instructions.is_empty() && !self.bus.memory.code_changed).then_some(block)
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
                Ok(Control::Unsupported) => Halt::Unsupported(format!("`{}`", instruction.text())),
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
            let place = &mut self.recent[self.pc as usize % RECENT_BLOCKS];
            let (address, evicted) =
                std::mem::replace(place, (self.pc, Block { heat: block.heat.saturating_add(1), ..block.clone() }));
            if let Some(known) = self.blocks.get_mut(&address).filter(|_| !evicted.instructions.is_empty()) {
                known.heat = evicted.heat;
            }
        }
        Ok(block.instructions)
    }

    #[cold]
    fn decode_block(&mut self) -> Option<Block> {
        let memory = &mut self.bus.memory;
        if memory.code_changed || self.decoded.len() > MOST_DECODED {
            self.steps += STEPS_PER_PAGE_VISITED * memory.page_count() as u64;
            memory.forget_decoded();
            self.blocks.clear();
            self.recent.fill(NO_BLOCK);
            self.traces = None;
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
        let instructions = Some(first as u32..self.decoded.len() as u32).filter(|range| !range.is_empty())?;
        let block = Block { instructions, heat: 0 };
        self.blocks.insert(self.pc, block.clone());
        Some(block)
    }
}
