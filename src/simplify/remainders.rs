//! Finds `x % c` where a compiler has spelt it with a multiplication, a shift and a sum.
//!
//! Only as a remainder does an index show its range, and an address its table. The rules cannot be left to do this:
//! by then the terms of `x` are mixed with those of the address around it.

use super::division::{self, Quotient};
use super::window::Window;
use crate::analysis::Linear;
use crate::ir::{Op, Substitution, TermId, Terms, Value, signed};
use rustc_hash::FxHashMap;

/// The sums that hold a remainder, each with its plain spelling. `cone` has operands first.
pub fn remainders(terms: &mut Terms, cone: &[TermId]) -> Vec<(Value, Value)> {
    let may_divide = |&term: &TermId| {
        terms.node(term).is_some_and(|node| match node.op {
            Op::UDiv | Op::SDiv | Op::UMulHigh | Op::SMulHigh => node[1].is_constant(),
            Op::LShr | Op::AShr | Op::Extract(1..) => {
                terms.as_op(node[0], Op::Mul).is_some_and(|it| it[1].is_constant())
            }
            _ => false,
        })
    };
    let Some(first) = cone.iter().position(may_divide) else { return Vec::new() };
    let (mut substitution, mut found, origin) = (Substitution::default(), Vec::new(), terms.origin);
    let mut quotients = quotients(terms, cone).into_iter().peekable();
    for &term in &cone[first..] {
        let old = terms.value(term);
        terms.origin = terms.origin_of(old);
        if let Some((_, dividend, quotient)) = quotients.next_if(|&(place, ..)| place == term) {
            let dividend = substitution.apply(terms, dividend);
            let value = terms.binary(quotient.op, dividend, dividend.like(quotient.divisor));
            let extend = if quotient.op == Op::SDiv { Terms::resize_signed } else { Terms::resize };
            let value = extend(terms, value, old.width());
            substitution.replace(old, terms.mul(value, old.like(quotient.factor)));
        } else if terms.node(term).is_some_and(|node| matches!(node.op, Op::Add | Op::Sub)) {
            let sum = substitution.apply(terms, old);
            if let Some(new) = with_remainder(terms, sum) {
                substitution.replace(old, new);
                found.push((old, new));
            }
        }
    }
    terms.origin = origin;
    found
}

/// The terms that are a multiple of a quotient, in order, each with its dividend.
fn quotients(terms: &Terms, cone: &[TermId]) -> Vec<(TermId, Value, Quotient)> {
    let window = Window::of(terms, cone);
    let found = division::quotients(&window.graph, window.graph.len());
    let found: FxHashMap<_, _> = found.into_iter().map(|quotient| (quotient.id, quotient)).collect();
    let dividend = |&term: &TermId| {
        let quotient = *found.get(&window.copy_of(term)?)?;
        Some((term, window.original(terms, quotient.dividend)?, quotient))
    };
    cone.iter().filter_map(dividend).collect()
}

/// The operation, dividend and divisor of a quotient by a constant, which may have been cut or extended.
fn division(terms: &Terms, value: Value) -> Option<(Op, Value, Value)> {
    let cast = terms.node(value.term()?).filter(|node| node.is_cast());
    let quotient = cast.map_or(value, |node| node[0]);
    let unsigned = terms.as_op(quotient, Op::UDiv).filter(|_| cast.is_none_or(|node| node.op != Op::SExt));
    let node = unsigned.or(terms.as_op(quotient, Op::SDiv).filter(|_| cast.is_none_or(|node| node.op != Op::ZExt)))?;
    (signed(node[1].as_constant()?, node.width) > 1).then_some((node.op, node[0], node[1]))
}

/// [`Linear::of`], which also looks into a wider sum that was cut down, as that of an `lea` is.
fn linear(terms: &mut Terms, value: Value) -> Linear {
    let mut form = Linear::of(terms, value);
    for (part, stride) in form.parts.clone() {
        let Some(cut) = terms.as_op(part, Op::Extract(0)) else { continue };
        let wide = Linear::of(terms, cut[0]);
        form = form.without(part);
        form.add(&Linear::of(terms, value.like(wide.constant)), stride);
        for (index, factor) in wide.parts {
            let index = terms.resize(index, value.width());
            form.add(&Linear::of(terms, index), stride.wrapping_mul(factor));
        }
    }
    form
}

/// `sum` with a quotient and its dividend replaced by their remainder, if that leaves fewer terms.
fn with_remainder(terms: &mut Terms, sum: Value) -> Option<Value> {
    let (form, width) = (linear(terms, sum), sum.width());
    form.parts.iter().find_map(|&(quotient, stride)| {
        let (op, dividend, divisor) = division(terms, quotient)?;
        let (stride, count) = (signed(stride, width), divisor.offset() as i64);
        let factor = (stride % count == 0).then_some((stride / count).wrapping_neg() as u64)?;
        let (extend, op): (fn(&mut Terms, Value, u8) -> Value, _) =
            if op == Op::SDiv { (Terms::resize_signed, Op::SRem) } else { (Terms::resize, Op::URem) };
        let (extended, mut rest) = (extend(terms, dividend, width), form.clone().without(quotient));
        let before = rest.parts.len();
        rest.add(&linear(terms, extended), factor.wrapping_neg());
        (rest.parts.len() < before).then(|| {
            let remainder = terms.binary(op, dividend, divisor);
            let remainder = extend(terms, remainder, width);
            rest.add(&Linear::of(terms, remainder), factor);
            rest.build(terms)
        })
    })
}
