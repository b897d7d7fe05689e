//! `float` and `double`, in vector registers.
//!
//! The IR has only bits, so a value lives where its definition leaves it. If some use wants it in the other kind of
//! register, it is copied there right after the definition.

use super::Selector;
use super::build::Source;
use crate::codegen::machine::{Address, Argument};
use crate::codegen::opcodes::{Binary, Condition, at_word};
use crate::codegen::{Unsupported, unsupported};
use crate::ir::{FloatKind, FloatOp, Format, Kind, Op, Operand, Outcomes, Rounding, Scalar};
use iced_x86::Code::{self, *};
use regalloc2::{Operand as Use, RegClass, VReg};

/// Among the parts of a value, the one that is all of it in a vector register.
pub const IN_VECTOR: usize = usize::MAX;

fn vector(register: VReg) -> Argument {
    Argument::Value(Use::reg_use(register), 64)
}

pub fn no_form<T>(op: FloatOp) -> Result<T, Unsupported> {
    unsupported(format!("the code generator has no form of the floating-point operation {:?}", op.kind))
}

impl Selector<'_> {
    pub fn fresh_vector(&mut self) -> VReg {
        VReg::new(self.fresh().vreg(), RegClass::Float)
    }

    fn define_vector(&mut self, code: Code, sources: &[Argument]) -> VReg {
        let result = self.fresh_vector();
        self.plain(code, &[&[Argument::Value(Use::reg_def(result), 64)], sources].concat());
        result
    }

    /// Whether a value is defined in a vector register. A phi is if one of its inputs plainly is.
    pub fn is_vector(&self, operand: Operand) -> bool {
        let declared = &self.function.declarations;
        let is_float = |scalar: &Scalar| matches!(scalar, Scalar::Float { .. }) && self.bits == 64;
        let plainly = |operand: Operand| match operand {
            Operand::Parameter(index) => is_float(&declared.parameters[index].scalar),
            Operand::Result(id) => match self.function.instructions[id.0].kind {
                Kind::Pure(Op::Float(op), _) => !super::x87::is_extended(op) && op.result().is_some(),
                Kind::Call { callee, .. } => {
                    matches!(&declared.callees[callee.0].results[..], [only] if is_float(only))
                }
                _ => false,
            },
            _ => false,
        };
        match operand {
            Operand::Result(id) if matches!(self.function.instructions[id.0].kind, Kind::Phi(_)) => {
                self.function.instructions[id.0].kind.operands().into_iter().any(plainly)
            }
            _ => plainly(operand),
        }
    }

    pub fn in_vector(&mut self, operand: Operand) -> VReg {
        if let Operand::Parameter(_) | Operand::Result(_) = operand {
            return self.name(operand, IN_VECTOR);
        }
        let parts = self.parts(operand);
        self.joined(&parts, self.width(operand))
    }

    /// Copies a value from general registers.
    pub fn joined(&mut self, parts: &[Source], width: u8) -> VReg {
        let width = width.min(self.bits);
        let mut lanes = Vec::new();
        for &part in parts {
            let part = self.in_register(part, width);
            lanes.push(self.define_vector(at_word(width, [Movd_xmm_rm32, Movq_xmm_rm64]), &[self.read(part, width)]));
        }
        match lanes[..] {
            [low, high] => self.update(Punpckldq_xmm_xmmm128, 64, low, &[vector(high)], None),
            _ => lanes[0],
        }
    }

    /// Says that a value has been computed in a vector register.
    pub fn bind_vector(&mut self, value: Operand, register: VReg) {
        let width = self.width(value).min(self.bits);
        if let Some(name) = self.names.get(&(value, IN_VECTOR)) {
            self.aliases[name.vreg()] = Some(register);
        }
        for part in 0..self.part_count(value) {
            let Some(&name) = self.names.get(&(value, part)) else { continue };
            let lane = match part {
                0 => register,
                _ => self.define_vector(Pshufd_xmm_xmmm128_imm8, &[vector(register), Argument::Immediate(1)]),
            };
            self.aliases[name.vreg()] =
                Some(self.define(at_word(width, [Movd_rm32_xmm, Movq_rm64_xmm]), width, &[vector(lane)]));
        }
    }

    pub fn load_vector(&mut self, address: Address, width: u8) -> VReg {
        self.define_vector(at_word(width, [Movss_xmm_xmmm32, Movsd_xmm_xmmm64]), &[Argument::Memory(address)])
    }

    pub fn store_vector(&mut self, address: Address, value: Operand) {
        let (code, value) = (at_word(self.width(value), [Movss_xmmm32_xmm, Movsd_xmmm64_xmm]), self.in_vector(value));
        self.plain(code, &[Argument::Memory(address), vector(value)]);
    }

    pub fn float_operation(&mut self, value: Operand, op: FloatOp, operands: &[Operand]) -> Result<(), Unsupported> {
        if let FloatKind::Compare(_) = op.kind {
            let holds = self.float_comparison(op, operands)?;
            let bit = self.set_if(holds);
            self.bind(value, &[bit.into()]);
        } else if super::x87::is_extended(op) {
            let parts = self.x87_operation(op, self.width(value), operands)?;
            self.bind(value, &parts);
        } else if op.kind == FloatKind::ToInteger {
            let integer = self.converted_to_integer(op, self.width(value), operands[0])?;
            self.bind(value, &[integer.into()]);
        } else {
            let result = self.arithmetic(op, operands)?;
            self.bind_vector(value, result);
        }
        Ok(())
    }

    /// The processor is taken to round to the nearest, as it does in every program that has not said otherwise.
    fn arithmetic(&mut self, op: FloatOp, operands: &[Operand]) -> Result<VReg, Unsupported> {
        let pick = |codes| at_word(op.format.width(), codes);
        if op.rounding != Rounding::Nearest && op.kind != FloatKind::Round || op.kind == FloatKind::Pair {
            return no_form(op);
        }
        if op.kind == FloatKind::FromInteger {
            let width = self.width(operands[0]).max(32);
            if width > self.bits {
                return no_form(op);
            }
            let integer = self.extended(operands[0], width, true);
            let integer = self.in_register(integer, width);
            let codes = [pick([Cvtsi2ss_xmm_rm32, Cvtsi2sd_xmm_rm32]), pick([Cvtsi2ss_xmm_rm64, Cvtsi2sd_xmm_rm64])];
            return Ok(self.define_vector(at_word(width, codes), &[self.read(integer, width)]));
        }
        let inputs: Vec<VReg> = operands.iter().map(|&operand| self.in_vector(operand)).collect();
        let sources: Vec<Argument> = inputs.iter().copied().map(vector).collect();
        let codes = match op.kind {
            FloatKind::Sqrt => return Ok(self.define_vector(pick([Sqrtss_xmm_xmmm32, Sqrtsd_xmm_xmmm64]), &sources)),
            FloatKind::Convert(_) => {
                return Ok(self.define_vector(pick([Cvtsd2ss_xmm_xmmm64, Cvtss2sd_xmm_xmmm32]), &sources));
            }
            FloatKind::Round => {
                let code = pick([Roundss_xmm_xmmm32_imm8, Roundsd_xmm_xmmm64_imm8]);
                return Ok(self.define_vector(code, &[sources[0], Argument::Immediate(op.rounding as i64)]));
            }
            FloatKind::Add => [Addss_xmm_xmmm32, Addsd_xmm_xmmm64],
            FloatKind::Sub => [Subss_xmm_xmmm32, Subsd_xmm_xmmm64],
            FloatKind::Mul => [Mulss_xmm_xmmm32, Mulsd_xmm_xmmm64],
            FloatKind::Div => [Divss_xmm_xmmm32, Divsd_xmm_xmmm64],
            _ => return no_form(op),
        };
        Ok(self.update(pick(codes), 64, inputs[0], &sources[1..], None))
    }

    fn converted_to_integer(&mut self, op: FloatOp, width: u8, number: Operand) -> Result<VReg, Unsupported> {
        let codes = match (op.rounding, op.format) {
            _ if width < 32 || width > self.bits => return no_form(op),
            (Rounding::Zero, Format::Single) => [Cvttss2si_r32_xmmm32, Cvttss2si_r64_xmmm32],
            (Rounding::Zero, _) => [Cvttsd2si_r32_xmmm64, Cvttsd2si_r64_xmmm64],
            (Rounding::Nearest, Format::Single) => [Cvtss2si_r32_xmmm32, Cvtss2si_r64_xmmm32],
            (Rounding::Nearest, _) => [Cvtsd2si_r32_xmmm64, Cvtsd2si_r64_xmmm64],
            _ => return no_form(op),
        };
        let number = self.in_vector(number);
        Ok(self.define(at_word(width, codes), width, &[vector(number)]))
    }

    /// The flags are those of an unsigned comparison, and a NaN sets the zero, carry and parity flags at once.
    pub fn float_comparison(&mut self, op: FloatOp, operands: &[Operand]) -> Result<Condition, Unsupported> {
        const LESS_OR_EQUAL: u8 = Outcomes::LESS | Outcomes::EQUAL;
        const GREATER_OR_EQUAL: u8 = Outcomes::GREATER | Outcomes::EQUAL;
        const UNEQUAL: u8 = Outcomes::LESS | Outcomes::GREATER;
        const ORDERED: u8 = UNEQUAL | Outcomes::EQUAL;
        let FloatKind::Compare(Outcomes(wanted)) = op.kind else { return no_form(op) };
        let is_negated = wanted & Outcomes::UNORDERED != 0;
        let ordered = if is_negated { !wanted & Outcomes::ALL } else { wanted };
        let (is_exchanged, mut holds) = match ordered {
            Outcomes::GREATER | Outcomes::LESS => (ordered == Outcomes::LESS, Condition::Above),
            GREATER_OR_EQUAL | LESS_OR_EQUAL => (ordered == LESS_OR_EQUAL, Condition::AboveOrEqual),
            UNEQUAL => (false, Condition::NotEqual),
            ORDERED => (false, Condition::NoParity),
            Outcomes::EQUAL => (false, Condition::Equal),
            _ => return no_form(op),
        };
        if op.format == Format::Extended {
            self.x87_comparison(op, operands, is_exchanged)?;
        } else {
            let [a, b] =
                [is_exchanged, !is_exchanged].map(|second| vector(self.in_vector(operands[usize::from(second)])));
            self.plain(at_word(op.format.width(), [Ucomiss_xmm_xmmm32, Ucomisd_xmm_xmmm64]), &[a, b]);
        }
        if ordered == Outcomes::EQUAL {
            let [equal, ordered] = [Condition::Equal, Condition::NoParity].map(|flag| self.set_if(flag).into());
            let both = self.binary(Binary::And, 32, equal, ordered);
            self.test_bits(32, both.into(), Source::Immediate(1));
            holds = Condition::NotEqual;
        }
        Ok(if is_negated { holds.opposite() } else { holds })
    }
}
