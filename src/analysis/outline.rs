//! Order, dominators and loops of any graph whose entry is node zero.
//!
//! A node *dominates* another if every path from the entry to the other goes through it. An edge to a node that
//! dominates its source closes a *loop*, and that node is the loop's *header*. A graph is *reducible* if it has no
//! other cycles.

use std::ops::Range;

/// The nodes that the entry reaches, each before its successors unless the edge closes a cycle.
pub fn reverse_post_order(count: usize, successors: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
    let mut is_seen = vec![false; count];
    is_seen[0] = true;
    let mut finished = Vec::with_capacity(count);
    let mut path = vec![(0, successors(0))];
    while let Some((node, pending)) = path.last_mut() {
        match pending.pop() {
            Some(next) if std::mem::replace(&mut is_seen[next], true) => {}
            Some(next) => path.push((next, successors(next))),
            None => {
                finished.push(*node);
                path.pop();
            }
        }
    }
    finished.reverse();
    finished
}

/// Every node but the entry must have a predecessor with a lower number, as in reverse post-order. A dominator then
/// always has the lower number too.
pub struct Outline {
    /// Ascending, with each predecessor once.
    pub predecessors: Vec<Vec<usize>>,
    /// The nearest dominator of each node. The entry is its own.
    pub dominator: Vec<usize>,
    /// How many other nodes dominate each.
    pub depth: Vec<usize>,
    /// The header of the innermost loop around each node. A header is in its own loop.
    pub innermost: Vec<Option<usize>>,
    /// For a header, the header of the next loop out.
    pub outer: Vec<Option<usize>>,
    pub is_reducible: bool,
    /// The numbers that a node's subtree takes in a pre-order walk of the dominator tree.
    subtree: Vec<Range<usize>>,
}

/// What becomes of the edges that make a graph irreducible.
#[derive(Clone, Copy, PartialEq)]
enum StrayEdges {
    Count,
    Ignore,
}

impl Outline {
    pub fn new(successors: &[Vec<usize>]) -> Outline {
        Outline::build(successors, StrayEdges::Count)
    }

    /// The outline of the graph without the edges that make it irreducible, which structured code writes as `goto`.
    pub fn structured(successors: &[Vec<usize>]) -> Outline {
        Outline::build(successors, StrayEdges::Ignore)
    }

    /// Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm". One sweep settles a reducible graph.
    fn build(successors: &[Vec<usize>], strays: StrayEdges) -> Outline {
        let count = successors.len();
        let mut predecessors = vec![Vec::new(); count];
        for (from, targets) in successors.iter().enumerate() {
            for &to in targets {
                if predecessors[to].last() != Some(&from) {
                    predecessors[to].push(from);
                }
            }
        }
        let mut outline = Outline {
            predecessors,
            dominator: vec![0; count],
            depth: vec![0; count],
            innermost: vec![None; count],
            outer: vec![None; count],
            is_reducible: true,
            subtree: Vec::new(),
        };
        outline.sweep(|from, to| from < to);
        outline.number_subtrees();
        let closes_loops = |to| outline.backward_predecessors(to).all(|from| outline.dominates(to, from));
        outline.is_reducible = (0..count).all(closes_loops);
        if !outline.is_reducible && strays == StrayEdges::Count {
            while outline.sweep(|_, _| true) {}
            outline.number_subtrees();
        }
        (0..count).rev().for_each(|header| outline.find_loop(header, strays));
        outline
    }

    /// Puts each node under what its predecessors have in common. Whether any moved.
    fn sweep(&mut self, counts: fn(usize, usize) -> bool) -> bool {
        let mut has_changed = false;
        for node in 1..self.dominator.len() {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    (a, b) = (a.min(b), self.dominator[a.max(b)]);
                }
                a
            };
            // From the last to the first, a long run of tests that share an exit is climbed only once.
            let sources = self.predecessors[node].iter().rev().copied().filter(|&from| counts(from, node));
            let dominator = sources.reduce(common).unwrap_or(0);
            has_changed |= std::mem::replace(&mut self.dominator[node], dominator) != dominator;
            self.depth[node] = self.depth[dominator] + 1;
        }
        has_changed
    }

    fn number_subtrees(&mut self) {
        let count = self.dominator.len();
        let mut sizes = vec![1; count];
        (1..count).rev().for_each(|node| sizes[self.dominator[node]] += sizes[node]);
        // Each range grows as its children take their numbers from its end.
        self.subtree = vec![0..1; count];
        for (node, size) in sizes.into_iter().enumerate().skip(1) {
            let parent = &mut self.subtree[self.dominator[node]];
            let start = parent.end;
            parent.end += size;
            self.subtree[node] = start..start + 1;
        }
    }

    /// Inner loops are found first, and stand for all their nodes.
    fn find_loop(&mut self, header: usize, strays: StrayEdges) {
        let latches = self.backward_predecessors(header).filter(|&from| self.dominates(header, from));
        let mut pending: Vec<usize> = latches.collect();
        if !pending.is_empty() {
            self.innermost[header] = Some(header);
        }
        while let Some(node) = pending.pop() {
            let outermost = self.loops_around(node).last();
            match outermost {
                Some(found) if found == header => continue,
                Some(inner) => self.outer[inner] = Some(header),
                None => self.innermost[node] = Some(header),
            }
            let entered = outermost.unwrap_or(node);
            let sources = self.predecessors[entered].iter();
            pending.extend(sources.filter(|&&from| from < entered || strays == StrayEdges::Count));
        }
    }

    /// True of a node and itself.
    pub fn dominates(&self, above: usize, below: usize) -> bool {
        self.subtree[above].contains(&self.subtree[below].start)
    }

    /// The nearest node that dominates both.
    pub fn common_dominator(&self, a: usize, b: usize) -> usize {
        let (mut above, below) = (a.min(b), a.max(b));
        while !self.dominates(above, below) {
            above = self.dominator[above];
        }
        above
    }

    /// Sorting by this lists each node just before those that it dominates.
    pub fn preorder(&self, node: usize) -> usize {
        self.subtree[node].start
    }

    pub fn is_header(&self, node: usize) -> bool {
        self.innermost[node] == Some(node)
    }

    /// Headers, from the inside out.
    pub fn loops_around(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost[node], |&header| self.outer[header])
    }

    pub fn is_in_loop(&self, node: usize, header: usize) -> bool {
        self.loops_around(node).find(|&around| around <= header) == Some(header)
    }

    pub fn forward_predecessors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.predecessors[node].iter().copied().take_while(move |&from| from < node)
    }

    fn backward_predecessors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.predecessors[node].iter().copied().filter(move |&from| from >= node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reaches_without(successors: &[Vec<usize>], goal: usize, removed: usize) -> bool {
        let cut = |node: usize| successors[node].iter().copied().filter(|&to| to != removed).collect();
        removed != 0 && reverse_post_order(successors.len(), cut).contains(&goal)
    }

    #[test]
    fn a_dominator_is_a_node_that_no_path_avoids() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.usize(2..12);
            let mut successors = vec![Vec::new(); count];
            (1..count).for_each(|node| successors[random.usize(..node)].push(node));
            (0..count / 2).for_each(|_| successors[random.usize(..count)].push(random.usize(1..count)));
            let outline = Outline::new(&successors);
            for (above, below) in (0..count).flat_map(|above| (0..count).map(move |below| (above, below))) {
                let is_avoided = reaches_without(&successors, below, above);
                assert_eq!(outline.dominates(above, below), !is_avoided, "{above} over {below} in {successors:?}");
            }
        }
    }

    #[test]
    fn loops_nest() {
        let outline = Outline::new(&[vec![1], vec![2], vec![2, 3], vec![1, 4], vec![]]);
        assert_eq!(outline.innermost, [None, Some(1), Some(2), Some(1), None]);
        assert_eq!(outline.loops_around(2).collect::<Vec<_>>(), [2, 1]);
    }

    #[test]
    fn structured_code_sees_past_a_second_way_into_a_cycle() {
        let successors = [vec![1, 3], vec![2], vec![3], vec![2]];
        let (exact, structured) = (Outline::new(&successors), Outline::structured(&successors));
        assert!(!exact.is_reducible && !structured.is_reducible);
        assert_eq!((exact.dominator[2], structured.dominator[2]), (0, 1));
    }
}
