//! Declares each variable in the innermost block that holds all its uses, and where it can, at its first assignment.
//!
//! A value that comes round a loop has been assigned before the loop too, so no scope cuts one short.

use crate::emit::c::syntax::{Form, Role, Statement, Variable};
use std::collections::BTreeMap;
use std::ops::Range;

struct Scopes<'a> {
    variables: &'a [Variable],
    /// For each variable, the first and one past the last statement that mention it, numbered in order of writing.
    spans: Vec<Option<Range<usize>>>,
    is_declared: Vec<bool>,
    /// For each statement, one past the number of the last one within it.
    ends: Vec<usize>,
    has_labels: bool,
}

pub fn declare(body: &mut Vec<Statement>, variables: &[Variable]) {
    let is_declared = variables.iter().map(|variable| matches!(variable.role, Role::Parameter(_))).collect();
    let mut scopes =
        Scopes { variables, spans: vec![None; variables.len()], is_declared, ends: Vec::new(), has_labels: false };
    scopes.measure(body);
    let mut firsts: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (variable, span) in scopes.spans.iter().enumerate().filter(|&(variable, _)| !scopes.is_declared[variable]) {
        span.iter().for_each(|span| firsts.entry(span.start).or_default().push(variable));
    }
    // A `goto` may enter a block, and a state machine runs its cases in any order.
    if scopes.has_labels || variables.iter().any(|variable| variable.role == Role::State) {
        let all = scopes.declarations(firsts.into_values().flatten().collect(), 0);
        body.splice(0..0, all);
    } else {
        scopes.place(body, 0, &firsts);
    }
}

impl Scopes<'_> {
    fn measure(&mut self, body: &[Statement]) {
        for statement in body {
            let number = self.ends.len();
            self.ends.push(0);
            self.has_labels |= matches!(statement.form, Form::Label(_));
            for expression in statement.expressions() {
                expression
                    .for_each_variable(&mut |variable| self.spans[variable].get_or_insert(number..0).end = number + 1);
            }
            statement.bodies().into_iter().for_each(|inner| self.measure(inner));
            self.ends[number] = self.ends.len();
        }
    }

    /// Handles the statements numbered from `first`, and gives the next number.
    fn place(&mut self, body: &mut Vec<Statement>, first: usize, firsts: &BTreeMap<usize, Vec<usize>>) -> usize {
        let end = body.iter().fold(first, |number, _| self.ends[number]);
        let mut number = first;
        for mut statement in std::mem::take(body) {
            let own = number..self.ends[number];
            statement
                .bodies_mut()
                .into_iter()
                .fold(number + 1, |inner_first, inner| self.place(inner, inner_first, firsts));
            let mut early = Vec::new();
            for &variable in firsts.range(own.clone()).flat_map(|(_, variables)| variables) {
                let Some(span) =
                    self.spans[variable].clone().filter(|span| span.end <= end && !self.is_declared[variable])
                else {
                    continue;
                };
                self.is_declared[variable] = true;
                let assignment = match &mut statement.form {
                    Form::Assign(assignment) => Some(assignment),
                    Form::Loop(repeated) if span.end <= own.end => repeated.start.first_mut(),
                    _ => None,
                };
                match assignment.filter(|own| own.target.as_variable() == Some(variable) && !own.value.reads(variable))
                {
                    Some(assignment) => assignment.declares = true,
                    None => early.push(variable),
                }
            }
            body.extend(self.declarations(early, statement.block));
            body.push(statement);
            number = own.end;
        }
        end
    }

    /// Integers of one type share a line.
    fn declarations(&self, variables: Vec<usize>, block: usize) -> Vec<Statement> {
        let mut lines: Vec<Vec<usize>> = Vec::new();
        for variable in variables {
            let of = &self.variables[variable].of;
            let is_like =
                |line: &&mut Vec<usize>| line.len() < 12 && self.variables[line[0]].of == *of && of.pointee().is_none();
            match lines.iter_mut().rev().take(8).find(is_like) {
                Some(line) => line.push(variable),
                None => lines.push(vec![variable]),
            }
        }
        lines.into_iter().map(|line| Form::Declare(line).at(block)).collect()
    }
}
