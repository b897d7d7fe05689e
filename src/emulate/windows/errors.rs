//! Error codes, and the thread's last error.

use super::Row;
use crate::emulate::Process;

pub const FILE_NOT_FOUND: u64 = 2;
pub const ACCESS_DENIED: u64 = 5;
pub const INVALID_HANDLE: u64 = 6;
pub const NO_MORE_FILES: u64 = 18;
pub const FILE_EXISTS: u64 = 80;
pub const INVALID_PARAMETER: u64 = 87;
pub const INSUFFICIENT_BUFFER: u64 = 122;
pub const MODULE_NOT_FOUND: u64 = 126;
pub const PROCEDURE_NOT_FOUND: u64 = 127;
pub const VARIABLE_NOT_FOUND: u64 = 203;
pub const NO_MORE_ITEMS: u64 = 259;
pub const PARTIAL_COPY: u64 = 299;
pub const INVALID_ADDRESS: u64 = 487;
pub const RESOURCE_NOT_FOUND: u64 = 1814;

pub const STATUS_UNSUCCESSFUL: u64 = 0xc000_0001;
pub const STATUS_INVALID_INFO_CLASS: u64 = 0xc000_0003;
pub const STATUS_INFO_LENGTH_MISMATCH: u64 = 0xc000_0004;
pub const STATUS_INVALID_HANDLE: u64 = 0xc000_0008;
pub const STATUS_CONFLICTING_ADDRESSES: u64 = 0xc000_0018;
pub const STATUS_OBJECT_NAME_NOT_FOUND: u64 = 0xc000_0034;
pub const STATUS_PORT_NOT_SET: u64 = 0xc000_0353;

/// The `NTSTATUS` for a result that is zero on failure.
pub fn status(result: u64) -> u64 {
    if result == 0 { STATUS_UNSUCCESSFUL } else { 0 }
}

pub const FUNCTIONS: &[Row] = &[
    ("GetLastError RtlGetLastWin32Error WSAGetLastError", "", |process, _| {
        let place = process.last_error_place();
        process.dword(place)
    }),
    ("SetLastError RtlSetLastWin32Error RtlRestoreLastWin32Error", "d", |process, [error, ..]| {
        process.set_error(error, 0)
    }),
    ("RtlNtStatusToDosError", "d", |_, [status, ..]| {
        Some(match status {
            0 => 0,
            STATUS_INVALID_HANDLE => INVALID_HANDLE,
            STATUS_OBJECT_NAME_NOT_FOUND => FILE_NOT_FOUND,
            _ => INVALID_PARAMETER,
        })
    }),
];

impl Process {
    fn last_error_place(&mut self) -> u64 {
        self.thread_block() + 13 * self.word()
    }

    /// Sets the last error, and gives `result`.
    pub(super) fn set_error(&mut self, error: u64, result: u64) -> Option<u64> {
        let place = self.last_error_place();
        self.put_fields(place, "d", &[error]).map(|_| result)
    }
}
