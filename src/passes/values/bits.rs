//! Folds a bit that is the same for all inputs, though nothing in its spelling says so, as in `x << (x & 63) & 1`.

use super::opaque::{is_impossible, top};
use crate::ir::{Flow, Substitution, TermId, Terms, Value};
use crate::passes::support::census::{live_terms, substitute};
use rustc_hash::{FxHashMap, FxHashSet};

/// A bit that is honestly random passes this many samples once in thirty thousand, and the prover then refutes it.
const SAMPLES: usize = 16;

/// Whether anything changed. `asked` holds the terms that were looked at already.
pub fn run(flow: &mut Flow, asked: &mut FxHashSet<TermId>) -> bool {
    let (mut substitution, mut changed) = (Substitution::default(), false);
    for term in live_terms(flow) {
        let (terms, value) = (&flow.terms, flow.terms.value(term));
        let unknown = terms.facts(value).unknown_bits();
        if unknown.count_ones() == 1
            && terms.node(term).is_some_and(|node| !node.op.is_comparison())
            && asked.insert(term)
            && let Some(bits) = usual_value(terms, value)
            && is_impossible(terms, &[(value, bits ^ unknown)])
        {
            substitution.replace(value, value.like(bits));
            changed = true;
        }
    }
    if changed {
        substitute(flow, substitution);
    }
    changed
}

/// What the value is on every sample, with the terms beyond its top taken as inputs.
fn usual_value(terms: &Terms, root: Value) -> Option<u64> {
    let (mut near, has_sharing) = top(terms, root);
    // An equation is nearly always false and seldom always so. Branches on those are for `opaque`.
    let is_plain =
        |&term: &TermId| terms.node(term).is_none_or(|node| !node.op.is_comparison() && !node.op.is_opaque());
    if !has_sharing || !near.iter().all(is_plain) {
        return None;
    }
    near.sort_unstable();
    let mut random = fastrand::Rng::with_seed(0);
    let mut sample = || {
        let mut known: FxHashMap<TermId, u64> = FxHashMap::default();
        for &term in &near {
            let Some(node) = terms.node(term) else { continue };
            let bits = node.fold(|operand| {
                let facts = terms.facts(operand.base());
                let input = || random.u64(..) & facts.unknown_bits() | facts.ones;
                let base = operand.term().map_or(0, |term| *known.entry(term).or_insert_with(input));
                operand.like(base).plus(operand.offset()).offset()
            });
            known.insert(term, bits);
        }
        known[&root.id()]
    };
    let first = sample();
    (terms.facts(root).allows(first) && (1..SAMPLES).all(|_| sample() == first)).then_some(first)
}
