//! Learning which of the data that looks like byte code can change, and so must not be frozen.
//!
//! Data stays frozen only if no store of the result may reach it, no callee gets its address, and no other code in the
//! file writes it or passes it on.

use super::extents;
use super::others::{Others, Threat};
use crate::explore::evidence::Evidence;
use crate::explore::evidence::live::Live;
use crate::explore::evidence::seen::{FEWEST_SITES, Read};
use crate::explore::paths::exposure::{Exposure, Touch};
use crate::explore::plan::{Choice, Class, Lesson, Plan, Reason};
use crate::memory::{Extents, span};
use std::ops::Range;

#[derive(Default)]
pub struct Review {
    pub lessons: Vec<Choice>,
    /// The byte code that an index with no bounds is assumed to miss.
    pub missed: Extents,
    /// Variables that other code writes, and that the result is assumed not to depend on.
    pub entropy: Extents,
}

/// `plan` has this attempt's byte code confirmed. `started` is what start-up wrote.
pub fn review(evidence: &Evidence, plan: &Plan, live: &Live, started: Option<&Extents>) -> Review {
    let (mut review, frozen) = (Review::default(), plan.frozen_by_learners());
    if frozen.ranges().is_empty() {
        return review;
    }
    let others = Others::new(evidence);
    let variable_around = |at: u64| others.as_ref().map_or(at..at + 1, |others| others.variable_around(at));
    let mut thaw = |range: Range<u64>, reason| review.lessons.push((Lesson::Memory(range, Class::Changing), reason));
    let is_store = |exposure: &&Exposure| exposure.touch == Touch::Store && !exposure.is_frame;
    for store in evidence.graph.blocks().flat_map(|(_, block)| &block.body.exposures).filter(is_store) {
        let (reach, is_bounded) = match extents::bounds(evidence, store, live) {
            Some(bounds) => (bounds, true),
            None => (variable_around(evidence.typical(store.address, 0)), false),
        };
        for part in frozen.within(&reach) {
            if is_bounded || !plan.is_trusting || !plan.is_walked(&part) {
                thaw(part, Reason::IndexedStore(store.site.0));
            } else {
                review.missed.insert(part);
            }
        }
    }
    for handed in &evidence.seen.handed {
        let variable = variable_around(handed.address);
        if frozen.overlaps(&variable) && (handed.is_certain || handed.address == variable.start) {
            thaw(variable, Reason::GivenToCallee);
        }
    }
    let Some(others) = others else { return review };
    for range in frozen.ranges().iter().filter(|range| started.is_none_or(|written| !written.overlaps(range))) {
        match others.threat_to(range) {
            Some(Threat::Written(_) | Threat::Indexed(_)) if is_entropy(evidence, plan, range) => {
                _ = review.entropy.insert(range.clone())
            }
            Some(Threat::Indexed(_)) if plan.has_arrived => _ = review.missed.insert(range.clone()),
            Some(Threat::Written(at) | Threat::Indexed(at)) => thaw(range.clone(), Reason::WrittenElsewhere(at)),
            Some(Threat::PassedOn(at)) if !plan.is_trusting => thaw(range.clone(), Reason::PassedOn(at)),
            Some(Threat::Exported) if !plan.is_trusting => thaw(range.clone(), Reason::Exported),
            _ => {}
        }
    }
    review
}

/// Obfuscators feed opaque predicates from a variable that holds anything. Many handlers read it, or it has no
/// name, and none looks for one value in it. The self-check varies such a variable, and it is thawed if that shows a difference.
fn is_entropy(evidence: &Evidence, plan: &Plan, range: &Range<u64>) -> bool {
    let is_stirred = |read: &Read| {
        span(range.start, read.width) == *range
            && (read.sites.len() >= FEWEST_SITES || evidence.image.symbol_at(range.start).is_none())
            && !read.is_compared
    };
    !plan.is_walked(range) && evidence.seen.reads.get(&range.start).is_some_and(is_stirred)
}

/// Byte code that every path puts back as it was, and that no other code looks at, needs no stores in the result.
pub fn restored(evidence: &Evidence) -> Vec<Choice> {
    let (seen, rewritten) = (evidence.seen, evidence.plan.rewritten());
    let is_whole = evidence.graph.blocks().all(|(_, block)| !block.body.is_stuck());
    // What a call leaves for the next is then for the self-check to find.
    let is_put_back = |range| evidence.plan.has_arrived || !seen.left_changed.overlaps(range);
    let ranges = rewritten.ranges().iter().filter(|range| is_whole && is_put_back(range));
    let ranges: Vec<_> = ranges.filter(|range| seen.written.overlaps(range)).collect();
    let Some(others) = Others::new(evidence).filter(|_| !ranges.is_empty()) else { return Vec::new() };
    let is_alone = |range: &&Range<u64>| {
        let interest = others.interest_in(range);
        !interest.is_named && !interest.may_be_pointed_to
    };
    ranges
        .into_iter()
        .filter(is_alone)
        .map(|it| (Lesson::Memory(it.clone(), Class::Private), Reason::Restored))
        .collect()
}

/// An array that the code itself writes through an index may be byte code that it decrypts first. Tracking it shows
/// whether it is. If an index stays unknown, `extents` makes it real again.
pub fn decrypted(evidence: &Evidence, live: &Live) -> Vec<Choice> {
    let exposures = || evidence.graph.blocks().flat_map(|(_, block)| &block.body.exposures);
    let is_counted =
        |store: &&Exposure| store.touch == Touch::Store && !store.is_frame && evidence.is_control_like(store.address);
    let is_presumed = |range: &Range<u64>| {
        let plan = evidence.plan;
        plan.memory.overlaps(range, Class::Variable) && !plan.memory.overlaps(range, Class::Changing)
    };
    let ranges = exposures().filter(is_counted).filter_map(|store| extents::bounds(evidence, store, live));
    let ranges = ranges.filter(|range| evidence.plan.is_trusting && is_presumed(range));
    ranges.map(|range| (Lesson::Memory(range, Class::Constant), Reason::Rewritten)).collect()
}
