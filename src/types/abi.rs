//! The platform's data model and calling conventions.

use crate::image::Image;
pub use crate::image::System;
use crate::ir::{Intrinsic, Passing, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abi {
    /// 32 or 64.
    pub bits: u8,
    pub system: System,
}

impl Abi {
    pub fn of(image: &Image) -> Abi {
        Abi { bits: image.bits(), system: image.system() }
    }

    pub fn pointer_size(self) -> u64 {
        u64::from(self.bits / 8)
    }

    /// Whether the system call with this number ends the thread or the process.
    pub fn is_exit(self, instruction: Intrinsic, number: u64) -> bool {
        match (self.system, instruction) {
            (System::Linux, Intrinsic::Syscall) => matches!(number, 60 | 231),
            (System::Linux, Intrinsic::Int80) => matches!(number, 1 | 252),
            (System::Darwin, Intrinsic::Syscall) => number == 0x200_0001,
            (System::Darwin, Intrinsic::Int80) => number == 1,
            _ => false,
        }
    }

    /// Whether compilers may keep room for outgoing arguments at the bottom of a frame, rather than push them.
    pub fn has_argument_area(self) -> bool {
        self.bits == 32 || self.system == System::Windows
    }

    pub(super) fn long_width(self) -> u8 {
        if self.system == System::Windows { 32 } else { self.bits }
    }
}

/// Where an argument is when the function is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A general register, by its number in the instruction encoding.
    Register(u8),
    /// The first lane of an `xmm` register.
    Vector(u8),
    /// The upper 64 bits of one.
    Upper(u8),
    /// An offset from the stack pointer, where the return address is at zero.
    /// In 32-bit code a 64-bit argument takes eight bytes from here.
    Stack(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    SystemV,
    Windows64,
    Cdecl,
    Stdcall,
    Fastcall,
    Thiscall,
    /// What GCC gives a 32-bit function that only its own file calls.
    Regparm,
}

const CX: u8 = 1;
const DX: u8 = 2;
const BX: u8 = 3;
const BP: u8 = 5;
const SI: u8 = 6;
const DI: u8 = 7;

impl Convention {
    /// The register of the second half of a struct that System V returns in two.
    pub fn second_result_place([first, second]: [Scalar; 2]) -> Place {
        match [first, second].map(Scalar::is_in_vector) {
            _ if [first, second] == Scalar::VECTOR => Place::Upper(0),
            [false, false] => Place::Register(DX),
            [true, false] => Place::Register(0),
            [is_first_taken, true] => Place::Vector(is_first_taken.into()),
        }
    }

    pub fn default_for(abi: Abi) -> Convention {
        match (abi.bits, abi.system) {
            (32, _) => Convention::Cdecl,
            (_, System::Windows) => Convention::Windows64,
            _ => Convention::SystemV,
        }
    }

    /// Where the argument at `index` is, when none is wider than a pointer.
    pub fn place(self, index: usize) -> Place {
        match self.registers().get(index) {
            Some(&register) => Place::Register(register),
            None => Place::Stack(self.first_stack_offset() + (index - self.registers().len()) as u64 * self.slot()),
        }
    }

    /// Where each of these arguments goes, and the offset past the last one on the stack.
    pub fn assign(self, passing: &Passing, scalars: &[Scalar]) -> (Vec<Place>, u64) {
        let (slot, mut offset) = (self.slot(), self.first_stack_offset());
        let (mut registers, mut vectors) =
            (passing.registers.as_deref().unwrap_or(self.registers()).iter(), 0..self.vector_count());
        let mut places = Vec::new();
        for &scalar in scalars {
            if let (Scalar::Half { is_high: true }, Some(&Place::Vector(number))) = (scalar, places.last()) {
                places.push(Place::Upper(number));
                continue;
            }
            let (size, is_float) = (u64::from(scalar.width(slot as u8 * 8) / 8).max(slot), scalar.is_in_vector());
            // On Windows x64 each argument uses up a register of both kinds.
            let is_paired = self == Convention::Windows64;
            let vector = (is_float || is_paired).then(|| vectors.next()).flatten().map(Place::Vector);
            let general = (size == slot && (!is_float || is_paired)).then(|| registers.next()).flatten();
            let register = if is_float { vector } else { general.map(|&number| Place::Register(number)) };
            places.push(register.unwrap_or(Place::Stack(offset)));
            offset += if register.is_none() { size } else { 0 };
        }
        (places, offset)
    }

    /// The places of a call's arguments. Windows x64 passes a further `double` where it would a word.
    pub fn call_places(self, passing: &Passing, parameters: &[Scalar], count: usize) -> Vec<(Place, u8)> {
        let (bits, mut scalars) = (8 * self.slot() as u8, parameters.to_vec());
        scalars.extend(passing.further.iter().filter(|_| self == Convention::SystemV));
        scalars.resize(count, Scalar::Integer { width: bits, signed: false });
        self.assign(passing, &scalars).0.into_iter().zip(scalars.iter().map(|scalar| scalar.width(bits))).collect()
    }

    /// How many vector registers carry floating-point arguments.
    pub fn vector_count(self) -> u8 {
        match self {
            Convention::SystemV => 8,
            Convention::Windows64 => 4,
            _ => 0,
        }
    }

    /// The general registers that a callee leaves as it found them, besides the stack pointer.
    pub fn preserved(self) -> &'static [u8] {
        match self {
            Convention::SystemV => &[BX, BP, 12, 13, 14, 15],
            Convention::Windows64 => &[BX, BP, SI, DI, 12, 13, 14, 15],
            _ => &[BX, BP, SI, DI],
        }
    }

    /// The registers that carry arguments, in order.
    pub fn registers(self) -> &'static [u8] {
        match self {
            Convention::SystemV => &[DI, SI, DX, CX, 8, 9],
            Convention::Windows64 => &[CX, DX, 8, 9],
            Convention::Cdecl | Convention::Stdcall => &[],
            Convention::Fastcall => &[CX, DX],
            Convention::Thiscall => &[CX],
            Convention::Regparm => &[0, DX, CX],
        }
    }

    pub(super) fn callee_pops(self) -> bool {
        matches!(self, Convention::Stdcall | Convention::Fastcall | Convention::Thiscall)
    }

    /// The bytes in one stack slot.
    pub(super) fn slot(self) -> u64 {
        if matches!(self, Convention::SystemV | Convention::Windows64) { 8 } else { 4 }
    }

    /// Past the return address, and on Windows x64 the home space of the four register arguments.
    pub(super) fn first_stack_offset(self) -> u64 {
        if self == Convention::Windows64 { 40 } else { self.slot() }
    }
}
