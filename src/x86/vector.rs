//! SSE moves and integer operations, and their 128-bit VEX forms.
//!
//! No instruction on a `ymm` register is supported, so nothing can see the upper halves that VEX forms clear.

use super::cpu::with_field;
use super::decode::Place;
use super::flags::{Flag, is_zero};
use super::lanes::{self, Vector, assemble, lane};
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Interrupted, Machine};
use crate::ir::{Op, Terms, Value};
use iced_x86::Mnemonic;

const ZERO: Value = Value::constant(0, 64);

impl<M: Machine> Execution<'_, M> {
    #[inline(never)]
    pub fn vector(mut self) -> Outcome {
        use Mnemonic::*;
        let control = self.instruction.immediate as u8;
        let pick = move |index: u8| control >> (2 * index) & 3;
        match self.instruction.name {
            Movdqa | Movdqu | Movaps | Movups | Movapd | Movupd | Movntdq | Movntps | Movntpd | Lddqu | Vmovdqa
            | Vmovdqu | Vmovaps | Vmovups | Vmovapd | Vmovupd => self.unary(|_, a| a),
            Movd | Vmovd => self.move_scalar(32),
            Movq | Vmovq => self.move_scalar(64),
            Movss | Vmovss => self.merge_scalar(32),
            Movsd | Vmovsd => self.merge_scalar(64),
            Movlps | Movlpd | Vmovlps | Vmovlpd => self.move_half(0),
            Movhps | Movhpd | Vmovhps | Vmovhpd => self.move_half(1),
            Movlhps | Vmovlhps => self.binary(|_, a, b| [a[0], b[0]]),
            Movhlps | Vmovhlps => self.binary(|_, a, b| [b[1], a[1]]),
            Movddup | Vmovddup | Vpbroadcastq => self.shuffle(64, |_| 0),
            Vpbroadcastd | Vbroadcastss => self.shuffle(32, |_| 0),
            Vpbroadcastw => self.shuffle(16, |_| 0),
            Vpbroadcastb => self.shuffle(8, |_| 0),

            Pand | Andps | Andpd | Vpand | Vandps | Vandpd => self.each(64, Terms::and),
            Por | Orps | Orpd | Vpor | Vorps | Vorpd => self.each(64, Terms::or),
            Pxor | Xorps | Xorpd | Vpxor | Vxorps | Vxorpd => self.each(64, Terms::xor),
            Pandn | Andnps | Andnpd | Vpandn | Vandnps | Vandnpd => self.each(64, lanes::and_not),
            Ptest | Vptest => self.test_vector(),

            Paddb | Vpaddb => self.each(8, Terms::add),
            Paddw | Vpaddw => self.each(16, Terms::add),
            Paddd | Vpaddd => self.each(32, Terms::add),
            Paddq | Vpaddq => self.each(64, Terms::add),
            Psubb | Vpsubb => self.each(8, Terms::sub),
            Psubw | Vpsubw => self.each(16, Terms::sub),
            Psubd | Vpsubd => self.each(32, Terms::sub),
            Psubq | Vpsubq => self.each(64, Terms::sub),
            Paddsb | Vpaddsb => self.each(8, lanes::saturating(Op::Add, true)),
            Paddsw | Vpaddsw => self.each(16, lanes::saturating(Op::Add, true)),
            Paddusb | Vpaddusb => self.each(8, lanes::saturating(Op::Add, false)),
            Paddusw | Vpaddusw => self.each(16, lanes::saturating(Op::Add, false)),
            Psubsb | Vpsubsb => self.each(8, lanes::saturating(Op::Sub, true)),
            Psubsw | Vpsubsw => self.each(16, lanes::saturating(Op::Sub, true)),
            Psubusb | Vpsubusb => self.each(8, lanes::saturating(Op::Sub, false)),
            Psubusw | Vpsubusw => self.each(16, lanes::saturating(Op::Sub, false)),
            Pavgb | Vpavgb => self.each(8, lanes::average),
            Pavgw | Vpavgw => self.each(16, lanes::average),
            Pmullw | Vpmullw => self.each(16, Terms::mul),
            Pmulld | Vpmulld => self.each(32, Terms::mul),
            Pmulhw | Vpmulhw => self.each(16, |terms, a, b| terms.binary(Op::SMulHigh, a, b)),
            Pmulhuw | Vpmulhuw => self.each(16, |terms, a, b| terms.binary(Op::UMulHigh, a, b)),
            Pmuludq | Vpmuludq => self.each(64, |terms, a, b| lanes::product_of_halves(terms, a, b, 0, false)),
            Pmuldq | Vpmuldq => self.each(64, |terms, a, b| lanes::product_of_halves(terms, a, b, 0, true)),
            Pmaddwd | Vpmaddwd => self.each(32, lanes::sum_of_products),
            Psadbw | Vpsadbw => self.each(64, lanes::sum_of_differences),
            Pabsb | Vpabsb => self.unary(|terms, a| lanes::map(terms, a, 8, lanes::absolute)),
            Pabsw | Vpabsw => self.unary(|terms, a| lanes::map(terms, a, 16, lanes::absolute)),
            Pabsd | Vpabsd => self.unary(|terms, a| lanes::map(terms, a, 32, lanes::absolute)),

            Pminub | Vpminub => self.each(8, lanes::least(Op::Ult)),
            Pminuw | Vpminuw => self.each(16, lanes::least(Op::Ult)),
            Pminud | Vpminud => self.each(32, lanes::least(Op::Ult)),
            Pminsb | Vpminsb => self.each(8, lanes::least(Op::Slt)),
            Pminsw | Vpminsw => self.each(16, lanes::least(Op::Slt)),
            Pminsd | Vpminsd => self.each(32, lanes::least(Op::Slt)),
            Pmaxub | Vpmaxub => self.each(8, lanes::greatest(Op::Ult)),
            Pmaxuw | Vpmaxuw => self.each(16, lanes::greatest(Op::Ult)),
            Pmaxud | Vpmaxud => self.each(32, lanes::greatest(Op::Ult)),
            Pmaxsb | Vpmaxsb => self.each(8, lanes::greatest(Op::Slt)),
            Pmaxsw | Vpmaxsw => self.each(16, lanes::greatest(Op::Slt)),
            Pmaxsd | Vpmaxsd => self.each(32, lanes::greatest(Op::Slt)),
            Pcmpeqb | Vpcmpeqb => self.each(8, lanes::comparison(Op::Eq)),
            Pcmpeqw | Vpcmpeqw => self.each(16, lanes::comparison(Op::Eq)),
            Pcmpeqd | Vpcmpeqd => self.each(32, lanes::comparison(Op::Eq)),
            Pcmpeqq | Vpcmpeqq => self.each(64, lanes::comparison(Op::Eq)),
            Pcmpgtb | Vpcmpgtb => self.each(8, lanes::comparison(Op::Slt)),
            Pcmpgtw | Vpcmpgtw => self.each(16, lanes::comparison(Op::Slt)),
            Pcmpgtd | Vpcmpgtd => self.each(32, lanes::comparison(Op::Slt)),
            Pcmpgtq | Vpcmpgtq => self.each(64, lanes::comparison(Op::Slt)),

            Psllw | Vpsllw => self.shift_lanes(16, Op::Shl),
            Pslld | Vpslld => self.shift_lanes(32, Op::Shl),
            Psllq | Vpsllq => self.shift_lanes(64, Op::Shl),
            Psrlw | Vpsrlw => self.shift_lanes(16, Op::LShr),
            Psrld | Vpsrld => self.shift_lanes(32, Op::LShr),
            Psrlq | Vpsrlq => self.shift_lanes(64, Op::LShr),
            Psraw | Vpsraw => self.shift_lanes(16, Op::AShr),
            Psrad | Vpsrad => self.shift_lanes(32, Op::AShr),
            Pslldq | Vpslldq => self.binary(|terms, a, _| lanes::window(terms, a, [ZERO; 2], 16 - control.min(16))),
            Psrldq | Vpsrldq => self.binary(|terms, a, _| lanes::window(terms, [ZERO; 2], a, control)),
            Palignr | Vpalignr => self.binary(|terms, a, b| lanes::window(terms, a, b, control)),

            Punpcklbw | Vpunpcklbw => self.interleave(8, 0),
            Punpcklwd | Vpunpcklwd => self.interleave(16, 0),
            Punpckldq | Unpcklps | Vpunpckldq | Vunpcklps => self.interleave(32, 0),
            Punpcklqdq | Unpcklpd | Vpunpcklqdq | Vunpcklpd => self.interleave(64, 0),
            Punpckhbw | Vpunpckhbw => self.interleave(8, 1),
            Punpckhwd | Vpunpckhwd => self.interleave(16, 1),
            Punpckhdq | Unpckhps | Vpunpckhdq | Vunpckhps => self.interleave(32, 1),
            Punpckhqdq | Unpckhpd | Vpunpckhqdq | Vunpckhpd => self.interleave(64, 1),
            Packsswb | Vpacksswb => self.pack(8, true),
            Packssdw | Vpackssdw => self.pack(16, true),
            Packuswb | Vpackuswb => self.pack(8, false),
            Packusdw | Vpackusdw => self.pack(16, false),
            Pshufd | Vpshufd => self.shuffle(32, pick),
            Pshuflw | Vpshuflw => self.shuffle(16, |index| if index < 4 { pick(index) } else { index }),
            Pshufhw | Vpshufhw => self.shuffle(16, |index| if index < 4 { index } else { 4 + pick(index - 4) }),
            Shufps | Vshufps => self.mix(32, |index| (index / 2, pick(index))),
            Shufpd | Vshufpd => self.mix(64, |index| (index, control >> index & 1)),
            Pblendw | Vpblendw => self.mix(16, |index| (control >> index & 1, index)),
            Blendps | Vblendps | Vpblendd => self.mix(32, |index| (control >> index & 1, index)),
            Blendpd | Vblendpd => self.mix(64, |index| (control >> index & 1, index)),
            Pshufb | Vpshufb => self.binary(lanes::look_up_bytes),

            Pmovzxbw | Vpmovzxbw => self.extend(8, 16, Op::ZExt),
            Pmovzxbd | Vpmovzxbd => self.extend(8, 32, Op::ZExt),
            Pmovzxbq | Vpmovzxbq => self.extend(8, 64, Op::ZExt),
            Pmovzxwd | Vpmovzxwd => self.extend(16, 32, Op::ZExt),
            Pmovzxwq | Vpmovzxwq => self.extend(16, 64, Op::ZExt),
            Pmovzxdq | Vpmovzxdq => self.extend(32, 64, Op::ZExt),
            Pmovsxbw | Vpmovsxbw => self.extend(8, 16, Op::SExt),
            Pmovsxbd | Vpmovsxbd => self.extend(8, 32, Op::SExt),
            Pmovsxbq | Vpmovsxbq => self.extend(8, 64, Op::SExt),
            Pmovsxwd | Vpmovsxwd => self.extend(16, 32, Op::SExt),
            Pmovsxwq | Vpmovsxwq => self.extend(16, 64, Op::SExt),
            Pmovsxdq | Vpmovsxdq => self.extend(32, 64, Op::SExt),

            Pmovmskb | Vpmovmskb => self.gather_signs(8),
            Movmskps | Vmovmskps => self.gather_signs(32),
            Movmskpd | Vmovmskpd => self.gather_signs(64),
            Pextrb | Vpextrb => self.extract_lane(8, control),
            Pextrw | Vpextrw => self.extract_lane(16, control),
            Pextrd | Extractps | Vpextrd | Vextractps => self.extract_lane(32, control),
            Pextrq | Vpextrq => self.extract_lane(64, control),
            Pinsrb | Vpinsrb => self.insert_lane(8, control),
            Pinsrw | Vpinsrw => self.insert_lane(16, control),
            Pinsrd | Vpinsrd => self.insert_lane(32, control),
            Pinsrq | Vpinsrq => self.insert_lane(64, control),
            _ => Ok(Control::Unsupported),
        }
    }

    /// Any operand, zero-extended to 128 bits.
    fn read_vector(&mut self, index: usize) -> Result<Vector, Interrupted> {
        let operand = self.operand(index);
        Ok(match operand.place {
            Place::Vector => [operand.slot, operand.slot.upper_half()].map(|slot| self.cpu.stored(slot)),
            Place::Memory if operand.width == 128 => {
                let address = self.address();
                [self.machine.load(address, 64)?, self.machine.load(address.plus(8), 64)?]
            }
            _ => {
                let scalar = self.read(index)?;
                [self.terms().resize(scalar, 64), ZERO]
            }
        })
    }

    /// Writes as much of `value` as the first operand holds.
    fn finish(&mut self, value: Vector) -> Outcome {
        let operand = self.operand(0);
        match operand.place {
            Place::Vector => {
                self.cpu.set(operand.slot, value[0]);
                self.cpu.set(operand.slot.upper_half(), value[1]);
            }
            Place::Memory if operand.width == 128 => {
                let address = self.address();
                self.machine.store(address, value[0])?;
                self.machine.store(address.plus(8), value[1])?;
            }
            _ => {
                let scalar = self.terms().resize(value[0], operand.width);
                self.write(0, scalar)?;
            }
        }
        NEXT
    }

    fn unary(&mut self, compute: impl FnOnce(&mut Terms, Vector) -> Vector) -> Outcome {
        let a = self.read_vector(1)?;
        let result = compute(self.terms(), a);
        self.finish(result)
    }

    /// A VEX form names its first source apart from its destination.
    fn sources(&mut self) -> Result<[Vector; 2], Interrupted> {
        let first = usize::from(self.instruction.is_vex);
        Ok([self.read_vector(first)?, self.read_vector(first + 1)?])
    }

    fn binary(&mut self, compute: impl FnOnce(&mut Terms, Vector, Vector) -> Vector) -> Outcome {
        let [a, b] = self.sources()?;
        let result = compute(self.terms(), a, b);
        self.finish(result)
    }

    /// Combines the sources lane by lane.
    fn each(&mut self, width: u8, compute: impl Fn(&mut Terms, Value, Value) -> Value) -> Outcome {
        self.binary(|terms, a, b| lanes::zip(terms, a, b, width, &compute))
    }

    /// `from` says which lane of the source each lane comes from.
    fn shuffle(&mut self, width: u8, from: impl Fn(u8) -> u8) -> Outcome {
        self.unary(|terms, a| assemble(terms, width, &|terms, index| lane(terms, a, width, from(index))))
    }

    /// `from` says which source each lane comes from, and which lane of that.
    fn mix(&mut self, width: u8, from: impl Fn(u8) -> (u8, u8)) -> Outcome {
        self.binary(|terms, a, b| {
            assemble(terms, width, &|terms, index| {
                let (source, index) = from(index);
                lane(terms, if source == 0 { a } else { b }, width, index)
            })
        })
    }

    fn interleave(&mut self, width: u8, half: u8) -> Outcome {
        self.mix(width, |index| (index % 2, half * (64 / width) + index / 2))
    }

    fn pack(&mut self, width: u8, is_signed: bool) -> Outcome {
        let per_source = 64 / width;
        self.binary(|terms, a, b| {
            assemble(terms, width, &|terms, index| {
                let wide = lane(terms, if index < per_source { a } else { b }, 2 * width, index % per_source);
                lanes::saturate(terms, wide, is_signed)
            })
        })
    }

    fn extend(&mut self, from: u8, to: u8, op: Op) -> Outcome {
        self.unary(|terms, a| {
            assemble(terms, to, &|terms, index| {
                let narrow = lane(terms, a, from, index);
                terms.apply(op, to, &[narrow])
            })
        })
    }

    fn shift_lanes(&mut self, width: u8, op: Op) -> Outcome {
        self.binary(|terms, a, [count, _]| {
            let count = lanes::least(Op::Ult)(terms, count, count.like(width.into()));
            let count = terms.resize(count, width);
            lanes::map(terms, a, width, |terms, lane| terms.binary(op, lane, count))
        })
    }

    /// `movd` and `movq` clear the rest of a vector register.
    fn move_scalar(&mut self, width: u8) -> Outcome {
        self.extract_lane(width, 0)
    }

    /// `movss` and `movsd` keep the rest of a register, unless they load from memory.
    fn merge_scalar(&mut self, width: u8) -> Outcome {
        let has_memory = self.operand(0).place == Place::Memory || self.operand(1).place == Place::Memory;
        if has_memory { self.move_scalar(width) } else { self.insert_lane(width, 0) }
    }

    fn move_half(&mut self, half: u8) -> Outcome {
        if self.operand(0).place == Place::Memory { self.extract_lane(64, half) } else { self.insert_lane(64, half) }
    }

    fn extract_lane(&mut self, width: u8, index: u8) -> Outcome {
        self.unary(|terms, a| {
            let scalar = lane(terms, a, width, index % (128 / width));
            [terms.resize(scalar, 64), ZERO]
        })
    }

    fn insert_lane(&mut self, width: u8, index: u8) -> Outcome {
        let position = index % (128 / width) * width;
        self.binary(|terms, mut a, b| {
            let (half, scalar) = (&mut a[usize::from(position / 64)], lane(terms, b, width, 0));
            *half = with_field(terms, *half, position % 64, scalar);
            a
        })
    }

    fn gather_signs(&mut self, width: u8) -> Outcome {
        self.unary(|terms, a| {
            let mut signs = lane(terms, a, 1, width - 1);
            for index in 1..128 / width {
                let sign = lane(terms, a, 1, index * width + width - 1);
                signs = terms.concat(sign, signs);
            }
            [terms.resize(signs, 64), ZERO]
        })
    }

    /// `ptest`.
    fn test_vector(&mut self) -> Outcome {
        let (a, b) = (self.read_vector(0)?, self.read_vector(1)?);
        let terms = self.terms();
        let [zero, carry] = [Terms::and, lanes::and_not].map(|combine| {
            let [low, high] = lanes::zip(terms, a, b, 64, &combine);
            let any = terms.or(low, high);
            is_zero(terms, any)
        });
        self.set_only_zero_flag(zero);
        self.cpu.set_flag(Flag::Carry, carry);
        NEXT
    }
}
