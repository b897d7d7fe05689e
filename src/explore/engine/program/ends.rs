//! How the result of a whole program begins and ends.

use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::explore::paths::graph::Position;
use crate::explore::paths::symbols::Source;
use crate::ir::Value;
use crate::program::{Next, Printed, Program};
use crate::types::{Convention, Place};
use crate::x86::{Control, Cpu, Slot};

/// The offset of the exit status in the engine's own page.
const STATUS: u64 = 0;
/// How many functions have been registered with `atexit` since the pause. Each follows, with its argument.
const REGISTERED: u64 = 8;
const FIRST_REGISTERED: u64 = 0x10;
const MOST_REGISTERED: u64 = 14;
/// The text that `strtok` was last given.
pub const TOKENS: u64 = 0xf8;
/// From the spare page: where a function that `exit` runs returns to, plus how many of `Program::at_exit` are done.
const EXIT_STEPS: u64 = 0x100;
const MOST_EXIT_STEPS: u64 = 0xf00;

impl Engine<'_> {
    /// Does again what the program did to the outside before it was paused, and gives where it goes on.
    pub(in crate::explore::engine) fn begin_program(&mut self, program: &Program) -> Result<Position, Stop> {
        for &(descriptor, mode) in &program.buffering {
            let [stream, null, mode] = [program.stream_variables()[descriptor], 0, mode].map(|it| self.pointer(it));
            self.call_library("setvbuf", &[stream, null, mode, null])?;
        }
        for (index, printed) in program.printed.iter().enumerate() {
            self.print_again(
                program,
                printed,
                index + 1 == program.printed.len() && matches!(program.next, Next::Exited(_)),
            )?;
        }
        for &(index, slot) in &program.unknown_arguments {
            let address = self.inputs.parameters[1].plus(index * self.word());
            let argument = self.load_real(address, address, self.bits, Source::Memory { address });
            self.store_anywhere(self.pointer(slot), argument)?;
        }
        self.reopen_files(program)?;
        if self.plan.keeps_random {
            self.catch_up_random(program)?;
        }
        match (&program.next, program.missing_files.first()) {
            (Next::At(_), _) if program.has_protected && program.handles_faults => Err(Stop::Stuck(Cause::Protection)),
            (&Next::At(address), _) => {
                Ok(Position::Transfer { control: Control::Jump(self.pointer(address)), address, next: u64::MAX })
            }
            (_, Some(name)) => Err(Stop::Stuck(Cause::MissingFile(name.clone()))),
            (&Next::Exited(status), _) => Err(Stop::Return(Some(Value::constant(status.into(), 32)))),
            (Next::Stopped(cause), _) => Err(Stop::Stuck(Cause::NotStarted(cause.clone()))),
        }
    }

    fn print_again(&mut self, program: &Program, printed: &Printed, is_last: bool) -> Result<(), Stop> {
        let Printed { descriptor, ref bytes, is_flushed } = *printed;
        let text = self.literal(program, &[&bytes[..], &[0]].concat()).ok_or(Stop::Stuck(Cause::TooMuchOutput))?;
        let [length, stream, one] =
            [bytes.len() as u64, program.stream_variables()[descriptor], 1].map(|it| self.pointer(it));
        if program.streams[descriptor] == 0 {
            return self.call_library("write", &[self.pointer(descriptor as u64), text, length]).map(drop);
        }
        if bytes.contains(&0) {
            self.call_library("fwrite", &[text, one, length, stream])?;
        } else {
            self.call_library("fputs", &[text, stream])?;
        }

        if is_flushed && program.is_buffered(descriptor) && !is_last {
            self.call_library("fflush", &[stream])?;
        }
        Ok(())
    }

    /// Where control goes if `destination` is where `main`, or a function that `exit` runs, returns to.
    #[inline]
    pub(in crate::explore::engine) fn end_program(
        &mut self,
        cpu: &mut Cpu,
        destination: u64,
    ) -> Result<Option<Control>, Stop> {
        let Some(program) = self.request.program else { return Ok(None) };
        if Some(destination) == program.end_of_main {
            return self.exit(program, cpu, cpu.stored(Slot::AX)).map(Some);
        }
        let is_on_own_stack = |top: Value| top.as_constant().is_some_and(|top| top > exit_stack(program));
        if Some(destination) == program.linked.exit && is_on_own_stack(cpu.stored(Slot::SP)) {
            let status = self.word_argument(cpu, 0)?;
            return self.call_at_exit(program, cpu, self.pointer(destination), status, 0).map(Some);
        }
        match destination.wrapping_sub(program.areas.spare + EXIT_STEPS) {
            done @ ..MOST_EXIT_STEPS => self.run_at_exit(program, cpu, done).map(Some),
            _ => Ok(None),
        }
    }

    /// As C's `exit`: runs what was registered, and then the result's `main` returns.
    pub(super) fn exit(&mut self, program: &Program, cpu: &mut Cpu, status: Value) -> Result<Control, Stop> {
        let status = self.terms.resize(status, 32);
        self.store_anywhere(self.pointer(program.areas.state + STATUS), status)?;
        self.run_at_exit(program, cpu, 0)
    }

    fn count_registered(&mut self, program: &Program) -> Result<u64, Stop> {
        let count = self.load_anywhere(self.pointer(program.areas.state + REGISTERED), self.bits)?;
        self.known(count)?.filter(|&count| count < MOST_REGISTERED).ok_or_else(unknown_registry)
    }

    /// Where the function with this index is kept. Its argument follows.
    fn registered(&self, program: &Program, index: u64) -> Value {
        self.pointer(program.areas.state + FIRST_REGISTERED + index * 2 * self.word())
    }

    pub(super) fn register_at_exit(&mut self, program: &Program, function: Value, argument: Value) -> Result<(), Stop> {
        let count = self.count_registered(program)?;
        self.store_anywhere(self.registered(program, count), function)?;
        self.store_anywhere(self.registered(program, count).plus(self.word()), argument)?;
        self.store_anywhere(self.pointer(program.areas.state + REGISTERED), self.pointer(count + 1))
    }

    fn run_at_exit(&mut self, program: &Program, cpu: &mut Cpu, done: u64) -> Result<Control, Stop> {
        let (function, argument, done) = if let Some(last) = self.count_registered(program)?.checked_sub(1) {
            self.store_anywhere(self.pointer(program.areas.state + REGISTERED), self.pointer(last))?;
            let place = self.registered(program, last);
            (self.load_anywhere(place, self.bits)?, self.load_anywhere(place.plus(self.word()), self.bits)?, done)
        } else if let Some(&(function, argument)) = program.at_exit.get(done as usize) {
            (self.pointer(function), self.pointer(argument.unwrap_or(0)), done + 1)
        } else {
            return Err(Stop::Return(Some(self.load_anywhere(self.pointer(program.areas.state + STATUS), 32)?)));
        };
        self.call_at_exit(program, cpu, function, argument, done)
    }

    /// On a stack of its own, so that paths which exit from different depths can meet, and no dead buffer is written.
    fn call_at_exit(
        &mut self,
        program: &Program,
        cpu: &mut Cpu,
        function: Value,
        argument: Value,
        done: u64,
    ) -> Result<Control, Stop> {
        let top = self.pointer(exit_stack(program)).plus(self.word().wrapping_neg());
        self.store_anywhere(top, self.pointer(program.areas.spare + EXIT_STEPS + done))?;
        match Convention::default_for(self.abi).place(0) {
            Place::Vector(_) | Place::Upper(_) => unreachable!("a word is never passed in a vector register"),
            Place::Register(number) => cpu.set(Slot::gpr(number), argument),
            Place::Stack(offset) => self.store_anywhere(top.plus(offset), argument)?,
        }
        cpu.set(Slot::SP, top);
        Ok(Control::Jump(function))
    }
}

fn exit_stack(program: &Program) -> u64 {
    program.stack().start.midpoint(program.stack().end) & !15
}

fn unknown_registry() -> Stop {
    Stop::Stuck(Cause::UnknownEffects("atexit".to_owned()))
}
