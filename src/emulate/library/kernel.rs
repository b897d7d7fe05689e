//! The Linux system calls that a statically linked program makes as it starts.

use super::PROCESS_ID;
use crate::emulate::Process;
use crate::ir::Intrinsic;
use crate::types::System;
use crate::x86::Slot;

const NOT_IMPLEMENTED: u64 = -38i64 as u64;
const SET_FS: u64 = 0x1002;

impl Process {
    /// The results of `syscall` or `int 0x80`, if the call has a model.
    pub fn system_call(&mut self, intrinsic: Intrinsic, arguments: &[u64]) -> Option<Vec<u64>> {
        use Intrinsic::{Int80, Syscall};
        let &[number, first, second, third, fourth, ..] = arguments else { return None };
        let result = match (intrinsic, number) {
            _ if self.abi.system != System::Linux => return None,
            // write
            (Syscall, 1) | (Int80, 4) => third,
            // mmap and mmap2
            (Syscall, 9) | (Int80, 192) => self.map_anonymous(first, second, fourth)?,
            // mprotect and munmap
            (Syscall, 10 | 11) | (Int80, 125 | 91) => 0,
            // brk
            (Syscall, 12) | (Int80, 45) => self.move_break(first)?,
            // getpid and set_tid_address
            (Syscall, 39 | 218) | (Int80, 20 | 258) => PROCESS_ID,
            // arch_prctl
            (Syscall, 158) if first == SET_FS => {
                self.emulator.set(Slot::FS_BASE, second);
                0
            }
            // A C library copes without readlink, readlinkat, set_robust_list, prlimit64, getrandom and rseq.
            (Syscall, 89 | 267 | 273 | 302 | 318 | 334) => NOT_IMPLEMENTED,
            _ => return None,
        };
        // `syscall` also leaves the return address in rcx and the flags in r11.
        Some(vec![result, self.emulator.pc + 2, self.emulator.get(Slot::OTHER_FLAGS)])
    }

    fn move_break(&mut self, wanted: u64) -> Option<u64> {
        const ROOM: u64 = 16 << 20;
        let (start, current) = match self.library.program_break {
            Some(known) => known,
            None => self.allocate_pages(ROOM).map(|start| (start, start))?,
        };
        let current = if (start..=start + ROOM).contains(&wanted) { wanted } else { current };
        self.library.program_break = Some((start, current));
        Some(current)
    }
}
