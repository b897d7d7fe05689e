//! The Linux system calls that a statically linked program makes as it starts.

use crate::emulate::{Guest, Outcome, PROCESS_ID, Process};
use crate::ir::Intrinsic;
use crate::x86::Slot;

const NOT_IMPLEMENTED: u64 = -38i64 as u64;
const SET_FS: u64 = 0x1002;

impl Process {
    /// The results of `syscall` or `int 0x80`, if the call has a model.
    pub fn system_call(&mut self, intrinsic: Intrinsic, arguments: &[u64]) -> Option<u64> {
        use Intrinsic::{Int80, Syscall};
        let &[number, first, second, third, fourth, ..] = arguments else { return None };
        let result = match (intrinsic, number) {
            // write
            (Syscall, 1) | (Int80, 4) => {
                let bytes = self.bytes(second, third)?;
                self.files.write(first, &bytes).ok().map(|()| third)?
            }
            (Syscall, 0) | (Int80, 3) => self.read_descriptor(first, second, third)?.ok()?,
            (Syscall, 60 | 231) | (Int80, 1 | 252) => self.end(Outcome::Exited(first as u32))?,
            // mmap and mmap2
            (Syscall, 9) | (Int80, 192) => self.allocate_pages(second).filter(|_| fourth & 0x30 == 0x20)?,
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
        Some(result)
    }

    fn move_break(&mut self, wanted: u64) -> Option<u64> {
        const ROOM: u64 = 16 << 20;
        let (start, current) = match self.linux.program_break {
            Some(known) => known,
            None => self.allocate_pages(ROOM).map(|start| (start, start))?,
        };
        let current = if (start..=start + ROOM).contains(&wanted) { wanted } else { current };
        self.linux.program_break = Some((start, current));
        Some(current)
    }
}
