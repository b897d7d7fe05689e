//! What inputs should reach: each edge out of a fork, and both outcomes of each comparison.
//!
//! Comparisons count because a branch of the original may have become a `select`.

use crate::ir::{BlockId, Function, InstructionId, Kind};

/// Numbers the goals of one function. The edges come first.
pub struct Goals {
    /// For each block that forks, the number of its first edge.
    first_edges: Vec<Option<usize>>,
    edge_count: usize,
    first_outcomes: Vec<Option<usize>>,
    count: usize,
    /// For each block, where its edges lead.
    targets: Vec<Vec<BlockId>>,
}

/// A set of goals, or of other small numbers.
#[derive(Clone, Default)]
pub struct Coverage(Vec<u64>);

impl Goals {
    pub fn of(function: &Function) -> Goals {
        let mut next = 0;
        let mut number = |ways: usize| {
            let first = (ways > 1).then_some(next)?;
            next += ways;
            Some(first)
        };
        let targets: Vec<Vec<BlockId>> =
            function.blocks.iter().map(|block| block.exit.edges().into_iter().copied().collect()).collect();
        let ways: Vec<usize> = targets.iter().map(Vec::len).collect();
        let first_edges = ways.iter().map(|&ways| number(ways)).collect();
        let outcomes = function.instructions.iter().map(|instruction| match instruction.kind {
            Kind::Pure(op, _) if op.is_comparison() => number(2),
            _ => None,
        });
        let first_outcomes = outcomes.collect();
        Goals {
            first_edges,
            edge_count: ways.iter().filter(|&&ways| ways > 1).sum(),
            first_outcomes,
            count: next,
            targets,
        }
    }

    pub fn edge(&self, from: BlockId, edge: usize) -> Option<usize> {
        Some(self.first_edges[from.0]? + edge)
    }

    pub fn target(&self, from: BlockId, edge: usize) -> BlockId {
        self.targets[from.0][edge]
    }

    #[inline]
    pub fn outcome(&self, comparison: InstructionId, bit: u64) -> Option<usize> {
        Some(self.first_outcomes[comparison.0]? + bit as usize)
    }

    pub fn is_edge(&self, goal: usize) -> bool {
        goal < self.edge_count
    }

    pub fn edge_count(&self) -> usize {
        self.edge_count
    }

    pub fn are_all_in(&self, coverage: &Coverage) -> bool {
        (0..self.count).all(|goal| coverage.has(goal))
    }

    pub fn edges_in(&self, coverage: &Coverage) -> usize {
        (0..self.edge_count).filter(|&goal| coverage.has(goal)).count()
    }
}

impl Coverage {
    #[inline]
    pub fn insert(&mut self, goal: usize) {
        self.0.resize(self.0.len().max(goal / 64 + 1), 0);
        self.0[goal / 64] |= 1 << (goal % 64);
    }

    pub fn has(&self, goal: usize) -> bool {
        self.word(goal / 64) >> (goal % 64) & 1 != 0
    }

    pub fn includes(&self, other: &Coverage) -> bool {
        other.0.iter().enumerate().all(|(index, word)| word & !self.word(index) == 0)
    }

    pub fn add(&mut self, other: &Coverage) {
        self.0 = (0..self.0.len().max(other.0.len())).map(|index| self.word(index) | other.word(index)).collect();
    }

    fn word(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }
}
