//! Puts a process in the state in which the function is entered. Both sides of a comparison get the same one.

use super::Subject;
use super::input::{Filling, Input};
use super::setup::Setup;
use crate::emulate::Process;
use crate::ir::{Scalar, Terms, Value, mask, signed};
use crate::types::Convention;
use crate::x86::Slot;
use fastrand::Rng;

/// How much of what the calling convention leaves undefined is random. The rest is zero, as lifting takes it to be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Junk {
    /// Even the return address and the stack cookie are zero.
    None,
    Registers,
    /// The stack's contents too.
    All,
}

/// The source of undefined values.
#[derive(Clone)]
pub struct Undefined {
    pub junk: Junk,
    /// If set, nothing but this register is random.
    only: Option<Slot>,
    random: Rng,
}

impl Undefined {
    pub fn new(junk: Junk, seed: u64) -> Undefined {
        Undefined { junk, only: None, random: Rng::with_seed(!seed) }
    }

    pub fn only(register: Slot, seed: u64) -> Undefined {
        Undefined { only: Some(register), ..Undefined::new(Junk::Registers, seed) }
    }

    fn draw(&mut self) -> u64 {
        if self.junk == Junk::None || self.only.is_some() { 0 } else { self.random.u64(..) }
    }

    /// A value as it sits in a register or stack slot: extended to 32 bits, and undefined above that.
    pub fn widen(&mut self, bits: u64, scalar: Scalar) -> u64 {
        match scalar {
            Scalar::Integer { width: width @ ..=32, signed: is_signed } => {
                let extended = if is_signed { signed(bits, width) as u64 } else { bits & mask(width) };
                self.draw() << 32 | extended & mask(32)
            }
            _ => bits,
        }
    }

    /// Changes every register that a function need not preserve, or with no convention all that hold data.
    pub fn clobber(&mut self, process: &mut Process, convention: Option<Convention>, kept: u32) {
        let is_kept = |slot: &Slot| {
            let is_vector = |number| [0, 1].iter().any(|&half| Slot::xmm(number, half) == *slot);
            [Slot::SP, Slot::FS_BASE, Slot::GS_BASE, Slot::DF, Slot::OTHER_FLAGS].contains(slot)
                || slot.is_among(kept)
                || convention.is_some_and(|known| known.preserved().iter().any(|&number| Slot::gpr(number) == *slot))
                || convention == Some(Convention::Windows64) && (6..16).any(is_vector)
        };
        for slot in Slot::all(process.abi.bits).filter(|slot| !is_kept(slot)) {
            let is_chosen = self.only == Some(slot) && convention.is_none();
            process.emulator.set(slot, if is_chosen { self.random.u64(..) } else { self.draw() });
        }
    }
}

/// Every address outside the image is mapped, so any number serves as a pointer. `None` if memory runs out.
pub fn stage(subject: &Subject, process: &mut Process, input: &Input, undefined: &mut Undefined) -> Option<()> {
    let (places, word, image) = (process.places.clone(), process.word() as usize, subject.image.clone());
    let (junk, seed, filling) = (undefined.junk, input.seed, input.filling);
    // Where the result assumes no breakpoint. A store would make these bytes code.
    let functions = image.imports().iter().filter(|import| !import.is_data).map(|import| import.address);
    let plain: Vec<u64> = functions.chain([places.exit, 0]).filter(|_| subject.assumes("breakpoints")).collect();
    process.restart(std::rc::Rc::new(move |address, page| {
        let filling = match address {
            _ if places.stack.contains(&address) => (junk == Junk::All).then_some(Filling::Noise),
            _ if places.thread.contains(&address) || places.heap.contains(&address) => None,
            // One imported variable is the stack cookie.
            _ if junk == Junk::None && image.import_at(address).is_some() => None,
            _ => Some(filling),
        };
        filling.inspect(|filling| filling.fill(page, address ^ seed.rotate_right(16), &places.buffers, word));
        for at in &plain {
            if at.wrapping_sub(address) < page.len() as u64 {
                page[(at - address) as usize] = 0;
            }
        }
        true
    }));
    input.memory.iter().try_for_each(|(&address, &byte)| process.memory().store(address, 1, byte.into()))?;
    enter(subject, process, &input.arguments, undefined)?;
    if junk == Junk::None {
        process.store_word(process.emulator.get(Slot::SP), 0)?;
        process.set_stack_cookie(0)?;
    }
    Some(())
}

/// Changes the writable data that the result knows nothing of.
pub fn vary_unread(setup: &Setup, process: &mut Process, input: &Input) -> Option<()> {
    let mut random = Rng::with_seed(input.seed);
    setup.unread.iter().try_for_each(|range| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        random.fill(&mut bytes);
        process.memory().write(range.start, &bytes)
    })
}

pub fn enter(subject: &Subject, process: &mut Process, arguments: &[u64], undefined: &mut Undefined) -> Option<()> {
    let declared = &subject.function.declarations;
    undefined.clobber(process, None, 0);
    process.enter(declared.address, process.places.call_site(undefined.draw()))?;
    for ((parameter, place), &bits) in declared.parameters.iter().zip(subject.signature.places()).zip(arguments) {
        let width = parameter.scalar.width(declared.pointer_width);
        process.set_argument(place, width, undefined.widen(bits, parameter.scalar))?;
    }
    Some(())
}

pub fn float_result(process: &Process, width: u8) -> u64 {
    match process.abi.bits {
        32 => process.emulator.cpu.top_of_x87(&mut Terms::default(), width).offset(),
        _ => process.emulator.get(Slot::xmm(0, 0)) & mask(width),
    }
}

pub fn set_float_result(process: &mut Process, bits: u64, width: u8) {
    match process.abi.bits {
        32 => process.emulator.cpu.push_x87(&mut Terms::default(), Value::constant(bits, width)),
        _ => process.emulator.set(Slot::xmm(0, 0), bits),
    }
}

/// What the function that has just returned gave back.
pub fn result(subject: &Subject, process: &Process) -> Option<u64> {
    let (bits, [low, high]) = (process.abi.bits, [Slot::AX, Slot::DX].map(|slot| process.emulator.get(slot)));
    if subject.function.declarations.results() == Scalar::LONG_DOUBLE {
        return Some(long_double_half(process, 0));
    }
    if let Some(result) = subject.function.declarations.result.filter(|result| result.is_in_vector()) {
        return Some(float_result(process, result.width(bits)));
    }
    let width = subject.function.declarations.result?.width(bits);
    // An inferred result is only as narrow as its register's value.
    let width = if subject.signature.is_declared { width } else { width.max(bits) };
    Some(if width > bits { high << bits | low } else { low & mask(width) })
}

pub fn second_result(subject: &Subject, process: &mut Process) -> Option<u64> {
    let pair @ [_, second] = <[Scalar; 2]>::try_from(subject.function.declarations.results()).ok()?;
    if pair == Scalar::LONG_DOUBLE {
        return Some(long_double_half(process, 1));
    }
    process.argument(Convention::second_result_place(pair), second.width(process.abi.bits))
}

fn long_double_half(process: &Process, half: usize) -> u64 {
    process.emulator.cpu.long_double_result().map_or(0, |number| number[half].offset())
}
