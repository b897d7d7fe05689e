//! System calls on the process itself: who it is, its clock, and its thread pointer.

use super::kernel_result;
use crate::emulate::files::Errno;
use crate::emulate::libc::time::NANOSECONDS;
use crate::emulate::{Guest, Outcome, PROCESS_ID, Process, Row};
use crate::x86::Slot;

const NOT_PERMITTED: Errno = Errno(1);
const NO_CHILDREN: Errno = Errno(10);
const NOT_IMPLEMENTED: Errno = Errno(38);
const STACK_LIMIT: u64 = 8 << 20;

/// These succeed, and change nothing that one undisturbed thread can see.
const NO_EFFECT: &str = "sched_yield sched_setaffinity set_robust_list setrlimit setitimer alarm prctl personality setuid \
    setgid seteuid setegid setreuid setregid setresuid setresgid setpgid umask";
const IDENTITIES: &str = "getpid gettid set_tid_address getpgrp getsid setsid getuid geteuid getgid getegid getuid32 \
    geteuid32 getgid32 getegid32";

pub const CALLS: &[Row] = &[
    ("exit exit_group", 1, |process, [status, ..]| process.end(Outcome::Exited(status as u32))),
    ("time", 1, |process, [to, ..]| process.give(to, process.abi.bits / 8, process.now() / NANOSECONDS)),
    (IDENTITIES, 0, |_, _| Some(PROCESS_ID)),
    ("getppid", 0, |_, _| Some(PROCESS_ID - 1)),
    (NO_EFFECT, 0, |_, _| Some(0)),
    // A C library copes without these.
    ("rseq clone3 sysinfo", 0, |_, _| kernel_result(Err(NOT_IMPLEMENTED))),
    ("wait4 waitpid wait", 0, |_, _| kernel_result(Err(NO_CHILDREN))),
    // No debugger is attached, so the first request to be traced succeeds.
    ("ptrace", 1, |process, [request, ..]| {
        let is_granted = request as u32 == 0 && !std::mem::replace(&mut process.linux.is_traced, true);
        if is_granted { Some(0) } else { kernel_result(Err(NOT_PERMITTED)) }
    }),
    ("futex futex_time64", 2, |_, [_, request, ..]| {
        const WAKE: u64 = 1;
        (request & 0x7f == WAKE).then_some(0)
    }),
    ("arch_prctl", 2, |process, [request, address, ..]| {
        match request as u32 {
            0x1001 => process.emulator.set(Slot::GS_BASE, address),
            0x1002 => process.emulator.set(Slot::FS_BASE, address),
            0x1003 => process.store_word(address, process.emulator.get(Slot::FS_BASE))?,
            0x1004 => process.store_word(address, process.emulator.get(Slot::GS_BASE))?,
            _ => return kernel_result(Err(Errno::INVALID)),
        }
        Some(0)
    }),
    ("set_thread_area", 1, |process, [descriptor, ..]| {
        const FIRST_ENTRY: u64 = 12;
        let base = process.load(descriptor + 4, 4)?;
        process.emulator.set(Slot::GS_BASE, base);
        process.store(descriptor, 4, FIRST_ENTRY).map(|()| 0)
    }),
    ("uname", 1, |process, [to, ..]| {
        const FIELD: usize = 65;
        let machine = if process.abi.bits == 64 { "x86_64" } else { "i686" };
        let fields = ["Linux", "localhost", "6.1.0", "#1", machine, ""];
        process.write(to, fields.map(|text| format!("{text:\0<FIELD$}")).concat().as_bytes()).map(|()| 0)
    }),
    ("getrlimit ugetrlimit", 2, |process, [resource, to, ..]| process.store_words(to, &limits(resource)).map(|()| 0)),
    ("prlimit64", 4, |process, [_, resource, _, to, ..]| {
        if to == 0 {
            Some(0)
        } else {
            process.write(to, limits(resource).map(u64::to_le_bytes).as_flattened()).map(|()| 0)
        }
    }),
    ("getrusage", 2, |process, [_, to, ..]| process.fill(to, 0, 18 * process.word()).map(|()| 0)),
    ("times", 1, |process, [to, ..]| process.fill(to, 0, if to == 0 { 0 } else { 4 * process.word() }).map(|()| 0)),
    ("sched_getaffinity", 3, |process, [_, size, processors, ..]| {
        process.fill(processors, 0, size)?;
        process.store(processors, 1, 1).map(|()| size.min(8))
    }),
    ("getrandom", 2, |process, [to, count, ..]| {
        let mut bytes = vec![0; count.min(1 << 20) as usize];
        fastrand::Rng::with_seed(process.emulator.steps).fill(&mut bytes);
        process.write(to, &bytes).map(|()| bytes.len() as u64)
    }),
    ("gettimeofday", 1, |process, [to, ..]| put_time(process, to, process.now(), 1000, process.abi.bits / 8)),
    ("clock_gettime", 2, |process, [_, to, ..]| put_time(process, to, process.now(), 1, process.abi.bits / 8)),
    ("clock_gettime64 __clock_gettime64", 2, |process, [_, to, ..]| put_time(process, to, process.now(), 1, 8)),
    ("clock_getres", 2, |process, [_, to, ..]| put_time(process, to, 1, 1, process.abi.bits / 8)),
    ("nanosleep", 1, |process, [time, ..]| sleep(process, time, process.abi.bits / 8)),
    ("clock_nanosleep", 3, |process, [_, _, time, ..]| sleep(process, time, process.abi.bits / 8)),
    ("clock_nanosleep_time64", 3, |process, [_, _, time, ..]| sleep(process, time, 8)),
];

/// The soft limit and the hard one.
fn limits(resource: u64) -> [u64; 2] {
    const STACK: u32 = 3;
    [if resource as u32 == STACK { STACK_LIMIT } else { u64::MAX }, u64::MAX]
}

/// Seconds, then their fraction in units of this many nanoseconds.
fn put_time(process: &mut Process, to: u64, time: u64, unit: u64, bytes: u8) -> Option<u64> {
    if to != 0 {
        process.store(to, bytes, time / NANOSECONDS)?;
        process.store(to + u64::from(bytes), bytes, time % NANOSECONDS / unit)?;
    }
    Some(0)
}

fn sleep(process: &mut Process, time: u64, bytes: u8) -> Option<u64> {
    let (seconds, fraction) = (process.load(time, bytes)?, process.load(time + u64::from(bytes), 4)?);
    process.sleep(seconds.saturating_mul(NANOSECONDS).saturating_add(fraction));
    Some(0)
}
