//! From a graph of statements to nested ones.
//!
//! `graph` joins conditions into `&&` and `||`. `placement` says where each node goes, and `nest` writes the nodes
//! there. `polish` then picks the forms that a person would, and `scope` declares each variable where it is needed.

mod graph;
mod nest;
mod placement;
mod polish;
mod scope;

use super::syntax::{Expression, Form, Statement};
use super::variables::Variables;
use nest::Nested;

/// Times that small nodes are copied in the hope of needing fewer flags.
const MAX_ROUNDS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Jump(usize),
    Branch(Expression, usize, usize),
    /// One arm is the default, which has no label.
    Switch(Expression, Vec<(Option<Expression>, usize)>),
    /// The last statement returns or traps.
    Stop,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub statements: Vec<Statement>,
    pub end: End,
    /// The function's block that it came from.
    pub block: usize,
}

impl Node {
    fn targets(&self) -> Vec<usize> {
        match &self.end {
            End::Jump(to) => vec![*to],
            End::Branch(_, taken, not_taken) => vec![*taken, *not_taken],
            End::Switch(_, arms) => arms.iter().map(|&(_, to)| to).collect(),
            End::Stop => Vec::new(),
        }
    }

    fn retarget(&mut self, mut new: impl FnMut(usize) -> usize) {
        match &mut self.end {
            End::Jump(to) => *to = new(*to),
            End::Branch(_, taken, not_taken) => (*taken, *not_taken) = (new(*taken), new(*not_taken)),
            End::Switch(_, arms) => arms.iter_mut().for_each(|(_, to)| *to = new(*to)),
            End::Stop => {}
        }
    }

    /// Whether it leaves the function after at most a few short calls, which a jump to it may as well repeat.
    fn is_bare_stop(&self) -> bool {
        let is_short = |statement: &Statement| match &statement.form {
            Form::Evaluate(call) => call.size() <= 6,
            Form::Assign(_) => false,
            _ => statement.expressions().iter().all(|value| value.size() <= 3),
        };
        self.end == End::Stop && (1..=3).contains(&self.statements.len()) && self.statements.iter().all(is_short)
    }
}

/// The function's body, from its nodes. The first is the entry.
pub fn structure(nodes: Vec<Node>, variables: &mut Variables) -> Vec<Statement> {
    let mut nodes = graph::simplified(nodes);
    let mut best = nest::nest(&nodes, variables.list.len());
    for _ in 0..MAX_ROUNDS {
        let Some(Nested { flags, obstacles, .. }) = best.as_ref().filter(|nested| !nested.obstacles.is_empty()) else {
            break;
        };
        let copied = graph::simplified(graph::with_copies(&nodes, obstacles));
        match nest::nest(&copied, variables.list.len()) {
            Some(better) if better.flags.len() < flags.len() => (nodes, best) = (copied, Some(better)),
            _ => break,
        }
    }
    let Nested { mut body, flags, .. } = best.unwrap_or_else(|| nest::dispatch(&nodes, variables.list.len()));
    variables.list.extend(flags);
    polish::function(&mut body, &variables.list);
    scope::declare(&mut body, &variables.list);
    body
}
