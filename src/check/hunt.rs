//! Looks for inputs that break what the lifter assumed of an index: that it stays in its object, and misses constants.
//!
//! An index that the caller may send anywhere proves nothing by leaving its object, since the source has the same
//! fault. So the prover must first show that the code itself keeps the index near.

use super::broken::Escape;
use super::coverage::Coverage;
use super::input::Input;
use super::search::{Allowance, Rehearsal};
use super::setup::Setup;
use super::trace::{Reach, Replay};
use crate::ir::{Op, Storage, Terms, Value};
use crate::simplify::Answer;
use std::ops::Range;

/// How far below a local the frame may go on.
const FRAME_REACH: u64 = 4096;
/// The constant ranges that one store is aimed at.
const MOST_TARGETS: usize = 16;

/// Inputs to try, of which those with [`Input::is_within_bounds`] lead out of an object that they should not.
pub fn hunt(
    setup: &Setup,
    escapes: &[(Escape, Rehearsal)],
    ended: &[&Rehearsal],
    allowance: &mut Allowance,
) -> Vec<Input> {
    let mut kept_in = Coverage::default();
    ended.iter().for_each(|rehearsal| kept_in.add(&rehearsal.seen.accesses));
    // An index that the caller chooses is in bounds for some input, unless the object is the wrong one.
    let certain =
        escapes.iter().filter(|(escape, _)| (escape.is_certain || ended.is_empty()) && !kept_in.has(escape.access.0));
    let mut found: Vec<Input> =
        certain.map(|(_, rehearsal)| Input { is_within_bounds: true, ..rehearsal.input.clone() }).collect();

    let mut hunted = Coverage::default();
    let escaped = escapes.iter().map(|(escape, rehearsal)| (Some(escape.access.0), rehearsal));
    for (escape, rehearsal) in escaped.chain(ended.iter().map(|&rehearsal| (None, rehearsal))) {
        let mut wanted = rehearsal.seen.indexed.clone();
        escape.inspect(|&access| wanted.insert(access));
        if hunted.includes(&wanted) || allowance.is_spent() {
            continue;
        }
        // Only the last access of a run that escaped is known to be the one that matters.
        let mut replay = Replay::of(setup, rehearsal, escape.is_none().then_some(&wanted));
        allowance.charge_for(&replay);
        let mut reaches = std::mem::take(&mut replay.reaches);
        reaches.reverse();
        for reach in reaches {
            if wanted.has(reach.access.0) && !hunted.has(reach.access.0) && !allowance.is_spent() {
                hunted.insert(reach.access.0);
                if !kept_in.has(reach.access.0) && never_fits(rehearsal, &mut replay, &reach, allowance) {
                    found.push(Input { is_within_bounds: true, ..rehearsal.input.clone() });
                }
                found.extend(aim(setup, rehearsal, &mut replay, &reach, allowance));
            }
        }
        hunted.add(&wanted);
    }
    found
}

/// Whether the access misses its object whatever its index is.
fn never_fits(run: &Rehearsal, replay: &mut Replay, reach: &Reach, allowance: &mut Allowance) -> bool {
    let fits = within(&mut replay.terms, reach.address, reach.bytes, &run.objects[reach.object.0]);
    // A constant index may be that of a loop, which was in bounds a round earlier.
    !reach.address.is_constant() && matches!(allowance.ask(&replay.terms, &[fits]), Answer::Never)
}

fn aim(setup: &Setup, run: &Rehearsal, replay: &mut Replay, reach: &Reach, allowance: &mut Allowance) -> Vec<Input> {
    let (subject, object) = (setup.subject, &run.objects[reach.object.0]);
    let is_variable = subject.image.symbol_at(object.start).is_some_and(|symbol| {
        !symbol.is_function && (symbol.address, symbol.size) == (object.start, object.end - object.start)
    });
    let near = match subject.function.declarations.objects[reach.object.0].storage {
        Storage::Local { offset: offset @ ..0 } => {
            object.start - FRAME_REACH..object.end.max(object.start + offset.unsigned_abs())
        }
        Storage::Global { address, .. } if !is_variable => {
            subject.image.segment_at(address).map_or(object.clone(), |segment| segment.range.clone())
        }
        _ => object.clone(),
    };
    let is_outside = |terms: &mut Terms, range| {
        let is_within = within(terms, reach.address, reach.bytes, range);
        terms.not(is_within)
    };
    let (leaves, goes_far) = (is_outside(&mut replay.terms, object), is_outside(&mut replay.terms, &near));
    let mut hits = Value::FALSE;
    let frozen = subject.pinned.ranges().iter().filter(|at| at.start < object.end && object.start < at.end);
    for range in frozen.filter(|_| reach.is_store).take(MOST_TARGETS) {
        let hit =
            within(&mut replay.terms, reach.address, 1, &(range.start.max(object.start)..range.end.min(object.end)));
        hits = replay.terms.binary(Op::Or, hits, hit);
    }
    let mut ask = |condition: Value| match condition {
        Value::FALSE => Answer::Never,
        _ => allowance.ask(&replay.terms, &[&replay.guards[..reach.guards], &[condition]].concat()),
    };
    let may_leave = leaves != Value::FALSE && (near != *object || !setup.assumes_bounds);
    if !may_leave && hits == Value::FALSE {
        return Vec::new();
    }
    let is_bounded = !setup.assumes_bounds || matches!(ask(goes_far), Answer::Never);
    let mut found = Vec::new();
    for (is_wanted, condition, is_within_bounds) in [
        (may_leave && is_bounded, leaves, true),
        (is_bounded || (is_variable && !subject.assumes("misses-byte-code")), hits, false),
    ] {
        if is_wanted && let Answer::Model(model) = ask(condition) {
            found.push(Input { is_within_bounds, ..replay.input_for(&model) });
        }
    }
    found
}

/// Whether `bytes` bytes at `address` are all in `range`.
fn within(terms: &mut Terms, address: Value, bytes: u64, range: &Range<u64>) -> Value {
    match (range.end - range.start).checked_sub(bytes) {
        Some(last) => terms.binary(Op::Ule, address.plus(range.start.wrapping_neg()), address.like(last)),
        None => Value::FALSE,
    }
}
