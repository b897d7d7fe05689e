//! The frame that the kernel puts on the stack for a signal's handler. A handler may read it, and change it.

use super::signals::{Action, HAS_RESTORER, ON_OWN_STACK, WANTS_INFO};
use crate::emulate::{Guest, Process};
use crate::x86::Slot;

/// What handlers return to when the program names no restorer.
pub const RESTORER: &str = "__restore";
pub const RESTORER_WITH_INFO: &str = "__restore_rt";
const RED_ZONE: u64 = 128;
/// Room for any frame, with the vector registers in its upper half.
const FRAME_SIZE: u64 = 1024;
const INFO_SIZE: u64 = 128;
/// From the saved floating-point state to `xmm0`, on x86-64.
const FIRST_VECTOR: u64 = 160;
/// A handler that never returns leaves its entry behind.
const MOST_INTERRUPTED: usize = 1024;

#[derive(Clone, Copy, Default)]
pub struct Cause {
    pub signal: u8,
    pub code: u64,
    pub address: u64,
    /// The CPU's exception, and its error code.
    pub trap: u64,
    pub error: u64,
}

/// `struct sigcontext`, in words.
struct Context {
    /// The general registers by their numbers, from `first_register` on.
    registers: &'static [u8],
    first_register: u64,
    pc: u64,
    flags: u64,
    trap: u64,
    error: u64,
    old_mask: u64,
    address: u64,
    size: u64,
}

const CONTEXT_64: Context = Context {
    registers: &[8, 9, 10, 11, 12, 13, 14, 15, 7, 6, 5, 3, 2, 0, 1, 4],
    first_register: 0,
    pc: 16,
    flags: 17,
    error: 19,
    trap: 20,
    old_mask: 21,
    address: 22,
    size: 32,
};
const CONTEXT_32: Context = Context {
    registers: &[7, 6, 5, 4, 3, 2, 1, 0],
    first_register: 4,
    trap: 12,
    error: 13,
    pc: 14,
    flags: 16,
    old_mask: 20,
    address: 21,
    size: 22,
};
/// The word of the 64-bit context that points to the floating-point state.
const FLOAT_STATE: u64 = 23;
/// The words of a `ucontext_t` before its context.
const USER_HEADER: u64 = 5;

/// Where the parts of a frame are. The mask follows the context.
struct Parts {
    layout: &'static Context,
    info: u64,
    user_context: u64,
    context: u64,
    mask: u64,
}

fn parts(process: &Process, frame: u64, has_info: bool) -> Parts {
    let word = process.word();
    let (layout, user_context) = match (word, has_info) {
        (8, _) => (&CONTEXT_64, frame.wrapping_add(word)),
        (_, true) => (&CONTEXT_32, frame + 4 * word + INFO_SIZE),
        (_, false) => (&CONTEXT_32, (frame + 2 * word).wrapping_sub(USER_HEADER * word)),
    };
    let context = user_context.wrapping_add(USER_HEADER * word);
    let mask = context.wrapping_add(layout.size * word);
    Parts { layout, info: if word == 8 { mask.wrapping_add(8) } else { frame + 4 * word }, user_context, context, mask }
}

/// Saves the registers and `mask`, and enters the handler.
pub fn push(process: &mut Process, cause: Cause, action: Action, mask: u64) -> Option<()> {
    let (word, has_info) = (process.word(), action.flags & WANTS_INFO != 0);
    let ([start, size], mut top) = (process.linux.signals.stack, process.emulator.get(Slot::SP));
    if action.flags & ON_OWN_STACK != 0 && size != 0 && top.wrapping_sub(start) >= size {
        top = start.checked_add(size)?;
    } else if word == 8 {
        top = top.checked_sub(RED_ZONE)?;
    }
    let frame = (top.checked_sub(FRAME_SIZE)? & !63).checked_sub(word)?;
    let Parts { layout, info, user_context, context, mask: saved_mask } = parts(process, frame, has_info);
    process.fill(frame, 0, FRAME_SIZE)?;

    let registers = layout.registers.iter().map(|&number| process.emulator.get(Slot::gpr(number)));
    let mut fields: Vec<(u64, u64)> = (layout.first_register..).zip(registers).collect();
    fields.extend([
        (layout.pc, process.emulator.pc),
        (layout.flags, process.emulator.flags()),
        (layout.old_mask, mask),
    ]);
    fields.extend([(layout.trap, cause.trap), (layout.error, cause.error), (layout.address, cause.address)]);
    fields.into_iter().try_for_each(|(index, value)| process.set_field(context, index, value))?;
    process.store(saved_mask, 8, mask)?;
    if has_info {
        process.store(info, 4, cause.signal.into())?;
        process.store(info + 8, 4, cause.code)?;
        process.store_word(info + 8 + word, cause.address)?;
    }
    let restorer = match action.flags & HAS_RESTORER {
        0 => process.function_address(if has_info { RESTORER_WITH_INFO } else { RESTORER })?,
        _ => action.restorer,
    };
    process.store_word(frame, restorer)?;

    let interrupted = &mut process.linux.signals.interrupted;
    if interrupted.len() >= MOST_INTERRUPTED {
        interrupted.clear();
    }
    interrupted.insert(frame, process.emulator.cpu.clone());
    let arguments = [cause.signal.into(), info, user_context];
    if word == 8 {
        let state = frame + word + FRAME_SIZE / 2;
        process.set_field(context, FLOAT_STATE, state)?;
        let halves: Vec<u64> = vector_halves().map(|slot| process.emulator.get(slot)).collect();
        process.store_words(state + FIRST_VECTOR, &halves)?;
        [Slot::DI, Slot::SI, Slot::DX]
            .into_iter()
            .zip(arguments)
            .for_each(|(slot, bits)| process.emulator.set(slot, bits));
    } else {
        process.store_words(frame + word, &arguments[..if has_info { 3 } else { 1 }])?;
    }
    process.emulator.set(Slot::SP, frame);
    process.emulator.set_flags(process.emulator.flags() & !CLEARED_FLAGS);
    process.emulator.jump(action.handler);
    Some(())
}

/// The trap and direction flags.
const CLEARED_FLAGS: u64 = 0x500;

fn vector_halves() -> impl Iterator<Item = Slot> {
    (0..32).map(|index| Slot::xmm(index / 2, index % 2))
}

/// Goes back to what a frame holds, of which `popped` bytes are off the stack.
pub fn restore(process: &mut Process, has_info: bool, popped: u64) -> Option<u64> {
    let frame = process.emulator.get(Slot::SP).checked_sub(popped)?;
    let Parts { layout, context, mask, .. } = parts(process, frame, has_info);
    if let Some(cpu) = process.linux.signals.interrupted.remove(&frame) {
        process.emulator.cpu = cpu;
    }
    for (index, &number) in (layout.first_register..).zip(layout.registers) {
        let bits = process.field(context, index)?;
        process.emulator.set(Slot::gpr(number), bits);
    }
    if let (8, state @ 1..) = (process.word(), process.field(context, FLOAT_STATE)?) {
        for (index, slot) in (0..).zip(vector_halves()) {
            let bits = process.field(state.wrapping_add(FIRST_VECTOR), index)?;
            process.emulator.set(slot, bits);
        }
    }
    let (flags, pc) = (process.field(context, layout.flags)?, process.field(context, layout.pc)?);
    process.emulator.set_flags(flags);
    process.linux.signals.blocked = process.load(mask, 8)?;
    process.divert(pc)
}
