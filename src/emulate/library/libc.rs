//! The C library's functions on the process itself: how it starts, its signals, and its view of the system.

use super::{PROCESS_ID, Random, Row, UNIX_TIME};
use crate::emulate::process::Continuation;
use crate::emulate::{PAGE_SIZE, Process};
use crate::types::System;

const SIGNAL_DEFAULT: u64 = 0;
const SIGNAL_IGNORED: u64 = 1;
const SIGNAL_COUNT: u64 = 65;

/// These change nothing that a single-threaded program can see, and report success.
const NO_EFFECT: &str = "atexit __cxa_atexit _onexit _crt_atexit __cxa_finalize __cxa_guard_abort mprotect munmap \
    madvise sched_setaffinity sched_yield fflush setvbuf setbuf sleep usleep nanosleep alarm sigemptyset sigaddset sigprocmask pthread_mutex_init \
    pthread_mutex_lock pthread_mutex_unlock pthread_mutex_destroy _ZNSt8ios_base4InitC1Ev _lock _unlock \
    __set_app_type _set_app_type __setusermatherr _configure_narrow_argv _initialize_narrow_environment \
    _initialize_onexit_table _configthreadlocale _set_fmode _set_new_mode _controlfp _controlfp_s \
    _set_invalid_parameter_handler";

pub const FUNCTIONS: &[Row] = &[
    ("__libc_start_main", 4, |process, [main, _, _, init, ..]| {
        let arguments = process.main_arguments()?;
        process.library.continuations.push(Continuation::End);
        process.schedule([(main, arguments.clone())].into_iter());
        // An older program brings its own function to run the initialisers.
        if init == 0 {
            process.schedule_initialisers(&arguments);
        } else {
            process.library.has_run_initialisers = true;
            process.schedule([(init, arguments)].into_iter());
        }
        Some(0)
    }),
    ("_initterm _initterm_e", 2, |process, [start, end, ..]| {
        let slots = (start..end).step_by(process.word() as usize);
        let functions: Vec<u64> = slots.map(|slot| process.load_word(slot)).collect::<Option<_>>()?;
        process.emulator.steps += functions.len() as u64;
        process
            .schedule(functions.into_iter().filter(|&function| function != 0).map(|function| (function, Vec::new())));
        Some(0)
    }),
    ("__getmainargs", 3, |process, [count, arguments, environment, ..]| {
        let given = process.main_arguments()?;
        process.memory().store(count, 4, given[0])?;
        process.store_word(arguments, given[1])?;
        process.store_word(environment, given[2]).map(|()| 0)
    }),
    ("__p___argc _NSGetArgc", 0, |process, _| Some(process.library.program_arguments)),
    ("__p___argv _NSGetArgv", 0, |process, _| Some(process.library.program_arguments + process.word())),
    ("_get_initial_narrow_environment", 0, |process, _| Some(process.main_arguments()?[2])),
    ("__p__fmode __p__commode", 0, |process, _| process.allocate(4)),
    ("__errno_location _errno __error", 0, |process, _| {
        process.library.error_number = process.library.error_number.or_else(|| process.allocate(4));
        process.library.error_number
    }),
    ("__cxa_guard_acquire", 1, |process, [guard, ..]| Some((process.memory().load(guard, 1)? == 0).into())),
    ("__cxa_guard_release", 1, |process, [guard, ..]| process.memory().store(guard, 1, 1).map(|()| 0)),
    ("signal bsd_signal sysv_signal __sysv_signal", 2, |process, [signal, handler, ..]| {
        Some(process.library.signal_handlers.insert(signal % SIGNAL_COUNT, handler).unwrap_or(SIGNAL_DEFAULT))
    }),
    ("raise", 1, |process, [signal, ..]| {
        let signal = u64::from(signal as u32);
        match *process.library.signal_handlers.get(&signal)? {
            SIGNAL_DEFAULT => return None,
            SIGNAL_IGNORED => {}
            handler => process.schedule([(handler, vec![signal])].into_iter()),
        }
        Some(0)
    }),
    ("mmap mmap64", 4, |process, [address, size, _, flags, ..]| process.map_anonymous(address, size, flags)),
    ("sched_getaffinity", 3, |process, [_, size, processors, ..]| {
        process.fill(processors, 0, size)?;
        process.memory().store(processors, 1, 1).map(|()| 0)
    }),
    ("getpagesize", 0, |_, _| Some(PAGE_SIZE as u64)),
    ("sysconf", 1, |process, [name, ..]| {
        let page_size = if process.abi.system == System::Darwin { 29 } else { 30 };
        (name as u32 == page_size).then_some(PAGE_SIZE as u64)
    }),
    ("rand", 0, |process, _| Some(process.library.random.next(process.abi.system))),
    ("random", 0, |process, _| {
        (process.abi.system == System::Linux).then(|| process.library.random.next(System::Linux))
    }),
    ("srand srandom", 1, |process, [seed, ..]| {
        process.library.random = Random::seeded(seed as u32);
        Some(0)
    }),
    ("time _time32", 1, |process, [result, ..]| process.give(result, process.abi.bits / 8, UNIX_TIME)),
    ("_time64", 1, |process, [result, ..]| process.give(result, 8, UNIX_TIME)),
    ("gettimeofday", 1, |process, [result, ..]| process.give_time(result)),
    ("clock_gettime", 2, |process, [_, result, ..]| process.give_time(result)),
    ("getpid _getpid getuid geteuid", 0, |_, _| Some(PROCESS_ID)),
    ("getenv secure_getenv clock", 0, |_, _| Some(0)),
    // Output goes nowhere, and its length is not worked out.
    ("printf fprintf vprintf vfprintf __printf_chk __fprintf_chk puts fputs perror", 0, |_, _| Some(1)),
    ("putchar putc fputc", 1, |_, [character, ..]| Some(character & 0xff)),
    ("fwrite write", 3, |_, [_, _, count, ..]| Some(count)),
    (NO_EFFECT, 0, |_, _| Some(0)),
];

impl Process {
    /// Puts the command line on the heap, and gives `argc`, `argv` and `envp`.
    pub fn set_program_arguments(&mut self, arguments: &[&str]) -> Option<Vec<u64>> {
        let (word, count) = (self.word(), arguments.len() as u64);
        // Both lists end with a null, and the environment is empty.
        let (summary, list) = (self.allocate(4 * word)?, self.allocate((count + 2) * word)?);
        for (index, argument) in (0..).zip(arguments) {
            let text = self.allocate_string(argument.as_bytes())?;
            self.store_word(list + index * word, text)?;
        }
        let line = self.allocate_string(arguments.join(" ").as_bytes())?;
        for (index, value) in (0..).zip([count, list, list + (count + 1) * word, line]) {
            self.store_word(summary + index * word, value)?;
        }
        self.library.program_arguments = summary;
        self.main_arguments()
    }

    fn main_arguments(&mut self) -> Option<Vec<u64>> {
        let summary = Some(self.library.program_arguments).filter(|&summary| summary != 0)?;
        (0..3).map(|index| self.load_word(summary + index * self.word())).collect()
    }

    /// Says whether that was still to do.
    pub fn schedule_initialisers(&mut self, arguments: &[u64]) -> bool {
        let is_first = !std::mem::replace(&mut self.library.has_run_initialisers, true);
        if is_first {
            let functions = self.memory().image().initialisers().to_vec();
            self.schedule(functions.into_iter().map(|function| (function, arguments.to_vec())));
        }
        is_first
    }

    /// Gives `value`, and stores it too unless `result` is null.
    pub(super) fn give(&mut self, result: u64, bytes: u8, value: u64) -> Option<u64> {
        if result != 0 {
            self.memory().store(result, bytes, value)?;
        }
        Some(value)
    }

    fn give_time(&mut self, result: u64) -> Option<u64> {
        self.store_word(result, UNIX_TIME)?;
        self.store_word(result + self.word(), 0).map(|()| 0)
    }

    /// There are no files to map.
    pub(super) fn map_anonymous(&mut self, address: u64, size: u64, flags: u64) -> Option<u64> {
        const FIXED: u64 = 0x10;
        let anonymous = if self.abi.system == System::Darwin { 0x1000 } else { 0x20 };
        match (flags & anonymous, flags & FIXED) {
            (0, _) => None,
            (_, 0) => self.allocate_pages(size),
            _ => self.fill(address, 0, size),
        }
    }
}
