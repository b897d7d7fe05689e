//! ntdll's queries about the process, its threads and the system.

use super::calls::zero;
use super::errors::{STATUS_INFO_LENGTH_MISMATCH, STATUS_INVALID_INFO_CLASS, STATUS_PORT_NOT_SET};
use super::fields::lay_out;
use super::pages::{GRANULE, PAGE};
use super::{Row, threads};
use crate::emulate::{PROCESS_ID, Process};

const STILL_RUNNING: u64 = 0x103;
const PARENT_ID: u64 = 4;

pub const FUNCTIONS: &[Row] = &[
    ("NtQueryInformationProcess", "pdpdp", |process, [_, class, buffer, room, needed, ..]| {
        let to = [buffer, room, needed];
        match class {
            0 => {
                process.reply(to, "pppppp", &[STILL_RUNNING, process.environment_block(), 1, 8, PROCESS_ID, PARENT_ID])
            }
            // The debug port, and the 32-bit PEB of a process under WOW64.
            7 | 26 => process.reply(to, "p", &[]),
            // The debug object.
            30 => process.reply(to, "p", &[]).map(|status| if status == 0 { STATUS_PORT_NOT_SET } else { status }),
            // The error mode, and that a child would not be debugged.
            12 | 31 => process.reply(to, "d", &[1]),
            34 => process.reply(to, "d", &[if process.windows.prevents_execution { 1 } else { 2 }]),
            36 => process.reply(to, "d", &[]),
            _ => Some(STATUS_INVALID_INFO_CLASS),
        }
    }),
    ("NtQueryInformationThread", "pdpdp", |process, [_, class, buffer, room, needed, ..]| {
        let (to, id) = ([buffer, room, needed], threads::id_of(process.windows.current));
        match class {
            0 => process.reply(to, "dppppdd", &[STILL_RUNNING, process.thread_block(), PROCESS_ID, id, 1, 8]),
            HIDE_FROM_DEBUGGER => process.reply(to, "b", &[process.windows.is_hidden.into()]),
            _ => Some(STATUS_INVALID_INFO_CLASS),
        }
    }),
    ("NtSetInformationThread", "pdpd", |process, [_, class, _, length, ..]| {
        if class == HIDE_FROM_DEBUGGER && length != 0 {
            return Some(STATUS_INFO_LENGTH_MISMATCH);
        }
        process.windows.is_hidden |= class == HIDE_FROM_DEBUGGER;
        Some(0)
    }),
    ("NtSetInformationProcess", "pdpd", zero),
    ("NtQuerySystemInformation", "dpdp", |process, [class, buffer, room, needed, ..]| {
        let (to, highest) = ([buffer, room, needed], process.highest_address());
        match class {
            0 => process.reply(
                to,
                "ddddddd pppp",
                &[0, 156_250, PAGE, 1 << 21, 1, 1 << 21, GRANULE, GRANULE, highest, 1, 1],
            ),
            // The list of drivers is empty.
            11 => process.reply(to, "p", &[]),
            // A kernel debugger is not enabled, and is absent.
            35 => process.reply(to, "bb", &[0, 1]),
            // Only signed drivers load.
            103 => process.reply(to, "dd", &[8, 1]),
            _ => Some(STATUS_INVALID_INFO_CLASS),
        }
    }),
    ("NtQueryObject", "pdpdp", |_, _| Some(STATUS_INVALID_INFO_CLASS)),
    ("NtRaiseHardError", "dddpdp", |process, [_, count, texts, list, ..]| {
        let first = if count > 0 && texts & 1 != 0 {
            process.load_word(list)?
        } else {
            return process.fail("it reports a fatal error");
        };
        let text = process.counted_text(first, true)?;
        process.show_message(&text, "", 0)
    }),
];

const HIDE_FROM_DEBUGGER: u64 = 17;

impl Process {
    /// Gives the status.
    fn reply(&mut self, [buffer, room, needed]: [u64; 3], shape: &str, values: &[u64]) -> Option<u64> {
        let (offset, size) = lay_out(shape, self.word()).last()?;
        let size = offset + u64::from(size);
        self.put_optional(needed, "d", size)?;
        if room < size { Some(STATUS_INFO_LENGTH_MISMATCH) } else { self.put_fields(buffer, shape, values).map(|_| 0) }
    }
}
