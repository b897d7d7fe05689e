//! Delivers an exception: to the vectored handlers, then to each frame's handler, then to the filter of last resort.
//!
//! A 32-bit thread lists its frames in a chain from `fs:[0]`. A 64-bit one finds them by unwinding.

use super::context::{AX, Context, SP, TRAP_FLAG};
use super::unwind::{CLEANS_UP, Frame, SEARCHES};
use super::{Row, faults};
use crate::emulate::{Guest, Process};

pub const GUARD_PAGE: u64 = 0x8000_0001;
pub const BREAKPOINT: u64 = 0x8000_0003;
pub const SINGLE_STEP: u64 = 0x8000_0004;
const LONG_JUMP: u64 = 0x8000_0026;
const CONSOLIDATE: u64 = 0x8000_0029;
pub const ACCESS_VIOLATION: u64 = 0xc000_0005;
pub const ILLEGAL_INSTRUCTION: u64 = 0xc000_001d;
const UNWIND: u64 = 0xc000_0027;
pub const DIVIDE_BY_ZERO: u64 = 0xc000_0094;
pub const INTEGER_OVERFLOW: u64 = 0xc000_0095;
pub const PRIVILEGED_INSTRUCTION: u64 = 0xc000_0096;
pub const FAST_FAILURE: u64 = 0xc000_0409;

/// The flags of a record.
pub const UNWINDING: u64 = 2;
pub const TARGET_UNWIND: u64 = 0x20;

/// What a frame's handler answers.
pub const CONTINUE_EXECUTION: u64 = 0;
pub const CONTINUE_SEARCH: u64 = 1;

/// Code, flags, cause, address, and the number of parameters, which follow.
pub const RECORD: &str = "ddppd";
const MOST_PARAMETERS: u64 = 15;
const RECORD_ROOM: u64 = 0xa0;
pub const DISPATCHER_CONTEXT: &str = "qqqqqqqqqd";
const DISPATCHER_ROOM: u64 = 0x50;

/// An exception on its way. Its structures lie on the stack.
#[derive(Clone, Copy)]
struct Delivery {
    record: u64,
    context: u64,
    /// `EXCEPTION_POINTERS`.
    pointers: u64,
    raised_in: Context,
}

/// Where an unwinding ends.
#[derive(Clone, Copy)]
pub struct Unwinding {
    pub frame: u64,
    pub pc: u64,
    pub record: u64,
    pub result: u64,
}

pub const FUNCTIONS: &[Row] = &[
    ("AddVectoredExceptionHandler RtlAddVectoredExceptionHandler", "dp", |process, [is_first, handler, ..]| {
        let (handle, handlers) = (process.allocate(1)?, &mut process.windows.vectored_handlers);
        handlers.insert(if is_first != 0 { 0 } else { handlers.len() }, (handle, handler));
        Some(handle)
    }),
    ("RemoveVectoredExceptionHandler RtlRemoveVectoredExceptionHandler", "p", |process, [handle, ..]| {
        let handlers = &mut process.windows.vectored_handlers;
        Some(handlers.iter().position(|own| own.0 == handle).map(|index| handlers.remove(index)).is_some().into())
    }),
    ("SetUnhandledExceptionFilter", "p", |process, [filter, ..]| {
        Some(std::mem::replace(&mut process.windows.last_filter, filter))
    }),
    ("UnhandledExceptionFilter", "p", |process, [pointers, ..]| match process.windows.last_filter {
        0 => Some(1),
        filter => process.call_back(filter, &[pointers], |_, answer| Some(if answer as u32 == 0 { 1 } else { answer })),
    }),
    ("RaiseException", "dddp", |process, [code, flags, count, list, ..]| {
        let count = if list == 0 { 0 } else { count.min(MOST_PARAMETERS) };
        let parameters = process.get_words(list, count)?;
        process.raise_in_caller(code, flags & 1, &parameters)
    }),
    ("RtlRaiseException", "p", |process, [record, ..]| {
        let [code, flags, ..] = process.get_fields::<5>(record, RECORD)?;
        let parameters = process.exception_parameters(record)?;
        process.raise_in_caller(code, flags, &parameters)
    }),
    ("DebugBreak DbgBreakPoint DbgUserBreakPoint", "", |process, _| {
        if !process.windows.is_started {
            return Some(0);
        }
        // A handler that goes on steps over the `int3` of the real function.
        let caller = process.caller();
        let mut context = Context { pc: process.windows.breakpoint_code, ..caller };
        context.registers[SP] = caller.registers[SP].wrapping_sub(process.word());
        process.go_on_in(&context)
    }),
    ("RtlCaptureContext", "p", |process, [record, ..]| {
        let caller = process.caller();
        process.put_context(record, &caller)
    }),
    ("NtContinue", "pd", |process, [context, ..]| process.continue_from(context)),
    ("RtlRestoreContext", "pp", |process, [context, record, ..]| {
        let context = process.get_context(context)?;
        process.finish_unwinding(context, record)
    }),
    ("RtlUnwind", "pppp", |process, [frame, pc, record, result, ..]| {
        if process.abi.bits == 64 {
            return process.unwind_stack(Unwinding { frame, pc, record, result });
        }
        process.unwind_chain(frame, record, move |_| Some(result))
    }),
    ("RtlUnwindEx", "pppppp", |process, [frame, pc, record, result, ..]| {
        process.unwind_stack(Unwinding { frame, pc, record, result })
    }),
    // The handler of the frame that the system adds while another handler runs.
    ("RtlpNestedHandler", "", |_, _| Some(CONTINUE_SEARCH)),
];

impl Process {
    pub(super) fn get_words(&mut self, list: u64, count: u64) -> Option<Vec<u64>> {
        (0..count).map(|index| self.load_word(list.wrapping_add(index * self.word()))).collect()
    }

    pub(super) fn exception_parameters(&mut self, record: u64) -> Option<Vec<u64>> {
        let [.., count] = self.get_fields::<5>(record, RECORD)?;
        self.get_words(record + self.by_width(20, 32), count.min(MOST_PARAMETERS))
    }

    pub(super) fn raise_in_caller(&mut self, code: u64, flags: u64, parameters: &[u64]) -> Option<u64> {
        let caller = self.caller();
        self.raise_exception([code, flags, caller.pc], parameters, caller)
    }

    /// `raised_in` is where the program goes on if a handler says so.
    pub(super) fn raise_exception(
        &mut self,
        [code, flags, at]: [u64; 3],
        parameters: &[u64],
        raised_in: Context,
    ) -> Option<u64> {
        let mut quiet = raised_in;
        quiet.flags &= !(TRAP_FLAG | 1 << 10);
        self.install(&quiet);
        self.windows.reserved = 0;
        let Some(delivery) = self.lay_out_delivery([code, flags, at], parameters, raised_in) else {
            return self.end(faults::unhandled(code, at));
        };
        self.offer_to_vectored(delivery, 0)
    }

    fn lay_out_delivery(
        &mut self,
        [code, flags, at]: [u64; 3],
        parameters: &[u64],
        raised_in: Context,
    ) -> Option<Delivery> {
        let context = self.reserve_stack(self.context_size());
        let (record, pointers) = (self.reserve_stack(RECORD_ROOM), self.reserve_stack(16));
        self.put_context(context, &raised_in)?;
        let fields = [&[code, flags, 0, at, parameters.len() as u64], parameters].concat();
        self.put_fields(record, &format!("{RECORD}{}", "p".repeat(MOST_PARAMETERS as usize)), &fields)?;
        self.put_fields(pointers, "pp", &[record, context])?;
        Some(Delivery { record, context, pointers, raised_in })
    }

    fn offer_to_vectored(&mut self, delivery: Delivery, index: usize) -> Option<u64> {
        let Some(&(_, handler)) = self.windows.vectored_handlers.get(index) else {
            if self.abi.bits == 64 {
                return self.search_stack(delivery, delivery.raised_in);
            }
            let thread = self.thread_block();
            let first = self.dword(thread)?;
            return self.search_chain(delivery, first);
        };
        self.call_back_over(delivery.raised_in, handler, &[delivery.pointers], move |process, answer| {
            match answer as i32 {
                -1 => process.continue_from(delivery.context),
                _ => process.offer_to_vectored(delivery, index + 1),
            }
        })
    }

    /// The next frame and the handler of a frame in the chain, which must lie on the stack.
    fn chain_link(&mut self, frame: u64) -> Option<[u64; 2]> {
        let thread = self.thread_block();
        let [_, top, bottom] = self.get_fields(thread, "ppp")?;
        self.get_fields(frame, "pp").filter(|_| (bottom..top).contains(&frame))
    }

    /// Runs a handler of the chain under a frame of the system's own, which handlers count on.
    fn call_chain_handler(
        &mut self,
        handler: u64,
        [record, frame, context]: [u64; 3],
        then: impl FnOnce(&mut Process, u64) -> Option<u64> + Clone + 'static,
    ) -> Option<u64> {
        let (thread, nested, nested_handler) =
            (self.thread_block(), self.reserve_stack(16), self.windows.nested_handler);
        let first = self.dword(thread)?;
        self.put_fields(nested, "pppp", &[first, nested_handler, frame])?;
        self.store_word(thread, nested)?;
        self.call_back(handler, &[record, frame, context, nested + 12], move |process, answer| {
            // A handler that has unwound the chain has removed this frame itself.
            if process.dword(thread)? == nested {
                process.store_word(thread, first)?;
            }
            process.release_stack(16);
            then(process, answer)
        })
    }

    fn search_chain(&mut self, delivery: Delivery, frame: u64) -> Option<u64> {
        let Some([_, handler]) = self.chain_link(frame) else { return self.offer_to_last_filter(delivery) };
        self.call_chain_handler(handler, [delivery.record, frame, delivery.context], move |process, answer| {
            if answer == CONTINUE_EXECUTION {
                return process.continue_from(delivery.context);
            }
            let next = process.dword(frame)?;
            process.search_chain(delivery, next)
        })
    }

    /// Calls the handler of `frame`, whose registers are `context`, with a `DISPATCHER_CONTEXT`.
    fn call_frame_handler(
        &mut self,
        (frame, context): (Frame, Context),
        [record, context_record, target]: [u64; 3],
        behind: Context,
        then: impl FnOnce(&mut Process, u64, u64) -> Option<u64> + Clone + 'static,
    ) -> Option<u64> {
        let room = self.context_size() + DISPATCHER_ROOM;
        let dispatcher = self.reserve_stack(room);
        let own_context = dispatcher + DISPATCHER_ROOM;
        self.put_context(own_context, &context)?;
        let Frame { base, entry, establisher, handler, handler_data } = frame;
        let fields = [context.pc, base, entry, establisher, target, own_context, handler, handler_data];
        self.put_fields(dispatcher, DISPATCHER_CONTEXT, &fields)?;
        let shown = if context_record == 0 { own_context } else { context_record };
        self.call_back_over(behind, handler, &[record, establisher, shown, dispatcher], move |process, answer| {
            process.release_stack(room);
            then(process, answer as u32 as u64, own_context)
        })
    }

    fn search_stack(&mut self, delivery: Delivery, mut context: Context) -> Option<u64> {
        loop {
            let inner = context;
            let Some(frame) = self.unwind_frame(&mut context, SEARCHES) else {
                return self.offer_to_last_filter(delivery);
            };
            if frame.handler != 0 {
                let arguments = [delivery.record, delivery.context, 0];
                return self.call_frame_handler(
                    (frame, inner),
                    arguments,
                    delivery.raised_in,
                    move |process, answer, _| match answer {
                        CONTINUE_EXECUTION => process.continue_from(delivery.context),
                        _ => process.search_stack(delivery, context),
                    },
                );
            }
        }
    }

    fn offer_to_last_filter(&mut self, delivery: Delivery) -> Option<u64> {
        let [code, _, _, address] = self.get_fields(delivery.record, RECORD)?;
        let end = faults::unhandled(code, address);
        let filter = self.windows.last_filter;
        if filter == 0 {
            return self.end(end);
        }
        self.call_back_over(delivery.raised_in, filter, &[delivery.pointers], move |process, answer| {
            if answer as i32 == -1 { process.continue_from(delivery.context) } else { process.end(end) }
        })
    }

    /// The record that handlers see while the stack unwinds. One is made if `record` is null.
    fn unwinding_record(&mut self, mut record: u64) -> Option<u64> {
        if record == 0 {
            let at = self.caller().pc;
            record = self.reserve_stack(RECORD_ROOM);
            self.put_fields(record, RECORD, &[UNWIND, 0, 0, at])?;
        }
        let flags = self.dword(record.wrapping_add(4))?;
        self.put_fields(record + 4, "d", &[flags & !TARGET_UNWIND | UNWINDING]).map(|_| record)
    }

    /// Lets each frame of the chain that comes before `target` clean up, and removes it.
    pub(super) fn unwind_chain(
        &mut self,
        target: u64,
        record: u64,
        then: impl FnOnce(&mut Process) -> Option<u64> + Clone + 'static,
    ) -> Option<u64> {
        let (record, context, caller) =
            (self.unwinding_record(record)?, self.reserve_stack(self.context_size()), self.caller());
        self.put_context(context, &caller)?;
        self.unwind_next_link(target, [record, context], Box::new(|process, _| then(process)))
    }

    fn unwind_next_link(
        &mut self,
        target: u64,
        [record, context]: [u64; 2],
        then: crate::emulate::calls::Continuation,
    ) -> Option<u64> {
        let thread = self.thread_block();
        let frame = self.dword(thread)?;
        let Some([next, handler]) = self.chain_link(frame).filter(|_| frame != target) else { return then(self, 0) };
        self.call_chain_handler(handler, [record, frame, context], move |process, _| {
            process.store_word(thread, next)?;
            process.unwind_next_link(target, [record, context], then)
        })
    }

    /// Lets each 64-bit frame up to the target clean up, and goes on in that one.
    pub(super) fn unwind_stack(&mut self, unwinding: Unwinding) -> Option<u64> {
        let (record, caller) = (self.unwinding_record(unwinding.record)?, self.caller());
        self.unwind_from(Unwinding { record, ..unwinding }, caller)
    }

    fn unwind_from(&mut self, unwinding: Unwinding, mut context: Context) -> Option<u64> {
        let arrive = move |process: &mut Process, mut context: Context| {
            if process.dword(unwinding.record)? != CONSOLIDATE {
                context.pc = unwinding.pc;
            }
            context.registers[AX] = unwinding.result;
            process.finish_unwinding(context, unwinding.record)
        };
        loop {
            let inner = context;
            let frame = self.unwind_frame(&mut context, CLEANS_UP)?;
            let is_target = frame.establisher == unwinding.frame && frame.entry != 0;
            if frame.handler == 0 && is_target {
                return arrive(self, inner);
            } else if frame.handler == 0 {
                continue;
            }
            let flags = self.dword(unwinding.record + 4)? | if is_target { TARGET_UNWIND } else { 0 };
            self.put_fields(unwinding.record + 4, "d", &[flags])?;
            let arguments = [unwinding.record, 0, unwinding.pc];
            // An exception that the handler raises goes on from this frame: those below it are gone.
            return self.call_frame_handler((frame, inner), arguments, inner, move |process, _, changed| {
                if !is_target {
                    return process.unwind_from(unwinding, context);
                }
                let changed = process.get_context(changed)?;
                arrive(process, changed)
            });
        }
    }

    fn finish_unwinding(&mut self, mut context: Context, record: u64) -> Option<u64> {
        let code = if record == 0 { 0 } else { self.dword(record)? };
        if code != CONSOLIDATE && code != LONG_JUMP {
            return self.go_on_in(&context);
        }
        let first = *self.exception_parameters(record)?.first()?;
        if code == LONG_JUMP {
            self.read_jump_buffer(first, &mut context)?;
            return self.go_on_in(&context);
        }
        // A `catch` block runs below the frames that it has unwound, and says where to go on.
        self.call_back_over(context, first, &[record], move |process, pc| process.go_on_in(&Context { pc, ..context }))
    }
}
