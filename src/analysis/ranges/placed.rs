//! The range of each value where it is used. A range is what lets a cast go, or an array be subscripted.

use super::{Bounds, Comparison, Interval};
use crate::analysis::Outline;
use crate::ir::{Exit, Facts, Op};
use rustc_hash::FxHashMap;

/// Each sweep is sound alone, and tightens the last. A loop's counter takes three to get both its ends.
const SWEEPS: usize = 3;
/// Tests of one value that are remembered.
const MAX_GUARDS: usize = 16;

/// A value of a [`Placed`] function. It indexes any table that has an entry for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub usize);

macro_rules! indexed_by_value {
    ($table:ty) => {
        impl<T> std::ops::Index<ValueId> for $table {
            type Output = T;

            fn index(&self, id: ValueId) -> &T {
                &self[id.0]
            }
        }

        impl<T> std::ops::IndexMut<ValueId> for $table {
            fn index_mut(&mut self, id: ValueId) -> &mut T {
                &mut self[id.0]
            }
        }
    };
}

indexed_by_value!([T]);
indexed_by_value!(Vec<T>);

/// What a value is, as far as its range goes.
pub enum Shape<'a> {
    Constant(u64),
    Pure(Op, &'a [ValueId]),
    /// Each input with the block that it comes from.
    Phi(&'a [(usize, ValueId)]),
    Unknown,
}

/// A function in SSA form with every operation in a block.
pub trait Placed {
    fn value_count(&self) -> usize;
    fn shape(&self, id: ValueId) -> Shape<'_>;
    fn width(&self, id: ValueId) -> u8;
    fn block(&self, id: ValueId) -> usize;
    /// `(x, c)` if the value is `x + c`.
    fn increment(&self, id: ValueId) -> Option<(ValueId, i64)>;
    /// The values that matter, operands first but for those of phis.
    fn in_order(&self) -> Vec<ValueId>;
    fn exits(&self) -> &[Exit<ValueId, usize>];
    fn outline(&self) -> &Outline;
}

/// A comparison that holds on an edge.
#[derive(Clone, Copy)]
struct Guard {
    from: usize,
    to: usize,
    comparison: Comparison<ValueId>,
}

pub struct Ranges {
    bounds: Vec<Bounds>,
    guards: FxHashMap<ValueId, Vec<Guard>>,
}

impl Ranges {
    pub fn new(code: &impl Placed) -> Ranges {
        let bounds = (0..code.value_count()).map(|index| initial(code, ValueId(index))).collect();
        let mut ranges = Ranges { bounds, guards: FxHashMap::default() };
        for (from, exit) in code.exits().iter().enumerate() {
            if let &Exit::Branch { condition, taken, not_taken } = exit
                && taken != not_taken
                && code.outline().is_reducible
            {
                ranges.add_guards(code, condition, true, from, taken);
                ranges.add_guards(code, condition, false, from, not_taken);
            }
        }
        let live = code.in_order();
        let has_loops = code.outline().innermost.iter().any(Option::is_some);
        for _ in 0..if has_loops { SWEEPS } else { 1 } {
            for &id in &live {
                ranges.bounds[id] = ranges.bounds[id].meet(ranges.compute(code, id));
            }
        }
        ranges
    }

    fn add_guards(&mut self, code: &impl Placed, condition: ValueId, holds: bool, from: usize, to: usize) {
        let mut pending = vec![(condition, holds)];
        for _ in 0..MAX_GUARDS {
            let Some((condition, holds)) = pending.pop() else { break };
            match code.shape(condition) {
                Shape::Pure(Op::Not, &[inner]) => pending.push((inner, !holds)),
                Shape::Pure(op @ (Op::And | Op::Or), &[a, b]) if holds == (op == Op::And) => {
                    pending.extend([(a, holds), (b, holds)]);
                }
                Shape::Pure(op, &[a, b]) if let Some(comparison) = Comparison::new(op, [a, b], holds) => {
                    for tested in [a, b].into_iter().filter(|&id| !matches!(code.shape(id), Shape::Constant(_))) {
                        let guards = self.guards.entry(tested).or_default();
                        guards.extend((guards.len() < MAX_GUARDS).then_some(Guard { from, to, comparison }));
                    }
                }
                _ => {}
            }
        }
    }

    /// What holds wherever the value exists.
    pub fn of(&self, code: &impl Placed, id: ValueId) -> Bounds {
        self.bounds.get(id.0).copied().unwrap_or_else(|| initial(code, id))
    }

    /// What holds in `block`, given the tests that lead there.
    pub fn at(&self, code: &impl Placed, id: ValueId, block: usize) -> Bounds {
        self.guarded(code, id, |guard| leads_to(code, guard, block))
    }

    fn guarded(&self, code: &impl Placed, id: ValueId, applies: impl Fn(&Guard) -> bool) -> Bounds {
        let guards = self.guards.get(&id).into_iter().flatten().filter(|guard| applies(guard));
        guards.fold(self.of(code, id), |bounds, Guard { comparison, .. }| {
            let side = usize::from(comparison.operands[0] != id);
            let other = self.of(code, comparison.operands[1 - side]);
            let narrow = |bounds: Bounds, signed| {
                bounds.limited(signed, comparison.narrow(side, bounds.read(signed), other.read(signed)))
            };
            match comparison.op {
                Op::Eq | Op::Ne => [false, true].into_iter().fold(bounds, narrow),
                _ => narrow(bounds, comparison.is_signed()),
            }
        })
    }

    fn compute(&self, code: &impl Placed, id: ValueId) -> Bounds {
        let (width, block) = (code.width(id), code.block(id));
        match code.shape(id) {
            Shape::Pure(op, operands) => {
                let operands: Vec<Bounds> = operands.iter().map(|&operand| self.at(code, operand, block)).collect();
                let facts: Vec<Facts> = operands.iter().map(|operand| operand.facts()).collect();
                let bounds = Bounds::of(Facts::of(op, width, &facts));
                let (a, b) = (operands[0].signed, operands[operands.len() - 1].signed);
                let exact = match op {
                    Op::Add => a.plus(b),
                    Op::Sub => a.plus(b.negated()),
                    Op::Mul => a.times(b),
                    Op::Neg => a.negated(),
                    Op::SExt | Op::Extract(0) => a,
                    Op::Select => operands[1].signed.hull(b),
                    _ => return bounds,
                };
                if exact.within(Interval::of(width, true)) { bounds.limited(true, exact) } else { bounds }
            }
            Shape::Phi(inputs) => {
                let on_edge = |&(from, input): &(usize, ValueId)| {
                    self.guarded(code, input, |guard| {
                        (guard.from, guard.to) == (from, block) || leads_to(code, guard, from)
                    })
                };
                let merged = inputs.iter().map(on_edge).reduce(Bounds::hull).unwrap_or(Bounds::unknown(width));
                self.counter(code, id, inputs).map_or(merged, |counted| merged.meet(counted))
            }
            _ => Bounds::unknown(width),
        }
    }

    /// The range of a phi that starts at one value and goes on by a constant step.
    fn counter(&self, code: &impl Placed, phi: ValueId, inputs: &[(usize, ValueId)]) -> Option<Bounds> {
        let (width, header) = (code.width(phi), code.block(phi));
        let &[first, second] = inputs else { return None };
        let ((_, start), (latch, next)) = if first.0 < header { (first, second) } else { (second, first) };
        let step = i128::from(code.increment(next).filter(|&(x, step)| x == phi && step != 0)?.1);
        let mut bounds = Bounds::unknown(width);
        for is_signed in [false, true] {
            let (all, start) = (Interval::of(width, is_signed), self.of(code, start).read(is_signed));
            let stepped = self.at(code, phi, latch).read(is_signed).plus(Interval::point(step));
            if stepped.within(all) {
                let from_start =
                    if step > 0 { Interval { high: all.high, ..start } } else { Interval { low: all.low, ..start } };
                bounds = bounds.limited(is_signed, from_start);
            }
            // A test for inequality stops a counter only if the counter cannot step over the end.
            for (tested, lead) in [(phi, 0), (next, step)] {
                for guard in
                    self.guards.get(&tested).into_iter().flatten().filter(|guard| guard.comparison.op == Op::Ne)
                {
                    let [a, b] = guard.comparison.operands;
                    let end = self.of(code, if a == tested { b } else { a }).read(is_signed);
                    let distance = end.low - lead - start.low;
                    if ((guard.from, guard.to) == (latch, header) || leads_to(code, guard, latch))
                        && (start.low, end.low) == (start.high, end.high)
                        && distance % step == 0
                        && distance / step >= 0
                    {
                        bounds = bounds.limited(is_signed, start.hull(Interval::point(end.low - lead)));
                    }
                }
            }
        }
        Some(bounds)
    }

    /// The range of `offset + sum of index * stride` in `block`, with each index read as signed.
    pub fn sum(&self, code: &impl Placed, offset: i64, terms: &[(ValueId, i64)], block: usize) -> Interval {
        let scaled =
            |&(index, stride): &(ValueId, i64)| self.at(code, index, block).signed.times(Interval::point(stride));
        terms.iter().map(scaled).fold(Interval::point(offset), Interval::plus)
    }
}

fn initial(code: &impl Placed, id: ValueId) -> Bounds {
    match code.shape(id) {
        Shape::Constant(bits) => Bounds::of(Facts::constant(bits, code.width(id))),
        _ => Bounds::unknown(code.width(id)),
    }
}

/// Whether every way into `block` has passed the guard since the values that it tests were last computed.
fn leads_to(code: &impl Placed, guard: &Guard, block: usize) -> bool {
    code.outline().dominates(guard.to, block) && code.outline().forward_predecessors(guard.to).eq([guard.from])
}
