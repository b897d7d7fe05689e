//! How a C program begins and ends.

use crate::Invocation;
use crate::emulate::linux::signals::{self, ABORT};
use crate::emulate::{Guest, Outcome, PROCESS_ID, Process, Row, Static};

/// What the C library remembers outside the program's memory.
#[derive(Clone, Default)]
pub struct State {
    /// The address of `argc`, `argv` and `envp` in three words, then the command line.
    pub program_arguments: u64,
    /// Functions and their arguments. The last runs first.
    pub at_exit: Vec<(u64, Vec<u64>)>,
    /// That of the program's file.
    pub name: String,
    /// In nanoseconds.
    pub(super) slept: u64,
    /// Each letter registered with `printf`, the function that prints it, and the one that describes its arguments.
    pub(super) conversions: Vec<(u8, u64, u64)>,
}

/// These change nothing that a single-threaded program can see, and report success.
const NO_EFFECT: &str = "__cxa_finalize __cxa_guard_abort _lock _unlock __set_app_type _set_app_type __setusermatherr \
    _configure_narrow_argv _initialize_narrow_environment _initialize_onexit_table _configthreadlocale _set_fmode \
    _set_new_mode _controlfp _controlfp_s _set_invalid_parameter_handler getenv textdomain bindtextdomain";

pub const FUNCTIONS: &[Row] = &[
    ("exit", 1, |process, [status, ..]| process.exit(status as u32)),
    ("_exit _Exit quick_exit", 1, |process, [status, ..]| process.end(Outcome::Exited(status as u32))),
    ("abort", 0, |process, _| process.abort("the program called abort")),
    ("__stack_chk_fail __stack_chk_fail_local", 0, |process, _| {
        process.abort("the program overran a buffer on its stack")
    }),
    ("__assert_fail __assert_rtn _assert _wassert", 1, |process, _| process.abort("an assertion failed")),
    ("atexit _crt_atexit", 1, |process, [function, ..]| process.at_exit(function, Vec::new()).map(|()| 0)),
    ("_onexit", 1, |process, [function, ..]| process.at_exit(function, Vec::new()).map(|()| function)),
    ("__cxa_atexit __cxa_thread_atexit __cxa_thread_atexit_impl", 2, |process, [function, argument, ..]| {
        process.at_exit(function, vec![argument]).map(|()| 0)
    }),
    ("_initterm _initterm_e", 2, |process, [start, end, ..]| {
        let slots = (start..end).step_by(process.word() as usize);
        let functions: Vec<u64> = slots.map(|slot| process.load_word(slot)).collect::<Option<_>>()?;
        let calls = functions.into_iter().filter(|&function| function != 0).map(|function| (function, Vec::new()));
        process.call_each(calls.collect(), Box::new(|_, _| Some(0)))
    }),
    ("__getmainargs", 3, |process, [count, arguments, environment, ..]| {
        let given = process.main_arguments()?;
        process.store(count, 4, given[0])?;
        process.store_word(arguments, given[1])?;
        process.store_word(environment, given[2]).map(|()| 0)
    }),
    ("__p___argc _NSGetArgc", 0, |process, _| Some(process.libc.program_arguments)),
    ("__p___argv _NSGetArgv", 0, |process, _| Some(process.libc.program_arguments + process.word())),
    ("_get_initial_narrow_environment", 0, |process, _| Some(process.main_arguments()?[2])),
    ("__p__fmode __p__commode", 0, |process, _| process.allocate(4)),
    ("__errno_location _errno __error", 0, |process, _| Some(process.address_of(Static::ErrorNumber))),
    ("__cxa_guard_acquire", 1, |process, [guard, ..]| Some((process.load(guard, 1)? == 0).into())),
    ("__cxa_guard_release", 1, |process, [guard, ..]| process.store(guard, 1, 1).map(|()| 0)),
    ("getpid _getpid", 0, |_, _| Some(PROCESS_ID)),
    ("setlocale", 0, |process, _| process.put_string(process.address_of(Static::Scratch), b"C")),
    ("gettext", 1, |_, [text, ..]| Some(text)),
    (NO_EFFECT, 0, |_, _| Some(0)),
];

/// Puts the command line on the heap.
pub fn start(process: &mut Process, invocation: &Invocation) -> Option<()> {
    let name = format!("./{}", invocation.name);
    let arguments: Vec<&[u8]> =
        [name.as_bytes()].into_iter().chain(invocation.argv.iter().map(Vec::as_slice)).collect();
    let (word, count) = (process.word(), arguments.len() as u64);
    // Both lists end with a null, and the environment is empty.
    let (summary, list) = (process.allocate(4 * word)?, process.allocate((count + 2) * word)?);
    for (index, argument) in (0..).zip(&arguments) {
        let text = process.allocate_string(argument)?;
        process.set_field(list, index, text)?;
    }
    let line = process.allocate_string(&arguments.join(&b' '))?;
    (process.libc.program_arguments, process.libc.name) = (summary, invocation.name.clone());
    super::ctype::tables(process)?;
    process.store_words(summary, &[count, list, list + (count + 1) * word, line])
}

impl Process {
    /// `argc`, `argv` and `envp`.
    pub fn main_arguments(&mut self) -> Option<Vec<u64>> {
        let summary = Some(self.libc.program_arguments).filter(|&summary| summary != 0)?;
        (0..3).map(|index| self.field(summary, index)).collect()
    }

    pub fn at_exit(&mut self, function: u64, arguments: Vec<u64>) -> Option<()> {
        const MOST: usize = 1 << 16;
        (self.libc.at_exit.len() < MOST).then(|| self.libc.at_exit.push((function, arguments)))
    }

    /// Ends a model as C's `exit` does: runs what was registered, and flushes the streams.
    pub fn exit(&mut self, status: u32) -> Option<u64> {
        if let Some((function, arguments)) = self.libc.at_exit.pop() {
            return self.call_then(function, &arguments, Box::new(move |process, _| process.exit(status)));
        }
        self.flush_all();
        self.end(Outcome::Exited(status))
    }

    pub fn abort(&mut self, cause: &str) -> Option<u64> {
        let killed = Outcome::Killed { signal: ABORT, cause: cause.to_owned() };
        signals::raise(self, ABORT, Box::new(|process, _| process.end(killed)))
    }
}
