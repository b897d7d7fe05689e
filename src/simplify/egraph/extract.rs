//! Chooses a node for each class so that the roots cost little.
//!
//! The cheapest tree is found exactly. Counting a shared term once is NP-hard, so for code both that tree and the
//! original graph are improved by single swaps, as in the exact-area step of technology mapping.

use super::{EGraph, reach};
use crate::simplify::cost::Goal;
use crate::simplify::graph::{Graph, Id, Node, Table, ids};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const PASSES: usize = 3;

/// A node for each class, with no cycle among them.
pub type Choices = Table<Option<Node>>;

/// `classes` gives the class of each node of `original`.
pub fn cheapest(egraph: &EGraph, original: &Graph, classes: &Table<Id>) -> Graph {
    let (goal, count) = (original.goal, egraph.nodes().len());
    let roots: Vec<Id> = original.roots.iter().map(|&root| classes[root]).collect();
    let mut choices = smallest_trees(egraph, goal, Table::filled(None, count), Table::filled(0.0, count));
    if goal == Goal::Code {
        let (kept, sizes) = as_written(egraph, original, classes);
        let starts = [smallest_trees(egraph, goal, kept, sizes), choices];
        let [kept, trees] = starts.map(|start| Selection::improved(egraph, start, &roots));
        choices = if trees.cost < kept.cost { trees.choices } else { kept.choices };
    }
    let order = operands_first(&choices, &roots);
    let (mut graph, mut new) = (Graph::new(goal), Table::filled(Id::default(), count));
    for &class in &order {
        graph.origin = egraph[class].data.origin;
        new[class] = graph.copy(chosen(&choices, class).map(|operand| new[operand]), egraph[class].data.facts);
    }
    graph.roots = roots.iter().map(|&root| new[root]).collect();
    let strays = reach::strays(original, classes, &choices, &order);
    if !strays.is_empty() {
        let (mut copies, uses) = (Table::filled(Id::default(), original.len()), original.uses());
        for id in ids(original.len()).filter(|&id| uses[id] > 0) {
            graph.origin = original.origins[id];
            copies[id] = graph.copy(original[id].map(|operand| copies[operand]), original.facts[id]);
        }
        strays.into_iter().for_each(|index| graph.roots[index] = copies[original.roots[index]]);
    }
    graph
}

pub fn chosen(choices: &Choices, class: Id) -> Node {
    choices[class].expect("every class has a finite term")
}

/// The original's choices, each with the cost of what it alone uses.
fn as_written(egraph: &EGraph, original: &Graph, classes: &Table<Id>) -> (Choices, Table<f64>) {
    let count = egraph.nodes().len();
    let (mut choices, mut sizes, uses) = (Table::filled(None, count), Table::filled(0.0, count), original.uses());
    for id in ids(original.len()).filter(|&id| uses[id] > 0) {
        let class = classes[id];
        if choices[class].is_none() {
            let leaf = egraph[class].nodes.iter().copied().find(|node| node.is_empty());
            let node = leaf.unwrap_or(original[id].map(|operand| classes[operand]));
            let size = node.iter().fold(original.goal.cost(&node).into(), |size, &operand| size + sizes[operand]);
            (choices[class], sizes[class]) = (Some(node), if uses[id] == 1 { size } else { 0.0 });
        }
    }
    (choices, sizes)
}

/// Completes `choices` by Knuth's generalisation of Dijkstra's algorithm.
fn smallest_trees(egraph: &EGraph, goal: Goal, mut choices: Choices, mut sizes: Table<f64>) -> Choices {
    let open = egraph.classes().filter(|class| choices[class.id].is_none());
    let nodes: Vec<(Id, &Node)> = open.flat_map(|class| class.nodes.iter().map(|node| (class.id, node))).collect();
    let mut waits: Vec<(Id, usize)> = Vec::new();
    let (mut missing, mut ready) = (vec![0; nodes.len()], BinaryHeap::new());
    // The bits of positive floats sort as the floats do.
    let entry = |index: usize, sizes: &Table<f64>| {
        let node = nodes[index].1;
        let size = node.iter().fold(f64::from(goal.cost(node)), |size, &operand| size + sizes[operand]);
        Reverse((size.to_bits(), index))
    };
    for (index, (_, node)) in nodes.iter().enumerate() {
        for &operand in node.iter().filter(|&&operand| choices[operand].is_none()) {
            waits.push((operand, index));
            missing[index] += 1;
        }
        if missing[index] == 0 {
            ready.push(entry(index, &sizes));
        }
    }
    waits.sort_unstable();
    while let Some(Reverse((size, index))) = ready.pop() {
        let (class, node) = nodes[index];
        if choices[class].is_some() {
            continue;
        }
        (choices[class], sizes[class]) = (Some(*node), f64::from_bits(size));
        let first = waits.partition_point(|wait| wait.0 < class);
        for &(_, user) in waits[first..].iter().take_while(|wait| wait.0 == class) {
            missing[user] -= 1;
            if missing[user] == 0 {
                ready.push(entry(user, &sizes));
            }
        }
    }
    choices
}

fn operands_first(choices: &Choices, roots: &[Id]) -> Vec<Id> {
    let (mut is_done, mut order) = (Table::filled(false, choices.0.len()), Vec::new());
    let mut pending: Vec<Id> = roots.iter().rev().copied().collect();
    while let Some(&class) = pending.last() {
        if let Some(&operand) = chosen(choices, class).iter().find(|&&operand| !is_done[operand]) {
            pending.push(operand);
        } else if pending.pop().is_some() && !std::mem::replace(&mut is_done[class], true) {
            order.push(class);
        }
    }
    order
}

/// Choices, with a count of the users of each class and the cost of the classes in use.
struct Selection {
    choices: Choices,
    uses: Table<i32>,
    cost: i64,
    pending: Vec<Id>,
    /// The last search for a cycle that visited each class.
    visited: Table<u32>,
    searches: u32,
}

impl Selection {
    fn improved(egraph: &EGraph, choices: Choices, roots: &[Id]) -> Selection {
        let (uses, visited) = (Table::filled(0, choices.0.len()), Table::filled(0, choices.0.len()));
        let mut selection = Selection { choices, uses, cost: 0, pending: Vec::new(), visited, searches: 0 };
        selection.count(roots, 1);
        for _ in 0..PASSES {
            let before = selection.cost;
            for class in operands_first(&selection.choices, roots) {
                egraph[class].nodes.iter().for_each(|&node| selection.try_swap(class, node));
            }
            if selection.cost == before {
                break;
            }
        }
        selection
    }

    /// Adds or removes one use of each of `classes`.
    fn count(&mut self, classes: &[Id], change: i32) {
        self.pending.extend(classes);
        while let Some(class) = self.pending.pop() {
            self.uses[class] += change;
            if self.uses[class] == change.max(0) {
                let node = chosen(&self.choices, class);
                self.cost += i64::from(change) * i64::from(Goal::Code.cost(&node));
                self.pending.extend(node.iter());
            }
        }
    }

    fn try_swap(&mut self, class: Id, new: Node) {
        let (old, before) = (chosen(&self.choices, class), self.cost);
        if new == old || self.uses[class] == 0 {
            return;
        }
        // Counting the new operands first walks only what the two nodes do not share.
        self.count(&new, 1);
        self.count(&old, -1);
        let cost = self.cost + i64::from(Goal::Code.cost(&new)) - i64::from(Goal::Code.cost(&old));
        if cost < before && !self.reaches(&new, class) {
            (self.choices[class], self.cost) = (Some(new), cost);
        } else {
            self.count(&old, 1);
            self.count(&new, -1);
        }
    }

    fn reaches(&mut self, from: &[Id], target: Id) -> bool {
        self.searches += 1;
        self.pending.extend(from);
        while let Some(class) = self.pending.pop() {
            if class == target {
                self.pending.clear();
                return true;
            }
            if std::mem::replace(&mut self.visited[class], self.searches) != self.searches {
                self.pending.extend(chosen(&self.choices, class).iter());
            }
        }
        false
    }
}
