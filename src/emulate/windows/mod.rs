//! Win32 functions. All are `__stdcall`, so each row's number of arguments must be exact.

use super::{Guest, Halt, Model, PROCESS_ID, Process, Row, UNIX_TIME};
use crate::Invocation;

/// A `FILETIME` counts 100 ns from 1601.
const FILE_TIME: u64 = (UNIX_TIME + 11_644_473_600) * 10_000_000;
const PAGE_EXECUTE_READWRITE: u64 = 0x40;
const MOVEABLE: u64 = 2;

const DLL_PROCESS_ATTACH: u64 = 1;

#[derive(Default)]
pub struct State {}

/// Sets going what the system's loader would: the TLS callbacks, then the entry point.
pub fn start(process: &mut Process, _: &Invocation) -> Option<()> {
    let image = process.memory().image().clone();
    let functions = image.initialisers().iter().copied().chain(image.entry());
    let calls = functions.map(|function| (function, vec![image.base(), DLL_PROCESS_ATTACH, 0])).collect();
    process.begin_with(|process| process.call_each(calls, Box::new(|_, result| Some(result))))
}

/// Asked before the C library is.
pub fn model(name: &str) -> Option<Model> {
    Model::in_process(&[FUNCTIONS], name).map(Model::popping)
}

/// Hands a fault to the program, if it has a handler.
pub fn deliver(_: &mut Process, _: &Halt) -> Option<()> {
    None
}

/// The result of a `syscall` with this number and arguments, if it has a model.
pub fn system_call(_: &mut Process, _: &[u64]) -> Option<u64> {
    None
}

const FUNCTIONS: &[Row] = &[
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
    ("GetCommandLineA", 0, |process, _| process.field(process.libc.program_arguments, 3)),
    ("ExitProcess", 1, |process, [status, ..]| process.end(super::Outcome::Exited(status as u32))),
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
