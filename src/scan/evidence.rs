//! What the shape of a function says about it, and how much each sign weighs.

use super::shape::Shape;

/// The fewest handlers of an interpreter, or blocks of a flattened function, that set it apart from plain code.
const FEWEST_PARTS: u32 = 4;

#[derive(Clone)]
pub struct Evidence {
    pub weight: u32,
    pub reason: String,
}

/// A sign weighs its base, and more each time that its count doubles.
fn sign(base: u32, count: u32, reason: String) -> Evidence {
    Evidence { weight: base + 4 * count.max(1).ilog2(), reason }
}

pub fn of(shape: &Shape) -> Vec<Evidence> {
    [dispatch(shape), decoded_jump(shape), states(shape), opaque_predicates(shape), mixed_arithmetic(shape)]
        .into_iter()
        .flatten()
        .collect()
}

fn dispatch(shape: &Shape) -> Option<Evidence> {
    let Shape { computed_jumps: jumps, paths_to_hub: paths, code_addresses: handlers, .. } = *shape;
    let dispatched = shape.paths_to_computed_jump;
    let (base, parts, reason) = if jumps >= FEWEST_PARTS.max(dispatched) {
        (30, jumps, format!("threaded dispatch: {jumps} computed jumps"))
    } else if dispatched >= FEWEST_PARTS {
        (30, dispatched, format!("dispatch loop: {dispatched} paths lead back to one computed jump"))
    } else if shape.looped_computed_calls > 0 && handlers >= FEWEST_PARTS {
        (30, handlers, format!("call dispatch: a loop calls one of {handlers} handlers"))
    } else if shape.has_looped_computed_jump && shape.paths_that_meet >= FEWEST_PARTS {
        let paths = shape.paths_that_meet;
        (30, paths, format!("dispatch loop: {paths} paths meet, and go back to one computed jump"))
    } else if shape.has_looped_bit_test && shape.bits_tested.min(shape.own_callees) >= FEWEST_PARTS {
        (
            26,
            shape.bits_tested,
            format!("dispatch loop: tests {} bits, and calls a handler for each", shape.bits_tested),
        )
    } else if paths.min(shape.compared) >= FEWEST_PARTS {
        (14, paths, format!("dispatch loop: {paths} paths lead back to a chain of comparisons"))
    } else if jumps > 0 && handlers >= FEWEST_PARTS && paths > 0 {
        (14, handlers, format!("a loop, and a computed jump to one of {handlers} places"))
    } else {
        return None;
    };
    Some(less_for_calls(sign(base, parts, reason), parts, shape))
}

/// Parsers and event loops have these shapes too, but their cases mostly call functions that other code calls as well.
fn less_for_calls(found: Evidence, parts: u32, shape: &Shape) -> Evidence {
    let calls = shape.calls - shape.own_callees;
    Evidence { weight: found.weight * parts / parts.max(calls.saturating_mul(2)).min(4 * parts), ..found }
}

/// What a function would say of a loop that calls it, if it is the step of a VM: it picks one of many handlers.
pub fn of_step(address: u64, shape: &Shape) -> Option<Evidence> {
    let Shape { bits_tested: bits, own_callees: handlers, paths_that_meet: paths, compared, .. } = *shape;
    let (base, parts, how) = if bits.min(handlers) >= FEWEST_PARTS {
        (26, bits, "testing bits")
    } else if shape.computed_jumps > 0 && !shape.has_looped_computed_jump && paths.max(handlers) >= FEWEST_PARTS {
        (22, paths.max(handlers), "a computed jump")
    } else if compared.min(paths.max(handlers)) >= 2 * FEWEST_PARTS {
        (10, compared.min(paths.max(handlers)), "a chain of comparisons")
    } else {
        return None;
    };
    let reason = format!("dispatch loop: calls {address:#x}, which picks one of {parts} handlers by {how}");
    Some(less_for_calls(sign(base, parts, reason), parts, shape))
}

/// Threaded code has no loop to find: each handler, and so the entry too, decodes the address of the next.
fn decoded_jump(&Shape { decoding_steps: steps, .. }: &Shape) -> Option<Evidence> {
    (steps >= 2)
        .then(|| sign(26, steps, format!("threaded dispatch: starts with a jump that takes {steps} steps to decode")))
}

fn states(&Shape { states, paths_to_hub, .. }: &Shape) -> Option<Evidence> {
    let is_flattened = states >= FEWEST_PARTS - 1 && paths_to_hub > 0;
    is_flattened
        .then(|| sign(24, states, format!("flattening: {states} large constants are assigned and then tested for")))
}

fn opaque_predicates(&Shape { parity_tests: tests, .. }: &Shape) -> Option<Evidence> {
    (tests >= 2).then(|| sign(20, tests, format!("opaque predicates: {tests} tests of whether a product is even")))
}

/// Hashes and ciphers look the same, so this weighs little.
fn mixed_arithmetic(&Shape { bitwise, arithmetic, instructions, .. }: &Shape) -> Option<Evidence> {
    let is_dense = bitwise.min(arithmetic) >= FEWEST_PARTS && bitwise + arithmetic >= instructions / 4;
    is_dense.then(|| {
        sign(2, bitwise, format!("mixed arithmetic: {bitwise} bitwise operations among {arithmetic} arithmetic ones"))
    })
}
