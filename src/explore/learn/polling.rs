//! Learning which loops wait for another thread or a device.
//!
//! Such a loop stores nothing and calls nothing, and nothing that it changes decides when it ends. The engine may
//! remember what it read, and a C compiler will, so without a barrier the loop would never end.

use crate::explore::evidence::Evidence;
use crate::explore::paths::graph::Start;
use crate::explore::paths::symbols::{Conditions, Source};
use crate::explore::plan::{Choice, Lesson, Reason};
use crate::ir::{Action, BlockId, Value};

/// The most blocks in such a loop.
const LONGEST_LOOP: usize = 6;

pub fn review(evidence: &Evidence) -> Vec<Choice> {
    let heads = evidence.graph.blocks().filter(|(_, block)| block.heads_loop).filter_map(|(head, block)| {
        let Start::Point(point) = block.start else { return None };
        idles_back(evidence, &mut vec![head]).then_some((Lesson::Polls(point.address), Reason::Endless))
    });
    heads.collect()
}

/// Whether idle blocks lead from the last of `way` back to its first.
fn idles_back(evidence: &Evidence, way: &mut Vec<BlockId>) -> bool {
    let (graph, body) = (evidence.graph, &evidence.graph[way[way.len() - 1]].body);
    // Only the head's phis change from round to round, and any later ones may be made of them.
    let is_steady = |value: Value| {
        let leaves = evidence.leaves(value, Conditions::Follow);
        let changes =
            |leaf| matches!(evidence.symbols.source(leaf), Some(Source::Phi(phi)) if way.contains(&phi.block));
        !leaves.partial && !leaves.found.iter().any(|&(leaf, _)| changes(leaf))
    };
    let only_reads =
        body.effects.iter().all(|it| matches!(it.action, Action::Load { address, .. } if is_steady(address)));
    let Some(exit) = body.exit.as_ref().filter(|exit| only_reads && exit.value().is_none_or(|&it| is_steady(it)))
    else {
        return false;
    };
    let edges = exit.edges();
    edges.len() <= 2
        && edges.into_iter().filter_map(|&edge| graph[edge].to).any(|next| {
            if way.contains(&next) || way.len() == LONGEST_LOOP {
                return next == way[0];
            }
            way.push(next);
            let returns = idles_back(evidence, way);
            way.pop();
            returns
        })
}
