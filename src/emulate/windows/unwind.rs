//! Walks a 64-bit stack by the program's unwind tables, as Microsoft's "x64 exception handling" describes them.

use super::context::{Context, SP};
use super::{Row, calls};
use crate::emulate::Process;
use object::pe;

/// The kinds of handler: for the search, and for the unwinding that follows it.
pub const SEARCHES: u64 = 1;
pub const CLEANS_UP: u64 = 2;
const IS_CHAINED: u64 = 4;
const ENTRY_SIZE: u64 = 12;
const LONGEST_CHAIN: usize = 32;

/// Sorted `RUNTIME_FUNCTION` entries, whose addresses count from `base`.
#[derive(Clone, Copy)]
pub struct FunctionTable {
    start: u64,
    count: u64,
    base: u64,
}

/// What unwinding learns of one function's frame.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub base: u64,
    pub entry: u64,
    /// The bottom of its fixed part, which identifies it.
    pub establisher: u64,
    /// Zero if there is none of the kind asked for.
    pub handler: u64,
    pub handler_data: u64,
}

pub const FUNCTIONS: &[Row] = &[
    ("RtlLookupFunctionEntry", "ppp", |process, [pc, base, ..]| {
        let (image, entry) = process.function_entry(pc).unwrap_or_default();
        process.store_word(base, image).map(|()| entry)
    }),
    ("RtlVirtualUnwind", "dppppppp", |process, [kind, base, pc, entry, record, data, establisher, ..]| {
        let mut context = Context { pc, ..process.get_context(record)? };
        let frame = process.unwind_function(&mut context, base, entry, kind)?;
        process.update_context(record, &context)?;
        process.put_optional(data, "p", frame.handler_data)?;
        process.store_word(establisher, frame.establisher).map(|()| frame.handler)
    }),
    ("RtlAddFunctionTable", "pdp", |process, [start, count, base, ..]| {
        process.windows.function_tables.push(FunctionTable { start, count, base });
        Some(1)
    }),
    ("RtlDeleteFunctionTable", "p", |process, [start, ..]| {
        process.windows.function_tables.retain(|table| table.start != start);
        Some(1)
    }),
    ("RtlCaptureStackBackTrace", "ddpp", calls::zero),
];

impl Process {
    /// The base and the entry of the function that holds `pc`.
    fn function_entry(&mut self, pc: u64) -> Option<(u64, u64)> {
        let base = self.memory().image().base();
        let own = self.directory(base, pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION);
        let own = own.map(|(start, size)| FunctionTable { start, count: size / ENTRY_SIZE, base });
        let tables: Vec<FunctionTable> = own.into_iter().chain(self.windows.function_tables.iter().copied()).collect();
        self.emulator.steps += tables.len() as u64;
        tables.into_iter().find_map(|table| {
            let (offset, mut low, mut high) = (pc.checked_sub(table.base)?, 0, table.count);
            while low < high {
                let middle = (low + high) / 2;
                let entry = table.start.wrapping_add(middle * ENTRY_SIZE);
                match self.get_fields(entry, "dd")? {
                    [begin, _] if offset < begin => high = middle,
                    [_, end] if offset >= end => low = middle + 1,
                    _ => return Some((table.base, entry)),
                }
            }
            None
        })
    }

    /// Turns `context` into that of the caller. `None` at the top of the stack.
    pub(super) fn unwind_frame(&mut self, context: &mut Context, kind: u64) -> Option<Frame> {
        self.emulator.steps += 1;
        let establisher = context.registers[SP];
        if let Some(behind) = self.context_behind(context.pc) {
            *context = behind?;
            return (context.registers[SP] > establisher).then(Frame::default);
        }
        let frame = match self.function_entry(context.pc) {
            Some((base, entry)) => self.unwind_function(context, base, entry, kind)?,
            // A function with no entry leaves the stack pointer alone.
            None => {
                context.pc = self.pop_from(context)?;
                Frame { establisher, ..Frame::default() }
            }
        };
        Some(frame).filter(|_| context.registers[SP] > establisher)
    }

    fn pop_from(&mut self, context: &mut Context) -> Option<u64> {
        let value = self.load_word(context.registers[SP])?;
        context.registers[SP] += 8;
        Some(value)
    }

    /// `context.pc` is taken not to be past the first instruction of an epilogue, where nothing faults or calls.
    fn unwind_function(&mut self, context: &mut Context, base: u64, entry: u64, kind: u64) -> Option<Frame> {
        let mut frame = Frame { base, entry, establisher: context.registers[SP], ..Frame::default() };
        let (mut entry, mut has_returned) = (entry, false);
        for link in 0..LONGEST_CHAIN {
            let [begin, _, info] = self.get_fields(entry, "ddd")?.map(|offset| base.wrapping_add(offset));
            if info & 1 != 0 {
                entry = info - 1;
                continue;
            }
            let [version, prologue, count, pointer] = self.get_fields(info, "bbbb")?;
            let done = if link == 0 { context.pc.wrapping_sub(begin) } else { u64::MAX };
            if pointer & 15 != 0 && done >= prologue {
                frame.establisher = context.registers[pointer as usize & 15].wrapping_sub(pointer & 0xf0);
            }
            let codes = self.get_units(info + 4, Some(count), true)?;
            has_returned |= self.undo_prologue(context, &codes, done, pointer, frame.establisher)?;
            entry = info + 4 + 2 * count.next_multiple_of(2);
            if version >> 3 & IS_CHAINED == 0 {
                if version >> 3 & kind != 0 && done >= prologue {
                    (frame.handler, frame.handler_data) = (base.wrapping_add(self.dword(entry)?), entry + 4);
                }
                if !has_returned {
                    context.pc = self.pop_from(context)?;
                }
                return Some(frame);
            }
        }
        None
    }

    /// Undoes the first `done` bytes of a prologue, and says whether that also gave the caller's address.
    fn undo_prologue(
        &mut self,
        context: &mut Context,
        codes: &[u16],
        done: u64,
        pointer: u64,
        frame: u64,
    ) -> Option<bool> {
        let mut codes = codes.iter().map(|&code| u64::from(code));
        while let Some(code) = codes.next() {
            let (operation, detail) = (code >> 8 & 15, code >> 12);
            let operand = match (operation, detail) {
                (1, 0) | (4, _) => 8 * codes.next()?,
                (6 | 8, _) => 16 * codes.next()?,
                (1 | 5 | 7 | 9, _) => codes.next()? | codes.next()? << 16,
                _ => 8 * detail + 8,
            };
            let top = context.registers[SP];
            match operation {
                _ if code & 0xff > done => {}
                0 => context.registers[detail as usize] = self.pop_from(context)?,
                1 | 2 => context.registers[SP] = top.wrapping_add(operand),
                3 => context.registers[SP] = context.registers[pointer as usize & 15].wrapping_sub(pointer & 0xf0),
                4 | 5 => context.registers[detail as usize] = self.load_word(frame.wrapping_add(operand))?,
                8 | 9 => context.vectors[detail as usize] = self.get_fields(frame.wrapping_add(operand), "qq")?,
                10 => {
                    [context.pc, _, _, context.registers[SP]] =
                        self.get_fields(top.wrapping_add(8 * detail), "qqqq")?;
                    return Some(true);
                }
                _ => {}
            }
        }
        Some(false)
    }
}
