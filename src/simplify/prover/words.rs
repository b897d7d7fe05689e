//! Each operation as a circuit. A word is its wires, lowest bit first.

use super::circuit::{Circuit, Wire};
use crate::ir::{Facts, Op};

pub type Word = Vec<Wire>;

pub fn constant(bits: u64, width: usize) -> Word {
    (0..width).map(|bit| Wire::constant(bit < 64 && bits >> bit & 1 == 1)).collect()
}

fn inverted(word: &[Wire]) -> Word {
    word.iter().map(|&wire| !wire).collect()
}

fn sign(word: &[Wire]) -> Wire {
    word[word.len() - 1]
}

fn extended(word: &[Wire], width: usize, is_signed: bool) -> Word {
    let mut wide = word.to_vec();
    wide.resize(width, if is_signed { sign(word) } else { Wire::FALSE });
    wide
}

/// Roughly how many gates `op` takes.
pub fn gates(op: Op, width: u8) -> usize {
    use Op::*;
    let width = usize::from(width);
    match op {
        Mul => 2 * width * width,
        UMulHigh | SMulHigh | UDiv | SDiv | URem | SRem => 6 * width * width,
        UDivWide | SDivWide | URemWide | SRemWide => 12 * width * width,
        PopCount | LeadingZeros | TrailingZeros => 12 * width,
        Not | ZExt | SExt | Extract(_) | Concat | ByteSwap => 1,
        _ => 3 * width,
    }
}

impl Circuit {
    /// Fresh inputs, and the two conditions that keep them within `facts`.
    pub fn unknown(&mut self, facts: Facts) -> (Word, [Wire; 2]) {
        let mut word = constant(facts.ones, facts.width.into());
        for (bit, wire) in word.iter_mut().enumerate() {
            if facts.unknown_bits() >> bit & 1 == 1 {
                *wire = self.input();
            }
        }
        let (min, max) = (constant(facts.min, word.len()), constant(facts.max, word.len()));
        let bounds = [!self.below(&word, &min), !self.below(&max, &word)];
        (word, bounds)
    }

    fn each(&mut self, a: &[Wire], b: &[Wire], gate: impl Fn(&mut Circuit, Wire, Wire) -> Wire) -> Word {
        a.iter().zip(b).map(|(&a, &b)| gate(self, a, b)).collect()
    }

    fn choose(&mut self, condition: Wire, if_set: &[Wire], if_clear: &[Wire]) -> Word {
        self.each(if_set, if_clear, |circuit, a, b| circuit.select(condition, a, b))
    }

    /// The sum, and the carry out of it.
    fn add(&mut self, a: &[Wire], b: &[Wire], mut carry: Wire) -> (Word, Wire) {
        let sum = a.iter().zip(b).map(|(&a, &b)| {
            let half = self.xor(a, b);
            let bit = self.xor(half, carry);
            carry = self.majority([a, b, carry]);
            bit
        });
        (sum.collect(), carry)
    }

    fn negated_if(&mut self, condition: Wire, a: &[Wire]) -> Word {
        let flipped: Word = a.iter().map(|&wire| self.xor(wire, condition)).collect();
        self.add(&flipped, &constant(0, a.len()), condition).0
    }

    fn below(&mut self, a: &[Wire], b: &[Wire]) -> Wire {
        a.iter().zip(b).fold(Wire::FALSE, |borrow, (&a, &b)| self.majority([!a, b, borrow]))
    }

    fn less(&mut self, a: &[Wire], b: &[Wire]) -> Wire {
        let (below, signs_differ) = (self.below(a, b), self.xor(sign(a), sign(b)));
        self.xor(below, signs_differ)
    }

    fn differ(&mut self, a: &[Wire], b: &[Wire]) -> Wire {
        self.each(a, b, Circuit::xor).into_iter().fold(Wire::FALSE, |any, bit| self.or(any, bit))
    }

    fn multiply(&mut self, a: &[Wire], b: &[Wire]) -> Word {
        let mut product = constant(0, a.len());
        for (shift, &bit) in b.iter().enumerate().filter(|&(_, &bit)| bit != Wire::FALSE) {
            let row: Word = a[..a.len() - shift].iter().map(|&wire| self.and(wire, bit)).collect();
            let sum = self.add(&product[shift..], &row, Wire::FALSE).0;
            product[shift..].copy_from_slice(&sum);
        }
        product
    }

    /// Long division. A zero divisor gives all ones, and leaves the dividend.
    fn divide(&mut self, dividend: &[Wire], divisor: &[Wire]) -> [Word; 2] {
        let minus = inverted(&extended(divisor, divisor.len() + 1, false));
        let (mut quotient, mut rest) = (dividend.to_vec(), constant(0, divisor.len()));
        for bit in quotient.iter_mut().rev() {
            rest.insert(0, *bit);
            let (less, fits) = self.add(&rest, &minus, Wire::TRUE);
            rest = self.choose(fits, &less[..divisor.len()], &rest);
            *bit = fits;
        }
        [quotient, rest]
    }

    fn divide_signed(&mut self, dividend: &[Wire], divisor: &[Wire]) -> [Word; 2] {
        let (a, b) = (self.negated_if(sign(dividend), dividend), self.negated_if(sign(divisor), divisor));
        let [quotient, rest] = self.divide(&a, &b);
        let signs_differ = self.xor(sign(dividend), sign(divisor));
        [self.negated_if(signs_differ, &quotient), self.negated_if(sign(dividend), &rest)]
    }

    fn shift(&mut self, op: Op, a: &[Wire], count: &[Wire]) -> Word {
        let width = a.len();
        let fill = if op == Op::AShr { sign(a) } else { Wire::FALSE };
        let mut word = a.to_vec();
        for (stage, &bit) in count.iter().enumerate().filter(|&(_, &bit)| bit != Wire::FALSE) {
            let (step, turn) = (1 << stage.min(7), ((1u64 << stage) % width as u64) as usize);
            let source = |index: usize| match op {
                Op::Shl => index.checked_sub(step).map_or(fill, |from| word[from]),
                Op::RotL => word[(index + width - turn) % width],
                Op::RotR => word[(index + turn) % width],
                _ => word.get(index + step).copied().unwrap_or(fill),
            };
            let moved: Word = (0..width).map(source).collect();
            word = self.choose(bit, &moved, &word);
        }
        word
    }

    fn trailing_zeros(&mut self, a: &[Wire]) -> Word {
        let none = constant(a.len() as u64, a.len());
        (0..a.len()).rev().fold(none, |count, bit| self.choose(a[bit], &constant(bit as u64, a.len()), &count))
    }

    pub fn operation(&mut self, op: Op, width: u8, operands: &[&[Wire]]) -> Word {
        use Op::*;
        let width = usize::from(width);
        let [a, b, c] = [0, 1, 2].map(|index| operands.get(index).copied().unwrap_or_default());
        match op {
            Add => self.add(a, b, Wire::FALSE).0,
            Sub => self.add(a, &inverted(b), Wire::TRUE).0,
            Neg => self.negated_if(Wire::TRUE, a),
            Mul => self.multiply(a, b),
            UMulHigh | SMulHigh => {
                let [a, b] = [a, b].map(|word| extended(word, 2 * width, op == SMulHigh));
                self.multiply(&a, &b).split_off(width)
            }
            UDiv | SDiv | URem | SRem | UDivWide | SDivWide | URemWide | SRemWide => {
                let (dividend, divisor) = if c.is_empty() { (a.to_vec(), b) } else { ([b, a].concat(), c) };
                let is_signed = matches!(op, SDiv | SRem | SDivWide | SRemWide);
                let both =
                    if is_signed { self.divide_signed(&dividend, divisor) } else { self.divide(&dividend, divisor) };
                both[usize::from(matches!(op, URem | SRem | URemWide | SRemWide))][..width].to_vec()
            }
            And => self.each(a, b, Circuit::and),
            Or => self.each(a, b, Circuit::or),
            Xor => self.each(a, b, Circuit::xor),
            Not => inverted(a),
            Shl | LShr | AShr | RotL | RotR => self.shift(op, a, b),
            Eq => vec![!self.differ(a, b)],
            Ne => vec![self.differ(a, b)],
            Ult => vec![self.below(a, b)],
            Ule => vec![!self.below(b, a)],
            Slt => vec![self.less(a, b)],
            Sle => vec![!self.less(b, a)],
            Select => self.choose(a[0], b, c),
            ZExt | SExt => extended(a, width, op == SExt),
            Extract(low) => a[low.into()..][..width].to_vec(),
            Concat => [b, a].concat(),
            PopCount => {
                let zero = constant(0, width);
                a.iter().fold(zero.clone(), |count, &bit| self.add(&count, &zero, bit).0)
            }
            LeadingZeros => self.trailing_zeros(&a.iter().rev().copied().collect::<Word>()),
            TrailingZeros => self.trailing_zeros(a),
            ByteSwap => a.rchunks(8).flatten().copied().collect(),
            Float(_) | Crypto(_) => self.unknown(Facts::unknown(width as u8)).0,
        }
    }
}
