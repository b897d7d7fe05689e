//! Changes whose worth shows only after clean-up: make one, measure, and take it back unless the function shrank.

use crate::ir::Flow;
use crate::passes::support::census::size;
use crate::passes::support::cfg::{self, Cfg};

/// An attempt costs the function's size. These bound the total, which keeps time linear.
const ALLOWANCE: usize = 30_000;
const ATTEMPTS_AT_ANY_SIZE: usize = 8;

#[derive(Default)]
pub struct Attempts {
    budget: usize,
}

impl Attempts {
    pub fn new(flow: &Flow) -> Attempts {
        Attempts { budget: ALLOWANCE + ATTEMPTS_AT_ANY_SIZE * size(flow) }
    }

    /// Keeps the first of the `candidates` that pays, then asks for new ones, until none does. Whether any was kept.
    ///
    /// `change` says how many loops it may add.
    pub fn run<C>(
        &mut self,
        flow: &mut Flow,
        candidates: impl Fn(&mut Flow) -> Vec<C>,
        change: impl Fn(&mut Flow, &C) -> Option<usize>,
    ) -> bool {
        let (mut changed, mut failed) = (false, 0);
        'search: while self.budget > 0 {
            let mut candidates = candidates(flow);
            if candidates.is_empty() {
                break;
            }
            // Those that failed before a success most likely fail again, so they go last.
            let count = candidates.len();
            candidates.rotate_left(failed % count);
            let (before, cfg) = (size(flow), Cfg::of(flow));
            for candidate in &candidates {
                let Some(left) = self.budget.checked_sub(before) else { break };
                self.budget = left;
                let saved = flow.blocks.clone();
                if let Some(more_loops) = change(flow, candidate) {
                    cfg::order(flow);
                    crate::passes::pipeline::clean(flow);
                    let after = Cfg::of(flow);
                    let is_shaped =
                        after.loops() <= cfg.loops() + more_loops && (after.is_reducible || !cfg.is_reducible);
                    if is_shaped && (after.loops() < cfg.loops() || size(flow) < before) {
                        changed = true;
                        continue 'search;
                    }
                }
                flow.blocks = saved;
                failed += 1;
            }
            break;
        }
        changed
    }
}
