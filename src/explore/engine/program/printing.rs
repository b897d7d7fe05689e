//! Known text that a whole program prints piece by piece, as an interpreter does, becomes one call.

use crate::explore::cause::Cause;
use crate::explore::engine::attempt::{Engine, Printing, Sink};
use crate::explore::engine::stop::Stop;
use crate::ir::Value;
use crate::program::Program;
use crate::x86::Cpu;

/// A longer text starts another call, since each length on the way to it is kept as a literal.
const LONGEST_RUN: usize = 200;

impl Engine<'_> {
    /// Carries out `name` if it prints known text to standard output or error, and gives its result.
    pub(super) fn print_known(&mut self, program: &Program, cpu: &Cpu, name: &str) -> Result<Option<Value>, Stop> {
        if !matches!(name, "putchar" | "putc" | "fputc" | "_IO_putc" | "fflush" | "write" | "printf" | "__printf_chk") {
            return Ok(None);
        }
        let (first, second) = (self.word_argument(cpu, 0)?, self.word_argument(cpu, 1)?);
        let (byte, number) = (self.terms.resize(first, 8).as_constant(), self.terms.resize(first, 32).as_constant());
        let stream = |handle: Value| self.standard_descriptor(program, handle.as_constant()?).filter(|&it| it > 0);
        let found = match name {
            "fflush" => return Ok(stream(first).filter(|&it| !program.is_buffered(it)).map(|_| self.pointer(0))),
            "putchar" => byte.map(|byte| (Sink::Stream(1), vec![byte as u8], byte)),
            "printf" | "__printf_chk" => {
                let [format, given] =
                    if name == "printf" { [first, second] } else { [second, self.word_argument(cpu, 2)?] };
                let byte = self.terms.resize(given, 8).as_constant();
                let is_character = self.known_text(format).is_some_and(|format| format == b"%c");
                byte.filter(|_| is_character).map(|byte| (Sink::Stream(1), vec![byte as u8], 1))
            }
            "write" => {
                let length = self.word_argument(cpu, 2)?.as_constant().filter(|&it| it <= LONGEST_RUN as u64);
                let range = second.as_constant().zip(length).map(|(start, length)| start..start + length);
                let bytes: Option<Vec<u8>> = range.and_then(|range| range.map(|at| self.known_byte(at)).collect());
                let sink = number.filter(|descriptor| matches!(descriptor, 1 | 2)).map(Sink::Descriptor);
                sink.zip(bytes).zip(length).map(|((sink, bytes), length)| (sink, bytes, length))
            }
            _ => stream(second).zip(byte).map(|(it, byte)| (Sink::Stream(it), vec![byte as u8], byte)),
        };
        let Some((sink, text, result)) = found.filter(|(_, text, _)| !text.is_empty() && !text.contains(&0)) else {
            return Ok(None);
        };
        self.print(program, sink, text)?;
        Ok(Some(self.pointer(result)))
    }

    fn print(&mut self, program: &Program, sink: Sink, mut text: Vec<u8>) -> Result<(), Stop> {
        let mut start = self.body.effects.len();
        let continues =
            |last: &Printing| last.sink == sink && last.effects.end == start && last.text.len() < LONGEST_RUN;
        if let Some(last) = self.cursor.printing.take().filter(continues) {
            start = last.effects.start;
            self.body.effects.truncate(start);
            text = [last.text, text].concat();
        }
        let literal = self.literal(program, &text).ok_or(Stop::Stuck(Cause::TooMuchOutput))?;
        match sink {
            Sink::Stream(descriptor) => {
                self.call_library("fputs", &[literal, self.pointer(program.stream_variables()[descriptor])])?
            }
            Sink::Descriptor(descriptor) => {
                self.call_library("write", &[self.pointer(descriptor), literal, self.pointer(text.len() as u64)])?
            }
        };
        self.cursor.printing = Some(Printing { sink, text, effects: start..self.body.effects.len() });
        Ok(())
    }
}
