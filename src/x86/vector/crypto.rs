//! AES rounds and carry-less multiplication.

use super::Packed;
use super::lanes::{Vector, assemble, lane};
use crate::ir::{CryptoOp, Op};
use iced_x86::Mnemonic;

impl Packed<'_> {
    pub(super) fn crypto(&mut self) -> Option<Vector> {
        use CryptoOp::*;
        Some(match self.instruction.name {
            Mnemonic::Aesenc => self.round(4, &[SubBytes, MixColumns]),
            Mnemonic::Aesenclast => self.round(4, &[SubBytes]),
            Mnemonic::Aesdec => self.round(12, &[InverseSubBytes, InverseMixColumns]),
            Mnemonic::Aesdeclast => self.round(12, &[InverseSubBytes]),
            Mnemonic::Aesimc => self.input(1).map(|word| self.terms.unary(Op::Crypto(InverseMixColumns), word)),
            Mnemonic::Aeskeygenassist => self.input(1).map(|word| {
                let substituted = self.terms.unary(Op::Crypto(SubBytes), word);
                let high = self.terms.extract(substituted, 32, 32);
                let rotated = self.terms.binary(Op::RotR, high, high.like(8));
                let keyed = self.terms.xor(rotated, high.like(self.control().into()));
                self.terms.concat(keyed, high)
            }),
            Mnemonic::Pclmulqdq => {
                let ([a, b], control) = (self.sources(), usize::from(self.control()));
                let factors = [a[control & 1], b[control >> 4 & 1]];
                [CarrylessLow, CarrylessHigh].map(|op| self.terms.apply(Op::Crypto(op), 64, &factors))
            }
            _ => return None,
        })
    }

    /// Moves each row `stride` bytes further than the one before, takes `steps`, and adds the round key.
    fn round(&mut self, stride: u8, steps: &[CryptoOp]) -> Vector {
        let [state, key] = self.sources();
        let shifted = assemble(self.terms, 8, &|terms, at| lane(terms, state, 8, (at + at % 4 * stride) % 16));
        [0, 1].map(|word| {
            let mixed = steps.iter().fold(shifted[word], |value, &step| self.terms.unary(Op::Crypto(step), value));
            self.terms.xor(mixed, key[word])
        })
    }
}
