//! Moves a computation that ends every path into a join to after it: `phi(f(a), f(b))` becomes `f(phi(a, b))`.
//!
//! The inputs are taken apart in step to guess `a` and `b`, the *hole*. A guess counts only if `f`, read off the first
//! input, gives back all the others.

use crate::ir::{Facts, Flow, Node, Substitution, TermId, Terms, Value};
use crate::passes::support::census::{Census, substitute, successor};
use crate::passes::support::cfg::Cfg;
use rustc_hash::{FxHashMap, FxHashSet};

/// A longer computation is moved a part at a time.
const MOST_TERMS: usize = 32;
const MOST_GUESSES: usize = 16;

/// `root` as a function of `hole`.
struct Context {
    root: Value,
    hole: Value,
    /// The terms between the two, operands first.
    between: Vec<TermId>,
}

/// Whether there was such a phi.
pub fn run(flow: &mut Flow) -> bool {
    let (cfg, census) = (Cfg::of(flow), Census::of(flow));
    let (mut substitution, mut changed) = (Substitution::default(), false);
    for (block, links) in cfg.predecessors.iter().enumerate() {
        let is_invariant = |value| census.is_available(&cfg, value, block);
        for position in 0..flow.blocks[block].phis.len() {
            let (terms, phi) = (&mut flow.terms, flow.blocks[block].phis[position]);
            let inputs: Vec<Value> = links.iter().map(|link| link.edge(&flow.blocks).inputs[position]).collect();
            // A term that something else needs would stay where it is, and be computed again.
            let own: FxHashSet<TermId> =
                census.exclusive(terms, inputs.iter().copied(), MOST_TERMS * inputs.len()).into_iter().collect();
            let found = guesses(terms, &own, &inputs).into_iter().filter_map(|holes| {
                let context = Context::of(terms, &own, inputs[0], holes[0], is_invariant)?;
                let fits = holes.iter().zip(&inputs).all(|(&hole, &input)| context.fill(terms, hole) == input);
                fits.then_some((context, holes))
            });
            let Some((context, holes)) = found.max_by_key(|(context, _)| context.between.len()) else { continue };
            let narrow = successor(terms, phi, Facts::unknown(holes[0].width()));
            let value = context.fill(terms, narrow);
            let value = substitution.apply(terms, value);
            substitution.replace(phi, value);
            flow.blocks[block].phis[position] = narrow;
            links.iter().zip(holes).for_each(|(link, hole)| link.edge_mut(&mut flow.blocks).inputs[position] = hole);
            changed = true;
        }
    }
    if changed {
        substitute(flow, substitution);
    }
    changed
}

/// The values that stand at one place under every input, and are not all the same.
fn guesses(terms: &Terms, own: &FxHashSet<TermId>, inputs: &[Value]) -> Vec<Vec<Value>> {
    let node = |value: &Value| terms.node(value.term().filter(|term| own.contains(term))?).copied();
    let (mut found, mut next) = (vec![inputs.to_vec()], 0);
    while next < found.len() && found.len() <= MOST_GUESSES {
        if let Some(nodes) = found[next].iter().map(node).collect::<Option<Vec<Node>>>()
            && let Some(nodes) = nodes.iter().map(|&node| lined_up(terms, &nodes[0], node)).collect::<Option<Vec<_>>>()
        {
            for index in 0..nodes[0].len() {
                let operands: Vec<Value> = nodes.iter().map(|node| node[index]).collect();
                if operands.iter().any(|&operand| operand != operands[0]) && !found.contains(&operands) {
                    found.push(operands);
                }
            }
        }
        next += 1;
    }
    found.split_off(1)
}

/// `node` with each operand where its like is in `model`, if it is the same operation.
fn lined_up(terms: &Terms, model: &Node, mut node: Node) -> Option<Node> {
    let op = |value: Value| {
        value.term().map(|term| terms.node(term).map(|node| (node.op, node[node.len() - 1].as_constant())))
    };
    let likeness = |a: Value, b: Value| 4 * usize::from(a == b) + usize::from(op(a) == op(b));
    (model.op == node.op && !node.op.may_fault()).then_some(())?;
    if node.op.is_commutative()
        && likeness(model[0], node[1]) + likeness(model[1], node[0])
            > likeness(model[0], node[0]) + likeness(model[1], node[1])
    {
        node = Node::new(node.op, node.width, &[node[1], node[0]]);
    }
    model.iter().zip(node.iter()).all(|(a, b)| a.width() == b.width()).then_some(node)
}

impl Context {
    /// `None` unless all that `root` reads, besides the hole, is at hand after the join.
    fn of(
        terms: &Terms,
        own: &FxHashSet<TermId>,
        root: Value,
        hole: Value,
        is_invariant: impl Fn(Value) -> bool,
    ) -> Option<Context> {
        let (mut pending, mut between) = (vec![root], Vec::new());
        while let Some(value) = pending.pop() {
            let Some(term) = value.term().filter(|&term| Some(term) != hole.term() && !between.contains(&term)) else {
                continue;
            };
            match terms.node(term).filter(|node| own.contains(&term) && !node.op.may_fault()) {
                Some(node) => pending.extend(node.iter()),
                None if is_invariant(value) => continue,
                None => return None,
            }
            (between.len() < MOST_TERMS).then(|| between.push(term))?;
        }
        between.sort_unstable();
        let computes = between.iter().filter_map(|&term| terms.node(term)).any(|node| !node.is_cast());
        computes.then_some(Context { root, hole, between })
    }

    fn fill(&self, terms: &mut Terms, filling: Value) -> Value {
        let mut built: FxHashMap<TermId, Value> = FxHashMap::default();
        built.extend(self.hole.term().map(|term| (term, filling.plus(self.hole.offset().wrapping_neg()))));
        let new = |built: &FxHashMap<TermId, Value>, value: Value| match value.term() {
            None if value == self.hole => filling,
            term => term.and_then(|term| built.get(&term)).map_or(value, |base| base.plus(value.offset())),
        };
        for &term in &self.between {
            let Some(node) = terms.node(term).map(|node| node.map(|operand| new(&built, operand))) else { continue };
            terms.origin = terms.origin_of(terms.value(term));
            built.insert(term, terms.apply(node.op, node.width, &node));
        }
        new(&built, self.root)
    }
}
