//! Moving data other than by `mov`, and the branches that count.

use super::cpu::Slot;
use super::decode::{Operand, Place};
use super::flags::{Flag, Source, is_zero, sign_fill};
use super::operands::{Execution, NEXT, Outcome, in_segment};
use super::{Control, Machine};
use crate::ir::{Op, Value};

impl<M: Machine> Execution<'_, M> {
    /// The source is read, and a 32-bit destination extended, whether the condition holds or not.
    #[inline(never)]
    pub fn conditional_move(mut self) -> Outcome {
        let (kept, moved, condition) = (self.read(0)?, self.read(1)?, self.condition());
        let value = self.terms().select(condition, moved, kept);
        self.write(0, value)?;
        NEXT
    }

    #[inline(never)]
    pub fn conditional_set(mut self) -> Outcome {
        let condition = self.condition();
        let value = self.terms().resize(condition, 8);
        self.write(0, value)?;
        NEXT
    }

    /// The first operand becomes `op` of operand `source`, and no flag changes.
    #[inline(always)]
    pub fn transform(&mut self, source: usize, op: Op) -> Outcome {
        let value = self.read(source)?;
        let result = self.terms().unary(op, value);
        self.write(0, result)?;
        NEXT
    }

    /// A 16-bit `bswap` is undefined. Processors clear the register's low word.
    pub fn swap_half_word(&mut self) -> Outcome {
        self.write(0, Value::constant(0, 16))?;
        NEXT
    }

    /// A memory operand always comes first, so its address is taken before a register changes.
    pub fn exchange(&mut self) -> Outcome {
        let (a, b) = (self.read(0)?, self.read(1)?);
        self.write(0, b)?;
        self.write(1, a)?;
        NEXT
    }

    pub fn exchange_and_add(&mut self) -> Outcome {
        let (a, b) = (self.read(0)?, self.read(1)?);
        let sum = self.terms().add(a, b);
        self.write(0, sum)?;
        if self.operand(0) != self.operand(1) {
            self.write(1, a)?;
        }
        self.cpu.set_flags(Source::Add, a, b, sum);
        NEXT
    }

    pub fn compare_and_exchange(&mut self) -> Outcome {
        let (target, found, offered) = (self.operand(0), self.read(0)?, self.read(1)?);
        let expected = self.register(Slot::AX, target.width);
        let terms = self.terms();
        let (equal, difference) = (terms.equal(expected, found), terms.sub(expected, found));
        let unequal = terms.not(equal);
        if target.place == Place::Memory {
            let value = terms.select(equal, offered, found);
            self.write(0, value)?;
        } else {
            self.write_register_if(equal, target, offered)?;
        }
        self.write_register_if(unequal, Operand::register(Slot::AX, target.width), found)?;
        self.cpu.set_flags(Source::Sub, expected, found, difference);
        NEXT
    }

    /// `cmpxchg8b` and `cmpxchg16b`.
    pub fn compare_and_exchange_pair(&mut self) -> Outcome {
        let (width, address) = (self.operand(0).width / 2, self.address());
        let addresses = [address, address.plus(u64::from(width / 8))];
        let found = [self.machine.load(addresses[0], width)?, self.machine.load(addresses[1], width)?];
        let expected = [Slot::AX, Slot::DX].map(|slot| self.register(slot, width));
        let offered = [Slot::BX, Slot::CX].map(|slot| self.register(slot, width));
        let terms = self.terms();
        let [low_equal, high_equal] = [0, 1].map(|half| terms.equal(expected[half], found[half]));
        let equal = terms.and(low_equal, high_equal);
        let unequal = terms.not(equal);
        for half in 0..2 {
            let value = self.terms().select(equal, offered[half], found[half]);
            self.machine.store(addresses[half], value)?;
        }
        self.write_register_if(unequal, Operand::register(Slot::AX, width), found[0])?;
        self.write_register_if(unequal, Operand::register(Slot::DX, width), found[1])?;
        self.cpu.set_flag(Flag::Zero, equal);
        NEXT
    }

    /// `cwd`, `cdq` and `cqo`.
    pub fn spread_sign(&mut self, width: u8) -> Outcome {
        let low = self.register(Slot::AX, width);
        let high = sign_fill(self.terms(), low);
        self.set_register(Slot::DX, high);
        NEXT
    }

    /// `xlat`.
    pub fn translate(&mut self) -> Outcome {
        let memory = self.instruction.memory;
        let (table, index) = (self.register(Slot::BX, memory.width), self.register(Slot::AX, 8));
        let terms = self.machine.terms();
        let index = terms.resize(index, memory.width);
        let offset = terms.add(table, index);
        let address = in_segment(terms, self.cpu, memory.segment, offset);
        let entry = self.machine.load(address, 8)?;
        self.set_register(Slot::AX, entry);
        NEXT
    }

    /// `loop`, `loope` and `loopne`.
    pub fn count_down(&mut self) -> Outcome {
        let count = self.register(Slot::CX, self.instruction.memory.width).plus(u64::MAX);
        let (wanted, more) = (self.condition(), self.terms().binary(Op::Ne, count, count.like(0)));
        let again = self.terms().and(more, wanted);
        let control = self.jump_if(again)?;
        if control != Control::Unsupported {
            self.set_register(Slot::CX, count);
        }
        Ok(control)
    }

    /// `jcxz`, `jecxz` and `jrcxz`.
    pub fn jump_if_no_count(&mut self, width: u8) -> Outcome {
        let count = self.register(Slot::CX, width);
        let none = is_zero(self.terms(), count);
        self.jump_if(none)
    }

    fn jump_if(&mut self, condition: Value) -> Outcome {
        if self.operand(0).width != self.cpu.bits() {
            return Ok(Control::Unsupported);
        }
        Ok(if self.decide(condition)? { Control::Jump(self.read(0)?) } else { Control::Next })
    }
}
