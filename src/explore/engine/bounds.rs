//! How far a jump table's index goes: keeping the test that says so, and asking the prover when ranges cannot tell.

use super::attempt::Engine;
use super::stop::Stop;
use crate::analysis::Linear;
use crate::explore::learn::Learner;
use crate::explore::paths::graph::{EdgeId, Start};
use crate::explore::paths::marks::Role;
use crate::explore::paths::symbols::{Conditions, Source};
use crate::ir::{Op, Substitution, Value};

/// How many of the latest guards may bound an index.
pub const GUARDS: usize = 8;
/// An address with two remainders in it has fewer terms than this above their dividends. One that is missed is unbounded.
const REMAINDER_TERMS: usize = 48;

impl Engine<'_> {
    /// Call at a jump that is not constant. If a range check leads straight to it, paths no longer meet between the
    /// two: each checked another value, so a merge would drop the guard and leave the table with no end.
    pub(super) fn keep_range_check(&mut self) -> Result<(), Stop> {
        let Start::Point(point) = self.graph[self.block].start else { return Ok(()) };
        let first_run = point.address..self.survey.code.end_of(point.address).unwrap_or(0);
        let incoming = self.graph[self.block].incoming.clone();
        let is_checked = first_run.contains(&self.terms.origin) && incoming.iter().any(|&edge| self.checks_range(edge));
        if !is_checked || !self.survey.range_checked.insert(point) {
            return Ok(());
        }
        if incoming.len() > 1 { Err(Stop::Restart(Learner::Tables, Vec::new())) } else { Ok(()) }
    }

    /// Call in an arm that goes on to a jump table. Later paths meet before its range check instead, or every case of
    /// a switch in a loop would get a switch of its own.
    pub(super) fn meet_before_range_check(&mut self) {
        let forks = self.graph[self.block].incoming.first().map(|&arm| self.graph[arm].from);
        let mark = forks.and_then(|block| self.graph[block].body.trace.last());
        if let Some(&mark) = mark.filter(|_| !self.survey.is_interpreted()) {
            self.survey.marks.set_role(mark, Role::Join);
        }
    }

    /// The phis that only choose where in a caller's memory `target` is read from. Knowing them would not decide it.
    pub(super) fn outside_indexes(&self, target: Value) -> Vec<Value> {
        let leaves = |value| self.symbols.leaves(&self.terms, value, Conditions::Skip).found.into_iter().map(|it| it.0);
        let is_outside = |address: Value| {
            let form = Linear::of(&self.terms, address);
            self.image.segment_at(form.constant).is_none_or(|_| form.constant < 0x1000)
                && self.inputs.parameters.iter().any(|&parameter| form.has_base(parameter))
        };
        let addresses = leaves(target).filter_map(|leaf| match self.symbols.source(leaf)? {
            Source::Memory { address } if is_outside(*address) => Some(*address),
            _ => None,
        });
        addresses.flat_map(leaves).collect()
    }

    /// The address with any remainder in it spelt as one, so that its range shows.
    pub(super) fn with_remainders(&mut self, address: Value) -> Value {
        Substitution::from_iter(self.remainders_in(address)).apply(&mut self.terms, address)
    }

    /// The same for the whole path, so that its guards still speak of the index.
    pub(super) fn spell_remainders(&mut self, address: Value) -> Result<(), Stop> {
        let mut found = self.remainders_in(address);
        found.retain(|&(sum, _)| self.cursor.substituted.insert(sum));
        if found.is_empty() { Ok(()) } else { Err(Stop::Substitute(found)) }
    }

    fn remainders_in(&mut self, address: Value) -> Vec<(Value, Value)> {
        let (mut near, mut next) = (Vec::from_iter(address.term()), 0);
        while let Some(&term) = near.get(next).filter(|_| near.len() < REMAINDER_TERMS) {
            for operand in self.terms.node(term).into_iter().flat_map(|node| node.iter()) {
                near.extend(operand.term().filter(|term| !near.contains(term)));
            }
            next += 1;
        }
        near.sort_unstable();
        crate::simplify::remainders(&mut self.terms, &near)
    }

    /// Whether the last fork before an edge compared a value with a constant.
    fn checks_range(&self, edge: EdgeId) -> bool {
        let is_range = |(guard, _): (Value, u64)| {
            let order = self.terms.as_op(guard, Op::Ult).or(self.terms.as_op(guard, Op::Slt));
            order.is_some_and(|node| node.iter().any(|operand| operand.is_constant()))
        };
        // A fork leaves one guard, or two if its cut is not its condition.
        self.graph[edge].state.path.guards.iter().take(2).any(is_range)
    }

    /// Adds a guard that bounds the index of the innermost load under `target`. Returns whether it could.
    pub(super) fn bound_index(&mut self, target: Value) -> bool {
        let leaves = self.symbols.leaves(&self.terms, target, Conditions::Skip).found;
        let index = leaves.iter().rev().find_map(|&(leaf, _)| match self.symbols.source(leaf)? {
            Source::Table { address, .. } => match Linear::of(&self.terms, *address).parts[..] {
                [(index, _)] => Some(index),
                _ => None,
            },
            _ => None,
        });
        let Some(index) = index else { return false };
        let guards: Vec<_> = self.path.guards.iter().take(GUARDS).collect();
        let known: Vec<Value> =
            guards.into_iter().map(|(value, bits)| self.terms.equal(value, value.like(bits))).collect();
        let Some(high) = self.bounds.largest(&mut self.terms, index, known) else { return false };
        let beyond = self.terms.ult(index.like(high), index);
        let is_news = !beyond.is_constant() && self.path.guards.lookup(beyond).is_none();
        if is_news {
            self.path.guards = self.path.guards.with(beyond, 0);
        }
        is_news
    }
}
