//! The store of hash-consed terms. Terms nest millions deep, so nothing here recurses.

use super::{Facts, Op, TermId, Value};
use crate::effort::{self, Work};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Deref;

/// One operation applied to its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub width: u8,
    operands: [Value; 3],
}

impl Node {
    #[inline]
    pub fn new(op: Op, width: u8, given: &[Value]) -> Node {
        debug_assert_eq!(given.len(), op.arity());
        let operand = |index: usize| given.get(index).copied().unwrap_or(Value::ABSENT);
        Node { op, width, operands: [operand(0), operand(1), operand(2)] }
    }

    pub fn map(mut self, mut replace: impl FnMut(Value) -> Value) -> Node {
        self.operands[..self.op.arity()].iter_mut().for_each(|operand| *operand = replace(*operand));
        self
    }

    /// Whether the node only changes a value's width, which takes no operation.
    pub fn is_cast(&self) -> bool {
        matches!(self.op, Op::ZExt | Op::SExt | Op::Extract(0))
    }

    /// The result, given each operand's bits.
    #[inline]
    pub fn fold(&self, mut bits_of: impl FnMut(Value) -> u64) -> u64 {
        let mut bits = [0; 3];
        bits.iter_mut().zip(self.iter()).for_each(|(slot, &operand)| *slot = bits_of(operand));
        self.op.fold(self.width, self[0].width(), bits)
    }

    /// The result's facts, given each operand's.
    pub fn facts(&self, mut facts_of: impl FnMut(Value) -> Facts) -> Facts {
        let mut facts = [Facts::unknown(1); 3];
        facts.iter_mut().zip(self.iter()).for_each(|(slot, &operand)| *slot = facts_of(operand));
        Facts::of(self.op, self.width, &facts[..self.len()])
    }
}

/// A node derefs to its operands.
impl Deref for Node {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.operands[..self.op.arity()]
    }
}

/// What a value is, one level deep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Constant(u64),
    /// A parameter, phi, loaded value or the like: whoever made it knows which.
    Symbol,
    Node(Node),
}

#[derive(Clone)]
struct Term {
    node: Option<Node>,
    facts: Facts,
    origin: u64,
    /// How often a constant was noted as added to it, up to `MOST_SUMS_NOTED`.
    sums_noted: u8,
}

/// Stack pointers have constants added all the time, and must not pay for a look-up at each.
const MOST_SUMS_NOTED: u8 = 16;

/// Owns the terms behind [`Value`]s. Equal nodes are one term.
#[derive(Clone)]
pub struct Terms {
    terms: Vec<Term>,
    ids: FxHashMap<Node, TermId>,
    /// The x86 address that terms made from now on remember.
    pub origin: u64,
    /// Where a constant was added to a term. Such a sum has no term of its own to remember it.
    sum_origins: FxHashMap<Value, u64>,
    requests: u64,
    /// Terms that depend only on one symbol with few values: that symbol, and the term's value for each of them.
    pub(super) few: FxHashMap<TermId, (TermId, Vec<u64>)>,
}

impl Default for Terms {
    fn default() -> Terms {
        // Id zero is taken by constants.
        let reserved = Term { node: None, facts: Facts::constant(0, 64), origin: 0, sums_noted: 0 };
        let (ids, sum_origins, few) = Default::default();
        Terms { terms: vec![reserved], ids, origin: 0, sum_origins, requests: 0, few }
    }
}

impl Terms {
    /// One more than the highest [`TermId::index`].
    pub fn count(&self) -> usize {
        self.terms.len()
    }

    /// How often a node was asked for, new or not: a clock that ticks on symbolic work alone.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    /// A new unknown value, distinct from every other.
    pub fn symbol(&mut self, facts: Facts) -> Value {
        Value::of(self.push(None, facts), facts.width)
    }

    /// Lists all that `symbol` can be, so that an operation with the same result for each of them folds.
    pub fn restrict(&mut self, symbol: Value, values: Vec<u64>) {
        self.few.extend(symbol.term().map(|term| (term, (term, values))));
    }

    /// The term for exactly this node. [`Terms::apply`] is the one that folds and rewrites.
    pub fn verbatim(&mut self, node: Node) -> Value {
        self.requests += 1;
        effort::spend(Work::Term, 1);
        let id = self.ids.get(&node).copied().unwrap_or_else(|| {
            let id = self.push(Some(node), self.facts_of(&node));
            self.ids.insert(node, id);
            id
        });
        Value::of(id, node.width)
    }

    /// The lesser of two values is no greater than either, which the facts of a select's operands do not show.
    fn facts_of(&self, node: &Node) -> Facts {
        let facts = node.facts(|operand| self.facts(operand));
        let Some(order) = (node.op == Op::Select).then(|| self.as_op(node[0], Op::Ult)).flatten() else { return facts };
        let most = |arm: usize| {
            let own = self.facts(node[1 + arm]).max;
            if node[1 + arm] == order[arm] { own.min(self.facts(order[1 - arm]).max) } else { own }
        };
        facts.intersect(Facts::range(0, most(0).max(most(1)), node.width)).unwrap_or(facts)
    }

    fn push(&mut self, node: Option<Node>, facts: Facts) -> TermId {
        self.terms.push(Term { node, facts, origin: self.origin, sums_noted: 0 });
        TermId(self.terms.len() as u32 - 1)
    }

    pub fn value(&self, term: TermId) -> Value {
        Value::of(term, self.terms[term.index()].facts.width)
    }

    /// `None` for a symbol.
    #[inline]
    pub fn node(&self, term: TermId) -> Option<&Node> {
        self.terms[term.index()].node.as_ref()
    }

    /// [`Terms::node`] of each term from this index on.
    pub fn nodes_from(&self, index: usize) -> impl Iterator<Item = Option<&Node>> {
        self.terms[index..].iter().map(|term| term.node.as_ref())
    }

    #[inline]
    pub fn view(&self, value: Value) -> View {
        match (value.term(), value.offset()) {
            (None, bits) => View::Constant(bits),
            (Some(term), 0) => self.node(term).map_or(View::Symbol, |&node| View::Node(node)),
            (_, offset) => View::Node(Node::new(Op::Add, value.width(), &[value.base(), value.like(offset)])),
        }
    }

    /// The node that `value` is, if it is an `op`.
    #[inline]
    pub fn as_op(&self, value: Value, op: Op) -> Option<Node> {
        match self.view(value) {
            View::Node(node) if node.op == op => Some(node),
            _ => None,
        }
    }

    #[inline]
    pub fn facts(&self, value: Value) -> Facts {
        match value.term() {
            None => Facts::constant(value.offset(), value.width()),
            Some(term) => self.terms[term.index()].facts.plus(value.offset()),
        }
    }

    /// The address of the x86 instruction that first made the value's term; zero for a constant.
    pub fn origin_of(&self, value: Value) -> u64 {
        value.term().map_or(0, |term| self.terms[term.index()].origin)
    }

    /// Remembers that the current x86 instruction made `sum`, if that is a term plus a constant.
    #[inline(always)]
    pub fn note_sum(&mut self, sum: Value) {
        if let Some(term) =
            sum.term().filter(|term| sum.offset() != 0 && self.terms[term.index()].sums_noted < MOST_SUMS_NOTED)
        {
            self.terms[term.index()].sums_noted += 1;
            self.sum_origins.entry(sum).or_insert(self.origin);
        }
    }

    /// The address of the x86 instruction that added the value's constant, or else [`Terms::origin_of`].
    pub fn origin_of_sum(&self, sum: Value) -> u64 {
        self.sum_origins.get(&sum).copied().unwrap_or_else(|| self.origin_of(sum))
    }

    /// Has `new`, which replaces `old`, remember where the constant was added.
    #[inline]
    pub(super) fn carry_sum_origin(&mut self, old: Value, new: Value) {
        if old.offset() != 0
            && old != new
            && !new.is_constant()
            && let Some(&origin) = self.sum_origins.get(&old)
        {
            self.sum_origins.entry(new).or_insert(origin);
        }
    }

    /// Every term under `roots`, operands first.
    pub fn cone(&self, roots: impl IntoIterator<Item = Value>) -> Vec<TermId> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<TermId> = roots.into_iter().filter_map(Value::term).filter(|&id| seen.insert(id)).collect();
        let mut next = 0;
        while let Some(&term) = found.get(next) {
            let operands = self.node(term).into_iter().flat_map(|node| node.iter());
            found.extend(operands.filter_map(|operand| operand.term()).filter(|&id| seen.insert(id)));
            next += 1;
        }
        effort::spend(Work::VisitedTerm, found.len());
        found.sort_unstable();
        found
    }

    /// The bits of `root`, given those of each symbol.
    pub fn evaluate(&self, root: Value, symbol: impl FnMut(Value) -> u64) -> u64 {
        self.evaluate_further(&mut FxHashMap::default(), root, symbol)
    }

    /// [`Terms::evaluate`], which reads and adds to the bits that are `known` already.
    pub fn evaluate_further(
        &self,
        known: &mut FxHashMap<TermId, u64>,
        root: Value,
        mut symbol: impl FnMut(Value) -> u64,
    ) -> u64 {
        let bits_of = |known: &FxHashMap<TermId, u64>, value: Value| {
            value.like(value.term().map_or(0, |term| known[&term])).plus(value.offset()).offset()
        };
        let mut pending = Vec::from_iter(root.term().filter(|term| !known.contains_key(term)));
        while let Some(&term) = pending.last() {
            let mut operands = self.node(term).into_iter().flat_map(|node| node.iter()).filter_map(|it| it.term());
            if let Some(operand) = operands.find(|operand| !known.contains_key(operand)) {
                pending.push(operand);
                continue;
            }
            let bits = match self.node(term) {
                Some(node) => node.fold(|operand| bits_of(known, operand)),
                None => symbol(self.value(term)),
            };
            known.insert(term, bits);
            pending.pop();
        }
        bits_of(known, root)
    }
}
