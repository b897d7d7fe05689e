//! Applies the rules until nothing changes or a limit is reached.
//!
//! `egg`'s own patterns know neither widths nor commutativity, so matching is done here.

use super::{EGraph, add, rebuild};
use crate::effort::{self, Work};
use crate::ir::Facts;
use crate::simplify::graph::{Id, Kind, Node, Table};
use crate::simplify::rules::{self, Pattern, Rule, Step, VARIABLES, kind_bit};

/// The e-graph may grow to this many times its first size, plus the slack.
const GROWTH: usize = 3;
const SLACK: usize = 300;
/// How many nodes one rule may look at from one place.
const VISITS: u32 = 64;

type Bindings = [Option<Id>; VARIABLES];

pub fn run(egraph: &mut EGraph, iterations: usize) {
    let limit = egraph.nodes().len() * GROWTH + SLACK;
    for _ in 0..iterations {
        let (size, mut is_changed) = (egraph.nodes().len(), false);
        for (class, rule, bindings) in search(egraph) {
            if egraph.nodes().len() < limit
                && let Some(result) = apply(egraph, class, rule, &bindings)
            {
                is_changed |= egraph.union(class, result);
            }
        }
        rebuild(egraph);
        if egraph.nodes().len() >= limit || !is_changed && egraph.nodes().len() == size {
            break;
        }
    }
}

fn search(egraph: &EGraph) -> Vec<(Id, &'static Rule, Bindings)> {
    effort::spend(Work::MatchedNode, egraph.nodes().len());
    let mut kinds = Table::filled(0, egraph.nodes().len());
    for class in egraph.classes() {
        kinds[class.id] = class.nodes.iter().fold(0, |bits, node| bits | kind_bit(node.kind));
    }
    let mut matcher = Matcher { egraph, goals: Vec::new(), bindings: [None; VARIABLES], found: Vec::new(), visits: 0 };
    let mut matches = Vec::new();
    for class in egraph.classes() {
        for node in &class.nodes {
            let Some(op) = node.op() else { continue };
            let has = [0, 1, 2].map(|index| node.get(index).map_or(0, |&operand| kinds[operand]));
            for rule in rules::starting_with(op) {
                let fits = |order: [usize; 3]| (0..3).all(|index| rule.needs[index] & !has[order[index]] == 0);
                if let Pattern::Op(_, operands) = &rule.from
                    && (fits([0, 1, 2]) || op.is_commutative() && fits([1, 0, 2]))
                {
                    matcher.visits = VISITS;
                    matcher.operands(operands, node);
                    matches.extend(matcher.found.drain(..).map(|bindings| (class.id, rule, bindings)));
                }
            }
        }
    }
    matches
}

struct Matcher<'a> {
    egraph: &'a EGraph,
    /// What is still to match.
    goals: Vec<(&'static Pattern, Id)>,
    bindings: Bindings,
    found: Vec<Bindings>,
    visits: u32,
}

impl Matcher<'_> {
    fn operands(&mut self, patterns: &'static [Pattern], node: &Node) {
        let depth = self.goals.len();
        self.goals.extend(patterns.iter().zip(node.iter().copied()));
        self.next();
        if node.op().is_some_and(|op| op.is_commutative()) && node[0] != node[1] {
            (self.goals[depth].1, self.goals[depth + 1].1) = (node[1], node[0]);
            self.next();
        }
        self.goals.truncate(depth);
    }

    /// Finds every way to meet the goals, and leaves them as they were.
    fn next(&mut self) {
        let Some((pattern, id)) = self.goals.pop() else { return self.found.push(self.bindings) };
        let class = &self.egraph[id];
        let facts = &class.data.facts;
        match pattern {
            Pattern::Variable { is_constant: true, .. } if facts.as_constant().is_none() => {}
            &Pattern::Variable { index, .. } if self.bindings[index].is_none_or(|bound| bound == id) => {
                let before = self.bindings[index].replace(id);
                self.next();
                self.bindings[index] = before;
            }
            Pattern::Literal(literal) if facts.as_constant() == Some(literal.bits(facts.width)) => self.next(),
            Pattern::Op(op, operands) => {
                for node in class.nodes.iter().filter(|node| node.kind == Kind::Op(*op)) {
                    if self.visits > 0 {
                        self.visits -= 1;
                        self.operands(operands, node);
                    }
                }
            }
            _ => {}
        }
        self.goals.push((pattern, id));
    }
}

/// Adds the right side of `rule`, if its widths agree and the facts prove its condition.
fn apply(egraph: &mut EGraph, class: Id, rule: &Rule, bindings: &Bindings) -> Option<Id> {
    let bound = bindings.map(|id| id.unwrap_or(class));
    let facts = bound.map(|id| egraph[id].data.facts);
    let widths = facts.map(|facts| facts.width);
    if let Some(condition) = &rule.condition {
        let verdict = condition.build(1, &widths, &mut |step| match step {
            Step::Variable(index) => facts[index],
            Step::Constant(bits, width) => Facts::constant(bits, width),
            Step::Op(op, width, operands) => Facts::of(op, width, operands),
        });
        verdict.filter(|verdict| verdict.min == 1)?;
    }
    let (width, origin) = (egraph[class].data.facts.width, egraph[class].data.origin);
    egraph.analysis.origin = origin;
    rule.to.build(width, &widths, &mut |step| match step {
        Step::Variable(index) => bound[index],
        Step::Constant(bits, width) => egraph.add(Node::constant(bits, width)),
        Step::Op(op, width, operands) => {
            let node = Node::new(op, width, operands);
            let folded = node.facts(|operand| egraph[operand].data.facts).as_constant();
            add(egraph, folded.map_or(node, |bits| Node::constant(bits, width)))
        }
    })
}
