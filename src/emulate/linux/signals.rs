//! Signals: what each is set to do, which are waiting, and which a fault raises.

use super::frame::{self, Cause};
use super::kernel_result;
use crate::emulate::files::Errno;
use crate::emulate::{Access, Guest, Halt, Outcome, PROCESS_ID, Process, Row};
use crate::x86::{Cpu, Exception};
use std::collections::BTreeMap;

const ILLEGAL: u8 = 4;
const TRAP: u8 = 5;
pub const ABORT: u8 = 6;
const ARITHMETIC: u8 = 8;
const KILL: u8 = 9;
const SEGMENTATION: u8 = 11;
/// Those that do nothing unless the program handles them.
const HARMLESS: [u8; 4] = [17, 18, 23, 28];

const DEFAULT: u64 = 0;
const IGNORED: u64 = 1;
pub(super) const WANTS_INFO: u64 = 4;
pub(super) const HAS_RESTORER: u64 = 0x0400_0000;
pub(super) const ON_OWN_STACK: u64 = 0x0800_0000;
const NOT_DEFERRED: u64 = 0x4000_0000;
const ONCE: u64 = 0x8000_0000;
/// The bytes in the C library's `sigset_t`, of which the kernel uses eight.
const SET_SIZE: u64 = 128;

#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub(super) restorer: u64,
    mask: u64,
}

/// A set of signals has bit `n - 1` for signal `n`.
#[derive(Clone, Default)]
pub struct Signals {
    pub actions: BTreeMap<u8, Action>,
    pub blocked: u64,
    pending: u64,
    /// The start and size of the stack for handlers.
    pub(super) stack: [u64; 2],
    /// The CPU as each signal found it, by the address of its frame, for the state that a frame leaves out.
    pub(super) interrupted: BTreeMap<u64, Cpu>,
}

/// Those of standard C.
pub const STANDARD: &[Row] = &[
    ("signal bsd_signal", 2, |process, [signal, handler, ..]| set_handler(process, signal, handler, 0)),
    ("raise gsignal", 1, |process, [signal, ..]| match number(signal) {
        Some(signal) => raise(process, signal, Box::new(|_, _| Some(0))),
        None if signal as u32 == 0 => Some(0),
        None => process.c_result(Err(Errno::INVALID)),
    }),
];

pub const FUNCTIONS: &[Row] = &[
    ("sysv_signal __sysv_signal", 2, |process, [signal, handler, ..]| {
        set_handler(process, signal, handler, ONCE | NOT_DEFERRED)
    }),
    ("sigaction __sigaction", 3, |process, [signal, new, old, ..]| {
        let word = process.word();
        let result = set_action(process, [signal, new, old], [word + SET_SIZE, 0, word], 8)?;
        super::library_result(process, result)
    }),
    ("sigemptyset", 1, |process, [set, ..]| process.store(set, 8, 0).map(|()| 0)),
    ("sigfillset", 1, |process, [set, ..]| process.store(set, 8, u64::MAX).map(|()| 0)),
    ("sigaddset", 2, |process, [set, signal, ..]| {
        let members = process.load(set, 8)?;
        process.store(set, 8, members | bit(number(signal)?)).map(|()| 0)
    }),
    ("sigdelset", 2, |process, [set, signal, ..]| {
        let members = process.load(set, 8)?;
        process.store(set, 8, members & !bit(number(signal)?)).map(|()| 0)
    }),
    ("sigismember", 2, |process, [set, signal, ..]| Some((process.load(set, 8)? & bit(number(signal)?) != 0).into())),
    ("sigprocmask pthread_sigmask", 3, |process, [how, new, old, ..]| set_mask(process, how, new, old, 8)),
    ("siginterrupt", 2, |_, _| Some(0)),
    (frame::RESTORER, 0, |process, _| frame::restore(process, false, process.word())),
    (frame::RESTORER_WITH_INFO, 0, |process, _| frame::restore(process, true, process.word())),
];

pub const CALLS: &[Row] = &[
    ("rt_sigaction", 3, |process, [signal, new, old, ..]| {
        set_action(process, [signal, new, old], [1, 2, 3].map(|index| index * process.word()), 8)
    }),
    ("sigaction", 3, |process, [signal, new, old, ..]| set_action(process, [signal, new, old], [8, 12, 4], 4)),
    ("signal", 2, |process, [signal, handler, ..]| set_handler(process, signal, handler, ONCE | NOT_DEFERRED)),
    ("rt_sigprocmask", 3, |process, [how, new, old, ..]| set_mask(process, how, new, old, 8)),
    ("sigprocmask", 3, |process, [how, new, old, ..]| set_mask(process, how, new, old, 4)),
    ("rt_sigreturn", 0, |process, _| frame::restore(process, true, process.word())),
    ("sigreturn", 0, |process, _| frame::restore(process, false, 2 * process.word())),
    ("sigaltstack", 2, |process, [new, old, ..]| {
        const DISABLED: u64 = 2;
        let [start, size] = process.linux.signals.stack;
        if new != 0 {
            let given = [process.field(new, 0)?, process.field(new, 2)?];
            process.linux.signals.stack = if process.field(new, 1)? & DISABLED == 0 { given } else { [0; 2] };
        }
        if old != 0 {
            process.store_words(old, &[start, if size == 0 { DISABLED } else { 0 }, size])?;
        }
        Some(0)
    }),
    ("kill tkill", 2, |process, [target, signal, ..]| send(process, target, signal)),
    ("tgkill", 3, |process, [target, _, signal, ..]| send(process, target, signal)),
];

fn number(signal: u64) -> Option<u8> {
    u8::try_from(signal as u32).ok().filter(|signal| (1..=64).contains(signal))
}

fn bit(signal: u8) -> u64 {
    1 << (signal - 1)
}

impl Signals {
    /// Whether one is waiting and not blocked.
    pub fn is_due(&self) -> bool {
        self.pending & !self.blocked != 0
    }

    fn action(&self, signal: u8) -> Action {
        self.actions.get(&signal).copied().unwrap_or_default()
    }

    pub fn is_handled(&self, signal: u8) -> bool {
        self.action(signal).handler > IGNORED && self.blocked & bit(signal) == 0
    }

    /// Changes what entering the handler changes. Gives its action, and the mask to restore after it.
    fn enter(&mut self, signal: u8) -> (Action, u64) {
        let (action, before) = (self.action(signal), self.blocked);
        self.blocked |= action.mask | if action.flags & NOT_DEFERRED == 0 { bit(signal) } else { 0 };
        if action.flags & ONCE != 0 {
            self.actions.remove(&signal);
        }
        (action, before)
    }
}

fn set_handler(process: &mut Process, signal: u64, handler: u64, flags: u64) -> Option<u64> {
    let Some(signal) = number(signal).filter(|&signal| signal != KILL) else { return Some(u64::MAX) };
    let old = process.linux.signals.actions.insert(signal, Action { handler, flags, ..Action::default() });
    Some(old.map_or(DEFAULT, |old| old.handler))
}

/// The struct starts with the handler. `offsets` are of its flags, its restorer if that counts, and its mask.
fn set_action(process: &mut Process, [signal, new, old]: [u64; 3], offsets: [u64; 3], mask_bytes: u8) -> Option<u64> {
    let Some(signal) = number(signal).filter(|&signal| signal != KILL) else {
        return kernel_result(Err(Errno::INVALID));
    };
    let ([flags, restorer, mask], before) = (offsets, process.linux.signals.action(signal));
    if new != 0 {
        let action = Action {
            handler: process.load_word(new)?,
            flags: process.load(new + flags, 4)? & if restorer == 0 { !HAS_RESTORER } else { u64::MAX },
            restorer: process.load_word(new + restorer)?,
            mask: process.load(new + mask, mask_bytes)?,
        };
        process.linux.signals.actions.insert(signal, action);
    }
    if old != 0 {
        process.store_word(old + restorer, before.restorer)?;
        process.store_word(old, before.handler)?;
        process.store_word(old + flags, before.flags)?;
        process.store(old + mask, mask_bytes, before.mask)?;
    }
    Some(0)
}

fn set_mask(process: &mut Process, how: u64, new: u64, old: u64, bytes: u8) -> Option<u64> {
    let before = process.linux.signals.blocked;
    if new != 0 {
        let given = process.load(new, bytes)? & !bit(KILL);
        process.linux.signals.blocked = *[before | given, before & !given, given].get(how as u32 as usize)?;
    }
    process.give(old, bytes, before).map(|_| 0)
}

fn send(process: &mut Process, target: u64, signal: u64) -> Option<u64> {
    const NO_SUCH_PROCESS: Errno = Errno(3);
    if ![0, PROCESS_ID as u32].contains(&(target as u32)) {
        return kernel_result(Err(NO_SUCH_PROCESS));
    }
    process.linux.signals.pending |= number(signal).map_or(0, bit);
    Some(0)
}

/// Ends a model by raising a signal. A handler that takes only its number is simply called, as lifting has it.
pub fn raise(process: &mut Process, signal: u8, then: crate::emulate::calls::Continuation) -> Option<u64> {
    let signals = &mut process.linux.signals;
    if !signals.is_handled(signal) || signals.action(signal).flags & WANTS_INFO != 0 {
        signals.pending |= bit(signal);
        return then(process, 0);
    }
    let (action, before) = signals.enter(signal);
    let then = move |process: &mut Process, result| {
        process.linux.signals.blocked = before;
        then(process, result)
    };
    process.call_then(action.handler, &[signal.into()], Box::new(then))
}

/// Acts on the first signal that is due.
pub fn deliver_due(process: &mut Process) {
    let signals = &mut process.linux.signals;
    let signal = (signals.pending & !signals.blocked).trailing_zeros() as u8 + 1;
    signals.pending &= !bit(signal);
    let is_dealt_with = match signals.action(signal).handler {
        DEFAULT => HARMLESS.contains(&signal),
        IGNORED => true,
        _ => {
            let (action, before) = signals.enter(signal);
            frame::push(process, Cause { signal, ..Cause::default() }, action, before).is_some()
        }
    };
    if !is_dealt_with {
        process.end(Outcome::Killed { signal, cause: "the program sent it to itself".to_owned() });
    }
}

/// What the kernel reports of a fault, and where the program would go on. `None` if the fault is only ours.
fn cause_of(process: &mut Process, fault: &Halt) -> Option<(Cause, u64)> {
    const FROM_KERNEL: u64 = 0x80;
    const GENERAL_PROTECTION: u64 = 13;
    let at = process.emulator.pc;
    let (address, error) = match *fault {
        Halt::Outside => (at, 0x14),
        Halt::Unmapped(_) => match process.memory().last_fault {
            (address, Access::WRITE) => (address, 6),
            (address, _) => (address, 4),
        },
        _ => {
            let instruction = process.emulator.instruction_at(at);
            let cause = |signal, code, trap, address| Cause { signal, code, trap, address, error: 0 };
            return Some(match instruction.exception()? {
                Exception::Divide => (cause(ARITHMETIC, 1, 0, at), at),
                Exception::Debug => (cause(TRAP, 1, 1, instruction.next()), instruction.next()),
                Exception::Breakpoint => (cause(TRAP, FROM_KERNEL, 3, 0), instruction.next()),
                Exception::InvalidOpcode => (cause(ILLEGAL, 2, 6, at), at),
                _ => (cause(SEGMENTATION, FROM_KERNEL, GENERAL_PROTECTION, 0), at),
            });
        }
    };
    let is_mapped = u64::from(process.memory().access_at(address).is_some());
    Some((Cause { signal: SEGMENTATION, code: 1 + is_mapped, trap: 14, address, error: error | is_mapped }, at))
}

/// The signal that a fault raises, or `None` for an instruction that only unvirt cannot run.
pub fn signal_of(process: &mut Process, fault: &Halt) -> Option<u8> {
    cause_of(process, fault).map(|(cause, _)| cause.signal)
}

/// Enters the program's handler for a fault, if it has one.
pub fn deliver(process: &mut Process, fault: &Halt) -> Option<()> {
    let (cause, next) = cause_of(process, fault).filter(|(cause, _)| process.linux.signals.is_handled(cause.signal))?;
    process.emulator.jump(next);
    let (action, before) = process.linux.signals.enter(cause.signal);
    frame::push(process, cause, action, before)
}
