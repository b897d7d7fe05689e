//! Threads, and what they wait for. One runs at a time, until it waits, so every run takes the same course.
//!
//! A thread that must wait stays at the entry of the function that it called, and makes the call again at its next turn.

use super::calls::{one, zero};
use super::pages::{self, Kind};
use super::{Row, errors};
use crate::emulate::{Guest, Outcome, PROCESS_ID, Process};
use crate::x86::{Cpu, Slot};

const STACK_SIZE: u64 = 1 << 20;
const BLOCK_SIZE: u64 = 0x2000;
const MOST_THREADS: usize = 256;
const MOST_OBJECTS: usize = 1 << 20;
/// The handles of files lie below.
const FIRST_OBJECT: u64 = 0x2000;
const FOREVER: u64 = 0xffff_ffff;
const TIMED_OUT: u64 = 0x102;
const STILL_ACTIVE: u64 = 259;
const SUSPENDED: u64 = 4;
const LOCAL_SLOTS: u64 = 64;

#[derive(Clone)]
pub struct Thread {
    cpu: Cpu,
    pc: u64,
    exit_code: Option<u64>,
    suspensions: u64,
    /// When its present wait ends, in milliseconds.
    deadline: Option<u64>,
}

impl Thread {
    pub fn first(cpu: Cpu) -> Thread {
        Thread { cpu, pc: 0, exit_code: None, suspensions: 0, deadline: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Object {
    /// An event or a semaphore. A wait takes one from the count, unless it is reset by hand.
    Signal {
        count: u64,
        is_manual: bool,
    },
    Thread(usize),
    /// A section: a view of `descriptor`'s file, or else of zeros.
    Mapping {
        descriptor: Option<u64>,
        size: u64,
        is_image: bool,
    },
    /// A list of this process's threads or modules, and how far it has been read.
    Snapshot(usize),
    /// A mutex, token or the like, which nobody waits long for.
    Other,
}

pub fn id_of(index: usize) -> u64 {
    PROCESS_ID + 4 * (index as u64 + 1)
}

pub const FUNCTIONS: &[Row] = &[
    ("GetCurrentThread", "", |_, _| Some(u64::MAX - 1)),
    ("GetCurrentThreadId", "", |process, _| Some(id_of(process.windows.current))),
    ("CreateThread", "ppppdp", |process, [_, _, function, argument, flags, id, ..]| {
        process.create_thread(function, argument, flags, id)
    }),
    ("ExitThread RtlExitUserThread", "d", |process, [code, ..]| process.exit_thread(code)),
    ("BaseThreadReturn", "", |process, _| match process.windows.current {
        0 if process.windows.is_library => process.end(Outcome::Returned),
        0 => {
            process.flush_all();
            process.end(Outcome::Exited(process.emulator.get(Slot::AX) as u32))
        }
        _ => process.exit_thread(process.emulator.get(Slot::AX)),
    }),
    ("TerminateThread", "pd", |process, [thread, code, ..]| match process.thread_index(thread) {
        Some(index) if index == process.windows.current => process.exit_thread(code),
        index => Some(index.map(|index| process.windows.threads[index].exit_code = Some(code)).is_some().into()),
    }),
    ("GetExitCodeThread", "pp", |process, [thread, result, ..]| {
        let index = process.thread_index(thread)?;
        process.put_fields(result, "d", &[process.windows.threads[index].exit_code.unwrap_or(STILL_ACTIVE)])
    }),
    ("OpenThread", "ddd", |process, [_, _, id, ..]| {
        match (0..process.windows.threads.len()).find(|&it| id_of(it) == id) {
            Some(index) => process.new_object(Object::Thread(index)),
            None => process.set_error(errors::INVALID_PARAMETER, 0),
        }
    }),
    ("SuspendThread", "p", |process, [thread, ..]| process.change_suspensions(thread, 1)),
    ("ResumeThread", "p", |process, [thread, ..]| process.change_suspensions(thread, -1)),
    ("GetThreadContext", "pp", |process, [thread, record, ..]| process.get_thread_context(thread, record)),
    ("NtGetContextThread", "pp", |process, [thread, record, ..]| process.get_thread_context(thread, record).map(|_| 0)),
    ("SetThreadContext", "pp", |process, [thread, record, ..]| process.set_thread_context(thread, record)),
    ("NtSetContextThread", "pp", |process, [thread, record, ..]| process.set_thread_context(thread, record).map(|_| 0)),
    ("GetThreadPriority", "p", zero),
    ("SetThreadStackGuarantee", "p", one),
    ("SetThreadPriority SetThreadAffinityMask SetProcessAffinityMask SetPriorityClass", "pp", one),
    ("Sleep", "d", |process, [time, ..]| process.wait(&[], false, time)),
    ("SleepEx", "dd", |process, [time, ..]| process.wait(&[], false, time).map(|_| 0)),
    ("SwitchToThread NtYieldExecution", "", |process, _| process.wait(&[], false, 0).map(|_| 0)),
    ("NtDelayExecution", "bp", |process, [_, interval, ..]| {
        let time = process.load(interval, 8)?.wrapping_neg() / 10_000;
        process.wait(&[], false, time.min(FOREVER)).map(|_| 0)
    }),
    ("WaitForSingleObject", "pd", |process, [handle, time, ..]| process.wait(&[handle], false, time)),
    ("WaitForSingleObjectEx", "pdd", |process, [handle, time, ..]| process.wait(&[handle], false, time)),
    ("WaitForMultipleObjects", "dpdd", |process, [count, list, wants_all, time, ..]| {
        let handles = process.get_words(list, count.min(64))?;
        process.wait(&handles, wants_all != 0, time)
    }),
    ("CreateEvent*", "pddp", |process, [_, is_manual, is_set, ..]| {
        process.new_object(Object::Signal { count: (is_set != 0).into(), is_manual: is_manual != 0 })
    }),
    ("CreateSemaphore*", "pddp", |process, [_, count, ..]| {
        process.new_object(Object::Signal { count, is_manual: false })
    }),
    ("CreateMutex*", "pdp", |process, _| process.new_object(Object::Other)),
    ("OpenMutex* OpenEvent* OpenSemaphore* OpenFileMapping*", "ddp", |process, _| {
        process.set_error(errors::FILE_NOT_FOUND, 0)
    }),
    ("ReleaseMutex", "p", one),
    ("SetEvent", "p", |process, [event, ..]| process.change_signal(event, &|_| 1)),
    ("ResetEvent", "p", |process, [event, ..]| process.change_signal(event, &|_| 0)),
    ("ReleaseSemaphore", "pdp", |process, [handle, more, ..]| process.change_signal(handle, &|count| count + more)),
    // A critical section keeps its depth and its owner in its third and fourth fields.
    ("InitializeCriticalSection RtlInitializeCriticalSection", "p", |process, [at, ..]| {
        process.clear_section(at).map(|_| 0)
    }),
    ("InitializeCriticalSectionAndSpinCount", "pd", |process, [at, ..]| process.clear_section(at)),
    ("InitializeCriticalSectionEx", "pdd", |process, [at, ..]| process.clear_section(at)),
    ("EnterCriticalSection RtlEnterCriticalSection", "p", |process, [at, ..]| match process.enter_section(at)? {
        0 => process.yield_turn(),
        _ => Some(0),
    }),
    ("TryEnterCriticalSection RtlTryEnterCriticalSection", "p", |process, [at, ..]| process.enter_section(at)),
    ("LeaveCriticalSection RtlLeaveCriticalSection", "p", |process, [at, ..]| {
        let [debug, lock, depth, owner] = process.get_fields(at, SECTION)?;
        process
            .put_fields(at, SECTION, &[debug, lock, depth.saturating_sub(1), if depth > 1 { owner } else { 0 }])
            .map(|_| 0)
    }),
    ("DeleteCriticalSection RtlDeleteCriticalSection WakeConditionVariable WakeAllConditionVariable", "p", zero),
    ("InitializeSRWLock InitializeConditionVariable InitOnceInitialize", "p", |process, [at, ..]| {
        process.put_fields(at, "p", &[])
    }),
    ("AcquireSRWLockExclusive AcquireSRWLockShared", "p", |process, [lock, ..]| match process.load_word(lock)? {
        0 => process.put_fields(lock, "p", &[1]),
        _ if process.windows.threads.len() == 1 => Some(0),
        _ => process.yield_turn(),
    }),
    ("TryAcquireSRWLockExclusive", "p", |process, [lock, ..]| {
        if process.load_word(lock)? == 0 { process.put_fields(lock, "p", &[1]) } else { Some(0) }
    }),
    ("ReleaseSRWLockExclusive ReleaseSRWLockShared", "p", |process, [lock, ..]| process.put_fields(lock, "p", &[])),
    ("InitOnceExecuteOnce", "pppp", |process, [once, function, argument, result, ..]| {
        if process.load_word(once)? != 0 {
            return Some(1);
        }
        process.call_back(function, &[once, argument, result], move |process, is_done| {
            process.store_word(once, 2 * u64::from(is_done as u32 != 0)).map(|()| is_done)
        })
    }),
    ("InitializeSListHead RtlInitializeSListHead", "p", |process, [head, ..]| process.put_fields(head, "pp", &[])),
    ("InterlockedPushEntrySList", "pp", |process, [head, entry, ..]| {
        let first = process.exchange(head, "p", &|_| entry)?;
        process.store_word(entry, first).map(|()| first)
    }),
    ("InterlockedFlushSList", "p", |process, [head, ..]| process.exchange(head, "p", &|_| 0)),
    ("InterlockedIncrement", "p", |process, [at, ..]| process.exchange(at, "d", &|old| old + 1).map(|old| old + 1)),
    ("InterlockedDecrement", "p", |process, [at, ..]| {
        process.exchange(at, "d", &|old| old.wrapping_sub(1)).map(|old| old.wrapping_sub(1))
    }),
    ("InterlockedExchange", "pd", |process, [at, new, ..]| process.exchange(at, "d", &|_| new)),
    ("InterlockedExchangeAdd", "pd", |process, [at, more, ..]| process.exchange(at, "d", &|old| old + more)),
    ("InterlockedCompareExchange", "pdd", |process, [at, new, expected, ..]| {
        process.exchange(at, "d", &|old| if old == expected { new } else { old })
    }),
    ("TlsAlloc", "", |process, _| process.new_slot()),
    ("FlsAlloc", "p", |process, _| process.new_slot()),
    ("TlsFree FlsFree", "d", one),
    ("TlsGetValue FlsGetValue FlsGetValue2 TlsGetValue2", "d", |process, [slot, ..]| match process.local_slot(slot) {
        Some(place) => process.load_word(place).and_then(|value| process.set_error(0, value)),
        None => process.set_error(errors::INVALID_PARAMETER, 0),
    }),
    ("TlsSetValue FlsSetValue", "dp", |process, [slot, value, ..]| match process.local_slot(slot) {
        Some(place) => process.put_fields(place, "p", &[value]),
        None => process.set_error(errors::INVALID_PARAMETER, 0),
    }),
];

const SECTION: &str = "pddp";

impl Process {
    pub(super) fn new_object(&mut self, object: Object) -> Option<u64> {
        let count = Some(self.windows.objects.len()).filter(|&count| count < MOST_OBJECTS)?;
        self.windows.objects.push(object);
        self.set_error(0, FIRST_OBJECT + 4 * count as u64)
    }

    pub(super) fn object(&mut self, handle: u64) -> Option<&mut Object> {
        let offset = handle.checked_sub(FIRST_OBJECT).filter(|offset| offset % 4 == 0)?;
        self.windows.objects.get_mut(usize::try_from(offset / 4).ok()?)
    }

    fn thread_index(&mut self, handle: u64) -> Option<usize> {
        match self.object(handle) {
            Some(&mut Object::Thread(index)) => Some(index),
            _ => Some(self.windows.current).filter(|_| handle as i32 == -2),
        }
    }

    fn new_slot(&mut self) -> Option<u64> {
        self.windows.slots_used += 1;
        Some(if self.windows.slots_used < LOCAL_SLOTS { self.windows.slots_used } else { 0xffff_ffff })
    }

    fn local_slot(&self, slot: u64) -> Option<u64> {
        (slot < LOCAL_SLOTS).then(|| self.thread_block() + self.by_width(0xe10, 0x1480) + slot * self.word())
    }

    /// Gives the old value.
    fn exchange(&mut self, address: u64, shape: &str, change: &dyn Fn(u64) -> u64) -> Option<u64> {
        let [old] = self.get_fields(address, shape)?;
        self.put_fields(address, shape, &[change(old)]).map(|_| old)
    }

    fn clear_section(&mut self, section: u64) -> Option<u64> {
        self.put_fields(section, "pddppp", &[u64::MAX, u64::MAX])
    }

    fn enter_section(&mut self, section: u64) -> Option<u64> {
        let ([debug, lock, depth, owner], id) = (self.get_fields(section, SECTION)?, id_of(self.windows.current));
        let is_taken = (0..self.windows.threads.len()).any(|other| id_of(other) == owner) && owner != id;
        if is_taken { Some(0) } else { self.put_fields(section, SECTION, &[debug, lock, depth + 1, id]) }
    }

    fn change_signal(&mut self, handle: u64, change: &dyn Fn(u64) -> u64) -> Option<u64> {
        let Some(Object::Signal { count, .. }) = self.object(handle) else {
            return self.set_error(errors::INVALID_HANDLE, 0);
        };
        *count = change(*count);
        self.windows.idle_turns = 0;
        Some(1)
    }

    fn change_suspensions(&mut self, handle: u64, change: i64) -> Option<u64> {
        let Some(index) = self.thread_index(handle) else { return self.set_error(errors::INVALID_HANDLE, FOREVER) };
        let count = &mut self.windows.threads[index].suspensions;
        Some(std::mem::replace(count, count.saturating_add_signed(change)))
    }

    fn get_thread_context(&mut self, handle: u64, record: u64) -> Option<u64> {
        let index = self.thread_index(handle)?;
        let Thread { cpu, pc, .. } = &self.windows.threads[index];
        let context = if index == self.windows.current { self.caller() } else { self.context_of(cpu, *pc) };
        self.put_asked_parts(record, &context)
    }

    /// Only the debug registers can be set.
    fn set_thread_context(&mut self, handle: u64, record: u64) -> Option<u64> {
        self.thread_index(handle)?;
        if self.context_parts(record)?.0 {
            return self.fail("it sets the registers of a thread, which has no model");
        }
        self.take_debug_registers(record).map(|()| 1)
    }

    pub(super) fn create_thread(&mut self, function: u64, argument: u64, flags: u64, id: u64) -> Option<u64> {
        let index = Some(self.windows.threads.len()).filter(|&index| index < MOST_THREADS)?;
        let template = self.memory().image().thread_template().cloned();
        let stack = self.allocate_anywhere(STACK_SIZE + BLOCK_SIZE, Kind::Private, pages::READ_WRITE)?;
        let (block, word) = (stack + STACK_SIZE, self.word());
        let (slots, storage) = (self.allocate(word)?, self.allocate(template.as_ref().map_or(0, |it| it.size))?);
        if let Some(template) = template {
            self.copy(storage, template.initial.start, template.initial.end - template.initial.start)?;
        }
        self.store_word(slots, storage)?;
        self.store_words(
            block,
            &[u64::MAX, block, stack, 0, 0, 0, block, 0, 0, 0, 0, slots, self.environment_block()],
        )?;
        self.fill_thread_block(block, index)?;

        let (own, pc) = (self.emulator.cpu.clone(), self.emulator.pc);
        self.emulator.set(self.by_width(Slot::FS_BASE, Slot::GS_BASE), block);
        let context = self.first_frame(function, &[argument], block)?;
        self.install(&context);
        let cpu = std::mem::replace(&mut self.emulator.cpu, own);
        self.emulator.jump(pc);
        let suspensions = (flags & SUSPENDED != 0).into();
        self.windows.threads.push(Thread { pc: function, suspensions, ..Thread::first(cpu) });
        self.put_optional(id, "d", id_of(index))?;
        self.new_object(Object::Thread(index))
    }

    pub(super) fn exit_thread(&mut self, code: u64) -> Option<u64> {
        self.windows.threads[self.windows.current].exit_code = Some(code & 0xffff_ffff);
        if self.windows.threads.iter().all(|thread| thread.exit_code.is_some()) {
            return self.end(Outcome::Exited(code as u32));
        }
        self.windows.idle_turns = 0;
        self.yield_turn()
    }

    fn is_signalled(&mut self, handle: u64) -> bool {
        match self.object(handle).copied() {
            Some(Object::Signal { count, .. }) => count > 0,
            Some(Object::Thread(index)) => self.windows.threads[index].exit_code.is_some(),
            // The handles of this process and this thread are negative.
            _ => handle as i32 >= 0,
        }
    }

    fn wait(&mut self, handles: &[u64], wants_all: bool, time: u64) -> Option<u64> {
        let (now, current) = (self.milliseconds(), self.windows.current);
        let ready: Vec<usize> = (0..handles.len()).filter(|&index| self.is_signalled(handles[index])).collect();
        let needed = if wants_all { handles.len() } else { 1 };
        let deadline = &mut self.windows.threads[current].deadline;
        if ready.len() < needed && deadline.is_none_or(|deadline| now < deadline) {
            deadline.get_or_insert(if time == FOREVER { u64::MAX } else { now + time });
            return self.yield_turn();
        }
        (*deadline, self.windows.idle_turns) = (None, 0);
        let Some(taken) = ready.get(..needed) else { return Some(TIMED_OUT) };
        for &index in taken {
            if let Some(Object::Signal { count, is_manual: false }) = self.object(handles[index]) {
                *count = count.saturating_sub(1);
            }
        }
        Some(taken.first().map_or(0, |&first| first as u64))
    }

    /// Ends a model by letting the next thread run. When all have had two turns in vain, time passes.
    fn yield_turn(&mut self) -> Option<u64> {
        let (now, state) = (self.milliseconds(), &mut self.windows);
        let can_run = |thread: &Thread| thread.exit_code.is_none() && thread.suspensions == 0;
        let (count, current) = (state.threads.len(), state.current);
        let next = (1..=count).map(|step| (current + step) % count).find(|&index| can_run(&state.threads[index]));
        state.idle_turns += 1;
        let mut is_stuck = false;
        if state.idle_turns > 2 * count {
            let deadlines = state.threads.iter().filter(|thread| can_run(thread)).filter_map(|thread| thread.deadline);
            match deadlines.min() {
                None | Some(u64::MAX) => is_stuck = true,
                Some(earliest) => state.time_slept += earliest.saturating_sub(now),
            }
            state.idle_turns = 0;
        }
        let Some(next) = next.filter(|_| !is_stuck) else { return self.fail("every thread waits for another") };
        (state.threads[current].cpu, state.threads[current].pc) = (self.emulator.cpu.clone(), self.emulator.pc);
        (state.current, self.emulator.cpu) = (next, state.threads[next].cpu.clone());
        self.show_time();
        self.divert(self.windows.threads[next].pc)
    }
}
