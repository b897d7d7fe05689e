//! Addresses as field accesses, subscripts and pointers.

use super::typed::{Style, Typed, integer};
use super::{Lowering, arithmetic};
use crate::analysis::ranges::Interval;
use crate::emit::c::code::{Address, Definition, Id};
use crate::emit::c::memory::{Path, Step, Want, unaligned};
use crate::emit::c::syntax::{Expression, Head};
use crate::emit::c::text::{string_literal, unit_size};
use crate::ir::{Op, mask};
use crate::types::Type;

impl Lowering<'_> {
    /// The lvalue through which `moved` is loaded or stored, and its type. A store gives the range that it writes.
    pub fn place(
        &mut self,
        address: &Address,
        moved: Id,
        block: usize,
        stored: Option<Interval>,
    ) -> (Expression, Type) {
        let width = self.code.values[moved].width;
        let want = Want::Access(u64::from(width / 8), self.typing.is_pointer(self.code, moved));
        let path = self.typing.path(self.code, self.ranges, address, block, want);
        let takes = |of: &Type, range: Interval| {
            !of.is_const() && (*of.plain() != Type::BOOL || range.within(Interval::new(0, 1)))
        };
        if let (Some(path), Some(base)) = (&path, address.base)
            && path.is_exact
            && stored.is_none_or(|range| takes(&path.of, range))
        {
            return (self.follow(base, &path.steps, block), path.of.clone());
        }
        let of = match self.typing.types[moved].as_ref().and_then(Type::scalar) {
            Some(crate::ir::Scalar::Float { width }) => crate::emit::c::floats::unaligned(width),
            _ => unaligned(width, self.votes.get(moved.0).is_some_and(|&vote| vote > 0)),
        };
        let bytes = self.bytes(address, path, block);
        let is_usable =
            bytes.of.pointee().is_some_and(|own| own.is_compatible(&of) && (stored.is_none() || !own.is_const()));
        if address.base.is_none() && address.terms.is_empty() {
            // Through a plain null pointer, a compiler may drop the access and all that leads to it.
            let name =
                format!("(volatile uint{width}_t *){:#x}", address.offset as u64 & mask(self.code.pointer_width()));
            return (Expression::atom(name).prefix("*"), Type::integer(width, false));
        }
        let pointer =
            if is_usable { bytes } else { bytes.into_pointer(of.clone().pointer(), self.code.pointer_width()) };
        (dereference(pointer.expression), of)
    }

    /// The value of `id` as a pointer, if possible to `target`.
    pub fn pointer(&mut self, id: Id, target: Option<&Type>, block: usize) -> Typed {
        let (address, block) = match &self.code[id] {
            Definition::Address(address) => (address.clone(), self.code.values[id].block),
            Definition::Object(_) => (Address { base: Some(id), ..Address::default() }, block),
            _ => return self.value(id, block),
        };
        let Some(base) = address.base else { return self.bytes(&address, None, block) };
        if let Definition::Object(index) = self.code[base]
            && let Ok(skipped) = usize::try_from(address.offset)
            && address.terms.is_empty()
            && self.literals[index]
            && let Some(text) = string_literal(&self.code.declarations.objects[index], skipped)
        {
            let unit = match unit_size(&self.code.declarations.objects[index]) {
                Some(size @ 2..) => Type::integer(8 * size as u8, false),
                _ => Type::CHAR,
            };
            return Typed::new(Expression::atom(text), unit.pointer());
        }
        if let Definition::Object(index) = self.code[base]
            && self.typing.functions[index]
        {
            self.uses.objects.insert(index);
            let name = Expression { values: vec![base], ..Expression::atom(&self.names.objects[index]) };
            return Typed::new(name.cast(Type::Void.pointer()), Type::Void.pointer());
        }
        let target = target.filter(|target| *target.plain() != Type::Void);
        match self.typing.path(self.code, self.ranges, &address, block, Want::Pointer(target)) {
            Some(path) if path.is_exact => Typed::new(self.address_of(base, &path.steps, block), path.of.pointer()),
            path => self.bytes(&address, path, block),
        }
    }

    /// The address as byte arithmetic on the deepest place that `path` reached.
    fn bytes(&mut self, address: &Address, path: Option<Path>, block: usize) -> Typed {
        let width = self.code.pointer_width();
        let (start, rest) = match (address.base, path) {
            (None, _) => return self.sum(&address.terms, address.offset, Style::Bits, block),
            (Some(base), Some(path)) if !path.steps.is_empty() || matches!(self.code[base], Definition::Object(_)) => {
                let start = match path.of.plain() {
                    Type::Array(element, _) => {
                        let element =
                            if path.of.is_const() { Type::clone(element).constant() } else { Type::clone(element) };
                        Typed::new(self.follow(base, &path.steps, block), element.pointer())
                    }
                    _ => Typed::new(self.address_of(base, &path.steps, block), path.of.clone().pointer()),
                };
                (start, path.rest)
            }
            (Some(base), _) => (self.value(base, block), address.clone()),
        };
        if rest.offset == 0 && rest.terms.is_empty() {
            return start;
        }
        let is_bytes = start.of.pointee().and_then(integer).is_some_and(|(width, _)| width == 8);
        let start = if is_bytes { start } else { start.into_pointer(Type::integer(8, false).pointer(), width) };
        let distance = self.index(&rest.terms, rest.offset, 0, block);
        Typed::new(advance(start.expression, distance), start.of)
    }

    fn follow(&mut self, base: Id, steps: &[Step], block: usize) -> Expression {
        let (mut place, is_pointer) = match self.code[base] {
            Definition::Object(index) => {
                self.uses.objects.insert(index);
                (Expression { values: vec![base], ..Expression::atom(&self.names.objects[index]) }, false)
            }
            _ => (self.base(base, block), true),
        };
        for (depth, step) in steps.iter().enumerate() {
            place = match step {
                Step::Field(name) => place.member(name),
                Step::Index { terms, constant: 0, .. }
                    if is_pointer
                        && depth == 0
                        && terms.is_empty()
                        && !matches!(steps.get(1), Some(Step::Index { .. }))
                        && (steps.len() > 1 || !self.is_array[base]) =>
                {
                    place.prefix("*")
                }
                Step::Index { terms, constant, is_doubtful: true, .. } => {
                    advance(place, self.index(terms, *constant, 0, block)).prefix("*")
                }
                Step::Index { terms, constant, length, .. } => {
                    Expression::new(Head::Index, [place, self.index(terms, *constant, *length, block)])
                }
            };
        }
        place
    }

    /// A pointer in the type that its paths start from.
    pub fn base(&mut self, base: Id, block: usize) -> Expression {
        let (typed, of) = (self.value(base, block), self.typing.types[base].clone().unwrap_or(Type::Void));
        let is_ready = typed
            .of
            .pointee()
            .zip(of.pointee())
            .is_some_and(|(own, wanted)| own.is_compatible(wanted) && (wanted.is_const() || !own.is_const()));
        if is_ready { typed.expression } else { typed.into_pointer(of, self.code.pointer_width()).expression }
    }

    fn address_of(&mut self, base: Id, steps: &[Step], block: usize) -> Expression {
        match steps {
            [rest @ .., Step::Index { terms, constant: 0, .. }] if terms.is_empty() => self.follow(base, rest, block),
            [Step::Index { terms, constant, .. }] => {
                let start = self.follow(base, &[], block);
                advance(start, self.index(terms, *constant, 0, block))
            }
            _ => self.follow(base, steps, block).prefix("&"),
        }
    }

    /// An index into an array of `length` elements, or of any number if that is zero.
    fn index(&mut self, terms: &[(Id, i64)], constant: i64, length: u64, block: usize) -> Expression {
        // An index that is within a declared length has not wrapped, so a constant is added as it stands.
        if let (&[(index, 1)], 1..0x4000_0000) = (terms, length) {
            let (mut typed, mut constant) = (None, constant);
            if let Some((op @ (Op::SExt | Op::ZExt), &[narrow])) = self.code.as_pure(index)
                && self.variables.of[index].is_none()
                && self.variables.of[narrow].is_none()
                && self.code.values[narrow].width == 32
                && let Some((inner, addend @ -0xffff..0x10000)) = self.code.as_increment(narrow)
                && (op == Op::SExt || addend < 0)
            {
                (typed, constant) =
                    (Some(self.number(inner, block).exact(32, op == Op::SExt)), constant.wrapping_add(addend));
            }
            if constant.unsigned_abs() < 0x4000_0000 {
                let typed = typed.unwrap_or_else(|| self.subscript(index, block));
                let number = Typed::number(constant.abs(), Style::Quantity).expression;
                return match constant {
                    0 => typed.expression,
                    1.. => typed.expression.infix("+", number),
                    _ => typed.expression.infix("-", number),
                };
            }
        }
        let sum = self.sum(terms, constant, Style::Quantity, block);
        self.as_subscript(sum).expression
    }

    fn subscript(&mut self, index: Id, block: usize) -> Typed {
        let number = self.number(index, block);
        self.as_subscript(number)
    }

    /// A number wider than a pointer would be taken whole, and not modulo the address space.
    fn as_subscript(&self, number: Typed) -> Typed {
        let width = self.code.pointer_width();
        if number.rank().bits > width { number.exact(width, true) } else { number }
    }

    fn sum(&mut self, terms: &[(Id, i64)], constant: i64, style: Style, block: usize) -> Typed {
        let width = self.code.pointer_width();
        let mut terms = terms.to_vec();
        terms.sort_by_key(|&(_, factor)| std::cmp::Reverse(factor));
        let leads = terms.first().is_none_or(|&(_, factor)| factor < 0 && constant != 0);
        let mut total = leads.then(|| Typed::number(constant, style));
        for (index, factor) in terms {
            let mut term = self.number(index, block);
            if factor.abs() != 1 {
                term = arithmetic::multiply(term, Typed::number(factor.abs(), Style::Quantity), width);
            }
            total = Some(match total {
                Some(total) if factor < 0 => arithmetic::subtract(total, term, width),
                Some(total) => arithmetic::add(total, term, width),
                None if factor < 0 => arithmetic::negate(term, width),
                None => term,
            });
        }
        let total = total.expect("the constant leads when there are no terms");
        if leads || constant == 0 { total } else { arithmetic::add(total, Typed::number(constant, style), width) }
    }
}

/// `pointer + distance`.
fn advance(pointer: Expression, mut distance: Expression) -> Expression {
    match distance.head {
        Head::Prefix("-") if !matches!(distance.operands[0].head, Head::Cast(_)) => {
            pointer.infix("-", distance.operands.remove(0))
        }
        _ => pointer.infix("+", distance),
    }
}

/// `*(p + i)` as `p[i]`, where `p` is a cast and so has no length to exceed.
fn dereference(pointer: Expression) -> Expression {
    match pointer.head {
        Head::Infix("+") if matches!(pointer.operands[0].head, Head::Cast(_) | Head::Variable(_)) => {
            Expression::new(Head::Index, pointer.operands)
        }
        _ => pointer.prefix("*"),
    }
}
