//! The order of the blocks in the code.

use crate::analysis::{Outline, reverse_post_order};
use crate::ir::{Block, BlockId, Function};

/// Sorted and distinct.
pub fn successors(block: &Block) -> Vec<BlockId> {
    let mut targets: Vec<BlockId> = block.exit.edges().into_iter().copied().collect();
    targets.sort_unstable();
    targets.dedup();
    targets
}

/// A reverse post-order in which a loop's body comes before what follows the loop.
pub fn blocks(function: &Function) -> Vec<BlockId> {
    let numbers = |block| successors(block).into_iter().map(|target| target.0).collect();
    let graph: Vec<Vec<usize>> = function.blocks.iter().map(numbers).collect();
    let outline = Outline::new(&graph);
    let staying_first = |block: usize| {
        let mut targets = graph[block].clone();
        targets
            .sort_by_key(|&to| outline.loops_around(block).filter(|&header| !outline.is_in_loop(to, header)).count());
        targets
    };
    reverse_post_order(graph.len(), staying_first).into_iter().map(BlockId).collect()
}
