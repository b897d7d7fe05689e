//! The registers, as a row of slots that each hold one value.

use super::flags::{Flag, LazyFlags};
use super::rare::Rare;
use crate::ir::{Terms, Value, mask};
use std::sync::Arc;

/// One register, one half of a vector register, or one flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub(super) u8);

const FIRST_XMM: u8 = 16;
const FIRST_STATUS_FLAG: u8 = 52;
/// A power of two, so that masking an index replaces a bounds check.
pub(super) const SLOT_ROOM: usize = 64;

/// The reserved bit and the interrupt flag, which user code always sees set.
pub(super) const FLAGS_ALWAYS_SET: u64 = 0x202;

impl Slot {
    pub const AX: Slot = Slot(0);
    pub const CX: Slot = Slot(1);
    pub const DX: Slot = Slot(2);
    pub const BX: Slot = Slot(3);
    pub const SP: Slot = Slot(4);
    pub const BP: Slot = Slot(5);
    pub const SI: Slot = Slot(6);
    pub const DI: Slot = Slot(7);
    pub const FS_BASE: Slot = Slot(48);
    pub const GS_BASE: Slot = Slot(49);
    pub const DF: Slot = Slot(50);
    /// The flags register less the status flags and DF, as wide as a pointer.
    pub const OTHER_FLAGS: Slot = Slot(51);
    /// Zero between instructions.
    pub(super) const SPARE: Slot = Slot(SLOT_ROOM as u8 - 2);
    /// Always zero: stands for the part that an address lacks.
    pub(super) const ZERO: Slot = Slot(SLOT_ROOM as u8 - 1);

    /// A general-purpose register by its number in the encoding.
    pub const fn gpr(number: u8) -> Slot {
        Slot(number)
    }

    /// `half` is 0 for the low 64 bits and 1 for the high.
    pub const fn xmm(number: u8, half: u8) -> Slot {
        Slot(FIRST_XMM + 2 * number + half)
    }

    /// Whether this is one of a set of registers: a bit for each general one by its number, then for each vector.
    pub const fn is_among(self, registers: u32) -> bool {
        match self.0 {
            number @ ..FIRST_XMM => registers >> number & 1 != 0,
            half @ FIRST_XMM..48 => registers >> (16 + (half - FIRST_XMM) / 2) & 1 != 0,
            _ => false,
        }
    }

    /// The register's bit in a set of vector registers.
    pub(super) const fn vector_bit(self) -> u16 {
        1 << ((self.0 - FIRST_XMM) / 2)
    }

    /// Of a vector register's low half.
    pub(super) const fn upper_half(self) -> Slot {
        Slot(self.0 + 1)
    }

    #[inline(always)]
    pub(super) const fn flag(flag: Flag) -> Slot {
        Slot(FIRST_STATUS_FLAG + flag as u8)
    }

    /// Every slot of a 32- or 64-bit CPU, in order, but for those of [`Cpu::rare_slots_unlike`].
    pub fn all(bits: u8) -> impl Iterator<Item = Slot> {
        let registers = if bits == 64 { 16 } else { 8 };
        let rest = Slot::FS_BASE.0..FIRST_STATUS_FLAG + Flag::ALL.len() as u8;
        (0..registers).chain(FIRST_XMM..FIRST_XMM + 2 * registers).chain(rest).map(Slot)
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize % SLOT_ROOM
    }

    /// CF, PF, AF, ZF, SF or OF.
    #[inline(always)]
    pub fn is_status_flag(self) -> bool {
        self.status_flag().is_some()
    }

    #[inline(always)]
    fn status_flag(self) -> Option<Flag> {
        Flag::ALL.get(usize::from(self.0.wrapping_sub(FIRST_STATUS_FLAG))).copied()
    }

    pub fn width(self, bits: u8) -> u8 {
        match self {
            _ if self.is_rare() => self.rare_width(),
            _ if self == Slot::DF || self.is_status_flag() => 1,
            _ if (FIRST_XMM..Slot::FS_BASE.0).contains(&self.0) => 64,
            _ => bits,
        }
    }

    pub fn name(self, bits: u8) -> String {
        const LEGACY: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
        const REST: [&str; 10] = ["fs_base", "gs_base", "df", "flags", "cf", "pf", "af", "zf", "sf", "of"];
        match self.0 {
            _ if self.is_rare() => self.rare_name(),
            0..8 => format!("{}{}", if bits == 64 { 'r' } else { 'e' }, LEGACY[self.index()]),
            8..FIRST_XMM => format!("r{}", self.0),
            number if self < Slot::FS_BASE => {
                format!("xmm{}_{}", (number - FIRST_XMM) / 2, if number % 2 == 0 { "low" } else { "high" })
            }
            _ => REST[self.index() - Slot::FS_BASE.index()].to_owned(),
        }
    }
}

/// The state of the CPU, less the instruction pointer.
#[derive(Clone, Debug)]
pub struct Cpu {
    slots: [Value; SLOT_ROOM],
    pub(super) lazy: LazyFlags,
    pub(super) rare: Option<Arc<Rare>>,
    /// A bit for each `xmm` register that has not been read since it was written. It is only a hint.
    pub(super) unread_vectors: u16,
    bits: u8,
}

impl Cpu {
    /// Every register and flag is zero, but for the flags that user code cannot clear.
    pub fn new(bits: u8) -> Cpu {
        let slots = std::array::from_fn(|index| Value::constant(0, Slot(index as u8).width(bits)));
        let mut cpu = Cpu { slots, lazy: LazyFlags::NONE, rare: None, unread_vectors: 0, bits };
        cpu.set(Slot::OTHER_FLAGS, Value::constant(FLAGS_ALWAYS_SET, bits));
        cpu
    }

    #[inline(always)]
    pub fn bits(&self) -> u8 {
        self.bits
    }

    #[inline]
    pub fn get(&self, terms: &mut Terms, slot: Slot) -> Value {
        match slot.status_flag() {
            Some(flag) => self.flag(terms, flag),
            None => self.stored_or_rare(slot),
        }
    }

    /// As [`Cpu::stored`], for any slot.
    #[inline(always)]
    pub fn stored_or_rare(&self, slot: Slot) -> Value {
        if slot.is_rare() { self.rare(slot) } else { self.stored(slot) }
    }

    /// The value of one of [`Slot::all`], with nothing built. A status flag's may be stale: use [`Cpu::get`].
    #[inline(always)]
    pub fn stored(&self, slot: Slot) -> Value {
        debug_assert!(!slot.is_rare());
        self.slots[slot.index()]
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, value: Value) {
        debug_assert_eq!(value.width(), slot.width(self.bits), "{slot:?}");
        if slot.is_rare() {
            return self.set_rare(slot, value);
        }
        if let Some(flag) = slot.status_flag() {
            self.lazy.release(flag);
        }
        self.slots[slot.index()] = value;
    }

    /// Whether this vector register was written after the last call, and not read since.
    pub fn is_vector_unread(&self, number: u8) -> bool {
        self.unread_vectors >> number & 1 == 1
    }

    /// A call has taken whatever was made for it.
    pub fn forget_unread_vectors(&mut self) {
        self.unread_vectors = 0;
    }

    /// Replaces every value held, the operands of unbuilt flags included.
    pub fn map_values(&mut self, mut replace: impl FnMut(Value) -> Value) {
        for slot in Slot::all(self.bits) {
            if slot.status_flag().is_none_or(|flag| self.lazy.reads_slot_of(flag)) {
                self.slots[slot.index()] = replace(self.stored(slot));
            }
        }
        self.lazy.map_values(&mut replace);
        self.map_rare_values(replace);
    }

    /// The low `width` bits of a general-purpose register.
    #[inline(always)]
    pub(super) fn register(&self, terms: &mut Terms, slot: Slot, width: u8) -> Value {
        let whole = self.stored(slot);
        if whole.is_constant() { Value::constant(whole.offset(), width) } else { terms.extract(whole, 0, width) }
    }

    /// Writes a general-purpose register: 32 bits clear the rest of it, and 8 or 16 leave the rest alone.
    #[inline(always)]
    pub(super) fn set_register(&mut self, terms: &mut Terms, slot: Slot, value: Value) {
        if value.width() < 32 {
            self.set_field(terms, slot, 0, value);
        } else if value.is_constant() {
            self.slots[slot.index()] = Value::constant(value.offset(), self.bits);
        } else {
            self.slots[slot.index()] = terms.resize(value, self.bits);
        }
    }

    /// Replaces a register's bits from `low` up.
    #[inline]
    pub(super) fn set_field(&mut self, terms: &mut Terms, slot: Slot, low: u8, value: Value) {
        let old = self.stored(slot);
        self.slots[slot.index()] = if old.is_constant() && value.is_constant() {
            old.like(old.offset() & !(mask(value.width()) << low) | value.offset() << low)
        } else {
            with_field(terms, old, low, value)
        };
    }
}

/// `whole` with `field` in place of its bits from `low` up.
pub(super) fn with_field(terms: &mut Terms, whole: Value, low: u8, field: Value) -> Value {
    let mut result = field;
    if low > 0 {
        let below = terms.extract(whole, 0, low);
        result = terms.concat(result, below);
    }
    if result.width() < whole.width() {
        let above = terms.extract(whole, result.width(), whole.width() - result.width());
        result = terms.concat(above, result);
    }
    result
}
