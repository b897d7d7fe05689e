//! Micro-operations, and the loop that runs them.
//!
//! Every operand is a place in one array, which holds the registers, a trace's own values and all constants. A value
//! has zeros above its width, and an operation that could set bits there masks them off with the constant at `d`.

use super::super::Emulator;
use super::{Head, Traces};
use crate::ir::Terms;
use crate::x86::{Cpu, LazyFlags, Slot};

pub type Place = u16;
/// Every place is in range, so no access is checked.
pub const PLACES: usize = 1 << Place::BITS;
pub type Values = [u64; PLACES];

/// These follow the CPU's slots: the three operands that flags are built from, and an index into the shapes.
pub const FLAG_OPERANDS: Place = 64;
pub const FLAG_SHAPE: Place = 67;
/// Takes what is moved only to fill a group of three.
pub const NOWHERE: Place = 68;
pub const FIRST_TEMPORARY: Place = 69;
pub const FIRST_CONSTANT: Place = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    /// `a + (b << shift) + c`, which is also the address of a load or a store.
    Add,
    /// `a - b + c`.
    Sub,
    Mul,
    And,
    Or,
    Xor,
    /// `a >> shift`.
    Down,
    /// `a << shift`, then right by `b` with its sign.
    DownSigned,
    /// `a & c | b`.
    Insert,
    Select,
    /// The operation at index `d`.
    Fold,
    /// The status flag at index `shift`, as it was when the trace began.
    Flag,
    Load8,
    Load16,
    Load32,
    Load64,
    /// What is stored is at `to`.
    Store8,
    Store16,
    Store32,
    Store64,
    /// Each compares `a << shift` with `b << shift`, and may skip `d` micro-operations.
    ExitIfEqual,
    ExitIfUnequal,
    ExitIfBelow,
    ExitIfAtMost,
    ExitIfLess,
    ExitIfLessOrEqual,
    /// `a` to `to`, `c` to `b`, and `e` to `d`, in that order.
    Move,
    /// As two moves, `c` to `b` and `e` to `d`, then goes to the address at `a` after `to` instructions.
    Leave,
}

#[derive(Clone, Copy)]
pub struct Micro {
    pub code: Code,
    pub shift: u8,
    pub to: Place,
    pub a: Place,
    pub b: Place,
    pub c: Place,
    pub d: Place,
    /// For a load or a store, the number of instructions before its own.
    pub e: Place,
}

pub fn lazy_flags(values: &Values, shapes: &[LazyFlags]) -> LazyFlags {
    let operands = std::array::from_fn(|index| values[usize::from(FLAG_OPERANDS) + index]);
    shapes[values[usize::from(FLAG_SHAPE)] as usize].with_operands(operands)
}

/// `cpu` and `terms` are only room to work in.
#[inline(never)]
fn flag(cpu: &mut Cpu, terms: &mut Terms, values: &Values, shapes: &[LazyFlags], index: u8) -> u64 {
    let (carry, slot) = (Slot::STATUS_FLAGS[0], Slot::STATUS_FLAGS[usize::from(index)]);
    for slot in [carry, slot] {
        cpu.set(slot, crate::ir::Value::constant(values[slot.index()], 1));
    }
    cpu.set_lazy_flags(lazy_flags(values, shapes));
    cpu.get(terms, slot).offset()
}

/// If an access fails, gives its trace and the number of instructions before it.
pub fn run(emulator: &mut Emulator, traces: &mut Traces, mut head: Head, limit: u64) -> Option<(u32, u16)> {
    let Traces { micros, values, recent, heads, operations, shapes, .. } = traces;
    let (micros, values, memory) = (&micros[..], &mut **values, &mut emulator.bus.memory);
    let mut next = head.first_micro as usize;
    loop {
        let micro = &micros[next];
        next += 1;
        macro_rules! at {
            ($field:ident) => {
                values[usize::from(micro.$field)]
            };
        }
        macro_rules! sum {
            () => {
                at!(a).wrapping_add(at!(b).wrapping_shl(micro.shift.into())).wrapping_add(at!(c)) & at!(d)
            };
        }
        macro_rules! load {
            ($bytes:literal) => {
                match memory.load(sum!(), $bytes) {
                    Some(bits) => at!(to) = bits,
                    None => return Some((head.trace, micro.e)),
                }
            };
        }
        macro_rules! store {
            ($bytes:literal) => {
                if !memory.store_data::<$bytes>(sum!(), at!(to)) {
                    return Some((head.trace, micro.e));
                }
            };
        }
        macro_rules! exit_if {
            ($type:ty, $holds:tt) => {
                if (at!(a).wrapping_shl(micro.shift.into()) as $type) $holds (at!(b).wrapping_shl(micro.shift.into()) as $type) {
                    // As a jump it is predicted. As a sum it would hold up every operation after it.
                    std::hint::cold_path();
                    next += usize::from(micro.d);
                }
            };
        }
        match micro.code {
            Code::Add => at!(to) = sum!(),
            Code::Sub => at!(to) = at!(a).wrapping_sub(at!(b)).wrapping_add(at!(c)) & at!(d),
            Code::Mul => at!(to) = at!(a).wrapping_mul(at!(b)) & at!(d),
            Code::And => at!(to) = at!(a) & at!(b) & at!(d),
            Code::Or => at!(to) = (at!(a) | at!(b)) & at!(d),
            Code::Xor => at!(to) = (at!(a) ^ at!(b)) & at!(d),
            Code::Down => at!(to) = at!(a).wrapping_shr(micro.shift.into()) & at!(d),
            Code::DownSigned => {
                at!(to) = (at!(a).wrapping_shl(micro.shift.into()) as i64).wrapping_shr(at!(b) as u32) as u64 & at!(d);
            }
            Code::Insert => at!(to) = at!(a) & at!(c) | at!(b),
            Code::Select => at!(to) = if at!(a) != 0 { at!(b) } else { at!(c) },
            Code::Fold => at!(to) = fold(operations[usize::from(micro.d)], at!(a), at!(b), at!(c)),
            Code::Flag => at!(to) = flag(&mut emulator.cpu, &mut emulator.bus.terms, values, shapes, micro.shift),
            Code::Load8 => load!(1),
            Code::Load16 => load!(2),
            Code::Load32 => load!(4),
            Code::Load64 => load!(8),
            Code::Store8 => store!(1),
            Code::Store16 => store!(2),
            Code::Store32 => store!(4),
            Code::Store64 => store!(8),
            Code::ExitIfEqual => exit_if!(u64, ==),
            Code::ExitIfUnequal => exit_if!(u64, !=),
            Code::ExitIfBelow => exit_if!(u64, <),
            Code::ExitIfAtMost => exit_if!(u64, <=),
            Code::ExitIfLess => exit_if!(i64, <),
            Code::ExitIfLessOrEqual => exit_if!(i64, <=),
            Code::Move => {
                at!(to) = at!(a);
                at!(b) = at!(c);
                at!(d) = at!(e);
            }
            Code::Leave => {
                at!(b) = at!(c);
                at!(d) = at!(e);
                emulator.pc = at!(a);
                emulator.steps += u64::from(micro.to);
                if micro.to == 0 || emulator.steps >= limit {
                    return None;
                }
                head = Traces::head_at(recent, heads, emulator.pc)?;
                next = head.first_micro as usize;
            }
        }
    }
}

#[inline(never)]
fn fold((op, width, first_width): (crate::ir::Op, u8, u8), a: u64, b: u64, c: u64) -> u64 {
    op.fold(width, first_width, [a, b, c])
}
