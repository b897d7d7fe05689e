//! Heaps. All of them are the process's one heap, whose new blocks are zero.

use super::Row;
use super::calls::{one, zero};
use crate::emulate::{Guest, Process};

const IN_PLACE_ONLY: u64 = 0x10;

pub const FUNCTIONS: &[Row] = &[
    ("GetProcessHeap", "", |process, _| Some(process.windows.process_heap)),
    ("HeapCreate", "dpp", |process, _| process.allocate(0x100)),
    ("HeapDestroy HeapLock HeapUnlock GlobalUnlock LocalUnlock", "p", one),
    ("HeapValidate", "pdp", one),
    ("HeapSetInformation", "pdpp", one),
    ("HeapQueryInformation", "pdppp", zero),
    ("HeapAlloc RtlAllocateHeap", "pdp", |process, [_, _, size, ..]| process.allocate(size).or(Some(0))),
    ("HeapReAlloc RtlReAllocateHeap", "pdpp", |process, [_, flags, old, size, ..]| match flags & IN_PLACE_ONLY {
        0 => process.reallocate(old, size).or(Some(0)),
        _ => Some(if size <= process.block_size(old)? { old } else { 0 }),
    }),
    ("HeapFree RtlFreeHeap", "pdp", |process, [_, _, block, ..]| {
        Some((block == 0 || process.free(block).is_some()).into())
    }),
    ("HeapSize RtlSizeHeap", "pdp", |process, [_, _, block, ..]| process.block_size(block).or(Some(u64::MAX))),
    // The handle of a movable block is its address, since none ever moves.
    ("LocalAlloc GlobalAlloc", "dp", |process, [_, size, ..]| process.allocate(size).or(Some(0))),
    ("LocalReAlloc GlobalReAlloc", "ppd", |process, [old, size, ..]| process.reallocate(old, size).or(Some(0))),
    ("LocalFree GlobalFree CoTaskMemFree", "p", |process, [block, ..]| Some(process.free(block).map_or(block, |()| 0))),
    ("LocalLock GlobalLock LocalHandle GlobalHandle", "p", |_, [block, ..]| Some(block)),
    ("LocalSize GlobalSize", "p", |process, [block, ..]| process.block_size(block).or(Some(0))),
    ("CoTaskMemAlloc", "p", |process, [size, ..]| process.allocate(size).or(Some(0))),
    ("RtlMoveMemory RtlCopyMemory", "ppp", |process, [to, from, length, ..]| {
        process.copy(to, from, length).map(|()| to)
    }),
    ("RtlZeroMemory", "pp", |process, [to, length, ..]| process.fill(to, 0, length).map(|()| to)),
    ("RtlFillMemory", "ppb", |process, [to, length, byte, ..]| process.fill(to, byte as u8, length).map(|()| to)),
    // A `BSTR` has its length in bytes before it.
    ("SysAllocString oleaut32_2", "p", |process, [text, ..]| {
        let count = process.length(text, 2, u64::MAX)?;
        process.new_basic_string(text, count)
    }),
    ("SysAllocStringLen oleaut32_4", "pd", |process, [text, count, ..]| process.new_basic_string(text, count)),
    ("SysReAllocStringLen oleaut32_5", "ppd", |process, [place, text, count, ..]| {
        let string = process.new_basic_string(text, count)?;
        process.put_fields(place, "p", &[string])
    }),
    ("SysFreeString oleaut32_6", "p", |process, [string, ..]| {
        process.free(string.wrapping_sub(8)).or(Some(())).map(|()| 0)
    }),
    (
        "SysStringLen oleaut32_7",
        "p",
        |process, [string, ..]| if string < 4 { Some(0) } else { Some(process.dword(string - 4)? / 2) },
    ),
];

impl Process {
    fn new_basic_string(&mut self, text: u64, count: u64) -> Option<u64> {
        let string = self.allocate(2 * count + 10)? + 8;
        self.store(string - 4, 4, 2 * count)?;
        self.copy(string, text, if text == 0 { 0 } else { 2 * count }).map(|()| string)
    }
}
