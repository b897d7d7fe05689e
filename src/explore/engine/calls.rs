//! Calls that stay in the result, and their arguments where a prototype gives them.

use super::attempt::Engine;
use super::floats::DOUBLE;
use super::formats::Further;
use super::stop::Stop;
use super::vectors::set_whole_vector;
use crate::explore::cause::Cause;
use crate::ir::{Action, Callee, CalleeId, Facts, Passing, Scalar, Target, Value};
use crate::summary::Registers;
use crate::types::{Convention, Place, Signature};
use crate::x86::{Cpu, Slot};

impl Engine<'_> {
    /// Makes a call, and gives the address that it returns to.
    pub(super) fn call_named(&mut self, cpu: &mut Cpu, name: &str, target: Target) -> Result<Value, Stop> {
        self.require_usual_rounding(cpu)?;
        let boundary = self.request.boundary;
        let is_own = target == Target::Internal { address: boundary.address };
        if is_own && boundary.inputs.iter().any(|input| input.fixed.is_some()) {
            return Err(Stop::Stuck(Cause::RecursionWithFixedArguments));
        }
        let own = boundary.declared.as_ref().filter(|own| is_own && own.has_one_result());
        match own.cloned().or_else(|| self.prototype(name)) {
            Some(signature) => self.call_declared(cpu, name, target, &signature),
            None => self.call_guessing(cpu, name, target, Vec::new()),
        }
    }

    /// A shipped prototype is text, and too slow to read at every call.
    pub(super) fn prototype(&mut self, name: &str) -> Option<Signature> {
        self.survey.prototypes.entry(name.to_owned()).or_insert_with(|| self.request.types.prototype(name)).clone()
    }

    pub(super) fn read_place(&mut self, cpu: &Cpu, place: Place, width: u8) -> Result<Value, Stop> {
        match place {
            Place::Register(number) => Ok(self.terms.extract(cpu.stored(Slot::gpr(number)), 0, width)),
            Place::Vector(number) => Ok(self.terms.extract(cpu.stored(Slot::xmm(number, 0)), 0, width)),
            Place::Upper(number) => Ok(cpu.stored(Slot::xmm(number, 1))),
            Place::Stack(offset) => self.load_anywhere(cpu.stored(Slot::SP).plus(offset), width),
        }
    }

    fn call_declared(
        &mut self,
        cpu: &mut Cpu,
        name: &str,
        target: Target,
        signature: &Signature,
    ) -> Result<Value, Stop> {
        let parameters: Vec<Scalar> = signature.parameters().iter().map(|parameter| parameter.scalar).collect();
        let mut arguments = Vec::new();
        for (place, scalar) in signature.places().into_iter().zip(&parameters) {
            arguments.push(self.read_place(cpu, place, scalar.width(self.bits))?);
        }
        let mut further = Vec::new();
        if signature.variadic {
            further = self.further_arguments(cpu, name, signature, arguments.last().copied())?;
            let passing = Passing { further: further.clone(), ..Passing::default() };
            for &(place, width) in
                &signature.convention.call_places(&passing, &parameters, parameters.len() + further.len())
                    [parameters.len()..]
            {
                arguments.push(self.read_place(cpu, place, width)?);
            }
        }
        if !further.contains(&DOUBLE) {
            further.clear();
        }
        let summary = if let Target::Internal { address } = target { Some(self.summary(address)) } else { None };
        let (popped_bytes, kept) = (signature.popped_bytes(), summary.map_or(0, |summary| self.kept_by(&summary)));
        let callee = Callee {
            name: name.to_owned(),
            target,
            parameters,
            variadic: signature.variadic,
            results: signature.pair.map_or(Vec::from_iter(signature.result()), Vec::from),
            passing: Passing { registers: None, popped_bytes, kept, further },
        };
        let returns_to = self.return_address(cpu)?;
        let results = self.emit_call(callee, arguments, true)?;
        self.note_possible_throw(cpu, name, returns_to);
        if signature.never_returns || self.ends_function(returns_to) {
            return Err(Stop::Trap);
        }
        self.finish_call_keeping(cpu, signature.convention, popped_bytes, name, kept);
        match (&results[..], signature.result()) {
            (&[number], Some(Scalar::Float { .. })) => self.receive_float(cpu, number),
            (&[low, high], _) => set_whole_vector(cpu, 0, [low, high]),
            (&[pair], _) if pair.width() > self.bits => {
                cpu.set(Slot::AX, self.terms.extract(pair, 0, self.bits));
                cpu.set(Slot::DX, self.terms.extract(pair, self.bits, self.bits));
            }
            (&[result], Some(scalar)) => {
                cpu.set(Slot::AX, self.widened(result, scalar, &format!("the result of {name}")))
            }
            _ => {}
        }
        Ok(returns_to)
    }

    /// What a variadic call passes after the named arguments, of which `last` may be a format.
    fn further_arguments(
        &mut self,
        cpu: &Cpu,
        name: &str,
        signature: &Signature,
        last: Option<Value>,
    ) -> Result<Vec<Scalar>, Stop> {
        let (word, mut further) = (Scalar::Integer { width: self.bits, signed: false }, Vec::new());
        let Some(formatted) = last.and_then(|format| self.formatted_arguments(signature, format)) else {
            self.seen.guessed_calls.insert(name.to_owned());
            let places = signature.places();
            let vectors = places.iter().filter(|place| matches!(place, Place::Vector(_))).count();
            let slots: usize = signature
                .parameters()
                .iter()
                .map(|it| usize::from(it.scalar.width(self.bits).div_ceil(self.bits)))
                .sum();
            let count = self.told_vector_count(cpu, signature.convention).unwrap_or(0);
            further.resize(self.guess_argument_count(cpu, signature.convention).saturating_sub(slots - vectors), word);
            further.extend(vec![DOUBLE; count.saturating_sub(vectors)]);
            return Ok(further);
        };
        for argument in formatted {
            match (argument, self.bits) {
                (Further::Word, _) | (Further::Wide, 64) => further.push(word),
                (Further::Double, 64) => further.push(DOUBLE),
                (Further::Wide | Further::Double, _) => further.extend([word; 2]),
                (Further::LongDouble, 32) => further.extend([word; 3]),
                (Further::LongDouble, _) => return Err(Stop::Stuck(Cause::LongDouble)),
            }
        }
        Ok(further)
    }

    pub(super) fn emit_call(
        &mut self,
        callee: Callee,
        mut arguments: Vec<Value>,
        touches_memory: bool,
    ) -> Result<Vec<Value>, Stop> {
        let facts = self.facts_of_result(&callee, &arguments);
        if touches_memory {
            self.hand_over(&callee, &mut arguments)?;
        }
        let widths = callee.results.iter().map(|scalar| scalar.width(self.bits));
        let results: Vec<Value> =
            widths.map(|width| self.terms.symbol(facts.unwrap_or(Facts::unknown(width)))).collect();
        self.second_results.extend(results.get(1).filter(|_| touches_memory));
        let id = self.callees.iter().position(|known| *known == callee).unwrap_or_else(|| {
            self.callees.push(callee);
            self.callees.len() - 1
        });
        if touches_memory {
            self.seen.calls_out = true;
        }
        self.emit(Action::Call { callee: CalleeId(id), arguments, results: results.clone() });
        Ok(results)
    }

    /// To be read before the call: its slot may later be part of a local, which any call is taken to change.
    pub(super) fn return_address(&mut self, cpu: &Cpu) -> Result<Value, Stop> {
        self.load_anywhere(cpu.stored(Slot::SP), self.bits)
    }

    /// Does what the callee's `ret` does, and makes undefined what it need not preserve.
    pub(super) fn finish_call(&mut self, cpu: &mut Cpu, convention: Convention, popped: u64, name: &str) {
        self.finish_call_keeping(cpu, convention, popped, name, 0);
    }

    /// `kept` are further registers that this callee is known to leave alone.
    pub(super) fn finish_call_keeping(
        &mut self,
        cpu: &mut Cpu,
        convention: Convention,
        popped: u64,
        name: &str,
        kept: Registers,
    ) {
        cpu.set(Slot::SP, cpu.stored(Slot::SP).plus(self.word() + popped));
        cpu.forget_unread_vectors();
        let is_vector_kept = |slot| {
            convention == Convention::Windows64 && (6..16).any(|n| [Slot::xmm(n, 0), Slot::xmm(n, 1)].contains(&slot))
        };
        let call = (self.terms.origin, name.to_owned());
        let mut junk = self.clobbered.remove(&call).unwrap_or_default();
        for slot in Slot::all(self.bits) {
            let is_kept = [Slot::SP, Slot::FS_BASE, Slot::GS_BASE, Slot::DF, Slot::OTHER_FLAGS].contains(&slot)
                || convention.preserved().iter().any(|&number| Slot::gpr(number) == slot)
                || is_vector_kept(slot)
                || slot.is_among(kept);
            if !is_kept {
                let make = || self.undefined(format!("{} after {name}", slot.name(self.bits)), slot.width(self.bits));
                cpu.set(slot, *junk.entry(slot).or_insert_with(make));
            }
        }
        self.clobbered.insert(call, junk);
    }
}
