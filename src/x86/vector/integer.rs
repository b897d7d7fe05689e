//! Integer arithmetic on lanes, and the instructions that move lanes about.

use super::lanes::{self, Vector, assemble, lane};
use super::{Packed, ZERO};
use crate::ir::{Op, Terms, Value};
use crate::x86::cpu::{Slot, with_field};
use crate::x86::decode::Place;
use crate::x86::flags::{Flag, is_negative, is_zero};
use iced_x86::Mnemonic;

impl Packed<'_> {
    pub(super) fn integer(&mut self) -> Option<Vector> {
        use Mnemonic::*;
        Some(match self.instruction.name {
            Pand | Andps | Andpd => self.each(64, &Terms::and),
            Por | Orps | Orpd => self.each(64, &Terms::or),
            Pxor | Xorps | Xorpd => self.each(64, &Terms::xor),
            Pandn | Andnps | Andnpd => self.each(64, &lanes::and_not),

            Paddb => self.each(8, &Terms::add),
            Paddw => self.each(16, &Terms::add),
            Paddd => self.each(32, &Terms::add),
            Paddq => self.each(64, &Terms::add),
            Psubb => self.each(8, &Terms::sub),
            Psubw => self.each(16, &Terms::sub),
            Psubd => self.each(32, &Terms::sub),
            Psubq => self.each(64, &Terms::sub),
            Paddsb => self.each(8, &lanes::saturating(Op::Add, true)),
            Paddsw => self.each(16, &lanes::saturating(Op::Add, true)),
            Paddusb => self.each(8, &lanes::saturating(Op::Add, false)),
            Paddusw => self.each(16, &lanes::saturating(Op::Add, false)),
            Psubsb => self.each(8, &lanes::saturating(Op::Sub, true)),
            Psubsw => self.each(16, &lanes::saturating(Op::Sub, true)),
            Psubusb => self.each(8, &lanes::saturating(Op::Sub, false)),
            Psubusw => self.each(16, &lanes::saturating(Op::Sub, false)),
            Phaddw => self.each_pair(16, &Terms::add),
            Phaddd => self.each_pair(32, &Terms::add),
            Phsubw => self.each_pair(16, &Terms::sub),
            Phsubd => self.each_pair(32, &Terms::sub),
            Phaddsw => self.each_pair(16, &lanes::saturating(Op::Add, true)),
            Phsubsw => self.each_pair(16, &lanes::saturating(Op::Sub, true)),
            Pavgb => self.each(8, &lanes::average),
            Pavgw => self.each(16, &lanes::average),
            Pmullw => self.each(16, &Terms::mul),
            Pmulld => self.each(32, &Terms::mul),
            Pmulhw => self.each(16, &|terms, a, b| terms.binary(Op::SMulHigh, a, b)),
            Pmulhuw => self.each(16, &|terms, a, b| terms.binary(Op::UMulHigh, a, b)),
            Pmulhrsw => self.each(16, &lanes::rounded_product),
            Pmuludq => self.each(64, &|terms, a, b| lanes::product_of_halves(terms, a, b, 0, false)),
            Pmuldq => self.each(64, &|terms, a, b| lanes::product_of_halves(terms, a, b, 0, true)),
            Pmaddwd => self.each(32, &lanes::sum_of_products),
            Pmaddubsw => self.each(16, &lanes::sum_of_mixed_products),
            Psadbw => self.each(64, &lanes::sum_of_differences),
            Psignb => self.each(8, &lanes::with_sign_of),
            Psignw => self.each(16, &lanes::with_sign_of),
            Psignd => self.each(32, &lanes::with_sign_of),
            Pabsb => self.resize_lanes(8, 8, &lanes::absolute),
            Pabsw => self.resize_lanes(16, 16, &lanes::absolute),
            Pabsd => self.resize_lanes(32, 32, &lanes::absolute),

            Pminub => self.each(8, &lanes::least(Op::Ult)),
            Pminuw => self.each(16, &lanes::least(Op::Ult)),
            Pminud => self.each(32, &lanes::least(Op::Ult)),
            Pminsb => self.each(8, &lanes::least(Op::Slt)),
            Pminsw => self.each(16, &lanes::least(Op::Slt)),
            Pminsd => self.each(32, &lanes::least(Op::Slt)),
            Pmaxub => self.each(8, &lanes::greatest(Op::Ult)),
            Pmaxuw => self.each(16, &lanes::greatest(Op::Ult)),
            Pmaxud => self.each(32, &lanes::greatest(Op::Ult)),
            Pmaxsb => self.each(8, &lanes::greatest(Op::Slt)),
            Pmaxsw => self.each(16, &lanes::greatest(Op::Slt)),
            Pmaxsd => self.each(32, &lanes::greatest(Op::Slt)),
            Phminposuw => self.least_word(),
            Pcmpeqb => self.each(8, &lanes::comparison(Op::Eq)),
            Pcmpeqw => self.each(16, &lanes::comparison(Op::Eq)),
            Pcmpeqd => self.each(32, &lanes::comparison(Op::Eq)),
            Pcmpeqq => self.each(64, &lanes::comparison(Op::Eq)),
            Pcmpgtb => self.each(8, &lanes::comparison(Op::Slt)),
            Pcmpgtw => self.each(16, &lanes::comparison(Op::Slt)),
            Pcmpgtd => self.each(32, &lanes::comparison(Op::Slt)),
            Pcmpgtq => self.each(64, &lanes::comparison(Op::Slt)),

            Psllw => self.shift_lanes(16, Op::Shl),
            Pslld => self.shift_lanes(32, Op::Shl),
            Psllq => self.shift_lanes(64, Op::Shl),
            Psrlw => self.shift_lanes(16, Op::LShr),
            Psrld => self.shift_lanes(32, Op::LShr),
            Psrlq => self.shift_lanes(64, Op::LShr),
            Psraw => self.shift_lanes(16, Op::AShr),
            Psrad => self.shift_lanes(32, Op::AShr),
            Vpsllvd => self.each(32, &Terms::shl),
            Vpsllvq => self.each(64, &Terms::shl),
            Vpsrlvd => self.each(32, &Terms::lshr),
            Vpsrlvq => self.each(64, &Terms::lshr),
            Vpsravd => self.each(32, &Terms::ashr),

            Packsswb => self.pack(8, true),
            Packssdw => self.pack(16, true),
            Packuswb => self.pack(8, false),
            Packusdw => self.pack(16, false),
            Pmovzxbw => self.extend(8, 16, Op::ZExt),
            Pmovzxbd => self.extend(8, 32, Op::ZExt),
            Pmovzxbq => self.extend(8, 64, Op::ZExt),
            Pmovzxwd => self.extend(16, 32, Op::ZExt),
            Pmovzxwq => self.extend(16, 64, Op::ZExt),
            Pmovzxdq => self.extend(32, 64, Op::ZExt),
            Pmovsxbw => self.extend(8, 16, Op::SExt),
            Pmovsxbd => self.extend(8, 32, Op::SExt),
            Pmovsxbq => self.extend(8, 64, Op::SExt),
            Pmovsxwd => self.extend(16, 32, Op::SExt),
            Pmovsxwq => self.extend(16, 64, Op::SExt),
            Pmovsxdq => self.extend(32, 64, Op::SExt),
            Pmovmskb => self.gather_signs(8),
            Movmskps => self.gather_signs(32),
            Movmskpd => self.gather_signs(64),
            _ => return self.moved(),
        })
    }

    fn moved(&mut self) -> Option<Vector> {
        use Mnemonic::*;
        let (control, half, [a, b]) = (self.control(), self.half, self.sources());
        let pick = move |index: u8| control >> (2 * index) & 3;
        // One bit of the immediate for each lane, counted across both halves.
        let bit = move |per_half: u8, index: u8| control >> (half * per_half + index) & 1;
        let has_immediate = self.instruction.operands[2].place == Place::Immediate;
        Some(match self.instruction.name {
            Movd => self.extract_lane(32, 0),
            Movq | Movq2dq | Movdq2q => self.extract_lane(64, 0),
            Movss => self.merge_scalar(32),
            Movsd => self.merge_scalar(64),
            Movlps | Movlpd => self.move_half(0),
            Movhps | Movhpd => self.move_half(1),
            Movlhps => [a[0], b[0]],
            Movhlps => [b[1], a[1]],
            Movddup => self.shuffle(64, &|_| 0),
            Movsldup => self.shuffle(32, &|index| index & !1),
            Movshdup => self.shuffle(32, &|index| index | 1),
            Pextrb => self.extract_lane(8, control),
            Pextrw => self.extract_lane(16, control),
            Pextrd | Extractps => self.extract_lane(32, control),
            Pextrq => self.extract_lane(64, control),
            Pinsrb => self.insert_lane(8, control),
            Pinsrw => self.insert_lane(16, control),
            Pinsrd => self.insert_lane(32, control),
            Pinsrq => self.insert_lane(64, control),
            Insertps => self.insert_single(),

            Pslldq => lanes::window(self.terms, a, [ZERO; 2], 16 - control.min(16)),
            Psrldq => lanes::window(self.terms, [ZERO; 2], a, control),
            Palignr if self.is_mmx() => lanes::window(self.terms, [ZERO; 2], [b[0], a[0]], control),
            Palignr => lanes::window(self.terms, a, b, control),
            Punpcklbw => self.interleave(8, 0),
            Punpcklwd => self.interleave(16, 0),
            Punpckldq | Unpcklps => self.interleave(32, 0),
            Punpcklqdq | Unpcklpd => self.interleave(64, 0),
            Punpckhbw => self.interleave(8, 1),
            Punpckhwd => self.interleave(16, 1),
            Punpckhdq | Unpckhps => self.interleave(32, 1),
            Punpckhqdq | Unpckhpd => self.interleave(64, 1),
            Pshufd => self.shuffle(32, &pick),
            Pshuflw | Pshufw => self.shuffle(16, &|index| if index < 4 { pick(index) } else { index }),
            Pshufhw => self.shuffle(16, &|index| if index < 4 { index } else { 4 + pick(index - 4) }),
            Shufps => self.mix(32, &|index| (index / 2, pick(index))),
            Shufpd => self.mix(64, &|index| (index, bit(2, index))),
            Pblendw => self.mix(16, &|index| (bit(0, index), index)),
            Blendps | Vpblendd => self.mix(32, &|index| (bit(4, index), index)),
            Blendpd => self.mix(64, &|index| (bit(2, index), index)),
            Pblendvb => self.blend_by_signs(8),
            Blendvps => self.blend_by_signs(32),
            Blendvpd => self.blend_by_signs(64),
            Pshufb => lanes::look_up_bytes(self.terms, if self.is_mmx() { [a[0]; 2] } else { a }, b),
            Vpermilps if has_immediate => self.shuffle(32, &pick),
            Vpermilpd if has_immediate => self.shuffle(64, &|index| bit(2, index)),
            Vpermilps => lanes::look_up(self.terms, &a, b, 32, 0),
            Vpermilpd => lanes::look_up(self.terms, &a, b, 64, 1),

            Vpbroadcastb => self.broadcast(8),
            Vpbroadcastw => self.broadcast(16),
            Vpbroadcastd | Vbroadcastss => self.broadcast(32),
            Vpbroadcastq | Vbroadcastsd => self.broadcast(64),
            Vbroadcasti128 | Vbroadcastf128 => self.half_of(1, 0),
            Vextracti128 | Vextractf128 => self.half_of(1, control & 1),
            Vinserti128 | Vinsertf128 if control & 1 == half => self.half_of(2, 0),
            Vinserti128 | Vinsertf128 => a,
            Vperm2i128 | Vperm2f128 if bit(4, 3) == 1 => [ZERO; 2],
            Vperm2i128 | Vperm2f128 => self.half_of(1 + usize::from(bit(4, 1)), bit(4, 0)),
            Vpermq | Vpermpd => [0, 1].map(|index| self.wide_lane(1, 64, pick(2 * half + index))),
            Vpermd | Vpermps => lanes::look_up(self.terms, &self.operands[2], a, 32, 0),
            _ => return None,
        })
    }

    /// `from` says which lane of the source each lane comes from.
    fn shuffle(&mut self, width: u8, from: &dyn Fn(u8) -> u8) -> Vector {
        let a = self.input(1);
        assemble(self.terms, width, &|terms, index| lane(terms, a, width, from(index)))
    }

    fn broadcast(&mut self, width: u8) -> Vector {
        let first = self.wide_lane(1, width, 0);
        assemble(self.terms, width, &|_, _| first)
    }

    /// `from` says which source each lane comes from, and which lane of that.
    fn mix(&mut self, width: u8, from: &dyn Fn(u8) -> (u8, u8)) -> Vector {
        let sources = self.sources();
        assemble(self.terms, width, &|terms, index| {
            let (source, index) = from(index);
            lane(terms, sources[usize::from(source)], width, index)
        })
    }

    fn interleave(&mut self, width: u8, half: u8) -> Vector {
        let first = half * if self.is_mmx() { 32 } else { 64 } / width;
        self.mix(width, &|index| (index % 2, first + index / 2))
    }

    /// The older form takes its choices from `xmm0`.
    fn blend_by_signs(&mut self, width: u8) -> Vector {
        let implied = [0, 1].map(|word| self.cpu.stored(Slot::xmm(0, word)));
        let ([a, b], choices) = (self.sources(), if self.instruction.is_vex { self.input(3) } else { implied });
        assemble(self.terms, width, &|terms, index| {
            let [a, b, choice] = [a, b, choices].map(|vector| lane(terms, vector, width, index));
            let takes_second = is_negative(terms, choice);
            terms.select(takes_second, b, a)
        })
    }

    fn pack(&mut self, width: u8, is_signed: bool) -> Vector {
        self.each_pair(width, &|terms, low, high| {
            let wide = terms.concat(high, low);
            lanes::saturate(terms, wide, is_signed)
        })
    }

    fn extend(&mut self, from: u8, to: u8, op: Op) -> Vector {
        self.resize_lanes(from, to, &|terms, narrow| terms.apply(op, to, &[narrow]))
    }

    fn shift_lanes(&mut self, width: u8, op: Op) -> Vector {
        let (a, count) = (self.sources()[0], self.operands[self.first_source() + 1][0]);
        let count = lanes::least(Op::Ult)(self.terms, count, count.like(width.into()));
        let count = self.terms.resize(count, width);
        lanes::map(self.terms, a, width, |terms, lane| terms.binary(op, lane, count))
    }

    /// `movss` and `movsd` keep the rest of a register, unless they load from memory.
    fn merge_scalar(&mut self, width: u8) -> Vector {
        let has_memory = self.instruction.operands.iter().any(|operand| operand.place == Place::Memory);
        if has_memory { self.extract_lane(width, 0) } else { self.insert_lane(width, 0) }
    }

    fn move_half(&mut self, half: u8) -> Vector {
        let stores = self.instruction.operands[0].place == Place::Memory;
        if stores { self.extract_lane(64, half) } else { self.insert_lane(64, half) }
    }

    fn lane_count(&self, width: u8) -> u8 {
        (if self.is_mmx() { 64 } else { 128 }) / width
    }

    fn extract_lane(&mut self, width: u8, index: u8) -> Vector {
        let scalar = self.wide_lane(1, width, index % self.lane_count(width));
        [self.terms.resize(scalar, 64), ZERO]
    }

    fn insert_lane(&mut self, width: u8, index: u8) -> Vector {
        let ([mut a, b], position) = (self.sources(), index % self.lane_count(width) * width);
        let (word, scalar) = (&mut a[usize::from(position / 64)], lane(self.terms, b, width, 0));
        *word = with_field(self.terms, *word, position % 64, scalar);
        a
    }

    /// `insertps`.
    fn insert_single(&mut self) -> Vector {
        let ([a, b], control) = (self.sources(), self.control());
        let from = if self.bits_of(self.first_source() + 1) == 32 { 0 } else { control >> 6 };
        assemble(self.terms, 32, &|terms, index| match index {
            _ if control >> index & 1 == 1 => Value::constant(0, 32),
            _ if control >> 4 & 3 == index => lane(terms, b, 32, from),
            _ => lane(terms, a, 32, index),
        })
    }

    /// `phminposuw`: the least word, with its number above it.
    fn least_word(&mut self) -> Vector {
        let mut least = Value::constant(u64::MAX, 32);
        for index in 0..8 {
            let word = self.wide_lane(1, 16, index);
            let ranked = self.terms.concat(word, word.like(index.into()));
            least = lanes::least(Op::Ult)(self.terms, ranked, least);
        }
        let swapped = self.terms.binary(Op::RotL, least, least.like(16));
        [self.terms.resize(swapped, 64), ZERO]
    }

    fn gather_signs(&mut self, width: u8) -> Vector {
        let mut signs = self.wide_lane(1, 1, width - 1);
        for index in 1..(self.bits_of(1) / u16::from(width)) as u8 {
            let sign = self.wide_lane(1, 1, index * width + (width - 1));
            signs = self.terms.concat(sign, signs);
        }
        [self.terms.resize(signs, 64), ZERO]
    }

    /// `ptest`, on the `tested` bits of each word.
    pub(super) fn test(&mut self, tested: u64) {
        let [zero, carry] = [Terms::and, lanes::and_not].map(|combine| {
            let any = self.operands[0].into_iter().zip(self.operands[1]).fold(ZERO, |any, (a, b)| {
                let combined = combine(self.terms, a, b);
                self.terms.or(any, combined)
            });
            let any = self.terms.and(any, any.like(tested));
            is_zero(self.terms, any)
        });
        self.cpu.set_only_flags(&[(Flag::Zero, zero), (Flag::Carry, carry)]);
    }
}
