//! Removes trivial, cyclic and congruent phis by optimistic value numbering (Alpern, Wegman and Zadeck, 1988).
//!
//! Every phi starts out taken to equal its first input. Each edge that says otherwise splits a class of phis, until
//! no edge does. Two phis of a class differ by a constant, so `i` and `i + 1` need only one.

use super::dead::retain_phis;
use crate::ir::{Flow, Substitution, Value, signed};
use crate::passes::support::cfg::{self, Link};
use rustc_hash::{FxHashMap, FxHashSet};

/// A chain of copies around a loop takes a round for each link. Past this many, loops are no longer trusted.
const ROUNDS: usize = 24;

/// The class of phis that equal their first input.
const TRIVIAL: usize = 0;

/// Whether `start` is too small to be an address. Nothing lies at a fixed distance from an address in another object.
pub fn is_index(start: Value) -> bool {
    const FIRST_ADDRESS: u64 = 0x1000;
    start.is_constant() && (start.width() < 32 || signed(start.offset(), start.width()).unsigned_abs() < FIRST_ADDRESS)
}

struct Numbering<'a> {
    flow: &'a mut Flow,
    predecessors: Vec<Vec<Link>>,
    /// For each block, the class of each phi.
    classes: Vec<Vec<usize>>,
    /// For each block, what each phi stands for in this round.
    values: Vec<Vec<Value>>,
    substitution: Substitution,
}

/// Whether anything changed. Blocks must be in reverse post-order.
pub fn run(flow: &mut Flow) -> bool {
    let predecessors = cfg::predecessors(&flow.blocks);
    let classes = flow.blocks.iter().map(|block| vec![TRIVIAL; block.phis.len()]).collect();
    let values = vec![Vec::new(); flow.blocks.len()];
    let mut numbering = Numbering { flow, predecessors, classes, values, substitution: Substitution::default() };
    for round in 1.. {
        if numbering.holds_after_round() {
            break;
        }
        if round == ROUNDS {
            numbering.distrust_loops();
        }
    }
    let Numbering { flow, predecessors, values, mut substitution, .. } = numbering;
    let pairs = flow.blocks.iter().zip(&values).flat_map(|(block, values)| block.phis.iter().zip(values));
    let removed: FxHashSet<Value> = pairs.filter(|(phi, value)| phi != value).map(|(&phi, _)| phi).collect();
    if !removed.is_empty() {
        (0..values.len())
            .for_each(|block| retain_phis(flow, block, &predecessors[block], |phi| !removed.contains(&phi)));
        flow.replace_uses(|terms, value| substitution.apply(terms, value));
    }
    !removed.is_empty()
}

impl Numbering<'_> {
    /// Forward edges are heard before a block's phis get their values, so only back edges can ask for another round.
    fn holds_after_round(&mut self) -> bool {
        self.substitution = Substitution::default();
        let blocks: Vec<usize> = (0..self.classes.len()).filter(|&block| !self.classes[block].is_empty()).collect();
        for &block in &blocks {
            self.refine(block, |link| link.from < block);
            self.assign(block);
        }
        let mut holds = true;
        for &block in &blocks {
            holds &= !self.refine(block, |link| link.from >= block);
        }
        holds
    }

    fn inputs(&mut self, link: Link) -> Vec<Value> {
        let inputs = link.edge(&self.flow.blocks).inputs.iter();
        inputs.map(|&input| self.substitution.apply(&mut self.flow.terms, input)).collect()
    }

    /// Splits the classes whose members differ on the chosen edges, and says whether there were any.
    fn refine(&mut self, block: usize, is_chosen: impl Fn(&Link) -> bool) -> bool {
        let links: Vec<Link> = self.predecessors[block][1..].iter().copied().filter(is_chosen).collect();
        let first = self.inputs(self.predecessors[block][0]);
        let mut has_split = false;
        for link in links {
            let inputs = self.inputs(link);
            let (mut numbers, mut successor) = (FxHashMap::default(), FxHashMap::default());
            successor.insert(TRIVIAL, TRIVIAL);
            for ((class, first), input) in self.classes[block].iter_mut().zip(&first).zip(inputs) {
                if *class != TRIVIAL || input != *first {
                    let key = (*class, first.base(), input.plus(first.offset().wrapping_neg()));
                    let fresh = numbers.len() + 1;
                    let number = *numbers.entry(key).or_insert(fresh);
                    has_split |= *successor.entry(*class).or_insert(number) != number;
                    *class = number;
                }
            }
        }
        has_split
    }

    fn assign(&mut self, block: usize) {
        let first = self.inputs(self.predecessors[block][0]);
        let phis = &self.flow.blocks[block].phis;
        let classes = self.classes[block].iter().zip(&first);
        let indexed: FxHashSet<usize> =
            classes.filter(|(_, first)| is_index(**first)).map(|(&class, _)| class).collect();
        let family = |class, first: Value| match first.is_constant() && !indexed.contains(&class) {
            true => (class, first),
            false => (class, first.base()),
        };
        let rank = |first: Value| (!is_index(first), first.offset());
        // The leader of a class is the member with the smallest start, as a counter from zero is.
        let mut leaders: FxHashMap<(usize, Value), usize> = FxHashMap::default();
        for (position, &class) in self.classes[block].iter().enumerate() {
            let leader = leaders.entry(family(class, first[position])).or_insert(position);
            if rank(first[position]) < rank(first[*leader]) {
                *leader = position;
            }
        }
        self.values[block].clear();
        for (position, &class) in self.classes[block].iter().enumerate() {
            let leader = leaders[&family(class, first[position])];
            let distance = first[position].offset().wrapping_sub(first[leader].offset());
            let value = if class == TRIVIAL { first[position] } else { phis[leader].plus(distance) };
            // One-bit values carry no addend.
            let value = if value.width() == 1 && class != TRIVIAL && distance != 0 {
                self.flow.terms.not(phis[leader])
            } else {
                value
            };
            if value != phis[position] {
                self.substitution.replace(phis[position], value);
            }
            self.values[block].push(value);
        }
        // A class whose first inputs have drifted apart is two classes from now on.
        for (class, first) in self.classes[block].iter_mut().zip(&first).filter(|(class, _)| **class != TRIVIAL) {
            *class = leaders[&family(*class, *first)] + 1;
        }
    }

    /// Gives each phi that a back edge changes a class of its own, which no edge can split.
    fn distrust_loops(&mut self) {
        for (block, classes) in self.classes.iter_mut().enumerate() {
            for link in self.predecessors[block].iter().filter(|link| link.from >= block) {
                let inputs = link.edge(&self.flow.blocks).inputs.iter().zip(&self.flow.blocks[block].phis);
                let count = classes.len();
                for (position, _) in inputs.enumerate().filter(|(_, (input, phi))| input != phi) {
                    classes[position] = count + position + 1;
                }
            }
        }
    }
}
