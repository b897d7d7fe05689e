//! Turns a switch among addresses back into comparisons. A case is a number, and would not move with its object.

use super::evidence::Evidence;
use crate::image::Image;
use crate::ir::{Edge, Exit, Flow};
use crate::passes::support::cfg;

pub fn split(flow: &mut Flow, image: &Image, evidence: &Evidence) {
    let count = flow.blocks.len();
    for block in 0..count {
        let origin = flow.blocks[block].origin;
        let Exit::Switch { value, cases, default } = &flow.blocks[block].exit else { continue };
        // The targets of a jump table come from the table alone, where they stay numbers too.
        let is_address = |&(case, _): &(u64, Edge)| {
            let is_code = image.segment_at(case).is_some_and(|segment| segment.executable);
            evidence.may_be_address(case) && (!is_code || (default.is_some() && evidence.is_operand(case)))
        };
        if value.width() != flow.declarations.pointer_width || !cases.iter().any(is_address) {
            continue;
        }
        let (value, mut cases) = (*value, cases.clone());
        let Some(last) = default.clone().or_else(|| cases.pop().map(|(_, edge)| edge)) else { continue };
        let mut exit = Exit::Jump(last);
        flow.terms.origin = origin;
        for (case, taken) in cases.into_iter().rev() {
            let not_taken = match exit {
                Exit::Jump(edge) => edge,
                test => Edge { target: cfg::add_block(flow, Vec::new(), test, origin), inputs: Vec::new() },
            };
            exit = Exit::Branch { condition: flow.terms.equal(value, value.like(case)), taken, not_taken };
        }
        flow.blocks[block].exit = exit;
    }
    if flow.blocks.len() > count {
        cfg::order(flow);
    }
}
