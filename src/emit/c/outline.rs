//! Dominators and loops of a graph whose nodes are numbered in reverse post-order.
//!
//! Dominators are taken over forward edges alone. That is exact for a reducible graph, and for an irreducible one it
//! is what structuring wants: the tree of the graph without the edges that become `goto`s.

pub struct Outline {
    /// With each predecessor once.
    pub predecessors: Vec<Vec<usize>>,
    /// The entry is its own.
    pub dominator: Vec<usize>,
    pub depth: Vec<usize>,
    /// The header of the innermost loop around each node. A header is in its own loop.
    pub innermost: Vec<Option<usize>>,
    /// For a header, the header of the next loop out.
    pub outer: Vec<Option<usize>>,
    pub is_reducible: bool,
    /// The numbers that a node's subtree takes in a pre-order walk of the dominator tree.
    subtree: Vec<std::ops::Range<usize>>,
}

impl Outline {
    pub fn new(successors: &[Vec<usize>]) -> Outline {
        let count = successors.len();
        let mut predecessors = vec![Vec::new(); count];
        for (from, targets) in successors.iter().enumerate() {
            for &to in targets {
                if predecessors[to].last() != Some(&from) {
                    predecessors[to].push(from);
                }
            }
        }
        let (mut dominator, mut depth) = (vec![0; count], vec![0; count]);
        for node in 1..count {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    (a, b) = (a.min(b), dominator[a.max(b)]);
                }
                a
            };
            dominator[node] =
                predecessors[node].iter().copied().filter(|&from| from < node).reduce(common).unwrap_or(0);
            depth[node] = depth[dominator[node]] + 1;
        }
        let mut sizes = vec![1; count];
        (1..count).rev().for_each(|node| sizes[dominator[node]] += sizes[node]);
        let (mut subtree, mut free) = (vec![0..count; count], vec![1; count]);
        for node in 1..count {
            let start = free[dominator[node]];
            free[dominator[node]] += sizes[node];
            (subtree[node], free[node]) = (start..start + sizes[node], start + 1);
        }
        let (innermost, outer) = (vec![None; count], vec![None; count]);
        let mut outline = Outline { predecessors, dominator, depth, innermost, outer, is_reducible: true, subtree };
        (0..count).rev().for_each(|header| outline.find_loop(header));
        outline
    }

    /// Inner loops are found first, and stand for all their nodes.
    fn find_loop(&mut self, header: usize) {
        let mut pending: Vec<usize> =
            self.predecessors[header].iter().copied().filter(|&from| from >= header).collect();
        self.is_reducible &= pending.iter().all(|&from| self.dominates(header, from));
        pending.retain(|&from| self.dominates(header, from));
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
            pending.extend(self.predecessors[entered].iter().filter(|&&from| from < entered));
        }
    }

    pub fn dominates(&self, a: usize, b: usize) -> bool {
        self.subtree[a].contains(&self.subtree[b].start)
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
        self.predecessors[node].iter().copied().filter(move |&from| from < node)
    }
}
