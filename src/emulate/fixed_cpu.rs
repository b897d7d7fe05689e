//! The one processor that emulated programs see.

use crate::ir::Intrinsic;

const fn text(four: &[u8; 4]) -> u64 {
    u32::from_le_bytes(*four) as u64
}

/// FPU, TSC, CX8, CMOV, MMX, FXSR, SSE and SSE2: the least that x86-64 requires, and `rdtsc`.
/// A program that picks its code by features then picks code that can be lifted.
const FEATURES: u64 = 1 | 1 << 4 | 1 << 8 | 1 << 15 | 1 << 23 | 1 << 24 | 1 << 25 | 1 << 26;
/// SYSCALL, NX and long mode.
const EXTENDED_FEATURES: u64 = 1 << 11 | 1 << 20 | 1 << 29;
const FAMILY_6_MODEL_15: u64 = 0x6f0;

/// The results of `cpuid` or `xgetbv`, which depend on the first argument alone. `None` for any other intrinsic.
pub fn fixed_cpu(intrinsic: Intrinsic, arguments: &[u64]) -> Option<Vec<u64>> {
    Some(match (intrinsic, arguments.first()?) {
        // An older glibc insists on the leaf that lists caches, though it may list none.
        (Intrinsic::Cpuid, 2) => vec![1, 0, 0, 0],
        (Intrinsic::Cpuid, 0) => vec![2, text(b"Genu"), text(b"ntel"), text(b"ineI")],
        (Intrinsic::Cpuid, 1) => vec![FAMILY_6_MODEL_15, 0, 0, FEATURES],
        (Intrinsic::Cpuid, 0x8000_0000) => vec![0x8000_0001, 0, 0, 0],
        (Intrinsic::Cpuid, 0x8000_0001) => vec![0, 0, 1, EXTENDED_FEATURES],
        (Intrinsic::Cpuid, _) => vec![0; 4],
        // The x87 and SSE state.
        (Intrinsic::Xgetbv, _) => vec![3, 0],
        _ => return None,
    })
}
