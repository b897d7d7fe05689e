//! The range of each value where it is used. A range is what lets a cast go, or an array be subscripted.

use super::code::{Code, Definition, Id};
use crate::ir::{Exit, Facts, Op};
use rustc_hash::FxHashMap;

/// Each pass is sound alone, and tightens the last. A loop's counter takes three to get both its ends.
const PASSES: usize = 3;
/// Tests of one value that are remembered.
const MAX_GUARDS: usize = 16;

/// An inclusive range of whole numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Interval {
        Interval { low: low.into(), high: high.into() }
    }

    pub fn point(value: impl Into<i128> + Copy) -> Interval {
        Interval::new(value, value)
    }

    /// The values of an integer type.
    pub fn of(width: u8, signed: bool) -> Interval {
        let half = 1i128 << (width - 1);
        if signed { Interval::new(-half, half - 1) } else { Interval::new(0, 2 * half - 1) }
    }

    pub fn within(self, other: Interval) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn hull(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// Ranges that do not meet belong to code that never runs, where either will do.
    pub fn meet(self, other: Interval) -> Interval {
        let both = Interval::new(self.low.max(other.low), self.high.min(other.high));
        if both.low <= both.high { both } else { self }
    }

    pub fn plus(self, other: Interval) -> Interval {
        Interval::new(self.low.saturating_add(other.low), self.high.saturating_add(other.high))
    }

    pub fn negated(self) -> Interval {
        Interval::new(self.high.saturating_neg(), self.low.saturating_neg())
    }

    pub fn times(self, other: Interval) -> Interval {
        let scaled = |factor: i128| {
            Interval::point(self.low.saturating_mul(factor)).hull(Interval::point(self.high.saturating_mul(factor)))
        };
        scaled(other.low).hull(scaled(other.high))
    }
}

/// A value's range when read as unsigned, and when read as signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub unsigned: Interval,
    pub signed: Interval,
    width: u8,
}

impl Bounds {
    pub fn unknown(width: u8) -> Bounds {
        let width = width.max(1);
        Bounds { unsigned: Interval::of(width, false), signed: Interval::of(width, true), width }
    }

    fn of(facts: Facts) -> Bounds {
        let (low, high) = facts.signed_range();
        Bounds { unsigned: Interval::new(facts.min, facts.max), signed: Interval::new(low, high), width: facts.width }
    }

    fn facts(self) -> Facts {
        Facts::range(self.unsigned.low as u64, self.unsigned.high as u64, self.width)
    }

    pub fn read(self, signed: bool) -> Interval {
        if signed { self.signed } else { self.unsigned }
    }

    /// With one reading known to lie in `range`.
    fn limited(mut self, signed: bool, range: Interval) -> Bounds {
        let known = self.read(signed).meet(range);
        let (half, whole) = (1i128 << (self.width - 1), 1i128 << self.width);
        let other = match known {
            Interval { high: ..0, .. } => known.plus(Interval::point(whole)),
            _ if known.low >= half => known.plus(Interval::point(-whole)),
            _ if known.low >= 0 && known.high < half => known,
            _ => self.read(!signed),
        };
        let other = self.read(!signed).meet(other);
        (self.signed, self.unsigned) = if signed { (known, other) } else { (other, known) };
        self
    }

    fn meet(self, other: Bounds) -> Bounds {
        self.limited(false, other.unsigned).limited(true, other.signed)
    }

    fn hull(self, other: Bounds) -> Bounds {
        Bounds { unsigned: self.unsigned.hull(other.unsigned), signed: self.signed.hull(other.signed), ..self }
    }
}

/// A comparison that holds on an edge. `Ne` and `Eq` are not ordered.
#[derive(Clone, Copy)]
struct Guard {
    from: usize,
    to: usize,
    op: Op,
    operands: [Id; 2],
}

pub struct Ranges {
    bounds: Vec<Bounds>,
    guards: FxHashMap<Id, Vec<Guard>>,
}

impl Ranges {
    pub fn new(code: &Code) -> Ranges {
        let initial = |value: &super::code::Value| match value.definition {
            Definition::Constant(bits) => Bounds::of(Facts::constant(bits, value.width)),
            _ => Bounds::unknown(value.width),
        };
        let mut ranges = Ranges { bounds: code.values.iter().map(initial).collect(), guards: FxHashMap::default() };
        for (from, exit) in code.exits.iter().enumerate() {
            if let &Exit::Branch { condition, taken, not_taken } = exit
                && taken != not_taken
                && code.outline.is_reducible
            {
                ranges.add_guards(code, condition, true, from, taken);
                ranges.add_guards(code, condition, false, from, not_taken);
            }
        }
        let live = code.live();
        let has_loops = code.outline.innermost.iter().any(Option::is_some);
        for _ in 0..if has_loops { PASSES } else { 1 } {
            for &id in &live {
                ranges.bounds[id] = ranges.bounds[id].meet(ranges.compute(code, id));
            }
        }
        ranges
    }

    fn add_guards(&mut self, code: &Code, condition: Id, holds: bool, from: usize, to: usize) {
        let mut pending = vec![(condition, holds)];
        for _ in 0..MAX_GUARDS {
            let Some((condition, holds)) = pending.pop() else { break };
            match code.as_pure(condition) {
                Some((Op::Not, &[inner])) => pending.push((inner, !holds)),
                Some((op @ (Op::And | Op::Or), &[a, b])) if holds == (op == Op::And) => {
                    pending.extend([(a, holds), (b, holds)]);
                }
                Some((op, &[a, b])) if op.is_comparison() => {
                    let (op, operands) = if holds { (op, [a, b]) } else { (opposite(op), [b, a]) };
                    for tested in operands.into_iter().filter(|&tested| code.as_constant(tested).is_none()) {
                        let guards = self.guards.entry(tested).or_default();
                        guards.extend((guards.len() < MAX_GUARDS).then_some(Guard { from, to, op, operands }));
                    }
                }
                _ => {}
            }
        }
    }

    /// What holds wherever the value exists.
    pub fn of(&self, code: &Code, id: Id) -> Bounds {
        self.bounds.get(id).copied().unwrap_or_else(|| match code.as_constant(id) {
            Some(bits) => Bounds::of(Facts::constant(bits, code.values[id].width)),
            None => Bounds::unknown(code.values[id].width),
        })
    }

    /// What holds in `block`, given the tests that lead there.
    pub fn at(&self, code: &Code, id: Id, block: usize) -> Bounds {
        self.guarded(code, id, |guard| leads_to(code, guard, block))
    }

    fn guarded(&self, code: &Code, id: Id, applies: impl Fn(&Guard) -> bool) -> Bounds {
        let guards = self.guards.get(&id).into_iter().flatten().filter(|guard| applies(guard));
        guards.fold(self.of(code, id), |bounds, &Guard { op, operands: [a, b], .. }| {
            let other = self.of(code, if a == id { b } else { a });
            let (signed, gap) = (matches!(op, Op::Slt | Op::Sle), i128::from(matches!(op, Op::Slt | Op::Ult)));
            match op {
                Op::Eq => bounds.meet(other),
                Op::Ne => [false, true].into_iter().fold(bounds, |bounds, signed| {
                    let Interval { low, high } = bounds.read(signed);
                    let is_excluded = |end| i128::from(other.read(signed) == Interval::point(end));
                    bounds.limited(signed, Interval::new(low + is_excluded(low), high - is_excluded(high)))
                }),
                _ if a == id => bounds.limited(signed, Interval::new(i128::MIN, other.read(signed).high - gap)),
                _ => bounds.limited(signed, Interval::new(other.read(signed).low + gap, i128::MAX)),
            }
        })
    }

    fn compute(&self, code: &Code, id: Id) -> Bounds {
        let (width, block) = (code.values[id].width, code.values[id].block);
        match &code[id] {
            Definition::Pure(op, operands) => {
                let operands: Vec<Bounds> = operands.iter().map(|&operand| self.at(code, operand, block)).collect();
                let facts: Vec<Facts> = operands.iter().map(|operand| operand.facts()).collect();
                let bounds = Bounds::of(Facts::of(*op, width, &facts));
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
            Definition::Phi(inputs) => {
                let on_edge = |&(from, input): &(usize, Id)| {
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
    fn counter(&self, code: &Code, phi: Id, inputs: &[(usize, Id)]) -> Option<Bounds> {
        let (width, header) = (code.values[phi].width, code.values[phi].block);
        let &[first, second] = inputs else { return None };
        let ((_, start), (latch, next)) = if first.0 < header { (first, second) } else { (second, first) };
        let step = i128::from(code.as_increment(next).filter(|&(x, step)| x == phi && step != 0)?.1);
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
                for guard in self.guards.get(&tested).into_iter().flatten().filter(|guard| guard.op == Op::Ne) {
                    let end = self.of(code, guard.operands[usize::from(guard.operands[0] == tested)]).read(is_signed);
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
    pub fn sum(&self, code: &Code, offset: i64, terms: &[(Id, i64)], block: usize) -> Interval {
        let scaled = |&(index, stride): &(Id, i64)| self.at(code, index, block).signed.times(Interval::point(stride));
        terms.iter().map(scaled).fold(Interval::point(offset), Interval::plus)
    }
}

/// Whether every way into `block` has passed the guard since the values that it tests were last computed.
fn leads_to(code: &Code, guard: &Guard, block: usize) -> bool {
    code.outline.dominates(guard.to, block) && code.outline.forward_predecessors(guard.to).eq([guard.from])
}

/// The comparison that holds of `(b, a)` when `op` does not hold of `(a, b)`.
fn opposite(op: Op) -> Op {
    match op {
        Op::Eq => Op::Ne,
        Op::Ne => Op::Eq,
        Op::Ult => Op::Ule,
        Op::Ule => Op::Ult,
        Op::Slt => Op::Sle,
        _ => Op::Slt,
    }
}
