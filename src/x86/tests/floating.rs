//! The floating-point part of the comparison with the real CPU: its state, its operands, and what is not modelled.

use super::native::{END, MEMORY, MXCSR, State, VECTORS, X87};
use crate::ir::Value;
use crate::x86::{Cpu, Slot};
use fastrand::Rng;
use iced_x86::{Instruction, MemorySize, Mnemonic};

const STATUS: u64 = X87 + 4;
const TAGS: u64 = X87 + 8;
const CONDITION_POSITIONS: [u8; 4] = [8, 9, 10, 14];
const STACK_FAULT: u64 = 0x40;

/// Where the significand and exponent word of `st(index)` are.
fn homes(index: u8) -> [u64; 2] {
    [0, 8].map(|part| X87 + 28 + 10 * u64::from(index) + part)
}

fn top(state: &State) -> u64 {
    state.read(STATUS, 2) >> 11 & 7
}

fn is_filled(state: &State, index: u8) -> bool {
    state.read(TAGS, 2) >> (2 * ((top(state) + u64::from(index)) % 8)) & 3 != 3
}

fn random_fraction(rng: &mut Rng) -> u64 {
    match rng.u8(..6) {
        0 => 0,
        1 => u64::MAX << rng.u8(..64),
        2 | 3 => rng.u64(..) << rng.u8(..64),
        _ => rng.u64(..),
    }
}

/// Mostly of an everyday size, and often at either end of the range.
fn random_exponent(rng: &mut Rng, bits: u8) -> u64 {
    let highest = (1 << bits) - 1;
    let field = match rng.u8(..12) {
        0 => rng.u64(..2),
        1 => highest - rng.u64(..2),
        2 => rng.u64(..highest),
        3..6 => highest / 2 + rng.u64(..100) - 34,
        _ => highest / 2 + rng.u64(..6) - 3,
    };
    rng.u64(..2) << bits | field
}

/// A `double`, or two of `float`.
pub fn random_word(rng: &mut Rng) -> u64 {
    if rng.bool() {
        return random_exponent(rng, 11) << 52 | random_fraction(rng) >> 12;
    }
    (0..2).fold(0, |word, _| word << 32 | random_exponent(rng, 8) << 23 | random_fraction(rng) >> 41)
}

pub fn randomise(rng: &mut Rng, state: &mut State) {
    let mode = if rng.bool() { 0 } else { rng.u64(..) };
    // Flushing a result to zero goes by its exact value on the CPU, and by its rounded one here.
    state.write(MXCSR, 8, 0x1f80 | mode & 0x6040);
    (X87..MEMORY).step_by(8).for_each(|address| state.write(address, 8, 0));
    state.write(X87, 2, 0x7f | [0x300, 0x300, 0x200, 0][rng.usize(..4)] | mode & 0xc00);
    state.write(STATUS, 2, rng.u64(..) & 0x7f00);
    state.write(TAGS, 2, (0xffff_u16 << (2 * rng.u8(2..8))).rotate_left(2 * top(state) as u32).into());
    for [significand, word] in (0..8).map(homes) {
        let exponent = random_exponent(rng, 15);
        state.write(significand, 8, u64::from(exponent & 0x7fff != 0) << 63 | random_fraction(rng) >> 1);
        state.write(word, 2, exponent);
    }
}

/// Gives an instruction what it needs in order not to fault. Its memory operand is at `address`.
pub fn aim(rng: &mut Rng, state: &mut State, decoded: &Instruction, address: u64) {
    match decoded.mnemonic() {
        Mnemonic::Fldcw => state.write(address, 2, rng.u64(..) | 0x3f),
        Mnemonic::Ldmxcsr | Mnemonic::Vldmxcsr => state.write(address, 4, rng.u64(..0x10000)),
        Mnemonic::Fldenv | Mnemonic::Frstor => {
            state.write(address, 2, rng.u64(..) | 0x3f);
            state.write(address + 4, 2, rng.u64(..) & 0x7f00);
        }
        _ => {}
    }
    if let Some(is_64_bits) = decoded.vsib() {
        let (first, size) = (VECTORS + 32 * decoded.memory_index().number() as u64, if is_64_bits { 8 } else { 4 });
        (first..first + 32).step_by(size).for_each(|at| state.write(at, size as u8, rng.u64(..8).wrapping_sub(4)));
    }
}

/// The words that choose how instructions work stay constants, since each unknown bit of them is a decision.
pub fn load(state: &State, cpu: &mut Cpu, input: &mut dyn FnMut(u64, u8) -> Value) {
    let filled = (0..8).rfold(0, |filled, index| filled << 1 | u64::from(is_filled(state, index)));
    cpu.set(Slot::X87_FILLED, Value::constant(filled, 8));
    cpu.set(Slot::X87_TOP, Value::constant(top(state), 8));
    cpu.set(Slot::X87_CONTROL, Value::constant(state.read(X87, 2), 16));
    cpu.set(Slot::MXCSR, Value::constant(state.read(MXCSR, 2), 16));
    for (number, position) in (0..).zip(CONDITION_POSITIONS) {
        cpu.set(Slot::x87_condition(number), input(state.read(STATUS, 2) >> position, 1));
    }
    for (slot, home) in (0..8).flat_map(|index| Slot::x87(index).into_iter().zip(homes(index))) {
        cpu.set(slot, input(state.read(home, 8), slot.width(64)));
    }
}

pub fn save(state: &mut State, cpu: &Cpu, evaluate: &dyn Fn(Value) -> u64) {
    let get = |slot| evaluate(cpu.rare(slot));
    let conditions = (0..).zip(CONDITION_POSITIONS).map(|(number, at)| get(Slot::x87_condition(number)) << at);
    state.write(STATUS, 2, conditions.sum::<u64>() | get(Slot::X87_TOP) << 11);
    let empty: u16 = (0..8).filter(|index| get(Slot::X87_FILLED) >> index & 1 == 0).map(|index| 3 << (2 * index)).sum();
    state.write(TAGS, 2, empty.rotate_left(2 * top(state) as u32).into());
    state.write(X87, 2, get(Slot::X87_CONTROL));
    state.write(MXCSR, 2, get(Slot::MXCSR));
    for (slot, home) in (0..8).flat_map(|index| Slot::x87(index).into_iter().zip(homes(index))) {
        state.write(home, slot.width(64) / 8, get(slot));
    }
}

/// False where the CPU's result is undefined or partial, or follows a fault of the x87's stack.
pub fn is_defined(decoded: &Instruction, before: &State, real: &State) -> bool {
    let magnitude = before.read(homes(0)[1], 2) & 0x7fff;
    real.read(STATUS, 2) & STACK_FAULT == 0
        && match decoded.mnemonic() {
            Mnemonic::Fprem | Mnemonic::Fprem1 => {
                real.read(STATUS, 2) & 0x400 == 0 && real.read(homes(0)[1], 2) & 0x7fff != 0x7fff
            }
            Mnemonic::F2xm1 => magnitude < 0x3fff,
            Mnemonic::Fyl2xp1 => magnitude < 0x3ffd,
            _ => true,
        }
}

/// Copies from `real` what the model does not claim to predict.
pub fn forgive(decoded: &Instruction, predicted: &mut State, real: &State) {
    use Mnemonic::*;
    let copy = |predicted: &mut State, address, bytes, bits: u64| {
        predicted.write(address, bytes, predicted.read(address, bytes) & !bits | real.read(address, bytes) & bits);
    };
    let name = decoded.mnemonic();
    // The exception flags, the conditions that the manual leaves undefined, and C1 where it tells of rounding.
    let undefined =
        decoded.rflags_undefined() | if matches!(name, Fxam | Fprem | Fprem1) { 0 } else { iced_x86::RflagsBits::C1 };
    let names =
        [iced_x86::RflagsBits::C0, iced_x86::RflagsBits::C1, iced_x86::RflagsBits::C2, iced_x86::RflagsBits::C3];
    let conditions =
        names.into_iter().zip(CONDITION_POSITIONS).map(|(name, at)| u64::from(undefined & name != 0) << at);
    copy(predicted, STATUS, 4, 0xffff_00ff | conditions.sum::<u64>());
    copy(predicted, MXCSR, 4, 0x3f);
    copy(predicted, X87, 4, 0xffff_0000);
    [X87 + 10, X87 + 18, X87 + 20].into_iter().for_each(|address| copy(predicted, address, 8, u64::MAX));
    if (0..8).all(|index| is_filled(predicted, index) == is_filled(real, index)) {
        copy(predicted, TAGS, 2, u64::MAX);
    }
    let is_inexact = matches!(name, Fsin | Fcos | Fsincos | Fptan | Fpatan | F2xm1 | Fyl2x | Fyl2xp1);
    for index in 0..8 {
        let [significand, word] = homes(index);
        let [ours, theirs] = [&*predicted, real].map(|state| {
            let (word, significand) = (state.read(word, 2), state.read(significand, 8));
            (
                u128::from(word) << 63 | u128::from(significand & (u64::MAX >> 1)),
                word & 0x7fff == 0x7fff && significand << 1 != 0,
            )
        });
        // Loading an operand makes its NaN quiet, so another of two NaNs may win.
        let is_other_nan =
            ours.1 && theirs.1 && matches!(decoded.memory_size(), MemorySize::Float32 | MemorySize::Float64);
        if !is_filled(real, index) || (is_inexact && ours.0.abs_diff(theirs.0) <= 2) || (is_other_nan && name != Fld) {
            copy(predicted, significand, 8, u64::MAX);
            copy(predicted, word, 2, u64::MAX);
        }
    }
    // A saved environment names the last instruction and its operand, and the CPU's last was in the driver.
    if matches!(name, Fnstenv | Fnsave) {
        (12..26)
            .map(|offset| MEMORY + 0x80 + offset)
            .filter(|&at| at < END)
            .for_each(|at| copy(predicted, at, 1, 0xff));
    }
}
