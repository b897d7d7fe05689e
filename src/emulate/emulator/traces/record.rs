//! Runs a path on symbols while keeping each term's present value, so that recording it also runs it.

use super::super::{Detour, Emulator};
use super::Traces;
use crate::emulate::Memory;
use crate::ir::{Facts, Terms, Value};
use crate::x86::{Control, Cpu, Instruction, Interrupted, Slot};

/// A longer trace saves little more, and costs more to record and to replay.
const LONGEST: usize = 192;
/// A path that meets the head of another trace ends there, unless it is shorter than this.
const SHORTEST: usize = 24;
/// How many of the latest accesses a load is compared with.
const REMEMBERED: usize = 16;

/// The state at a point where a trace may be left.
#[derive(Clone)]
pub struct Exit {
    pub cpu: Cpu,
    pub target: Value,
    /// The instructions run up to there.
    pub steps: usize,
}

#[derive(Clone)]
pub enum Event {
    Load {
        address: Value,
        value: Value,
    },
    /// A load of what the trace has already loaded or stored.
    Reload(Value),
    Store {
        address: Value,
        value: Value,
    },
    /// The trace goes on only if the condition is as `expected`. The exit is added after the instruction.
    Guard {
        condition: Value,
        expected: bool,
        exit: Option<Box<Exit>>,
    },
}

#[derive(Clone)]
pub struct Recording {
    pub terms: Terms,
    pub start: Cpu,
    pub instructions: Vec<u32>,
    /// Each with the number of instructions before its own.
    pub events: Vec<(usize, Event)>,
    pub end: Exit,
}

/// Stands between the semantics and memory.
#[derive(Clone)]
pub struct Recorder {
    /// Of each term so far.
    bits: Vec<u64>,
    /// Those of the instruction now running.
    events: Vec<Event>,
    /// Addresses whose contents are known, with those contents.
    known: Vec<(Value, Value)>,
    /// Takes the way that the program does not, and touches no memory.
    is_contrary: bool,
}

impl Recorder {
    fn bits_of(&mut self, terms: &Terms, value: Value) -> u64 {
        let with = |bits: &[u64], value: Value| {
            value.like(value.term().map_or(0, |term| bits[term.index()])).plus(value.offset()).offset()
        };
        for node in terms.nodes_from(self.bits.len()) {
            self.bits.push(node.map_or(0, |node| node.fold(|operand| with(&self.bits, operand))));
        }
        with(&self.bits, value)
    }

    fn symbol(&mut self, terms: &mut Terms, present: Value) -> Value {
        self.bits_of(terms, present);
        self.bits.push(present.offset());
        terms.symbol(Facts::unknown(present.width()))
    }

    fn remember(&mut self, address: Value, value: Value) {
        if self.known.len() == REMEMBERED {
            self.known.remove(0);
        }
        self.known.push((address, value));
    }

    pub fn load(&mut self, terms: &mut Terms, memory: &mut Memory, address: Value, width: u8) -> Option<Value> {
        if self.is_contrary {
            return None;
        }
        if let Some(&(_, value)) = self.known.iter().find(|(own, value)| *own == address && value.width() >= width) {
            let value = terms.resize(value, width);
            self.events.push(Event::Reload(value));
            return Some(value);
        }
        let bits = memory.load(self.bits_of(terms, address), width / 8)?;
        let value = self.symbol(terms, Value::constant(bits, width));
        self.events.push(Event::Load { address, value });
        self.remember(address, value);
        Some(value)
    }

    pub fn store(&mut self, terms: &Terms, memory: &mut Memory, address: Value, value: Value) -> Option<()> {
        if self.is_contrary {
            return None;
        }
        memory.store(self.bits_of(terms, address), value.width() / 8, self.bits_of(terms, value))?;
        self.events.push(Event::Store { address, value });
        let ends_before = |(first, contents): (Value, Value), second: Value| {
            second.plus(first.offset().wrapping_neg()).offset() >= u64::from(contents.width() / 8)
        };
        self.known.retain(|&old| {
            old.0.base() == address.base() && ends_before(old, address) && ends_before((address, value), old.0)
        });
        self.remember(address, value);
        Some(())
    }

    pub fn decide(&mut self, terms: &Terms, condition: Value) -> bool {
        let expected = self.bits_of(terms, condition) != 0;
        if !condition.is_constant() {
            self.events.push(Event::Guard { condition, expected, exit: None });
        }
        expected != self.is_contrary
    }
}

impl Emulator {
    fn recorder(&mut self) -> Option<&mut Recorder> {
        if let Detour::Record(recorder) = self.bus.detour.as_deref_mut()? { Some(recorder) } else { None }
    }

    /// Runs on from the program counter, and gives what was run if that can be a trace.
    pub(super) fn record(&mut self, traces: &Traces) -> Option<Recording> {
        let first = self.blocks.get(&self.pc)?.instructions.start;
        if !self.decoded[first as usize].is_plain() {
            return None;
        }
        let mut recorder = Recorder { bits: Vec::new(), events: Vec::new(), known: Vec::new(), is_contrary: false };
        let (mut terms, mut start) = (Terms::default(), self.cpu.clone());
        for slot in Slot::all(start.bits()) {
            let present = self.cpu.get(&mut terms, slot);
            start.set(slot, recorder.symbol(&mut terms, present));
        }
        (self.bus.terms, self.bus.detour) = (terms, Some(Box::new(Detour::Record(recorder))));
        let end = Exit { cpu: start.clone(), target: Value::constant(self.pc, start.bits()), steps: 0 };
        let mut recording =
            Recording { terms: Terms::default(), start, instructions: Vec::new(), events: Vec::new(), end };
        self.follow(traces, &mut recording);

        recording.terms = std::mem::take(&mut self.bus.terms);
        let Detour::Record(mut recorder) = *self.bus.detour.take()? else { return None };
        self.cpu = recording.end.cpu.clone();
        self.cpu.map_values(|value| value.like(recorder.bits_of(&recording.terms, value)));
        // That passes over the slots of flags that are unbuilt, and no symbol may outlive its terms.
        let flags = self.cpu.lazy_flags();
        for slot in Slot::STATUS_FLAGS {
            if !self.cpu.stored(slot).is_constant() {
                self.set(slot, 0);
            }
        }
        self.cpu.set_lazy_flags(flags);
        self.pc = recorder.bits_of(&recording.terms, recording.end.target);
        self.steps += recording.end.steps as u64;
        (recording.end.steps > 0 && !self.bus.memory.code_changed).then_some(recording)
    }

    /// Goes only through blocks that have run before, so that new code and breakpoints are still reported.
    fn follow(&mut self, traces: &Traces, recording: &mut Recording) -> Option<()> {
        loop {
            let (address, length) = (recording.end.target.as_constant()?, recording.instructions.len());
            let meets_head =
                length > 0 && address == self.pc || length >= SHORTEST && traces.heads.contains_key(&address);
            if meets_head || length >= LONGEST || self.breakpoints.contains(&address) {
                return Some(());
            }
            for index in self.blocks.get(&address)?.instructions.clone() {
                let instruction = self.decoded[index as usize];
                self.follow_one(&instruction, recording)?;
                recording.instructions.push(index);
                if self.bus.memory.code_changed {
                    return None;
                } else if recording.end.target.as_constant() != Some(instruction.next()) {
                    break;
                }
            }
        }
    }

    fn follow_one(&mut self, instruction: &Instruction, recording: &mut Recording) -> Option<()> {
        let before = Some(recording.end.clone()).filter(|_| instruction.is_plain())?;
        let after = self.run_on_symbols(instruction, &before);
        let mut events = std::mem::take(&mut self.recorder()?.events);
        recording.end = after?;
        // A plain branch exits to its other side. Anything else leaves the whole instruction to the interpreter.
        let mut other_side = None;
        if let [Event::Guard { .. }] = events[..] {
            self.recorder()?.is_contrary = true;
            other_side = self.run_on_symbols(instruction, &before);
            self.recorder()?.is_contrary = false;
            self.recorder()?.events.clear();
        }
        for event in &mut events {
            if let Event::Guard { exit, .. } = event {
                *exit = Some(Box::new(other_side.take().unwrap_or_else(|| before.clone())));
            }
        }
        recording.events.extend(events.into_iter().map(|event| (before.steps, event)));
        Some(())
    }

    fn run_on_symbols(&mut self, instruction: &Instruction, before: &Exit) -> Option<Exit> {
        let mut cpu = before.cpu.clone();
        let target = match self.bus.execute(instruction, &mut cpu) {
            Ok(Control::Next) => before.target.like(instruction.next()),
            Ok(Control::Jump(target) | Control::Call(target) | Control::Return(target)) => target,
            Ok(_) | Err(Interrupted) => return None,
        };
        Some(Exit { target: self.bus.terms.resize(target, cpu.bits()), cpu, steps: before.steps + 1 })
    }
}
