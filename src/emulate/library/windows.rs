//! Win32 functions. All are `__stdcall`, so each row's number of arguments must be exact.

use super::{PROCESS_ID, Row, UNIX_TIME};

/// A `FILETIME` counts 100 ns from 1601.
const FILE_TIME: u64 = (UNIX_TIME + 11_644_473_600) * 10_000_000;
const PAGE_EXECUTE_READWRITE: u64 = 0x40;
const MOVEABLE: u64 = 2;

pub const FUNCTIONS: &[Row] = &[
    ("VirtualAlloc", 4, |process, [address, size, ..]| match address {
        0 => process.allocate_pages(size),
        // Committing memory that was reserved before.
        _ => process.memory().load(address, 1).map(|_| address),
    }),
    ("VirtualProtect", 4, |process, [_, _, _, old, ..]| process.give(old, 4, PAGE_EXECUTE_READWRITE).map(|_| 1)),
    ("VirtualFree HeapFree HeapCreate FlushInstructionCache", 3, |_, _| Some(1)),
    ("GetProcessHeap", 0, |_, _| Some(1)),
    ("HeapAlloc RtlAllocateHeap", 3, |process, [_, _, size, ..]| process.allocate(size)),
    ("HeapReAlloc", 4, |process, [_, _, old, size, ..]| process.reallocate(old, size)),
    ("LocalAlloc GlobalAlloc", 2, |process, [flags, size, ..]| {
        process.allocate(size).filter(|_| flags & MOVEABLE == 0)
    }),
    ("GetModuleHandleA GetModuleHandleW", 1, |process, [name, ..]| {
        (name == 0).then(|| process.memory().image().base())
    }),
    ("GetCommandLineA", 0, |process, _| process.load_word(process.library.program_arguments + 3 * process.word())),
    ("GetCurrentProcess", 0, |_, _| Some(u64::MAX)),
    ("GetCurrentThread", 0, |_, _| Some(u64::MAX - 1)),
    ("GetCurrentProcessId GetCurrentThreadId GetTickCount GetTickCount64", 0, |_, _| Some(PROCESS_ID)),
    ("GetSystemTimeAsFileTime QueryPerformanceCounter", 1, |process, [result, ..]| {
        process.give(result, 8, FILE_TIME).map(|_| 1)
    }),
    ("IsDebuggerPresent GetLastError", 0, |_, _| Some(0)),
    ("CheckRemoteDebuggerPresent", 2, |process, [_, result, ..]| process.give(result, 4, 0).map(|_| 1)),
    ("InitializeCriticalSectionAndSpinCount", 2, |_, _| Some(1)),
    ("InitializeCriticalSectionEx", 3, |_, _| Some(1)),
    ("DisableThreadLibraryCalls CloseHandle", 1, |_, _| Some(1)),
    (
        "InitializeCriticalSection EnterCriticalSection LeaveCriticalSection DeleteCriticalSection InitializeSListHead \
         SetUnhandledExceptionFilter SetLastError IsProcessorFeaturePresent LocalFree GlobalFree Sleep \
         OutputDebugStringA OutputDebugStringW",
        1,
        |_, _| Some(0),
    ),
];
