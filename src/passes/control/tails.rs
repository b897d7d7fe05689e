//! Merges code that several paths have in common: the ends of arms, and a loop's peeled first round.
//!
//! Where two tails differ only in their operands, the merged one takes those from new phis (anti-unification).

use super::attempts::Attempts;
use crate::ir::{Action, BlockId, Edge, Effect, Exit, Facts, Flow, FlowBlock, Node, TermId, Terms, Value};
use crate::passes::support::census::{Census, replace_uses, successor, uses};
use crate::passes::support::cfg;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// Longer tails are merged a part at a time.
const MOST_TERMS: usize = 512;
const MOST_CONSTANT_PHIS: usize = 2;
/// How many later blocks of a group each block is paired with.
const PARTNERS: usize = 3;

/// Whether anything changed.
pub fn run(flow: &mut Flow, attempts: &mut Attempts) -> bool {
    attempts.run(flow, candidates, merge)
}

/// Gives all returns one block, so that what leads up to them can be merged.
pub fn unify_returns(flow: &mut Flow) {
    let returns: Vec<usize> =
        (0..flow.blocks.len()).filter(|&n| matches!(flow.blocks[n].exit, Exit::Return(_))).collect();
    let [first, _, ..] = returns[..] else { return };
    let origin = flow.blocks[first].origin;
    flow.terms.origin = origin;
    let result = flow.blocks[first].exit.value().map(|value| flow.terms.symbol(Facts::unknown(value.width())));
    let target = cfg::add_block(flow, Vec::from_iter(result), Exit::Return(result), origin);
    for block in returns {
        let exit = &mut flow.blocks[block].exit;
        *exit = Exit::Jump(Edge { target, inputs: Vec::from_iter(exit.value().copied()) });
    }
}

/// Equal for effects that differ at most in their values.
pub fn shape(effect: &Effect) -> (usize, Vec<u8>) {
    let kind = match effect.action {
        Action::Load { .. } => 0,
        Action::Store { .. } => 1,
        Action::Call { callee, .. } => 2 + callee.0,
    };
    (kind, effect.action.operands().iter().chain(effect.action.results()).map(|value| value.width()).collect())
}

/// Two blocks that leave for the same places, and how many of their last effects to merge.
type Candidate = ([usize; 2], usize);

fn candidates(flow: &mut Flow) -> Vec<Candidate> {
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (block, contents) in flow.blocks.iter().enumerate() {
        let mut targets = cfg::targets(contents);
        targets.sort_unstable();
        let last = contents.effects.last().filter(|_| targets.len() == 1).map(shape);
        if targets.len() > 1 || last.is_some() {
            groups.entry((targets, last)).or_default().push(block);
        }
    }
    let mut found = Vec::new();
    for ((_, last), group) in groups.iter().rev() {
        for (index, &first) in group.iter().enumerate() {
            for &second in group[index + 1..].iter().take(PARTNERS) {
                let shapes = |block: usize| flow.blocks[block].effects.iter().rev().map(shape);
                let most = shapes(first).zip(shapes(second)).take_while(|(a, b)| a == b).count();
                let least = usize::from(last.is_some());
                found.push(([first, second], least));
                found.extend((most > least).then_some(([first, second], most)));
            }
        }
    }
    found
}

/// Builds the values of a merged tail from those of two.
struct Unifier<'a> {
    terms: &'a mut Terms,
    /// The terms that go away with each tail. One that stays would be computed twice if it were opened.
    own: [FxHashSet<TermId>; 2],
    /// The results of each tail's effects, and the terms over them, which cannot be inputs to it.
    inner: [FxHashSet<TermId>; 2],
    merged: FxHashMap<[Value; 2], Value>,
    /// Each new phi, with its input from each tail.
    phis: Vec<(Value, [Value; 2])>,
}

impl Unifier<'_> {
    fn is_in(sets: &[FxHashSet<TermId>; 2], pair: [Value; 2]) -> [bool; 2] {
        [0, 1].map(|side| pair[side].term().is_some_and(|term| sets[side].contains(&term)))
    }

    /// The pair less the addend that they can share, and that addend.
    fn bases([a, b]: [Value; 2]) -> ([Value; 2], u64) {
        let addend = if a.is_constant() { b.offset() } else { a.offset() };
        let is_shared = a.is_constant() != b.is_constant() || (!a.is_constant() && a.offset() == b.offset());
        if is_shared { ([a, b].map(|value| value.plus(addend.wrapping_neg())), addend) } else { ([a, b], 0) }
    }

    /// The two nodes, with operands lined up, if the pair is to be merged below its top.
    fn opened(&self, pair: [Value; 2]) -> Option<[Node; 2]> {
        let [a, b] = pair.map(|value| self.terms.node(value.term().filter(|_| value.offset() == 0)?).copied());
        let (a, mut b) = (a?, b?);
        let must = Unifier::is_in(&self.inner, pair).contains(&true);
        let may = must || Unifier::is_in(&self.own, pair) == [true; 2];
        let likeness = |x: Value, y: Value| {
            let op = |value: Value| value.term().map(|term| self.terms.node(term).map(|node| node.op));
            4 * usize::from(x == y || self.merged.contains_key(&Unifier::bases([x, y]).0)) + usize::from(op(x) == op(y))
        };
        if a.op == b.op
            && a.op.is_commutative()
            && likeness(a[0], b[1]) + likeness(a[1], b[0]) > likeness(a[0], b[0]) + likeness(a[1], b[1])
        {
            b = Node::new(b.op, b.width, &[b[1], b[0]]);
        }
        (may && a.op == b.op && a.iter().zip(b.iter()).all(|(x, y)| x.width() == y.width())).then_some([a, b])
    }

    fn finished(&self, pair: [Value; 2]) -> Option<Value> {
        let (bases, addend) = Unifier::bases(pair);
        let is_same = pair[0] == pair[1] && Unifier::is_in(&self.inner, pair) == [false; 2];
        if is_same { Some(pair[0]) } else { self.merged.get(&bases).map(|merged| merged.plus(addend)) }
    }

    fn unify(&mut self, root: [Value; 2]) -> Option<Value> {
        let mut pending = vec![root];
        while let Some(&pair) = pending.last() {
            (self.merged.len() < MOST_TERMS).then_some(())?;
            if self.finished(pair).is_some() {
                pending.pop();
                continue;
            }
            let (bases, addend) = Unifier::bases(pair);
            let merged = if let Some([a, b]) = self.opened(bases) {
                let operands: Result<Vec<Value>, _> =
                    a.iter().zip(b.iter()).map(|(&x, &y)| self.finished([x, y]).ok_or([x, y])).collect();
                let Ok(operands) = operands.inspect_err(|&missing| pending.push(missing)) else { continue };
                self.terms.origin = self.terms.origin_of(bases[1]);
                self.terms.apply(a.op, a.width, &operands)
            } else {
                (Unifier::is_in(&self.inner, pair) == [false; 2]).then_some(())?;
                // A constant beside a sum starts a counter, which should stay as it is written.
                let has_constant = pair.iter().any(|value| value.is_constant());
                let phi = successor(self.terms, pair[0].max(pair[1]), Facts::unknown(pair[0].width()));
                self.phis.push((phi, if has_constant { pair } else { bases }));
                phi.plus(if has_constant { addend.wrapping_neg() } else { 0 })
            };
            self.merged.insert(bases, merged);
        }
        self.finished(root)
    }
}

fn merge(flow: &mut Flow, &(blocks, count): &Candidate) -> Option<usize> {
    let census = Census::of(flow);
    let [first, mut second] = blocks.map(|block| {
        let FlowBlock { effects, exit, origin, .. } = &flow.blocks[block];
        FlowBlock {
            phis: Vec::new(),
            effects: effects[effects.len() - count..].to_vec(),
            exit: exit.clone(),
            origin: *origin,
        }
    });
    let is_crossed = cfg::targets(&first) != cfg::targets(&second);
    if let (Exit::Branch { condition, taken, not_taken }, true) = (&mut second.exit, is_crossed) {
        *condition = flow.terms.not(*condition);
        std::mem::swap(taken, not_taken);
    }
    let outline = |tail: &FlowBlock| tail.exit.clone().map(Value::width, |edge| edge.target);
    (outline(&first) == outline(&second)).then_some(())?;
    let results =
        |tail: &FlowBlock| tail.effects.iter().flat_map(|effect| effect.action.results()).copied().collect::<Vec<_>>();
    let tails = [&first, &second];
    // Only a peeled round dominates its twin, and only its results can be read beyond it.
    results(&first).iter().all(|&result| census.get(result).last_use <= blocks[0]).then_some(())?;
    let own = tails.map(|tail| census.exclusive(&flow.terms, uses(tail), MOST_TERMS).into_iter().collect());
    let inner = tails.map(|tail| {
        let mut inner: FxHashSet<TermId> = results(tail).into_iter().filter_map(Value::term).collect();
        for &term in &census.live {
            let is_inner = |operand: &Value| operand.term().is_some_and(|term| inner.contains(&term));
            inner.extend(flow.terms.node(term).is_some_and(|node| node.iter().any(is_inner)).then_some(term));
        }
        inner
    });
    let mut unifier = Unifier { terms: &mut flow.terms, own, inner, merged: FxHashMap::default(), phis: Vec::new() };
    let mut tail = second.clone();
    let mut pairs = results(&first).into_iter().zip(results(&second));
    for result in tail.effects.iter_mut().flat_map(|effect| effect.action.results_mut()) {
        // The old symbol's facts may hold of its own tail alone.
        *result = successor(unifier.terms, *result, Facts::unknown(result.width()));
        unifier.merged.extend(pairs.next().map(|(a, b)| ([a, b], *result)));
    }
    let values: Vec<Value> =
        uses(&first).zip(uses(&second)).map(|(a, b)| unifier.unify([a, b])).collect::<Option<_>>()?;
    let mut values = values.into_iter();
    replace_uses(&mut tail, |value| values.next().unwrap_or(value));
    tail.phis = unifier.phis.iter().map(|&(phi, _)| phi).collect();
    // A branch on a phi of two tests saves an operation and hides both.
    (!matches!(tail.exit, Exit::Branch { condition, .. } if tail.phis.contains(&condition))).then_some(())?;
    // Two messages that are put out a letter at a time are no better as one with a phi for each letter.
    let onward = uses(&first).zip(uses(&second)).filter(|&(a, b)| a != b && a.is_constant() && b.is_constant());
    let calls = first.effects.iter().any(|effect| matches!(effect.action, Action::Call { .. }));
    (!calls || onward.count() <= MOST_CONSTANT_PHIS).then_some(())?;
    let target = BlockId(flow.blocks.len());
    for (side, block) in blocks.into_iter().enumerate() {
        let block = &mut flow.blocks[block];
        block.effects.truncate(block.effects.len() - count);
        block.exit = Exit::Jump(Edge { target, inputs: unifier.phis.iter().map(|(_, inputs)| inputs[side]).collect() });
    }
    flow.blocks.push(tail);
    Some(0)
}
