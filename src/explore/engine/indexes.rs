//! Computed addresses in tracked memory, and addresses that leave the function.
//!
//! The engine only notes these as exposures. The `extents` learner finds how far each reaches.

use super::attempt::Engine;
use super::steer::MOST_WAYS;
use super::stop::{Outcomes, Stop};
use crate::explore::learn::control;
use crate::explore::paths::exposure::{Exposure, Touch};
use crate::explore::paths::symbols::Leaves;
use crate::explore::plan::Class;
use crate::ir::{Op, Value};
use crate::memory::Linear;

/// Below this, a constant added to a pointer is taken for an offset even if the image is mapped there. No system maps
/// a program that low, so only a file that is based at zero has data there.
const LARGEST_OFFSET: u64 = 1 << 16;

/// A load whose result is not made yet.
pub const UNLOADED: Touch = Touch::Load(Value::ABSENT);

impl Engine<'_> {
    pub(super) fn exposure(&self, address: Value, touch: Touch, size: Option<u64>, is_frame: bool) -> Exposure {
        let (memory, has_blocks) = (&self.path.memory, is_frame && self.path.heap.count() > 0);
        let calls = self.path.calls.iter().filter(|call| call.is_intact(&memory.frame));
        Exposure {
            address,
            touch,
            size,
            is_frame,
            site: (self.terms.origin, self.cursor.fetch),
            guards: self.path.guards.clone(),
            cells: if is_frame { memory.frame.clone() } else { memory.fixed.clone() },
            heap: self.path.heap.clone(),
            block: has_blocks.then(|| self.frame_block(self.evidence().typical_position(address, 0))).flatten(),
            return_slots: calls.map(|call| call.slot).collect(),
            stack_pointer: self.cursor.stack_pointer.unwrap_or(self.inputs.sp),
        }
    }

    pub(super) fn expose(&mut self, address: Value, touch: Touch, size: Option<u64>, is_frame: bool) {
        self.body.exposures.push(self.exposure(address, touch, size, is_frame));
    }

    pub(super) fn note_escape(&mut self, value: Value) {
        for address in self.frame_addresses_in(value) {
            self.expose(address, Touch::Escape, None, true);
        }
    }

    /// `value` if it is in the frame, or else those of the pointers that it chooses between which are.
    pub(super) fn frame_addresses_in(&self, value: Value) -> Vec<Value> {
        let (mut found, mut pending, mut left) = (Vec::new(), vec![value], MOST_WAYS);
        while let Some(value) = pending.pop().filter(|_| left > 0) {
            left -= 1;
            if value.width() != self.bits || value.is_constant() {
                continue;
            }
            let form = Linear::of(&self.terms, value);
            if form.has_base(self.inputs.sp) {
                found.push(value);
                continue;
            }
            let choices =
                form.parts.iter().filter(|part| part.1 == 1).filter_map(|part| self.terms.as_op(part.0, Op::Select));
            pending.extend(choices.flat_map(|choice| [choice[1], choice[2]]));
        }
        found
    }

    /// An address that only the stack pointer decides is in the frame, though a protector has sent it through bit logic.
    pub(super) fn unmask_frame_address(&mut self, address: Value, form: &Linear, leaves: &Leaves) -> Result<(), Stop> {
        let sp = self.inputs.sp;
        let is_masked = !leaves.partial && matches!(leaves.found[..], [(only, _)] if only == sp) && !form.has_base(sp);
        if is_masked { self.simplify_in_place(address) } else { Ok(()) }
    }

    /// Makes a load of the exposure that the current instruction has just made, if any.
    pub(super) fn expose_if_used(&mut self, address: Value, result: Value) {
        if let Some(last) =
            self.body.exposures.last_mut().filter(|last| last.touch == UNLOADED && last.address == address)
        {
            last.touch = Touch::Load(result);
        }
    }

    /// Deals with a computed frame address. If it is one of two, returns them, and when the first holds.
    pub(super) fn index_frame(
        &mut self,
        address: Value,
        width: u8,
        touch: Touch,
        leaves: &Leaves,
    ) -> Result<Option<(Value, [Value; 2])>, Stop> {
        let sp = self.inputs.sp;
        if self.plan.frame.at(self.evidence().typical_position(address, 0)).is_none() {
            self.accuse(control::behind_index(&self.evidence(), leaves))?;
            let distance = self.distance(address, sp);
            let is_fetched = leaves.found.iter().any(|&(_, fetched)| fetched);
            let cut = self.find_cut(distance, MOST_WAYS as u64, true, None);
            let outcomes = cut.and_then(|cut| self.outcomes(distance, cut, None));
            let through_tables = is_fetched.then(|| self.outcomes_through_tables(distance, false)).flatten();
            let known = self.path.guards.lookup(distance).map(Outcomes::One);
            match (known.or(through_tables), outcomes) {
                (Some(Outcomes::One(only)), _) | (_, Some(Outcomes::One(only))) => {
                    return Ok(Some((Value::TRUE, [sp.plus(only); 2])));
                }
                (Some(Outcomes::Several(fork)), _) => return Err(Stop::Fork(fork)),
                (_, Some(Outcomes::Several(fork)))
                    if let Some((condition, distances)) = fork.as_choice(&mut self.terms) =>
                {
                    return Ok(Some((condition, distances.map(|distance| sp.plus(distance)))));
                }
                _ => {}
            }
        }
        self.expose(address, touch, Some((width / 8).into()), true);
        Ok(None)
    }

    /// A typical address of the access, if it indexes something in the image.
    pub(super) fn table_under(
        &mut self,
        address: Value,
        form: &Linear,
        leaves: &Leaves,
        is_load: bool,
    ) -> Result<Option<u64>, Stop> {
        if self.request.program.is_some() {
            return self.place_under(address, leaves, is_load);
        }
        let is_pointer = |&(index, stride): &(Value, u64)| {
            stride == 1
                && self.terms.facts(index).max > u64::from(u32::MAX >> 1)
                && !self.evidence().is_control_like(index)
                && self.terms.as_op(index, Op::SExt).or(self.terms.as_op(index, Op::ZExt)).is_none()
        };
        let has_no_pointer = !form.parts.iter().any(is_pointer);
        let is_based_here = |&at: &u64| (at >= LARGEST_OFFSET || has_no_pointer) && self.image.segment_at(at).is_some();
        // An index may be out of range for the least inputs, which a guard has then ruled out.
        Ok(Some(self.evidence().typical(address, 0))
            .filter(is_based_here)
            .or(Some(form.constant).filter(is_based_here)))
    }

    /// Deals with a computed address in the image, near `typical`.
    pub(super) fn index_private(
        &mut self,
        address: Value,
        width: u8,
        typical: u64,
        leaves: &Leaves,
        touch: Touch,
    ) -> Result<(), Stop> {
        if let Some(program) = self.request.program {
            self.touch(program, address, touch, Some((width / 8).into()));
            return Ok(());
        }
        let is_writable = self.is_tracked(typical) && self.image.is_writable(typical);
        if is_writable && (touch.writes() || self.path.memory.fixed.touches(typical, u64::from(width / 8))) {
            self.accuse(control::behind_index(&self.evidence(), leaves))?;
        }
        if is_writable || touch.writes() || self.plan.memory.class_at(typical) == Some(Class::Real) {
            self.expose(address, touch, Some((width / 8).into()), false);
        }
        Ok(())
    }
}
