//! What the semantics of instructions see of the emulator.

use super::Halt;
use super::traces::Recorder;
use crate::emulate::Memory;
use crate::emulate::shadow::Shadow;
use crate::ir::{Intrinsic, Terms, Value};
use crate::x86::{self, Control, Cpu, Instruction, Interrupted, Machine};

#[derive(Clone)]
pub struct Bus {
    pub memory: Memory,
    /// Empty unless a trace is being recorded or a shadow is lent, since every other value is a constant.
    pub terms: Terms,
    pub answer: Option<Vec<u64>>,
    pub halt: Halt,
    pub detour: Option<Box<Detour>>,
}

/// What stands in memory's place. These are not machines of their own, as each would compile the semantics again.
#[derive(Clone)]
pub enum Detour {
    Record(Recorder),
    /// The values to load, the next one last. Stores are skipped.
    Replay(Vec<u64>),
    Shadow(Box<Shadow>),
}

impl Bus {
    pub fn new(memory: Memory) -> Bus {
        Bus { memory, terms: Terms::default(), answer: None, halt: Halt::Outside, detour: None }
    }

    /// For where speed matters less than size.
    #[inline(never)]
    pub fn execute(&mut self, instruction: &Instruction, cpu: &mut Cpu) -> Result<Control, Interrupted> {
        x86::step_in_any_form(instruction, cpu, self)
    }

    /// The bus holds the shadow's terms until it is taken back.
    pub fn lend(&mut self, mut shadow: Box<Shadow>) {
        std::mem::swap(&mut self.terms, &mut shadow.terms);
        self.detour = Some(Box::new(Detour::Shadow(shadow)));
    }

    pub fn take_back(&mut self) -> Box<Shadow> {
        let Some(Detour::Shadow(mut shadow)) = self.detour.take().map(|detour| *detour) else {
            unreachable!("a shadow was lent")
        };
        std::mem::swap(&mut self.terms, &mut shadow.terms);
        shadow
    }

    pub fn with_shadow<T>(&mut self, work: impl FnOnce(&mut Shadow, &mut Memory) -> T) -> T {
        let Some(Detour::Shadow(shadow)) = self.detour.as_deref_mut() else { unreachable!("a shadow was lent") };
        std::mem::swap(&mut self.terms, &mut shadow.terms);
        let result = work(shadow, &mut self.memory);
        std::mem::swap(&mut self.terms, &mut shadow.terms);
        result
    }

    #[cold]
    fn interrupt(&mut self, halt: Halt) -> Interrupted {
        self.halt = halt;
        Interrupted
    }

    #[cold]
    fn load_by_detour(&mut self, address: Value, width: u8) -> Option<Value> {
        match self.detour.as_deref_mut()? {
            Detour::Record(recorder) => recorder.load(&mut self.terms, &mut self.memory, address, width),
            Detour::Replay(values) => Some(Value::constant(values.pop()?, width)),
            Detour::Shadow(shadow) if !shadow.concerns(address, width) => {
                Some(Value::constant(self.memory.load(address.offset(), width / 8)?, width))
            }
            Detour::Shadow(_) => self.with_shadow(|shadow, memory| shadow.load(memory, address, width)),
        }
    }

    #[cold]
    fn store_by_detour(&mut self, address: Value, value: Value) -> Option<()> {
        match self.detour.as_deref_mut()? {
            Detour::Record(recorder) => recorder.store(&self.terms, &mut self.memory, address, value),
            Detour::Replay(_) => Some(()),
            Detour::Shadow(shadow) if value.is_constant() && !shadow.concerns(address, value.width()) => {
                self.memory.store(address.offset(), value.width() / 8, value.offset())
            }
            Detour::Shadow(_) => self.with_shadow(|shadow, memory| shadow.store(memory, address, value)),
        }
    }
}

impl Machine for Bus {
    #[inline(always)]
    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    #[inline(always)]
    fn load(&mut self, address: Value, width: u8) -> Result<Value, Interrupted> {
        if self.detour.is_some() {
            return self.load_by_detour(address, width).ok_or(Interrupted);
        }
        match self.memory.load(address.offset(), width / 8) {
            Some(bits) => Ok(Value::constant(bits, width)),
            None => Err(self.interrupt(Halt::Unmapped(address.offset()))),
        }
    }

    #[inline(always)]
    fn store(&mut self, address: Value, value: Value) -> Result<(), Interrupted> {
        if self.detour.is_some() {
            return self.store_by_detour(address, value).ok_or(Interrupted);
        }
        let stored = self.memory.store(address.offset(), value.width() / 8, value.offset());
        stored.ok_or_else(|| self.interrupt(Halt::Unmapped(address.offset())))
    }

    fn decide(&mut self, condition: Value) -> Result<bool, Interrupted> {
        match self.detour.as_deref_mut() {
            Some(Detour::Record(recorder)) => Ok(recorder.decide(&self.terms, condition)),
            Some(Detour::Shadow(_)) => Ok(self.with_shadow(|shadow, _| shadow.decide(condition))),
            _ => Ok(condition == Value::TRUE),
        }
    }

    fn presume(&mut self, is_usual: impl FnOnce(&mut Terms) -> Value) -> Result<(), Interrupted> {
        if matches!(self.detour.as_deref(), None | Some(Detour::Replay(_))) {
            return Ok(());
        }
        let is_usual = is_usual(&mut self.terms);
        if self.decide(is_usual)? { Ok(()) } else { Err(Interrupted) }
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Result<Vec<Value>, Interrupted> {
        let width = if intrinsic == Intrinsic::Syscall { 64 } else { 32 };
        match self.answer.take() {
            Some(results) => Ok(results.into_iter().map(|bits| Value::constant(bits, width)).collect()),
            None => Err(self.interrupt(Halt::Asked(intrinsic, arguments.iter().map(|value| value.offset()).collect()))),
        }
    }
}
