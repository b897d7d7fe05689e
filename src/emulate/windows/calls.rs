//! How Windows functions are called, and how they call the program back.

use super::Row;
use super::context::{Context, SP, TRAP_FLAG};
use super::fields::lay_out;
use crate::emulate::calls::Continuation;
use crate::emulate::model::Arguments;
use crate::emulate::{Guest, Process};
use crate::ir::mask;
use crate::x86::Slot;

/// One name of a row.
#[derive(Clone, Copy)]
pub struct Function {
    row: &'static Row,
    is_wide: bool,
    /// It takes `this` first, which 32-bit code passes in `ecx`.
    is_member: bool,
}

pub fn zero(_: &mut Process, _: Arguments) -> Option<u64> {
    Some(0)
}

pub fn one(_: &mut Process, _: Arguments) -> Option<u64> {
    Some(1)
}

impl Function {
    pub fn find(tables: &[&'static [Row]], name: &str) -> Option<Function> {
        // ntdll has each system call under two names.
        let name = name.strip_prefix("Zw").map_or(name.to_owned(), |call| format!("Nt{call}"));
        let stem = name.strip_suffix(['A', 'W']);
        let is_named = |own: &str| own == name || stem.is_some() && own.strip_suffix('*') == stem;
        let mut rows = tables.iter().copied().flatten().filter(|row| row.0.contains(stem.unwrap_or(&name)));
        let row = rows.find(|row| row.0.split_ascii_whitespace().any(is_named))?;
        Some(Function { row, is_wide: name.ends_with('W'), is_member: false })
    }

    /// A member function of the C++ library, by its decorated name.
    pub fn member(name: &str) -> Option<Function> {
        let function = Function::find(&[super::msvcp::MEMBERS], &super::msvcp::row_name(name)?)?;
        Some(Function { is_wide: false, is_member: true, ..function })
    }

    /// In the slots of 32-bit code.
    pub fn arity(&self) -> usize {
        self.row.1.len() + self.row.1.matches('q').count()
    }

    pub fn apply(&self, process: &mut Process) -> Option<u64> {
        let mut arguments = Arguments::default();
        // The rest of a narrow argument's register or slot holds anything.
        let mut slot = usize::from(self.is_member && process.abi.bits == 64);
        arguments[0] = process.emulator.get(Slot::CX) * u64::from(self.is_member);
        let declared = arguments.iter_mut().skip(self.is_member.into());
        for (argument, (_, size)) in declared.zip(lay_out(self.row.1, process.word())) {
            let is_split = u64::from(size) > process.word();
            let high = if is_split { process.word_argument(slot + 1)? << 32 } else { 0 };
            *argument = (high | process.word_argument(slot)?) & mask(8 * size);
            slot += 1 + usize::from(is_split);
        }
        process.describe_program()?;
        (process.windows.is_wide, process.windows.reserved) = (self.is_wide, 0);
        (self.row.2)(process, arguments)
    }
}

impl Process {
    /// The registers as they will be when the function being called has returned.
    pub(super) fn caller(&mut self) -> Context {
        let popped = self.by_width(self.call.popped_bytes, 0);
        self.after_return(self.capture(), popped)
    }

    fn after_return(&mut self, mut context: Context, popped: u64) -> Context {
        context.pc = self.load_word(context.registers[SP]).unwrap_or(0);
        context.registers[SP] = context.registers[SP].wrapping_add(self.word() + popped);
        context
    }

    /// Ends a model by going on with these registers.
    pub(super) fn go_on_in(&mut self, context: &Context) -> Option<u64> {
        self.install(context);
        if context.flags & TRAP_FLAG != 0 {
            return self.single_step();
        }
        self.divert(context.pc)
    }

    /// Room below the stack pointer, which the functions that this model calls back leave alone.
    pub(super) fn reserve_stack(&mut self, size: u64) -> u64 {
        self.windows.reserved += size.next_multiple_of(16);
        (self.emulator.get(Slot::SP) & !15).wrapping_sub(self.windows.reserved) & mask(self.abi.bits)
    }

    pub(super) fn release_stack(&mut self, size: u64) {
        self.windows.reserved -= size.next_multiple_of(16);
    }

    /// Ends a model by calling a function of the program. `then` is the rest of the model.
    pub(super) fn call_back(
        &mut self,
        function: u64,
        arguments: &[u64],
        then: impl FnOnce(&mut Process, u64) -> Option<u64> + Clone + 'static,
    ) -> Option<u64> {
        let caller = self.caller();
        self.call_back_over(caller, function, arguments, then)
    }

    /// `behind` is the frame that unwinding finds next, once it has left `function`.
    pub(super) fn call_back_over(
        &mut self,
        behind: Context,
        function: u64,
        arguments: &[u64],
        then: impl FnOnce(&mut Process, u64) -> Option<u64> + Clone + 'static,
    ) -> Option<u64> {
        self.call_back_boxed(behind, function, arguments, Box::new(then))
    }

    fn call_back_boxed(
        &mut self,
        behind: Context,
        function: u64,
        arguments: &[u64],
        then: Continuation,
    ) -> Option<u64> {
        let (top, reserved, is_wide) = (self.emulator.get(Slot::SP), self.windows.reserved, self.windows.is_wide);
        let below = self.reserve_stack(16);
        self.emulator.set(Slot::SP, below);
        let rest = move |process: &mut Process, result| {
            process.windows.behind.remove(&process.emulator.pc);
            process.emulator.set(Slot::SP, top);
            (process.windows.reserved, process.windows.is_wide) = (reserved, is_wide);
            then(process, result)
        };
        self.call_then(function, arguments, Box::new(rest));
        let return_address = self.load_word(self.emulator.get(Slot::SP))?;
        self.windows.behind.insert(return_address, behind);
        None
    }

    /// If `pc` is in the system and not in the program: the frame that comes next, unless the stack ends there.
    pub(super) fn context_behind(&mut self, pc: u64) -> Option<Option<Context>> {
        if pc == self.windows.thread_return || pc == self.places.exit {
            return Some(None);
        }
        if let Some(&behind) = self.windows.behind.get(&pc) {
            return Some(Some(behind));
        }
        let entered = self.context_of(self.suspended_at(pc)?, pc);
        Some(Some(self.after_return(entered, 0)))
    }
}
