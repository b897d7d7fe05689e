//! The known bits and range of each phi, by abstract interpretation with widening to thresholds.

use super::{Known, Place};
use crate::analysis::Cfg;
use crate::ir::{Facts, Flow, TermId, Value, mask};
use rustc_hash::FxHashMap;

/// After this many sweeps a phi that still grows is given up, and after twice as many they all are.
const SWEEPS: usize = 8;

/// The facts of each phi. `residents` lists, for each block, the terms that can first be computed there, operands first.
pub fn phi_facts(flow: &mut Flow, cfg: &Cfg, residents: &[Vec<TermId>]) -> Option<FxHashMap<TermId, Facts>> {
    let mut thresholds: FxHashMap<Value, Vec<u64>> = FxHashMap::default();
    for node in residents.iter().flatten().filter_map(|&term| flow.terms.node(term)) {
        for (own, other) in
            node.op.is_comparison().then(|| [(node[0], node[1]), (node[1], node[0])]).into_iter().flatten()
        {
            let bound = own.like(flow.terms.facts(other).max.wrapping_sub(own.offset()));
            let near = [u64::MAX, 0, 1].map(|distance| bound.plus(distance).offset());
            thresholds.entry(uncast(flow, own.base())).or_default().extend(near);
        }
    }
    // What came round back edges in earlier sweeps, widened.
    let (mut carried, mut known) = (FxHashMap::<TermId, Facts>::default(), Known::default());
    for sweep in 0..2 * SWEEPS {
        let (mut arriving, mut returning) = (carried.clone(), FxHashMap::default());
        known.walk(flow, cfg, |known, flow, place| match place {
            Place::Block(block) => {
                for &phi in &flow.blocks[block].phis {
                    let own = flow.terms.facts(phi);
                    known.everywhere.insert(
                        phi.id(),
                        arriving.get(&phi.id()).and_then(|facts| facts.intersect(own)).unwrap_or(own),
                    );
                }
                for &term in &residents[block] {
                    let facts =
                        flow.terms.node(term).map(|node| node.facts(|operand| known.general(&flow.terms, operand)));
                    known.everywhere.extend(facts.map(|facts| (term, facts)));
                }
            }
            Place::Edge(link) => {
                let edge = link.edge(&flow.blocks);
                let heard = if edge.target.0 > link.from { &mut arriving } else { &mut returning };
                for (&phi, &input) in flow.blocks[edge.target.0].phis.iter().zip(&edge.inputs) {
                    let facts = known.facts(&flow.terms, input);
                    heard.entry(phi.id()).and_modify(|all| *all = all.union(facts)).or_insert(facts);
                }
            }
        });
        let mut is_stable = true;
        for (term, facts) in returning {
            let (phi, assumed) = (flow.terms.value(term), arriving[&term]);
            if assumed.union(facts) != assumed {
                let ends = thresholds.get(&phi).map_or(&[][..], Vec::as_slice);
                carried.insert(
                    term,
                    if sweep < SWEEPS { widened(assumed, facts, ends) } else { Facts::unknown(phi.width()) },
                );
                is_stable = false;
            }
        }
        if is_stable {
            return Some(arriving);
        }
    }
    None
}

/// A comparison of a narrowed or widened phi bounds the phi too.
fn uncast(flow: &Flow, value: Value) -> Value {
    let cast = value.term().and_then(|term| flow.terms.node(term)).filter(|node| node.is_cast());
    cast.map_or(value, |node| node[0].base())
}

/// Facts that cover both, with each end that moved pushed on to the next threshold.
fn widened(old: Facts, new: Facts, thresholds: &[u64]) -> Facts {
    let (both, width) = (old.union(new), old.width);
    let natural = [0, 1, mask(8), mask(31), mask(32), mask(width) >> 1, mask(width)];
    let ends = || thresholds.iter().copied().chain(natural).filter(|&end| end <= mask(width));
    let min = if both.min < old.min { ends().filter(|&end| end <= both.min).max().unwrap_or(0) } else { both.min };
    let max =
        if both.max > old.max { ends().filter(|&end| end >= both.max).min().unwrap_or(both.max) } else { both.max };
    // High bits would give way one sweep at a time; the range speaks for them.
    let low = !(u64::MAX << both.unknown_bits().trailing_zeros().min(63));
    Facts::range(min, max, width)
        .intersect(Facts::bits(both.zeros & low, both.ones & low, width))
        .unwrap_or(Facts::unknown(width))
}
