//! The C runtime's part in leaving a function early: `__try` scopes and `longjmp`.

use super::Row;
use super::context::{AX, BP, Context, SP};
use super::exceptions::{CONTINUE_EXECUTION, CONTINUE_SEARCH, DISPATCHER_CONTEXT, TARGET_UNWIND, UNWINDING, Unwinding};
use crate::emulate::Process;
use crate::emulate::calls::Continuation;
use crate::x86::Slot;

/// A 32-bit frame of the chain has these after its link and handler, and its function's `ebp` points past them.
const SCOPE_TABLE: u64 = 8;
const LEVEL: u64 = 12;
const FRAME_POINTER: u64 = 16;
/// A newer table opens with the places of two cookies.
const COOKIE_OFFSETS: u64 = 16;
/// The filter of a 64-bit scope that takes every exception.
const TAKES_ALL: u64 = 1;

/// The registers of a `jmp_buf` by their numbers. The address to go on at follows them.
const NARROW_BUFFER: &[usize] = &[5, 3, 7, 6, 4];
const WIDE_BUFFER: &[usize] = &[3, 4, 5, 6, 7, 12, 13, 14, 15];
const BUFFER_VECTORS: u64 = 0x60;
const BUFFER_CHAIN: u64 = 24;

pub const FUNCTIONS: &[Row] = &[
    ("_except_handler3 _except_handler2", "pppp", |process, [record, frame, context, ..]| {
        let table = process.dword(frame + SCOPE_TABLE)?;
        process.handle_chain_frame(Scopes { frame, table }, record, context)
    }),
    ("_except_handler4_common", "pppppp", |process, [cookie, _, record, frame, context, ..]| {
        let table = (process.dword(frame + SCOPE_TABLE)? ^ process.dword(cookie)?) + COOKIE_OFFSETS;
        process.handle_chain_frame(Scopes { frame, table }, record, context)
    }),
    ("__C_specific_handler", "pppp", |process, [record, frame, context, dispatcher, ..]| {
        let pointers = process.reserve_stack(16);
        process.put_fields(pointers, "pp", &[record, context])?;
        process.visit_scopes([record, frame, pointers, dispatcher], 0)
    }),
    ("_XcptFilter _seh_filter_exe _seh_filter_dll __CppXcptFilter", "", |_, _| Some(0)),
    ("setjmp _setjmp _setjmp3 _setjmpex __intrinsic_setjmp __intrinsic_setjmpex", "p", |process, [buffer, ..]| {
        let (caller, thread) = (process.caller(), process.thread_block());
        let registers = process.by_width(NARROW_BUFFER, WIDE_BUFFER).iter().map(|&number| caller.registers[number]);
        let saved: Vec<u64> = registers.chain([caller.pc]).collect();
        if process.abi.bits == 32 {
            let chain = process.dword(thread)?;
            return process.put_fields(buffer, "ppppppp", &[&saved[..], &[chain]].concat()).map(|_| 0);
        }
        process.put_fields(
            buffer,
            &"q".repeat(32),
            &[&[0], &saved[..], &[0], caller.vectors[6..].as_flattened()].concat(),
        )?;
        Some(0)
    }),
    ("longjmp", "pd", |process, [buffer, value, ..]| {
        let (mut context, thread) = (process.caller(), process.thread_block());
        process.read_jump_buffer(buffer, &mut context)?;
        context.registers[AX] = value.max(1);
        if process.abi.bits == 32 {
            let chain = process.dword(buffer + BUFFER_CHAIN)?;
            process.store_word(thread, chain)?;
        }
        process.go_on_in(&context)
    }),
];

/// The `__try` scopes of a 32-bit frame. Each has the level that encloses it, a filter and a handler.
#[derive(Clone, Copy)]
struct Scopes {
    frame: u64,
    table: u64,
}

impl Process {
    pub(super) fn read_jump_buffer(&mut self, buffer: u64, context: &mut Context) -> Option<()> {
        let numbers = self.by_width(NARROW_BUFFER, WIDE_BUFFER);
        let saved = self.get_words(buffer.wrapping_add(self.by_width(0, 8)), numbers.len() as u64 + 1)?;
        numbers.iter().zip(&saved).for_each(|(&number, &value)| context.registers[number] = value);
        context.pc = saved[numbers.len()];
        for number in self.by_width(0..0, 6..16) {
            context.vectors[number] = self.get_fields(buffer + BUFFER_VECTORS + 16 * (number as u64 - 6), "qq")?;
        }
        Some(())
    }

    fn handle_chain_frame(&mut self, scopes: Scopes, record: u64, context: u64) -> Option<u64> {
        if self.dword(record + 4)? & UNWINDING != 0 {
            return self.leave_scopes(scopes, u64::MAX, Box::new(|_, _| Some(CONTINUE_SEARCH)));
        }
        // `GetExceptionInformation` reads the word before the frame.
        let pointers = self.reserve_stack(16);
        self.put_fields(pointers, "pp", &[record, context])?;
        self.store_word(scopes.frame.wrapping_sub(4), pointers)?;
        let level = self.dword(scopes.frame + LEVEL)?;
        self.filter_from(scopes, record, level)
    }

    /// `None` outside every scope.
    fn scope(&mut self, scopes: Scopes, level: u64) -> Option<[u64; 3]> {
        let scope = self.get_fields(scopes.table + 12 * level, "ddd").filter(|_| level as i32 >= 0)?;
        Some(scope).filter(|scope| (scope[0] as i32) < level as i32)
    }

    /// Calls a piece of a 32-bit function, which shares that function's frame pointer.
    pub(super) fn call_piece(
        &mut self,
        piece: u64,
        frame_pointer: u64,
        then: impl FnOnce(&mut Process, u64) -> Option<u64> + Clone + 'static,
    ) -> Option<u64> {
        let called = self.call_back(piece, &[], then);
        self.emulator.set(Slot::BP, frame_pointer);
        called
    }

    fn filter_from(&mut self, scopes: Scopes, record: u64, mut level: u64) -> Option<u64> {
        while let Some([enclosing, filter, handler]) = self.scope(scopes, level) {
            if filter == 0 {
                level = enclosing;
                continue;
            }
            let enter = move |process: &mut Process, _| {
                process.store_word(scopes.frame + LEVEL, enclosing)?;
                let mut context = Context { pc: handler, ..process.capture() };
                context.registers[BP] = scopes.frame + FRAME_POINTER;
                context.registers[SP] = process.dword(scopes.frame.wrapping_sub(8))?;
                process.go_on_in(&context)
            };
            return self.call_piece(filter, scopes.frame + FRAME_POINTER, move |process, answer| match answer as i32 {
                ..0 => Some(CONTINUE_EXECUTION),
                0 => process.filter_from(scopes, record, enclosing),
                _ => process.unwind_chain(scopes.frame, record, move |process| {
                    process.leave_scopes(scopes, level, Box::new(enter))
                }),
            });
        }
        Some(CONTINUE_SEARCH)
    }

    /// Runs the `__finally` blocks of the scopes inside `target`.
    fn leave_scopes(&mut self, scopes: Scopes, target: u64, then: Continuation) -> Option<u64> {
        loop {
            let level = self.dword(scopes.frame + LEVEL)?;
            let Some([enclosing, filter, handler]) = self.scope(scopes, level).filter(|_| level != target) else {
                return then(self, 0);
            };
            self.store_word(scopes.frame + LEVEL, enclosing)?;
            if filter == 0 {
                let rest = move |process: &mut Process, _| process.leave_scopes(scopes, target, then);
                return self.call_piece(handler, scopes.frame + FRAME_POINTER, rest);
            }
        }
    }

    /// Goes through a 64-bit function's scopes, which are listed innermost first.
    fn visit_scopes(&mut self, state: [u64; 4], first: u64) -> Option<u64> {
        let [record, frame, pointers, dispatcher] = state;
        let [pc, base, _, _, target, _, _, table] = self.get_fields(dispatcher, DISPATCHER_CONTEXT)?;
        let (flags, pc, target) = (self.dword(record + 4)?, pc.wrapping_sub(base), target.wrapping_sub(base));
        for index in first..self.dword(table)? {
            self.emulator.steps += 1;
            // A `__finally` scope has no place to go on at.
            let [begin, end, filter, resumes] = self.get_fields(table + 4 + 16 * index, "dddd")?;
            let is_unwinding = flags & UNWINDING != 0;
            if !(begin..end).contains(&pc) {
                continue;
            }
            if is_unwinding && flags & TARGET_UNWIND != 0 && ((begin..end).contains(&target) || resumes == target) {
                break;
            }
            let filter_address = base.wrapping_add(filter);
            if is_unwinding && resumes == 0 {
                return self.call_back(filter_address, &[1, frame], move |it, _| it.visit_scopes(state, index + 1));
            }
            if !is_unwinding && resumes != 0 {
                let unwinding =
                    Unwinding { frame, pc: base.wrapping_add(resumes), record, result: self.dword(record)? };
                let decide = move |process: &mut Process, answer: u64| match answer as i32 {
                    ..0 => Some(CONTINUE_EXECUTION),
                    0 => process.visit_scopes(state, index + 1),
                    _ => process.unwind_stack(unwinding),
                };
                if filter == TAKES_ALL {
                    return decide(self, 1);
                }
                return self.call_back(filter_address, &[pointers, frame], decide);
            }
        }
        Some(CONTINUE_SEARCH)
    }
}
