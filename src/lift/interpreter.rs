//! Noticing that a result is still an interpreter.
//!
//! It is one if a loop chooses among several ways by a value that it fetches, and the place of the next fetch may come
//! from what was fetched. A loop that only steps through its input, as a parser does, is not.

use crate::analysis::Outline;
use crate::ir::{Exit, Function, InstructionId, Kind, Op, Operand, Target};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// With fewer ways, a loop is plain code whatever it fetches.
const FEWEST_WAYS: usize = 4;
/// Instructions that point to the next one make a list, and so do many other things.
const FEWEST_LINKED_WAYS: usize = 8;
/// How many operations back from a value are looked at. Missing an interpreter loses a warning, and no more.
const MOST_VISITED: usize = 256;
const SAME_DEPTH: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interpreter {
    /// The x86 address at which it chooses a handler.
    pub dispatch: u64,
    /// The parameter that points to its program counter, if one does.
    pub state: Option<usize>,
}

/// `returns` are the places where byte code returns, which only choose among its call sites.
pub fn find(function: &Function, returns: &BTreeSet<u64>) -> Option<Interpreter> {
    let successors = |block: &crate::ir::Block| block.exit.edges().into_iter().map(|edge| edge.0).collect();
    let outline = Outline::new(&function.blocks.iter().map(successors).collect::<Vec<_>>());
    // Where each handler dispatches by itself, the cycles have no header. They lie within the span of a backward edge.
    let mut last_of_cycle = None;
    let is_in_loop = |&block: &usize| {
        last_of_cycle = last_of_cycle.max(outline.predecessors[block].last().copied());
        outline.innermost[block].is_some() || (!outline.is_reducible && last_of_cycle >= Some(block))
    };
    let in_loops: Vec<usize> = (0..function.blocks.len()).filter(is_in_loop).collect();
    let in_loops = || in_loops.iter().copied();
    let looped: FxHashSet<InstructionId> =
        in_loops().flat_map(|block| function.blocks[block].instructions.iter().copied()).collect();
    let search = Search { function, looped };

    let mut ways: FxHashMap<Operand, (usize, u64)> = FxHashMap::default();
    for block in in_loops().map(|block| &function.blocks[block]).filter(|block| !returns.contains(&block.origin)) {
        let calls = block.instructions.iter().filter_map(|id| match &function.instructions[id.0].kind {
            Kind::Call { callee, arguments } if function.declarations.callees[callee.0].target == Target::Indirect => {
                (!search.is_method(arguments[0])).then_some((arguments[0], FEWEST_WAYS))
            }
            _ => None,
        });
        let tested = block.exit.value().map(|&value| (value, block.exit.edges().len().saturating_sub(1)));
        for (value, count) in calls.chain(tested.filter(|_| !matches!(block.exit, Exit::Return(_)))) {
            let is_test = block.exit.value() == Some(&value) && count < FEWEST_LINKED_WAYS;
            for address in search.fetches_under(value).into_iter().filter(|&it| !(is_test && search.is_in_list(it))) {
                ways.entry(address).or_insert((1, block.origin)).0 += count;
            }
        }
    }
    let dispatches = ways.into_iter().filter(|&(_, (count, _))| count >= FEWEST_WAYS);
    let interpreter = |(address, (_, dispatch))| {
        let state =
            address_of_load(search.program_counter(address)?).and_then(|place| parameter_under(function, place));
        Some(Interpreter { dispatch, state })
    };
    dispatches.filter_map(interpreter).min()
}

/// The parameter that an address is a field of.
fn parameter_under(function: &Function, address: Operand) -> Option<usize> {
    match address {
        Operand::Parameter(index) => Some(index),
        Operand::Result(id) => match &function.instructions[id.0].kind {
            Kind::Pure(Op::Add, operands) if let Operand::Parameter(index) = operands[0] => Some(index),
            _ => None,
        },
        _ => None,
    }
}

struct Search<'a> {
    function: &'a Function,
    looped: FxHashSet<InstructionId>,
}

impl Search<'_> {
    /// The instructions in loops under `root`, going on below those that `opens`.
    fn under(&self, root: Operand, opens: impl Fn(&Kind) -> bool) -> Vec<&Kind> {
        let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![root]);
        while let Some(operand) = pending.pop().filter(|_| seen.len() < MOST_VISITED) {
            let Operand::Result(id) = operand else { continue };
            if self.looped.contains(&id) && seen.insert(id) {
                let kind = &self.function.instructions[id.0].kind;
                found.push(kind);
                match kind {
                    _ if !opens(kind) => {}
                    Kind::Pure(Op::Select, operands) => pending.extend(&operands[1..]),
                    _ => pending.extend(kind.operands()),
                }
            }
        }
        found
    }

    /// The addresses of the loads that a value is computed from, through tables too.
    fn fetches_under(&self, value: Operand) -> Vec<Operand> {
        let under = |value| self.under(value, |kind| matches!(kind, Kind::Pure(..) | Kind::Load { .. }));
        let mut addresses: Vec<Operand> = under(value).into_iter().filter_map(address_of_load).collect();
        // Unoptimised code keeps the opcode in a local.
        let stored: Vec<Operand> = addresses.iter().take(1).flat_map(|&place| self.stored_at(place)).collect();
        addresses.extend(stored.into_iter().flat_map(under).filter_map(address_of_load));
        addresses.into_iter().collect::<FxHashSet<_>>().into_iter().collect()
    }

    /// The phi or load under `address` that may be set from a load through itself.
    fn program_counter(&self, address: Operand) -> Option<&Kind> {
        let is_pure = |kind: &Kind| matches!(kind, Kind::Pure(..));
        self.under(address, is_pure).into_iter().find(|&counter| {
            let next: Vec<Operand> = match counter {
                Kind::Phi(_) => {
                    let home = self.reload(counter).and_then(|load| address_of_load(self.kind(load)?));
                    [counter.operands(), home.map_or(Vec::new(), |home| self.stored_at(home))].concat()
                }
                Kind::Load { address } if self.is_given_to_handler(*address) => return true,
                Kind::Load { address } => self.stored_at(*address),
                _ => return false,
            };
            let sources_of = |value| self.under(value, |kind| address_of_load(kind).is_none());
            let mut sources: Vec<&Kind> = next.into_iter().flat_map(sources_of).collect();
            // It may go through memory on its way round.
            let places: Vec<Operand> = sources.iter().copied().filter_map(address_of_load).collect();
            if places.iter().any(|&place| self.is_given_to_handler(place)) {
                return true;
            }
            sources.extend(places.iter().flat_map(|&place| self.stored_at(place)).flat_map(sources_of));
            let is_home = |place| places.contains(&place) && !self.stored_at(place).is_empty();
            let is_counter = |kind: &Kind| {
                let is_reloaded = address_of_load(kind).zip(address_of_load(counter));
                kind == counter
                    || is_reloaded.is_some_and(|(a, b)| self.is_same(a, b, SAME_DEPTH))
                    || address_of_load(kind).is_some_and(is_home)
            };
            let mut fetches = sources.into_iter().filter(|&kind| !is_counter(kind)).filter_map(address_of_load);
            fetches.any(|from| sources_of(from).into_iter().any(is_counter))
        })
    }

    fn kind(&self, operand: Operand) -> Option<&Kind> {
        if let Operand::Result(id) = operand { Some(&self.function.instructions[id.0].kind) } else { None }
    }

    /// The load that gives a phi its value for every further round, as in a loop that begins after that load.
    fn reload(&self, phi: &Kind) -> Option<Operand> {
        let is_looped = |input: &Operand| matches!(input, Operand::Result(id) if self.looped.contains(id));
        let inputs: Vec<Operand> = phi.operands().into_iter().filter(is_looped).collect();
        let (Kind::Phi(_), &[only]) = (phi, &inputs[..]) else { return None };
        self.kind(only).and_then(address_of_load).map(|_| only)
    }

    /// What an address is a fixed distance from, if that is not zero.
    fn base_of(&self, address: Operand) -> Option<&Kind> {
        let Kind::Pure(Op::Add, sum) = self.kind(address)? else { return None };
        self.kind(sum[0]).filter(|_| matches!(sum[1], Operand::Constant { .. }))
    }

    /// Whether it is a field of a node that a loop only ever reaches by following a pointer.
    fn is_in_list(&self, address: Operand) -> bool {
        let node_of = |field| self.base_of(field).or(self.kind(field));
        let link = node_of(address).and_then(|node| address_of_load(self.kind(self.reload(node)?)?));
        link.is_some_and(|link| node_of(link) == node_of(address))
    }

    /// Whether a function is a fixed field of a table that some object points to.
    fn is_method(&self, called: Operand) -> bool {
        let field = self.kind(called).and_then(address_of_load);
        matches!(field.and_then(|field| self.base_of(field)), Some(Kind::Load { .. }))
    }

    /// Whether a loop passes `place` to a function that it calls through a pointer, which may then store anything there.
    fn is_given_to_handler(&self, place: Operand) -> bool {
        self.looped.iter().any(|id| match &self.function.instructions[id.0].kind {
            Kind::Call { callee, arguments } => {
                self.function.declarations.callees[callee.0].target == Target::Indirect
                    && arguments[1..].iter().any(|&argument| self.is_same(argument, place, SAME_DEPTH))
            }
            _ => false,
        })
    }

    fn stored_at(&self, place: Operand) -> Vec<Operand> {
        let stores = self.looped.iter().filter_map(|id| match self.function.instructions[id.0].kind {
            Kind::Store { address, value } if self.is_same(address, place, SAME_DEPTH) => Some(value),
            _ => None,
        });
        stores.collect()
    }

    /// Whether two addresses are computed alike, so that a pointer which is loaded again counts as the same.
    fn is_same(&self, a: Operand, b: Operand, depth: u32) -> bool {
        let (Operand::Result(first), Operand::Result(second), 1..) = (a, b, depth) else { return a == b };
        match [first, second].map(|id| &self.function.instructions[id.0].kind) {
            _ if a == b => true,
            [own, other] if self.reload(own) == Some(b) || self.reload(other) == Some(a) => true,
            [Kind::Load { address: a }, Kind::Load { address: b }] => self.is_same(*a, *b, depth - 1),
            [Kind::Pure(op, own), Kind::Pure(other_op, others)] if op == other_op => {
                own.iter().zip(others).all(|(&a, &b)| self.is_same(a, b, depth - 1))
            }
            _ => false,
        }
    }
}

fn address_of_load(kind: &Kind) -> Option<Operand> {
    match kind {
        Kind::Load { address } => Some(*address),
        _ => None,
    }
}
