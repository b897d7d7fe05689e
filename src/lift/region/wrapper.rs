//! The machine code that makes a region a function.
//!
//! Its frame holds, from the top: the caller's registers, a copy of each argument, and a copy of the parent's stack.

use crate::Image;
use crate::boundary::Leaving;
use crate::image::Segment;
use crate::types::{Abi, Convention, Place};
use crate::x86::Slot;
use std::collections::BTreeMap;

/// How much of the parent's stack, from the stack pointer up, a region may use.
pub const STACK_SEEN: u64 = 0x100;
/// How far below that it may leave the stack pointer.
const LONGEST_PUSH: i64 = 0x100;
const STATUS_FLAGS: u32 = 0x8d5;
const JUMP_LENGTH: u64 = 5;
const AX: u8 = 0;
const CX: u8 = 1;
const SP: u8 = 4;
const BP: u8 = 5;

const LOAD: u8 = 0x8b;
const STORE: u8 = 0x89;
const ADDRESS: u8 = 0x8d;
const PUSH_FLAGS: u8 = 0x9c;
const POP_FLAGS: u8 = 0x9d;
const PUSH_AX: u8 = 0x50;

/// One parameter of the function. Registers go by their numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Input(u8),
    Flags,
    /// The parent's stack pointer.
    Stack,
    Output(u8),
    FlagsOutput,
}

pub fn prototype(start: u64, bits: u8, ports: &[Port]) -> String {
    let name = |number| Slot::gpr(number).name(bits);
    let declare = |port: &Port| match *port {
        // As a rule this is the parent's frame pointer.
        Port::Input(BP) => format!("void *{}", name(BP)),
        Port::Input(number) => format!("uint{bits}_t {}", name(number)),
        Port::Flags => "uint32_t flags".to_owned(),
        Port::Stack => format!("uint{bits}_t *stack"),
        Port::Output(number) => format!("uint{bits}_t *{}_out", name(number)),
        Port::FlagsOutput => format!("uint{bits}_t *flags_out"),
    };
    let parameters =
        if ports.is_empty() { "void".to_owned() } else { ports.iter().map(declare).collect::<Vec<_>>().join(", ") };
    format!("uint{bits}_t region_{start:x}({parameters})")
}

struct Code {
    bytes: Vec<u8>,
    address: u64,
    bits: u8,
}

impl Code {
    /// An instruction on a whole register and `[base + offset]`. `base` is one of the first eight.
    fn memory(&mut self, opcode: u8, register: u8, base: u8, offset: i64) {
        self.bytes.extend((self.bits == 64).then_some(0x48 | register >> 3 << 2));
        self.bytes.extend([opcode, 0x84 | (register & 7) << 3, 0x20 | base]);
        self.bytes.extend((offset as i32).to_le_bytes());
    }

    /// Keeps only the status flags of `eax`.
    fn mask_flags(&mut self) {
        self.bytes.push(0x25);
        self.bytes.extend(STATUS_FLAGS.to_le_bytes());
    }

    fn here(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }
}

fn jump(from: u64, to: u64) -> Vec<u8> {
    [&[0xe9][..], &(to.wrapping_sub(from + JUMP_LENGTH) as u32).to_le_bytes()].concat()
}

/// Gives the image with the function added and a jump to it at each exit, and its address.
pub fn around(
    image: &Image,
    start: u64,
    ports: &[Port],
    exits: &BTreeMap<u64, Leaving>,
) -> Result<(Image, u64), &'static str> {
    let (bits, convention) = (image.bits(), Convention::default_for(Abi::of(image)));
    let (word, saved) = (i64::from(bits / 8), convention.preserved().iter().filter(|&&number| number != SP));
    let is_near = |end: &u64| end.abs_diff(start) < 1 << 30;
    let address = image.segments().iter().map(|segment| segment.range.end).rfind(is_near).unwrap_or(start);
    let mut code = Code { bytes: Vec::new(), address: address.next_multiple_of(0x1000), bits };
    // From the region's own stack pointer.
    let copy_of = |port| ports.iter().position(|&own| own == port).map(|index| STACK_SEEN as i64 + word * index as i64);
    let first_saved = STACK_SEEN as i64 + word * ports.len() as i64;
    let saved: Vec<(i64, u8)> = (first_saved..).step_by(word as usize).zip(saved.copied()).collect();
    let size = ((first_saved + word * (saved.len() as i64 + 2)) & !15) + 16 - word;

    code.memory(ADDRESS, SP, SP, -size);
    saved.iter().for_each(|&(place, number)| code.memory(STORE, number, SP, place));
    for (index, copy) in ports.iter().filter_map(|&port| copy_of(port)).enumerate() {
        match convention.place(index) {
            Place::Register(number) => code.memory(STORE, number, SP, copy),
            Place::Stack(offset) => {
                code.memory(LOAD, AX, SP, size + offset as i64);
                code.memory(STORE, AX, SP, copy);
            }
            Place::Vector(_) | Place::Upper(_) => return Err("an integer argument has an unusual place"),
        }
    }
    if let Some(stack) = copy_of(Port::Stack) {
        code.memory(LOAD, CX, SP, stack);
        for offset in (0..STACK_SEEN as i64).step_by(word as usize) {
            code.memory(LOAD, AX, CX, offset);
            code.memory(STORE, AX, SP, offset);
        }
    }
    if let Some(flags) = copy_of(Port::Flags) {
        code.memory(LOAD, AX, SP, flags);
        code.mask_flags();
        code.bytes.extend([PUSH_AX, POP_FLAGS]);
    }
    let inputs = ports
        .iter()
        .filter_map(|&port| if let Port::Input(number) = port { Some((number, copy_of(port)?)) } else { None });
    inputs.for_each(|(number, copy)| code.memory(LOAD, number, SP, copy));
    code.bytes.extend(jump(code.here(), start));

    let mut wrapped = image.clone();
    for (&exit, leaving) in exits {
        if leaving.is_uneven || !(-LONGEST_PUSH..=STACK_SEEN as i64).contains(&leaving.risen) {
            return Err("it leaves the stack pointer far away, or not in one place");
        } else if exits.range(exit + 1..exit + JUMP_LENGTH).next().is_some() {
            return Err("two of its exits are too close together: choose one with --until");
        }
        wrapped.patch(exit, &jump(exit, code.here()));
        // The flags, then `ecx` and `eax`, are put aside below the stack pointer.
        let shift = 3 * word - leaving.risen;
        code.bytes.extend([PUSH_FLAGS, PUSH_AX + CX, PUSH_AX]);
        let results = leaving.registers.iter().map(|&number| (Port::Output(number), number));
        for (copy, number) in results.filter_map(|(port, number)| Some((copy_of(port)?, number))) {
            code.memory(LOAD, CX, SP, shift + copy);
            if number <= CX {
                code.memory(LOAD, AX, SP, word * i64::from(number));
            }
            code.memory(STORE, if number <= CX { AX } else { number }, CX, 0);
        }
        if let Some(copy) = copy_of(Port::FlagsOutput) {
            code.memory(LOAD, CX, SP, shift + copy);
            code.memory(LOAD, AX, SP, 2 * word);
            code.mask_flags();
            code.memory(STORE, AX, CX, 0);
        }
        for (&offset, stack) in leaving.words.iter().filter_map(|offset| Some((offset, copy_of(Port::Stack)?))) {
            code.memory(LOAD, CX, SP, shift + stack);
            code.memory(LOAD, AX, SP, shift + offset);
            code.memory(STORE, AX, CX, offset);
        }
        saved.iter().for_each(|&(place, number)| code.memory(LOAD, number, SP, shift + place));
        code.memory(ADDRESS, SP, SP, shift + size);
        code.bytes.extend((bits == 64).then_some(0x48).into_iter().chain([0xb8]));
        code.bytes.extend(&exit.to_le_bytes()[..word as usize]);
        code.bytes.push(0xc3);
    }
    let range = code.address..code.here();
    if !wrapped.map(Segment { name: "region".to_owned(), range, writable: false, executable: true }) {
        return Err("there is no room after the file's memory");
    }
    wrapped.patch(code.address, &code.bytes);
    Ok((wrapped, code.address))
}
