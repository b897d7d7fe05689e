//! Gives each floating term a block, and numbers the instructions (global code motion: Click, 1995).
//!
//! A term goes in the lowest block that dominates its uses, and then out of every loop that does not change it. A
//! term over a division that may fault never goes where some path would not use it; it is repeated instead.

use crate::ir::{
    Action, Block, BlockId, Edge, Exit, Facts, Flow, Function, Instruction, InstructionId, Kind, ObjectId, Operand,
    TermId, Value,
};
use crate::passes::support::census::{Census, successor};
use crate::passes::support::cfg::{self, Cfg, Link};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many blocks to search for a path that avoids every use of a division.
const SEARCH: usize = 64;

/// The blocks that compute each term, in dominator pre-order. None dominates another.
type Places = FxHashMap<TermId, Vec<usize>>;

/// `flow` must be legal.
pub fn run(mut flow: Flow) -> Function {
    join_back_edges(&mut flow);
    split_edges_with_inputs(&mut flow);
    let cfg = Cfg::of(&flow);
    let census = Census::of(&flow);
    let places = choose_places(&flow, &cfg, &census);
    let heights = heights(&flow, &census);
    let mut writer =
        Writer { flow: &flow, cfg: &cfg, places, heights, known: FxHashMap::default(), instructions: Vec::new() };
    let blocks = writer.blocks(&census);
    let instructions = writer.instructions;
    let mut function = Function { declarations: flow.declarations, instructions, blocks };
    drop_empty_blocks(&mut function);
    function
}

/// An update that all of a loop's back edges make then has a block at the end of the loop's body.
fn join_back_edges(flow: &mut Flow) {
    let cfg = Cfg::of(flow);
    for header in (0..flow.blocks.len()).filter(|_| cfg.is_reducible) {
        let (links, own): (Vec<Link>, _) = (cfg.back_edges(header).collect(), flow.blocks[header].phis.clone());
        let [first, _, ..] = links[..] else { continue };
        let mut inputs = first.edge(&flow.blocks).inputs.clone();
        let (shared, varying): (Vec<usize>, Vec<usize>) =
            (0..own.len()).partition(|&at| links.iter().all(|link| link.edge(&flow.blocks).inputs[at] == inputs[at]));
        if shared.iter().any(|&at| inputs[at].term().is_some_and(|term| flow.terms.node(term).is_some())) {
            for &at in &varying {
                inputs[at] = successor(&mut flow.terms, own[at], Facts::unknown(own[at].width()));
            }
            let (phis, origin) = (varying.iter().map(|&at| inputs[at]).collect(), flow.blocks[first.from].origin);
            let target = cfg::add_block(flow, phis, Exit::Jump(Edge { target: BlockId(header), inputs }), origin);
            for link in links {
                let edge = link.edge_mut(&mut flow.blocks);
                *edge = Edge { target, inputs: varying.iter().map(|&at| edge.inputs[at]).collect() };
            }
        }
    }
}

/// A phi's input then has a block where it runs for that edge alone.
fn split_edges_with_inputs(flow: &mut Flow) {
    for from in 0..flow.blocks.len() {
        let edges: Vec<_> = flow.blocks[from].exit.edges().into_iter().cloned().collect();
        let mut made: FxHashMap<(BlockId, &[Value]), BlockId> = FxHashMap::default();
        for (index, edge) in edges.iter().enumerate().filter(|(_, edge)| edges.len() > 1 && !edge.inputs.is_empty()) {
            let link = Link { from, index };
            let target = *made.entry((edge.target, &edge.inputs)).or_insert_with(|| cfg::split(flow, link));
            *link.edge_mut(&mut flow.blocks) = Edge { target, inputs: Vec::new() };
        }
    }
    cfg::order(flow);
}

fn choose_places(flow: &Flow, cfg: &Cfg, census: &Census) -> Places {
    let mut places = Places::default();
    for (block, contents) in flow.blocks.iter().enumerate() {
        crate::passes::support::census::uses(contents)
            .filter_map(Value::term)
            .for_each(|term| places.entry(term).or_default().push(block));
    }
    for &term in census.live.iter().rev() {
        let mut blocks = places.remove(&term).unwrap_or_default();
        let Some(node) = flow.terms.node(term) else { continue };
        let entry = census.get(flow.terms.value(term));
        blocks.sort_unstable_by_key(|&block| cfg.preorder(block));
        blocks.dedup_by(|below, above| cfg.dominates(*above, *below));
        let mut common = cfg.common_dominator(blocks[0], blocks[blocks.len() - 1]);
        if !entry.is_guarded {
            while let Some(header) = cfg.innermost[common].filter(|&header| entry.home < header) {
                common = cfg.dominator[header];
            }
        }
        if !entry.is_guarded || always_reaches(flow, common, &blocks) {
            blocks = vec![common];
        }
        node.iter()
            .filter_map(|operand| operand.term())
            .for_each(|term| places.entry(term).or_default().extend(&blocks));
        places.insert(term, blocks);
    }
    places
}

/// Whether every path from `start` meets one of `goals`, with no loop or call before it that might never end.
fn always_reaches(flow: &Flow, start: usize, goals: &[usize]) -> bool {
    let calls = |block: usize| flow.blocks[block].effects.iter().any(|e| matches!(e.action, Action::Call { .. }));
    if goals.len() > SEARCH || (goals != [start] && goals.iter().any(|&goal| calls(goal))) {
        return false;
    }
    let (mut pending, mut seen) = (vec![start], FxHashSet::default());
    while let Some(block) = pending.pop() {
        if !goals.contains(&block) && seen.insert(block) {
            let targets = cfg::targets(&flow.blocks[block]);
            let may_not_end = targets.iter().any(|&target| target <= block) || (block != start && calls(block));
            if targets.is_empty() || may_not_end || seen.len() > SEARCH {
                return false;
            }
            pending.extend(targets);
        }
    }
    true
}

/// By term index, the longest chain of operations under each term.
fn heights(flow: &Flow, census: &Census) -> Vec<usize> {
    let mut heights = vec![0; flow.terms.count()];
    for &term in &census.live {
        let operands = flow.terms.node(term).into_iter().flat_map(|node| node.iter().filter_map(|value| value.term()));
        heights[term.index()] = operands.map(|operand| heights[operand.index()] + 1).max().unwrap_or(0);
    }
    heights
}

struct Writer<'a> {
    flow: &'a Flow,
    cfg: &'a Cfg,
    places: Places,
    heights: Vec<usize>,
    /// By term and the block that computes it, which for a symbol counts as the entry.
    known: FxHashMap<(TermId, usize), Operand>,
    instructions: Vec<Instruction>,
}

impl Writer<'_> {
    fn blocks(&mut self, census: &Census) -> Vec<Block> {
        let flow = self.flow;
        self.known
            .extend(flow.parameters.iter().enumerate().map(|(n, &symbol)| ((symbol.id(), 0), Operand::Parameter(n))));
        self.known.extend(
            flow.objects.iter().enumerate().map(|(n, &symbol)| ((symbol.id(), 0), Operand::Object(ObjectId(n)))),
        );
        let mut residents = vec![Vec::new(); flow.blocks.len()];
        for (&term, blocks) in &self.places {
            blocks.iter().for_each(|&block| residents[block].push(term));
        }
        let mut blocks: Vec<Block> =
            residents.into_iter().enumerate().map(|(n, terms)| self.block(n, terms, census)).collect();
        for (block, links) in blocks.iter_mut().zip(&self.cfg.predecessors) {
            for link in links {
                for (phi, &input) in block.instructions.iter().zip(&link.edge(&flow.blocks).inputs) {
                    let input = self.operand(input, link.from);
                    if let Kind::Phi(inputs) = &mut self.instructions[phi.0].kind {
                        inputs.push((BlockId(link.from), input));
                    }
                }
            }
        }
        blocks
    }

    fn block(&mut self, block: usize, mut residents: Vec<TermId>, census: &Census) -> Block {
        let (contents, first) = (&self.flow.blocks[block], self.instructions.len());
        let origin_of = |value| Some(self.flow.terms.origin_of(value)).filter(|&at| at != 0).unwrap_or(contents.origin);
        for &phi in &contents.phis {
            self.define(phi, Kind::Phi(Vec::new()), origin_of(phi));
        }
        for effect in &contents.effects {
            let operands: Vec<Operand> =
                effect.action.operands().into_iter().map(|value| self.operand(value, block)).collect();
            let kind = match effect.action {
                Action::Load { .. } => Kind::Load { address: operands[0] },
                Action::Store { .. } => Kind::Store { address: operands[0], value: operands[1] },
                Action::Call { callee, .. } => Kind::Call { callee, arguments: operands },
            };
            match *effect.action.results() {
                [result] => self.define(result, kind, effect.origin),
                ref parts => {
                    let call = self.push(kind, 0, effect.origin);
                    for (index, &part) in parts.iter().enumerate().filter(|&(_, &part)| census.get(part).uses > 0) {
                        self.define(part, Kind::Project { call, index }, effect.origin);
                    }
                }
            }
        }
        // Users first, so that each comes right after its operands; the exit's value comes last.
        residents.sort_unstable();
        let terms = &self.flow.terms;
        let tested = contents.exit.value().copied();
        let inner: FxHashSet<Value> = residents
            .iter()
            .filter_map(|&term| terms.node(term))
            .flat_map(|node| node.iter().copied())
            .chain(tested)
            .collect();
        for root in residents.into_iter().map(|term| terms.value(term)).filter(|root| !inner.contains(root)) {
            self.operand(root, block);
        }
        let exit: Exit<Operand, BlockId> =
            contents.exit.clone().map(|value| self.operand(value, block), |edge| edge.target);
        Block {
            instructions: (first..self.instructions.len()).map(InstructionId).collect(),
            exit,
            origin: contents.origin,
        }
    }

    fn push(&mut self, kind: Kind, width: u8, origin: u64) -> InstructionId {
        self.instructions.push(Instruction { kind, width, origin });
        InstructionId(self.instructions.len() - 1)
    }

    fn define(&mut self, symbol: Value, kind: Kind, origin: u64) {
        let result = self.push(kind, symbol.width(), origin);
        self.known.insert((symbol.id(), 0), Operand::Result(result));
    }

    /// The copy of a term that a use in `block` reads.
    fn key(&self, term: TermId, block: usize) -> (TermId, usize) {
        let at = self.cfg.preorder(block);
        let place = |blocks: &Vec<usize>| blocks[blocks.partition_point(|&other| self.cfg.preorder(other) <= at) - 1];
        (term, self.places.get(&term).map_or(0, place))
    }

    fn written(&self, value: Value, block: usize) -> Option<Operand> {
        match value.term() {
            None => Some(Operand::Constant { bits: value.offset(), width: value.width() }),
            Some(term) => self.known.get(&self.key(term, block)).copied(),
        }
    }

    /// First writes whatever is missing under `root`. Dominators are finished, so all of that belongs in `block`.
    fn operand(&mut self, root: Value, block: usize) -> Operand {
        let (terms, mut pending) = (&self.flow.terms, vec![root]);
        loop {
            let value = pending[pending.len() - 1];
            if let Some(operand) = self.written(value, block) {
                pending.pop();
                if pending.is_empty() {
                    return operand;
                }
                continue;
            }
            let node = terms.node(value.id()).expect("a symbol's definition dominates its uses");
            // The tallest operand goes first, which leaves each small one next to its user.
            let missing = node.iter().rev().filter(|&&operand| self.written(operand, block).is_none());
            match missing.max_by_key(|&&operand| self.heights[operand.id().index()]) {
                Some(&operand) => pending.push(operand),
                None => {
                    let operands = node.iter().filter_map(|&operand| self.written(operand, block)).collect();
                    let origin = Some(terms.origin_of(value)).filter(|&at| at != 0);
                    let origin = origin.unwrap_or(self.flow.blocks[block].origin);
                    let result = self.push(Kind::Pure(node.op, operands), node.width, origin);
                    self.known.insert((value.id(), block), Operand::Result(result));
                }
            }
        }
    }
}

/// Takes back the splits that got no term, except where a phi needs them to tell two edges of one block apart.
fn drop_empty_blocks(function: &mut Function) {
    let count = function.blocks.len();
    // For a dropped block: where its edge comes from and where it leads.
    let mut dropped: Vec<Option<(usize, usize)>> = vec![None; count];
    let mut sources = vec![FxHashSet::default(); count];
    for (from, block) in function.blocks.iter().enumerate() {
        block.exit.edges().into_iter().for_each(|target| _ = sources[target.0].insert(from));
    }
    for (block, contents) in function.blocks.iter().enumerate() {
        if let (Exit::Jump(target), true, 1) = (&contents.exit, contents.instructions.is_empty(), sources[block].len())
            && let Some(&from) = sources[block].iter().next()
            && dropped[from].is_none()
            && sources[target.0].len() > 1
            && sources[target.0].insert(from)
        {
            dropped[block] = Some((from, target.0));
        }
    }
    let numbers: Vec<usize> = dropped
        .iter()
        .scan(0, |next, gone| Some(std::mem::replace(next, *next + usize::from(gone.is_none()))))
        .collect();
    let mut keeps = dropped.iter().map(Option::is_none);
    function.blocks.retain(|_| keeps.next() == Some(true));
    for target in function.blocks.iter_mut().flat_map(|block| block.exit.edges_mut()) {
        target.0 = numbers[dropped[target.0].map_or(target.0, |(_, onward)| onward)];
    }
    for instruction in &mut function.instructions {
        if let Kind::Phi(inputs) = &mut instruction.kind {
            inputs
                .iter_mut()
                .for_each(|(from, _)| from.0 = numbers[dropped[from.0].map_or(from.0, |(source, _)| source)]);
            inputs.sort_unstable();
        }
    }
}
