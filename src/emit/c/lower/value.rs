//! Values as expressions.

use super::typed::{Style, Typed};
use super::{Lowering, arithmetic};
use crate::analysis::ranges::Interval;
use crate::emit::c::code::{Definition, Id};
use crate::emit::c::floats;
use crate::emit::c::syntax::{Expression, Head};
use crate::emit::c::text::{Helper, format_widths};
use crate::emit::c::vectors;
use crate::ir::{Format, Op, Target};
use crate::types::{Prototype, Type};

impl Lowering<'_> {
    /// A use of `id` in `block`.
    pub fn value(&mut self, id: Id, block: usize) -> Typed {
        let typed = match self.variables.of.get(id.0).copied().flatten() {
            Some(variable) => {
                Typed::new(Expression::variable(variable), self.variables.list[variable].of.clone()).into_bits()
            }
            None => self.define(id),
        };
        let mut typed = typed.within(self.code.values[id].width.max(1), self.ranges.at(self.code, id, block));
        typed.expression.values.push(id);
        typed
    }

    pub fn number(&mut self, id: Id, block: usize) -> Typed {
        self.value(id, block).into_number(self.code.pointer_width())
    }

    pub fn condition(&mut self, id: Id, block: usize) -> Expression {
        let typed = self.number(id, block);
        if typed.is_exact(1, false) {
            typed.expression
        } else {
            typed.exact(1, false).expression.infix("!=", Expression::atom("0"))
        }
    }

    /// `id`, fit to be assigned, passed or returned as a `to`.
    pub fn converted(&mut self, id: Id, to: &Type, block: usize) -> Expression {
        let width = self.code.values[id].width;
        let typed = match to.pointee() {
            Some(target) if self.variables.of[id].is_none() => self.pointer(id, Some(target), block),
            _ => self.value(id, block),
        };
        let typed = if width == 1 { typed.exact(1, false) } else { typed };
        let mut expression = typed.converted(to, self.code.pointer_width());
        expression.values.push(id);
        expression
    }

    /// The computation of `id`.
    pub fn define(&mut self, id: Id) -> Typed {
        self.computation(id).into_bits()
    }

    /// As [`Self::define`], but a floating-point number that is loaded or returned stays one.
    pub fn computation(&mut self, id: Id) -> Typed {
        let (code, block) = (self.code, self.code.values[id].block);
        match &code[id] {
            &Definition::Constant(bits) => Typed::number(bits, Style::Quantity),
            Definition::Object(_) | Definition::Address(_) => {
                let target = self.typing.types[id].as_ref().and_then(Type::pointee);
                self.pointer(id, target, block)
            }
            Definition::Pure(op, operands) => self.operation(id, *op, operands),
            Definition::Load(address) => {
                let (place, of) = self.place(address, id, block, None);
                Typed::new(place, of.unqualified())
            }
            Definition::Call(callee, arguments) => self.call(id, *callee, arguments, block),
            &Definition::Project(call, index) if self.is_long_double(call) => {
                let number = self.float(call, Format::Extended, block);
                let (half, width) = if index == 0 {
                    (floats::to_bits(Format::Extended, number), 64)
                } else {
                    (floats::exponent_word(number), 16)
                };
                Typed::new(half, Type::integer(width, false))
            }
            &Definition::Project(call, index) => {
                let whole = self.value(call, block);
                let field = match whole.of.plain() {
                    Type::Record { tag, .. } => {
                        self.typing.catalog.record(tag).and_then(|record| record.fields.get(index))
                    }
                    _ => None,
                };
                match field {
                    Some(field) => {
                        Typed::new(whole.expression.member(field.name.as_deref().unwrap_or_default()), field.of.clone())
                    }
                    None if whole.of == Type::VECTOR => {
                        Typed::new(vectors::half(whole.expression, index == 1), Type::integer(64, false))
                    }
                    None => whole,
                }
            }
            Definition::Parameter(_) | Definition::Phi(_) | Definition::Store(..) => {
                unreachable!("these are never inlined")
            }
        }
    }

    fn operation(&mut self, id: Id, op: Op, operands: &[Id]) -> Typed {
        let (block, width) = (self.code.values[id].block, self.code.values[operands[operands.len() - 1]].width);
        if let Some(typed) = self.float_operation(id, op, operands) {
            return typed;
        }
        if op == Op::Select {
            return self.choice(id, operands);
        }
        if op.is_comparison() {
            let mut typed = self.comparison(op, operands[0], operands[1], block);
            // What changes goes on the left, and its limit on the right.
            let changes = |id: Id| {
                (self.code[id].is_computed(), self.code.outline.loops_around(self.code.values[id].block).count())
            };
            if changes(operands[1]) > changes(operands[0])
                && operands.iter().all(|&operand| self.code.as_constant(operand).is_none())
            {
                typed.expression = typed.expression.mirrored();
            }
            return typed;
        }
        if width == 1 && matches!(op, Op::Not | Op::And | Op::Or | Op::Xor) {
            let a = self.condition(operands[0], block);
            return Typed::condition(match op {
                Op::Not => a.negated(),
                Op::And => a.joined("&&", self.condition(operands[1], block)),
                Op::Or => a.joined("||", self.condition(operands[1], block)),
                _ => a.infix("!=", self.condition(operands[1], block)),
            });
        }
        let a = self.number(operands[0], block);
        let mut others: Vec<Typed> = operands[1..].iter().map(|&operand| self.number(operand, block)).collect();
        match (op, others.pop()) {
            (Op::Extract(_), _) => a,
            (Op::ZExt | Op::SExt, _) => a.exact(width, op == Op::SExt),
            (Op::Not, _) => arithmetic::complement(a, width),
            (Op::Neg, _) => arithmetic::negate(a, width),
            (Op::Add, Some(b)) => arithmetic::add(a, b, width),
            (Op::Sub, Some(b)) => arithmetic::subtract(a, b, width),
            (Op::Mul, Some(b)) => arithmetic::multiply(a, b, width),
            (Op::And | Op::Or | Op::Xor, Some(b)) => arithmetic::bitwise(op, a, b, width),
            (Op::UDiv | Op::SDiv | Op::URem | Op::SRem, Some(b)) => arithmetic::divide(op, a, b, width),
            (Op::Shl | Op::LShr | Op::AShr, Some(b))
                if let count =
                    b.clone().exact(width, false).within(width, self.ranges.at(self.code, operands[1], block))
                    && arithmetic::can_shift(&count, width) =>
            {
                arithmetic::shift(op, a, count, width)
            }
            (_, last) => self.library_call(op, [a].into_iter().chain(others).chain(last).collect(), width),
        }
    }

    /// An operation that C has no operator for.
    fn library_call(&mut self, op: Op, mut operands: Vec<Typed>, width: u8) -> Typed {
        let builtin = |name: String, operands: Vec<Typed>, of: Type| {
            let arguments = operands.into_iter().map(|operand| operand.exact(width, false).expression);
            Typed::new(Expression::call(Expression::atom(name), arguments), of)
        };
        match op {
            Op::PopCount => {
                let name = if width == 64 { "__builtin_popcountll" } else { "__builtin_popcount" };
                Typed { range: Interval::new(0, width), ..builtin(name.to_owned(), operands, Type::INT) }
            }
            Op::ByteSwap if width > 8 => {
                builtin(format!("__builtin_bswap{width}"), operands, Type::integer(width, false))
            }
            Op::ByteSwap => operands.remove(0),
            // At one bit, each of these is a function of at most three conditions.
            _ if width == 1 => {
                let table =
                    (0..8).fold(0, |table, row| table | op.fold(1, 1, [row & 1, row >> 1 & 1, row >> 2]) << row);
                let shifted = |(n, operand): (usize, Typed)| {
                    arithmetic::multiply(operand.exact(1, false), Typed::number(1 << n, Style::Bits), 8)
                };
                let row = operands.into_iter().enumerate().map(shifted).reduce(|a, b| arithmetic::add(a, b, 8));
                arithmetic::shift(
                    Op::LShr,
                    Typed::number(table, Style::Bits),
                    row.unwrap_or(Typed::number(0, Style::Bits)),
                    8,
                )
            }
            _ => {
                let helper = Helper { op, width };
                let name = self.uses.helpers.entry(helper).or_insert_with(|| self.names.claim(&helper.name()));
                arithmetic::call(name, operands, width, helper.is_signed())
            }
        }
    }

    fn choice(&mut self, id: Id, operands: &[Id]) -> Typed {
        let (block, width) = (self.code.values[id].block, self.code.values[id].width);
        let condition = self.condition(operands[0], block);
        if let Some(of) = self.typing.types[id].clone().filter(|of| of.pointee().is_some()) {
            let arms = [operands[1], operands[2]].map(|arm| {
                let typed = self.value(arm, block);
                let is_same = typed.of.is_compatible(&of);
                if is_same { typed.expression } else { typed.into_pointer(of.clone(), width).expression }
            });
            return Typed::new(Expression::new(Head::Choice, [[condition].as_slice(), &arms].concat()), of);
        }
        match (width, self.code.as_constant(operands[1]), self.code.as_constant(operands[2])) {
            (_, Some(1), Some(0)) => Typed::condition(condition),
            (_, Some(0), Some(1)) => Typed::condition(condition.negated()),
            (1, Some(1), _) => Typed::condition(condition.joined("||", self.condition(operands[2], block))),
            (1, Some(_), _) => Typed::condition(condition.negated().joined("&&", self.condition(operands[2], block))),
            (1, _, Some(1)) => Typed::condition(condition.negated().joined("||", self.condition(operands[1], block))),
            (1, _, Some(_)) => Typed::condition(condition.joined("&&", self.condition(operands[1], block))),
            _ => arithmetic::choose(condition, self.number(operands[1], block), self.number(operands[2], block), width),
        }
    }

    fn comparison(&mut self, op: Op, a: Id, b: Id, block: usize) -> Typed {
        let width = self.code.values[a].width;
        let (x, y) = (self.value(a, block), self.value(b, block));
        let operator = match op {
            Op::Eq => "==",
            Op::Ne => "!=",
            Op::Ult => "<",
            _ => "<=",
        };
        let is_equality = matches!(op, Op::Eq | Op::Ne);
        match (x.of.pointee(), y.of.pointee()) {
            (Some(p), Some(q)) if p.is_compatible(q) && !matches!(op, Op::Slt | Op::Sle) => {}
            (Some(p), Some(q)) if is_equality && [p, q].iter().any(|target| *target.plain() == Type::Void) => {}
            (Some(_), None) if is_equality && y.as_literal() == Some(0) => {
                return Typed::condition(x.expression.infix(operator, Expression::atom("NULL")));
            }
            _ => return arithmetic::compare(op, x.into_number(width), y.into_number(width), width),
        }
        Typed::condition(x.expression.infix(operator, y.expression))
    }

    fn call(&mut self, id: Id, callee: usize, arguments: &[Id], block: usize) -> Typed {
        let (prototype, width) = (&self.typing.callees[callee], self.code.pointer_width());
        let (function, arguments) = match (self.code.callee(callee).target, arguments) {
            (Target::Indirect, [called, rest @ ..]) => {
                if let Some(declared) = self.typing.declared_call(self.code, id) {
                    let called = self.base(*called, block);
                    return self.apply(called, &declared, rest, block);
                }
                let called = self.value(*called, block);
                let prototype = vectors::prototype(prototype, &self.code.callee(callee).parameters[1..]);
                (called.into_pointer(Type::Function(prototype.into()).pointer(), width).expression, rest)
            }
            _ => {
                self.uses.callees.insert(callee);
                (Expression::atom(&self.names.callees[callee]), arguments)
            }
        };
        let mut typed = self.apply(function, prototype, arguments, block);
        let (declared, skipped) = (self.code.callee(callee), typed.expression.operands.len() - arguments.len());
        for (index, &id) in arguments.iter().enumerate().skip(declared.parameters.len()) {
            if matches!(declared.argument_type(index), Some(crate::ir::Scalar::Float { .. })) {
                typed.expression.operands[skipped + index] = self.float(id, crate::ir::Format::Double, block);
            }
        }
        let (halved, scalars) = (typed.expression.operands.split_off(skipped), &declared.parameters);
        typed.expression.operands.extend(vectors::arguments(
            halved,
            &scalars[usize::from(declared.target == Target::Indirect)..],
            &self.variables.list,
        ));
        typed
    }

    fn apply(&mut self, function: Expression, prototype: &Prototype, arguments: &[Id], block: usize) -> Typed {
        let (fixed, further) = arguments.split_at(prototype.parameters.len().min(arguments.len()));
        let mut passed: Vec<Expression> =
            fixed.iter().zip(&prototype.parameters).map(|(&id, (_, of))| self.converted(id, of, block)).collect();
        for (index, (name, _)) in prototype.parameters.iter().enumerate().take(fixed.len()) {
            let letter =
                self.code.as_constant(fixed[index]).filter(|&it| it < 0x80 && name.as_deref() == Some("character"));
            if let Some(letter) = letter {
                passed[index].head = Typed::number(letter, Style::Quantity).spelled_for(&Type::CHAR).expression.head;
            }
        }
        let is_format = prototype.parameters.last().is_some_and(|(name, _)| name.as_deref() == Some("format"));
        let format = fixed.last().filter(|_| is_format).and_then(|&id| match self.code[id] {
            Definition::Object(index) => Some(&self.code.declarations.objects[index]),
            _ => None,
        });
        let is_scanned = matches!(&function.head, Head::Atom(name) if name.contains("scanf"));
        let widths = format.filter(|_| !is_scanned).map_or(Vec::new(), format_widths);
        for (index, &id) in further.iter().enumerate() {
            // Nothing converts these, so each must have the width that is read.
            let width = widths.get(index).copied().flatten().unwrap_or(self.code.values[id].width.max(32));
            let id = match self.code.as_pure(id) {
                Some((Op::ZExt | Op::SExt, &[narrow]))
                    if self.schedule.is_inline[id] && self.code.values[narrow].width == width =>
                {
                    narrow
                }
                _ => id,
            };
            let typed = self.value(id, block);
            let is_ready = typed.is_pointer() || typed.rank().bits == width;
            passed.push(if is_ready {
                typed.expression
            } else {
                typed.clone().cast(width, typed.range.low < 0).expression
            });
        }
        Typed::new(Expression::call(function, passed), prototype.result.unqualified())
    }
}
