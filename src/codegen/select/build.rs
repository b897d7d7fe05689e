//! Single x86 instructions as functions of values.
//!
//! [`Selector::in_register`] may change the flags. So whatever goes between an instruction that sets them and one that
//! reads them has its operands in registers beforehand.

use super::Selector;
use crate::codegen::machine::{AX, Address, Argument, CX, Instruction, Step, general};
use crate::codegen::opcodes::{self, Binary, Condition, Shift, at_width, at_word};
use crate::ir::{Kind, Op, Operand, mask, signed};
use iced_x86::{Code, Register};
use regalloc2::{Operand as Use, OperandConstraint, OperandKind, OperandPos, VReg};

/// A value as an instruction can take it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Register(VReg),
    /// With its sign extended.
    Immediate(i64),
}

pub const ZERO: Source = Source::Immediate(0);

impl From<VReg> for Source {
    fn from(register: VReg) -> Source {
        Source::Register(register)
    }
}

impl Source {
    /// The value, if an instruction other than a move can hold it.
    pub fn as_immediate(self) -> Option<i64> {
        match self {
            Source::Immediate(value) if i32::try_from(value).is_ok() => Some(value),
            _ => None,
        }
    }
}

/// The width at which a value is computed.
pub fn word_for(width: u8) -> u8 {
    width.max(32)
}

impl Selector<'_> {
    pub fn group(&mut self, implicit: &[Use], steps: Vec<Step>) {
        self.chosen.push(Instruction::new(implicit, steps));
    }

    pub fn plain(&mut self, code: Code, arguments: &[Argument]) {
        self.group(&[], vec![Step::Plain(code, arguments.to_vec())]);
    }

    /// An instruction that writes its first operand without reading it.
    pub fn define(&mut self, code: Code, width: u8, sources: &[Argument]) -> VReg {
        let result = self.fresh();
        self.plain(code, &[&[Argument::Value(Use::reg_def(result), width)], sources].concat());
        result
    }

    /// An instruction that reads its first operand and replaces it. `implicit` is read too.
    pub fn update(&mut self, code: Code, width: u8, first: VReg, rest: &[Argument], implicit: Option<Use>) -> VReg {
        let result = self.fresh_like(first);
        let (read, written) = if self.lacks_byte_registers(width) {
            (Use::reg_fixed_use(first, general(AX)), Use::reg_fixed_def(result, general(AX)))
        } else {
            (Use::reg_use(first), Use::reg_reuse_def(result, 0))
        };
        let arguments = [&[Argument::Value(written, width)], rest].concat();
        self.group(&[&[read], implicit.as_slice()].concat(), vec![Step::Plain(code, arguments)]);
        result
    }

    fn fresh_like(&mut self, other: VReg) -> VReg {
        VReg::new(self.fresh().vreg(), other.class())
    }

    /// In 32-bit code, only the first four registers have a low byte with a name.
    fn lacks_byte_registers(&self, width: u8) -> bool {
        width == 8 && self.bits == 32
    }

    fn constrained(&self, register: VReg, width: u8, usual: OperandConstraint, kind: OperandKind) -> Argument {
        let constraint = if self.lacks_byte_registers(width) { OperandConstraint::Limit(4) } else { usual };
        let position = if kind == OperandKind::Def { OperandPos::Late } else { OperandPos::Early };
        Argument::Value(Use::new(register, constraint, kind, position), width)
    }

    pub fn read(&self, register: VReg, width: u8) -> Argument {
        self.constrained(register, width, OperandConstraint::Reg, OperandKind::Use)
    }

    /// An operand that may also be read from the stack.
    pub fn read_anywhere(&self, register: VReg, width: u8) -> Argument {
        self.constrained(register, width, OperandConstraint::Any, OperandKind::Use)
    }

    /// A value that is not wide.
    pub fn source(&mut self, operand: Operand) -> Source {
        match operand {
            Operand::Constant { bits, width } => Source::Immediate(signed(bits, width)),
            Operand::Object(_) => self.address_value(operand).into(),
            Operand::Parameter(_) | Operand::Result(_) => self.name(operand, 0).into(),
        }
    }

    /// A value's registers, the lowest first.
    pub fn parts(&mut self, operand: Operand) -> Vec<Source> {
        if self.is_wide(operand) { self.halves(operand).to_vec() } else { vec![self.source(operand)] }
    }

    pub fn register(&mut self, operand: Operand) -> VReg {
        let source = self.source(operand);
        self.in_register(source, self.width(operand))
    }

    /// A constant is made anew for each use, which costs less than keeping it.
    pub fn in_register(&mut self, source: Source, width: u8) -> VReg {
        match source {
            Source::Register(register) => register,
            ZERO => {
                let result = self.fresh();
                self.plain(Code::Xor_r32_rm32, &[Argument::Value(Use::reg_def(result), 32); 2]);
                result
            }
            Source::Immediate(value) => {
                let (code, width) = match value {
                    _ if width <= 32 || u32::try_from(value).is_ok() => (Code::Mov_r32_imm32, 32),
                    _ if i32::try_from(value).is_ok() => (Code::Mov_rm64_imm32, 64),
                    _ => (Code::Mov_r64_imm64, 64),
                };
                self.define(code, width, &[Argument::Immediate(value)])
            }
        }
    }

    /// Whether a value's register is zero above its own bits. Loads extend, and so does 32-bit arithmetic.
    fn is_zero_extended(&self, operand: Operand) -> bool {
        use Op::*;
        let Operand::Result(id) = operand else { return false };
        match self.function.instructions[id.0].kind {
            Kind::Load { .. } | Kind::Pure(ZExt, _) => true,
            Kind::Pure(Add | Sub | Mul | And | Or | Xor | Not | Neg | Shl | LShr, _) => self.width(operand) == 32,
            _ => false,
        }
    }

    /// A value that is not wide, extended to `width`, which is 32 or 64.
    pub fn extended(&mut self, operand: Operand, width: u8, is_signed: bool) -> Source {
        let own = self.width(operand);
        match operand {
            Operand::Constant { bits, .. } if !is_signed => return Source::Immediate(signed(bits, width)),
            Operand::Constant { .. } => return self.source(operand),
            _ if own == width || !is_signed && self.is_zero_extended(operand) => return self.source(operand),
            _ => {}
        }
        if own == 1 {
            let bit = self.bit(operand);
            return if is_signed { self.unary(opcodes::NEGATE, width, bit.into()) } else { bit }.into();
        }
        let register = self.register(operand);
        self.extend(register, own, width, is_signed).into()
    }

    pub fn extend(&mut self, register: VReg, from: u8, to: u8, is_signed: bool) -> VReg {
        let (codes, written) = match (is_signed, to) {
            (false, _) => (opcodes::ZERO_EXTEND, 32),
            (true, 64) => (opcodes::SIGN_EXTEND_TO_64, 64),
            (true, _) => (opcodes::SIGN_EXTEND_TO_32, 32),
        };
        self.define(at_width(from, codes), written, &[self.read_anywhere(register, from)])
    }

    /// A value of one bit as zero or one, in a whole register.
    fn bit(&mut self, operand: Operand) -> VReg {
        if self.definition(operand).is_some_and(|(op, _)| op.is_comparison()) {
            let byte = self.register(operand);
            return self.extend(byte, 8, 32, false);
        }
        let value = self.source(operand);
        self.binary(Binary::And, 32, value, Source::Immediate(1))
    }

    pub fn unary(&mut self, codes: [Code; 2], width: u8, value: Source) -> VReg {
        let value = self.in_register(value, width);
        self.update(at_word(width, codes), word_for(width), value, &[], None)
    }

    pub fn binary(&mut self, op: Binary, width: u8, first: Source, second: Source) -> VReg {
        let (width, first) = (word_for(width), self.in_register(first, width));
        let Some(value) = second.as_immediate() else {
            let second = self.in_register(second, width);
            return self.update(op.with_register(width), width, first, &[self.read_anywhere(second, width)], None);
        };
        let (code, immediate) = (op.with_immediate(width, value), Argument::Immediate(value));
        if op == Binary::Multiply {
            self.define(code, width, &[self.read_anywhere(first, width), immediate])
        } else {
            self.update(code, width, first, &[immediate], None)
        }
    }

    /// As the processor shifts: it reads only five bits of the count, or six at 64 bits.
    pub fn shift(&mut self, kind: Shift, width: u8, value: Source, count: Source) -> VReg {
        let value = self.in_register(value, width);
        match count {
            Source::Immediate(count) => {
                let count = Argument::Immediate(count & i64::from(word_for(width) - 1));
                self.update(kind.by_immediate(width), width, value, &[count], None)
            }
            Source::Register(count) => {
                let count = Use::reg_fixed_use(count, general(CX));
                self.update(kind.by_cl(width), width, value, &[Argument::Fixed(Register::CL)], Some(count))
            }
        }
    }

    pub fn shift_by(&mut self, kind: Shift, width: u8, value: Source, count: u8) -> VReg {
        self.shift(kind, width, value, Source::Immediate(count.into()))
    }

    /// Chooses by flags that are set already.
    pub fn choose(&mut self, condition: Condition, width: u8, if_holds: VReg, otherwise: VReg) -> VReg {
        let width = word_for(width);
        self.update(condition.conditional_move(width), width, otherwise, &[self.read_anywhere(if_holds, width)], None)
    }

    /// Gives zero or one in the low byte.
    pub fn set_if(&mut self, condition: Condition) -> VReg {
        let result = self.fresh();
        self.plain(condition.set(), &[self.constrained(result, 8, OperandConstraint::Reg, OperandKind::Def)]);
        result
    }

    pub fn load_from(&mut self, address: Address, width: u8) -> VReg {
        self.define(at_width(width, opcodes::ZERO_EXTEND), word_for(width), &[Argument::Memory(address)])
    }

    pub fn store_to(&mut self, address: Address, width: u8, value: Source) {
        let (codes, value) = match value.as_immediate() {
            Some(value) => (opcodes::STORE_IMMEDIATE, Argument::Immediate(value)),
            None => {
                let register = self.in_register(value, width);
                (opcodes::STORE, self.read(register, width))
            }
        };
        self.plain(at_width(width, codes), &[Argument::Memory(address), value]);
    }

    /// A shift's count, less a mask that the processor applies anyway.
    pub fn unmasked(&self, count: Operand, bits_read: u8) -> Operand {
        match self.definition(count) {
            Some((Op::And, &[inner, Operand::Constant { bits, .. }])) if !bits & mask(bits_read) == 0 => inner,
            _ => count,
        }
    }
}
