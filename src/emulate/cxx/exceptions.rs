//! Throwing and catching, by the Itanium C++ ABI. The program knows an exception by the address of its object.

use super::unwind::{Frame, Tables};
use super::{object, types};
use crate::emulate::libc::{Format, Varargs, formatted};
use crate::emulate::{Guest, Process, Row};
use crate::handlers;
use crate::x86::Slot;
use rustc_hash::FxHashMap;
use std::rc::Rc;

const DEEPEST: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Thrown {
    class: u64,
    destructor: u64,
    /// What its handler is given: a part of the object, or the pointer that was thrown.
    adjusted: u64,
    /// How many handlers are running for it.
    handlers: u32,
    is_in_flight: bool,
}

#[derive(Clone, Default)]
pub struct Exceptions {
    tables: Option<Rc<Tables>>,
    thrown: FxHashMap<u64, Thrown>,
    /// Those whose handlers are running, the innermost last.
    caught: Vec<u64>,
    on_terminate: u64,
}

macro_rules! rows {
    ($($name:literal $class:literal)*; $($plain:literal $plain_class:literal)*; $($other:expr,)*) => {
        &[
            $(($name, 1, |process, [format, ..]| throw_formatted(process, $class, format)),)*
            $(($plain, 0, |process, _| throw_standard(process, $plain_class, b"")),)*
            $($other,)*
        ]
    };
}

pub const FUNCTIONS: &[Row] = rows![
    "__throw_logic_error" "St11logic_error" "__throw_domain_error" "St12domain_error"
    "__throw_invalid_argument" "St16invalid_argument" "__throw_length_error" "St12length_error"
    "__throw_out_of_range __throw_out_of_range_fmt" "St12out_of_range" "__throw_runtime_error" "St13runtime_error"
    "__throw_range_error" "St11range_error" "__throw_overflow_error" "St14overflow_error";
    "__throw_bad_alloc" "St9bad_alloc" "__throw_bad_cast __cxa_bad_cast" "St8bad_cast" "__cxa_bad_typeid" "St10bad_typeid"
    "__throw_bad_array_new_length __cxa_throw_bad_array_new_length" "St20bad_array_new_length"
    "__throw_bad_function_call" "St17bad_function_call";
    ("__cxa_allocate_exception", 1, |process, [size, ..]| process.allocate(size)),
    ("__cxa_free_exception", 1, |process, [exception, ..]| process.free(exception).map(|()| 0)),
    ("__cxa_throw", 3, |process, [exception, class, destructor, ..]| throw(process, exception, class, destructor)),
    ("__cxa_rethrow", 0, |process, _| match process.cxx.exceptions.caught.last() {
        Some(&exception) => raise(process, exception),
        None => terminate(process, "the program rethrew no exception"),
    }),
    ("_Unwind_Resume", 1, |process, [exception, ..]| {
        let landing = find_landing(process, exception, false)??;
        land(process, exception, landing)
    }),
    ("__cxa_get_exception_ptr", 1, |process, [exception, ..]| Some(process.cxx.exceptions.thrown.get(&exception)?.adjusted)),
    ("__cxa_begin_catch", 1, |process, [exception, ..]| {
        let Exceptions { thrown, caught, .. } = &mut process.cxx.exceptions;
        let thrown = thrown.get_mut(&exception)?;
        (thrown.handlers, thrown.is_in_flight) = (thrown.handlers + 1, false);
        caught.push(exception);
        Some(thrown.adjusted)
    }),
    ("__cxa_end_catch", 0, |process, _| {
        let exception = process.cxx.exceptions.caught.pop()?;
        let thrown = process.cxx.exceptions.thrown.get_mut(&exception)?;
        thrown.handlers -= 1;
        if thrown.handlers > 0 || thrown.is_in_flight {
            return Some(0);
        }
        let destructor = process.cxx.exceptions.thrown.remove(&exception)?.destructor;
        let calls = (destructor != 0).then(|| (destructor, vec![exception]));
        process.call_each(calls.into_iter().collect(), Box::new(move |process, _| process.free(exception).map(|()| 0)))
    }),
    ("__cxa_current_exception_type", 0, |process, _| {
        let Exceptions { thrown, caught, .. } = &process.cxx.exceptions;
        Some(caught.last().and_then(|exception| thrown.get(exception)).map_or(0, |thrown| thrown.class))
    }),
    ("uncaught_exception uncaught_exceptions", 0, |process, _| {
        Some(process.cxx.exceptions.thrown.values().filter(|thrown| thrown.is_in_flight).count() as u64)
    }),
    ("set_terminate", 0, |process, [handler, ..]| Some(std::mem::replace(&mut process.cxx.exceptions.on_terminate, handler))),
    ("terminate __cxa_call_terminate __cxa_call_unexpected __cxa_pure_virtual __glibcxx_assert_fail", 0, |process, _| {
        terminate(process, "the program called std::terminate")
    }),
];

fn terminate(process: &mut Process, cause: &str) -> Option<u64> {
    let (handler, cause) = (process.cxx.exceptions.on_terminate, cause.to_owned());
    let calls = (handler != 0).then(|| (handler, Vec::new()));
    process.call_each(calls.into_iter().collect(), Box::new(move |process, _| process.abort(&cause)))
}

fn throw_formatted(process: &mut Process, class: &str, format: u64) -> Option<u64> {
    let message = formatted(process, Format::Narrow(format), Varargs::from(1))?;
    throw_standard(process, class, &message)
}

/// Ends a model by throwing one of the library's own classes, named as it is mangled.
pub fn throw_standard(process: &mut Process, class: &str, message: &[u8]) -> Option<u64> {
    let (exception, description) = (process.allocate(4 * process.word())?, object(process, &format!("_ZTI{class}"))?);
    types::construct(process, exception, class, message)?;
    throw(process, exception, description, 0)
}

fn throw(process: &mut Process, exception: u64, class: u64, destructor: u64) -> Option<u64> {
    let thrown = Thrown { class, destructor, adjusted: exception, handlers: 0, is_in_flight: true };
    process.cxx.exceptions.thrown.insert(exception, thrown);
    raise(process, exception)
}

fn raise(process: &mut Process, exception: u64) -> Option<u64> {
    let thrown = process.cxx.exceptions.thrown.get_mut(&exception)?;
    thrown.is_in_flight = true;
    let class = thrown.class;
    // No destructor runs unless something catches it.
    if find_landing(process, exception, true)?.is_none() {
        let name = String::from_utf8_lossy(&types::name_of(process, class)?).into_owned();
        return terminate(
            process,
            &format!("nothing catches an exception of type {}", super::signature::class_key(&name)),
        );
    }
    let landing = find_landing(process, exception, false)??;
    land(process, exception, landing)
}

/// Code that catches an exception, or that cleans up and passes it on.
struct Landing {
    /// Its return address is that of the code.
    frame: Frame,
    /// Which of its handlers to run, or zero for none.
    selector: u64,
}

fn land(process: &mut Process, exception: u64, Landing { frame, selector }: Landing) -> Option<u64> {
    let registers = frame.registers.into_iter().take(if process.word() == 8 { 16 } else { 8 });
    (0..).zip(registers).for_each(|(number, bits)| process.emulator.set(Slot::gpr(number), bits));
    process.emulator.set(Slot::AX, exception);
    process.emulator.set(Slot::DX, selector);
    process.divert(frame.return_address)
}

/// The nearest one above the model now running.
fn find_landing(process: &mut Process, exception: u64, must_catch: bool) -> Option<Option<Landing>> {
    if process.cxx.exceptions.tables.is_none() {
        process.cxx.exceptions.tables = Some(Rc::new(Tables::of(process)?));
    }
    let (tables, cpu) = (process.cxx.exceptions.tables.clone()?, process.emulator.cpu.clone());
    let mut frame = Frame::of_caller(process, &cpu)?;
    for _ in 0..DEEPEST {
        if let Some(cpu) = process.suspended_at(frame.return_address).cloned() {
            frame = Frame::of_caller(process, &cpu)?;
            continue;
        }
        let Some(described) = tables.describe(process, &frame) else { break };
        if let Some(address) = described.handlers {
            let (image, call) = (process.memory().image(), frame.return_address.wrapping_sub(1));
            let Some(site) = handlers::Landing::of(image, described.function, address, call) else { break };
            let selector = choose(process, &site, exception)?;
            if let Some(selector) = selector.filter(|&selector| selector != 0 || !must_catch) {
                frame.registers[Slot::SP.index()] += described.argument_bytes;
                return Some(Some(Landing { frame: Frame { return_address: site.pad, ..frame }, selector }));
            }
        }
        let Some(caller) = described.caller else { break };
        frame = caller;
    }
    Some(None)
}

/// The first clause that takes the exception, or zero if there is only cleaning up to do.
fn choose(process: &mut Process, landing: &handlers::Landing, exception: u64) -> Option<Option<u64>> {
    for clause in &landing.clauses {
        if catches(process, exception, clause.caught)? {
            return Some(Some(clause.selector));
        }
    }
    Some(landing.cleans_up.then_some(0))
}

/// If a handler for this type takes the exception, notes what the handler is to be given.
fn catches(process: &mut Process, exception: u64, wanted: u64) -> Option<bool> {
    let class = process.cxx.exceptions.thrown.get(&exception)?.class;
    let name = types::name_of(process, class)?;
    let adjusted = match (wanted, name.strip_prefix(b"P")) {
        (0, _) => Some(exception),
        (_, None) => types::part_of_type(process, (class, exception), wanted)?,
        (_, Some(target)) => {
            let (pointer, wanted_name) = (process.load_word(exception)?, types::name_of(process, wanted)?);
            let is_class = |name: &[u8]| name.iter().any(u8::is_ascii_digit);
            match wanted_name.strip_prefix(b"P") {
                Some(own)
                    if own == target
                        || own.strip_prefix(b"K") == Some(target)
                        || own.ends_with(b"v") && own.len() <= 2 =>
                {
                    Some(pointer)
                }
                Some(own) if is_class(own) && is_class(target) => {
                    let (whole, wanted) = ((process.field(class, 3)?, pointer), process.field(wanted, 3)?);
                    types::part_of_type(process, whole, wanted)?
                }
                _ => None,
            }
        }
    };
    let thrown = process.cxx.exceptions.thrown.get_mut(&exception)?;
    thrown.adjusted = adjusted.unwrap_or(thrown.adjusted);
    Some(adjusted.is_some())
}
