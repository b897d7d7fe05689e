//! Which terms a function uses, how often, and where each can first be computed.

use super::cfg::{Cfg, Link};
use crate::ir::{Exit, Facts, Flow, FlowBlock, Node, Op, Substitution, TermId, Terms, Value, mask};
use rustc_hash::{FxHashMap, FxHashSet};

/// Every value that a block reads, the inputs on its edges included.
pub fn uses(block: &FlowBlock) -> impl Iterator<Item = Value> {
    let inputs = block.exit.edges().into_iter().flat_map(|edge| &edge.inputs);
    let of_effects = block.effects.iter().flat_map(|effect| effect.action.operands());
    of_effects.chain(block.exit.value().into_iter().chain(inputs).copied())
}

/// Replaces each value that [`uses`] lists.
pub fn replace_uses(block: &mut FlowBlock, mut replace: impl FnMut(Value) -> Value) {
    let mut update = |value: &mut Value| *value = replace(*value);
    block.effects.iter_mut().flat_map(|effect| effect.action.operands_mut()).for_each(&mut update);
    block.exit.value_mut().into_iter().for_each(&mut update);
    block.exit.edges_mut().into_iter().flat_map(|edge| &mut edge.inputs).for_each(&mut update);
}

/// The symbols that a block defines.
pub fn definitions(block: &FlowBlock) -> impl Iterator<Item = Value> {
    block.phis.iter().chain(block.effects.iter().flat_map(|effect| effect.action.results())).copied()
}

/// Whether the node is a division that some operands make fault.
pub fn may_fault(terms: &Terms, node: &Node) -> bool {
    node.op.may_fault() && {
        let divisor = terms.facts(node[node.len() - 1]);
        let overflows = match node.op {
            Op::SDiv | Op::SRem => divisor.allows(mask(node.width)),
            Op::UDivWide | Op::URemWide => terms.facts(node[0]).max >= divisor.min,
            op => matches!(op, Op::SDivWide | Op::SRemWide),
        };
        divisor.allows(0) || overflows
    }
}

#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub uses: usize,
    /// The last block to define one of its symbols.
    pub home: usize,
    /// The last block to use it, directly or under another term.
    pub last_use: usize,
    /// A division under it may fault, so it must not run on a path that does not use it.
    pub is_guarded: bool,
}

/// A snapshot of a function whose blocks are in reverse post-order.
pub struct Census {
    /// Operands first.
    pub live: Vec<TermId>,
    entries: FxHashMap<TermId, Entry>,
}

impl Census {
    pub fn of(flow: &Flow) -> Census {
        let live = live_terms(flow);
        let mut census = Census { live: Vec::new(), entries: FxHashMap::default() };
        census.entries.reserve(live.len());
        for (home, block) in flow.blocks.iter().enumerate() {
            census.entries.extend(definitions(block).map(|symbol| (symbol.id(), Entry { home, ..Entry::default() })));
        }
        for &term in &live {
            let Some(node) = flow.terms.node(term) else { continue };
            let mut entry = Entry { is_guarded: may_fault(&flow.terms, node), ..Entry::default() };
            for operand in node.iter().map(|&operand| census.get(operand)) {
                entry.home = entry.home.max(operand.home);
                entry.is_guarded |= operand.is_guarded;
            }
            census.entries.insert(term, entry);
        }
        for (block, contents) in flow.blocks.iter().enumerate() {
            uses(contents).for_each(|value| census.note_use(value, block));
        }
        for &term in live.iter().rev() {
            if let Some(node) = flow.terms.node(term) {
                let block = census.entries[&term].last_use;
                node.iter().for_each(|&operand| census.note_use(operand, block));
            }
        }
        Census { live, ..census }
    }

    fn note_use(&mut self, value: Value, block: usize) {
        if let Some(term) = value.term() {
            let entry = self.entries.entry(term).or_default();
            (entry.uses, entry.last_use) = (entry.uses + 1, entry.last_use.max(block));
        }
    }

    /// The terms that nothing would use if these uses went away, up to `limit` of them.
    pub fn exclusive(&self, terms: &Terms, roots: impl IntoIterator<Item = Value>, limit: usize) -> Vec<TermId> {
        let (mut pending, mut found) = (Vec::from_iter(roots), Vec::new());
        let mut dropped: FxHashMap<TermId, usize> = FxHashMap::default();
        while let Some(value) = pending.pop().filter(|_| found.len() < limit) {
            if let Some(term) = value.term()
                && let Some(node) = terms.node(term)
                && *dropped.entry(term).and_modify(|count| *count += 1).or_insert(1) == self.get(value).uses
            {
                found.push(term);
                pending.extend(node.iter());
            }
        }
        found
    }

    /// Whether the value can be computed before `block`, on any path to it.
    pub fn is_available(&self, cfg: &Cfg, value: Value, block: usize) -> bool {
        let entry = self.get(value);
        entry.home != block && cfg.dominates(entry.home, block) && !entry.is_guarded
    }

    /// Only for a constant, or a value that the function used when the snapshot was taken.
    pub fn get(&self, value: Value) -> Entry {
        value.term().and_then(|term| self.entries.get(&term)).copied().unwrap_or_default()
    }
}

/// Every operand of a live term, and every value that a block reads.
pub fn all_uses<'a>(flow: &'a Flow, live: &'a [TermId]) -> impl Iterator<Item = Value> + 'a {
    let operands = live.iter().filter_map(|&term| flow.terms.node(term)).flat_map(|node| node.iter().copied());
    operands.chain(flow.blocks.iter().flat_map(uses))
}

pub fn live_terms(flow: &Flow) -> Vec<TermId> {
    flow.terms.cone(flow.blocks.iter().flat_map(uses))
}

/// About how many operations the finished function will have. Casts and plain jumps are free.
pub fn size(flow: &Flow) -> usize {
    let live = live_terms(flow);
    let operations = live.iter().filter_map(|&term| flow.terms.node(term)).filter(|node| !node.is_cast()).count();
    let sums: FxHashSet<Value> =
        all_uses(flow, &live).filter(|value| !value.is_constant() && value.offset() != 0).collect();
    let of_block = |block: &FlowBlock| {
        let exit = if matches!(block.exit, Exit::Jump(_)) { 0 } else { block.exit.edges().len().max(2) - 1 };
        block.phis.len() + block.effects.len() + exit
    };
    operations + sums.len() + flow.blocks.iter().map(of_block).sum::<usize>()
}

/// Applies a substitution to every use.
pub fn substitute(flow: &mut Flow, mut substitution: Substitution) {
    flow.replace_uses(|terms, value| substitution.apply(terms, value));
}

/// Replaces the phis of an edge's target by what the edge gives them.
pub fn entering(flow: &Flow, link: Link) -> Substitution {
    let (edge, mut substitution) = (link.edge(&flow.blocks), Substitution::default());
    flow.blocks[edge.target.0]
        .phis
        .iter()
        .zip(&edge.inputs)
        .for_each(|(&phi, &input)| substitution.replace(phi, input));
    substitution
}

/// A symbol that takes over from `old`, and so comes from the same x86 instruction.
pub fn successor(terms: &mut Terms, old: Value, facts: Facts) -> Value {
    terms.origin = terms.origin_of(old);
    terms.symbol(facts)
}
