//! From the explorer's floating graph to a small, scheduled function. Knows nothing of x86.

mod census;
mod cfg;
mod dead;
mod globals;
mod legal;
mod phis;
mod place;
mod regions;
mod tidy;

use crate::image::Image;
use crate::ir::{Flow, Function};
use crate::report::Assumption;
use crate::simplify::{self, Effort};

/// Passes feed each other, but little is left to find after this many rounds.
const ROUNDS: usize = 8;

/// The finished function, and what was taken on trust to make it stand alone.
pub fn finish(mut flow: Flow, image: &Image) -> (Function, Vec<Assumption>) {
    cfg::order(&mut flow);
    clean(&mut flow);
    simplify_terms(&mut flow);
    clean(&mut flow);
    let assumptions = globals::run(&mut flow, image);
    dead::run(&mut flow);
    legal::run(&mut flow);
    (place::run(flow), assumptions)
}

/// The passes that only ever remove things.
fn clean(flow: &mut Flow) {
    for _ in 0..ROUNDS {
        let changed = dead::run(flow) | phis::run(flow);
        if !(tidy::run(flow) | changed) {
            break;
        }
    }
}

fn simplify_terms(flow: &mut Flow) {
    let roots: Vec<_> = flow.blocks.iter().flat_map(census::uses).collect();
    let mut simpler = simplify::terms(&mut flow.terms, &roots, Effort::Full).into_iter();
    flow.replace_uses(|_, value| simpler.next().unwrap_or(value));
}
