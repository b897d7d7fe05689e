//! Makes one value of the two halves of each 80-bit number, which C holds as a `long double`.
//!
//! Afterwards an operation takes whole numbers, and the one that gave a significand gives the whole number. A `Pair`
//! of two operands joins halves that come from elsewhere, and a `Pair` of one gives a whole number's exponent word.

use crate::emit::c::code::{Code, Definition, Id, Value};
use crate::ir::{FloatOp, Format, Op};
use rustc_hash::FxHashMap;

const PAIR: Op = Op::Float(FloatOp::PAIR);
/// Past any instruction of a block.
const BLOCK_END: usize = usize::MAX / 4;
/// Choices within choices that are still fused.
const DEEPEST_CHOICE: usize = 16;

/// The significand and the exponent word.
type Halves = (Id, Id);

struct Fuser<'c, 'a> {
    code: &'c mut Code<'a>,
    /// As they were before any change.
    definitions: Vec<Definition>,
    /// By the block that it was made for.
    made: FxHashMap<(Halves, usize), Id>,
    /// New phis that have no inputs yet.
    pending: Vec<(Id, Halves)>,
}

/// The halves of a whole number that is a `Pair`.
pub fn parts(code: &Code, id: Id) -> Option<[Id; 2]> {
    code.as_pure(id).filter(|(op, _)| *op == PAIR)?.1.try_into().ok()
}

pub fn fuse(code: &mut Code) {
    let is_extended = |value: &Value| matches!(value.definition, Definition::Pure(Op::Float(op), _) if [op.source(), op.result()].contains(&Some(Format::Extended)));
    let mut order: Vec<Id> = code.ids().filter(|&id| is_extended(&code.values[id])).collect();
    if order.is_empty() {
        return;
    }
    order.sort_by_key(|&id| (code.values[id].block, code.values[id].position));
    let definitions = code.values.iter().map(|value| value.definition.clone()).collect();
    let mut fuser = Fuser { code, definitions, made: FxHashMap::default(), pending: Vec::new() };
    for (index, &id) in order.iter().enumerate() {
        fuser.rewrite(id, &order[..index]);
    }
    while let Some((phi, (significand, exponent))) = fuser.pending.pop() {
        let [Definition::Phi(low), Definition::Phi(high)] =
            [significand, exponent].map(|id| fuser.definitions[id].clone())
        else {
            continue;
        };
        let high: FxHashMap<usize, Id> = high.into_iter().collect();
        let inputs = low.into_iter().map(|(from, low)| (from, fuser.whole((low, high[&from]), (from, BLOCK_END), 0)));
        let inputs = inputs.collect();
        fuser.code.values[phi].definition = Definition::Phi(inputs);
    }
}

impl Fuser<'_, '_> {
    fn add(&mut self, definition: Definition, width: u8, (block, position): (usize, usize)) -> Id {
        self.code.values.push(Value { definition, width, block, position });
        Id(self.code.values.len() - 1)
    }

    fn rewrite(&mut self, id: Id, earlier: &[Id]) {
        let Definition::Pure(Op::Float(op), given) = self.definitions[id].clone() else { return };
        let Value { block, position, width, .. } = self.code.values[id];
        let before = (block, position - 1);
        let operands = match given[..] {
            [low, high] if op.source() == Some(Format::Extended) => vec![self.whole((low, high), before, 0)],
            [first, second, both] => {
                let words = self.exponent_words(both, before);
                vec![self.whole((first, words[0]), before, 0), self.whole((second, words[1]), before, 0)]
            }
            _ => given,
        };
        let mut definition = Definition::Pure(Op::Float(op), operands);
        if op.result() == Some(Format::Extended) && width == 16 {
            let mut near = earlier.iter().rev().take_while(|&&other| self.code.values[other].block == block).take(8);
            let twin = near.find(|&&other| self.definitions[other] == self.definitions[id]).copied();
            definition = Definition::Pure(PAIR, vec![twin.unwrap_or_else(|| self.add(definition, 64, before))]);
        }
        self.code.values[id].definition = definition;
    }

    fn exponent_words(&mut self, both: Id, place: (usize, usize)) -> [Id; 2] {
        match self.definitions[both].clone() {
            Definition::Pure(PAIR, words) => [words[0], words[1]],
            Definition::Constant(bits) => [bits, bits >> 16].map(|word| self.code.constant(word, 16)),
            _ => {
                let count = self.code.constant(16, 32);
                let shifted = self.add(Definition::Pure(Op::LShr, vec![both, count]), 32, place);
                [both, shifted].map(|word| self.add(Definition::Pure(Op::Extract(0), vec![word]), 16, place))
            }
        }
    }

    /// The whole number, for a use at `place`.
    fn whole(&mut self, halves: Halves, place: (usize, usize), depth: usize) -> Id {
        let (significand, exponent) = halves;
        let home = (self.code.values[significand].block, self.code.values[significand].position);
        let definitions = [significand, exponent].map(|id| self.definitions.get(id.0).cloned());
        let is_phi = matches!(definitions, [Some(Definition::Phi(_)), Some(Definition::Phi(_))])
            && self.code.values[exponent].block == home.0;
        let key = (halves, if is_phi { home.0 } else { place.0 });
        if let Some(&known) = self.made.get(&key) {
            return known;
        }
        let made = match definitions {
            [Some(low @ Definition::Pure(Op::Float(_), _)), Some(high)] if low == high => return significand,
            _ if is_phi => {
                let phi = self.add(Definition::Phi(Vec::new()), 64, home);
                self.pending.push((phi, halves));
                phi
            }
            [Some(Definition::Pure(Op::Select, low)), Some(Definition::Pure(Op::Select, high))]
                if low[0] == high[0] && depth < DEEPEST_CHOICE =>
            {
                let [if_set, if_clear] = [1, 2].map(|arm| self.whole((low[arm], high[arm]), place, depth + 1));
                self.add(Definition::Pure(Op::Select, vec![low[0], if_set, if_clear]), 64, place)
            }
            // One for each use, so that a constant is written in place.
            _ => return self.add(Definition::Pure(PAIR, vec![significand, exponent]), 64, place),
        };
        self.code.whole_numbers.insert(made);
        self.made.insert(key, made);
        made
    }
}
