//! The builder's rewrites for extending, slicing and joining, so that a value moved in pieces comes back whole.

use super::{Op, Terms, Value, View, mask};

/// How many nested joins a slice is followed through; a 64-bit value has at most this many bytes.
const JOIN_DEPTH: usize = 8;

impl Terms {
    pub(super) fn extension(&mut self, op: Op, a: Value, width: u8) -> Option<Value> {
        match self.view(a) {
            _ if width == a.width() => Some(a),
            View::Node(node) if node.op == op || node.op == Op::ZExt => Some(self.apply(node.op, width, &node)),
            _ if op == Op::SExt && self.facts(a).signed_range().0 >= 0 => Some(self.resize(a, width)),
            View::Node(node) if op == Op::ZExt && node.op == Op::Extract(0) => {
                (self.facts(node[0]).max <= mask(a.width())).then(|| self.resize(node[0], width))
            }
            _ => None,
        }
    }

    pub(super) fn slice(&mut self, a: Value, low: u8, width: u8) -> Option<Value> {
        if width == a.width() {
            return Some(a);
        }
        let View::Node(node) = self.view(a) else { return None };
        let (first, end) = (node[0], low + width);
        match node.op {
            Op::Extract(earlier) => Some(self.extract(first, earlier + low, width)),
            Op::ZExt | Op::SExt if end <= first.width() => Some(self.extract(first, low, width)),
            Op::ZExt | Op::SExt if low < first.width() => {
                let kept = self.extract(first, low, first.width() - low);
                Some(self.apply(node.op, width, &[kept]))
            }
            Op::SExt if width == first.width() => Some(self.ashr(first, first.like(u64::from(width) - 1))),
            Op::Concat => {
                let split = node[1].width();
                Some(if end <= split {
                    self.extract(node[1], low, width)
                } else if low >= split {
                    self.extract(first, low - split, width)
                } else {
                    let (high, rest) = (self.extract(first, 0, end - split), self.extract(node[1], low, split - low));
                    self.concat(high, rest)
                })
            }
            _ => None,
        }
    }

    /// The value that `piece` is a slice of, and the position where the slice begins.
    fn source(&self, piece: Value) -> (Value, u8) {
        match self.view(piece) {
            View::Node(node) if let Op::Extract(low) = node.op => (node[0], low),
            _ => (piece, 0),
        }
    }

    /// One slice for two that are neighbours in the same value.
    fn fused(&mut self, high: Value, low: Value) -> Option<Value> {
        if high.is_constant() && low.is_constant() {
            return Some(self.concat(high, low));
        }
        let (whole, start) = self.source(high);
        let start = start.checked_sub(low.width())?;
        // The low piece may have folded to a constant, so compare it with a fresh slice.
        let plausible = low.is_constant() || self.source(low).0 == whole;
        (plausible && self.extract(whole, start, low.width()) == low)
            .then(|| self.extract(whole, start, high.width() + low.width()))
    }

    /// A value whose low part was masked, if that changed only known bits, as when a stack address is aligned.
    fn aligned(&mut self, high: Value, low: Value) -> Option<Value> {
        let (whole, start) = self.source(high);
        if start != low.width() || start + high.width() != whole.width() || self.view(whole.base()) != View::Symbol {
            return None;
        }
        let facts = self.facts(whole);
        let changed = match self.as_op(low, Op::And) {
            Some(node) if self.source(node[0]) == (whole, 0) => !node[1].as_constant()? & mask(start),
            _ => {
                return low
                    .as_constant()
                    .filter(|_| facts.unknown_bits() & mask(start) == 0)
                    .map(|bits| whole.plus(bits.wrapping_sub(facts.ones & mask(start))));
            }
        };
        (facts.unknown_bits() & changed == 0).then(|| whole.plus((facts.ones & changed).wrapping_neg()))
    }

    /// Joins nest to the right, so that each piece can meet its lower neighbour.
    pub(super) fn joined(&mut self, high: Value, low: Value) -> Option<Value> {
        let width = high.width() + low.width();
        if high == high.like(0) {
            return Some(self.resize(low, width));
        }
        if let Some(whole) = self.fused(high, low) {
            return Some(whole);
        }
        if let Some(whole) = self.aligned(high, low) {
            return Some(whole);
        }
        // Known high bits fold to a constant too, as the top of a stack address does.
        let (whole, start) = self.source(low);
        if high.is_constant() && start + width <= whole.width() {
            let above = self.extract(whole, start + low.width(), high.width());
            if above == high {
                return Some(self.extract(whole, start, width));
            }
        }
        match self.view(high) {
            View::Node(node) if node.op == Op::Concat && self.pieces(high) < JOIN_DEPTH => {
                let rest = self.concat(node[1], low);
                return Some(self.concat(node[0], rest));
            }
            View::Node(node) if node.op == Op::ZExt => {
                let inner = self.concat(node[0], low);
                return Some(self.resize(inner, width));
            }
            _ => {}
        }
        let node = self.as_op(low, Op::Concat)?;
        let top = self.fused(high, node[0])?;
        Some(self.concat(top, node[1]))
    }

    fn pieces(&self, value: Value) -> usize {
        std::iter::successors(Some(value), |&rest| self.as_op(rest, Op::Concat).map(|node| node[1])).count()
    }
}
