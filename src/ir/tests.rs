//! Seeded checks that folding, facts and the builder are sound at every width.

use super::*;
use Op::*;
use fastrand::Rng;

#[rustfmt::skip]
pub const OPS: [Op; 37] = [
    Add, Sub, Mul, UMulHigh, SMulHigh, UDiv, SDiv, URem, SRem, UDivWide, SDivWide, URemWide, SRemWide, And, Or, Xor,
    Not, Neg, Shl, LShr, AShr, RotL, RotR, Eq, Ne, Ult, Ule, Slt, Sle, Select, ZExt, SExt, Extract(0), Concat,
    PopCount, LeadingZeros, TrailingZeros,
];

/// A number that is often at an edge: small, nearly a power of two, or the complement of one.
pub fn edgy(random: &mut Rng, width: u8) -> u64 {
    let bits = match random.u8(..6) {
        0 => random.u64(..3),
        1 => random.u64(..=u64::from(width) + 1),
        2 => (1u64 << random.u8(..width)).wrapping_add(random.u64(..3)).wrapping_sub(1),
        3 => 1 << (width - 1),
        4 => random.u64(..) >> random.u8(..64),
        _ => random.u64(..),
    };
    (if random.u8(..4) == 0 { !bits } else { bits }) & mask(width)
}

/// Some facts that hold of all of `samples`.
pub fn facts_about(random: &mut Rng, samples: &[u64], width: u8) -> Facts {
    let exact = samples.iter().map(|&bits| Facts::constant(bits, width)).reduce(Facts::union).unwrap();
    let kept = edgy(random, width);
    let bits = Facts::bits(exact.zeros & kept, exact.ones & kept, width);
    let (min, max) = (exact.min.saturating_sub(edgy(random, width)), exact.max.saturating_add(edgy(random, width)));
    let range = Facts::range(min, max.min(mask(width)), width);
    [Facts::unknown(width), bits, range, bits.intersect(range).unwrap(), exact][random.usize(..5)]
}

/// An operation with a result of `width` bits, and widths for its operands.
pub fn signature(random: &mut Rng, ops: &[Op], width: u8, some_width: fn(&mut Rng) -> u8) -> (Op, Vec<u8>) {
    loop {
        let (op, other) = (ops[random.usize(..ops.len())], some_width(random));
        return match op {
            _ if op.is_comparison() && width == 1 => (op, vec![other; 2]),
            Select => (op, vec![1, width, width]),
            ZExt | SExt if other < width => (op, vec![other]),
            Extract(_) if other > width => {
                let low = random.u8(..=other - width);
                (Extract([0, low, low & !7][random.usize(..3)]), vec![other])
            }
            Concat if other < width => (op, vec![width - other, other]),
            PopCount if width.is_multiple_of(8) && random.bool() => (ByteSwap, vec![width]),
            ZExt | SExt | Extract(_) | Concat | Eq | Ne | Ult | Ule | Slt | Sle => continue,
            _ => (op, vec![width; op.arity()]),
        };
    }
}

pub fn any_width(random: &mut Rng) -> u8 {
    random.u8(1..=64)
}

pub fn tiny_width(random: &mut Rng) -> u8 {
    random.u8(1..=4)
}

pub fn machine_width(random: &mut Rng) -> u8 {
    [1, 8, 16, 32, 64][random.usize(..5)]
}

/// Operands for a random operation, with facts that hold of them.
struct Case {
    op: Op,
    width: u8,
    bits: Vec<u64>,
    facts: Vec<Facts>,
}

impl Case {
    fn all(count: usize) -> impl Iterator<Item = Case> {
        let mut random = Rng::with_seed(1);
        (0..count).map(move |round| {
            let some_width = [any_width, tiny_width, machine_width][round % 3];
            let width = some_width(&mut random);
            let (op, widths) = signature(&mut random, &OPS, width, some_width);
            let bits: Vec<u64> = widths.iter().map(|&width| edgy(&mut random, width)).collect();
            let facts = bits.iter().zip(widths).map(|(&bits, width)| facts_about(&mut random, &[bits], width));
            Case { op, width, facts: facts.collect(), bits }
        })
    }

    fn result(&self) -> u64 {
        self.op.fold(self.width, self.facts[0].width, [0, 1, 2].map(|index| *self.bits.get(index).unwrap_or(&0)))
    }
}

/// What `case` means, by arithmetic on whole numbers and lists of bits. `None` for a division by zero.
fn reference(case: &Case) -> Option<u64> {
    let (width, first) = (u64::from(case.width), u64::from(case.facts[0].width));
    let [a, b, c] = [0, 1, 2].map(|index| u128::from(*case.bits.get(index).unwrap_or(&0)));
    let [x, y, z] = [a, b, c].map(|bits| bits as i128 - ((bits >> (first - 1)) << first) as i128);
    let bit = |index: u128| index < 64 && a >> index & 1 == 1;
    let bits = |source: &dyn Fn(u128) -> bool| (0..width.into()).map(|at| u128::from(source(at)) << at).sum();
    let w = u128::from(width);
    let result: u128 = match case.op {
        Add => a + b,
        Sub => (x - y) as u128,
        Mul => a * b,
        UMulHigh => (a * b) >> w,
        SMulHigh => (x * y).div_euclid(1 << w) as u128,
        UDiv => a.checked_div(b)?,
        URem => a.checked_rem(b)?,
        SDiv => x.checked_div(y)? as u128,
        SRem => x.checked_rem(y)? as u128,
        UDivWide => ((a << w) + b).checked_div(c)?,
        URemWide => ((a << w) + b).checked_rem(c)?,
        SDivWide => (x * (1 << w) + b as i128).checked_div(z)? as u128,
        SRemWide => (x * (1 << w) + b as i128).checked_rem(z)? as u128,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => (-1 - x) as u128,
        Neg => -x as u128,
        Shl => bits(&|at| at >= b && bit(at - b)),
        LShr => bits(&|at| bit(at + b)),
        AShr => bits(&|at| bit((at + b).min(w - 1))),
        RotL => bits(&|at| bit((at + w - b % w) % w)),
        RotR => bits(&|at| bit((at + b) % w)),
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        Ult => (a < b).into(),
        Ule => (a <= b).into(),
        Slt => (x < y).into(),
        Sle => (x <= y).into(),
        Select => [c, b][a as usize],
        ZExt => a,
        SExt => x as u128,
        Extract(low) => bits(&|at| bit(at + u128::from(low))),
        Concat => a * (1 << case.facts[1].width) + b,
        PopCount => (0..w).filter(|&at| bit(at)).count() as u128,
        LeadingZeros => (0..w).rev().take_while(|&at| !bit(at)).count() as u128,
        Float(_) | Crypto(_) => unreachable!("these are compared with the CPU"),
        TrailingZeros => (0..w).take_while(|&at| !bit(at)).count() as u128,
        ByteSwap => bits(&|at| bit(w - 8 - at / 8 * 8 + at % 8)),
    };
    Some((result % (1 << width)) as u64)
}

#[test]
fn folding_agrees_with_arithmetic() {
    for case in Case::all(200_000) {
        if let Some(expected) = reference(&case) {
            assert_eq!(case.result(), expected, "{:?} {:x?} at {}", case.op, case.bits, case.width);
        }
    }
}

#[test]
fn facts_hold_of_every_result() {
    for case in Case::all(600_000) {
        let (facts, result) = (Facts::of(case.op, case.width, &case.facts), case.result());
        let (min, max) = facts.signed_range();
        let is_tidy = facts.width == case.width && (facts.zeros | facts.ones | facts.max) <= mask(case.width);
        let holds = facts.allows(result) && (min..=max).contains(&signed(result, case.width));
        assert!(is_tidy && holds, "{:?} {:x?} {:x?} gave {facts:x?}", case.op, case.bits, case.facts);
    }
}

#[test]
fn bits_that_are_not_demanded_change_nothing() {
    let mut random = Rng::with_seed(2);
    for mut case in Case::all(300_000) {
        let (wanted, index, before) = (edgy(&mut random, case.width), random.usize(..case.bits.len()), case.result());
        let demanded = demanded_bits(case.op, case.width, wanted, &case.facts, index);
        case.bits[index] ^= random.u64(..) & !demanded & mask(case.facts[index].width);
        assert_eq!(before & wanted, case.result() & wanted, "{:?} operand {index} {:x?}", case.op, case.facts);
    }
}

const SAMPLES: usize = 8;

/// Builds random terms that share much, and keeps what each should be on some samples of the symbols.
pub struct Grower {
    pub terms: Terms,
    pub random: Rng,
    pub made: Vec<(Value, [u64; SAMPLES])>,
    ops: Vec<Op>,
    some_width: fn(&mut Rng) -> u8,
}

impl Grower {
    pub fn new(seed: u64) -> Grower {
        let mut random = Rng::with_seed(seed);
        let themes: [&[Op]; 6] = [
            &OPS,
            &[Add, Sub, Neg, Not, Eq, Ult, Slt, Mul],
            &[And, Or, Xor, Not, Add, Sub, Eq, Select],
            &[ZExt, SExt, Extract(0), Concat, Add, And],
            &[Shl, LShr, AShr, RotL, RotR, And, Or, ZExt, Extract(0)],
            &[Eq, Ne, Ult, Ule, Slt, Sle, And, Or, Xor, Not, ZExt, SExt, Select, Sub, LShr],
        ];
        let ops = themes[random.usize(..themes.len())].to_vec();
        let some_width = [any_width, tiny_width, machine_width, machine_width][random.usize(..4)];
        Grower { terms: Terms::default(), random, made: Vec::new(), ops, some_width }
    }

    /// A term of some width, at most `depth` operations above earlier ones.
    pub fn grow(&mut self, depth: u8) -> (Value, [u64; SAMPLES]) {
        let width = (self.some_width)(&mut self.random);
        self.term(width, depth)
    }

    fn term(&mut self, width: u8, depth: u8) -> (Value, [u64; SAMPLES]) {
        let earlier: Vec<_> = self.made.iter().copied().filter(|(value, _)| value.width() == width).collect();
        let made = match self.random.u8(..if depth == 0 { 4 } else { 12 }) {
            0 => {
                let bits = edgy(&mut self.random, width);
                return (Value::constant(bits, width), [bits; SAMPLES]);
            }
            1..4 if earlier.len() > self.random.usize(..3) => return earlier[self.random.usize(..earlier.len())],
            1..4 => {
                let (fixed, free) = (edgy(&mut self.random, width), edgy(&mut self.random, width) | 1 << (width / 2));
                let free = if self.random.bool() { u64::MAX } else { free };
                let samples = [(); SAMPLES].map(|()| fixed ^ edgy(&mut self.random, width) & free);
                (self.terms.symbol(facts_about(&mut self.random, &samples, width)), samples)
            }
            _ => {
                let (op, widths) = signature(&mut self.random, &self.ops, width, self.some_width);
                let (values, samples): (Vec<_>, Vec<_>) =
                    widths.iter().map(|&width| self.term(width, depth - 1)).unzip();
                let operands = |sample: usize| [0, 1, 2].map(|index| samples.get(index).map_or(0, |bits| bits[sample]));
                let expected = std::array::from_fn(|sample| op.fold(width, widths[0], operands(sample)));
                let value = self.terms.apply(op, width, &values);
                assert_eq!((value.width(), self.samples_of(value)), (width, expected), "{op:?} {values:?}");
                (value, expected)
            }
        };
        assert!(made.1.iter().all(|&bits| self.terms.facts(made.0).allows(bits)));
        self.made.push(made);
        made
    }

    pub fn samples_of(&self, value: Value) -> [u64; SAMPLES] {
        let of_symbol = |symbol| self.made.iter().find(|made| made.0 == symbol).unwrap().1;
        std::array::from_fn(|sample| self.terms.evaluate(value, |symbol| of_symbol(symbol)[sample]))
    }
}

#[test]
fn the_builder_keeps_meaning() {
    for seed in 0..12_000 {
        let mut grower = Grower::new(seed);
        (0..6).for_each(|_| _ = grower.grow(3));
    }
}

#[test]
fn a_value_moved_in_bytes_comes_back_whole() {
    let mut terms = Terms::default();
    for facts in [Facts::unknown(64), Facts::bits(0xffff << 48 | 0xf, 0x7f << 40, 64)] {
        let whole = terms.symbol(facts).plus(24);
        let bytes: Vec<Value> = (0..8).map(|index| terms.extract(whole, 8 * index, 8)).collect();
        assert_eq!(bytes.iter().copied().reduce(|low, high| terms.concat(high, low)), Some(whole));
        assert_eq!(bytes.iter().copied().rev().reduce(|high, low| terms.concat(high, low)), Some(whole));
    }
}

#[test]
fn a_shared_summand_leaves_an_equation() {
    let mut terms = Terms::default();
    let [x, y] = [(); 2].map(|()| terms.symbol(Facts::unknown(64)));
    let (sum, expected) = (terms.add(x, y), terms.equal(y, y.like(5)));
    assert_eq!(terms.equal(sum.plus(3), x.plus(8)), expected);
    assert_eq!(terms.equal(x.plus(8), sum.plus(3)), expected);
}

#[test]
fn a_key_applied_with_nor_comes_off() {
    let mut terms = Terms::default();
    let plain = terms.symbol(Facts::unknown(32)).plus(12);
    let key = plain.like(0x5f19_edfb);
    let mut nor = |a: Value, b: Value| {
        let (a, b) = (terms.not(a), terms.not(b));
        terms.and(a, b)
    };
    let (not_plain, not_key) = (nor(plain, plain), nor(key, key));
    let (neither, both) = (nor(plain, key), nor(not_plain, not_key));
    let hidden = nor(neither, both);
    assert_eq!(terms.xor(hidden, key), plain);
}
