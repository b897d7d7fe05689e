//! The state that integer code never touches: the x87, MXCSR, the upper halves of `ymm` registers, and selectors.
//!
//! A [`Cpu`] has none of it until an instruction changes some, and copies of a `Cpu` share it until then too.

use super::cpu::{Cpu, SLOT_ROOM, Slot};
use crate::ir::{Terms, Value};
use std::sync::Arc;

const FIRST: u8 = SLOT_ROOM as u8;
const SIGNIFICANDS: u8 = FIRST + 32;
const EXPONENTS: u8 = SIGNIFICANDS + 8;
const CONDITIONS: u8 = EXPONENTS + 8;
const SELECTORS: u8 = CONDITIONS + 4;
const SINGLES: u8 = SELECTORS + 6;
const END: u8 = SINGLES + 5;

/// Every exception masked, rounding to nearest, and for the x87 its full precision.
pub(super) const INITIAL_X87_CONTROL: u64 = 0x37f;
pub(super) const INITIAL_MXCSR: u64 = 0x1f80;
/// Windows has the x87 round to the precision of a `double`.
const WINDOWS_X87_CONTROL: u64 = 0x27f;
const DATA_SELECTOR: u64 = 0x2b;
const WINDOWS_THREAD_SELECTOR: u64 = 0x53;
const LINUX_THREAD_SELECTOR: u64 = 0x63;

pub(super) type Rare = [Value; (END - FIRST) as usize];

impl Slot {
    pub const X87_CONTROL: Slot = Slot(SINGLES);
    /// Its exception flags are always clear here.
    pub const MXCSR: Slot = Slot(SINGLES + 1);
    /// Which physical register `st0` is.
    pub(super) const X87_TOP: Slot = Slot(SINGLES + 2);
    /// Bit `n` says whether `st(n)` holds a number.
    pub(super) const X87_FILLED: Slot = Slot(SINGLES + 3);
    /// The address of the last x87 instruction, which is one way for code to find itself.
    pub(super) const X87_LAST: Slot = Slot(SINGLES + 4);
    pub const ES: Slot = Slot::selector(0);
    pub const CS: Slot = Slot::selector(1);
    pub const SS: Slot = Slot::selector(2);
    pub const DS: Slot = Slot::selector(3);
    pub const FS: Slot = Slot::selector(4);
    pub const GS: Slot = Slot::selector(5);

    /// The upper 128 bits of the `ymm` register whose lowest 64 are in this slot.
    pub(super) const fn above_xmm(self) -> [Slot; 2] {
        let first = FIRST + self.0 - Slot::xmm(0, 0).0;
        [Slot(first), Slot(first + 1)]
    }

    /// The significand and exponent word of `st(index)`. A push moves every register up.
    pub(super) const fn x87(index: u8) -> [Slot; 2] {
        [Slot(SIGNIFICANDS + index), Slot(EXPONENTS + index)]
    }

    /// The `index` whose significand this is.
    pub(super) const fn x87_index(self) -> u8 {
        self.0 - SIGNIFICANDS
    }

    /// C0 to C3.
    pub(super) const fn x87_condition(number: u8) -> Slot {
        Slot(CONDITIONS + number)
    }

    /// A segment register by its number in the encoding.
    pub(super) const fn selector(number: u8) -> Slot {
        Slot(SELECTORS + number)
    }

    #[inline(always)]
    pub(super) const fn is_rare(self) -> bool {
        self.0 >= FIRST
    }

    pub(super) fn rare_width(self) -> u8 {
        match self.0 {
            ..EXPONENTS => 64,
            CONDITIONS..SELECTORS => 1,
            _ if self == Slot::X87_TOP || self == Slot::X87_FILLED => 8,
            _ if self == Slot::X87_LAST => 64,
            _ => 16,
        }
    }

    pub(super) fn rare_name(self) -> String {
        const REST: [&str; 11] =
            ["es", "cs", "ss", "ds", "fs", "gs", "x87_control", "mxcsr", "x87_top", "x87_tags", "x87_last"];
        match self.0 {
            ..SIGNIFICANDS => format!("ymm{}_{}", (self.0 - FIRST) / 2, 2 + self.0 % 2),
            SIGNIFICANDS..EXPONENTS => format!("st{}", self.0 - SIGNIFICANDS),
            EXPONENTS..CONDITIONS => format!("st{}_exponent", self.0 - EXPONENTS),
            CONDITIONS..SELECTORS => format!("c{}", self.0 - CONDITIONS),
            _ => REST[usize::from(self.0 - SELECTORS)].to_owned(),
        }
    }

    /// What a Linux process starts with.
    fn initial(self, bits: u8) -> Value {
        let value = match self {
            Slot::X87_CONTROL => INITIAL_X87_CONTROL,
            Slot::MXCSR => INITIAL_MXCSR,
            Slot::CS => 0x23 + if bits == 64 { 0x10 } else { 0 },
            Slot::SS => DATA_SELECTOR,
            Slot::DS | Slot::ES if bits == 32 => DATA_SELECTOR,
            Slot::GS if bits == 32 => LINUX_THREAD_SELECTOR,
            _ => 0,
        };
        Value::constant(value, self.rare_width())
    }
}

impl Cpu {
    /// As [`Cpu::new`], with the selectors and the x87 precision that Windows gives a thread.
    pub fn for_windows(bits: u8) -> Cpu {
        let mut cpu = Cpu::new(bits);
        let data = [Slot::DS, Slot::ES, Slot::GS].map(|slot| (slot, DATA_SELECTOR));
        let rest = [(Slot::FS, WINDOWS_THREAD_SELECTOR), (Slot::X87_CONTROL, WINDOWS_X87_CONTROL)];
        data.into_iter().chain(rest).for_each(|(slot, bits)| cpu.set(slot, Value::constant(bits, 16)));
        cpu
    }

    /// The CPU as a new thread of this system has it.
    pub fn for_system(abi: crate::types::Abi) -> Cpu {
        if abi.system == crate::types::System::Windows { Cpu::for_windows(abi.bits) } else { Cpu::new(abi.bits) }
    }

    pub(super) fn rare(&self, slot: Slot) -> Value {
        self.rare.as_ref().map_or_else(|| slot.initial(self.bits()), |rare| rare[usize::from(slot.0 - FIRST)])
    }

    #[inline(never)]
    pub(super) fn set_rare(&mut self, slot: Slot, value: Value) {
        if self.rare(slot) != value {
            self.rare_mut()[usize::from(slot.0 - FIRST)] = value;
        }
    }

    fn rare_mut(&mut self) -> &mut Rare {
        let bits = self.bits();
        let initial = || Arc::new(std::array::from_fn(|index| Slot(FIRST + index as u8).initial(bits)));
        Arc::make_mut(self.rare.get_or_insert_with(initial))
    }

    /// The slots beyond [`Slot::all`] in which two CPUs differ.
    pub fn rare_slots_unlike(&self, other: &Cpu) -> Vec<Slot> {
        if self.rare.as_ref().map(Arc::as_ptr) == other.rare.as_ref().map(Arc::as_ptr) {
            return Vec::new();
        }
        (FIRST..END).map(Slot).filter(|&slot| self.rare(slot) != other.rare(slot)).collect()
    }

    pub(super) fn map_rare_values(&mut self, mut replace: impl FnMut(Value) -> Value) {
        if self.rare.as_ref().is_some_and(|rare| !rare.iter().all(|value| value.is_constant())) {
            self.rare_mut().iter_mut().for_each(|value| *value = replace(*value));
        }
    }

    /// Adds `steps` to the x87's top: `st(steps)` becomes `st0`.
    pub(super) fn turn_x87(&mut self, terms: &mut Terms, steps: u8) {
        let (top, filled) = (self.rare(Slot::X87_TOP).plus(steps.into()), self.rare(Slot::X87_FILLED));
        self.set_rare(Slot::X87_TOP, terms.and(top, top.like(7)));
        self.set_rare(Slot::X87_FILLED, terms.binary(crate::ir::Op::RotR, filled, filled.like(steps.into())));
        let rare = self.rare_mut();
        for first in [SIGNIFICANDS, EXPONENTS] {
            rare[usize::from(first - FIRST)..][..8].rotate_left(usize::from(steps % 8));
        }
    }
}
