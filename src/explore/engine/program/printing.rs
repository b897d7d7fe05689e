//! Text that a whole program prints piece by piece, as an interpreter does, becomes one call.

use crate::explore::cause::Cause;
use crate::explore::engine::attempt::{Engine, Printing, Sink};
use crate::explore::engine::stop::Stop;
use crate::explore::evidence::live::Live;
use crate::ir::{Action, Callee, CalleeId, Flow, Value};
use crate::program::Program;
use crate::types::effects;
use crate::x86::Cpu;

/// A longer text starts another call, since each length on the way to it is kept as a literal.
const LONGEST_RUN: usize = 200;

/// What has been printed of a line, by the effect at `position`.
struct Line {
    position: usize,
    format: Vec<u8>,
    values: Vec<Value>,
    /// A `printf` among the pieces: the callee, its arguments before the format, and its results.
    call: Option<(CalleeId, Vec<Value>, Vec<Value>)>,
}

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

    /// Joins the calls that print one line piece by piece, where nothing uses the counts that they return.
    pub(in crate::explore::engine) fn join_prints(&mut self, program: &Program, live: &Live, flow: &mut Flow) {
        let callees = &flow.declarations.callees;
        for block in &mut flow.blocks {
            let (mut effects, mut line, mut stdout) = (Vec::new(), None::<Line>, None);
            for mut effect in std::mem::take(&mut block.effects) {
                if let Action::Load { result, address } = effect.action {
                    stdout = Some(result).filter(|_| address.as_constant() == Some(program.stream_variables()[1]));
                    effects.push(effect);
                    continue;
                }
                let piece = self.piece_of_line(&effect.action, callees, stdout, live);
                let earlier = line.take().filter(|it| !it.format.ends_with(b"\n") && it.format.len() < LONGEST_RUN);
                line = piece.map(|piece| Line { position: effects.len(), ..piece });
                if let Some((earlier, line)) = earlier.zip(line.as_mut())
                    && let Some((callee, leading, results)) = earlier.call.or(line.call.clone())
                    && let format = [earlier.format, line.format.clone()].concat()
                    && let Some(literal) = self.literal(program, &format)
                {
                    let values = [earlier.values, line.values.clone()].concat();
                    let arguments = [&leading[..], &[literal], &values].concat();
                    effects.remove(earlier.position);
                    effect.action = Action::Call { callee, arguments, results: results.clone() };
                    *line = Line { position: effects.len(), format, values, call: Some((callee, leading, results)) };
                }
                effects.push(effect);
            }
            block.effects = effects;
        }
    }

    fn piece_of_line(
        &mut self,
        action: &Action,
        callees: &[Callee],
        stdout: Option<Value>,
        live: &Live,
    ) -> Option<Line> {
        let Action::Call { callee, arguments, results } = action else { return None };
        let (name, is_used) = (&*callees[callee.0].name, results.iter().any(|&result| live.has(result)));
        let is_plain = name == "fputs" && Some(arguments[1]) == stdout;
        let place = ["printf", "__printf_chk"].iter().position(|&own| own == name).or(is_plain.then_some(0))?;
        let text = self.literal_text(arguments[place]).filter(|_| !is_used)?;
        if is_plain {
            let format = text.split(|&byte| byte == b'%').collect::<Vec<_>>().join(&b"%%"[..]);
            return Some(Line { position: 0, format, values: Vec::new(), call: None });
        }
        let values = arguments[place + 1..].to_vec();
        let call = Some((*callee, arguments[..place].to_vec(), results.clone()));
        let is_exact = effects::words_of(&text, false, self.word())
            == Some(values.iter().map(|it| it.width().div_ceil(self.bits) as usize).sum());
        is_exact.then_some(Line { position: 0, format: text, values, call })
    }

    fn literal_text(&mut self, address: Value) -> Option<Vec<u8>> {
        let is_literal = self.request.program?.areas.literals.contains(&address.as_constant()?);
        is_literal.then(|| self.known_text(address))?
    }
}
