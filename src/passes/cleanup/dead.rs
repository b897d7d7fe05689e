//! Removes the phis and loads that no store, call or exit depends on.

use crate::ir::{Action, Flow, TermId, Value};
use crate::passes::support::cfg::{self, Link};
use rustc_hash::{FxHashMap, FxHashSet};

enum Source {
    Phi { block: usize, position: usize },
    Load { address: Value },
}

/// Whether anything changed.
pub fn run(flow: &mut Flow) -> bool {
    let predecessors = cfg::predecessors(&flow.blocks);
    let mut sources: FxHashMap<TermId, Source> = FxHashMap::default();
    let mut pending: Vec<Value> = Vec::new();
    for (block, contents) in flow.blocks.iter().enumerate() {
        let phis = contents.phis.iter().enumerate();
        sources.extend(phis.map(|(position, &phi)| (phi.id(), Source::Phi { block, position })));
        for effect in &contents.effects {
            match effect.action {
                Action::Load { result, address } => drop(sources.insert(result.id(), Source::Load { address })),
                ref action => pending.extend(action.operands()),
            }
        }
        pending.extend(contents.exit.value());
    }
    let mut live = FxHashSet::default();
    while let Some(value) = pending.pop() {
        let Some(term) = value.term().filter(|&term| live.insert(term)) else { continue };
        match (flow.terms.node(term), sources.get(&term)) {
            (Some(node), _) => pending.extend(node.iter()),
            (_, Some(&Source::Load { address })) => pending.push(address),
            (_, Some(&Source::Phi { block, position })) => {
                pending.extend(predecessors[block].iter().map(|link| link.edge(&flow.blocks).inputs[position]));
            }
            _ => {}
        }
    }
    let is_live = |symbol: Value| live.contains(&symbol.id());
    for (block, links) in predecessors.iter().enumerate() {
        retain_phis(flow, block, links, is_live);
        let effects = &mut flow.blocks[block].effects;
        effects.retain(|effect| !matches!(effect.action, Action::Load { result, .. } if !is_live(result)));
    }
    sources.keys().any(|symbol| !live.contains(symbol))
}

/// Drops some of a block's phis, with their inputs on the edges that lead to it.
pub fn retain_phis(flow: &mut Flow, block: usize, links: &[Link], is_kept: impl Fn(Value) -> bool) {
    let kept: Vec<bool> = flow.blocks[block].phis.iter().map(|&phi| is_kept(phi)).collect();
    let retain = |values: &mut Vec<Value>| {
        let mut kept = kept.iter();
        values.retain(|_| kept.next() == Some(&true));
    };
    if kept.contains(&false) {
        retain(&mut flow.blocks[block].phis);
        links.iter().for_each(|link| retain(&mut link.edge_mut(&mut flow.blocks).inputs));
    }
}
