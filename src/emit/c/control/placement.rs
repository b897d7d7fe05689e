//! Where each node is written, after Ramsey's "Beyond Relooper" (2022).
//!
//! A node with one way in is written at the jump to it. One with several follows the code of its dominator, or the
//! loop that its dominator is in if it is not in that loop itself. Every forward jump then goes to something later
//! in an enclosing list of statements.

use super::Node;
use crate::analysis::Outline;

/// A way out of a loop that has more statements than this goes after the loop, even if that takes a flag.
const MAX_TAIL: usize = 12;

pub struct Placement {
    pub outline: Outline,
    /// For each node, those that follow its own code.
    pub followers: Vec<Vec<usize>>,
    /// For each header, those that follow its loop.
    pub after_loop: Vec<Vec<usize>>,
    pub is_inline: Vec<bool>,
    /// The statements in each node and in all that it dominates.
    pub sizes: Vec<usize>,
}

impl Placement {
    pub fn new(nodes: &[Node]) -> Placement {
        let count = nodes.len();
        let outline = Outline::structured(&nodes.iter().map(Node::targets).collect::<Vec<_>>());
        let mut sizes: Vec<usize> =
            nodes.iter().map(|node| node.statements.len() + usize::from(node.targets().len() > 1)).collect();
        (1..count).rev().for_each(|node| sizes[outline.dominator[node]] += sizes[node]);
        let is_inline = (0..count).map(|node| outline.forward_predecessors(node).count() == 1).collect();
        let lists = vec![Vec::new(); count];
        let mut placement = Placement { outline, followers: lists.clone(), after_loop: lists, is_inline, sizes };
        placement.choose_loop_exits(nodes);
        for node in (1..count).filter(|&node| !placement.is_inline[node]) {
            match placement.loop_left(node) {
                Some(header) => placement.after_loop[header].push(node),
                None => placement.followers[placement.outline.dominator[node]].push(node),
            }
        }
        // These can be repeated in place, so they should not stand in the way of any other.
        for list in placement.followers.iter_mut().chain(&mut placement.after_loop) {
            list.sort_by_key(|&node| nodes[node].is_bare_stop());
        }
        placement
    }

    /// The outermost loop that holds the node's dominator and not the node.
    fn loop_left(&self, node: usize) -> Option<usize> {
        let outline = &self.outline;
        outline.loops_around(outline.dominator[node]).take_while(|&header| !outline.is_in_loop(node, header)).last()
    }

    /// Moves one exit of each loop behind it, where that leaves every other exit a `break` or a `return`.
    fn choose_loop_exits(&mut self, nodes: &[Node]) {
        let (outline, count) = (&self.outline, nodes.len());
        // For each node, the depth of the highest dominator that the code under it jumps to the end or the start of.
        let mut reach = vec![usize::MAX; count];
        let mut exits: Vec<Vec<(usize, usize)>> = vec![Vec::new(); count];
        for from in (0..count).rev() {
            for to in nodes[from].targets() {
                if !nodes[to].is_bare_stop() {
                    reach[from] = reach[from].min(outline.depth[if to <= from { to } else { outline.dominator[to] }]);
                }
                outline
                    .loops_around(from)
                    .take_while(|&header| !outline.is_in_loop(to, header))
                    .for_each(|header| exits[header].push((from, to)));
            }
            reach[outline.dominator[from]] = reach[outline.dominator[from]].min(reach[from]);
        }
        let mut moved = Vec::new();
        for (header, exits) in exits.iter().enumerate() {
            let is_own = |&(from, to): &(usize, usize)| to > from && self.is_inline[to];
            let goes_on = |exit: &&(usize, usize)| {
                !nodes[exit.1].is_bare_stop() && (!is_own(exit) || reach[exit.1] < outline.depth[exit.1])
            };
            let open: Vec<usize> = exits.iter().filter(goes_on).map(|&(_, to)| to).collect();
            let candidates = exits.iter().filter(|exit| is_own(exit) && self.loop_left(exit.1) == Some(header));
            moved.extend(
                candidates
                    .clone()
                    .map(|&(_, to)| to)
                    .filter(|&to| self.sizes[to] > MAX_TAIL && !open.is_empty())
                    .max_by_key(|&to| self.sizes[to]),
            );
            let is_free = |&&(from, to): &&(usize, usize)| {
                outline.innermost[from] == Some(header) && open.iter().all(|&other| other == to)
            };
            let merit = |&&(from, to): &&(usize, usize)| {
                (
                    self.sizes[to] > MAX_TAIL,
                    from == header && nodes[header].statements.is_empty(),
                    nodes[from].targets().contains(&header),
                    self.sizes[to],
                )
            };
            moved.extend(candidates.filter(is_free).max_by_key(merit).map(|&(_, to)| to));
        }
        moved.into_iter().for_each(|node| self.is_inline[node] = false);
    }
}
