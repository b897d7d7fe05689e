//! Asks the prover whether a branch can go both ways. Unproved means kept.

use crate::analysis::ranges::{Known, Place};
use crate::ir::{Exit, Facts, Flow, Node, Op, TermId, Terms, Value};
use crate::passes::support::cfg::Cfg;
use crate::simplify::{Answer, solve};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

/// A question holds this many terms of each condition. Below them a term is anything that its facts allow.
const TERMS: usize = 40;
/// How many of the nearest branches above may take part.
const GUARDS: usize = 4;
const CONFLICTS: u64 = 200;
/// How many low bits of a product are kept. Opaque predicates rest on these, and the rest only slow the prover.
const PRODUCT_BITS: u8 = 8;
/// A product by a constant with no more set bits than this is a few additions.
const SPARSE: u32 = 3;

/// The questions that were asked already, and had no proof.
#[derive(Default)]
pub struct Unproved(FxHashSet<Vec<(Value, u64)>>);

/// Whether anything changed.
pub fn run(flow: &mut Flow, unproved: &mut Unproved) -> bool {
    let (cfg, mut changed) = (Cfg::of(flow), false);
    Known::default().walk(flow, &cfg, |known, flow, place| {
        let Place::Block(block) = place else { return };
        let Exit::Branch { condition, .. } = &mut flow.blocks[block].exit else { return };
        let (own, has_sharing) = top(&flow.terms, *condition);
        let is_related = |(guard, _): &(Value, u64)| top(&flow.terms, *guard).0.iter().any(|term| own.contains(term));
        let mut question: Vec<(Value, u64)> =
            known.guards.iter().rev().take(GUARDS).copied().filter(is_related).collect();
        // A tree over distinct unknowns has no identity to find, beyond what its facts show.
        if !has_sharing && question.is_empty() {
            return;
        }
        for outcome in [0, 1] {
            question.push((*condition, outcome));
            if !unproved.0.contains(&question) && is_impossible(&flow.terms, &question) {
                (*condition, changed) = (condition.like(1 - outcome), true);
                return;
            }
            unproved.0.insert(question.clone());
            question.pop();
        }
    });
    changed
}

/// The terms nearest to `root`, and whether any of them is reached twice.
pub(super) fn top(terms: &Terms, root: Value) -> (Vec<TermId>, bool) {
    let (mut pending, mut found, mut has_sharing) = (VecDeque::from_iter(root.term()), Vec::new(), false);
    while let Some(term) = pending.pop_front().filter(|_| found.len() < TERMS) {
        if found.contains(&term) {
            has_sharing = true;
        } else {
            found.push(term);
            pending
                .extend(terms.node(term).into_iter().flat_map(|node| node.iter().filter_map(|operand| operand.term())));
        }
    }
    (found, has_sharing)
}

/// Whether it is proved that the values never all have these bits.
pub(super) fn is_impossible(terms: &Terms, equations: &[(Value, u64)]) -> bool {
    let mut opened: Vec<TermId> = equations.iter().flat_map(|&(value, _)| top(terms, value).0).collect();
    opened.sort_unstable();
    opened.dedup();
    let (mut copy, mut copies) = (Terms::default(), FxHashMap::<TermId, Value>::default());
    let copy_of = |copy: &mut Terms, copies: &mut FxHashMap<TermId, Value>, value: Value| match value.term() {
        Some(term) => copies.entry(term).or_insert_with(|| copy.symbol(terms.facts(value.base()))).plus(value.offset()),
        None => value,
    };
    for (term, node) in opened.into_iter().filter_map(|term| Some((term, terms.node(term)?))) {
        let node = node.map(|operand| copy_of(&mut copy, &mut copies, operand));
        copies.insert(term, loosened(&mut copy, node, terms.facts(terms.value(term))));
    }
    let conditions = equations.iter().map(|&(value, bits)| {
        let value = copy_of(&mut copy, &mut copies, value);
        copy.equal(value, value.like(bits))
    });
    let conditions: Vec<Value> = conditions.collect();
    matches!(solve(&copy, &conditions, CONFLICTS), Answer::Never)
}

/// A value that can be whatever the node can, without the circuits that no small budget gets through.
fn loosened(copy: &mut Terms, node: Node, facts: Facts) -> Value {
    let set_bits = node[node.len() - 1].as_constant().map_or(u32::MAX, u64::count_ones);
    match node.op {
        _ if node.width <= PRODUCT_BITS => copy.verbatim(node),
        Op::Mul if set_bits > SPARSE => {
            let [a, b] = [node[0], node[1]].map(|factor| copy.extract(factor, 0, PRODUCT_BITS));
            let high = Facts::of(Op::Extract(PRODUCT_BITS), node.width - PRODUCT_BITS, &[facts]);
            let (high, low) = (copy.symbol(high), copy.mul(a, b));
            copy.concat(high, low)
        }
        op if matches!(op, Op::UMulHigh | Op::SMulHigh) || (op.may_fault() && set_bits > 1) => copy.symbol(facts),
        _ => copy.verbatim(node),
    }
}
