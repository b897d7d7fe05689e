//! The edges of a `Flow`, and its dominators and loops.

use super::Outline;
use crate::ir::{Edge, Exit, Flow, FlowBlock};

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

/// The outline of a `Flow` whose blocks are in reverse post-order, with each edge told apart.
pub struct Cfg {
    pub predecessors: Vec<Vec<Link>>,
    outline: Outline,
}

impl std::ops::Deref for Cfg {
    type Target = Outline;

    fn deref(&self) -> &Outline {
        &self.outline
    }
}

impl Cfg {
    pub fn of(flow: &Flow) -> Cfg {
        let successors: Vec<Vec<usize>> = flow.blocks.iter().map(targets).collect();
        Cfg { predecessors: predecessors(&flow.blocks), outline: Outline::new(&successors) }
    }

    pub fn back_edges(&self, block: usize) -> impl Iterator<Item = Link> {
        self.predecessors[block].iter().copied().filter(move |link| link.from >= block)
    }

    /// Whether it heads a loop, or a cycle that has another way in.
    pub fn has_back_edge(&self, block: usize) -> bool {
        self.predecessors[block].last().is_some_and(|link| link.from >= block)
    }

    /// How many blocks have a back edge.
    pub fn loops(&self) -> usize {
        (0..self.predecessors.len()).filter(|&block| self.has_back_edge(block)).count()
    }
}
