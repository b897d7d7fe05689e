//! Gives each phi the width of the variable that it stands for, not that of the register or bytes that held it.

use crate::ir::{Facts, Flow, Op, Substitution, TermId, Terms, Value, demanded_bits, mask};
use crate::passes::schedule::legal::container;
use crate::passes::support::census::{live_terms, substitute, successor};
use crate::passes::support::cfg;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

/// Each phi's block, and its input on every edge.
fn phi_inputs(flow: &Flow) -> FxHashMap<TermId, (usize, Vec<Value>)> {
    let mut found = FxHashMap::default();
    for (block, links) in cfg::predecessors(&flow.blocks).into_iter().enumerate() {
        for (position, &phi) in flow.blocks[block].phis.iter().enumerate() {
            found
                .insert(phi.id(), (block, links.iter().map(|link| link.edge(&flow.blocks).inputs[position]).collect()));
        }
    }
    found
}

/// The bits of each term that can reach an effect or an exit.
fn demands(flow: &Flow, phis: &FxHashMap<TermId, (usize, Vec<Value>)>) -> FxHashMap<TermId, u64> {
    let (mut demanded, mut pending) = (FxHashMap::<TermId, u64>::default(), BTreeSet::new());
    let mut asked: Vec<(Value, u64)> = Vec::new();
    for block in &flow.blocks {
        let roots = block.effects.iter().flat_map(|effect| effect.action.operands()).chain(block.exit.value().copied());
        asked.extend(roots.map(|value| (value, mask(value.width()))));
    }
    loop {
        for (value, bits) in asked.drain(..) {
            let Some(term) = value.term() else { continue };
            let bits = if value.offset() == 0 { bits } else { crate::ir::smear(bits) };
            let all = demanded.entry(term).or_default();
            // Whole bytes at a time, or a rotation in a loop would go round once for each bit.
            let is_regrown = *all != 0 && phis.contains_key(&term);
            if bits & !*all != 0 {
                *all |=
                    if is_regrown { mask(container(64 - bits.leading_zeros() as u8).min(value.width())) } else { bits };
                pending.insert(term);
            }
        }
        let Some(term) = pending.pop_last() else { return demanded };
        let wanted = demanded[&term];
        if let Some(node) = flow.terms.node(term) {
            // Only constants can be relied on: the bits of anything else may be about to change.
            let certain =
                |value: &Value| value.as_constant().map_or(Facts::unknown(value.width()), |_| flow.terms.facts(*value));
            let facts: Vec<Facts> = node.iter().map(certain).collect();
            asked.extend(
                (0..node.len()).map(|index| (node[index], demanded_bits(node.op, node.width, wanted, &facts, index))),
            );
        } else if let Some((_, inputs)) = phis.get(&term) {
            asked.extend(inputs.iter().map(|&input| (input, wanted)));
        }
    }
}

/// For each phi, the width that all its inputs are zero-extended from.
fn source_widths(terms: &Terms, phis: &FxHashMap<TermId, (usize, Vec<Value>)>) -> FxHashMap<TermId, u8> {
    let (mut widths, mut users) = (FxHashMap::default(), FxHashMap::<TermId, Vec<TermId>>::default());
    let (mut pending, mut constants) = (Vec::new(), FxHashSet::default());
    for (&phi, (_, inputs)) in phis {
        widths.insert(phi, 1);
        for &input in inputs {
            match (input.as_constant(), terms.as_op(input, Op::ZExt)) {
                (Some(bits), _) => pending.push((phi, container((64 - bits.leading_zeros() as u8).max(1)))),
                (_, Some(node)) => pending.push((phi, container(node[0].width()))),
                _ if input.offset() == 0 && phis.contains_key(&input.id()) => {
                    users.entry(input.id()).or_default().push(phi)
                }
                _ => pending.push((phi, input.width())),
            }
        }
        constants.extend(inputs.iter().all(|input| input.is_constant()).then_some(phi));
    }
    // A choice of small constants says nothing of the variable's width, unless it is a truth value.
    pending
        .iter_mut()
        .filter(|(phi, width)| *width > 1 && constants.contains(phi))
        .for_each(|(_, width)| *width = (*width).max(32));
    while let Some((phi, width)) = pending.pop() {
        if widths[&phi] < width {
            widths.insert(phi, width);
            pending.extend(users.get(&phi).into_iter().flatten().map(|&user| (user, width)));
        }
    }
    widths
}

/// Cuts each phi down to the bits that are read and can be set. Whether any was cut.
pub fn narrow(flow: &mut Flow) -> bool {
    let phis = phi_inputs(flow);
    if phis.is_empty() {
        return false;
    }
    let (demanded, sources) = (demands(flow, &phis), source_widths(&flow.terms, &phis));
    let wanted = |phi: Value| demanded.get(&phi.id()).copied().unwrap_or(0);
    let slice = |phi: Value| {
        let bits = (wanted(phi) & mask(sources[&phi.id()])).max(1);
        let low = bits.trailing_zeros() as u8 & if bits.is_power_of_two() { !0 } else { !7 };
        let width = container(64 - bits.leading_zeros() as u8 - low);
        if width < phi.width() && low + width <= phi.width() { (low, width) } else { (0, phi.width()) }
    };
    if flow.blocks.iter().flat_map(|block| &block.phis).all(|&phi| slice(phi).1 == phi.width()) {
        return false;
    }
    let (mut substitution, mut slices) = (Substitution::default(), vec![Vec::new(); flow.blocks.len()]);
    for (block, slices) in flow.blocks.iter_mut().zip(&mut slices) {
        for phi in &mut block.phis {
            let (low, width) = slice(*phi);
            slices.push((low, width));
            // Bits that nothing reads may change, so what was known of them no longer holds.
            if width < phi.width() || wanted(*phi) != mask(width) {
                let narrow = successor(&mut flow.terms, *phi, Facts::unknown(width));
                let raised = if low == 0 { narrow } else { flow.terms.concat(narrow, Value::constant(0, low)) };
                substitution.replace(*phi, flow.terms.resize(raised, phi.width()));
                *phi = narrow;
            }
        }
    }
    substitute(flow, substitution);
    for edge in flow.blocks.iter_mut().flat_map(|block| block.exit.edges_mut()) {
        for (input, &(low, width)) in edge.inputs.iter_mut().zip(&slices[edge.target.0]) {
            flow.terms.origin = flow.terms.origin_of(*input);
            *input = flow.terms.extract(*input, low, width);
        }
    }
    true
}

/// The pieces of a join, highest first.
fn pieces(terms: &Terms, value: Value) -> Vec<Value> {
    let (mut pending, mut found) = (vec![value], Vec::new());
    while let Some(value) = pending.pop() {
        match terms.as_op(value, Op::Concat) {
            Some(node) => pending.extend([node[1], node[0]]),
            None => found.push(value),
        }
    }
    found
}

/// Makes one phi of those that are read side by side, if they also arrive so. Whether there were any.
pub fn join(flow: &mut Flow) -> bool {
    let mut phis = phi_inputs(flow);
    let predecessors = cfg::predecessors(&flow.blocks);
    let is_join = |term: &TermId| flow.terms.node(*term).is_some_and(|node| node.op == Op::Concat);
    // The widest go first, and a new phi's inputs are joins of earlier phis in turn.
    let mut pending: BTreeMap<(u8, TermId), Value> = BTreeMap::new();
    let entry = |value: Value| ((value.width(), value.id()), value);
    pending.extend(live_terms(flow).into_iter().filter(is_join).map(|term| entry(flow.terms.value(term))));
    let (mut substitution, mut changed) = (Substitution::default(), false);
    while let Some((_, value)) = pending.pop_last() {
        let block_of = |piece: &Value| Some(phis.get(&piece.term().filter(|_| piece.offset() == 0)?)?.0);
        let all = pieces(&flow.terms, value);
        let runs = all.chunk_by(|a, b| block_of(a) == block_of(b)).filter(|run| run.len() > 1);
        let runs: Vec<(usize, &[Value])> = runs.filter_map(|run| Some((block_of(&run[0])?, run))).collect();
        for (block, run) in runs {
            let is_free =
                |(index, piece): (usize, &Value)| phis.contains_key(&piece.id()) && !run[..index].contains(piece);
            if !run.iter().enumerate().all(is_free) {
                continue;
            }
            let terms = &mut flow.terms;
            terms.origin = terms.origin_of(value);
            let joined = |edge: usize| {
                run.iter().rev().map(|&piece| phis[&piece.id()].1[edge]).reduce(|low, high| terms.concat(high, low))
            };
            let inputs: Vec<Value> = (0..predecessors[block].len()).filter_map(joined).collect();
            let is_whole = |&input: &Value| {
                let parts = pieces(terms, input);
                parts.len() < run.len()
                    || parts.iter().all(|part| part.term().is_some_and(|term| phis.contains_key(&term)))
            };
            if !inputs.iter().filter(|input| !input.is_constant()).any(is_whole) && !inputs.iter().all(is_whole) {
                continue;
            }
            let (whole, mut low) = (terms.symbol(Facts::unknown(inputs[0].width())), 0);
            for &piece in run.iter().rev() {
                substitution.replace(piece, terms.extract(whole, low, piece.width()));
                phis.remove(&piece.id());
                low += piece.width();
            }
            pending.extend(inputs.iter().copied().filter(|&input| terms.as_op(input, Op::Concat).is_some()).map(entry));
            flow.blocks[block].phis.push(whole);
            predecessors[block]
                .iter()
                .zip(inputs)
                .for_each(|(link, input)| link.edge_mut(&mut flow.blocks).inputs.push(input));
            changed = true;
        }
    }
    substitute(flow, substitution);
    changed
}
