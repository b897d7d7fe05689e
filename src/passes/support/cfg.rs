//! Edits of the control-flow graph.

pub use crate::analysis::cfg::{predecessors, targets};
pub use crate::analysis::{Cfg, Link};

use crate::analysis::reverse_post_order;
use crate::ir::{BlockId, Edge, Exit, Flow, FlowBlock, Value};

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
    let order = reverse_post_order(flow.blocks.len(), |block| targets(&flow.blocks[block]));
    let mut numbers = vec![None; flow.blocks.len()];
    order.iter().enumerate().for_each(|(number, &block)| numbers[block] = Some(number));
    let mut old: Vec<Option<FlowBlock>> = flow.blocks.drain(..).map(Some).collect();
    flow.blocks.extend(order.iter().filter_map(|&block| old[block].take()));
    for edge in flow.blocks.iter_mut().flat_map(|block| block.exit.edges_mut()) {
        edge.target.0 = numbers[edge.target.0].expect("a reachable block's target is reachable");
    }
    numbers
}
