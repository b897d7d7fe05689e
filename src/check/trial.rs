//! One trial: the original runs in step with the recovered function, and they are compared at each call and at the end.

use super::broken::{Broken, Difference, Divergence};
use super::input::Input;
use super::original::{Original, out_of_memory};
use super::recovered;
use super::setup::Setup;
use super::stage::{self, Junk, Undefined};
use crate::Image;
use crate::emulate::Process;
use crate::ir::Storage;
use crate::x86::Slot;

/// One trial in this many varies the writable data that the result does not refer to.
const TRIALS_PER_VARIED: u64 = 8;
/// A local above the frame may be guessed to have any size, but arguments take no more than this.
const MOST_ARGUMENT_BYTES: usize = 4096;

/// The two machines of a trial.
pub struct Sides {
    pub original: Process,
    /// Holds the recovered function's memory.
    pub stand_in: Process,
}

impl Sides {
    pub fn new(image: &Image) -> Sides {
        Sides { original: Process::new(image), stand_in: Process::new(image) }
    }
}

/// What stays the same each time that an input is run.
struct Trial<'a> {
    setup: &'a Setup<'a>,
    input: &'a Input,
    fuel: u64,
    sides: &'a mut Sides,
    budget: u64,
    varies_unread: bool,
}

/// The recovered function gets `fuel`, and the original may run until its count of instructions is `budget`.
pub fn run(setup: &Setup, input: &Input, fuel: u64, sides: &mut Sides, budget: u64) -> Result<(), Divergence> {
    let varies_unread = input.seed.is_multiple_of(TRIALS_PER_VARIED) && !setup.unread.is_empty();
    let mut trial = Trial { setup, input, fuel, sides, budget, varies_unread };
    let mut next = Some(Junk::All);
    while let Some(junk) = next {
        next = match trial.attempt(Undefined::new(junk, input.seed)) {
            Err(Divergence::Differs(difference)) if difference.broken.is_none() => {
                return Err(trial.explain(difference, junk));
            }
            outcome => outcome?,
        };
    }
    Ok(())
}

/// One run, with nothing random but the input.
pub fn run_plainly(setup: &Setup, input: &Input, fuel: u64, sides: &mut Sides, budget: u64) -> Result<(), Divergence> {
    let mut trial = Trial { setup, input, fuel, sides, budget, varies_unread: false };
    trial.attempt(Undefined::new(Junk::None, input.seed)).map(drop)
}

impl Trial<'_> {
    /// Takes away what was random, one kind at a time, to find the one that makes the difference.
    fn explain(&mut self, difference: Difference, junk: Junk) -> Divergence {
        let seed = self.input.seed;
        if std::mem::take(&mut self.varies_unread) && self.attempt(Undefined::new(junk, seed)).is_ok() {
            return difference.because(None, "the original depends on writable data that the result does not read");
        }
        if junk == Junk::None || self.attempt(Undefined::new(Junk::None, seed)).is_err() {
            return Divergence::Differs(difference);
        }
        let bits = self.sides.original.abi.bits;
        let mut registers = (0..bits / 4).map(Slot::gpr).chain((0..8).map(|number| Slot::xmm(number, 0)));
        let register = registers
            .find(|&register| matches!(self.attempt(Undefined::only(register, seed)), Err(Divergence::Differs(_))));
        let cause = match register {
            Some(register) => format!("they agree when {} is zero at entry", register.name(bits)),
            None => "they agree when undefined registers and stack are zero".to_owned(),
        };
        difference.because(Some(Broken::Undefined(register)), &format!("{cause}, so a parameter may be missing"))
    }

    /// Gives the junk with which to run again, if any.
    fn attempt(&mut self, mut undefined: Undefined) -> Result<Option<Junk>, Divergence> {
        let Trial { setup, input, fuel, budget, .. } = *self;
        let Sides { original: process, stand_in } = &mut *self.sides;
        stage::stage(setup.subject, stand_in, input, &mut undefined.clone()).ok_or_else(out_of_memory)?;
        stage::stage(setup.subject, process, input, &mut undefined).ok_or_else(out_of_memory)?;
        if self.varies_unread {
            for side in [&mut *process, &mut *stand_in] {
                stage::vary_unread(setup, side, input).ok_or_else(out_of_memory)?;
            }
        }
        // The result has only the arguments that it is given, and must not find further ones above its frame.
        let objects = setup.subject.function.declarations.objects.iter().zip(recovered::objects(setup, stand_in));
        let above = objects.filter(|(object, _)| matches!(object.storage, Storage::Local { offset: 1.. }));
        for address in
            above.flat_map(|(_, range)| range.take(MOST_ARGUMENT_BYTES)).filter(|_| undefined.junk == Junk::All)
        {
            let byte = stand_in.memory().load(address, 1).ok_or_else(out_of_memory)?;
            stand_in.memory().store(address, 1, !byte).ok_or_else(out_of_memory)?;
        }
        let mut original = Original::new(setup, process, undefined, budget);
        let (ending, seen) = recovered::run(setup, input, stand_in, Some(&mut original), fuel);
        match ending.and_then(|ending| original.follow_ending(stand_in, ending)) {
            Err(Divergence::Differs(_)) if seen.is_doubtful || original.is_doubtful => {
                Err(Divergence::Unknown("every input led a pointer into the program's own memory".to_owned()))
            }
            Err(Divergence::Differs(_)) if original.has_passed_junk => Ok(Some(Junk::None)),
            // The caller alone bounds such an index, and one that reaches the byte code is an overrun in the source too.
            Err(Divergence::Differs(difference))
                if !seen.frozen_written.ranges().is_empty() && setup.subject.assumes("misses-byte-code") =>
            {
                let text = format!("{}; every input leads a store into the byte code", difference.text);
                let broken = Some(Broken::Frozen(seen.frozen_written.ranges().to_vec()));
                Err(Divergence::Excused(Difference { text, broken, ..difference }))
            }
            Err(Divergence::Differs(difference @ Difference { broken: None, .. }))
                if setup.rebased.is_none() && !seen.frozen_written.ranges().is_empty() =>
            {
                let written = seen.frozen_written.ranges();
                let cause = format!("the data at {:#x} is taken as constant, but is written to", written[0].start);
                Err(difference.because(Some(Broken::Frozen(written.to_vec())), &cause))
            }
            outcome => outcome.map(|()| original.retry),
        }
    }
}
