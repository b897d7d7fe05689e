//! Moving terms into a [`Graph`] and back. Large inputs go a window at a time, which keeps time linear.

use super::graph::{Graph, Id, Kind, Table, ids};
use crate::ir::{self, Op, TermId, Terms, Value};
use rustc_hash::FxHashMap;

/// Terms copied into a graph. What they use from outside it is a symbol there.
#[derive(Default)]
pub struct Window {
    pub graph: Graph,
    /// What each of the graph's symbols stands for.
    pub inputs: Vec<Value>,
    copies: FxHashMap<TermId, Id>,
    /// What earlier windows made of the values that they delivered.
    simplified: FxHashMap<Value, Value>,
}

impl Window {
    /// The node for `value`. A term that was not added becomes a symbol.
    fn value(&mut self, terms: &Terms, value: Value) -> Id {
        let value = *self.simplified.get(&value).unwrap_or(&value);
        let Some(term) = value.term() else { return self.graph.constant(value.offset(), value.width()) };
        let base = *self.copies.entry(term).or_insert_with(|| {
            self.inputs.push(value.base());
            self.graph.symbol(self.inputs.len() as u32 - 1, terms.facts(value.base()))
        });
        if value.offset() == 0 { base } else { self.graph.with_constant(Op::Add, base, value.offset()) }
    }

    /// Copies `term`, unless it is a symbol.
    fn add(&mut self, terms: &Terms, term: TermId) {
        let Some(node) = terms.node(term) else { return };
        self.graph.origin = terms.origin_of(terms.value(term));
        let mut operands = [Id::default(); 3];
        operands.iter_mut().zip(node.iter()).for_each(|(slot, &operand)| *slot = self.value(terms, operand));
        let copy = self.graph.apply(node.op, node.width, &operands[..node.len()]);
        // The builder knows more of a minimum than its operands say.
        let own = self.graph.facts[copy];
        self.graph.facts[copy] = own.intersect(terms.facts(terms.value(term))).unwrap_or(own);
        self.copies.insert(term, copy);
    }

    /// `cone` has operands first.
    pub fn of(terms: &Terms, cone: &[TermId]) -> Window {
        let mut window = Window::default();
        cone.iter().for_each(|&term| window.add(terms, term));
        window
    }

    pub fn copy_of(&self, term: TermId) -> Option<Id> {
        self.copies.get(&term).copied()
    }

    /// The oldest value that a node is the copy of.
    pub fn original(&self, terms: &Terms, id: Id) -> Option<Value> {
        let term = |id| self.copies.iter().filter(|&(_, &copy)| copy == id).map(|(&term, _)| terms.value(term)).min();
        term(id)
            .or_else(|| self.graph.by_constant(id, Op::Add).and_then(|(base, addend)| Some(term(base)?.plus(addend))))
    }

    /// All of `roots`, down to their symbols.
    pub fn whole(terms: &Terms, roots: &[Value]) -> Window {
        let mut window = Window::of(terms, &terms.cone(roots.iter().copied()));
        window.graph.roots = roots.iter().map(|&root| window.value(terms, root)).collect();
        window
    }
}

/// `roots` after `improve` has had each window of at most `size` terms, and how many windows there were.
pub fn each(terms: &mut Terms, roots: &[Value], size: usize, improve: impl Fn(Graph) -> Graph) -> (Vec<Value>, usize) {
    let mut cone = terms.cone(roots.iter().copied());
    cone.retain(|&term| terms.node(term).is_some());
    // The values that each window must deliver. Their addends go in too, since they may cancel.
    let mut wanted = vec![Vec::new(); cone.len().div_ceil(size)];
    let window_of = |value: Value| Some(cone.binary_search(&value.term()?).ok()? / size);
    let imported = cone.chunks(size).skip(1).flat_map(|chunk| {
        let operands = chunk.iter().filter_map(|&term| terms.node(term)).flat_map(|node| node.iter());
        operands.filter(|operand| operand.term() < Some(chunk[0]))
    });
    for &value in imported.chain(roots) {
        if let Some(index) = window_of(value) {
            wanted[index].push(value);
        }
    }
    let mut simplified = FxHashMap::default();
    for (chunk, wanted) in cone.chunks(size).zip(&mut wanted) {
        wanted.sort_unstable();
        wanted.dedup();
        let mut window = Window { simplified, ..Window::default() };
        chunk.iter().for_each(|&term| window.add(terms, term));
        window.graph.roots = wanted.iter().map(|&value| window.value(terms, value)).collect();
        let results = export(&improve(window.graph), &window.inputs, terms);
        simplified = window.simplified;
        simplified.extend(wanted.iter().copied().zip(results));
    }
    (roots.iter().map(|root| *simplified.get(root).unwrap_or(root)).collect(), wanted.len())
}

/// The roots of `graph` as terms, with `inputs` for its symbols.
fn export(graph: &Graph, inputs: &[Value], terms: &mut Terms) -> Vec<Value> {
    let (origin, uses) = (terms.origin, graph.uses());
    let mut values = Table::filled(Value::ABSENT, graph.len());
    for id in ids(graph.len()).filter(|&id| uses[id] > 0) {
        let node = graph[id];
        values[id] = match node.kind {
            Kind::Constant(bits) => Value::constant(bits, node.width),
            Kind::Symbol(number) => inputs[number as usize],
            Kind::Op(Op::Add) if let Some(addend) = graph.as_constant(node[1]) => values[node[0]].plus(addend),
            Kind::Op(op) => {
                let mut operands = [0, 1, 2].map(|index| node.get(index).map_or(Value::ABSENT, |&id| values[id]));
                // The builder's order, so that a term that did not change is the term it was.
                if op.is_commutative() && !operands[1].is_constant() && operands[0] > operands[1] {
                    operands.swap(0, 1);
                }
                terms.origin = graph.origins[id];
                terms.verbatim(ir::Node::new(op, node.width, &operands[..node.len()]))
            }
        };
    }
    terms.origin = origin;
    graph.roots.iter().map(|&root| values[root]).collect()
}
