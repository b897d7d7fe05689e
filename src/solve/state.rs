//! What is true of all the paths that have reached one place, and how two such sets become one.

use super::walk::Walk;
use crate::ir::{Op, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

#[derive(Clone)]
pub struct State {
    /// The condition on the input for being here.
    pub guard: Value,
    /// The values that are live at the block's start, in the order of its list. After a return, the result.
    pub values: Vec<Value>,
    /// The bytes that have been written.
    pub memory: Rc<BTreeMap<u64, Value>>,
    /// How much input has been read, and whether a read has met its end. Paths that differ in these stay apart.
    pub position: (usize, bool),
    /// For each byte of each watched text in turn: whether the output ends with that text up to there.
    pub matches: Vec<Value>,
    pub has_printed: Value,
}

impl Walk<'_> {
    pub fn merged(&mut self, mut a: State, b: State) -> State {
        let guard = a.guard;
        let ours = a.values.iter_mut().chain(&mut a.matches).chain([&mut a.has_printed]);
        for (ours, &theirs) in ours.zip(b.values.iter().chain(&b.matches).chain([&b.has_printed])) {
            *ours = self.choose(guard, *ours, theirs);
        }
        if !Rc::ptr_eq(&a.memory, &b.memory) {
            let addresses: BTreeSet<u64> = a.memory.keys().chain(b.memory.keys()).copied().collect();
            self.spend(addresses.len());
            let byte = |address| {
                let (ours, theirs) = (self.byte(&a, address), self.byte(&b, address));
                (address, self.choose(guard, ours, theirs))
            };
            a.memory = Rc::new(addresses.into_iter().map(byte).collect());
        }
        a.guard = self.either(guard, b.guard);
        a
    }

    pub fn choose(&mut self, condition: Value, if_set: Value, if_clear: Value) -> Value {
        if if_set == if_clear { if_set } else { self.terms.select(condition, if_set, if_clear) }
    }

    /// The two arms of a branch join to the guard that it had, so that guards do not grow with every `if`.
    fn either(&mut self, a: Value, b: Value) -> Value {
        match self.siblings.get(&(a, b)).or(self.siblings.get(&(b, a))) {
            Some(&parent) => parent,
            None => self.terms.or(a, b),
        }
    }

    /// The guards of the paths on which `condition` holds, and of the rest.
    pub fn split(&mut self, guard: Value, condition: Value) -> (Value, Value) {
        let opposite = self.terms.not(condition);
        let halves = (self.terms.and(guard, condition), self.terms.and(guard, opposite));
        if !condition.is_constant() {
            self.siblings.insert(halves, guard);
        }
        halves
    }

    /// Keeps only the inputs for which `condition` holds.
    pub fn assume(&mut self, state: &mut State, condition: Value) {
        state.guard = self.terms.and(state.guard, condition);
    }

    pub fn compare(&mut self, op: Op, value: Value, bits: u64) -> Value {
        self.terms.binary(op, value, value.like(bits))
    }

    /// Writes one byte of output, on the paths where `condition` holds.
    pub fn print(&mut self, state: &mut State, condition: Value, byte: Value) {
        let (goal, mut start) = (self.goal, 0);
        for (number, text) in goal.prints.iter().chain(&goal.avoids).enumerate() {
            for (index, &wanted) in text.iter().enumerate().rev() {
                let before = if index == 0 { Value::TRUE } else { state.matches[start + index - 1] };
                let is_same = if before == Value::FALSE { before } else { self.compare(Op::Eq, byte, wanted.into()) };
                let goes_on = self.terms.and(before, is_same);
                state.matches[start + index] = self.choose(condition, goes_on, state.matches[start + index]);
            }
            start += text.len();
            let is_whole = state.matches[start - 1];
            if number == 0 && goal.prints.is_some() {
                state.has_printed = self.terms.or(state.has_printed, is_whole);
            } else {
                let is_absent = self.terms.not(is_whole);
                self.assume(state, is_absent);
            }
        }
    }

    /// Ends the paths of a state. `status` is `None` if the program did not exit by itself.
    pub fn finish(&mut self, state: &mut State, status: Option<Value>) {
        let has_status = match (self.goal.returns, status) {
            (None, _) => Value::TRUE,
            (Some(_), None) => Value::FALSE,
            (Some(wanted), Some(status)) => {
                let status = if self.is_function { status } else { self.terms.resize(status, 8) };
                self.compare(Op::Eq, status, wanted)
            }
        };
        let is_goal = self.terms.and(state.has_printed, has_status);
        let reached = self.terms.and(state.guard, is_goal);
        self.reached = self.terms.or(self.reached, reached);
        state.guard = Value::FALSE;
    }

    /// Ends paths that cannot be followed further. What they have printed so far still counts.
    pub fn lose(&mut self, state: &mut State, cause: String) {
        if state.guard != Value::FALSE {
            self.lost.insert(cause);
        }
        self.finish(state, None);
    }
}
