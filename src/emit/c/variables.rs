//! Out of SSA: a phi shares a variable with each of its inputs that is never alive at the same time.
//!
//! Only values joined through phis can share, so liveness and interference are found for those alone.

use super::code::{Code, Definition, Id};
use super::memory::Typing;
use super::schedule::Schedule;
use super::syntax::{Role, Variable};
use crate::emit::c::classes::Classes;
use crate::ir::{Exit, Scalar};
use crate::types::Type;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// What goes up by more is a sum or a key, and no index.
const MAX_COUNTER_STEP: u64 = 64;

pub struct Variables {
    pub list: Vec<Variable>,
    /// The index in `list` for each value that has one.
    pub of: Vec<Option<usize>>,
}

/// A phi, one of its inputs, and the block that the input comes from.
type Link = (Id, Id, usize);

impl Variables {
    pub fn new(code: &Code, schedule: &Schedule, typing: &Typing, votes: &[i32]) -> Variables {
        let parameters: Vec<Id> = (0..code.declarations.parameters.len()).map(|index| code.parameter(index)).collect();
        let mut links: Vec<Link> = Vec::new();
        for &phi in schedule.phis.iter().flatten() {
            let Definition::Phi(inputs) = &code[phi] else { continue };
            let copies = inputs.iter().filter(|&&(_, input)| schedule.reads(code, vec![input]) == [input]);
            links.extend(copies.map(|&(from, input)| (phi, input, from)));
        }
        links.sort_by_key(|&(.., from)| Reverse(code.outline.loops_around(from).count()));
        links.extend(updates(code, schedule));
        let mut conflicts = conflicts(code, schedule, &links, &parameters);
        let mut classes = Classes::new(code);
        let target = |id: Id| typing.types[id].as_ref().and_then(Type::pointee);
        let format = |id: Id| typing.types[id].as_ref().and_then(super::floats::format_of);
        for &(phi, input, _) in &links {
            let (a, b) = (classes.find(phi), classes.find(input));
            let agree = match (target(phi), target(input)) {
                (Some(x), Some(y)) => x.is_compatible(y) && x.is_const() == y.is_const(),
                _ if format(phi) != format(input) => false,
                (None, None) => typing.types[input].as_ref().is_none_or(|of| *of.plain() != Type::BOOL),
                _ => false,
            };
            let size = |class| conflicts.get(&class).map_or(0, Vec::len);
            let (small, large) = if size(a) < size(b) { (a, b) } else { (b, a) };
            let clash =
                conflicts.get(&small).is_some_and(|others| others.iter().any(|&other| classes.find(other) == large));
            if a != b && agree && !clash {
                classes.union(a, b);
                let mut joined = conflicts.remove(&large).unwrap_or_default();
                joined.extend(conflicts.remove(&small).unwrap_or_default());
                conflicts.insert(classes.find(a), joined);
            }
        }

        let mut variables = Variables { list: Vec::new(), of: vec![None; code.values.len()] };
        let mut members: Vec<Vec<Id>> = Vec::new();
        let mut indexes = FxHashMap::default();
        let computed = schedule.phis.iter().chain(&schedule.statements).flatten().filter(|&&id| schedule.is_used[id]);
        for &id in parameters.iter().chain(computed) {
            let index = *indexes.entry(classes.find(id)).or_insert(members.len());
            members.resize(members.len().max(index + 1), Vec::new());
            members[index].push(id);
            variables.of[id] = Some(index);
        }
        let mut is_returned = vec![false; code.values.len()];
        for exit in &code.exits {
            if let &Exit::Return(Some(result)) = exit {
                is_returned[result] = true;
            }
        }
        variables.list =
            members.into_iter().map(|members| describe(code, typing, votes, &is_returned, members)).collect();
        variables
    }

    pub fn add(&mut self, of: Type, role: Role) -> usize {
        self.list.push(Variable { of, role, values: Vec::new() });
        self.list.len() - 1
    }
}

/// Pairs each value that flows into a phi with the earlier value that it is an update of, as in `x = x * 3`.
fn updates(code: &Code, schedule: &Schedule) -> Vec<Link> {
    let mut updates = Vec::new();
    for &phi in schedule.phis.iter().flatten() {
        let Definition::Phi(inputs) = &code[phi] else { continue };
        for &(from, input) in inputs {
            let is_start_of_loop = from < code.values[phi].block && code.outline.is_header(code.values[phi].block);
            if matches!(code[input], Definition::Pure(..) | Definition::Address(_)) && !is_start_of_loop {
                let old = schedule.reads(code, code[input].operands()).into_iter().rev().find(|&old| {
                    matches!(code[old], Definition::Phi(_)) && code.values[old].width == code.values[phi].width
                });
                updates.extend(old.map(|old| (phi, old, from)));
            }
        }
    }
    updates
}

/// For each linked value, those in its web that are alive where it is defined, and the reverse.
fn conflicts(code: &Code, schedule: &Schedule, links: &[Link], parameters: &[Id]) -> FxHashMap<Id, Vec<Id>> {
    let mut webs = Classes::new(code);
    let mut is_linked = vec![false; code.values.len()];
    for &(phi, input, _) in links {
        webs.union(phi, input);
        (is_linked[phi], is_linked[input]) = (true, true);
    }
    let reads = |operands| schedule.reads(code, operands).into_iter().filter(|&read| is_linked[read]);
    let count = code.exits.len();
    let mut at_end: Vec<Vec<Id>> =
        code.exits.iter().map(|exit| reads(exit.value().copied().into_iter().collect()).collect()).collect();
    for &phi in schedule.phis.iter().flatten() {
        if let Definition::Phi(inputs) = &code[phi] {
            inputs.iter().for_each(|&(from, input)| at_end[from].extend(reads(vec![input])));
        }
    }
    let mut uses: Vec<(Id, usize)> = Vec::new();
    for (block, at_end) in at_end.iter().enumerate() {
        let inside = schedule.statements[block].iter().flat_map(|&id| reads(code[id].operands()));
        uses.extend(inside.chain(at_end.iter().copied()).map(|read| (read, block)));
    }
    uses.sort_unstable();
    // Walks up from each use to the definition.
    let (mut entered, mut left) = (vec![None; count], vec![None; count]);
    for (id, block) in uses {
        let mut pending = vec![block];
        while let Some(block) = pending.pop() {
            if block != code.values[id].block && entered[block].replace(id) != Some(id) {
                for &from in &code.outline.predecessors[block] {
                    if left[from].replace(id) != Some(id) {
                        at_end[from].push(id);
                        pending.push(from);
                    }
                }
            }
        }
    }

    let mut conflicts: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
    for (block, at_end) in at_end.into_iter().enumerate() {
        let mut alive: FxHashMap<Id, FxHashSet<Id>> = FxHashMap::default();
        let revive =
            |alive: &mut FxHashMap<Id, FxHashSet<Id>>, id: Id| _ = alive.entry(webs.find(id)).or_default().insert(id);
        let mut define = |alive: &mut FxHashMap<Id, FxHashSet<Id>>, id: Id| {
            if let Some(others) = alive.get_mut(&webs.find(id)) {
                others.remove(&id);
                conflicts.entry(id).or_default().extend(others.iter());
                others.iter().for_each(|&other| conflicts.entry(other).or_default().push(id));
            }
        };
        at_end.into_iter().for_each(|id| revive(&mut alive, id));
        for &id in schedule.statements[block].iter().rev() {
            define(&mut alive, id);
            reads(code[id].operands()).for_each(|read| revive(&mut alive, read));
        }
        // These are all defined at once.
        let first = if block == 0 { parameters } else { &schedule.phis[block] };
        first.iter().for_each(|&id| revive(&mut alive, id));
        first.iter().for_each(|&id| define(&mut alive, id));
    }
    conflicts
}

fn describe(code: &Code, typing: &Typing, votes: &[i32], is_returned: &[bool], values: Vec<Id>) -> Variable {
    let first = values[0];
    let width = code.values[first].width;
    let vote: i32 = values.iter().filter_map(|&id| votes.get(id.0)).sum();
    let suits = |of: &&Type| match of.scalar() {
        Some(Scalar::Integer { signed, .. }) => {
            values.len() == 1 || (*of.plain() != Type::BOOL && (vote == 0 || signed == (vote > 0)))
        }
        _ => true,
    };
    let is_parameter = matches!(code[first], Definition::Parameter(_));
    let declared = values.iter().filter_map(|&id| typing.types[id].as_ref()).find(|of| is_parameter || suits(of));
    let of = declared.cloned().unwrap_or_else(|| Type::of_scalar(Scalar::Integer { width, signed: vote > 0 }));
    let counts = |&id: &Id| {
        let steps = |input| {
            code.as_increment(input)
                .is_some_and(|(from, by)| values.contains(&from) && by.unsigned_abs() <= MAX_COUNTER_STEP)
        };
        matches!(code[id], Definition::Phi(_))
            && code.outline.is_header(code.values[id].block)
            && code[id].choices().into_iter().any(steps)
    };
    let role = match code[first] {
        Definition::Parameter(index) => Role::Parameter(index),
        _ if values.iter().take(64).any(counts) && of.pointee().is_none() => Role::Counter,
        _ if values.iter().any(|&id| is_returned[id])
            && values.iter().any(|&id| matches!(code[id], Definition::Phi(_))) =>
        {
            Role::Result
        }
        _ => Role::Other,
    };
    Variable { of, role, values }
}
