//! The operations on 64 bits in 32-bit code. Each value is a pair of halves, the lower first.

use super::Selector;
use super::build::{Source, ZERO};
use crate::codegen::machine::{Argument, CX, general};
use crate::codegen::opcodes::{self, Binary, Condition, Shift};
use crate::codegen::{Unsupported, unsupported};
use crate::ir::{Op, Operand, signed};
use iced_x86::{Code, Register};
use regalloc2::{Operand as Use, VReg};

type Pair = [Source; 2];

const HALF: Source = Source::Immediate(32);

impl Selector<'_> {
    /// Sees through the operations that only move halves, so that one known to be zero costs nothing.
    pub fn halves(&mut self, operand: Operand) -> Pair {
        match (operand, self.definition(operand)) {
            (Operand::Constant { bits, .. }, _) => [bits, bits >> 32].map(|half| Source::Immediate(signed(half, 32))),
            (_, Some((Op::ZExt, &[low]))) if self.width(low) == 32 => [self.source(low), ZERO],
            (_, Some((Op::Shl, &[value, Operand::Constant { bits: 32, .. }]))) => [ZERO, self.halves(value)[0]],
            (_, Some((Op::LShr, &[value, Operand::Constant { bits: 32, .. }]))) => [self.halves(value)[1], ZERO],
            _ if self.facts_of(operand).max <= u32::MAX.into() => [self.name(operand, 0).into(), ZERO],
            _ => [0, 1].map(|part| self.name(operand, part).into()),
        }
    }

    pub fn wide_operation(&mut self, op: Op, operands: &[Operand]) -> Result<Pair, Unsupported> {
        use Op::*;
        match (op, operands) {
            (ZExt, &[narrow]) => return Ok([self.extended(narrow, 32, false), ZERO]),
            (SExt, &[narrow]) => {
                let low = self.extended(narrow, 32, true);
                return Ok([low, self.sign_of(low)]);
            }
            (Select, &[condition, if_set, if_clear]) => {
                let chosen = self.select(condition, if_set, if_clear);
                return Ok([chosen[0], chosen[1]]);
            }
            _ if operands.iter().all(|&operand| self.is_wide(operand)) => {}
            _ => return unsupported(format!("the code generator has no form of the operation {op:?}")),
        }
        let (a, b) = (self.halves(operands[0]), self.halves(operands[operands.len() - 1]));
        Ok(match op {
            Add => self.with_carry(Binary::Add, a, b),
            Sub => self.with_carry(Binary::Subtract, a, b),
            Neg => self.with_carry(Binary::Subtract, [ZERO; 2], a),
            And => [0, 1].map(|half| self.folded(Binary::And, a[half], b[half])),
            Or => [0, 1].map(|half| self.folded(Binary::Or, a[half], b[half])),
            Xor => [0, 1].map(|half| self.folded(Binary::Xor, a[half], b[half])),
            Not => a.map(|half| self.unary(opcodes::NOT, 32, half).into()),
            Mul => self.wide_product(a, b),
            UMulHigh | SMulHigh => self.wide_high_product(op == SMulHigh, a, b),
            Shl | LShr | AShr => self.wide_shift(op, a, operands[1]),
            RotL | RotR => self.wide_rotation(op == RotL, a, b[0]),
            PopCount | LeadingZeros | TrailingZeros => [self.wide_count(op, a), ZERO],
            ByteSwap => [a[1], a[0]].map(|half| self.swap_bytes(32, half).into()),
            _ => return unsupported(format!("the code generator has no 32-bit form of {op:?} on 64 bits")),
        })
    }

    /// An operation on halves, with no instruction where a constant settles it.
    pub fn folded(&mut self, op: Binary, a: Source, b: Source) -> Source {
        use Binary::*;
        match (op, a, b) {
            (And | Multiply, ZERO, _) | (And | Multiply, _, ZERO) => ZERO,
            (Add | Or | Xor, ZERO, other) | (Add | Or | Xor, other, ZERO) => other,
            (And, other, Source::Immediate(-1)) => other,
            _ => self.binary(op, 32, a, b).into(),
        }
    }

    fn sign_of(&mut self, half: Source) -> Source {
        self.shift_by(Shift::SignedRight, 32, half, 31).into()
    }

    fn in_registers(&mut self, pair: Pair) -> [VReg; 2] {
        pair.map(|half| self.in_register(half, 32))
    }

    fn with_carry(&mut self, op: Binary, a: Pair, b: Pair) -> Pair {
        let [low, high] = self.in_registers(a);
        let carried = if op == Binary::Add { Binary::AddCarry } else { Binary::SubtractBorrow };
        [self.binary(op, 32, low.into(), b[0]).into(), self.binary(carried, 32, high.into(), b[1]).into()]
    }

    fn product_of_halves(&mut self, a: Source, b: Source) -> Pair {
        if a == ZERO || b == ZERO { [ZERO; 2] } else { self.full_product(false, 32, a, b).map(Source::from) }
    }

    fn wide_product(&mut self, a: Pair, b: Pair) -> Pair {
        let [low, mut high] = self.product_of_halves(a[0], b[0]);
        for (x, y) in [(a[0], b[1]), (a[1], b[0])] {
            let cross = self.folded(Binary::Multiply, x, y);
            high = self.folded(Binary::Add, high, cross);
        }
        [low, high]
    }

    /// Long multiplication in base 2^32. No sum here can overflow.
    fn wide_high_product(&mut self, is_signed: bool, a: Pair, b: Pair) -> Pair {
        let mut add_product = |x, y, addend| {
            let product = self.product_of_halves(x, y);
            self.with_carry(Binary::Add, product, [addend, ZERO])
        };
        let [_, carry] = add_product(a[0], b[0], ZERO);
        let [middle, first_carry] = add_product(a[1], b[0], carry);
        let [_, second_carry] = add_product(a[0], b[1], middle);
        let top = add_product(a[1], b[1], first_carry);
        let mut result = self.with_carry(Binary::Add, top, [second_carry, ZERO]);
        if is_signed {
            // A negative factor was taken as 2^64 too large.
            for (factor, other) in [(a, b), (b, a)] {
                let sign = self.sign_of(factor[1]);
                let excess = other.map(|half| self.folded(Binary::And, sign, half));
                result = self.with_carry(Binary::Subtract, result, excess);
            }
        }
        result
    }

    /// Shifts `value` by five bits of the count, and fills it with the bits that would leave `filling`.
    fn funnel(&mut self, is_left: bool, value: Source, filling: Source, count: Source) -> VReg {
        let [value, filling] = self.in_registers([value, filling]);
        let (codes, amount, implicit) = match count {
            Source::Immediate(count) => {
                ([Code::Shrd_rm32_r32_imm8, Code::Shld_rm32_r32_imm8], Argument::Immediate(count & 31), None)
            }
            Source::Register(count) => {
                let in_cl = Some(Use::reg_fixed_use(count, general(CX)));
                ([Code::Shrd_rm32_r32_CL, Code::Shld_rm32_r32_CL], Argument::Fixed(Register::CL), in_cl)
            }
        };
        self.update(codes[usize::from(is_left)], 32, value, &[self.read(filling, 32), amount], implicit)
    }

    /// `large` if bit five of the count is set.
    fn by_half(&mut self, count: Source, small: Pair, large: Pair) -> Pair {
        if let Source::Immediate(count) = count {
            return if count & 32 == 0 { small } else { large };
        }
        let (small, large) = (self.in_registers(small), self.in_registers(large));
        self.test_bits(32, count, HALF);
        [0, 1].map(|half| self.choose(Condition::NotEqual, 32, large[half], small[half]).into())
    }

    fn wide_shift(&mut self, op: Op, [low, high]: Pair, count: Operand) -> Pair {
        let known = self.facts_of(count);
        let [amount, upper_amount] = self.halves(count);
        let (kind, leading, trailing) = match op {
            Op::Shl => (Shift::Left, low, high),
            Op::LShr => (Shift::Right, high, low),
            _ => (Shift::SignedRight, high, low),
        };
        // The leading half loses bits to the trailing one.
        let ordered = |leading, trailing| if op == Op::Shl { [leading, trailing] } else { [trailing, leading] };
        let moved = Source::from(self.shift(kind, 32, leading, amount));
        let is_large = known.min >= 32;
        let filled = if is_large { ZERO } else { self.funnel(op == Op::Shl, trailing, leading, amount).into() };
        if known.max < 32 {
            return ordered(moved, filled);
        }
        let emptied = if op == Op::AShr { self.sign_of(high) } else { ZERO };
        let shifted = self.by_half(amount, ordered(moved, filled), ordered(emptied, moved));
        if known.max < 64 {
            return shifted;
        }
        let (shifted, emptied) = (self.in_registers(shifted), self.in_register(emptied, 32));
        let excess = self.folded(Binary::And, amount, Source::Immediate(!63));
        let excess = self.folded(Binary::Or, excess, upper_amount);
        let is_small = self.compare(Condition::Equal, 32, excess, ZERO);
        shifted.map(|half| self.choose(is_small, 32, half, emptied).into())
    }

    fn wide_rotation(&mut self, is_left: bool, [low, high]: Pair, count: Source) -> Pair {
        let [low, high] = self.by_half(count, [low, high], [high, low]);
        [(low, high), (high, low)].map(|(value, filling)| self.funnel(is_left, value, filling, count).into())
    }

    fn wide_count(&mut self, op: Op, [low, high]: Pair) -> Source {
        let (near, far) = if op == Op::LeadingZeros { (high, low) } else { (low, high) };
        let [in_near, in_far] = [near, far].map(|half| self.count_bits(op, 32, half));
        let total = self.binary(Binary::Add, 32, in_far.into(), in_near.into());
        if op == Op::PopCount {
            return total.into();
        }
        let is_empty = self.compare(Condition::Equal, 32, near, ZERO);
        self.choose(is_empty, 32, total, in_near).into()
    }
}
