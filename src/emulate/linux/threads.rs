//! POSIX threads, one at a time: a new thread runs to its end before its creator goes on. One that would have to
//! wait for another fails the run.

use crate::emulate::{Guest, Process, Row};

const MAIN_THREAD: u64 = 1;
const MOST_KEYS: usize = 1024;

#[derive(Clone, Default)]
pub struct Threads {
    /// Of those that have been created, in order.
    results: Vec<u64>,
    /// The present thread's value for each key.
    values: Vec<u64>,
}

const NO_EFFECT: &str = "pthread_mutex_init pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock \
    pthread_mutex_destroy pthread_mutexattr_init pthread_mutexattr_settype pthread_mutexattr_destroy pthread_rwlock_init \
    pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock pthread_rwlock_destroy pthread_spin_init \
    pthread_spin_lock pthread_spin_unlock pthread_cond_init pthread_cond_signal pthread_cond_broadcast \
    pthread_cond_destroy pthread_attr_init pthread_attr_setstacksize pthread_attr_setdetachstate pthread_attr_destroy \
    pthread_condattr_init pthread_condattr_setclock pthread_condattr_destroy \
    pthread_detach pthread_key_delete pthread_atfork __register_atfork sem_destroy";

pub const FUNCTIONS: &[Row] = &[
    (NO_EFFECT, 0, |_, _| Some(0)),
    ("pthread_self", 0, |_, _| Some(MAIN_THREAD)),
    ("pthread_equal", 2, |_, [a, b, ..]| Some((a == b).into())),
    ("pthread_create", 4, |process, [thread, _, function, argument, ..]| {
        if process.memory().image().thread_template().is_some() {
            return process.fail("the program has thread-local variables and starts a thread, which has no model");
        }
        let threads = &mut process.linux.threads;
        let (index, fresh) = (threads.results.len(), vec![0; threads.values.len()]);
        let values = std::mem::replace(&mut threads.values, fresh);
        threads.results.push(0);
        process.store_word(thread, MAIN_THREAD + 1 + index as u64)?;
        let then = move |process: &mut Process, result| {
            process.linux.threads.results[index] = result;
            process.linux.threads.values[..values.len()].copy_from_slice(&values);
            Some(0)
        };
        process.call_then(function, &[argument], Box::new(then))
    }),
    ("pthread_join", 2, |process, [thread, to, ..]| {
        let result = *process.linux.threads.results.get(usize::try_from(thread.checked_sub(MAIN_THREAD + 1)?).ok()?)?;
        process.give(to, process.abi.bits / 8, result).map(|_| 0)
    }),
    ("pthread_once", 2, |process, [flag, function, ..]| {
        if process.load(flag, 4)? != 0 {
            return Some(0);
        }
        process.call_then(function, &[], Box::new(move |process, _| process.store(flag, 4, 2).map(|()| 0)))
    }),
    ("pthread_key_create __pthread_key_create", 1, |process, [key, ..]| {
        let count = Some(process.linux.threads.values.len()).filter(|&count| count < MOST_KEYS)?;
        process.linux.threads.values.push(0);
        process.store(key, 4, count as u64).map(|()| 0)
    }),
    ("pthread_getspecific", 1, |process, [key, ..]| process.linux.threads.values.get(key as u32 as usize).copied()),
    ("pthread_setspecific", 2, |process, [key, value, ..]| {
        *process.linux.threads.values.get_mut(key as u32 as usize)? = value;
        Some(0)
    }),
    ("sem_init", 3, |process, [semaphore, _, count, ..]| process.store(semaphore, 4, count).map(|()| 0)),
    ("sem_post", 1, |process, [semaphore, ..]| {
        let count = process.load(semaphore, 4)?;
        process.store(semaphore, 4, count + 1).map(|()| 0)
    }),
    ("sem_wait", 1, |process, [semaphore, ..]| match process.load(semaphore, 4)? {
        0 => process.fail("a thread waits for another, which has no model"),
        count => process.store(semaphore, 4, count - 1).map(|()| 0),
    }),
];
