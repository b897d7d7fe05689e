//! Locked instructions and fences, where memory is shared with other threads.

use super::cpu::Slot;
use super::decode::{Handler, Operand, Place};
use super::operands::{Execution, NEXT, Outcome};
use super::{Interrupted, Machine};
use crate::ir::{Intrinsic, Op, Update, Value};
use iced_x86::Mnemonic;

impl<M: Machine> Execution<'_, M> {
    /// The machine makes the update. The instruction then runs on a spare register that holds what memory did, which
    /// gives its flags and its other results.
    #[inline(never)]
    pub fn locked(mut self, handler: Handler) -> Outcome {
        let (mut address, mut plain) = (self.address(), *self.instruction);
        plain.handler = handler;
        let update = if self.machine.is_shared(address) { self.update(&mut address)? } else { None };
        if let Some((update, mut arguments)) = update {
            arguments.insert(0, address);
            let old = self.machine.intrinsic(Intrinsic::Atomic(update), &arguments)?[0];
            plain.operands[0] = Operand::register(Slot::SPARE, old.width());
            self.set_register(Slot::SPARE, old);
        }
        let outcome = Execution::in_any_form(&plain, self.cpu, self.machine);
        self.cpu.set(Slot::SPARE, self.pointer(0));
        outcome
    }

    /// The update and its operands. A bit's number may move `address`.
    fn update(&mut self, address: &mut Value) -> Result<Option<(Update, Vec<Value>)>, Interrupted> {
        use Mnemonic::*;
        let (name, width) = (self.instruction.name, self.operand(0).width);
        let one = Value::constant(1, width.clamp(8, 64));
        let source = if self.operand(1).place == Place::Absent { one } else { self.read(1)? };
        let (expected, is_far_bit) = (self.register(Slot::AX, one.width()), self.operand(1).place == Place::Register);
        let terms = self.machine.terms();
        let (update, value) = match name {
            Xchg => (Update::Exchange, source),
            Add | Xadd | Inc => (Update::Add, source),
            Sub | Dec => (Update::Add, terms.neg(source)),
            And => (Update::And, source),
            Or => (Update::Or, source),
            Xor => (Update::Xor, source),
            Not => (Update::Xor, one.like(u64::MAX)),
            Cmpxchg => return Ok(Some((Update::CompareExchange, vec![source, expected]))),
            Bts | Btr | Btc => {
                if is_far_bit {
                    let number = terms.resize_signed(source, address.width());
                    let bytes = terms.ashr(number, number.like(3));
                    let whole = terms.and(bytes, bytes.like(u64::from(width / 8).wrapping_neg()));
                    *address = terms.add(*address, whole);
                }
                let number = terms.resize(source, width);
                let bit = terms.binary(Op::RotL, one, number);
                match name {
                    Bts => (Update::Or, bit),
                    Btr => (Update::And, terms.not(bit)),
                    _ => (Update::Xor, bit),
                }
            }
            _ => return Ok(None),
        };
        Ok(Some((update, vec![value])))
    }

    /// `pause` and `mfence`.
    pub fn synchronise(&mut self, intrinsic: Intrinsic) -> Outcome {
        self.machine.synchronise(intrinsic);
        NEXT
    }
}
