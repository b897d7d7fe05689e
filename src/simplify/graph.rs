//! The simplifier's working copy of some terms: a dense graph whose nodes are also the e-graph's.
//!
//! It has fewer spellings than the IR. An addend is an ordinary `Add`, and the only slice is
//! [`TRUNC`]: other slices and joins are the shifts that they cost. The only comparisons are `Eq`, `Ult` and `Slt`.

use super::cost::Goal;
use crate::effort::{self, Work};
use crate::ir::{Facts, Op, mask};
pub use egg::Id;
use rustc_hash::FxHashMap;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut, Index, IndexMut};

pub const TRUNC: Op = Op::Extract(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Constant(u64),
    /// An input, by its number.
    Symbol(u32),
    Op(Op),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub kind: Kind,
    pub width: u8,
    operands: [Id; 3],
}

/// Nodes are hashed all the time, and two words are quicker than a slice.
impl Hash for Node {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [a, b, c] = self.operands.map(|id| usize::from(id) as u64);
        self.kind.hash(state);
        state.write_u64(a ^ b << 20 ^ c << 40 ^ u64::from(self.width) << 57);
    }
}

impl Node {
    pub fn leaf(kind: Kind, width: u8) -> Node {
        Node { kind, width, operands: [Id::default(); 3] }
    }

    pub fn constant(bits: u64, width: u8) -> Node {
        Node::leaf(Kind::Constant(bits & mask(width)), width)
    }

    pub fn new(op: Op, width: u8, operands: &[Id]) -> Node {
        let mut node = Node::leaf(Kind::Op(op), width);
        node.copy_from_slice(operands);
        node
    }

    pub fn op(&self) -> Option<Op> {
        if let Kind::Op(op) = self.kind { Some(op) } else { None }
    }

    pub fn is(&self, op: Op) -> bool {
        self.kind == Kind::Op(op)
    }

    pub fn map(mut self, mut replace: impl FnMut(Id) -> Id) -> Node {
        self.iter_mut().for_each(|operand| *operand = replace(*operand));
        self
    }

    /// The result's facts, given each operand's. A symbol has none of its own.
    pub fn facts(&self, facts_of: impl Fn(Id) -> Facts) -> Facts {
        match self.kind {
            Kind::Constant(bits) => Facts::constant(bits, self.width),
            Kind::Symbol(_) => Facts::unknown(self.width),
            Kind::Op(op) => {
                let mut facts = [Facts::unknown(1); 3];
                facts.iter_mut().zip(self.iter()).for_each(|(slot, &operand)| *slot = facts_of(operand));
                Facts::of(op, self.width, &facts[..self.len()])
            }
        }
    }
}

/// A node derefs to its operands.
impl Deref for Node {
    type Target = [Id];

    #[inline]
    fn deref(&self) -> &[Id] {
        &self.operands[..self.op().map_or(0, Op::arity)]
    }
}

impl DerefMut for Node {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Id] {
        let arity = self.len();
        &mut self.operands[..arity]
    }
}

/// Pairs of nodes that are proved equal.
pub type Equalities = Vec<(Id, Id)>;

/// One entry for each id.
#[derive(Clone, Debug)]
pub struct Table<T>(pub Vec<T>);

impl<T> Default for Table<T> {
    fn default() -> Table<T> {
        Table(Vec::new())
    }
}

impl<T: Clone> Table<T> {
    pub fn filled(entry: T, count: usize) -> Table<T> {
        Table(vec![entry; count])
    }
}

impl<T> Index<Id> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        &self.0[usize::from(id)]
    }
}

impl<T> IndexMut<Id> for Table<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.0[usize::from(id)]
    }
}

/// The first `count` ids.
pub fn ids(count: usize) -> impl DoubleEndedIterator<Item = Id> + Clone {
    (0..count).map(Id::from)
}

/// Hash-consed nodes, each after its operands.
#[derive(Clone, Default)]
pub struct Graph {
    nodes: Table<Node>,
    pub facts: Table<Facts>,
    pub origins: Table<u64>,
    /// The least known cost of each node as a tree, which can be exponential in the size of the graph.
    pub sizes: Table<f64>,
    pub goal: Goal,
    known: FxHashMap<Node, Id>,
    /// The x86 address that new nodes remember.
    pub origin: u64,
    pub roots: Vec<Id>,
}

impl Index<Id> for Graph {
    type Output = Node;

    #[inline]
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Graph {
    pub fn new(goal: Goal) -> Graph {
        Graph { goal, ..Graph::default() }
    }

    /// The size of `node` as a tree.
    pub fn size(&self, node: &Node) -> f64 {
        node.iter().fold(self.goal.cost(node).into(), |size, &operand| size + self.sizes[operand])
    }

    pub fn len(&self) -> usize {
        self.nodes.0.len()
    }

    pub fn width(&self, id: Id) -> u8 {
        self[id].width
    }

    pub fn as_constant(&self, id: Id) -> Option<u64> {
        if let Kind::Constant(bits) = self[id].kind { Some(bits) } else { None }
    }

    /// The first operand of `id`, if that is an `op`.
    pub fn inner(&self, id: Id, op: Op) -> Option<Id> {
        self[id].is(op).then(|| self[id][0])
    }

    /// The operands of `id`, if that is an `op` by a constant.
    pub fn by_constant(&self, id: Id, op: Op) -> Option<(Id, u64)> {
        Some((self.inner(id, op)?, self.as_constant(self[id][1])?))
    }

    fn intern(&mut self, node: Node, facts: Facts) -> Id {
        let size = self.size(&node);
        *self.known.entry(node).or_insert_with(|| {
            self.sizes.0.push(size);
            self.nodes.0.push(node);
            self.facts.0.push(facts);
            self.origins.0.push(self.origin);
            Id::from(self.nodes.0.len() - 1)
        })
    }

    pub fn symbol(&mut self, number: u32, facts: Facts) -> Id {
        self.intern(Node::leaf(Kind::Symbol(number), facts.width), facts)
    }

    pub fn constant(&mut self, bits: u64, width: u8) -> Id {
        self.intern(Node::constant(bits, width), Facts::constant(bits & mask(width), width))
    }

    /// Adds `node`, whose operands are already ours. `facts` matter for a symbol alone.
    pub fn copy(&mut self, node: Node, facts: Facts) -> Id {
        match node.kind {
            Kind::Op(op) => self.apply(op, node.width, &node),
            _ => self.intern(node, facts),
        }
    }

    /// `op` on `operands`, with constants and identity elements folded.
    pub fn apply(&mut self, op: Op, width: u8, operands: &[Id]) -> Id {
        effort::spend(Work::SimplifierNode, 1);
        let mut node = Node::new(op, width, operands);
        let rank = |id: Id| (self.as_constant(id).is_some(), id);
        if op.is_commutative() && rank(node[0]) > rank(node[1]) {
            node.swap(0, 1);
        }
        if let Some(&id) = self.known.get(&node) {
            self.sizes[id] = self.sizes[id].min(self.size(&node));
            return id;
        }
        if let Some(id) = self.reduced(op, node) {
            return id;
        }
        let facts = node.facts(|operand| self.facts[operand]);
        match facts.as_constant() {
            Some(bits) => self.constant(bits, width),
            None => self.intern(node, facts),
        }
    }

    fn reduced(&mut self, op: Op, node: Node) -> Option<Id> {
        use Op::*;
        let (a, b, width) = (node[0], node[node.len().min(2) - 1], node.width);
        let (inner, constant) = (self[a], self.as_constant(b));
        Some(match (op, constant) {
            (ZExt | SExt | TRUNC, _) if inner.width == width => a,
            (Extract(low @ 1..), _) => {
                let shifted = self.with_constant(LShr, a, low.into());
                self.resize(shifted, width)
            }
            (Ne | Ule | Sle, _) => {
                let opposite = self.binary(
                    if op == Ne {
                        Eq
                    } else if op == Ule {
                        Ult
                    } else {
                        Slt
                    },
                    b,
                    a,
                );
                self.unary(Not, opposite)
            }
            (Concat, _) => {
                let (high, low) = (self.resize(a, width), self.resize(b, width));
                let high = self.with_constant(Shl, high, self.width(b).into());
                self.binary(Or, high, low)
            }
            (ZExt | SExt | TRUNC, _) if inner.is(ZExt) => self.resize(inner[0], width),
            (SExt | TRUNC, _) if inner.is(SExt) => self.cast(SExt, inner[0], width),
            (TRUNC, _) if inner.is(TRUNC) => self.resize(inner[0], width),
            (Not | Neg | ByteSwap, _) if inner.is(op) => inner[0],
            (Add | Sub, _) if width == 1 => self.binary(Xor, a, b),
            (Mul, _) if width == 1 => self.binary(And, a, b),
            (Neg, _) if width == 1 => a,
            (Add | Sub | Or | Xor | Shl | LShr | AShr | RotL | RotR, Some(0)) | (Mul | UDiv, Some(1)) => a,
            (Sub, Some(bits)) => self.with_constant(Add, a, bits.wrapping_neg()),
            (Sub, _) if self.as_constant(a) == Some(0) => self.unary(Neg, b),
            (And, Some(bits)) if bits | self.facts[a].zeros == mask(width) => a,
            (Xor, Some(bits)) if bits == mask(width) => self.unary(Not, a),
            (And | Or, _) if a == b => a,
            (Sub | Xor | Ult | Slt, _) if a == b => self.constant(0, width),
            (Eq, _) if a == b => self.constant(1, 1),
            (Select, _) if b == node[2] => b,
            (Select, _) => node[2 - self.as_constant(a)? as usize],
            _ => return None,
        })
    }

    pub fn unary(&mut self, op: Op, a: Id) -> Id {
        self.apply(op, self.width(a), &[a])
    }

    pub fn binary(&mut self, op: Op, a: Id, b: Id) -> Id {
        debug_assert_eq!(self.width(a), self.width(b), "{op:?}");
        self.apply(op, if op.is_comparison() { 1 } else { self.width(a) }, &[a, b])
    }

    pub fn with_constant(&mut self, op: Op, a: Id, bits: u64) -> Id {
        let b = self.constant(bits, self.width(a));
        self.binary(op, a, b)
    }

    /// Extends by `extension`, or truncates.
    pub fn cast(&mut self, extension: Op, a: Id, width: u8) -> Id {
        self.apply(if width > self.width(a) { extension } else { TRUNC }, width, &[a])
    }

    pub fn resize(&mut self, a: Id, width: u8) -> Id {
        self.cast(Op::ZExt, a, width)
    }

    /// How many nodes and roots use each node, counting only what the roots need.
    pub fn uses(&self) -> Table<u32> {
        let mut uses = Table::filled(0, self.len());
        self.roots.iter().for_each(|&root| uses[root] += 1);
        for id in ids(self.len()).rev() {
            if uses[id] > 0 {
                self[id].iter().for_each(|&operand| uses[operand] += 1);
            }
        }
        uses
    }

    /// A new graph of what the roots need. `build` gets each such id, and its node over the new operands.
    pub fn rebuilt(&self, mut build: impl FnMut(&mut Graph, Id, Node) -> Id) -> Graph {
        let (mut graph, uses) = (Graph::new(self.goal), self.uses());
        let mut new = Table::filled(Id::default(), self.len());
        for id in ids(self.len()).filter(|&id| uses[id] > 0) {
            graph.origin = self.origins[id];
            new[id] = build(&mut graph, id, self[id].map(|operand| new[operand]));
        }
        graph.roots = self.roots.iter().map(|&root| new[root]).collect();
        graph
    }

    /// The graph less what the roots do not need.
    pub fn compacted(self) -> Graph {
        if self.uses().0.contains(&0) { self.rebuilt(|graph, id, node| graph.copy(node, self.facts[id])) } else { self }
    }

    /// The bits of `id`, given those of its operands. A symbol is zero.
    #[inline]
    pub fn fold(&self, id: Id, bits_of: impl Fn(Id) -> u64) -> u64 {
        let node = &self[id];
        match node.kind {
            Kind::Constant(bits) => bits,
            Kind::Symbol(_) => 0,
            Kind::Op(op) => {
                let operand = |index: usize| node.get(index).map_or(0, |&operand| bits_of(operand));
                op.fold(node.width, self.width(node[0]), [operand(0), operand(1), operand(2)])
            }
        }
    }

    /// The bits of every node, given those of each symbol.
    pub fn evaluate(&self, mut symbol: impl FnMut(Id) -> u64) -> Table<u64> {
        let mut bits = Table(Vec::with_capacity(self.len()));
        for id in ids(self.len()) {
            let is_symbol = matches!(self[id].kind, Kind::Symbol(_));
            let result = if is_symbol { symbol(id) } else { self.fold(id, |operand| bits[operand]) };
            bits.0.push(result);
        }
        bits
    }
}

/// A value near `bits` that `facts` allow, where they allow their own minimum.
pub fn allowed(facts: Facts, bits: u64) -> u64 {
    let fitted = |bits: u64| bits & facts.unknown_bits() | facts.ones;
    let in_range = facts.min + bits.checked_rem((facts.max - facts.min).wrapping_add(1)).unwrap_or(bits);
    [fitted(bits), fitted(in_range), facts.max].into_iter().find(|&bits| facts.allows(bits)).unwrap_or(facts.min)
}
