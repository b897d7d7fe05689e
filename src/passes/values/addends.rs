//! Moves constants out of addresses and through phis, to where they take the fewest additions.

use crate::analysis::Linear;
use crate::ir::{Action, Flow, Op, Scalar, Substitution, TermId, Terms, Value, signed};
use crate::passes::cleanup::phis::is_index;
use crate::passes::support::census::{all_uses, live_terms, substitute, successor};
use crate::passes::support::cfg;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// A phi with more distinct addends around it than this gains little from any one shift.
const MOST_ADDENDS: usize = 8;

fn addresses(flow: &mut Flow) -> (&mut Terms, Vec<&mut Value>) {
    let actions = flow.blocks.iter_mut().flat_map(|block| &mut block.effects).map(|effect| &mut effect.action);
    let addresses = actions.filter_map(|action| match action {
        Action::Load { address, .. } | Action::Store { address, .. } => Some(address),
        Action::Call { .. } => None,
    });
    (&mut flow.terms, addresses.collect())
}

/// Gives addresses that differ by a constant one base, and puts a pointer at the top of the sum that it is in.
pub fn share_bases(flow: &mut Flow) {
    let parameters = flow.parameters.iter().zip(&flow.declarations.parameters);
    let declared = parameters.filter(|(_, parameter)| parameter.scalar == Scalar::Pointer).map(|(&symbol, _)| symbol);
    let pointers: BTreeSet<Value> = declared.chain(flow.objects.iter().copied()).collect();
    let (terms, addresses) = addresses(flow);
    let mut groups: BTreeMap<_, Vec<(&mut Value, Linear)>> = BTreeMap::new();
    for address in addresses {
        let form = Linear::of(terms, *address);
        groups.entry(form.parts.clone()).or_default().push((address, form));
    }
    for (parts, group) in groups {
        let (spelling, form) = (group[0].0.base(), group[0].1.clone());
        let pointer =
            parts.iter().find(|&&(part, stride)| stride == 1 && pointers.contains(&part)).map(|&(part, _)| part);
        let is_plain = pointer.is_none_or(|pointer| is_added_to(terms, spelling, pointer));
        if is_plain && group.iter().all(|(address, _)| address.base() == spelling) {
            continue;
        }
        terms.origin = terms.origin_of(spelling);
        let base = match pointer {
            Some(pointer) => {
                let offset = form.without(pointer).build(terms);
                terms.add(pointer, offset.base())
            }
            None => form.build(terms).base(),
        };
        // Building may fold a part into a constant, so the addend is measured afresh.
        let built = Linear::of(terms, base);
        if built.parts == parts {
            group
                .into_iter()
                .for_each(|(address, form)| *address = base.plus(form.constant.wrapping_sub(built.constant)));
        }
    }
}

/// `value` extended to `width`, with its constant as an addend even where it was narrowed or set with `or`.
pub fn as_sum(terms: &mut Terms, value: Value, width: u8) -> Value {
    let inner = terms.as_op(value.base(), Op::ZExt).filter(|_| value.width() == width).map(|node| node[0]);
    let (mut rest, mut constant) = inner.map_or((value, 0), |inner| (inner, value.offset()));
    if rest.width() == width || terms.facts(rest).min >= rest.offset() {
        (rest, constant) = (rest.base(), constant.wrapping_add(rest.offset()));
    }
    if let Some(node) = terms.as_op(rest, Op::Or).or(terms.as_op(rest, Op::Xor))
        && let Some(bits) = node[1].as_constant()
        && terms.facts(node[0]).zeros & bits == bits
    {
        (rest, constant) = (node[0], constant.wrapping_add(bits));
    }
    terms.resize(rest, width).plus(constant)
}

/// Whether `sum` is `pointer` with things added to it or taken from it.
fn is_added_to(terms: &Terms, sum: Value, pointer: Value) -> bool {
    let mut pending = vec![sum];
    for _ in 0..MOST_ADDENDS * MOST_ADDENDS {
        let Some(value) = pending.pop() else { break };
        match value.term().and_then(|term| terms.node(term)) {
            _ if value.base() == pointer => return true,
            Some(node) if node.op == Op::Add => pending.extend(node.iter()),
            Some(node) if node.op == Op::Sub => pending.push(node[0]),
            _ => {}
        }
    }
    false
}

/// Shifts each phi by the constant that leaves the fewest additions around it. Whether any was shifted.
pub fn recentre_phis(flow: &mut Flow) -> bool {
    // An equation with a constant absorbs any addend.
    let is_counted =
        |&term: &TermId| flow.terms.node(term).is_none_or(|node| node.op != Op::Eq || !node[1].is_constant());
    let counted: Vec<TermId> = live_terms(flow).into_iter().filter(is_counted).collect();
    let mut reads: FxHashMap<Value, BTreeMap<u64, usize>> = FxHashMap::default();
    all_uses(flow, &counted)
        .for_each(|value| *reads.entry(value.base()).or_default().entry(value.offset()).or_default() += 1);
    let (mut substitution, mut changed) = (Substitution::default(), false);
    for (block, links) in cfg::predecessors(&flow.blocks).iter().enumerate() {
        for position in 0..flow.blocks[block].phis.len() {
            let phi = flow.blocks[block].phis[position];
            let mut inputs: BTreeMap<Value, usize> = BTreeMap::new();
            links.iter().for_each(|link| *inputs.entry(link.edge(&flow.blocks).inputs[position]).or_default() += 1);
            let Some(shift) = best_shift(phi, &inputs, &reads) else { continue };
            let facts = flow.terms.facts(phi.plus(shift));
            let shifted = successor(&mut flow.terms, phi, facts);
            substitution.replace(phi, shifted.plus(shift.wrapping_neg()));
            flow.blocks[block].phis[position] = shifted;
            for link in links {
                let input = &mut link.edge_mut(&mut flow.blocks).inputs[position];
                *input = input.plus(shift);
            }
            // A neighbour's counts are stale now, so it waits for the next round.
            inputs.keys().for_each(|input| drop(reads.remove(&input.base())));
            reads.remove(&phi);
            changed = true;
        }
    }
    if changed {
        substitute(flow, substitution);
    }
    changed
}

/// `inputs` and `reads` count how often each value is an input of the phi, and how often it is used at all.
fn best_shift(
    phi: Value,
    inputs: &BTreeMap<Value, usize>,
    reads: &FxHashMap<Value, BTreeMap<u64, usize>>,
) -> Option<u64> {
    let own = reads.get(&phi).filter(|own| own.len() + inputs.len() <= MOST_ADDENDS && phi.width() > 1)?;
    let variable = || inputs.keys().filter(|input| !input.is_constant());
    let mut other_uses = Vec::new();
    for base in variable().map(|input| input.base()).chain([phi]) {
        let counts = reads.get(&base)?.iter().take(MOST_ADDENDS).map(|(&addend, count)| (base.plus(addend), count));
        other_uses.extend(counts.filter(|(value, count)| inputs.get(value) != Some(count)).map(|(value, _)| value));
    }
    let cost = |shift: u64| {
        let values = other_uses.iter().copied().chain(variable().map(|input| input.plus(shift)));
        let values = values.map(|value| value.plus(if value.base() == phi { shift.wrapping_neg() } else { 0 }));
        values.filter(|value| value.offset() != 0).collect::<BTreeSet<Value>>().len()
    };
    let shifts = own.keys().copied().chain(variable().map(|input| input.offset().wrapping_neg()));
    // An address must stay in its object, and an index that serves two objects must not become an address in one.
    let is_large = |bits: u64| !is_index(phi.like(bits));
    let is_address = inputs.keys().any(|input| input.as_constant().is_some_and(is_large));
    let is_shared = own.keys().filter(|&&addend| is_large(addend)).count() > 1;
    let is_safe = |&shift: &u64| !(is_address && signed(shift, phi.width()) < 0 || is_shared && is_large(shift));
    shifts
        .filter(is_safe)
        .map(|shift| (cost(shift), shift))
        .min()
        .filter(|&(least, _)| least < cost(0))
        .map(|(_, shift)| shift)
}
