//! The builder's rewrites. Each looks a fixed distance down, and leaves the rest to the e-graph.
//!
//! They exist so that lifting sees through what interpreters do all the time: splitting values into
//! bytes and joining them, NOR logic, and arithmetic on stack addresses.

use super::{Node, Op, TermId, Terms, Value, View, mask};

/// How many steps of logic with constants are looked through.
const MASKS: u8 = 4;

impl Terms {
    /// The value of `node`, which has an operand that is not constant.
    pub(super) fn rewritten(&mut self, mut node: Node) -> Value {
        // Constants go last, and two spellings of a commutative operation become one.
        if node.op.is_commutative() && (node[0].is_constant() || (!node[1].is_constant() && node[0] > node[1])) {
            node = Node::new(node.op, node.width, &[node[1], node[0]]);
        }
        let results = if self.few.is_empty() { None } else { self.each_result(&node) };
        if let Some((_, results)) = results.as_ref().filter(|(_, all)| all.iter().all(|&bits| bits == all[0])) {
            return Value::constant(results[0], node.width);
        }
        if let Some((symbol, results)) = results.as_ref().filter(|_| node.width == 1)
            && let Some(comparison) = self.comparison_with(*symbol, results)
        {
            return comparison;
        }
        let value = self.peephole(node).unwrap_or_else(|| self.verbatim(node));
        if let Some(((symbol, results), term)) = results.zip(value.term()) {
            let bases = results.into_iter().map(|bits| value.like(bits.wrapping_sub(value.offset())).offset());
            self.few.insert(term, (symbol, bases.collect()));
        }
        self.facts(value.base()).as_constant().map_or(value, |bits| value.like(bits).plus(value.offset()))
    }

    /// The one symbol with few values that `node` depends on, if that is all, and the result for each value.
    #[cold]
    fn each_result(&self, node: &Node) -> Option<(TermId, Vec<u64>)> {
        let mut terms = node.iter().filter_map(|operand| operand.term());
        let (symbol, values) = self.few.get(&terms.next()?)?;
        let result = |index: usize| {
            let base = |operand: Value| operand.term().map_or(0, |term| self.few[&term].1[index]);
            node.fold(|operand| operand.like(base(operand)).plus(operand.offset()).offset())
        };
        let is_alone = terms.all(|term| self.few.get(&term).is_some_and(|(other, _)| other == symbol));
        is_alone.then(|| (*symbol, (0..values.len()).map(result).collect()))
    }

    fn peephole(&mut self, node: Node) -> Option<Value> {
        use Op::*;
        let (a, b) = (node[0], node[node.len().min(2) - 1]);
        match node.op {
            Add | Sub if node.width == 1 => Some(self.xor(a, b)),
            Add => self.sum(a, b),
            Sub => self.difference(a, b),
            Neg => self.negation(a),
            Not => self.complement(a),
            Mul if b == b.like(1) => Some(a),
            Mul if b == b.like(u64::MAX) => Some(self.neg(a)),
            And | Or | Xor => self.bitwise(node.op, a, b),
            Shl | LShr | AShr | RotL | RotR => self.shift(node.op, a, b.as_constant()?),
            UDivWide | SDivWide | URemWide | SRemWide => self.wide_division(node),
            Eq => self.equality(a, b),
            Ult | Slt => self.order(node.op, a, b),
            Ne => Some(self.negated(Eq, a, b)),
            Ule => Some(self.negated(Ult, b, a)),
            Sle => Some(self.negated(Slt, b, a)),
            Select => self.choice(a, b, node[2]),
            ZExt | SExt => self.extension(node.op, a, node.width),
            Extract(low) => self.slice(a, low, node.width),
            Concat => self.joined(a, b),
            ByteSwap => self.inner(a, ByteSwap),
            Float(_) => self.float_comparison(node),
            _ => None,
        }
    }

    /// The first operand of `value`, if that is an `op`.
    pub(super) fn inner(&self, value: Value, op: Op) -> Option<Value> {
        self.as_op(value, op).map(|node| node[0])
    }

    /// `y`, if `value` is the commutative `x op y`.
    fn other_operand(&self, value: Value, op: Op, x: Value) -> Option<Value> {
        let node = self.as_op(value, op)?;
        if node[0] == x { Some(node[1]) } else { (node[1] == x).then_some(node[0]) }
    }

    fn negated(&mut self, op: Op, a: Value, b: Value) -> Value {
        let opposite = self.binary(op, a, b);
        self.not(opposite)
    }

    fn sum(&mut self, a: Value, b: Value) -> Option<Value> {
        if b.is_constant() {
            return Some(a.plus(b.offset()));
        }
        if a.offset() != 0 || b.offset() != 0 {
            return Some(self.add(a.base(), b.base()).plus(a.offset()).plus(b.offset()));
        }
        for (x, y) in [(a, b), (b, a)] {
            match self.view(x) {
                View::Node(node) if node.op == Op::Neg => return Some(self.sub(y, node[0])),
                View::Node(node) if node.op == Op::Sub && node[1] == y => return Some(node[0]),
                View::Node(node) if node.op == Op::Not && node[0].base() == y => {
                    return Some(y.like(!node[0].offset()));
                }
                _ => {}
            }
        }
        None
    }

    fn difference(&mut self, a: Value, b: Value) -> Option<Value> {
        let (x, y) = (a.base(), b.base());
        let base = if x == y {
            a.like(0)
        } else if y.is_constant() {
            x
        } else if x.is_constant() {
            self.neg(y)
        } else if (x, y) != (a, b) {
            self.sub(x, y)
        } else if let Some(rest) = self.other_operand(x, Op::Add, y) {
            rest
        } else if let Some(rest) = self.other_operand(y, Op::Add, x) {
            self.neg(rest)
        } else {
            self.as_op(y, Op::Sub).filter(|node| node[0] == x)?[1]
        };
        Some(base.plus(a.offset().wrapping_sub(b.offset())))
    }

    fn negation(&mut self, a: Value) -> Option<Value> {
        let base = match self.view(a.base()) {
            _ if a.width() == 1 => return Some(a),
            View::Node(node) if node.op == Op::Neg => node[0],
            View::Node(node) if node.op == Op::Not => node[0].plus(1),
            _ if a.offset() != 0 => self.neg(a.base()),
            _ => return None,
        };
        Some(base.plus(a.offset().wrapping_neg()))
    }

    fn complement(&mut self, a: Value) -> Option<Value> {
        let node = *self.node(a.term()?)?;
        let base = match node.op {
            Op::Not => node[0],
            Op::Neg => node[0].plus(u64::MAX),
            // ~(~x + y) is how a machine with only NOR and ADD subtracts.
            Op::Add => match (self.inner(node[0], Op::Not), self.inner(node[1], Op::Not)) {
                (Some(x), _) => self.sub(x, node[1]),
                (_, Some(x)) => self.sub(x, node[0]),
                _ => return None,
            },
            _ => return None,
        };
        Some(base.plus(a.offset().wrapping_neg()))
    }

    fn bitwise(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        if a == b {
            return Some(if op == Op::Xor { a.like(0) } else { a });
        }
        if let Some(bits) = b.as_constant() {
            return self.bitwise_constant(op, a, bits).or_else(|| self.flipping(op, a, b));
        }
        match (self.inner(a, Op::Not), self.inner(b, Op::Not)) {
            (x, y) if x == Some(b) || y == Some(a) => Some(a.like(if op == Op::And { 0 } else { u64::MAX })),
            (Some(x), Some(y)) if op == Op::Xor => Some(self.xor(x, y)),
            (Some(x), Some(y)) => Some(self.negated(if op == Op::And { Op::Or } else { Op::And }, x, y)),
            _ if op == Op::Xor => self.other_operand(a, op, b).or_else(|| self.other_operand(b, op, a)),
            _ => self.flipping(op, a, b),
        }
    }

    /// Logic on one value that only flips some of its bits, which is how a machine with only NOR applies a key.
    fn flipping(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let ((x, left), (y, right)) = (self.masked(a, MASKS), self.masked(b, MASKS));
        if x == a && b.is_constant() || x != y && !b.is_constant() {
            return None;
        }
        let [of_zeros, of_ones] = [0, 1].map(|side| op.fold(a.width(), a.width(), [left[side], right[side], 0]));
        (of_zeros ^ of_ones == mask(a.width())).then(|| self.xor(x, x.like(of_zeros)))
    }

    /// The value under some logic with constants, and what that logic makes of all zeros and of all ones.
    fn masked(&self, value: Value, depth: u8) -> (Value, [u64; 2]) {
        let width = value.width();
        let (op, inner, bits) = match self.view(value) {
            View::Constant(bits) => return (value, [bits; 2]),
            View::Node(node) if depth > 0 && node.op == Op::Not => (Op::Xor, node[0], mask(width)),
            View::Node(node) if depth > 0 && matches!(node.op, Op::And | Op::Or | Op::Xor) && node[1].is_constant() => {
                (node.op, node[0], node[1].offset())
            }
            _ => return (value, [0, mask(width)]),
        };
        let (x, results) = self.masked(inner, depth - 1);
        (x, results.map(|result| op.fold(width, width, [result, bits, 0])))
    }

    fn bitwise_constant(&mut self, op: Op, a: Value, bits: u64) -> Option<Value> {
        let (all, facts) = (mask(a.width()), self.facts(a));
        let touched = if op == Op::And { !bits & all } else { bits };
        let change = op.fold(a.width(), a.width(), [facts.ones, bits, 0]).wrapping_sub(facts.ones);
        // Changing only known bits adds a constant, which keeps an aligned stack address one.
        if touched & facts.unknown_bits() == 0 && (change == 0 || self.view(a.base()) == View::Symbol) {
            return Some(a.plus(change));
        }
        if op == Op::Xor && bits == all {
            return Some(self.not(a));
        }
        let node = self.as_op(a, op)?;
        let merged = op.fold(a.width(), a.width(), [node[1].as_constant()?, bits, 0]);
        Some(self.binary(op, node[0], a.like(merged)))
    }

    fn shift(&mut self, op: Op, a: Value, count: u64) -> Option<Value> {
        let width = u64::from(a.width());
        let rotates = matches!(op, Op::RotL | Op::RotR);
        if count == 0 || (rotates && count.is_multiple_of(width)) {
            return Some(a);
        }
        let View::Node(node) = self.view(a) else { return None };
        let earlier = node.get(1)?.as_constant()?;
        match node.op {
            // Aligning by two shifts, where the bits that they clear are known.
            Op::LShr if op == Op::Shl && earlier == count && count < width => {
                let is_known = self.facts(node[0]).unknown_bits() & mask(count as u8) == 0;
                is_known.then(|| self.and(node[0], a.like(u64::MAX << count)))
            }
            Op::RotL | Op::RotR if rotates => {
                let earlier = if node.op == op { earlier % width } else { width - earlier % width };
                Some(self.binary(op, node[0], a.like((earlier + count % width) % width)))
            }
            same if same == op => Some(self.binary(op, node[0], a.like(earlier.saturating_add(count).min(width)))),
            _ => None,
        }
    }

    fn wide_division(&mut self, node: Node) -> Option<Value> {
        let (high, low) = (node[0], node[1]);
        let (narrow, extension) = match node.op {
            Op::UDivWide => (Op::UDiv, low.like(0)),
            Op::URemWide => (Op::URem, low.like(0)),
            op => {
                let sign = self.ashr(low, low.like(u64::from(low.width()) - 1));
                (if op == Op::SDivWide { Op::SDiv } else { Op::SRem }, sign)
            }
        };
        (high == extension).then(|| self.binary(narrow, low, node[2]))
    }

    fn equality(&mut self, a: Value, b: Value) -> Option<Value> {
        if a.base() == b.base() {
            return Some(Value::constant(u64::from(a == b), 1));
        }
        for (sum, part) in [(a, b), (b, a)] {
            if let Some(rest) = self.other_operand(sum.base(), Op::Add, part.base()) {
                return Some(self.equal(rest, rest.like(part.offset().wrapping_sub(sum.offset()))));
            }
        }
        let bits = b.as_constant()?;
        if a.offset() != 0 {
            return Some(self.equal(a.base(), b.plus(a.offset().wrapping_neg())));
        }
        if a.width() == 1 {
            return Some(if bits == 1 { a } else { self.not(a) });
        }
        let node = *self.node(a.term()?)?;
        match node.op {
            Op::Sub | Op::Xor if bits == 0 => Some(self.equal(node[0], node[1])),
            Op::ZExt if bits <= mask(node[0].width()) => Some(self.equal(node[0], node[0].like(bits))),
            _ => None,
        }
    }

    /// Orders two offsets from one base, or a complement and a constant.
    fn order(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        if a == b {
            return Some(Value::FALSE);
        }
        if a.base() != b.base() {
            return match (self.inner(a, Op::Not), self.inner(b, Op::Not)) {
                (Some(x), None) if b.is_constant() => Some(self.binary(op, b.like(!b.offset()), x)),
                (None, Some(y)) if a.is_constant() => Some(self.binary(op, y, a.like(!a.offset()))),
                _ => None,
            };
        }
        let (base, width) = (self.facts(a.base()), a.width());
        let limit = i128::from(if op == Op::Ult { mask(width) } else { mask(width) >> 1 });
        let [x, y] = [a, b].map(|value| i128::from(super::signed(value.offset(), width)));
        let stays = i128::from(base.min) + x.min(y) >= 0 && i128::from(base.max) + x.max(y) <= limit;
        if stays {
            return Some(Value::constant(u64::from(x < y), 1));
        }
        // The carry of adding a constant.
        (op == Op::Ult).then(|| self.ult(b.like(!a.offset().wrapping_sub(b.offset())), b))
    }

    fn choice(&mut self, condition: Value, if_set: Value, if_clear: Value) -> Option<Value> {
        match condition.as_constant() {
            Some(0) => Some(if_clear),
            Some(_) => Some(if_set),
            None if if_set == if_clear => Some(if_set),
            // A choice of two places in the frame must still show its base. Only that base has its low bits known.
            None if if_set.base() == if_clear.base()
                && self.view(if_set.base()) == super::View::Symbol
                && self.facts(if_set.base()).unknown_bits().trailing_zeros() >= 12 =>
            {
                let offset = self.select(condition, if_set.like(if_set.offset()), if_set.like(if_clear.offset()));
                Some(self.add(if_set.base(), offset))
            }
            None => self.inner(condition, Op::Not).map(|opposite| self.select(opposite, if_clear, if_set)),
        }
    }
}
