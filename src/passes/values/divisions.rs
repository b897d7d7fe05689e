//! Undoes a compiler's short cuts for division: a remainder that is multiplied out, and the half-width instruction
//! that it takes when both operands fit.

use crate::analysis::ranges::{Known, Place};
use crate::ir::{Flow, Op, Substitution, Value, mask};
use crate::passes::support::census::{Census, live_terms, replace_uses, substitute};
use crate::passes::support::cfg::{Cfg, Link};
use rustc_hash::FxHashMap;

struct ShortCut {
    /// Of the wide division.
    operands: [Value; 2],
    wide: Value,
    narrow: Value,
}

/// Whether there was one.
pub fn find_remainders(flow: &mut Flow) -> bool {
    let live = live_terms(flow);
    let found = crate::simplify::remainders(&mut flow.terms, &live);
    (!found.is_empty()).then(|| substitute(flow, found.into_iter().collect())).is_some()
}

/// Makes each narrow division its wide twin where the branches above say that they agree. Whether there was one.
pub fn run(flow: &mut Flow) -> bool {
    let (census, terms) = (Census::of(flow), &mut flow.terms);
    let mut by_block: FxHashMap<usize, Vec<ShortCut>> = FxHashMap::default();
    for &term in &census.live {
        let Some(&node) = terms.node(term).filter(|node| node.width >= 16) else { continue };
        let op = match node.op {
            Op::UDiv | Op::SDiv => Op::UDiv,
            Op::URem | Op::SRem => Op::URem,
            _ => continue,
        };
        let (operands, wide) = ([node[0], node[1]], terms.value(term));
        terms.origin = terms.origin_of(wide);
        let [a, b] = operands.map(|operand| terms.extract(operand, 0, node.width / 2));
        let narrow = terms.binary(op, a, b);
        let (entry, twin) = (census.get(narrow), census.get(wide));
        if terms.as_op(narrow, op).is_some() && entry.uses > 0 && entry.home == twin.home {
            by_block.entry(entry.last_use).or_default().push(ShortCut { operands, wide, narrow });
        }
    }
    if by_block.is_empty() {
        return false;
    }
    let (cfg, mut changed) = (Cfg::of(flow), false);
    Known::default().walk(flow, &cfg, |known, flow, place| {
        let (Place::Block(block) | Place::Edge(Link { from: block, .. })) = place;
        let (terms, mut substitution) = (&mut flow.terms, Substitution::default());
        for &ShortCut { operands, wide, narrow } in by_block.get(&block).into_iter().flatten() {
            if operands.iter().all(|&operand| known.facts(terms, operand).max <= mask(narrow.width())) {
                substitution.replace(terms.resize(narrow, wide.width()), wide);
                substitution.replace(narrow, terms.extract(wide, 0, narrow.width()));
            }
        }
        let mut update = |old: Value| {
            let new = substitution.apply(terms, old);
            changed |= new != old;
            new
        };
        match place {
            Place::Block(_) => replace_uses(&mut flow.blocks[block], update),
            Place::Edge(link) => link.edge_mut(&mut flow.blocks).inputs.iter_mut().for_each(|it| *it = update(*it)),
        }
    });
    changed
}
