//! From SSA blocks to a graph of C statements, with each phi turned into assignments on its edges.

mod arithmetic;
mod floats;
mod place;
mod typed;
mod value;

pub use typed::{Style, Typed};

use super::code::{Code, Definition, Id};
use super::control::{End, Node};
use super::memory::Typing;
use super::schedule::Schedule;
use super::syntax::{Expression, Form, Role, Statement, Variable};
use super::text::{Helper, Names, string_literal};
use super::variables::Variables;
use crate::analysis::ranges::Ranges;
use crate::ir::{Exit, Scalar};
use crate::types::{Signature, Type};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// What the body refers to, and the file must therefore declare.
#[derive(Default)]
pub struct Uses {
    pub objects: BTreeSet<usize>,
    pub callees: BTreeSet<usize>,
    /// The name of the helper that makes a struct of the function's two results.
    pub pair: Option<String>,
    pub helpers: BTreeMap<Helper, String>,
}

pub struct Lowering<'a> {
    code: &'a Code<'a>,
    ranges: &'a Ranges,
    typing: &'a Typing<'a>,
    schedule: &'a Schedule,
    signature: &'a Signature,
    votes: &'a [i32],
    pub variables: Variables,
    pub names: Names<'a>,
    pub uses: Uses,
    /// For each value, whether it is a pointer that is indexed somewhere, so that `p[0]` reads better than `*p`.
    is_array: Vec<bool>,
    /// For each object, whether it is written as a string literal.
    literals: Vec<bool>,
    /// The variable that holds the second result until the return.
    second_result: Option<usize>,
}

impl<'a> Lowering<'a> {
    pub fn new(
        code: &'a Code,
        ranges: &'a Ranges,
        typing: &'a Typing,
        schedule: &'a Schedule,
        signature: &'a Signature,
        votes: &'a [i32],
        names: Names<'a>,
    ) -> Lowering<'a> {
        let live = code.live();
        let mut is_array = vec![false; code.values.len()];
        for address in live.iter().filter(|&&id| code[id].is_ordered()).filter_map(|&id| code[id].address()) {
            address
                .base
                .into_iter()
                .for_each(|base| is_array[base] |= address.offset != 0 || !address.terms.is_empty());
        }
        let variables = Variables::new(code, schedule, typing, votes);
        let literals = literals(code, &live);
        Lowering {
            code,
            ranges,
            typing,
            schedule,
            signature,
            votes,
            variables,
            names,
            uses: Uses::default(),
            is_array,
            literals,
            second_result: None,
        }
    }

    /// One node for each block, in order, and then one for each edge that has assignments.
    pub fn nodes(&mut self) -> Vec<Node> {
        if let Some(second) = self.code.declarations.second_result() {
            self.second_result = Some(self.variables.add(Type::of_scalar(second), Role::Other));
            let is_struct =
                [Scalar::LONG_DOUBLE, Scalar::VECTOR].iter().all(|it| self.code.declarations.results() != it);
            self.uses.pair = is_struct.then(|| self.names.claim(&format!("{}_result", self.names.function)));
        }
        let mut edges = Vec::new();
        let mut nodes: Vec<Node> = (0..self.code.exits.len()).map(|block| self.node(block, &mut edges)).collect();
        let views = self.views();
        nodes[0].statements.splice(0..0, views);
        nodes.extend(edges);
        nodes
    }

    /// A parameter that is used as another type than it was declared with gets a variable of that type. So does
    /// each half of a vector.
    fn views(&mut self) -> Vec<Statement> {
        let mut views = Vec::new();
        for (index, declared) in self.signature.parameter_types.iter().enumerate() {
            let Some(view) = self.variables.of[self.code.parameter(index)] else { continue };
            let (of, declared) = (self.variables.list[view].of.clone(), declared.unqualified());
            let given = match self.code.declarations.parameters[index].scalar {
                Scalar::Half { is_high } => super::vectors::half(
                    Expression::atom(&self.names.parameters[index - usize::from(is_high)]),
                    is_high,
                ),
                _ if self.signature.is_declared && of != declared => {
                    Expression::variable(self.variables.add(declared.clone(), Role::Parameter(index)))
                }
                _ => continue,
            };
            self.variables.list[view].role = Role::Other;
            let given = Typed::new(given, declared).into_bits().converted(&of, self.code.pointer_width());
            views.push(Form::assign(Expression::variable(view), given).at(0));
        }
        views
    }

    fn node(&mut self, block: usize, edges: &mut Vec<Node>) -> Node {
        let (code, schedule, origin) = (self.code, self.schedule, self.code.origins[block]);
        let statements = schedule.statements[block].iter().map(|&id| self.statement(id).at(origin));
        let mut statements: Vec<Statement> = statements.collect();
        let mut targets = FxHashMap::default();
        for to in code.successors(block) {
            let statements = self.copies(block, to);
            targets.insert(to, if statements.is_empty() { to } else { code.exits.len() + edges.len() });
            edges.extend((!statements.is_empty()).then_some(Node { statements, end: End::Jump(to), block: origin }));
        }
        // A second result that is given just before the return needs no variable.
        let second = self.second_result.filter(|_| matches!(code.exits[block], Exit::Return(Some(_))));
        let is_given = |last: &mut Statement| matches!(&last.form, Form::Assign(it) if second.is_some() && it.target.as_variable() == second);
        let last_given = statements.pop_if(is_given);
        let mut stop = |form: Form| {
            statements.push(form.at(origin));
            End::Stop
        };
        let end = match &code.exits[block] {
            Exit::Jump(to) => End::Jump(targets[to]),
            Exit::Branch { condition, taken, not_taken } => {
                End::Branch(self.condition(*condition, block), targets[taken], targets[not_taken])
            }
            Exit::Switch { value, cases, default } => {
                let (width, typed) = (code.values[*value].width, self.number(*value, block));
                let is_signed = width > 1 && typed.range.low < 0 && typed.is_exact(width, true);
                let typed = typed.exact(width, is_signed);
                // A label outside the expression's type would be converted, and could then match.
                let labels =
                    cases.iter().map(|(case, to)| (Typed::number(*case, Style::Quantity).exact(width, is_signed), to));
                let labels = labels.filter(|(label, _)| label.range.within(typed.rank().range()));
                let mut arms: Vec<_> =
                    labels.map(|(label, to)| (Some(label.spelled_for(&typed.of).expression), targets[to])).collect();
                // A jump table has no default, but the gaps between its cases all lead to one place.
                let mut counts = BTreeMap::<usize, usize>::new();
                cases.iter().for_each(|&(_, to)| *counts.entry(to).or_default() += 1);
                let gaps = counts.into_iter().max_by_key(|&(_, count)| count).filter(|&(_, count)| count > 2);
                let default = default.or(gaps.map(|(to, _)| to));
                match default.or(cases.last().map(|&(_, to)| to)).map(|to| targets[&to]) {
                    Some(to) => {
                        arms.retain(|&(_, own)| own != to || default.is_none());
                        arms.push((None, to));
                        End::Switch(typed.expression, arms)
                    }
                    None => stop(Form::Trap(String::new())),
                }
            }
            &Exit::Return(Some(value))
                if let Some((second, first)) = self.second_result.zip(code.declarations.result) =>
            {
                let second = match last_given.map(|statement| statement.form) {
                    Some(Form::Assign(given)) => given.value,
                    _ => Expression::variable(second),
                };
                let halves = [self.converted(value, &Type::of_scalar(first), block), second];
                stop(Form::Return(Some(match self.uses.pair.clone() {
                    Some(helper) => Expression::call(Expression::atom(helper), halves),
                    None if first == Scalar::VECTOR[0] => super::vectors::whole(halves, &self.variables.list),
                    None => super::floats::joined(halves),
                })))
            }
            Exit::Return(value) => {
                stop(Form::Return(value.map(|value| self.converted(value, &self.signature.result_type, block))))
            }
            Exit::Trap => {
                let never_returns = |&id: &Id| matches!(code[id], Definition::Call(callee, _) if self.typing.callees[callee].never_returns);
                stop(if schedule.statements[block].last().is_some_and(never_returns) {
                    Form::Unreachable
                } else {
                    Form::Trap(String::new())
                })
            }
            Exit::Unresolved { address, cause } => stop(Form::Trap(format!("not lifted beyond {address:#x}: {cause}"))),
        };
        Node { statements, end, block: origin }
    }

    fn statement(&mut self, id: Id) -> Form {
        let (code, block) = (self.code, self.code.values[id].block);
        if let (Definition::Call(callee, arguments), Some(second)) = (&code[id], self.second_result)
            && code.callee(*callee).target == crate::ir::Target::Intrinsic(crate::ir::Intrinsic::SecondResult)
        {
            let of = self.variables.list[second].of.clone();
            return Form::assign(Expression::variable(second), self.converted(arguments[0], &of, block));
        }
        if let Definition::Store(address, stored) = &code[id] {
            let range = self.ranges.at(code, *stored, block).unsigned;
            let is_flag = self.typing.types[*stored].as_ref().is_some_and(|of| *of.plain() == Type::BOOL);
            let (mut target, of) = self.place(
                address,
                *stored,
                block,
                Some(if is_flag { crate::analysis::ranges::Interval::new(0, 1) } else { range }),
            );
            target.values.push(id);
            return Form::assign(target, self.converted(*stored, &of, block));
        }
        let Some(variable) = self.variables.of[id] else {
            return Form::Evaluate(Expression { values: vec![id], ..self.computation(id).expression });
        };
        let of = self.variables.list[variable].of.clone();
        let typed = match of.pointee() {
            Some(target) if matches!(code[id], Definition::Address(_)) => self.pointer(id, Some(target), block),
            _ => self.define(id),
        };
        let typed = if code.values[id].width == 1 { typed.exact(1, false) } else { typed };
        let is_scalar = of.scalar().is_some() || super::floats::format_of(&of).is_some();
        let value = if is_scalar { typed.converted(&of, code.pointer_width()) } else { typed.expression };
        Form::assign(Expression { values: vec![id], ..Expression::variable(variable) }, value)
    }

    /// The phis of `to` all change at once. Each assignment waits until no other needs its target's old value, and a
    /// cycle is broken by computing one value into a temporary.
    fn copies(&mut self, from: usize, to: usize) -> Vec<Statement> {
        let (code, origin) = (self.code, self.code.origins[from]);
        let mut waiting: Vec<Option<(usize, Id, Expression)>> = Vec::new();
        for &phi in &self.schedule.phis[to] {
            let (Definition::Phi(inputs), Some(variable)) = (&code[phi], self.variables.of[phi]) else { continue };
            let Some(&(_, input)) = inputs.iter().find(|&&(source, _)| source == from) else { continue };
            let value = self.converted(input, &self.variables.list[variable].of.clone(), from);
            waiting.extend((value.as_variable() != Some(variable)).then_some(Some((variable, phi, value))));
        }
        // Pointers and then counters go last, where a `for` can take them.
        let order = |variable: &Variable| (variable.role == Role::Counter, variable.of.pointee().is_some());
        waiting.sort_by_key(|copy| copy.as_ref().map(|(variable, ..)| order(&self.variables.list[*variable])));
        let others_read = |variable: usize, value: &Expression| {
            let mut read = Vec::new();
            value.for_each_variable(&mut |other| read.extend((other != variable).then_some(other)));
            read
        };
        let mut readers: FxHashMap<usize, usize> = FxHashMap::default();
        for (variable, _, value) in waiting.iter().flatten() {
            others_read(*variable, value).into_iter().for_each(|read| *readers.entry(read).or_default() += 1);
        }
        let mut statements = Vec::new();
        while waiting.iter().any(Option::is_some) {
            let ready = waiting.iter().position(|copy| {
                copy.as_ref().is_some_and(|(variable, ..)| readers.get(variable).is_none_or(|&count| count == 0))
            });
            let reach = |copy: &Option<(usize, Id, Expression)>| {
                let (variable, _, value) = copy.as_ref()?;
                let blocks = others_read(*variable, value)
                    .iter()
                    .any(|read| waiting.iter().flatten().any(|(other, ..)| other == read));
                blocks.then(|| value.size())
            };
            let chosen =
                ready.or_else(|| (0..waiting.len()).rev().max_by_key(|&index| reach(&waiting[index]))).unwrap_or(0);
            let Some((variable, phi, value)) = waiting[chosen].take() else { break };
            others_read(variable, &value).into_iter().for_each(|read| *readers.entry(read).or_default() -= 1);
            let target = if ready.is_some() {
                variable
            } else {
                self.variables.add(self.variables.list[variable].of.clone(), Role::Other)
            };
            statements
                .push(Form::assign(Expression { values: vec![phi], ..Expression::variable(target) }, value).at(origin));
            if ready.is_none() {
                waiting[chosen] = Some((variable, phi, Expression::variable(target)));
                *readers.entry(target).or_default() += 1;
            }
        }
        statements
    }
}

/// A string is written in place unless it is read or compared here, for two equal literals need not be one array.
fn literals(code: &Code, live: &[Id]) -> Vec<bool> {
    let objects = &code.declarations.objects;
    let mut literals: Vec<bool> = objects.iter().map(|object| string_literal(object, 0).is_some()).collect();
    objects.iter().flat_map(|object| &object.pointers).for_each(|&(_, target, _)| literals[target.0] = false);
    for &id in live {
        let is_handed_on = match &code[id] {
            Definition::Call(..) | Definition::Phi(_) | Definition::Pure(crate::ir::Op::Select, _) => true,
            Definition::Address(address) => address.terms.is_empty(),
            _ => false,
        };
        for operand in code[id].operands() {
            if let Definition::Object(index) = code[operand] {
                literals[index] &=
                    is_handed_on || matches!(code[id], Definition::Store(_, stored) if stored == operand);
            }
        }
    }
    literals
}
