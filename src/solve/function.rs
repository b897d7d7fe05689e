//! The arguments of one function as an input: its free integers, little-endian, and then the text of its first pointer.

use crate::Lifted;
use crate::ir::{Argument, Scalar};

/// The zeros that each further pointer points to.
pub const SPARE_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Fixed(u64),
    /// Of this many bytes.
    Number(usize),
    Text,
    Spare,
}

pub fn slots(lifted: &Lifted) -> Vec<Slot> {
    let (declared, mut slots) = (&lifted.function().declarations, Vec::new());
    for (parameter, fixed) in declared.parameters.iter().zip(&lifted.fixed_arguments) {
        slots.push(match (fixed, parameter.scalar) {
            (&Some(bits), _) => Slot::Fixed(bits),
            (_, Scalar::Pointer) if slots.contains(&Slot::Text) => Slot::Spare,
            (_, Scalar::Pointer) => Slot::Text,
            (_, scalar) => Slot::Number(scalar.width(declared.pointer_width).div_ceil(8).into()),
        });
    }
    slots
}

/// How many bytes of an input are its integers.
pub fn number_bytes(slots: &[Slot]) -> usize {
    slots.iter().map(|slot| if let Slot::Number(bytes) = slot { *bytes } else { 0 }).sum()
}

pub fn arguments(slots: &[Slot], input: &[u8]) -> Vec<Argument> {
    let (mut numbers, text) = input.split_at(number_bytes(slots));
    let argument = |slot: &Slot| match *slot {
        Slot::Fixed(bits) => Argument::Integer(bits),
        Slot::Number(bytes) => {
            let own = numbers.split_off(..bytes).unwrap_or_default();
            Argument::Integer(own.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
        }
        Slot::Text => Argument::Buffer(text.to_vec()),
        Slot::Spare => Argument::Buffer(vec![0; SPARE_BYTES]),
    };
    slots.iter().map(argument).collect()
}

/// Each free argument in order, with a space between two: a number in hexadecimal, and text as it is.
pub fn spelled(slots: &[Slot], input: &[u8]) -> Vec<u8> {
    let spell = |(slot, argument): (&Slot, Argument)| match (slot, argument) {
        (Slot::Number(_), Argument::Integer(bits)) => Some(format!("{bits:#x}").into_bytes()),
        (Slot::Text, Argument::Buffer(text)) => Some(text),
        _ => None,
    };
    slots.iter().zip(arguments(slots, input)).filter_map(spell).collect::<Vec<_>>().join(&b' ')
}
