//! The e-graph: the working graph's nodes as an `egg` language, with the builder's facts as its analysis.

mod extract;
mod reach;
mod saturate;

use super::graph::{Equalities, Graph, Id, Kind, Node, Table, ids};
use crate::ir::Facts;
use egg::DidMerge;

type EGraph = egg::EGraph<Node, Knowledge>;

impl egg::Language for Node {
    type Discriminant = Kind;

    fn discriminant(&self) -> Kind {
        self.kind
    }

    fn matches(&self, other: &Node) -> bool {
        (self.kind, self.width) == (other.kind, other.width)
    }

    fn children(&self) -> &[Id] {
        self
    }

    fn children_mut(&mut self) -> &mut [Id] {
        self
    }
}

/// What the analysis starts the next new class from.
#[derive(Default)]
struct Knowledge {
    symbol: Option<Facts>,
    origin: u64,
}

#[derive(Debug)]
struct Class {
    facts: Facts,
    origin: u64,
}

impl egg::Analysis<Node> for Knowledge {
    type Data = Class;

    fn make(egraph: &mut EGraph, node: &Node, _: Id) -> Class {
        let facts = egraph.analysis.symbol.take().unwrap_or_else(|| node.facts(|operand| egraph[operand].data.facts));
        Class { facts, origin: egraph.analysis.origin }
    }

    fn merge(&mut self, class: &mut Class, other: Class) -> DidMerge {
        let both = class.facts.intersect(other.facts).unwrap_or(class.facts);
        // Around a cycle a range could shrink by one for ever, so only new bits count as news.
        let [mine, theirs] = [class.facts, other.facts].map(|facts| facts.unknown_bits() != both.unknown_bits());
        class.facts = both;
        DidMerge(mine, theirs)
    }

    fn modify(egraph: &mut EGraph, id: Id) {
        let facts = egraph[id].data.facts;
        if let Some(bits) = facts.as_constant() {
            let constant = egraph.add(Node::constant(bits, facts.width));
            egraph.union(id, constant);
            egraph[id].nodes.retain(|node| matches!(node.kind, Kind::Constant(_)));
        }
    }
}

/// Adds `node` in one order of its operands.
fn add(egraph: &mut EGraph, node: Node) -> Id {
    let mut node = node.map(|operand| egraph.find(operand));
    if node.op().is_some_and(|op| op.is_commutative()) {
        node.sort_unstable();
    }
    egraph.add(node)
}

/// `egg` times this for its log, with a clock that takes milliseconds to calibrate. It is given one that stands still.
fn rebuild(egraph: &mut EGraph) {
    quanta::with_clock(&quanta::Clock::mock().0, || egraph.rebuild());
}

/// The cheapest graph found for the roots of `graph`, given `equalities` and that many `iterations` of the rules.
pub fn optimize(graph: &Graph, equalities: &Equalities, iterations: usize) -> Graph {
    let mut is_needed = Table::filled(false, graph.len());
    let sides = equalities.iter().flat_map(|&(a, b)| [a, b]);
    graph.roots.iter().copied().chain(sides).for_each(|id| is_needed[id] = true);
    for id in ids(graph.len()).rev() {
        if is_needed[id] {
            graph[id].iter().for_each(|&operand| is_needed[operand] = true);
        }
    }
    let (mut egraph, mut classes) = (EGraph::default(), Table::filled(Id::default(), graph.len()));
    for id in ids(graph.len()).filter(|&id| is_needed[id]) {
        let symbol = matches!(graph[id].kind, Kind::Symbol(_)).then_some(graph.facts[id]);
        egraph.analysis = Knowledge { symbol, origin: graph.origins[id] };
        classes[id] = add(&mut egraph, graph[id].map(|operand| classes[operand]));
    }
    for &(a, b) in equalities {
        egraph.union(classes[a], classes[b]);
    }
    rebuild(&mut egraph);
    saturate::run(&mut egraph, iterations);
    classes.0.iter_mut().for_each(|class| *class = egraph.find(*class));
    extract::cheapest(&egraph, graph, &classes)
}
