//! SSA construction for variables that some blocks assign.

use super::cfg::Link;
use crate::ir::{Facts, Flow, Value};
use rustc_hash::FxHashMap;

/// Where the value at the start of a block comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Version {
    /// No assignment is known to reach it.
    Unset,
    Assigned(usize),
    Merged(usize),
}

/// Adds the phis for variables that are all assigned in the same blocks, given their values at the end of each.
///
/// Returns their values at the start of each block, or none where no assignment reaches it. A path with no assignment
/// must not lead to a read. Blocks must be in reverse post-order.
pub fn construct(
    flow: &mut Flow,
    predecessors: &[Vec<Link>],
    assigned: &FxHashMap<usize, Vec<Value>>,
) -> Vec<Vec<Value>> {
    let mut versions = vec![Version::Unset; flow.blocks.len()];
    let leaving = |versions: &[Version], block| {
        if assigned.contains_key(&block) { Version::Assigned(block) } else { versions[block] }
    };
    let mut is_stable = false;
    while !std::mem::replace(&mut is_stable, true) {
        for (block, links) in predecessors.iter().enumerate() {
            let mut arriving = links.iter().map(|link| leaving(&versions, link.from)).filter(|&v| v != Version::Unset);
            let Some(first) = arriving.next().filter(|_| versions[block] != Version::Merged(block)) else { continue };
            let version = if arriving.all(|other| other == first) { first } else { Version::Merged(block) };
            is_stable &= std::mem::replace(&mut versions[block], version) == version;
        }
    }
    let zeros: Vec<Value> = assigned.values().next().into_iter().flatten().map(|value| value.like(0)).collect();
    let mut values: FxHashMap<Version, Vec<Value>> =
        assigned.iter().map(|(&block, values)| (Version::Assigned(block), values.clone())).collect();
    let merges: Vec<usize> = (0..versions.len()).filter(|&block| versions[block] == Version::Merged(block)).collect();
    for &block in &merges {
        flow.terms.origin = flow.blocks[block].origin;
        let phis: Vec<Value> = zeros.iter().map(|zero| flow.terms.symbol(Facts::unknown(zero.width()))).collect();
        flow.blocks[block].phis.extend(&phis);
        values.insert(Version::Merged(block), phis);
    }
    for link in merges.into_iter().flat_map(|block| &predecessors[block]) {
        link.edge_mut(&mut flow.blocks).inputs.extend(values.get(&leaving(&versions, link.from)).unwrap_or(&zeros));
    }
    versions.iter().map(|version| values.get(version).cloned().unwrap_or_default()).collect()
}
