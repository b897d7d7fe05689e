//! Trials that repeat one that went well, in a changed world: after that first call, or with the image moved.

use super::Subject;
use super::broken::{Broken, Difference, Divergence};
use super::input::Input;
use super::search::Rehearsal;
use super::setup::{Rebased, Setup};
use super::trial::{self, Sides};
use crate::emulate::Process;
use crate::ir::{Function, Storage, Target};
use crate::memory::Extents;
use std::collections::BTreeMap;
use std::ops::Range;

/// A repeated trial that takes this many times the first one's instructions, and these more, has gone astray.
const STEP_FACTOR: u64 = 4;
const EXTRA_STEPS: u64 = 100_000;

/// The bytes of the image that the original's latest run left changed.
pub struct Changes {
    bytes: BTreeMap<u64, u8>,
    pub frozen: Extents,
    pub private: Extents,
}

impl Changes {
    /// `None` if the result knows of them all.
    pub fn of(setup: &Setup, original: &mut Process) -> Option<Changes> {
        let Subject { image, pinned, private, .. } = setup.subject;
        if pinned.ranges().is_empty() && private.ranges().is_empty() {
            return None;
        }
        let mut changes = Changes { bytes: BTreeMap::new(), frozen: Extents::default(), private: Extents::default() };
        let written = original.memory().written(&setup.places.stack);
        for (start, run) in written.into_iter().filter(|(start, _)| image.segment_at(*start).is_some()) {
            if setup.unread.iter().any(|unread| unread.start <= start && start + run.len() as u64 <= unread.end) {
                continue;
            }
            let mut before = vec![0; run.len()];
            image.peek_into(start, &mut before);
            for ((address, &byte), _) in (start..).zip(run).zip(before).filter(|((_, now), before)| *now != before) {
                changes.bytes.insert(address, byte);
                if private.contains(address) {
                    changes.private.insert(address..address + 1);
                } else if pinned.contains(address) {
                    changes.frozen.insert(address..address + 1);
                }
            }
        }
        (changes.frozen != Extents::default() || changes.private != Extents::default()).then_some(changes)
    }
}

/// Calls the function again after it has made `changes`, and says whether that showed them harmless. They are if the
/// function cannot be called twice.
pub fn second_call(
    setup: &Setup,
    first: &Rehearsal,
    changes: Changes,
    sides: &mut Sides,
    steps: u64,
) -> Result<bool, Divergence> {
    let mut call = |is_kept: &dyn Fn(u64) -> bool| {
        let mut input = first.input.clone();
        input.memory.extend(changes.bytes.iter().filter(|&(&address, _)| is_kept(address)));
        let budget = sides.original.emulator.steps + STEP_FACTOR * steps + EXTRA_STEPS;
        trial::run(setup, &input, first.fuel, sides, budget)
    };
    let outcome = match call(&|_| true) {
        // A pointer that the first call stored has lost its object, and would hide what the rest changes.
        Err(Divergence::Escapes(_) | Divergence::Differs(Difference { broken: Some(Broken::Address(_)), .. })) => {
            call(&|address| changes.frozen.contains(address) || changes.private.contains(address))
        }
        outcome => outcome,
    };
    let Err(Divergence::Differs(difference)) = outcome else { return Ok(outcome.is_ok()) };
    let (broken, what) = match changes.frozen.ranges().first() {
        _ if difference.is_crash => return Ok(true),
        // An index chose the bytes that changed, and another input would change their neighbours.
        Some(_) if matches!(difference.broken, Some(Broken::Frozen(_))) => {
            let around = changes.frozen.ranges().iter().filter_map(|bytes| setup.subject.pinned.around(bytes.start));
            (Broken::Frozen(around.cloned().collect()), "it".to_owned())
        }
        _ if difference.broken.is_some() => return Ok(false),
        Some(first) => (Broken::Frozen(changes.frozen.ranges().to_vec()), format!("the data at {:#x}", first.start)),
        None => (Broken::Private(changes.private.ranges().to_vec()), "private memory".to_owned()),
    };
    Err(difference.because(Some(broken), &format!("that is on a second call, since the first changes {what}")))
}

/// Repeats a trial with the image at another base. A value of the original that moves with the image is an address.
///
/// Not every image survives the move, so the only difference that counts is a suspect that is off by just the distance.
pub fn rebased(setup: &Setup, first: &Rehearsal, steps: u64) -> (Option<Difference>, u64) {
    let home = setup.subject;
    let distance = if home.image.bits() == 64 { 1 << 32 } else { 1 << 24 };
    let Some(image) = home.image.moved(distance) else { return (None, 0) };
    let shift = |extents: &Extents| -> Extents {
        extents.ranges().iter().map(|&Range { start, end }| start + distance..end + distance).collect()
    };
    let (function, private, pinned) = (shifted(home.function, distance), shift(&home.private), shift(home.pinned));
    let subject = Subject { function: &function, image: &image, private, pinned: &pinned, ..home.clone() };
    let mut sides = Sides::new(&image);
    let mut moved = Setup::new(&subject, &sides.original.places);
    moved.rebased =
        Some(Rebased { distance, suspects: &first.seen.suspects, judges_objects: home.guesses_addresses() });
    let place = |address| if home.image.segment_at(address).is_some() { address + distance } else { address };
    let memory = first.input.memory.iter().map(|(&address, &byte)| (place(address), byte)).collect();
    let input = Input { memory, ..first.input.clone() };
    let found = match trial::run_plainly(&moved, &input, first.fuel, &mut sides, STEP_FACTOR * steps + EXTRA_STEPS) {
        Err(Divergence::Differs(difference @ Difference { broken: Some(_), .. })) => Some(difference),
        _ => None,
    };
    (found, sides.original.emulator.steps)
}

fn shifted(function: &Function, distance: u64) -> Function {
    let mut function = function.clone();
    function.declarations.address += distance;
    for object in &mut function.declarations.objects {
        if let Storage::Global { address, .. } | Storage::External { address } = &mut object.storage {
            *address += distance;
        }
    }
    for callee in &mut function.declarations.callees {
        if let Target::Internal { address } = &mut callee.target {
            *address += distance;
        }
    }
    function
}

impl Rebased<'_> {
    /// Judges a word that differs between the original and the result.
    pub fn judge(&self, actual: u64, given: u64) -> Result<(), Divergence> {
        if actual == given.wrapping_add(self.distance) && self.suspects.contains(&given) {
            let text = format!("the result gives the number {given:#x} where the original gives that address");
            return Err(Divergence::breaks(Broken::Address(given), text));
        }
        if given == actual.wrapping_add(self.distance) && self.judges_objects && self.suspects.contains(&actual) {
            let text = format!("the result gives an address where the original gives the number {actual:#x}");
            return Err(Divergence::breaks(Broken::Number(actual), text));
        }
        Ok(())
    }
}
