//! Decides which values get a statement, and in what order. The rest are written out where they are used.
//!
//! A load or division moves only where no store or call lies between, and nothing moves into a loop.

use super::code::{Code, Definition, Id, Value};
use crate::ir::{Exit, Op};

/// Operators in one statement: about what fits on a line.
const MAX_OPERATORS: usize = 12;
/// How far a statement looks ahead for a better place.
const MAX_DELAY: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum User {
    Value(Id),
    Exit(usize),
    /// A phi in `to`, by the edge from `from`.
    Edge {
        from: usize,
        to: usize,
    },
}

pub struct Schedule {
    pub is_inline: Vec<bool>,
    pub phis: Vec<Vec<Id>>,
    /// For each block, the values that are statements.
    pub statements: Vec<Vec<Id>>,
    pub is_used: Vec<bool>,
}

/// When a statement runs: its block, and how many effects came before it.
#[derive(Clone, Copy)]
struct Moment {
    block: usize,
    epoch: usize,
}

impl Schedule {
    pub fn new(code: &mut Code) -> Schedule {
        repeat_steps(code);
        let live = code.live();
        let mut users = vec![Vec::new(); code.values.len()];
        for &id in &live {
            match &code[id] {
                Definition::Phi(inputs) => {
                    inputs
                        .iter()
                        .for_each(|&(from, input)| users[input].push(User::Edge { from, to: code.values[id].block }));
                }
                other => other.operands().into_iter().for_each(|operand| users[operand].push(User::Value(id))),
            }
        }
        for (block, exit) in code.exits.iter().enumerate() {
            exit.value().into_iter().for_each(|&value| users[value].push(User::Exit(block)));
        }
        sink_increments(code, &live, &users);
        let live = code.live();
        let blocks = vec![Vec::new(); code.exits.len()];
        let is_used = users.iter().map(|users| !users.is_empty()).collect();
        let mut schedule =
            Schedule { is_inline: vec![false; users.len()], phis: blocks.clone(), statements: blocks, is_used };
        schedule.choose(code, &live, &users);
        schedule.keep_order(code, &live, &users);
        for &id in live.iter().filter(|&&id| !schedule.is_inline[id]) {
            let list =
                if matches!(code[id], Definition::Phi(_)) { &mut schedule.phis } else { &mut schedule.statements };
            list[code.values[id].block].push(id);
        }
        schedule.delay_updates(code);
        schedule
    }

    /// Inlines what is used once, as long as the statement stays short.
    fn choose(&mut self, code: &Code, live: &[Id], users: &[Vec<User>]) {
        // In halves, since a conversion mostly prints as nothing but still nests.
        let mut weights = vec![0; code.values.len()];
        for &id in live {
            if matches!(code[id], Definition::Phi(_)) {
                continue;
            }
            let mut operands = code[id].operands();
            let is_extension = matches!(code.as_pure(id), Some((Op::ZExt | Op::SExt, _)));
            // An extension is written as its operand, so it needs no name however often it is used.
            let is_free =
                matches!(code[id], Definition::Project(..)) || (is_extension && code.values[operands[0]].width > 1);
            if is_free && (users[id].len() > 1 || !is_extension) {
                self.is_inline[operands[0]] = false;
                self.is_inline[id] = true;
                continue;
            }
            let own = match &code[id] {
                Definition::Pure(Op::ZExt | Op::SExt | Op::Extract(_), _) => 1,
                other => 2 * other.address().map_or(1, |address| address.terms.len().max(1)),
            };
            operands.retain(|&operand| self.is_inline[operand]);
            operands.sort_by_key(|&operand| weights[operand]);
            weights[id] = own + operands.iter().map(|&operand| weights[operand]).sum::<usize>();
            while weights[id] > 2 * MAX_OPERATORS
                && let Some(heaviest) = operands.pop().filter(|&operand| weights[operand] > 0)
            {
                self.is_inline[heaviest] = false;
                weights[id] -= weights[heaviest];
            }
            self.is_inline[id] = users[id].len() == 1;
        }
    }

    /// Takes back each inlining that would move a value across an effect or into a loop.
    fn keep_order(&mut self, code: &Code, live: &[Id], users: &[Vec<User>]) {
        let (epochs, ends) = epochs(code, live);
        let mut moments = vec![Moment { block: 0, epoch: 0 }; code.values.len()];
        for (index, &id) in live.iter().enumerate().rev() {
            let block = code.values[id].block;
            moments[id] = Moment { block, epoch: epochs[id] };
            let (true, &[user]) = (self.is_inline[id], &users[id][..]) else { continue };
            let moment = match user {
                User::Value(user) => moments[user],
                User::Exit(block) | User::Edge { from: block, .. } => Moment { block, epoch: ends[block] },
            };
            let is_ready = match user {
                // A statement before the test leaves the way back empty, as `do ... while` needs it.
                User::Edge { from, to } if to <= from && !matches!(code.exits[from], Exit::Jump(_)) => false,
                _ if code[id].has_effect() => self.call_comes_first(code, &live[index..], users, moment.block),
                _ => !code[id].is_ordered() || moment.epoch == epochs[id],
            };
            let is_free = matches!(code[id], Definition::Project(..))
                || matches!(code.as_pure(id), Some((Op::ZExt | Op::SExt, &[from])) if !self.is_inline[from]);
            self.is_inline[id] =
                is_free || (is_ready && code.outline.innermost[block] == code.outline.innermost[moment.block]);
            if self.is_inline[id] && !code[id].has_effect() {
                moments[id] = moment;
            }
        }
    }

    /// Whether the call at the front of `rest` would run unconditionally, and before all else that touches memory, in
    /// the statement that uses it. C gives no order to the operands of an expression.
    fn call_comes_first(&self, code: &Code, rest: &[Id], users: &[Vec<User>], block: usize) -> bool {
        let mut part = rest[0];
        if code.values[part].block != block {
            return false;
        }
        for &next in rest[1..].iter().take_while(|&&next| code.values[next].block == block).take(MAX_DELAY) {
            if users[part] != [User::Value(next)] {
                if code[next].is_ordered() {
                    return false;
                }
                continue;
            }
            // `?:`, `&&` and `||` may skip an operand.
            if matches!(code.as_pure(next), Some((op, _)) if op == Op::Select || (code.values[next].width == 1 && !op.is_comparison()))
            {
                return false;
            }
            if !self.is_inline[next] {
                return true;
            }
            part = next;
        }
        let is_near = rest.get(MAX_DELAY + 1).is_none_or(|&far| code.values[far].block != block);
        is_near && users[part] == [User::Exit(block)]
    }

    /// Moves a variable's update below the last use of its old value, so that both can be one variable.
    fn delay_updates(&mut self, code: &Code) {
        let mut updated = vec![None; code.values.len()];
        for &phi in self.phis.iter().flatten() {
            code[phi].operands().into_iter().for_each(|input| updated[input] = Some(phi));
        }
        for block in 0..self.statements.len() {
            let mut statements = std::mem::take(&mut self.statements[block]);
            for index in (0..statements.len()).rev() {
                let id = statements[index];
                let Some(old) = updated[id].filter(|_| !code[id].has_effect()) else { continue };
                let is_ordered = self.tree(code, id).iter().any(|&part| code[part].is_ordered());
                let mut place = index;
                for (later, &other) in statements.iter().enumerate().skip(index + 1).take(MAX_DELAY) {
                    let tree = self.tree(code, other);
                    if tree.contains(&id) || (is_ordered && tree.iter().any(|&part| code[part].has_effect())) {
                        break;
                    }
                    if tree.contains(&old) {
                        place = later;
                    }
                }
                statements[index..=place].rotate_left(1);
            }
            self.statements[block] = statements;
        }
    }

    /// Every value that the statement for `id` mentions, beginning with `id`.
    fn tree(&self, code: &Code, id: Id) -> Vec<Id> {
        let mut tree = vec![id];
        let mut next = 0;
        while let Some(&part) = tree.get(next) {
            if next == 0 || self.is_inline[part] {
                tree.extend(code[part].operands());
            }
            next += 1;
        }
        tree
    }

    /// The values with variables that writing out `operands` reads.
    pub fn reads(&self, code: &Code, mut operands: Vec<Id>) -> Vec<Id> {
        let mut reads = Vec::new();
        while let Some(id) = operands.pop() {
            match code[id] {
                Definition::Constant(_) | Definition::Object(_) => {}
                _ if self.is_inline[id] => operands.extend(code[id].operands()),
                _ => reads.push(id),
            }
        }
        reads
    }
}

/// Numbers the stretches between effects: the one before each value, and the one at the end of each block.
fn epochs(code: &Code, live: &[Id]) -> (Vec<usize>, Vec<usize>) {
    let (mut epochs, mut ends) = (vec![0; code.values.len()], vec![0; code.exits.len()]);
    let (mut values, mut last) = (live.iter().peekable(), 0);
    for block in 0..ends.len() {
        let predecessors = &code.outline.predecessors[block];
        let mut epoch = predecessors.first().map_or(0, |&from| ends[from]);
        if predecessors.iter().any(|&from| from >= block || ends[from] != epoch) {
            last += 1;
            epoch = last;
        }
        while let Some(&id) = values.next_if(|&&id| code.values[id].block == block) {
            epochs[id] = epoch;
            if code[id].has_effect() {
                last += 1;
                epoch = last;
            }
        }
        ends[block] = epoch;
    }
    (epochs, ends)
}

/// Moves `i + 1` to the block that uses it. It may have been placed early for an address that no longer needs it.
fn sink_increments(code: &mut Code, live: &[Id], users: &[Vec<User>]) {
    for &id in live {
        let is_increment = code.as_increment(id).is_some()
            || matches!(&code[id], Definition::Address(address) if address.terms.is_empty());
        let block_of = |user: &User| match *user {
            User::Value(user) => code.values[user].block,
            User::Exit(block) | User::Edge { from: block, .. } => block,
        };
        let (home, outline) = (code.values[id].block, &code.outline);
        if is_increment
            && let Some(block) = users[id].iter().map(block_of).min()
            && block != home
            && outline.is_reducible
            && outline.innermost[block] == outline.innermost[home]
            && users[id].iter().all(|user| outline.dominates(block, block_of(user)))
            && code[id]
                .operands()
                .iter()
                .all(|&operand| matches!(code[operand], Definition::Phi(_) | Definition::Constant(_)))
        {
            (code.values[id].block, code.values[id].position) = (block, 0);
        }
    }
}

/// Computes a counter's `i + 1` again on the way back, if `i` is still read after the first. It then needs no name.
fn repeat_steps(code: &mut Code) {
    let live = code.live();
    let mut last_reader = vec![None; code.values.len()];
    for &id in live.iter().filter(|&&id| !matches!(code[id], Definition::Phi(_))) {
        for read in code[id].operands() {
            if code.outline.is_in_loop(code.values[id].block, code.values[read].block) {
                last_reader[read] = Some(id);
            }
        }
    }
    for phi in live {
        let Definition::Phi(mut inputs) = code[phi].clone() else { continue };
        for (from, input) in &mut inputs {
            let is_step = match &code[*input] {
                Definition::Address(address) => address.base == Some(phi) && address.terms.is_empty(),
                _ => code.as_increment(*input).is_some_and(|(old, _)| old == phi),
            };
            if is_step && last_reader[phi] != Some(*input) && code.values[*input].block != *from {
                code.values.push(Value { block: *from, position: usize::MAX, ..code.values[*input].clone() });
                *input = Id(code.values.len() - 1);
            }
        }
        code.values[phi].definition = Definition::Phi(inputs);
    }
}
