//! Which terms a function uses, how often, and where each can first be computed.

use crate::ir::{Flow, FlowBlock, Node, Op, TermId, Terms, Value, mask};
use rustc_hash::FxHashMap;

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

/// The term of a value that is known not to be a constant, such as a phi.
pub fn id(symbol: Value) -> TermId {
    symbol.term().expect("a symbol is not a constant")
}

/// Whether the node is a division that some operands make fault.
pub fn may_fault(terms: &Terms, node: &Node) -> bool {
    node.op.may_fault() && {
        let divisor = terms.facts(node[node.len() - 1]);
        let overflows = matches!(node.op, Op::SDiv | Op::SRem) && divisor.allows(mask(node.width));
        divisor.allows(0) || overflows
    }
}

/// Whether the node only changes a value's width, which takes no operation.
pub fn is_cast(node: &Node) -> bool {
    matches!(node.op, Op::ZExt | Op::SExt | Op::Extract(0))
}

#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub uses: usize,
    /// The last block to define one of its symbols.
    pub home: usize,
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
        let live = flow.terms.cone(flow.blocks.iter().flat_map(uses));
        let mut census = Census { live: Vec::new(), entries: FxHashMap::default() };
        census.entries.reserve(live.len());
        for (home, block) in flow.blocks.iter().enumerate() {
            census.entries.extend(definitions(block).map(|symbol| (id(symbol), Entry { home, ..Entry::default() })));
        }
        for &term in &live {
            let Some(node) = flow.terms.node(term) else { continue };
            let mut entry = Entry { is_guarded: may_fault(&flow.terms, node), ..Entry::default() };
            for operand in node.iter().map(|&operand| census.count(operand)) {
                entry.home = entry.home.max(operand.home);
                entry.is_guarded |= operand.is_guarded;
            }
            census.entries.insert(term, entry);
        }
        for value in flow.blocks.iter().flat_map(uses) {
            census.count(value);
        }
        Census { live, ..census }
    }

    fn count(&mut self, value: Value) -> Entry {
        value.term().map_or(Entry::default(), |term| {
            let entry = self.entries.entry(term).or_default();
            entry.uses += 1;
            *entry
        })
    }

    /// Only for a constant, or a value that the function used when the snapshot was taken.
    pub fn get(&self, value: Value) -> Entry {
        value.term().and_then(|term| self.entries.get(&term)).copied().unwrap_or_default()
    }
}
