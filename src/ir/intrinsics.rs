//! Operations that are calls in the IR, because they must keep their place or give several results.

use super::{Opaque, Ports};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    /// `(eax, ecx) -> (eax, ebx, ecx, edx)`, 32 bits each.
    Cpuid,
    /// `() -> (eax, edx)`.
    Rdtsc,
    /// `() -> (eax, edx, ecx)`.
    Rdtscp,
    /// `(ecx) -> (eax, edx)`.
    Xgetbv,
    /// `(rax, rdi, rsi, rdx, r10, r8, r9) -> (rax, rcx, r11)`.
    Syscall,
    /// `(eax, ebx, ecx, edx, esi, edi, ebp) -> (eax)`.
    Int80,
    Opaque(Opaque),
    /// `(address, value) -> (old value)`. A compare-and-exchange has the expected value last.
    Atomic(Update),
    /// `(size, distance) -> (address)`: `alloca`. The original's block is `distance` from its stack pointer at entry.
    Allocate,
    /// Memory may change here, as when another thread writes it. An argument is an address that may be written too.
    Barrier,
    /// The instructions `pause` and `mfence`, which are barriers as well.
    Pause,
    Fence,
    /// `() -> (one bit)`: whether the call before it threw an exception. Where the result runs, none is ever caught.
    Threw,
    /// `(value) -> ()`: the function returns this too, as the second half of a struct. One comes before every return.
    SecondResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Update {
    Exchange,
    Add,
    And,
    Or,
    Xor,
    CompareExchange,
}

const NAMES: [(Intrinsic, &str); 18] = [
    (Intrinsic::Cpuid, "cpuid"),
    (Intrinsic::Rdtsc, "rdtsc"),
    (Intrinsic::Rdtscp, "rdtscp"),
    (Intrinsic::Xgetbv, "xgetbv"),
    (Intrinsic::Syscall, "syscall"),
    (Intrinsic::Int80, "int80"),
    (Intrinsic::Atomic(Update::Exchange), "atomic_swap"),
    (Intrinsic::Atomic(Update::Add), "atomic_add"),
    (Intrinsic::Atomic(Update::And), "atomic_and"),
    (Intrinsic::Atomic(Update::Or), "atomic_or"),
    (Intrinsic::Atomic(Update::Xor), "atomic_xor"),
    (Intrinsic::Atomic(Update::CompareExchange), "atomic_compare_swap"),
    (Intrinsic::Allocate, "alloca"),
    (Intrinsic::Barrier, "barrier"),
    (Intrinsic::Pause, "cpu_pause"),
    (Intrinsic::Fence, "fence"),
    (Intrinsic::Threw, "threw"),
    (Intrinsic::SecondResult, "second_result"),
];

impl Update {
    /// What memory holds afterwards.
    pub fn apply(self, old: u64, value: u64, expected: u64) -> u64 {
        match self {
            Update::Add => old.wrapping_add(value),
            Update::And => old & value,
            Update::Or => old | value,
            Update::Xor => old ^ value,
            Update::CompareExchange if old != expected => old,
            Update::Exchange | Update::CompareExchange => value,
        }
    }
}

impl Intrinsic {
    /// Whether it may read or write memory.
    pub fn touches_memory(self) -> bool {
        use Intrinsic::*;
        matches!(self, Syscall | Int80 | Atomic(_) | Barrier | Pause | Fence)
    }

    /// Whether the interpreter runs it by itself. The emulator never stops at such an instruction.
    pub fn is_interpreted(self) -> bool {
        use Intrinsic::*;
        matches!(self, Atomic(_) | Allocate | Barrier | Pause | Fence | Threw | SecondResult)
    }

    /// Whether it takes and gives so many values. Those that ask the outside are not checked.
    pub fn fits(self, parameters: usize, results: usize) -> bool {
        match self {
            Intrinsic::Opaque(it) => [parameters, results] == [it.reads, it.writes].map(|ports| ports.iter().count()),
            Intrinsic::Atomic(update) => {
                (parameters, results) == (2 + usize::from(update == Update::CompareExchange), 1)
            }
            Intrinsic::Allocate => (parameters, results) == (2, 1),
            Intrinsic::Barrier | Intrinsic::Pause | Intrinsic::Fence => parameters <= 1 && results == 0,
            Intrinsic::SecondResult => (parameters, results) == (1, 0),
            Intrinsic::Threw => (parameters, results) == (0, 1),
            _ => true,
        }
    }

    pub fn named(word: &str) -> Option<Intrinsic> {
        let Some(rest) = word.strip_prefix("opaque.") else {
            return NAMES.iter().find(|(_, name)| *name == word).map(|&(intrinsic, _)| intrinsic);
        };
        let [encoding, reads, writes, pointer] = rest.split('.').collect::<Vec<_>>()[..] else { return None };
        let number = |digits: Option<&str>| u64::from_str_radix(digits?, 16).ok();
        let bytes = (0..encoding.len()).step_by(2).map(|at| Some(number(encoding.get(at..at + 2))? as u8));
        let ports = |digits| {
            let [general, vector, flags, memory] =
                [0, 16, 32, 40].map(|low| number(Some(digits)).map(|bits| bits >> low));
            Some(Ports { general: general? as u16, vector: vector? as u16, flags: flags? as u8, memory: memory? as u8 })
        };
        let bytes: Vec<u8> = bytes.collect::<Option<_>>()?;
        Opaque::new(&bytes, ports(reads)?, ports(writes)?, pointer.parse().ok()?).map(Intrinsic::Opaque)
    }
}

/// Its word in the text form.
impl fmt::Display for Intrinsic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Intrinsic::Opaque(opaque) = self else {
            return f.write_str(NAMES.iter().find(|(known, _)| known == self).map_or("invalid", |&(_, name)| name));
        };
        let [reads, writes] = [opaque.reads, opaque.writes].map(|Ports { general, vector, flags, memory }| {
            u64::from(general) | u64::from(vector) << 16 | u64::from(flags) << 32 | u64::from(memory) << 40
        });
        let encoding: String = opaque.bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        write!(f, "opaque.{encoding}.{reads:x}.{writes:x}.{}", opaque.pointer)
    }
}
