//! What the branches above a place say about values there.

use super::{Comparison, Interval};
use crate::analysis::{Cfg, Link};
use crate::ir::{Exit, Facts, Flow, FlowBlock, Op, TermId, Terms, Value, View, mask};
use rustc_hash::FxHashMap;

/// How many levels of operands a question looks through, and a condition is taken apart.
const DEPTH: u8 = 4;

/// Where a walk over the dominator tree is.
#[derive(Clone, Copy)]
pub enum Place {
    Block(usize),
    Edge(Link),
}

#[derive(Default)]
pub struct Known {
    /// Facts that hold everywhere, in place of those that the terms carry.
    pub everywhere: FxHashMap<TermId, Facts>,
    /// A signed range is kept as the unsigned range of the value plus its sign bit.
    here: FxHashMap<Value, Facts>,
    undo: Vec<(Value, Option<Facts>)>,
    /// Each value tested on the way here and what it was, outermost first.
    pub guards: Vec<(Value, u64)>,
}

fn biased(value: Value) -> Value {
    value.plus(1 << (value.width() - 1))
}

impl Known {
    /// Visits each block after its dominators, and then each of its edges. `visit` must not change an edge's target.
    pub fn walk(&mut self, flow: &mut Flow, cfg: &Cfg, mut visit: impl FnMut(&mut Known, &mut Flow, Place)) {
        // Of two blocks with one dominator the earlier goes first, so a join follows the paths into it.
        let mut order: Vec<usize> = (0..flow.blocks.len()).collect();
        order.sort_unstable_by_key(|&block| cfg.preorder(block));
        let mut scopes: Vec<(usize, (usize, usize))> = Vec::new();
        for block in order {
            while let Some((_, mark)) = scopes.pop_if(|(above, _)| !cfg.dominates(*above, block)) {
                self.forget(mark);
            }
            scopes.push((block, self.mark()));
            let mut entries = cfg.predecessors[block].iter().filter(|link| !cfg.dominates(block, link.from));
            if let (Some(&link), None) = (entries.next(), entries.next()) {
                self.take(&flow.terms, &flow.blocks, link);
            }
            visit(self, flow, Place::Block(block));
            for index in 0..flow.blocks[block].exit.edges().len() {
                let (mark, link) = (self.mark(), Link { from: block, index });
                self.take(&flow.terms, &flow.blocks, link);
                visit(self, flow, Place::Edge(link));
                self.forget(mark);
            }
        }
        self.forget((0, 0));
    }

    fn mark(&self) -> (usize, usize) {
        (self.undo.len(), self.guards.len())
    }

    fn forget(&mut self, (undo, guards): (usize, usize)) {
        self.guards.truncate(guards);
        for (value, earlier) in self.undo.drain(undo..).rev() {
            match earlier {
                Some(facts) => self.here.insert(value, facts),
                None => self.here.remove(&value),
            };
        }
    }

    fn take(&mut self, terms: &Terms, blocks: &[FlowBlock], link: Link) {
        let (value, bits) = match &blocks[link.from].exit {
            Exit::Branch { condition, .. } => (*condition, u64::from(link.index == 0)),
            Exit::Switch { value, cases, .. } if link.index < cases.len() => (*value, cases[link.index].0),
            _ => return,
        };
        self.guards.push((value, bits));
        let mut pending = vec![(value, Facts::constant(bits, value.width()), DEPTH)];
        while let Some((value, facts, depth)) = pending.pop() {
            let Some(facts) = self.facts(terms, value).intersect(facts).filter(|_| !value.is_constant()) else {
                continue;
            };
            let base = facts.plus(value.like(value.offset().wrapping_neg()).offset());
            let base = self.facts(terms, value.base()).intersect(base).unwrap_or(base);
            self.undo.push((value.base(), self.here.insert(value.base(), base)));
            self.undo.push((value, self.here.insert(value, if value.offset() == 0 { base } else { facts })));
            if depth > 0 {
                let consequences = self.consequences(terms, value.base(), base);
                pending.extend(consequences.into_iter().map(|(operand, facts)| (operand, facts, depth - 1)));
            }
        }
    }

    /// What the facts of a term say about its operands.
    fn consequences(&self, terms: &Terms, value: Value, facts: Facts) -> Vec<(Value, Facts)> {
        let View::Node(node) = terms.view(value) else { return Vec::new() };
        let (a, b, width) = (node[0], node[node.len() - 1], node[0].width());
        match (node.op, facts.as_constant()) {
            (Op::Not, _) => vec![(a, Facts::of(Op::Not, width, &[facts]))],
            (Op::ZExt, _) => vec![(a, Facts::of(Op::Extract(0), width, &[facts]))],
            (Op::Extract(0), _) if self.facts(terms, a).max <= mask(node.width) => {
                vec![(a, Facts::of(Op::ZExt, width, &[facts]))]
            }
            (Op::Extract(low), _) => vec![(a, Facts::bits(facts.zeros << low, facts.ones << low, width))],
            (Op::LShr, _) if let Some(count @ ..64) = b.as_constant() => {
                vec![(a, Facts::bits(facts.zeros << count, facts.ones << count, width))]
            }
            (Op::And, _) => {
                let beside = |other| Facts::bits(facts.zeros & self.facts(terms, other).ones, facts.ones, width);
                vec![(a, beside(b)), (b, beside(a))]
            }
            (Op::Or, _) => [a, b].map(|operand| (operand, Facts::bits(facts.zeros, 0, width))).to_vec(),
            (op, Some(bits)) if let Some(comparison) = Comparison::new(op, [a, b], bits == 1) => {
                self.compared(terms, comparison)
            }
            _ => Vec::new(),
        }
    }

    /// What a comparison says about its operands.
    fn compared(&self, terms: &Terms, comparison: Comparison<Value>) -> Vec<(Value, Facts)> {
        let operands = if comparison.is_signed() { comparison.operands.map(biased) } else { comparison.operands };
        let facts = operands.map(|operand| self.facts(terms, operand));
        if comparison.op == Op::Eq {
            return vec![(operands[0], facts[1]), (operands[1], facts[0])];
        }
        let ranges = facts.map(|facts| Interval::new(facts.min, facts.max));
        let narrowed = |side: usize| {
            let is_excluded = comparison.op == Op::Ne;
            let own = if is_excluded { ranges[side] } else { Interval::of(facts[side].width, false) };
            let Interval { low, high } = comparison.narrow(side, own, ranges[1 - side]);
            let is_news = !is_excluded || (operands[1 - side].is_constant() && Interval { low, high } != own);
            let facts = Facts { min: low as u64, max: high as u64, ..Facts::unknown(facts[side].width) };
            (is_news && low <= high).then_some((operands[side], facts))
        };
        (0..2).filter_map(narrowed).collect()
    }

    /// The facts of a value with no regard to the place.
    pub fn general(&self, terms: &Terms, value: Value) -> Facts {
        let replaced = value.term().and_then(|term| self.everywhere.get(&term));
        replaced.map_or_else(|| terms.facts(value), |facts| facts.plus(value.offset()))
    }

    pub fn facts(&self, terms: &Terms, value: Value) -> Facts {
        if self.here.is_empty() { self.general(terms, value) } else { self.refined(terms, value, DEPTH) }
    }

    /// Recurses no deeper than [`DEPTH`].
    fn refined(&self, terms: &Terms, value: Value, depth: u8) -> Facts {
        let Some(term) = value.term() else { return terms.facts(value) };
        let meet = |a: Facts, b: Facts| a.intersect(b).unwrap_or(a);
        let mut base = self.general(terms, value.base());
        if let Some(node) = terms.node(term).filter(|_| depth > 0 && !self.here.contains_key(&value.base())) {
            let operand = |operand| self.refined(terms, operand, depth - 1);
            let computed = match node.op {
                Op::Slt => Facts::of(Op::Ult, 1, &[node[0], node[1]].map(biased).map(operand)),
                _ => node.facts(operand),
            };
            base = meet(base, computed);
        }
        [value.base(), biased(value.base()), value].into_iter().fold(base.plus(value.offset()), |facts, key| {
            let distance = value.like(value.offset().wrapping_sub(key.offset())).offset();
            self.here.get(&key).map_or(facts, |known| meet(facts, known.plus(distance)))
        })
    }
}
