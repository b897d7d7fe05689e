//! Induction variables: one counter for those in step, and no loop where counting is all that it does.

use crate::analysis::Linear;
use crate::ir::{Exit, Flow, Op, Substitution, Terms, Value, inverse, mask};
use crate::passes::cleanup::phis::is_index;
use crate::passes::support::census::{Census, substitute};
use crate::passes::support::cfg::Cfg;
use rustc_hash::FxHashMap;

/// A phi that is `start + n * step` in round `n`.
#[derive(Clone, Copy)]
struct Counter {
    phi: Value,
    start: Value,
    step: Value,
}

/// Whether anything changed.
pub fn run(flow: &mut Flow) -> bool {
    let cfg = Cfg::of(flow);
    if cfg.loops() == 0 || !cfg.is_reducible {
        return false;
    }
    let (census, mut substitution, mut changed) = (Census::of(flow), Substitution::default(), false);
    for header in (0..flow.blocks.len()).filter(|&block| cfg.has_back_edge(block)) {
        let counters = counters(flow, &cfg, &census, header);
        flow.terms.origin = flow.blocks[header].origin;
        let values =
            close_loop(flow, &cfg, &census, header, &counters).unwrap_or_else(|| in_step(&mut flow.terms, &counters));
        // A value may hold the phi of an outer loop, or of an earlier one, that has just been replaced.
        let values: Vec<_> =
            values.into_iter().map(|(phi, value)| (phi, substitution.apply(&mut flow.terms, value))).collect();
        changed |= !values.is_empty();
        values.into_iter().for_each(|(phi, value)| substitution.replace(phi, value));
    }
    if changed {
        substitute(flow, substitution);
    }
    changed
}

fn counters(flow: &mut Flow, cfg: &Cfg, census: &Census, header: usize) -> Vec<Counter> {
    let counter = |(position, &phi): (usize, &Value)| {
        let only_input = |is_back: bool| {
            let links = cfg.predecessors[header].iter().filter(|link| (link.from >= header) == is_back);
            let mut inputs = links.map(|link| link.edge(&flow.blocks).inputs[position]);
            inputs.next().filter(|&first| inputs.all(|input| input == first) && !census.get(first).is_guarded)
        };
        let (start, next) = (only_input(false)?, Linear::of(&flow.terms, only_input(true)?));
        let step = next.has_base(phi).then(|| next.without(phi))?;
        let is_invariant = step.parts.iter().all(|&(part, _)| census.get(part).home < header);
        (is_invariant && phi.width() > 1).then(|| Counter { phi, start, step: step.build(&mut flow.terms) })
    };
    flow.blocks[header].phis.iter().enumerate().filter_map(counter).collect()
}

/// A counter with the step of one that starts at a small constant is that one plus an invariant.
fn in_step(terms: &mut Terms, counters: &[Counter]) -> Vec<(Value, Value)> {
    let mut leaders: FxHashMap<Value, Counter> = FxHashMap::default();
    counters.iter().filter(|counter| is_index(counter.start)).for_each(|&c| _ = leaders.entry(c.step).or_insert(c));
    let follow = |counter: &Counter| {
        let leader = leaders.get(&counter.step).filter(|leader| leader.phi != counter.phi)?;
        Some((counter.phi, terms.add(counter.start, leader.phi).plus(leader.start.offset().wrapping_neg())))
    };
    counters.iter().filter_map(follow).collect()
}

/// Removes a loop of one block that has no effect, provably ends, and leaves only counters. Gives their last values.
fn close_loop(
    flow: &mut Flow,
    cfg: &Cfg,
    census: &Census,
    header: usize,
    counters: &[Counter],
) -> Option<Vec<(Value, Value)>> {
    let block = &flow.blocks[header];
    let Exit::Branch { condition, taken, not_taken } = &block.exit else { return None };
    let stays_if_set = taken.target.0 == header;
    let (back, out) = if stays_if_set { (taken, not_taken) } else { (not_taken, taken) };
    let is_alone = back.target.0 == header && out.target.0 != header && cfg.back_edges(header).count() == 1;
    (is_alone && block.effects.is_empty() && counters.len() == block.phis.len() && !census.get(*condition).is_guarded)
        .then_some(())?;
    let (terms, out) = (&mut flow.terms, out.clone());
    let test =
        *terms.node(condition.term().filter(|_| condition.offset() == 0)?).filter(|node| node.op.is_comparison())?;
    let side = usize::from(census.get(test[0]).home < header);
    let counter = counters.iter().find(|counter| counter.phi == test[side].base())?;
    let (first, bound) = (counter.start.plus(test[side].offset()), test[1 - side]);
    (census.get(bound).home < header).then_some(())?;
    let rounds = rounds(terms, test.op, side, stays_if_set, [first, bound], counter.step.as_constant()?)?;
    flow.blocks[header].exit = Exit::Jump(out);
    let last = |counter: &Counter| {
        let rounds = terms.resize(rounds, counter.phi.width());
        let distance = terms.mul(rounds, counter.step);
        (counter.phi, terms.add(counter.start, distance))
    };
    Some(counters.iter().map(last).collect())
}

/// How often the back edge is taken, when operand `side` of the test starts at `first` and moves by `step`.
fn rounds(
    terms: &mut Terms,
    op: Op,
    side: usize,
    stays_if_set: bool,
    [first, bound]: [Value; 2],
    step: u64,
) -> Option<Value> {
    let all = mask(first.width());
    let distance = terms.sub(bound, first);
    if op == Op::Eq {
        // An odd step meets every value.
        return (!stays_if_set && step % 2 == 1).then(|| terms.mul(distance, distance.like(inverse(step))));
    }
    let rises = (side == 0) == stays_if_set;
    (matches!(op, Op::Ult | Op::Slt) && step == if rises { 1 } else { all }).then_some(())?;
    let mut count = if rises { distance } else { terms.neg(distance) };
    if !stays_if_set {
        // The loop goes one past its bound, and never ends if there is nothing past it.
        let sign = if op == Op::Slt { all - (all >> 1) } else { 0 };
        (!terms.facts(bound).allows(sign ^ if rises { all } else { 0 })).then_some(())?;
        count = count.plus(1);
    }
    let test = if side == 0 { terms.binary(op, first, bound) } else { terms.binary(op, bound, first) };
    let (if_set, if_clear) = if stays_if_set { (count, count.like(0)) } else { (count.like(0), count) };
    Some(terms.select(test, if_set, if_clear))
}
