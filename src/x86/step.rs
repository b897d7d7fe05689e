//! Runs one instruction: the most frequent ones here, inline, and the rest by mnemonic.

use super::cpu::{Cpu, Slot};
use super::decode::{Handler, Instruction, Operand, Place};
use super::flags::Source;
use super::operands::{Execution, NEXT, Outcome, offset_at_width};
use super::{Control, Interrupted, Machine};
use crate::ir::Op;
use iced_x86::Mnemonic;

/// Runs `instruction`. If that is interrupted, faults or is unsupported, the CPU is as it was.
#[inline(always)]
pub fn step(instruction: &Instruction, cpu: &mut Cpu, machine: &mut impl Machine) -> Result<Control, Interrupted> {
    Execution { instruction, cpu, machine }.by_form()
}

/// [`step`], slower and with no code of its own.
pub fn step_in_any_form(instruction: &Instruction, cpu: &mut Cpu, machine: &mut impl Machine) -> Outcome {
    Execution::in_any_form(instruction, cpu, machine)
}

impl<M: Machine> Execution<'_, M> {
    /// Takes the parts one by one, so that the common forms need not keep them in memory.
    #[inline(never)]
    pub fn in_any_form(instruction: &Instruction, cpu: &mut Cpu, machine: &mut M) -> Outcome {
        let [first, second, ..] = instruction.operands;
        Execution { instruction, cpu, machine }.by_handler(instruction.handler, first, second)
    }

    #[inline(always)]
    pub fn by_handler(mut self, handler: Handler, first: Operand, second: Operand) -> Outcome {
        let operands = [first, second];
        match handler {
            Handler::Nop => NEXT,
            Handler::Move => {
                let value = self.read_inline(second)?;
                self.write_inline(first, value)?;
                NEXT
            }
            Handler::MoveZeroExtended => self.move_extended(operands, false),
            Handler::MoveSignExtended => self.move_extended(operands, true),
            Handler::LoadAddress => self.load_address(first),
            Handler::Add => self.arithmetic(operands, Op::Add, Source::Add, true),
            Handler::Sub => self.arithmetic(operands, Op::Sub, Source::Sub, true),
            Handler::Compare => self.arithmetic(operands, Op::Sub, Source::Sub, false),
            Handler::And => self.arithmetic(operands, Op::And, Source::Logic, true),
            Handler::Or => self.arithmetic(operands, Op::Or, Source::Logic, true),
            Handler::Xor => self.arithmetic(operands, Op::Xor, Source::Logic, true),
            Handler::Test => self.arithmetic(operands, Op::And, Source::Logic, false),
            Handler::ShiftLeft => self.shift(operands, Op::Shl, Source::ShiftLeft),
            Handler::Push => {
                let value = self.read_inline(first)?;
                self.push(value)?;
                NEXT
            }
            Handler::Pop => self.pop(first),
            Handler::Jump => Ok(Control::Jump(self.read_inline(first)?)),
            Handler::Call => {
                let target = self.read_inline(first)?;
                self.push(target.like(self.instruction.next()))?;
                Ok(Control::Call(target))
            }
            Handler::Return => {
                let top = self.cpu.stored(Slot::SP);
                let target = self.machine.load(top, top.width())?;
                self.cpu.set(Slot::SP, top.plus(u64::from(top.width() / 8) + (self.instruction.immediate & 0xffff)));
                Ok(Control::Return(target))
            }
            Handler::ConditionalJump => {
                let condition = self.condition();
                Ok(if self.decide(condition)? { Control::Jump(self.read_inline(first)?) } else { Control::Next })
            }
            Handler::ConditionalMove => self.conditional_move(),
            Handler::ConditionalSet => self.conditional_set(),
            Handler::String => self.string(),
            Handler::Vector => self.vector(),
            Handler::Locked => {
                let handler = self.instruction.unlocked;
                self.locked(handler)
            }
            Handler::X87 => self.x87(),
            Handler::General => Self::general(self.instruction, self.cpu, self.machine),
            Handler::Unsupported => Ok(Control::Unsupported),
        }
    }

    /// The machine is asked only about a condition that is not constant.
    #[inline(always)]
    pub fn decide(&mut self, condition: crate::ir::Value) -> Result<bool, Interrupted> {
        match condition.as_constant() {
            Some(bit) => Ok(bit != 0),
            None => self.machine.decide(condition),
        }
    }

    /// The `wanted` bits of a value that selects how the instruction works. Each unknown one is decided.
    #[inline]
    pub fn known(&mut self, value: crate::ir::Value, wanted: u64) -> Result<u64, Interrupted> {
        if let Some(bits) = value.as_constant() {
            return Ok(bits & wanted);
        }
        (0..value.width()).filter(|position| wanted >> position & 1 == 1).try_fold(0, |bits, position| {
            let bit = self.terms().extract(value, position, 1);
            Ok(bits | u64::from(self.decide(bit)?) << position)
        })
    }

    #[inline(always)]
    fn arithmetic(&mut self, [first, second]: [Operand; 2], op: Op, source: Source, writes: bool) -> Outcome {
        let (a, b) = (self.read_inline(first)?, self.read_inline(second)?);
        let result = self.terms().binary(op, a, b);
        if writes {
            if matches!(op, Op::Add | Op::Sub) {
                self.terms().note_sum(result);
            }
            self.write_inline(first, result)?;
        }
        match source {
            Source::Logic => self.cpu.set_logic_flags(result),
            _ => self.cpu.set_flags(source, a, b, result),
        }
        NEXT
    }

    #[inline(always)]
    fn move_extended(&mut self, [target, source]: [Operand; 2], signed: bool) -> Outcome {
        let value = self.read_inline(source)?;
        let terms = self.machine.terms();
        let extended =
            if signed { terms.resize_signed(value, target.width) } else { terms.resize(value, target.width) };
        self.cpu.set_register(terms, target.slot, extended);
        NEXT
    }

    #[inline(always)]
    fn load_address(&mut self, target: Operand) -> Outcome {
        let memory = &self.instruction.memory;
        let address = if memory.is_flat && target.width == memory.width {
            self.address()
        } else {
            let offset = offset_at_width(self.machine.terms(), self.cpu, memory, memory.width.min(target.width));
            self.terms().resize(offset, target.width)
        };
        self.terms().note_sum(address);
        self.cpu.set_register(self.machine.terms(), target.slot, address);
        NEXT
    }

    #[inline(never)]
    pub fn general(instruction: &Instruction, cpu: &mut Cpu, machine: &mut M) -> Outcome {
        Execution { instruction, cpu, machine }.by_mnemonic()
    }

    #[inline(always)]
    fn by_mnemonic(mut self) -> Outcome {
        use Mnemonic::*;
        let operands = [self.operand(0), self.operand(1)];
        match self.instruction.name {
            Adc => self.with_carry(Op::Add),
            Sbb => self.with_carry(Op::Sub),
            Adcx | Adox => self.add_through_one_flag(),
            Inc => self.count(Op::Add, Source::Add),
            Dec => self.count(Op::Sub, Source::Sub),
            Neg => self.negate(),
            Not => self.transform(0, Op::Not),
            Imul if self.operand(1).place != Place::Absent => self.multiply_truncated(),
            Imul => self.multiply_wide(true),
            Mul => self.multiply_wide(false),
            Mulx => self.multiply_without_flags(),
            Div => self.divide(false),
            Idiv => self.divide(true),

            Shr => self.shift(operands, Op::LShr, Source::ShiftRight),
            Sar => self.shift(operands, Op::AShr, Source::ShiftRightSigned),
            Rol => self.rotate(Op::RotL),
            Ror => self.rotate(Op::RotR),
            Rcl => self.rotate_through_carry(true),
            Rcr => self.rotate_through_carry(false),
            Shld => self.shift_double(true),
            Shrd => self.shift_double(false),
            Shlx => self.shift_without_flags(Op::Shl),
            Shrx => self.shift_without_flags(Op::LShr),
            Sarx => self.shift_without_flags(Op::AShr),
            Rorx => self.shift_without_flags(Op::RotR),

            Bt | Bts | Btr | Btc => self.bit_test(),
            Bsf | Bsr => self.bit_scan(),
            Popcnt => self.count_bits(Op::PopCount),
            Lzcnt => self.count_bits(Op::LeadingZeros),
            Tzcnt => self.count_bits(Op::TrailingZeros),
            Andn => self.and_not(),
            Blsi | Blsr | Blsmsk => self.lowest_set_bit(),
            Bextr => self.extract_field(),
            Bzhi => self.zero_high_bits(),
            Pdep | Pext => self.deposit_or_gather(),
            Crc32 => self.add_to_checksum(),

            Bswap if self.operand(0).width == 16 => self.swap_half_word(),
            Bswap => self.transform(0, Op::ByteSwap),
            Movbe => self.transform(1, Op::ByteSwap),
            Xchg => self.exchange(),
            Xadd => self.exchange_and_add(),
            Cmpxchg => self.compare_and_exchange(),
            Cmpxchg8b | Cmpxchg16b => self.compare_and_exchange_pair(),
            Cwd => self.spread_sign(16),
            Cdq => self.spread_sign(32),
            Cqo => self.spread_sign(64),
            Xlatb => self.translate(),
            Loop | Loope | Loopne => self.count_down(),
            Jcxz => self.jump_if_no_count(16),
            Jecxz => self.jump_if_no_count(32),
            Jrcxz => self.jump_if_no_count(64),

            Pushf | Pushfd | Pushfq => self.push_flags(),
            Popf | Popfd | Popfq => self.pop_flags(),
            Pusha | Pushad => self.push_all(),
            Popa | Popad => self.pop_all(),
            Enter => self.enter(),
            Leave => self.leave(),

            Daa | Das => self.adjust_packed(),
            Aaa | Aas => self.adjust_unpacked(),
            Aam => self.split_digits(),
            Aad => self.join_digits(),

            Mov | Push | Pop => self.move_selector(),
            Jmp | Call => self.transfer_far(),
            Retf | Iretd | Iretq => self.return_far(),
            Lds => self.load_far_pointer(Slot::DS),
            Les => self.load_far_pointer(Slot::ES),
            Lfs => self.load_far_pointer(Slot::FS),
            Lgs => self.load_far_pointer(Slot::GS),
            Lss => self.load_far_pointer(Slot::SS),

            Pause => self.synchronise(crate::ir::Intrinsic::Pause),
            Mfence => self.synchronise(crate::ir::Intrinsic::Fence),
            Emms | Femms => self.leave_mmx(),
            Vzeroupper => self.clear_vectors(false),
            Vzeroall => self.clear_vectors(true),
            Ldmxcsr | Stmxcsr => self.move_mxcsr(),
            Fxsave | Fxsave64 => self.save_state(false),
            Fxrstor | Fxrstor64 => self.restore_state(false),
            Xsave | Xsave64 | Xsavec | Xsavec64 | Xsaveopt | Xsaveopt64 => self.save_state(true),
            Xrstor | Xrstor64 => self.restore_state(true),

            _ => self.system(),
        }
    }
}
