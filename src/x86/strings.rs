//! String instructions. With `rep`, each step is one round, and then a jump back to the instruction itself.

use super::cpu::Slot;
use super::decode::Repeat;
use super::flags::{Source, is_zero};
use super::operands::{Execution, NEXT, Outcome, in_segment};
use super::{Control, Interrupted, Machine};
use crate::ir::{Op, Value};
use iced_x86::Mnemonic;

impl<M: Machine> Execution<'_, M> {
    #[inline(never)]
    pub fn string(mut self) -> Outcome {
        use Mnemonic::*;
        let (repeat, width) = (self.instruction.repeat, self.operand(0).width);
        let count = self.register(Slot::CX, self.instruction.memory.width);
        if repeat != Repeat::Once {
            let done = is_zero(self.terms(), count);
            if self.decide(done)? {
                return NEXT;
            }
        }
        let (moved, again): (&[Slot], bool) = match self.instruction.name {
            Movsb | Movsw | Movsd | Movsq => {
                let (item, target) = (self.load_item(Slot::SI, width)?, self.item_address(Slot::DI));
                self.machine.store(target, item)?;
                (&[Slot::SI, Slot::DI], true)
            }
            Stosb | Stosw | Stosd | Stosq => {
                let (item, target) = (self.register(Slot::AX, width), self.item_address(Slot::DI));
                self.machine.store(target, item)?;
                (&[Slot::DI], true)
            }
            Lodsb | Lodsw | Lodsd | Lodsq => {
                let item = self.load_item(Slot::SI, width)?;
                self.set_register(Slot::AX, item);
                (&[Slot::SI], true)
            }
            Cmpsb | Cmpsw | Cmpsd | Cmpsq => {
                let item = self.load_item(Slot::SI, width)?;
                (&[Slot::SI, Slot::DI], self.compare_with_item(item)?)
            }
            Scasb | Scasw | Scasd | Scasq => {
                let wanted = self.register(Slot::AX, width);
                (&[Slot::DI], self.compare_with_item(wanted)?)
            }
            _ => return Ok(Control::Unsupported),
        };

        let size = u64::from(width / 8);
        let backwards = self.cpu.stored(Slot::DF);
        let stride = self.terms().select(backwards, count.like(size.wrapping_neg()), count.like(size));
        for &slot in moved {
            let pointer = self.register(slot, count.width());
            let advanced = self.terms().add(pointer, stride);
            self.set_register(slot, advanced);
        }
        if repeat == Repeat::Once {
            return NEXT;
        }
        self.set_register(Slot::CX, count.plus(u64::MAX));
        let goes_round = again && count != count.like(1);
        Ok(if goes_round { Control::Jump(self.pointer(self.instruction.address())) } else { Control::Next })
    }

    /// A segment prefix applies to the source alone.
    fn item_address(&mut self, pointer: Slot) -> Value {
        let memory = &self.instruction.memory;
        let offset = self.register(pointer, memory.width);
        in_segment(
            self.machine.terms(),
            self.cpu,
            if pointer == Slot::SI { memory.segment } else { Slot::ZERO },
            offset,
        )
    }

    fn load_item(&mut self, pointer: Slot, width: u8) -> Result<Value, Interrupted> {
        let address = self.item_address(pointer);
        self.machine.load(address, width)
    }

    /// Sets the flags, and says whether the prefix wants another round.
    fn compare_with_item(&mut self, a: Value) -> Result<bool, Interrupted> {
        let b = self.load_item(Slot::DI, a.width())?;
        let wanted = match self.instruction.repeat {
            Repeat::Once => Value::FALSE,
            Repeat::WhileEqual => self.terms().equal(a, b),
            Repeat::WhileUnequal => self.terms().binary(Op::Ne, a, b),
        };
        let again = self.decide(wanted)?;
        let difference = self.terms().sub(a, b);
        self.cpu.set_flags(Source::Sub, a, b, difference);
        Ok(again)
    }
}
