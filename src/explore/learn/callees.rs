//! Learning which callees cost more to follow than they are worth.
//!
//! A call that is kept by mistake is still right, so these thresholds can only cost a result its completeness as a file.

use crate::explore::evidence::Evidence;
use crate::explore::paths::state::frame_position;
use crate::x86::Slot;
use std::collections::BTreeMap;

/// A callee that is part of a library is given this many blocks, and one that is small with all its callees this many.
pub const LIBRARY_BLOCKS: usize = 256;
const SELF_CONTAINED_BLOCKS: usize = 2048;
/// The most instructions of a self-contained callee, with all that it calls.
pub const SELF_CONTAINED_SIZE: usize = 2000;
/// In plain code, a callee is followed if it has no more instructions than this, with all that it calls.
pub const TINY_SIZE: usize = 40;
/// In protected code, at least one block in this many is told from others by a control value.
const KEYED_SHARE: usize = 4;

/// The blocks that lie within the calls of one function.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    blocks: usize,
    /// Those whose key holds a control value, and a virtual program counter.
    keyed: usize,
    dispatched: usize,
}

impl Cost {
    pub fn is_mostly_dispatched(self) -> bool {
        2 * self.dispatched >= self.blocks
    }
}

/// Whether the blocks are mostly told apart by a program counter.
pub fn is_mostly_dispatched(evidence: &Evidence) -> bool {
    let (mut cost, survey) = (Cost::default(), evidence.survey);
    for key in evidence.graph.blocks().filter_map(|(_, block)| block.key.as_ref()) {
        cost.blocks += 1;
        cost.dispatched += usize::from(survey.keys.at(key.point).iter().any(|&it| survey.is_program_counter(it)));
    }
    cost.is_mostly_dispatched()
}

/// What a callee's code shows without being run.
pub struct Looks {
    /// Regular, and with no sign of protection.
    pub is_plain: bool,
    pub is_self_contained: bool,
    /// It has the name of a library function.
    pub is_library: bool,
}

/// The followed callees that have taken enough blocks to be worth a look.
pub fn costs(evidence: &Evidence) -> BTreeMap<u64, Cost> {
    let (mut costs, survey) = (BTreeMap::<u64, Cost>::new(), evidence.survey);
    for (_, block) in evidence.graph.blocks().filter(|(_, block)| !block.entry.path.calls.is_empty()) {
        let top = frame_position(block.entry.cpu.stored(Slot::SP).offset(), evidence.bits());
        let locations = block.key.as_ref().map_or(&[][..], |key| survey.keys.at(key.point));
        let is_dispatched = locations.iter().any(|&location| survey.is_program_counter(location));
        let path = &block.entry.path;
        for call in path.calls.iter().filter(|call| call.slot >= top && call.is_intact(&path.memory.frame)) {
            let cost = costs.entry(call.target).or_default();
            cost.blocks += 1;
            cost.keyed += usize::from(!locations.is_empty());
            cost.dispatched += usize::from(is_dispatched);
        }
    }
    costs.retain(|_, cost| cost.blocks >= LIBRARY_BLOCKS);
    costs
}

pub fn is_worth_following(cost: Cost, looks: &Looks) -> bool {
    let is_large = cost.blocks >= SELF_CONTAINED_BLOCKS;
    if looks.is_self_contained && !is_large {
        return true;
    }
    // A library has interpreters of its own, such as `printf`, but they are a small part of a large callee.
    let interprets = cost.keyed * KEYED_SHARE >= cost.blocks || (cost.dispatched > 0 && !is_large);
    !looks.is_library && (interprets || !looks.is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_plain_callee_is_kept_and_an_interpreter_is_followed() {
        let plain = Looks { is_plain: true, is_self_contained: false, is_library: false };
        let cost = |blocks, keyed, dispatched| Cost { blocks, keyed, dispatched };
        assert!(!is_worth_following(cost(300, 10, 0), &plain));
        assert!(is_worth_following(cost(300, 100, 0), &plain) && is_worth_following(cost(300, 10, 10), &plain));
        assert!(!is_worth_following(cost(3000, 10, 10), &plain));
        assert!(is_worth_following(cost(3000, 0, 0), &Looks { is_plain: false, ..plain }));
        assert!(is_worth_following(cost(300, 0, 0), &Looks { is_self_contained: true, ..plain }));
        assert!(!is_worth_following(cost(300, 300, 300), &Looks { is_library: true, ..plain }));
    }
}
