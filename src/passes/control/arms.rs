//! Sinks a branch below whatever both its arms do alike. Where they are alike throughout, the branch is gone.
//!
//! The arms are walked in step. Two blocks are a *pair* when every edge into one has a twin into the other. A pair
//! becomes one block, and the branch is asked again wherever the arms part.

use super::tails::shape;
use crate::ir::{BlockId, Edge, Exit, Facts, Flow, FlowBlock, Substitution, Terms, Value};
use crate::passes::support::census::{Census, substitute, successor};
use crate::passes::support::cfg::{self, Link};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// How often the walk starts again, each time leaving out the loops that proved to differ.
const ATTEMPTS: usize = 4;
/// How many levels of a loop variable's update tell it from another with the same start.
const OUTLINE_DEPTH: u8 = 4;

struct Pair {
    /// For each phi of the second block, the position of its equal in the first.
    partners: Vec<Option<usize>>,
    /// How many effects both blocks begin with.
    effects: usize,
    shares_exit: bool,
}

struct Context {
    predecessors: Vec<Vec<Link>>,
    census: Census,
    /// Blocks that must stay as they are.
    excluded: FxHashSet<usize>,
}

#[derive(Default)]
struct Walk {
    /// Twin edges, by their targets.
    arrivals: BTreeMap<[usize; 2], Vec<[Link; 2]>>,
    pairs: BTreeMap<[usize; 2], Pair>,
    /// Each symbol of a pair, and the one that stands for it in the merged block.
    renamed: Vec<(Value, Value)>,
    renaming: Substitution,
}

/// Whether anything changed.
pub fn run(flow: &mut Flow) -> bool {
    let predecessors = cfg::predecessors(&flow.blocks);
    let mut context = Context { predecessors, census: Census::of(flow), excluded: FxHashSet::default() };
    let (mut substitution, mut changed) = (Substitution::default(), false);
    let mut merged = FxHashSet::<usize>::default();
    for root in 0..flow.blocks.len() {
        let Exit::Branch { condition, .. } = flow.blocks[root].exit else { continue };
        if !merged.contains(&root)
            && let Some(mut walk) = Walk::from(root, flow, &mut context)
            && walk.pays(flow)
        {
            merged.extend(walk.pairs.keys().flatten().copied());
            // What is known of the predecessors of these is stale from here on.
            context.excluded.extend(walk.arrivals.keys().flatten());
            let parted = walk.pairs.keys().flatten().flat_map(|&block| cfg::targets(&flow.blocks[block]));
            context.excluded.extend(parted);
            walk.renamed.iter().for_each(|&(old, new)| substitution.replace(old, new));
            walk.merge(flow, root, condition);
            changed = true;
        }
    }
    if changed {
        let mut define = |symbol: &mut Value| *symbol = substitution.apply(&mut flow.terms, *symbol);
        for block in &mut flow.blocks {
            block.phis.iter_mut().for_each(&mut define);
            block.effects.iter_mut().flat_map(|effect| effect.action.results_mut()).for_each(&mut define);
        }
        substitute(flow, substitution);
    }
    changed
}

/// A hash of a value's top levels that is blind to which symbols it reads, other than `own`.
fn outline(terms: &Terms, value: Value, own: Value, depth: u8) -> u64 {
    let inner = match value.term().and_then(|term| terms.node(term)).filter(|_| depth > 0) {
        Some(node) => {
            let operands = node.iter().map(|&operand| outline(terms, operand, own, depth - 1));
            (Some(node.op), operands.fold(0, u64::wrapping_add))
        }
        None => (None, u64::from(value.base() == own)),
    };
    std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (inner, value.offset()))
}

impl Walk {
    fn from(root: usize, flow: &mut Flow, context: &mut Context) -> Option<Walk> {
        for _ in 0..ATTEMPTS {
            let mut walk = Walk::default();
            walk.arrive(flow, [0, 1].map(|index| Link { from: root, index }));
            let mut next = root + 1;
            while let Some((&blocks, _)) = walk.arrivals.range([next, 0]..).next() {
                let pair = walk.pair(flow, context, blocks);
                walk.pairs.extend(pair.map(|pair| (blocks, pair)));
                next = blocks[0] + 1;
            }
            let pairs: Vec<[usize; 2]> = walk.pairs.keys().copied().collect();
            let differing: Vec<usize> = pairs
                .into_iter()
                .filter(|&blocks| !walk.holds(flow, context, blocks))
                .map(|[first, _]| first)
                .collect();
            if differing.is_empty() {
                return Some(walk);
            }
            context.excluded.extend(differing);
        }
        None
    }

    fn arrive(&mut self, flow: &Flow, links: [Link; 2]) {
        self.arrivals.entry(links.map(|link| link.edge(&flow.blocks).target.0)).or_default().push(links);
    }

    /// Facts that only one of the old symbols has may hold in its own arm alone, so the new one is never either.
    fn rename(&mut self, terms: &mut Terms, old: &[Value], facts: Facts) {
        let new = successor(terms, old[0], facts);
        for &symbol in old {
            self.renamed.push((symbol, new));
            self.renaming.replace(symbol, new);
        }
    }

    fn unite(&mut self, terms: &mut Terms, [a, b]: [Value; 2]) {
        let facts = terms.facts(a).union(terms.facts(b));
        self.rename(terms, &[a, b], facts);
    }

    fn are_equal(&mut self, terms: &mut Terms, a: Value, b: Value) -> bool {
        self.renaming.apply(terms, a) == self.renaming.apply(terms, b)
    }

    fn pair(&mut self, flow: &mut Flow, context: &Context, blocks: [usize; 2]) -> Option<Pair> {
        let is_entered_alike = |block: &usize| {
            let forward = context.predecessors[*block].iter().filter(|link| link.from < *block);
            !context.excluded.contains(block) && forward.count() == self.arrivals[&blocks].len()
        };
        (blocks[0] != blocks[1] && blocks.iter().all(is_entered_alike)).then_some(())?;
        let partners = self.partners(flow, context, blocks)?;
        let (terms, [first, second]) = (&mut flow.terms, blocks.map(|block| &flow.blocks[block]));
        let mut effects = 0;
        for (a, b) in first.effects.iter().zip(&second.effects) {
            let mut operands = a.action.operands().into_iter().zip(b.action.operands());
            if shape(a) != shape(b) || !operands.all(|(a, b)| self.are_equal(terms, a, b)) {
                break;
            }
            a.action.results().iter().zip(b.action.results()).for_each(|(&a, &b)| self.unite(terms, [a, b]));
            effects += 1;
        }
        let mut exit = |block: &FlowBlock| block.exit.clone().map(|value| self.renaming.apply(terms, value), drop);
        let shares_exit = [first.effects.len(), second.effects.len()] == [effects; 2] && exit(first) == exit(second);
        for index in (0..first.exit.edges().len()).filter(|_| shares_exit) {
            self.arrive(flow, blocks.map(|from| Link { from, index }));
        }
        Some(Pair { partners, effects, shares_exit })
    }

    /// Matches phis by their inputs. Those on back edges are taken on trust until [`Walk::holds`].
    fn partners(&mut self, flow: &mut Flow, context: &Context, blocks: [usize; 2]) -> Option<Vec<Option<usize>>> {
        let back_edges =
            |side: usize| context.predecessors[blocks[side]].iter().filter(move |l| l.from >= blocks[side]);
        let phis = blocks.map(|block| flow.blocks[block].phis.clone());
        let mut key = |side: usize, position: usize| {
            let input = |link: &Link| link.edge(&flow.blocks).inputs[position];
            let updates =
                back_edges(side).map(|link| outline(&flow.terms, input(link), phis[side][position], OUTLINE_DEPTH));
            let update = updates.fold(0, u64::wrapping_add);
            let inputs = self.arrivals[&blocks].iter().map(|links| input(&links[side]));
            (inputs.map(|input| self.renaming.apply(&mut flow.terms, input)).collect::<Vec<_>>(), update)
        };
        let mut single: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        (0..phis[0].len()).rev().for_each(|position| single.entry(key(0, position)).or_default().push(position));
        let partners: Vec<_> = (0..phis[1].len()).map(|position| single.get_mut(&key(1, position))?.pop()).collect();
        let mut left: Vec<(usize, usize)> = single.into_values().flatten().map(|position| (0, position)).collect();
        left.extend((0..partners.len()).filter(|&position| partners[position].is_none()).map(|position| (1, position)));
        left.sort_unstable();
        // A phi with no equal is computed whichever arm is meant, so it must be cheap and unable to fault.
        let is_harmless = |&(side, position): &(usize, usize)| {
            let mut inputs = self.arrivals[&blocks].iter().map(|links| links[side].edge(&flow.blocks).inputs[position]);
            back_edges(side).next().is_none() && inputs.all(|input| !context.census.get(input).is_guarded)
        };
        left.iter().all(is_harmless).then_some(())?;
        for phi in left.into_iter().map(|(side, position)| phis[side][position]) {
            self.rename(&mut flow.terms, &[phi], Facts::unknown(phi.width()));
        }
        for (&phi, partner) in phis[1].iter().zip(&partners) {
            partner.iter().for_each(|&partner| self.unite(&mut flow.terms, [phis[0][partner], phi]));
        }
        Some(partners)
    }

    /// Whether the back edges, too, came in twins and agree.
    fn holds(&mut self, flow: &mut Flow, context: &Context, blocks: [usize; 2]) -> bool {
        let (arrivals, partners) = (self.arrivals[&blocks].clone(), self.pairs[&blocks].partners.clone());
        blocks.iter().all(|&block| context.predecessors[block].len() == arrivals.len())
            && arrivals.iter().all(|links| {
                let [first, second] = links.map(|link| &link.edge(&flow.blocks).inputs);
                let mut inputs = partners.iter().zip(second).filter_map(|(partner, &b)| Some((first[(*partner)?], b)));
                inputs.all(|(a, b)| self.are_equal(&mut flow.terms, a, b))
            })
    }

    /// The twin edges that lead out of the pairs, and not to the same effect.
    fn partings(&mut self, flow: &mut Flow) -> Vec<[Link; 2]> {
        let leaving = self.arrivals.iter().filter(|(blocks, _)| !self.pairs.contains_key(*blocks));
        let mut partings: Vec<[Link; 2]> = leaving.flat_map(|(_, links)| links).copied().collect();
        partings.retain(|links| {
            let [a, b] = links.map(|link| link.edge(&flow.blocks));
            a.target != b.target
                || !a.inputs.iter().zip(&b.inputs).all(|(&a, &b)| self.are_equal(&mut flow.terms, a, b))
        });
        partings
    }

    /// Whether more goes away than the copies of the branch that are added.
    fn pays(&mut self, flow: &mut Flow) -> bool {
        let (mut saved, mut added) = (1, self.partings(flow).len());
        for (&[first, _], pair) in &self.pairs {
            let is_test = pair.shares_exit && flow.blocks[first].exit.edges().len() > 1;
            saved += pair.partners.iter().flatten().count() + pair.effects + usize::from(is_test);
            added += usize::from(!pair.shares_exit);
        }
        saved > added
    }

    fn merge(&mut self, flow: &mut Flow, root: usize, condition: Value) {
        let (origin, to) = (flow.blocks[root].origin, |target| Edge { target, inputs: Vec::new() });
        for links in self.partings(flow) {
            let [taken, not_taken] = links.map(|link| link.edge(&flow.blocks).clone());
            let fork = cfg::add_block(flow, Vec::new(), Exit::Branch { condition, taken, not_taken }, origin);
            *links[0].edge_mut(&mut flow.blocks) = to(fork);
        }
        for (blocks @ &[first, second], pair) in &self.pairs {
            let single = |values: &[Value]| {
                let values = values.iter().zip(&pair.partners).filter(|(_, partner)| partner.is_none());
                values.map(|(&value, _)| value).collect::<Vec<_>>()
            };
            for [kept, dropped] in &self.arrivals[blocks] {
                let inputs = single(&dropped.edge(&flow.blocks).inputs);
                kept.edge_mut(&mut flow.blocks).inputs.extend(inputs);
            }
            let phis = single(&std::mem::take(&mut flow.blocks[second].phis));
            flow.blocks[first].phis.extend(phis);
            flow.blocks[second].effects.drain(..pair.effects);
            if !pair.shares_exit {
                let (taken, not_taken) = (to(BlockId(flow.blocks.len())), to(BlockId(second)));
                let block = &mut flow.blocks[first];
                let rest = FlowBlock {
                    phis: Vec::new(),
                    effects: block.effects.split_off(pair.effects),
                    exit: std::mem::replace(&mut block.exit, Exit::Branch { condition, taken, not_taken }),
                    origin: std::mem::replace(&mut block.origin, origin),
                };
                flow.blocks.push(rest);
            }
        }
        flow.blocks[root].exit = Exit::Jump(Link { from: root, index: 0 }.edge(&flow.blocks).clone());
    }
}
