//! Judges each use that the recovered function makes of an address: would it mean the same with the objects moved?

use super::broken::{Broken, Divergence, Escape};
use super::moved::{Source, Twin};
use super::recovered::Recovered;
use crate::ir::{InstructionId, Kind, Object, ObjectId, Op, Operand};
use crate::memory::span;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// More suspects than this in one run add nothing: the first few decide the verdict.
const MOST_SUSPECTS: usize = 64;

impl Recovered<'_, '_> {
    /// Gives the object that the access means, if an input chooses the place within it.
    pub(super) fn judge_access(
        &mut self,
        id: InstructionId,
        address: Operand,
        width: u8,
        is_store: bool,
    ) -> Result<Option<ObjectId>, Divergence> {
        let (setup, operand, address) = (self.setup, address, self.moved.get(address));
        let access = span(address.bits, width);
        let holds = |object: &Range<u64>| object.start <= access.start && access.end <= object.end;
        let is_inside = || setup.is_inside(access.start) || setup.is_inside(access.end - 1);
        if is_store && address.source != Source::Fixed && setup.subject.pinned.overlaps(&access) {
            self.seen.frozen_written.insert(access.clone());
        }
        let is_first = !self.seen.accesses.has(id.0);
        self.seen.accesses.insert(id.0);
        if let Some(object) = self.moved.object_of(address) {
            let indexed = (address.source != Source::Fixed).then_some(object);
            if holds(&self.moved.objects[object.0]) {
                return Ok(indexed);
            }
            if !is_inside() {
                self.seen.is_doubtful |= !setup.places.buffers.contains(&access.start);
                return Ok(None);
            }
            if setup.assumes_bounds && !self.input.is_within_bounds {
                // A loop may well run past the end of a buffer, but hardly ever back past the start of a local.
                let is_below =
                    access.start < self.moved.objects[object.0].start && setup.places.stack.contains(&access.start);
                let is_certain = indexed.is_none() && (is_first || !self.is_steered || is_below);
                return Err(Divergence::Escapes(Escape { access: id, is_certain }));
            }
            return Err(self.leaves(id, object, &access));
        }
        if !is_inside() {
            return Ok(None);
        }
        let holder = self.moved.objects.iter().position(holds).map(ObjectId);
        if let Some(object) = holder.filter(|_| address.has_moved()) {
            // Some bits of an address may serve as an index.
            if self.moved.is_at(object, address.moved.wrapping_sub(setup.shifts.of(object))) {
                return Ok(None);
            }
        }
        let is_own = matches!(address.source, Source::Fixed | Source::FileAddress) || address.has_moved();
        // An outside pointer seldom leads into the file. One that does so on every input is an address in disguise.
        let is_stray = !address.has_moved() && setup.may_be_address(access.start);
        let is_by_address = is_own && address.source != Source::Outside && setup.is_own_address(access.start);
        if is_stray && !is_by_address && !self.input.is_within_bounds {
            let is_certain = is_first && (address.source != Source::Outside || self.may_start_in_file(operand));
            return Err(Divergence::Escapes(Escape { access: id, is_certain }));
        }
        if is_stray || is_by_address {
            let text = format!("reaches {:#x} by its address in the file", access.start);
            return Err(self.fault(id, Broken::Address(access.start), &text));
        }
        // A block from `alloca` is no object.
        let allocates =
            |callee: &crate::ir::Callee| callee.target == crate::ir::Target::Intrinsic(crate::ir::Intrinsic::Allocate);
        if setup.places.stack.contains(&access.start)
            && setup.subject.function.declarations.callees.iter().any(allocates)
        {
            return Ok(None);
        }
        if holder.is_none() {
            return Err(Divergence::Unknown("every input led an access out of bounds".to_owned()));
        }
        self.seen.is_doubtful |= is_store && setup.subject.image.segment_at(access.start).is_some();
        Ok(None)
    }

    /// Whether a part of an address is a number that lies in the file. If none is, it is an index from a null pointer.
    fn may_start_in_file(&self, address: Operand) -> bool {
        let (mut pending, mut seen) = (vec![address], FxHashSet::default());
        while let Some(part) = pending.pop() {
            let twin = self.moved.get(part);
            if matches!(twin.source, Source::Fixed | Source::FileAddress) && self.setup.may_be_address(twin.bits) {
                return true;
            }
            if let Operand::Result(id) = part
                && seen.insert(id)
            {
                match &self.setup.subject.function.instructions[id.0].kind {
                    kind @ (Kind::Phi(_) | Kind::Pure(Op::Add | Op::Sub | Op::Or | Op::Select | Op::ZExt, _)) => {
                        pending.extend(kind.operands())
                    }
                    // The result may have stored such a number itself.
                    Kind::Load { address } if self.moved.object_of(self.moved.get(*address)).is_some() => return true,
                    _ => {}
                }
            }
        }
        false
    }

    /// A constant place that the input may choose must be in its local, whether or not this run goes on to use it.
    pub(super) fn judge_choice(&mut self, id: InstructionId, operands: &[Operand]) -> Result<(), Divergence> {
        let chosen = self.moved.get(operands[if self.moved.get(operands[0]).bits != 0 { 1 } else { 2 }]);
        let is_constant_place = chosen.source == Source::Fixed && self.setup.places.stack.contains(&chosen.bits);
        match self.moved.object_of(chosen) {
            Some(local) if is_constant_place && !self.is_steered && !self.moved.is_at(local, chosen.bits) => {
                Err(self.leaves(id, local, &span(chosen.bits, 8)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn judge_comparison(&mut self, id: InstructionId, operands: &[Operand]) -> Result<(), Divergence> {
        let (a, b) = (self.moved.get(operands[0]), self.moved.get(operands[1]));
        if a.moved.wrapping_sub(a.bits) == b.moved.wrapping_sub(b.bits) {
            return Ok(());
        }
        let is_equality = self.is_equality(id);
        for (pointer, other) in [(a, b), (b, a)] {
            self.judge_balance(pointer)?;
            let Some(object) = self.moved.object_of(pointer) else { continue };
            let is_number = !other.has_moved() && matches!(other.source, Source::Fixed | Source::FileAddress);
            if is_number && self.moved.is_at(object, other.bits) {
                let text = format!("compares an address in {} with the number {:#x}", self.name(object), other.bits);
                return Err(self.fault(id, Broken::Address(other.bits), &text));
            }
            // One past the end of an array is also the start of its neighbour.
            let neighbour = self.moved.object_of(other).filter(|&second| second != object);
            if let Some(second) = neighbour.filter(|_| is_equality && pointer.bits == other.bits)
                && self.moved.objects[second.0].contains(&other.bits)
                && self.moved.is_at(object, pointer.bits)
            {
                let text = format!("takes {} and {} to be neighbours", self.name(object), self.name(second));
                return Err(self.fault(id, self.extent(object, &self.moved.objects[second.0]), &text));
            }
        }
        Ok(())
    }

    /// A case is a number, so it must not be the address that is tested.
    pub(super) fn judge_switch(&self, tested: Operand) -> Result<(), Divergence> {
        let tested = self.moved.get(tested);
        let Some(object) = self.moved.object_of(tested) else { return Ok(()) };
        let text = format!("the result takes an address in {} for the number {:#x}", self.name(object), tested.bits);
        Err(Divergence::breaks(Broken::Address(tested.bits), text))
    }

    /// A value leaves the function: it is returned, passed to a callee, or stored at `stored_at`. If it lies in the
    /// image, only a trial with the image moved can tell whether the result is right to take it for what it does.
    /// `site` is the instruction's number. Those of returns come after the instructions'.
    pub(super) fn judge_output(
        &mut self,
        site: usize,
        value: Operand,
        stored_at: Option<u64>,
    ) -> Result<(), Divergence> {
        let (setup, subject) = (self.setup, self.setup.subject);
        let is_local = stored_at.is_some_and(|at| setup.places.stack.contains(&at));
        // An interpreter leaves the addresses of its handlers and byte code in its own globals.
        let is_scratch = stored_at
            .is_some_and(|at| !subject.report.vm.program_counters.is_empty() && subject.image.segment_at(at).is_some());
        let twin = self.moved.get(value);
        if twin.source == Source::Unbalanced && twin.has_moved() && !is_local && !is_scratch {
            return Err(self.unbalanced("gives out"));
        }
        // An inferred result is narrow if its number is small, even if that number is an address.
        let is_inferred = site >= subject.function.instructions.len() && !subject.signature.is_declared;
        let is_word = is_inferred || subject.function.width(value) == subject.function.declarations.pointer_width;
        if !is_word || is_scratch || (twin.source == Source::Outside && !twin.has_moved()) {
            return Ok(());
        }
        let image = subject.image;
        let is_suspect = match image.segment_at(twin.bits) {
            _ if twin.has_moved() => subject.guesses_addresses() && self.moved.object_of(twin).is_some(),
            // A guessed extent may take in a return address, or the saved address of the table of imports.
            Some(to) if is_local && (to.executable || (to.writable && !image.is_writable(twin.bits))) => false,
            Some(_) => setup.may_be_address(twin.bits),
            None => image.import_at(twin.bits).is_some(),
        };
        if is_suspect && self.seen.suspects.len() < MOST_SUSPECTS {
            self.seen.suspects.push(twin.bits);
            self.seen.suspect_sites.insert(site);
        }
        Ok(())
    }

    fn judge_balance(&self, value: Twin) -> Result<(), Divergence> {
        if value.source == Source::Unbalanced && value.has_moved() { Err(self.unbalanced("tests")) } else { Ok(()) }
    }

    fn unbalanced(&self, verb: &str) -> Divergence {
        let number = self.moved.subtracted;
        let text = format!("the result {verb} the distance between an object and the number {number:#x}");
        Divergence::breaks(Broken::Address(number), text)
    }

    fn is_equality(&self, id: InstructionId) -> bool {
        matches!(self.setup.subject.function.instructions[id.0].kind, Kind::Pure(Op::Eq | Op::Ne, _))
    }

    fn object(&self, id: ObjectId) -> &Object {
        &self.setup.subject.function.declarations.objects[id.0]
    }

    fn name(&self, id: ObjectId) -> &str {
        &self.object(id).name
    }

    fn extent(&self, object: ObjectId, reached: &Range<u64>) -> Broken {
        let offset = |address: u64| address.wrapping_sub(self.moved.objects[object.0].start) as i64;
        let storage = self.object(object).storage;
        Broken::Extent { storage, offsets: offset(reached.start)..offset(reached.end) }
    }

    fn leaves(&self, id: InstructionId, object: ObjectId, access: &Range<u64>) -> Divergence {
        let offset = access.start.wrapping_sub(self.moved.objects[object.0].start) as i64;
        let Object { name, size, .. } = self.object(object);
        self.fault(
            id,
            self.extent(object, access),
            &format!("reaches offset {offset} of {name}, which has {size} bytes"),
        )
    }

    fn fault(&self, id: InstructionId, broken: Broken, text: &str) -> Divergence {
        let origin = self.setup.subject.function.instructions[id.0].origin;
        Divergence::breaks(broken, format!("at {origin:#x} the result {text}"))
    }
}
