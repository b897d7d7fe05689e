//! From the explorer's floating graph to a small, scheduled function. Knows nothing of x86.
//!
//! Pure terms float until the last step, so no pass moves code: one that changes the graph only has to keep each
//! symbol's definition above its uses. Each pass expects the blocks in reverse post-order, as `tidy` leaves them.

mod cleanup;
mod control;
mod memory;
mod objects;
mod pipeline;
mod schedule;
mod support;
#[cfg(test)]
pub mod tests;
mod values;

use crate::analysis::Mentions;
use crate::image::Image;
use crate::ir::{Flow, Function, Module};
use crate::report::Assumption;
use cleanup::dead;
use pipeline::{inspect, optimise};
use schedule::{legal, place};
use values::addends;

#[cfg(test)]
pub fn finish(flow: Flow, image: &Image, mentions: &dyn Fn() -> Mentions) -> (Function, Vec<Assumption>) {
    let (mut module, assumptions) = finish_module(vec![flow], image, mentions);
    (module.functions.remove(0), assumptions)
}

/// Simplifies `flow`, and shows what it would come to.
pub fn draft(flow: &mut Flow, image: &Image, mentions: &dyn Fn() -> Mentions) -> Function {
    optimise(flow);
    place_all(vec![flow.clone()], image, mentions).0.functions.remove(0)
}

/// The finished functions, which share their globals, and what was taken on trust to make them stand alone.
/// `mentions` is called only if some constant is in doubt.
pub fn finish_module(
    mut flows: Vec<Flow>,
    image: &Image,
    mentions: &dyn Fn() -> Mentions,
) -> (Module, Vec<Assumption>) {
    flows.iter_mut().for_each(optimise);
    place_all(flows, image, mentions)
}

fn place_all(mut flows: Vec<Flow>, image: &Image, mentions: &dyn Fn() -> Mentions) -> (Module, Vec<Assumption>) {
    let assumptions = objects::run(&mut flows, image, mentions);
    let functions = flows.into_iter().map(|mut flow| {
        dead::run(&mut flow);
        addends::share_bases(&mut flow);
        inspect(&flow, "objects");
        legal::run(&mut flow);
        inspect(&flow, "legal");
        let function = place::run(flow);
        debug_assert_eq!(crate::ir::verify(&function).map_err(|error| error.to_string()), Ok(()), "{function}");
        function
    });
    (Module { functions: functions.collect() }, assumptions)
}
