//! Turns the parts of the image that functions refer to into objects, so that the output stands alone.
//!
//! Before, an address is a number like any other. Afterwards it is an object plus an offset wherever it is accessed
//! through, leaves the function, or meets a pointer from outside. `uses` lists those places, and `trace` follows each
//! down to its constants, asking `evidence` about the doubtful ones. `regions` gives them bounds.
//!
//! It is tempting to replace each such constant everywhere. But the other passes have relied on its bits, as when
//! they narrow a phi of addresses. So a number is never changed: `twins` computes it a second time from objects, and
//! only the places listed read that twin.

mod cuts;
mod declare;
mod evidence;
mod extents;
mod regions;
mod switches;
mod trace;
mod twins;
mod uses;

use crate::analysis::Mentions;
use crate::image::Image;
use crate::ir::Flow;
use crate::report::Assumption;
use evidence::Evidence;
use regions::Regions;
use trace::Tracer;

/// Blocks must be in reverse post-order. `mentions` is called only if some constant is in doubt.
pub fn run(flows: &mut [Flow], image: &Image, mentions: &dyn Fn() -> Mentions) -> Vec<Assumption> {
    let mut regions = Regions::new(image);
    let mut evidence = Evidence::new(image, mentions);
    flows.iter_mut().for_each(|flow| switches::split(flow, image, &evidence));
    flows.iter().for_each(|flow| regions.labels.extend(uses::jump_table_entries(flow)));
    let insides: Vec<_> = flows.iter().map(cuts::insides).collect();
    let mut tracers: Vec<Tracer> = flows.iter_mut().map(Tracer::new).collect();
    // What is certain comes first, because it is evidence for the rest.
    tracers.iter_mut().for_each(|tracer| tracer.trace_addresses(&mut regions, &mut evidence));
    tracers.iter_mut().for_each(|tracer| tracer.trace_words(&mut regions, &mut evidence));
    let has_thread_data = |flow: &Flow| flow.declarations.objects.iter().any(declare::is_thread_data);
    if let Some(template) = image.thread_template().filter(|_| tracers.iter().any(|it| has_thread_data(it.flow))) {
        regions.claim(template.initial.clone(), false, regions::Pointers::Relocated);
    }
    regions.join_ends();
    let catalog = declare::Catalog::new(&regions, tracers.iter().map(|tracer| &tracer.flow.declarations));
    for tracer in tracers {
        let objects = catalog.declare(tracer.flow, tracer.anchors.values().copied());
        twins::rewrite(tracer, &objects);
    }
    flows.iter_mut().zip(&insides).for_each(|(flow, before)| cuts::move_back(flow, before));
    evidence.guessed.append(&mut regions.guessed);
    regions.assumptions().chain(evidence.assumptions()).collect()
}
