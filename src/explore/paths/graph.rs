//! The blocks found so far and the edges between them, which come and go as states generalise.

use super::exposure::Exposure;
use super::marks::MarkId;
use super::state::State;
use crate::ir::{BlockId, Effect, Exit, Value};
use crate::x86::Control;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// A graph this small is soon run again, and an interpreter's control is still being learnt from it.
const FEW_BLOCKS: usize = 64;

/// A place where paths may meet: the head of a fork's arm, or a mark that was made a merge point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    /// The next instruction.
    pub address: u64,
    pub mark: Option<MarkId>,
}

/// States with equal keys share a block. `None` stands for any value that is not settled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub point: Point,
    /// The stack pointer, then the point's control locations.
    pub values: Vec<Option<Value>>,
}

/// What a path is about to do.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    Instruction { address: u64 },
    Transfer { control: Control, address: u64, next: u64 },
    Arrival(Point),
}

#[derive(Clone, Debug)]
pub enum Start {
    Entry,
    Point(Point),
    /// One outcome of a fork. It finishes what was interrupted, substitutes, and goes on to a point.
    Arm {
        position: Position,
        replacements: Vec<(Value, Value)>,
    },
    /// Parts a state whose control location holds a choice of values.
    Split {
        point: Point,
        value: Value,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(usize);

pub struct Edge {
    pub from: BlockId,
    pub to: Option<BlockId>,
    pub start: Start,
    pub state: State,
}

/// What running a block gave.
#[derive(Default)]
pub struct Body {
    /// The outermost followed call in which it got stuck.
    pub stuck_in: Option<u64>,
    pub stuck_at: Option<StuckAt>,
    pub effects: Vec<Effect>,
    pub trace: Vec<MarkId>,
    pub exposures: Vec<Exposure>,
    pub exit: Option<Exit<Value, EdgeId>>,
    pub origin: u64,
}

/// What is known of the place where a path got stuck.
pub struct StuckAt {
    pub fetch: Option<MarkId>,
    /// The followed calls that had not returned, the outermost first.
    pub calls: Vec<u64>,
    /// What could not be bounded.
    pub value: Option<Value>,
}

impl Body {
    pub fn is_stuck(&self) -> bool {
        matches!(self.exit, Some(Exit::Unresolved { .. }))
    }
}

pub struct Block {
    pub start: Start,
    pub key: Option<Key>,
    pub entry: State,
    /// The first one is the block's edge in a spanning tree of the graph.
    pub incoming: Vec<EdgeId>,
    pub depth: u32,
    /// When it runs: after the blocks that are known to lead to it, other than round a loop.
    rank: u32,
    /// Whether an edge that closes a loop has ever changed the entry state.
    pub heads_loop: bool,
    pub body: Body,
}

#[derive(Default)]
pub struct Graph {
    blocks: Vec<Option<Box<Block>>>,
    edges: Vec<Option<Box<Edge>>>,
    keyed: FxHashMap<Key, BlockId>,
    at_point: FxHashMap<Point, BTreeSet<BlockId>>,
    /// The ranks that blocks have risen to, for when they are made again.
    ranks: FxHashMap<Key, u32>,
    /// By rank, so that both arms of a fork arrive before what follows them runs.
    waiting: BTreeSet<(u32, BlockId)>,
    live: usize,
}

impl std::ops::Index<BlockId> for Graph {
    type Output = Block;
    fn index(&self, id: BlockId) -> &Block {
        self.blocks[id.0].as_ref().expect("the block is alive")
    }
}

impl std::ops::IndexMut<BlockId> for Graph {
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        self.blocks[id.0].as_mut().expect("the block is alive")
    }
}

impl std::ops::Index<EdgeId> for Graph {
    type Output = Edge;
    fn index(&self, id: EdgeId) -> &Edge {
        self.edges[id.0].as_ref().expect("the edge is alive")
    }
}

impl Graph {
    pub fn live(&self) -> usize {
        self.live
    }

    pub fn is_large(&self) -> bool {
        self.live > FEW_BLOCKS
    }

    pub fn block(&self, id: BlockId) -> Option<&Block> {
        self.blocks.get(id.0)?.as_deref()
    }

    pub fn has_edge(&self, id: EdgeId) -> bool {
        self.edges[id.0].is_some()
    }

    pub fn blocks(&self) -> impl Iterator<Item = (BlockId, &Block)> {
        self.blocks.iter().enumerate().filter_map(|(index, block)| Some((BlockId(index), block.as_deref()?)))
    }

    pub fn find(&self, key: &Key) -> Option<BlockId> {
        self.keyed.get(key).copied()
    }

    pub fn variants(&self, point: Point) -> Vec<BlockId> {
        self.at_point.get(&point).into_iter().flatten().copied().collect()
    }

    pub fn variant_count(&self, point: Point) -> usize {
        self.at_point.get(&point).map_or(0, BTreeSet::len)
    }

    pub fn next_waiting(&mut self) -> Option<BlockId> {
        self.waiting.pop_first().map(|(_, id)| id)
    }

    pub fn add_block(&mut self, start: Start, key: Option<Key>, entry: State, parent: Option<BlockId>) -> BlockId {
        let id = BlockId(self.blocks.len());
        let (depth, rank) = parent.map_or((0, 0), |parent| (self[parent].depth + 1, self[parent].rank + 1));
        let rank = rank.max(key.as_ref().and_then(|key| self.ranks.get(key)).copied().unwrap_or(0));
        let (incoming, body) = (Vec::new(), Body::default());
        let block = Block { start, key: None, entry, incoming, depth, rank, heads_loop: false, body };
        self.blocks.push(Some(Box::new(block)));
        self.set_key(id, key);
        self.waiting.insert((rank, id));
        self.live += 1;
        id
    }

    pub fn set_key(&mut self, id: BlockId, key: Option<Key>) {
        if let Some(old) = std::mem::replace(&mut self[id].key, key.clone()) {
            self.keyed.remove(&old);
            self.at_point.entry(old.point).or_default().remove(&id);
        }
        if let Some(key) = key {
            self.at_point.entry(key.point).or_default().insert(id);
            self.keyed.insert(key, id);
        }
    }

    pub fn add_edge(&mut self, from: BlockId, start: Start, state: State) -> EdgeId {
        self.edges.push(Some(Box::new(Edge { from, to: None, start, state })));
        EdgeId(self.edges.len() - 1)
    }

    fn set_target(&mut self, edge: EdgeId, to: Option<BlockId>) {
        self.edges[edge.0].as_mut().expect("the edge is alive").to = to;
    }

    pub fn connect(&mut self, edge: EdgeId, to: BlockId) {
        self.set_target(edge, Some(to));
        self[to].incoming.push(edge);
    }

    /// Makes a block that has run too early wait for an edge that comes the long way. One that has yet to run is not
    /// put off, since what it teaches may be what ends that way.
    pub fn wait_for(&mut self, id: BlockId, edge: EdgeId) {
        let rank = self[self[edge].from].rank + 1;
        if self.is_large() && rank > self[id].rank && self[id].body.exit.is_some() && !self.closes_loop(edge, id) {
            self[id].rank = rank;
            self.ranks.extend(self[id].key.clone().map(|key| (key, rank)));
        }
    }

    pub fn forget_ranks(&mut self) {
        self.ranks.clear();
    }

    pub fn successors(&self, id: BlockId) -> impl Iterator<Item = BlockId> {
        self[id].body.exit.iter().flat_map(Exit::edges).filter_map(|&edge| self[edge].to)
    }

    /// Whether `edge` goes back to a block that it descends from.
    pub fn closes_loop(&self, edge: EdgeId, head: BlockId) -> bool {
        let parent = |&id: &BlockId| Some(self[*self[id].incoming.first()?].from);
        let ancestors = std::iter::successors(Some(self[edge].from), parent);
        ancestors.take_while(|&id| self[id].depth >= self[head].depth).any(|id| id == head)
    }

    /// Throws away the block's last run, with every block that only it led to, and queues it again.
    pub fn reopen(&mut self, id: BlockId) {
        let doomed = self.reached_only_through(id);
        for &block in doomed.iter().chain([&id]) {
            self.clear_body(block);
        }
        doomed.into_iter().for_each(|block| self.delete(block));
        self.waiting.insert((self[id].rank, id));
    }

    /// Removes the blocks at `point`, and returns the edges that now need a target.
    pub fn dissolve_at(&mut self, point: Point) -> Vec<EdgeId> {
        let mut edges = Vec::new();
        for block in self.variants(point) {
            if self.block(block).is_some() {
                edges.extend(self.dissolve(block));
            }
        }
        edges
    }

    fn dissolve(&mut self, id: BlockId) -> Vec<EdgeId> {
        self.reopen(id);
        let edges = std::mem::take(&mut self[id].incoming);
        edges.iter().for_each(|&edge| self.set_target(edge, None));
        self.delete(id);
        edges
    }

    fn delete(&mut self, id: BlockId) {
        self.set_key(id, None);
        self.waiting.remove(&(self[id].rank, id));
        self.blocks[id.0] = None;
        self.live -= 1;
    }

    fn clear_body(&mut self, id: BlockId) {
        let body = std::mem::take(&mut self[id].body);
        for &edge in body.exit.iter().flat_map(Exit::edges) {
            if let Some(target) = self.edges[edge.0].take().and_then(|edge| edge.to) {
                self[target].incoming.retain(|&incoming| incoming != edge);
            }
        }
    }

    /// Takes the block's subtree, then rehangs whatever has another way in.
    fn reached_only_through(&mut self, root: BlockId) -> Vec<BlockId> {
        let mut subtree = vec![root];
        let mut next = 0;
        while let Some(&block) = subtree.get(next) {
            let edges = self[block].body.exit.iter().flat_map(Exit::edges);
            subtree.extend(edges.filter_map(|&edge| self[edge].to.filter(|&to| self[to].incoming[0] == edge)));
            next += 1;
        }
        let mut doomed: FxHashSet<BlockId> = subtree.iter().copied().collect();
        let mut pending: Vec<BlockId> = subtree[1..].iter().rev().copied().collect();
        while let Some(block) = pending.pop() {
            let way_in = self[block].incoming.iter().position(|&edge| !doomed.contains(&self[edge].from));
            if let Some(position) = way_in.filter(|_| block != root && doomed.remove(&block)) {
                self[block].incoming.swap(0, position);
                pending.extend(self.successors(block));
            }
        }
        subtree.retain(|block| *block != root && doomed.contains(block));
        subtree
    }
}
