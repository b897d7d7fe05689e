//! The syntax tree of a function's body. Both kinds of node nest only to a fixed depth, so walks may recurse.

use super::code::Id;
use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Parameter(usize),
    Counter,
    /// Is built up and then returned.
    Result,
    /// Stands in for a jump that C has no statement for.
    Flag,
    /// Names the next block of a function that is too tangled to nest.
    State,
    Other,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub of: Type,
    pub role: Role,
    pub values: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Head {
    Variable(usize),
    /// A literal, or the name of something outside the function.
    Atom(String),
    /// A member of this enumeration, which must then be declared.
    Enumerator(String, Type),
    Prefix(&'static str),
    Infix(&'static str),
    /// A comparison of floating-point numbers. With a NaN, `!(a < b)` is not `a >= b`.
    Order(&'static str),
    /// `?:`
    Choice,
    Cast(Type),
    /// The first operand is called.
    Call,
    Index,
    Member(String),
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub head: Head,
    pub operands: Vec<Expression>,
    /// The values that it stands for.
    pub values: Vec<Id>,
}

impl PartialEq for Expression {
    fn eq(&self, other: &Expression) -> bool {
        self.head == other.head && self.operands == other.operands
    }
}

impl Expression {
    pub fn new(head: Head, operands: impl Into<Vec<Expression>>) -> Expression {
        Expression { head, operands: operands.into(), values: Vec::new() }
    }

    pub fn variable(index: usize) -> Expression {
        Expression::new(Head::Variable(index), [])
    }

    pub fn atom(text: impl Into<String>) -> Expression {
        Expression::new(Head::Atom(text.into()), [])
    }

    pub fn call(callee: Expression, arguments: impl IntoIterator<Item = Expression>) -> Expression {
        Expression::new(Head::Call, std::iter::once(callee).chain(arguments).collect::<Vec<_>>())
    }

    pub fn infix(self, operator: &'static str, right: Expression) -> Expression {
        Expression::new(Head::Infix(operator), [self, right])
    }

    /// `*` and `&` cancel, and take in the addition and the subscript that they are short for.
    pub fn prefix(mut self, operator: &'static str) -> Expression {
        match (operator, &self.head) {
            ("*", Head::Prefix("&")) | ("&", Head::Prefix("*")) => self.operands.remove(0),
            _ => Expression::new(Head::Prefix(operator), [self]),
        }
    }

    pub fn cast(self, to: Type) -> Expression {
        Expression::new(Head::Cast(to), [self])
    }

    pub fn member(self, name: &str) -> Expression {
        Expression::new(Head::Member(name.to_owned()), [self])
    }

    /// The opposite of a condition, which must be zero or one.
    pub fn negated(mut self) -> Expression {
        let opposite = match self.head {
            Head::Prefix("!") => return self.operands.remove(0),
            Head::Infix("==") => "!=",
            Head::Infix("!=") => "==",
            Head::Infix("<") => ">=",
            Head::Infix(">=") => "<",
            Head::Infix(">") => "<=",
            Head::Infix("<=") => ">",
            Head::Infix(operator @ ("&&" | "||")) => {
                self.operands = self.operands.into_iter().map(Expression::negated).collect();
                if operator == "&&" { "||" } else { "&&" }
            }
            _ => return self.prefix("!"),
        };
        Expression { head: Head::Infix(opposite), ..self }
    }

    /// A comparison with its sides exchanged.
    pub fn mirrored(mut self) -> Expression {
        self.head = match self.head {
            Head::Infix("<") => Head::Infix(">"),
            Head::Infix("<=") => Head::Infix(">="),
            Head::Infix(">") => Head::Infix("<"),
            Head::Infix(">=") => Head::Infix("<="),
            symmetric => symmetric,
        };
        self.operands.reverse();
        self
    }

    /// `self && other` or `self || other`, nested to the left so that it needs no parentheses.
    pub fn joined(self, operator: &'static str, other: Expression) -> Expression {
        if other.head != Head::Infix(operator) {
            return self.infix(operator, other);
        }
        other.operands.into_iter().fold(self, |left, right| left.joined(operator, right))
    }

    pub fn as_variable(&self) -> Option<usize> {
        if let Head::Variable(index) = self.head { Some(index) } else { None }
    }

    pub fn is_atom(&self, text: &str) -> bool {
        matches!(&self.head, Head::Atom(own) if own == text)
    }

    pub fn any(&self, test: &mut impl FnMut(&Expression) -> bool) -> bool {
        test(self) || self.operands.iter().any(|operand| operand.any(test))
    }

    pub fn for_each_variable(&self, visit: &mut impl FnMut(usize)) {
        self.as_variable().into_iter().for_each(&mut *visit);
        self.operands.iter().for_each(|operand| operand.for_each_variable(visit));
    }

    pub fn reads(&self, variable: usize) -> bool {
        self.any(&mut |part| part.head == Head::Variable(variable))
    }

    /// How many nodes it has.
    pub fn size(&self) -> usize {
        1 + self.operands.iter().map(Expression::size).sum::<usize>()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub target: Expression,
    pub value: Expression,
    /// Whether it is also the target's declaration.
    pub declares: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loop {
    /// With a start or a step it is a `for`.
    pub start: Vec<Assignment>,
    pub condition: Option<Expression>,
    pub step: Vec<Assignment>,
    pub tests_last: bool,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Arm {
    /// `None` is `default`.
    pub labels: Vec<Option<Expression>>,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Declare(Vec<usize>),
    Assign(Assignment),
    Evaluate(Expression),
    If(Expression, Vec<Statement>, Vec<Statement>),
    Loop(Loop),
    Switch(Expression, Vec<Arm>),
    Break,
    Continue,
    Return(Option<Expression>),
    Goto(usize),
    Label(usize),
    /// With a comment that says why, or an empty one.
    Trap(String),
    /// The call before it does not return. It prints as nothing.
    Unreachable,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub form: Form,
    /// The function's block that it came from.
    pub block: usize,
}

impl PartialEq for Statement {
    fn eq(&self, other: &Statement) -> bool {
        self.form == other.form
    }
}

impl Form {
    pub fn assign(target: Expression, value: Expression) -> Form {
        Form::Assign(Assignment { target, value, declares: false })
    }

    pub fn at(self, block: usize) -> Statement {
        Statement { form: self, block }
    }
}

impl Statement {
    /// Its own expressions, and not those of statements within.
    pub fn expressions(&self) -> Vec<&Expression> {
        match &self.form {
            Form::Assign(assignment) => vec![&assignment.target, &assignment.value],
            Form::Evaluate(value) | Form::If(value, ..) | Form::Switch(value, _) | Form::Return(Some(value)) => {
                vec![value]
            }
            Form::Loop(Loop { start, condition, step, .. }) => start
                .iter()
                .chain(step)
                .flat_map(|assignment| [&assignment.target, &assignment.value])
                .chain(condition)
                .collect(),
            _ => Vec::new(),
        }
    }

    pub fn bodies(&self) -> Vec<&Vec<Statement>> {
        match &self.form {
            Form::If(_, then, otherwise) => vec![then, otherwise],
            Form::Loop(repeated) => vec![&repeated.body],
            Form::Switch(_, arms) => arms.iter().map(|arm| &arm.body).collect(),
            _ => Vec::new(),
        }
    }

    pub fn bodies_mut(&mut self) -> Vec<&mut Vec<Statement>> {
        match &mut self.form {
            Form::If(_, then, otherwise) => vec![then, otherwise],
            Form::Loop(repeated) => vec![&mut repeated.body],
            Form::Switch(_, arms) => arms.iter_mut().map(|arm| &mut arm.body).collect(),
            _ => Vec::new(),
        }
    }

    pub fn mentions(&self, variable: usize) -> bool {
        self.expressions().iter().any(|expression| expression.reads(variable))
            || self.bodies().into_iter().flatten().any(|inner| inner.mentions(variable))
    }

    /// The variable that it assigns, with the value.
    pub fn as_update(&self) -> Option<(usize, &Expression)> {
        let Form::Assign(assignment) = &self.form else { return None };
        Some((assignment.target.as_variable()?, &assignment.value))
    }
}

/// Whether control can run off the end of `body`.
pub fn falls_through(body: &[Statement]) -> bool {
    match body.last().map(|last| &last.form) {
        Some(Form::Break | Form::Continue | Form::Return(_) | Form::Goto(_) | Form::Trap(_) | Form::Unreachable) => {
            false
        }
        Some(Form::If(_, then, otherwise)) => falls_through(then) || falls_through(otherwise),
        Some(Form::Loop(repeated)) => repeated.condition.is_some() || has_jump(&repeated.body, &Form::Break),
        Some(Form::Switch(_, arms)) => {
            !arms.iter().any(|arm| arm.labels.contains(&None))
                || arms.iter().any(|arm| has_jump(&arm.body, &Form::Break))
                || arms.last().is_none_or(|arm| falls_through(&arm.body))
        }
        _ => true,
    }
}

/// Whether `body` has a `break` or a `continue` that belongs to the statement around it.
pub fn has_jump(body: &[Statement], jump: &Form) -> bool {
    body.iter().any(|statement| match &statement.form {
        Form::Loop(_) => false,
        Form::Switch(..) if *jump == Form::Break => false,
        form => form == jump || statement.bodies().into_iter().any(|inner| has_jump(inner, jump)),
    })
}

/// How many statements there are, at any depth.
pub fn count(body: &[Statement]) -> usize {
    body.len() + body.iter().flat_map(Statement::bodies).map(|inner| count(inner)).sum::<usize>()
}
