//! The original's side of a trial: it runs to each call that the recovered function makes, and is compared there.
//!
//! Some values may rightly hold junk: a guessed argument, a struct's padding, a register that a VM saves in a global.
//! A difference in one of those is not reported, but has the input run again with less junk.

use super::Subject;
use super::broken::{Difference, Divergence};
use super::setup::Setup;
use super::stage::{self, Junk, Undefined};
use crate::emulate::{Halt, Process, model};
use crate::ir::{Callee, Intrinsic, Passing, Scalar, Stop, Storage, Target, Terms, Value, mask};
use crate::types::{Convention, Place};
use crate::x86::Slot;
use std::ops::Range;

/// How much of a local is compared when it is passed to a call.
const MOST_LOCAL_BYTES: usize = 512;

/// Where the original has come to.
enum Arrival {
    Return,
    Call { name: String, target: Target },
    Intrinsic(Intrinsic, Vec<u64>),
    Fault { is_division: bool },
    Nowhere,
}

pub struct Original<'a> {
    pub process: &'a mut Process,
    setup: &'a Setup<'a>,
    undefined: Undefined,
    budget: u64,
    entry_sp: u64,
    /// The last callee may never return.
    has_ended: bool,
    /// A pointer that is called leads to code that the original may also call directly.
    pub is_doubtful: bool,
    /// What the recovered function returns in a second register.
    pub second_result: Option<u64>,
    /// A callee was passed a local that holds junk, which the real callee might have overwritten.
    pub has_passed_junk: bool,
    /// The junk with which to run again.
    pub retry: Option<Junk>,
}

pub fn out_of_memory() -> Divergence {
    Divergence::Unknown("the original touches too much memory".to_owned())
}

impl<'a> Original<'a> {
    /// `process` has been staged.
    pub fn new(setup: &'a Setup, process: &'a mut Process, undefined: Undefined, budget: u64) -> Original<'a> {
        for callee in &setup.subject.function.declarations.callees {
            if let Target::Internal { address } = callee.target {
                process.emulator.add_breakpoint(address);
            }
        }
        process.emulator.add_breakpoint(0);
        let entry_sp = process.emulator.get(Slot::SP);
        Original {
            process,
            setup,
            undefined,
            budget,
            entry_sp,
            has_ended: false,
            is_doubtful: false,
            second_result: None,
            has_passed_junk: false,
            retry: None,
        }
    }

    /// Notes a difference in something that is defined only with no more junk than `most`.
    fn differ(
        &mut self,
        most: Junk,
        [actual, given]: [u64; 2],
        text: impl FnOnce() -> String,
    ) -> Result<(), Divergence> {
        if let Some(rebased) = self.setup.rebased {
            return rebased.judge(actual, given);
        }
        if self.undefined.junk <= most {
            return Err(Divergence::differs(text()));
        }
        self.retry = self.retry.max(Some(most));
        Ok(())
    }

    /// Runs on to the next thing that the outside could notice.
    fn advance(&mut self, expected: Option<(&Callee, &[u64])>) -> Result<Arrival, Divergence> {
        let (subject, process) = (self.setup.subject, &mut *self.process);
        let declared = &subject.function.declarations;
        let return_address = if self.undefined.junk == Junk::None { 0 } else { process.places.exit };
        let pointer =
            expected.filter(|(callee, _)| callee.target == Target::Indirect).map(|(_, arguments)| arguments[0]);
        if let Some(address) = pointer.filter(|&address| process.memory().holds_code(address)) {
            process.emulator.add_breakpoint(address);
            self.is_doubtful |= declared.objects.iter().all(|object| object.storage != Storage::External { address });
        }
        loop {
            let (halt, at) = (process.run(self.budget), process.emulator.pc);
            let unknown = |why| Err(Divergence::Unknown(why));
            return Ok(match halt {
                Halt::Outside | Halt::Breakpoint if pointer == Some(at) => {
                    Arrival::Call { name: format!("{at:#x}"), target: Target::Indirect }
                }
                Halt::Breakpoint if at == declared.address && process.emulator.get(Slot::SP) == self.entry_sp => {
                    continue;
                }
                Halt::Outside | Halt::Breakpoint if at == return_address => Arrival::Return,
                Halt::Breakpoint => {
                    // A callee that stays a call in one place may have been followed where a jump goes to it.
                    let target = Target::Internal { address: at };
                    let is_due = expected.is_some_and(|(callee, _)| callee.target == target);
                    let is_called = is_due || process.load_word(process.emulator.get(Slot::SP)) != Some(return_address);
                    match declared.callees.iter().find(|callee| callee.target == target && is_called) {
                        Some(callee) => Arrival::Call { name: callee.name.clone(), target: callee.target },
                        None => continue,
                    }
                }
                Halt::Outside => {
                    let Some(import) = subject.image.import_at(at) else { return Ok(Arrival::Nowhere) };
                    if import.name == "__cxa_throw"
                        && subject.assumes("exceptions")
                        && expected.is_none_or(|it| it.0.name != import.name)
                    {
                        return unknown("the original throws an exception that it catches".to_owned());
                    }
                    if carries_out(subject, process, &import.name, expected) {
                        continue;
                    }
                    Arrival::Call { name: import.name.clone(), target: Target::Import }
                }
                Halt::Asked(Intrinsic::Rdtsc, _) if subject.assumes("clock") => {
                    let mut random = fastrand::Rng::with_seed(process.emulator.steps ^ self.entry_sp);
                    process.emulator.answer(vec![random.u64(..), random.u64(..)]);
                    continue;
                }
                Halt::Asked(Intrinsic::Cpuid, arguments)
                    if subject.assumes("cpu") || subject.image.is_cpu_check(at, arguments[0]) =>
                {
                    process
                        .emulator
                        .answer(crate::emulate::fixed_cpu(Intrinsic::Cpuid, &arguments).unwrap_or_default());
                    continue;
                }
                Halt::Asked(intrinsic, arguments) => Arrival::Intrinsic(intrinsic, arguments),
                Halt::Fault { is_division } => Arrival::Fault { is_division },
                Halt::Unmapped(_) => return Err(out_of_memory()),
                Halt::Unsupported(mnemonic) => {
                    return unknown(format!("unsupported instruction {mnemonic} at {at:#x}"));
                }
                Halt::OutOfSteps => {
                    let budget = self.budget;
                    return unknown(format!(
                        "the budget of {budget} instructions ran out (raise it with --max-check-steps)"
                    ));
                }
            });
        }
    }

    fn unexpected(&self, arrival: Arrival, recovered: &str) -> Divergence {
        let at = self.process.emulator.pc;
        let is_crash = matches!(arrival, Arrival::Fault { .. } | Arrival::Nowhere);
        let original = match arrival {
            // The result keeps only the divisions that it needs.
            Arrival::Fault { is_division: true } => {
                return Divergence::Unknown("the original's division faults".to_owned());
            }
            Arrival::Fault { .. } => format!("faults at {at:#x}"),
            Arrival::Return => "returns".to_owned(),
            Arrival::Call { name, .. } => format!("calls {name}"),
            Arrival::Intrinsic(intrinsic, _) => format!("runs {}", format!("{intrinsic:?}").to_lowercase()),
            Arrival::Nowhere => format!("jumps to {at:#x}, where there is no code"),
        };
        let text = format!("the original {original} where the result {recovered}");
        Divergence::Differs(Difference { text, broken: None, is_crash })
    }

    /// Has the original make the call that the recovered function is making, and get the same `results`.
    pub fn follow_call(
        &mut self,
        stand_in: &mut Process,
        callee: &Callee,
        arguments: &[u64],
        locals: &[Range<u64>],
        results: &[u64],
    ) -> Result<(), Divergence> {
        let (name, prototype, bits) = (&callee.name, self.setup.prototype(callee), self.process.abi.bits);
        let convention = prototype.map_or(Convention::default_for(self.process.abi), |known| known.convention);
        let given = &arguments[usize::from(callee.target == Target::Indirect)..];
        let declared_count = prototype.filter(|known| known.is_declared).map_or(0, |known| known.parameter_types.len());
        let actual = match self.advance(Some((callee, arguments)))? {
            Arrival::Intrinsic(intrinsic, actual) if callee.target == Target::Intrinsic(intrinsic) => actual,
            Arrival::Call { name: own, target }
                if target == callee.target && (own == *name || target == Target::Indirect) =>
            {
                let places = self.setup.subject.argument_places(callee, prototype, given.len());
                let sp = self.process.emulator.get(Slot::SP);
                let read = places.into_iter().zip(given).map(|((place, width), &given)| {
                    let actual = self.process.argument(place, width)?;
                    // A guess at the arguments may take in the return address that an earlier call has left there.
                    let is_stale = matches!(place, Place::Stack(offset) if self.is_link(sp.wrapping_add(offset)))
                        && self.setup.subject.image.segment_at(actual).is_some_and(|segment| segment.executable);
                    Some(if is_stale && declared_count == 0 { given } else { actual })
                });
                read.collect::<Option<_>>().ok_or_else(out_of_memory)?
            }
            other => return Err(self.unexpected(other, &format!("calls {name}"))),
        };
        for (index, (actual, given)) in actual.iter().zip(given).enumerate().filter(|(_, (a, b))| a != b) {
            self.differ(if index < declared_count { Junk::All } else { Junk::None }, [*actual, *given], || {
                format!("argument {} of {name} is {actual:#x} in the original and {given:#x} in the result", index + 1)
            })?;
        }
        if callee.target.touches_memory() {
            let when = format!("at the call of {name}");
            self.compare_stores(stand_in, &when)?;
            let passed = locals.iter().flat_map(|local| local.clone().take(MOST_LOCAL_BYTES));
            let passed: Vec<u64> = passed.filter(|&at| !self.is_link(at)).collect();
            let (process, word) = (&mut *self.process, u64::from(bits / 8));
            // A guessed extent may take in a signal handler's return address, which only the original has.
            let passed: Vec<u64> = passed
                .into_iter()
                .filter(|at| process.load_word(at - at % word) != Some(process.places.exit))
                .collect();
            self.has_passed_junk |= !self.compare_bytes(stand_in, &passed, &when)?;
        }
        self.has_ended = prototype.is_some_and(|known| known.never_returns) || self.is_last_call(callee, given);
        if let Target::Intrinsic(_) = callee.target {
            self.process.emulator.answer(results.to_vec());
            return Ok(());
        }
        let Passing { popped_bytes, kept, .. } = callee.passing;
        let before = [Slot::AX, Slot::DX].map(|slot| (slot, self.process.emulator.get(slot)));
        self.process.leave(0, popped_bytes).ok_or_else(out_of_memory)?;
        self.undefined.clobber(self.process, Some(convention), kept);
        if callee.results == Scalar::LONG_DOUBLE {
            let number = [Value::constant(results[0], 64), Value::constant(results[1], 16)];
            self.process.emulator.cpu.push_x87_number(&mut Terms::default(), number);
            return Ok(());
        }
        if callee.results == Scalar::VECTOR {
            (0..).zip(results).for_each(|(half, &bits)| self.process.emulator.set(Slot::xmm(0, half), bits));
            return Ok(());
        }
        if let [Scalar::Float { width }] = callee.results[..] {
            stage::set_float_result(self.process, results[0], width);
            return Ok(());
        }
        for ((slot, &result), &scalar) in [Slot::AX, Slot::DX].into_iter().zip(results).zip(&callee.results) {
            self.process.emulator.set(slot, self.undefined.widen(result, scalar));
            if scalar.width(bits) > bits {
                self.process.emulator.set(Slot::DX, result >> bits);
            }
        }
        before
            .into_iter()
            .filter(|(slot, _)| slot.is_among(kept))
            .for_each(|(slot, bits)| self.process.emulator.set(slot, bits));
        Ok(())
    }

    /// Whether the call that the original is making may never return, though no prototype says so.
    fn is_last_call(&mut self, callee: &Callee, arguments: &[u64]) -> bool {
        let Subject { image, types, .. } = self.setup.subject;
        match callee.target {
            Target::Intrinsic(intrinsic) => {
                arguments.first().is_some_and(|&number| types.abi().is_exit(intrinsic, number))
            }
            Target::Internal { .. } => true,
            _ => self
                .process
                .load_word(self.process.emulator.get(Slot::SP))
                .is_some_and(|to| crate::summary::ends_function(image, to)),
        }
    }

    pub fn follow_ending(
        &mut self,
        stand_in: &mut Process,
        ending: Result<Option<u64>, Stop>,
    ) -> Result<(), Divergence> {
        let subject = self.setup.subject;
        match ending {
            Err(Stop::Trap(_)) if self.has_ended => return Ok(()),
            Err(Stop::OutOfFuel | Stop::Unresolved(_)) if self.retry.is_some() => return Ok(()),
            Err(Stop::OutOfFuel | Stop::Unresolved(_)) => return Err(Divergence::CutShort),
            _ => {}
        }
        match (self.advance(None)?, ending) {
            (Arrival::Fault { .. }, Err(Stop::Trap(_) | Stop::Division(_)))
            | (Arrival::Nowhere, Err(Stop::Trap(_))) => Ok(()),
            (Arrival::Return, Ok(recovered)) => {
                if let Some((actual, given)) =
                    stage::result(subject, self.process).zip(recovered).filter(|(a, b)| a != b)
                {
                    // Without a signature, the result may be whatever was left in the register.
                    self.differ(
                        if subject.signature.is_declared && subject.signature.pair.is_none() {
                            Junk::All
                        } else {
                            Junk::None
                        },
                        [actual, given],
                        || format!("the original returns {actual:#x} and the result {given:#x}"),
                    )?;
                }
                if let Some((actual, given)) =
                    stage::second_result(subject, self.process).zip(self.second_result).filter(|(a, b)| a != b)
                {
                    // A struct may have padding.
                    self.differ(Junk::None, [actual, given], || {
                        format!(
                            "the second register that the original returns is {actual:#x}, and the result's {given:#x}"
                        )
                    })?;
                }
                self.compare_stores(stand_in, "on return")
            }
            (other, Ok(_)) => Err(self.unexpected(other, "returns")),
            (other, Err(stop)) => Err(self.unexpected(other, &format!("stops: {stop}"))),
        }
    }

    /// Compares what memory holds, not how it came to: a store that changes nothing need not be kept.
    fn compare_stores(&mut self, stand_in: &mut Process, when: &str) -> Result<(), Divergence> {
        let (stack, private) = (&self.setup.places.stack, &self.setup.subject.private);
        let [actual, given] =
            [&mut *self.process, &mut *stand_in].map(|side| &*side.memory()).map(|side| side.written(stack));
        let runs = actual.iter().filter(|run| given.binary_search(run).is_err());
        let runs = runs.chain(given.iter().filter(|run| actual.binary_search(run).is_err()));
        let runs = runs.map(|(start, bytes)| *start..=start + (bytes.len() as u64 - 1));
        // Only a call that was carried out can have allocated from the heap, and its blocks are private.
        // The result keeps them as locals far below its frame.
        let objects = self.setup.subject.function.declarations.objects.iter();
        let locals = objects.filter_map(|object| match object.storage {
            Storage::Local { offset } => Some((self.entry_sp.wrapping_add_signed(offset), object.size)),
            _ => None,
        });
        let is_local = |address: u64| locals.clone().any(|(start, size)| address.wrapping_sub(start) < size);
        let is_effect = |at: &u64| !private.contains(*at) && !self.setup.places.heap.contains(at) && !is_local(*at);
        let suspects: Vec<u64> = runs.flatten().filter(is_effect).collect();
        self.compare_bytes(stand_in, &suspects, when).map(drop)
    }

    fn is_link(&self, address: u64) -> bool {
        self.setup.subject.links.iter().any(|link| link.contains(&(address.wrapping_sub(self.entry_sp) as i64)))
    }

    /// Whether they are all the same.
    fn compare_bytes(&mut self, stand_in: &mut Process, addresses: &[u64], when: &str) -> Result<bool, Divergence> {
        let mut are_same = true;
        for &address in addresses {
            let bytes = self.process.memory().load(address, 1).zip(stand_in.memory().load(address, 1));
            let (actual, given) = bytes.ok_or_else(out_of_memory)?;
            if actual != given {
                are_same = false;
                // A word that is off by the distance of a moved image first differs in that distance's byte.
                let start =
                    address.wrapping_sub(self.setup.rebased.map_or(0, |moved| (moved.distance.ilog2() / 8).into()));
                let words = [self.process.load_word(start), stand_in.load_word(start)].map(Option::unwrap_or_default);
                self.differ(if self.setup.is_inside(address) { Junk::None } else { Junk::Registers }, words, || {
                    format!(
                        "{when}, the byte at {address:#x} is {actual:#x} in the original and {given:#x} in the result"
                    )
                })?;
            }
        }
        Ok(are_same)
    }
}

/// Carries out a call that lifting may have, unless the recovered function makes that call too.
fn carries_out(subject: &Subject, process: &mut Process, name: &str, expected: Option<(&Callee, &[u64])>) -> bool {
    let finds_thread_data = name.ends_with("_tls_get_addr") || name == "_tlv_bootstrap";
    if !(finds_thread_data
        || name == "raise"
        || name.ends_with("signal")
        || subject.carried_out.iter().any(|own| own == name))
    {
        return false;
    }
    // The argument that tells such calls apart: a length, or else the first.
    let index = if name.starts_with("mem") { 2 } else { 0 };
    let Some(model) = model(name) else { return false };
    let number = process.argument(Convention::default_for(process.abi).place(index), 32);
    let is_kept = expected.is_some_and(|(callee, arguments)| {
        callee.name == name && arguments.get(index).map(|&own| own & mask(32)) == number
    });
    process.emulator.steps += 1;
    !is_kept && process.call_model(&model).is_some()
}
