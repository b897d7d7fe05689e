//! Prints the function itself, and notes which text stands for which value and block.

use super::names::{Names, is_reserved};
use super::types::Declarer;
use crate::emit::c::MappedText;
use crate::emit::c::code::{Code, Id};
use crate::emit::c::syntax::{Assignment, Expression, Form, Head, Loop, Role, Statement, Variable};
use crate::ir::BlockId;
use crate::types::{Prototype, Type};

const CHOICE: u8 = 2;
const PREFIX: u8 = 13;
const POSTFIX: u8 = 14;

pub struct Printer<'p, 'a> {
    code: &'p Code<'p>,
    variables: &'p [Variable],
    names: Names<'p>,
    declarer: &'p mut Declarer<'a>,
    /// Each variable is named as it first appears, so that the numbers run down the page.
    spellings: Vec<Option<String>>,
    numbered: usize,
    /// A compiler cannot see through flags that a variable is assigned before it is read, so each starts at zero.
    has_flags: bool,
    depth: usize,
    out: MappedText,
}

fn precedence(head: &Head) -> u8 {
    match head {
        Head::Infix("=") => 1,
        Head::Choice => CHOICE,
        Head::Infix("||") => 3,
        Head::Infix("&&") => 4,
        Head::Infix("|") => 5,
        Head::Infix("^") => 6,
        Head::Infix("&") => 7,
        Head::Infix("==" | "!=") => 8,
        Head::Infix("<" | "<=" | ">" | ">=") | Head::Order(_) => 9,
        Head::Infix("<<" | ">>") => 10,
        Head::Infix("+" | "-") => 11,
        Head::Infix(_) => 12,
        Head::Prefix(_) | Head::Cast(_) => PREFIX,
        _ => POSTFIX,
    }
}

/// A number, which may be negative.
pub fn literal(number: &Expression) -> String {
    match &number.head {
        Head::Atom(text) => text.clone(),
        _ => format!("-{}", literal(&number.operands[0])),
    }
}

impl<'p, 'a> Printer<'p, 'a> {
    pub fn new(
        code: &'p Code,
        variables: &'p [Variable],
        names: Names<'p>,
        declarer: &'p mut Declarer<'a>,
    ) -> Printer<'p, 'a> {
        let spellings = vec![None; variables.len()];
        let has_flags = variables.iter().any(|variable| matches!(variable.role, Role::Flag | Role::State));
        Printer {
            code,
            variables,
            names,
            declarer,
            spellings,
            numbered: 0,
            has_flags,
            depth: 0,
            out: MappedText::default(),
        }
    }

    /// `locals` are the definitions of the local objects.
    pub fn function(mut self, definition: &Prototype, locals: &str, body: &[Statement]) -> MappedText {
        let mut named = definition.clone();
        for ((name, _), own) in named.parameters.iter_mut().zip(&self.names.parameters) {
            *name = Some(own.clone());
        }
        for variable in self.variables {
            if let Role::Parameter(index) = variable.role {
                named.parameters[index].1 = variable.of.clone();
            }
        }
        let of = Type::Function(crate::emit::c::vectors::prototype(&named, &self.code.declarations.scalars()).into());
        self.out.text = self.declarer.declaration(&of, &self.names.function);
        self.mark_parameters();
        self.write(" {\n");
        locals.lines().for_each(|line| self.write(&format!("    {line}\n")));
        self.statements(body);
        self.write("}\n");
        self.out
    }

    fn mark_parameters(&mut self) {
        let head = &self.out.text;
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        for (index, name) in self.names.parameters.iter().enumerate() {
            let is_whole =
                |&at: &usize| !head[..at].ends_with(is_word) && !head[at + name.len()..].starts_with(is_word);
            let found = head.rmatch_indices(name).map(|(at, _)| at).find(is_whole);
            self.out.values.extend(found.map(|at| (at..at + name.len(), crate::ir::Operand::Parameter(index))));
        }
    }

    fn write(&mut self, text: &str) {
        self.out.text += text;
    }

    fn indent(&mut self) {
        self.out.text.extend(std::iter::repeat_n("    ", self.depth));
    }

    fn name(&mut self, variable: usize) -> String {
        if let Some(name) = &self.spellings[variable] {
            return name.clone();
        }
        let letter = ["i", "j", "k", "l", "m", "n"].into_iter().find(|letter| self.names.is_free(letter));
        let name = match (self.variables[variable].role, letter) {
            (Role::Parameter(index), _) => self.names.parameters[index].clone(),
            (Role::Counter, Some(letter)) => self.names.claim(letter),
            (Role::Result, _) if self.names.is_free("result") => self.names.claim("result"),
            (Role::Flag, _) => self.names.claim("skip"),
            (Role::State, _) => self.names.claim("state"),
            _ => {
                self.numbered += 1;
                let stem = if self.variables[variable].of.pointee().is_some() { 'p' } else { 'v' };
                self.names.claim(&format!("{stem}{}", self.numbered))
            }
        };
        self.spellings[variable].insert(name).clone()
    }

    fn mark(&mut self, start: usize, values: &[Id]) {
        for (index, &id) in values.iter().enumerate() {
            let operand = self.code.operand(id).filter(|_| !values[..index].contains(&id));
            self.out.values.extend(operand.map(|operand| (start..self.out.text.len(), operand)));
        }
    }

    fn statements(&mut self, body: &[Statement]) {
        self.depth += 1;
        for statement in body.iter().filter(|statement| statement.form != Form::Unreachable) {
            self.indent();
            let start = self.out.text.len();
            self.statement(&statement.form);
            self.out.blocks.push((start..self.out.text.len(), BlockId(statement.block)));
            self.write("\n");
        }
        self.depth -= 1;
    }

    fn block(&mut self, body: &[Statement]) {
        self.write(" {\n");
        self.statements(body);
        self.indent();
        self.write("}");
    }

    fn statement(&mut self, form: &Form) {
        match form {
            Form::Declare(variables) => {
                for (index, &variable) in variables.iter().enumerate() {
                    self.write(if index > 0 { ", " } else { "" });
                    self.declare(variable, index == 0, &self.variables[variable].values);
                    let zero = if self.variables[variable].of.scalar().is_some() { " = 0" } else { " = {0}" };
                    self.write(if self.has_flags { zero } else { "" });
                }
            }
            Form::Assign(assignment) => self.assignment(assignment),
            Form::Evaluate(value) => self.expression(value, 0),
            Form::If(condition, then, otherwise) => {
                self.header("if", condition);
                self.block(then);
                match &otherwise[..] {
                    [] => {}
                    [Statement { form: inner @ Form::If(..), block }] => {
                        self.write(" else ");
                        let start = self.out.text.len();
                        self.statement(inner);
                        self.out.blocks.push((start..self.out.text.len(), BlockId(*block)));
                    }
                    _ => {
                        self.write(" else");
                        self.block(otherwise);
                    }
                }
                return;
            }
            Form::Loop(repeated) => return self.repetition(repeated),
            Form::Switch(value, arms) => return self.switch(value, arms),
            Form::Break => self.write("break"),
            Form::Continue => self.write("continue"),
            Form::Return(None) => self.write("return"),
            Form::Return(Some(value)) => {
                self.write("return ");
                self.expression(value, 0);
            }
            Form::Goto(label) => self.write(&format!("goto label{label}")),
            Form::Label(label) => self.write(&format!("label{label}:")),
            Form::Trap(cause) if !cause.is_empty() => {
                // Quoting keeps it on one line and leaves no backslash at the end.
                return self.write(&format!("__builtin_trap(); // {}", super::strings::quoted(cause.as_bytes())));
            }
            Form::Trap(_) | Form::Unreachable => self.write("__builtin_trap()"),
        }
        self.write(";");
    }

    fn header(&mut self, keyword: &str, condition: &Expression) {
        self.write(&format!("{keyword} ("));
        self.test(condition, 0);
        self.write(")");
    }

    fn repetition(&mut self, repeated: &Loop) {
        match &repeated.condition {
            Some(condition) if repeated.tests_last => {
                self.write("do");
                self.block(&repeated.body);
                self.header(" while", condition);
                return self.write(";");
            }
            Some(condition) if repeated.step.is_empty() => self.header("while", condition),
            condition => {
                self.write("for (");
                repeated.start.iter().for_each(|start| self.assignment(start));
                self.write(if condition.is_some() { "; " } else { ";" });
                condition.iter().for_each(|condition| self.test(condition, 0));
                self.write(if repeated.step.is_empty() { ";" } else { "; " });
                repeated.step.iter().for_each(|step| self.assignment(step));
                self.write(")");
            }
        }
        self.block(&repeated.body);
    }

    fn switch(&mut self, value: &Expression, arms: &[crate::emit::c::syntax::Arm]) {
        self.write("switch (");
        self.expression(value, 0);
        self.write(") {");
        for arm in arms {
            for label in &arm.labels {
                self.write("\n");
                self.indent();
                self.write(if label.is_some() { "case " } else { "default" });
                label.iter().for_each(|label| self.expression(label, 0));
                self.write(":");
            }
            let declares = |statement: &Statement| {
                matches!(statement.form, Form::Declare(_) | Form::Assign(Assignment { declares: true, .. }))
            };
            if arm.body.is_empty() || arm.body.iter().any(declares) {
                self.block(&arm.body);
            } else {
                self.write("\n");
                self.statements(&arm.body);
                self.out.text.pop();
            }
        }
        self.write("\n");
        self.indent();
        self.write("}");
    }

    /// The variable's name, with its type unless it shares that of the one before.
    fn declare(&mut self, variable: usize, has_type: bool, values: &[Id]) {
        let name = self.name(variable);
        let text = if has_type { self.declarer.declaration(&self.variables[variable].of, "@") } else { "@".to_owned() };
        let (before, after) = text.split_once('@').unwrap_or_default();
        self.write(before);
        let start = self.out.text.len();
        self.write(&name);
        self.mark(start, values);
        self.write(after);
    }

    fn assignment(&mut self, Assignment { target, value, declares }: &Assignment) {
        match target.as_variable().filter(|_| *declares) {
            Some(variable) => self.declare(variable, true, &target.values),
            None => {
                let update = update(target, value);
                let is_step = matches!(update, Some(("+" | "-", by)) if by.is_atom("1") || by.is_atom("1u"));
                let start = self.out.text.len();
                self.expression(target, if is_step { POSTFIX } else { 0 });
                if let Some((operator, by)) = update {
                    if is_step {
                        self.write(&operator.repeat(2));
                    } else {
                        self.write(&format!(" {operator}= "));
                        self.expression(by, 0);
                    }
                    // The target stands for the old value too, which has no text of its own.
                    let old = value.operands.iter().find(|operand| *operand == target);
                    self.mark(start, &[&value.values[..], old.map_or(&[], |old| &old.values)].concat());
                    return;
                }
            }
        }
        self.write(" = ");
        self.expression(value, 0);
    }

    /// An expression that only counts as true or false.
    fn test(&mut self, condition: &Expression, tightest: u8) {
        match (&condition.head, &condition.operands[..]) {
            (Head::Infix(operator @ ("==" | "!=")), [tested, zero])
                if zero.is_atom("NULL") || (zero.is_atom("0") && tested.head == Head::Infix("&")) =>
            {
                let start = self.out.text.len();
                self.write(if *operator == "==" { "!" } else { "" });
                let is_enclosed = *operator == "==" || tightest > 0 || tested.head == Head::Infix("=");
                self.expression(tested, if is_enclosed { PREFIX } else { 0 });
                self.mark(start, &condition.values);
            }
            _ => self.expression(condition, tightest),
        }
    }

    /// In parentheses if it binds less than `tightest`.
    fn expression(&mut self, expression: &Expression, tightest: u8) {
        let (own, operands) = (precedence(&expression.head), &expression.operands);
        self.write(if own < tightest { "(" } else { "" });
        let start = self.out.text.len();
        match &expression.head {
            &Head::Variable(variable) => {
                let name = self.name(variable);
                self.write(&name);
            }
            Head::Atom(text) => self.write(text),
            Head::Enumerator(name, of) => {
                self.declarer.declaration(of, "");
                let members =
                    if let Type::Enumeration(enumeration) = of.plain() { &enumeration.members[..] } else { &[] };
                let value = members.iter().find(|(own, _)| own == name && is_reserved(name));
                self.write(&value.map_or_else(|| name.clone(), |(_, value)| format!("({value})")));
            }
            Head::Prefix(operator) => {
                self.write(operator);
                self.expression(
                    &operands[0],
                    if *operator == "-" && operands[0].head == expression.head { POSTFIX } else { PREFIX },
                );
            }
            Head::Cast(to) => {
                let to = self.declarer.declaration(to, "");
                self.write(&format!("({to})"));
                self.expression(&operands[0], PREFIX);
            }
            Head::Infix(operator) | Head::Order(operator) => {
                for (index, operand) in operands.iter().enumerate() {
                    self.write(&if index > 0 { format!(" {operator} ") } else { String::new() });
                    let tightest =
                        if is_confusing(&expression.head, &operand.head) { PREFIX } else { own + index as u8 };
                    if matches!(*operator, "&&" | "||") {
                        self.test(operand, tightest)
                    } else {
                        self.expression(operand, tightest)
                    }
                }
            }
            Head::Choice => {
                self.test(&operands[0], CHOICE + 1);
                self.write(" ? ");
                self.expression(&operands[1], CHOICE + 1);
                self.write(" : ");
                self.expression(&operands[2], CHOICE);
            }
            Head::Call | Head::Index => {
                let (open, close) = if expression.head == Head::Call { ("(", ")") } else { ("[", "]") };
                self.expression(&operands[0], POSTFIX);
                self.write(open);
                for (index, operand) in operands[1..].iter().enumerate() {
                    self.write(if index > 0 { ", " } else { "" });
                    self.expression(operand, 0);
                }
                self.write(close);
            }
            Head::Member(name) => {
                let is_indirect = operands[0].head == Head::Prefix("*");
                self.expression(if is_indirect { &operands[0].operands[0] } else { &operands[0] }, POSTFIX);
                self.write(&format!("{}{name}", if is_indirect { "->" } else { "." }));
            }
        }
        self.mark(start, &expression.values);
        self.write(if own < tightest { ")" } else { "" });
    }
}

/// Whether compilers warn about this nesting without parentheses, or readers have to look it up.
fn is_confusing(outer: &Head, inner: &Head) -> bool {
    match (precedence(outer), precedence(inner)) {
        (3, 4) | (8 | 9, 8..=10) => true,
        (5..=7 | 10, 5..=12) => outer != inner || precedence(outer) == 10,
        _ => false,
    }
}

/// The operator and the other operand, if `value` is an operation on `target`.
fn update<'e>(target: &Expression, value: &'e Expression) -> Option<(&'static str, &'e Expression)> {
    match (&value.head, &value.operands[..]) {
        _ if target.any(&mut |part| part.head == Head::Call) => None,
        (&Head::Infix(operator @ ("+" | "-" | "*" | "/" | "%" | "&" | "|" | "^" | "<<" | ">>")), [a, b])
            if a == target =>
        {
            Some((operator, b))
        }
        (&Head::Infix(operator @ ("+" | "*" | "&" | "|" | "^")), [a, b]) if b == target => Some((operator, a)),
        _ => None,
    }
}
