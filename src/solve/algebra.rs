//! Consequences of a set of conditions that the SAT solver is slow to find.
//!
//! A cipher's rounds are undone from its known output, and a linear system is brought to triangular form. Each result
//! follows from the conditions, so adding it changes no answer.

use crate::analysis::Linear;
use crate::ir::{Node, Op, TermId, Terms, Value, inverse, mask};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The terms visited in all sweeps together. One sweep undoes at least one step.
const MOST_VISITS: usize = 4_000_000;
/// The operations of one sum, and the equations of one system.
const LARGEST_SUM: usize = 4096;
const MOST_EQUATIONS: usize = 256;

/// The bits of `value` under `mask`.
#[derive(Clone, Copy, Default, PartialEq)]
struct Bits {
    mask: u64,
    value: u64,
}

struct Undoing<'a> {
    terms: &'a Terms,
    known: FxHashMap<TermId, Bits>,
    has_learnt: bool,
}

pub fn consequences(terms: &mut Terms, conditions: &[Value]) -> Vec<Value> {
    let cone = terms.cone(conditions.iter().copied());
    let mut undoing = Undoing { terms, known: FxHashMap::default(), has_learnt: true };
    conditions.iter().for_each(|&condition| undoing.pin(condition, 1));
    for _ in 0..MOST_VISITS / cone.len().max(1) {
        if !std::mem::take(&mut undoing.has_learnt) {
            break;
        }
        cone.iter().rev().for_each(|&term| _ = undoing.undo(term));
        cone.iter().for_each(|&term| _ = undoing.compute(term));
    }
    let words = cone.iter().map(|&term| undoing.terms.value(term));
    let pinned: Vec<(Value, u64)> = words.filter_map(|word| Some((word, undoing.whole(word)?))).collect();
    let mut equations = Vec::new();
    for &(word, bits) in &pinned {
        equations.extend(terms.as_op(word, Op::Eq).filter(|_| bits == 1).map(|sides| terms.sub(sides[0], sides[1])));
    }
    equations
        .extend(pinned.iter().filter(|(word, _)| word.width() > 1).map(|(word, bits)| word.plus(bits.wrapping_neg())));
    let mut found = triangular(terms, &equations);
    found.extend(pinned.into_iter().map(|(word, bits)| terms.equal(word, word.like(bits))));
    found
}

impl Undoing<'_> {
    fn whole(&self, value: Value) -> Option<u64> {
        let Some(term) = value.term() else { return Some(value.offset()) };
        let bits = self.known.get(&term).filter(|bits| bits.mask == mask(value.width()))?;
        Some(value.like(bits.value).plus(value.offset()).offset())
    }

    fn pin(&mut self, value: Value, bits: u64) {
        self.learn(value, Bits { mask: u64::MAX, value: bits });
    }

    /// What contradicts earlier knowledge is dropped: the solver will find that.
    fn learn(&mut self, value: Value, bits: Bits) {
        let Some(term) = value.term() else { return };
        // An addend can be taken off the low bits alone.
        let usable = if value.offset() == 0 { bits.mask } else { bits.mask & !bits.mask.wrapping_add(1) };
        let known = self.known.entry(term).or_default();
        let news = usable & mask(value.width()) & !known.mask;
        known.value |= bits.value.wrapping_sub(value.offset()) & news;
        known.mask |= news;
        self.has_learnt |= news != 0;
    }

    fn compute(&mut self, term: TermId) -> Option<()> {
        let node = self.terms.node(term).filter(|node| !node.op.is_opaque())?;
        node.iter().try_for_each(|&operand| self.whole(operand).map(drop))?;
        let bits = node.fold(|operand| self.whole(operand).unwrap_or(0));
        self.pin(self.terms.value(term), bits);
        Some(())
    }

    fn undo(&mut self, term: TermId) -> Option<()> {
        let (node, bits @ Bits { mask: known, value }) = (*self.terms.node(term)?, *self.known.get(&term)?);
        match node.op {
            Op::Not => self.learn(node[0], Bits { mask: known, value: !value }),
            Op::ZExt | Op::SExt => self.learn(node[0], bits),
            Op::Extract(low) => self.learn(node[0], Bits { mask: known << low, value: value << low }),
            Op::Concat => {
                self.learn(node[1], bits);
                self.learn(node[0], Bits { mask: known >> node[1].width(), value: value >> node[1].width() });
            }
            Op::And | Op::Or => {
                // The bits that decide nothing by themselves: ones for `and`, and zeros for `or`.
                let neutral = |bits: u64| if node.op == Op::And { bits } else { !bits };
                for (own, other) in [(node[0], node[1]), (node[1], node[0])] {
                    let passed = neutral(value) | self.whole(other).map_or(0, neutral);
                    self.learn(own, Bits { mask: known & passed, value });
                }
            }
            _ if known == mask(node.width) => self.undo_whole(node, value)?,
            _ => {}
        }
        Some(())
    }

    fn undo_whole(&mut self, node: Node, result: u64) -> Option<()> {
        let width = node[0].width();
        let fold = |op: Op, a, b| op.fold(width, width, [a, b, 0]);
        let (operand, bits) = match node.op {
            Op::Neg | Op::ByteSwap => (node[0], fold(node.op, result, 0)),
            Op::Select => {
                let differs = |arm| self.whole(arm).is_some_and(|bits| bits != result);
                let by_arms = differs(node[2]).then_some(1).or(differs(node[1]).then_some(0));
                let condition = self.whole(node[0]).or(by_arms)?;
                self.pin(node[0], condition);
                (node[2 - condition as usize], result)
            }
            Op::Sub if let Some(first) = self.whole(node[0]) => (node[1], first.wrapping_sub(result)),
            Op::Sub => (node[0], result.wrapping_add(self.whole(node[1])?)),
            Op::RotL => (node[0], fold(Op::RotR, result, self.whole(node[1])?)),
            Op::RotR => (node[0], fold(Op::RotL, result, self.whole(node[1])?)),
            Op::Add | Op::Xor | Op::Mul | Op::Eq => {
                let sides = [(node[0], node[1]), (node[1], node[0])];
                let (own, other) = sides.into_iter().find_map(|(own, other)| Some((own, self.whole(other)?)))?;
                match node.op {
                    Op::Add => (own, result.wrapping_sub(other)),
                    Op::Xor => (own, result ^ other),
                    Op::Mul if other % 2 == 1 => (own, result.wrapping_mul(inverse(other))),
                    Op::Eq if result == 1 => (own, other),
                    _ => return None,
                }
            }
            _ => return None,
        };
        self.pin(operand, bits);
        Some(())
    }
}

/// The conditions that `sums` are zero, combined so that each has one unknown more than the next.
fn triangular(terms: &mut Terms, sums: &[Value]) -> Vec<Value> {
    let mut systems: BTreeMap<u8, Vec<Linear>> = BTreeMap::new();
    for &sum in sums {
        let (form, rows) = (Linear::within(terms, sum, LARGEST_SUM), systems.entry(sum.width()).or_default());
        if form.parts.len() > 1 && rows.len() < MOST_EQUATIONS && !rows.contains(&form) {
            rows.push(form);
        }
    }
    let mut found = Vec::new();
    for mut rows in systems.into_values().filter(|rows| rows.len() > 1) {
        let given = rows.clone();
        // The factor with the fewest twos divides every other.
        let twos = |&(_, (_, factor)): &(usize, (Value, u64))| factor.trailing_zeros();
        while let Some((index, (unknown, factor))) =
            rows.iter().enumerate().flat_map(|(at, row)| row.parts.iter().map(move |&part| (at, part))).min_by_key(twos)
        {
            let (pivot, shift) = (rows.swap_remove(index), factor.trailing_zeros());
            for row in &mut rows {
                if let Some(&(_, own)) = row.parts.iter().find(|part| part.0 == unknown) {
                    row.add(&pivot, (own >> shift).wrapping_mul(inverse(factor >> shift)).wrapping_neg());
                }
            }
            if !given.contains(&pivot) {
                let sum = pivot.build(terms);
                found.push(terms.equal(sum, sum.like(0)));
            }
        }
        found.extend(rows.iter().any(|row| row.constant != 0).then_some(Value::FALSE));
    }
    found
}
