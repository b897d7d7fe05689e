//! An address that is one of a few places in the frame, as `c ? &a : &b` is.
//!
//! The places need not be in one local: the return address may even lie between them.

use crate::analysis::Linear;
use crate::ir::{Op, Terms, Value};

/// A choice that is nested more deeply is an index like any other.
const DEEPEST_CHOICE: u32 = 6;

/// The condition and both arms, if `distance` is a select, and all its ends are constants.
fn choice_of_constants(terms: &Terms, distance: Value, depth: u32) -> Option<(Value, [Value; 2])> {
    let node = terms.as_op(distance.base(), Op::Select).filter(|_| depth > 0)?;
    let arms = [node[1], node[2]].map(|arm| arm.plus(distance.offset()));
    let is_end = |&arm: &Value| arm.is_constant() || choice_of_constants(terms, arm, depth - 1).is_some();
    arms.iter().all(is_end).then_some((node[0], arms))
}

/// What is added to `sp` in `address`, if that is a constant or one value.
pub fn distance(terms: &Terms, sp: Value, address: Value) -> Option<Value> {
    let form = Some(Linear::of(terms, address)).filter(|form| form.has_base(sp))?.without(sp);
    match form.parts[..] {
        [] => Some(sp.like(form.constant)),
        [(index, 1)] => Some(index.plus(form.constant)),
        _ => None,
    }
}

/// The condition and both arms of an address that chooses between places, of which one at least is in the frame.
pub fn choice(terms: &mut Terms, sp: Value, address: Value) -> Option<(Value, [Value; 2])> {
    if address.width() != sp.width() {
        return None;
    }
    if let Some(node) = terms.as_op(address.base(), Op::Select) {
        let arms = [node[1], node[2]].map(|arm| arm.plus(address.offset()));
        return chooses_frame(terms, sp, address, DEEPEST_CHOICE).then_some((node[0], arms));
    }
    let (condition, arms) = choice_of_constants(terms, distance(terms, sp, address)?, DEEPEST_CHOICE)?;
    Some((condition, arms.map(|arm| terms.add(sp, arm))))
}

fn chooses_frame(terms: &Terms, sp: Value, address: Value, depth: u32) -> bool {
    match terms.as_op(address.base(), Op::Select) {
        Some(node) => depth > 0 && node[1..].iter().any(|&arm| chooses_frame(terms, sp, arm, depth - 1)),
        None => Linear::of(terms, address).has_base(sp),
    }
}
