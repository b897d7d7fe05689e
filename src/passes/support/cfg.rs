//! The shape of the control-flow graph: order, predecessors, dominators and loops.

use crate::ir::{BlockId, Edge, Exit, Flow, FlowBlock, Value};
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use std::ops::Range;

/// An edge, as its source block and its position in [`Exit::edges`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    pub from: usize,
    pub index: usize,
}

macro_rules! edge_at {
    ($name:ident $(, $mutable:tt)?) => {
        pub fn $name(self, blocks: &$($mutable)? [FlowBlock]) -> &$($mutable)? Edge {
            match &$($mutable)? blocks[self.from].exit {
                Exit::Jump(edge) => edge,
                Exit::Branch { taken, not_taken, .. } => if self.index == 0 { taken } else { not_taken },
                Exit::Switch { cases, default, .. } => match default {
                    Some(edge) if self.index == cases.len() => edge,
                    _ => &$($mutable)? cases[self.index].1,
                },
                _ => unreachable!("a link starts at a block that has edges"),
            }
        }
    };
}

impl Link {
    edge_at!(edge);
    edge_at!(edge_mut, mut);
}

pub fn targets(block: &FlowBlock) -> Vec<usize> {
    block.exit.edges().into_iter().map(|edge| edge.target.0).collect()
}

/// The edges into each block, by source.
pub fn predecessors(blocks: &[FlowBlock]) -> Vec<Vec<Link>> {
    let mut links = vec![Vec::new(); blocks.len()];
    for (from, block) in blocks.iter().enumerate() {
        targets(block).into_iter().enumerate().for_each(|(index, target)| links[target].push(Link { from, index }));
    }
    links
}

/// Appends a block with no effects, and gives its id.
pub fn add_block(flow: &mut Flow, phis: Vec<Value>, exit: Exit<Value, Edge>, origin: u64) -> BlockId {
    flow.blocks.push(FlowBlock { phis, effects: Vec::new(), exit, origin });
    BlockId(flow.blocks.len() - 1)
}

/// Puts a new block on an edge, and gives its id.
pub fn split(flow: &mut Flow, link: Link) -> BlockId {
    let (edge, origin) = (link.edge(&flow.blocks).clone(), flow.blocks[link.from].origin);
    let target = add_block(flow, Vec::new(), Exit::Jump(edge), origin);
    *link.edge_mut(&mut flow.blocks) = Edge { target, inputs: Vec::new() };
    target
}

/// Drops unreachable blocks and puts the rest in reverse post-order. Gives each old block's new number.
pub fn order(flow: &mut Flow) -> Vec<Option<usize>> {
    let (mut seen, mut finished) = (vec![false; flow.blocks.len()], Vec::new());
    let mut path = vec![(0, targets(&flow.blocks[0]))];
    while let Some((block, pending)) = path.last_mut() {
        match pending.pop() {
            Some(next) if std::mem::replace(&mut seen[next], true) => {}
            Some(next) => path.push((next, targets(&flow.blocks[next]))),
            None => {
                finished.push(*block);
                path.pop();
            }
        }
    }
    let mut numbers = vec![None; flow.blocks.len()];
    finished.iter().rev().enumerate().for_each(|(number, &block)| numbers[block] = Some(number));
    let mut old: Vec<Option<FlowBlock>> = flow.blocks.drain(..).map(Some).collect();
    flow.blocks.extend(finished.iter().rev().filter_map(|&block| old[block].take()));
    for edge in flow.blocks.iter_mut().flat_map(|block| block.exit.edges_mut()) {
        edge.target.0 = numbers[edge.target.0].expect("a reachable block's target is reachable");
    }
    numbers
}

/// Facts about blocks that are in reverse post-order, where a dominator always has the lower number.
pub struct Cfg {
    pub predecessors: Vec<Vec<Link>>,
    /// The entry is its own.
    pub dominator: Vec<usize>,
    /// The pre-order numbers of the blocks that each dominates, starting with its own.
    dominated: Vec<Range<usize>>,
    /// The header of the innermost loop around each block. A header is in its own loop.
    pub header: Vec<Option<usize>>,
    pub is_reducible: bool,
}

impl Cfg {
    pub fn of(flow: &Flow) -> Cfg {
        let (count, predecessors) = (flow.blocks.len(), predecessors(&flow.blocks));
        let edges = (0..count).flat_map(|to| predecessors[to].iter().map(move |link| (link.from as u32, to as u32)));
        let mut graph = DiGraph::<(), ()>::from_edges(edges);
        graph.add_node(());
        let tree = simple_fast(&graph, NodeIndex::new(0));
        let parent = |block| tree.immediate_dominator(NodeIndex::new(block)).map_or(0, NodeIndex::index);
        let dominator: Vec<usize> = (0..count).map(parent).collect();
        let mut sizes = vec![1; count];
        (1..count).rev().for_each(|block| sizes[dominator[block]] += sizes[block]);
        let mut dominated = vec![0..1; count];
        for block in 1..count {
            let start = dominated[dominator[block]].end;
            dominated[dominator[block]].end += sizes[block];
            dominated[block] = start..start + 1;
        }
        let mut cfg = Cfg { predecessors, dominator, dominated, header: vec![None; count], is_reducible: true };
        cfg.find_loops();
        cfg
    }

    /// Inner loops come first, and each is then stepped over as one block.
    fn find_loops(&mut self) {
        let mut outermost: Vec<usize> = (0..self.header.len()).collect();
        for header in (0..self.header.len()).rev() {
            let (mut pending, strays): (Vec<usize>, Vec<usize>) =
                self.back_edges(header).map(|link| link.from).partition(|&from| self.dominates(header, from));
            self.is_reducible &= strays.is_empty();
            while let Some(mut block) = pending.pop() {
                while outermost[block] != block {
                    outermost[block] = outermost[outermost[block]];
                    block = outermost[block];
                }
                self.header[block].get_or_insert(header);
                if block != header {
                    outermost[block] = header;
                    pending.extend(self.predecessors[block].iter().map(|link| link.from));
                }
            }
        }
    }

    pub fn back_edges(&self, block: usize) -> impl Iterator<Item = Link> {
        self.predecessors[block].iter().copied().filter(move |link| link.from >= block)
    }

    pub fn is_header(&self, block: usize) -> bool {
        self.predecessors[block].last().is_some_and(|link| link.from >= block)
    }

    pub fn loops(&self) -> usize {
        (0..self.header.len()).filter(|&block| self.is_header(block)).count()
    }

    /// True of a block and itself.
    pub fn dominates(&self, above: usize, below: usize) -> bool {
        self.dominated[above].contains(&self.dominated[below].start)
    }

    pub fn common_dominator(&self, a: usize, b: usize) -> usize {
        let (mut above, below) = (a.min(b), a.max(b));
        while !self.dominates(above, below) {
            above = self.dominator[above];
        }
        above
    }

    /// Sorting by this lists each block just before those that it dominates.
    pub fn preorder(&self, block: usize) -> usize {
        self.dominated[block].start
    }
}
