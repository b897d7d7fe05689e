//! Local rewrites of nested statements into the forms that a person would choose.

use crate::emit::c::syntax::{
    Assignment, Expression, Form, Head, Loop, Role, Statement, Variable, count, falls_through, has_jump,
};
use crate::ir::Scalar;
use crate::types::Type;
use std::collections::BTreeSet;

/// Nodes in both arms of a `?:` that replaces an `if`.
const MAX_CHOICE: usize = 10;
/// How far before a loop its counter's start is looked for.
const MAX_LOOK_BACK: usize = 16;

pub fn function(body: &mut Vec<Statement>, variables: &[Variable]) {
    let mut labels = BTreeSet::new();
    find_gotos(body, &mut labels);
    drop_labels(body, &labels);
    Polisher { variables, has_gotos: !labels.is_empty() }.list(body);
    drop_last(body, &Form::Return(None));
    let mut mentions = vec![0; variables.len()];
    count_mentions(body, &mut mentions);
    inline_conditions(body, variables, &mentions);
}

fn count_mentions(body: &[Statement], mentions: &mut [usize]) {
    for statement in body {
        for expression in statement.expressions() {
            expression.for_each_variable(&mut |variable| mentions[variable] += 1);
        }
        statement.bodies().into_iter().for_each(|inner| count_mentions(inner, mentions));
    }
}

/// A condition that had several uses may have only one left, in the `if` right after it.
fn inline_conditions(body: &mut Vec<Statement>, variables: &[Variable], mentions: &[usize]) {
    for mut statement in std::mem::take(body) {
        statement.bodies_mut().into_iter().for_each(|inner| inline_conditions(inner, variables, mentions));
        if let Form::If(condition, ..) = &mut statement.form
            && let Some((variable, value)) = body.last().and_then(Statement::as_update)
            && mentions[variable] == 2
            && variables[variable].of == Type::BOOL
            && matches!(value.head, Head::Infix("==" | "!=" | "<" | "<=" | ">" | ">=" | "&&" | "||"))
        {
            let spellings = [
                (Expression::variable(variable), value.clone()),
                (Expression::variable(variable).negated(), value.clone().negated()),
            ];
            if let Some((_, inlined)) = spellings.into_iter().find(|(own, _)| own == condition) {
                *condition = inlined;
                body.pop();
            }
        }
        body.push(statement);
    }
}

fn find_gotos(body: &[Statement], labels: &mut BTreeSet<usize>) {
    for statement in body {
        if let Form::Goto(label) = statement.form {
            labels.insert(label);
        }
        statement.bodies().into_iter().for_each(|inner| find_gotos(inner, labels));
    }
}

fn drop_labels(body: &mut Vec<Statement>, kept: &BTreeSet<usize>) {
    body.retain(|statement| !matches!(statement.form, Form::Label(label) if !kept.contains(&label)));
    body.iter_mut().flat_map(Statement::bodies_mut).for_each(|inner| drop_labels(inner, kept));
}

/// Drops `jump` where running off the end of `body` does the same.
fn drop_last(body: &mut Vec<Statement>, jump: &Form) {
    body.pop_if(|last| last.form == *jump);
    if let Some(Statement { form: Form::If(_, then, otherwise), .. }) = body.last_mut() {
        [then, otherwise].into_iter().filter(|arm| arm.len() > 1).for_each(|arm| drop_last(arm, jump));
    }
}

struct Polisher<'a> {
    variables: &'a [Variable],
    /// A label may be anywhere then, so no statement is moved past another.
    has_gotos: bool,
}

impl Polisher<'_> {
    fn list(&self, body: &mut Vec<Statement>) {
        for mut statement in std::mem::take(body) {
            statement.bodies_mut().into_iter().for_each(|inner| self.list(inner));
            let block = statement.block;
            match statement.form {
                Form::If(condition, then, otherwise) => self.conditional(condition, then, otherwise, block, body),
                Form::Loop(repeated) if !self.has_gotos => self.repetition(repeated, block, body),
                Form::Switch(value, mut arms) => {
                    // Without a default, a case that only breaks is the same as none.
                    let is_idle = |index: usize| {
                        matches!(&arms[index].body[..], [Statement { form: Form::Break, .. }])
                            && (index == 0 || !falls_through(&arms[index - 1].body))
                    };
                    if let Some(index) =
                        (0..arms.len()).find(|&index| arms[index].labels.contains(&None) && is_idle(index))
                    {
                        arms.remove(index);
                    }
                    body.push(Form::Switch(value, arms).at(block));
                }
                Form::Assign(assignment) => conditional_update(assignment, block, body),
                form => body.push(form.at(block)),
            }
        }
    }

    fn conditional(
        &self,
        mut condition: Expression,
        mut then: Vec<Statement>,
        mut otherwise: Vec<Statement>,
        block: usize,
        body: &mut Vec<Statement>,
    ) {
        let mut common_end = Vec::new();
        if !self.has_gotos {
            hoist_common(&condition, &mut then, &mut otherwise, body);
            while let Some(last) =
                then.pop_if(|last| matches!(last.form, Form::Assign(_)) && otherwise.last() == Some(last))
            {
                otherwise.pop();
                common_end.insert(0, last);
            }
        }
        let is_chain = |arm: &[Statement]| matches!(arm, [Statement { form: Form::If(..), .. }]);
        let is_negative = matches!(condition.head, Head::Prefix("!") | Head::Infix("!=")) && !tests_bits(&condition);
        if then.is_empty() || (!otherwise.is_empty() && (is_chain(&then), is_negative) > (is_chain(&otherwise), false))
        {
            (condition, then, otherwise) = (condition.negated(), otherwise, then);
        }
        let form = match (&mut then[..], &mut otherwise[..]) {
            ([], []) if condition.any(&mut |part| part.head == Head::Call) => {
                Form::Evaluate(condition.cast(Type::Void))
            }
            ([], []) => return body.extend(common_end),
            ([Statement { form: Form::If(inner, deeper, none), .. }], [])
                if none.is_empty() && condition.size() + inner.size() < 48 =>
            {
                Form::If(condition.joined("&&", inner.clone()), std::mem::take(deeper), Vec::new())
            }
            ([a], [b]) if let Some(form) = self.as_choice(&condition, a, b) => form,
            _ => Form::If(condition, then, otherwise),
        };
        body.push(form.at(block));
        body.extend(common_end);
    }

    /// `x = c ? a : b`, where both are short and the conversions between them lose nothing.
    fn as_choice(&self, condition: &Expression, a: &Statement, b: &Statement) -> Option<Form> {
        let ((variable, x), (other, y)) = (a.as_update()?, b.as_update()?);
        let of = &self.variables[variable].of;
        // Up to 32 bits any common type keeps the bits. Beyond, an `int` must not meet an `unsigned`.
        let is_wide = |value: &Expression| match &value.head {
            Head::Variable(index) => self.variables[*index].of == *of,
            _ => false,
        };
        let is_small = |value: &Expression| matches!(&value.head, Head::Atom(text) if text.parse::<i32>().is_ok());
        let is_safe = match of.scalar()? {
            Scalar::Integer { width: ..=32, .. } => true,
            Scalar::Integer { .. } => [x, y].iter().any(|value| is_wide(value) || is_small(value)),
            Scalar::Pointer | Scalar::Float { .. } | Scalar::Half { .. } => is_wide(x) && is_wide(y),
        };
        let is_plain = |value: &Expression| !value.any(&mut |part| matches!(part.head, Head::Choice | Head::Call));
        if variable != other || !is_safe || x.size() + y.size() > MAX_CHOICE || !is_plain(x) || !is_plain(y) {
            return None;
        }
        let is = |value: &Expression, truth: bool| {
            value.is_atom(if truth { "1" } else { "0" }) || value.is_atom(&truth.to_string())
        };
        let value = match () {
            () if is(x, true) && is(y, false) => condition.clone(),
            () if is(x, false) && is(y, true) => condition.clone().negated(),
            () => Expression::new(Head::Choice, [condition.clone(), x.clone(), y.clone()]),
        };
        let Form::Assign(Assignment { target, .. }) = &a.form else { return None };
        Some(Form::assign(target.clone(), value))
    }

    fn repetition(&self, mut repeated: Loop, block: usize, body: &mut Vec<Statement>) {
        drop_last(&mut repeated.body, &Form::Continue);
        if let Some(condition) = reading_condition(&repeated.body) {
            repeated.body.drain(..2);
            repeated.condition = Some(condition);
        }
        while let Some(stay) = repeated
            .body
            .first()
            .and_then(stay_condition)
            .filter(|_| repeated.condition.as_ref().is_none_or(|held| held.size() < 48))
        {
            repeated.body.remove(0);
            repeated.condition = Some(match repeated.condition.take() {
                Some(first) => first.joined("&&", stay),
                None => stay,
            });
        }
        if repeated.condition.is_none()
            && !has_jump(&repeated.body, &Form::Continue)
            && let Some(stay) = repeated.body.last().and_then(stay_condition)
        {
            repeated.body.pop();
            repeated.tests_last = !holds_at_entry(&stay, body);
            repeated.condition = Some(stay);
        }
        if !repeated.tests_last {
            self.count_with(&mut repeated, body);
        }
        body.push(Form::Loop(repeated).at(block));
    }

    /// Makes a `for` of a loop that ends each round by stepping a variable that its condition tests.
    fn count_with(&self, repeated: &mut Loop, before: &mut Vec<Statement>) {
        let Some(condition) = repeated.condition.clone() else { return };
        let is_step = |statement: &Statement| {
            statement.as_update().is_some_and(|(variable, value)| {
                let Variable { role, of, .. } = &self.variables[variable];
                let is_stride =
                    matches!(value.head, Head::Infix("+" | "-")) && matches!(value.operands[1].head, Head::Atom(_));
                condition.reads(variable)
                    && value.reads(variable)
                    && value.size() <= 4
                    && (*role == Role::Counter || is_stride || of.pointee().is_some())
            })
        };
        let Some(position) = repeated.body.iter().rposition(is_step) else { return };
        let Some((variable, _)) = repeated.body[position].as_update() else { return };
        let step = repeated.body[position].clone();
        // A step that reads memory stays behind whatever may write it.
        let is_pure = step.as_update().is_some_and(|(_, value)| {
            matches!(value.head, Head::Infix(_))
                && value.operands.iter().all(|part| part.as_variable() == Some(variable) || is_number(part))
        });
        let can_pass = |later: &Statement| {
            is_pure && matches!(later.form, Form::Assign(_) | Form::Evaluate(_)) && !later.mentions(variable)
        };
        if !repeated.body[position + 1..].iter().all(can_pass)
            || count(&repeated.body) == 1
            || !steps_before_continue(&repeated.body, &step)
        {
            return;
        }
        let recent = before.len().saturating_sub(MAX_LOOK_BACK);
        let start = before
            .iter()
            .skip(recent)
            .rposition(|earlier| earlier.mentions(variable) || !matches!(earlier.form, Form::Assign(_)))
            .map(|index| recent + index);
        let start = start.filter(|&index| match before[index].as_update() {
            Some((own, value)) => own == variable && (index + 1 == before.len() || is_number(value)),
            None => false,
        });
        if start.is_none()
            && !has_jump(&repeated.body, &Form::Continue)
            && self.variables[variable].role != Role::Counter
        {
            return;
        }
        repeated.body.remove(position);
        strip_steps(&mut repeated.body, &step);
        let assignment =
            |statement: Statement| if let Form::Assign(assignment) = statement.form { Some(assignment) } else { None };
        repeated.step.extend(assignment(step));
        repeated.start.extend(start.and_then(|index| assignment(before.remove(index))));
    }
}

/// `x = c ? y : x` is `if (c) x = y`, and joins an `if` on the same variable just before it.
fn conditional_update(assignment: Assignment, block: usize, body: &mut Vec<Statement>) {
    let Assignment { target, value, .. } = &assignment;
    let (condition, changed, holds) = match (&value.head, &value.operands[..]) {
        (Head::Choice, [condition, a, b]) if target.as_variable().is_some() && (a == target) != (b == target) => {
            (condition, if b == target { a } else { b }, b == target)
        }
        _ => return body.push(Form::Assign(assignment).at(block)),
    };
    let update = Form::assign(target.clone(), changed.clone()).at(block);
    let tested = if holds { condition.clone() } else { condition.clone().negated() };
    let is_kept = |arm: &[Statement], variable| {
        arm.iter().all(|earlier| earlier.as_update().is_some_and(|(own, _)| own != variable))
    };
    match (body.last_mut().map(|last| &mut last.form), condition.as_variable()) {
        (Some(Form::If(earlier, then, otherwise)), Some(variable))
            if (*earlier == *condition || *earlier == condition.clone().negated())
                && is_kept(then, variable)
                && is_kept(otherwise, variable) =>
        {
            if *earlier == tested { then } else { otherwise }.push(update)
        }
        _ => body.push(Form::If(tested, vec![update], Vec::new()).at(block)),
    }
}

/// Whether the condition prints as a bare mask or pointer, which reads as positive.
fn tests_bits(condition: &Expression) -> bool {
    condition.head == Head::Infix("!=")
        && (condition.operands[0].head == Head::Infix("&") || condition.operands[1].is_atom("NULL"))
}

fn number(expression: &Expression) -> Option<u64> {
    let Head::Atom(text) = &expression.head else { return None };
    let digits = text.trim_end_matches(['u', 'l']);
    digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
}

fn is_number(expression: &Expression) -> bool {
    number(expression).is_some()
}

/// Moves an assignment of a constant or a variable that both arms begin with to before the `if`.
fn hoist_common(
    condition: &Expression,
    then: &mut Vec<Statement>,
    otherwise: &mut Vec<Statement>,
    body: &mut Vec<Statement>,
) {
    let is_copy = |statement: &Statement| {
        statement.as_update().is_some_and(|(_, value)| is_number(value) || value.as_variable().is_some())
    };
    let position = |arm: &[Statement], wanted: &Statement| {
        let (variable, value) = wanted.as_update()?;
        let mut leading = arm.iter().take(MAX_LOOK_BACK).take_while(|earlier| matches!(earlier.form, Form::Assign(_)));
        let disturbs = |earlier: &Statement| {
            earlier.mentions(variable) || earlier.as_update().is_some_and(|(own, _)| value.reads(own))
        };
        leading.position(disturbs).filter(|&index| arm[index] == *wanted && !condition.reads(variable))
    };
    while let Some((a, b)) = then
        .iter()
        .take(MAX_LOOK_BACK)
        .filter(|wanted| is_copy(wanted))
        .find_map(|wanted| position(then, wanted).zip(position(otherwise, wanted)))
    {
        body.push(then.remove(a));
        otherwise.remove(b);
    }
}

/// For `if (c) break;`, the opposite of `c`.
fn stay_condition(statement: &Statement) -> Option<Expression> {
    match &statement.form {
        Form::If(leaves, then, otherwise)
            if otherwise.is_empty() && matches!(&then[..], [Statement { form: Form::Break, .. }]) =>
        {
            Some(leaves.clone().negated())
        }
        _ => None,
    }
}

/// For `c = *p; if (c == 0) break;`, the condition `(c = *p) != 0`.
fn reading_condition(body: &[Statement]) -> Option<Expression> {
    let [Statement { form: Form::Assign(Assignment { target, value, .. }), .. }, test, _, ..] = body else {
        return None;
    };
    let (variable, mut stay) = (target.as_variable()?, stay_condition(test)?);
    let is_read = matches!(value.head, Head::Prefix("*") | Head::Index | Head::Member(_) | Head::Call)
        && value.size() <= MAX_CHOICE;
    let is_tested = matches!(stay.head, Head::Infix("==" | "!=" | "<" | "<=" | ">" | ">="))
        && stay.operands[0] == *target
        && stay.operands[1].size() == 1;
    if !is_read || !is_tested || value.reads(variable) || stay.operands[1].reads(variable) {
        return None;
    }
    stay.operands[0] = target.clone().infix("=", value.clone());
    Some(stay)
}

/// Whether a test of a variable against a number is sure to pass after `before`.
fn holds_at_entry(condition: &Expression, before: &[Statement]) -> bool {
    let (Head::Infix(operator), [tested, limit]) = (&condition.head, &condition.operands[..]) else { return false };
    let recent = before.iter().rev().take(MAX_LOOK_BACK).take_while(|earlier| matches!(earlier.form, Form::Assign(_)));
    let start = recent.filter_map(Statement::as_update).find(|&(variable, _)| tested.as_variable() == Some(variable));
    let (Some(start), Some(limit)) = (start.and_then(|(_, value)| number(value)), number(limit)) else { return false };
    match *operator {
        "!=" => start != limit,
        "<" => start < limit,
        "<=" => start <= limit,
        ">" => start > limit,
        ">=" => start >= limit,
        _ => false,
    }
}

fn steps_before_continue(body: &[Statement], step: &Statement) -> bool {
    body.iter().enumerate().all(|(index, statement)| match statement.form {
        Form::Continue => index > 0 && body[index - 1] == *step,
        Form::Loop(_) => true,
        _ => statement.bodies().into_iter().all(|inner| steps_before_continue(inner, step)),
    })
}

fn strip_steps(body: &mut Vec<Statement>, step: &Statement) {
    if let [.., last_step, Statement { form: Form::Continue, .. }] = &body[..]
        && last_step == step
    {
        body.remove(body.len() - 2);
    }
    let inner = body.iter_mut().filter(|statement| !matches!(statement.form, Form::Loop(_)));
    inner.flat_map(Statement::bodies_mut).for_each(|inner| strip_steps(inner, step));
}
